//! `refit support-bundle`: what a bug report needs. It reads no Secret and no bootstrap configuration.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Event;
use kube::api::ListParams;
use refit_controllers::{
    observe::{of_cluster, read_namespace},
    runtime::objects::Objects,
};
use refit_crds::{
    capi::{Cluster, MachineSet},
    names,
    provider::InfrastructureProvider,
};
use refit_planner::{
    bundle,
    usage::{Fleet, reference, template_of, text},
};
use serde_json::{Value, json};

use crate::{
    Global, Outcome,
    control::ClusterArg,
    output::{self, Format},
};

pub async fn run(global: &Global, ClusterArg { cluster }: ClusterArg) -> Result<Outcome> {
    let objects = global.connection.open().await?;
    let namespace = &objects.namespace;
    let found = objects.get_raw::<Cluster>(&cluster).await?;
    let found =
        found.with_context(|| format!("there is no Cluster {cluster} in namespace {namespace}"))?;

    let fleet = read_namespace(&objects).await?;
    let mut not_read = Vec::from_iter(fleet.is_partial.then_some("some kinds of the namespace"));
    let mut note = |what, outcome: refit_controllers::Result<Vec<Value>>| {
        outcome
            .inspect_err(|_| not_read.push(what))
            .unwrap_or_default()
    };
    let mut items = parts_of(found, &fleet);
    let own = ListParams::default().labels(&format!("{}={cluster}", names::capi::CLUSTER_NAME));
    items.extend(note(
        "MachineSets",
        objects.list_raw::<MachineSet>(&own).await,
    ));
    items.extend(note("the provider", provider(&objects, &cluster).await));
    let events = note("Events", events(&objects, &items).await);
    items.extend(events);
    bundle::clean(&mut items);

    let server = objects.client.apiserver_version().await.ok();
    let bundle = json!({
        "refit": env!("CARGO_PKG_VERSION"),
        "kubernetes": server.map(|it| it.git_version),
        "time": format!("{:.0}", jiff::Timestamp::now()),
        "cluster": cluster,
        "notRead": not_read,
        "objects": items,
    });
    output::data(global.output.unwrap_or(Format::Yaml), &bundle)?;
    Ok(Outcome::Fine)
}

/// The Cluster, what belongs to it, and what those refer to.
fn parts_of(cluster: Value, fleet: &Fleet) -> Vec<Value> {
    let name = cluster["metadata"]["name"].clone();
    let all = [
        &fleet.upgrades,
        &fleet.workers,
        &fleet.machines,
        &fleet.spares,
    ];
    let own = all
        .into_iter()
        .flatten()
        .filter(|it| it["spec"]["clusterName"] == name);
    let mut parts: Vec<_> = [cluster].into_iter().chain(own.cloned()).collect();
    let (mut seen, mut next) = (BTreeSet::new(), 0);
    while let Some(part) = parts.get(next) {
        let direct =
            ["/spec/controlPlaneRef", "/spec/infrastructureRef"].map(|it| reference(part, it));
        let keys = direct.into_iter().chain([template_of(part)]).flatten();
        let keys: Vec<_> = keys.filter(|key| seen.insert(key.clone())).collect();
        parts.extend(
            keys.iter()
                .filter_map(|key| fleet.referenced.get(key).cloned()),
        );
        next += 1;
    }
    parts
}

async fn provider(objects: &Objects, cluster: &str) -> refit_controllers::Result<Vec<Value>> {
    let Some(upgrade) = of_cluster(objects, cluster).await?.into_iter().next() else {
        return Ok(Vec::new());
    };
    let reference = &upgrade.spec.provider_ref;
    let home = Objects::new(&objects.client, reference.namespace_or(&objects.namespace));
    let found = home
        .get_raw::<InfrastructureProvider>(&reference.name)
        .await?;
    Ok(Vec::from_iter(found))
}

async fn events(objects: &Objects, about: &[Value]) -> refit_controllers::Result<Vec<Value>> {
    let uids = BTreeSet::from_iter(about.iter().map(|it| text(it, "/metadata/uid")));
    let listed = objects.list_raw::<Event>(&ListParams::default()).await?;
    let own = listed
        .iter()
        .filter(|it| uids.contains(text(it, "/involvedObject/uid")));
    let describe = |event: &Value| {
        let subject = &event["involvedObject"];
        json!({
            "kind": "Event",
            "involvedObject": {"kind": subject["kind"], "name": subject["name"]},
            "creationTimestamp": event["metadata"]["creationTimestamp"],
            "type": event["type"],
            "reason": event["reason"],
            "message": event["message"],
        })
    };
    Ok(own.map(describe).collect())
}
