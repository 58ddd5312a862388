//! The HTTP client that all drivers share: whom it trusts, and which proxy it takes.

use std::{env, process::Command, sync::Arc};

use aws_lc_rs::digest::{Algorithm, SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use refit_providers::{
    Config, Credentials, ErrorKind, Result, conformance::Relay, http, plugin::Tls,
};
use serde_json::{Value, json};

use crate::{
    conformance::faulty::Memory,
    plugin::{Served, plugin_at},
};

/// A private authority, and a server's certificate from it.
pub struct Certificates {
    pub authority: String,
    pub server: rcgen::Certificate,
    pub key: String,
}

impl Certificates {
    pub fn issue(host: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(
            DnType::CommonName,
            format!("Authority {}", fastrand::u64(..)),
        );
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let server = CertificateParams::new([host.to_owned()])
            .unwrap()
            .signed_by(&key, &authority)
            .unwrap();
        Self {
            authority: authority.pem(),
            server,
            key: key.serialize_pem(),
        }
    }

    pub async fn serve(&self) -> Served {
        let tls = Tls::from_pem(self.server.pem().as_bytes(), self.key.as_bytes()).unwrap();
        Served::start(Arc::new(Memory::new(None)), Some(tls)).await
    }

    fn thumbprint(&self, algorithm: &'static Algorithm) -> String {
        let bytes = digest(algorithm, self.server.der());
        bytes
            .as_ref()
            .iter()
            .map(|byte| format!("{byte:02X}"))
            .collect::<Vec<_>>()
            .join(":")
    }
}

/// Succeeds if the server itself answers.
async fn reach(url: &str, config: Value, secret: &[(&str, &str)]) -> Result<()> {
    let credentials: Credentials = secret.iter().copied().collect();
    let client = http::client(Config::provider(config.as_object().unwrap()), &credentials)?;
    assert_eq!(
        http::send(client.get(url)).await?.header("refit-protocol"),
        Some("1")
    );
    Ok(())
}

async fn refusal(url: &str, config: Value, secret: &[(&str, &str)]) -> String {
    let error = reach(url, config, secret).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::InvalidConfig, "{error}");
    error.message
}

#[tokio::test]
async fn a_private_authority_is_trusted_from_the_secret_or_the_config() {
    let (ours, other) = (
        Certificates::issue("127.0.0.1"),
        Certificates::issue("127.0.0.1"),
    );
    let server = ours.serve().await;
    reach(&server.url, json!({}), &[("ca.crt", &ours.authority)])
        .await
        .unwrap();
    reach(
        &server.url,
        json!({"caBundle": ours.authority}),
        &[("ca.crt", &other.authority)],
    )
    .await
    .unwrap();
    reach(
        &server.url,
        json!({"caBundle": other.authority + &ours.authority}),
        &[],
    )
    .await
    .unwrap();
}

#[tokio::test]
async fn a_certificate_from_another_authority_or_for_another_host_is_refused() {
    let (ours, misnamed) = (
        Certificates::issue("127.0.0.1"),
        Certificates::issue("other.example.com"),
    );
    let server = ours.serve().await;
    assert!(
        refusal(&server.url, json!({}), &[])
            .await
            .contains("UnknownIssuer")
    );
    assert!(
        refusal(&server.url, json!({"caBundle": misnamed.authority}), &[])
            .await
            .contains("UnknownIssuer")
    );
    let server = misnamed.serve().await;
    assert!(
        refusal(&server.url, json!({"caBundle": misnamed.authority}), &[])
            .await
            .contains("other.example.com")
    );
}

#[tokio::test]
async fn an_authority_that_serves_as_its_own_certificate_gets_advice_that_works() {
    let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let key = KeyPair::generate().unwrap();
    let server = params.self_signed(&key).unwrap();
    let own = Certificates {
        authority: server.pem(),
        server,
        key: key.serialize_pem(),
    };
    let served = own.serve().await;
    let message = refusal(&served.url, json!({}), &[("ca.crt", &own.authority)]).await;
    assert!(message.contains("config.thumbprint"), "{message}");
    let pinned = json!({"thumbprint": own.thumbprint(&SHA256)});
    reach(&served.url, pinned, &[]).await.unwrap();
}

#[tokio::test]
async fn a_thumbprint_admits_that_certificate_alone() {
    let (ours, other) = (
        Certificates::issue("other.example.com"),
        Certificates::issue("127.0.0.1"),
    );
    let server = ours.serve().await;
    let sha256 = ours.thumbprint(&SHA256);
    for thumbprint in [
        &sha256,
        &sha256.replace(':', "").to_lowercase(),
        &ours.thumbprint(&SHA1_FOR_LEGACY_USE_ONLY),
    ] {
        reach(&server.url, json!({"thumbprint": thumbprint}), &[])
            .await
            .unwrap();
    }
    // Not even a trusted authority overrides it.
    let server = other.serve().await;
    let message = refusal(
        &server.url,
        json!({"thumbprint": sha256, "caBundle": other.authority}),
        &[],
    )
    .await;
    assert!(message.contains(&other.thumbprint(&SHA256)), "{message}");
}

#[tokio::test]
async fn malformed_trust_and_proxy_settings_are_refused_by_name() {
    let server = Certificates::issue("127.0.0.1").serve().await;
    for (key, value) in [
        ("thumbprint", "AB:CD"),
        ("caBundle", "not PEM"),
        ("proxyURL", "http://["),
    ] {
        assert!(
            refusal(&server.url, json!({key: value}), &[])
                .await
                .starts_with(&format!("config.{key} "))
        );
    }
    assert!(
        refusal(&server.url, json!({}), &[("ca.crt", "not PEM")])
            .await
            .contains("ca.crt")
    );
}

/// The environment is the whole process's, so each case runs this test again as a child.
#[tokio::test]
async fn proxy_variables_and_the_proxy_setting_choose_the_route() {
    if let Ok(case) = env::var("REFIT_TEST_PROXY_CASE") {
        let case: Value = serde_json::from_str(&case).unwrap();
        let (url, config) = (case["url"].as_str().unwrap(), case["config"].clone());
        if case["plugin"] == true {
            assert_eq!(
                plugin_at(url, config)
                    .unwrap()
                    .templates()
                    .await
                    .unwrap()
                    .len(),
                1
            );
        } else {
            reach(url, config, &[]).await.unwrap();
        }
        return;
    }
    let certificates = Certificates::issue("127.0.0.1");
    let (secure, plain) = (
        certificates.serve().await,
        Served::start(Arc::new(Memory::new(None)), None).await,
    );
    let proxy = Relay::start().await.unwrap();
    let via = proxy.url();
    let trusted = json!({"caBundle": certificates.authority});
    let pinned = json!({"thumbprint": certificates.thumbprint(&SHA256)});
    let explicit = json!({"caBundle": certificates.authority, "proxyURL": via});
    let client = |server: &Served, config: &Value| json!({"url": server.url, "config": config});
    let plugin = |server: &Served, config: &Value| json!({"url": server.url, "config": config, "plugin": true});
    let cases = [
        (client(&secure, &trusted), vec![], false),
        (client(&secure, &trusted), vec![("HTTPS_PROXY", via)], true),
        (client(&secure, &trusted), vec![("https_proxy", via)], true),
        (client(&secure, &pinned), vec![("HTTPS_PROXY", via)], true),
        (client(&secure, &trusted), vec![("HTTP_PROXY", via)], false),
        (client(&plain, &trusted), vec![("HTTP_PROXY", via)], true),
        (client(&plain, &trusted), vec![("HTTPS_PROXY", via)], false),
        (
            client(&secure, &trusted),
            vec![
                ("HTTPS_PROXY", via),
                ("NO_PROXY", "example.com,127.0.0.0/8"),
            ],
            false,
        ),
        (
            client(&plain, &trusted),
            vec![("HTTP_PROXY", via), ("NO_PROXY", "127.0.0.1")],
            false,
        ),
        (
            client(&secure, &trusted),
            vec![("HTTPS_PROXY", via), ("NO_PROXY", "example.com")],
            true,
        ),
        (
            client(&secure, &explicit),
            vec![("NO_PROXY", "127.0.0.1")],
            true,
        ),
        (plugin(&secure, &trusted), vec![("HTTPS_PROXY", via)], true),
        // Plain text would show the proxy the token and the bootstrap data.
        (plugin(&plain, &trusted), vec![("HTTP_PROXY", via)], false),
        (plugin(&plain, &explicit), vec![], false),
    ];
    for (index, (case, variables, proxied)) in cases.into_iter().enumerate() {
        let before = proxy.connections();
        let mut child = this_test_again();
        child
            .env("REFIT_TEST_PROXY_CASE", case.to_string())
            .envs(variables);
        let output = tokio::process::Command::from(child).output().await.unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(
            printed.contains("1 passed"),
            "case {index}: {printed}{}",
            String::from_utf8_lossy(&output.stderr)
        );
        assert_eq!(proxy.connections() > before, proxied, "case {index}");
    }
}

/// The running test as a child process with an empty environment.
pub fn this_test_again() -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .args([
            "--exact",
            std::thread::current().name().unwrap(),
            "--nocapture",
        ])
        .env_clear();
    command
}
