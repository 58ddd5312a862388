use serde_json::json;

use super::*;

#[test]
fn no_secret_stays_wherever_it_is_written_or_quoted() {
    let job = json!({"template": {"spec": {"containers": [{"name": "SECRET", "env": [{"name": "A", "value": "SECRET"}]}]}}});
    let quoted = [
        "the join failed: echo SECRET-77 was refused",
        "GET https://me:SECRET@example.com/a failed",
        "POST https://example.com/hooks/SECRET?sig=SECRET failed",
        r#"--oidc-client-secret=SECRET, {"password":"SECRET"}, Bearer SECRET"#,
        "-----BEGIN PRIVATE KEY-----\nSECRET\n-----END PRIVATE KEY-----",
        "abcdef.0123456789abcdef",
    ];
    let conditions = quoted.map(|message| json!({"message": message}));
    let annotations = json!({
        "kubectl.kubernetes.io/last-applied-configuration": "SECRET",
        "controlplane.cluster.x-k8s.io/kubeadm-cluster-configuration": "{SECRET}",
        "notrefit.dev/x": "SECRET",
        "refit.dev/proven": "v1.34.3",
    });
    let findings = json!([{"wording": {"message": {"values": {"cause": "SECRET-77"}}}}]);
    let mut objects = [
        json!({"kind": "ClusterUpgrade", "status": {"conditions": conditions, "findings": findings}, "spec": {
            "version": "1.35",
            "nodeAgent": {"oidc": {"name": "SECRET"}},
            "groups": [{"name": "web", "canary": {"soakSeconds": 30, "gates": [{"job": job}]}}],
        }}),
        json!({"kind": "KubeadmControlPlane", "metadata": {"annotations": annotations}, "spec": {
            "kubeadmConfigSpec": {"preKubeadmCommands": ["login SECRET-77"], "users": [{"name": "SECRET"}]},
        }}),
        json!({"kind": "OtherMachine", "status": {"data": "SECRET"}, "spec": {
            "template": "debian", "script": "SECRET", "rootPassword": 987654321,
        }}),
    ];
    clean(&mut objects);
    let text = json!(objects).to_string();
    for secret in ["SECRET", "abcdef.0123", "987654321"] {
        assert!(!text.contains(secret), "{secret} in {text}");
    }
    for needed in [
        "1.35",
        "web",
        ":30",
        "v1.34.3",
        "debian",
        "was refused",
        "example.com",
    ] {
        assert!(text.contains(needed), "{needed} is not in {text}");
    }
}
