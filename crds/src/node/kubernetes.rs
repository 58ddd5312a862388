//! The sections that configure the kubelet and the control plane.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{CgroupDriver, Presence, SecretKey, Sensitive, rules};
use crate::Settings;

pub const DEFAULT_ROTATION_DAYS: u32 = 30;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KubeCerts {
    /// Days between renewals. 30 if no item says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 7, max = 365))]
    pub rotationperiod: Option<u32>,
    /// Days without a renewal after this setting first reaches a node, unless the certificates expire within twice as many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 30))]
    pub initialdelay: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct Kubelet {
    /// none or static. static needs reserved CPUs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^(none|static)$"))]
    pub cpu_manager_policy: Option<String>,
    /// Options of the CPU policy, with values in quotes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 64, "additionalProperties" = rules::text(rules::LINE, 256)))]
    #[x_kube(validation = rules::WORD_KEYS.rule())]
    pub cpu_manager_policy_options: BTreeMap<String, String>,
    /// CPUs kept for the system, such as 0-1,4.
    #[serde(
        default,
        rename = "reservedSystemCPUs",
        skip_serializing_if = "Option::is_none"
    )]
    #[schemars(
        length(max = 1024),
        pattern(r"^([0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*)?$")
    )]
    pub reserved_system_cpus: Option<String>,
    /// None or Static, in either case. Static needs reservedMemory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^([nN]one|[sS]tatic)$"))]
    pub memory_manager_policy: Option<String>,
    /// Memory kept for the system, by NUMA node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub reserved_memory: Vec<ReservedMemory>,
    /// none, best-effort, restricted or single-numa-node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^(none|best-effort|restricted|single-numa-node)$"))]
    pub topology_manager_policy: Option<String>,
    /// HairpinVeth, HairpinNone or PromiscuousBridge, or the kubelet's own spelling of one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(
        "^(HairpinVeth|HairpinNone|PromiscuousBridge|hairpin-veth|none|promiscuous-bridge)$"
    ))]
    pub hairpin_mode: Option<String>,
    /// The most pods that the node runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100_000))]
    pub max_pods: Option<u32>,
    /// How often the node's status is computed, such as 10s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), pattern(rules::DURATION))]
    pub node_status_update_frequency: Option<String>,
    /// How often staticPodURL is read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), pattern(rules::DURATION))]
    pub http_check_frequency: Option<String>,
    /// How often containers are compared with their configuration.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), pattern(rules::DURATION))]
    pub sync_frequency: Option<String>,
    /// How often staticPodPath is read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), pattern(rules::DURATION))]
    pub file_check_frequency: Option<String>,
    /// The folder or file of static pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4096), pattern(rules::PATH))]
    pub static_pod_path: Option<String>,
    /// A URL of static pods, without a login.
    #[serde(
        default,
        rename = "staticPodURL",
        skip_serializing_if = "Option::is_none"
    )]
    #[schemars(
        length(max = 2048),
        pattern(r"^https?://[-.:a-zA-Z0-9\[\]]+(/[!-~]*)?$")
    )]
    pub static_pod_url: Option<String>,
    /// Headers for that URL. Their values are secret.
    #[serde(
        default,
        rename = "staticPodURLHeader",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    #[schemars(extend("maxProperties" = 32, "additionalProperties" = rules::text(rules::LINE, 16_384)))]
    #[x_kube(validation = rules::WORD_KEYS.rule())]
    pub static_pod_url_header: BTreeMap<String, Sensitive>,
    /// Headers whose values come from Secrets.
    #[serde(
        default,
        rename = "staticPodURLHeaderFrom",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    #[schemars(extend("maxProperties" = 32))]
    #[x_kube(validation = rules::WORD_KEYS.rule())]
    pub static_pod_url_header_from: BTreeMap<String, SecretKey>,
    /// Whether the kubelet refuses to start, rather than tune the kernel, if sysctls differ from its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub protect_kernel_defaults: Option<bool>,
    /// Whether the kubelet requests its serving certificate. This turns rotateCertificates on.
    #[serde(
        default,
        rename = "serverTLSBootstrap",
        skip_serializing_if = "Option::is_none"
    )]
    pub server_tls_bootstrap: Option<bool>,
    /// Whether the kubelet renews its client certificate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rotate_certificates: Option<bool>,
    /// Get, Cache or Watch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^(Get|Cache|Watch)$"))]
    pub config_map_and_secret_change_detection_strategy: Option<String>,
    /// Whether the kubelet's secure server runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enable_server: Option<bool>,
    /// The IP address on which it listens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 45), pattern(rules::IP_ADDRESS))]
    pub address: Option<String>,
    /// systemd or cgroupfs. It must agree with containerd's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cgroup_driver: Option<CgroupDriver>,
    /// Whether /debug/pprof is served.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enable_profiling_handler: Option<bool>,
    /// VersionTLS10 to VersionTLS13.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^VersionTLS1[0-3]$"))]
    pub tls_min_version: Option<String>,
    /// Feature gates, on or off.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 256))]
    #[x_kube(validation = rules::WORD_KEYS.rule())]
    pub feature_gates: BTreeMap<String, bool>,
    /// What is kept from pods for the operating system.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub system_reserved: Option<Reserved>,
    /// What is kept from pods for the kubelet and containerd.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kube_reserved: Option<Reserved>,
    /// By signal, the quantity or percentage below which pods are evicted at once. Other signals stay as they are.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 16, "additionalProperties" = rules::text(rules::THRESHOLD, 32)))]
    #[x_kube(validation = rules::SIGNAL_KEYS.rule())]
    pub eviction_hard: BTreeMap<String, String>,
    /// By signal, the quantity or percentage below which pods are evicted after a grace period.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 16, "additionalProperties" = rules::text(rules::THRESHOLD, 32)))]
    #[x_kube(validation = rules::SIGNAL_KEYS.rule())]
    pub eviction_soft: BTreeMap<String, String>,
    /// By signal, that grace period, such as 90s.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 16, "additionalProperties" = rules::text(rules::DURATION, 32)))]
    #[x_kube(validation = rules::SIGNAL_KEYS.rule())]
    pub eviction_soft_grace_period: BTreeMap<String, String>,
    /// Settings to take back, such as maxPods or featureGates.NAME. The host's own value then holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(
        length(max = 256),
        inner(length(max = 256), pattern(rules::KUBELET_SETTING))
    )]
    pub absent: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reserved {
    /// A quantity, such as 500m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "quantity")]
    pub cpu: Option<IntOrString>,
    /// A quantity, such as 2Gi.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "quantity")]
    pub memory: Option<IntOrString>,
    /// Disk space, such as 10Gi.
    #[serde(
        default,
        rename = "ephemeral-storage",
        skip_serializing_if = "Option::is_none"
    )]
    #[schemars(schema_with = "quantity")]
    pub ephemeral_storage: Option<IntOrString>,
    /// A number of process ids.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "quantity")]
    pub pid: Option<IntOrString>,
}

/// The field and, for a map, the key that an entry of an `absent` list names.
pub fn field_and_key(setting: &str) -> (&str, Option<&str>) {
    match setting.split_once('.') {
        Some((field, key)) => (field, Some(key)),
        None => (setting, None),
    }
}

impl Kubelet {
    /// The same as fields of a KubeletConfiguration, in the kubelet's own spellings. It holds secret values.
    pub fn native(&self) -> Settings {
        let Value::Object(mut fields) = json!(self) else {
            return Settings::new();
        };
        fields.remove("staticPodURLHeaderFrom");
        fields.remove("absent");
        fields.retain(|_, value| *value != json!({}));
        if self.server_tls_bootstrap == Some(true) {
            fields.insert("rotateCertificates".into(), true.into());
        }
        for (name, value) in &mut fields {
            *value = match (name.as_str(), value.as_str()) {
                ("hairpinMode", Some("HairpinVeth")) => "hairpin-veth".into(),
                ("hairpinMode", Some("HairpinNone")) => "none".into(),
                ("hairpinMode", Some("PromiscuousBridge")) => "promiscuous-bridge".into(),
                ("memoryManagerPolicy", Some("none")) => "None".into(),
                ("memoryManagerPolicy", Some("static")) => "Static".into(),
                (name, Some(duration)) if name.ends_with("Frequency") => {
                    duration.replace(' ', "").into()
                }
                ("systemReserved" | "kubeReserved" | "evictionSoftGracePeriod", _) => {
                    let entries = value.as_object().into_iter().flatten();
                    entries
                        .map(|(key, amount)| {
                            (key.clone(), amount.to_string().replace(['"', ' '], ""))
                        })
                        .collect()
                }
                ("staticPodURLHeader", _) => self
                    .static_pod_url_header
                    .iter()
                    .map(|(header, value)| (header.clone(), json!([value])))
                    .collect(),
                _ => continue,
            };
        }
        fields
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReservedMemory {
    /// The NUMA node.
    #[schemars(range(min = 0, max = 1023))]
    pub numa_node: u32,
    /// Amounts by resource, such as `memory: 1Gi`.
    #[schemars(extend("maxProperties" = 8, "additionalProperties" = rules::text(rules::QUANTITY, 32)))]
    pub limits: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct KubeApi {
    /// Requests and limits of the container.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// The pod's priority class. kubeadm sets system-node-critical.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(rules::OBJECT_NAME))]
    pub priority_class_name: Option<String>,
    /// The pod's priority. kubeadm sets 2000001000.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 2_000_001_000))]
    pub priority: Option<i32>,
    /// Admission plugins, on or off. Others keep their default.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 128))]
    #[x_kube(validation = rules::WORD_KEYS.rule())]
    pub admissionplugins: BTreeMap<String, bool>,
    /// Login through an OpenID Connect provider.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oidc: Option<Oidc>,
    /// Feature gates, on or off.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 256))]
    #[x_kube(validation = rules::WORD_KEYS.rule())]
    pub feature_gates: BTreeMap<String, bool>,
    /// The audit log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audit: Option<Audit>,
    /// Encryption of Secrets at rest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encryption: Option<Encryption>,
    /// Entries to take out of the server's flags: featureGates.NAME or admissionplugins.NAME.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(
        length(max = 256),
        inner(length(max = 256), pattern(rules::API_SERVER_SETTING))
    )]
    pub absent: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resources {
    /// What the container is guaranteed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requests: Option<Amounts>,
    /// The most that it may use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limits: Option<Amounts>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Amounts {
    /// A quantity, such as 500m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "quantity")]
    pub cpu: Option<IntOrString>,
    /// A quantity, such as 2Gi.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "quantity")]
    pub memory: Option<IntOrString>,
}

fn quantity(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({
        "x-kubernetes-int-or-string": true, "pattern": rules::QUANTITY, "minimum": 0, "maximum": i32::MAX,
    })
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = rules::OIDC_HAS_PROVIDER.rule())]
pub struct Oidc {
    /// absent turns this login off.
    #[serde(default, skip_serializing_if = "Presence::is_present")]
    pub state: Presence,
    /// The provider's https URL.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(
        length(max = 2048),
        pattern(r"^https://[-.:a-zA-Z0-9\[\]]+(/[!-~]*)?$")
    )]
    pub issuerurl: String,
    /// The client for which tokens must be issued.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(min = 1, max = 256), pattern(rules::LINE))]
    pub clientid: String,
    /// The claim that holds the user's name; sub by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), pattern(rules::LINE))]
    pub usernameclaim: Option<String>,
    /// Put before each user's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), pattern(rules::LINE))]
    pub usernameprefix: Option<String>,
    /// The claim that holds the groups.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), pattern(rules::LINE))]
    pub groupsclaim: Option<String>,
    /// Put before each group's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), pattern(rules::LINE))]
    pub groupsprefix: Option<String>,
    /// The provider's CA certificate: PEM, in base64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 262_144), pattern(rules::BASE64))]
    pub cafile: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Audit {
    /// The audit Policy: YAML, in base64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 262_144), pattern(rules::BASE64))]
    pub policy: Option<String>,
    /// How many old logs are kept; 0 keeps all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1_000_000))]
    pub maxbackup: Option<u32>,
    /// For how many days they are kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1_000_000))]
    pub maxage: Option<u32>,
    /// The size in megabytes at which the log is rotated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1_000_000))]
    pub maxsize: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = rules::ONE_ENCRYPTION.rule())]
pub struct Encryption {
    /// The EncryptionConfiguration: YAML, in base64. It is secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 262_144), pattern(rules::BASE64))]
    pub config: Option<Sensitive>,
    /// Takes it from a Secret, which holds the YAML itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_from: Option<SecretKey>,
    /// The node controller sets it in a NodeConfig. An item does not have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub staging: Option<super::Staging>,
}
