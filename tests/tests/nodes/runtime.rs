//! runtimecfg and kubelet.

use anyhow::Result;
use futures::executor::block_on;
use refit_tests::qemu::{Image, until};
use serde_json::{Value, json};
use wiremock::MockServer;

use crate::{
    node::{LIMIT, Node, SLEEPER, in_guest},
    servers,
};

/// Starts a pod whose image is in `registry`, and returns the Authorization header that reached the mirror.
fn pull(node: &Node, registry: &str, mirror: &MockServer) -> Result<Option<String>> {
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": registry},
        "spec": {"hostNetwork": true, "containers": [{"name": "app", "image": format!("{registry}/app:1")}]},
    });
    node.write("/root/pod.json", pod.to_string())?;
    node.run(&format!(
        "mv /root/pod.json /etc/kubernetes/manifests/{registry}.json"
    ))?;
    let request = || {
        let mut requests = block_on(mirror.received_requests()).into_iter().flatten();
        requests.find(|request| request.url.query() == Some(&format!("ns={registry}")))
    };
    until("the mirror to be asked", LIMIT, || Ok(request().is_some()))?;
    Ok(request()
        .and_then(|request| Some(request.headers.get("authorization")?.to_str().ok()?.into())))
}

#[test]
fn containerd_restarts_once_for_its_settings_and_never_for_a_further_mirror() {
    in_guest(Image::Worker, |node| {
        let mirror = servers::files(node, node.folder().join("empty"))?;
        let (sleeper, starts) = (node.run(SLEEPER)?, node.starts("containerd")?);
        let entry = |name: &str| json!({"name": name, "host": mirror.uri(), "capabilities": ["pull", "resolve"]});
        let mut first = entry("first.test");
        first["license"] = json!("Bearer \"quoted\"");
        let runtime = r#"plugins."io.containerd.grpc.v1.cri".containerd.runtimes.second"#;
        let sections = json!([
            {"path": runtime, "params": [
                {"key": "runtime_type", "value": "io.containerd.runc.v2"},
                {"key": "cni_max_conf_num", "value": 7},
                {"key": "pod_annotations", "value": ["a.test/*"]},
            ]},
            {"path": format!("{runtime}.options"), "params": [{"key": "SystemdCgroup", "value": true}]},
        ]);
        node.apply(json!({"runtimecfg": {"registries": [first], "configSections": sections}}))?;
        node.run(
            "containerd config dump | grep -A 15 'runtimes.second]' | grep 'cni_max_conf_num = 7'",
        )?;

        node.apply(json!({"runtimecfg": {"registries": [first, entry("second.test")], "configSections": sections}}))?;
        assert_eq!(node.starts("containerd")?, starts + 1);
        assert_eq!(node.run(SLEEPER)?, sleeper);
        assert_eq!(
            pull(node, "first.test", &mirror)?.as_deref(),
            Some("Bearer \"quoted\"")
        );
        assert_eq!(pull(node, "second.test", &mirror)?, None);

        let project = json!({"name": "third.test", "host": format!("{}/v2/project", mirror.uri())});
        node.apply(json!({"runtimecfg": {"registries": [project, {"name": "first.test", "state": "absent"}]}}))?;
        pull(node, "third.test", &mirror)?;
        let requests = block_on(mirror.received_requests()).unwrap_or_default();
        assert!(
            requests
                .iter()
                .any(|it| it.url.path() == "/v2/project/app/manifests/1")
        );
        node.run("test ! -e /etc/containerd/certs.d/first.test")?;
        Ok(())
    });
}

pub fn cpu_policy(node: &Node) -> Result<Value> {
    let checkpoint: Value =
        serde_json::from_str(&node.run("cat /var/lib/kubelet/cpu_manager_state")?)?;
    Ok(checkpoint["policyName"].clone())
}

#[test]
fn the_kubelet_restarts_once_and_runs_with_its_settings_and_a_new_cpu_policy() {
    in_guest(Image::Worker, |node| {
        let starts = node.starts("kubelet")?;
        assert_eq!(cpu_policy(node)?, "none");
        let same_spelling = json!({
            "cpuManagerPolicy": "static",
            "cpuManagerPolicyOptions": {"full-pcpus-only": "true"},
            "reservedSystemCPUs": "0",
            "topologyManagerPolicy": "best-effort",
            "maxPods": 42,
            "kubeReserved": {"memory": "32Mi", "pid": "100"},
            "httpCheckFrequency": "31s",
            "configMapAndSecretChangeDetectionStrategy": "Cache",
            "enableProfilingHandler": false,
            "protectKernelDefaults": true,
            "tlsMinVersion": "VersionTLS13",
            "featureGates": {"CPUManagerPolicyAlphaOptions": true},
        });
        let mut kubelet = same_spelling.clone();
        kubelet["hairpinMode"] = json!("HairpinVeth");
        kubelet["syncFrequency"] = json!("2 m");
        kubelet["evictionHard"] = json!({"memory.available": "50Mi"});
        node.apply(json!({"kubelet": kubelet}))?;

        let running = node.kubelet_config()?;
        for (name, value) in same_spelling.as_object().into_iter().flatten() {
            assert_eq!(&running[name], value, "{name}");
        }
        assert_eq!(
            [&running["hairpinMode"], &running["syncFrequency"]],
            ["hairpin-veth", "2m0s"]
        );
        assert_eq!(cpu_policy(node)?, "static");
        assert_eq!(node.starts("kubelet")?, starts + 1);
        assert_eq!(running["evictionHard"]["memory.available"], "50Mi");
        assert_eq!(running["evictionHard"]["nodefs.available"], "10%");

        node.apply(json!({"kubelet": {"absent": ["maxPods", "featureGates.CPUManagerPolicyAlphaOptions"]}}))?;
        let running = node.kubelet_config()?;
        assert_eq!(running["maxPods"], 110);
        assert!(running["featureGates"]["CPUManagerPolicyAlphaOptions"].is_null());
        Ok(())
    });
}
