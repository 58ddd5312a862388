//! A release as a provider of the real clusterctl.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use refit_tests::{
    cache, checkout,
    rig::{Management, clusterctl, text, tool},
};
use serde_json::{Value, json};

use crate::{shop::schemaless_crd, support::namespace};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Writes a release and the settings that name it. Every address in them is a file, so that nothing is downloaded.
fn publish(root: &Path) -> Result<PathBuf> {
    let refit = root.join(format!("infrastructure-refit/v{VERSION}"));
    let helm = Path::new(tool("helm")?.get_program())
        .parent()
        .unwrap()
        .to_owned();
    let mut release = Command::new(checkout().join("deploy/release.sh"));
    release.env("PATH", format!("{}:{}", helm.display(), env::var("PATH")?));
    cache::run(release.arg(&refit).arg("images.test/refit"))?;
    assert!(refit.join(format!("refit-{VERSION}.tgz")).is_file());

    // clusterctl wants a core provider in its inventory. The rig has applied that one's CRDs.
    let core = root.join("cluster-api/v1.14.2");
    fs::create_dir_all(&core)?;
    fs::write(
        core.join("core-components.yaml"),
        namespace("capi-system", json!({})).to_string(),
    )?;
    let series = json!([{"major": 1, "minor": 14, "contract": "v1beta2"}]);
    let metadata = json!({"apiVersion": "clusterctl.cluster.x-k8s.io/v1alpha3", "kind": "Metadata", "releaseSeries": series});
    fs::write(core.join("metadata.yaml"), metadata.to_string())?;

    let url = |folder: &Path, file: &str| format!("file://{}", folder.join(file).display());
    let settings = json!({
        "providers": [
            {"name": "refit", "type": "InfrastructureProvider", "url": url(&refit, "infrastructure-components.yaml")},
            {"name": "cluster-api", "type": "CoreProvider", "url": url(&core, "core-components.yaml")},
        ],
        "cert-manager": {"url": url(root, "cert-manager/v1.0.0/none.yaml")},
    });
    let config = root.join("clusterctl.yaml");
    fs::write(&config, settings.to_string())?;
    Ok(config)
}

#[tokio::test]
async fn clusterctl_installs_a_release_makes_a_cluster_from_it_and_removes_only_the_manager()
-> Result<()> {
    let management = Management::start_empty().await?;
    management.install_cluster_api_crds().await?;
    // clusterctl takes these two kinds for an installed cert-manager, which Refit does not use.
    let kinds = ["Issuer", "Certificate"]
        .map(|kind| schemaless_crd("cert-manager.io", kind, &["v1beta1", "v1"], json!({})));
    management.apply_crds(&kinds).await?;
    let config = publish(management.folder())?;
    let run = |arguments: &str| {
        let mut clusterctl = clusterctl()?;
        clusterctl.envs([
            ("CONTROL_PLANE_ENDPOINT_HOST", "192.0.2.10"),
            ("VM_TEMPLATE", "debian"),
        ]);
        clusterctl
            .env("KUBECONFIG", &management.kubeconfig)
            .arg("--config")
            .arg(&config);
        cache::run(clusterctl.args(arguments.split(' ')))
    };

    let others = "--core cluster-api:v1.14.2 --bootstrap - --control-plane -";
    run(&format!(
        "init {others} --infrastructure refit:v{VERSION} --target-namespace elsewhere"
    ))?;
    let manager = management
        .get("Deployment", "elsewhere/refit-manager")
        .await?;
    assert_eq!(
        text(&manager, "/spec/template/spec/containers/0/image"),
        format!("images.test/refit:{VERSION}")
    );
    let binding = management
        .get("ClusterRoleBinding", "refit-manager")
        .await?;
    assert_eq!(text(&binding, "/subjects/0/namespace"), "elsewhere");

    let cluster = run(
        "generate cluster c --infrastructure refit --flavor vsphere --kubernetes-version v1.34.3 -n default",
    )?;
    for object in serde_saphyr::from_multiple::<Value>(&cluster)? {
        management.apply(&object).await?;
    }

    run("delete --infrastructure refit")?;
    assert!(
        management
            .find("Deployment", "elsewhere/refit-manager")
            .await?
            .is_none()
    );
    for kind in ["RefitCluster", "ClusterUpgrade"] {
        assert!(
            management.get(kind, "c").await?["metadata"]["deletionTimestamp"].is_null(),
            "{kind}"
        );
    }
    management.finish()
}
