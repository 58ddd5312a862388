//! Templates, sizes, networks and deletion.

use refit_providers::{AddressType, BootstrapFormat, Capacity, Interface, StaticAddress};
use refit_tests::openstack::Fault;

use super::*;

fn fixed(address: &str, prefix: u8, gateway: Option<&str>) -> StaticAddress {
    StaticAddress {
        address: address.parse().unwrap(),
        prefix,
        gateway: gateway.map(|text| text.parse().unwrap()),
    }
}

#[tokio::test]
async fn a_vm_is_created_once_found_and_deleted_with_its_port() {
    let project = Project::new().await;
    let (driver, request) = (driver(&project.cloud.access()).unwrap(), request("a"));
    assert_eq!(driver.find(&request.owner).await, Ok(None));
    assert!(project.cloud.vms().await.unwrap().is_empty());

    let vm = created(&driver, &request).await;
    let [seen] = project.cloud.vms().await.unwrap().try_into().unwrap();
    assert_eq!(
        (vm.state, &vm.marker, &vm.provider_id),
        (VmState::Running, &request.owner.marker, &seen.provider_id)
    );
    assert_eq!(
        (seen.running, seen.image.as_str(), &seen.hostname),
        (true, IMAGE, &request.owner.name)
    );
    assert_eq!(seen.user_data.as_ref(), Some(&request.bootstrap.data));
    assert_eq!(
        (vm.addresses[0].type_, &vm.addresses[0].address),
        (AddressType::InternalIP, &seen.addresses[0])
    );
    assert_eq!(project.server().await["config_drive"], "True");

    project.cloud.remove_template(IMAGE).await.unwrap();
    assert_eq!(driver.create(&request).await.as_ref(), Ok(&vm));
    let action = format!(
        "/compute/v2.1/servers/{}/action",
        project.server().await["id"].as_str().unwrap()
    );
    project
        .cloud
        .member
        .post(&action, json!({"os-stop": null}))
        .await
        .unwrap();
    until("the stop", async || {
        driver.find(&request.owner).await.unwrap().unwrap().state == VmState::Stopped
    })
    .await;

    deleted(&driver, &request.owner).await;
    project.assert_empty().await;
    assert!(project.cloud.vms().await.unwrap().is_empty());
}

#[tokio::test]
async fn size_zone_key_group_networks_and_hostile_names_reach_the_server() {
    const ODD: &str = "a b&name=nodes#/../%41'\"ü";
    let project = Project::new().await;
    let member = &project.cloud.member;
    project.cloud.add_template(ODD, None).await.unwrap();
    let network = member
        .create("/network/v2.0/networks", "network", json!({"name": ODD}))
        .await
        .unwrap();
    for (version, cidr) in [(4, "198.51.100.0/25"), (6, "2001:db8::/64")] {
        let subnet = json!({"network_id": network, "ip_version": version, "cidr": cidr, "enable_dhcp": false});
        member
            .create("/network/v2.0/subnets", "subnet", subnet)
            .await
            .unwrap();
    }
    let firewall = member
        .create(
            "/network/v2.0/security-groups",
            "security_group",
            json!({"name": ODD}),
        )
        .await
        .unwrap();
    member
        .post(
            "/compute/v2.1/os-keypairs",
            json!({"keypair": {"name": "operator"}}),
        )
        .await
        .unwrap();
    let group = json!({"name": "spread", "policies": ["soft-anti-affinity"]});
    let group = member
        .create("/compute/v2.1/os-server-groups", "server_group", group)
        .await
        .unwrap();

    let options = json!({"securityGroups": [ODD], "allowedAddressPairs": ["192.0.2.10"], "serverGroupID": group});
    let mut request = VmRequest {
        cpus: Some(4),
        memory_mib: Some(8192),
        disk_gib: Some(40),
        ..request_with(options)
    };
    request.template = ODD.into();
    request.zone = Some("nova".into());
    request.bootstrap.data += &"# only fits compressed\n".repeat(5000);
    request.interfaces = vec![
        Interface {
            network: None,
            addresses: vec![fixed("192.0.2.20", 24, Some("192.0.2.1"))],
            nameservers: vec!["192.0.2.53".parse().unwrap()],
        },
        Interface {
            network: Some(ODD.into()),
            addresses: vec![
                fixed("198.51.100.7", 25, None),
                fixed("2001:db8::7", 64, None),
            ],
            nameservers: vec![],
        },
    ];
    let driver =
        project.driver(json!({"allowedFlavors": ["small", "large"], "sshKeyName": "operator"}));
    let vm = created(&driver, &request).await;

    let mut addresses: Vec<_> = vm
        .addresses
        .iter()
        .map(|found| found.address.as_str())
        .collect();
    addresses.sort();
    assert_eq!(addresses, ["192.0.2.20", "198.51.100.7", "2001:db8::7"]);
    let server = project.server().await;
    assert_eq!(server["flavor"]["original_name"], "large");
    assert_eq!(server["key_name"], "operator");
    assert_eq!(server["OS-EXT-AZ:availability_zone"], "nova");
    let group = member
        .get(&format!("/compute/v2.1/os-server-groups/{group}"))
        .await
        .unwrap();
    assert_eq!(group["server_group"]["members"], json!([server["id"]]));
    let [seen] = project.cloud.vms().await.unwrap().try_into().unwrap();
    assert!(seen.image == ODD && seen.user_data == Some(request.bootstrap.data));
    let ports: [Value; 2] = project.ports().await.try_into().unwrap();
    for port in ports {
        assert_eq!(port["security_groups"], json!([firewall]));
        assert_eq!(port["allowed_address_pairs"][0]["ip_address"], "192.0.2.10");
    }
    deleted(&driver, &request.owner).await;
    project.assert_empty().await;
}

#[tokio::test]
async fn a_published_config_finds_its_subnet_and_turns_port_security_off() {
    let project = Project::new().await;
    let subnet = json!({"network_id": project.network_id().await, "ip_version": 4, "cidr": "203.0.113.0/24"});
    project
        .cloud
        .member
        .create("/network/v2.0/subnets", "subnet", subnet)
        .await
        .unwrap();
    let driver = project.driver(json!({
        "network": null,
        "flavor": null,
        "nodeCIDR": "203.0.113.0/24",
        "allowedFlavors": ["medium"],
        "availabilityZones": ["nova"],
        "disablePortSecurity": "true",
    }));
    let mut request = request("a");
    request.bootstrap = Bootstrap {
        format: BootstrapFormat::Ignition,
        data: r#"{"ignition":{}}"#.into(),
    };
    let vm = created(&driver, &request).await;
    assert!(vm.addresses[0].address.starts_with("203.0.113."), "{vm:?}");
    assert_eq!(project.ports().await[0]["port_security_enabled"], false);
    assert_eq!(project.server().await["flavor"]["original_name"], "medium");
    assert_eq!(
        project.cloud.vms().await.unwrap()[0].user_data,
        Some(request.bootstrap.data)
    );
}

#[tokio::test]
async fn what_cannot_be_honoured_is_refused_and_leaves_nothing() {
    let project = Project::new().await;
    let sized = |cpus, options| VmRequest {
        cpus: Some(cpus),
        ..request_with(options)
    };
    let zoned = |zone: &str| VmRequest {
        zone: Some(zone.into()),
        ..request("a")
    };
    let wired = |interface| VmRequest {
        interfaces: vec![Interface::default(), interface],
        ..request("a")
    };
    let at = |address| {
        wired(Interface {
            addresses: vec![address],
            ..Interface::default()
        })
    };
    let resolving = wired(Interface {
        nameservers: vec!["192.0.2.54".parse().unwrap()],
        ..Interface::default()
    });
    let open = project.driver(json!({"network": null}));
    for (request, words) in [
        (sized(3, json!({})), "no flavor with 3 CPUs"),
        (sized(4, json!({})), "more than one flavor with 4 CPUs"),
        (
            sized(4, json!({"flavor": "small"})),
            "asks for 4 CPUs, unlike its flavor small",
        ),
        (
            VmRequest {
                disk_gib: Some(33),
                ..request("a")
            },
            "no flavor with 33 GiB of disk",
        ),
        (
            request_with(json!({"allowedFlavors": ["large"]})),
            "options.allowedFlavors is unknown",
        ),
        (
            request_with(json!({"network": "elsewhere"})),
            r#"no network or subnet "elsewhere""#,
        ),
        (
            request_with(json!({"securityGroups": [""]})),
            r#"no security group """#,
        ),
        (request_with(json!({"sshKeyName": "lost"})), "key_name"),
        (zoned("mars"), "availability zone is not available"),
        (zoned("nova:host"), "must not hold a colon"),
        (
            at(fixed("198.51.100.7", 24, None)),
            "198.51.100.7/24 is in none of the subnets 192.0.2.0/24",
        ),
        (at(fixed("192.0.2.7", 25, None)), "192.0.2.7/25 is in none"),
        (
            at(fixed("192.0.2.7", 24, Some("192.0.2.2"))),
            "192.0.2.2 is not the gateway",
        ),
        (resolving, "192.0.2.54 is not among"),
    ] {
        assert_fails(
            open.create(&request).await,
            ErrorKind::InvalidRequest,
            words,
        );
    }
    let lists = json!({"allowedFlavors": "small", "availabilityZones": "nova", "allowedVolumeTypes": "ssd"});
    let strict = project.driver(lists);
    for (request, words) in [
        (
            request_with(json!({"flavor": "large"})),
            "within config.allowedFlavors",
        ),
        (sized(4, json!({})), "within config.allowedFlavors"),
        (zoned("mars"), "not in config.availabilityZones"),
        (
            request_with(json!({"bootFromVolume": true, "volumeType": "hdd"})),
            "not in config.allowedVolumeTypes",
        ),
    ] {
        assert_fails(
            strict.create(&request).await,
            ErrorKind::InvalidRequest,
            words,
        );
    }
    let mut huge = request("a");
    huge.bootstrap
        .data
        .extend(std::iter::repeat_with(fastrand::alphanumeric).take(100_000));
    assert_fails(
        open.create(&huge).await,
        ErrorKind::BootstrapTooLarge,
        "allows 65535",
    );
    project.assert_empty().await;
}

#[tokio::test]
async fn p4_a_server_without_a_host_shows_its_fault_and_only_its_own_port_and_volume_go() {
    let project = Project::new().await;
    let member = &project.cloud.member;
    let flavor = project.flavor_without_a_host().await;
    let (driver, request) = (
        project.driver(json!({})),
        request_with(json!({"flavor": flavor, "bootFromVolume": true})),
    );
    let name = &request.owner.name;
    let port = json!({"network_id": project.network_id().await, "name": format!("{name}-0")});
    let port = member
        .create("/network/v2.0/ports", "port", port)
        .await
        .unwrap();
    let volume = json!({"size": 1, "name": format!("{name}-root")});
    let volume = member
        .create("/volume/v3/volumes", "volume", volume)
        .await
        .unwrap();

    let vm = created(&driver, &request).await;
    assert_eq!(
        (vm.state, vm.fault.as_deref()),
        (VmState::Failed, Some("No valid host was found."))
    );
    assert_eq!(
        (project.ports().await.len(), project.volumes().await.len()),
        (2, 2)
    );

    deleted(&driver, &request.owner).await;
    let left = [
        project.cloud.servers().await.unwrap(),
        project.ports().await,
        project.volumes().await,
    ]
    .concat();
    assert_eq!(
        left.iter().map(|thing| &thing["id"]).collect::<Vec<_>>(),
        [&json!(port), &json!(volume)]
    );
}

#[tokio::test]
async fn a_server_with_only_the_name_is_never_taken_even_when_the_tag_filter_is_lost() {
    let project = Project::new().await;
    let (driver, theirs) = (project.driver(json!({})), request("a"));
    created(&driver, &theirs).await;
    let ours = VmRequest {
        owner: Owner {
            name: theirs.owner.name.clone(),
            ..request("b").owner
        },
        ..request("b")
    };
    assert_eq!(driver.find(&ours.owner).await, Ok(None));
    assert_fails(
        driver.create(&ours).await,
        ErrorKind::NameTaken,
        &ours.owner.name,
    );
    assert_eq!(driver.delete(&ours.owner).await, Ok(Deletion::Gone));
    project
        .proxy
        .spoil(LIST_SERVERS, 1, Fault::DropMicroversion);
    assert_fails(
        driver.delete(&ours.owner).await,
        ErrorKind::UnexpectedReply,
        "servers",
    );

    // Nor does a server that has lost its tags pass for absent.
    let id = project.server().await["id"].take();
    project
        .cloud
        .member
        .delete(&format!(
            "/compute/v2.1/servers/{}/tags",
            id.as_str().unwrap()
        ))
        .await
        .unwrap();
    assert_eq!(
        driver.find(&theirs.owner).await.unwrap().unwrap().state,
        VmState::Running
    );

    project.cloud.delete_vm(&theirs.owner.name).await.unwrap();
    assert_eq!(driver.find(&theirs.owner).await, Ok(None));
    deleted(&driver, &theirs.owner).await;
    project.assert_empty().await;
}

#[tokio::test]
async fn lists_are_read_to_the_last_page_and_a_failed_page_is_an_error() {
    const LIST_IMAGES: &str = "GET /image/v2/images";
    let project = Project::new().await;
    for name in ["kube-v1.30.0", "twin", "twin"] {
        project.cloud.add_template(name, None).await.unwrap();
    }
    let driver = project.driver(json!({}));
    project.proxy.spoil("GET /", usize::MAX, Fault::PageSize(1));
    let mut templates = driver.templates().await.unwrap();
    templates.sort_by(|a, b| a.name.cmp(&b.name));
    let versions: Vec<_> = templates
        .iter()
        .map(|found| (found.name.as_str(), found.kube_version.as_deref()))
        .collect();
    assert_eq!(
        versions,
        [
            (IMAGE, Some("v1.35.1")),
            ("kube-v1.30.0", None),
            ("twin", None),
            ("twin", None)
        ]
    );
    assert_eq!(
        templates[0].path,
        Some(format!("{}/{IMAGE}", project.cloud.project_id))
    );
    assert_eq!(templates[0].min_disk_gib, Some(10));
    assert_eq!(project.proxy.count(LIST_IMAGES), 5);
    // The tie between two flavors shows only to one who reads past the first of them.
    let tied = VmRequest {
        cpus: Some(4),
        ..request("a")
    };
    assert_fails(
        driver.create(&tied).await,
        ErrorKind::InvalidRequest,
        "more than one flavor",
    );

    project.proxy.heal();
    let from = |template: &str| VmRequest {
        template: template.into(),
        ..request("a")
    };
    assert_fails(
        driver.create(&from("twin")).await,
        ErrorKind::TemplateAmbiguous,
        &templates[3].id,
    );
    assert_fails(
        driver.create(&from("lost")).await,
        ErrorKind::TemplateMissing,
        "lost",
    );

    project.proxy.spoil(LIST_IMAGES, 1, Fault::PageSize(1));
    project
        .proxy
        .spoil(LIST_IMAGES, usize::MAX, Fault::Answer(500, String::new()));
    assert_fails(driver.templates().await, ErrorKind::Unavailable, "500");
    project.proxy.heal();
    let endless = json!({"images": [], "next": "/v2/images?marker=again"}).to_string();
    project
        .proxy
        .spoil(LIST_IMAGES, usize::MAX, Fault::Answer(200, endless));
    assert_fails(
        driver.templates().await,
        ErrorKind::UnexpectedReply,
        "a list that ends",
    );
}

#[tokio::test]
async fn quotas_are_the_capacity_and_a_full_one_is_named() {
    let project = Project::new().await;
    let (admin, id) = (&project.cloud.admin, &project.cloud.project_id);
    let quota = json!({"quota_set": {"instances": 1, "cores": 5, "ram": -1}});
    admin
        .put(&format!("/compute/v2.1/os-quota-sets/{id}"), quota)
        .await
        .unwrap();
    let driver = project.driver(json!({}));
    created(&driver, &request("a")).await;
    assert_eq!(
        driver.capacity().await,
        Ok(Capacity {
            vms: Some(0),
            cpus: Some(3),
            memory_mib: None,
            disk_gib: None
        })
    );
    assert_fails(
        driver.create(&request("b")).await,
        ErrorKind::QuotaExceeded,
        "instances",
    );
    admin
        .put(
            &format!("/network/v2.0/quotas/{id}"),
            json!({"quota": {"port": 1}}),
        )
        .await
        .unwrap();
    assert_fails(
        driver.create(&request("b")).await,
        ErrorKind::QuotaExceeded,
        "port",
    );
    assert_eq!(
        (
            project.cloud.vms().await.unwrap().len(),
            project.ports().await.len()
        ),
        (1, 1)
    );
}
