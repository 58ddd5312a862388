use jiff::SignedDuration;
use refit_crds::upgrade::{OnFailure, Phase};
use serde_json::{Value, json};

use super::{ALL_TIMES, small};
use crate::{
    cluster::JobState,
    upgrade::tests::world::{World, variable},
};

fn at(entry: &str) -> World {
    let mut world = small();
    world.add_tasks(&ALL_TIMES);
    world.aim("1.34");
    world.run_to(entry);
    world
}

fn running_job(world: &World) -> &Value {
    world
        .objects
        .values()
        .find(|job| job["status"].is_null())
        .unwrap()
}

fn since(world: &World, entry: &str) -> Vec<String> {
    let timeline = world.around.timeline.iter();
    timeline
        .skip_while(|it| *it != entry)
        .skip(1)
        .cloned()
        .collect()
}

#[test]
fn a_job_is_told_its_cluster_group_and_versions_and_runs_one_pod() {
    let world = at("AfterStep a Succeeded");
    let job = running_job(&world);
    let told = ["CLUSTER", "NAMESPACE", "GROUP", "FROM", "TO"]
        .map(|it| variable(job, &format!("REFIT_{it}")));
    assert_eq!(told, ["prod", "blue", "a", "v1.33.4", "v1.34.3"]);
    assert_eq!(job["spec"]["backoffLimit"], 0);
}

#[test]
fn a_failure_halts_the_path_until_a_retry_which_runs_that_task_alone() {
    let mut world = at("AfterStep cp Succeeded");
    world.end_jobs("Failed");
    world.idle();
    assert_eq!(world.status().phase, Phase::Blocked);
    assert!(
        world
            .finding("TaskFailed")
            .message
            .contains("BackoffLimitExceeded")
    );
    // The failure outlasts its Job.
    world.objects.clear();
    world.idle();
    assert!(since(&world, "AfterStep cp Succeeded").is_empty());

    world.retry();
    world.run_to("BeforeStep a");
    assert_eq!(
        since(&world, "AfterStep cp Succeeded"),
        ["AfterStep cp Succeeded", "BeforeStep a"]
    );
}

#[test]
fn a_job_that_is_deleted_or_never_ends_fails_and_does_not_run_again_unasked() {
    let mut deleted = at("BeforeUpgrade");
    deleted.objects.clear();
    deleted.idle();
    assert!(
        deleted
            .finding("TaskFailed")
            .message
            .contains("was deleted")
    );

    let mut endless = at("BeforeUpgrade");
    endless.set_reachable(false);
    endless.now += SignedDuration::from_hours(2);
    endless.idle();
    assert!(endless.waits_for().contains("cannot be read"));
    endless.set_reachable(true);
    endless.idle();
    assert!(endless.finding("TaskFailed").message.contains("deadline"));
    assert!(
        [deleted, endless]
            .iter()
            .all(|world| world.around.timeline == ["BeforeUpgrade"])
    );
}

#[test]
fn an_abort_runs_the_tasks_after_with_its_outcome_even_past_a_failure() {
    let mut world = at("BeforeStep cp");
    world.end_jobs("Failed");
    world.idle();
    world.abort();
    world.run_to("AfterStep cp Aborted");
    world.end_jobs("Failed");
    world.idle();
    world.end_jobs("Failed");
    world.idle();
    assert_eq!(world.finding("TaskFailed").subject, "afterupgrade");

    // The retry is the task's, and does not ask for the target again.
    world.retry();
    world.run_to_the_end();
    let after = [
        "AfterStep cp Aborted",
        "AfterUpgrade Aborted",
        "AfterUpgrade Aborted",
    ];
    assert_eq!(since(&world, "BeforeStep cp"), after);
}

#[test]
fn the_tasks_after_an_abort_wait_for_one_that_still_runs() {
    let mut world = at("BeforeUpgrade");
    world.abort();
    world.idle();
    assert_eq!(world.around.timeline, ["BeforeUpgrade"]);
    world.run_to_the_end();
    assert_eq!(
        world.around.timeline,
        ["BeforeUpgrade", "AfterUpgrade Aborted"]
    );
}

#[test]
fn a_failed_smoke_test_does_not_stand_in_the_way_of_a_rollback() {
    let mut world = at("AfterStep cp Succeeded");
    world.end_jobs("Failed");
    world.idle();
    world.roll_back_last().unwrap();
    world.run_to_the_end();
    let back = [
        "BeforeStep cp",
        "step cp v1.33.4",
        "AfterStep cp Succeeded",
        "AfterUpgrade RolledBack",
    ];
    assert_eq!(since(&world, "AfterStep cp Succeeded"), back);
}

#[test]
fn a_step_that_is_reverted_says_so_and_leaves_the_upgrade_open() {
    let mut world = small();
    world.add_tasks(&ALL_TIMES);
    world
        .images
        .insert("kube-v1.34.3".into(), Some("v1.33.4".into()));
    world.edit(|spec| spec.on_failure = OnFailure::Revert);
    world.aim("1.34");
    world.run_to("AfterStep cp Reverted");
    world.let_all_succeed();
    world.idle();
    assert!(since(&world, "AfterStep cp Reverted").is_empty());
}

#[test]
fn a_deleted_upgrade_stays_for_the_tasks_after_it() {
    let mut world = at("AfterStep cp Succeeded");
    world.delete_upgrade();
    assert!(!world.let_go());
    world.run_to("AfterUpgrade Aborted");
    world.let_all_succeed();
    world.tick();
    assert!(world.let_go());
}

#[test]
fn a_deleted_upgrade_of_a_topology_runs_no_tasks_in_circles_for_an_empty_group() {
    for other_workers in [0, 1] {
        let groups = [("cp", 1), ("a", 0), ("b", other_workers)];
        let mut world = World::new(&groups.map(|(name, replicas)| (name, replicas, "v1.33.4")));
        for version in ["v1.33.4", "v1.34.3"] {
            world.map(version, &format!("kube-{version}"));
        }
        world.make_topology();
        world.add_tasks(&ALL_TIMES);
        world.aim("1.34");
        world.run_to("AfterStep cp Succeeded");
        world.delete_upgrade();
        let has_gone = (0..100).any(|_| {
            world.let_all_succeed();
            world.tick();
            world.let_go()
        });
        assert!(has_gone, "{:#?}", world.around.timeline);
    }
}

#[test]
fn no_task_starts_while_the_upgrade_is_suspended() {
    let mut world = at("BeforeStep cp");
    world.run_to("step cp v1.34.3");
    world.run_until(|world| !world.snapshot.is_rolling());
    world.edit(|spec| spec.suspend = true);
    world.idle();
    assert!(since(&world, "step cp v1.34.3").is_empty());
}

#[test]
fn a_failure_shows_the_end_of_the_log_without_what_looks_like_a_secret() {
    let job = json!({"status": {"conditions": [{"type": "Failed", "status": "True", "reason": "BackoffLimitExceeded"}]}});
    let log = format!(
        "{}\nlogin with password=hunter2\nalerts are still firing\n",
        "noise ".repeat(500)
    );
    let state = json!({"terminated": {"exitCode": 1, "message": log}});
    let pod = json!({"status": {"containerStatuses": [{"state": state}]}});
    let JobState::Failed(cause) = JobState::of(Some(&job), &[pod]) else {
        panic!("it has failed");
    };
    assert!(
        cause.ends_with("password=(omitted)\nalerts are still firing") && cause.len() < 1000,
        "{cause:?}"
    );
}
