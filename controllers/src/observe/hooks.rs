//! Reads whether Cluster API would call the in-place hooks.

use k8s_openapi::api::apps::v1::Deployment;
use kube::{Api, Client, api::ListParams};
use refit_crds::{names, wording::text};
use refit_planner::cluster::Hooks;
use serde_json::{Value, json};

use crate::{Error, runtime::objects::api_for};

const MANAGERS: &str = "cluster.x-k8s.io/provider in (cluster-api,control-plane-kubeadm)";

/// The ExtensionConfig that registers the hooks, without its spec.
pub fn extension() -> Value {
    let metadata = json!({"name": names::EXTENSION});
    json!({"apiVersion": "runtime.cluster.x-k8s.io/v1beta2", "kind": "ExtensionConfig", "metadata": metadata})
}

/// Whether Cluster API would call the hooks.
pub async fn observe(client: &Client) -> Hooks {
    let (extensions, deployments) = (
        api_for(client, &extension()),
        Api::<Deployment>::all(client.clone()),
    );
    let managers = ListParams::default().labels(MANAGERS);
    let (extension, managers) = tokio::join!(
        extensions.get_opt(names::EXTENSION),
        deployments.list(&managers)
    );
    let managers = managers.map(|list| {
        list.iter()
            .map(|manager| json!(manager))
            .collect::<Vec<_>>()
    });
    let managers = managers.map_err(|error| Error::from(error).to_string());
    match extension {
        Ok(extension) => Hooks::judge(
            extension.map(|it| it.data).as_ref(),
            managers.as_deref().map_err(Clone::clone),
        ),
        Err(error) => Hooks::Off {
            cause: text!(
                "the ExtensionConfig {extension} cannot be read: {error}",
                extension = names::EXTENSION,
                error = Error::from(error)
            ),
            remedy: text!("Allow get on extensionconfigs.runtime.cluster.x-k8s.io."),
        },
    }
}
