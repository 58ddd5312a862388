use jiff::SignedDuration;
use refit_crds::{
    logbook::State,
    upgrade::{Approval, Phase},
};
use serde_json::{Value, json};

use super::small;
use crate::upgrade::tests::world::World;

fn with(chart: &str, version: &str, entry: Value) -> World {
    let mut world = small();
    world.add_add_on(chart, version, entry);
    world.aim("1.34");
    world
}

fn cilium() -> World {
    with("cilium", "1.18.2", json!({"versions": {"1.34": "1.19.1"}}))
}

#[test]
fn the_path_goes_on_only_once_the_release_and_its_workloads_are_ready() {
    let mut world = cilium();
    world.idle();
    assert!(world.waits_for().contains("has not reported on the change"));
    world.run_flux(true);
    world.idle();
    assert!(
        world
            .waits_for()
            .ends_with("Deployment net/agent has old pods left: 1")
    );
    assert_eq!(
        (world.status().phase, &world.around.timeline[..]),
        (Phase::Upgrading, &["move 1.19.1".to_owned()][..])
    );
    world.run_to_the_end();
    let entry = &world.snapshot.logbook.entries[0];
    assert_eq!(
        (entry.state, &*entry.from, &*entry.to),
        (State::Done, "1.18.2", "1.19.1")
    );
}

#[test]
fn what_must_not_be_ahead_of_the_control_plane_moves_after_it() {
    let after = ["step cp v1.34.3", "move 2.34.0", "step a v1.34.3"];
    for (chart, entry) in [
        (
            "openstack-cloud-controller-manager",
            json!({"versions": {"1.34": "2.34.0"}}),
        ),
        (
            "ours",
            json!({"versions": {"1.34": "2.34.0"}, "when": "AfterControlPlane"}),
        ),
    ] {
        let mut world = with(chart, "2.33.1", entry);
        world.run_to_the_end();
        assert_eq!(world.around.timeline, after);
    }
    // Its makers state 1.34 as the lowest.
    let mut world = with(
        "tigera-operator",
        "v3.31.0",
        json!({"versions": {"1.34": "v3.32.0"}}),
    );
    world.run_to_the_end();
    assert_eq!(world.around.timeline[1], "move v3.32.0");
}

#[test]
fn only_a_rollback_lowers_a_version_and_only_of_what_follows_the_control_plane() {
    let versions = json!({"versions": {"1.33": "1.33.0", "1.34": "1.34.0"}});
    for (chart, lowered) in [("vsphere-cpi", vec!["move 1.33.0"]), ("ours", vec![])] {
        let mut world = with(chart, "1.33.5", versions.clone());
        world.run_to("step cp v1.34.3");
        world.run_to("step a v1.34.3");
        world.run_to_the_end();
        assert_eq!(world.around.timeline.len(), 3);
        world.around.timeline.clear();
        world.roll_back_last().unwrap();
        world.run_to_the_end();
        assert_eq!(
            world.around.timeline,
            [vec!["step a v1.33.4"], lowered, vec!["step cp v1.33.4"]].concat()
        );
    }
}

#[test]
fn a_move_obeys_approval_windows_and_a_suspension() {
    let mut world = with("cilium", "1.18.2", json!({"versions": {"1.33": "1.18.5"}}));
    world.aim("1.33");
    let windows = serde_json::from_value(json!([{"start": "05:00", "end": "06:00"}])).unwrap();
    world.edit(|spec| (spec.approval, spec.windows) = (Approval::Manual, windows));
    world.idle();
    assert!(world.waits_for().starts_with("AwaitingApproval"));
    assert!(world.status().checklist[0].approval.is_some());
    world.approve();
    world.idle();
    assert!(world.waits_for().starts_with("OutsideWindow"));
    world.edit(|spec| spec.suspend = true);
    world.now += SignedDuration::from_hours(5);
    world.idle();
    assert_eq!(
        (world.status().phase, world.around.timeline.len()),
        (Phase::Suspended, 0)
    );
    world.edit(|spec| spec.suspend = false);
    world.run_to_the_end();
    assert_eq!(world.around.timeline, ["move 1.18.5"]);
}

#[test]
fn another_version_of_an_add_on_needs_approval_again() {
    let mut world = cilium();
    world.edit(|spec| spec.approval = Approval::Manual);
    world.approve();
    world.edit(|spec| {
        spec.add_ons[0]
            .versions
            .values_mut()
            .for_each(|it| *it = "1.20.0".into())
    });
    world.idle();
    assert!(
        world
            .waits_for()
            .contains("is not the one that was approved")
    );
}

#[test]
fn a_failed_or_overdue_move_blocks_the_path_and_a_retry_tries_it_again() {
    let mut overdue = cilium();
    overdue.idle();
    overdue.now += SignedDuration::from_mins(15);
    assert!(
        overdue
            .finding("AddOnFailed")
            .message
            .contains("deadline of 15 min")
    );

    let mut failed = cilium();
    failed.idle();
    failed.run_flux(false);
    failed.run_flux(true);
    assert!(failed.finding("AddOnFailed").message.contains("has failed"));
    for mut world in [overdue, failed] {
        world.retry();
        world.idle();
        assert_eq!(world.status().phase, Phase::Upgrading);
        world.run_to_the_end();
    }
}

#[test]
fn where_git_owns_the_version_it_says_what_to_merge_and_no_deadline_runs() {
    let mut world = cilium();
    let label = json!({"kustomize.toolkit.fluxcd.io/name": "fleet"});
    world.around.helm_release.as_mut().unwrap()["metadata"]["labels"] = label;
    world.idle();
    world.now += SignedDuration::from_hours(48);
    world.idle();
    assert!(
        world
            .waits_for()
            .contains("set spec.chart.spec.version of HelmRelease blue/net to 1.19.1")
    );
    assert!(world.around.timeline.is_empty());

    // Flux is quicker than the manager, and the pods are not.
    world.state_chart("1.19.1");
    world.run_flux(true);
    world.idle();
    assert!(world.waits_for().contains("old pods"));
    world.run_to_the_end();
}

#[test]
fn an_abort_ends_a_move_and_a_blocked_path_starts_none() {
    let mut world = cilium();
    world.unmap("v1.34.3");
    world.idle();
    assert!(world.around.timeline.is_empty());

    let mut world = cilium();
    world.idle();
    world.abort();
    world.finish();
    assert_eq!(world.snapshot.logbook.entries[0].state, State::Abandoned);
}

#[test]
fn no_step_starts_while_an_add_on_is_missing_or_cannot_be_looked_for() {
    let mut world = cilium();
    world.around.helm_release = None;
    assert!(world.finding("AddOnNotFound").blocks());
    world.snapshot.releases.gap = Some("it does not answer".into());
    world.idle();
    assert!(
        world.waits_for().starts_with("WorkloadUnreachable") && world.around.timeline.is_empty()
    );
}

#[test]
fn a_release_names_versions_for_the_clusters_that_have_the_add_on() {
    let offer = json!({
        "release": "r1", "version": "v1.0.0", "channel": "stable",
        "kubernetesVersions": ["v1.34.3"], "automaticVersion": "1.34",
        "addOns": [{"name": "cilium", "versions": {"1.34": "1.19.3"}}, {"name": "rook", "versions": {"1.34": "1.19.0"}}],
    });
    for (own, moved) in [(false, "move 1.19.3"), (true, "move 1.19.1")] {
        let mut world = cilium();
        let given = (
            refit_crds::names::RELEASE_ANNOTATION.into(),
            offer.to_string(),
        );
        world.upgrade.metadata.annotations = Some([given].into());
        world.edit(|spec| {
            spec.channel = Some("stable".into());
            spec.add_ons.retain(|_| own);
        });
        world.run_to_the_end();
        assert_eq!(world.around.timeline[0], moved);
    }
}
