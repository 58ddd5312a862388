//! What proofs and NodeImages share: each has something on a platform for a while, which must be removed again.
//! Finalizers keep the provider and its login until then.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::{ResourceExt, core::FinalizerExt};
use refit_crds::{names, proof::ProofMachine, provider::InfrastructureProvider};
use refit_providers::{Bootstrap, ErrorKind, Owner, VmRequest};

use crate::{
    Result,
    reconcilers::{clones::Clones, machine::ipam},
    runtime::{objects::Kind, reports::Inbox, runner::Pass},
};

/// What is kept between passes. The listener shares the inbox, and all who create VMs share the clones.
#[derive(Clone)]
pub struct Memory {
    pub inbox: Arc<Inbox>,
    pub clones: Arc<Clones>,
}

/// The finalizer on a provider and its Secret. There is one per owner, so that they need not know of each other.
pub struct Lien(String);

impl Lien {
    pub fn new(prefix: &str, owner: &Owner) -> Self {
        Self(format!("{prefix}{}", owner.marker))
    }

    pub fn is_on(&self, provider: &InfrastructureProvider) -> bool {
        provider.has_finalizer(&self.0)
    }

    /// The API server refuses a new finalizer on an object that is being deleted, so nothing is made then.
    pub async fn take(&self, pass: &Pass, provider: &str, login: Option<&String>) -> Result<()> {
        if let Some(login) = login {
            pass.objects
                .set_named_finalizer::<Secret>(login, &self.0, true)
                .await?;
        }
        pass.objects
            .set_named_finalizer::<InfrastructureProvider>(provider, &self.0, true)
            .await
    }

    pub async fn release(&self, pass: &Pass, provider: &str, login: Option<&String>) -> Result<()> {
        pass.objects
            .set_named_finalizer::<InfrastructureProvider>(provider, &self.0, false)
            .await?;
        match login {
            Some(login) => {
                pass.objects
                    .set_named_finalizer::<Secret>(login, &self.0, false)
                    .await
            }
            None => Ok(()),
        }
    }
}

/// The Secret that has, or is about to get, the object's lien.
pub fn recorded_login(object: &impl Kind) -> Option<&String> {
    object.annotations().get(names::LOGIN_ANNOTATION)
}

pub fn login(provider: &InfrastructureProvider) -> Option<&String> {
    provider.spec.provider_ref.as_ref().map(|login| &login.name)
}

/// A request without bootstrap data. It claims the VM's addresses for `object`.
pub async fn request(
    pass: &Pass,
    object: &impl Kind,
    owner: &Owner,
    template: &str,
    machine: &ProofMachine,
) -> Result<VmRequest> {
    Ok(VmRequest {
        cpus: machine.num_cpus,
        memory_mib: machine.memory_mib,
        disk_gib: machine.disk_gib,
        interfaces: ipam::interfaces(pass, object, None, &machine.networks).await?,
        zone: machine.zone.clone(),
        options: machine.options.clone(),
        ..VmRequest::new(owner.clone(), template, Bootstrap::cloud_config(""))
    })
}

/// Whether to try again until the deadline. After any other error a repeat could clone without end.
pub fn may_pass(kind: ErrorKind) -> bool {
    use ErrorKind::*;
    matches!(
        kind,
        Throttled | Unavailable | UnexpectedReply | QuotaExceeded | LoginFailed
    )
}
