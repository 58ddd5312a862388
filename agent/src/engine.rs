//! One pass over a host: survey it, make the changes that are allowed now, and survey it again to verify them.

mod effects;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use refit_crds::node::{Config, Disruption, Leftover, SettingError};

use crate::{
    change::{Action, Change, Effect, Origin, Script, Step},
    guard::{Guard, Service},
    host::{Host, STATE_FOLDER},
    journal::{Journal, Task},
    leftovers,
    problem::{At, Censor, Problem, Result, check},
    sections::Section,
    shell,
    survey::{Plan, Survey, survey},
};

/// Enough for a chain such as: create a user, then write that user's keys, then verify.
const ROUNDS: usize = 4;

/// What a host should have, and what may be done to get there.
pub struct Order<'a> {
    /// Merged, with its secret values.
    pub config: &'a Config,
    pub revision: &'a str,
    pub granted: Option<Disruption>,
    /// Whether a change that this revision had to take back is tried again.
    pub retries: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Applied,
    /// All else that is safe has been done. With the reason.
    Needs(Disruption, String),
    /// Only a reboot is left, and it is granted: call [`reboot`].
    RebootDue,
    /// A reboot has been ordered, and this is still the same boot.
    Rebooting,
    /// Try again soon. With the cause.
    Waiting(String),
    Failed(Vec<SettingError>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub outcome: Outcome,
    pub warnings: Vec<String>,
    pub certificates_renewed: Option<Timestamp>,
    /// None if the pass could not look.
    pub left_behind: Option<Vec<Leftover>>,
}

/// Hears of each thing that the engine is about to do, in words that hold no secret.
pub type Progress<'a> = &'a (dyn Fn(&str) + Sync);

/// Dropping the future is as safe as killing the process.
pub async fn converge(host: &dyn Host, order: &Order<'_>, progress: Progress<'_>) -> Report {
    let censor = Censor::new(order.config);
    let attempt = async {
        let _lock = host.lock().await.at(STATE_FOLDER)?;
        let journal = Journal::open(host).await?;
        let mut pass = Pass {
            host,
            order,
            censor: &censor,
            progress,
            journal,
            failures: BTreeMap::new(),
            attempts: BTreeMap::new(),
            busy: false,
            cautious: false,
            awaited: BTreeSet::new(),
        };
        let (outcome, warnings) = pass.run().await?;
        let left_behind = pass.take_stock(outcome == Outcome::Applied).await;
        pass.journal.save().await?;
        Ok(Report {
            outcome,
            warnings,
            certificates_renewed: pass.journal.state.certificates_renewed,
            left_behind: Some(left_behind),
        })
    };
    attempt.await.unwrap_or_else(|problem: Problem| {
        let error = SettingError {
            message: censor.clean(&problem.to_string()),
            ..SettingError::default()
        };
        Report {
            outcome: Outcome::Failed(vec![error]),
            warnings: Vec::new(),
            certificates_renewed: None,
            left_behind: None,
        }
    })
}

/// Orders the reboot, once.
pub async fn reboot(host: &dyn Host) -> anyhow::Result<()> {
    let _lock = host.lock().await.at(STATE_FOLDER)?;
    let mut journal = Journal::open(host).await?;
    if !journal.state.reboot_ordered {
        journal
            .run_once(Task::Reboot, &Script::new("reboot", "systemctl reboot"))
            .await?;
    }
    Ok(())
}

struct Pass<'a> {
    host: &'a dyn Host,
    order: &'a Order<'a>,
    censor: &'a Censor,
    progress: Progress<'a>,
    journal: Journal<'a>,
    /// These origins are not tried again in this pass.
    failures: BTreeMap<Origin, String>,
    /// In how many rounds each origin was changed.
    attempts: BTreeMap<Origin, usize>,
    busy: bool,
    /// Something has failed or waits, so nothing that disrupts the node or risks a service is begun.
    cautious: bool,
    /// The services that will restart once the disruption is granted, and so are not restarted before.
    awaited: BTreeSet<Service>,
}

impl Pass<'_> {
    async fn run(&mut self) -> Result<(Outcome, Vec<String>)> {
        let state = &mut self.journal.state;
        if state.reboot_ordered {
            return Ok((Outcome::Rebooting, Vec::new()));
        }
        if self.order.retries || state.revision != self.order.revision {
            state.refused.clear();
        }
        self.resume_guards().await?;
        self.failures.extend(self.journal.state.refused.clone());
        for round in 0.. {
            let mut plan = self.survey(&Section::ALL).await;
            self.refuse_repeats(&plan, round == ROUNDS);
            plan.changes
                .retain(|change| !self.failures.contains_key(&change.origin));
            let need = self.need(&plan);
            let waits = need
                .as_ref()
                .is_some_and(|(kind, _)| !self.is_granted(Some(*kind)));
            let is_sound = self.failures.is_empty() && plan.errors.is_empty();
            self.cautious = waits || !is_sound;
            self.awaited = plan
                .changes
                .iter()
                .filter_map(|change| change.impact.risks)
                .filter(|_| waits && is_sound)
                .collect();
            let held = self.held(&plan);
            let has_work = plan
                .changes
                .iter()
                .any(|change| !held.contains(&change.origin))
                || self.has_debts();
            if !has_work || round == ROUNDS {
                let outcome = self.conclude(&plan, need);
                return Ok((self.after_trial(outcome).await, plan.warnings));
            }
            for section in Section::ALL {
                self.apply_section(section).await?;
            }
        }
        unreachable!("the last round returns")
    }

    async fn survey(&self, sections: &[Section]) -> Plan {
        survey(
            self.host,
            self.order.config,
            &self.journal.state,
            &self.failures,
            sections,
        )
        .await
    }

    /// Brings the ledger up to date, and lists what no item asks for any more.
    async fn take_stock(&mut self, is_applied: bool) -> Vec<Leftover> {
        let look = Survey::look(self.host, self.order.config, &self.journal.state);
        let (ledger, left_behind) = leftovers::take_stock(&look, is_applied).await;
        self.journal.state.ledger = ledger;
        left_behind
    }

    fn is_granted(&self, disruption: Option<Disruption>) -> bool {
        disruption <= self.order.granted
    }

    /// The worst disruption that is planned or owed, and the settings that call for it.
    fn need(&self, plan: &Plan) -> Option<(Disruption, String)> {
        let planned = plan
            .changes
            .iter()
            .map(|change| (change.impact.disruption(), &change.origin));
        let owed = self
            .journal
            .state
            .owed
            .iter()
            .map(|(origin, effect)| (effect.disruption(), origin));
        let needs: BTreeSet<_> = planned.chain(owed).collect();
        let worst = needs.last()?.0?;
        let causes = needs
            .iter()
            .filter(|(kind, _)| *kind == Some(worst))
            .map(|(_, origin)| origin.to_string());
        Some((worst, causes.collect::<Vec<_>>().join(", ")))
    }

    fn held(&self, plan: &Plan) -> BTreeSet<Origin> {
        let must_wait = |change: &&Change| {
            let disruption = change.impact.disruption();
            !self.is_granted(disruption)
                || (self.cautious && (disruption.is_some() || change.impact.risks.is_some()))
        };
        plan.changes
            .iter()
            .filter(must_wait)
            .map(|change| change.origin.clone())
            .collect()
    }

    /// A change that is needed again right after it was made would restart or install something for ever.
    fn refuse_repeats(&mut self, plan: &Plan, is_last_round: bool) {
        for change in &plan.changes {
            let attempts = self.attempts.get(&change.origin).copied().unwrap_or(0);
            if attempts == 0 || self.failures.contains_key(&change.origin) {
                continue;
            }
            let message = format!(
                "it was applied, and yet is needed again: {}",
                change.summary()
            );
            if !change.impact.effects.is_empty() || matches!(change.action, Action::Steps(_)) {
                self.refuse(&change.origin, &message);
            } else if attempts > 1 || is_last_round {
                self.fail(&change.origin, Problem::Failed(message));
            }
        }
    }

    fn conclude(&mut self, plan: &Plan, need: Option<(Disruption, String)>) -> Outcome {
        if self.busy || plan.is_busy {
            return Outcome::Waiting(Problem::Busy.to_string());
        }
        let failures = self.failures.iter().chain(
            plan.errors
                .iter()
                .map(|(origin, message)| (origin, message)),
        );
        let mut errors: Vec<_> = failures
            .map(|(origin, message)| origin.error(self.censor.clean(message)))
            .collect();
        errors.dedup();
        match need {
            _ if !errors.is_empty() => Outcome::Failed(errors),
            Some((kind, reason)) if !self.is_granted(Some(kind)) => Outcome::Needs(kind, reason),
            _ if !plan.changes.is_empty() || self.has_debts() => {
                Outcome::Waiting("the host has not settled".into())
            }
            Some(_) => Outcome::RebootDue,
            None => {
                self.journal.state.steps_done.clear();
                Outcome::Applied
            }
        }
    }

    fn tell(&self, activity: &str) {
        (self.progress)(&self.censor.clean(activity));
    }

    fn fail(&mut self, origin: &Origin, problem: Problem) {
        self.busy |= matches!(problem, Problem::Busy);
        self.cautious = true;
        self.failures
            .entry(origin.clone())
            .or_insert(problem.to_string());
    }

    fn refuse(&mut self, origin: &Origin, message: &str) {
        let message = self.censor.clean(message);
        self.journal.state.revision = self.order.revision.into();
        self.journal
            .state
            .refused
            .push((origin.clone(), message.clone()));
        self.failures.insert(origin.clone(), message);
        self.cautious = true;
    }

    /// The section is surveyed afresh, since the earlier ones may have changed what it finds.
    async fn apply_section(&mut self, section: Section) -> Result {
        let mut changed = BTreeSet::<Origin>::new();
        'afresh: loop {
            let plan = self.survey(&[section]).await;
            self.cautious |= !plan.errors.is_empty();
            let skipped = &self.held(&plan) | &changed;
            for change in &plan.changes {
                if skipped.contains(&change.origin) || self.failures.contains_key(&change.origin) {
                    continue;
                }
                changed.insert(change.origin.clone());
                if let Err(problem) = self.make(change).await {
                    self.fail(&change.origin, problem);
                    // The rest of the plan took that change for made.
                    continue 'afresh;
                }
            }
            break;
        }
        changed
            .into_iter()
            .for_each(|origin| *self.attempts.entry(origin).or_default() += 1);
        self.pay(section).await
    }

    async fn make(&mut self, change: &Change) -> Result {
        self.note_abilities().await?;
        self.tell(&change.summary());
        if let Some(service) = change.impact.risks {
            self.protect(service, change).await?;
        }
        let look = Survey::look(self.host, self.order.config, &self.journal.state);
        self.journal.state.ledger = leftovers::note(&look, change).await?;
        let owed_before = self.journal.state.owed.clone();
        change
            .impact
            .effects
            .iter()
            .for_each(|effect| self.journal.state.owe(&change.origin, effect));
        self.journal.save().await?;
        let outcome = self.act(change).await;
        // Nothing follows from a change that was not made. A package whose last hook failed was changed.
        let is_made = match &change.action {
            Action::Steps(steps) => steps
                .iter()
                .all(|step| step.is_hook || self.has_run(&change.origin, step)),
            _ => false,
        };
        if outcome.is_err() && !is_made {
            self.journal.state.owed = owed_before;
        }
        outcome
    }

    async fn protect(&mut self, service: Service, change: &Change) -> Result {
        let open = self.journal.state.guards.get(&service).cloned();
        let Some(mut guard) = (if open.is_some() {
            open
        } else {
            Guard::open(self.host, service).await?
        }) else {
            return Ok(());
        };
        guard.revision = self.order.revision.into();
        guard.cover(self.host, service, change).await?;
        self.journal.state.guards.insert(service, guard.clone());
        self.journal.save().await?;
        guard.arm(self.host, service).await
    }

    fn has_run(&self, origin: &Origin, step: &Step) -> bool {
        self.journal
            .state
            .steps_done
            .get(&origin.key)
            .is_some_and(|done| done.contains(&step.id))
    }

    async fn act(&mut self, change: &Change) -> Result {
        let host = self.host;
        match &change.action {
            Action::Write {
                path,
                content,
                attributes,
                ..
            } => host.write(path, content, *attributes).await.at(path),
            Action::Folder { path, attributes } => {
                host.make_folder(path, *attributes).await.at(path)
            }
            Action::Remove { path } => host.remove(path).await.at(path),
            Action::RemoveFolder { path } => {
                let script = shell::command(&["rmdir", path]);
                check(host.execute(&script).await.at(path)?, "remove the folder").map(drop)
            }
            Action::KernelValue { path, value } => {
                host.set_kernel_value(path, value).await.at(path)
            }
            Action::Run(Script { purpose, text }) => {
                check(host.execute(text).await.at(purpose)?, purpose).map(drop)
            }
            Action::Nothing(_) => Ok(()),
            Action::Steps(steps) => {
                let package = &change.origin.key;
                self.journal
                    .state
                    .steps_done
                    .entry(package.clone())
                    .or_default();
                for step in steps {
                    if !self.has_run(&change.origin, step) {
                        let task = Task::Step {
                            package: package.clone(),
                            id: step.id.clone(),
                            is_hook: step.is_hook,
                        };
                        self.journal.run_once(task, &step.script).await?;
                    }
                }
                self.journal.state.steps_done.remove(package);
                self.journal.save().await
            }
        }
    }

    /// Whether something other than a reboot is owed that can be done now.
    fn has_debts(&self) -> bool {
        let state = &self.journal.state;
        let is_due = |(origin, effect): &(Origin, Effect)| {
            !matches!(effect, Effect::Reboot(_)) && self.is_due(origin, effect)
        };
        state.owed.iter().any(is_due)
            || state.guards.keys().any(|service| self.can_settle(*service))
    }
}
