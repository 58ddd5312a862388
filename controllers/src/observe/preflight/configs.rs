//! The objects from which new nodes get their flags and gates.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Client, Resource, api::ListParams};
use refit_crds::{
    capi::{KubeadmControlPlane, MachineDeployment},
    node::NodeConfigItem,
};
use refit_planner::checks::preflight::{
    Reading,
    apis::resource,
    settings::{BOOTSTRAP_GROUP, BOOTSTRAP_KIND, Config, bootstrap_template},
};
use refit_planner::cluster::Group;
use serde_json::{Value, json};

use super::pages::{Gap, Pages};
use crate::{observe::sources::Sources, runtime::objects::Objects};

pub async fn of_kubeadm(sources: &Sources<'_>, reading: &mut Reading<Config>) -> Result<(), Gap> {
    let (objects, name) = (sources.objects, &sources.snapshot.control_plane.name);
    if sources.snapshot.control_plane.is_kubeadm_control_plane() {
        let control_plane = objects
            .get_raw::<KubeadmControlPlane>(name)
            .await?
            .ok_or_else(|| gone(name))?;
        reading.found.push(Config::of_control_plane(&control_plane));
    } else {
        reading
            .gaps
            .push(format!("{name} is no KubeadmControlPlane"));
    }
    for group in &sources.snapshot.workers {
        match of_workers(objects, group).await {
            Ok(config) => reading.found.push(config),
            Err(Gap(cause)) => reading.gaps.push(cause),
        }
    }
    Ok(())
}

async fn of_workers(objects: &Objects, group: &Group) -> Result<Config, Gap> {
    if !group.object.is::<MachineDeployment>() {
        return Err(Gap(format!("{} is a MachinePool", group.name)));
    }
    let deployment = objects
        .get_raw::<MachineDeployment>(&group.object.name)
        .await?
        .ok_or_else(|| gone(&group.name))?;
    let name = bootstrap_template(&deployment).map_err(Gap)?;
    let templates = objects.api_of(&resource(
        &format!("{BOOTSTRAP_GROUP}/v1beta2"),
        BOOTSTRAP_KIND,
    ));
    Ok(Config::of_bootstrap_template(
        &json!(templates.get(&name).await?),
        &group.name,
    ))
}

fn gone(name: &str) -> Gap {
    Gap(format!("{name} has been deleted"))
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
