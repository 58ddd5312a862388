//! The objects from which new nodes get their flags and gates.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Client, Resource, api::ListParams};
use refit_crds::{capi::ObjectRef, node::NodeConfigItem};
use refit_planner::{
    checks::preflight::{Reading, config::Config},
    cluster::Group,
};
use serde_json::Value;

use crate::observe::pages::{Gap, Pages};
use crate::{
    observe::{kinds, sources::Sources},
    runtime::objects::Objects,
};

pub async fn of_groups(sources: &Sources<'_>, reading: &mut Reading<Config>) -> Result<(), Gap> {
    let control_plane = get(sources.objects, &sources.snapshot.control_plane.object).await?;
    reading.found.push(Config::of_control_plane(&control_plane));
    for group in &sources.snapshot.workers {
        match of_workers(sources.objects, group).await {
            Ok(config) => reading.found.push(config),
            Err(Gap(cause)) => reading.gaps.push(cause),
        }
    }
    Ok(())
}

async fn of_workers(objects: &Objects, group: &Group) -> Result<Config, Gap> {
    let lacking = || Gap(format!("{} has no bootstrap template", group.name));
    let template = get(objects, group.bootstrap.as_ref().ok_or_else(lacking)?).await?;
    Ok(Config::of_bootstrap(&template, &group.name))
}

async fn get(objects: &Objects, reference: &ObjectRef) -> Result<Value, Gap> {
    let absent = || Gap(format!("there is no {} {}", reference.kind, reference.name));
    kinds::get(objects, reference).await?.ok_or_else(absent)
}

pub async fn of_nodes(client: &Client, reading: &mut Reading<Config>) -> Result<(), Gap> {
    let mut items = Pages::new(
        client,
        NodeConfigItem::url_path(&(), None),
        ListParams::default().limit(50),
    );
    while let Some(page) = items.next::<Value>().await? {
        let standing = page
            .iter()
            .filter(|item| item["metadata"]["deletionTimestamp"].is_null());
        reading.found.extend(standing.map(Config::of_item));
    }
    let shared = Objects::new(client, "kube-system")
        .get_raw::<ConfigMap>("kubelet-config")
        .await?;
    reading
        .found
        .extend(shared.as_ref().map(Config::of_kubelet_config_map));
    Ok(())
}
