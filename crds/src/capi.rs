//! The few fields of Cluster API's objects that Refit reads. The views are partial, so these objects
//! are patched and never replaced. They also read v1beta1 manifests, for `refit plan -f`.

use std::{borrow::Cow, net::IpAddr};

use k8s_openapi::{
    NamespaceResourceScope,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use kube::{Resource, ResourceExt};
use serde::Deserialize;

use crate::{infrastructure::Endpoint, names, version::Version};

macro_rules! view {
    ($kind:ident, $group:literal, $plural:literal, $spec:ty, $status:ty) => {
        #[derive(Clone, Debug, Deserialize)]
        pub struct $kind {
            pub metadata: ObjectMeta,
            pub spec: $spec,
            #[serde(default)]
            pub status: $status,
        }

        impl Resource for $kind {
            type DynamicType = ();
            type Scope = NamespaceResourceScope;

            fn kind((): &()) -> Cow<'_, str> {
                stringify!($kind).into()
            }

            fn group((): &()) -> Cow<'_, str> {
                $group.into()
            }

            fn version((): &()) -> Cow<'_, str> {
                "v1beta2".into()
            }

            fn plural((): &()) -> Cow<'_, str> {
                $plural.into()
            }

            fn meta(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn meta_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }
    };
}

view!(
    Cluster,
    "cluster.x-k8s.io",
    "clusters",
    ClusterSpec,
    ClusterStatus
);
view!(
    ClusterClass,
    "cluster.x-k8s.io",
    "clusterclasses",
    Unread,
    Unread
);
view!(
    KubeadmControlPlane,
    "controlplane.cluster.x-k8s.io",
    "kubeadmcontrolplanes",
    ControlPlaneSpec,
    GroupStatus
);
view!(
    MachineDeployment,
    "cluster.x-k8s.io",
    "machinedeployments",
    WorkersSpec,
    GroupStatus
);
view!(
    MachineSet,
    "cluster.x-k8s.io",
    "machinesets",
    WorkersSpec,
    Unread
);
view!(
    MachinePool,
    "cluster.x-k8s.io",
    "machinepools",
    WorkersSpec,
    Unread
);
view!(
    Machine,
    "cluster.x-k8s.io",
    "machines",
    MachineSpec,
    MachineStatus
);
view!(
    KubeadmConfig,
    "bootstrap.cluster.x-k8s.io",
    "kubeadmconfigs",
    Unread,
    Unread
);
view!(
    KubeadmConfigTemplate,
    "bootstrap.cluster.x-k8s.io",
    "kubeadmconfigtemplates",
    Unread,
    Unread
);
view!(
    IPAddressClaim,
    "ipam.cluster.x-k8s.io",
    "ipaddressclaims",
    Unread,
    ClaimStatus
);
view!(
    IPAddress,
    "ipam.cluster.x-k8s.io",
    "ipaddresses",
    AddressSpec,
    Unread
);

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Unread {}

/// A reference within one namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(from = "AnyRef")]
pub struct ObjectRef {
    pub api_group: String,
    pub kind: String,
    pub name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AnyRef {
    api_group: Option<String>,
    #[serde(default)]
    api_version: String,
    kind: String,
    name: String,
}

impl From<AnyRef> for ObjectRef {
    fn from(any: AnyRef) -> Self {
        let api_group = any
            .api_group
            .unwrap_or_else(|| group_of(&any.api_version).into());
        Self {
            api_group,
            kind: any.kind,
            name: any.name,
        }
    }
}

impl ObjectRef {
    pub fn to<K: Resource<DynamicType = ()>>(name: &str) -> Self {
        Self {
            api_group: K::group(&()).into(),
            kind: K::kind(&()).into(),
            name: name.into(),
        }
    }

    pub fn is<K: Resource<DynamicType = ()>>(&self) -> bool {
        self.kind == K::kind(&()) && self.api_group == K::group(&())
    }

    /// Another object of the same kind.
    pub fn sibling(&self, name: &str) -> Self {
        Self {
            name: name.into(),
            ..self.clone()
        }
    }
}

/// The group in an `apiVersion`.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// The name of the object's owner of that kind.
pub fn owner<'a>(metadata: &'a ObjectMeta, kind: &str) -> Option<&'a str> {
    let mut owners = metadata.owner_references.iter().flatten();
    owners
        .find(|owner| owner.kind == kind)
        .map(|owner| owner.name.as_str())
}

pub fn has_pause_annotation(object: &impl ResourceExt) -> bool {
    object.annotations().contains_key(names::capi::PAUSED)
}

impl Cluster {
    pub fn is_paused(&self) -> bool {
        self.spec.paused || has_pause_annotation(self)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterSpec {
    pub paused: bool,
    pub control_plane_ref: Option<ObjectRef>,
    pub infrastructure_ref: Option<ObjectRef>,
    pub control_plane_endpoint: Option<PartialEndpoint>,
    pub topology: Option<Unread>,
}

/// Cluster API lets the host or the port be missing.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PartialEndpoint {
    host: String,
    port: i32,
}

impl PartialEndpoint {
    pub fn complete(&self) -> Option<Endpoint> {
        (!self.host.is_empty() && self.port > 0).then(|| Endpoint {
            host: self.host.clone(),
            port: self.port,
        })
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClusterStatus {
    pub initialization: ClusterInitialization,
    pub conditions: Vec<AnyCondition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterInitialization {
    pub infrastructure_provisioned: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlaneSpec {
    pub replicas: Option<u32>,
    pub version: Version,
    pub machine_template: ControlPlaneMachines,
    #[serde(default)]
    pub rollout: Rollout,
    /// v1beta1's place for `rollout.strategy`.
    pub rollout_strategy: Option<RolloutStrategy>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(
    untagged,
    expecting = "machineTemplate needs spec.infrastructureRef, with a kind and a name"
)]
pub enum ControlPlaneMachines {
    V1Beta2 { spec: HasInfrastructure },
    V1Beta1(HasInfrastructure),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HasInfrastructure {
    infrastructure_ref: ObjectRef,
}

impl ControlPlaneMachines {
    pub fn infrastructure_ref(&self) -> &ObjectRef {
        let (Self::V1Beta2 { spec } | Self::V1Beta1(spec)) = self;
        &spec.infrastructure_ref
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Rollout {
    pub strategy: RolloutStrategy,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutStrategy {
    #[serde(rename = "type")]
    pub type_: Option<String>,
    pub rolling_update: crate::roll::Pace,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkersSpec {
    pub cluster_name: String,
    pub replicas: Option<u32>,
    #[serde(default)]
    pub paused: bool,
    pub template: MachineTemplate,
    #[serde(default)]
    pub rollout: Rollout,
    /// v1beta1's place for `rollout.strategy`.
    pub strategy: Option<RolloutStrategy>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct MachineTemplate {
    pub spec: MachineSpec,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MachineSpec {
    #[serde(default)]
    pub cluster_name: String,
    pub version: Option<Version>,
    pub infrastructure_ref: ObjectRef,
    #[serde(default)]
    pub bootstrap: Bootstrap,
    pub failure_domain: Option<String>,
    /// Kept whole, because a patch has to repeat the gates of others.
    #[serde(default)]
    pub readiness_gates: Vec<serde_json::Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Bootstrap {
    pub config_ref: Option<ObjectRef>,
    pub data_secret_name: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineStatus {
    pub node_ref: Option<Named>,
    pub node_info: NodeInfo,
    pub conditions: Vec<AnyCondition>,
}

/// A condition of either API version.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AnyCondition {
    #[serde(rename = "type")]
    pub type_: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Option<Time>,
}

impl AnyCondition {
    /// Cluster API lists causes as nested bullets, one to a line.
    pub fn message_on_one_line(&self) -> String {
        let lines = self
            .message
            .lines()
            .map(|line| line.trim().trim_start_matches("* "));
        lines
            .filter(|line| !line.is_empty())
            .fold(String::new(), |text, line| match text.chars().last() {
                None => line.into(),
                Some(':') => text + " " + line,
                Some(_) => text + "; " + line,
            })
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct GroupStatus {
    pub conditions: Vec<AnyCondition>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Named {
    pub name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeInfo {
    pub kubelet_version: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimStatus {
    pub address_ref: Option<Named>,
    pub conditions: Vec<AnyCondition>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct AddressSpec {
    pub address: IpAddr,
    pub prefix: u8,
    pub gateway: Option<IpAddr>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn causes_stay_apart_on_one_line() {
        let message =
            "* NodeHealthy:\n  * Node.Ready: Unknown\n  * Node.DiskPressure: True\n\n* Etcd: no leader\n".into();
        assert_eq!(
            AnyCondition {
                message,
                ..AnyCondition::default()
            }
            .message_on_one_line(),
            "NodeHealthy: Node.Ready: Unknown; Node.DiskPressure: True; Etcd: no leader"
        );
    }
}
