//! What a new version, a rollback or another template would do, and the button that confirms it.

use askama::Template;
use axum::{Form, extract::Query, response::Response};
use kube::ResourceExt;
use refit_controllers::{
    observe::{history, observe, preview},
    runtime::objects::Objects,
};
use refit_crds::{
    finding::Finding,
    logbook::Kind,
    provider::ProviderRef,
    upgrade::{ClusterUpgrade, UpgradeSpec, UpgradeStatus},
    version::Target,
};
use refit_planner::{digest::short_digest, findings::Code, upgrade::request};
use serde::Deserialize;
use serde_json::json;

use super::{cluster, grid::Grid, group};
use crate::{
    change::{self, Hold},
    problem::{Problem, Result},
    ui::Ui,
    visit::{Place, Visit, is_name},
    words::say,
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Wish {
    to: String,
    /// NAME or NAMESPACE/NAME, for a cluster that has no ClusterUpgrade.
    provider: String,
    rollback: bool,
    consent: bool,
    group: String,
    template: String,
}

/// What the steps do to one group's nodes.
struct Effect {
    group: String,
    times: usize,
    in_place: bool,
    nodes: Vec<String>,
}

struct Proposal {
    stored: Option<ClusterUpgrade>,
    intended: ClusterUpgrade,
    status: UpgradeStatus,
    effects: Vec<Effect>,
    /// A version may be stated in spite of a blocker. A rollback or a new template might then start long after.
    may_wait: bool,
}

impl Proposal {
    fn is_blocked(&self) -> bool {
        self.status.findings.iter().any(Finding::blocks)
    }

    fn can_confirm(&self) -> bool {
        self.may_wait || !(self.is_blocked() || self.status.steps.is_empty())
    }

    fn needs_consent(&self) -> bool {
        self.status
            .findings
            .iter()
            .any(|finding| finding.code == Code::ConsentNeeded.name())
    }

    fn new_nodes(&self) -> u32 {
        self.status
            .steps
            .iter()
            .filter(|step| !step.in_place)
            .map(|step| step.machines - step.replaced)
            .sum()
    }

    fn digest(&self) -> String {
        let steps = self
            .status
            .steps
            .iter()
            .map(|it| json!([it.group, it.to, it.template, it.in_place, it.machines]));
        let around = self
            .status
            .checklist
            .iter()
            .filter(|it| it.kind == Kind::AddOn);
        let moves = around.map(|it| json!([it.name, it.detail]));
        short_digest(&steps.chain(moves).collect())
    }
}

#[derive(Template)]
#[template(path = "plan.html")]
struct Page<'a> {
    ui: &'a Ui,
    place: &'a Place,
    wish: &'a Wish,
    hold: Hold,
    proposal: &'a Proposal,
    status: &'a UpgradeStatus,
    grid: Grid,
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

async fn propose(objects: &Objects, ui: &Ui, place: &Place, wish: &Wish) -> Result<Proposal> {
    let (cluster, stored) = cluster::find(objects, ui, &place.name).await?;
    let version = || wish.to.trim().parse::<Target>().map_err(Problem::invalid);
    let may_wait = wish.group.is_empty() && !wish.rollback;
    let mut intended = match &stored {
        None if may_wait => first_upgrade(place, wish.provider.trim(), version()?)?,
        _ => cluster::needed(stored.clone())?,
    };
    if may_wait {
        request::state_version(&mut intended.spec, version()?);
    } else if wish.rollback {
        let history = history(objects, &cluster).await?;
        request::roll_back(&mut intended, history, None, wish.consent).map_err(Problem::invalid)?;
    } else {
        let snapshot = observe(objects, &intended).await??;
        let (group, provider) = (
            group::find(&snapshot, ui, &wish.group)?,
            snapshot.provider.clone()?,
        );
        request::change_template(
            &mut intended.spec,
            &provider,
            &group.name,
            &group.version,
            &wish.template,
        );
    }

    let preview = preview(objects, &intended).await??;
    let (status, snapshot) = (preview.status(&intended), preview.snapshot);
    let effects = snapshot.groups().filter_map(|group| {
        let steps: Vec<_> = status
            .steps
            .iter()
            .filter(|step| step.group == group.name)
            .collect();
        let nodes = group.members().map(|machine| machine.shown_name().into());
        let in_place = steps.first()?.in_place;
        Some(Effect {
            group: group.name.clone(),
            times: steps.len(),
            in_place,
            nodes: nodes.collect(),
        })
    });
    Ok(Proposal {
        stored,
        intended,
        effects: effects.collect(),
        status,
        may_wait,
    })
}

async fn render(
    objects: &Objects,
    ui: &Ui,
    place: &Place,
    wish: &Wish,
    proposal: &Proposal,
) -> Result<Response> {
    let (hold, status) = (
        Hold::of::<ClusterUpgrade>(objects, &proposal.intended.metadata).await?,
        &proposal.status,
    );
    ui.show(&Page {
        ui,
        place,
        wish,
        hold,
        proposal,
        status,
        grid: Grid::of(status),
    })
}

pub async fn show(visit: Visit, place: Place, Query(wish): Query<Wish>) -> Result<Response> {
    let objects = visit.objects(&place.namespace);
    let proposal = propose(&objects, &visit.ui, &place, &wish).await?;
    render(&objects, &visit.ui, &place, &wish, &proposal).await
}

#[derive(Deserialize)]
pub struct Confirmation {
    seen: String,
    digest: String,
}

async fn store(objects: &Objects, proposal: &Proposal, form: &Confirmation) -> Result<()> {
    if proposal.digest() != form.digest || !proposal.can_confirm() {
        return Err(Problem::stale());
    }
    let Some(stored) = &proposal.stored else {
        return change::create::<ClusterUpgrade>(objects, &json!(proposal.intended), false).await;
    };
    let spec = request::difference(&json!(stored.spec), &json!(proposal.intended.spec));
    change::patch::<ClusterUpgrade>(
        objects,
        &stored.name_any(),
        &form.seen,
        json!({"spec": spec}),
        false,
    )
    .await
}

pub async fn confirm(
    mut visit: Visit,
    place: Place,
    Query(wish): Query<Wish>,
    Form(form): Form<Confirmation>,
) -> Result<Response> {
    let objects = visit.objects(&place.namespace);
    let proposal = propose(&objects, &visit.ui, &place, &wish).await?;
    match visit.ui.conclude(
        store(&objects, &proposal, &form).await,
        &place.cluster_url(),
    ) {
        Some(next) => Ok(next),
        None => render(&objects, &visit.ui, &place, &wish, &proposal).await,
    }
}
