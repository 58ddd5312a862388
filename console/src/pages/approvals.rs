//! What in a cluster waits for someone's word: its plan, a group's steps, new patches and images, and node changes.

use refit_crds::{
    node::handoff::APPROVE_CHANGES,
    upgrade::{ApprovedStep, ClusterUpgrade, GroupStatus, UpgradeStatus},
};
use refit_planner::{digest::short_digest, upgrade::request};
use serde_json::{Value, json};

use crate::ui::Ui;

pub struct Approval {
    /// Its button's id.
    pub id: String,
    /// As `Buttons` names it.
    pub command: String,
    pub label: String,
    /// Whether anything stands still for it. An update is only on offer.
    pub is_awaited: bool,
    /// What it lets happen.
    pub effects: Vec<String>,
    pub patch: Value,
}

impl Approval {
    /// The plan can change while the spec does not, so a form names its approval by this.
    pub fn digest(&self) -> String {
        short_digest(&self.patch)
    }
}

fn of_step(step: &ApprovedStep) -> String {
    let ApprovedStep {
        group, from, to, ..
    } = step;
    match step.template.as_str() {
        "" => format!("{group}: {from} → {to}"),
        template => format!("{group}: {from} → {to} ({template})"),
    }
}

fn of_update(group: &GroupStatus) -> Option<String> {
    let (name, image) = (&group.name, group.outdated_by.as_ref()?);
    Some(match &group.available_patch {
        Some(patch) => format!("{name}: {} → {patch} ({image})", group.version),
        None => format!("{name}: {} → {image}", group.template.as_deref()?),
    })
}

fn patch(upgrade: &ClusterUpgrade, groups: &[String]) -> Option<Value> {
    let approval = request::approve(upgrade, groups).ok()?;
    let has_effect = !approval.effects.is_empty();
    has_effect.then(|| json!({"spec": approval.patch}))
}

fn of_cluster(ui: &Ui, upgrade: &ClusterUpgrade, status: &UpgradeStatus) -> Option<Approval> {
    let steps = status.unapproved.iter().flat_map(|it| &it.plan);
    let mut effects: Vec<_> = steps.map(of_step).collect();
    let is_awaited = !effects.is_empty();
    effects.extend(status.groups.iter().filter_map(of_update));
    Some(Approval {
        patch: patch(upgrade, &[])?,
        id: "approve-".into(),
        command: "approve".into(),
        label: match is_awaited {
            true => ui.t("Approve the plan"),
            false => ui.t("Approve all updates"),
        },
        is_awaited,
        effects,
    })
}

fn of_group(ui: &Ui, upgrade: &ClusterUpgrade, group: &GroupStatus) -> Option<Approval> {
    let unapproved = upgrade.status.iter().flat_map(|it| &it.unapproved);
    let steps = unapproved.flat_map(|it| &it.groups);
    let own = steps.filter(|step| step.group == group.name);
    let mut effects: Vec<_> = own.map(of_step).collect();
    let is_awaited = !effects.is_empty();
    if !is_awaited && group.available_patch.is_some() {
        // A worker takes no patch before the control plane, so a patch is offered for the whole cluster.
        return None;
    }
    effects.extend(of_update(group));
    Some(Approval {
        patch: patch(upgrade, std::slice::from_ref(&group.name))?,
        id: format!("approve-{}", group.name),
        command: format!("approve --group {}", group.name),
        label: ui.with("Approve {}", &group.name),
        is_awaited,
        effects,
    })
}

fn of_node_changes(ui: &Ui, changes: &[String]) -> Option<Approval> {
    (!changes.is_empty()).then(|| Approval {
        id: "node-changes".into(),
        command: "approve --node-changes".into(),
        label: ui.t("Approve the restarts and reboots"),
        is_awaited: true,
        effects: changes.to_vec(),
        patch: json!({"metadata": {"annotations": {APPROVE_CHANGES: changes.join(",")}}}),
    })
}

pub fn of(ui: &Ui, upgrade: &ClusterUpgrade) -> Vec<Approval> {
    let Some(status) = &upgrade.status else {
        return Vec::new();
    };
    let groups = status.groups.iter();
    let mut all = Vec::from_iter(of_cluster(ui, upgrade, status));
    all.extend(groups.filter_map(|group| of_group(ui, upgrade, group)));
    all.extend(of_node_changes(ui, &status.node_changes_to_approve));
    all
}
