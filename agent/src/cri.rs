//! The few calls to the container runtime that the trial needs.
//!
//! Not every host has crictl, and each has curl, which speaks HTTP/2. So the gRPC messages are put together here.
//! The numbers are those of the fields in the `runtime.v1` API.

use base64::{Engine, engine::general_purpose::STANDARD};

use crate::{
    host::{Host, Output},
    problem::{At, Result, failed},
    shell::command,
};

const SOCKET: &str = "/run/containerd/containerd.sock";
/// `NamespaceOption` with `network: NODE`.
const HOST_NETWORK: [u8; 2] = [1 << 3, 2];
/// A `RuntimeCondition` of this type whose status is true.
const NETWORK_READY: &str = "NetworkReady\x10\x01";

/// A field that holds text or another message.
fn field(number: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    let (mut bytes, mut length) = (vec![number << 3 | 2], content.len());
    while length > 0x7f {
        bytes.push(length as u8 | 0x80);
        length >>= 7;
    }
    bytes.push(length as u8);
    bytes.extend(content);
    bytes
}

/// A script that prints the reply's headers, its message and its trailers.
fn call(method: &str, message: &[u8]) -> String {
    let length = (message.len() as u32).to_be_bytes();
    let frame = STANDARD.encode([&[0], &length[..], message].concat());
    let url = format!("http://localhost/runtime.v1.RuntimeService/{method}");
    let options = "curl --silent --show-error --include --http2-prior-knowledge --noproxy * --max-time 120 \
                   --header content-type:application/grpc --header te:trailers --data-binary @-";
    let mut curl: Vec<_> = options.split(' ').collect();
    curl.extend(["--unix-socket", SOCKET, "--url", &url]);
    format!("echo {frame} | base64 -d | {}", command(&curl))
}

/// The whole reply, if the call succeeded.
fn reply(output: Output) -> Result<String> {
    let trailer = |name: &str| {
        let (_, rest) = output.stdout.split_once(&format!("{name}: "))?;
        rest.lines().next().map(str::trim)
    };
    match (trailer("grpc-status"), trailer("grpc-message")) {
        (Some("0"), _) => Ok(output.stdout),
        (_, Some(message)) => failed(message),
        _ => failed(format!(
            "containerd did not answer: {}",
            output.stderr.trim()
        )),
    }
}

/// Starts a pod's sandbox, which pulls and runs the pause image, and removes it again.
///
/// It is on the host's network, since a network plugin serves only pods that the API server knows. If the agent dies
/// in between, the kubelet removes the sandbox as it does any that it does not know.
pub async fn try_sandbox(host: &dyn Host) -> Result {
    let uid = format!("refit-trial-{}", host.now().as_millisecond());
    let metadata = [
        field(1, "refit-trial"),
        field(2, uid),
        field(3, "refit-system"),
    ];
    // Either cgroup driver takes this parent.
    let linux = [field(1, "/system.slice"), field(2, field(1, HOST_NETWORK))];
    // With no name server, containerd would want the host's resolv.conf.
    let dns = field(1, "127.0.0.1");
    let config = [
        field(1, metadata.concat()),
        field(4, dns),
        field(8, linux.concat()),
    ];
    let run = call("RunPodSandbox", &field(1, config.concat()));
    let started = reply(host.execute(&run).await.at("curl")?)?;

    // The id is the message's only field: its number, its length, and 64 digits.
    let Some(id) = started
        .split_once("\x0a\x40")
        .and_then(|(_, rest)| rest.get(..64))
    else {
        return failed("containerd did not name the sandbox");
    };
    let remove = call("RemovePodSandbox", &field(1, id));
    reply(host.execute(&remove).await.at("curl")?).map(drop)
}

/// Whether the runtime has what it needs to give a pod its own address.
pub async fn has_pod_network(host: &dyn Host) -> Result<bool> {
    let output = host.query(&["sh", "-c", &call("Status", &[])]).await;
    Ok(reply(output.at("sh")?)?.contains(NETWORK_READY))
}
