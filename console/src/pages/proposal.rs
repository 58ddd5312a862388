//! What a user's wish would make of the ClusterUpgrade, and the steps that would then run.

use refit_controllers::{
    observe::{history, observe, preview},
    runtime::objects::Objects,
};
use refit_crds::{
    finding::Finding,
    logbook::Kind,
    provider::ProviderRef,
    upgrade::{ClusterUpgrade, Step, StepState, UpgradeSpec, UpgradeStatus},
    version::{Target, Version},
};
use refit_planner::{
    cluster::{Group, Machine},
    digest::short_digest,
    findings::Code,
    upgrade::request,
};
use serde::Deserialize;
use serde_json::json;

use super::{cluster, grid::goes_back, group, unchecked};
use crate::{
    problem::{Problem, Result},
    ui::Ui,
    visit::{Place, is_name},
    words::say,
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Wish {
    /// The cluster's version, or with `group` the one that the template is for.
    pub to: String,
    /// NAME or NAMESPACE/NAME, for a cluster that has no ClusterUpgrade.
    provider: String,
    rollback: bool,
    consent: bool,
    abort: bool,
    pub group: String,
    template: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Aim {
    Version,
    Rollback,
    Abort,
    Template,
}

impl Wish {
    fn aim(&self) -> Aim {
        match self {
            Self { abort: true, .. } => Aim::Abort,
            Self { rollback: true, .. } => Aim::Rollback,
            Self { group, .. } if !group.is_empty() => Aim::Template,
            _ => Aim::Version,
        }
    }

    fn target(&self) -> Result<Target> {
        self.to.trim().parse().map_err(Problem::invalid)
    }
}

/// What the steps do to one group's nodes.
pub struct Effect {
    pub group: String,
    pub what: &'static str,
    pub times: usize,
    pub nodes: Vec<String>,
}

fn effect(group: &Group, steps: &[Step]) -> Option<Effect> {
    let own: Vec<_> = steps.iter().filter(|it| it.group == group.name).collect();
    let mut what = match own.first()?.in_place {
        true => say("Upgraded in place"),
        false => say("Recreated"),
    };
    let mut nodes: Vec<&Machine> = group.members().collect();
    if let ([step], Some(roll)) = (&own[..], group.running())
        && step.state == StepState::Running
    {
        if goes_back(step, roll) {
            what = say("Removed, while the former nodes stay");
            nodes.retain(|it| it.template.as_ref() != Some(&roll.from.machine_template));
        } else if step.to == roll.to.version && step.template == roll.to.image {
            nodes.retain(|it| !group.is_current(it));
        }
    }
    Some(Effect {
        group: group.name.clone(),
        what,
        times: own.len(),
        nodes: nodes.iter().map(|it| it.shown_name().into()).collect(),
    })
}

fn takes_a_step_back(status: &UpgradeStatus) -> bool {
    status.groups.iter().any(|group| {
        let mut own = status.steps.iter().filter(|it| it.group == group.name);
        let running = own.find(|it| it.state == StepState::Running);
        let both = running.zip(group.roll.as_ref());
        both.is_some_and(|(step, roll)| goes_back(step, roll))
    })
}

struct Pinned {
    group: String,
    version: Version,
    template: String,
}

pub struct Proposal {
    pub aim: Aim,
    pub stored: Option<ClusterUpgrade>,
    pub intended: ClusterUpgrade,
    pub status: UpgradeStatus,
    pub effects: Vec<Effect>,
    /// The checks that the user's rights rule out.
    pub unchecked: Vec<String>,
    /// The findings of other checks that could not be made. There can be a dozen, so the page folds them.
    pub gaps: Vec<Finding>,
    /// With `Aim::Template`.
    pinned: Option<Pinned>,
}

impl Proposal {
    pub async fn of(objects: &Objects, ui: &Ui, place: &Place, wish: &Wish) -> Result<Self> {
        let (cluster, stored) = cluster::find(objects, ui, &place.name).await?;
        let aim = wish.aim();
        let mut intended = match (&stored, aim) {
            (None, Aim::Version) => first_upgrade(place, wish.provider.trim(), wish.target()?)?,
            _ => cluster::needed(stored.clone())?,
        };
        let mut pinned = None;
        match aim {
            Aim::Version => request::state_version(&mut intended.spec, wish.target()?),
            Aim::Abort => request::abort(&mut intended),
            Aim::Template => pinned = Some(pin(objects, ui, &mut intended, wish).await?),
            Aim::Rollback => {
                let history = history(objects, &cluster).await?;
                let to = (!wish.to.is_empty()).then(|| wish.target()).transpose()?;
                request::roll_back(&mut intended, history, to, wish.consent)
                    .map_err(|_| no_way_back())?;
            }
        }

        let preview = preview(objects, &intended).await??;
        let mut status = preview.status(&intended);
        if takes_a_step_back(&status) {
            // These would advise on the very step that is being undone.
            let of_the_step = |it: &Finding| it.code == Code::NextNodeUnfit.name() && !it.blocks();
            status.findings.retain(|it| !of_the_step(it));
        }
        let groups = preview.snapshot.groups();
        Ok(Self {
            aim,
            stored,
            intended,
            effects: groups.filter_map(|it| effect(it, &status.steps)).collect(),
            unchecked: unchecked::take(ui, &mut status.findings),
            gaps: unchecked::take_others(&mut status.findings),
            status,
            pinned,
        })
    }

    pub fn is_blocked(&self) -> bool {
        self.status.findings.iter().any(Finding::blocks)
    }

    pub fn has_finding(&self, code: Code) -> bool {
        let mut findings = self.status.findings.iter();
        findings.any(|finding| finding.code == code.name())
    }

    /// Whether a group's spec has a higher version than the one that is asked for.
    pub fn is_lower(&self) -> bool {
        let mut versions = self.status.groups.iter().map(|group| &group.version);
        match &self.intended.spec.version {
            Target::Exact(exact) => versions.any(|version| version > exact),
            Target::Minor(minor) => versions.any(|version| version.minor() > *minor),
            Target::Automatic => false,
        }
    }

    fn takes_template(&self) -> bool {
        self.pinned.as_ref().is_some_and(|pinned| {
            let mut steps = self.status.steps.iter();
            steps.any(|step| step.group == pinned.group && step.template == pinned.template)
        })
    }

    /// The version to which the group goes instead of taking the template.
    pub fn superseded_by(&self) -> Option<&Version> {
        let (pinned, mut steps) = (self.pinned.as_ref()?, self.status.steps.iter());
        let last = steps.rfind(|step| step.group == pinned.group)?;
        (last.to != pinned.version && !self.takes_template()).then_some(&last.to)
    }

    /// A rollback or a template that is stored and does not run would start unawares, long after.
    pub fn can_confirm(&self) -> bool {
        match self.aim {
            Aim::Abort => true,
            _ if self.is_blocked() => false,
            Aim::Version => true,
            Aim::Rollback => !self.status.steps.is_empty(),
            Aim::Template => self.takes_template(),
        }
    }

    /// An upgrade may be stored in spite of a blocker, to start when that is gone.
    pub fn can_force(&self) -> bool {
        self.aim == Aim::Version && self.is_blocked() && !self.is_lower()
    }

    pub fn new_nodes(&self) -> u32 {
        let replacing = self.status.steps.iter().filter(|step| !step.in_place);
        replacing.map(|step| step.machines - step.replaced).sum()
    }

    pub fn digest(&self) -> String {
        let steps = self.status.steps.iter();
        let steps = steps.map(|it| json!([it.group, it.to, it.template, it.in_place, it.machines]));
        let around = self.status.checklist.iter();
        let moves = around.filter(|it| it.kind == Kind::AddOn);
        let moves = moves.map(|it| json!([it.name, it.detail]));
        short_digest(&steps.chain(moves).collect())
    }
}

/// The planner's own words for this name flags of the command line.
fn no_way_back() -> Problem {
    Problem::invalid(say(
        "There is nothing to roll back: no earlier version or image is known, or the last change has been taken back already.",
    ))
}

fn first_upgrade(place: &Place, provider: &str, version: Target) -> Result<ClusterUpgrade> {
    let (namespace, name) = provider
        .split_once('/')
        .map_or((None, provider), |(home, name)| (Some(home), name));
    if !namespace.into_iter().chain([name]).all(is_name) {
        return Err(Problem::invalid(say(
            "Name the provider as NAME or NAMESPACE/NAME.",
        )));
    }
    let provider = ProviderRef {
        name: name.into(),
        namespace: namespace.map(String::from),
    };
    let mut upgrade = ClusterUpgrade::new(
        &place.name,
        UpgradeSpec::new(&place.name, provider, version),
    );
    upgrade.metadata.namespace = Some(place.namespace.clone());
    Ok(upgrade)
}

async fn pin(
    objects: &Objects,
    ui: &Ui,
    upgrade: &mut ClusterUpgrade,
    wish: &Wish,
) -> Result<Pinned> {
    let snapshot = observe(objects, upgrade).await??;
    let group = group::find(&snapshot, ui, &wish.group)?;
    let version = match wish.to.trim() {
        "" => group.version.clone(),
        given => given.parse().map_err(Problem::invalid)?,
    };
    let (provider, template) = (snapshot.provider.clone()?, wish.template.trim());
    if template.is_empty() {
        return Err(Problem::invalid(say("Choose a template.")));
    }
    Ok(Pinned {
        template: request::change_template(upgrade, &provider, group, &version, template),
        group: group.name.clone(),
        version,
    })
}
