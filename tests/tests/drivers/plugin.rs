//! Both ends of the plugin protocol.

pub mod examples;
mod liars;
mod openapi;
mod server;

use std::sync::Arc;

use refit_providers::{
    Bootstrap, Credentials, Driver, ErrorKind, Owner, Result, VmRequest, connect,
    plugin::{Server, Tls},
};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::conformance::faulty::Memory;

pub const TOKEN: &str = "a-token-for-the-tests-only";
pub const TEMPLATE: &str = "debian-12";

/// A server on a free loopback port, until dropped.
pub struct Served {
    pub url: String,
    _task: JoinSet<std::io::Result<()>>,
}

impl Served {
    pub async fn start(driver: Arc<dyn Driver>, tls: Option<Tls>) -> Self {
        let server = Server::bind(([127, 0, 0, 1], 0).into(), TOKEN.into(), tls)
            .await
            .unwrap();
        Self {
            url: server.url(),
            _task: JoinSet::from_iter([server.run(driver)]),
        }
    }

    pub async fn routes(router: axum::Router) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        Self {
            url,
            _task: JoinSet::from_iter([axum::serve(listener, router).into_future()]),
        }
    }
}

pub fn token() -> Credentials {
    Credentials::from_iter([("token", TOKEN)])
}

pub fn plugin_at(url: &str, mut config: Value) -> Result<Arc<dyn Driver>> {
    config["url"] = url.into();
    connect("plugin", config.as_object().unwrap(), &token())
}

fn owner() -> Owner {
    Owner::new("default", "prod", "prod-a-x7k2p")
}

fn request() -> VmRequest {
    VmRequest::new(
        owner(),
        TEMPLATE,
        Bootstrap::cloud_config("#cloud-config\n"),
    )
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T>, kind: ErrorKind, cause: &str) {
    let error = outcome
        .err()
        .unwrap_or_else(|| panic!("no error for {cause:?}"));
    assert_eq!(error.kind, kind, "{error}");
    assert!(
        error.message.contains(cause),
        "{cause:?} is not in: {error}"
    );
}

/// Building a driver makes no call.
#[test]
fn plain_http_is_taken_only_to_loopback() {
    for url in [
        "https://plugin.example.com/a/",
        "http://127.0.0.1:8700",
        "http://[::1]:8700",
        "http://LOCALHOST",
    ] {
        assert!(plugin_at(url, json!({})).is_ok(), "{url}");
    }
    for url in [
        "http://plugin.example.com",
        "http://192.0.2.1",
        "http://localhost.example.com",
        "ftp://127.0.0.1",
    ] {
        assert_fails(
            plugin_at(url, json!({})),
            ErrorKind::InvalidConfig,
            "bootstrap data holds the cluster's keys",
        );
    }
}

#[test]
fn wrong_settings_are_refused_by_name() {
    let url = "https://plugin.example.com";
    for (url, config, cause) in [
        ("", json!({}), "config.url is required"),
        (
            "plugin.example.com",
            json!({}),
            "config.url must be an https:// URL",
        ),
        (
            "https://me:pw@plugin.example.com",
            json!({}),
            "must not hold a login",
        ),
        (
            url,
            json!({"timeoutSeconds": 0}),
            "config.timeoutSeconds must be from 1 to 600",
        ),
        (
            url,
            json!({"maxConcurrentCalls": "9999"}),
            "config.maxConcurrentCalls must be from 1 to 256",
        ),
    ] {
        assert_fails(plugin_at(url, config), ErrorKind::InvalidConfig, cause);
    }
    for (key, value, cause) in [
        ("password", TOKEN, "no key \"token\""),
        ("token", "two\nlines", "ASCII"),
    ] {
        let driver = connect(
            "plugin",
            json!({"url": url}).as_object().unwrap(),
            &Credentials::from_iter([(key, value)]),
        );
        assert_fails(driver, ErrorKind::InvalidConfig, cause);
    }
}

#[tokio::test]
async fn a_plugin_is_reached_as_localhost_and_under_a_path() {
    let routes = refit_providers::plugin::router(Arc::new(Memory::new(None)), &TOKEN.into());
    let served = Served::routes(axum::Router::new().nest_service("/dc1", routes)).await;
    let plugin = plugin_at(
        &format!("{}/dc1/", served.url.replace("127.0.0.1", "localhost")),
        json!({}),
    )
    .unwrap();
    assert_eq!(plugin.templates().await.unwrap()[0].name, TEMPLATE);
}

#[tokio::test]
async fn an_oversized_request_is_not_sent_and_a_secrets_worth_of_data_is() {
    let memory = Memory::new(None);
    let served = Served::start(Arc::new(memory.clone()), None).await;
    let plugin = plugin_at(&served.url, json!({})).unwrap();
    let sized = |bytes: usize| VmRequest {
        bootstrap: Bootstrap::cloud_config("abc\n".repeat(bytes / 4)),
        ..request()
    };
    assert_fails(
        plugin.create(&sized(3 << 20)).await,
        ErrorKind::BootstrapTooLarge,
        "allows 2097152",
    );
    let mut bloated = request();
    bloated
        .options
        .insert("note".into(), "x".repeat(3 << 20).into());
    assert_fails(
        plugin.create(&bloated).await,
        ErrorKind::InvalidRequest,
        "at most 2097152",
    );
    assert_eq!(memory.world().vms.len(), 0);
    plugin.create(&sized(1 << 20)).await.unwrap();
    assert_eq!(memory.world().vms[0].data.len(), 1 << 20);
}
