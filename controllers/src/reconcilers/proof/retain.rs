//! Finalizers that keep a proof, its provider and the provider's login for as long as the VM may exist.

use k8s_openapi::api::core::v1::Secret;
use kube::{ResourceExt, core::FinalizerExt};
use refit_crds::{names, proof::TemplateProof, provider::InfrastructureProvider};
use refit_providers::Owner;
use serde_json::json;

use crate::{
    Result,
    runtime::{objects::Kind, runner::Pass},
};

/// One per proof, so that proofs need not know of each other.
fn finalizer(owner: &Owner) -> String {
    format!("{}{}", names::PROOF_FINALIZER_PREFIX, owner.marker)
}

pub fn holds(provider: &InfrastructureProvider, owner: &Owner) -> bool {
    provider.has_finalizer(&finalizer(owner))
}

/// The API server refuses a new finalizer on an object that is being deleted, so no VM is made then.
pub async fn take(
    pass: &Pass,
    proof: &TemplateProof,
    provider: &InfrastructureProvider,
    owner: &Owner,
) -> Result<()> {
    let login = login_of(proof).or(provider.spec.provider_ref.as_ref().map(|login| &login.name));
    pass.objects
        .set_finalizer::<TemplateProof>(
            &proof.metadata,
            true,
            json!({names::LOGIN_ANNOTATION: login}),
        )
        .await?;
    if let Some(login) = login {
        set::<Secret>(pass, login, owner, true).await?;
    }
    set::<InfrastructureProvider>(pass, &proof.spec.provider_name, owner, true).await
}

pub async fn release(pass: &Pass, proof: &TemplateProof, owner: &Owner) -> Result<()> {
    set::<InfrastructureProvider>(pass, &proof.spec.provider_name, owner, false).await?;
    if let Some(login) = login_of(proof) {
        set::<Secret>(pass, login, owner, false).await?;
    }
    pass.objects
        .set_finalizer::<TemplateProof>(&proof.metadata, false, json!({}))
        .await
}

fn login_of(proof: &TemplateProof) -> Option<&String> {
    proof.annotations().get(names::LOGIN_ANNOTATION)
}

async fn set<K: Kind>(pass: &Pass, name: &str, owner: &Owner, wanted: bool) -> Result<()> {
    pass.objects
        .set_named_finalizer::<K>(name, &finalizer(owner), wanted)
        .await
}
