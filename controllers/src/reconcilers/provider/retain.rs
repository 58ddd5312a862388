//! Finalizers that keep a provider and its login for as long as a machine or a spare has a VM there.
//!
//! Whoever makes a VM first records the provider on itself, and then sees that the provider is not being deleted. The
//! provider's controller first sees the deletion, and then looks for such records. So one of them notices the other.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use refit_crds::{names, provider::InfrastructureProvider};
use refit_planner::digest::short_digest;
use serde_json::json;

use super::dependent::{self, Dependent};
use crate::{
    Error, Result,
    runtime::{
        objects::{Objects, has_finalizer},
        runner::Pass,
        wakeups::{Change, Topic},
    },
};

fn home(pass: &Pass, provider: &InfrastructureProvider) -> Objects {
    Objects::new(
        &pass.objects.client,
        &provider.namespace().unwrap_or_default(),
    )
}

/// One for each provider, since several may share a login.
fn login_finalizer(provider: &InfrastructureProvider) -> String {
    format!(
        "{}{}",
        names::LOGIN_FINALIZER_PREFIX,
        short_digest(&json!(provider.name_any()))
    )
}

fn login(provider: &InfrastructureProvider) -> Option<&String> {
    provider.spec.provider_ref.as_ref().map(|login| &login.name)
}

fn kept_login(provider: &InfrastructureProvider) -> Option<&String> {
    provider.annotations().get(names::LOGIN_ANNOTATION)
}

/// Refuses a new VM on a provider, or with a login, that is being deleted: it might go before the VM.
pub async fn admit(pass: &Pass, namespace: &str, name: &str) -> Result<InfrastructureProvider> {
    let provider = pass.provider(namespace, name).await?;
    if provider.metadata.deletion_timestamp.is_some() {
        return Err(Error::stalled(
            "ProviderDeleted",
            format!("provider {namespace}/{name} is being deleted"),
        ));
    }
    if let Some(login) = login(&provider)
        && let Some(secret) = home(pass, &provider)
            .api::<Secret>()
            .get_metadata_opt(login)
            .await?
        && secret.metadata.deletion_timestamp.is_some()
    {
        let message = format!(
            "Secret {login} is being deleted; point provider {namespace}/{name} at another"
        );
        return Err(Error::stalled("ProviderDeleted", message));
    }
    Ok(provider)
}

/// Call it between recording the provider and making the VM.
pub async fn take(pass: &Pass, namespace: &str, name: &str) -> Result<()> {
    keep(pass, &admit(pass, namespace, name).await?).await
}

/// For a VM that exists. It may be older than the provider object, or than these finalizers.
pub async fn renew(pass: &Pass, provider: &InfrastructureProvider) -> Result<()> {
    match has_finalizer(&provider.metadata) || provider.metadata.deletion_timestamp.is_some() {
        true => Ok(()),
        false => keep(pass, provider).await,
    }
}

/// Has the provider's controller look again, after a VM has gone or an image has changed.
pub fn wake(pass: &Pass, namespace: &str, name: &str) {
    pass.context
        .wakeups
        .publish(&Topic::of::<InfrastructureProvider>(
            namespace,
            name,
            Change::Users,
        ));
}

/// The provider names its Secret before that gets its finalizer, so that none is ever forgotten.
async fn keep(pass: &Pass, provider: &InfrastructureProvider) -> Result<()> {
    let (home, finalizer) = (home(pass, provider), login_finalizer(provider));
    let record = json!({names::LOGIN_ANNOTATION: login(provider)});
    if let Some(former) = kept_login(provider).filter(|kept| Some(*kept) != login(provider)) {
        home.set_named_finalizer::<Secret>(former, &finalizer, false)
            .await?;
    }
    if !has_finalizer(&provider.metadata) {
        home.set_finalizer::<InfrastructureProvider>(&provider.metadata, true, record)
            .await?;
    } else if kept_login(provider) != login(provider) {
        home.merge::<InfrastructureProvider>(
            &provider.name_any(),
            json!({"metadata": {"annotations": record}}),
        )
        .await?;
    }
    let Some(login) = login(provider) else {
        return Ok(());
    };
    match home
        .set_named_finalizer::<Secret>(login, &finalizer, true)
        .await
    {
        // A Secret that is being deleted takes no new finalizer.
        Err(Error::Kube(kube::Error::Api(status))) if status.is_invalid() => Ok(()),
        outcome => outcome,
    }
}

/// Keeps both finalizers while something needs the provider, and gives that. Otherwise it removes them.
pub async fn review(
    pass: &Pass,
    provider: &InfrastructureProvider,
    last: Option<Dependent>,
) -> Result<Option<Dependent>> {
    if !has_finalizer(&provider.metadata) {
        return Ok(None);
    }
    let home = home(pass, provider);
    if let Some(dependent) = dependent::find(&home, provider, last).await? {
        return keep(pass, provider).await.map(|()| Some(dependent));
    }
    if let Some(login) = kept_login(provider) {
        home.set_named_finalizer::<Secret>(login, &login_finalizer(provider), false)
            .await?;
    }
    let forget = json!({names::LOGIN_ANNOTATION: null});
    home.set_finalizer::<InfrastructureProvider>(&provider.metadata, false, forget)
        .await
        .map(|()| None)
}
