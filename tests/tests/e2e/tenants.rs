//! Two tenants and a platform team, each under their own role from the chart. The test plays Cluster API.

mod fleet;
mod images;
mod patch_day;
mod placement;
mod rights;

use std::{fs, ops::Deref};

use anyhow::Result;
use refit_tests::{
    checkout,
    rig::{LIMIT, Management, Objects, Output, chart, text},
};
use serde_json::{Value, json};

use crate::{
    shop::{PlayedMachine, old_contract, template_of, upstream_crd},
    support::{namespace, object, ready_reason},
};

/// Each is the one member of the group of that name in examples/fleet/access.yaml.
const PLATFORM: &str = "platform-team";
const BLUE: &str = "blue-team";
const APPROVER: &str = "blue-approvers";
const GREEN: &str = "green-team";

const PROVIDER: &str = "platform/east";
const SHOP: &str = "blue/shop";
const VAULT: &str = "green/vault";

struct Estate(Management);

impl Deref for Estate {
    type Target = Management;

    fn deref(&self) -> &Management {
        &self.0
    }
}

fn user(group: &str) -> String {
    format!("one of {group}")
}

impl Estate {
    /// The provider, and the example cluster for each tenant: one control plane Machine at v1.33.4, and no workers.
    async fn start(api_server_flags: &[&str]) -> Result<Self> {
        let estate = Self(Management::start_with(api_server_flags).await?);
        estate.install_cluster_api_crds().await?;
        let kinds = ["VSphereMachineTemplate", "VSphereMachine"];
        let crds = kinds.map(|kind| upstream_crd(kind, &["v1beta1"], old_contract()));
        estate.apply_crds(&crds).await?;
        estate.start_manager()?;
        for name in ["platform", "blue", "green"] {
            estate.apply(&namespace(name, json!({}))).await?;
        }
        for role in chart(&["--show-only=templates/user-rbac.yaml"])? {
            estate.apply(&role).await?;
        }
        let bindings = fs::read_to_string(checkout().join("examples/fleet/access.yaml"))?;
        estate.apply_yaml(&bindings).await?;
        estate
            .apply_yaml(&bindings.replace("blue", "green"))
            .await?;
        for cluster in [SHOP, VAULT] {
            estate.add_cluster(cluster).await?;
        }
        for cluster in [SHOP, VAULT] {
            estate.reports(cluster, "UpToDate").await?;
        }
        estate.await_policies().await?;
        Ok(estate)
    }

    async fn add_cluster(&self, cluster: &str) -> Result<()> {
        let (namespace, name) = cluster.split_once('/').unwrap();
        let example = fs::read_to_string(checkout().join("examples/upstream/vsphere.yaml"))?;
        let example = example
            .replace("shop", name)
            .replace("\"1.35\"", "\"1.33\"")
            .replace("replicas: 4", "replicas: 0");
        for mut part in serde_saphyr::from_multiple::<Value>(&example)? {
            part["metadata"]["namespace"] = json!(namespace);
            match text(&part, "/kind") {
                "InfrastructureProvider" => {
                    part["metadata"]["namespace"] = json!("platform");
                    part["spec"]["allowedNamespaces"] = json!({});
                }
                "ClusterUpgrade" => part["spec"]["providerRef"]["namespace"] = json!("platform"),
                _ => {}
            }
            self.apply_as("git", &part).await?;
        }
        self.play_machine(cluster, "cp-0", "v1.33.4").await
    }

    /// Makes a control plane Machine from what the control plane states now. Its node reports `kubelet`.
    async fn play_machine(&self, cluster: &str, name: &str, kubelet: &str) -> Result<()> {
        let (namespace, _) = cluster.split_once('/').unwrap();
        let group = self
            .get("KubeadmControlPlane", &format!("{cluster}-cp"))
            .await?;
        let origin = template_of(&group);
        let template = self
            .get("VSphereMachineTemplate", &format!("{namespace}/{origin}"))
            .await?;
        let machine = PlayedMachine {
            cluster,
            name,
            version: text(&group, "/spec/version"),
            template: origin,
            vm_spec: template["spec"]["template"]["spec"].clone(),
            kubelet,
        };
        machine.join(self).await
    }

    async fn seen_by(&self, group: &str) -> Result<Objects> {
        self.objects_for(&user(group), group).await
    }

    /// Runs `refit` with these words, as that group's member.
    async fn run(&self, group: &str, words: &str) -> Result<Output> {
        let kubeconfig = self.kubeconfig_for(&user(group), group)?;
        let login = format!("--kubeconfig={}", kubeconfig.display());
        self.refit(&Vec::from_iter(words.split(' ').chain([login.as_str()])))
            .await
    }

    async fn set_provider(&self, spec: Value) -> Result<Value> {
        let platform = self.seen_by(PLATFORM).await?;
        platform
            .patch("InfrastructureProvider", PROVIDER, json!({"spec": spec}))
            .await
    }

    async fn reports(&self, cluster: &str, reason: &str) -> Result<Value> {
        ready_reason(self, "ClusterUpgrade", cluster, reason).await
    }

    /// Waits until what `refit report` says of blue's cluster holds this.
    async fn report_with(&self, wanted: impl Fn(&Value) -> bool) -> Result<Value> {
        let probe = async || {
            let report = self
                .run(BLUE, "report shop -n blue -o json")
                .await?
                .json()?;
            Ok(wanted(&report).then_some(report))
        };
        self.wait_for("the change record", LIMIT, probe).await
    }
}

/// The last change of that field in a report.
fn change<'a>(report: &'a Value, field: &str) -> &'a Value {
    let mut changes = report["changes"].as_array().into_iter().flatten();
    changes
        .rfind(|it| it["field"] == field)
        .unwrap_or(&Value::Null)
}
