//! The clusters that nothing acts on although something should. Every page names them.

use askama::Template;
use axum::response::Response;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use refit_crds::upgrade::ClusterUpgrade;
use refit_planner::attendance;

use crate::{
    problem::Result,
    table::{self, Line},
    ui::Ui,
    visit::Visit,
};

const NAMES_SHOWN: usize = 5;

#[derive(Clone)]
struct Silent {
    namespace: String,
    cluster: String,
    since: Timestamp,
}

#[derive(Clone, Default)]
pub struct Unattended(Vec<Silent>);

fn silent(line: Line) -> Option<Silent> {
    let due = line.cell("Report due").parse().ok()?;
    Some(Silent {
        since: attendance::overdue(due, Timestamp::now())?,
        namespace: line.cell("In"),
        cluster: line.cell("Cluster"),
    })
}

impl Unattended {
    /// Among those that the user may see. If they cannot be listed, the page itself will say why.
    pub async fn find(visit: &Visit) -> Self {
        let unsettled = |objects| table::upgrades(objects, "status.phase!=UpToDate", silent);
        let listed = visit.everywhere(unsettled).await;
        let lines = listed.map(|listed| listed.items).unwrap_or_default();
        Self(lines.into_iter().flatten().collect())
    }

    /// The whole object also shows a change that has had no answer.
    pub fn consider(&mut self, upgrade: &ClusterUpgrade) {
        let namespace = upgrade.namespace().unwrap_or_default();
        let cluster = upgrade.spec.cluster_name.clone();
        let since = attendance::unattended_since(upgrade, Timestamp::now());
        if let Some(since) = since.filter(|_| !self.has(&namespace, &cluster)) {
            let own = Silent {
                namespace,
                cluster,
                since,
            };
            self.0.insert(0, own);
        }
    }

    pub fn has(&self, namespace: &str, cluster: &str) -> bool {
        let mut all = self.0.iter();
        all.any(|it| it.namespace == namespace && it.cluster == cluster)
    }

    /// Absent if there is none.
    pub fn since(&self) -> Option<Time> {
        self.0.iter().map(|it| Time(it.since)).min()
    }

    pub fn names(&self) -> String {
        let first = self.0.iter().take(NAMES_SHOWN);
        let names: Vec<_> = first
            .map(|it| format!("{}/{}", it.namespace, it.cluster))
            .collect();
        match self.0.len() - names.len() {
            0 => names.join(", "),
            more => format!("{} (+{more})", names.join(", ")),
        }
    }
}

#[derive(Template)]
#[template(path = "base.html")]
struct Page<'a> {
    ui: &'a Ui,
}

/// Nothing but the frame. A page that is too costly to make again, such as a plan, takes the notice from here.
pub async fn show(visit: Visit) -> Result<Response> {
    visit.ui.show(&Page { ui: &visit.ui })
}
