//! The list of what deleted items have left on a node.

use refit_tests::rig::Management;

use super::{cluster::*, *};

/// The settings that one more pass reports, with a `!` before those that give access.
pub async fn left_behind(host: &FakeHost, wanted: &Wanted) -> Vec<String> {
    let order = Order {
        config: &wanted.config,
        revision: &wanted.revision,
        granted: None,
        retries: false,
    };
    let report = engine::converge(&host.process(), &order, &|_| ()).await;
    let leftovers = report.left_behind.unwrap().into_iter();
    leftovers
        .map(|it| format!("{}{}", if it.access { "!" } else { "" }, it.setting))
        .collect()
}

#[tokio::test]
async fn what_a_deleted_item_added_stays_and_is_listed_with_access_first() {
    for host in FAMILIES.map(FakeHost::control_plane) {
        let wanted = item(json!({
            "users": [
                {"username": "ops", "group": "ops"},
                {"username": "root", "group": "root", "sshkeys": ["ssh-ed25519 A"]},
            ],
            "files": [
                {"path": "/etc/motd", "content": "a"},
                {"path": "/etc/sudoers.d/ops", "content": "a"},
                {"path": "/etc/kubernetes", "type": "directory", "mode": "0700"},
            ],
            "certificates": [{"name": "ca.crt", "content": *AUTHORITY}],
            "packages": [{"name": "jq"}, {"name": "curl", "hold": false}],
            "sysctl": {"param": {"vm.max_map_count": "9"}},
            "runtimecfg": {"registries": [{"name": "docker.io", "host": "m.example.com"}]},
            "kubelet": {"maxPods": 9, "featureGates": {"WatchList": true}},
            "kubeapi": {"oidc": {"issuerurl": "https://login.example.com", "clientid": "a"}},
            "kernelarguments": [{"param": "GRUB_CMDLINE_LINUX", "arguments": [{"name": "nosmt"}]}],
        }));
        applies(&host, &wanted).await;
        assert_eq!(left_behind(&host, &wanted).await, [""; 0]);

        let (rest, before) = (item(json!({"kubelet": {"maxPods": 9}})), host.tree());
        let mut expected = vec![
            "!certificates[ca]",
            "!files[/etc/sudoers.d/ops]",
            "!kubeapi.oidc",
            "!users[ops]",
            "!users[root].sshkeys",
            "files[/etc/motd]",
            "kernelarguments[GRUB_CMDLINE_LINUX].arguments[nosmt]",
            "kubelet.featureGates[WatchList]",
            "packages[jq]",
            "runtimecfg.registries[docker.io]",
            "sysctl.param[vm.max_map_count]",
        ];
        assert_eq!(left_behind(&host, &rest).await, expected);
        assert!(host.tree() == before, "deleting an item changed the host");

        host.sh("rm -f /etc/motd; userdel ops");
        expected.retain(|it| !["files[/etc/motd]", "!users[ops]"].contains(it));
        assert_eq!(left_behind(&host, &rest).await, expected);

        // Keys are found on the host itself, whichever agent wrote them.
        host.sh("rm -f /var/lib/refit-agent/journal.json");
        assert_eq!(left_behind(&host, &rest).await[0], "!users[root].sshkeys");
    }
}

#[tokio::test]
async fn the_nodes_status_lists_a_leftover_until_it_is_stated_absent() -> anyhow::Result<()> {
    let (api, host) = (Management::start().await?, FakeHost::new(Family::Debian));
    let agent = start(&api, "a", &host);
    let file = |state| json!([{"path": "/etc/sudoers.d/ops", "content": "a", "state": state}]);
    let listed = json!([{"setting": "files[/etc/sudoers.d/ops]", "access": true}]);
    for (files, expected) in [
        (file("present"), Value::Null),
        (json!([]), listed),
        (file("absent"), Value::Null),
    ] {
        send(&api, "a", &item(json!({"files": files}))).await?;
        assert_eq!(phase(&api, "a", "Applied").await?["leftBehind"], expected);
    }
    agent.abort();
    api.finish()
}
