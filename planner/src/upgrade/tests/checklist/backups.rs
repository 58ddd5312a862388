use jiff::SignedDuration;
use kube::ResourceExt;
use refit_crds::{finding::Severity, logbook::State, names, upgrade::Phase};
use serde_json::json;

use super::small;
use crate::upgrade::tests::world::World;

fn with_store() -> World {
    let mut world = small();
    world.add_store();
    world.aim("1.34");
    world
}

fn accept(world: &mut World, code: &str) {
    let accepted = json!([{"code": code, "subject": "cp", "version": "1.34"}]);
    world.edit(|spec| spec.accepted_findings = serde_json::from_value(accepted).unwrap());
}

#[test]
fn a_failed_backup_blocks_the_step_with_its_cause_until_one_succeeds() {
    let mut world = with_store();
    for _ in 0..3 {
        world.idle();
        world.end_backup(false);
    }
    assert_eq!(world.status().phase, Phase::Blocked);
    assert!(
        world
            .finding("BackupFailed")
            .message
            .ends_with("the store is full")
    );
    world.tick();
    world.run_to_the_end();
    assert_eq!(
        world.around.timeline,
        ["backup", "step cp v1.34.3", "step a v1.34.3"]
    );
}

#[test]
fn going_without_a_backup_is_a_persons_decision_and_is_recorded() {
    let mut world = with_store();
    accept(&mut world, "BackupFailed");
    world.idle();
    assert!(world.around.timeline.is_empty(), "it is still tried");
    world.end_backup(false);
    world.finish();
    assert_eq!(world.snapshot.logbook.entries[0].state, State::Failed);
}

#[test]
fn a_step_that_is_put_off_gets_a_fresh_backup() {
    let mut world = with_store();
    world.idle();
    world.end_backup(true);
    world.edit(|spec| spec.suspend = true);
    world.now += SignedDuration::from_hours(1);
    world.idle();
    world.edit(|spec| spec.suspend = false);
    world.run_to("step cp v1.34.3");
    assert_eq!(
        world.around.timeline,
        ["backup", "backup", "step cp v1.34.3"]
    );
}

#[test]
fn a_step_in_place_and_a_topologys_wait_for_their_backups_too() {
    let in_place = |world: &mut World| world.go_in_place(&["v1.33.4", "v1.34.3"]);
    for prepare in [in_place, World::make_topology] {
        let mut world = small();
        prepare(&mut world);
        world.configure("true");
        world.finish();
        world.add_store();
        world.aim("1.34");
        world.idle();
        assert!(world.waits_for().starts_with("BackingUp"));
        world.run_to("step cp v1.34.3");
        assert_eq!(world.around.timeline[0], "backup");
    }
}

#[test]
fn a_request_is_answered_once_with_a_backup_or_a_cause() {
    let mut world = small();
    let ask = |world: &mut World, value: &str| {
        world
            .upgrade
            .annotations_mut()
            .insert(names::BACKUP_ANNOTATION.into(), value.into());
        world.run_to_the_end();
    };
    ask(&mut world, "1");
    world.add_store();
    ask(&mut world, "2");
    let entries = &world.snapshot.logbook.entries;
    assert!(
        entries[0]
            .cause
            .as_ref()
            .unwrap()
            .contains("no spec.backups")
    );
    assert_eq!((entries.len(), entries[1].state), (2, State::Done));
}

#[test]
fn without_a_store_the_plan_warns_only_before_a_step_that_cannot_be_undone() {
    let mut world = small();
    world.aim("1.34");
    assert!(
        world
            .status()
            .findings
            .iter()
            .all(|it| it.code != "NoBackup")
    );
    world.snapshot.kubeadm.picks_etcd = true;
    assert_eq!(world.finding("NoBackup").severity, Severity::Warning);
    world.add_store();
    assert!(
        world
            .status()
            .findings
            .iter()
            .all(|it| it.code != "NoBackup")
    );
}

#[test]
fn an_etcd_out_of_reach_blocks_the_step_until_that_is_accepted() {
    let mut world = with_store();
    world.group("cp").object.kind = "RKE2ControlPlane".into();
    assert!(world.finding("BackupUnavailable").blocks());
    accept(&mut world, "BackupUnavailable");
    world.tick();
    assert_eq!(world.around.timeline, ["step cp v1.34.3"]);
}
