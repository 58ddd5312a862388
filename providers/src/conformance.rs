//! One suite of rules for every driver: built in, a plugin, or on a user's own platform.
//!
//! A [`Suite`] says what it will create, checks each of [`RULES`], and removes what it created.

mod hooks;
mod relay;
mod rules;
mod subject;
mod trial;
mod watch;

use std::{panic::AssertUnwindSafe, pin::pin, sync::Arc, time::Duration};

use futures::FutureExt;
pub use hooks::{Hook, HookError, Hooks, NoHooks, SeenVm};
use refit_crds::infrastructure::RefitMachineSpec;
pub use relay::Relay;
pub use rules::{RULES, Rule};
use serde::Serialize;
pub use subject::Subject;
use trial::{Halt, Trial};

use crate::{Error, ErrorKind, Result};

pub struct Options {
    /// The template and the settings of every VM.
    pub machine: RefitMachineSpec,
    pub zone: Option<String>,
    /// A file in the platform's format, for the rules that import.
    pub image: Option<std::path::PathBuf>,
    /// The rules to check. Empty means all.
    pub only: Vec<String>,
    /// The longest wait for one call, or for one VM to start or go.
    pub patience: Duration,
    /// The time between dropping a call and making the next, as while a manager restarts.
    pub restart_pause: Duration,
    pub hooks: Arc<dyn Hooks>,
}

impl Options {
    pub fn new(machine: RefitMachineSpec) -> Self {
        Self {
            machine,
            zone: None,
            image: None,
            only: Vec::new(),
            patience: Duration::from_secs(900),
            restart_pause: Duration::from_secs(2),
            hooks: Arc::new(NoHooks),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "verdict", content = "reason")]
pub enum Verdict {
    Passed,
    Failed(String),
    NotRun(String),
}

#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    pub rule: &'static str,
    pub requires: &'static str,
    #[serde(flatten)]
    pub verdict: Verdict,
}

/// A VM or template of the suite that may still be on the platform.
#[derive(Clone, Debug, Serialize)]
pub struct Leftover {
    pub kind: &'static str,
    pub name: String,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub rules: Vec<Outcome>,
    pub leftovers: Vec<Leftover>,
    pub interrupted: bool,
}

impl Report {
    pub fn has_failure(&self) -> bool {
        self.rules
            .iter()
            .any(|outcome| matches!(outcome.verdict, Verdict::Failed(_)))
    }
}

pub struct Suite {
    trial: Trial,
    rules: Vec<&'static Rule>,
}

impl Suite {
    /// Validates the settings. It makes no call.
    pub fn new(subject: Subject, options: Options) -> Result<Self> {
        let invalid = |message: String| Err(Error::new(ErrorKind::InvalidRequest, message));
        let names: Vec<_> = RULES.iter().map(|rule| rule.name).collect();
        if let Some(unknown) = options
            .only
            .iter()
            .find(|name| !names.contains(&name.as_str()))
        {
            return invalid(format!(
                "there is no rule {unknown:?}; there are {}",
                names.join(", ")
            ));
        }
        if options
            .machine
            .networks
            .iter()
            .any(|network| !network.addresses_from_pools.is_empty())
        {
            return invalid(
                "the suite claims no addresses from pools: name a network that gives its own"
                    .into(),
            );
        }
        let chosen = |rule: &&Rule| {
            options.only.is_empty()
                || rule.name == rules::FIRST
                || options.only.iter().any(|name| name == rule.name)
        };
        let rules = RULES.iter().filter(chosen).collect();
        Ok(Self {
            trial: Trial::new(subject, options)?,
            rules,
        })
    }

    /// What [`Self::run`] will do to the platform, a sentence each.
    pub fn announcement(&self) -> Vec<String> {
        let shared = usize::from(self.rules.iter().any(|rule| rule.shares_vm));
        let own = self.rules.iter().map(|rule| rule.own_vms);
        let (total, peak) = (
            shared + own.clone().sum::<usize>(),
            shared + own.max().unwrap_or(0),
        );
        let (prefix, template) = (&self.trial.prefix, &self.trial.options.machine.template);
        let mut lines = vec![
            format!(
                "Create up to {total} VMs from the template {template:?}, at most {peak} at a time."
            ),
            format!("Name them {prefix}-*, join them to no cluster, and delete them all again."),
        ];
        lines.extend(
            self.rules
                .iter()
                .filter_map(|rule| rule.also)
                .map(str::to_owned),
        );
        lines
    }

    /// Checks the rules in order, until `stop` completes, and then cleans up in any case.
    pub async fn run(
        &self,
        stop: impl Future<Output = ()>,
        mut progress: impl FnMut(&Outcome),
    ) -> Report {
        let mut stop = pin!(stop);
        let mut report = Report {
            rules: Vec::new(),
            leftovers: Vec::new(),
            interrupted: false,
        };
        let mut obstacle = None;
        for rule in &self.rules {
            let verdict = match obstacle {
                Some(reason) => Verdict::NotRun(String::from(reason)),
                None => tokio::select! {
                    biased;
                    () = &mut stop => {
                        report.interrupted = true;
                        obstacle = Some(INTERRUPTED);
                        Verdict::NotRun(INTERRUPTED.into())
                    }
                    verdict = self.check(rule) => verdict,
                },
            };
            if rule.name == rules::FIRST && matches!(verdict, Verdict::Failed(_)) {
                obstacle = Some("it needs the template");
            }
            let outcome = Outcome {
                rule: rule.name,
                requires: rule.requires,
                verdict,
            };
            progress(&outcome);
            report.rules.push(outcome);
            if obstacle.is_none() {
                self.trial.tidy().await;
            }
        }
        if report.interrupted {
            // A request that was dropped may still be on its way.
            tokio::time::sleep(self.trial.options.restart_pause).await;
        }
        self.trial.finish().await;
        Report {
            leftovers: self.leftovers(),
            ..report
        }
    }

    /// What has not been seen to go. It is for a caller that drops [`Self::run`].
    pub fn leftovers(&self) -> Vec<Leftover> {
        self.trial.leftovers()
    }

    async fn check(&self, rule: &Rule) -> Verdict {
        match AssertUnwindSafe((rule.check)(&self.trial))
            .catch_unwind()
            .await
        {
            Ok(Ok(())) => Verdict::Passed,
            Ok(Err(Halt::Failed(cause))) => Verdict::Failed(cause),
            Ok(Err(Halt::NotRun(reason))) => Verdict::NotRun(reason),
            Err(_) => Verdict::Failed("the driver panicked".into()),
        }
    }
}

const INTERRUPTED: &str = "the run was interrupted";
