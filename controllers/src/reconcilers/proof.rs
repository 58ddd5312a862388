//! The TemplateProof controller: boots the VM, records its report, and deletes it whatever happened.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{ResourceExt, api::DeleteParams, runtime::events::EventType};
use refit_crds::{
    names,
    proof::{Host, ProofState, ProofStatus, TemplateProof},
    provider::InfrastructureProvider,
};
use refit_planner::{
    machine::poll_interval,
    proof::{
        probe,
        run::{self, Next},
        sha256,
    },
};
use refit_providers::{Deletion, Owner, VmRequest, VmState};
use serde_json::json;

use crate::{
    Error, Result,
    reconcilers::{
        clones::{self, Clones},
        errand::{self, Lien, Memory, may_pass},
        machine::ipam,
    },
    runtime::{
        objects::has_finalizer,
        reports::Inbox,
        runner::{Pass, RESYNC},
        wakeups::{Change, Key, Topic},
    },
};

/// Stands where a machine's cluster does, in what drivers write on a VM.
const NO_CLUSTER: &str = "template-proof";

pub(crate) async fn reconcile(
    pass: Pass,
    memory: Memory,
    proof: TemplateProof,
) -> Result<Duration> {
    let status = proof.status.clone().unwrap_or_default();
    let key = (pass.objects.namespace.clone(), proof.name_any());
    let owner = Owner::new(&key.0, NO_CLUSTER, &key.1);
    let mut work = Work {
        pass: &pass,
        inbox: &memory.inbox,
        clones: &memory.clones,
        proof: &proof,
        key,
        owner,
        saved: status.clone(),
        status,
    };
    let running =
        proof.state() == ProofState::Running && proof.metadata.deletion_timestamp.is_none();
    let outcome = if running {
        work.run().await
    } else {
        work.clean_up().await
    };
    let mut health = run::health(&work.status.outcome);
    match &outcome {
        Err(error) if error.is_conflict() => return outcome,
        Err(error) if running => {
            health = error.health();
            work.status.outcome.message.clone_from(&health.message);
        }
        Err(error) => {
            health = error.health();
            health.message = format!(
                "VM {} cannot be deleted yet: {}",
                work.owner.name, health.message
            );
        }
        Ok(_) => {}
    }
    work.status.observed_generation = proof.metadata.generation;
    work.status.conditions =
        health.conditions(&work.saved.conditions, proof.metadata.generation, pass.now);
    work.save().await?;
    if running && work.status.outcome.state != ProofState::Running {
        let type_ = if work.status.outcome.host.is_some() {
            EventType::Normal
        } else {
            EventType::Warning
        };
        pass.event(
            &proof,
            type_,
            &health.reason,
            &format!("template {}: {}", proof.spec.template, health.message),
        )
        .await;
    }
    outcome
}

struct Work<'a> {
    pass: &'a Pass,
    inbox: &'a Inbox,
    clones: &'a Clones,
    proof: &'a TemplateProof,
    key: Key,
    owner: Owner,
    status: ProofStatus,
    saved: ProofStatus,
}

impl Work<'_> {
    fn topic(&self) -> Topic {
        Topic::of::<TemplateProof>(&self.key.0, &self.key.1, Change::Reported)
    }

    fn lien(&self) -> Lien {
        Lien::new(names::PROOF_FINALIZER_PREFIX, &self.owner)
    }

    /// Keeps the proof, its provider and the login for as long as the VM may exist.
    async fn retain(&self, provider: &InfrastructureProvider) -> Result<()> {
        let (pass, proof) = (self.pass, self.proof);
        let login = errand::recorded_login(proof).or(errand::login(provider));
        let record = json!({names::LOGIN_ANNOTATION: login});
        pass.objects
            .set_finalizer::<TemplateProof>(&proof.metadata, true, record)
            .await?;
        self.lien()
            .take(pass, &proof.spec.provider_name, login)
            .await
    }

    async fn save(&mut self) -> Result<()> {
        if self.status != self.saved {
            self.pass
                .objects
                .apply_status::<TemplateProof>(&self.key.1, &self.status)
                .await?;
            self.saved = self.status.clone();
        }
        Ok(())
    }

    /// The result is saved before the VM is touched again, so the next pass cleans up.
    fn end(&mut self, state: ProofState, message: String, host: Option<Host>) -> Result<Duration> {
        let outcome = &mut self.status.outcome;
        (outcome.state, outcome.message, outcome.host) = (state, message, host);
        Ok(Duration::ZERO)
    }

    fn poll_interval(&self) -> Duration {
        let age = self
            .status
            .outcome
            .started
            .as_ref()
            .map(|started| self.pass.now.duration_since(started.0));
        poll_interval(age.unwrap_or_default().unsigned_abs())
    }

    async fn run(&mut self) -> Result<Duration> {
        let (pass, spec) = (self.pass, &self.proof.spec);
        let inbox = self.inbox;
        pass.follow::<TemplateProof>(&self.key.0, &self.key.1, Change::Reported);
        let report = inbox.expect(&self.topic(), &self.status.token_digests);
        match report.map(|report| probe::parse(&report)) {
            Some(Ok(host)) => return self.end(ProofState::Proved, String::new(), Some(host)),
            Some(Err(why)) => {
                return self.end(
                    ProofState::Failed,
                    format!("its report cannot be read: {why}"),
                    None,
                );
            }
            None => {}
        }
        let no_url = || Error::stalled("NoProofURL", "the manager has no --proof-url");
        let url = inbox.url.as_ref().ok_or_else(no_url)?;
        self.status.report_url.get_or_insert_with(|| url.clone());
        self.status.outcome.started.get_or_insert(Time(pass.now));
        if let Some((state, message)) = run::overdue(spec, &self.status, inbox.since, pass.now) {
            return self.end(state, message, None);
        }

        let provider = pass.provider(&self.key.0, &spec.provider_name).await?;
        if provider.metadata.deletion_timestamp.is_some() {
            pass.objects
                .api::<TemplateProof>()
                .delete_opt(&self.key.1, &DeleteParams::default())
                .await?;
            return Ok(Duration::ZERO);
        }
        let driver = pass.driver(&provider).await?;
        let mut vm = driver.find(&self.owner).await?;
        match run::next(&self.status, vm.as_ref()) {
            Next::End(state, message) => return self.end(state, message, None),
            Next::Wait => clones::free(pass, self.clones, &provider, &self.owner),
            Next::Discard => {
                self.retain(&provider).await?;
                driver.delete(&self.owner).await?;
                return Ok(self.poll_interval());
            }
            Next::Create => {
                let request = self.prepare(&provider, url).await?;
                let mut place =
                    clones::take(pass, self.clones, &provider, &self.owner, vm.is_some())?;
                match driver.create(&request).await {
                    Ok(created) => {
                        place.still_creating = vm.insert(created).state == VmState::Creating
                    }
                    Err(error) if may_pass(error.kind) => return Err(error.into()),
                    Err(error) => {
                        return self.end(
                            ProofState::NotBooted,
                            format!("its VM was refused: {error}"),
                            None,
                        );
                    }
                }
            }
        }
        if vm.is_some_and(|vm| vm.state == VmState::Running) {
            self.status
                .booted
                .get_or_insert_with(|| Time(jiff::Timestamp::now()));
        }
        let stage = if self.status.booted.is_some() {
            "runs and has not reported yet"
        } else {
            "is starting"
        };
        self.status.outcome.message = format!("VM {} {stage}", self.owner.name);
        Ok(self.poll_interval())
    }

    /// Records all that a later run of the manager needs to hear from the VM and to delete it.
    async fn prepare(&mut self, provider: &InfrastructureProvider, url: &str) -> Result<VmRequest> {
        let (pass, proof) = (self.pass, self.proof);
        self.retain(provider).await?;
        let (image, machine) = (&proof.spec.image.id, &proof.spec.machine);
        let mut request = errand::request(pass, proof, &self.owner, image, machine).await?;
        let token = self.inbox.token(&proof.uid().unwrap_or_default());
        if !self.status.token_digests.contains(&sha256(&token)) {
            self.status.token_digests.push(sha256(&token));
            self.status.outcome.message = format!("VM {} is being created", self.owner.name);
            self.save().await?;
            self.inbox.expect(&self.topic(), &self.status.token_digests);
        }
        request.bootstrap.data = probe::user_data(url, &token);
        Ok(request)
    }

    async fn clean_up(&self) -> Result<Duration> {
        let (pass, proof) = (self.pass, self.proof);
        self.inbox.close(&self.topic());
        if !has_finalizer(&proof.metadata) {
            return Ok(RESYNC);
        }
        if let Some(provider) = pass
            .objects
            .get_own::<InfrastructureProvider>(&proof.spec.provider_name)
            .await?
        {
            match pass.driver(&provider).await {
                // The login is let go only after the VM is gone.
                Err(Error::Unmet(_)) if !self.lien().is_on(&provider) => {}
                driver => {
                    if driver?.delete(&self.owner).await? == Deletion::InProgress {
                        return Ok(self.poll_interval());
                    }
                }
            }
        }
        ipam::release(pass, proof, &proof.spec.machine.networks).await?;
        self.lien()
            .release(
                pass,
                &proof.spec.provider_name,
                errand::recorded_login(proof),
            )
            .await?;
        pass.objects
            .set_finalizer::<TemplateProof>(&proof.metadata, false, json!({}))
            .await?;
        tracing::info!(vm = self.owner.name, "the proof's VM is gone");
        Ok(RESYNC)
    }
}
