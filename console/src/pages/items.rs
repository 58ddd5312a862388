//! A cluster's NodeConfigItems.

use std::collections::BTreeMap;

use askama::Template;
use axum::response::Response;
use k8s_openapi::{api::core::v1::Node, apimachinery::pkg::apis::meta::v1::Time};
use kube::{ResourceExt, api::ListParams};
use refit_controllers::runtime::{objects::Objects, workload::within};
use refit_crds::{
    names,
    node::{ItemStatus, NodeConfig, NodeConfigItem},
};
use refit_planner::node::rollout::NodeView;
use serde_json::json;

use super::{readable, summary};
use crate::{
    change::MANAGER,
    item::shape::PARTS,
    problem::Result,
    ui::Ui,
    visit::{Place, Visit},
};

/// What the pages about node configuration read from a cluster.
pub struct Inside {
    pub items: Vec<NodeConfigItem>,
    /// Only their metadata, with the labels that items select by.
    pub nodes: BTreeMap<String, NodeView>,
    pub configs: BTreeMap<String, NodeConfig>,
}

impl Inside {
    pub async fn read(objects: &Objects) -> Result<Self> {
        let nodes = async {
            Ok(objects
                .api::<Node>()
                .list_metadata(&ListParams::default())
                .await?)
        };
        let all = async {
            futures::try_join!(
                readable(objects.clone()),
                nodes,
                readable::<NodeConfig>(objects.clone())
            )
        };
        let (items, nodes, configs) = within(all).await?;
        let configs: BTreeMap<_, _> = configs.into_iter().map(|it| (it.name_any(), it)).collect();
        let nodes = nodes.into_iter().map(|it| {
            let name = it.name_any();
            let node = NodeView::trusting(
                Node {
                    metadata: it.metadata,
                    ..Node::default()
                },
                configs.get(&name),
            );
            (name, node)
        });
        Ok(Self {
            items,
            nodes: nodes.collect(),
            configs,
        })
    }
}

struct Row<'a> {
    name: String,
    item: &'a NodeConfigItem,
    sections: Vec<&'static str>,
    created_by: Option<&'a String>,
    changed_by: Option<&'a String>,
    changed: Option<&'a Time>,
    status: ItemStatus,
    summary: String,
}

fn row(item: &NodeConfigItem) -> Row<'_> {
    let (config, status) = (
        json!(item.spec.config),
        item.status.clone().unwrap_or_default(),
    );
    let writes = item.managed_fields().iter();
    let writes = writes.filter(|entry| {
        entry.manager.as_deref() == Some(MANAGER)
            || entry
                .fields_v1
                .as_ref()
                .is_some_and(|fields| fields.0.get("f:spec").is_some())
    });
    let last = writes.max_by_key(|entry| &entry.time);
    // Kubernetes records the tool. Only the console records the person.
    let tool = last.and_then(|entry| entry.manager.as_ref());
    let person = item
        .annotations()
        .get(names::CHANGED_BY_ANNOTATION)
        .filter(|_| tool.is_some_and(|it| it == MANAGER));
    Row {
        name: item.name_any(),
        item,
        sections: PARTS
            .iter()
            .filter(|(name, _)| config.get(name).is_some())
            .map(|(_, title)| *title)
            .collect(),
        created_by: item.annotations().get(names::CREATED_BY_ANNOTATION),
        changed_by: person.or(tool),
        changed: last.and_then(|entry| entry.time.as_ref()),
        summary: summary(&status.conditions),
        status,
    }
}

#[derive(Template)]
#[template(path = "items.html")]
struct Page<'a> {
    ui: &'a Ui,
    place: &'a Place,
    rows: Vec<Row<'a>>,
}

pub async fn list(visit: Visit, place: Place) -> Result<Response> {
    let items = within(readable(visit.inside(&place).await?)).await?;
    visit.ui.show(&Page {
        ui: &visit.ui,
        place: &place,
        rows: items.iter().map(row).collect(),
    })
}
