//! Upgrades in place.

mod hosts;
mod real;
mod restore;

use refit_agent::upgrade::{self, Outcome as Upgrade};
use refit_crds::node::upgrade::Order as UpgradeOrder;
use refit_mocks::host::sha256;

use super::{install::mirror, kubernetes::encryption, *};

const OLD: &str = "v1.33.4";
const NEW: &str = "v1.34.3";
const SNAPSHOT: &str = "/var/lib/refit-agent/etcd-before-v1.34.3.db";
const PODS: [&str; 3] = [
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
];

fn order(host: &FakeHost, version: &str, first: bool) -> UpgradeOrder {
    host.serve_version(version);
    UpgradeOrder::new(
        version.parse().unwrap(),
        FakeHost::source_of(version),
        first,
    )
}

async fn advance(host: &FakeHost, order: &UpgradeOrder, items: &Wanted, drained: bool) -> Upgrade {
    let outcome = upgrade::advance(&host.process(), order, &items.config, drained, &|_| ()).await;
    assert_eq!(host.unknown_commands(), [""; 0]);
    outcome
}

fn items() -> Wanted {
    item(json!({
        "kubeapi": {
            "oidc": {"issuerurl": "https://login.example.com", "clientid": "k8s", "cafile": encoded(authority())},
            "encryption": {"config": encoded(encryption(&["first-key"]))},
            "audit": {"policy": encoded("kind: Policy"), "maxage": 7},
            "admissionplugins": {"AlwaysPullImages": true},
            "featureGates": {"WatchList": true},
            "resources": {"limits": {"memory": "4Gi"}},
            "priority": 7,
        },
        "kubelet": {"maxPods": 150},
    }))
}

async fn control_plane(family: Family, items: &Wanted) -> FakeHost {
    let host = FakeHost::control_plane(family).at_version(OLD);
    applies(&host, items).await;
    host
}

fn versions(host: &FakeHost) -> Vec<String> {
    PODS.iter()
        .filter_map(|name| host.pod_version(name))
        .chain(host.kubelet_version())
        .collect()
}

fn below(host: &FakeHost, folder: &str) -> Vec<String> {
    host.tree()
        .keys()
        .filter_map(|path| Some(path.strip_prefix(folder)?.strip_prefix('/')?.to_owned()))
        .collect()
}

fn kubeadm_runs(host: &FakeHost) -> Vec<String> {
    host.history()
        .into_iter()
        .filter(|line| line.starts_with("/usr/bin/kubeadm upgrade"))
        .collect()
}

#[track_caller]
fn assert_upgraded(host: &FakeHost) {
    assert_eq!(versions(host), [NEW; 4]);
    assert_eq!(below(host, "/etc/kubernetes/manifests").len(), 4);
    assert_eq!(
        [
            below(host, "/etc/kubernetes/tmp"),
            below(host, "/var/lib/refit-agent/upgrade")
        ]
        .concat(),
        [""; 0]
    );
    assert_has(host, SNAPSHOT, "etcd:3.5.21-0");
    assert_eq!(text(host, "/usr/bin/kubectl"), format!("kubectl {NEW}"));
}

#[tokio::test]
async fn n9_the_first_manifest_of_the_new_version_has_the_items_and_no_backup_is_left() {
    for (family, first) in FAMILIES.into_iter().zip([true, false]) {
        let items = items();
        let host = control_plane(family, &items).await;
        host.write(
            "/var/lib/refit-agent/etcd-before-v1.33.4.db",
            "an earlier upgrade's",
        );
        let (order, starts) = (order(&host, NEW, first), host.starts("kube-apiserver"));
        assert_eq!(
            advance(&host, &order, &items, false).await,
            Upgrade::NeedsDrain
        );
        assert_eq!(
            (versions(&host), text(&host, "/usr/bin/kubeadm")),
            (vec![OLD.into(); 4], format!("kubeadm {OLD}"))
        );

        assert_eq!(advance(&host, &order, &items, true).await, Upgrade::Done);
        assert_upgraded(&host);
        assert!(kubeadm_runs(&host)[0].contains(if first {
            "upgrade apply v1.34.3 --yes"
        } else {
            "upgrade node"
        }));
        assert_eq!(host.starts("kube-apiserver"), starts + 1);
        for flag in [
            "--oidc-issuer-url=https://login.example.com",
            "--encryption-provider-config=",
        ] {
            assert_has(&host, API_MANIFEST, flag);
        }
        assert_has(&host, "/run/kubelet/configz", "\"maxPods\":150");
        assert_eq!(
            host.read("/var/lib/refit-agent/etcd-before-v1.33.4.db"),
            None
        );
        assert_eq!(host.attributes(SNAPSHOT).unwrap().mode, 0o600);

        let writes = host.writes();
        assert_eq!(pass(&host, &items, None).await, Outcome::Applied);
        assert_eq!(
            (advance(&host, &order, &items, false).await, host.writes()),
            (Upgrade::Done, writes)
        );
    }
}

#[tokio::test]
async fn the_encryption_of_a_deleted_item_and_the_clusters_own_patches_survive() {
    let (host, none) = (
        control_plane(Family::Debian, &items()).await,
        item(json!({})),
    );
    let order = UpgradeOrder {
        patches: Some("/etc/kubernetes/patches".into()),
        ..order(&host, NEW, true)
    };
    assert!(
        matches!(advance(&host, &order, &none, false).await, Upgrade::Refused(it) if it.contains("no folder"))
    );
    host.write(
        "/etc/kubernetes/patches/kube-scheduler+merge.yaml",
        "metadata: {labels: {team: blue}}\n",
    );
    assert_eq!(advance(&host, &order, &none, true).await, Upgrade::Done);
    assert_upgraded(&host);
    assert_has(&host, API_MANIFEST, "--encryption-provider-config=");
    assert_has(
        &host,
        "/etc/kubernetes/manifests/kube-scheduler.yaml",
        "blue",
    );
}

#[tokio::test]
async fn a_worker_of_either_family_takes_packages() {
    for family in FAMILIES {
        let (host, items) = (
            FakeHost::new(family).at_version(OLD),
            item(json!({"kubelet": {"maxPods": 150}})),
        );
        applies(&host, &items).await;
        let order = UpgradeOrder::new(NEW.parse().unwrap(), mirror(&host, "1.34.3"), false);
        assert_eq!(
            advance(&host, &order, &items, false).await,
            Upgrade::NeedsDrain
        );
        assert_eq!(advance(&host, &order, &items, true).await, Upgrade::Done);
        assert_eq!(
            (versions(&host), host.read(SNAPSHOT)),
            (vec![NEW.to_owned()], None)
        );
        assert_has(&host, "/run/kubelet/configz", "\"maxPods\":150");
    }
}

#[tokio::test]
async fn a_node_that_cannot_take_the_version_is_refused_untouched_even_if_it_was_drained() {
    let none = item(json!({}));
    let sound = FakeHost::control_plane(Family::Debian).at_version(NEW);
    let (on_v1, sick, next) = (
        sound.duplicate(),
        sound.duplicate(),
        order(&sound, "v1.35.1", true),
    );
    on_v1.sh("rm -f /sys/fs/cgroup/cgroup.controllers");
    sick.sh("systemctl stop containerd");
    let mut tampered = next.clone();
    tampered.source.binaries.as_mut().unwrap().sha256.kubeadm = sha256("another program");
    for (host, order, cause) in [
        (&on_v1, &next, "cgroup v1"),
        (&sick, &next, "not healthy: containerd"),
        (&sound, &order(&sound, "v1.36.0", true), "would skip 1.35"),
        (&sound, &tampered, "wrong checksum"),
        (
            &FakeHost::new(Family::Debian).at_version(NEW),
            &next,
            "has no API server",
        ),
    ] {
        applies(host, &none).await;
        let before = host.tree();
        for drained in [false, true] {
            let outcome = advance(host, order, &none, drained).await;
            assert!(
                matches!(&outcome, Upgrade::Refused(message) if message.contains(cause)),
                "{outcome:?}"
            );
        }
        assert!(host.tree() == before, "{cause}");
    }
}

#[tokio::test]
async fn a_step_that_fails_is_named_and_the_next_attempt_goes_on() {
    let none = item(json!({}));
    for (program, setting, cause, left_at) in [
        (
            "etcd-snapshot",
            "",
            "the snapshot of etcd is not whole. curl: (18)",
            vec![OLD; 4],
        ),
        (
            "kube-scheduler",
            NEW,
            "cannot run kubeadm upgrade apply",
            vec![OLD; 4],
        ),
        (
            "kubelet",
            NEW,
            "not healthy with the kubelet v1.34.3: kubelet",
            vec![NEW; 3],
        ),
    ] {
        let host = FakeHost::control_plane(Family::Debian).at_version(OLD);
        let order = order(&host, NEW, true);
        host.set_faults(|faults| faults.fatal_settings = vec![(program.into(), setting.into())]);
        let outcome = advance(&host, &order, &none, true).await;
        assert!(
            matches!(&outcome, Upgrade::Failed(message) if message.contains(cause)),
            "{outcome:?}"
        );
        (0..2).for_each(|_| host.advance(Duration::from_secs(30)));
        assert_eq!(versions(&host), left_at);
        host.set_faults(|faults| faults.fatal_settings.clear());
        assert_eq!(advance(&host, &order, &none, true).await, Upgrade::Done);
        assert_upgraded(&host);
    }
}

#[tokio::test]
async fn a_kubelet_never_gets_ahead_of_its_own_api_server() {
    let host = FakeHost::control_plane(Family::Debian).at_version(OLD);
    let (order, none) = (order(&host, NEW, false), item(json!({})));
    host.set_cluster_version(OLD);
    assert!(
        matches!(advance(&host, &order, &none, true).await, Upgrade::Failed(it) if it.contains("kubeadm-config"))
    );
    assert_eq!(versions(&host), [OLD; 4]);
    host.set_cluster_version(NEW);
    assert_eq!(advance(&host, &order, &none, true).await, Upgrade::Done);
    assert_upgraded(&host);
}

#[tokio::test]
async fn an_upgrade_that_is_killed_at_any_step_resumes_with_or_without_a_reboot() {
    let items = items();
    let image = control_plane(Family::Debian, &items).await;
    let (order, starts) = (order(&image, NEW, true), image.starts("kube-apiserver"));
    for (point, reboots) in (0..).flat_map(|point| [(point, false), (point, true)]) {
        let host = image.duplicate();
        let process = host.process_killed_after(point);
        if process
            .run(upgrade::advance(
                &process,
                &order,
                &items.config,
                true,
                &|_| (),
            ))
            .await
            .is_some()
        {
            return assert!(point > 40, "there were only {point} kill points");
        }
        if reboots {
            host.reset();
        }
        assert_eq!(
            pass(&host, &items, None).await,
            Outcome::Applied,
            "kill point {point}"
        );
        assert_eq!(
            advance(&host, &order, &items, false).await,
            Upgrade::NeedsDrain,
            "kill point {point}"
        );
        assert_eq!(
            advance(&host, &order, &items, true).await,
            Upgrade::Done,
            "kill point {point}"
        );
        assert_upgraded(&host);
        assert_has(&host, API_MANIFEST, "--encryption-provider-config=");
        assert_eq!(
            (kubeadm_runs(&host).len(), host.starts("kube-apiserver")),
            (1, starts + 1),
            "kill point {point}"
        );
    }
}

#[tokio::test]
async fn a_manifest_that_kubeadm_had_moved_away_when_the_power_failed_is_put_back() {
    let items = items();
    let host = control_plane(Family::Debian, &items).await;
    let order = order(&host, NEW, true);
    host.set_faults(|faults| faults.fatal_settings = vec![("kube-apiserver".into(), NEW.into())]);
    assert!(matches!(
        advance(&host, &order, &items, true).await,
        Upgrade::Failed(_)
    ));
    host.set_faults(|faults| faults.fatal_settings.clear());
    host.sh(&format!("rm -f {API_MANIFEST}"));
    host.reset();
    upgrade::recover(&host.process()).await.unwrap();
    assert_has(&host, API_MANIFEST, "--encryption-provider-config=");
    assert_eq!(advance(&host, &order, &items, true).await, Upgrade::Done);
    assert_upgraded(&host);
}
