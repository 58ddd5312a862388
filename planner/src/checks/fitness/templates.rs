//! The templates of coming steps, by their proofs.

use kube::ResourceExt;
use refit_crds::{
    finding::Finding,
    proof::{Host, ProofPolicy},
    provider::InfrastructureProvider,
    version::Version,
};

use super::{facts::Facts, rules};
use crate::{
    cluster::Snapshot,
    findings::Code,
    path::PlannedStep,
    proof::{Standing, standing},
    wait::{Reason, Wait},
};

const REMAP: &str = "Then map the corrected template, or put it in this one's place.";

pub fn check(snapshot: &Snapshot, facts: &Facts, steps: &[PlannedStep]) -> Vec<Finding> {
    let Ok(provider) = &snapshot.provider else {
        return Vec::new();
    };
    let mut findings = Vec::new();
    for step in steps.iter().filter(|step| step.has_image()) {
        let name = step.image.name;
        let not_checked = |why: &str, remedy: &str| {
            Code::NotChecked.info(
                name,
                format!("what template {name} holds was not checked: {why}"),
                remedy,
            )
        };
        let unproved = |why: &str, remedy: &str| match provider.spec.proof_policy() {
            ProofPolicy::Required => {
                let message = format!(
                    "the provider requires a proof of template {name}, and there is none: {why}"
                );
                Code::ProofRequired.blocker(name, message, remedy)
            }
            _ => not_checked(why, remedy),
        };
        let again = format!("then run `{}`", prove_command(provider, name));
        match standing(provider, step.image.found) {
            _ if !snapshot.is_live() => findings.push(not_checked("files cannot tell", "Plan against the live cluster.")),
            Standing::Proved(host) => {
                findings.extend(proved(name, host, &step.to));
                if let Some(Err(why)) = &facts.images {
                    let message = format!("whether template {name} has changed since its proof was not checked: {why}");
                    findings.push(Code::NotChecked.info(name, message, "Restore the way to the platform."));
                }
            }
            Standing::Due(_) => {
                findings.push(not_checked("it has no proof yet", "None is needed: the first step waits for one."))
            }
            Standing::Failed(why) => findings.push(Code::ProofFailed.blocker(
                name,
                format!("the proof of template {name} failed: {why}"),
                format!(
                    "See that the image boots, runs cloud-init, has curl or wget and can reach the manager, {again}."
                ),
            )),
            Standing::NotBooted(why) => findings.push(unproved(
                why,
                &format!("Set the provider's spec.proof.machine, or remove the cause and {again}."),
            )),
            Standing::Impossible(why) => findings.push(unproved(
                why,
                "A proof needs a working login, the manager's --proof-url, and a spec.proof.policy other than Off.",
            )),
        }
    }
    findings
}

pub fn prove_command(provider: &InfrastructureProvider, template: &str) -> String {
    let is_plain = template
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c));
    let word = if is_plain {
        template.into()
    } else {
        format!("'{}'", template.replace('\'', r"'\''"))
    };
    let namespace = provider
        .namespace()
        .map(|namespace| format!(" -n {namespace}"))
        .unwrap_or_default();
    format!(
        "refit templates {}{namespace} --prove {word}",
        provider.name_any()
    )
}

/// A kubelet of another version is not among these: it makes the map's entry WrongVersion.
pub fn proved(name: &str, host: &Host, version: &Version) -> Vec<Finding> {
    let owner = format!("template {name} has");
    let verdict = rules::judge(host, version.minor());
    let mut findings: Vec<_> = verdict
        .faults
        .iter()
        .map(|fault| fault.finding(name, &owner, REMAP))
        .collect();
    let minor = version.minor();
    let kubeadm = match &host.kubeadm {
        None => Some("no kubeadm".into()),
        Some(found)
            if found
                .parse()
                .is_ok_and(|found: Version| found.minor() == minor) =>
        {
            None
        }
        Some(found) => Some(format!(
            "kubeadm {found}, which cannot join a node to {minor}"
        )),
    };
    let lacks: Vec<_> = host
        .kubelet
        .is_none()
        .then(|| "no kubelet".to_owned())
        .into_iter()
        .chain(kubeadm)
        .collect();
    if !lacks.is_empty() {
        let remedy = format!("Install the kubelet and kubeadm of {version}. {REMAP}");
        findings.push(Code::TemplateUnfit.blocker(
            name,
            format!("{owner} {}", lacks.join(" and ")),
            remedy,
        ));
    }
    if !verdict.unknown.is_empty() {
        let message = format!(
            "the proof of template {name} did not find its {}",
            verdict.unknown.join(" or ")
        );
        findings.push(Code::NotChecked.info(name, message, "Check that by hand."));
    }
    findings
}

/// The proof that has to end before any of these steps may start.
pub fn proof_wait(
    snapshot: &Snapshot,
    facts: Option<&Facts>,
    steps: &[PlannedStep],
) -> Option<Wait> {
    let provider = snapshot
        .provider
        .as_ref()
        .ok()
        .filter(|_| snapshot.is_live())?;
    let listed = facts.and_then(|facts| facts.images.as_ref()?.as_ref().ok());
    steps
        .iter()
        .filter(|step| step.has_image())
        .find_map(|step| {
            let (name, found) = (step.image.name, step.image.found);
            let replaced = listed
                .zip(found)
                .is_some_and(|(listed, found)| !listed.contains(&found.identity()));
            let (message, since) = match standing(provider, found) {
                Standing::Proved(_) if replaced => {
                    (format!("template {name} has changed since its proof"), None)
                }
                Standing::Due(Some(running)) if !running.message.is_empty() => (
                    format!("proving template {name}: {}", running.message),
                    running.started.clone(),
                ),
                Standing::Due(_) => (format!("template {name} is about to be proved"), None),
                _ => return None,
            };
            Some(Wait::new(Reason::WaitingForProof, name, message).since(since.map(|time| time.0)))
        })
}
