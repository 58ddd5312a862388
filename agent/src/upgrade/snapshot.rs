//! A snapshot of the node's etcd member, as `etcdctl snapshot save` writes it.
//!
//! Hosts have no etcdctl, so it comes through etcd's HTTP gateway: a line of JSON for each piece of the database, and
//! a last one for its SHA-256.

use refit_crds::version::Version;
use serde_json::Value;

use crate::{
    host::{Host, STATE_FOLDER},
    install::run,
    problem::{At, Result, check, failed},
    shell::{command, quote},
};

const PREFIX: &str = "etcd-before-";

fn name(version: &Version) -> String {
    format!("{PREFIX}{version}.db")
}

/// A script that writes the snapshot to `path`. `pki` is kubeadm's folder of etcd's certificates.
pub fn save_script(url: &str, pki: &str, path: &str) -> String {
    let [ca, certificate, key] = ["ca.crt", "healthcheck-client.crt", "healthcheck-client.key"]
        .map(|file| format!("{pki}/{file}"));
    let url = format!("{url}/v3/maintenance/snapshot");
    let options = [
        "curl",
        "--fail",
        "--silent",
        "--show-error",
        "--globoff",
        "--noproxy",
        "*",
        "--max-time",
        "1800",
    ];
    let request = [
        "--cacert",
        &ca,
        "--cert",
        &certificate,
        "--key",
        &key,
        "--data",
        "{}",
        "--url",
        &url,
    ];
    let curl = command(&[&options[..], &request].concat());
    format!(
        r#"{curl} | grep -o '"blob": *"[^"]*' | cut -d '"' -f 4 | base64 -d >{}"#,
        quote(path)
    )
}

/// A script that prints the digest of the database, and then the digest that etcd sent after it.
pub fn digests_script(path: &str) -> String {
    format!(
        "head -c -32 {0} | sha256sum && tail -c 32 {0} | od -An -v -tx1",
        quote(path)
    )
}

/// Whether the output of [`digests_script`] shows a whole snapshot.
pub fn is_whole(digests: &str) -> bool {
    digests
        .split_once('-')
        .is_some_and(|(found, sent)| found.trim() == sent.split_whitespace().collect::<String>())
}

/// The value of the last flag in etcd's manifest that starts so.
pub(super) fn flag<'a>(manifest: &'a Value, start: &str) -> Option<&'a str> {
    let words = manifest["spec"]["containers"][0]["command"].as_array()?;
    let mut words = words.iter().rev();
    words.find_map(|word| word.as_str()?.strip_prefix(start))
}

/// kubeadm mounts it at the path that it has on the host.
pub(super) fn data_folder(manifest: &Value) -> &str {
    flag(manifest, "--data-dir=").unwrap_or("/var/lib/etcd")
}

pub(super) async fn take(host: &dyn Host, manifest: &Value, version: &Version) -> Result {
    let flag = |start| flag(manifest, start);
    let url = flag("--listen-client-urls=").and_then(|urls| urls.split(',').next());
    let (Some(url), Some((pki, _))) = (
        url,
        flag("--trusted-ca-file=").and_then(|path| path.rsplit_once('/')),
    ) else {
        return failed("etcd's manifest lacks --listen-client-urls or --trusted-ca-file");
    };
    let (partial, purpose) = (
        format!("{STATE_FOLDER}/etcd.partial"),
        "take a snapshot of etcd",
    );
    // A pipe ends as its last program does, so only the digest tells whether curl got everything.
    let saved = host
        .execute(&save_script(url, pki, &partial))
        .await
        .at(purpose)?;
    let digests = check(
        host.execute(&digests_script(&partial)).await.at(purpose)?,
        purpose,
    );
    if !digests.is_ok_and(|digests| is_whole(&digests)) {
        host.remove(&partial).await.at(&partial)?;
        return failed(format!(
            "the snapshot of etcd is not whole. {}",
            saved.stderr.trim()
        ));
    }
    let path = format!("{STATE_FOLDER}/{}", name(version));
    run(
        host,
        purpose,
        &[
            &["chmod", "0600", &partial],
            &["sync", &partial],
            &["mv", "-f", &partial, &path],
        ],
    )
    .await?;
    Ok(())
}

pub(super) async fn keep_only(host: &dyn Host, version: &Version) -> Result {
    for other in host.list(STATE_FOLDER).await.at(STATE_FOLDER)? {
        if other.starts_with(PREFIX) && other != name(version) {
            host.remove(&format!("{STATE_FOLDER}/{other}"))
                .await
                .at(&other)?;
        }
    }
    Ok(())
}
