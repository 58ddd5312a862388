//! Every cluster that the user may see, and the releases.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use axum::{Form, extract::Query, response::Response};
use kube::{ResourceExt, api::ListParams};
use refit_controllers::runtime::objects::Objects;
use refit_crds::{
    capi::Cluster,
    parse::parse_own,
    release::{PlatformRelease, ReleaseStatus},
    upgrade::ClusterUpgrade,
};
use serde::Deserialize;
use serde_json::json;

use super::{readable, summary};
use crate::{
    change,
    problem::{Problem, Result},
    table::{self, Line},
    ui::Ui,
    visit::{Listed, Visit, is_name},
};

const PAGE_SIZE: usize = 100;
/// Those that need someone come first.
const PHASES: [&str; 6] = [
    "Blocked",
    "Upgrading",
    "Suspended",
    "Paused",
    "Pending",
    "UpToDate",
];
const UNMANAGED: &str = "Unmanaged";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    q: String,
    phase: String,
    namespace: String,
    channel: String,
    risk: String,
    page: usize,
}

#[derive(Default)]
struct Row {
    namespace: String,
    name: String,
    version: String,
    target: String,
    phase: String,
    progress: String,
    next_node: &'static str,
    channel: String,
    release: String,
    status: String,
}

impl Filter {
    fn admits(&self, row: &Row) -> bool {
        let exact = [
            (&self.phase, &row.phase),
            (&self.namespace, &row.namespace),
            (&self.channel, &row.channel),
        ];
        let texts = [
            &row.namespace,
            &row.name,
            &row.version,
            &row.target,
            &row.release,
            &row.status,
        ];
        let has = |word: &str| {
            texts
                .iter()
                .any(|text| text.to_lowercase().contains(&word.to_lowercase()))
        };
        exact
            .iter()
            .all(|(wanted, found)| wanted.is_empty() || wanted == found)
            && (self.risk.is_empty() || row.next_node == "Fails")
            && self.q.split_whitespace().all(has)
    }
}

struct Release {
    object: PlatformRelease,
    name: String,
    stamp: String,
    status: ReleaseStatus,
    summary: String,
}

#[derive(Template)]
#[template(path = "fleet.html")]
struct Page<'a> {
    ui: &'a Ui,
    filter: &'a Filter,
    within: Option<Vec<String>>,
    counts: Vec<(&'static str, usize)>,
    at_risk: usize,
    known_namespaces: BTreeSet<String>,
    channels: BTreeSet<String>,
    total: usize,
    rows: &'a [&'a Row],
    page: usize,
    pages: usize,
    releases: Vec<Release>,
}

fn row(line: Line) -> Row {
    let phase = Some(line.cell("Phase")).filter(|phase| !phase.is_empty());
    Row {
        namespace: line.cell("In"),
        name: line.cell("Cluster"),
        version: line.cell("Version"),
        target: line.cell("Target"),
        phase: phase.unwrap_or("Pending".into()),
        progress: line.cell("Progress"),
        next_node: match line.cell("Next node").as_str() {
            "True" => "Joins",
            "False" => "Fails",
            _ => "Unknown",
        },
        channel: line.cell("Channel"),
        release: line.cell("Release"),
        status: line.cell("Status"),
    }
}

async fn upgrades(objects: Objects) -> Result<Vec<Row>> {
    table::upgrades(objects, "", row).await
}

/// The table has a blocker only in English. Blocked clusters come first, so a page of them is read whole.
async fn word_blockers(visit: &Visit, rows: &mut [Row]) -> Result<()> {
    let blocked = ListParams::default()
        .fields("status.phase=Blocked")
        .limit(PAGE_SIZE as u32);
    let read = |objects: Objects| {
        let params = blocked.clone();
        async move { Ok(objects.list_raw::<ClusterUpgrade>(&params).await?) }
    };
    let listed = visit.everywhere(read).await?.items;
    let upgrades: Vec<ClusterUpgrade> = listed.iter().flat_map(parse_own).collect();
    let statuses = upgrades.iter().flat_map(|upgrade| &upgrade.status);
    let worded: BTreeMap<_, _> = statuses
        .flat_map(|status| &status.findings)
        .filter(|finding| finding.blocks())
        .map(|finding| (&finding.message, visit.ui.cause(finding)))
        .collect();
    for row in rows {
        if let Some(cause) = worded.get(&row.status) {
            row.status.clone_from(cause);
        }
    }
    Ok(())
}

async fn clusters(objects: Objects) -> Result<Vec<Row>> {
    let row = |name, namespace| Row {
        name,
        namespace,
        phase: UNMANAGED.into(),
        next_node: "Unknown",
        ..Row::default()
    };
    match objects
        .api::<Cluster>()
        .list_metadata(&ListParams::default())
        .await
    {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
        listed => Ok(listed?
            .iter()
            .map(|it| row(it.name_any(), it.namespace().unwrap_or_default()))
            .collect()),
    }
}

async fn releases(visit: &Visit) -> Result<Vec<Release>> {
    let mut listed = match readable::<PlatformRelease>(visit.objects(""))
        .await
        .map_err(Problem::from)
    {
        Err(problem) if problem.is_forbidden() => Vec::new(),
        listed => listed?,
    };
    listed.sort_by(|a, b| b.spec.version.cmp(&a.spec.version));
    let describe = |object: PlatformRelease| {
        let (stamp, status) = (
            change::stamp(&object.metadata),
            object.status.clone().unwrap_or_default(),
        );
        Release {
            name: object.name_any(),
            stamp,
            summary: summary(&status.conditions),
            status,
            object,
        }
    };
    Ok(listed.into_iter().map(describe).collect())
}

pub async fn show(mut visit: Visit, Query(filter): Query<Filter>) -> Result<Response> {
    let (
        Listed {
            items: mut all,
            within,
        },
        releases,
    ) = futures::try_join!(visit.everywhere(upgrades), releases(&visit))?;
    for release in releases.iter().filter(|it| !it.object.is_approved()) {
        let command = format!("approve --release {}", release.name);
        let label = visit.ui.with("Approve {}", &release.name);
        visit.ui.buttons.add(command, label);
    }
    if visit.ui.language != "en" && all.iter().any(|row| row.phase == "Blocked") {
        word_blockers(&visit, &mut all).await?;
    }
    // A large fleet's Clusters take long to list, so that waits until someone looks for one.
    if all.len() < PAGE_SIZE || filter.phase == UNMANAGED {
        let mut others = visit.everywhere(clusters).await?.items;
        let managed: BTreeSet<_> = all.iter().map(|row| (&row.namespace, &row.name)).collect();
        others.retain(|row| !managed.contains(&(&row.namespace, &row.name)));
        all.extend(others);
    }
    let mut rows: Vec<_> = all.iter().filter(|row| filter.admits(row)).collect();
    let urgency = |row: &Row| {
        PHASES
            .iter()
            .position(|phase| *phase == row.phase)
            .unwrap_or(PHASES.len())
    };
    rows.sort_by_key(|row| {
        (
            urgency(row),
            row.next_node != "Fails",
            &row.namespace,
            &row.name,
        )
    });
    let pages = rows.len().div_ceil(PAGE_SIZE).max(1);
    let page = filter.page.clamp(1, pages);
    let distinct = |field: fn(&Row) -> &String| {
        all.iter()
            .map(field)
            .filter(|it| !it.is_empty())
            .cloned()
            .collect()
    };
    visit.ui.show(&Page {
        ui: &visit.ui,
        filter: &filter,
        within,
        counts: PHASES
            .map(|phase| (phase, all.iter().filter(|row| row.phase == phase).count()))
            .into(),
        at_risk: all.iter().filter(|row| row.next_node == "Fails").count(),
        known_namespaces: distinct(|row| &row.namespace),
        channels: distinct(|row| &row.channel),
        total: all.len(),
        rows: rows.chunks(PAGE_SIZE).nth(page - 1).unwrap_or_default(),
        page,
        pages,
        releases,
    })
}

#[derive(Deserialize)]
pub struct Approval {
    release: String,
    seen: String,
}

pub async fn approve(
    mut visit: Visit,
    filter: Query<Filter>,
    Form(form): Form<Approval>,
) -> Result<Response> {
    let release = Some(&form.release)
        .filter(|name| is_name(name))
        .ok_or_else(Problem::no_such_page)?;
    let patch = json!({"spec": {"approved": true}});
    let outcome =
        change::patch::<PlatformRelease>(&visit.objects(""), release, &form.seen, patch, false)
            .await;
    match visit.ui.conclude(outcome, "/") {
        Some(next) => Ok(next),
        None => show(visit, filter).await,
    }
}
