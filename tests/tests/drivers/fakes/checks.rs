//! What every driver must do on its fake.

use std::time::Duration;

use futures::future::join_all;
use refit_mocks::fake::{Answer, Call, Fault, Service, Size};
use refit_providers::{Bootstrap, BootstrapFormat, ErrorKind, Interface, Role, VmRequest, VmState};
use serde_json::json;

use super::{Bench, SLOW, TEMPLATE, addresses, fixed_interface, request, with_options};

const NOTHING: [&str; 0] = [];

fn sized(machine: &str) -> VmRequest {
    VmRequest {
        cpus: Some(6),
        memory_mib: Some(12288),
        disk_gib: Some(50),
        ..request(machine)
    }
}

/// Asserts that the platform has one VM, which is all that a [`sized`] request asks for.
fn assert_one_whole_vm<S: Service>(bench: &Bench<S>, request: &VmRequest) {
    let [vm] = &bench.vms()[..] else {
        panic!("expected one VM among {:?}", bench.objects())
    };
    assert!(vm.running);
    assert_eq!(
        (&vm.name, &vm.hostname, &*vm.image),
        (&request.owner.name, &request.owner.name, TEMPLATE)
    );
    assert_eq!(vm.user_data.as_ref(), Some(&request.bootstrap.data));
    assert_eq!(
        bench.fake.state().size(&vm.name).unwrap(),
        Size {
            cpus: 6,
            memory_mib: 12288,
            disk_gib: 50
        }
    );
}

/// Drops `call` once the platform has acted on request number `skip`. False if it ends before that.
async fn drop_at<S: Service>(bench: &Bench<S>, skip: usize, call: impl Future) -> bool {
    let faults = bench.switches(|switches| {
        switches.inject(Call::Any, Fault::Stall, skip, 1);
        switches.faults
    });
    let stalled = async {
        while bench.switches(|switches| switches.faults) == faults {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    let dropped = tokio::select! { _ = call => false, () = stalled => true };
    bench.switches(|switches| switches.clear_faults());
    dropped
}

pub async fn a_vm_is_made_as_asked_found_and_removed_whole<S: Service>(bench: Bench<S>) {
    let request = sized("a");
    assert_eq!(bench.driver.find(&request.owner).await, Ok(None));
    let vm = bench.run(&request).await;
    assert_one_whole_vm(&bench, &request);
    let seen = bench.vms().remove(0);
    assert_eq!(
        (&vm.marker, &vm.provider_id),
        (&request.owner.marker, &seen.provider_id)
    );
    assert_eq!(addresses(&vm), seen.addresses);
    assert!(
        matches!(addresses(&vm)[..], [only] if only.starts_with("10.0.")),
        "{vm:?}"
    );
    assert_eq!(
        bench.driver.find(&request.owner).await.unwrap().as_ref(),
        Some(&vm)
    );
    assert_eq!(bench.driver.create(&request).await, Ok(vm));
    bench.remove(&request.owner).await;
    assert_eq!(bench.objects(), NOTHING);
    assert_eq!(bench.driver.find(&request.owner).await, Ok(None));
}

pub async fn templates_state_their_version_in_metadata_alone<S: Service>(bench: Bench<S>) {
    let silent = S::image_name("kube-v1.35.1");
    bench.fake.state().add_template(&silent, None).unwrap();
    let mut templates = bench.driver.templates().await.unwrap();
    templates.sort_by(|a, b| a.name.cmp(&b.name));
    let versions: Vec<_> = templates
        .iter()
        .map(|template| (&*template.name, template.kube_version.as_deref()))
        .collect();
    assert_eq!(versions, [(TEMPLATE, Some("v1.34.3")), (&*silent, None)]);
    bench
        .run(&VmRequest {
            template: templates[1].id.clone(),
            ..request("by-id")
        })
        .await;
    assert_eq!(bench.vms()[0].image, silent);
}

pub async fn static_addresses_reach_the_guest<S: Service>(bench: Bench<S>) {
    let interfaces = vec![fixed_interface("10.0.200.5"), Interface::default()];
    let vm = bench
        .run(&VmRequest {
            interfaces,
            ..request("a")
        })
        .await;
    assert!(
        matches!(addresses(&vm)[..], ["10.0.200.5", leased] if leased.starts_with("10.0.0.")),
        "{vm:?}"
    );
    assert_eq!(addresses(&vm), bench.vms()[0].addresses);
}

pub async fn m1_a_create_whose_reply_is_lost_makes_one_vm<S: Service>(bench: Bench<S>) {
    bench.switches(|switches| switches.task_time = SLOW);
    for (fault, given) in [
        Fault::LostReply,
        Fault::UnavailableAfterActing,
        Fault::Unavailable,
    ]
    .into_iter()
    .zip(1..)
    {
        let request = sized("a");
        bench.fake.inject(Call::Create, fault, 1);
        if let Err(error) = bench.driver.create(&request).await {
            assert_eq!(error.kind, ErrorKind::Unavailable, "{error}");
        }
        assert_eq!(bench.switches(|switches| switches.faults), given);
        bench.run(&request).await;
        assert_one_whole_vm(&bench, &request);
        bench.remove(&request.owner).await;
        assert_eq!(bench.objects(), NOTHING);
    }
}

pub async fn m1_a_failed_look_up_is_never_read_as_absent<S: Service>(bench: Bench<S>) {
    let request = sized("a");
    bench.run(&request).await;
    let refusals =
        [403, 404].map(|status| Fault::Reply(Answer::new(status, "text/plain", "from a proxy")));
    for fault in refusals
        .into_iter()
        .chain([Fault::Unavailable, Fault::LostReply])
    {
        bench.fake.inject(Call::Read, fault.clone(), usize::MAX);
        let (driver, owner) = (&bench.driver, &request.owner);
        let (found, created, deleted) = tokio::join!(
            driver.find(owner),
            driver.create(&request),
            driver.delete(owner)
        );
        assert!(
            found.is_err() && created.is_err() && deleted.is_err(),
            "{fault:?}: {found:?} {created:?} {deleted:?}"
        );
        bench.switches(|switches| switches.clear_faults());
        assert_one_whole_vm(&bench, &request);
    }
}

pub async fn a_create_dropped_at_any_request_resumes<S: Service>(bench: Bench<S>) {
    let (request, mut skip) = (sized("a"), 0);
    while drop_at(&bench, skip, bench.driver.create(&request)).await {
        bench.run(&request).await;
        assert_one_whole_vm(&bench, &request);
        bench.remove(&request.owner).await;
        skip += 1;
    }
    assert!(skip > 5, "a create took only {skip} requests");
}

pub async fn a_create_dropped_at_any_request_is_deleted_whole<S: Service>(bench: Bench<S>) {
    let (request, mut skip) = (sized("a"), 0);
    while drop_at(&bench, skip, bench.driver.create(&request)).await {
        bench.remove(&request.owner).await;
        assert_eq!(bench.objects(), NOTHING, "after request {skip}");
        skip += 1;
    }
    assert!(skip > 5, "a create took only {skip} requests");
    bench.remove(&request.owner).await;

    // The task that makes the VM is still running when the deletion begins.
    bench.switches(|switches| switches.task_time = SLOW);
    bench
        .fake
        .inject(Call::Create, Fault::LostReply, usize::MAX);
    let faults = bench.switches(|switches| switches.faults);
    let sent = async {
        while bench.switches(|switches| switches.faults) == faults {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::select! { _ = bench.driver.create(&request) => {}, () = sent => {} }
    bench.remove(&request.owner).await;
    bench.switches(|switches| switches.task_time = Duration::ZERO);
    assert_eq!(bench.objects(), NOTHING);
}

pub async fn a_delete_dropped_at_any_request_resumes<S: Service>(bench: Bench<S>) {
    let request = request("a");
    for skip in 0.. {
        bench.run(&request).await;
        let dropped = drop_at(&bench, skip, bench.driver.delete(&request.owner)).await;
        bench.remove(&request.owner).await;
        assert_eq!(bench.objects(), NOTHING, "after request {skip}");
        if !dropped {
            return assert!(skip > 2, "a delete took only {skip} requests");
        }
    }
}

pub async fn slow_tasks_are_waited_for_and_the_template_may_go_meanwhile<S: Service>(
    bench: Bench<S>,
) {
    let request = sized("a");
    bench.switches(|switches| switches.task_time = SLOW);
    let begun = async {
        while bench.vms().is_empty() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::select! { ended = bench.driver.create(&request) => panic!("ended early: {ended:?}"), () = begun => {} }
    bench.fake.state().remove_template(TEMPLATE).unwrap();
    bench.run(&request).await;
    assert_one_whole_vm(&bench, &request);
    bench.remove(&request.owner).await;
    assert_eq!(bench.objects(), NOTHING);
}

pub async fn a_failed_task_gives_its_cause_and_can_be_tried_again<S: Service>(bench: Bench<S>) {
    bench.switches(|switches| {
        switches.task_time = SLOW;
        switches.fail_next_create = Some("the storage went <away>".into());
    });
    bench
        .refuses(
            &sized("a"),
            ErrorKind::TaskFailed,
            "the storage went <away>",
        )
        .await;
    bench.switches(|switches| switches.task_time = Duration::ZERO);
    bench.run(&sized("a")).await;
    assert_one_whole_vm(&bench, &sized("a"));
}

pub async fn a_full_quota_is_named<S: Service>(bench: Bench<S>) {
    bench.switches(|switches| switches.max_vms = Some(1));
    bench.run(&request("a")).await;
    bench
        .refuses(&request("b"), ErrorKind::QuotaExceeded, "uota")
        .await;
}

pub async fn requests_that_cannot_be_honoured_are_refused<S: Service>(bench: Bench<S>) {
    let mut huge = request("a");
    let mut random = fastrand::Rng::with_seed(7);
    huge.bootstrap
        .data
        .extend(std::iter::repeat_with(|| random.alphanumeric()).take(300 << 10));
    bench
        .refuses(&huge, ErrorKind::BootstrapTooLarge, "bootstrap data")
        .await;
    let mut ignition = request("a");
    ignition.bootstrap.format = BootstrapFormat::Ignition;
    for (request, cause) in [
        (ignition, "Ignition"),
        (
            VmRequest {
                disk_gib: Some(10),
                ..request("a")
            },
            "20 GiB",
        ),
        (
            VmRequest {
                zone: Some("atlantis".into()),
                ..request("a")
            },
            "atlantis",
        ),
        (
            with_options("a", json!({"flavour": "large"})),
            "options.flavour",
        ),
    ] {
        bench
            .refuses(&request, ErrorKind::InvalidRequest, cause)
            .await;
    }
}

pub async fn a_reply_in_another_format_is_an_error<S: Service>(bench: Bench<S>) {
    let strangers = [
        Answer::json(200, json!({"hello": "world"})),
        Answer::xml(200, "<hello/>"),
    ]
    .map(Fault::Reply);
    for fault in strangers.into_iter().chain([Fault::Garbage]) {
        for call in [Call::Login, Call::Read, Call::Templates] {
            bench.switches(|switches| switches.expire_logins());
            bench.fake.inject(call, fault.clone(), usize::MAX);
            bench
                .refuses(&request("a"), ErrorKind::UnexpectedReply, "HTTP 200")
                .await;
            bench.switches(|switches| switches.clear_faults());
        }
    }
    bench.fake.inject(Call::Create, Fault::Garbage, 1);
    assert_eq!(
        bench.driver.create(&request("a")).await.unwrap_err().kind,
        ErrorKind::UnexpectedReply
    );
    bench.remove(&request("a").owner).await;
    assert_eq!(bench.objects(), NOTHING);
}

pub async fn calls_share_one_login_and_renew_it_once<S: Service>(bench: Bench<S>) {
    let request = request("a");
    bench.run(&request).await;
    assert_eq!(bench.switches(|switches| switches.logins), 1);
    bench.switches(|switches| switches.expire_logins());
    let found = join_all((0..20).map(|_| bench.driver.find(&request.owner))).await;
    assert!(
        found.iter().all(|vm| matches!(vm, Ok(Some(_)))),
        "{found:?}"
    );
    assert_eq!(bench.switches(|switches| switches.logins), 2);
}

pub async fn throttled_calls_are_repeated<S: Service>(bench: Bench<S>) {
    for call in [Call::Login, Call::Templates, Call::Create, Call::Change] {
        bench.fake.inject(call, Fault::Throttled, 2);
    }
    let request = sized("a");
    bench.run(&request).await;
    assert_one_whole_vm(&bench, &request);
    bench.remove(&request.owner).await;
    assert_eq!(bench.objects(), NOTHING);
    assert_eq!(bench.switches(|switches| switches.faults), 8);
}

pub async fn hostile_names_stay_data<S: Service>(bench: Bench<S>) {
    for name in [
        "*",
        "k8s\" or name=\"k8s",
        "x,name==k8s",
        "../templates",
        "</name>&amp;",
        "K8S",
    ] {
        bench
            .refuses(
                &VmRequest {
                    template: name.into(),
                    ..request("a")
                },
                ErrorKind::TemplateMissing,
                "no template",
            )
            .await;
        let interfaces = vec![Interface {
            network: Some(name.into()),
            ..Interface::default()
        }];
        bench
            .refuses(
                &VmRequest {
                    interfaces,
                    ..request("a")
                },
                ErrorKind::InvalidRequest,
                "",
            )
            .await;
    }
}

pub async fn a_volume_that_another_attached_survives<S: Service>(bench: Bench<S>) {
    let request = request("a");
    bench.run(&request).await;
    bench
        .fake
        .state()
        .attach_volume(&request.owner.name, "pvc-1")
        .unwrap();
    bench.remove(&request.owner).await;
    assert_eq!(bench.objects(), ["pvc-1"]);
}

pub async fn a_renamed_vm_is_still_ours<S: Service>(bench: Bench<S>) {
    bench.switches(|switches| switches.page_size = Some(1));
    bench.run(&request("first")).await;
    let (others, request) = (bench.objects(), request("a"));
    let vm = bench.run(&request).await;
    bench
        .fake
        .state()
        .rename_vm(&request.owner.name, "renamed")
        .unwrap();
    assert_eq!(bench.run(&request).await, vm);
    bench.remove(&request.owner).await;
    assert_eq!(bench.objects(), others);
}

pub async fn a_strangers_vm_of_the_same_name_is_left_alone<S: Service>(bench: Bench<S>) {
    let request = request("a");
    bench.run(&request).await;
    bench.fake.state().disown_vm(&request.owner.name).unwrap();
    assert_eq!(bench.driver.find(&request.owner).await, Ok(None));
    bench.refuses(&request, ErrorKind::NameTaken, "name").await;
    bench.remove(&request.owner).await;
    assert!(matches!(&bench.vms()[..], [vm] if vm.running));
}

pub async fn a_stopped_vm_is_reported_and_can_be_started<S: Service>(bench: Bench<S>) {
    let request = sized("a");
    bench.run(&request).await;
    bench.fake.state().stop_vm(&request.owner.name).unwrap();
    assert_eq!(
        bench
            .driver
            .find(&request.owner)
            .await
            .unwrap()
            .unwrap()
            .state,
        VmState::Stopped
    );
    bench.run(&request).await;
    assert_one_whole_vm(&bench, &request);
}

pub async fn capacity_shrinks_by_what_a_vm_takes<S: Service>(bench: Bench<S>) {
    let before = bench.driver.capacity().await.unwrap();
    bench.run(&sized("a")).await;
    let after = bench.driver.capacity().await.unwrap();
    assert_eq!(
        before.memory_mib.unwrap() - after.memory_mib.unwrap(),
        12288
    );
    assert_eq!(before.disk_gib.unwrap() - after.disk_gib.unwrap(), 50);
}

/// For platforms that may lock an account: the login is not tried over and over.
pub async fn wrong_credentials_are_named<S: Service>(
    mut bench: Bench<S>,
    key: &str,
    value: &str,
    cause: &str,
) {
    bench.access.credentials.insert(key.into(), value.into());
    bench.configure(json!({}));
    bench
        .refuses(&request("a"), ErrorKind::LoginFailed, cause)
        .await;
    bench
        .refuses(&request("b"), ErrorKind::LoginFailed, cause)
        .await;
    assert_eq!(bench.switches(|switches| switches.logins), 1);
}

/// For platforms that page their templates.
pub async fn every_page_of_templates_is_read<S: Service>(bench: Bench<S>) {
    for number in 1..60 {
        bench
            .fake
            .state()
            .add_template(&format!("image-{number:02}"), Some("v1.35.1"))
            .unwrap();
    }
    bench.switches(|switches| switches.page_size = Some(25));
    assert_eq!(bench.driver.templates().await.unwrap().len(), 60);
    bench
        .run(&VmRequest {
            template: "image-59".into(),
            ..request("a")
        })
        .await;
    bench.switches(|switches| switches.inject(Call::Templates, Fault::Unavailable, 1, usize::MAX));
    assert_eq!(
        bench.driver.templates().await.unwrap_err().kind,
        ErrorKind::Unavailable
    );
}

pub async fn a_spare_is_cloned_once_without_data_and_finished_by_create<S: Service>(
    bench: Bench<S>,
) {
    let request = sized("a");
    let blank = VmRequest {
        bootstrap: Bootstrap::cloud_config(""),
        ..request.clone()
    };
    for _ in 0..2 {
        bench.driver.prepare(&blank).await.unwrap();
        assert!(
            matches!(&bench.vms()[..], [vm] if !vm.running && vm.user_data.is_none()),
            "{:?}",
            bench.vms()
        );
    }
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
    bench.run(&request).await;
    assert_one_whole_vm(&bench, &request);
    let unused = VmRequest {
        owner: super::request("b").owner,
        ..blank
    };
    bench.driver.prepare(&unused).await.unwrap();
    bench.remove(&unused.owner).await;
    bench.remove(&request.owner).await;
    assert_eq!(bench.objects(), NOTHING);
}

/// `fill` takes the platform's free memory away, or gives it back.
pub async fn a_vm_without_room_to_run_is_kept<S: Service>(
    bench: Bench<S>,
    fill: impl Fn(&mut S, bool),
) {
    let request = request("a");
    fill(&mut bench.fake.state(), true);
    let error = bench.driver.create(&request).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::QuotaExceeded, "{error}");
    let kept = bench.vms().pop().expect("the clone is kept");
    assert!(!kept.running);

    fill(&mut bench.fake.state(), false);
    // With the template gone, no second clone can be made.
    bench.fake.state().remove_template(TEMPLATE).unwrap();
    assert_eq!(bench.run(&request).await.provider_id, kept.provider_id);
    assert_eq!(bench.vms()[0].user_data, Some(request.bootstrap.data));
}

pub async fn data_disks_come_and_go_with_the_vm_wherever_its_create_is_dropped<S: Service>(
    bench: Bench<S>,
) {
    let request = VmRequest {
        data_disks: vec![30, 40],
        ..sized("a")
    };
    for skip in 0.. {
        let was_dropped = drop_at(&bench, skip, bench.run(&request)).await;
        bench.run(&request).await;
        assert_one_whole_vm(&bench, &request);
        assert_eq!(
            bench.fake.state().data_disks(&request.owner.name).unwrap(),
            [30, 40]
        );
        bench.remove(&request.owner).await;
        assert_eq!(bench.objects(), NOTHING, "dropped at {skip}");
        if !was_dropped {
            break;
        }
    }
}

pub async fn only_a_clusters_control_plane_is_kept_apart<S: Service>(mut bench: Bench<S>) {
    let member = |name| VmRequest {
        role: Some(Role::ControlPlane),
        ..request(name)
    };
    let (members, worker) = (["a", "b", "c"].map(member), request("worker"));
    for request in members.iter().chain([&worker]) {
        bench.run(request).await;
    }
    let mut groups = bench.fake.state().kept_apart();
    groups.iter_mut().for_each(|group| group.sort());
    assert_eq!(groups, [members.each_ref().map(|it| it.owner.name.clone())]);
    for request in members.iter().chain([&worker]) {
        bench.remove(&request.owner).await;
    }
    assert!(bench.fake.state().kept_apart().is_empty());

    bench.configure(json!({"spreadControlPlane": false}));
    for request in &members {
        bench.run(request).await;
    }
    assert!(bench.fake.state().kept_apart().is_empty());
}
