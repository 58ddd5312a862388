//! NodeImage: a template that Refit imports or builds, and deletes again once nothing needs it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{CustomResource, KubeSchema, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Settings,
    condition::Condition,
    names,
    proof::ProofMachine,
    provider::Template,
    source::{SHA256, Source, URL},
    version::Version,
};

const DEFAULT_TIMEOUT_SECONDS: u32 = 7200;
pub const ONE_RECIPE: &str = "give either import or build";

/// A template that Refit makes.
#[derive(CustomResource, KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "refit.dev",
    version = "v1beta1",
    kind = "NodeImage",
    doc = "A template that Refit imports or builds. Once Ready, it joins its provider's map.",
    namespaced,
    status = "ImageStatus",
    category = "refit",
    validation = Rule::new(
        "(has(oldSelf.status) && has(oldSelf.status.phase) && oldSelf.status.phase == 'Failed') \
         || (has(self.spec.build) && has(oldSelf.spec.build) && self.spec.build == oldSelf.spec.build) \
         || (has(self.spec.__import__) && has(oldSelf.spec.__import__) \
             && self.spec.__import__.sha256 == oldSelf.spec.__import__.sha256)"
    ).message("what it is made of can change only after it has failed: make a new NodeImage"),
    printcolumn(name = "Provider", type_ = "string", json_path = ".spec.providerRef.name"),
    printcolumn(name = "Version", type_ = "string", json_path = ".spec.kubeVersion"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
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
#[x_kube(validation = Rule::new("has(self.__import__) != has(self.build)").message(ONE_RECIPE))]
#[x_kube(validation = Rule::new("has(self.templateName) == has(oldSelf.templateName)").message("templateName cannot change"))]
pub struct ImageSpec {
    /// The InfrastructureProvider, in this namespace.
    #[x_kube(validation = Rule::new("self == oldSelf").message("cannot change"))]
    pub provider_ref: LocalProvider,
    /// The version of the kubelet in the image, such as v1.35.1.
    #[x_kube(validation = Rule::new("self == oldSelf").message("cannot change"))]
    pub kube_version: Version,
    /// Only groups that ask for this flavor take it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub flavor: Option<String>,
    /// The template's name on the platform. The default is this object's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 80), pattern(r"^[a-zA-Z0-9][-._a-zA-Z0-9]*$"))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("cannot change"))]
    pub template_name: Option<String>,
    /// Takes a finished image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub import: Option<Import>,
    /// Installs Kubernetes on a base image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build: Option<Build>,
    /// Never delete the template: not by pruning, and not with this object.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keep: bool,
    /// How long making it may take. The default is 7200.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 86_400))]
    pub timeout_seconds: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LocalProvider {
    /// The InfrastructureProvider's name.
    #[schemars(
        length(min = 1, max = 253),
        pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$")
    )]
    pub name: String,
}

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("has(self.url) != has(self.file)").message("give either url or file"))]
pub struct Import {
    /// An OVA for vSphere; otherwise a qcow2 or raw disk. The manager fetches it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4096), pattern(URL))]
    pub url: Option<String>,
    /// The name of a file that `refit image import` uploads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub file: Option<String>,
    /// Of the whole file, in hexadecimal.
    #[schemars(length(max = 64), pattern(SHA256))]
    pub sha256: String,
    /// More authorities to trust for the URL, in PEM.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 65_536))]
    pub ca_bundle: Option<String>,
    /// Settings of the driver: a placement on vSphere, the image's properties on OpenStack.
    #[serde(default, skip_serializing_if = "Settings::is_empty")]
    #[schemars(schema_with = "crate::settings_schema")]
    pub options: Settings,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Build {
    /// The name, path or id of a template that has cloud-init, and curl or wget.
    #[schemars(length(min = 1, max = 512))]
    pub base: String,
    /// Where kubeadm and the kubelet come from. The default is the provider's source of the version, or else the
    /// Kubernetes project's public packages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// The clusters' imageRepository, if it is not kubeadm's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub image_repository: Option<String>,
    /// Archives of container images to import. With any, nothing is pulled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub image_archives: Vec<Download>,
    /// Shell commands that run first, as root, such as one that names a package mirror. They must hold no secret.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 8192)))]
    pub commands: Vec<String>,
    /// Start the agent at boot, for clusters that do not run it as a DaemonSet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub agent_service: bool,
    /// The VM, where the base's and the provider's own settings will not do.
    #[serde(default)]
    pub machine: ProofMachine,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Download {
    /// An http or https URL without a login.
    #[schemars(length(max = 4096), pattern(URL))]
    pub url: String,
    /// Of the file, in hexadecimal.
    #[schemars(length(max = 64), pattern(SHA256))]
    pub sha256: String,
}

/// Where the template stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, with Reconciling or Stalled while true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// A one-word summary.
    #[serde(default)]
    pub phase: ImagePhase,
    /// The template, as the platform lists it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<Template>,
    /// The making of it, until that has succeeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<Attempt>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ImagePhase {
    #[default]
    Pending,
    Importing,
    Building,
    Failed,
    Ready,
    Missing,
    Withdrawn,
    Retired,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Attempt {
    /// When it began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started: Option<Time>,
    /// How many downloads have begun.
    pub downloads: u32,
    /// When the next may begin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Time>,
    /// How much the present one has read.
    pub bytes_read: u64,
    /// The image's size, if its server states that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_total: Option<u64>,
    /// SHA-256 of each token that the build's VM may have been given: one per run of the manager.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub token_digests: Vec<String>,
    /// Whether that VM has been seen running. From then on it is never created again.
    pub booted: bool,
    /// Whether it has reported that it is prepared and checked.
    pub prepared: bool,
    /// Why it has ended without a template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    /// The generation that has failed. A later one is tried afresh.
    pub generation: i64,
    /// The cause.
    pub message: String,
}

impl NodeImage {
    pub fn template_name(&self) -> String {
        self.spec
            .template_name
            .clone()
            .unwrap_or_else(|| self.name_any())
    }

    pub fn timeout_seconds(&self) -> u32 {
        self.spec.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS)
    }

    pub fn phase(&self) -> ImagePhase {
        self.status
            .as_ref()
            .map(|status| status.phase)
            .unwrap_or_default()
    }

    /// What sets its template apart from those of other management clusters, once the manager has recorded it.
    pub fn id(&self) -> Option<&String> {
        self.annotations().get(names::IMAGE_ID_ANNOTATION)
    }

    /// Whether its template has ever been finished. A copy of the object under another name has not.
    pub fn is_made(&self) -> bool {
        self.annotations().get(names::IMAGE_MADE_ANNOTATION) == self.metadata.name.as_ref()
    }

    /// Whether it has left the map, so that its template can go.
    pub fn is_withdrawn(&self) -> bool {
        self.annotations().contains_key(names::WITHDRAWN_ANNOTATION)
            || self.metadata.deletion_timestamp.is_some()
    }
}

/// Has templates that no entry names join the map.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Discovery {
    /// `*` stands for any text and `?` for one character. With a `/`, it is matched against the template's path.
    #[schemars(length(min = 1, max = 512))]
    pub name_pattern: String,
}

/// Has the templates of NodeImages deleted once nothing needs them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Retention {
    /// How many of the newest stay though nothing needs them. The default is 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep: Option<u32>,
    /// None goes before it is this old. The default is 7.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 3650))]
    pub min_age_days: Option<u32>,
}
