//! Lost replies, late requests, throttling and garbage.

use base64::{Engine, prelude::BASE64_STANDARD};
use refit_tests::openstack::Fault;

use super::*;

const BAD_GATEWAY: &str = "<html><h1>No upstream</h1></html>";

#[tokio::test]
async fn m1_a_lost_reply_or_a_503_gives_exactly_one_vm() {
    let project = Project::new().await;
    let (driver, request) = (project.driver(json!({"settleSeconds": 2})), request("a"));
    for (call, fault) in [
        (CREATE_SERVER, Fault::LoseReply),
        (CREATE_SERVER, Fault::AnswerAfterwards(503)),
        (CREATE_SERVER, Fault::Answer(503, BAD_GATEWAY.into())),
        ("POST /network/v2.0/ports", Fault::LoseReply),
    ] {
        project.proxy.spoil(call, 1, fault);
        assert_eq!(
            driver.create(&request).await.unwrap_err().kind,
            ErrorKind::Unavailable
        );
        assert_eq!(created(&driver, &request).await.state, VmState::Running);
        assert_eq!(
            (
                project.cloud.vms().await.unwrap().len(),
                project.ports().await.len()
            ),
            (1, 1)
        );
        deleted(&driver, &request.owner).await;
        project.assert_empty().await;
    }
}

#[tokio::test]
async fn m1_a_failed_look_up_is_never_read_as_absent() {
    let project = Project::new().await;
    let (driver, request) = (project.driver(json!({})), request("a"));
    created(&driver, &request).await;
    for (status, body, kind) in [
        (503, BAD_GATEWAY, ErrorKind::Unavailable),
        (404, BAD_GATEWAY, ErrorKind::UnexpectedReply),
        (200, BAD_GATEWAY, ErrorKind::UnexpectedReply),
        (200, "{}", ErrorKind::UnexpectedReply),
        (
            403,
            r#"{"forbidden": {"message": "Policy doesn't allow it"}}"#,
            ErrorKind::Forbidden,
        ),
    ] {
        project
            .proxy
            .spoil(LIST_SERVERS, usize::MAX, Fault::Answer(status, body.into()));
        let status = status.to_string();
        assert_fails(driver.find(&request.owner).await, kind, &status);
        assert_fails(driver.create(&request).await, kind, &status);
        assert_fails(driver.delete(&request.owner).await, kind, &status);
        project.proxy.heal();
    }
    // Nova leaves the servers of a cell that is down out of a list, and fails to show them.
    project.proxy.spoil(
        LIST_SERVERS,
        1,
        Fault::Answer(200, r#"{"servers": []}"#.into()),
    );
    project.proxy.spoil(
        "GET /compute/v2.1/servers/",
        usize::MAX,
        Fault::Answer(500, String::new()),
    );
    assert_fails(
        driver.find(&request.owner).await,
        ErrorKind::Unavailable,
        "500",
    );
    assert_eq!(
        (
            project.proxy.count(CREATE_SERVER),
            project.proxy.count("DELETE")
        ),
        (1, 0)
    );
}

/// Drops a `create` whose request for the server reaches Nova only later.
async fn abandon_create(project: &Project, request: &VmRequest) {
    project
        .proxy
        .spoil(CREATE_SERVER, 1, Fault::Delay(Duration::from_secs(4)));
    let driver = project.driver(json!({}));
    tokio::select! {
        outcome = driver.create(request) => panic!("the create ended with {outcome:?}"),
        () = until("the request", async || project.proxy.count(CREATE_SERVER) == 1) => {}
    }
}

#[tokio::test]
async fn a_create_dropped_midway_is_awaited_and_not_repeated() {
    let (project, request) = (Project::new().await, request("a"));
    abandon_create(&project, &request).await;
    assert_eq!(
        created(&project.driver(json!({"settleSeconds": 120})), &request)
            .await
            .state,
        VmState::Running
    );
    assert_eq!(
        (
            project.proxy.count(CREATE_SERVER),
            project.ports().await.len()
        ),
        (1, 1)
    );
}

#[tokio::test]
async fn delete_outwaits_a_create_that_is_still_on_its_way() {
    let (project, request) = (Project::new().await, request("a"));
    abandon_create(&project, &request).await;
    deleted(
        &project.driver(json!({"settleSeconds": 120})),
        &request.owner,
    )
    .await;
    assert_eq!(project.proxy.count("DELETE /compute/v2.1/servers/"), 1);
    project.assert_empty().await;
}

#[tokio::test]
async fn throttled_calls_wait_and_make_one_vm() {
    let project = Project::new().await;
    for call in [LIST_SERVERS, "POST /network/v2.0/ports", CREATE_SERVER] {
        project
            .proxy
            .spoil(call, 2, Fault::Answer(429, String::new()));
    }
    assert_eq!(
        created(&project.driver(json!({})), &request("a"))
            .await
            .state,
        VmState::Running
    );
    assert_eq!(project.proxy.count(CREATE_SERVER), 3);
    assert_eq!(
        (
            project.cloud.vms().await.unwrap().len(),
            project.ports().await.len()
        ),
        (1, 1)
    );
}

#[tokio::test]
async fn a_soft_deleted_server_is_deleted_by_force() {
    let project = Project::new().await;
    let (driver, request) = (project.driver(json!({})), request("a"));
    created(&driver, &request).await;
    // Deferred deletion is a setting of the whole cloud, so the proxy plays it.
    let path = format!(
        "/compute/v2.1/servers/{}",
        project.server().await["id"].as_str().unwrap()
    );
    project.proxy.spoil(
        LIST_SERVERS,
        1,
        Fault::EditReply(|list| list["servers"] = json!([])),
    );
    let soft_deleted = Fault::EditReply(|shown| shown["server"]["status"] = json!("SOFT_DELETED"));
    project.proxy.spoil(&format!("GET {path}"), 1, soft_deleted);
    deleted(&driver, &request.owner).await;
    assert_eq!(project.proxy.count(&format!("POST {path}/action")), 1);
    project.assert_empty().await;
}

#[tokio::test]
async fn bootstrap_data_that_nova_quotes_reaches_neither_the_error_nor_the_log() {
    use tracing_subscriber::util::SubscriberInitExt;

    let project = Project::new().await;
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_writer(log.reopen().unwrap());
    // This also takes in the `log` records of the libraries.
    let _logging = subscriber.set_default();
    // Too short for the general rule that hides long runs of base64.
    let request = VmRequest {
        bootstrap: Bootstrap::cloud_config(JOIN_TOKEN),
        ..request("a")
    };
    project.proxy.spoil(
        CREATE_SERVER,
        1,
        Fault::EditRequest(|body| body["server"]["unheard_of"] = json!(true)),
    );
    let outcome = project.driver(json!({})).create(&request).await;
    let error = assert_fails(
        outcome,
        ErrorKind::InvalidRequest,
        "'user_data': '[hidden]'",
    );
    assert!(
        error.message.contains("'unheard_of' was unexpected"),
        "{error}"
    );
    let log = std::fs::read_to_string(log.path()).unwrap();
    assert!(log.contains("osauth"), "the library's records are missing");
    for secret in [
        &BASE64_STANDARD.encode(JOIN_TOKEN),
        JOIN_TOKEN,
        refit_tests::openstack::PASSWORD,
        "gAAAA",
    ] {
        assert!(
            !log.contains(secret) && !error.message.contains(secret),
            "{secret} leaked"
        );
    }
    project.assert_empty().await;
}

#[tokio::test]
async fn a_failed_repeat_of_the_server_is_passed_over_and_removed() {
    let project = Project::new().await;
    let (driver, request) = (project.driver(json!({})), request("a"));
    let vm = created(&driver, &request).await;
    let flavor = project.flavor_without_a_host().await;
    let original = project.server().await;
    let repeat = json!({
        "name": original["name"],
        "tags": original["tags"],
        "imageRef": original["image"]["id"],
        "flavorRef": flavor,
        "networks": "none",
    });
    project
        .cloud
        .member
        .create("/compute/v2.1/servers", "server", repeat)
        .await
        .unwrap();
    let servers = async || project.cloud.servers().await.unwrap();
    until("the failure", async || {
        servers()
            .await
            .iter()
            .any(|server| server["status"] == "ERROR")
    })
    .await;

    assert_eq!(
        driver.find(&request.owner).await.unwrap().as_ref(),
        Some(&vm)
    );
    assert_eq!(driver.create(&request).await, Ok(vm));
    until("the repeat to go", async || servers().await.len() == 1).await;
    assert_eq!(project.server().await["id"], original["id"]);
}

/// A claim that fails makes Nova answer "No valid host" to whichever test creates servers side by side.
#[tokio::test]
async fn the_cloud_itself_grants_ten_claims_on_one_host_at_once() -> anyhow::Result<()> {
    let cloud = Project::new().await.cloud;
    let id = |number: u8| format!("00000000-0000-4000-8000-{number:012}");
    let host = format!("/placement/resource_providers/{}", id(0));
    cloud
        .admin
        .post(
            "/placement/resource_providers",
            json!({"name": "no compute node", "uuid": id(0)}),
        )
        .await?;
    let inventory =
        json!({"resource_provider_generation": 0, "inventories": {"VCPU": {"total": 10}}});
    cloud
        .admin
        .put(&format!("{host}/inventories"), inventory)
        .await?;
    let claim = async |number| {
        let allocations = json!([{"resource_provider": {"uuid": id(0)}, "resources": {"VCPU": 1}}]);
        cloud
            .admin
            .put(
                &format!("/placement/allocations/{}", id(number)),
                json!({"allocations": allocations}),
            )
            .await
    };
    futures::future::try_join_all((1..=10).map(claim)).await?;
    assert_eq!(
        cloud.admin.get(&format!("{host}/usages")).await?["usages"]["VCPU"],
        10
    );
    Ok(())
}
