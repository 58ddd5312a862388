//! What a person's request changes in a ClusterUpgrade's spec. The command line and the console share these.

use std::collections::BTreeMap;

use refit_crds::{
    history::History,
    provider::InfrastructureProvider,
    upgrade::{
        ApprovedStep, ClusterUpgrade, GivenUpTarget, Pin, Rollback, Unapproved, UpgradeSpec,
    },
    version::{Target, Version},
};
use serde_json::{Map, Value, json};

use super::last_change::{self, WayBack};
use crate::{
    choice::{Want, choose},
    cluster::Group,
    findings::Code,
    ownership::is_version_declared,
    write::manner,
};

/// The merge patch that turns one into the other.
pub fn difference(before: &Value, after: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (before, after) else {
        return after.clone();
    };
    let changed = old
        .keys()
        .chain(new.keys())
        .filter(|key| before[key] != after[key]);
    Value::Object(
        changed
            .map(|key| (key.clone(), difference(&before[key], &after[key])))
            .collect(),
    )
}

pub fn state_version(spec: &mut UpgradeSpec, version: Target) {
    // A request for a rollback, and its consent, end with the version that they were given for.
    spec.rollback.take_if(|_| version != spec.version);
    spec.given_up = None;
    spec.version = version;
}

/// The merge patch of the spec that has a failed image, gate, task or add-on tried again.
pub fn retry(upgrade: &ClusterUpgrade) -> Value {
    let retry = upgrade.spec.retry.unwrap_or_default().wrapping_add(1);
    let mut findings = upgrade.status.iter().flat_map(|status| &status.findings);
    let has_failed_task = findings.any(|it| it.code == Code::TaskFailed.name());
    match upgrade
        .given_up()
        .is_some_and(|it| it.is_rollback() || has_failed_task)
    {
        // It is the rollback or the task that is tried again, and not what has been given up.
        true => json!({"retry": retry, "givenUp": {"retry": retry}}),
        false => json!({"retry": retry}),
    }
}

/// Gives up the target. A step that no node has proven is then taken back.
pub fn abort(upgrade: &mut ClusterUpgrade) {
    let given_up = giving_up(upgrade);
    upgrade.spec.given_up = Some(given_up);
}

/// Withdraws the approvals, and gives the record that keeps the cluster from its target.
fn giving_up(upgrade: &mut ClusterUpgrade) -> GivenUpTarget {
    let release = upgrade.offer().map(|offer| offer.release);
    let spec = &mut upgrade.spec;
    spec.approved_plan.clear();
    spec.approved_group_steps.clear();
    spec.approved_templates.clear();
    GivenUpTarget {
        version: spec.version.clone(),
        retry: spec.retry,
        release,
        return_to: None,
        rollback: None,
        templates: BTreeMap::new(),
    }
}

/// Asks for the minor `to`, or else for what the cluster ran before its last minor, patch or image.
pub fn roll_back(
    upgrade: &mut ClusterUpgrade,
    history: History,
    to: Option<Target>,
    skip_kubeadm_skew_check: bool,
) -> Result<(), String> {
    let groups = upgrade
        .status
        .as_ref()
        .map_or(&[][..], |status| &status.groups);
    let from = groups.iter().map(|group| group.version.minor()).max();
    let from = from.ok_or("the manager has not reported yet")?;
    let cluster = &upgrade.spec.cluster_name;
    let is_returning = upgrade
        .given_up()
        .is_some_and(|it| !it.templates.is_empty());
    let to = match to {
        Some(to) => to,
        None if is_returning => return Ok(()),
        None => match last_change::way_back(upgrade, groups, &history, from)? {
            WayBack::Minor(version) => Target::Exact(version),
            WayBack::Former(templates) => {
                upgrade.spec.given_up = Some(GivenUpTarget {
                    templates,
                    ..giving_up(upgrade)
                });
                return Ok(());
            }
        },
    };
    if to.minor().is_none_or(|minor| minor >= from) {
        return Err(format!(
            "{to} is not below {from}, the minor that {cluster} runs: use `refit upgrade {} --to {to}`",
            upgrade.cluster_arguments()
        ));
    }
    let rollback = Some(Rollback {
        from,
        skip_kubeadm_skew_check,
    });
    let given_up = giving_up(upgrade);
    let spec = &mut upgrade.spec;
    if is_version_declared(&upgrade.metadata) || spec.version == Target::Automatic {
        spec.given_up = Some(GivenUpTarget {
            return_to: Some(to),
            rollback,
            ..given_up
        });
    } else {
        (spec.version, spec.rollback, spec.given_up) = (to, rollback, None);
    }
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
                        add_on,
                        ..
                    }: &ApprovedStep| {
        let verb = if *add_on { "moves" } else { "rolls" };
        format!(
            "{group} {verb} from {from} to {to}{}",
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

/// Has a group take `template` for `version`, which is its own or that of a coming step. Gives the template's name in
/// the plan. The map's own choice needs no pin.
pub fn change_template(
    upgrade: &mut ClusterUpgrade,
    provider: &InfrastructureProvider,
    group: &Group,
    version: &Version,
    template: &str,
) -> String {
    let (spec, is_own_version, group) = (&mut upgrade.spec, group.version == *version, &group.name);
    let mapped = choose(provider, Want::Exact(version), spec.flavor_of(group)).ok();
    let mapped = mapped
        .filter(|it| it.name() == template || it.found().is_some_and(|it| it.answers_to(template)));
    let name = mapped.as_ref().map_or(template, |choice| choice.name());
    // Choosing the template of a coming step does not approve that step. An approval that it has passes on.
    let approved = spec.approved_templates.get(group);
    let mut steps = upgrade.status.iter().flat_map(|status| &status.steps);
    let has_approval = steps.any(|step| {
        step.group == *group && step.to == *version && Some(&step.template) == approved
    });
    if is_own_version || has_approval {
        spec.approved_templates.insert(group.into(), name.into());
    }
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
    name.into()
}
