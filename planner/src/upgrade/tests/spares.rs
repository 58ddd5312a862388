use refit_crds::upgrade::Approval;

use super::world::World;
use crate::write::{Action, lift_all};

fn with_spares(budget: u32) -> World {
    let mut world = World::prod();
    world.snapshot.provider.as_mut().unwrap().spec.type_ = "vsphere".into();
    world.edit(|spec| spec.spares = Some(budget));
    world.aim("1.35");
    world
}

fn stock(world: &World) -> Vec<String> {
    world
        .snapshot
        .spares
        .iter()
        .map(|spare| format!("{} {}", spare.spec.group, spare.spec.machine.template))
        .collect()
}

#[test]
fn one_spare_is_made_for_each_new_node_within_the_budget_and_none_is_left() {
    for budget in [1, 4, 100] {
        let mut world = with_spares(budget);
        world.run_until(|world| {
            assert!(world.snapshot.spares.len() <= budget as usize);
            world.status().progress == 100
        });
        let made = world
            .applied
            .iter()
            .filter(|action| matches!(action, Action::CreateSpare(_)))
            .count();
        let wasted = world
            .applied
            .iter()
            .any(|action| matches!(action, Action::DeleteSpare { .. }));
        assert_eq!(
            (made, wasted, stock(&world).len()),
            (10, false, 0),
            "with a budget of {budget}"
        );
    }
}

#[test]
fn spares_wait_for_approval_but_not_for_a_window_and_follow_the_plan() {
    let mut world = with_spares(4);
    world.edit(|spec| {
        spec.windows = serde_json::from_str(r#"[{"start": "12:00", "end": "13:00"}]"#).unwrap()
    });
    world.edit(|spec| spec.approval = Approval::Manual);
    world.idle();
    assert!(stock(&world).is_empty());
    world.edit(|spec| spec.approval = Approval::Automatic);
    world.idle();
    assert_eq!(
        stock(&world),
        [
            "cp kube-v1.34.3",
            "cp kube-v1.34.3",
            "cp kube-v1.34.3",
            "cp kube-v1.35.1"
        ]
    );
    let lifted = lift_all(&world.snapshot).into_iter();
    assert_eq!(
        lifted
            .filter(|it| matches!(it, Action::DeleteSpare { .. }))
            .count(),
        4
    );
    world.remap("v1.34.3", "rebuilt");
    world.idle();
    assert_eq!(
        stock(&world),
        ["cp kube-v1.35.1", "cp rebuilt", "cp rebuilt", "cp rebuilt"]
    );
    world.aim("1.33");
    world.idle();
    assert!(stock(&world).is_empty());
}

#[test]
fn a_platform_that_cannot_clone_ahead_says_so() {
    let mut world = with_spares(4);
    world.snapshot.provider.as_mut().unwrap().spec.type_ = "openstack".into();
    world.reconcile();
    assert!(stock(&world).is_empty() && !world.finding("SparesUnavailable").blocks());
}
