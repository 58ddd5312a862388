//! A VM from its cloning to its deletion.

use refit_providers::{
    AddressType, BootstrapFormat, Deletion, Interface, StaticAddress, Vm, VmState,
};
use refit_tests::vcsim::{Fault, Seed};

use super::*;

fn addresses(vm: &Vm, type_: AddressType) -> Vec<&str> {
    vm.addresses
        .iter()
        .filter(|address| address.type_ == type_)
        .map(|address| address.address.as_str())
        .collect()
}

fn fixed(address: &str, prefix: u8) -> StaticAddress {
    StaticAddress {
        address: address.parse().unwrap(),
        prefix,
        gateway: None,
    }
}

#[tokio::test]
async fn a_full_clone_runs_as_asked_and_is_deleted_with_its_disk() {
    let (vcsim, driver) = start().await;
    let disks_before = vcsim.disk_files().await.unwrap();
    let request = VmRequest {
        cpus: Some(3),
        memory_mib: Some(8192),
        disk_gib: Some(50),
        ..request("a")
    };
    assert_eq!(driver.find(&request.owner).await.unwrap(), None);

    let seen = created(&vcsim, &driver, &request).await;
    assert_eq!(
        (seen.source.as_str(), seen.running, &seen.hostname),
        (TEMPLATE, true, &request.owner.name)
    );
    assert_eq!(
        (seen.cpus, seen.memory_mib, &seen.disks_gib[..]),
        (3, 8192, &[50][..])
    );
    assert_eq!(seen.networks, ["VM Network"]);
    assert_eq!(seen.user_data.as_ref(), Some(&request.bootstrap.data));
    let unkept = [
        "<vAppConfigRemoved>true<",
        "<diskUuidEnabled>true<",
        "<numCoresPerSocket>1<",
        "<diskMoveType>moveAllDiskBackingsAndDisallowSharing<",
    ];
    assert_clone_asked_for(&vcsim, &unkept).await;

    let vm = driver.find(&request.owner).await.unwrap().unwrap();
    assert_eq!(
        (vm.state, &vm.marker),
        (VmState::Running, &request.owner.marker)
    );
    assert_eq!(vm.provider_id, format!("vsphere://{}", seen.uuid));
    assert_eq!(
        addresses(&vm, AddressType::InternalIP),
        [seen.addresses[0].as_str()]
    );
    assert_eq!(
        addresses(&vm, AddressType::Hostname),
        [request.owner.name.as_str()]
    );
    assert_eq!(driver.create(&request).await.unwrap(), vm);
    assert_eq!(clone_count(&vcsim).await, 1);

    for _ in 0..2 {
        assert_eq!(driver.delete(&request.owner).await.unwrap(), Deletion::Gone);
    }
    assert_eq!(vm_count(&vcsim).await, 0);
    assert_eq!(vcsim.disk_files().await.unwrap(), disks_before);
}

#[tokio::test]
async fn a_linked_clone_hangs_from_the_current_or_the_named_snapshot() {
    let (vcsim, _) = start().await;
    vcsim
        .add(Seed {
            name: "linked",
            template: true,
            snapshots: &["old", "new"],
            ..Seed::default()
        })
        .await
        .unwrap();
    let driver = driver_with(&vcsim, json!({"cloneMode": "linkedClone"}));
    let mut snapshots = Vec::new();
    for (machine, options) in [
        ("a", json!({})),
        ("b", json!({"snapshot": "new"})),
        ("c", json!({"snapshot": "old"})),
    ] {
        let request = VmRequest {
            template: "linked".into(),
            disk_gib: Some(10),
            ..request_with(machine, options)
        };
        assert!(created(&vcsim, &driver, &request).await.running);
        assert_clone_asked_for(&vcsim, &["<diskMoveType>createNewChildDiskBacking<"]).await;
        let body = vcsim.calls("CloneVM_Task").await.unwrap().last_body;
        snapshots.push(body.split_once("<snapshot ").unwrap().1.to_owned());
    }
    assert_eq!(snapshots[0], snapshots[1]);
    assert_ne!(snapshots[0], snapshots[2]);
}

#[tokio::test]
async fn a_request_that_the_clone_could_not_honour_is_refused_before_any_change() {
    let (vcsim, driver) = start().await;
    vcsim
        .add(Seed {
            name: "linked",
            template: true,
            snapshots: &["base"],
            ..Seed::default()
        })
        .await
        .unwrap();
    let linked = request_with("a", json!({"cloneMode": "linkedClone"}));
    let addressed = vec![Interface {
        addresses: vec![fixed("192.0.2.9", 24)],
        ..Interface::default()
    }];
    let ignition = Bootstrap {
        format: BootstrapFormat::Ignition,
        data: "{}".into(),
    };
    for (request, cause) in [
        (linked.clone(), "needs a snapshot"),
        (
            VmRequest {
                template: "linked".into(),
                disk_gib: Some(20),
                ..linked
            },
            "a linked clone cannot grow",
        ),
        (
            request_with("a", json!({"cloneMode": "linkedClone", "snapshot": "x"})),
            "names 0 snapshots",
        ),
        (
            request_with("a", json!({"snapshot": "base"})),
            "needs the cloneMode linkedClone",
        ),
        (
            request_with("a", json!({"cloneMode": "instant"})),
            "options.cloneMode must be",
        ),
        (
            request_with("a", json!({"flavor": "large"})),
            "options.flavor is unknown",
        ),
        (
            VmRequest {
                disk_gib: Some(9),
                ..request("a")
            },
            "10 GiB, which cannot shrink",
        ),
        (
            VmRequest {
                memory_mib: Some(1001),
                ..request("a")
            },
            "multiples of 4",
        ),
        (
            VmRequest {
                interfaces: addressed,
                bootstrap: ignition,
                ..request("a")
            },
            "Ignition",
        ),
    ] {
        assert_fails(
            driver.create(&request).await,
            ErrorKind::InvalidRequest,
            cause,
        );
    }
    assert_eq!(clone_count(&vcsim).await, 0);
}

#[tokio::test]
async fn static_addresses_reach_the_interfaces_that_they_were_given_for() {
    let (vcsim, driver) = start().await;
    let dual = Interface {
        addresses: vec![fixed("192.0.2.9", 24), fixed("2001:db8::9", 64)],
        ..Interface::default()
    };
    let single = Interface {
        addresses: vec![fixed("203.0.113.7", 24)],
        ..Interface::default()
    };
    let request = VmRequest {
        interfaces: vec![dual, single],
        ..request("a")
    };
    let expected = ["192.0.2.9", "2001:db8::9", "203.0.113.7"];
    assert_eq!(created(&vcsim, &driver, &request).await.addresses, expected);
    assert_eq!(
        addresses(
            &driver.find(&request.owner).await.unwrap().unwrap(),
            AddressType::InternalIP
        ),
        expected
    );
}

#[tokio::test]
async fn ignition_goes_under_its_own_key() {
    let (vcsim, driver) = start().await;
    let data = r#"{"ignition": {"version": "3.4.0"}}"#;
    let bootstrap = Bootstrap {
        format: BootstrapFormat::Ignition,
        data: data.into(),
    };
    let seen = created(
        &vcsim,
        &driver,
        &VmRequest {
            bootstrap,
            ..request("a")
        },
    )
    .await;
    assert_eq!(
        (seen.ignition.as_deref(), seen.user_data),
        (Some(data), None)
    );
}

#[tokio::test]
async fn large_bootstrap_data_is_packed_and_oversized_data_is_refused() {
    let (vcsim, driver) = start().await;
    let noise: String = std::iter::repeat_with(fastrand::alphanumeric)
        .take(100_000)
        .collect();
    let oversized = VmRequest {
        bootstrap: Bootstrap::cloud_config(noise),
        ..request("a")
    };
    assert_fails(
        driver.create(&oversized).await,
        ErrorKind::BootstrapTooLarge,
        "allows 65536",
    );
    assert_eq!(vm_count(&vcsim).await, 0);

    let large = VmRequest {
        bootstrap: Bootstrap::cloud_config("#cloud-config\n".repeat(10_000)),
        ..request("a")
    };
    assert_eq!(
        created(&vcsim, &driver, &large).await.user_data,
        Some(large.bootstrap.data)
    );
}

#[tokio::test]
async fn a_volume_that_someone_attached_survives_the_deletion() {
    let (vcsim, driver) = start().await;
    let mut expected = vcsim.disk_files().await.unwrap();
    let request = request("a");
    driver.create(&request).await.unwrap();
    vcsim.attach_volume(&request.owner.name).await.unwrap();
    assert_eq!(driver.delete(&request.owner).await.unwrap(), Deletion::Gone);
    expected.push("volume.vmdk".into());
    assert_eq!(vcsim.disk_files().await.unwrap(), expected);
}

#[tokio::test]
async fn a_stopped_node_is_reported_so_and_is_kept_when_it_cannot_start() {
    let (vcsim, driver) = start().await;
    let request = request("a");
    driver.create(&request).await.unwrap();
    vcsim.power_off(&request.owner.name).await.unwrap();
    assert_eq!(
        driver.find(&request.owner).await.unwrap().unwrap().state,
        VmState::Stopped
    );

    vcsim
        .inject(
            "PowerOnVM_Task",
            1,
            Fault::FailedTask {
                fault: "InsufficientMemoryResourcesFault",
            },
        )
        .await
        .unwrap();
    assert_fails(
        driver.create(&request).await,
        ErrorKind::QuotaExceeded,
        "InsufficientMemory",
    );
    assert_eq!(
        driver.create(&request).await.unwrap().state,
        VmState::Running
    );
    assert_eq!(clone_count(&vcsim).await, 1);
}

#[tokio::test]
async fn a_strangers_vm_of_the_same_name_is_neither_adopted_nor_deleted() {
    let (vcsim, driver) = start().await;
    let request = request("a");
    vcsim
        .add(Seed {
            name: &request.owner.name,
            ..Seed::default()
        })
        .await
        .unwrap();
    assert_fails(
        driver.create(&request).await,
        ErrorKind::NameTaken,
        &request.owner.name,
    );
    assert_eq!(driver.delete(&request.owner).await.unwrap(), Deletion::Gone);
    assert!(matches!(&vcsim.vms().await.unwrap()[..], [stranger] if !stranger.running));
}
