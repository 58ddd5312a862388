//! Whole upgrades as lists of what Refit writes and what Cluster API does, so that a change of
//! behaviour is a diff. `INSTA_UPDATE=always cargo test -p refit-planner traces` records them anew.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use refit_crds::{
    node::upgrade::Phase as NodePhase,
    upgrade::{Canary, NodeAgent, OnFailure, Rollback},
};

use super::world::{World, amount};
use crate::write::Action;

struct Trace {
    world: World,
    lines: Vec<String>,
    machines: BTreeSet<String>,
    status: String,
}

fn describe(action: &Action) -> String {
    match action {
        Action::CreateTemplate { reference, .. } => format!("create template {}", reference.name),
        Action::SetGate {
            machine,
            open: passed,
            reason,
            ..
        } => {
            format!("gate {machine} {passed} {reason}")
        }
        Action::Hold { machine, hold } => format!("hold {machine} {hold:?}"),
        Action::Bound {
            set,
            floor,
            ceiling,
        } => format!("bound {set} {floor:?} {ceiling:?}"),
        Action::Annotate {
            machine,
            key,
            value,
        } => {
            format!("annotate {machine} {key} {}", value.is_some())
        }
        Action::MarkNode { node, key, value } => format!("mark {node} {key} {}", value.is_some()),
        Action::OrderUpgrade { node, order } => format!("order {node} {}", order.is_some()),
        Action::Restate { machine, .. } => format!("restate {machine}"),
        Action::Record(history) => format!("record {} steps", history.steps.len()),
        Action::FenceCluster(fence) => format!("fence {}", fence.annotations()),
        Action::Patch(patch) => {
            let event = patch.event.as_ref().map_or("", |(_, message)| message);
            let spec = &patch.to_json()["spec"];
            format!("patch {}: {event} {spec}", patch.object.name)
        }
        other => format!("{other:?}"),
    }
}

impl Trace {
    fn of(mut world: World) -> Self {
        world.idle();
        world.applied.clear();
        Self {
            machines: world.machine_names(),
            world,
            lines: Vec::new(),
            status: String::new(),
        }
    }

    fn run(&mut self, title: &str, change: impl FnOnce(&mut World)) -> &mut Self {
        self.run_with(title, change, World::tick)
    }

    fn run_with(
        &mut self,
        title: &str,
        change: impl FnOnce(&mut World),
        turn: impl Fn(&mut World),
    ) -> &mut Self {
        self.lines.push(format!("# {title}"));
        change(&mut self.world);
        for _ in 0..80 {
            turn(&mut self.world);
            self.note();
        }
        self
    }

    fn note(&mut self) {
        let writes = self.world.applied.drain(..);
        self.lines
            .extend(writes.map(|write| format!("refit:  {}", describe(&write))));
        let now = self.world.machine_names();
        let gone = self
            .machines
            .difference(&now)
            .map(|name| format!("capi:   delete {name}"));
        let made = now
            .difference(&self.machines)
            .map(|name| format!("capi:   create {name}"));
        self.lines.extend(gone.chain(made));
        self.machines = now;

        let status = self.world.upgrade.status.clone().unwrap();
        let blockers = status.findings.iter().filter(|finding| finding.blocks());
        let blockers: Vec<_> = blockers.map(|finding| &finding.code).collect();
        let status = format!("status: {:?} {blockers:?}", status.phase);
        if status != self.status {
            self.lines.push(status.clone());
            self.status = status;
        }
    }

    fn text(&self) -> String {
        self.lines.join("\n")
    }
}

#[test]
fn two_minors() {
    let mut trace = Trace::of(World::prod());
    trace.run("aim at 1.35", |world| world.aim("1.35"));
    insta::assert_snapshot!(trace.text());
}

#[test]
fn a_wrong_image_is_corrected() {
    let mut trace = Trace::of(World::prod());
    trace
        .run("aim at 1.34, whose image holds 1.33", |world| {
            world.group("a").pace.max_unavailable = amount("1");
            world
                .images
                .insert("kube-v1.34.3".into(), Some("v1.33.4".into()));
            world.aim("1.34");
        })
        .run("map a good image", |world| world.remap("v1.34.3", "good"));
    insta::assert_snapshot!(trace.text());
}

#[test]
fn a_dead_image_is_reverted() {
    let mut trace = Trace::of(World::prod());
    trace
        .run("aim at 1.34, whose image never joins", |world| {
            world.images.insert("kube-v1.34.3".into(), None);
            world.edit(|spec| spec.on_failure = OnFailure::Revert);
            world.aim("1.34");
        })
        .run("a quarter of an hour passes", |world| {
            world.now += SignedDuration::from_mins(15);
        });
    insta::assert_snapshot!(trace.text());
}

#[test]
fn a_canary_with_the_handoff() {
    let turn = |world: &mut World| {
        world.configure("true");
        world.tick();
    };
    let mut trace = Trace::of(World::new(&[("cp", 1, "v1.33.4"), ("a", 2, "v1.33.4")]));
    let start = |world: &mut World| {
        let canary = Canary {
            soak_seconds: 10,
            ..Canary::default()
        };
        world.map("v1.34.3", "kube-v1.34.3");
        world.edit(|spec| spec.canary = Some(canary));
        world.edit(|spec| spec.node_agent = Some(NodeAgent::default()));
        world.aim("1.34");
    };
    trace.run_with("aim at 1.34", start, turn);
    insta::assert_snapshot!(trace.text());
}

#[test]
fn a_rollback() {
    let mut world = World::prod();
    world.aim("1.34");
    let mut trace = Trace::of(world);
    trace.run("go back to 1.33", |world| {
        let from = "1.34".parse().unwrap();
        let rollback = Rollback {
            from,
            skip_kubeadm_skew_check: true,
        };
        world.edit(|spec| spec.rollback = Some(rollback));
        world.aim("1.33");
    });
    insta::assert_snapshot!(trace.text());
}

#[test]
fn in_place() {
    let turn = |world: &mut World| world.turns(1, NodePhase::Done);
    let traces = [1, 3].map(|replicas| {
        let mut trace = Trace::of(World::in_place(replicas));
        let title = format!("aim a control plane of {replicas} at 1.34");
        trace
            .run_with(&title, |world| world.aim("1.34"), turn)
            .text()
    });
    insta::assert_snapshot!(traces.join("\n\n"));
}
