//! One pass over a NodeImage: its status, and the records that let a later pass clean up.

use std::time::Duration;

use kube::ResourceExt;
use refit_crds::{
    condition::{self, Health, READY, State},
    image::{Attempt, Failure, ImagePhase, ImageStatus, NodeImage},
    names,
    provider::{InfrastructureProvider, Time},
};
use refit_planner::machine::poll_interval;
use refit_providers::{Deletion, Driver, NewImage, Scope};
use serde_json::json;

use crate::{
    Result,
    reconcilers::{
        clones,
        errand::{self, Lien, Memory},
        machine::ipam,
    },
    runtime::{
        runner::{Pass, RESYNC},
        wakeups::{Change, Topic},
    },
};

/// How a pass has ended.
pub struct Step {
    pub health: Health,
    pub after: Duration,
}

pub struct Work<'a> {
    pub pass: &'a Pass,
    pub memory: &'a Memory,
    pub image: &'a NodeImage,
    pub wanted: NewImage,
    pub lien: Lien,
    pub status: ImageStatus,
    saved: ImageStatus,
}

impl<'a> Work<'a> {
    pub fn new(pass: &'a Pass, memory: &'a Memory, image: &'a NodeImage, wanted: NewImage) -> Self {
        let status = image.status.clone().unwrap_or_default();
        let lien = Lien::new(names::IMAGE_FINALIZER_PREFIX, &wanted.owner);
        Self {
            pass,
            memory,
            image,
            wanted,
            lien,
            saved: status.clone(),
            status,
        }
    }

    pub fn topic(&self) -> Topic {
        Topic::of::<NodeImage>(
            &self.pass.objects.namespace,
            &self.image.name_any(),
            Change::Reported,
        )
    }

    pub fn attempt(&mut self) -> &mut Attempt {
        self.status.attempt.get_or_insert_default()
    }

    pub fn has_failed(&self) -> bool {
        self.status
            .attempt
            .as_ref()
            .is_some_and(|it| it.failure.is_some())
    }

    /// What the image last said of itself.
    pub fn last_words(&self) -> String {
        condition::find(&self.saved.conditions, READY)
            .map(|it| it.message.clone())
            .unwrap_or_default()
    }

    pub fn poll_interval(&self) -> Duration {
        let started = self
            .status
            .attempt
            .as_ref()
            .and_then(|it| it.started.as_ref());
        let age = started.map(|started| self.pass.now.duration_since(started.0));
        poll_interval(age.unwrap_or_default().unsigned_abs())
    }

    pub fn enter(
        &mut self,
        phase: ImagePhase,
        message: impl Into<String>,
        after: Duration,
    ) -> Step {
        use ImagePhase::*;
        let state = match phase {
            Ready | Retired => State::Ready,
            Pending | Importing | Building | Withdrawn => State::Reconciling,
            Failed | Missing => State::Stalled,
        };
        self.status.phase = phase;
        Step {
            health: Health::new(state, format!("{phase:?}"), message),
            after,
        }
    }

    /// The cause is saved before the platform is touched again. The phase turns once the next pass has cleaned up.
    pub fn fail(&mut self, message: impl Into<String>) -> Step {
        let (generation, message) = (
            self.image.metadata.generation.unwrap_or_default(),
            message.into(),
        );
        let health = Health::new(State::Reconciling, "CleaningUp", &message);
        self.attempt().failure = Some(Failure {
            generation,
            message,
        });
        Step {
            health,
            after: Duration::ZERO,
        }
    }

    pub fn time_out(&mut self) -> Step {
        let seconds = self.image.timeout_seconds();
        self.fail(format!(
            "it was not made within {seconds} s: {}",
            self.last_words()
        ))
    }

    pub async fn report(&mut self, health: &Health) -> Result<()> {
        let generation = self.image.metadata.generation;
        self.status.observed_generation = generation;
        self.status.conditions =
            health.conditions(&self.saved.conditions, generation, self.pass.now);
        if self.status != self.saved {
            self.pass
                .objects
                .apply_status::<NodeImage>(&self.image.name_any(), &self.status)
                .await?;
            self.saved = self.status.clone();
        }
        Ok(())
    }

    /// Saves the status in the middle of a pass.
    pub async fn announce(&mut self, phase: ImagePhase, message: impl Into<String>) -> Result<()> {
        let step = self.enter(phase, message, Duration::ZERO);
        self.report(&step.health).await
    }

    pub async fn annotate(&self, key: &str, value: Option<String>) -> Result<()> {
        let patch = json!({"metadata": {"uid": self.image.uid(), "annotations": {key: value}}});
        self.pass
            .objects
            .merge::<NodeImage>(&self.image.name_any(), patch)
            .await
            .map(drop)
    }

    /// Call it before anything is made on the platform.
    pub async fn begin(&mut self, provider: &InfrastructureProvider) -> Result<()> {
        let (pass, name, login) = (self.pass, provider.name_any(), errand::login(provider));
        self.attempt().started.get_or_insert(Time(pass.now));
        let recorded = errand::recorded_login(self.image);
        if recorded == login && self.lien.is_on(provider) {
            return Ok(());
        }
        if recorded != login {
            self.lien.release(pass, &name, recorded).await?;
            self.annotate(names::LOGIN_ANNOTATION, login.cloned())
                .await?;
        }
        self.lien.take(pass, &name, login).await
    }

    /// Removes all but a finished template. It gives a step for as long as that is under way.
    pub async fn tidy(
        &mut self,
        provider: &InfrastructureProvider,
        driver: &dyn Driver,
    ) -> Result<Option<Step>> {
        let (pass, owner) = (self.pass, &self.wanted.owner);
        self.memory.inbox.close(&self.topic());
        // The lien is the last to be taken, but a tool that replaces the provider drops it.
        let is_unsettled =
            !matches!(self.status.phase, ImagePhase::Failed) && self.status.attempt.is_some();
        if !is_unsettled && !self.lien.is_on(provider) {
            return Ok(None);
        }
        let mut is_gone = driver.delete_image(owner, Scope::Unfinished).await? == Deletion::Gone;
        if let Some(build) = &self.image.spec.build {
            is_gone = is_gone && driver.delete(owner).await? == Deletion::Gone;
            if is_gone {
                clones::free(pass, &self.memory.clones, provider, owner);
                ipam::release(pass, self.image, &build.machine.networks).await?;
            }
        }
        if !is_gone {
            let health = Health::new(
                State::Reconciling,
                "CleaningUp",
                format!("{} is being removed", owner.name),
            );
            return Ok(Some(Step {
                health,
                after: self.poll_interval(),
            }));
        }
        self.release_lien().await.map(|()| None)
    }

    async fn release_lien(&self) -> Result<()> {
        let provider = &self.image.spec.provider_ref.name;
        self.lien
            .release(self.pass, provider, errand::recorded_login(self.image))
            .await
    }

    /// For an image that is being deleted.
    pub async fn let_go(&mut self) -> Result<Step> {
        self.release_lien().await?;
        self.pass
            .objects
            .set_finalizer::<NodeImage>(&self.image.metadata, false, json!({}))
            .await?;
        Ok(Step {
            health: Health::new(State::Reconciling, "Deleting", "it is being deleted"),
            after: RESYNC,
        })
    }
}
