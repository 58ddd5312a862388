//! A slow, dead or lying plugin gives a clear error, and harms only its own provider.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use axum::{Router, body::Body};
use futures::{StreamExt, future::join_all, stream};
use refit_providers::{Driver, ErrorKind, ErrorKind::*};
use serde_json::{Value, json};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers::any};

use super::{Served, TOKEN, assert_fails, owner, plugin_at, request};
use crate::conformance::faulty::Memory;

async fn answering(response: ResponseTemplate) -> (MockServer, Arc<dyn Driver>) {
    let server = MockServer::builder().start().await;
    Mock::given(any())
        .respond_with(response)
        .mount(&server)
        .await;
    let plugin = plugin_at(&server.uri(), json!({})).unwrap();
    (server, plugin)
}

fn says(status: u16, body: Value) -> ResponseTemplate {
    ResponseTemplate::new(status)
        .insert_header("refit-protocol", "1")
        .set_body_json(body)
}

fn vm_with(key: &str, value: Value) -> Value {
    let mut vm = json!({"marker": owner().marker, "providerID": "test://1", "state": "Running", "newField": 1});
    vm[key] = value;
    json!({"vm": vm})
}

#[tokio::test]
async fn a_vm_that_cannot_be_true_is_refused() {
    let address = |type_: &str, address: &str| json!({"type": type_, "address": address});
    for (key, value, cause) in [
        (
            "marker",
            json!("00000000-0000-4000-8000-000000000000"),
            "another owner's marker",
        ),
        (
            "providerID",
            json!(""),
            "a Running VM without a provider ID",
        ),
        ("providerID", json!("x".repeat(513)), "512 ASCII characters"),
        ("providerID", json!("test://1\n"), "512 ASCII characters"),
        ("state", json!("Sleeping"), "at vm.state"),
        (
            "addresses",
            json!(vec![address("InternalIP", "192.0.2.1"); 65]),
            "more than 64 addresses",
        ),
        (
            "addresses",
            json!([address("ExternalIP", "here")]),
            "addresses[0], which is no valid ExternalIP",
        ),
        (
            "addresses",
            json!([address("Hostname", &"x".repeat(254))]),
            "no valid Hostname",
        ),
        (
            "fault",
            json!("x".repeat(70_000)),
            "larger than 65536 bytes",
        ),
    ] {
        let (_server, plugin) = answering(says(200, vm_with(key, value))).await;
        assert_fails(plugin.find(&owner()).await, UnexpectedReply, cause);
        assert_fails(plugin.create(&request()).await, UnexpectedReply, cause);
    }
}

#[tokio::test]
async fn a_list_that_would_bloat_status_is_refused() {
    let many: Vec<_> = (0..10_001)
        .map(|id| json!({"id": id.to_string(), "name": "a"}))
        .collect();
    for (templates, cause) in [
        (json!(many), "more than 10000 templates"),
        (
            json!([{"id": "1", "name": "x".repeat(2000)}]),
            "templates[0], which takes more than 1024 bytes",
        ),
        (
            json!([{"id": "1", "name": "a", "snapshots": vec![""; 500]}]),
            "more than 1024 bytes",
        ),
        (
            json!([{"id": "1", "name": "a", "kubeVersion": "\u{1b}[2J"}]),
            "control character",
        ),
        (json!([{"id": "", "name": "a"}]), "without an id"),
        (
            json!([{"id": "1", "name": "a"}, {"id": "1", "name": "b"}]),
            "two templates with the id \"1\"",
        ),
    ] {
        let (_server, plugin) = answering(says(200, json!({"templates": templates}))).await;
        assert_fails(plugin.templates().await, UnexpectedReply, cause);
    }
}

#[tokio::test]
async fn null_is_no_addresses_but_not_no_templates() {
    let (_server, plugin) = answering(says(200, vm_with("addresses", Value::Null))).await;
    assert_eq!(plugin.create(&request()).await.unwrap().addresses, []);
    let (_server, plugin) = answering(says(200, json!({"templates": null}))).await;
    assert_fails(plugin.templates().await, UnexpectedReply, "[] for none");
}

#[tokio::test]
async fn only_a_plugins_written_null_means_absent() {
    let absent = json!({"vm": null});
    let plain = |status| ResponseTemplate::new(status).set_body_json(&absent);
    let cases: [(_, ErrorKind, _); 9] = [
        (
            says(200, json!({})),
            UnexpectedReply,
            "not the expected JSON",
        ),
        (says(404, absent.clone()), UnexpectedReply, "HTTP 404"),
        (
            says(500, json!({"kind": "Novel", "message": "a"})),
            UnexpectedReply,
            "at kind",
        ),
        (
            says(403, json!({"kind": "QuotaExceeded", "message": " "})),
            QuotaExceeded,
            "gave no cause",
        ),
        (plain(200), UnexpectedReply, "no Refit-Protocol header"),
        (plain(404), UnexpectedReply, "no Refit-Protocol header"),
        (plain(502), Unavailable, "502 Bad Gateway"),
        (
            plain(307).insert_header("location", "/elsewhere"),
            UnexpectedReply,
            "HTTP 307",
        ),
        (
            plain(200).insert_header("refit-protocol", "2"),
            InvalidConfig,
            "version 2, and this Refit speaks version 1",
        ),
    ];
    for (response, kind, cause) in cases {
        let (server, plugin) = answering(response).await;
        assert_fails(plugin.find(&owner()).await, kind, cause);
        assert_eq!(server.received_requests().await.unwrap().len(), 1);
    }
    let (_server, plugin) = answering(says(200, absent)).await;
    assert_eq!(plugin.find(&owner()).await, Ok(None));
}

#[tokio::test]
async fn a_plugins_texts_are_cut_and_lose_the_token() {
    let text = format!("{TOKEN}\n{}", "on and ".repeat(5000));
    let (_server, plugin) =
        answering(says(400, json!({"kind": "QuotaExceeded", "message": text}))).await;
    let error = plugin.create(&request()).await.unwrap_err();
    let (_server, plugin) = answering(says(200, vm_with("fault", json!(text)))).await;
    let fault = plugin.find(&owner()).await.unwrap().unwrap().fault.unwrap();
    assert_eq!(error.kind, QuotaExceeded);
    for text in [error.message, fault] {
        assert!(
            text.starts_with("[hidden] on and") && text.len() == 1000,
            "{text}"
        );
    }
}

async fn streaming(chunk: &'static [u8], pause: Duration) -> Served {
    Served::routes(Router::new().fallback(move || async move {
        let chunks = stream::repeat(chunk).then(move |chunk| async move {
            tokio::time::sleep(pause).await;
            Ok::<_, Infallible>(chunk)
        });
        ([("refit-protocol", "1")], Body::from_stream(chunks))
    }))
    .await
}

#[tokio::test]
async fn an_endless_reply_is_cut_off_by_size_or_by_time() {
    let flood = streaming(&[b' '; 1 << 16], Duration::ZERO).await;
    assert_fails(
        plugin_at(&flood.url, json!({})).unwrap().templates().await,
        UnexpectedReply,
        "larger than 4194304",
    );
    let trickle = streaming(b" ", Duration::from_millis(50)).await;
    let plugin = plugin_at(&trickle.url, json!({"timeoutSeconds": 1})).unwrap();
    assert_fails(
        plugin.find(&owner()).await,
        Unavailable,
        "within 1 s (config.timeoutSeconds)",
    );
}

#[tokio::test]
async fn a_listing_gets_all_the_time_that_the_provider_allows() {
    for seconds in [1, 300, 600] {
        let plugin = plugin_at("http://127.0.0.1:1", json!({"timeoutSeconds": seconds})).unwrap();
        let limit = plugin.listing_limit().as_secs();
        assert!((seconds + 1..seconds + 10).contains(&limit), "{limit}");
    }
}

#[tokio::test]
async fn a_plugin_that_hangs_up_is_unavailable() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let plugin = plugin_at(&url, json!({})).unwrap();
    let owner = owner();
    let (found, ()) = tokio::join!(plugin.find(&owner), async { drop(listener.accept().await) });
    assert_fails(found, Unavailable, &url);
}

#[tokio::test]
async fn a_stuck_plugin_holds_only_its_own_slots() {
    let arrived = Arc::new(AtomicUsize::new(0));
    let count = arrived.clone();
    let stuck = Served::routes(Router::new().fallback(move || {
        count.fetch_add(1, Ordering::Relaxed);
        std::future::pending::<()>()
    }))
    .await;
    let healthy = Served::start(Arc::new(Memory::new(None)), None).await;
    let plugin = plugin_at(
        &stuck.url,
        json!({"maxConcurrentCalls": 2, "timeoutSeconds": 600}),
    )
    .unwrap();
    let neighbour = plugin_at(&healthy.url, json!({"maxConcurrentCalls": 1})).unwrap();
    let others = async {
        while arrived.load(Ordering::Relaxed) < 2 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        assert_eq!(neighbour.templates().await.unwrap().len(), 1);
        for outcome in join_all((0..5).map(|_| plugin.capacity())).await {
            assert_fails(outcome, Throttled, "config.maxConcurrentCalls");
        }
    };
    tokio::select! {
        _ = join_all((0..2).map(|_| plugin.capacity())) => panic!("the stuck plugin answered"),
        () = others => assert_eq!(arrived.load(Ordering::Relaxed), 2),
    }
}
