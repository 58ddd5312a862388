//! `refit status -A` and `refit approve --release`.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::{StreamExt, stream};
use kube::{Client, ResourceExt};
use refit_controllers::{observe, runtime::objects::Objects};
use refit_crds::{
    condition::{self, READY},
    release::{PlatformRelease, ReleasePhase},
    upgrade::ClusterUpgrade,
};
use serde::Serialize;
use serde_json::json;

use crate::{
    Global, Outcome, output, select,
    status::{as_data, headline, next_node, or_dash, readable},
};

pub async fn status(global: &Global, client: &Client) -> Result<Outcome> {
    let everywhere = Objects::new(client, "");
    let (upgrades, mut releases): (Vec<ClusterUpgrade>, Vec<PlatformRelease>) =
        match observe::has_refit(client).await? {
            true => (readable(&everywhere).await?, readable(&everywhere).await?),
            false => Default::default(),
        };
    let others = unadopted(&everywhere, &upgrades).await?;
    releases.sort_by(|a, b| b.spec.version.cmp(&a.spec.version));
    if let Some(format) = global.output {
        let clusters: Vec<_> = upgrades.iter().map(as_data).collect();
        let describe = |it: &PlatformRelease| json!({"name": it.name_any(), "spec": it.spec, "status": it.status});
        output::data(
            format,
            &json!({"clusters": clusters, "unadopted": others, "releases": Vec::from_iter(releases.iter().map(describe))}),
        )?;
    } else {
        print_clusters(&upgrades, &others)?;
        print_releases(&releases)?;
    }
    let halted = releases
        .iter()
        .flat_map(|it| &it.status)
        .any(|status| status.phase == ReleasePhase::Halted);
    let findings = upgrades
        .iter()
        .flat_map(|upgrade| &upgrade.status)
        .flat_map(|status| &status.findings);
    Ok(if halted {
        Outcome::Blocked
    } else {
        Outcome::of(findings)
    })
}

/// A Cluster without a ClusterUpgrade.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Unadopted {
    namespace: String,
    cluster: String,
    current_version: Option<String>,
}

async fn unadopted(everywhere: &Objects, upgrades: &[ClusterUpgrade]) -> Result<Vec<Unadopted>> {
    let key = |it: &ClusterUpgrade| {
        (
            it.namespace().unwrap_or_default(),
            it.spec.cluster_name.clone(),
        )
    };
    let adopted: BTreeSet<_> = upgrades.iter().map(key).collect();
    let mut clusters = observe::clusters(everywhere).await?;
    clusters.retain(|cluster| !adopted.contains(&select::key(cluster)));
    let described = clusters.iter().map(async |object| {
        let (namespace, cluster) = select::key(object);
        let current_version =
            observe::stated_version(&Objects::new(&everywhere.client, &namespace), object).await;
        Unadopted {
            namespace,
            cluster,
            current_version,
        }
    });
    Ok(stream::iter(described).buffered(16).collect().await)
}

impl Unadopted {
    fn row(&self) -> [String; 10] {
        let Self {
            namespace,
            cluster,
            current_version,
        } = self;
        let advice = format!("run `refit init {cluster} -n {namespace}`");
        [
            namespace.as_str(),
            cluster,
            "-",
            "-",
            &or_dash(current_version),
            "-",
            "NotAdopted",
            "-",
            "-",
            &advice,
        ]
        .map(Into::into)
    }
}

fn print_clusters(upgrades: &[ClusterUpgrade], others: &[Unadopted]) -> Result<()> {
    if upgrades.is_empty() && others.is_empty() {
        return output::line("There is no Cluster in any namespace.");
    }
    let row = |upgrade: &ClusterUpgrade| {
        let (spec, status) = (&upgrade.spec, upgrade.status.clone().unwrap_or_default());
        [
            upgrade.namespace().unwrap_or_default(),
            spec.cluster_name.clone(),
            or_dash(&spec.channel),
            or_dash(&status.release.as_ref().map(|release| &release.name)),
            or_dash(&status.current_version),
            spec.version.to_string(),
            format!("{:?}", status.phase),
            format!("{}%", status.progress),
            next_node(&status).into(),
            headline(upgrade, &status),
        ]
    };
    let header = [
        "NAMESPACE",
        "CLUSTER",
        "CHANNEL",
        "RELEASE",
        "VERSION",
        "TARGET",
        "PHASE",
        "PROGRESS",
        "NEXT NODE",
        "STATUS",
    ];
    let mut rows: Vec<_> = upgrades
        .iter()
        .map(row)
        .chain(others.iter().map(Unadopted::row))
        .collect();
    rows.sort();
    output::table(header, rows)
}

fn print_releases(releases: &[PlatformRelease]) -> Result<()> {
    if releases.is_empty() {
        return Ok(());
    }
    let row = |release: &PlatformRelease| {
        let status = release.status.clone().unwrap_or_default();
        let waves: Vec<_> = status
            .waves
            .iter()
            .map(|it| match it.set_aside {
                0 => format!("{} {}/{}", it.name, it.done, it.clusters),
                aside => format!(
                    "{} {}/{} ({aside} set aside)",
                    it.name, it.done, it.clusters
                ),
            })
            .collect();
        [
            release.name_any(),
            release.spec.channels.join(","),
            format!("{:?}", status.phase),
            waves.join(", "),
            or_dash(&condition::find(&status.conditions, READY).map(|ready| &ready.message)),
        ]
    };
    output::line("")?;
    output::table(
        ["RELEASE", "CHANNELS", "PHASE", "WAVES", "STATUS"],
        releases.iter().map(row),
    )
}

pub async fn approve(global: &Global, client: &Client, release: &str) -> Result<Outcome> {
    let stored = Objects::new(client, "")
        .merge::<PlatformRelease>(release, json!({"spec": {"approved": true}}))
        .await?;
    match global.output {
        Some(format) => output::data(format, &stored)?,
        None => output::line(format!("Approved release {release}."))?,
    }
    Ok(Outcome::Fine)
}
