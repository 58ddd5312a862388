//! What the planner sees of the workload cluster itself.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self as core, Pod, Taint};
use refit_crds::node::{handoff::STARTUP_TAINT, upgrade::NodeUpgradeSpec};
use serde_json::Value;

use super::{apps::App, job::JobState};

/// The static pods whose version is that of Kubernetes.
pub const KUBERNETES_COMPONENTS: [&str; 3] = [
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
];
/// Container states that mean that a component will not come up by waiting.
const BAD_REASONS: [&str; 7] = [
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImagePull",
    "ImagePullBackOff",
    "Error",
    "OOMKilled",
];

#[derive(Clone, Debug, Default)]
pub struct Workload {
    pub components: Vec<Component>,
    /// The objects that health gates and tasks name, and `None` for those that do not exist.
    pub gate_objects: BTreeMap<GateObject, Option<Value>>,
    /// The pods of the Jobs among those.
    pub job_pods: BTreeMap<GateObject, Vec<Value>>,
    /// The workloads that Helm has installed. Read during an add-on's move.
    pub helm_apps: Option<Vec<App>>,
    /// Why the node agent could not be installed.
    pub install_fault: Option<String>,
}

impl Workload {
    /// `None` if it has not been read.
    pub fn job(&self, object: &GateObject) -> Option<JobState> {
        let job = self.gate_objects.get(object)?;
        let pods = self.job_pods.get(object).map_or(&[][..], Vec::as_slice);
        Some(JobState::of(job.as_ref(), pods))
    }

    pub fn has_ready_pods(&self, node: &str) -> bool {
        let own = self
            .components
            .iter()
            .filter(|component| component.node == node);
        let has = |name: &&str| own.clone().any(|component| component.name == *name);
        KUBERNETES_COMPONENTS.iter().all(has) && own.clone().all(|component| component.ready)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GateObject {
    pub group: &'static str,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl GateObject {
    pub fn job(namespace: &str, name: &str) -> Self {
        Self {
            group: "batch",
            kind: "Job".into(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn is_job(&self) -> bool {
        self.kind == "Job"
    }
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub uid: String,
    pub resource_version: Option<String>,
    pub created: Option<Timestamp>,
    pub annotations: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    /// Its NodeUpgrade. It is read only during a step in place.
    pub order: Option<NodeUpgradeSpec>,
}

impl From<core::Node> for Node {
    fn from(node: core::Node) -> Self {
        Self {
            uid: node.metadata.uid.unwrap_or_default(),
            order: None,
            resource_version: node.metadata.resource_version,
            created: node.metadata.creation_timestamp.map(|time| time.0),
            annotations: node.metadata.annotations.unwrap_or_default(),
            taints: node.spec.and_then(|spec| spec.taints).unwrap_or_default(),
        }
    }
}

impl Node {
    pub fn mark(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }

    pub fn is_starting(&self) -> bool {
        self.has_taint(STARTUP_TAINT)
    }
}

/// One of kubeadm's static pods.
#[derive(Clone, Debug)]
pub struct Component {
    pub node: String,
    pub name: String,
    /// The tag of its image.
    pub version: String,
    pub ready: bool,
    pub failure: Option<String>,
}

impl Component {
    pub fn of(pod: Pod) -> Option<Self> {
        let (spec, status) = (pod.spec?, pod.status.unwrap_or_default());
        let image = spec.containers.first()?.image.as_deref()?;
        let tag = image
            .split('@')
            .next()?
            .rsplit('/')
            .next()?
            .split_once(':')
            .map_or("unknown", |(_, tag)| tag);
        let states = status
            .container_statuses
            .iter()
            .flatten()
            .filter_map(|container| container.state.as_ref());
        let mut reasons = states.filter_map(|state| {
            let waiting = state
                .waiting
                .as_ref()
                .and_then(|waiting| waiting.reason.clone());
            waiting.or_else(|| state.terminated.as_ref()?.reason.clone())
        });
        let ended = status
            .phase
            .clone()
            .filter(|phase| matches!(phase.as_str(), "Failed" | "Succeeded" | "Unknown"));
        Some(Self {
            // kubeadm writes a version's plus sign as an underscore.
            version: tag.replace('_', "+"),
            node: spec.node_name?,
            name: pod.metadata.labels?.remove("component")?,
            ready: status
                .conditions
                .iter()
                .flatten()
                .any(|it| it.type_ == "Ready" && it.status == "True"),
            failure: reasons
                .find(|reason| BAD_REASONS.contains(&reason.as_str()))
                .or(ended),
        })
    }
}
