//! The parts of status that describe the cluster: its versions, components and node counts.

use std::collections::BTreeSet;

use refit_crds::{
    upgrade::{
        ControlPlaneNode, NewNode, NewNodeState, NodeCounts, NodePhase, Role, Step, StepState,
    },
    version::{Minor, Version},
};

use crate::{
    choice::{Want, choose, choose_source},
    cluster::{Component, Group, ImageNeed, Input, KUBERNETES_COMPONENTS, Machine, Standing},
    path::{channel, pick, rollback},
};

const LISTED_NEW_NODES: usize = 10;

fn is_usable(input: Input, minor: Minor, flavor: Option<&str>) -> bool {
    let want = channel::narrow(input, Want::Latest(minor));
    if input.takes_sources() {
        return input
            .snapshot
            .provider
            .as_ref()
            .is_ok_and(|it| choose_source(it, want).is_ok());
    }
    let choice = input
        .snapshot
        .provider
        .as_ref()
        .ok()
        .and_then(|it| choose(it, want, flavor).ok());
    choice.is_some_and(|choice| !choice.findings().iter().any(|finding| finding.blocks()))
}

pub fn supported_versions(input: Input) -> Vec<Minor> {
    let entries = input
        .snapshot
        .provider
        .iter()
        .flat_map(|provider| &provider.spec.templates);
    let sources = input
        .snapshot
        .provider
        .iter()
        .flat_map(|provider| &provider.spec.sources);
    let mut mapped: BTreeSet<_> = entries
        .map(|entry| (entry.kube_version.minor(), entry.flavor.as_deref()))
        .collect();
    mapped.extend(sources.map(|entry| (entry.kube_version.minor(), None)));
    let usable = mapped.into_iter().filter(|(minor, flavor)| {
        channel::supports(input, *minor) && is_usable(input, *minor, *flavor)
    });
    usable
        .map(|(minor, _)| minor)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

pub fn available_versions(input: Input) -> Vec<Minor> {
    let control_plane = &input.snapshot.control_plane;
    let has_image = |minor, group: &Group| match input.image_need(group) {
        ImageNeed::Required => is_usable(input, minor, input.spec.flavor_of(&group.name)),
        ImageNeed::Optional | ImageNeed::Unused => {
            pick::pick(input, group, Want::Latest(minor)).is_ok()
        }
    };
    let suits_all = |minor: &Minor| {
        channel::supports(input, *minor)
            && input
                .snapshot
                .groups()
                .all(|group| has_image(*minor, group))
    };
    let running = control_plane.version.minor();
    let back = Some(running.previous()).filter(|minor| {
        !input.in_place() && suits_all(minor) && rollback::refusal(input, *minor).is_none()
    });
    let ahead = std::iter::successors(Some(running.next()), |minor| Some(minor.next()));
    let ahead = ahead
        .take_while(|minor| has_image(*minor, control_plane))
        .filter(suits_all);
    back.into_iter().chain([running]).chain(ahead).collect()
}

pub fn control_plane(input: Input, target: &Version) -> Vec<ControlPlaneNode> {
    let describe = |machine: &Machine| {
        let all = input
            .snapshot
            .workload
            .get()
            .into_iter()
            .flat_map(|workload| &workload.components);
        let own: Vec<_> = all
            .filter(|component| Some(&component.node) == machine.node_name.as_ref())
            .collect();
        let failed = |component: &&Component| {
            Some(format!(
                "{}: {}",
                component.name,
                component.failure.as_ref()?
            ))
        };
        let failures: Vec<_> = own.iter().filter_map(failed).collect();
        let arrived = |name: &&str| {
            own.iter()
                .any(|it| it.name == *name && target.is_reported_as(&it.version))
        };
        let (phase, description) = match input.snapshot.workload.as_result() {
            Err(cause) => (
                NodePhase::Unknown,
                Some(format!("the cluster cannot be read: {cause}")),
            ),
            _ if !failures.is_empty() => (NodePhase::Failed, Some(failures.join("; "))),
            _ if KUBERNETES_COMPONENTS.iter().all(arrived) && own.iter().all(|it| it.ready) => {
                (NodePhase::UpToDate, None)
            }
            _ => (NodePhase::Updating, None),
        };
        let components = own
            .iter()
            .map(|it| (it.name.clone(), it.version.clone()))
            .collect();
        ControlPlaneNode {
            name: machine.shown_name().into(),
            phase,
            description,
            components,
        }
    };
    let mut nodes: Vec<_> = input
        .snapshot
        .control_plane
        .machines
        .iter()
        .map(describe)
        .collect();
    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    nodes
}

pub fn new_nodes(input: Input) -> Vec<NewNode> {
    let groups = input
        .snapshot
        .groups()
        .filter(|_| input.spec.node_agent.is_some());
    let groups = groups.filter(|group| group.running().is_some_and(|roll| roll.in_place.is_none()));
    let mut new: Vec<_> = groups
        .flat_map(|group| {
            group
                .members()
                .filter(|it| group.standing(it) != Standing::Original)
        })
        .collect();
    new.sort_by_key(|machine| (machine.created, &machine.name));
    let describe = |machine: &&Machine| {
        let state = match machine {
            _ if machine.is_proven() => NewNodeState::Released,
            _ if machine.unconfigured().is_some() => NewNodeState::Held,
            _ => NewNodeState::Configured,
        };
        Some(NewNode {
            name: machine.node_name.clone()?,
            state,
        })
    };
    new[new.len().saturating_sub(LISTED_NEW_NODES)..]
        .iter()
        .filter_map(describe)
        .collect()
}

pub fn node_counts(input: Input, target: &Version, steps: &[Step]) -> NodeCounts {
    let mut counts = NodeCounts::default();
    for group in input.snapshot.groups() {
        let mut ahead = steps.iter().filter(|step| step.state != StepState::Done);
        let last = ahead.rfind(|step| step.group == group.name && step.role == group.role);
        let end = last.map_or(&group.version, |step| &step.to);
        // A flavor may have no image of the control plane's patch.
        let wanted = if end.minor() == target.minor() && group.role == Role::Worker {
            end
        } else {
            target
        };
        let arrived = match &group.reported {
            Some(reported) if reported.shows(wanted) => group.replicas,
            _ => group.members().filter(|it| it.runs(wanted)).count() as u32,
        };
        counts.desired_count += group.replicas;
        counts.up_to_date_count += group.replicas.min(arrived);
    }
    for stray in input
        .snapshot
        .strays
        .iter()
        .filter(|stray| stray.kind == "Machine")
    {
        counts.desired_count += 1;
        counts.up_to_date_count +=
            u32::from(stray.minors.iter().all(|minor| *minor == target.minor()));
    }
    counts
}
