//! Bare hosts, reached over SSH. A Machine claims one, and gives it back reset.
//!
//! The claim is a folder on the host, so two Machines cannot both have it. A host that does not answer cannot say
//! whose it is. That is why Refit records the chosen host before the claim is made: only that one can then hold it,
//! and the others may be down.

mod bootstrap;
mod pool;
mod script;
mod ssh;
mod transport;

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicU64, Ordering::SeqCst},
};

use async_trait::async_trait;
use futures::future::join_all;
pub use pool::Host;
use tokio::sync::Semaphore;
pub use transport::{Call, Report, Stage, Transport};

use crate::{
    Capacity, Config, Credentials, Deletion, Driver, Error, ErrorKind, Owner, Platform, Result,
    Template, Vm, VmRequest, VmState,
};

pub const PLATFORM: Platform = Platform {
    names: &["hosts"],
    keys: &["hosts", "user", "rebootOnRelease"],
    build,
};

/// Each call is a process.
const PARALLEL_CALLS: usize = 32;
/// An error names no more hosts than this.
const NAMED: usize = 3;

fn build(config: Config, credentials: &Credentials) -> Result<Box<dyn Driver>> {
    Ok(Box::new(Hosts::new(
        config,
        Arc::new(ssh::Ssh::new(credentials.required("ssh-privatekey")?)),
    )?))
}

pub struct Hosts {
    pool: Vec<Host>,
    reboots: bool,
    transport: Arc<dyn Transport>,
    slots: Semaphore,
    surveys_begun: AtomicU64,
    /// Locked while a survey runs, so that each host gets one login from it however many machines ask.
    last_survey: tokio::sync::Mutex<Answers>,
    /// What was wrong with hosts when all were last asked.
    troubles: Mutex<Vec<String>>,
}

#[derive(Default)]
struct Answers {
    /// Counts the surveys, from 1.
    number: u64,
    /// In the pool's order.
    reports: Vec<Result<Report>>,
}

type Survey<'a> = Vec<(&'a Host, Result<Report>)>;

impl Hosts {
    pub fn new(config: Config, transport: Arc<dyn Transport>) -> Result<Self> {
        let reboots = config.flag("rebootOnRelease")?.unwrap_or(true);
        Ok(Self {
            pool: pool::read(config)?,
            reboots,
            transport,
            slots: Semaphore::new(PARALLEL_CALLS),
            surveys_begun: AtomicU64::default(),
            last_survey: tokio::sync::Mutex::default(),
            troubles: Mutex::default(),
        })
    }

    async fn call(&self, host: &Host, call: Call<'_>) -> Result<Report> {
        let _slot = self.slots.acquire().await;
        let outcome = self.transport.call(host, call).await;
        outcome.map_err(|error| Error::new(error.kind, format!("host {}: {error}", host.name)))
    }

    /// What every host said after this call began. Callers that wait for the same survey share it.
    async fn survey(&self) -> Survey<'_> {
        let begun_before = self.surveys_begun.load(SeqCst);
        let mut last = self.last_survey.lock().await;
        if last.number <= begun_before {
            let number = self.surveys_begun.fetch_add(1, SeqCst) + 1;
            let calls = self.pool.iter().map(|host| self.call(host, Call::Status));
            let reports = join_all(calls).await;
            *last = Answers { number, reports };
        }
        let survey = self.pool.iter().zip(last.reports.clone()).collect();
        *self.troubles.lock().expect("no holder panics") =
            troubles(&survey).map(|error| error.message).collect();
        survey
    }

    /// As [`Self::survey`], but a pool in which no host answers is an error.
    async fn census(&self) -> Result<Survey<'_>> {
        let survey = self.survey().await;
        let first = survey[0]
            .1
            .as_ref()
            .err()
            .filter(|_| survey.iter().all(|(_, report)| report.is_err()));
        match first {
            Some(first) => Err(Error::new(
                first.kind,
                format!("no host can be used{}", summary(&survey)),
            )),
            None => Ok(survey),
        }
    }

    fn placed(&self, owner: &Owner) -> Option<&Host> {
        self.pool
            .iter()
            .find(|host| Some(&host.name) == owner.placement.as_ref())
    }

    /// The owner's host, and how far it has got.
    async fn locate(&self, owner: &Owner) -> Result<Option<(&Host, Stage)>> {
        let reports = match self.placed(owner) {
            Some(host) => vec![(host, Ok(self.call(host, Call::Status).await?))],
            // It has no claim, or its host has left the pool. But the host may only have been renamed.
            None => self.census().await?,
        };
        Ok(reports
            .into_iter()
            .find_map(|(host, report)| Some((host, report.ok()?.stage_of(&owner.marker)?))))
    }
}

fn troubles<'a>(survey: &'a Survey) -> impl Iterator<Item = Error> + 'a {
    survey.iter().filter_map(|(host, report)| match report {
        Ok(Report::Unfit(cause)) => Some(Error::new(
            ErrorKind::InvalidConfig,
            format!("host {}: {cause}", host.name),
        )),
        other => other.clone().err(),
    })
}

fn summary(survey: &Survey) -> String {
    let more = troubles(survey).count().saturating_sub(NAMED);
    let named = troubles(survey)
        .take(NAMED)
        .map(|error| format!("; {error}"));
    named
        .chain((more > 0).then(|| format!("; and {more} more")))
        .collect()
}

fn vm(owner: &Owner, host: &Host, stage: Stage) -> Vm {
    let (state, fault) = match stage {
        Stage::Idle { .. } | Stage::Working { .. } => (VmState::Creating, None),
        Stage::Done => (VmState::Running, None),
        Stage::Releasing { .. } => (VmState::Deleting, None),
        Stage::Failed => (
            VmState::Failed,
            Some(format!(
                "its bootstrap data failed; see {} on host {}",
                script::LOG,
                host.name
            )),
        ),
    };
    let provider_id = format!("refit-hosts://{}", owner.marker);
    Vm {
        marker: owner.marker.clone(),
        provider_id,
        state,
        addresses: host.addresses(),
        fault,
    }
}

#[async_trait]
impl Driver for Hosts {
    async fn templates(&self) -> Result<Vec<Template>> {
        self.census().await.map(|_| Vec::new())
    }

    fn warnings(&self) -> Vec<String> {
        self.troubles.lock().expect("no holder panics").clone()
    }

    async fn find(&self, owner: &Owner) -> Result<Option<Vm>> {
        Ok(self
            .locate(owner)
            .await?
            .map(|(host, stage)| vm(owner, host, stage)))
    }

    /// Under a name that the pool has lost, one missed call would pass for the host's absence.
    async fn new_placement(&self, owner: &Owner) -> Result<Option<String>> {
        if self.placed(owner).is_some() {
            return Ok(None);
        }
        Ok(self.locate(owner).await?.map(|(host, _)| host.name.clone()))
    }

    async fn place(&self, request: &VmRequest) -> Result<Option<String>> {
        // A request that would be refused takes no host.
        script::job(request)?;
        let (owner, wish) = (&request.owner, pool::Wish::of(request)?);
        let mut survey = self.survey().await;
        if let Some((host, _)) = survey
            .iter()
            .find(|(_, it)| it.as_ref().is_ok_and(|it| it.is_of(&owner.marker)))
        {
            return Ok(Some(host.name.clone()));
        }
        let is_placed = |host: &Host| Some(&host.name) == owner.placement.as_ref();
        if let Some(error) = survey
            .iter()
            .find_map(|(host, report)| report.as_ref().err().filter(|_| is_placed(host)))
        {
            return Err(error.clone());
        }
        survey.retain(|(host, _)| wish.admits(host));
        // A claim that was sent to the recorded host may still arrive there, so that one goes first.
        let free = survey
            .iter()
            .filter(|(_, report)| *report == Ok(Report::Free))
            .map(|(host, _)| *host);
        let chosen = free.min_by_key(|host| (!is_placed(host), host.rank(&owner.marker)));
        let none = || {
            let message = format!(
                "none of the {} hosts that suit the machine is free{}",
                survey.len(),
                summary(&survey)
            );
            Error::new(ErrorKind::QuotaExceeded, message)
        };
        chosen.map(|host| Some(host.name.clone())).ok_or_else(none)
    }

    async fn create(&self, request: &VmRequest) -> Result<Vm> {
        let (owner, marker, job) = (
            &request.owner,
            &*request.owner.marker,
            script::job(request)?,
        );
        let host = match self.placed(owner) {
            Some(host) => host,
            None => {
                let unplaced = || {
                    Error::new(
                        ErrorKind::InvalidRequest,
                        "no host has been chosen for the machine",
                    )
                };
                self.locate(owner).await?.ok_or_else(unplaced)?.0
            }
        };
        let mut stage = self
            .call(host, Call::Claim { marker })
            .await?
            .stage_of(marker);
        if matches!(stage, Some(Stage::Idle { .. })) {
            stage = self
                .call(host, Call::Start { marker, job: &job })
                .await?
                .stage_of(marker);
        }
        match stage {
            None => Err(Error::new(
                ErrorKind::Throttled,
                format!("host {} is no longer free", host.name),
            )),
            Some(Stage::Idle { error: Some(error) } | Stage::Working { error: Some(error) }) => {
                Err(Error::new(
                    ErrorKind::TaskFailed,
                    format!(
                        "host {} could not install Kubernetes, and tries again: {error}",
                        host.name
                    ),
                ))
            }
            Some(stage) => Ok(vm(owner, host, stage)),
        }
    }

    async fn delete(&self, owner: &Owner) -> Result<Deletion> {
        let Some((host, _)) = self.locate(owner).await? else {
            return Ok(Deletion::Gone);
        };
        let report = self
            .call(
                host,
                Call::Release {
                    marker: &owner.marker,
                    reboot: self.reboots,
                },
            )
            .await?;
        match report.stage_of(&owner.marker) {
            None => Ok(Deletion::Gone),
            Some(Stage::Releasing { error: Some(error) }) => Err(Error::new(
                ErrorKind::TaskFailed,
                format!(
                    "host {} could not be reset, and tries again: {error}",
                    host.name
                ),
            )),
            Some(_) => Ok(Deletion::InProgress),
        }
    }

    async fn capacity(&self) -> Result<Capacity> {
        let free = self
            .census()
            .await?
            .iter()
            .filter(|(_, report)| *report == Ok(Report::Free))
            .count();
        Ok(Capacity {
            vms: Some(free as u64),
            ..Capacity::default()
        })
    }
}
