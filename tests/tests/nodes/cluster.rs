//! `refit-agent run` in the guest's own cluster, with the real node controller and the manifests of deploy/node.

use std::{fs, process::Command};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use refit_tests::{
    checkout,
    process::Process,
    qemu::{Image, built, until},
};
use serde_json::{Value, json};

use crate::{
    control_plane::{kubeconfig, kubectl, kubectl_command},
    node::{LIMIT, Node, in_guest, item},
};

pub fn deployed(name: &str) -> Result<String> {
    Ok(fs::read_to_string(
        checkout().join("deploy/node").join(name),
    )?)
}

pub fn apply(node: &Node, manifest: impl ToString) -> Result<()> {
    fs::write(node.folder().join("manifest"), manifest.to_string())?;
    kubectl(node, "apply --server-side --validate=false -f manifest").map(drop)
}

/// The controller runs on this machine, where it is quick.
pub fn start_controller(node: &Node) -> Result<Process> {
    for crd in refit_crds::definitions()
        .iter()
        .filter(|crd| crd.spec.names.kind.starts_with("Node"))
    {
        apply(node, json!(crd))?;
    }
    apply(node, deployed("access.yaml")?)?;
    kubectl(
        node,
        "wait --for=condition=Established --timeout=300s crd --all",
    )?;
    let mut refit = Command::new(built("refit")?);
    refit
        .arg("node-controller")
        .env("KUBECONFIG", kubeconfig(node)?)
        .env("NO_PROXY", "127.0.0.1");
    Process::spawn(&mut refit, &node.folder().join("controller.log"))
}

fn wait_for(
    node: &Node,
    controller: &mut Process,
    object: &str,
    path: &str,
    value: &str,
) -> Result<()> {
    let waited = until(
        &format!("{path} of {object} to be {value:?}"),
        LIMIT,
        || {
            controller.ensure_running()?;
            Ok(
                kubectl(node, &format!("get {object} -o jsonpath={{{path}}}"))
                    .is_ok_and(|found| found == value),
            )
        },
    );
    waited.with_context(|| kubectl(node, "get nc -o yaml").unwrap_or_default() + &controller.log())
}

#[test]
fn the_daemon_set_changes_the_host_from_its_pod() {
    in_guest(Image::ControlPlane, |node| {
        let mut controller = start_controller(node)?;
        let workloads: Vec<Value> = serde_saphyr::from_multiple(&deployed("workloads.yaml")?)?;
        let mut agents = workloads
            .into_iter()
            .find(|object| object["kind"] == "DaemonSet")
            .context("no DaemonSet")?;
        // The guest has no image of Refit, and no kube-proxy to route the API server's Service.
        let pod = &mut agents["spec"]["template"]["spec"];
        pod["containers"][0]["image"] = json!("images.test/busybox:1");
        let mut add = |list: &str, entry: Value| {
            pod.pointer_mut(list)
                .and_then(Value::as_array_mut)
                .unwrap()
                .push(entry)
        };
        for (name, from, to) in [
            ("bin", "/usr/local/bin", "/opt/control-plane"),
            ("lib", "/usr/lib", "/usr/lib"),
        ] {
            add(
                "/volumes",
                json!({"name": name, "hostPath": {"path": from}}),
            );
            add(
                "/containers/0/volumeMounts",
                json!({"name": name, "mountPath": to, "readOnly": true}),
            );
        }
        add(
            "/containers/0/env",
            json!({"name": "KUBERNETES_SERVICE_HOST", "value": "10.0.2.15"}),
        );
        add(
            "/containers/0/env",
            json!({"name": "KUBERNETES_SERVICE_PORT", "value": "6443"}),
        );
        apply(node, agents)?;

        kubectl(
            node,
            "-n refit-system create secret generic motd --from-literal=text=sealed",
        )?;
        let starts = node.starts("containerd")?;
        apply(
            node,
            item(json!({
                "users": [{"username": "app", "group": "app"}],
                "files": [{"path": "/srv/motd", "owner": "app", "contentFrom": {"name": "motd", "key": "text"}}],
                "sysctl": {"param": {"net.core.somaxconn": "1234"}},
                "runtimecfg": {"registries": [{"name": "first.test", "host": "mirror.test"}]},
            })),
        )?;
        wait_for(node, &mut controller, "nci/test", ".status.applied", "1")?;
        assert_eq!(
            node.run("stat -c %U /srv/motd; sysctl -n net.core.somaxconn; cat /srv/motd")?,
            "app\n1234\nsealed"
        );
        assert_eq!(node.starts("containerd")?, starts + 1);
        Ok(())
    });
}

#[test]
fn the_systemd_unit_reboots_once_the_node_is_cordoned_and_the_controller_lets_it_back_in() {
    in_guest(Image::ControlPlane, |node| {
        let mut controller = start_controller(node)?;
        // A cluster's only node is not cordoned, since its pods have nowhere to go.
        apply(
            node,
            json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "other"}}),
        )?;
        node.write(
            "/etc/systemd/system/refit-agent.service",
            deployed("refit-agent.service")?,
        )?;
        node.run("systemctl enable --now refit-agent")?;
        let first_boot = node.boot_id()?;
        // The reboot follows the cordon too soon for a poll. A watch ends with the API server, so all that it saw
        // came before the reboot.
        let watch = "get node guest --watch -o jsonpath=cordoned={.spec.unschedulable};";
        let watch = Process::spawn(
            &mut kubectl_command(node, watch)?,
            &node.folder().join("watch.log"),
        )?;
        until("the watch to start", LIMIT, || {
            Ok(watch.log().contains("cordoned=;"))
        })?;
        apply(
            node,
            item(
                json!({"kernelarguments": [{"param": "GRUB_CMDLINE_LINUX", "value": "refit.test=1"}]}),
            ),
        )?;

        node.wait_for_reboot(&first_boot)?;
        assert!(watch.log().contains("cordoned=true;"), "{}", watch.log());
        wait_for(
            node,
            &mut controller,
            "node/guest",
            ".spec.unschedulable",
            "",
        )?;
        wait_for(node, &mut controller, "nci/test", ".status.applied", "1")?;
        node.run("grep -w refit.test=1 /proc/cmdline")?;
        assert_eq!(node.run("journalctl --list-boots -q | wc -l")?, "2");
        Ok(())
    });
}

#[test]
fn encryption_goes_through_its_stages_and_identity_goes_once_secrets_are_rewritten() {
    in_guest(Image::ControlPlane, |node| {
        let mut controller = start_controller(node)?;
        node.write(
            "/etc/systemd/system/refit-agent.service",
            deployed("refit-agent.service")?,
        )?;
        node.run("systemctl enable --now refit-agent")?;
        kubectl(node, "create secret generic early --from-literal=key=plain")?;
        let key = json!({"name": "only", "secret": BASE64_STANDARD.encode([7; 32])});
        let config = json!({
            "apiVersion": "apiserver.config.k8s.io/v1",
            "kind": "EncryptionConfiguration",
            "resources": [{"resources": ["secrets"], "providers": [{"aescbc": {"keys": [key]}}]}],
        });
        let encryption = json!({"config": BASE64_STANDARD.encode(config.to_string())});
        apply(node, item(json!({"kubeapi": {"encryption": encryption}})))?;

        let stage = ".spec.config.kubeapi.encryption.staging.stage";
        for reached in ["Write", "Retire"] {
            wait_for(node, &mut controller, "nc/guest", stage, reached)?;
        }
        wait_for(node, &mut controller, "nci/test", ".status.applied", "1")?;
        node.run("! grep -q identity /etc/kubernetes/refit/encryption.yaml")?;
        let stored = kubectl(node, "get secret early -o jsonpath={.data.key}")?;
        assert_eq!(stored, BASE64_STANDARD.encode("plain"));
        Ok(())
    });
}
