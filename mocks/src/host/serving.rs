//! What a node serves: containerd's CRI over gRPC, the kubelet's secure port, and the API server's stored Secrets.

use std::collections::{BTreeMap, BTreeSet};

use refit_agent::host::Output;
use serde_json::Value;

use super::{Machine, fail, say, sha256};

const RUNTIME_SERVICE: &str = "http://localhost/runtime.v1.RuntimeService/";
const ADMIN: &str = "--kubeconfig=/etc/kubernetes/admin.conf";

#[derive(Clone, Default)]
pub struct State {
    /// The ids of the sandboxes that were started through the CRI.
    pub sandboxes: BTreeSet<String>,
    /// By Secret, the key that it is stored with.
    pub secrets: BTreeMap<String, Value>,
}

pub fn tool(
    machine: &mut Machine,
    program: &str,
    arguments: &[&str],
    input: &str,
) -> Option<Output> {
    Some(match (program, arguments) {
        ("curl", [options @ .., "--url", url]) if url.starts_with(RUNTIME_SERVICE) => {
            grpc(machine, options, &url[RUNTIME_SERVICE.len()..], input)?
        }
        ("curl", [options @ .., "--url", url]) if url.ends_with(":10250/healthz") => {
            kubelet_server(machine, options)
        }
        ("ss", ["-Hltn", "sport", "=", ":10250"]) => match kubelet_address(machine) {
            Some(address) => say(format!("LISTEN 0      4096   {address}:10250 *:*\n")),
            None => say(""),
        },
        ("kubectl", [ADMIN, ..]) if !machine.is_healthy("kube-apiserver") => {
            fail(1, "The connection to the server was refused")
        }
        (
            "kubectl",
            [
                ADMIN,
                "api-resources",
                "--verbs=list,patch",
                "--output=name",
                "--api-group=",
            ],
        ) => say("configmaps\nsecrets\n"),
        ("kubectl", [ADMIN, "annotate", "secrets", "--all", "--all-namespaces", _]) => {
            patch_secrets(machine)
        }
        _ => return None,
    })
}

/// The content of a field of a protobuf message whose fields are all shorter than 128 bytes.
fn field(mut message: &[u8], number: u8) -> Option<&[u8]> {
    while let [tag, length, rest @ ..] = message {
        let (content, next) = match tag & 7 {
            0 => (std::slice::from_ref(length), rest),
            _ => rest.split_at_checked((*length).into())?,
        };
        if tag >> 3 == number {
            return Some(content);
        }
        message = next;
    }
    None
}

/// In a pipe, a character stands for a byte.
fn grpc(machine: &mut Machine, options: &[&str], method: &str, input: &str) -> Option<Output> {
    let needed = [
        "--http2-prior-knowledge",
        "--include",
        "content-type:application/grpc",
        "@-",
    ];
    needed.iter().all(|it| options.contains(it)).then_some(())?;
    if !machine.is_healthy("containerd") {
        return Some(fail(7, "curl: (7) Failed to connect to localhost port 80"));
    }
    let frame: Vec<u8> = input.chars().map(|byte| byte as u8).collect();
    let request = frame.get(5..)?;
    let outcome = match method {
        "RunPodSandbox" => run_sandbox(machine, field(request, 1)?),
        "RemovePodSandbox" => {
            let id = String::from_utf8_lossy(field(request, 1)?);
            machine.serving.sandboxes.remove(&*id);
            Ok(String::new())
        }
        "Status" => Ok(status(machine)),
        _ => return None,
    };
    let head = "HTTP/2 200 \r\ncontent-type: application/grpc\r\n";
    Some(say(match outcome {
        Ok(reply) => {
            let length = reply.len() as u8 as char;
            format!("{head}\r\n\0\0\0\0{length}{reply}grpc-status: 0\r\ngrpc-message: \r\n")
        }
        Err(cause) => format!("{head}grpc-status: 2\r\ngrpc-message: {cause}\r\n\r\n"),
    }))
}

fn embedded(number: u8, content: &str) -> String {
    let (tag, length) = (number << 3 | 2, content.len() as u8);
    format!("{}{}{content}", tag as char, length as char)
}

fn has_network(machine: &Machine) -> bool {
    let configs = machine.files.texts("/etc/cni/net.d", ".conflist");
    configs
        .iter()
        .any(|it| serde_json::from_str::<Value>(it).is_ok())
}

fn status(machine: &Machine) -> String {
    let condition = |name, holds| {
        let status = if holds { "\x10\x01" } else { "" };
        embedded(1, &(embedded(1, name) + status))
    };
    let conditions =
        condition("RuntimeReady", true) + &condition("NetworkReady", has_network(machine));
    embedded(1, &conditions)
}

fn run_sandbox(machine: &mut Machine, config: &[u8]) -> Result<String, String> {
    let text = |path| machine.files.text(path).unwrap_or_default();
    let metadata = field(config, 1).ok_or("sandbox config must include metadata")?;
    let runtime = text("/etc/containerd/config.toml");
    let mut missing = machine.faults.missing_images.iter();
    if let Some(image) = missing.find(|image| runtime.contains(*image)) {
        return Err(format!(
            "failed to get sandbox image \"{image}\": not found"
        ));
    }
    let linux = field(config, 8).unwrap_or_default();
    let network = [2, 1, 1].into_iter().try_fold(linux, field);
    if !matches!(network, Some([2])) && !has_network(machine) {
        return Err("failed to setup network for sandbox: cni plugin not initialized".into());
    }
    let in_slice = field(linux, 1).is_some_and(|parent| parent.ends_with(b".slice"));
    if runtime.contains("SystemdCgroup = true") && !in_slice {
        return Err(
            "runc create failed: expected cgroupsPath to be of format \"slice:prefix:name\"".into(),
        );
    }
    if text("/proc/sys/user/max_ipc_namespaces").trim() == "0" {
        return Err(
            "runc create failed: failed to unshare remaining namespaces: No space left on device"
                .into(),
        );
    }
    let id = sha256(metadata);
    machine.serving.sandboxes.insert(id.clone());
    Ok(embedded(1, &id))
}

fn kubelet_config(machine: &Machine) -> Value {
    let running = machine.files.text("/run/kubelet/configz");
    serde_json::from_str(&running.unwrap_or_default()).unwrap_or_default()
}

fn kubelet_address(machine: &Machine) -> Option<String> {
    let config = kubelet_config(machine);
    let address = config["address"].as_str().filter(|it| *it != "0.0.0.0");
    let listens = machine.is_healthy("kubelet") && config["enableServer"] != false;
    listens.then(|| address.unwrap_or("*").into())
}

fn kubelet_server(machine: &Machine, options: &[&str]) -> Output {
    let lacks_certificate = kubelet_config(machine)["serverTLSBootstrap"] == true
        && !machine.faults.approves_serving_certificates;
    if kubelet_address(machine).is_none() {
        fail(7, "curl: (7) Failed to connect")
    } else if lacks_certificate {
        fail(
            35,
            "curl: (35) TLS connect error: tlsv1 alert internal error",
        )
    } else if !options.contains(&"--insecure") {
        fail(60, "curl: (60) SSL certificate problem")
    } else if options.contains(&"--fail") {
        fail(22, "curl: (22) The requested URL returned error: 401")
    } else {
        say("Unauthorized")
    }
}

/// The keys for Secrets that the running API server read when it started. The first writes, and null is no key.
pub fn loaded_keys(machine: &Machine) -> Vec<Value> {
    let text = machine
        .pods
        .get("kube-apiserver")
        .and_then(|pod| pod.encryption.as_ref());
    let config: Value = text
        .and_then(|text| serde_saphyr::from_str(text).ok())
        .unwrap_or_default();
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let rules = list(&config["resources"]);
    let for_secrets = |rule: &&Value| list(&rule["resources"]).contains(&"secrets".into());
    let Some(rule) = rules.iter().find(for_secrets) else {
        return vec![Value::Null];
    };
    let keys = |provider: &Value| match provider.get("aescbc") {
        Some(settings) => list(&settings["keys"]),
        None => vec![Value::Null],
    };
    list(&rule["providers"]).iter().flat_map(keys).collect()
}

pub fn can_read_secrets(machine: &Machine) -> bool {
    let keys = loaded_keys(machine);
    machine
        .serving
        .secrets
        .values()
        .all(|key| keys.contains(key))
}

/// A write stores an object with the first key, even if it changes nothing.
fn patch_secrets(machine: &mut Machine) -> Output {
    if !can_read_secrets(machine) || machine.is_fatal("kubectl", "") {
        return fail(
            1,
            "Error from server (InternalError): Internal error occurred",
        );
    }
    let first = loaded_keys(machine).remove(0);
    for key in machine.serving.secrets.values_mut() {
        key.clone_from(&first);
    }
    say("")
}
