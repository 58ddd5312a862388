//! Repositories and packages.

mod dnf;
mod packages;
mod proxy;
mod repositories;

use std::collections::BTreeMap;

use refit_mocks::host::Package;
use refit_tests::rig::Management;

use super::*;

const KEY: &str =
    "-----BEGIN PGP PUBLIC KEY BLOCK-----\nAAAA\n-----END PGP PUBLIC KEY BLOCK-----\n";
const URL: &str = "https://repo.example.com/linux";

fn hooked(name: &str) -> Value {
    json!({"name": name, "precommands": ["echo before >>/tmp/log"], "postcommands": ["echo after >>/tmp/log"]})
}

#[tokio::test]
async fn a_package_comes_from_a_new_repository_which_can_be_removed_again() {
    for (family, path, line) in [
        (
            Family::Debian,
            "/etc/apt/sources.list.d/corp.list",
            "[signed-by=/etc/apt/keyrings/corp.asc]",
        ),
        (
            Family::Rhel,
            "/etc/yum.repos.d/corp.repo",
            "gpgkey=file:///etc/pki/rpm-gpg/RPM-GPG-KEY-corp",
        ),
    ] {
        let host = FakeHost::new(family);
        host.serve("https://repo.example.com/key", KEY);
        host.publish(Package {
            origin: URL.into(),
            files: vec![("/usr/bin/tool".into(), "1".into())],
            ..Package::new("tool", "1-1")
        });
        let repository = |state| json!([{"name": "corp", "address": format!("{URL} stable main"), "gpgkeyurl": "https://repo.example.com/key", "sslverify": false, "state": state}]);
        let packages = json!([{"name": "tool"}, {"name": "mc", "state": "absent"}]);
        applies(
            &host,
            &item(json!({"repositories": repository("present"), "packages": packages})),
        )
        .await;
        assert_has(&host, path, line);
        assert_eq!(
            ["/usr/bin/tool", "/usr/bin/mc"].map(|path| host.read(path).is_some()),
            [true, false]
        );
        applies(&host, &item(json!({"repositories": repository("absent")}))).await;
        assert_eq!(host.read(path), None);
    }
}

#[tokio::test]
async fn a_repository_that_is_down_fails_until_its_item_is_deleted() {
    for host in FAMILIES.map(FakeHost::new) {
        let wanted =
            item(json!({"repositories": [{"name": "corp", "address": URL, "gpgcheck": false}]}));
        for _ in 0..2 {
            assert_fails(
                &settle(&host, &wanted).await,
                "repositories",
                "cannot refresh the repository corp",
            );
        }
        applies(&host, &item(json!({}))).await;
    }
}

#[tokio::test]
async fn a_held_package_changes_only_with_unhold_and_stays_held() {
    for host in FAMILIES.map(FakeHost::new) {
        applies(
            &host,
            &item(json!({"packages": [{"name": "jq", "version": "1.7-1", "hold": true}]})),
        )
        .await;
        let older = |unhold| {
            item(json!({"packages": [{"name": "jq", "version": "1.6-1", "unhold": unhold}]}))
        };
        assert_fails(
            &settle(&host, &older(false)).await,
            "packages",
            "jq is held",
        );
        applies(&host, &older(true)).await;
        assert_eq!(text(&host, "/usr/bin/jq"), "1.6-1");
        let removal = item(json!({"packages": [{"name": "jq", "state": "absent"}]}));
        assert_fails(&settle(&host, &removal).await, "packages", "jq is held");
        applies(
            &host,
            &item(json!({"packages": [{"name": "jq", "hold": false}]})),
        )
        .await;
        applies(&host, &removal).await;
    }
}

#[tokio::test]
async fn a_removal_that_would_take_the_kubelet_along_is_refused() {
    for host in FAMILIES.map(FakeHost::new) {
        let wanted = item(json!({"packages": [{"name": "conntrack", "state": "absent"}]}));
        assert_fails(
            &settle(&host, &wanted).await,
            "packages",
            "would remove kubelet",
        );
        assert!(host.is_healthy("kubelet"));
    }
}

#[tokio::test]
async fn only_a_required_command_fails_its_package_and_only_it_runs_again() {
    let host = FakeHost::new(Family::Debian);
    let mut package = hooked("jq");
    package["precommands"] = json!(["false", "echo before >>/tmp/log"]);
    package["postcommands"] = json!(["echo after >>/tmp/log", "test -e /tmp/ready"]);
    package["postcommandsrequired"] = json!(true);
    let wanted = item(json!({"packages": [package]}));
    for _ in 0..2 {
        assert_fails(&settle(&host, &wanted).await, "packages", "after-command 2");
    }
    host.write("/tmp/ready", "");
    applies(&host, &wanted).await;
    assert_eq!(text(&host, "/tmp/log"), "before\nafter\n");

    let blocked = item(
        json!({"packages": [{"name": "chrony", "precommands": ["false"], "precommandsrequired": true}]}),
    );
    assert_fails(
        &settle(&host, &blocked).await,
        "packages",
        "before-command 1",
    );
    assert_eq!(host.read("/etc/chrony/chrony.conf"), None);
}

#[tokio::test]
async fn n6_commands_do_not_run_again_after_the_reboot_that_a_package_needs() {
    for host in FAMILIES.map(FakeHost::new) {
        host.publish(Package {
            wants_reboot: true,
            ..Package::new("driver", "1-1")
        });
        let wanted = item(json!({"packages": [hooked("driver")]}));
        assert_needs(&pass(&host, &wanted, None).await, Disruption::Reboot);
        assert_eq!(host.reboots(), 0);
        applies(&host, &wanted).await;
        assert_eq!(
            (host.reboots(), text(&host, "/tmp/log").as_str()),
            (1, "before\nafter\n")
        );
    }
}

#[tokio::test]
async fn n12_a_package_waits_for_a_lock_that_is_held_ten_minutes() {
    for host in FAMILIES.map(FakeHost::new) {
        host.set_faults(|faults| faults.package_lock = Duration::from_secs(600));
        let wanted = item(json!({"packages": [hooked("jq")]}));
        for _ in 0..10 {
            let outcome = pass(&host, &wanted, None).await;
            assert!(
                matches!(&outcome, Outcome::Waiting(cause) if cause.contains("lock")),
                "{outcome:?}"
            );
            host.advance(Duration::from_secs(60));
        }
        applies(&host, &wanted).await;
        assert_eq!(text(&host, "/tmp/log"), "before\nafter\n");
        assert!(
            !host
                .history()
                .iter()
                .any(|line| line.contains("/var/lib/dpkg") || line.starts_with("kill"))
        );
    }
}

#[tokio::test]
async fn apply_waits_for_the_lock_and_leaves_the_reboot_to_its_caller() {
    let host = FakeHost::new(Family::Debian);
    host.set_faults(|faults| faults.package_lock = Duration::from_secs(60));
    let wanted = item(
        json!({"packages": [{"name": "jq"}], "kernelarguments": [{"param": "GRUB_TIMEOUT", "value": "1"}]}),
    );
    assert_eq!(
        apply::apply(&host.process(), &wanted, &|_| ()).await,
        Outcome::RebootDue
    );
    assert_eq!(
        (host.reboots(), text(&host, "/usr/bin/jq").as_str()),
        (0, "1.7-1")
    );
    host.reset();
    assert_eq!(
        apply::apply(&host.process(), &wanted, &|_| ()).await,
        Outcome::Applied
    );
}
