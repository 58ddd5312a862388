//! A provider's TemplateProofs.

use futures::StreamExt;
use kube::{
    ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, ListParams, PostParams},
    runtime::{WatchStreamExt, watcher},
};
use refit_crds::{
    names,
    parse::{parse, parse_own},
    proof::TemplateProof,
    provider::InfrastructureProvider,
};
use refit_planner::proof::{Action, Proofs};
use serde_json::json;

use crate::{
    Result,
    runtime::{
        context::Context,
        runner::Pass,
        wakeups::{Change, Topic},
    },
};

pub async fn read(pass: &Pass, provider: &str, url: Option<String>) -> Result<Proofs> {
    let listed = pass
        .objects
        .list_raw::<TemplateProof>(&ListParams::default())
        .await?;
    let own = listed
        .iter()
        .filter(|proof| proof["spec"]["providerName"] == provider);
    Ok(Proofs {
        objects: own.flat_map(parse_own).collect(),
        url,
    })
}

pub async fn apply(pass: &Pass, actions: Vec<Action>) -> Result<()> {
    let api = pass.objects.api::<TemplateProof>();
    let params = PostParams {
        field_manager: Some(names::MANAGER.into()),
        ..PostParams::default()
    };
    for action in actions {
        match action {
            Action::Delete(name) => drop(api.delete_opt(&name, &DeleteParams::default()).await?),
            Action::Create(mut proof) => {
                proof.labels_mut().extend(pass.context.shard_label());
                match api.create(&params, &parse(&json!(proof))?).await {
                    Err(kube::Error::Api(status)) if status.is_already_exists() => {}
                    outcome => drop(outcome?),
                }
            }
        }
    }
    Ok(())
}

/// Wakes a provider when one of its proofs changes, for ever.
pub async fn track(context: &Context) {
    let api = context.watched::<DynamicObject>(&ApiResource::erase::<TemplateProof>(&()));
    // The proof controller logs the failures of its own watch on this kind.
    let mut changes = watcher(api, watcher::Config::default())
        .default_backoff()
        .touched_objects()
        .boxed();
    while let Some(change) = changes.next().await {
        if let Ok(proof) = change
            && let (Some(namespace), Some(provider)) = (
                proof.namespace(),
                proof.data["spec"]["providerName"].as_str(),
            )
        {
            context
                .wakeups
                .publish(&Topic::of::<InfrastructureProvider>(
                    &namespace,
                    provider,
                    Change::Users,
                ));
        }
    }
}
