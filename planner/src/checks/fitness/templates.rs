//! The templates of coming steps, by their proofs.

use kube::ResourceExt;
use refit_crds::{
    finding::Finding,
    proof::{Host, ProofPolicy},
    provider::InfrastructureProvider,
    version::Version,
    wording::{Text, text},
};

use super::{facts::Facts, rules};
use crate::{
    cluster::Snapshot,
    findings::Code,
    path::PlannedStep,
    proof::{Standing, standing},
    wait::{Reason, Wait},
};

fn remap() -> Text {
    text!("Then map the corrected template, or put it in this one's place.")
}

pub fn check(snapshot: &Snapshot, facts: &Facts, steps: &[PlannedStep]) -> Vec<Finding> {
    let Ok(provider) = &snapshot.provider else {
        return Vec::new();
    };
    let mut findings = Vec::new();
    for step in steps.iter().filter(|step| step.has_image()) {
        let name = step.image.name;
        let not_checked = |why: Text, remedy: Text| {
            Code::NotChecked.info(
                name,
                text!(
                    "what template {name} holds was not checked: {why}",
                    name,
                    why
                ),
                remedy,
            )
        };
        let unproved = |why: Text, remedy: Text| match provider.spec.proof_policy() {
            ProofPolicy::Required => {
                let message = text!(
                    "the provider requires a proof of template {name}, and there is none: {why}",
                    name,
                    why
                );
                Code::ProofRequired.blocker(name, message, remedy)
            }
            _ => not_checked(why, remedy),
        };
        let again = text!(
            "then run `{command}`",
            command = prove_command(provider, name)
        );
        match standing(provider, step.image.found) {
            _ if !snapshot.is_live() => findings.push(not_checked(text!("files cannot tell"), text!("Plan against the live cluster."))),
            Standing::Proved(host) => {
                findings.extend(proved(name, host, &step.to));
                if let Some(Err(why)) = &facts.images {
                    let message = text!("whether template {name} has changed since its proof was not checked: {why}", name, why);
                    findings.push(Code::NotChecked.info(name, message, text!("Restore the way to the platform.")));
                }
            }
            Standing::Due(_) => {
                findings.push(not_checked(text!("it has no proof yet"), text!("None is needed: the first step waits for one.")))
            }
            Standing::Failed(why) => findings.push(Code::ProofFailed.blocker(
                name,
                text!("the proof of template {name} failed: {why}", name, why = Text::quote(why)),
                text!("See that the image boots, runs cloud-init, has curl or wget and can reach the manager, {again}.", again))),
            Standing::NotBooted(why) => findings.push(unproved(Text::quote(why), text!("Set the provider's spec.proof.machine, or remove the cause and {again}.", again),
            )),
            Standing::Impossible(why) => findings.push(unproved(Text::quote(why), text!("A proof needs a working login, the manager's --proof-url, and a spec.proof.policy other than Off."),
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
    let owner = text!("template {name} has", name);
    let verdict = rules::judge(host, version.minor());
    let mut findings: Vec<_> = verdict
        .faults
        .iter()
        .map(|fault| fault.finding(name, &owner, remap()))
        .collect();
    let minor = version.minor();
    let kubeadm = match &host.kubeadm {
        None => Some(text!("no kubeadm")),
        Some(found)
            if found
                .parse()
                .is_ok_and(|found: Version| found.minor() == minor) =>
        {
            None
        }
        Some(found) => Some(text!(
            "kubeadm {found}, which cannot join a node to {minor}",
            found,
            minor
        )),
    };
    let lacks: Vec<_> = host
        .kubelet
        .is_none()
        .then(|| text!("no kubelet"))
        .into_iter()
        .chain(kubeadm)
        .collect();
    if !lacks.is_empty() {
        let remedy = text!(
            "Install the kubelet and kubeadm of {version}. {remap}",
            version,
            remap = remap()
        );
        findings.push(Code::TemplateUnfit.blocker(
            name,
            text!(
                "template {name} has {lacks}",
                name,
                lacks = Text::join(lacks, text!(" and "))
            ),
            remedy,
        ));
    }
    if !verdict.unknown.is_empty() {
        let message = text!(
            "the proof of template {name} did not find its {unknown}",
            name,
            unknown = Text::join(verdict.unknown.iter().map(Text::quote), text!(" or "))
        );
        findings.push(Code::NotChecked.info(name, message, text!("Check that by hand.")));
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
