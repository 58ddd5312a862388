//! Whether a node that a group created now would join and run.

use refit_crds::{
    finding::Finding,
    proof::Outcome,
    provider::{EntryState, InfrastructureProvider, ProviderStatus, Template},
    upgrade::Role,
    version::{Minor, Version},
    wording::{Text, phrase, text},
};

use super::{rules, templates};
use crate::{
    choice::{Want, choose_source},
    cluster::{Group, ImageNeed, Input, Rollout, Snapshot},
    findings::Code,
    path::barred,
    proof,
};

/// Why a node would fail, and what to do.
struct Cause(Text, Text);

/// Why a node created now would not join and run (a Warning), or why that cannot be told (an Info).
pub fn next_node(input: Input, group: &Group) -> Option<Finding> {
    let (snapshot, name) = (input.snapshot, &group.name);
    if group.rollout == Rollout::Hosted {
        return None;
    }
    let (faults, doubt) = image(snapshot, group, input.image_need(group))
        .map_or_else(|doubt| (Vec::new(), Some(doubt)), |faults| (faults, None));
    let causes: Vec<_> = skew(snapshot, group)
        .into_iter()
        .chain(faults)
        .chain(failure(input, group))
        .collect();
    if let Some(Cause(_, remedy)) = causes.first() {
        let causes: Vec<_> = causes.iter().map(|cause| cause.0.clone()).collect();
        let message = text!(
            "{name} cannot add a working node: {causes}",
            name,
            causes = Text::join(causes, "; ")
        );
        return Some(Code::NextNodeUnfit.warning(name, message, remedy.clone()));
    }
    let Cause(why, remedy) = doubt?;
    Some(Code::NotChecked.info(
        name,
        text!(
            "whether {name} can add a node is not known: {why}",
            name,
            why
        ),
        remedy,
    ))
}

/// The group's image has failed: here, or in several other clusters while it has no node here.
fn failure(input: Input, group: &Group) -> Option<Cause> {
    let image = input.snapshot.image_of(group)?;
    let remedy = text!(
        "Map a good template for {version}.",
        version = group.version
    );
    let own = barred::evidence(input, group).filter(|evidence| evidence.image == image);
    if let Some(failure) = own.and_then(|evidence| evidence.failure.as_ref()) {
        let cause = text!(
            "template {image} has failed in it, with {code}",
            image,
            code = failure.finding.code
        );
        return Some(Cause(cause, remedy));
    }
    let mut entries = input.provider()?.status.as_ref()?.templates.iter();
    let has_failed =
        entries.any(|entry| entry.template == image && entry.state == EntryState::Failed);
    let cause = text!("template {image} has failed in other clusters", image);
    (has_failed && !has_witness(group, None)).then_some(Cause(cause, remedy))
}

/// The control plane's minor. Its kubelets count where they were upgraded behind Cluster API's back.
fn cluster_minor(control_plane: &Group) -> Minor {
    let kubelets = control_plane
        .members()
        .filter_map(|machine| machine.kubelet.as_ref()?.parse::<Version>().ok());
    let lowest = kubelets
        .map(|version| version.minor())
        .min()
        .filter(|_| control_plane.running().is_none());
    lowest
        .into_iter()
        .fold(control_plane.version.minor(), Minor::max)
}

/// kubeadm joins a node only at the control plane's minor.
fn skew(snapshot: &Snapshot, group: &Group) -> Option<Cause> {
    let (own, cluster) = (
        group.version.minor(),
        cluster_minor(&snapshot.control_plane),
    );
    let other = if group.role == Role::Worker {
        text!("the control plane runs")
    } else {
        text!("its nodes run")
    };
    (own != cluster).then(|| {
        Cause(
            text!("it creates nodes of {own}, and {other} {cluster}", own, other, cluster),
            text!("Bring {group} to {minor} with a template of that minor; an upgrade does so in its step.", group = group.name, minor = own.max(cluster)),
        )
    })
}

/// What is wrong with the group's image. The error is why that cannot be told.
fn image(snapshot: &Snapshot, group: &Group, need: ImageNeed) -> Result<Vec<Cause>, Cause> {
    let (kind, template) = (&group.template.kind, &group.template.name);
    if !snapshot.templates.contains_key(&group.template) {
        let remedy = text!("Create it again, or point the group at another one.");
        return Ok(vec![Cause(
            text!("{kind} {template} does not exist", kind, template),
            remedy,
        )]);
    }
    let provider = snapshot
        .provider
        .as_ref()
        .map_err(|why| Cause(why.message_text(), why.remedy_text()))?;
    if provider.spec.is_hosts() {
        let source = choose_source(provider, Want::Exact(&group.version));
        return Ok(source
            .err()
            .map(|missing| Cause(missing.message_text(), missing.remedy_text()))
            .into_iter()
            .collect());
    }
    // The image's own version says nothing then. A node that works does.
    if need != ImageNeed::Required {
        let doubt = || {
            let remedy = text!("None is needed: each new node's kubelet is checked.");
            Cause(
                text!(
                    "its nodes get their version without an entry of the map, and none has shown it yet"
                ),
                remedy,
            )
        };
        let is_shown = has_witness(group, None) || (group.reported.is_some() && group.is_done());
        return is_shown.then(Vec::new).ok_or_else(doubt);
    }
    let unreadable = || {
        let remedy = text!("Give the path of the image field in the provider's spec.imageFields.");
        Cause(
            text!(
                "Refit cannot tell which image {kind} {template} names",
                kind,
                template
            ),
            remedy,
        )
    };
    let name = snapshot.image_of(group).ok_or_else(unreadable)?;
    let reference = snapshot
        .field(&group.template)
        .and_then(|field| field.read())
        .unwrap_or_else(|| name.clone());
    let unreported = ProviderStatus::default();
    let status = provider.status.as_ref().unwrap_or(&unreported);
    let replace = || {
        text!(
            "Map a good template for {version}, and approve the group's refresh.",
            version = group.version
        )
    };
    let found = match look_up(status, kind, &reference) {
        Ok(found) => found,
        Err(problem) => {
            return Ok(vec![Cause(
                text!(
                    "template {reference} {problem}",
                    reference,
                    problem = Text::quote(problem)
                ),
                replace(),
            )]);
        }
    };
    let proof = found.and_then(|found| proof::of(&status.proofs, found));
    let host = proof.and_then(|proof| proof.host.as_ref());
    let stated = host
        .and_then(|host| host.kubelet.clone())
        .or_else(|| found?.kube_version.clone());
    let holds = stated
        .clone()
        .or_else(|| mapped_version(provider, group, &name, found));

    let wrong = holds
        .as_ref()
        .filter(|holds| !group.version.is_reported_as(holds));
    let mut causes: Vec<_> = wrong
        .map(|holds| {
            text!(
                "template {name} holds {holds}, not {version}",
                name,
                holds,
                version = group.version
            )
        })
        .into_iter()
        .collect();
    // A node of the wrong version may have been upgraded since, so it shows nothing about its image.
    if causes.is_empty() && holds.is_some() && has_witness(group, proof) {
        return Ok(Vec::new());
    }
    if let Some(host) = host {
        let faults = templates::proved(&name, host, &group.version)
            .into_iter()
            .filter(Finding::blocks);
        causes.extend(faults.map(|fault| fault.message_text()));
    }
    if let proof::Standing::Failed(why) = proof::standing(provider, found) {
        causes.push(text!(
            "the proof of template {name} failed: {why}",
            name,
            why = Text::quote(why)
        ));
    }
    let needs_proof =
        rules::needs_cgroup(&host.cloned().unwrap_or_default(), group.version.minor());
    if causes.is_empty() && (stated.is_none() || needs_proof) {
        let remedy = text!(
            "Run `{command}`.",
            command = templates::prove_command(provider, &name)
        );
        let doubt = match stated {
            None => text!("nothing has shown the kubelet of template {name}", name),
            Some(_) => text!(
                "nothing has shown the cgroup version of template {name}",
                name
            ),
        };
        return Err(Cause(doubt, remedy));
    }
    Ok(causes
        .into_iter()
        .map(|cause| Cause(cause, replace()))
        .collect())
}

/// The image on the platform, if the provider's status shows it. The error completes "template NAME ...".
fn look_up<'a>(
    status: &'a ProviderStatus,
    kind: &str,
    reference: &str,
) -> Result<Option<&'a Template>, &'static str> {
    let (missing, ambiguous) = (
        phrase("is not on the platform"),
        phrase("is the name of several templates"),
    );
    match status
        .templates
        .iter()
        .find(|entry| entry.template == reference)
        .map(|entry| entry.state)
    {
        Some(EntryState::Missing) => return Err(missing),
        Some(EntryState::Ambiguous) => return Err(ambiguous),
        _ => {}
    }
    // Other providers spell references in ways of their own, and look with a login of their own.
    let conclusive = kind == "RefitMachineTemplate" && crate::inventory::is_complete(status);
    match status.images_named(reference)[..] {
        [only] => Ok(Some(only)),
        [] if conclusive => Err(missing),
        [_, ..] if conclusive => Err(ambiguous),
        _ => Ok(None),
    }
}

/// What the map claims. Of several entries for the image, one of the group's version counts.
fn mapped_version(
    provider: &InfrastructureProvider,
    group: &Group,
    name: &str,
    found: Option<&Template>,
) -> Option<String> {
    let names_it =
        |entry: &str| entry == name || found.is_some_and(|found| found.answers_to(entry));
    let entries = provider
        .spec
        .templates
        .iter()
        .filter(|entry| names_it(&entry.template));
    entries
        .map(|entry| &entry.kube_version)
        .max_by_key(|version| **version == group.version)
        .map(Version::to_string)
}

/// A working node from this template, made after any proof: bootstrap data can make up for an image's faults.
fn has_witness(group: &Group, proof: Option<&Outcome>) -> bool {
    let proved = proof.and_then(|proof| Some(proof.started.as_ref()?.0));
    // A node that was upgraded in place did not boot from it.
    let moved = group
        .roll
        .as_ref()
        .filter(|roll| roll.in_place.is_some())
        .map(|roll| roll.started.0);
    let is_recent = |created| created >= proved && (moved.is_none() || created > moved);
    group.members().any(|machine| {
        group.is_current(machine) && machine.has_right_kubelet() && is_recent(machine.created)
    })
}
