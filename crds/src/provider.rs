//! InfrastructureProvider: a VM platform, and the map from Kubernetes versions to its templates.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Settings,
    add_on::AddOnRanges,
    backup::BackupStore,
    condition::Condition,
    finding::Finding,
    image::{Discovery, Retention},
    notice::Receiver,
    proof::{Identity, Proof, ProofPolicy, ProofSettings},
    source::Source,
    version::Version,
    wording::{Text, Wording},
};

/// A VM platform, and the map from Kubernetes versions to its templates.
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "cluster.shturval.tech",
    version = "v1beta1",
    kind = "InfrastructureProvider",
    doc = "A VM platform, and the map from Kubernetes versions to its templates.",
    namespaced,
    status = "ProviderStatus",
    category = "refit",
    printcolumn(name = "Type", type_ = "string", json_path = ".spec.type"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].status"
    ),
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
pub struct ProviderSpec {
    /// The driver: vsphere (capvs), openstack (capos), ovirt (capov), yandex (capyc),
    /// cloud-director (capcd), plugin, or external for a map with no driver.
    #[serde(rename = "type")]
    #[schemars(length(min = 1, max = 63))]
    pub type_: String,
    /// The Secret, in this namespace, that holds the login. Without one, entries stay Unverified.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider_ref: Option<CredentialsRef>,
    /// Settings of the driver, which validates them.
    #[serde(default, skip_serializing_if = "Settings::is_empty")]
    #[schemars(schema_with = "crate::settings_schema")]
    pub config: Settings,
    /// Which template holds which Kubernetes version. The order does not matter.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub templates: Vec<TemplateEntry>,
    /// Has templates whose names match join the map, in status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub discovery: Option<Discovery>,
    /// Has the templates of NodeImages deleted once nothing needs them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retention: Option<Retention>,
    /// Whether nodes get their version without an image of it, so that a step needs no entry in the map.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub version_only: bool,
    /// The minor that a ClusterUpgrade's `version: Automatic` means.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub automatic_version: Option<crate::version::Minor>,
    /// Where the programs of each version come from, for upgrades in place and for the hosts driver.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 200))]
    pub sources: Vec<SourceEntry>,
    /// Other namespaces that may use this provider. Absent means none; empty means all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowed_namespaces: Option<LabelSelector>,
    /// Whether every plan waits for approval, whatever its ClusterUpgrade says.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub require_approval: bool,
    /// By option, the placements and networks that machines may choose beside those of `config`. "*" allows any.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub allowed_options: BTreeMap<String, Vec<String>>,
    /// Webhooks that are told when an upgrade starts, waits for approval, is blocked, reverts and is done.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10))]
    pub notify: Vec<Receiver>,
    /// Where etcd's snapshots go. With it, each step of a control plane waits for a fresh one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backups: Option<BackupStore>,
    /// Add-ons and release lines beside those that Refit knows, or in their place.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub add_on_ranges: Vec<AddOnRanges>,
    /// Whom a cluster's administrator asks for a template that the map lacks: a team, an address or a URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub contact: Option<String>,
    /// How many VMs one manager may be creating on the platform at once. Default 10.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1000))]
    pub max_concurrent_clones: Option<u32>,
    /// Where the image is named in machine template kinds that Refit does not know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub image_fields: Vec<ImageField>,
    /// Whether and how a template is booted once before its first use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof: Option<ProofSettings>,
    /// Accepted and not acted on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subtype: Option<String>,
    /// Accepted and not acted on.
    #[serde(
        default,
        rename = "allowEditCSI",
        skip_serializing_if = "Option::is_none"
    )]
    pub allow_edit_csi: Option<bool>,
    /// Accepted and not acted on. A machine names its pools in `addressesFromPools`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ip_address_pool_name: Option<String>,
}

impl InfrastructureProvider {
    /// The latest request to list the platform's templates again.
    pub fn refresh_request(&self) -> Option<&String> {
        let annotations = self.metadata.annotations.as_ref()?;
        annotations.get(crate::names::REFRESH_ANNOTATION)
    }

    /// Whether that request has no answer yet.
    pub fn awaits_refresh(&self) -> bool {
        let answered = self.status.as_ref().and_then(|it| it.refreshed.as_ref());
        self.refresh_request() != answered
    }

    /// The entries that have joined the map in status.
    pub fn joined_entries(&self) -> Vec<TemplateEntry> {
        let judged = self.status.iter().flat_map(|status| &status.templates);
        let joined = judged.filter(|entry| entry.origin.is_some());
        joined.map(EntryStatus::entry).collect()
    }

    /// With those entries as if the spec had them.
    pub fn with_joined_entries(mut self) -> Self {
        self.spec.join(self.joined_entries());
        self
    }
}

impl ProviderSpec {
    /// An entry that the spec has wins over any of these with its version and flavor.
    pub fn join(&mut self, mut entries: Vec<TemplateEntry>) {
        entries.retain(|new| {
            let mut stated = self.templates.iter();
            !stated.any(|it| it.kube_version == new.kube_version && it.flavor == new.flavor)
        });
        self.templates.extend(entries);
    }

    pub fn proof_policy(&self) -> ProofPolicy {
        self.proof
            .as_ref()
            .map(|proof| proof.policy)
            .unwrap_or_default()
    }

    pub fn clone_limit(&self) -> usize {
        self.max_concurrent_clones.unwrap_or(10) as usize
    }

    /// Whether its machines are bare hosts, which have no templates.
    pub fn is_hosts(&self) -> bool {
        self.type_ == "hosts"
    }

    /// The first entry of `sources` for exactly this version.
    pub fn source(&self, version: &Version) -> Option<&Source> {
        self.sources
            .iter()
            .find(|entry| entry.kube_version == *version)
            .map(|entry| &entry.source)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SourceEntry {
    /// The version of the programs, such as v1.35.1.
    pub kube_version: Version,
    #[serde(flatten)]
    pub source: Source,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CredentialsRef {
    /// v1 for a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_version: Option<String>,
    /// Secret, the default. Other kinds are accepted and give no login.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The object's name.
    pub name: String,
    /// If given, it must be the provider's own namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TemplateEntry {
    /// The version of the kubelet in the image, such as v1.35.1.
    pub kube_version: Version,
    /// The template's name, path or id on the platform.
    #[schemars(length(min = 1, max = 512))]
    #[x_kube(validation = Rule::new("self == self.trim()").message("must not start or end with a space"))]
    pub template: String,
    /// Only groups that ask for this flavor take the entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub flavor: Option<String>,
    /// Further fields of the machine template that go with this image, such as its checksum, by their paths.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 16))]
    pub fields: BTreeMap<String, String>,
    /// Accepted and not acted on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template_net_interface: Option<String>,
}

impl TemplateEntry {
    pub fn new(kube_version: Version, template: String, flavor: Option<String>) -> Self {
        Self {
            kube_version,
            template,
            flavor,
            fields: BTreeMap::new(),
            template_net_interface: None,
        }
    }
}

#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ImageField {
    /// The kind's API group. Absent matches any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_group: Option<String>,
    /// The machine template kind, such as HCloudMachineTemplate.
    pub kind: String,
    /// The field, such as `spec.template.spec.disks[0].image`.
    #[schemars(length(max = 256))]
    #[x_kube(validation = Rule::new("self.startsWith('spec.')").message("must start with spec."))]
    pub path: String,
    /// Whether the field takes the template's Name as mapped, or its Id on the platform.
    #[serde(default)]
    pub value: ImageValue,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ImageValue {
    #[default]
    Name,
    Id,
}

/// Names an InfrastructureProvider.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ProviderRef {
    /// The InfrastructureProvider's name.
    #[schemars(
        length(min = 1, max = 253),
        pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$")
    )]
    pub name: String,
    /// Its namespace, if it is not this object's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub namespace: Option<String>,
}

impl ProviderRef {
    /// Where there is no namespace to default to, one without selects that name in any.
    pub fn selects(&self, namespace: &str, name: &str) -> bool {
        self.name == name && self.namespace_or(namespace) == namespace
    }

    pub fn namespace_or<'a>(&'a self, own: &'a str) -> &'a str {
        self.namespace.as_deref().unwrap_or(own)
    }
}

/// What Refit last learnt about the platform and the map.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProviderStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, with Reconciling or Stalled while true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The state of each map entry.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub templates: Vec<EntryStatus>,
    /// The platform's templates, mapped or not: the first 500 by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inventory: Vec<Template>,
    /// When the inventory was listed. A later listing that finds the same, and that nobody asked for, is not noted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listed_at: Option<Time>,
    /// The last value of the annotation refit.dev/refresh that has been answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refreshed: Option<String>,
    /// What booting each image has shown.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub proofs: Vec<Proof>,
    /// Why no image can be proved, if that is so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proofs_impossible: Option<String>,
    /// Keys of the spec that Refit does not act on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored_keys: Vec<String>,
    /// Ties and unusable entries, with remedies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

impl ProviderStatus {
    /// The images, mapped or in the inventory, that answer to a name, path or id.
    pub fn images_named(&self, reference: &str) -> Vec<&Template> {
        let known = self
            .templates
            .iter()
            .flat_map(|entry| &entry.found)
            .chain(&self.inventory);
        let mut named: Vec<_> = known.filter(|image| image.answers_to(reference)).collect();
        named.sort_by_key(|image| &image.id);
        named.dedup_by_key(|image| &image.id);
        named
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EntryStatus {
    /// The entry's version.
    pub kube_version: Version,
    /// The entry's template.
    pub template: String,
    /// The entry's flavor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flavor: Option<String>,
    /// What has brought it into the map, unless the spec has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<EntryOrigin>,
    /// Usable and Unverified entries can be rolled out; the others block.
    pub state: EntryState,
    /// Why the entry has that state.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The values in that text, with which the console says it in another language.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wording: Option<Wording>,
    /// The template that the entry names on the platform.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found: Option<Template>,
    /// The entry of the same version and flavor that is chosen instead of this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loses_to: Option<String>,
    /// The groups of the provider's own namespace that create nodes from it, as namespace/cluster/group: the first 100.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub used_by: Vec<String>,
    /// How many groups of other namespaces do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub used_elsewhere: Option<u32>,
    /// The first failures, while the state is Suspect or Failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<TemplateFailure>,
}

impl EntryStatus {
    pub fn message_text(&self) -> Text {
        Text::stored(&self.message, self.wording.as_ref())
    }

    pub fn set_state(&mut self, state: EntryState, why: Text) {
        let (message, wording) = why.into_parts();
        // Only values need it, and a map of hundreds of sound entries should not grow.
        let has_values = matches!(&wording, Wording::Template { values, .. } if !values.is_empty());
        (self.state, self.message) = (state, message);
        self.wording = has_values.then_some(wording);
    }
}

impl EntryStatus {
    pub fn entry(&self) -> TemplateEntry {
        TemplateEntry::new(
            self.kube_version.clone(),
            self.template.clone(),
            self.flavor.clone(),
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum EntryOrigin {
    Discovery,
    NodeImage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum EntryState {
    Usable,
    Missing,
    Ambiguous,
    WrongVersion,
    Unverified,
    Suspect,
    Failed,
}

impl EntryState {
    /// Whether no cluster may take the template. Whether to take one that has failed is each cluster's choice.
    pub fn blocks(self) -> bool {
        matches!(self, Self::Missing | Self::Ambiguous | Self::WrongVersion)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TemplateFailure {
    /// The cluster's namespace. Unless it is the provider's own, this and the cluster are aliases.
    pub namespace: String,
    /// The cluster in which a step to the template has failed.
    pub cluster: String,
    /// The code of its finding.
    pub code: String,
    /// When it failed.
    pub since: Time,
}

/// A VM template or image, as the platform describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Template {
    /// Unique on the platform.
    pub id: String,
    /// Changes with the image, on platforms where that can happen under one id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// Not always unique.
    pub name: String,
    /// The name with its folder, catalog or version, where the platform has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The Kubernetes version by the image's own metadata, never by its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kube_version: Option<String>,
    /// The smallest boot disk that the image fits.
    #[serde(
        default,
        rename = "minDiskGiB",
        skip_serializing_if = "Option::is_none"
    )]
    pub min_disk_gib: Option<u32>,
    /// Its snapshots, on platforms whose linked clones need one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshots: Option<Vec<String>>,
    /// The room that it takes on the platform.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size_bytes: Option<u64>,
    /// When it came to the platform.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created_at: Option<Time>,
    /// The marker of the NodeImage for which Refit made it. A copy of it has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub marker: Option<String>,
}

impl Template {
    pub fn identity(&self) -> Identity {
        Identity {
            id: self.id.clone(),
            revision: self.revision.clone(),
        }
    }

    /// Whether `reference` is this template's name, path or id.
    pub fn answers_to(&self, reference: &str) -> bool {
        self.name == reference || self.id == reference || self.path.as_deref() == Some(reference)
    }

    /// Tells it from others of the same name.
    pub fn describe(&self) -> String {
        format!(
            "{} (id {})",
            self.path.as_ref().unwrap_or(&self.name),
            self.id
        )
    }
}
