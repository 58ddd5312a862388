//! Where a VM goes, in a datacenter that offers a choice.

use refit_providers::{Capacity, Deletion, Interface};

use super::*;

const POLICY: &str = "vSAN Default Storage Policy";

async fn start_large() -> (Vcsim, Arc<dyn Driver>) {
    let vcsim = Vcsim::start_large().await.unwrap();
    vcsim.add_template(TEMPLATE, None).await.unwrap();
    let config =
        json!({"resourcePool": "DC0_C0_RP1", "datastore": "LocalDS_0", "network": "DC0_DVPG0"});
    let driver = driver_with(&vcsim, config);
    (vcsim, driver)
}

#[tokio::test]
async fn options_override_the_config_and_the_vm_is_still_found_and_deleted() {
    let (vcsim, driver) = start_large().await;
    let plain = created(&vcsim, &driver, &request("a")).await;
    assert_eq!(
        (plain.pool.as_str(), plain.folder.as_str()),
        ("DC0_C0_RP1", "vm")
    );
    assert_eq!(plain.networks, ["DC0_DVPG0"]);
    assert!(plain.files.starts_with("[LocalDS_0]"));

    // Repeating a name is what makes a folder.
    for _ in 0..2 {
        vcsim.add_template("other", None).await.unwrap();
    }
    let path = driver
        .templates()
        .await
        .unwrap()
        .pop()
        .unwrap()
        .path
        .unwrap();
    let folder = path.split('/').nth(3).unwrap();
    let options = json!({"resourcePool": "/DC0/host/DC0_C1/Resources", "datastore": "LocalDS_1", "folder": folder});
    let request = request_with("b", options);
    let moved = created(&vcsim, &driver, &request).await;
    assert_eq!(
        (
            moved.cluster.as_str(),
            moved.pool.as_str(),
            moved.folder.as_str()
        ),
        ("DC0_C1", "Resources", folder)
    );
    assert!(moved.files.starts_with("[LocalDS_1]"));
    assert_eq!(driver.delete(&request.owner).await.unwrap(), Deletion::Gone);
    assert_eq!(vm_count(&vcsim).await, 1);
}

#[tokio::test]
async fn every_kind_of_network_can_be_joined_in_the_order_asked() {
    let (vcsim, driver) = start_large().await;
    let names = [
        Some("DC0_NSXPG0"),
        Some("VM Network"),
        None,
        Some("DC0_NSX0"),
    ];
    let interfaces = names
        .map(|name| Interface {
            network: name.map(str::to_owned),
            ..Interface::default()
        })
        .into();
    let seen = created(
        &vcsim,
        &driver,
        &VmRequest {
            interfaces,
            ..request("a")
        },
    )
    .await;
    assert_eq!(
        seen.networks,
        ["DC0_NSXPG0", "VM Network", "DC0_DVPG0", "DC0_NSXPG1"]
    );
}

#[tokio::test]
async fn a_failure_domain_is_its_options_or_else_the_cluster_of_its_name() {
    let (vcsim, driver) = start_large().await;
    for (zone, options, cluster, pool) in [
        ("DC0_C0", json!({}), "DC0_C0", "DC0_C0_RP1"),
        ("DC0_C1", json!({}), "DC0_C1", "Resources"),
        (
            "room-1",
            json!({"resourcePool": "DC0_C1/Resources/DC0_C1_RP1"}),
            "DC0_C1",
            "DC0_C1_RP1",
        ),
        (
            "array-2",
            json!({"datastore": "LocalDS_1"}),
            "DC0_C0",
            "DC0_C0_RP1",
        ),
    ] {
        let seen = created(
            &vcsim,
            &driver,
            &VmRequest {
                zone: Some(zone.into()),
                ..request_with(zone, options)
            },
        )
        .await;
        assert_eq!(
            (seen.cluster.as_str(), seen.pool.as_str()),
            (cluster, pool),
            "{zone}"
        );
    }
    let nowhere = VmRequest {
        zone: Some("room-9".into()),
        ..request("a")
    };
    assert_fails(
        driver.create(&nowhere).await,
        ErrorKind::InvalidRequest,
        "\"room-9\" has no resourcePool option",
    );
}

#[tokio::test]
async fn a_missing_wrong_or_ambiguous_setting_is_refused_with_the_candidates() {
    let (vcsim, driver) = start_large().await;
    for (config, cause) in [
        (
            json!({}),
            "config.resourcePool is required, since the login sees /DC0/host/DC0_C0, /DC0/host/DC0_C1",
        ),
        (
            json!({"resourcePool": "DC0_C0"}),
            "config.network is required",
        ),
        (
            json!({"resourcePool": "DC0_C0", "network": "VM Network"}),
            "config.datastore is required",
        ),
        (
            json!({"resourcePool": "Resources"}),
            "is ambiguous: /DC0/host/DC0_C0/Resources, /DC0/host/DC0_C1/Resources",
        ),
        (
            json!({"datacenter": "DC9"}),
            "config.datacenter \"DC9\" is not found; the login sees /DC0",
        ),
        (
            json!({"folder": "network"}),
            "config.folder \"network\" is not found",
        ),
    ] {
        assert_fails(
            driver_with(&vcsim, config).create(&request("a")).await,
            ErrorKind::InvalidConfig,
            cause,
        );
    }
    for key in [
        "resourcePool",
        "datastore",
        "datastoreURL",
        "storagePolicyName",
        "network",
        "folder",
    ] {
        let outcome = driver
            .create(&request_with("a", json!({key: "<none>"})))
            .await;
        assert_fails(
            outcome,
            ErrorKind::InvalidRequest,
            &format!("options.{key} \"<none>\" is not"),
        );
    }
    assert_eq!(clone_count(&vcsim).await, 0);
}

#[tokio::test]
async fn a_datastore_can_be_named_by_its_url() {
    let (vcsim, driver) = start_large().await;
    let url = vcsim.datastore_url("LocalDS_1").await.unwrap();
    let seen = created(
        &vcsim,
        &driver,
        &request_with("a", json!({"datastoreURL": url})),
    )
    .await;
    assert!(seen.files.starts_with("[LocalDS_1]"), "{}", seen.files);
}

#[tokio::test]
async fn a_storage_policy_picks_the_roomiest_datastore_and_covers_the_home_and_the_disk() {
    let (vcsim, _) = start_large().await;
    let config =
        json!({"resourcePool": "DC0_C0", "network": "VM Network", "storagePolicyName": POLICY});
    // The template takes room on the other one.
    let seen = created(&vcsim, &driver_with(&vcsim, config), &request("a")).await;
    assert!(seen.files.starts_with("[LocalDS_1]"), "{}", seen.files);
    let profile = "<profileId>aa6d5a82-1c88-45da-85d3-3d74b91a5bad</profileId></profile>";
    assert_clone_asked_for(
        &vcsim,
        &[
            &format!("{profile}</disk>"),
            &format!("{profile}</location>"),
        ],
    )
    .await;
}

#[tokio::test]
async fn capacity_is_that_of_the_configured_pool_and_datastore() {
    let (vcsim, driver) = start_large().await;
    let before = driver.capacity().await.unwrap();
    assert_eq!(before.memory_mib, Some(1 << 20));
    driver
        .create(&VmRequest {
            disk_gib: Some(50),
            ..request("a")
        })
        .await
        .unwrap();
    assert_eq!(
        driver.capacity().await.unwrap().disk_gib,
        Some(before.disk_gib.unwrap() - 50)
    );
    assert_eq!(
        driver_with(&vcsim, json!({})).capacity().await.unwrap(),
        Capacity::default()
    );
}
