//! The server that a Rust author gets.

use std::sync::Arc;

use futures::future::join_all;
use refit_providers::plugin::{Server, Tls};
use serde_json::{Value, json};

use super::{Served, TOKEN, owner, plugin_at, request};
use crate::{conformance::faulty::Memory, http::Certificates};

pub async fn post(url: &str, authorization: &str, body: String) -> (u16, Value) {
    let client = refit_mocks::http_client().build().unwrap();
    let response = client
        .post(url)
        .header("authorization", authorization)
        .body(body)
        .send()
        .await
        .unwrap();
    assert_eq!(response.headers()["refit-protocol"], "1");
    (response.status().as_u16(), response.json().await.unwrap())
}

#[tokio::test]
async fn only_the_whole_token_reaches_the_driver() {
    let memory = Memory::new(None);
    let served = Served::start(Arc::new(memory.clone()), None).await;
    for offered in [
        "",
        "Bearer ",
        TOKEN,
        &format!("Bearer {}", &TOKEN[..10]),
        &format!("Bearer {TOKEN}x"),
    ] {
        let (status, reply) = post(
            &format!("{}/v1/create", served.url),
            offered,
            json!(request()).to_string(),
        )
        .await;
        assert_eq!(
            (status, &reply["kind"]),
            (401, &json!("LoginFailed")),
            "{offered}"
        );
    }
    assert_eq!(memory.world().vms.len(), 0);
}

#[tokio::test]
async fn a_bad_request_is_refused_without_being_quoted() {
    let served = Served::start(Arc::new(Memory::new(None)), None).await;
    let mut escaping = request();
    escaping.owner.name = "../a".into();
    for (path, body, cause) in [
        (
            "/v1/create",
            json!({"owner": owner(), "bootstrap": "private"}).to_string(),
            "(at bootstrap)",
        ),
        ("/v1/create", json!(escaping).to_string(), "a DNS label"),
        (
            "/v1/create",
            " ".repeat((2 << 20) + 1),
            "larger than 2097152 bytes",
        ),
        (
            "/v2/create",
            "{}".into(),
            "protocol version 1 has no POST /v2/create",
        ),
    ] {
        let (status, reply) = post(
            &format!("{}{path}", served.url),
            &format!("Bearer {TOKEN}"),
            body,
        )
        .await;
        let message = reply["message"].as_str().unwrap();
        assert!(
            status == 400 && message.contains(cause) && !message.contains("private"),
            "{status} {reply}"
        );
    }
}

#[tokio::test]
async fn calls_for_one_owner_reach_the_driver_one_at_a_time() {
    let memory = Memory::new(None);
    let served = Served::start(Arc::new(memory.clone()), None).await;
    let (plugin, request) = (plugin_at(&served.url, json!({})).unwrap(), request());
    assert!(
        join_all((0..4).map(|_| plugin.create(&request)))
            .await
            .iter()
            .all(Result::is_ok)
    );
    // A call that overlapped the first would have seen the VM half built, and built it again.
    assert_eq!(memory.world().builds, 1);
}

#[tokio::test]
async fn a_peer_that_never_shakes_hands_holds_up_no_other() {
    let certificates = Certificates::issue("127.0.0.1");
    let served = certificates.serve().await;
    let _silent = tokio::net::TcpStream::connect(served.url.trim_start_matches("https://"))
        .await
        .unwrap();
    let plugin = plugin_at(
        &served.url,
        json!({"caBundle": certificates.authority, "timeoutSeconds": 8}),
    )
    .unwrap();
    assert_eq!(plugin.templates().await.unwrap().len(), 1);
}

#[tokio::test]
async fn unsafe_settings_are_refused_before_listening() {
    let refusal = async |ip: [u8; 4], token: &str| {
        Server::bind((ip, 0).into(), token.into(), None)
            .await
            .err()
            .unwrap()
    };
    assert!(
        refusal([127, 0, 0, 1], "short")
            .await
            .to_string()
            .contains("at least 16 characters")
    );
    assert!(
        refusal([192, 0, 2, 1], TOKEN)
            .await
            .to_string()
            .contains("needs a TLS certificate")
    );
    let (ours, other) = (
        Certificates::issue("127.0.0.1"),
        Certificates::issue("127.0.0.1"),
    );
    let chain = ours.server.pem();
    for (chain, key, cause) in [
        ("", &*ours.key, "certificate is not PEM"),
        (&chain, "", "key is not PEM"),
        (&chain, &other.key, "KeyMismatch"),
    ] {
        let error = Tls::from_pem(chain.as_bytes(), key.as_bytes())
            .err()
            .unwrap();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
