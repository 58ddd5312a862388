use jiff::SignedDuration;
use refit_crds::{
    history::Outcome,
    upgrade::{OnFailure, Phase},
};
use serde_json::{Value, json};

use super::world::{World, amount, v};

/// On its way to 1.34, with the first new node of `a` on trial.
fn on_trial(canary: Value, policy: OnFailure) -> World {
    let mut world = World::prod();
    world.group("a").pace.max_surge = amount("2");
    world.edit(|spec| {
        (spec.canary, spec.on_failure) = (serde_json::from_value(canary).unwrap(), policy)
    });
    world.aim("1.34");
    world.run_until(|world| {
        world
            .status()
            .waiting
            .is_some_and(|wait| wait.message.starts_with("canary"))
    });
    world.tick();
    world
}

fn job_gate() -> Value {
    json!({"gates": [{"name": "smoke", "namespace": "qa", "job": {"template": {"spec": {"containers": []}}}}]})
}

fn old_nodes(world: &mut World, group: &str) -> usize {
    world
        .group(group)
        .members()
        .filter(|machine| machine.version == Some(v("v1.33.4")))
        .count()
}

#[test]
fn no_old_node_goes_during_the_soak_which_starts_again_if_the_node_falters() {
    let mut world = on_trial(json!({"soakSeconds": 1000}), OnFailure::Halt);
    world.now += SignedDuration::from_secs(500);
    world
        .unready
        .insert(world.status().waiting.unwrap().subject);
    world.boot("a");
    world.unready.clear();
    world.boot("a");
    world.now += SignedDuration::from_secs(600);
    world.idle();
    assert_eq!(
        (
            old_nodes(&mut world, "a"),
            world.status().waiting.unwrap().reason.as_str()
        ),
        (2, "Soaking")
    );
    world.finish();
    assert_eq!(world.created.len(), 7);
}

#[test]
fn a_workload_gate_holds_until_every_pod_is_available() {
    let gate = json!({"name": "web", "namespace": "shop", "workload": {"kind": "Deployment", "name": "web"}});
    let mut world = on_trial(json!({"gates": [gate]}), OnFailure::Halt);
    assert!(
        world
            .status()
            .waiting
            .unwrap()
            .message
            .ends_with("Deployment shop/web does not exist")
    );
    world.objects.insert(
        "web".into(),
        json!({"spec": {"replicas": 3}, "status": {"availableReplicas": 2}}),
    );
    world.now += SignedDuration::from_mins(10);
    world.idle();
    assert!(
        world
            .finding("CanaryFailed")
            .message
            .ends_with("has 2 of 3 pods available")
    );
    assert_eq!(old_nodes(&mut world, "a"), 2);
    world.objects.get_mut("web").unwrap()["status"]["availableReplicas"] = json!(3);
    world.finish();
}

#[test]
fn a_failed_job_halts_until_it_is_retried() {
    let mut world = on_trial(job_gate(), OnFailure::Halt);
    world.tick();
    let canary = world.status().waiting.unwrap().subject;
    assert_eq!(
        world.objects.values().next().unwrap()["spec"]["template"]["spec"]["nodeName"],
        canary
    );
    world.end_jobs("Failed");
    world.idle();
    assert!(
        world
            .finding("CanaryFailed")
            .message
            .ends_with("failed (BackoffLimitExceeded)")
    );
    assert_eq!((old_nodes(&mut world, "a"), world.objects.len()), (2, 1));
    world.edit(|spec| spec.retry = Some(1));
    while world.status().phase != Phase::UpToDate {
        world.tick();
        world.end_jobs("Complete");
    }
    assert_eq!((world.created.len(), world.objects.len()), (7, 3));
}

#[test]
fn a_failed_canary_is_not_released_when_its_image_is_corrected() {
    let mut world = on_trial(job_gate(), OnFailure::Halt);
    world.tick();
    world.end_jobs("Failed");
    world.remap("v1.34.3", "mended");
    world.idle();
    assert_eq!(
        (
            old_nodes(&mut world, "a"),
            world.group("a").running().unwrap().to.image.as_str()
        ),
        (2, "mended")
    );
}

#[test]
fn a_failed_image_is_reverted_and_not_tried_again_until_something_changes() {
    let changes: [fn(&mut World); 3] = [
        |world| world.edit(|spec| spec.retry = Some(1)),
        |world| world.remap("v1.34.3", "mended"),
        |world| {
            let entries = &mut world
                .snapshot
                .provider
                .as_mut()
                .unwrap()
                .status
                .as_mut()
                .unwrap()
                .templates;
            entries
                .iter_mut()
                .for_each(|entry| entry.found.as_mut().unwrap().id += "-uploaded-again");
        },
    ];
    for change in changes {
        let mut world = on_trial(job_gate(), OnFailure::Revert);
        for _ in 0..50 {
            world.reconcile_until_killed(1);
            world.roll_all();
            world.end_jobs("Failed");
            assert_eq!(old_nodes(&mut world, "a"), 2);
        }
        // Neither of these is a reason to try again.
        world.upgrade.status = None;
        world.edit(|spec| spec.stall_after_seconds = Some(1000));
        let created = world.created.len();
        world.idle();
        assert!(
            world.group("a").is_done()
                && world.group("a").version == v("v1.33.4")
                && !world.group("a").has_gate()
        );
        assert_eq!(world.finding("ImageFailed").subject, "kube-v1.34.3");
        assert_eq!(
            (world.created.len(), old_nodes(&mut world, "b")),
            (created, 2)
        );
        let last = world.snapshot.history.clone().unwrap().steps.pop().unwrap();
        assert_eq!((last.outcome, last.to), (Outcome::Reverted, v("v1.34.3")));
        assert!(last.cause.unwrap().contains("gate smoke"));

        change(&mut world);
        world.run_until(|world| world.created.len() > created);
    }
}

#[test]
fn a_control_plane_whose_first_node_is_wrong_is_reverted_too() {
    let mut world = World::prod();
    let old = world.machine_names();
    world
        .images
        .insert("kube-v1.34.3".into(), Some("v1.33.4".into()));
    world.edit(|spec| spec.on_failure = OnFailure::Revert);
    world.aim("1.34");
    world.idle();
    assert!(
        world
            .finding("ImageFailed")
            .message
            .contains("runs kubelet v1.33.4 instead of v1.34.3")
    );
    assert_eq!((world.machine_names(), world.created.len()), (old, 1));
}

#[test]
fn a_step_past_a_stated_deadline_releases_no_further_node_until_it_is_retried() {
    for (deadline, halts) in [(Some(600), true), (None, false)] {
        let mut world = World::prod();
        world.edit(|spec| {
            (spec.step_deadline_seconds, spec.on_failure) = (deadline, OnFailure::Revert)
        });
        world.aim("1.34");
        world.undrainable = world.machine_names();
        world.idle();
        world.now += SignedDuration::from_hours(3);
        assert_eq!(world.finding("StepOverdue").subject, "cp");
        world.undrainable.clear();
        world.idle();
        assert_eq!(old_nodes(&mut world, "cp"), if halts { 2 } else { 0 });
        world.edit(|spec| spec.retry = Some(1));
        world.finish();
    }
}

#[test]
fn time_spent_suspended_does_not_count_against_a_step() {
    let mut world = World::prod();
    world.edit(|spec| {
        (spec.step_deadline_seconds, spec.on_failure) = (Some(600), OnFailure::Revert)
    });
    world.aim("1.34");
    world.tick();
    world.edit(|spec| spec.suspend = true);
    world.idle();
    world.now += SignedDuration::from_hours(48);
    world.edit(|spec| spec.suspend = false);
    world.finish();
    assert_eq!(world.created.len(), 7);
}
