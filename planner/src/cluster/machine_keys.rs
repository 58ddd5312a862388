//! The encryption keys with which a new control plane machine would start its API server.

use base64::{Engine, engine::general_purpose::STANDARD};
use refit_crds::node::Fingerprints;
use serde_json::Value;

use crate::encryption::Keyring;

const FLAG: &str = "encryption-provider-config";

#[derive(Clone, Debug, Default, PartialEq)]
pub enum MachineKeys {
    /// They come from somewhere that Refit cannot read, such as the image or a command.
    #[default]
    Unknown,
    /// In a Secret that has not been read yet.
    InSecret {
        name: String,
        key: String,
        is_base64: bool,
    },
    /// Empty if the API server is given none.
    Known(Fingerprints),
}

fn entries(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl MachineKeys {
    /// From a KubeadmControlPlane's `kubeadmConfigSpec`.
    pub fn of(config: &Value) -> Self {
        let server = &config["clusterConfiguration"]["apiServer"];
        // A list in v1beta2, and a map before.
        let listed = entries(&server["extraArgs"])
            .filter(|flag| flag["name"] == FLAG)
            .last();
        let flag = listed.map_or(&server["extraArgs"][FLAG], |flag| &flag["value"]);
        let Some(path) = flag.as_str() else {
            return match config {
                Value::Null => Self::Unknown,
                _ => Self::Known(Fingerprints::new()),
            };
        };
        let on_host = |volume: &Value| {
            let rest = path.strip_prefix(volume["mountPath"].as_str()?)?;
            Some(format!("{}{rest}", volume["hostPath"].as_str()?))
        };
        let mounted = entries(&server["extraVolumes"]).find_map(on_host);
        let path = mounted.as_deref().unwrap_or(path);
        let Some(file) = entries(&config["files"]).find(|file| file["path"] == path) else {
            return Self::Unknown;
        };
        let is_base64 = file["encoding"] == "base64";
        let secret = &file["contentFrom"]["secret"];
        match (secret["name"].as_str(), secret["key"].as_str()) {
            (Some(name), Some(key)) => Self::InSecret {
                name: name.into(),
                key: key.into(),
                is_base64,
            },
            _ => Self::from_file(
                file["content"].as_str().unwrap_or_default().as_bytes(),
                is_base64,
            ),
        }
    }

    pub fn from_file(content: &[u8], is_base64: bool) -> Self {
        let keyring = if is_base64 {
            let decoded = STANDARD.decode(content.trim_ascii());
            Keyring::parse(&decoded.unwrap_or_default())
        } else {
            Keyring::parse(content)
        };
        keyring.map_or(Self::Unknown, |keyring| Self::Known(keyring.fingerprints()))
    }

    pub fn known(&self) -> Option<&Fingerprints> {
        match self {
            Self::Known(keys) => Some(keys),
            Self::Unknown | Self::InSecret { .. } => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::encryption::tests::configuration;

    #[test]
    fn the_file_is_found_through_the_flag_and_its_volume() {
        let content = configuration(&[("secrets", &["a"])]);
        let keys = MachineKeys::from_file(content.as_bytes(), false);
        assert_eq!(keys.known().unwrap()["secrets"].len(), 1);
        let with = |flags: Value, file: Value| {
            let volumes = json!([{"hostPath": "/etc/keys", "mountPath": "/keys"}]);
            let server = json!({"extraArgs": flags, "extraVolumes": volumes});
            MachineKeys::of(
                &json!({"clusterConfiguration": {"apiServer": server}, "files": [file]}),
            )
        };
        let (list, map) = (
            json!([{"name": FLAG, "value": "/keys/a"}]),
            json!({FLAG: "/keys/a"}),
        );
        let encoded = STANDARD.encode(&content);
        let path = "/etc/keys/a";
        assert_eq!(
            with(list.clone(), json!({"path": path, "content": content})),
            keys
        );
        assert_eq!(
            with(
                map,
                json!({"path": path, "content": encoded, "encoding": "base64"})
            ),
            keys
        );
        let secret = json!({"path": path, "contentFrom": {"secret": {"name": "s", "key": "k"}}});
        assert!(matches!(
            with(list.clone(), secret),
            MachineKeys::InSecret { .. }
        ));
        assert_eq!(with(list, json!({"path": "/other"})), MachineKeys::Unknown);
        assert_eq!(
            with(json!([]), json!({})),
            MachineKeys::Known(Fingerprints::new())
        );
    }
}
