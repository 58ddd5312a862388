//! Where the [`trial`] comes into a pass: before the first change, after a service's restart, and at the end.

use refit_crds::node::SettingError;

use super::{Outcome, Pass};
use crate::{guard::Service, problem::Result, trial};

impl Pass<'_> {
    pub(super) async fn note_abilities(&mut self) -> Result {
        if self.journal.state.abilities.is_none() {
            self.journal.state.abilities = Some(trial::abilities(self.host).await?);
        }
        Ok(())
    }

    /// A failure here is in time for the service's last good configuration to be put back.
    pub(super) async fn try_service(&self, service: Service) -> Result {
        let mut at_stake = self.journal.state.abilities.clone().unwrap_or_default();
        at_stake.retain(|ability| ability.rests_on(service));
        trial::confirm(self.host, &at_stake).await
    }

    /// Any setting can break new pods: a sysctl, a file, a kernel argument. The node stays failed until it is mended.
    pub(super) async fn after_trial(&mut self, outcome: Outcome) -> Outcome {
        let (Outcome::Applied, Some(abilities)) = (&outcome, &self.journal.state.abilities) else {
            return outcome;
        };
        if let Err(problem) = trial::confirm(self.host, abilities).await {
            return Outcome::Failed(vec![SettingError {
                message: self.censor.clean(&problem.to_string()),
                ..SettingError::default()
            }]);
        }
        self.journal.state.abilities = None;
        outcome
    }
}
