//! kubeadm's control plane pods.

use serde_json::Value;

use crate::{
    host::Host,
    problem::{At, Result, failed},
    shell,
};

pub const API_SERVER: &str = "kube-apiserver";
/// In the order in which they are restarted.
pub const CONTROL_PLANE: [&str; 4] = [
    "etcd",
    API_SERVER,
    "kube-controller-manager",
    "kube-scheduler",
];
pub const FOLDER: &str = "/etc/kubernetes/manifests";

pub fn path(name: &str) -> String {
    format!("{FOLDER}/{name}.yaml")
}

/// Reads YAML whose text must stay out of the error.
pub fn parse_yaml(content: &[u8], subject: &str) -> Result<Value> {
    let options = serde_saphyr::options! { with_snippet: false, strict_booleans: true };
    match serde_json::from_slice(content)
        .or_else(|_| serde_saphyr::from_slice_with_options(content, options))
    {
        Ok(object @ Value::Object(_)) => Ok(object),
        _ => failed(format!("{subject} is not a YAML object")),
    }
}

/// The fields that the agent edits are known to have the right types.
pub fn parse(content: &[u8], name: &str) -> Result<Value> {
    let manifest = parse_yaml(content, &path(name))?;
    let typed = serde_json::from_value::<k8s_openapi::api::core::v1::PodTemplateSpec>(
        without_quantities(&manifest),
    );
    match typed.is_ok() && manifest["spec"]["containers"][0]["command"].is_array() {
        true => Ok(manifest),
        false => failed(format!(
            "{} is not a pod that kubeadm would write",
            path(name)
        )),
    }
}

/// The typed form takes a quantity only as text, and the kubelet also as a number.
fn without_quantities(manifest: &Value) -> Value {
    let mut manifest = manifest.clone();
    for kind in ["requests", "limits"] {
        if let Some(Value::Object(amounts)) =
            manifest.pointer_mut(&format!("/spec/containers/0/resources/{kind}"))
        {
            amounts.clear();
        }
    }
    manifest
}

pub async fn read(host: &dyn Host, name: &str) -> Result<Option<Value>> {
    host.read(&path(name))
        .await
        .at(&path(name))?
        .map(|content| parse(&content, name))
        .transpose()
}

pub fn render(manifest: &Value) -> Result<String> {
    serde_saphyr::to_string(manifest).or_else(|error| failed(error.to_string()))
}

/// A script that asks the pod, on this host, what the kubelet's own probe asks.
pub fn probe(manifest: &Value) -> Result<String> {
    let container = &manifest["spec"]["containers"][0];
    let mut probes = ["readinessProbe", "livenessProbe"]
        .iter()
        .map(|probe| &container[probe]["httpGet"]);
    let Some(get) = probes.find(|get| get.is_object()) else {
        return failed(format!(
            "the static pod {} has no HTTP probe",
            manifest["metadata"]["name"]
        ));
    };
    let named = container["ports"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|port| port["name"] == get["port"]);
    let port = named.map_or(&get["port"], |port| &port["containerPort"]);
    let host = get["host"].as_str().unwrap_or("127.0.0.1");
    let host = if host.contains(':') {
        format!("[{host}]")
    } else {
        host.into()
    };
    let scheme = if get["scheme"] == "HTTPS" {
        "https"
    } else {
        "http"
    };
    Ok(ask(&format!(
        "{scheme}://{host}:{port}{}",
        get["path"].as_str().unwrap_or("/")
    )))
}

/// As the kubelet's probes do, it sends nothing secret and checks no certificate.
pub fn ask(url: &str) -> String {
    let options = [
        "--fail",
        "--silent",
        "--show-error",
        "--insecure",
        "--globoff",
        "--noproxy",
        "*",
        "--max-time",
        "10",
    ];
    shell::command(&[&["curl"], &options[..], &["--url", url]].concat())
}

/// The ids of the processes of that name.
pub async fn processes(host: &dyn Host, name: &str) -> Result<Vec<String>> {
    // The kernel keeps 15 characters of a name.
    let output = host
        .query(&["pgrep", "-x", name.get(..15).unwrap_or(name)])
        .await
        .at("pgrep")?;
    match output.code {
        0 | 1 => Ok(output.stdout.lines().map(Into::into).collect()),
        _ => failed(format!(
            "cannot look for the process of {name}: {}",
            output.stderr.trim()
        )),
    }
}
