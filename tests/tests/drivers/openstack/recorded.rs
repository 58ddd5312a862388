//! Replies recorded from another installation.

use refit_providers::Capacity;
use wiremock::{
    Mock, MockServer, ResponseTemplate,
    matchers::{method, path, query_param, query_param_is_missing},
};

use super::*;

fn recorded(name: &str) -> String {
    std::fs::read_to_string(refit_tests::fixture(&format!(
        "platforms/openstack/{name}.json"
    )))
    .unwrap()
}

fn reply(status: u16, body: String) -> ResponseTemplate {
    ResponseTemplate::new(status).set_body_raw(body, "application/json")
}

async fn answer(server: &MockServer, verb: &str, at: &str, reply: ResponseTemplate) {
    Mock::given(method(verb))
        .and(path(at))
        .respond_with(reply)
        .mount(server)
        .await;
}

/// Starts over with a recorded login whose catalog points back here.
async fn reset(server: &MockServer, token: &str) {
    server.reset().await;
    let ports = [5000, 9292, 8774, 9696, 8778];
    let token = ports.iter().fold(recorded(token), |text, port| {
        ["/", "\""].iter().fold(text, |text, end| {
            text.replace(
                &format!("http://127.0.0.1:{port}{end}"),
                &format!("{}{end}", server.uri()),
            )
        })
    });
    answer(
        server,
        "POST",
        "/v3/auth/tokens",
        reply(201, token).insert_header("x-subject-token", "token"),
    )
    .await;
    answer(
        server,
        "GET",
        "/v2.0/ports",
        reply(200, r#"{"ports": []}"#.into()),
    )
    .await;
}

#[tokio::test]
#[ignore = "needs REFIT_FIXTURES"]
async fn recorded_images_and_limits_are_read() {
    let server = MockServer::start().await;
    reset(&server, "token-application-credential").await;
    let images = || Mock::given(path("/image/v2/images"));
    let first = images().and(query_param_is_missing("marker"));
    first
        .respond_with(reply(200, recorded("images-page-1")))
        .mount(&server)
        .await;
    let second = images().and(query_param(
        "marker",
        "37dedbd6-eaac-4829-aa6b-9c694a31a87d",
    ));
    second
        .respond_with(reply(200, recorded("images-page-2")))
        .mount(&server)
        .await;
    answer(
        &server,
        "GET",
        "/v2.1/limits",
        reply(200, recorded("limits")),
    )
    .await;

    let driver = driver(&access_at(&server.uri())).unwrap();
    let templates = driver.templates().await.unwrap();
    assert_eq!(templates.len(), 3);
    assert_eq!(
        (
            templates[1].name.as_str(),
            templates[1].kube_version.as_deref()
        ),
        ("node-1.34.1", Some("1.34.1"))
    );
    let free = Capacity {
        vms: Some(0),
        cpus: Some(16),
        memory_mib: Some(47104),
        disk_gib: None,
    };
    assert_eq!(driver.capacity().await, Ok(free));
}

#[tokio::test]
#[ignore = "needs REFIT_FIXTURES"]
async fn recorded_servers_and_errors_are_read() {
    let (server, owner) = (MockServer::start().await, request("a").owner);
    let find = async |list| {
        reset(&server, "token-password").await;
        answer(&server, "GET", "/v2.1/servers/detail", list).await;
        driver(&access_at(&server.uri()))
            .unwrap()
            .find(&owner)
            .await
    };
    for (name, state, addresses, fault) in [
        ("server-show-build", VmState::Creating, 0, None),
        ("server-show-active", VmState::Running, 1, None),
        (
            "server-show-error",
            VmState::Failed,
            0,
            Some("No valid host was found."),
        ),
    ] {
        let mut shown: Value = serde_json::from_str(&recorded(name)).unwrap();
        shown["server"]["tags"] = json!([format!("refit-{}", owner.marker)]);
        let vm = find(reply(
            200,
            json!({"servers": [shown["server"]]}).to_string(),
        ))
        .await
        .unwrap()
        .unwrap();
        assert_eq!(
            (vm.state, vm.addresses.len(), vm.fault.as_deref()),
            (state, addresses, fault)
        );
    }
    assert_eq!(find(reply(200, recorded("servers-by-tag"))).await, Ok(None));
    for (status, name, kind, words) in [
        (
            200,
            "servers-page-1",
            ErrorKind::UnexpectedReply,
            "a list that ends",
        ),
        (
            400,
            "error-400-image",
            ErrorKind::InvalidRequest,
            "Can not find requested image",
        ),
        (
            401,
            "error-401-nova",
            ErrorKind::LoginFailed,
            "requires authentication",
        ),
        (
            403,
            "error-403-quota",
            ErrorKind::QuotaExceeded,
            "already used 2 of 2 instances",
        ),
        (
            404,
            "error-404-server",
            ErrorKind::InvalidRequest,
            "could not be found",
        ),
    ] {
        assert_fails(find(reply(status, recorded(name))).await, kind, words);
    }
}
