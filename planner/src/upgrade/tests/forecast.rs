//! What a plan says of each step ahead, and of checks that the user cannot make.

use refit_crds::{
    upgrade::{Approval, ApprovalLevel, UpgradeSpec},
    wording::Text,
};
use serde_json::json;

use super::world::World;
use crate::{
    checks::{
        Inspection,
        preflight::{Reading, gates},
    },
    findings::Code,
    report::add_managers_findings,
    upgrade::plan,
};

fn with(world: &mut World, settings: serde_json::Value) {
    let mut spec = json!(world.upgrade.spec);
    spec.as_object_mut()
        .unwrap()
        .extend(settings.as_object().unwrap().clone());
    world.edit(|stored| *stored = serde_json::from_value::<UpgradeSpec>(spec).unwrap());
}

#[test]
fn each_step_says_when_it_can_start_who_approves_how_long_it_takes_and_whether_it_lasts() {
    let mut world = World::prod();
    world.snapshot.kubeadm.picks_etcd = true;
    let own = json!({"name": "a", "approval": "Manual", "windows": [{"start": "01:00", "end": "02:00"}], "canary": {"soakSeconds": 60}});
    with(
        &mut world,
        json!({"version": "1.35", "windows": [{"start": "22:00", "end": "04:00", "days": ["Thu"]}], "groups": [own]}),
    );
    world.edit(|spec| spec.approval = Approval::Manual);
    let steps = world.status().steps;
    let shown: Vec<_> = steps
        .iter()
        .map(|it| {
            (
                it.not_before.as_ref().unwrap().0.to_string(),
                it.approval.unwrap(),
                it.estimated_seconds.unwrap(),
                it.irreversible.is_some(),
            )
        })
        .collect();
    let (first, second) = ("1970-01-01T22:00:00Z", "1970-01-02T01:00:00Z");
    assert_eq!(
        shown,
        [
            (first.into(), ApprovalLevel::Cluster, 900, true),
            (first.into(), ApprovalLevel::Cluster, 900, false),
            (second.into(), ApprovalLevel::Group, 660, false),
            (second.into(), ApprovalLevel::Cluster, 600, false),
        ]
    );
}

#[test]
fn a_gate_that_names_no_workload_blocks_the_first_step() {
    let mut world = World::prod();
    let gate = json!({"name": "shop", "namespace": "shop", "workload": {"kind": "Deployment", "name": "wbe"}});
    with(
        &mut world,
        json!({"version": "1.34", "canary": {"gates": [gate]}}),
    );
    let mut inspection = Inspection::default();
    inspection.cluster.missing_for_gates =
        Reading::whole(gates::needed(&world.upgrade.spec).collect());
    let blockers = |world: &World| {
        let findings = plan(
            &world.upgrade,
            &world.observe(),
            Some(&inspection),
            world.now,
        )
        .status
        .findings;
        Vec::from_iter(
            findings
                .into_iter()
                .filter(|it| it.blocks())
                .map(|it| it.message),
        )
    };
    assert_eq!(
        blockers(&world),
        ["gate shop needs Deployment wbe in namespace shop, which does not exist"]
    );
    world.edit(|spec| {
        spec.canary.as_mut().unwrap().gates[0]
            .workload
            .as_mut()
            .unwrap()
            .name = "web".into()
    });
    assert_eq!(blockers(&world), [""; 0]);
}

#[test]
fn a_plan_with_gaps_shows_what_the_manager_has_found_on_the_same_way() {
    let mut world = World::prod();
    world.aim("1.35");
    let mut reported = world.status();
    reported.findings = vec![
        Code::BudgetBlocksDrain.blocker("shop/web", Text::default(), Text::default()),
        Code::TemplateMissing.blocker("stale", Text::default(), Text::default()),
    ];
    world.upgrade.status = Some(reported);
    for (target, has_gaps, expected) in [
        ("1.35", true, vec!["shop/web"]),
        ("1.35", false, vec![]),
        ("1.33", true, vec![]),
    ] {
        world.aim(target);
        let mut own = world.status();
        own.findings.extend(
            has_gaps.then(|| Code::NotChecked.warning("budgets", Text::default(), Text::default())),
        );
        add_managers_findings(&world.upgrade, &mut own);
        let blockers = own.findings.iter().filter(|it| it.blocks());
        assert_eq!(
            Vec::from_iter(blockers.map(|it| it.subject.as_str())),
            expected
        );
    }
}
