//! Changes that break containerd or the kubelet.

use refit_tests::qemu::Image;
use serde_json::json;

use crate::{
    node::{APPLY, LIMIT, SLEEPER, in_guest},
    runtime::cpu_policy,
};

#[test]
fn the_host_puts_containerd_back_even_though_the_agent_is_killed() {
    in_guest(Image::Worker, |node| {
        let config = "cat /etc/containerd/config.toml";
        let (before, sleeper) = (node.run(config)?, node.run(SLEEPER)?);
        // containerd accepts this file and keeps running, but without its CRI plugin.
        node.stage(json!({"runtimecfg": {"configSections": [{
            "path": r#"plugins."io.containerd.grpc.v1.cri".containerd"#,
            "params": [{"key": "default_runtime_name", "value": "missing"}],
        }]}}))?;
        node.run(&format!("systemd-run --unit agent {APPLY}"))?;
        node.wait_for(
            "journalctl -u containerd | grep 'failed to load plugin.*missing'",
            LIMIT,
        )?;
        node.run("systemctl kill --signal KILL agent")?;

        node.wait_for(
            "ctr --timeout 10s plugins ls | grep -E 'grpc.v1 +cri .* ok'",
            LIMIT,
        )?;
        assert_eq!(node.run(config)?, before);
        assert_eq!(node.run(SLEEPER)?, sleeper);
        Ok(())
    });
}

#[test]
fn n8_a_kubelet_that_does_not_start_is_put_back_with_its_cpu_policy() {
    in_guest(Image::Worker, |node| {
        node.apply(json!({"kubelet": {"maxPods": 42}}))?;
        let said = node.refuse(json!({"kubelet": {
            "maxPods": 43,
            "cpuManagerPolicy": "static",
            "reservedSystemCPUs": "0",
            "featureGates": {"NoSuchGate": true},
        }}))?;
        assert!(said.contains("kubelet"), "{said}");
        assert_eq!(node.kubelet_config()?["maxPods"], 42);
        assert_eq!(cpu_policy(node)?, "none");
        node.run(SLEEPER)?;
        Ok(())
    });
}

#[test]
fn a_pause_image_that_does_not_exist_fails_its_trial_and_is_taken_back() {
    in_guest(Image::Worker, |node| {
        let config = "cat /etc/containerd/config.toml";
        let before = node.run(config)?;
        let said = node.refuse(json!({"runtimecfg": {"pauseimage": "127.0.0.1:1/pause:typo"}}))?;
        assert!(
            said.contains("can no longer start a pod") && said.contains("pause:typo"),
            "{said}"
        );
        assert_eq!(node.run(config)?, before);
        // The sandbox from before the change was real, and is gone.
        node.run(
            "journalctl -u containerd | grep 'RunPodSandbox for.*refit-trial.*returns sandbox id'",
        )?;
        node.run("journalctl -u containerd | grep 'RemovePodSandbox.*returns successfully'")?;

        let said = node.refuse(json!({"kubelet": {"enableServer": false}}))?;
        assert!(said.contains("no longer serves its pods' logs"), "{said}");
        node.kubelet_config().map(drop)
    });
}
