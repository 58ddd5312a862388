//! The oVirt driver against a fake engine.

use refit_mocks::{
    fake::{Call, Fault, Service},
    ovirt::{Engine, Initialization},
};
use refit_providers::{Bootstrap, ErrorKind, Interface, Owner, VmRequest, VmState};
use serde_json::json;

use crate::fakes::{
    self, TEMPLATE, addresses, checks, common_tests, connect, fixed_interface, recorded, request,
    with_options,
};

type Bench = fakes::Bench<Engine>;

common_tests!(Engine);
common_tests!(Engine: a_spare_is_cloned_once_without_data_and_finished_by_create);

/// As large as a control plane's, with its keys.
fn large(machine: &str, tail: &str) -> VmRequest {
    let data = format!(
        "## template: jinja\n#cloud-config\nkeys: {}\n{tail}",
        "k".repeat(12_000)
    );
    VmRequest {
        bootstrap: Bootstrap::cloud_config(data),
        ..request(machine)
    }
}

#[tokio::test]
async fn p5_the_template_of_the_machines_data_center_is_used_by_id() {
    let mut bench = Bench::start().await;
    let local = bench.fake.state().templates[0].id.clone();
    let remote = bench
        .fake
        .state()
        .add_template_in("remote", TEMPLATE, "kube_version=v1.20.0")
        .unwrap();
    bench.configure(json!({"datacenter": null}));
    assert!(matches!(&bench.driver.templates().await.unwrap()[..], [only] if only.id == local));

    // The template belongs to the cluster `Default`, and serves `edge` too.
    bench
        .run(&VmRequest {
            zone: Some("edge".into()),
            ..request("a")
        })
        .await;
    bench
        .run(&with_options("b", json!({"ovirtCluster": "remote"})))
        .await;
    let placed: Vec<_> = bench
        .fake
        .state()
        .vms
        .iter()
        .map(|vm| (vm.cluster, vm.template_id.clone()))
        .collect();
    assert_eq!(placed, [("edge", local), ("remote", remote)]);
    bench.remove(&request("b").owner).await;
    assert_eq!(bench.vms().len(), 1);

    bench.configure(json!({"datacenter": "dc1"}));
    bench
        .refuses(
            &with_options("c", json!({"ovirtCluster": "remote"})),
            ErrorKind::InvalidRequest,
            "dc1",
        )
        .await;
}

#[tokio::test]
async fn versions_of_a_template_are_told_apart_by_number() {
    let bench = Bench::start().await;
    let second = bench
        .fake
        .state()
        .add_template_in("Default", TEMPLATE, "")
        .unwrap();
    bench
        .refuses(&request("a"), ErrorKind::TemplateAmbiguous, "k8s@2")
        .await;
    bench
        .run(&VmRequest {
            template: "k8s@2".into(),
            ..request("a")
        })
        .await;
    assert_eq!(bench.fake.state().vms[0].template_id, second);
}

#[tokio::test]
async fn options_choose_the_profile_the_storage_domain_and_the_type() {
    let bench = Bench::start().await;
    let options = json!({"vnicProfile": "storage/storage", "storageDomainName": "fast", "vmType": "server", "clone": "false"});
    let mut request = with_options("a", options);
    request.interfaces = vec![
        Interface::default(),
        Interface {
            network: Some("ovirtmgmt".into()),
            ..Interface::default()
        },
    ];
    bench.run(&request).await;
    bench
        .refuses(
            &with_options("b", json!({"storageDomainName": "iso"})),
            ErrorKind::InvalidRequest,
            "iso",
        )
        .await;
    let engine = bench.fake.state();
    let vm = &engine.vms[0];
    assert_eq!(
        vm.nics.iter().map(|nic| nic.network).collect::<Vec<_>>(),
        ["storage", "ovirtmgmt"]
    );
    assert_eq!(
        (engine.disks[0].domain, &*vm.type_, vm.cloned),
        ("fast", "server", false)
    );
}

#[tokio::test]
async fn data_that_just_fills_a_payload_file_arrives_unchanged() {
    let bench = Bench::start().await;
    let mut request = request("a");
    request.bootstrap.data = format!("{:я<8192}", "#cloud-config\n# ");
    bench.run(&request).await;
    assert_eq!(
        bench.vms()[0].user_data.as_ref(),
        Some(&request.bootstrap.data)
    );
}

#[tokio::test]
async fn larger_data_goes_through_the_engine_and_bootstraps_once() {
    let bench = Bench::start().await;
    let mut request = large(
        "a",
        "name: '{{ ds.meta_data.hostname }} {{v1.local_hostname}}'\n",
    );
    request.interfaces = vec![fixed_interface("10.0.200.5"), Interface::default()];
    request
        .options
        .insert("guestInterfaces".into(), json!(["eth0", "enp2s0"]));
    assert_eq!(addresses(&bench.run(&request).await)[0], "10.0.200.5");

    let (name, seen) = (&request.owner.name, bench.vms().remove(0));
    assert_eq!(seen.hostname, *name);
    let data = seen.user_data.unwrap();
    let last = |key: &str| {
        data.lines()
            .rev()
            .find_map(|line| line.strip_prefix(key))
            .unwrap()
            .to_owned()
    };
    assert_eq!(last("name: "), format!("'{name} {name}'"));
    assert_eq!(
        (
            last("keys: ").len(),
            &*last("ssh_pwauth: "),
            &*last("disable_root: ")
        ),
        (12_000, "false", "true")
    );
    let nics = bench.fake.state().vms[0]
        .initialization
        .clone()
        .unwrap()
        .nics;
    assert_eq!(
        nics,
        [
            vec!["eth0", "10.0.200.5", "255.255.0.0", "10.0.0.1"],
            vec!["enp2s0", "dhcp"]
        ]
    );

    bench.fake.state().stop_vm(name).unwrap();
    bench.run(&request).await;
    assert_eq!(bench.fake.state().vms[0].guest.bootstraps, 1);
}

#[tokio::test]
async fn larger_data_that_the_engine_would_spoil_is_refused() {
    let bench = Bench::start().await;
    for tail in [
        "zone: {{ ds.meta_data.zone }}",
        "{% if x %}",
        "open: {{ hostname",
    ] {
        bench
            .refuses(&large("a", tail), ErrorKind::InvalidRequest, "line 4")
            .await;
    }
    let script = VmRequest {
        bootstrap: Bootstrap::cloud_config("#!/bin/sh\n".repeat(1000)),
        ..request("a")
    };
    bench
        .refuses(&script, ErrorKind::InvalidRequest, "#cloud-config")
        .await;
}

#[tokio::test]
async fn larger_data_takes_nothing_from_the_templates_initialization() {
    let bench = Bench::start().await;
    let fixed = ["eth0", "10.0.9.9", "255.255.0.0"].map(String::from);
    bench.fake.state().templates[0].initialization = Some(Initialization {
        authorized_keys: "ssh-ed25519 of-the-builder".into(),
        nics: vec![fixed.into()],
        ..Initialization::default()
    });
    assert_ne!(addresses(&bench.run(&large("a", "")).await), ["10.0.9.9"]);
    let given = bench.fake.state().vms[0].initialization.clone().unwrap();
    assert_eq!(given.authorized_keys, "");
}

#[tokio::test]
async fn larger_data_with_a_static_address_needs_the_guests_name_for_its_card() {
    let (bench, mut request) = (Bench::start().await, large("a", ""));
    request.interfaces = vec![fixed_interface("10.0.200.5")];
    bench
        .refuses(&request, ErrorKind::InvalidRequest, "guestInterfaces")
        .await;
}

#[tokio::test]
async fn a_vm_that_no_host_can_run_is_kept_and_started_later() {
    let bench = Bench::start().await;
    checks::a_vm_without_room_to_run_is_kept(bench, |engine, is_full| {
        engine.hosts_are_full = is_full
    })
    .await;
}

#[tokio::test]
async fn a_vm_that_the_engine_has_lost_sight_of_has_not_failed() {
    let (bench, request) = (Bench::start().await, request("a"));
    bench.run(&request).await;
    for status in ["unknown", "not_responding", "unassigned"] {
        bench.fake.state().vms[0].status = status;
        let error = bench.driver.find(&request.owner).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Unavailable);
        assert!(error.message.contains(status), "{error}");
    }
}

#[tokio::test]
async fn a_snapshot_that_holds_a_volume_is_named_and_the_volume_is_kept() {
    let (bench, request) = (Bench::start().await, request("a"));
    bench.run(&request).await;
    let name = &request.owner.name;
    bench.fake.state().attach_volume(name, "pvc-1").unwrap();
    bench.fake.state().vms[0].snapshots = vec!["nightly".into()];
    let error = bench.driver.delete(&request.owner).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::InvalidRequest);
    assert!(error.message.contains("nightly"), "{error}");

    bench.fake.state().vms[0].snapshots.clear();
    bench.remove(&request.owner).await;
    assert_eq!(bench.objects(), ["pvc-1"]);
}

#[tokio::test]
async fn an_engine_that_chooses_its_own_ids_still_gets_one_vm() {
    let bench = Bench::start().await;
    bench.fake.state().ignores_ids = true;
    bench.fake.inject(Call::Create, Fault::LostReply, 1);
    let request = request("a");
    assert_eq!(
        bench.driver.create(&request).await.unwrap_err().kind,
        ErrorKind::Unavailable
    );
    assert_eq!(
        bench
            .driver
            .find(&request.owner)
            .await
            .unwrap()
            .unwrap()
            .state,
        VmState::Creating
    );
    let vm = bench.run(&request).await;
    assert!(matches!(&bench.vms()[..], [only] if only.provider_id == vm.provider_id));
    bench.remove(&request.owner).await;
    assert!(bench.objects().is_empty());
}

#[tokio::test]
async fn a_wrong_password_is_named() {
    checks::wrong_credentials_are_named(
        Bench::start().await,
        "password",
        "hunter22",
        "Invalid user credentials",
    )
    .await;
}

#[tokio::test]
async fn the_address_may_be_the_bare_engine_in_the_secret_and_closing_logs_out() {
    let mut bench = Bench::start().await;
    bench.access.config.remove("url");
    assert!(
        connect(&bench.access)
            .err()
            .unwrap()
            .message
            .starts_with("config.url is required")
    );
    bench
        .access
        .credentials
        .insert("url".into(), bench.fake.url());
    bench.configure(json!({}));
    assert_eq!(bench.driver.templates().await.unwrap().len(), 1);
    assert_eq!(bench.switches(|switches| switches.open_logins()), 1);
    bench.driver.close().await;
    assert_eq!(bench.switches(|switches| switches.open_logins()), 0);
}

#[tokio::test]
#[ignore = "needs REFIT_FIXTURES"]
async fn recorded_templates_are_read() {
    let mut bench = Bench::start().await;
    bench.configure(json!({"datacenter": null}));
    let cluster =
        r#"<cluster id="1c273044-e6ca-492f-9ac2-47381b626808"><name>Default</name></cluster>"#;
    bench.serve("/clusters", format!("<clusters>{cluster}</clusters>"));
    bench.serve("/templates", recorded("ovirt/templates.xml"));
    let templates = bench.driver.templates().await.unwrap();
    let paths: Vec<_> = templates
        .iter()
        .map(|template| template.path.as_deref().unwrap())
        .collect();
    assert_eq!(paths, ["template_cd1@1", "template_cd2@1"]);
    assert!(
        templates
            .iter()
            .all(|template| template.kube_version.is_none())
    );
}

#[tokio::test]
#[ignore = "needs REFIT_FIXTURES"]
async fn recorded_vms_are_read() {
    const ID: &str = "a1293e54-dae8-496f-baa4-27719592113e";
    let (bench, vms) = (Bench::start().await, recorded("ovirt/vms.xml"));
    bench.serve("/vms", &vms);
    assert_eq!(
        bench
            .driver
            .find(&Owner {
                name: "vm_on".into(),
                ..request("a").owner
            })
            .await,
        Ok(None)
    );

    let running = &vms[vms
        .find(&format!(r#"<vm href="/ovirt-engine/api/vms/{ID}""#))
        .unwrap()..];
    let running = running.split_inclusive("</vm>").next().unwrap();
    let reported = ["10.46.8.199", "2620:52:0:2e08:21a:4aff:fe16:105"];
    for (file, expected) in [
        ("vm-reporteddevices.xml", &reported[..]),
        ("vm-reporteddevices-empty.xml", &[]),
    ] {
        bench.serve(ID, running);
        bench.serve("/nics", recorded("ovirt/vm-nics.xml"));
        bench.serve("/reporteddevices", recorded(&format!("ovirt/{file}")));
        let vm = bench
            .driver
            .find(&Owner {
                marker: ID.into(),
                ..request("a").owner
            })
            .await
            .unwrap()
            .unwrap();
        assert_eq!(
            (vm.state, &vm.provider_id),
            (VmState::Running, &format!("ovirt://{ID}"))
        );
        assert_eq!(addresses(&vm), expected);
    }

    // Taking the recorded boot disk for a volume would try to detach it, and fail.
    bench.run(&request("a")).await;
    bench.serve("/diskattachments", recorded("ovirt/vm-diskattachments.xml"));
    bench.remove(&request("a").owner).await;
    assert!(bench.objects().is_empty());
}
