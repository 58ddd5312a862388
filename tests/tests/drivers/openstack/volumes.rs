//! Boot from volume, on a real Cinder whose back end stores nothing.

use refit_tests::openstack::Fault;

use super::*;

const CREATE_VOLUME: &str = "POST /volume/v3/volumes";

#[tokio::test]
async fn the_root_volume_is_made_once_and_goes_with_the_server_while_an_attached_one_stays() {
    let project = Project::new().await;
    let member = &project.cloud.member;
    project
        .cloud
        .admin
        .create("/volume/v3/types", "volume_type", json!({"name": "ssd"}))
        .await
        .unwrap();
    let config = json!({"bootFromVolume": true, "allowedVolumeTypes": ["ssd"], "rootVolumeAvailabilityZone": "nova"});
    let (driver, request) = (
        project.driver(config),
        VmRequest {
            disk_gib: Some(33),
            ..request("a")
        },
    );
    project.proxy.spoil(CREATE_VOLUME, 1, Fault::LoseReply);
    assert_eq!(
        driver.create(&request).await.unwrap_err().kind,
        ErrorKind::Unavailable
    );
    until("the volume", async || {
        project.volumes().await[0]["status"] == "available"
    })
    .await;
    project.cloud.remove_template(IMAGE).await.unwrap();

    assert_eq!(created(&driver, &request).await.state, VmState::Running);
    let [root] = project.volumes().await.try_into().unwrap();
    assert_eq!(
        [&root["size"], &root["volume_type"], &root["status"]],
        [&json!(33), &json!("ssd"), &json!("in-use")]
    );
    assert_eq!(project.cloud.vms().await.unwrap()[0].image, IMAGE);
    assert_eq!(driver.capacity().await.unwrap().disk_gib, Some(1000 - 33));

    let claim = member
        .create(
            "/volume/v3/volumes",
            "volume",
            json!({"size": 1, "name": "pvc"}),
        )
        .await
        .unwrap();
    let claim_is = async |status: &str| {
        member
            .get(&format!("/volume/v3/volumes/{claim}"))
            .await
            .unwrap()["volume"]["status"]
            == status
    };
    until("the claim", async || claim_is("available").await).await;
    let server = project.server().await["id"].take();
    let attachments = format!(
        "/compute/v2.1/servers/{}/os-volume_attachments",
        server.as_str().unwrap()
    );
    member
        .post(
            &attachments,
            json!({"volumeAttachment": {"volumeId": claim}}),
        )
        .await
        .unwrap();
    until("the attachment", async || claim_is("in-use").await).await;

    deleted(&driver, &request.owner).await;
    let [left] = project.volumes().await.try_into().unwrap();
    assert_eq!([&left["name"], &left["status"]], ["pvc", "available"]);
}

#[tokio::test]
async fn a_volume_that_is_refused_fails_or_gets_no_server_does_not_stay() {
    let project = Project::new().await;
    let admin = &project.cloud.admin;
    let nowhere = json!({"name": "nowhere", "extra_specs": {"volume_backend_name": "none"}});
    admin
        .create("/volume/v3/types", "volume_type", nowhere)
        .await
        .unwrap();
    let driver = project.driver(json!({"bootFromVolume": true}));

    let huge = VmRequest {
        disk_gib: Some(5000),
        ..request("a")
    };
    assert_fails(
        driver.create(&huge).await,
        ErrorKind::QuotaExceeded,
        "gigabytes",
    );
    let far = request_with(json!({"rootVolumeAvailabilityZone": "mars"}));
    assert_fails(driver.create(&far).await, ErrorKind::InvalidRequest, "mars");
    let unplaceable = request_with(json!({"volumeType": "nowhere"}));
    assert_fails(
        driver.create(&unplaceable).await,
        ErrorKind::TaskFailed,
        "has the status error",
    );
    until("the failed volume to go", async || {
        project.volumes().await.is_empty()
    })
    .await;

    let keyless = request_with(json!({"sshKeyName": "lost"}));
    assert_fails(
        driver.create(&keyless).await,
        ErrorKind::InvalidRequest,
        "key_name",
    );
    assert_eq!(project.volumes().await[0]["size"], 20);
    deleted(&driver, &keyless.owner).await;
    project.assert_empty().await;
}

#[tokio::test]
async fn cinder_may_be_missing_from_the_catalog_or_have_its_older_type() {
    fn retype(login: &mut Value, type_: &str) {
        let mut catalog = login["token"]["catalog"].as_array_mut().unwrap().iter_mut();
        catalog
            .find(|service| service["type"] == "block-storage")
            .unwrap()["type"] = json!(type_);
    }
    let (project, request) = (Project::new().await, request("a"));
    project
        .proxy
        .spoil(LOG_IN, 1, Fault::EditReply(|login| retype(login, "other")));
    let driver = project.driver(json!({"bootFromVolume": true}));
    assert_fails(
        driver.create(&request).await,
        ErrorKind::InvalidRequest,
        "the catalog has no block storage",
    );
    assert_eq!(driver.delete(&request.owner).await, Ok(Deletion::Gone));

    project.proxy.spoil(
        LOG_IN,
        1,
        Fault::EditReply(|login| retype(login, "volumev3")),
    );
    assert_eq!(
        project
            .driver(json!({"bootFromVolume": true}))
            .capacity()
            .await
            .unwrap()
            .disk_gib,
        Some(1000)
    );
}
