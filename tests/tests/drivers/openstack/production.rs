//! Imported images, data volumes, server groups and the load balancer.

use refit_providers::{Role, Scope};
use refit_tests::{
    images::{Midway, qcow2, raw},
    openstack::Octavia,
};

use super::*;
use crate::images::{bad_content_leaves_nothing, image, import, unfit_disks};

#[tokio::test]
async fn an_image_is_imported_whole_or_not_at_all_and_stays_while_a_server_has_it() {
    let project = Project::new().await;
    // The proxy reads each body whole, and so would hide a cut one from Glance.
    let driver = driver(&project.cloud.access()).unwrap();
    let images = async || project.cloud.images().await.unwrap();
    bad_content_leaves_nothing(&*driver, &qcow2(), &unfit_disks(), async || {
        images().await.len()
    })
    .await;

    let mut image = image("plain", &raw());
    image.options = settings(json!({"hw_disk_bus": "scsi"}));
    import(&*driver, &image, &raw(), Midway::GoesOn)
        .await
        .unwrap();
    let stored = images()
        .await
        .into_iter()
        .find(|it| it["name"] == "plain")
        .unwrap();
    assert_eq!(
        [
            &stored["disk_format"],
            &stored["hw_disk_bus"],
            &stored["status"]
        ],
        ["raw", "scsi", "active"]
    );
    let request = VmRequest {
        template: "plain".into(),
        ..request("a")
    };
    created(&driver, &request).await;
    assert_fails(
        driver.delete_image(&image.owner, Scope::All).await,
        ErrorKind::InvalidRequest,
        "was booted from it",
    );
    deleted(&driver, &request.owner).await;
    driver.delete_image(&image.owner, Scope::All).await.unwrap();
    assert_eq!(images().await.len(), 1);
}

#[tokio::test]
async fn data_volumes_go_with_the_server() {
    let project = Project::new().await;
    let (driver, request) = (
        project.driver(json!({})),
        VmRequest {
            data_disks: vec![3, 4],
            ..request("a")
        },
    );
    assert_eq!(created(&driver, &request).await.state, VmState::Running);
    let volumes = project.volumes().await;
    let mut sizes = Vec::from_iter(
        volumes
            .iter()
            .filter(|it| it["status"] == "in-use")
            .map(|it| it["size"].as_u64()),
    );
    sizes.sort();
    assert_eq!(sizes, [Some(3), Some(4)]);
    deleted(&driver, &request.owner).await;
    project.assert_empty().await;
}

#[tokio::test]
async fn a_control_plane_shares_a_server_group_and_a_pool_and_leaves_neither_behind() {
    let project = Project::new().await;
    let octavia = Octavia::start(&project.cloud).await.unwrap();
    let driver = project.driver(json!({"loadBalancerPoolID": Octavia::POOL}));
    let members = ["a", "b"].map(|name| VmRequest {
        role: Some(Role::ControlPlane),
        ..request(name)
    });
    let worker = request("worker");
    let (a, b, _) = tokio::join!(
        created(&driver, &members[0]),
        async {
            until("the first", async || {
                !project.cloud.servers().await.unwrap().is_empty()
            })
            .await;
            created(&driver, &members[1]).await
        },
        async {
            until("both", async || {
                project.cloud.servers().await.unwrap().len() == 2
            })
            .await;
            created(&driver, &worker).await
        }
    );
    let pool = octavia.members();
    assert_eq!(pool.len(), 2);
    for vm in [a, b] {
        let is_it = |member: &Value| {
            vm.addresses
                .iter()
                .any(|it| member["address"] == it.address)
        };
        assert!(
            pool.iter()
                .any(|member| is_it(member) && member["protocol_port"] == 6443),
            "{pool:?}"
        );
    }
    let groups = async || {
        project
            .cloud
            .member
            .list("/compute/v2.1/os-server-groups", "server_groups")
            .await
            .unwrap()
    };
    let [group] = groups().await.try_into().unwrap();
    assert_eq!(group["members"].as_array().unwrap().len(), 2);
    assert!(group.to_string().contains("soft-anti-affinity"));

    for request in members.iter().chain([&worker]) {
        deleted(&driver, &request.owner).await;
    }
    assert_eq!((octavia.members().len(), groups().await.len()), (0, 0));
    let lost = project
        .driver(json!({"loadBalancerPoolID": "gone"}))
        .create(&members[0])
        .await;
    assert_fails(
        lost,
        ErrorKind::InvalidRequest,
        "no load balancer pool gone",
    );
    project.assert_empty().await;
}

#[tokio::test]
async fn a_root_volume_in_another_zone_than_its_server_is_made_anew() {
    let project = Project::new().await;
    let (driver, request) = (
        project.driver(json!({"bootFromVolume": true})),
        VmRequest {
            zone: Some("nova".into()),
            ..request("a")
        },
    );
    project.proxy.spoil(
        CREATE_SERVER,
        1,
        refit_tests::openstack::Fault::Answer(
            400,
            json!({"badRequest": {"message": "zones differ"}}).to_string(),
        ),
    );
    driver.create(&request).await.unwrap_err();
    let [misplaced] = project.volumes().await.try_into().unwrap();
    let elsewhere = |reply: &mut Value| reply["volumes"][0]["availability_zone"] = json!("other");
    project.proxy.spoil(
        "GET /volume/v3/volumes/detail",
        1,
        refit_tests::openstack::Fault::EditReply(elsewhere),
    );
    let step = || async {
        Ok(driver
            .create(&request)
            .await
            .ok()
            .filter(|vm| vm.state == VmState::Running))
    };
    retry::poll("the VM", PATIENCE, step).await.unwrap();
    let [root] = project.volumes().await.try_into().unwrap();
    assert!(root["id"] != misplaced["id"] && root["availability_zone"] == "nova");
}
