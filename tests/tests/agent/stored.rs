//! Hosts as the agents of earlier formats left them.

use refit_agent::{
    host::{Attributes, Host, STATE_FOLDER},
    upgrade::{self, Outcome as Upgrade},
};
use refit_crds::node::upgrade::Order as UpgradeOrder;
use refit_tests::stored::{self, HostState, stock_host};

use super::*;

/// Each format's host of that moment, booted from its disk, and its item.
async fn hosts(moment: &str) -> Vec<(FakeHost, Wanted)> {
    let mut hosts = Vec::new();
    for format in stored::formats().unwrap() {
        let states: Vec<HostState> = stored::read(&format, "hosts").unwrap();
        let state = states
            .into_iter()
            .find(|state| state.moment == moment)
            .unwrap();
        let host = stock_host();
        for (path, file) in &state.files {
            host.write(path, "");
            host.process()
                .write(path, file.content.as_bytes(), Attributes::root(file.mode))
                .await
                .unwrap();
        }
        host.reset();
        hosts.push((host, item(state.item)));
    }
    hosts
}

#[tokio::test]
async fn a_host_at_rest_needs_no_change_and_no_disruption() {
    for (host, wanted) in hosts("at-rest").await {
        assert_eq!(
            logged_pass(&host, &wanted, None).await,
            (Outcome::Applied, String::new())
        );
        assert_eq!((host.reboots(), host.starts("kubelet")), (1, 0));
    }
}

#[tokio::test]
async fn a_change_that_was_cut_short_is_finished() {
    for (host, wanted) in hosts("mid-change").await {
        applies(&host, &wanted).await;
        assert_has(&host, "/run/kubelet/configz", "\"maxPods\":150");
        assert_has(&host, "/proc/cmdline", "hugepages=4");
        assert!(
            !host
                .tree()
                .keys()
                .any(|path| path.starts_with(&format!("{STATE_FOLDER}/rollback")))
        );
    }
}

#[tokio::test]
async fn an_upgrade_that_was_cut_short_ends_without_running_kubeadm_again() {
    for (host, wanted) in hosts("mid-upgrade").await {
        host.serve_version("v1.34.3");
        let order = UpgradeOrder::new(
            "v1.34.3".parse().unwrap(),
            FakeHost::source_of("v1.34.3"),
            false,
        );
        assert_eq!(
            upgrade::advance(&host.process(), &order, &wanted.config, true, &|_| ()).await,
            Upgrade::Done
        );
        assert_eq!(host.kubelet_version().as_deref(), Some("v1.34.3"));
        assert!(
            !host
                .history()
                .iter()
                .any(|line| line.contains("kubeadm upgrade"))
        );
    }
}
