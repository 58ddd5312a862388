//! Importing, building and deleting templates.

use refit_providers::{Role, Scope};
use refit_tests::images::{Midway, ova, ova_with_disk_named, qcow2};

use super::*;
use crate::images::{bad_content_leaves_nothing, image, import};

#[tokio::test]
async fn a_bad_ova_leaves_no_vm_and_no_lease() {
    let (vcsim, driver) = start().await;
    let unfit = [
        (
            ova_with_disk_named("../node-disk1.vmdk"),
            "not a plain file at its top",
        ),
        (
            ova_with_disk_named("/etc/cron.d/job"),
            "not a plain file at its top",
        ),
        (ova_with_disk_named("other.vmdk"), "which it does not hold"),
        (qcow2(), "OVA"),
    ];
    let count = async || vm_count(&vcsim).await + vcsim.disk_files().await.unwrap().len();
    bad_content_leaves_nothing(&*driver, &ova(), &unfit, count).await;
    let calls = async |method| vcsim.calls(method).await.unwrap().count;
    assert_eq!(calls("HttpNfcLeaseComplete").await, 0);
    assert_eq!(calls("HttpNfcLeaseAbort").await, calls("ImportVApp").await);
}

#[tokio::test]
async fn a_template_stays_while_a_linked_clone_rests_on_it() {
    let ((vcsim, driver), image) = (start().await, image("node", &ova()));
    import(&*driver, &image, &ova(), Midway::GoesOn)
        .await
        .unwrap();
    let request = VmRequest {
        template: "node".into(),
        ..request_with("a", json!({"cloneMode": "linkedClone"}))
    };
    let clone = created(&vcsim, &driver, &request).await;
    vcsim.link_to_source(&clone.name).await.unwrap();
    assert_fails(
        driver.delete_image(&image.owner, Scope::All).await,
        ErrorKind::InvalidRequest,
        &clone.name,
    );
    vcsim.delete_vm(&clone.name).await.unwrap();
    driver.delete_image(&image.owner, Scope::All).await.unwrap();
    assert_eq!(vcsim.templates().await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_built_template_keeps_nothing_of_its_build_and_a_copy_is_not_ours() {
    let ((vcsim, driver), image) = (start().await, image("node", b""));
    let build = VmRequest {
        owner: image.owner.clone(),
        role: Some(Role::Build),
        ..request("")
    };
    driver.create(&build).await.unwrap();
    assert_fails(
        driver.capture(&image).await,
        ErrorKind::InvalidRequest,
        "no stopped VM",
    );
    vcsim.power_off(&image.owner.name).await.unwrap();
    driver.capture(&image).await.unwrap();
    let templates = vcsim.templates().await.unwrap();
    assert_eq!(
        templates
            .iter()
            .find(|it| it.name == "node")
            .unwrap()
            .user_data,
        None
    );

    let notes = format!("REFIT_MARKER={}", image.owner.marker);
    vcsim
        .add(refit_tests::vcsim::Seed {
            name: "copy",
            template: true,
            notes: &notes,
            ..Default::default()
        })
        .await
        .unwrap();
    let listed = driver.templates().await.unwrap();
    assert_eq!(
        Vec::from_iter(
            listed
                .iter()
                .filter(|it| it.marker.is_some())
                .map(|it| &it.name)
        ),
        ["node"]
    );
    let node = created(
        &vcsim,
        &driver,
        &VmRequest {
            template: "node".into(),
            ..request("a")
        },
    )
    .await;
    assert!(node.running && node.user_data.unwrap().contains(JOIN_TOKEN));
}
