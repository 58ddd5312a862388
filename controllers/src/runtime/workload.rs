//! The way into a workload cluster: the kubeconfig that Cluster API keeps for it.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, Client, Config, ResourceExt,
    config::{KubeConfigOptions, Kubeconfig},
};

use crate::{Error, Result, runtime::objects::Objects};

const TIME_LIMIT: Duration = Duration::from_secs(10);

/// Bounds the wait for a workload cluster.
pub async fn within<T>(requests: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = tokio::time::timeout(TIME_LIMIT, requests).await;
    outcome.unwrap_or_else(|_| {
        Err(Error::waiting(
            "WorkloadUnreachable",
            "the workload cluster does not answer",
        ))
    })
}

pub async fn client(objects: &Objects, cluster: &str) -> Result<Client> {
    connect(kubeconfig_secret(objects, cluster).await?).await
}

pub(super) async fn kubeconfig_secret(objects: &Objects, cluster: &str) -> Result<Secret> {
    Ok(Api::namespaced(objects.client.clone(), &objects.namespace)
        .get(&format!("{cluster}-kubeconfig"))
        .await?)
}

pub(super) async fn connect(secret: Secret) -> Result<Client> {
    let name = secret.name_any();
    // A parser's error would quote the file.
    let invalid =
        |problem| Error::waiting("KubeconfigUnusable", format!("Secret {name} {problem}"));
    let text = secret
        .data
        .and_then(|mut keys| String::from_utf8(keys.remove("value")?.0).ok());
    let kubeconfig = text
        .and_then(|text| Kubeconfig::from_yaml(&text).ok())
        .ok_or_else(|| invalid("holds no kubeconfig"))?;
    if !is_self_contained(&kubeconfig) {
        return Err(invalid(
            "refers to a file or a program, which Refit refuses",
        ));
    }
    let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    Ok(Client::try_from(
        config.map_err(|_| invalid("holds an incomplete kubeconfig"))?,
    )?)
}

/// A tenant can write that Secret, and must not get the manager to run a program or send out a file.
fn is_self_contained(kubeconfig: &Kubeconfig) -> bool {
    let mut users = kubeconfig
        .auth_infos
        .iter()
        .filter_map(|named| named.auth_info.as_ref());
    let mut clusters = kubeconfig
        .clusters
        .iter()
        .filter_map(|named| named.cluster.as_ref());
    clusters.all(|cluster| cluster.certificate_authority.is_none())
        && users.all(|user| {
            let files = [&user.token_file, &user.client_certificate, &user.client_key];
            user.exec.is_none()
                && user.auth_provider.is_none()
                && files.iter().all(|file| file.is_none())
        })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_kubeconfig_may_not_name_files_or_programs() {
        let accepts = |user| {
            let kubeconfig = json!({"users": [{"name": "admin", "user": user}]});
            is_self_contained(&Kubeconfig::from_yaml(&kubeconfig.to_string()).unwrap())
        };
        assert!(accepts(json!({"token": "abc"})));
        assert!(!accepts(json!({"tokenFile": "token"})));
        assert!(!accepts(json!({"client-key": "tls.key"})));
        assert!(!accepts(json!({"exec": {"command": "true"}})));
    }
}
