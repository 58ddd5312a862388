//! What is asked of the package manager before a package changes, and what follows.

use super::*;

/// A package that only the test's repository has.
fn offer(host: &FakeHost, package: Package) -> Value {
    host.publish(Package {
        origin: URL.into(),
        ..package
    });
    json!([{"name": "corp", "address": URL, "gpgcheck": false}])
}

fn rival(name: &str) -> Package {
    Package {
        conflicts: vec!["containerd".into()],
        ..Package::new(name, "2.0-1")
    }
}

fn updates(host: &FakeHost) -> usize {
    let history = host.history();
    history.iter().filter(|it| *it == "apt-get update").count()
}

#[tokio::test]
async fn with_empty_lists_a_package_that_would_push_containerd_out_is_refused() {
    for (family, cause) in FAMILIES
        .into_iter()
        .zip(["would remove containerd", "conflicting"])
    {
        let host = FakeHost::new(family);
        host.publish(rival("other-runtime"));
        let wanted = item(json!({"packages": [hooked("other-runtime")]}));
        assert_fails(&settle(&host, &wanted).await, "packages", cause);
        assert!(host.is_healthy("containerd") && host.read("/tmp/log").is_none());
    }
}

#[tokio::test]
async fn a_package_that_takes_containerds_place_waits_for_a_drain_without_asking_the_mirrors_each_time()
 {
    let host = FakeHost::new(Family::Debian);
    host.publish(rival("containerd.io"));
    let wanted = item(json!({"packages": [{"name": "containerd.io"}]}));
    for _ in 0..3 {
        assert_needs(&pass(&host, &wanted, None).await, Disruption::Drain);
    }
    assert_eq!(updates(&host), 1);
    host.advance(DAY);
    pass(&host, &wanted, None).await;
    assert_eq!(updates(&host), 2);
}

#[tokio::test]
async fn a_package_that_cannot_be_had_fails_before_any_drain() {
    for host in FAMILIES.map(FakeHost::new) {
        host.publish(Package::new("containerd", "2.0-1"));
        let packages = json!([{"name": "containerd", "version": "2.0-1"}, {"name": "kubelet", "version": "9-1"}]);
        let outcome = pass(&host, &item(json!({"packages": packages})), None).await;
        assert_fails(&outcome, "packages", "cannot install kubelet");
    }
}

#[tokio::test]
async fn the_holds_of_what_a_package_needs_lift_with_unhold_and_come_back() {
    for (family, hold, show) in [
        (Family::Debian, "apt-mark hold", "apt-mark showhold"),
        (
            Family::Rhel,
            "dnf -y versionlock add",
            "cat /etc/dnf/plugins/versionlock.list",
        ),
    ] {
        let host = FakeHost::new(family);
        host.publish(Package::new("conntrack", "1.5-1"));
        host.publish(Package::new("kubelet", "1.36.0-1"));
        let needing = |name, other: &str, version: &str| Package {
            needs: vec![(other.into(), version.into())],
            ..Package::new(name, "5-1")
        };
        offer(&host, needing("plugin", "kubelet", "1.36.0-1"));
        let repositories = offer(&host, needing("mc", "conntrack", "1.5-1"));
        host.sh(&format!("{hold} mc conntrack kubelet curl"));
        let with = |package| item(json!({"repositories": repositories, "packages": [package]}));

        let only_its_own = with(json!({"name": "mc", "version": "5-1", "hold": false}));
        let outcome = settle(&host, &only_its_own).await;
        assert_fails(
            &outcome,
            "packages",
            "would change conntrack, which is held",
        );
        let outcome = settle(&host, &with(json!({"name": "plugin", "unhold": true}))).await;
        assert_fails(&outcome, "packages", "would change kubelet, which is held");

        applies(
            &host,
            &with(json!({"name": "mc", "version": "5-1", "unhold": true})),
        )
        .await;
        applies(
            &host,
            &with(json!({"name": "conntrack", "version": "1.5-1"})),
        )
        .await;
        assert_eq!(host.sh(show).stdout.lines().count(), 4);
    }
}

#[tokio::test]
async fn a_package_whose_program_is_not_the_one_that_runs_is_refused_before_the_drain() {
    for (name, version, path) in [
        ("containerd", "2.0-1", "/usr/local/bin/containerd"),
        ("containerd", "1.7.24-1", "/usr/local/bin/containerd"),
        ("kubelet", "2.0-1", "/opt/bin/kubelet"),
        ("runc", "2.0-1", "/usr/local/sbin/runc"),
    ] {
        let host = FakeHost::new(Family::Debian);
        host.publish(Package::new(name, "2.0-1"));
        host.write(path, "its own");
        host.write(
            &format!("/etc/systemd/system/{name}.service.d/local.conf"),
            &format!("[Service]\nExecStart=\nExecStart={path}\n"),
        );
        host.sh("systemctl daemon-reload");
        let wanted = item(json!({"packages": [{"name": name, "version": version}]}));
        let outcome = pass(&host, &wanted, None).await;
        assert_fails(&outcome, "packages", &format!("the node runs {path}"));
    }
}

#[tokio::test]
async fn a_service_is_restarted_for_a_package_that_does_not_do_so_itself() {
    let host = FakeHost::new(Family::Rhel);
    host.publish(Package::new("runc", "1.2-1"));
    applies(&host, &item(json!({"packages": [{"name": "runc"}]}))).await;
    assert_eq!(host.starts("containerd"), 1);
}

/// A host on which an update has asked for a reboot.
fn awaiting_reboot(family: Family) -> FakeHost {
    let host = FakeHost::new(family);
    for (name, version) in [("libc", "1-1"), ("libc", "2-1"), ("driver", "1-1")] {
        host.publish(Package {
            wants_reboot: true,
            ..Package::new(name, version)
        });
    }
    host.sh(match family {
        Family::Debian => "apt-get update && apt-get -y install libc=1-1",
        Family::Rhel => "dnf -y install libc-1-1",
    });
    host
}

#[tokio::test]
async fn a_reboot_that_was_pending_already_follows_only_a_package_that_asks_too() {
    for family in FAMILIES {
        for (package, reboots) in [
            (json!({"name": "jq"}), 0),
            (json!({"name": "driver"}), 1),
            (json!({"name": "libc", "version": "2-1"}), 1),
        ] {
            let host = awaiting_reboot(family);
            applies(&host, &item(json!({"packages": [package]}))).await;
            assert_eq!(host.reboots(), reboots, "{family:?} {package}");
        }
    }
}

#[tokio::test]
async fn an_item_can_have_the_node_take_its_turn_for_the_systems_reboot() {
    for host in FAMILIES.map(awaiting_reboot) {
        applies(&host, &item(json!({"reboot": {"whenRequired": false}}))).await;
        let wanted = item(json!({"reboot": {"whenRequired": true}}));
        assert_needs(&pass(&host, &wanted, None).await, Disruption::Reboot);
        assert_eq!(host.reboots(), 0);
        applies(&host, &wanted).await;
        assert_eq!(host.reboots(), 1);
    }
}

#[tokio::test]
async fn dnf_gets_no_second_reboot_for_the_same_packages() {
    let host = awaiting_reboot(Family::Rhel);
    let wanted = item(json!({"reboot": {"whenRequired": true}}));
    applies(&host, &wanted).await;
    host.write("/run/reboot-required", "");
    host.write("/run/reboot-required.pkgs", "libc\n");
    applies(&host, &wanted).await;
    assert_eq!(host.reboots(), 1);
    host.sh("dnf -y install libc-2-1");
    applies(&host, &wanted).await;
    assert_eq!(host.reboots(), 2);
}

#[tokio::test]
async fn a_pending_reboot_is_in_the_status_until_it_has_happened() -> anyhow::Result<()> {
    use crate::cluster::{send, start, status_with};

    let (api, host) = (Management::start().await?, awaiting_reboot(Family::Debian));
    let agent = start(&api, "a", &host);
    send(&api, "a", &item(json!({"swap": {}}))).await?;
    let status = status_with(&api, "a", |status| status["phase"] == "Applied").await?;
    assert_eq!(
        status["rebootRequired"],
        "the operating system asks for a reboot, for libc"
    );
    assert_eq!(host.reboots(), 0);
    host.reset();
    agent.await??;
    let agent = start(&api, "a", &host);
    status_with(&api, "a", |status| status["rebootRequired"].is_null()).await?;
    agent.abort();
    api.finish()
}
