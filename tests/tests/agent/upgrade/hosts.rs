//! Upgrades of hosts that have lived a while, or that another tool has made.

use refit_mocks::host::Package;

use super::*;

const NEXT: &str = "v1.35.1";
const FLAGS: &str = "/etc/default/kubelet";
const PAUSE: &str = "--pod-infra-container-image";
const DEAD_GATE: &str = "SizeMemoryBackedVolumes";

fn nothing() -> Wanted {
    item(json!({}))
}

fn worker_with(path: &str, content: &str) -> FakeHost {
    let host = FakeHost::new(Family::Debian).at_version(NEW);
    host.write(path, content);
    host.sh("systemctl daemon-reload");
    host
}

async fn upgrades(host: &FakeHost, order: &UpgradeOrder, items: &Wanted) {
    assert_eq!(
        advance(host, order, items, false).await,
        Upgrade::NeedsDrain
    );
    assert_eq!(advance(host, order, items, true).await, Upgrade::Done);
    assert_eq!(host.kubelet_version(), Some(order.version.to_string()));
}

async fn is_refused(host: &FakeHost, order: &UpgradeOrder, items: &Wanted, cause: &str) {
    let outcome = advance(host, order, items, false).await;
    assert!(
        matches!(&outcome, Upgrade::Refused(it) if it.contains(cause)),
        "{outcome:?}"
    );
}

#[tokio::test]
async fn the_flag_for_the_pause_image_goes_on_the_way_to_1_35() {
    let unit = "/etc/systemd/system/kubelet.service.d/20-own.conf";
    let start =
        "[Service]\nExecStart=\nExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml";
    for (path, before, after) in [
        (
            FLAGS,
            format!("KUBELET_EXTRA_ARGS={PAUSE}=k8s.example.com/pause:3.10\n"),
            "KUBELET_EXTRA_ARGS=\n".into(),
        ),
        (
            FLAGS,
            format!("KUBELET_EXTRA_ARGS=\"--v=2 {PAUSE} pause:3 --v=3\"\n"),
            "KUBELET_EXTRA_ARGS=\"--v=2 --v=3\"\n".into(),
        ),
        (
            unit,
            format!("{start} {PAUSE}=\"pause:3\" --v=2\n"),
            format!("{start} --v=2\n"),
        ),
    ] {
        let host = worker_with(path, &before);
        upgrades(&host, &order(&host, NEXT, false), &nothing()).await;
        assert_eq!(text(&host, path), after);
    }
}

#[tokio::test]
async fn any_other_setting_that_the_new_kubelet_exits_on_is_refused_before_the_drain() {
    let host = worker_with(FLAGS, "KUBELET_EXTRA_ARGS=--no-such-flag=1\n");
    is_refused(
        &host,
        &order(&host, NEXT, false),
        &nothing(),
        "unknown flag: --no-such-flag",
    )
    .await;

    let host = worker_with(
        FLAGS,
        &format!("KUBELET_EXTRA_ARGS=--feature-gates={DEAD_GATE}=true\n"),
    );
    is_refused(&host, &order(&host, NEXT, false), &nothing(), DEAD_GATE).await;

    let host = worker_with(FLAGS, "KUBELET_EXTRA_ARGS=\"--config-dir /etc/own\"\n");
    host.write(
        "/etc/own/10.conf",
        "featureGates: {ImageMaximumGCAge: false}\n",
    );
    is_refused(
        &host,
        &order(&host, NEXT, false),
        &nothing(),
        "/etc/own/10.conf has the feature gate",
    )
    .await;

    let host = worker_with(FLAGS, "");
    let file = json!({"path": FLAGS, "content": format!("KUBELET_EXTRA_ARGS={PAUSE}=pause")});
    is_refused(
        &host,
        &order(&host, NEXT, false),
        &item(json!({"files": [file]})),
        "an item's content",
    )
    .await;

    // No new program is at hand to ask, so this goes by the rules.
    let host = FakeHost::new(Family::Debian).at_version("v1.30.3");
    host.write(FLAGS, "KUBELET_EXTRA_ARGS=--keep-terminated-pod-volumes\n");
    let order = UpgradeOrder::new("v1.31.4".parse().unwrap(), mirror(&host, "1.31.4"), false);
    is_refused(&host, &order, &nothing(), "--keep-terminated-pod-volumes").await;
}

#[tokio::test]
async fn a_dead_gate_is_refused_while_an_item_sets_it_and_taken_out_once_none_does() {
    let host = FakeHost::control_plane(Family::Debian).at_version(NEW);
    let with = |gates: Value| {
        item(json!({"kubelet": {"featureGates": gates}, "kubeapi": {"featureGates": gates}}))
    };
    let (both, one) = (
        with(json!({DEAD_GATE: true, "WatchList": true})),
        with(json!({"WatchList": true})),
    );
    let order = order(&host, NEXT, true);
    applies(&host, &both).await;
    is_refused(&host, &order, &both, "an item sets the feature gate").await;

    applies(&host, &one).await;
    upgrades(&host, &order, &one).await;
    for path in ["/run/kubelet/configz", API_MANIFEST] {
        assert_has(&host, path, "WatchList");
        assert!(!text(&host, path).contains(DEAD_GATE), "{path}");
    }
    assert_eq!(
        logged_pass(&host, &one, None).await,
        (Outcome::Applied, String::new())
    );
}

#[tokio::test]
async fn kubeadm_gets_only_the_flags_of_its_version() {
    for first in [true, false] {
        let host = FakeHost::control_plane(Family::Debian).at_version("v1.30.3");
        upgrades(&host, &order(&host, "v1.31.4", first), &nothing()).await;
        host.set_cluster_version("v1.32.3");
        upgrades(&host, &order(&host, "v1.32.3", first), &nothing()).await;
        assert!(kubeadm_runs(&host)[1].ends_with("--skip-phases=addon"));
    }
    let host = FakeHost::new(Family::Debian).at_version("v1.20.15");
    is_refused(
        &host,
        &order(&host, "v1.21.14", false),
        &nothing(),
        "needs 1.22 or later",
    )
    .await;
}

#[tokio::test]
async fn packages_that_could_not_be_installed_are_refused_before_the_drain() {
    let host = FakeHost::new(Family::Debian).at_version(OLD);
    let source = mirror(&host, "1.34.3");
    host.publish(Package {
        conflicts: vec!["containerd".into()],
        ..Package::new("kubectl", "1.34.3-9")
    });
    let order = UpgradeOrder::new(NEW.parse().unwrap(), source, false);
    is_refused(&host, &order, &nothing(), "would remove containerd").await;
}

#[tokio::test]
async fn the_programs_come_through_the_hosts_proxy_and_the_manifests_keep_their_own() {
    for own in [Some("http://pods.example.com"), None] {
        let host = FakeHost::control_plane(Family::Debian).at_version(OLD);
        let variables = json!(own.map(|url| json!([{"name": "HTTPS_PROXY", "value": url}])));
        let paths = PODS.map(|name| format!("/etc/kubernetes/manifests/{name}.yaml"));
        let manifest = |path| serde_json::from_str::<Value>(&text(&host, path)).unwrap();
        for path in &paths {
            let mut changed = manifest(path);
            changed["spec"]["containers"][0]["env"] = variables.clone();
            host.write(path, &changed.to_string());
        }
        host.write("/etc/environment", "HTTPS_PROXY=http://proxy.example.com\n");
        host.set_faults(|faults| faults.only_proxy = Some("http://proxy.example.com".into()));
        upgrades(&host, &order(&host, NEW, true), &nothing()).await;
        for path in &paths {
            assert_eq!(
                manifest(path)["spec"]["containers"][0]["env"],
                variables,
                "{path}"
            );
        }
    }
}

#[tokio::test]
async fn a_disk_without_room_for_both_copies_of_etcd_is_refused_before_the_drain() {
    const GIB: u64 = 1 << 20;
    for (disks, cause) in [
        (
            vec![("/", 5 * GIB)],
            Some("/ has 5120 MiB free, and needs 5632 MiB"),
        ),
        (vec![("/var/lib", GIB)], Some("/var/lib has 1024 MiB free")),
        (vec![("/", 4 * GIB), ("/var/lib", 3 * GIB)], None),
    ] {
        let host = FakeHost::control_plane(Family::Debian).at_version(OLD);
        host.set_faults(|faults| {
            let sizes = [("snap/db", 2 * GIB), ("wal", GIB)];
            faults.sizes = sizes
                .map(|(name, size)| (format!("/var/lib/etcd/member/{name}"), size))
                .into();
            faults.free_space = disks
                .iter()
                .map(|(mount, free)| (mount.to_string(), *free))
                .collect();
        });
        let order = order(&host, NEW, true);
        match cause {
            Some(cause) => is_refused(&host, &order, &nothing(), cause).await,
            None => upgrades(&host, &order, &nothing()).await,
        }
    }
}

#[tokio::test]
async fn programs_in_opt_bin_renew_certificates_and_are_upgraded_there() {
    let host = FakeHost::control_plane(Family::Debian).at_version(OLD);
    host.write("/etc/os-release", "ID=flatcar\nID_LIKE=coreos\n");
    host.sh("mkdir -p /opt/bin");
    for name in ["kubeadm", "kubelet", "kubectl"] {
        host.sh(&format!("mv -f /usr/bin/{name} /opt/bin/{name}"));
    }
    let certificate = || text(&host, "/etc/kubernetes/pki/apiserver.crt");
    let old = certificate();
    host.advance(40 * DAY);
    applies(&host, &item(json!({"kubecerts": {"rotationperiod": 30}}))).await;
    assert_ne!(certificate(), old);

    upgrades(&host, &order(&host, NEW, true), &nothing()).await;
    assert_eq!(text(&host, "/opt/bin/kubectl"), format!("kubectl {NEW}"));
    assert_eq!(host.read("/usr/bin/kubelet"), None);
}
