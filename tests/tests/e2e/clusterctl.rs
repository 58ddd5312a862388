//! A release as a provider of the real clusterctl.

use std::{fs, path::Path, process::Command};

use anyhow::Result;
use refit_tests::{
    cache, checkout,
    rig::{Management, clusterctl, path_with, text},
};
use serde_json::{Value, json};

use crate::{shop::schemaless_crd, support::namespace};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const PROVIDER_LABEL: &str = "cluster.x-k8s.io/provider=infrastructure-refit";
const OTHER_PROVIDERS: &str = "--core cluster-api:v1.14.2 --bootstrap - --control-plane -";

/// Writes the files of the tree `source` as release `version`.
fn publish(management: &Management, source: &Path, version: &str) -> Result<()> {
    let folder = management
        .folder()
        .join(format!("infrastructure-refit/v{version}"));
    let mut release = Command::new(source.join("deploy/release.sh"));
    release.env("PATH", path_with("helm")?);
    cache::run(release.arg(&folder).arg("images.test/refit"))?;
    assert!(folder.join(format!("refit-{VERSION}.tgz")).is_file());
    Ok(())
}

/// With settings for clusterctl in which every address is a file, so that nothing is downloaded.
async fn management_cluster() -> Result<Management> {
    let management = Management::start_empty().await?;
    management.install_cluster_api_crds().await?;
    // clusterctl takes these two kinds for an installed cert-manager, which Refit does not use.
    let kinds = ["Issuer", "Certificate"]
        .map(|kind| schemaless_crd("cert-manager.io", kind, &["v1beta1", "v1"], json!({})));
    management.apply_crds(&kinds).await?;
    let root = management.folder();
    let refit = root.join(format!("infrastructure-refit/v{VERSION}"));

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
    fs::write(root.join("clusterctl.yaml"), settings.to_string())?;
    Ok(management)
}

fn run(management: &Management, arguments: &str) -> Result<String> {
    let mut clusterctl = clusterctl()?;
    clusterctl
        .env("CONTROL_PLANE_ENDPOINT_HOST", "192.0.2.10")
        .env("VM_TEMPLATE", "debian")
        .env("KUBECONFIG", &management.kubeconfig)
        .arg("--config")
        .arg(management.folder().join("clusterctl.yaml"));
    cache::run(clusterctl.args(arguments.split_whitespace()))
}

fn init(management: &Management) -> Result<()> {
    let init = format!("init --infrastructure refit:v{VERSION} {OTHER_PROVIDERS}");
    run(management, &init).map(drop)
}

async fn generate_cluster(management: &Management) -> Result<()> {
    let generate = "generate cluster c --infrastructure refit --flavor vsphere --kubernetes-version v1.34.3 -n default";
    for object in serde_saphyr::from_multiple::<Value>(&run(management, generate)?)? {
        management.apply(&object).await?;
    }
    Ok(())
}

async fn assert_cluster_stays(management: &Management) -> Result<()> {
    for kind in ["RefitCluster", "ClusterUpgrade"] {
        let object = management.get(kind, "c").await?;
        assert!(object["metadata"]["deletionTimestamp"].is_null(), "{kind}");
    }
    Ok(())
}

#[tokio::test]
async fn clusterctl_installs_a_release_makes_a_cluster_from_it_and_removes_all_but_the_cluster()
-> Result<()> {
    let management = management_cluster().await?;
    publish(&management, &checkout(), VERSION)?;
    init(&management)?;
    let manager = management.get("Deployment", "refit/refit-manager").await?;
    assert_eq!(
        text(&manager, "/spec/template/spec/containers/0/image"),
        format!("images.test/refit:{VERSION}")
    );
    let roles = management.select("ClusterRole", PROVIDER_LABEL).await?;
    assert!(!roles.is_empty());
    generate_cluster(&management).await?;

    run(&management, "delete --infrastructure refit")?;
    for kind in ["Deployment", "ClusterRole", "ClusterRoleBinding"] {
        let left = management.select(kind, PROVIDER_LABEL).await?;
        assert!(left.is_empty(), "{left:?}");
    }
    assert_cluster_stays(&management).await?;

    let generate =
        format!("generate provider --infrastructure refit:v{VERSION} --target-namespace elsewhere");
    let moved: Vec<Value> = serde_saphyr::from_multiple(&run(&management, &generate)?)?;
    let binding = moved.iter().find(|it| it["kind"] == "ClusterRoleBinding");
    assert_eq!(text(binding.unwrap(), "/subjects/0/namespace"), "elsewhere");
    management.finish()
}

/// `make test-self-upgrade` names the last release's commit.
mod self_upgrade {
    use super::*;

    #[tokio::test]
    #[ignore = "needs the last release"]
    async fn clusterctl_upgrades_the_last_release_where_it_was_installed() -> Result<()> {
        let management = management_cluster().await?;
        let released = tempfile::tempdir()?;
        let mut extract = Command::new("sh");
        extract.current_dir(checkout()).args([
            "-c",
            r#"git archive "${REFIT_RELEASED_COMMIT:?}" deploy examples | tar -x -C "$0""#,
        ]);
        cache::run(extract.arg(released.path()))?;
        publish(&management, released.path(), VERSION)?;
        init(&management)?;
        generate_cluster(&management).await?;
        let rules = async || {
            anyhow::Ok(management.get("ClusterRole", "refit-manager").await?["rules"].take())
        };
        let (old_rules, new_kind) = (rules().await?, "nodeimages.refit.dev");
        let crd = async || management.find("CustomResourceDefinition", new_kind).await;
        assert!(crd().await?.is_none());

        publish(&management, &checkout(), "0.1.99")?;
        run(&management, "upgrade apply --infrastructure refit:v0.1.99")?;
        assert!(crd().await?.is_some());
        assert_ne!(rules().await?, old_rules);
        let managers = management.select("Deployment", PROVIDER_LABEL).await?;
        assert_eq!(managers.len(), 1);
        assert_eq!(managers[0]["metadata"]["namespace"], "refit-system");
        assert_eq!(managers[0]["spec"]["replicas"], 2);
        let binding = management
            .get("ClusterRoleBinding", "refit-manager")
            .await?;
        assert_eq!(text(&binding, "/subjects/0/namespace"), "refit-system");
        assert_cluster_stays(&management).await?;
        management.finish()
    }
}
