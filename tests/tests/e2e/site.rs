//! A real API server and vcsim, with the test in the part of Cluster API.

use anyhow::Result;
use refit_mocks::platform::Platform;
use refit_tests::{
    rig::{LIMIT, Management, Shape, image_for},
    vcsim::Vcsim,
};
use serde_json::{Value, json};

use crate::support::{object, owned_by, ready_reason};

pub const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";
pub const JOIN_TOKEN: &str = "abcdef.0123456789abcdef";

pub struct Site {
    pub management: Management,
    pub vcsim: Vcsim,
}

impl Site {
    /// Provider default/dc1, open to namespaces labelled tenant=yes, and cluster default/prod.
    pub async fn start() -> Result<Self> {
        let (management, vcsim) = tokio::try_join!(Management::start(), Vcsim::start())?;
        management.install_cluster_api_crds().await?;
        vcsim
            .add_template(&image_for("v1.33.4"), Some("v1.33.4"))
            .await?;
        let mut provider = Shape::demo().provider_manifests(&vcsim);
        provider.object("InfrastructureProvider", "dc1")["spec"]["allowedNamespaces"] =
            json!({"matchLabels": {"tenant": "yes"}});
        provider.object("InfrastructureProvider", "dc1")["spec"]["allowedOptions"] =
            json!({"resourcePool": ["east"], "datastore": ["no-such-store"]});
        for object in &provider.0 {
            management.apply(object).await?;
        }
        management.start_manager()?;
        let site = Self { management, vcsim };
        site.add_cluster("default").await?;
        Ok(site)
    }

    pub async fn add_cluster(&self, namespace: &str) -> Result<()> {
        let reference = json!({"infrastructureRef": {"apiGroup": INFRASTRUCTURE, "kind": "RefitCluster", "name": "prod"}});
        let cluster = self
            .management
            .apply(&object(
                "cluster.x-k8s.io/v1beta2",
                "Cluster",
                namespace,
                "prod",
                reference,
            ))
            .await?;
        let spec = json!({
            "providerRef": {"name": "dc1", "namespace": "default"},
            "controlPlaneEndpoint": {"host": "127.0.0.1", "port": 6443},
            "failureDomains": [{"name": "east", "options": {"datastore": "no-such-store"}}],
        });
        let mut infrastructure = object(
            &format!("{INFRASTRUCTURE}/v1beta1"),
            "RefitCluster",
            namespace,
            "prod",
            spec,
        );
        infrastructure["metadata"]["ownerReferences"] = owned_by(&cluster);
        self.management.apply(&infrastructure).await?;
        let provisioned = json!({"initialization": {"infrastructureProvisioned": true}});
        self.management
            .patch_status("Cluster", &format!("{namespace}/prod"), provisioned)
            .await?;
        self.set_bootstrap(namespace, &format!("#cloud-config\ntoken: {JOIN_TOKEN}\n"))
            .await
    }

    pub async fn set_bootstrap(&self, namespace: &str, data: &str) -> Result<()> {
        let metadata = json!({"name": "bootstrap", "namespace": namespace});
        self.management
            .apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"value": data}}))
            .await
            .map(drop)
    }

    /// `spec` adds to the RefitMachine's. A name that starts with "east" is placed in that failure domain.
    pub async fn add_machine(&self, namespace: &str, name: &str, mut spec: Value) -> Result<()> {
        let reference = json!({"apiGroup": INFRASTRUCTURE, "kind": "RefitMachine", "name": name});
        let mut machine = json!({"clusterName": "prod", "bootstrap": {"dataSecretName": "bootstrap"}, "infrastructureRef": reference});
        if name.starts_with("east") {
            machine["failureDomain"] = json!("east");
        }
        let machine = self
            .management
            .apply(&object(
                "cluster.x-k8s.io/v1beta2",
                "Machine",
                namespace,
                name,
                machine,
            ))
            .await?;
        spec["template"] = json!(image_for("v1.33.4"));
        let mut ours = object(
            &format!("{INFRASTRUCTURE}/v1beta1"),
            "RefitMachine",
            namespace,
            name,
            spec,
        );
        ours["metadata"]["labels"] = json!({"cluster.x-k8s.io/cluster-name": "prod"});
        ours["metadata"]["ownerReferences"] = owned_by(&machine);
        self.management.apply(&ours).await.map(drop)
    }

    pub async fn reports(&self, name: &str, reason: &str) -> Result<Value> {
        ready_reason(&self.management, "RefitMachine", name, reason).await
    }

    pub async fn remove(&self, name: &str) -> Result<()> {
        self.management.delete("RefitMachine", name).await?;
        self.management
            .wait_until("it to go", LIMIT, async || {
                Ok(self.management.find("RefitMachine", name).await?.is_none())
            })
            .await
    }

    pub async fn vm_count(&self) -> Result<usize> {
        Ok(self.vcsim.vms().await?.len())
    }
}
