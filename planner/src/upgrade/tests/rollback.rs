use refit_crds::{
    history::Outcome,
    upgrade::{Phase, Role, Rollback},
};

use super::world::{World, v};

fn on(version: &str) -> World {
    let mut world = World::prod();
    world.aim(version);
    world.finish();
    world.created.clear();
    world
}

fn ask(world: &mut World, from: &str, to: &str, consent: bool) {
    world.edit(|spec| {
        spec.rollback = Some(Rollback {
            from: from.parse().unwrap(),
            skip_kubeadm_skew_check: consent,
        })
    });
    world.aim(to);
}

fn finish_within_skew(world: &mut World) {
    world.run_until(|world| {
        let minors = |role| {
            let groups = world
                .snapshot
                .groups()
                .filter(move |group| group.role == role);
            groups
                .flat_map(|group| &group.machines)
                .map(|machine| machine.version.as_ref().unwrap().minor())
        };
        assert!(minors(Role::Worker).max() <= minors(Role::ControlPlane).min());
        world.status().phase == Phase::UpToDate && world.plan().actions.is_empty()
    });
}

#[test]
fn workers_go_back_first_and_only_with_consent_which_ends_with_their_step() {
    let mut world = on("1.35");
    world.group("a").skipped_checks = vec!["ControlPlaneIsStable".into()];
    world.group("b").skipped_checks = vec!["KubeadmVersionSkew".into()];
    world.aim("1.34");
    assert!(world.finding("Downgrade").blocks());
    ask(&mut world, "1.35", "1.34", false);
    world.idle();
    assert!(world.finding("ConsentNeeded").blocks() && world.created.is_empty());

    ask(&mut world, "1.35", "1.34", true);
    finish_within_skew(&mut world);
    let order: Vec<_> = world
        .created
        .iter()
        .map(|(group, ..)| group.as_str())
        .collect();
    assert_eq!(order, ["a", "a", "b", "b", "cp", "cp", "cp"]);
    assert_eq!(world.group("a").skipped_checks, ["ControlPlaneIsStable"]);
    assert_eq!(world.group("b").skipped_checks, ["KubeadmVersionSkew"]);
    let outcomes: Vec<_> = world
        .status()
        .history
        .unwrap()
        .steps
        .iter()
        .map(|step| step.outcome)
        .collect();
    assert_eq!(
        outcomes,
        [[Outcome::Upgraded; 4].as_slice(), &[Outcome::RolledBack; 3]].concat()
    );
}

#[test]
fn the_highest_minor_ever_run_bounds_a_rollback_whichever_copy_of_the_history_is_lost() {
    let losses: [fn(&mut World); 2] = [
        |world| world.upgrade.status = None,
        |world| world.snapshot.history = None,
    ];
    for lose in losses {
        let mut world = on("1.35");
        ask(&mut world, "1.35", "1.33", true);
        assert!(
            world
                .finding("RollbackUnsafe")
                .message
                .contains("more than one minor below")
        );
        ask(&mut world, "1.35", "1.34", true);
        world.finish();
        world.tick();
        let history = world.snapshot.history.clone();
        lose(&mut world);
        ask(&mut world, "1.34", "1.33", true);
        world.idle();
        assert!(
            world
                .finding("RollbackUnsafe")
                .message
                .starts_with("the control plane has run 1.35")
        );
        assert_eq!(world.snapshot.history, history);
    }
}

#[test]
fn a_rollback_does_not_cross_an_etcd_minor() {
    for (from, to, refused) in [("1.34", "1.33", true), ("1.35", "1.34", false)] {
        let mut world = on(from);
        world.snapshot.kubeadm.picks_etcd = true;
        assert_eq!(
            world
                .status()
                .available_versions
                .contains(&to.parse().unwrap()),
            !refused
        );
        ask(&mut world, from, to, true);
        assert_eq!(
            world
                .status()
                .findings
                .iter()
                .any(|it| it.message.contains("moved etcd to 3.6")),
            refused
        );
    }
}

#[test]
fn a_rollback_turns_a_half_rolled_group_around_and_keeps_its_old_nodes() {
    let mut world = World::prod();
    world.aim("1.34");
    world.run_until(|world| world.created.len() == 5);
    world.created.clear();
    ask(&mut world, "1.34", "v1.33.4", true);
    finish_within_skew(&mut world);
    assert!(
        world
            .snapshot
            .groups()
            .all(|group| group.version == v("v1.33.4") && group.skipped_checks.is_empty())
    );
    assert_eq!(
        world
            .created
            .iter()
            .map(|(group, ..)| group.as_str())
            .collect::<Vec<_>>(),
        ["a", "cp", "cp", "cp"]
    );
}
