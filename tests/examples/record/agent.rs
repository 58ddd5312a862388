//! The agent's journal and state folder, on fake hosts.

use std::{collections::BTreeSet, path::Path, time::Duration};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use refit_agent::{
    apply::{self, Wanted},
    engine::{self, Order, Outcome},
    host::STATE_FOLDER,
    upgrade,
};
use refit_crds::{
    manifests::Manifest,
    node::{Disruption, upgrade::Order as UpgradeOrder},
};
use refit_mocks::host::{FakeHost, Family, Node, Package, Process};
use refit_tests::stored::{self, HostFile, HostState, stock_host};
use serde_json::{Value, json};

pub async fn record(folder: &Path) -> Result<()> {
    stored::write(folder, "journals", &journals().await?)?;
    stored::write(folder, "hosts", &hosts().await?)
}

fn load(spec: &Value) -> Result<Wanted> {
    let metadata = json!({"name": "sample"});
    let object = json!({"apiVersion": "node.shturval.tech/v1beta2", "kind": "NodeConfigItem", "metadata": metadata, "spec": spec});
    apply::load(
        &[Manifest {
            source: "sample".into(),
            object,
        }],
        &Default::default(),
    )
}

/// One agent's life, with every disruption granted.
async fn live(process: &Process, wanted: &Wanted) {
    let granted = Some(Disruption::Reboot);
    let order = Order {
        config: &wanted.config,
        revision: &wanted.revision,
        granted,
        retries: false,
    };
    let life = async {
        if engine::converge(process, &order, &|_| ()).await.outcome == Outcome::RebootDue {
            engine::reboot(process)
                .await
                .expect("the fake host reboots");
        }
    };
    process.run(life).await;
}

fn journal(host: &FakeHost) -> Option<Value> {
    serde_json::from_str(&host.read(&format!("{STATE_FOLDER}/journal.json"))?).ok()
}

/// The paths of all fields, and of the names of enum variants.
fn shape(value: &Value, path: &str, paths: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, value)| shape(value, &format!("{path}.{key}"), paths)),
        Value::Array(items) => items.iter().for_each(|item| shape(item, path, paths)),
        Value::String(name) if name.chars().all(char::is_alphabetic) => {
            paths.insert(format!("{path}={name}"));
        }
        other => drop(paths.insert(format!("{path} {}", other.is_null()))),
    }
}

/// Of the journals that an agent leaves when it is killed at each point, those that show something new.
async fn journals() -> Result<Vec<Value>> {
    let wanted = load(&json!({
        "repositories": [{"name": "corp", "address": "https://repo.example.com", "gpgcheck": false}],
        "packages": [{"name": "chrony", "precommands": ["true"], "postcommands": ["true"]}],
        "kernelmodules": [{"name": "zram", "blacklist": true}],
        "ntp": {"servers": ["time.example.com"]},
        "runtimecfg": {"registries": [{"name": "docker.io", "host": "mirror.example.com"}]},
        "kubelet": {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"},
        "kubeapi": {"audit": {"policy": BASE64_STANDARD.encode("kind: Policy")}},
        "kubecerts": {},
        "kernelarguments": [{"param": "GRUB_CMDLINE_LINUX", "value": "hugepages=4"}],
    }))?;
    let image = FakeHost::control_plane(Family::Debian);
    image.publish(Package {
        origin: "https://repo.example.com".into(),
        ..Package::default()
    });
    image.advance(Duration::from_secs(40 * 86_400));
    let mut all = Vec::new();
    for point in 0.. {
        let host = image.duplicate();
        let process = host.process_killed_after(point);
        live(&process, &wanted).await;
        all.extend(journal(&host));
        if !process.was_killed() {
            live(&host.process(), &wanted).await;
            all.extend(journal(&host));
            break;
        }
    }
    image.set_faults(|faults| {
        faults
            .fatal_settings
            .push(("kubelet".into(), "static".into()))
    });
    live(&image.process(), &wanted).await;
    all.extend(journal(&image));

    let mut seen = BTreeSet::new();
    all.retain(|journal| {
        let known = seen.len();
        shape(journal, "", &mut seen);
        seen.len() > known
    });
    Ok(all)
}

async fn hosts() -> Result<Vec<HostState>> {
    let item = json!({
        "files": [{"path": "/opt/app/conf", "content": "one\n"}],
        "kubelet": {"maxPods": 150},
        "kernelarguments": [{"param": "GRUB_CMDLINE_LINUX", "value": "hugepages=4"}],
    });
    let wanted = load(&item)?;
    let state = |moment: &str, host: &FakeHost| {
        let stock = stock_host().tree();
        let on_disk = |path: &str| {
            !["/proc/", "/sys/", "/run/"]
                .iter()
                .any(|folder| path.starts_with(folder))
        };
        let changed = host
            .tree()
            .into_iter()
            .filter(|(path, entry)| on_disk(path) && stock.get(path) != Some(entry));
        let files = changed.filter_map(|(path, (node, attributes))| match node {
            Node::File(bytes) => Some((
                path,
                HostFile {
                    mode: attributes.mode,
                    content: String::from_utf8(bytes).ok()?,
                },
            )),
            Node::Folder | Node::Link(_) => None,
        });
        HostState {
            moment: moment.into(),
            item: item.clone(),
            files: files.collect(),
        }
    };

    let mut guarded = None;
    for point in 0..200 {
        let host = stock_host();
        live(&host.process_killed_after(point), &wanted).await;
        let is_restarting = |journal: Value| {
            journal["guards"]["Kubelet"].is_object() && journal["running"].is_object()
        };
        if journal(&host).is_some_and(is_restarting) {
            guarded = Some(host);
            break;
        }
    }

    let settled = stock_host();
    for _ in 0..2 {
        live(&settled.process(), &wanted).await;
    }
    settled.serve_version("v1.34.3");
    let order = UpgradeOrder::new("v1.34.3".parse()?, FakeHost::source_of("v1.34.3"), false);
    let mut upgrading = None;
    for point in 0..200 {
        let host = settled.duplicate();
        let process = host.process_killed_after(point);
        process
            .run(upgrade::advance(
                &process,
                &order,
                &wanted.config,
                true,
                &|_| (),
            ))
            .await;
        if host
            .read(&format!("{STATE_FOLDER}/upgrade/kubeadm-done"))
            .is_some()
        {
            upgrading = Some(host);
            break;
        }
    }
    Ok(vec![
        state(
            "mid-change",
            &guarded.context("the kubelet was never guarded")?,
        ),
        state("at-rest", &settled),
        state("mid-upgrade", &upgrading.context("kubeadm never ran")?),
    ])
}
