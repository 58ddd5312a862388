//! An item with every section: killing the agent, drift, and the dry run.

use std::collections::BTreeMap;

use refit_agent::host::{Attributes, STATE_FOLDER};
use refit_mocks::host::Node;

use super::*;

const SERVICES: [&str; 5] = ["containerd", "kubelet", "kube-apiserver", "etcd", "chronyd"];

fn everything() -> Wanted {
    item(json!({
        "users": [{"username": "ops", "group": "ops", "sshkeys": ["ssh-ed25519 AAAA"]}],
        "certificates": [{"name": "ca", "content": authority()}],
        "repositories": [{"name": "corp", "address": "https://repo.example.com", "gpgcheck": false}],
        "packages": [{"name": "chrony", "hold": true, "precommands": ["echo before >>/tmp/log"], "postcommands": ["echo after >>/tmp/log"]}],
        "files": [{"path": "/opt/app/conf", "content": "one\n", "owner": "ops"}],
        "kernelmodules": [{"name": "zram", "blacklist": true}],
        "sysctl": {"param": {"net.bridge.bridge-nf-call-iptables": "1"}},
        "swap": {},
        "ntp": {"servers": ["time.example.com"], "timezone": "Asia/Novosibirsk"},
        "runtimecfg": {"registries": [{"name": "docker.io", "host": "mirror.example.com"}]},
        "kubelet": {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"},
        "systemdunits": [{"name": "chronyd", "active": true, "enabled": true}],
        "kubeapi": {"audit": {"policy": encoded("kind: Policy")}},
        "kubecerts": {},
        "kernelarguments": [{"param": "GRUB_CMDLINE_LINUX", "value": "hugepages=4"}],
    }))
}

fn image(family: Family) -> FakeHost {
    let host = FakeHost::control_plane(family);
    host.publish(refit_mocks::host::Package {
        origin: "https://repo.example.com".into(),
        ..Default::default()
    });
    host
}

/// Without what differs from one run to the next: the journal, the boot id, and a new certificate and its digests.
fn lasting(host: &FakeHost) -> BTreeMap<String, (Node, Attributes)> {
    let varies = [
        STATE_FOLDER,
        "/proc/sys/kernel/random",
        "/etc/kubernetes/pki",
        "/etc/kubernetes/manifests",
    ];
    host.tree()
        .into_iter()
        .filter(|(path, _)| !varies.iter().any(|start| path.starts_with(start)))
        .collect()
}

async fn walk(family: Family, absence: Duration) {
    let (image, wanted) = (image(family), everything());
    image.advance(DAY * 40);
    let reference = image.duplicate();
    applies(&reference, &wanted).await;
    let counts = |host: &FakeHost| {
        let renewals = host
            .history()
            .iter()
            .filter(|line| line.starts_with("kubeadm"))
            .count();
        (
            host.reboots(),
            renewals,
            SERVICES.map(|service| host.starts(service)),
        )
    };
    // One restart gives the API server both its settings and its new certificate.
    assert_eq!(
        (
            counts(&reference).0,
            counts(&reference).1,
            &counts(&reference).2[..4]
        ),
        (1, 1, &[1; 4][..])
    );
    assert_eq!(text(&reference, "/tmp/log"), "before\nafter\n");
    let expected = lasting(&reference);
    for point in 0.. {
        let host = image.duplicate();
        let process = host.process_killed_after(point);
        live(&process, &wanted).await;
        if !process.was_killed() {
            assert!(point > 100, "there were only {point} kill points");
            break;
        }
        host.advance(absence);
        assert_eq!(
            settle(&host, &wanted).await,
            Outcome::Applied,
            "kill point {point}"
        );
        assert_eq!(counts(&host), counts(&reference), "kill point {point}");
        let found = lasting(&host);
        let differing: Vec<_> = expected
            .keys()
            .chain(found.keys())
            .filter(|path| expected.get(*path) != found.get(*path))
            .collect();
        assert!(differing.is_empty(), "kill point {point}: {differing:?}");
        assert_has(&host, API_MANIFEST, "--audit-policy-file");
        assert!(
            !host
                .tree()
                .keys()
                .any(|path| path.starts_with(&format!("{STATE_FOLDER}/rollback"))),
            "kill point {point}"
        );
    }
}

#[tokio::test]
async fn an_agent_that_is_killed_anywhere_and_restarts_at_once_loses_nothing() {
    walk(Family::Debian, Duration::ZERO).await;
}

#[tokio::test]
async fn an_agent_that_is_killed_anywhere_and_stays_away_past_the_rollback_timer_loses_nothing() {
    walk(Family::Rhel, Duration::from_secs(900)).await;
}

#[tokio::test]
async fn drift_is_repaired_with_no_disruption() {
    let (host, wanted) = (image(Family::Debian), everything());
    applies(&host, &wanted).await;
    let settled = lasting(&host);
    for drift in [
        "echo other >/opt/app/conf",
        "rm -f /home/ops/.ssh/authorized_keys /etc/containerd/certs.d/docker.io/hosts.toml",
        "echo 0 >/proc/sys/net/bridge/bridge-nf-call-iptables",
        "echo pool other.example.com >>/etc/chrony/chrony.conf; timedatectl set-timezone UTC",
        "systemctl disable --now chrony",
        "apt-mark unhold chrony",
        "rm -f /etc/kubernetes/refit/audit-policy.yaml /etc/apt/sources.list.d/corp.list",
    ] {
        assert!(host.sh(drift).succeeded());
        let writes = host.writes();
        assert_eq!(
            pass(&host, &wanted, None).await,
            Outcome::Applied,
            "{drift}"
        );
        assert!(
            host.writes() > writes && lasting(&host) == settled && host.is_healthy("chrony"),
            "{drift}"
        );
    }
    assert_eq!(
        ["containerd", "kubelet", "kube-apiserver"].map(|service| host.starts(service)),
        [1; 3]
    );
}

#[tokio::test]
async fn a_dry_run_prints_a_diff_and_writes_nothing() {
    let (host, wanted) = (image(Family::Debian), everything());
    let before = host.tree();
    let (preview, errors) = apply::preview(&host.process(), &wanted.config)
        .await
        .unwrap();
    assert_eq!(errors, []);
    for part in [
        "+++ /etc/default/grub",
        "-GRUB_CMDLINE_LINUX=\"console=ttyS0\"",
        "+GRUB_CMDLINE_LINUX=hugepages=4",
        "install chrony",
        "then: reboot\n",
    ] {
        assert!(preview.contains(part), "{part} is not in:\n{preview}");
    }
    assert!(host.writes() == 0 && host.tree() == before);
    applies(&host, &wanted).await;
    assert_eq!(
        apply::preview(&host.process(), &wanted.config)
            .await
            .unwrap()
            .0,
        ""
    );
}
