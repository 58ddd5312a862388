//! What the manager tells the node controller about disruptions, and what it reports of them.

use jiff::SignedDuration;
use refit_crds::{
    node::{DisruptionPolicy, handoff::*},
    upgrade::{Approval, Phase},
};
use serde_json::json;

use super::world::World;
use crate::{cluster::MachineKeys, write::Action};

impl World {
    fn first_machine(&mut self, group: &str) -> String {
        self.group(group).machines[0].name.clone()
    }

    fn mark_first(&mut self, group: &str, key: &str, value: impl ToString) {
        let machine = self.first_machine(group);
        self.node(&machine)
            .annotations
            .insert(key.into(), value.to_string());
    }

    fn policy_in(&mut self, group: &str) -> DisruptionPolicy {
        self.reconcile();
        let machine = self.first_machine(group);
        serde_json::from_str(&self.node(&machine).annotations[POLICY]).unwrap()
    }
}

#[test]
fn each_node_gets_its_groups_windows_and_approval_and_every_kind_of_pause() {
    let mut world = World::with_agent();
    world.edit(|spec| {
        let window = |start| json!([{"start": start, "end": "23:00"}]);
        spec.windows = serde_json::from_value(window("01:00")).unwrap();
        let groups = json!([{"name": "a", "windows": window("02:00"), "approval": "Manual"}]);
        spec.groups = serde_json::from_value(groups).unwrap();
    });
    let (own, common) = (world.policy_in("a"), world.policy_in("b"));
    assert_eq!(
        (&*own.windows[0].start, own.approved),
        ("02:00", Some(Vec::new()))
    );
    assert_eq!(
        (&*common.windows[0].start, common.approved, common.paused),
        ("01:00", None, None)
    );

    world.group("b").paused = true;
    assert_eq!(world.policy_in("b").paused.unwrap(), "b is paused");
    world.edit(|spec| spec.suspend = true);
    assert!(world.policy_in("a").paused.unwrap().contains("suspended"));
    world.snapshot.paused = true;
    world.mark_first("a", DISRUPTED, "slot");
    let actions = world.plan().actions;
    assert!(
        actions
            .iter()
            .all(|it| matches!(it, Action::MarkNode { key: POLICY, .. }))
    );
    assert!(world.policy_in("a").paused.unwrap().starts_with("Cluster"));
}

#[test]
fn a_change_that_waits_for_approval_is_reported_with_the_command_that_gives_it() {
    let mut world = World::with_agent();
    world.edit(|spec| spec.approval = Approval::Manual);
    world.mark_first("a", CHANGES, "boot@1,api@2");
    world.reconcile();
    let remedy = world.finding("NodeChangeUnapproved").remedy;
    assert!(
        remedy.contains("refit approve prod -n blue --node-changes"),
        "{remedy}"
    );
    assert_eq!(world.status().node_changes_to_approve, ["api@2", "boot@1"]);
    let annotations = world.upgrade.metadata.annotations.get_or_insert_default();
    annotations.insert(APPROVE_CHANGES.into(), "api@2, boot@1".into());
    assert_eq!(world.policy_in("a").approved.unwrap(), ["api@2", "boot@1"]);
    assert!(
        world
            .status()
            .findings
            .iter()
            .all(|it| it.code != "NodeChangeUnapproved")
    );
}

#[test]
fn a_platform_that_demands_approval_binds_changes_of_nodes_too() {
    let mut world = World::with_agent();
    world
        .snapshot
        .provider
        .as_mut()
        .unwrap()
        .spec
        .require_approval = true;
    assert_eq!(world.policy_in("a").approved.unwrap(), [""; 0]);
}

#[test]
fn certificates_are_reported_two_months_before_they_expire() {
    let mut world = World::with_agent();
    let control_plane = world.snapshot.control_plane.name.clone();
    for (days, is_reported) in [(61, false), (59, true)] {
        let expiry = world.now + SignedDuration::from_hours(24 * days);
        world.mark_first(&control_plane, CERTIFICATES_EXPIRE, expiry);
        let findings = world.plan().status.findings;
        assert_eq!(
            findings.iter().any(|it| it.code == "CertificatesExpiring"),
            is_reported
        );
    }
}

#[test]
fn no_control_plane_machine_is_replaced_by_one_that_would_lack_an_items_key() {
    let mut world = World::with_agent();
    let control_plane = world.snapshot.control_plane.name.clone();
    let running = json!({"secrets": ["new", "old"]});
    world.mark_first(&control_plane, ENCRYPTION_KEYS, &running);
    world.aim("1.34");
    for (keys, phase) in [
        (json!({}), Phase::Blocked),
        (json!({"secrets": ["old"]}), Phase::Blocked),
        (json!({"secrets": ["other", "new", "old"]}), Phase::Blocked),
        (running, Phase::Upgrading),
    ] {
        world.snapshot.kubeadm.keys = MachineKeys::Known(serde_json::from_value(keys).unwrap());
        world.reconcile();
        assert_eq!(world.status().phase, phase);
        assert_eq!(world.snapshot.is_rolling(), phase == Phase::Upgrading);
    }
}
