//! Changes that leave every service healthy, and the node unable to do its work.

use super::*;

#[tokio::test]
async fn a_pause_image_that_does_not_exist_is_taken_back() {
    for family in FAMILIES {
        let host = FakeHost::new(family);
        host.set_faults(|faults| faults.missing_images.push("example.com/pause:typo".into()));
        let pause = |image| item(json!({"runtimecfg": {"pauseimage": image}}));
        let before = text(&host, CONTAINERD);
        let outcome = settle(&host, &pause("example.com/pause:typo")).await;
        assert_fails(&outcome, "runtimecfg", "can no longer start a pod");
        assert_fails(&outcome, "runtimecfg", "pause:typo");
        assert_eq!(text(&host, CONTAINERD), before);
        applies(&host, &pause("example.com/pause:4")).await;
        assert_eq!(host.sandboxes(), 0);
    }
}

#[tokio::test]
async fn a_kubelet_that_no_longer_serves_logs_is_taken_back() {
    for setting in [
        json!({"serverTLSBootstrap": true}),
        json!({"enableServer": false}),
        json!({"address": "127.0.0.1"}),
    ] {
        let host = FakeHost::new(Family::Debian);
        let outcome = settle(&host, &item(json!({"kubelet": setting}))).await;
        assert_fails(&outcome, "kubelet", "no longer serves its pods' logs");
        assert_fails(&outcome, "kubelet", "the last good configuration is back");
    }
    let host = FakeHost::new(Family::Debian);
    host.set_faults(|faults| faults.approves_serving_certificates = true);
    applies(
        &host,
        &item(json!({"kubelet": {"serverTLSBootstrap": true}})),
    )
    .await;
}

#[tokio::test]
async fn any_setting_that_breaks_new_pods_fails_until_it_is_corrected() {
    let network = "/etc/cni/net.d/10-pods.conflist";
    let limit = |value| json!({"sysctl": {"param": {"user.max_ipc_namespaces": value}}});
    let file = |content| json!({"files": [{"path": network, "content": content}]});
    for (bad, good) in [(limit("0"), limit("100")), (file("{"), file("{}"))] {
        let host = FakeHost::new(Family::Debian);
        host.write("/proc/sys/user/max_ipc_namespaces", "1000\n");
        host.write(network, r#"{"name": "pods"}"#);
        for _ in 0..2 {
            let outcome = settle(&host, &item(bad.clone())).await;
            assert_fails(&outcome, "", "can no longer start a pod");
        }
        applies(&host, &item(good)).await;
    }
}

#[tokio::test]
async fn a_change_is_not_blamed_for_what_the_node_could_not_do_before() {
    let host = FakeHost::new(Family::Debian);
    host.write("/proc/sys/user/max_ipc_namespaces", "0\n");
    let wanted = item(json!({"runtimecfg": {"pauseimage": "example.com/pause:4"}}));
    applies(&host, &wanted).await;
}
