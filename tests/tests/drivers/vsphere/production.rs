//! Data disks, and control planes on different hosts.

use refit_providers::Role;
use refit_tests::vcsim::Fault;

use super::*;

#[tokio::test]
async fn data_disks_go_with_the_vm_and_a_volume_stays() {
    let (vcsim, driver) = start().await;
    let (before, request) = (
        vcsim.disk_files().await.unwrap(),
        VmRequest {
            data_disks: vec![30, 40],
            ..request("a")
        },
    );
    created(&vcsim, &driver, &request).await;
    assert_eq!(
        created(&vcsim, &driver, &request).await.disks_gib,
        [10, 30, 40]
    );
    vcsim.attach_volume(&request.owner.name).await.unwrap();
    driver.delete(&request.owner).await.unwrap();
    assert_eq!(
        vcsim.disk_files().await.unwrap(),
        [before, vec!["volume.vmdk".into()]].concat()
    );
}

#[tokio::test]
async fn the_rule_follows_a_control_plane_through_a_rollout_and_a_refusal_only_warns() {
    let vcsim = Vcsim::start_with_hosts().await.unwrap();
    vcsim.add_template(TEMPLATE, None).await.unwrap();
    let driver = driver_with(&vcsim, json!({}));
    let members = ["a", "b", "c", "d"].map(|name| VmRequest {
        role: Some(Role::ControlPlane),
        ..request(name)
    });
    let names = members.each_ref().map(|it| it.owner.name.clone());
    for request in members.iter().chain([&request("worker")]) {
        driver.create(request).await.unwrap();
    }
    assert_eq!(vcsim.kept_apart().await.unwrap(), [&names[..3]]);
    driver.delete(&members[0].owner).await.unwrap();
    assert_eq!(vcsim.kept_apart().await.unwrap(), [&names[1..]]);
    for request in &members[1..3] {
        driver.delete(&request.owner).await.unwrap();
    }
    assert!(vcsim.kept_apart().await.unwrap().is_empty());

    vcsim
        .inject(
            "ReconfigureComputeResource_Task",
            1,
            Fault::Refusal {
                fault: "NoPermission",
            },
        )
        .await
        .unwrap();
    assert!(created(&vcsim, &driver, &members[0]).await.running);
    assert!(driver.warnings()[0].starts_with("control plane VMs are not spread"));
}
