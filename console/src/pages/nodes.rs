//! Each node's configuration, and its protection from reboots.

use askama::Template;
use axum::{Form, response::Response};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use refit_controllers::runtime::workload::within;
use refit_crds::node::{NodeConfig, NodeConfigItem, NodeConfigStatus, NodePhase, handoff};
use refit_planner::node::{
    merge::selects,
    rollout::NodeView,
    standing::{self, Standing},
};
use serde::Deserialize;
use serde_json::json;

use super::{items::Inside, readable};
use crate::{
    change,
    problem::{Problem, Result},
    ui::Ui,
    visit::{Place, Visit},
    words::say,
};

struct Row<'a> {
    name: &'a str,
    node: &'a NodeView,
    phase: NodePhase,
    status: NodeConfigStatus,
    message: String,
    /// Strongest first, each with its priority.
    items: Vec<(String, i32, Standing, String)>,
}

fn row<'a>(
    name: &'a str,
    node: &'a NodeView,
    items: &[NodeConfigItem],
    config: Option<&NodeConfig>,
) -> Row<'a> {
    let describe = |item: &NodeConfigItem| {
        let (standing, cause) = standing::of(item, config);
        (item.name_any(), item.spec.priority, standing, cause)
    };
    let mut items: Vec<_> = items
        .iter()
        .filter(|item| selects(item, &node.labels))
        .map(describe)
        .collect();
    items.sort_by_key(|(_, priority, ..)| std::cmp::Reverse(*priority));
    let status = config
        .and_then(|config| config.status.clone())
        .unwrap_or_default();
    let message = match &status.waiting {
        Some(waiting) => waiting.message.clone(),
        None if status.boot_id.is_empty() => say("No agent has reported from this node.").into(),
        None => status
            .errors
            .first()
            .map_or(&status.message, |error| &error.message)
            .clone(),
    };
    Row {
        name,
        node,
        phase: config.map_or(NodePhase::Pending, NodeConfig::phase),
        status,
        message,
        items,
    }
}

#[derive(Template)]
#[template(path = "nodes.html")]
struct List<'a> {
    ui: &'a Ui,
    place: &'a Place,
    rows: Vec<Row<'a>>,
}

pub async fn list(visit: Visit, place: Place) -> Result<Response> {
    let Inside {
        items,
        nodes,
        configs,
    } = Inside::read(&visit.inside(&place).await?).await?;
    let rows = nodes
        .iter()
        .map(|(name, node)| row(name, node, &items, configs.get(name)))
        .collect();
    visit.ui.show(&List {
        ui: &visit.ui,
        place: &place,
        rows,
    })
}

#[derive(Template)]
#[template(path = "node.html")]
struct Page<'a> {
    ui: &'a Ui,
    place: &'a Place,
    stamp: String,
    row: Row<'a>,
}

pub async fn show(visit: Visit, place: Place) -> Result<Response> {
    let (objects, name) = (visit.inside(&place).await?, &place.part);
    let all = async {
        futures::try_join!(
            objects.get::<Node>(name),
            objects.get_own(name),
            readable(objects.clone())
        )
    };
    let (node, config, items) = within(all).await?;
    let node = node.ok_or_else(|| Problem::missing(visit.ui.with("There is no node {}.", name)))?;
    let (stamp, node) = (
        change::stamp(&node.metadata),
        NodeView::trusting(node, config.as_ref()),
    );
    visit.ui.show(&Page {
        ui: &visit.ui,
        place: &place,
        stamp,
        row: row(name, &node, &items, config.as_ref()),
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Protect,
    Unprotect,
    Approve,
}

#[derive(Deserialize)]
pub struct Protection {
    action: Action,
    seen: String,
}

pub async fn protect(
    mut visit: Visit,
    place: Place,
    Form(form): Form<Protection>,
) -> Result<Response> {
    let metadata = match form.action {
        Action::Protect => {
            json!({"labels": {handoff::PROTECTED: "true"}, "annotations": {handoff::APPROVED: null}})
        }
        Action::Unprotect => json!({"labels": {handoff::PROTECTED: null}}),
        Action::Approve => json!({"annotations": {handoff::APPROVED: "true"}}),
    };
    let (objects, patch) = (visit.inside(&place).await?, json!({"metadata": metadata}));
    let outcome = change::patch::<Node>(&objects, &place.part, &form.seen, patch, false).await;
    match visit.ui.conclude(
        outcome,
        &format!("{}/nodes/{}", place.cluster_url(), place.part),
    ) {
        Some(next) => Ok(next),
        None => show(visit, place).await,
    }
}
