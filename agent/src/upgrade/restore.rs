//! `refit-agent restore-etcd`: gives this node's etcd member the data of a snapshot.
//!
//! The new data is made beside the old, and nothing stops until it is whole. The old data is kept.

use std::time::Duration;

use serde_json::Value;

use super::{room, snapshot};
use crate::{
    engine::Progress,
    host::{Attributes, Host, SEARCH_PATH, STATE_FOLDER},
    install::run,
    problem::{At, Result, check, failed},
    static_pod::{self, CONTROL_PLANE},
};

/// The control plane's manifests are here while it is stopped.
const PARKED: &str = "/var/lib/refit-agent/restore";
/// Clients have seen later revisions than the snapshot's. Past them, and compacted, etcd makes each list anew.
const REVISION_BUMP: &str = "--bump-revision=1000000000";
const STOP_PATIENCE: Duration = Duration::from_secs(300);

pub struct Request {
    /// An absolute path.
    pub snapshot: String,
    /// NAME=PEER_URL of every member that gets this snapshot.
    pub members: Vec<String>,
}

/// A run that was interrupted can be repeated. Returns where the old data is.
pub async fn restore(host: &dyn Host, request: &Request, tell: Progress<'_>) -> Result<String> {
    let _lock = host.lock().await.at(STATE_FOLDER)?;
    let manifest = etcd_manifest(host).await?;
    let data = snapshot::data_folder(&manifest);
    let fresh = format!("{data}/refit-restored");
    let unpack = unpack_command(host, request, &manifest, &fresh).await?;

    tell("unpack the snapshot");
    run(host, "clear an earlier attempt", &[&["rm", "-rf", &fresh]]).await?;
    let size = room::size_in_kib(host, &request.snapshot).await?;
    room::expect(host, &[(data, size)], "the restored data").await?;
    let unpack: Vec<_> = unpack.iter().map(String::as_str).collect();
    run(host, "unpack the snapshot", &[&unpack]).await?;

    tell("stop the control plane");
    host.make_folder(PARKED, Attributes::PRIVATE_FOLDER)
        .await
        .at(PARKED)?;
    move_manifests(host, static_pod::FOLDER, PARKED).await?;
    if let Err(problem) = await_stop(host).await {
        move_manifests(host, PARKED, static_pod::FOLDER).await?;
        return Err(problem);
    }

    tell("replace etcd's data");
    let (member, restored) = (format!("{data}/member"), format!("{fresh}/member"));
    let kept = format!("{member}-before-{}", host.now().strftime("%Y%m%d-%H%M%S"));
    if host.inspect(&member).await.at(&member)?.is_some() {
        run(host, "keep the old data", &[&["mv", "-T", &member, &kept]]).await?;
    }
    let swap: [&[&str]; 3] = [
        &["mv", "-T", &restored, &member],
        &["rm", "-rf", &fresh],
        &["sync"],
    ];
    run(host, "put the restored data in place", &swap).await?;

    tell("start the control plane");
    move_manifests(host, PARKED, static_pod::FOLDER).await?;
    let restart: [&[&str]; 2] = [&["rm", "-rf", PARKED], &["systemctl", "restart", "kubelet"]];
    run(host, "restart the kubelet", &restart).await?;
    Ok(kept)
}

async fn etcd_manifest(host: &dyn Host) -> Result<Value> {
    for path in [static_pod::path("etcd"), format!("{PARKED}/etcd.yaml")] {
        if let Some(content) = host.read(&path).await.at(&path)? {
            return static_pod::parse(&content, "etcd");
        }
    }
    failed(format!(
        "this node has no etcd member: there is no {}",
        static_pod::path("etcd")
    ))
}

async fn unpack_command(
    host: &dyn Host,
    request: &Request,
    manifest: &Value,
    into: &str,
) -> Result<Vec<String>> {
    let Request { snapshot, members } = request;
    let flag = |name| snapshot::flag(manifest, name).unwrap_or_default();
    let (name, peer) = (flag("--name="), flag("--initial-advertise-peer-urls="));
    let own = format!("{name}={peer}");
    if !members.contains(&own) {
        return failed(format!("the members must include this node's, {own}"));
    }
    let digests = host.execute(&snapshot::digests_script(snapshot)).await;
    let digests = check(digests.at(snapshot)?, &format!("read {snapshot}"))?;
    if !snapshot::is_whole(&digests) {
        return failed(format!("{snapshot} is not a whole snapshot of etcd"));
    }
    let mut command = etcdutl(host, manifest, snapshot).await?;
    command.extend([
        "snapshot".into(),
        "restore".into(),
        snapshot.clone(),
        format!("--data-dir={into}"),
        format!("--name={name}"),
        format!("--initial-advertise-peer-urls={peer}"),
        format!("--initial-cluster={}", members.join(",")),
        // Members of one snapshot find each other, and none that still has other data.
        format!("--initial-cluster-token=refit-{}", crate::digest(digests)),
        REVISION_BUMP.into(),
        "--mark-compacted".into(),
    ]);
    Ok(command)
}

/// The host's own program if it has one, or else the one in the member's image.
async fn etcdutl(host: &dyn Host, manifest: &Value, snapshot: &str) -> Result<Vec<String>> {
    for path in SEARCH_PATH.split(':').map(|it| format!("{it}/etcdutl")) {
        if host.inspect(&path).await.at(&path)?.is_some() {
            return Ok(vec![path]);
        }
    }
    if snapshot.contains([',', '"']) {
        return failed("ctr cannot mount a path with a comma or a quote; rename the snapshot");
    }
    let mount =
        |path, mode| format!("--mount=type=bind,src={path},dst={path},options=rbind:{mode}");
    let image = manifest["spec"]["containers"][0]["image"].as_str();
    let mut command = Vec::from(["ctr", "--namespace=k8s.io", "run", "--rm"].map(String::from));
    command.extend([
        mount(snapshot::data_folder(manifest), "rw"),
        mount(snapshot, "ro"),
        image.unwrap_or_default().into(),
        format!("refit-restore-{}", host.now().as_second()),
        "etcdutl".into(),
    ]);
    Ok(command)
}

/// By a write and a removal, since the folders may be on two file systems.
async fn move_manifests(host: &dyn Host, from: &str, to: &str) -> Result {
    for name in CONTROL_PLANE {
        let [from, to] = [from, to].map(|folder| format!("{folder}/{name}.yaml"));
        if let Some(content) = host.read(&from).await.at(&from)? {
            host.write(&to, &content, Attributes::PRIVATE_FILE)
                .await
                .at(&to)?;
            host.remove(&from).await.at(&from)?;
        }
    }
    Ok(())
}

async fn await_stop(host: &dyn Host) -> Result {
    let deadline = host.now() + STOP_PATIENCE;
    for name in CONTROL_PLANE {
        while !static_pod::processes(host, name).await?.is_empty() {
            if host.now() >= deadline {
                return failed(format!(
                    "{name} does not stop, so its data was left as it is; does the kubelet run?"
                ));
            }
            host.sleep(Duration::from_secs(2)).await;
        }
    }
    Ok(())
}
