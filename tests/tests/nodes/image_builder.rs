//! A control plane that is laid out as Kubernetes image-builder's Ubuntu images are.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use refit_crds::node::upgrade::{Phase, State};
use refit_tests::{
    qemu::{self, Image, NEXT_RELEASE, until},
    rig::Authority,
};
use serde_json::{Value, json};

use crate::{
    cluster::{apply, deployed, start_controller},
    control_plane::kubectl,
    node::{APPLY, LIMIT, Node, in_guest},
    servers,
};

/// The guest cannot resolve this name, so only a proxy leads there.
const PACKAGES: &str = "http://packages.test";
const DEAD_GATE: &str = "SizeMemoryBackedVolumes";
const UNHELD: &str = "dpkg-query --show --showformat '${Status} ${Package}\\n' | sed -n 's/^install ok installed //p'";

fn kubelet_config(node: &Node) -> Result<Value> {
    let configz = kubectl(node, "get --raw /api/v1/nodes/guest/proxy/configz")?;
    Ok(serde_json::from_str::<Value>(&configz)?["kubeletconfig"].take())
}

#[test]
fn it_takes_every_section() {
    in_guest(Image::ImageBuilder, |node| {
        let proxy = servers::files(node, qemu::repository()?)?;
        let address = format!("{PACKAGES} test main");
        node.run(&format!(
            "echo 'deb [signed-by=/usr/share/keyrings/old.gpg] {address}' >/etc/apt/sources.list.d/old.list"
        ))?;
        node.run(crate::boot::ADD_SWAP)?;
        let said = node.refuse(json!({"packages": [{"name": "containerd", "version": "2.0"}]}))?;
        assert!(said.contains("runs /usr/local/bin/containerd"), "{said}");

        let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "None"}]});
        let argument = json!({"name": "transparent_hugepage", "value": "never"});
        let first_boot = node.boot_id()?;
        node.stage(json!({
            "proxy": {"http": proxy.uri()},
            "users": [{"username": "app", "group": "app"}],
            "certificates": [{"name": "own", "content": Authority::new("own")?.own().certificate}],
            "repositories": [{"name": "test", "address": address, "gpgkeyurl": format!("{PACKAGES}/key.asc")}],
            // It takes the place of systemd-timesyncd, which is held.
            "packages": [{"name": "chrony", "unhold": true, "hold": true}],
            "files": [{"path": "/srv/motd", "owner": "app", "content": "managed"}],
            "kernelmodules": [{"name": "nbd", "autoload": true}],
            "sysctl": {"param": {"kernel.panic": "10", "vm.max_map_count": "262144"}},
            "swap": {},
            "ntp": {"servers": [servers::TIME_SERVER]},
            "runtimecfg": {
                "registries": [{"name": "first.test", "host": "mirror.test"}],
                "configSections": [{
                    "path": r#"plugins."io.containerd.grpc.v1.cri""#,
                    "params": [{"key": "max_concurrent_downloads", "value": 7}],
                }],
            },
            "kubelet": {"maxPods": 42, "protectKernelDefaults": true, "kubeReserved": {"memory": "120Mi"}},
            "systemdunits": [{"name": "chronyd", "active": true, "enabled": true}],
            "kubecerts": {"rotationperiod": 30},
            "kubeapi": {"audit": {"policy": BASE64_STANDARD.encode(policy.to_string())}},
            "kernelarguments": [{"param": "GRUB_CMDLINE_LINUX", "arguments": [argument]}],
            "reboot": {"whenRequired": true},
        }))?;
        let said = node.run(APPLY)?;
        eprintln!("{said}");
        assert!(said.contains("A reboot is needed"), "{said}");
        // It fails only for the image's own source, which the proxy does not have.
        let updated = node.run("apt-get update 2>&1 || true")?;
        assert!(!updated.contains("Conflicting values"), "{updated}");
        assert_eq!(
            node.run("apt-mark showhold | grep -c -x -e chrony -e libc6")?,
            "2"
        );
        // The reboot may cut the connection before the agent has ended.
        node.attempt(&format!("{APPLY} --reboot"))?;
        node.wait_for_reboot(&first_boot)?;
        until("the kubelet to be asked", LIMIT, || {
            Ok(kubelet_config(node).is_ok())
        })?;

        for (script, expected) in [
            ("stat -c %U /srv/motd", "app"),
            (
                "ls /etc/ssl/certs/own.pem /sys/module/nbd/refcnt | wc -l",
                "2",
            ),
            ("sysctl -n vm.max_map_count; swapon --show", "262144"),
            ("systemctl is-active chrony; date +%z", "active\n+0000"),
            (
                "chronyd -p | grep -E '^(pool|server)' | cut -d' ' -f2",
                servers::TIME_SERVER,
            ),
            (
                "containerd config dump | grep -c 'max_concurrent_downloads = 7'",
                "1",
            ),
            (
                "grep -c mirror.test /etc/containerd/certs.d/first.test/hosts.toml",
                "1",
            ),
            (
                "grep -z ^HTTP_PROXY= /proc/$(pgrep -x containerd)/environ | tr -d '\\0'",
                &format!("HTTP_PROXY={}", proxy.uri()),
            ),
            ("pgrep -a kube-apiserver | grep -c audit-policy-file", "1"),
            (
                "openssl x509 -in /etc/kubernetes/pki/apiserver.crt -checkend 31104000",
                "Certificate will not expire",
            ),
            (
                "grep -o 'transparent.*' /proc/cmdline",
                "transparent_hugepage=never console=tty1 console=ttyS0",
            ),
        ] {
            assert_eq!(node.run(script)?, expected, "{script}");
        }
        let kubelet = kubelet_config(node)?;
        assert_eq!(kubelet["maxPods"], 42);
        assert_eq!(
            kubelet["kubeReserved"],
            json!({"cpu": "70m", "memory": "120Mi"})
        );
        assert!(node.run(APPLY)?.ends_with("Nothing to change."));
        Ok(())
    });
}

/// Puts the control plane's new programs where its images, which are busybox, will find them.
fn bring_images(node: &mut Node) -> Result<()> {
    node.attach("next", &qemu::next_release()?)?;
    node.run("mkdir /opt/control-plane/next; mount --bind /mnt/next /opt/control-plane/next")?;
    node.import_image("images.test/next:1", "/opt/control-plane/next:/bin", "")?;
    node.run(&format!(
        "for name in kube-apiserver kube-controller-manager kube-scheduler; do
          ctr -n k8s.io images tag images.test/next:1 images.test/$name:{NEXT_RELEASE}
        done
        ctr -n k8s.io images tag images.test/busybox:1 images.test/pause:3.10.1"
    ))?;
    Ok(())
}

#[test]
fn it_is_upgraded_in_place_to_1_35_from_packages_behind_a_proxy() {
    in_guest(Image::ImageBuilder, |node| {
        let proxy = servers::files(node, qemu::next_packages()?)?;
        node.write("/etc/environment", format!("http_proxy={}\n", proxy.uri()))?;
        bring_images(node)?;
        // An item that is gone has left this gate.
        node.stage(json!({"kubelet": {"maxPods": 42, "featureGates": {DEAD_GATE: true}}}))?;
        node.run(APPLY)?;

        let mut controller = start_controller(node)?;
        node.write(
            "/etc/systemd/system/refit-agent.service",
            deployed("refit-agent.service")?,
        )?;
        node.run("systemctl enable --now refit-agent")?;
        let source = json!({"packages": {"mirror": PACKAGES}});
        let order = json!({"version": NEXT_RELEASE, "source": source, "first": true, "patches": "/root/patches"});
        let uid = kubectl(node, "get node guest -o jsonpath={.metadata.uid}")?;
        apply(
            node,
            json!({
                "apiVersion": "refit.dev/v1beta1",
                "kind": "NodeUpgrade",
                "metadata": {"name": "guest"},
                "spec": {"nodeUID": uid, "order": order},
            }),
        )?;
        let upgraded = until("the upgrade", 2 * LIMIT, || {
            controller.ensure_running()?;
            std::thread::sleep(Duration::from_secs(5));
            let marks = kubectl(node, "get node guest -o jsonpath={.metadata.annotations}");
            let marks = serde_json::from_str(&marks.unwrap_or_default()).unwrap_or_default();
            let Some(State { phase, message, .. }) = State::read(&marks) else {
                return Ok(false);
            };
            ensure!(
                !matches!(phase, Phase::Refused | Phase::Failed),
                "{phase:?}: {message}"
            );
            Ok(phase == Phase::Done)
        });
        eprintln!("{}", node.run("journalctl --no-hostname -u refit-agent")?);
        upgraded.with_context(|| controller.log())?;

        let versions: Value = serde_json::from_str(&kubectl(node, "version -o json")?)?;
        assert_eq!(versions["serverVersion"]["gitVersion"], NEXT_RELEASE);
        let reported = "get node guest -o jsonpath={.status.nodeInfo.kubeletVersion}";
        assert_eq!(kubectl(node, reported)?, NEXT_RELEASE);
        assert_eq!(kubelet_config(node)?["maxPods"], 42);
        assert_eq!(node.run("cat /etc/default/kubelet")?, "KUBELET_EXTRA_ARGS=");
        node.run(&format!(
            "! grep -r {DEAD_GATE} /var/lib/kubelet/kubelet.conf.d"
        ))?;
        node.run("! grep -ri _proxy /etc/kubernetes/manifests")?;
        assert_eq!(node.run(UNHELD)?, "");
        Ok(())
    });
}
