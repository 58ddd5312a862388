//! Planning a cluster's upgrade. `refit plan` and the controller both call [`plan`].

mod action;
mod approval;
mod assemble;
mod canary;
mod channel;
mod checks;
mod copy;
mod correct;
mod failure;
mod handoff;
mod history;
mod hold;
pub mod hooks;
mod in_place;
mod machine_state;
mod members;
mod next;
mod overview;
mod patch;
mod path;
mod pin;
mod report;
pub mod request;
mod rollback;
mod running;
mod snapshot;
mod stock;
#[cfg(test)]
mod tests;
pub mod topology;
mod wait;
mod window;
pub mod withdrawal;
mod workload;

pub use action::{Action, GroupPatch};
pub use assemble::{Objects, assemble};
pub use canary::gate_objects;
pub use checks::Inspection;
pub use copy::unused_copies;
pub use handoff::is_involved as involves_handoff;
pub use hold::lift_all;
pub use hooks::Hooks;
use jiff::Timestamp;
pub use machine_state::MachineState;
pub use patch::manner;
pub use path::PlannedStep;
use refit_crds::{
    finding::Finding,
    upgrade::{ClusterUpgrade, Strategy, UpgradeSpec, UpgradeStatus, Wait},
    version::Version,
};
pub use report::{elapsed, unplannable};
pub use snapshot::{Group, GroupKind, Machine, Snapshot};
pub use window::is_open as is_window_open;
pub use workload::{Component, GateObject, Node, Workload};

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The writes to make now, in order. Stopping after any of them is safe.
    pub actions: Vec<Action>,
    pub status: UpgradeStatus,
    /// The highest version of the steps that are left, to which an [`Inspection`] must look ahead.
    pub horizon: Option<Version>,
    /// A step could start but for its checks. The actions then count only if the inspection is fresh.
    pub step_due: bool,
}

/// What every part of the planner is given.
#[derive(Clone, Copy)]
struct Input<'a> {
    upgrade: &'a ClusterUpgrade,
    spec: &'a UpgradeSpec,
    snapshot: &'a Snapshot,
    now: Timestamp,
}

impl Input<'_> {
    fn in_place(self) -> bool {
        is_in_place(self.spec, self.snapshot)
    }

    /// Whether the provider's `spec.sources` say which versions there are, instead of its map.
    fn takes_sources(self) -> bool {
        self.in_place() || self.snapshot.is_on_hosts()
    }
}

pub fn is_in_place(spec: &UpgradeSpec, snapshot: &Snapshot) -> bool {
    spec.strategy.map_or(snapshot.is_on_hosts(), |strategy| {
        strategy == Strategy::InPlace
    })
}

#[derive(Default)]
struct Decision {
    actions: Vec<Action>,
    findings: Vec<Finding>,
    /// Those of the checks, which come after the path's: a wrong image explains what its proof lacks.
    checked: Vec<Finding>,
    waiting: Option<Wait>,
    step_due: bool,
}

pub fn plan(upgrade: &ClusterUpgrade, snapshot: &Snapshot, now: Timestamp) -> Plan {
    let input = Input {
        upgrade,
        spec: &upgrade.spec,
        snapshot,
        now,
    };
    let (path, mut decision) = next::decide(input);
    let findings = snapshot
        .findings
        .iter()
        .chain(&decision.findings)
        .chain(&path.findings)
        .chain(&decision.checked);
    let blocked = findings.into_iter().any(Finding::blocks);
    if snapshot.live {
        let (stocking, note) = stock::adjust(input, &path, blocked);
        // Before the patch, so that the step's first Machine finds one.
        decision.actions.splice(..0, stocking);
        decision.findings.extend(note);
    }
    decision.actions = topology::translate(snapshot, &path.steps, decision.actions);
    if snapshot.paused {
        decision.actions.clear();
    }
    let all = snapshot
        .findings
        .iter()
        .chain(&decision.findings)
        .chain(&path.findings)
        .chain(&decision.checked)
        .cloned();
    let all = withdrawal::finding(input, blocked).into_iter().chain(all);
    let status = report::status(input, &path, all.collect(), decision.waiting);
    Plan {
        actions: decision.actions,
        status,
        horizon: checks::horizon(&path),
        step_due: decision.step_due,
    }
}
