//! What a person's request changes in a ClusterUpgrade's spec. The command line and the console share these.

use refit_crds::{
    history::History,
    provider::InfrastructureProvider,
    upgrade::{ApprovedStep, ClusterUpgrade, Pin, Role, Rollback, Unapproved, UpgradeSpec},
    version::{Target, Version},
};
use serde_json::{Map, Value, json};

use crate::{
    choice::{Want, choose},
    write::manner,
};

pub fn state_version(spec: &mut UpgradeSpec, version: Target) {
    // A request for a rollback, and its consent, end with the version that they were given for.
    spec.rollback.take_if(|_| version != spec.version);
    spec.version = version;
}

/// The merge patch of the spec that has a failed image or gate tried again.
pub fn retry(spec: &UpgradeSpec) -> Value {
    json!({"retry": spec.retry.unwrap_or_default().wrapping_add(1)})
}

/// Asks for the minor below: `to`, or else what the control plane ran before its present one.
pub fn roll_back(
    upgrade: &mut ClusterUpgrade,
    history: History,
    to: Option<Target>,
    skip_kubeadm_skew_check: bool,
) -> Result<(), String> {
    let groups = upgrade.status.iter().flat_map(|status| &status.groups);
    let from = groups
        .map(|group| group.version.minor())
        .max()
        .ok_or("the manager has not reported yet")?;
    let before = history.steps.into_iter().rev().find(|step| {
        step.role == Role::ControlPlane
            && step.from.minor() == from.previous()
            && step.to.minor() == from
    });
    let to = to.unwrap_or(before.map_or(Target::Minor(from.previous()), |step| {
        Target::Exact(step.from)
    }));
    let is_lower = match &to {
        Target::Minor(minor) => *minor < from,
        Target::Exact(version) => version.minor() < from,
        Target::Automatic => false,
    };
    if !is_lower {
        let cluster = &upgrade.spec.cluster_name;
        return Err(format!(
            "{to} is not below {from}, the minor that {cluster} runs: use `refit upgrade`"
        ));
    }
    upgrade.spec.version = to;
    upgrade.spec.rollback = Some(Rollback {
        from,
        skip_kubeadm_skew_check,
    });
    Ok(())
}

pub struct Approval {
    /// A merge patch of the spec.
    pub patch: Value,
    /// What it lets happen. Empty if nothing waits.
    pub effects: Vec<String>,
}

/// Approves what the status says is waiting in these groups, or with none, the plan and every outdated template.
pub fn approve(upgrade: &ClusterUpgrade, groups: &[String]) -> Result<Approval, String> {
    let (cluster, status) = (
        &upgrade.spec.cluster_name,
        upgrade.status.clone().unwrap_or_default(),
    );
    if status.observed_generation != upgrade.metadata.generation {
        return Err(format!(
            "the manager has not yet planned the latest change to {cluster}: try again in a moment"
        ));
    }
    let chosen = status
        .groups
        .iter()
        .filter(|group| groups.is_empty() || groups.contains(&group.name));
    let templates: Map<_, _> = chosen
        .filter_map(|group| Some((group.name.clone(), json!(group.outdated_by.as_ref()?))))
        .collect();
    let Unapproved {
        mut plan,
        groups: mut own,
    } = status.unapproved.unwrap_or_default();
    plan.retain(|_| groups.is_empty());
    own.retain(|step| groups.contains(&step.group));
    let waits = |group: &&String| {
        templates.contains_key(*group) || own.iter().any(|step| step.group == **group)
    };
    if let Some(group) = groups.iter().find(|group| !waits(group)) {
        return Err(format!(
            "cluster {cluster} has no group {group} that waits for approval"
        ));
    }

    let describe = |ApprovedStep {
                        group,
                        from,
                        to,
                        template,
                        in_place,
                        ..
                    }: &ApprovedStep| {
        format!(
            "{group} rolls from {from} to {to}{}",
            manner(template, *in_place)
        )
    };
    let refreshes = templates
        .iter()
        .map(|(group, template)| format!("{group} rolls to {template}"));
    let effects = refreshes
        .chain(plan.iter().chain(&own).map(describe))
        .collect();
    let mut patch = json!({"approvedTemplates": templates});
    if !plan.is_empty() {
        patch["approvedPlan"] = json!(plan);
    }
    if !own.is_empty() {
        let is_planned = |old: &&ApprovedStep| {
            let mut steps = status.steps.iter();
            steps.any(|step| {
                (&step.group, &step.to, &step.template) == (&old.group, &old.to, &old.template)
            })
        };
        patch["approvedGroupSteps"] = json!(
            upgrade
                .spec
                .approved_group_steps
                .iter()
                .filter(is_planned)
                .chain(&own)
                .collect::<Vec<_>>()
        );
    }
    Ok(Approval { patch, effects })
}

/// Has a group that runs `version` roll to `template`. The map's own choice needs no pin.
pub fn change_template(
    spec: &mut UpgradeSpec,
    provider: &InfrastructureProvider,
    group: &str,
    version: &Version,
    template: &str,
) {
    let mapped = choose(provider, Want::Exact(version), spec.flavor_of(group)).ok();
    let mapped = mapped
        .filter(|it| it.name() == template || it.found().is_some_and(|it| it.answers_to(template)));
    let name = mapped.as_ref().map_or(template, |choice| choice.name());
    spec.approved_templates.insert(group.into(), name.into());
    match mapped {
        Some(_) => spec.pinned_templates.remove(group),
        None => spec.pinned_templates.insert(
            group.into(),
            Pin {
                kube_version: version.clone(),
                template: name.into(),
            },
        ),
    };
}
