//! What someone is shown who plans a way out of a failed step.

use refit_crds::upgrade::{Approval, Phase, UpgradeStatus};

use super::world::{World, v};
use crate::upgrade::request;

fn blocked_in_the_first_step() -> World {
    let mut world = World::prod();
    let wrong = Some("v1.33.4".into());
    world.images.insert("kube-v1.34.3".into(), wrong);
    world.aim("1.34");
    world.run_until(|world| world.status().phase == Phase::Blocked);
    world.idle();
    world
}

fn blockers(status: &UpgradeStatus) -> Vec<&str> {
    let blocking = status.findings.iter().filter(|it| it.blocks());
    blocking.map(|it| it.code.as_str()).collect()
}

#[test]
fn a_failure_does_not_block_the_plan_that_ends_it_although_that_has_to_wait() {
    let ways_out: [fn(&mut World); 4] = [
        |world| world.aim("1.33"),
        |world| world.roll_back_last().unwrap(),
        |world| world.abort(),
        |world| world.remap("v1.34.3", "mended"),
    ];
    for way_out in ways_out {
        let mut world = blocked_in_the_first_step();
        world.edit(|spec| (spec.suspend, spec.approval) = (true, Approval::Manual));
        assert_eq!(blockers(&world.plan().into_preview()), ["WrongKubelet"]);
        way_out(&mut world);
        assert_eq!(blockers(&world.plan().into_preview()), [""; 0]);
    }
}

#[test]
fn taking_a_step_back_is_shown_to_make_no_node() {
    let mut world = blocked_in_the_first_step();
    world.aim("1.33");
    let steps = world.plan().into_preview().steps;
    let counts = Vec::from_iter(steps.iter().map(|it| (it.replaced, it.machines)));
    assert_eq!(counts, [(3, 3)]);
}

#[test]
fn a_pin_for_a_coming_patch_neither_gives_nor_takes_its_approval() {
    for is_approved in [false, true] {
        let mut world = World::prod();
        world.images.insert("own".into(), Some("v1.33.5".into()));
        world.map("v1.33.5", "patched");
        world.edit(|spec| spec.approval = Approval::Manual);
        world.aim(if is_approved { "1.33" } else { "v1.33.5" });
        if is_approved {
            world.approve();
        }
        world.upgrade.status = Some(world.status());
        let group = world.group("a").clone();
        let provider = world.snapshot.provider.clone().unwrap();
        request::change_template(&mut world.upgrade, &provider, &group, &v("v1.33.5"), "own");

        assert!(world.steps().contains(&"a v1.33.5 own".into()));
        let waiting = world.status().unapproved.unwrap_or_default().plan;
        assert_eq!(waiting.iter().any(|step| step.group == "a"), !is_approved);
    }
}
