//! The Yandex Cloud driver against a fake cloud.

use std::time::Duration;

use aws_lc_rs::rsa::{KeyPair, KeySize};
use futures::future::join_all;
use refit_mocks::{
    fake::{Answer, Call, Fault},
    yandex::{Cloud, key_file},
};
use refit_providers::{AddressType, Deletion, ErrorKind, Interface, VmRequest, VmState};
use serde_json::json;

use crate::fakes::{
    self, SLOW, checks, common_tests, connect, fixed_interface, recorded, request, with_options,
};

type Bench = fakes::Bench<Cloud>;

common_tests!(Cloud);

#[tokio::test]
async fn p8_creates_beyond_the_limit_on_open_operations_wait_and_retry() {
    let bench = Bench::start().await;
    bench.switches(|switches| switches.task_time = Duration::MAX);
    let requests: Vec<_> = (0..20)
        .map(|number| request(&format!("m{number}")))
        .collect();
    let release = async {
        while bench.switches(|switches| switches.busy_refusals) < 5 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        assert_eq!(bench.vms().len(), 15);
        bench.switches(|switches| switches.task_time = SLOW);
    };
    tokio::join!(
        join_all(requests.iter().map(|request| bench.run(request))),
        release
    );
    assert_eq!(bench.vms().iter().filter(|vm| vm.running).count(), 20);
    assert_eq!(bench.objects().len(), 40, "an instance and a disk for each");
}

#[tokio::test]
async fn the_idempotency_key_keeps_the_cause_of_a_create_whose_reply_was_lost() {
    let bench = Bench::start().await;
    bench.switches(|switches| switches.fail_next_create = Some("no room in the zone".into()));
    bench.fake.inject(Call::Create, Fault::LostReply, 1);
    bench
        .refuses(&request("a"), ErrorKind::TaskFailed, "no room in the zone")
        .await;
}

#[tokio::test]
async fn every_page_of_images_is_read() {
    checks::every_page_of_templates_is_read(Bench::start().await).await;
}

#[tokio::test]
async fn pages_that_never_end_are_an_error() {
    let bench = Bench::start().await;
    bench.fake.inject(
        Call::Templates,
        Fault::Reply(Answer::json(200, json!({"nextPageToken": "again"}))),
        usize::MAX,
    );
    assert_eq!(
        bench.driver.templates().await.unwrap_err().kind,
        ErrorKind::UnexpectedReply
    );
}

#[tokio::test]
async fn another_key_is_refused() {
    let other = key_file(&KeyPair::generate(KeySize::Rsa2048).unwrap());
    checks::wrong_credentials_are_named(
        Bench::start().await,
        "serviceAccountKey",
        &other,
        "signature",
    )
    .await;
}

#[tokio::test]
async fn a_malformed_key_is_named_and_not_quoted() {
    let mut access = Bench::start().await.access;
    let no_pem = json!({"id": "a", "service_account_id": "b", "private_key": "s3cr3t"}).to_string();
    for (key, cause) in [("s3cr3t", "must be JSON"), (&no_pem, "not an RSA key")] {
        access
            .credentials
            .insert("serviceAccountKey".into(), key.into());
        let error = connect(&access).err().unwrap();
        assert_eq!(error.kind, ErrorKind::InvalidConfig);
        assert!(
            error.message.contains(cause) && !error.message.contains("s3cr3t"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_token_is_renewed_before_it_expires() {
    let bench = Bench::start().await;
    bench.fake.state().token_life = Some(jiff::SignedDuration::from_mins(1));
    bench.driver.templates().await.unwrap();
    let logins = bench.switches(|switches| switches.logins);
    bench.fake.state().token_life = None;
    for _ in 0..3 {
        bench.driver.templates().await.unwrap();
    }
    assert_eq!(bench.switches(|switches| switches.logins), logins + 1);
}

#[tokio::test]
async fn an_iam_token_works_until_it_expires() {
    let mut bench = Bench::start().await;
    bench.access.credentials = [(
        "iamToken".into(),
        bench.switches(|switches| switches.grant()),
    )]
    .into();
    bench.configure(json!({}));
    bench.run(&request("a")).await;
    bench.switches(|switches| switches.expire_logins());
    bench
        .refuses(&request("b"), ErrorKind::LoginFailed, "expired")
        .await;
}

#[tokio::test]
async fn a_zone_takes_the_networks_subnet_in_it() {
    let bench = Bench::start().await;
    bench
        .run(&VmRequest {
            zone: Some("ru-central1-b".into()),
            ..request("a")
        })
        .await;
    let spec = bench.fake.state().instances[0].spec.clone();
    assert_eq!(spec["zoneId"], "ru-central1-b");
    assert_eq!(spec["networkInterfaceSpecs"][0]["subnetId"], "e2lsubnetb");
}

#[tokio::test]
async fn options_reach_the_instance_within_the_providers_lists() {
    let mut bench = Bench::start().await;
    bench.configure(
        json!({"allowedPlatformIds": ["standard-v2", "standard-v1"], "volumeTypes": "network-hdd"}),
    );
    for (key, value) in [("platformId", "standard-v3"), ("volumeType", "network-ssd")] {
        bench
            .refuses(
                &with_options("a", json!({key: value})),
                ErrorKind::InvalidRequest,
                "allows only",
            )
            .await;
    }
    let options = json!({"coreFraction": 20, "preemptible": true, "publicIP": true, "securityGroupIds": ["sg"]});
    let vm = bench.run(&with_options("a", options)).await;
    let types: Vec<_> = vm.addresses.iter().map(|address| address.type_).collect();
    assert_eq!(types, [AddressType::InternalIP, AddressType::ExternalIP]);
    let spec = bench.fake.state().instances[0].spec.clone();
    for (pointer, value) in [
        ("/platformId", json!("standard-v2")),
        ("/bootDiskSpec/diskSpec/typeId", json!("network-hdd")),
        ("/resourcesSpec/coreFraction", json!("20")),
        ("/schedulingPolicy/preemptible", json!(true)),
        ("/networkInterfaceSpecs/0/securityGroupIds", json!(["sg"])),
    ] {
        assert_eq!(spec.pointer(pointer), Some(&value));
    }
}

#[tokio::test]
async fn an_instance_is_in_its_target_group_for_as_long_as_it_exists() {
    let bench = Bench::start().await;
    let request = with_options("a", json!({"targetGroupId": "enpgroup"}));
    bench
        .refuses(&request, ErrorKind::InvalidRequest, "enpgroup")
        .await;
    let stranger = json!({"subnetId": "e9bsubneta", "address": "10.0.9.9"});
    bench
        .fake
        .state()
        .target_groups
        .insert("enpgroup".into(), vec![stranger.clone()]);
    let targets = || bench.fake.state().target_groups["enpgroup"].clone();

    bench
        .fake
        .inject(Call::Path(":addTargets"), Fault::Garbage, 1);
    bench.driver.create(&request).await.unwrap_err();
    let vm = bench.run(&request).await;
    assert_eq!(
        bench.driver.find(&request.owner).await.unwrap().as_ref(),
        Some(&vm)
    );
    assert_eq!(
        targets(),
        [
            stranger.clone(),
            json!({"subnetId": "e9bsubneta", "address": vm.addresses[0].address})
        ]
    );
    bench.remove(&request.owner).await;
    assert_eq!(targets(), [stranger]);

    bench.run(&request).await;
    bench.fake.state().target_groups.clear();
    bench.remove(&request.owner).await;
    assert!(bench.objects().is_empty());
}

#[tokio::test]
async fn an_instance_that_is_taken_out_of_its_group_is_put_back_and_runs_on() {
    let bench = Bench::start().await;
    let request = with_options("a", json!({"targetGroupId": "enpgroup"}));
    let empty_group = || {
        bench
            .fake
            .state()
            .target_groups
            .insert("enpgroup".into(), Vec::new())
    };
    empty_group();
    let vm = bench.run(&request).await;
    let before = empty_group().unwrap();
    assert_eq!(bench.driver.find(&request.owner).await, Ok(Some(vm)));
    assert_eq!(bench.fake.state().target_groups["enpgroup"], before);
}

#[tokio::test]
async fn only_an_error_is_final_since_the_cloud_restarts_what_has_crashed() {
    let (bench, request) = (Bench::start().await, request("a"));
    bench.run(&request).await;
    for (status, state, deletion) in [
        ("CRASHED", VmState::Creating, Deletion::InProgress),
        ("ERROR", VmState::Failed, Deletion::Gone),
    ] {
        bench.fake.state().instances[0].status = status;
        let vm = bench.driver.find(&request.owner).await.unwrap().unwrap();
        assert_eq!(vm.state, state);
        assert_eq!(bench.driver.delete(&request.owner).await, Ok(deletion));
    }
}

#[tokio::test]
async fn what_the_cloud_cannot_give_is_refused() {
    let bench = Bench::start().await;
    let resolver = Interface {
        nameservers: vec!["10.0.0.2".parse().unwrap()],
        ..Interface::default()
    };
    for (interface, cause) in [
        (resolver, "nameservers"),
        (fixed_interface("2001:db8::5"), "IPv4"),
    ] {
        bench
            .refuses(
                &VmRequest {
                    interfaces: vec![interface],
                    ..request("a")
                },
                ErrorKind::InvalidRequest,
                cause,
            )
            .await;
    }
    bench
        .refuses(
            &VmRequest {
                cpus: Some(3),
                ..request("a")
            },
            ErrorKind::InvalidRequest,
            "cores",
        )
        .await;
}

#[tokio::test]
#[ignore = "needs REFIT_FIXTURES"]
async fn recorded_replies_are_read() {
    let bench = Bench::start().await;
    let published = |status, file| {
        Fault::Reply(Answer::json(
            status,
            recorded(&format!("yandex/{file}.json")),
        ))
    };
    bench
        .fake
        .inject(Call::Read, published(401, "error-unauthenticated"), 2);
    bench
        .refuses(
            &request("a"),
            ErrorKind::LoginFailed,
            "Token is invalid or has expired.",
        )
        .await;

    bench
        .fake
        .inject(Call::Create, published(200, "operation-create-instance"), 1);
    let failed = json!({"id": "fv4tll89q78c********", "done": true, "error": {"code": 13, "message": "rolled back"}});
    bench.fake.inject(
        Call::Path("/operations/fv4tll89q78c********"),
        Fault::Reply(Answer::json(200, failed)),
        1,
    );
    bench
        .refuses(
            &request("a"),
            ErrorKind::TaskFailed,
            "fv4tll89q78c******** failed: rolled back",
        )
        .await;
}

#[tokio::test]
async fn an_application_load_balancer_takes_its_targets_in_its_own_form() {
    let bench = Bench::start().await;
    bench
        .fake
        .state()
        .target_groups
        .insert("ds7group".into(), Vec::new());
    let targets = || bench.fake.state().target_groups["ds7group"].clone();
    let mistaken = with_options("a", json!({"targetGroupId": "ds7group"}));
    bench
        .refuses(&mistaken, ErrorKind::InvalidRequest, "not found")
        .await;

    let request = with_options("a", json!({"applicationTargetGroupId": "ds7group"}));
    let vm = bench.run(&request).await;
    assert_eq!(
        targets(),
        [json!({"subnetId": "e9bsubneta", "ipAddress": vm.addresses[0].address})]
    );
    bench.remove(&request.owner).await;
    assert!(targets().is_empty());
}
