//! What a roll remembers of its image until a node is proven. The Machines that showed it may be
//! gone by the next look: a health check replaces them, and an autoscaler removes them.

use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::{
    finding::Finding,
    roll::{Evidence, Failure, Roll},
    wording::{Text, ToText, text},
};

use crate::{
    cluster::{Group, Input, Machine, Standing},
    findings::Code,
    path::barred,
};

/// A Machine that comes and goes faster than any health check acts has shown nothing.
pub const FAIR_TRY: SignedDuration = SignedDuration::from_secs(10);
/// How many Machines in a row may be lost. One can be bad luck.
const LOSSES_LIMIT: usize = 2;

/// The evidence so far, with the Machine that is being tried now.
pub fn gather(input: Input, group: &Group, roll: &Roll) -> Option<Evidence> {
    let has_no_machines = group.reported.is_some();
    if has_no_machines || group.has_proof() || roll.in_place.is_some() || roll.given_up.is_some() {
        return None;
    }
    let mut evidence = barred::evidence(input, group)
        .cloned()
        .unwrap_or_else(|| Evidence {
            version: roll.to.version.clone(),
            image: roll.to.image.clone(),
            circumstances: barred::circumstances(input, group, input.image(&roll.to.image)),
            tried: Vec::new(),
            failure: None,
        });
    let is_interrupted = group.replicas == 0 || !input.snapshot.is_readable();
    if is_interrupted {
        // What is lost now says nothing of the image. One name stays, to show that it was tried.
        evidence
            .tried
            .drain(..evidence.tried.len().saturating_sub(1));
    } else if evidence.failure.is_none() && losses(group, &evidence) == evidence.tried.len() {
        // One at a time, so that a group that shrinks loses at most one of them.
        let has_had_time = |machine: &&Machine| machine.created <= Some(input.now - FAIR_TRY);
        let candidates = group.those(Standing::Candidate).filter(has_had_time);
        let mut unproven = candidates.filter(|machine| !group.is_provable(machine));
        evidence
            .tried
            .extend(unproven.next().map(|machine| machine.name.clone()));
    }
    Some(evidence)
}

fn losses(group: &Group, evidence: &Evidence) -> usize {
    let is_lost = |name: &&String| group.members().all(|machine| machine.name != **name);
    evidence.tried.iter().filter(is_lost).count()
}

/// A health check that is quicker than the stall time would otherwise try the image for ever.
pub fn lost_machines(input: Input, group: &Group, evidence: &Evidence) -> Option<Finding> {
    (losses(group, evidence) >= LOSSES_LIMIT).then(|| {
        let (name, cluster) = (&group.name, input.cluster_arguments());
        let tried = Text::join(evidence.tried.iter().map(ToText::to_text), text!(" and "));
        let message = text!("Machines {tried} of {name} were deleted, one after the other, before they worked", tried, name);
        let remedy = text!("Read the console of the next one, which is kept. Then map a good image, or run `refit retry {cluster}`.", cluster);
        Code::MachinesLost.blocker(name, message, remedy)
    })
}

/// What is worth a write, once the first `failure` has been added.
pub fn to_keep(
    input: Input,
    mut evidence: Evidence,
    failure: Option<&Finding>,
) -> Option<Evidence> {
    evidence.failure = failure.map(|finding| {
        evidence.failure.take().unwrap_or_else(|| Failure {
            finding: finding.clone(),
            since: Time(input.now),
        })
    });
    Some(evidence).filter(|evidence| evidence.failure.is_some() || !evidence.tried.is_empty())
}
