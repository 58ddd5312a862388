//! How far a running roll has got on its present course.

use refit_crds::{
    finding::Finding,
    roll::{Evidence, Roll},
    wording::text,
};

use super::{
    canary, clock, evidence,
    failure::{self, Stall},
    in_place,
    state::RollState,
    waiting,
};
use crate::{
    admit::{Policy, handoff},
    cluster::{Group, Input, Standing},
    wait::{Reason, Wait},
};

pub struct Progress<'a> {
    pub state: RollState<'a>,
    pub wait: Wait,
    /// What speaks against the revision, the most telling first.
    pub failures: Vec<Finding>,
    /// What has taken too long, and says nothing against it.
    pub delays: Vec<Finding>,
    /// The roll's record, with what has been learnt now.
    pub record: Roll,
}

impl Progress<'_> {
    /// Whether the roll cannot finish as it is.
    pub fn is_troubled(&self, group: &Group) -> bool {
        // On the way back, rejects are expected.
        let mut rejects = group
            .those(Standing::Reject)
            .filter(|_| self.record.given_up.is_none());
        !self.failures.is_empty()
            || !self.delays.is_empty()
            || rejects.any(|machine| machine.has_wrong_kubelet())
    }
}

pub fn of<'a>(
    input: Input<'a>,
    policy: &Policy<'a>,
    group: &'a Group,
    roll: &Roll,
) -> Progress<'a> {
    let evidence = evidence::gather(input, group, roll);
    let trial = canary::trial(input, policy, group, roll);
    let stop = stop(input, policy, group, roll, evidence.as_ref());
    let closure = trial
        .as_ref()
        .map(|trial| trial.wait.clone())
        .or(stop.clone());
    let wait = waiting::of(group, roll, closure);

    let has_proof = group.has_proof();
    let mut candidates = group.those(Standing::Candidate);
    let has_contender = candidates.any(|machine| group.is_provable(machine));
    let (mut failures, mut delays) = (Vec::new(), Vec::new());
    failures.extend(failure::wrong_kubelet(
        input,
        group,
        group.those(Standing::Candidate),
    ));
    failures.extend(in_place::failure(input, group, roll));
    failures.extend(trial.as_ref().and_then(|trial| trial.failure.clone()));
    match failure::stall(input, policy, roll, &wait) {
        Some(Stall::OfImage(finding)) => failures.push(finding),
        Some(Stall::Other(finding)) => delays.push(finding),
        None => {}
    }
    match failure::overdue(input, policy, group, roll, &wait) {
        Some(finding) if policy.is_deadline_stated => failures.push(finding),
        finding => delays.extend(finding),
    }
    // A node that works outweighs what was seen of others that are gone.
    if let Some(evidence) = evidence.as_ref().filter(|_| !has_contender) {
        let remembered = evidence
            .failure
            .as_ref()
            .map(|failure| failure.finding.clone());
        let past = remembered.or_else(|| evidence::lost_machines(input, group, evidence));
        let past = past.filter(|past| failures.iter().all(|now| now.code != past.code));
        failures.splice(..0, past);
    }
    if roll.given_up.is_some() {
        // There is nowhere else to go, so the way back stays open.
        delays.append(&mut failures);
    }

    let mut record = roll.clone();
    clock::note(input, &mut record);
    if roll.given_up.is_none() {
        record.evidence =
            evidence.and_then(|evidence| evidence::to_keep(input, evidence, failures.first()));
    }

    let is_untested = group.replicas == 0 && record.evidence.is_some();
    let state = match trial {
        _ if group.is_done() && !is_untested && can_finish(input, group, roll) => {
            RollState::Finishing
        }
        _ if !failures.is_empty() => RollState::Failed { has_proof },
        Some(trial) if !input.spec.suspend => RollState::Soaking(trial),
        _ if stop.is_some() || input.spec.suspend => RollState::Stopped {
            has_proof: has_proof || has_contender,
        },
        _ if has_proof || has_contender => RollState::Replacing,
        _ => RollState::AwaitingFirst,
    };
    Progress {
        state,
        wait,
        failures,
        delays,
        record,
    }
}

/// Why the roll stands still although nothing is at fault.
fn stop(
    input: Input,
    policy: &Policy,
    group: &Group,
    roll: &Roll,
    evidence: Option<&Evidence>,
) -> Option<Wait> {
    let is_unreadable = input.snapshot.workload.get().is_none();
    let was_tried = evidence.is_some_and(|it| !it.tried.is_empty() || it.failure.is_some());
    let emptied = (group.replicas == 0 && was_tried).then(|| {
        let (name, cluster) = (&group.name, input.cluster_arguments());
        let message = text!("{name} was scaled to 0 before a new node worked: scale it up, or run `refit retry {cluster}` to end the step", name, cluster);
        Wait::new(Reason::NoNodeToCheck, name, message)
    });
    emptied
        .or_else(|| clock::window(input, policy, group, roll).wait(group))
        .or_else(|| handoff::disruption(input))
        .or_else(|| handoff::not_ready(input).filter(|_| is_unreadable))
}

/// kubeadm's configuration in the cluster has to be put back with a control plane.
fn can_finish(input: Input, group: &Group, roll: &Roll) -> bool {
    let writes_inside = roll.given_up.is_some() && group.is_kubeadm_control_plane();
    !writes_inside || input.snapshot.workload.get().is_some()
}
