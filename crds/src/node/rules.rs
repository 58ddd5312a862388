//! Patterns that Go and Rust read alike, and each CEL rule beside its twin in Rust.

use kube::core::Rule;
use regex::Regex;
use serde_json::{Value, json};

pub const LINE: &str = r"^[^\x00-\x1f\x7f]*$";
/// No part is empty, `.` or `..`.
pub const PATH: &str = r"^(/(\.?[^/.\x00-\x1f\x7f]|\.\.[^/\x00-\x1f\x7f])[^/\x00-\x1f\x7f]*)+/?$";
/// A colon would end the field of /etc/passwd.
pub const ACCOUNT_PATH: &str =
    r"^(/(\.?[^/.:\x00-\x1f\x7f]|\.\.[^/:\x00-\x1f\x7f])[^/:\x00-\x1f\x7f]*)*/?$";
pub const FILE_NAME: &str = r"^[a-zA-Z0-9_][-._a-zA-Z0-9]*$";
pub const ACCOUNT: &str = r"^[a-zA-Z_][-._a-zA-Z0-9]*$";
pub const OWNER: &str = r"^[a-zA-Z0-9_][-._a-zA-Z0-9]*$";
pub const UNIT: &str = r"^[a-zA-Z0-9_]([-:._@a-zA-Z0-9]|\\x[0-9a-f]{2})*$";
pub const OBJECT_NAME: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
pub const LABEL_VALUE: &str = r"^([a-zA-Z0-9]([-._a-zA-Z0-9]*[a-zA-Z0-9])?)?$";
pub const DURATION: &str = r"^([0-9]+(\.[0-9]+)? ?(ms|s|m|h))+$";
pub const QUANTITY: &str = r"^[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?$";
pub const THRESHOLD: &str =
    r"^(100%|[0-9]{1,2}(\.[0-9]+)?%|[0-9]+(\.[0-9]+)?(m|k|[MGTPE]|[KMGTPE]i)?)$";
/// A field of the kubelet's section, or a key of one of its maps.
pub const KUBELET_SETTING: &str = concat!(
    "^(cpuManagerPolicy|reservedSystemCPUs|memoryManagerPolicy|reservedMemory|topologyManagerPolicy|hairpinMode",
    "|maxPods|nodeStatusUpdateFrequency|httpCheckFrequency|syncFrequency|fileCheckFrequency|staticPodPath",
    "|staticPodURL|protectKernelDefaults|serverTLSBootstrap|rotateCertificates|enableServer|address|cgroupDriver",
    "|configMapAndSecretChangeDetectionStrategy|enableProfilingHandler|tlsMinVersion",
    "|(featureGates|cpuManagerPolicyOptions|staticPodURLHeader|systemReserved|kubeReserved",
    r"|evictionHard|evictionSoft|evictionSoftGracePeriod)\.[a-zA-Z0-9][-._a-zA-Z0-9]*)$"
);
pub const API_SERVER_SETTING: &str =
    r"^(featureGates|admissionplugins)\.[a-zA-Z0-9][-_a-zA-Z0-9]*$";
pub const BASE64: &str =
    r"^([a-zA-Z0-9+/]{4})*([a-zA-Z0-9+/]{4}|[a-zA-Z0-9+/]{3}=|[a-zA-Z0-9+/]{2}==)$";
pub const IP_ADDRESS: &str = concat!(
    r"^(((25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])\.){3}(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])",
    r"|([0-9a-fA-F]{0,4}:){2,7}[0-9a-fA-F]{0,4})$"
);
pub const TOML_PATH: &str = concat!(
    r#"^([-_a-zA-Z0-9]+|"[^"'\\\x00-\x1f\x7f]+"|'[^"'\\\x00-\x1f\x7f]+')"#,
    r#"(\.([-_a-zA-Z0-9]+|"[^"'\\\x00-\x1f\x7f]+"|'[^"'\\\x00-\x1f\x7f]+'))*$"#
);

/// The schema of a map's values.
pub fn text(pattern: &str, max_length: u32) -> Value {
    json!({"type": "string", "pattern": pattern, "maxLength": max_length})
}

/// Makes a list's entries unique by one field.
pub fn keyed_by(field: &'static str) -> impl FnMut(&mut schemars::Schema) {
    move |schema| {
        schema.insert("x-kubernetes-list-type".into(), json!("map"));
        schema.insert("x-kubernetes-list-map-keys".into(), json!([field]));
    }
}

pub struct Check {
    pub message: &'static str,
    test: Test,
}

enum Test {
    KeysMatch(&'static str),
    Twins(&'static str, fn(&Value) -> bool),
}

impl Check {
    pub fn rule(&self) -> Rule {
        let cel = match self.test {
            Test::KeysMatch(pattern) => format!("self.all(key, key.matches('{pattern}'))"),
            Test::Twins(cel, _) => cel.into(),
        };
        Rule::new(cel).message(self.message)
    }

    pub fn holds(&self, value: &Value) -> bool {
        match self.test {
            Test::KeysMatch(pattern) => {
                let pattern = Regex::new(pattern).expect("the pattern is a constant");
                value
                    .as_object()
                    .is_none_or(|map| map.keys().all(|key| pattern.is_match(key)))
            }
            Test::Twins(_, holds) => holds(value),
        }
    }
}

macro_rules! checks {
    ($($name:ident: $message:literal, $test:expr;)*) => {
        $(pub const $name: Check = Check { message: $message, test: $test };)*
        pub const CHECKS: &[Check] = &[$($name),*];
    };
}

fn has(object: &Value, field: &str) -> bool {
    !object[field].is_null()
}

fn is_absent(object: &Value) -> bool {
    object["state"] == "absent" || object["state"] == "Absent"
}

fn named(object: &Value, names: &[&str]) -> bool {
    names.iter().any(|name| object["name"] == *name)
}

checks! {
    LABEL_KEYS: "each key must be a label's name",
        Test::KeysMatch("^([a-z0-9][-.a-z0-9]*/)?[a-zA-Z0-9]([-._a-zA-Z0-9]*[a-zA-Z0-9])?$");
    SYSCTL_KEYS: "each key must be a sysctl's name, such as net.ipv4.ip_forward",
        Test::KeysMatch("^[a-z][a-z0-9_]*([./][-_:@a-zA-Z0-9]+)+$");
    WORD_KEYS: "each key must be letters, digits, dashes and underscores",
        Test::KeysMatch("^[a-zA-Z0-9][-_a-zA-Z0-9]*$");
    SIGNAL_KEYS: "each key must be an eviction signal, such as memory.available or nodefs.inodesFree",
        Test::KeysMatch("^((memory|pid)[.]available|(nodefs|imagefs|containerfs)[.](available|inodesFree))$");
    USER_HAS_GROUP: "give group, unless the user is absent", Test::Twins(
        "has(self.group) || has(self.state) && self.state in ['absent', 'Absent']",
        |user| has(user, "group") || is_absent(user),
    );
    ROOT_STAYS: "root cannot be removed", Test::Twins(
        "self.username != 'root' || !(has(self.state) && self.state in ['absent', 'Absent'])",
        |user| user["username"] != "root" || !is_absent(user),
    );
    MIRROR_HAS_HOST: "give host, unless the mirrors are absent", Test::Twins(
        "has(self.host) || has(self.state) && self.state in ['absent', 'Absent']",
        |registry| has(registry, "host") || is_absent(registry),
    );
    OIDC_HAS_PROVIDER: "give issuerurl and clientid, unless the login is absent", Test::Twins(
        "has(self.issuerurl) && has(self.clientid) || has(self.state) && self.state in ['absent', 'Absent']",
        |oidc| has(oidc, "issuerurl") && has(oidc, "clientid") || is_absent(oidc),
    );
    VALUE_OR_ARGUMENTS: "arguments are for GRUB_CMDLINE_LINUX, without value or exist: false", Test::Twins(
        "!has(self.arguments) || self.param == 'GRUB_CMDLINE_LINUX' && self.value == '' && self.exist",
        |variable| !has(variable, "arguments")
            || variable["param"] == "GRUB_CMDLINE_LINUX"
                && (!has(variable, "value") || variable["value"] == "")
                && variable["exist"] != false,
    );
    ONE_CONTENT: "give content or contentFrom, not both", Test::Twins(
        "!(has(self.content) && has(self.contentFrom))",
        |file| !(has(file, "content") && has(file, "contentFrom")),
    );
    EMPTY_DIRECTORY: "a directory has no content", Test::Twins(
        "self.type != 'directory' || !(has(self.contentFrom) || has(self.content) && self.content != '')",
        |file| file["type"] != "directory" || !(has(file, "contentFrom") || has(file, "content") && file["content"] != ""),
    );
    ONE_CERTIFICATE: "give either url or content", Test::Twins(
        "!self.exist || has(self.url) != has(self.content)",
        |certificate| certificate["exist"] == false || has(certificate, "url") != has(certificate, "content"),
    );
    ONE_LICENSE: "give license or licenseFrom, not both", Test::Twins(
        "!(has(self.license) && has(self.licenseFrom))",
        |registry| !(has(registry, "license") && has(registry, "licenseFrom")),
    );
    ONE_ENCRYPTION: "give either config or configFrom", Test::Twins(
        "has(self.config) != has(self.configFrom)",
        |encryption| has(encryption, "config") != has(encryption, "configFrom"),
    );
    BLACKLISTED_STAYS_OUT: "a blacklisted module cannot have autoload", Test::Twins(
        "!(has(self.blacklist) && self.blacklist && has(self.autoload) && self.autoload)",
        |module| !(module["blacklist"] == true && module["autoload"] == true),
    );
    NODE_KEEPS_RUNNING: "the kubelet and containerd cannot be stopped or disabled", Test::Twins(
        "!(self.name in ['kubelet', 'kubelet.service', 'containerd', 'containerd.service']) \
         || (!has(self.active) || self.active) && (!has(self.enabled) || self.enabled)",
        |unit| !named(unit, &["kubelet", "kubelet.service", "containerd", "containerd.service"])
            || unit["active"] != false && unit["enabled"] != false,
    );
    NODE_KEEPS_PACKAGES: "the kubelet cannot be removed", Test::Twins(
        "self.name != 'kubelet' || self.state in ['present', 'Present']",
        |package| package["name"] != "kubelet" || package["state"] != "absent" && package["state"] != "Absent",
    );
}
