//! kubeapi and kubecerts, on a control plane that kubeadm made.

use std::{fs, path::PathBuf, process::Command};

use anyhow::{Context, Result};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use refit_tests::{
    cache,
    qemu::Image,
    rig::{Authority, kubernetes_program},
};
use serde_json::{Value, json};

use crate::{
    node::{APPLY, Node, in_guest},
    servers::{self, Https},
};

/// The administrator's kubeconfig for use on this machine, where kubectl is quick. It is fetched once, since SSH
/// ends with a reboot.
pub fn kubeconfig(node: &Node) -> Result<PathBuf> {
    let file = node.folder().join("kubeconfig");
    if !file.exists() {
        let admin = node.run("cat /etc/kubernetes/admin.conf")?;
        fs::write(
            &file,
            admin.replace("10.0.2.15:6443", &format!("127.0.0.1:{}", node.api_port)),
        )?;
    }
    Ok(file)
}

pub fn kubectl_command(node: &Node, arguments: &str) -> Result<Command> {
    let mut kubectl = Command::new(kubernetes_program("kubectl")?);
    kubectl
        .env("KUBECONFIG", kubeconfig(node)?)
        .env("NO_PROXY", "127.0.0.1")
        .current_dir(node.folder());
    kubectl
        .arg("--cache-dir=kubectl")
        .args(arguments.split(' '));
    Ok(kubectl)
}

pub fn kubectl(node: &Node, arguments: &str) -> Result<String> {
    cache::run(&mut kubectl_command(node, arguments)?)
}

/// Makes the server an OpenID provider, and returns a token from it.
fn issue_token(issuer: &Https, mut claims: Value) -> Result<String> {
    let openssl = |line: &str| {
        cache::run(
            Command::new("openssl")
                .current_dir(&issuer.folder)
                .args(line.split(' ')),
        )
    };
    let encode = |bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes);
    openssl("genrsa -out signer 2048")?;
    let modulus = openssl("rsa -in signer -noout -modulus")?;
    let modulus = modulus
        .trim()
        .strip_prefix("Modulus=")
        .context("openssl printed no modulus")?;
    let modulus = aws_lc_rs::test::from_hex(modulus).map_err(anyhow::Error::msg)?;
    let keys =
        json!({"keys": [{"kty": "RSA", "alg": "RS256", "e": "AQAB", "n": encode(&modulus)}]});
    let discovery = json!({"issuer": issuer.url, "jwks_uri": format!("{}/keys", issuer.url)});
    fs::create_dir(issuer.folder.join(".well-known"))?;
    fs::write(
        issuer.folder.join(".well-known/openid-configuration"),
        discovery.to_string(),
    )?;
    fs::write(issuer.folder.join("keys"), keys.to_string())?;

    claims["iss"] = json!(issuer.url);
    claims["exp"] = json!(jiff::Timestamp::now().as_second() + 3600);
    let signed = format!(
        "{}.{}",
        encode(br#"{"alg":"RS256"}"#),
        encode(claims.to_string().as_bytes())
    );
    fs::write(issuer.folder.join("signed"), &signed)?;
    openssl("dgst -sha256 -sign signer -out signature signed")?;
    Ok(format!(
        "{signed}.{}",
        encode(&fs::read(issuer.folder.join("signature"))?)
    ))
}

/// How many pods containerd has made for each component.
fn pods(node: &Node) -> Result<[usize; 4]> {
    let made =
        node.run("journalctl -u containerd -o cat | grep 'RunPodSandbox for.*returns sandbox id'")?;
    Ok([
        "etcd",
        "kube-apiserver",
        "kube-controller-manager",
        "kube-scheduler",
    ]
    .map(|name| made.matches(&format!("Name:{name}-guest,")).count()))
}

/// What openssl says of the certificates that the API server and etcd serve. They last 365 days, and 40 have passed.
fn in_360_days(node: &Node) -> Result<String> {
    node.run(
        "for port in 6443 2379; do
          openssl s_client -connect 127.0.0.1:$port </dev/null | openssl x509 -checkend $((360 * 86400)) || true
        done",
    )
}

#[test]
fn restarts_bring_renewed_certificates_and_every_api_server_setting() {
    in_guest(Image::ControlPlane, |node| {
        node.stage(json!({"kubecerts": {"rotationperiod": 300}}))?;
        assert_eq!(node.run(APPLY)?, "Nothing to change.");
        assert_eq!(
            in_360_days(node)?,
            "Certificate will expire\nCertificate will expire"
        );
        let (old_pods, ca) = (pods(node)?, node.run("cat /etc/kubernetes/pki/ca.crt")?);

        let authority = Authority::new("issuer")?;
        let issuer = servers::https(node, &authority)?;
        let token = issue_token(
            &issuer,
            json!({"aud": "backend", "sub": "someone", "teams": ["ops"]}),
        )?;
        let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [
            {"level": "Metadata", "resources": [{"resources": ["secrets"]}]},
        ]});
        let key = json!({"name": "first", "secret": BASE64_STANDARD.encode([7; 32])});
        let encryption = json!({
            "apiVersion": "apiserver.config.k8s.io/v1",
            "kind": "EncryptionConfiguration",
            "resources": [{"resources": ["secrets"], "providers": [{"aescbc": {"keys": [key]}}, {"identity": {}}]}],
        });
        node.apply(json!({"kubecerts": {"rotationperiod": 30}, "kubeapi": {
            "resources": {"requests": {"cpu": "300m"}, "limits": {"memory": "1Gi"}},
            "admissionplugins": {"AlwaysPullImages": true, "DefaultTolerationSeconds": false},
            "oidc": {
                "issuerurl": issuer.url,
                "clientid": "backend",
                "cafile": authority.bundle(),
                "usernameprefix": "oidc:",
                "groupsclaim": "teams",
                "groupsprefix": "oidc:",
            },
            "featureGates": {"ComponentFlagz": true},
            "audit": {"policy": BASE64_STANDARD.encode(policy.to_string()), "maxbackup": 2, "maxage": 3, "maxsize": 4},
            "encryption": {"config": BASE64_STANDARD.encode(encryption.to_string())},
        }}))?;

        // The API server restarts once to read with the key, and again to write with it.
        let [etcd, api_server, controllers, scheduler] = old_pods;
        assert_eq!(
            pods(node)?,
            [etcd + 1, api_server + 2, controllers + 1, scheduler + 1]
        );
        assert_eq!(
            in_360_days(node)?,
            "Certificate will not expire\nCertificate will not expire"
        );
        assert_eq!(node.run("cat /etc/kubernetes/pki/ca.crt")?, ca);

        let cgroup = "/sys/fs/cgroup$(cut -d: -f3 /proc/$(pgrep -x kube-apiserver)/cgroup)";
        assert_eq!(
            node.run(&format!("cat {cgroup}/memory.max"))?,
            (1 << 30).to_string()
        );
        let pod: Value = serde_json::from_str(&kubectl(
            node,
            "run app --image=app:1 --dry-run=server -o json",
        )?)?;
        assert_eq!(pod["spec"]["containers"][0]["imagePullPolicy"], "Always");
        assert_eq!(pod["spec"]["tolerations"], Value::Null);
        let flags = kubectl(node, "get --raw /flagz")?;
        assert!(
            flags.contains("NodeRestriction"),
            "kubeadm's own plugin is gone: {flags}"
        );

        // The API server fetches the provider's keys a while after it has started.
        let review = r#"{"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}"#;
        let whoami = format!(
            "curl -fsk -H 'Authorization: Bearer {token}' --json '{review}' \
            https://127.0.0.1:6443/apis/authentication.k8s.io/v1/selfsubjectreviews"
        );
        node.wait_for(&whoami, crate::node::LIMIT)?;
        let review: Value = serde_json::from_str(&node.run(&whoami)?)?;
        assert_eq!(review["status"]["userInfo"]["username"], "oidc:someone");
        assert_eq!(review["status"]["userInfo"]["groups"][0], "oidc:ops");

        kubectl(
            node,
            "create secret generic hidden --from-literal=key=in-plain-sight",
        )?;
        node.run("grep -rq k8s:enc:aescbc:v1:first /var/lib/etcd/member/wal")?;
        node.run("! grep -rq in-plain-sight /var/lib/etcd/member/wal")?;
        node.run(r#"grep '"name":"hidden"' "$(pgrep -a kube-apiserver | grep -oP 'audit-log-path=\K\S+')""#)?;
        assert_eq!(node.run("ls -A /etc/kubernetes/manifests | wc -l")?, "4");
        Ok(())
    });
}

#[test]
fn an_api_server_that_does_not_start_is_put_back() {
    in_guest(Image::ControlPlane, |node| {
        let manifests = "cat /etc/kubernetes/manifests/*";
        let before = node.run(manifests)?;
        let said = node.refuse(json!({"kubeapi": {"featureGates": {"NoSuchGate": true}}}))?;
        assert!(said.contains("kubeapi"), "{said}");
        assert_eq!(node.run(manifests)?, before);
        assert_eq!(kubectl(node, "get --raw /readyz")?, "ok");
        Ok(())
    });
}
