//! The NodeConfig's order to upgrade: when to work on it, and what to report.

use std::time::Duration;

use refit_crds::node::{
    Disruption, NodeConfigStatus, Request,
    upgrade::{Assignment, Phase, Progress},
};
use tokio::time::Instant;
use tracing::warn;

use crate::{
    engine::{self, Order, Outcome, Report},
    host::Host,
    upgrade,
};

/// A refusal may have cost a download, and a failure a restart of the API server. So each waits longer than the last.
struct Setback {
    /// Another order, or other items, are tried at once.
    about: (String, String),
    pause: Duration,
    until: Instant,
}

pub struct Upgrades {
    first_pause: Duration,
    setback: Option<Setback>,
    /// None until this process has worked on an order.
    progress: Option<Progress>,
}

impl Upgrades {
    pub fn new(first_pause: Duration) -> Self {
        Self {
            first_pause,
            setback: None,
            progress: None,
        }
    }

    /// Applies the items, then upgrades the node if it has an order, and then verifies the items again.
    pub async fn converge(
        &mut self,
        host: &dyn Host,
        items: &Order<'_>,
        assignment: Option<&Assignment>,
        tell: engine::Progress<'_>,
    ) -> Report {
        let report = engine::converge(host, items, tell).await;
        let Some(Assignment { id, order }) = assignment else {
            (self.progress, self.setback) = (None, None);
            upgrade::abandon(host)
                .await
                .unwrap_or_else(|problem| warn!("{problem}"));
            return report;
        };
        let about = (id.clone(), items.revision.to_owned());
        self.setback = self.setback.take().filter(|setback| setback.about == about);
        let known = self
            .progress
            .as_ref()
            .filter(|progress| progress.id == *id)
            .map(|progress| progress.phase);
        let rests = self
            .setback
            .as_ref()
            .is_some_and(|setback| Instant::now() < setback.until);
        if report.outcome != Outcome::Applied || known == Some(Phase::Done) || rests {
            return report;
        }
        let drained = items.granted >= Some(Disruption::Drain);
        let result = match known {
            // It was checked when it asked, and will be again when its turn comes.
            Some(Phase::Running) if !drained => upgrade::Outcome::NeedsDrain,
            _ => upgrade::advance(host, order, items.config, drained, tell).await,
        };
        let (phase, message, outcome) = match result {
            upgrade::Outcome::Done => (Phase::Done, String::new(), None),
            upgrade::Outcome::NeedsDrain => {
                let need =
                    Outcome::Needs(Disruption::Drain, format!("upgrade to {}", order.version));
                (Phase::Running, String::new(), Some(need))
            }
            // It may not have got through its checks, so nothing new is known.
            upgrade::Outcome::Waiting(cause) => {
                return Report {
                    outcome: Outcome::Waiting(cause),
                    ..report
                };
            }
            upgrade::Outcome::Refused(cause) => (Phase::Refused, cause, Some(Outcome::Applied)),
            upgrade::Outcome::Failed(cause) => (Phase::Failed, cause, Some(Outcome::Applied)),
        };
        if matches!(phase, Phase::Refused | Phase::Failed) {
            warn!(version = %order.version, ?phase, "{message}");
            let pause = self
                .setback
                .as_ref()
                .map_or(self.first_pause, |last| last.pause * 2)
                .min(self.first_pause * 32);
            self.setback = Some(Setback {
                about,
                pause,
                until: Instant::now() + pause,
            });
        }
        self.progress = Some(Progress {
            id: id.clone(),
            phase,
            message,
        });
        match outcome {
            Some(outcome) => Report { outcome, ..report },
            None => engine::converge(host, items, tell).await,
        }
    }

    /// `request` is the one from before the pass. A failed upgrade keeps it, and so its grant, for the next attempt.
    pub fn describe(
        &self,
        status: &mut NodeConfigStatus,
        assignment: Option<&Assignment>,
        request: Option<Request>,
    ) {
        status.upgrade = self
            .progress
            .clone()
            .or(status.upgrade.take())
            .filter(|_| assignment.is_some());
        if status
            .upgrade
            .as_ref()
            .is_some_and(|progress| progress.phase == Phase::Failed)
        {
            status.request = status.request.take().or(request);
        }
    }
}
