//! The RefitMachine controller: one VM per Machine.

pub mod ipam;
mod lookout;
mod node;
mod request;
mod spare;

use std::{sync::Arc, time::Duration};

use kube::{ResourceExt, runtime::events::EventType};
use refit_crds::{
    capi::{self, Cluster, Machine},
    condition::{self, Health, READY, State},
    infrastructure::{Address, AddressType, RefitCluster, RefitMachine, RefitMachineStatus},
    names,
};
use refit_planner::machine::{self as plan, SETTLED_INTERVAL};
use refit_providers::{Deletion, Owner, VmState};
pub use request::outline;
use serde_json::json;

use crate::{
    Error, Result,
    reconcilers::{
        clones::{self, Clones},
        provider::retain,
    },
    runtime::{
        objects::has_finalizer,
        runner::{Pass, RESYNC, backoff},
        wakeups::Change,
    },
};

/// Watches and the lookout wake a settled machine, so this only makes up for a lost event.
const SETTLED_RESYNC: Duration = Duration::from_secs(10 * 3600);

pub async fn reconcile(pass: Pass, clones: Arc<Clones>, object: RefitMachine) -> Result<Duration> {
    let Some(cluster_name) = object.labels().get(names::capi::CLUSTER_NAME) else {
        return Ok(RESYNC);
    };
    // Until work begins, the Cluster's status matters too: it says when the infrastructure is ready.
    let change = if has_finalizer(&object.metadata) {
        Change::Spec
    } else {
        Change::Any
    };
    let cluster = pass.read::<Cluster>(cluster_name, change).await?;
    // clusterctl deletes the original after it has made the copy, which keeps the VM.
    let paused = capi::has_pause_annotation(&object)
        || object
            .annotations()
            .contains_key(names::capi::DELETE_FOR_MOVE)
        || cluster.as_ref().is_some_and(Cluster::is_paused);
    let previous = object.status.clone().unwrap_or_default();
    let placement = object
        .annotations()
        .get(names::PLACEMENT_ANNOTATION)
        .cloned();
    let vm_identity = object
        .annotations()
        .get(names::SPARE_ANNOTATION)
        .cloned()
        .unwrap_or_else(|| object.name_any());
    let owner = Owner {
        placement,
        ..Owner::new(&pass.objects.namespace, cluster_name, &vm_identity)
    };
    let mut work = Work {
        pass: &pass,
        clones: &clones,
        object: &object,
        owner,
        status: previous.clone(),
    };
    let mut next = Ok(RESYNC);
    if !paused {
        let outcome = match object.metadata.deletion_timestamp {
            Some(_) => work.delete().await,
            None => work.provision(cluster.as_ref()).await,
        };
        let health = match &outcome {
            Ok((health, _)) => health.clone(),
            // Neither says anything about the VM, and Ready=False would make its Machine unavailable.
            Err(Error::Kube(_)) if condition::is_true(&previous.conditions, READY) => {
                return outcome.map(|_| RESYNC);
            }
            Err(error) if error.is_conflict() => return outcome.map(|_| RESYNC),
            Err(error) => work.health_after(error),
        };
        let reason_before = condition::find(&previous.conditions, READY).map(|ready| &ready.reason);
        if health.state == State::Stalled && reason_before != Some(&health.reason) {
            pass.event(&object, EventType::Warning, &health.reason, &health.message)
                .await;
        }
        work.status.observed_generation = object.metadata.generation;
        work.status.conditions =
            health.conditions(&previous.conditions, object.metadata.generation, pass.now);
        next = outcome.map(|(_, after)| after);
    }
    condition::set_paused(
        &mut work.status.conditions,
        &previous.conditions,
        paused,
        pass.now,
    );
    if work.status != previous {
        pass.objects
            .apply_status::<RefitMachine>(&object.name_any(), work.status)
            .await?;
    }
    next
}

struct Work<'a> {
    pass: &'a Pass,
    clones: &'a Clones,
    object: &'a RefitMachine,
    owner: Owner,
    status: RefitMachineStatus,
}

impl Work<'_> {
    /// An outage of the platform's API is no outage of a VM that was running. Saying otherwise would
    /// make every Machine unavailable at once, and let a rollout remove them all.
    fn health_after(&self, error: &Error) -> Health {
        let health = error.health();
        let was_running = condition::is_true(&self.status.conditions, READY);
        if was_running && self.object.metadata.deletion_timestamp.is_none() {
            let message = format!(
                "machine {} was running when last seen. {}",
                self.owner.name, health.message
            );
            return Health::new(State::Ready, health.reason, message);
        }
        health
    }

    /// The provider that holds the VM. It is recorded before the VM is made, so that a later change
    /// of the RefitCluster cannot lose it.
    fn recorded_provider(&self) -> Option<(&str, &str)> {
        self.object
            .annotations()
            .get(names::PROVIDER_ANNOTATION)?
            .split_once('/')
    }

    fn poll_interval(&self) -> Duration {
        let metadata = &self.object.metadata;
        let since = metadata
            .deletion_timestamp
            .as_ref()
            .or(metadata.creation_timestamp.as_ref());
        plan::poll_interval(since.map_or(Duration::ZERO, |since| {
            self.pass.now.duration_since(since.0).unsigned_abs()
        }))
    }

    async fn provision(&mut self, cluster: Option<&Cluster>) -> Result<(Health, Duration)> {
        let (pass, object) = (self.pass, self.object);
        self.status.initialization.provisioned = object.spec.provider_id.is_some();
        let (machine, infrastructure) = self.prerequisites(cluster).await?;
        let wanted = &infrastructure.spec.provider_ref;
        let (namespace, name) = self
            .recorded_provider()
            .unwrap_or((wanted.namespace_or(&self.owner.namespace), &wanted.name));
        let change = match object.spec.provider_id {
            Some(_) => Change::Connection,
            None => Change::Intent,
        };
        let provider = pass.provider_until(namespace, name, change).await?;
        pass.check_access(&provider).await?;
        let driver = pass.driver(&provider).await?;
        let mut provider_id = object.spec.provider_id.clone();
        // Looking first means that a machine whose login never worked has nothing to clean up.
        let mut vm = driver.find(&self.owner).await.inspect_err(|error| {
            let (driver, owner) = (driver.clone(), self.owner.clone());
            pass.wake_after(lookout::until_answered(
                driver,
                owner,
                error.kind,
                backoff(),
            ));
        })?;
        let is_first_vm = vm.is_none() && provider_id.is_none();
        if is_first_vm && !has_finalizer(&object.metadata) {
            retain::admit(pass, namespace, name).await?;
        }
        let record = json!({names::PROVIDER_ANNOTATION: format!("{namespace}/{name}")});
        pass.objects
            .set_finalizer::<RefitMachine>(&object.metadata, true, record)
            .await?;
        match is_first_vm {
            true => retain::take(pass, namespace, name).await?,
            false => retain::renew(pass, &provider).await?,
        }
        if vm.is_some()
            && let placement @ Some(_) = driver.new_placement(&self.owner).await?
        {
            self.record_placement(&placement).await?;
        }
        self.status.vm_name = Some(self.owner.name.clone());
        self.status.failure_domain = machine.spec.failure_domain.clone();

        if plan::should_create(provider_id.as_deref(), vm.as_ref()) {
            if vm.is_none() && !object.annotations().contains_key(names::SPARE_ANNOTATION) {
                spare::claim(
                    pass,
                    object,
                    &self.owner.cluster,
                    machine.spec.failure_domain.as_deref(),
                )
                .await?;
            }
            let mut request = request::build(
                pass,
                object,
                &machine,
                &infrastructure,
                &provider,
                &self.owner,
            )
            .await?;
            let mut place = clones::take(pass, self.clones, &provider, &self.owner, vm.is_some())?;
            let placement = if vm.is_none() {
                driver.place(&request).await?
            } else {
                None
            };
            if placement.is_some() && placement != self.owner.placement {
                self.record_placement(&placement).await?;
                request.owner.placement = placement;
            }
            place.still_creating =
                vm.insert(driver.create(&request).await?).state == VmState::Creating;
        } else {
            clones::free(pass, self.clones, &provider, &self.owner);
        }
        let running = vm.as_ref().filter(|vm| vm.state == VmState::Running);
        if let Some(vm) = running {
            if provider_id.is_none() {
                let patch = json!({"spec": {"providerID": vm.provider_id}});
                pass.objects
                    .merge::<RefitMachine>(&object.name_any(), patch)
                    .await?;
                tracing::info!(
                    vm = self.owner.name,
                    provider_id = vm.provider_id,
                    "the machine is running"
                );
                provider_id = Some(vm.provider_id.clone());
            }
            let hostname = Address {
                type_: AddressType::Hostname,
                address: self.owner.name.clone(),
            };
            let others = vm
                .addresses
                .iter()
                .filter(|address| **address != hostname)
                .cloned();
            self.status.addresses = [hostname.clone()].into_iter().chain(others).collect();
            self.status.initialization.provisioned = true;
        }
        let title = plan::title(&provider.spec, &self.owner.name);
        let mut health = plan::health(provider_id.as_deref(), &title, vm.as_ref());
        let joined = machine.status.node_ref.is_some();
        if let Some(vm) = running.filter(|_| !joined && health.state == State::Ready)
            && let Err(error) =
                node::set_provider_id(&pass.objects, &self.owner, &vm.provider_id).await
        {
            health.message = format!("{}; its Node is not linked yet: {error}", health.message);
        }
        let settled = running.filter(|vm| joined && !vm.addresses.is_empty());
        let next = match settled {
            _ if health.state == State::Stalled => SETTLED_INTERVAL,
            Some(vm) => {
                let (owner, seen) = (self.owner.clone(), vm.clone());
                pass.wake_after(lookout::until_changed(
                    driver,
                    owner,
                    seen,
                    SETTLED_INTERVAL,
                ));
                SETTLED_RESYNC
            }
            None => self.poll_interval(),
        };
        Ok((health, next))
    }

    async fn record_placement(&self, placement: &Option<String>) -> Result<()> {
        let record = json!({"metadata": {"annotations": {names::PLACEMENT_ANNOTATION: placement}}});
        self.pass
            .objects
            .merge::<RefitMachine>(&self.object.name_any(), record)
            .await
            .map(drop)
    }

    async fn prerequisites(&self, cluster: Option<&Cluster>) -> Result<(Machine, RefitCluster)> {
        let no_machine = || Error::waiting("WaitingForMachine", "no Machine owns this object yet");
        let name = capi::owner(&self.object.metadata, "Machine").ok_or_else(no_machine)?;
        let machine = self
            .pass
            .read::<Machine>(name, Change::Spec)
            .await?
            .ok_or_else(no_machine)?;
        let no_cluster = || {
            Error::waiting(
                "WaitingForCluster",
                "the Cluster's infrastructure is not provisioned yet",
            )
        };
        let started = has_finalizer(&self.object.metadata);
        let cluster = cluster
            .filter(|cluster| started || cluster.status.initialization.infrastructure_provisioned);
        let reference = cluster
            .and_then(|cluster| cluster.spec.infrastructure_ref.as_ref())
            .ok_or_else(no_cluster)?;
        if !reference.is::<RefitCluster>() {
            let message = format!(
                "the Cluster's infrastructure is a {}, not a RefitCluster",
                reference.kind
            );
            return Err(Error::stalled("InvalidRequest", message));
        }
        let infrastructure = self
            .pass
            .read::<RefitCluster>(&reference.name, Change::Spec)
            .await?
            .ok_or_else(no_cluster)?;
        if machine.spec.bootstrap.data_secret_name.is_none() {
            return Err(Error::waiting(
                "WaitingForBootstrapData",
                "the Machine has no bootstrap data yet",
            ));
        }
        Ok((machine, infrastructure))
    }

    /// `allowedNamespaces` is not checked: the marker holds the namespace, so a tenant can remove only
    /// its own VMs, and refusing would leak them.
    async fn delete(&mut self) -> Result<(Health, Duration)> {
        let pass = self.pass;
        let deleting = Health::new(
            State::Reconciling,
            "Deleting",
            format!("machine {} is being deleted", self.owner.name),
        );
        if let Some((namespace, name)) = self
            .recorded_provider()
            .filter(|_| has_finalizer(&self.object.metadata))
        {
            let provider = pass.provider(namespace, name).await?;
            let driver = pass.driver(&provider).await?;
            clones::free(pass, self.clones, &provider, &self.owner);
            if driver.delete(&self.owner).await? == Deletion::InProgress {
                return Ok((deleting, self.poll_interval()));
            }
            tracing::info!(vm = self.owner.name, "the machine is gone");
        }
        pass.objects
            .set_finalizer::<RefitMachine>(&self.object.metadata, false, json!({}))
            .await?;
        if let Some((namespace, name)) = self.recorded_provider() {
            retain::wake(pass, namespace, name);
        }
        Ok((deleting, RESYNC))
    }
}
