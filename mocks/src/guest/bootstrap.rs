//! Reads kubeadm's configuration out of the cloud-config that Cluster API generates.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::platform::PlatformVm;

const CONTROL_PLANE_ROLE: &str = "node-role.kubernetes.io/control-plane";
const KUBEADM_FILES: [&str; 2] = [
    "/run/kubeadm/kubeadm.yaml",
    "/run/kubeadm/kubeadm-join-config.yaml",
];

pub struct Bootstrap {
    /// The cluster's host:port.
    pub endpoint: String,
    pub action: Action,
    pub control_plane: bool,
    registration: Value,
}

pub enum Action {
    Init { cluster_configuration: Value },
    Join { token: String },
}

impl Bootstrap {
    pub fn parse(user_data: &str) -> Result<Self> {
        let cloud_config: Value =
            serde_saphyr::from_str(user_data).context("the bootstrap data is not YAML")?;
        let file = items(&cloud_config["write_files"])
            .find(|file| KUBEADM_FILES.iter().any(|path| file["path"] == *path))
            .context("the bootstrap data writes no kubeadm configuration")?;
        let documents: Vec<Value> = serde_saphyr::from_multiple(&text(file, "/content")?)?;
        let document = |kind: &str| {
            documents
                .iter()
                .find(|document| document["kind"] == kind)
                .with_context(|| format!("no {kind} for kubeadm"))
        };
        if let Ok(join) = document("JoinConfiguration") {
            return Ok(Self {
                endpoint: text(join, "/discovery/bootstrapToken/apiServerEndpoint")?,
                action: Action::Join {
                    token: text(join, "/discovery/bootstrapToken/token")?,
                },
                control_plane: join["controlPlane"].is_object(),
                registration: join["nodeRegistration"].clone(),
            });
        }
        let cluster = document("ClusterConfiguration")?;
        Ok(Self {
            endpoint: text(cluster, "/controlPlaneEndpoint")?,
            action: Action::Init {
                cluster_configuration: cluster.clone(),
            },
            control_plane: true,
            registration: document("InitConfiguration")?["nodeRegistration"].clone(),
        })
    }

    /// A name that is left to cloud-init's templates is taken to be the host name.
    pub fn node_name<'a>(&'a self, vm: &'a PlatformVm) -> &'a str {
        self.registration["name"]
            .as_str()
            .filter(|name| !name.contains("{{"))
            .unwrap_or(&vm.hostname)
    }

    pub fn labels(&self) -> BTreeMap<&str, &str> {
        let arguments = items(&self.registration["kubeletExtraArgs"]);
        let lists = arguments
            .filter(|flag| flag["name"] == "node-labels")
            .filter_map(|flag| flag["value"].as_str());
        let labels = lists
            .flat_map(|list| list.split(','))
            .filter_map(|label| label.split_once('='));
        labels
            .chain(self.control_plane.then_some((CONTROL_PLANE_ROLE, "")))
            .collect()
    }

    pub fn taints(&self) -> Value {
        match &self.registration["taints"] {
            Value::Null if self.control_plane => {
                json!([{"key": CONTROL_PLANE_ROLE, "effect": "NoSchedule"}])
            }
            taints => taints.clone(),
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value, pointer: &str) -> Result<String> {
    let text = value.pointer(pointer).and_then(Value::as_str);
    Ok(text
        .with_context(|| format!("the bootstrap data lacks {pointer}"))?
        .into())
}
