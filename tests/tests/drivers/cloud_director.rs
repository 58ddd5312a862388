//! The Cloud Director driver against a fake site.

use futures::future::join_all;
use refit_mocks::{
    cloud_director::{API_TOKEN, Site},
    fake::{Service, Size},
};
use refit_providers::{Capacity, ErrorKind, Interface, Owner, VmRequest, VmState};
use serde_json::json;

use crate::fakes::{
    self, SLOW, TEMPLATE, addresses, checks, common_tests, fixed_interface, recorded, request,
    with_options,
};

type Bench = fakes::Bench<Site>;

common_tests!(Site);
common_tests!(Site: a_spare_is_cloned_once_without_data_and_finished_by_create);

fn vapps(bench: &Bench) -> Vec<String> {
    bench
        .fake
        .state()
        .vapps
        .iter()
        .map(|vapp| format!("{}/{}", vapp.vdc, vapp.name))
        .collect()
}

#[tokio::test]
async fn p6_paging_goes_on_until_the_total_is_reached() {
    checks::every_page_of_templates_is_read(Bench::start().await).await;
}

#[tokio::test]
async fn p7_machines_that_find_their_vapp_busy_each_get_one_vm() {
    let bench = Bench::start().await;
    bench.switches(|switches| switches.task_time = SLOW);
    bench.fake.state().busy_changes = 3;
    let requests = ["a", "b", "c"].map(request);
    let vms = join_all(requests.iter().map(|request| bench.driver.create(request))).await;
    assert!(
        vms.iter()
            .all(|vm| vm.as_ref().is_ok_and(|vm| vm.state == VmState::Running)),
        "{vms:?}"
    );
    assert!(bench.switches(|switches| switches.busy_refusals) >= 3);
    assert_eq!(bench.vms().len(), 3);
    assert_eq!(vapps(&bench), ["vdc-a/prod.default"]);

    join_all(requests.iter().map(|request| bench.remove(&request.owner))).await;
    assert!(bench.objects().is_empty());
}

#[tokio::test]
async fn each_cluster_has_a_vapp_in_each_vdc_until_its_last_vm_goes() {
    let bench = Bench::start().await;
    let namesake = VmRequest {
        owner: Owner::new("blue", "prod", "a"),
        ..request("a")
    };
    let elsewhere = VmRequest {
        zone: Some("vdc-b".into()),
        ..request("c")
    };
    for request in [&request("a"), &request("b"), &namesake, &elsewhere] {
        bench.run(request).await;
    }
    bench.remove(&request("a").owner).await;
    assert_eq!(
        vapps(&bench),
        [
            "vdc-a/prod.default",
            "vdc-a/prod.blue",
            "vdc-b/prod.default"
        ]
    );
    bench.remove(&request("b").owner).await;
    bench.remove(&elsewhere.owner).await;
    assert_eq!(bench.objects(), ["prod.blue", &namesake.owner.name]);
}

#[tokio::test]
async fn a_vm_that_is_added_while_the_last_one_goes_survives() {
    let bench = Bench::start().await;
    bench.run(&request("0")).await;
    for number in 0..4 {
        bench.switches(|switches| switches.task_time = SLOW / 8 * number);
        let [old, new] = [number, number + 1].map(|number| request(&number.to_string()));
        tokio::join!(bench.remove(&old.owner), bench.run(&new));
        assert!(matches!(&bench.vms()[..], [vm] if vm.running && vm.name == new.owner.name));
    }
}

#[tokio::test]
async fn a_strangers_vapp_of_the_clusters_name_is_left_alone() {
    let bench = Bench::start().await;
    bench.run(&request("a")).await;
    bench.fake.state().vapps[0].description = "Someone else's".into();
    bench
        .fake
        .state()
        .delete_vm(&request("a").owner.name)
        .unwrap();
    bench
        .refuses(&request("b"), ErrorKind::NameTaken, "prod.default")
        .await;
    bench.remove(&request("b").owner).await;
    assert_eq!(bench.objects(), ["prod.default"]);
}

#[tokio::test]
async fn a_copy_of_our_vm_is_not_ours() {
    let (bench, request) = (Bench::start().await, request("a"));
    bench.run(&request).await;
    bench
        .fake
        .state()
        .copy_vm(&request.owner.name, "backup")
        .unwrap();
    bench.remove(&request.owner).await;
    assert_eq!(bench.driver.find(&request.owner).await, Ok(None));
    bench.remove(&request.owner).await;
    assert_eq!(bench.objects(), ["prod.default", "backup"]);
}

#[tokio::test]
async fn catalogs_tell_templates_of_one_name_apart() {
    let mut bench = Bench::start().await;
    bench.fake.state().add_template(TEMPLATE, None).unwrap();
    bench.fake.state().templates[1]
        .metadata
        .insert("kube_version".into(), "v1.35.1".into());
    bench
        .refuses(&request("a"), ErrorKind::TemplateAmbiguous, "k8s-2/k8s")
        .await;
    bench
        .run(&VmRequest {
            template: "k8s-2/k8s".into(),
            ..request("a")
        })
        .await;

    let catalog = "a&b, <c>;name==*";
    bench.fake.state().templates[1].catalog = catalog.into();
    bench.configure(json!({"catalog": catalog}));
    let [only] = &bench.driver.templates().await.unwrap()[..] else {
        panic!("expected one template")
    };
    assert_eq!(only.path, Some(format!("{catalog}/k8s")));
    assert_eq!(
        (only.kube_version.as_deref(), only.min_disk_gib),
        (Some("v1.35.1"), Some(20))
    );
}

#[tokio::test]
async fn policies_and_storage_profiles_are_applied_within_the_providers_list() {
    let mut bench = Bench::start().await;
    bench.switches(|switches| switches.page_size = Some(1));
    bench
        .configure(json!({"sizingPolicies": ["large", "huge"], "placementPolicy": "rack-1", "storageProfile": "gold"}));
    for (request, cause) in [
        (
            with_options("a", json!({"sizingPolicy": "small"})),
            "allows only large, huge",
        ),
        (
            with_options("a", json!({"sizingPolicy": "huge"})),
            "no sizing policy",
        ),
        (
            with_options("a", json!({"placementPolicy": "large"})),
            "no placement policy",
        ),
        (
            with_options("a", json!({"storageProfile": "tin"})),
            "no storage profile",
        ),
        (
            VmRequest {
                cpus: Some(4),
                ..request("a")
            },
            "does not comply",
        ),
    ] {
        bench
            .refuses(&request, ErrorKind::InvalidRequest, cause)
            .await;
    }
    bench.run(&request("a")).await;
    let site = bench.fake.state();
    assert_eq!(
        (&site.vms[0].policies[..], site.vms[0].storage_profile),
        (&["rack-1", "large"][..], "gold")
    );
    assert_eq!(
        site.size(&request("a").owner.name).unwrap(),
        Size {
            cpus: 8,
            memory_mib: 16384,
            disk_gib: 20
        }
    );
}

#[tokio::test]
async fn the_guest_is_told_the_addresses_that_the_site_reserved() {
    let bench = Bench::start().await;
    let storage = Interface {
        network: Some("storage".into()),
        ..Interface::default()
    };
    let mut dhcp = with_options("dhcp", json!({"ipAllocation": "dhcp"}));
    dhcp.interfaces = vec![Interface::default(), fixed_interface("10.0.200.5")];
    bench.run(&dhcp).await;
    let interfaces = vec![Interface::default(), storage];
    let pooled = bench
        .run(&VmRequest {
            interfaces,
            cpus: Some(3),
            ..request("pool")
        })
        .await;

    let site = bench.fake.state();
    let device = |vm: usize, nic: usize| {
        let mut device =
            site.vms[vm].metadata()["network"]["ethernets"][format!("id{nic}")].clone();
        let matcher = device.as_object_mut().unwrap().remove("match").unwrap();
        assert_eq!(matcher["macaddress"], site.vms[vm].nics[nic].mac);
        device
    };
    let pool = |nic: usize| json!([format!("{}/16", addresses(&pooled)[nic])]);
    assert_eq!(device(0, 0), json!({"dhcp4": true}));
    assert_eq!(
        device(0, 1),
        json!({"dhcp4": false, "addresses": ["10.0.200.5/16"], "gateway4": "10.0.0.1"})
    );
    assert_eq!(
        device(1, 0),
        json!({"dhcp4": false, "addresses": pool(0), "gateway4": "10.0.0.1", "nameservers": {"addresses": ["10.0.0.2"]}})
    );
    assert_eq!(
        device(1, 1),
        json!({"dhcp4": false, "addresses": pool(1), "nameservers": {"addresses": ["10.1.0.2"]}})
    );
    assert!(site.vms.iter().all(|vm| !vm.is_customized));
}

#[tokio::test]
async fn data_beyond_a_guestinfo_value_is_compressed() {
    let (bench, mut request) = (Bench::start().await, request("a"));
    request.bootstrap.data += &"# padding\n".repeat(10_000);
    bench.run(&request).await;
    assert_eq!(
        bench.vms()[0].user_data.as_ref(),
        Some(&request.bootstrap.data)
    );
}

#[tokio::test]
async fn a_login_that_cannot_set_bootstrap_data_leaves_no_vm() {
    let bench = Bench::start().await;
    bench.fake.state().drops_extra_config = true;
    bench
        .refuses(&request("a"), ErrorKind::Forbidden, "ExtraConfig")
        .await;
}

#[tokio::test]
async fn a_vm_first_boots_with_its_own_data_whatever_the_template_holds() {
    let (bench, request) = (Bench::start().await, request("a"));
    bench.fake.state().templates[0]
        .extra_config
        .insert("guestinfo.userdata".into(), "#cloud-config\n{}".into());
    bench.run(&request).await;
    assert_eq!(bench.vms()[0].user_data, Some(request.bootstrap.data));
    assert_eq!(bench.fake.state().vms[0].boots, 1);
}

#[tokio::test]
async fn a_vm_that_was_started_without_data_is_not_running_until_it_has_them() {
    let (bench, request) = (Bench::start().await, request("a"));
    bench.driver.prepare(&request).await.unwrap();
    bench.fake.state().start_vm(&request.owner.name).unwrap();
    let found = bench.driver.find(&request.owner).await.unwrap().unwrap();
    assert_eq!(found.state, VmState::Creating);
    bench.run(&request).await;
    assert_eq!(bench.vms()[0].user_data, Some(request.bootstrap.data));
}

#[tokio::test]
async fn a_vapps_leases_never_end_where_the_organization_allows_it() {
    let bench = Bench::start().await;
    bench.fake.state().limits_leases = true;
    bench.run(&request("a")).await;
    assert!(!bench.fake.state().vapps[0].leases.contains(&0));
    bench.fake.state().limits_leases = false;
    bench.run(&request("b")).await;
    assert_eq!(bench.fake.state().vapps[0].leases, [0, 0]);
}

#[tokio::test]
async fn a_vm_that_finds_no_memory_is_kept_and_started_later() {
    let bench = Bench::start().await;
    checks::a_vm_without_room_to_run_is_kept(bench, |site, is_full| site.memory_is_full = is_full)
        .await;
}

#[tokio::test]
async fn links_are_followed_on_the_configured_site_alone() {
    let (bench, other) = (Bench::start().await, wiremock::MockServer::start().await);
    bench.fake.state().public_url = Some(other.uri());
    bench.run(&request("a")).await;
    bench.remove(&request("a").owner).await;
    assert!(other.received_requests().await.unwrap().is_empty());
}

#[tokio::test]
async fn an_api_token_logs_in_and_a_session_ends_on_closing() {
    let mut bench = Bench::start().await;
    bench.run(&request("a")).await;
    bench.driver.close().await;
    assert_eq!(bench.switches(|switches| switches.open_logins()), 0);
    bench.access.credentials = [("apiToken".into(), API_TOKEN.into())].into();
    bench.configure(json!({}));
    bench.run(&request("b")).await;
}

#[tokio::test]
async fn an_api_version_that_the_site_does_not_serve_is_named() {
    let mut bench = Bench::start().await;
    bench.configure(json!({"apiVersion": "99.0"}));
    bench
        .refuses(&request("a"), ErrorKind::InvalidConfig, "API version")
        .await;
}

#[tokio::test]
async fn wrong_credentials_are_named() {
    checks::wrong_credentials_are_named(Bench::start().await, "password", "hunter22", "401").await;
    checks::wrong_credentials_are_named(
        Bench::start().await,
        "apiToken",
        "r3voked",
        "Invalid refresh token",
    )
    .await;
}

#[tokio::test]
#[ignore = "needs REFIT_FIXTURES"]
async fn recorded_replies_are_read() {
    let bench = Bench::start().await;
    let found = |record: &str| {
        format!(
            r#"<QueryResultRecords total="{}">{record}</QueryResultRecords>"#,
            usize::from(!record.is_empty())
        )
    };
    let record = |name: &str, path: &str| {
        found(&format!(
            r#"<Record name="{name}" catalogName="c" status="RESOLVED" href="{}/api/{path}"/>"#,
            bench.fake.url()
        ))
    };
    bench.serve("/vdc/vdc-a", recorded("vcd/vdc.xml"));
    let Capacity {
        vms, memory_mib, ..
    } = bench.driver.capacity().await.unwrap();
    assert_eq!((vms, memory_mib), (Some(100), Some(23439 - 6656)));

    bench.serve("/query", record("win", "vAppTemplate/vappTemplate-7d70"));
    bench.serve("/vappTemplate-7d70", recorded("vcd/vapp-template.xml"));
    bench.serve("/metadata", "<Metadata/>");
    let [template] = &bench.driver.templates().await.unwrap()[..] else {
        panic!("expected one template")
    };
    assert_eq!(
        (&*template.id, &template.kube_version),
        ("urn:vcloud:vapptemplate:7d70", &None)
    );

    // The recorded VM has no description, so it is a stranger's until it gets the marker.
    let owner = Owner {
        name: "93e8f5e5-7b61-40ed-ae94-4193eda19fec".into(),
        ..request("a").owner
    };
    let vapp = recorded("vcd/vapp.xml");
    let marked = vapp.replace(
        "<Description></Description>",
        &format!("<Description>{}</Description>", owner.marker),
    );
    let mut outcomes = Vec::new();
    for vapp in [vapp, marked] {
        bench.serve("/query", found(""));
        bench.serve("/query", record("prod.default", "vApp/vapp-2c38"));
        bench.serve("/vapp-2c38", vapp);
        outcomes.push(bench.driver.find(&owner).await.unwrap());
    }
    let [None, Some(vm)] = &outcomes[..] else {
        panic!("{outcomes:?}")
    };
    assert_eq!(
        vm.provider_id,
        "vmware-cloud-director://urn:vcloud:vm:350947aa-c16e-4eb3-98c1-fced9dac6dbc"
    );
    // It is powered on, with no bootstrap data of this owner.
    assert_eq!(
        (vm.state, addresses(vm)),
        (VmState::Creating, vec!["10.12.6.23"])
    );
}

#[tokio::test]
async fn a_fast_provisioned_disk_is_consolidated_to_grow_and_a_missing_right_is_named() {
    let bench = Bench::start().await;
    let grown = |name| VmRequest {
        disk_gib: Some(50),
        ..request(name)
    };
    bench.fake.state().provisions_fast = true;
    bench.run(&grown("a")).await;
    assert_eq!(
        bench
            .fake
            .state()
            .size(&grown("a").owner.name)
            .unwrap()
            .disk_gib,
        50
    );

    bench.fake.state().forbids_consolidation = true;
    for _ in 0..2 {
        let error = bench.driver.create(&grown("b")).await.unwrap_err();
        assert!(
            error.kind == ErrorKind::Forbidden && error.message.contains("Consolidate"),
            "{error:?}"
        );
        assert_eq!(bench.vms().len(), 2);
    }
}
