//! Refit's kinds under Cluster API's infrastructure provider contract, v1beta2.

use std::collections::BTreeMap;

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Settings, condition::Condition, provider::ProviderRef};

/// Where a cluster's VMs run and how its API server is reached.
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "RefitCluster",
    doc = "Where a cluster's VMs run and how its API server is reached.",
    namespaced,
    status = "RefitClusterStatus",
    category = "refit",
    category = "cluster-api",
    label("cluster.x-k8s.io/v1beta2", "v1beta1"),
    printcolumn(
        name = "Provider",
        type_ = "string",
        json_path = ".spec.providerRef.name"
    ),
    printcolumn(
        name = "Endpoint",
        type_ = "string",
        json_path = ".spec.controlPlaneEndpoint.host"
    ),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].status"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct RefitClusterSpec {
    /// The InfrastructureProvider on which new VMs are created.
    pub provider_ref: ProviderRef,
    /// The virtual address or load balancer in front of the API servers, unless the Cluster has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control_plane_endpoint: Option<Endpoint>,
    /// The zones over which Machines can be spread.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    #[x_kube(validation = Rule::new("self.all(a, self.exists_one(b, a.name == b.name))").message("names must be unique"))]
    pub failure_domains: Vec<FailureDomain>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Endpoint {
    /// A host name or address.
    #[schemars(length(min = 1, max = 512))]
    pub host: String,
    /// Usually 6443.
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailureDomain {
    /// The domain's name, which is the zone on platforms that have zones.
    #[schemars(length(min = 1, max = 256))]
    pub name: String,
    /// Whether control plane Machines may be placed here.
    #[serde(default = "yes")]
    pub control_plane: bool,
    /// Driver options that override the machine's own, such as resourcePool.
    #[serde(default, skip_serializing_if = "Settings::is_empty")]
    #[schemars(schema_with = "crate::settings_schema")]
    pub options: Settings,
}

fn yes() -> bool {
    true
}

/// The cluster's infrastructure, as Cluster API reads it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RefitClusterStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready and Paused, with Reconciling or Stalled while true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// Whether Machines can be created.
    #[serde(default)]
    pub initialization: Initialization,
    /// The failure domains of the spec.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failure_domains: Vec<FailureDomain>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Initialization {
    /// Turns true once, and stays so.
    #[serde(default)]
    pub provisioned: bool,
}

/// The RefitCluster that a ClusterClass creates.
#[derive(CustomResource, JsonSchema, Clone, Debug, Serialize, Deserialize)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "RefitClusterTemplate",
    doc = "The RefitCluster that a ClusterClass creates.",
    namespaced,
    category = "refit",
    category = "cluster-api",
    label("cluster.x-k8s.io/v1beta2", "v1beta1"),
    printcolumn(
        name = "Provider",
        type_ = "string",
        json_path = ".spec.template.spec.providerRef.name"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
pub struct RefitClusterTemplateSpec {
    /// What each RefitCluster starts from.
    pub template: Blueprint<RefitClusterSpec>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Blueprint<Spec> {
    /// Labels and annotations for the object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<BlueprintMetadata>,
    /// The object's spec.
    pub spec: Spec,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct BlueprintMetadata {
    /// Labels for the object.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations for the object.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

/// One VM. Its settings are read once, when the VM is created.
#[derive(CustomResource, JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "RefitMachine",
    doc = "The VM behind one Cluster API Machine.",
    namespaced,
    status = "RefitMachineStatus",
    category = "refit",
    category = "cluster-api",
    label("cluster.x-k8s.io/v1beta2", "v1beta1"),
    validation = Rule::new("!has(oldSelf.spec.providerID) || (has(self.spec.providerID) && self.spec.providerID == oldSelf.spec.providerID)").message("spec.providerID cannot change once set"),
    printcolumn(name = "Template", type_ = "string", json_path = ".spec.template"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].reason"),
    printcolumn(name = "VM", type_ = "string", json_path = ".status.vmName"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct RefitMachineSpec {
    /// The name, path or id of the VM template on the platform. Only bare hosts need none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(min = 1, max = 512))]
    pub template: String,
    /// Virtual CPUs. Absent keeps the template's or the flavor's.
    #[serde(default, rename = "numCPUs", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 4096))]
    pub num_cpus: Option<u32>,
    /// Memory. Absent keeps the template's or the flavor's.
    #[serde(default, rename = "memoryMiB", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 67_108_864))]
    pub memory_mib: Option<u32>,
    /// The size of the boot disk. Absent keeps the template's.
    #[serde(default, rename = "diskGiB", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_048_576))]
    pub disk_gib: Option<u32>,
    /// Empty disks beside the boot disk, which are deleted with the VM.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub data_disks: Vec<DataDisk>,
    /// One entry per interface. Absent gives one interface on the provider's network.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10))]
    pub networks: Vec<Network>,
    /// Settings of the driver, such as cloneMode or flavor. An unknown key is refused.
    #[serde(default, skip_serializing_if = "Settings::is_empty")]
    #[schemars(schema_with = "crate::settings_schema")]
    pub options: Settings,
    /// Set by Refit once the VM runs.
    #[serde(
        default,
        rename = "providerID",
        skip_serializing_if = "Option::is_none"
    )]
    #[schemars(length(min = 1, max = 512))]
    pub provider_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DataDisk {
    /// Its size.
    #[serde(rename = "sizeGiB")]
    #[schemars(range(min = 1, max = 1_048_576))]
    pub size_gib: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Network {
    /// The network, port group, vNIC profile or subnet. Absent takes the provider's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Cluster API IPAM pools, each of which gives one static address. Absent leaves it to the platform.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub addresses_from_pools: Vec<PoolRef>,
    /// DNS servers, for use with static addresses.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nameservers: Vec<std::net::IpAddr>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolRef {
    /// The pool's API group, such as ipam.cluster.x-k8s.io.
    pub api_group: String,
    /// The pool's kind, such as InClusterIPPool.
    pub kind: String,
    /// The pool's name.
    pub name: String,
}

/// The VM, as the platform last showed it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RefitMachineStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready and Paused, with Reconciling or Stalled while true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// Whether the VM has started.
    #[serde(default)]
    pub initialization: Initialization,
    /// The VM's name on the platform, which is also its host name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vm_name: Option<String>,
    /// The VM's host name and addresses.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<Address>,
    /// The failure domain in which the VM was placed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure_domain: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Address {
    /// What sort of address it is.
    #[serde(rename = "type")]
    pub type_: AddressType,
    /// The name or address.
    pub address: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AddressType {
    Hostname,
    InternalIP,
    ExternalIP,
}

/// The RefitMachines of a node group.
#[derive(CustomResource, KubeSchema, Clone, Debug, Serialize, Deserialize)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "RefitMachineTemplate",
    doc = "The RefitMachines of a node group. Its spec is immutable: make a new one to change it.",
    namespaced,
    category = "refit",
    category = "cluster-api",
    label("cluster.x-k8s.io/v1beta2", "v1beta1"),
    printcolumn(
        name = "Template",
        type_ = "string",
        json_path = ".spec.template.spec.template"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
pub struct RefitMachineTemplateSpec {
    /// What each RefitMachine starts from.
    #[x_kube(validation = Rule::new("!has(self.spec.providerID)").message("a template cannot hold a providerID"))]
    pub template: Blueprint<RefitMachineSpec>,
}
