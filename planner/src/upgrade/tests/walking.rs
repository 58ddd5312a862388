//! The path, its order, and what may happen to a cluster on the way.

use refit_crds::{
    upgrade::{Phase, StepState, WorkerPath},
    wording::Text,
};
use serde_json::json;

use super::world::{World, template_ref, v};
use crate::write::Action;

fn rolling(group: &'static str) -> impl Fn(&World) -> bool {
    move |world| {
        world
            .snapshot
            .groups()
            .any(|one| one.name == group && one.running().is_some())
    }
}

fn rotated(world: &World) -> Vec<String> {
    world
        .rotations()
        .iter()
        .map(|patch| {
            format!(
                "{} {}",
                patch.object.name,
                patch.revision.as_ref().unwrap().version
            )
        })
        .collect()
}

#[test]
fn the_control_plane_visits_every_minor_and_progress_only_rises() {
    let mut world = World::prod();
    world.aim("1.35");
    let mut seen = vec![];
    while world.status().phase != Phase::UpToDate {
        assert_eq!(world.steps().len(), 4);
        seen.push(world.status().progress);
        world.tick();
    }
    seen.dedup();
    assert!(
        seen.is_sorted() && seen.len() >= 10 && seen.last() < Some(&100),
        "{seen:?}"
    );
    assert_eq!(
        rotated(&world),
        ["cp v1.34.3", "cp v1.35.1", "a v1.35.1", "b v1.35.1"]
    );
    assert_eq!((world.created.len(), world.status().progress), (10, 100));
}

#[test]
fn progress_survives_the_loss_of_status() {
    let mut world = World::prod();
    world.aim("1.35");
    world.run_until(rolling("a"));
    world.upgrade.status = None;
    let states: Vec<_> = world.status().steps.iter().map(|step| step.state).collect();
    assert_eq!(
        states,
        [
            StepState::Done,
            StepState::Done,
            StepState::Running,
            StepState::Pending
        ]
    );
    assert_eq!(world.status().progress, 60);
}

#[test]
fn every_minor_takes_the_workers_along() {
    let mut world = World::prod();
    world.edit(|spec| spec.worker_path = WorkerPath::EveryMinor);
    world.aim("1.35");
    world.finish();
    assert_eq!(
        rotated(&world),
        [
            "cp v1.34.3",
            "a v1.34.3",
            "b v1.34.3",
            "cp v1.35.1",
            "a v1.35.1",
            "b v1.35.1"
        ]
    );
}

#[test]
fn workers_move_early_only_where_skew_forces_them() {
    for (start, expected) in [
        (30, ["cp 31", "cp 32", "cp 33", "w 33", "cp 34", "w 34"]),
        (22, ["cp 23", "cp 24", "w 24", "cp 25", "cp 26", "w 26"]),
    ] {
        let version = format!("v1.{start}.0");
        let mut world = World::new(&[("cp", 1, &version), ("w", 1, &version)]);
        (start..=start + 4)
            .for_each(|minor| world.map(&format!("v1.{minor}.0"), &format!("kube-v1.{minor}.0")));
        world.aim(&format!("1.{}", start + 4));
        world.finish();
        assert_eq!(
            rotated(&world),
            expected.map(|step| step.replace(' ', " v1.") + ".0")
        );
    }
}

#[test]
fn a_group_of_zero_gets_its_template_too() {
    let mut world = World::new(&[("cp", 1, "v1.33.4"), ("idle", 0, "v1.33.4")]);
    world.map("v1.34.3", "new");
    world.aim("1.34");
    world.finish();
    assert_eq!(world.status().groups[1].template.as_deref(), Some("new"));
}

#[test]
fn paused_clusters_and_suspended_upgrades_get_no_write() {
    let mut world = World::prod();
    world.aim("1.35");
    world.snapshot.paused = true;
    assert_eq!(
        (world.status().phase, world.plan().actions.len()),
        (Phase::Paused, 0)
    );
    world.snapshot.paused = false;
    world.edit(|spec| spec.suspend = true);
    assert_eq!(
        (world.status().phase, world.plan().actions.len()),
        (Phase::Suspended, 0)
    );
}

#[test]
fn a_machine_pool_is_never_left_behind() {
    let mut world = World::prod();
    let refusal = crate::findings::Code::Unsupported.blocker(
        "pool",
        Text::quote("it has no Machines"),
        Text::default(),
    );
    world.snapshot.unsupported.push(refusal);
    assert_eq!(world.status().phase, Phase::UpToDate);
    world.aim("1.34");
    assert!(world.finding("Unsupported").blocks());
}

#[test]
fn u1_a_missing_minor_blocks_until_it_is_mapped() {
    let mut world = World::prod();
    world.unmap("v1.34.3");
    world.aim("1.35");
    world.idle();
    assert!(world.applied.is_empty());
    assert_eq!(
        (
            world.status().phase,
            world.finding("TemplateNotMapped").subject.as_str()
        ),
        (Phase::Blocked, "1.34")
    );
    world.map("v1.34.3", "kube-v1.34.3");
    world.finish();
    assert_eq!(world.created.len(), 10);
}

#[test]
fn u3_a_crash_after_any_write_makes_one_copy_and_one_patch_per_group() {
    for limit in 1..=6 {
        let mut world = World::prod();
        world.aim("1.34");
        while world.status().phase != Phase::UpToDate {
            world.reconcile_until_killed(limit);
            world.roll_all();
            world.tick();
        }
        assert_eq!(
            (
                world.created.len(),
                world.rotations().len(),
                world.snapshot.templates.len()
            ),
            (7, 3, 5)
        );
        assert!(
            world
                .created
                .iter()
                .all(|(_, version, image)| *image == format!("kube-{version}"))
        );
    }
}

#[test]
fn u4_the_next_group_waits_while_old_machines_exist() {
    for refresh_only in [false, true] {
        let mut world = World::prod();
        if refresh_only {
            world.remap("v1.33.4", "patched");
            world.edit(|spec| {
                spec.approved_templates
                    .extend(["a", "b"].map(|group| (group.into(), "patched".into())))
            });
        } else {
            world.aim("1.34");
        }
        world.run_until(|world| {
            world
                .status()
                .waiting
                .is_some_and(|wait| wait.subject == "a")
        });
        (0..5).for_each(|_| world.reconcile());
        assert_eq!(world.rotations().last().unwrap().object.name, "a");
        assert!(world.group("a").running().is_some() && world.group("b").roll.is_none());
    }
}

#[test]
fn u5_an_image_that_is_not_on_the_platform_blocks_until_the_entry_is_corrected() {
    let mut world = World::prod();
    world.edit_map(|entries| entries[2].template = "typo".into());
    world.aim("1.35");
    world.idle();
    assert!(world.applied.is_empty());
    assert!(world.finding("TemplateMissing").message.contains("typo"));
    world.remap("v1.35.1", "kube-v1.35.1");
    world.finish();
    assert_eq!(world.created.len(), 10);
}

#[test]
fn u7_a_group_that_cannot_scale_up_yet_still_gets_its_turn() {
    let mut world = World::prod();
    world.aim("1.34");
    world.run_until(rolling("a"));
    world.group("b").replicas = 4;
    world.tick();
    assert!(
        world
            .finding("ScaleUpHeld")
            .message
            .starts_with("b has 2 of 4 Machines")
    );
    world.finish();
    assert_eq!(
        world
            .created
            .iter()
            .filter(|(group, ..)| group == "b")
            .count(),
        4
    );
}

#[test]
fn u8_a_shared_template_is_kept_and_its_deletion_is_reported() {
    let mut world = World::prod();
    world.aim("1.34");
    world.run_until(rolling("a"));
    let shared = world
        .snapshot
        .templates
        .remove(&template_ref("workers-v1.33.4"))
        .unwrap();
    world.idle();
    assert!(
        world
            .finding("MachineTemplateMissing")
            .message
            .starts_with("b refers to RefitMachineTemplate workers-v1.33.4")
    );
    assert_eq!(world.group("b").version, v("v1.33.4"));
    world
        .snapshot
        .templates
        .insert(template_ref("workers-v1.33.4"), shared);
    world.finish();
    assert!(
        !world
            .applied
            .iter()
            .any(|action| matches!(action, Action::DeleteTemplate(_)))
    );
}

#[test]
fn only_copies_that_nothing_needs_are_deleted() {
    let mut world = World::prod();
    world.map("v1.36.0", "kube-v1.36.0");
    world.aim("1.34");
    world.finish();
    let first = world.snapshot.control_plane.template.clone();
    let mut by_hand = world.snapshot.templates[&first].clone();
    by_hand["metadata"]["name"] = json!("by-hand");
    world
        .snapshot
        .templates
        .insert(template_ref("by-hand"), by_hand);
    world.aim("1.35");
    world.finish();
    assert!(
        world.snapshot.templates.contains_key(&first),
        "the previous one is kept"
    );

    world.snapshot.referenced.insert(first.clone());
    world.aim("1.36");
    world.finish();
    assert!(
        world.snapshot.templates.contains_key(&first),
        "a MachineSet refers to it"
    );
    world.snapshot.referenced.clear();
    world.finish();
    let left: Vec<_> = world
        .snapshot
        .templates
        .keys()
        .map(|reference| reference.name.split("-v").next().unwrap())
        .collect();
    assert_eq!(
        left,
        [
            "a", "a", "b", "b", "by-hand", "cp", "cp", "masters", "workers"
        ]
    );
}

#[test]
fn u9_a_copy_has_no_tracking_metadata() {
    let mut world = World::prod();
    let labels = json!({"app.kubernetes.io/instance": "prod", "app.kubernetes.io/managed-by": "Helm", "helm.sh/chart": "c",
        "kustomize.toolkit.fluxcd.io/name": "prod", "helm.toolkit.fluxcd.io/name": "prod", "team": "blue"});
    let annotations = json!({"argocd.argoproj.io/tracking-id": "x", "meta.helm.sh/release-name": "prod",
        "kubectl.kubernetes.io/last-applied-configuration": "{}"});
    let source = world
        .snapshot
        .templates
        .get_mut(&template_ref("masters-v1.33.4"))
        .unwrap();
    source["metadata"] = json!({"name": "masters", "uid": "1", "finalizers": ["x"], "labels": labels, "annotations": annotations});
    source["spec"]["template"]["metadata"] = json!({"labels": labels});
    world.aim("1.34");
    let Action::CreateTemplate { reference, object } = &world.plan().actions[0] else {
        panic!("the copy comes first")
    };
    let expected = json!({
        "metadata": {
            "name": reference.name,
            "labels": {"team": "blue", "refit.dev/copy": reference.name, "cluster.x-k8s.io/cluster-name": "prod"},
            "ownerReferences": [{"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "name": "prod", "uid": "uid"}],
        },
        "spec": {"template": {"metadata": {"labels": {"team": "blue"}}, "spec": {"template": "kube-v1.34.3", "numCPUs": 4}}},
    });
    assert_eq!(*object, expected);
}

#[test]
fn a_copy_is_named_as_the_strictest_kind_demands() {
    let name = format!("1.{}", "long-".repeat(12));
    let mut world = World::new(&[(&name, 1, "v1.33.4")]);
    world.map("v1.34.3+corp.1", "new");
    world.aim("1.34");
    world.finish();
    let copy = &world.snapshot.control_plane.template.name;
    assert!(
        copy.len() <= 57
            && copy.starts_with("g1-long")
            && copy.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'),
        "{copy}"
    );
}

#[test]
fn u10_a_manager_that_keeps_putting_a_group_back_is_named() {
    // It strikes during the roll in one run, and after it in the other.
    for pause in [2, 30] {
        let mut world = World::prod();
        world.aim("1.34");
        world.run_until(rolling("a"));
        for _ in 0..10 {
            (0..pause).for_each(|_| world.tick());
            let group = world.group("a");
            (group.version, group.template) = (v("v1.33.4"), template_ref("workers-v1.33.4"));
            group.rivals = vec![(
                "kustomize-controller".into(),
                "spec.template.spec.version".into(),
            )];
        }
        world.idle();
        assert_eq!(
            world
                .rotations()
                .iter()
                .filter(|patch| patch.object.name == "a")
                .count(),
            3
        );
        assert!(
            world
                .finding("FieldConflict")
                .message
                .ends_with("kustomize-controller owns spec.template.spec.version")
        );
        assert!(
            world
                .rotations()
                .iter()
                .all(|patch| patch.to_json().pointer("/spec/replicas").is_none())
        );
        world.edit(|_| {});
        world.finish();
    }
}

#[test]
fn u12_a_new_target_or_map_lets_a_step_that_has_replaced_nodes_finish() {
    let mut world = World::prod();
    world.aim("1.35");
    world.run_until(|world| world.snapshot.control_plane.up_to_date() == 2);
    world.map("v1.34.9", "later-patch");
    world.aim("1.33");
    world.idle();
    assert_eq!(rotated(&world), ["cp v1.34.3"]);
    assert!(world.snapshot.control_plane.is_done() && world.finding("Downgrade").blocks());
    world.aim("1.35");
    world.finish();
    assert_eq!(world.created.len(), 10);
}

#[test]
fn u12_a_step_that_has_replaced_nothing_is_corrected() {
    let mut world = World::prod();
    world.aim("1.35");
    world.tick();
    world.map("v1.34.9", "later-patch");
    world.finish();
    assert_eq!(
        rotated(&world),
        [
            "cp v1.34.3",
            "cp v1.34.9",
            "cp v1.35.1",
            "a v1.35.1",
            "b v1.35.1"
        ]
    );
}

#[test]
fn m4_a_step_whose_image_leaves_the_map_takes_the_new_one() {
    let mut world = World::prod();
    world.aim("1.34");
    world.run_until(|world| world.snapshot.control_plane.up_to_date() == 2);
    world.remap("v1.34.3", "rebuilt");
    world.finish();
    assert!(
        world
            .status()
            .groups
            .iter()
            .all(|group| group.template.as_deref() == Some("rebuilt"))
    );
}
