//! TemplateProof: one throwaway VM, booted to learn what an image holds.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Settings, condition::Condition, infrastructure::Network};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProofSettings {
    /// Required blocks a step whose template cannot be proved. WhenPossible reports it as not
    /// checked. "Off", which YAML needs in quotes, boots nothing.
    #[serde(default)]
    pub policy: ProofPolicy,
    /// How long the VM may take to start, and then again to report. The default is 900.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 86_400))]
    pub timeout_seconds: Option<u32>,
    /// The VM, where the template's and the provider's own settings will not do.
    #[serde(default)]
    pub machine: ProofMachine,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ProofPolicy {
    Required,
    #[default]
    WhenPossible,
    Off,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProofMachine {
    /// Virtual CPUs.
    #[serde(default, rename = "numCPUs", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 4096))]
    pub num_cpus: Option<u32>,
    /// Memory.
    #[serde(default, rename = "memoryMiB", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 67_108_864))]
    pub memory_mib: Option<u32>,
    /// The size of the boot disk.
    #[serde(default, rename = "diskGiB", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_048_576))]
    pub disk_gib: Option<u32>,
    /// As in a RefitMachine. Pools are in the provider's namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10))]
    pub networks: Vec<Network>,
    /// The zone, on platforms that have zones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// Settings of the driver, as in a RefitMachine.
    #[serde(default, skip_serializing_if = "Settings::is_empty")]
    #[schemars(schema_with = "crate::settings_schema")]
    pub options: Settings,
}

/// What tells an image from one that takes its name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    /// The image's id on the platform.
    #[schemars(length(min = 1, max = 1024))]
    pub id: String,
    /// Its revision, where an image can be changed and keep its id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub revision: Option<String>,
}

/// One boot of one image.
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "refit.dev",
    version = "v1beta1",
    kind = "TemplateProof",
    doc = "One throwaway VM, booted to learn what a template holds. Refit creates it; deleting it voids the proof.",
    namespaced,
    status = "ProofStatus",
    category = "refit",
    printcolumn(name = "Provider", type_ = "string", json_path = ".spec.providerName"),
    printcolumn(name = "Template", type_ = "string", json_path = ".spec.template"),
    printcolumn(name = "State", type_ = "string", json_path = ".status.state"),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].message"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct ProofSpec {
    /// The InfrastructureProvider, in this namespace.
    #[schemars(
        length(min = 1, max = 253),
        pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$")
    )]
    #[x_kube(validation = Rule::new("self == oldSelf").message("cannot change"))]
    pub provider_name: String,
    /// The template's name, for display.
    pub template: String,
    /// The image that is booted.
    #[x_kube(validation = Rule::new("self == oldSelf").message("cannot change"))]
    pub image: Identity,
    /// Someone asked for it, so it runs even if the map does not name the image.
    #[serde(default)]
    pub requested: bool,
    /// How long the VM may take to start, and then again to report.
    #[schemars(range(min = 1, max = 86_400))]
    pub timeout_seconds: u32,
    /// The VM.
    #[serde(default)]
    pub machine: ProofMachine,
}

/// How far the proof has got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProofStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, with Reconciling or Stalled while true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    #[serde(flatten)]
    pub outcome: Outcome,
    /// When the VM was first seen running. From then on it is never created again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub booted: Option<Time>,
    /// Where the VM sends its report.
    #[serde(default, rename = "reportURL", skip_serializing_if = "Option::is_none")]
    pub report_url: Option<String>,
    /// SHA-256 of each token that the VM may have been given: one per run of the manager.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub token_digests: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Outcome {
    /// Running; Proved once the VM has reported; Failed if it ran and did not; NotBooted if it never ran.
    #[serde(default)]
    pub state: ProofState,
    /// What it waits for, or why it has no result.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// When the proof began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<Time>,
    /// What the VM reported.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<Host>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ProofState {
    #[default]
    Running,
    Proved,
    Failed,
    NotBooted,
}

/// What a running system holds. A part that was not found is absent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Host {
    /// The kubelet's version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubelet: Option<String>,
    /// kubeadm's version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubeadm: Option<String>,
    /// The cgroup version: 2, or 1 for the legacy and hybrid hierarchies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cgroup: Option<u32>,
    /// The container runtime, such as containerd://2.1.5.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime: Option<String>,
    /// The kernel's release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
}

/// A TemplateProof, as its provider's status records it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Proof {
    /// The template's name.
    pub template: String,
    /// The image that was booted.
    pub image: Identity,
    #[serde(flatten)]
    pub outcome: Outcome,
}

impl TemplateProof {
    pub fn state(&self) -> ProofState {
        self.status
            .as_ref()
            .map(|status| status.outcome.state)
            .unwrap_or_default()
    }
}

impl std::fmt::Display for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let cgroup = self.cgroup.map(|version| format!("v{version}"));
        let [kubelet, kubeadm, cgroup, runtime, kernel] = [
            &self.kubelet,
            &self.kubeadm,
            &cgroup,
            &self.runtime,
            &self.kernel,
        ]
        .map(|part| part.as_deref().unwrap_or("not found"));
        write!(
            f,
            "kubelet {kubelet}, kubeadm {kubeadm}, cgroup {cgroup}, runtime {runtime}, kernel {kernel}"
        )
    }
}
