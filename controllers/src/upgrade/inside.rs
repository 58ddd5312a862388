//! Reads the inside of a workload cluster into the snapshot, and mirrors the status there.

use std::{collections::BTreeMap, time::Duration};

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
};
use refit_crds::{
    capi::KubeadmConfigTemplate,
    condition::{self, READY},
    names,
    node::upgrade::NodeUpgrade,
    parse::parse,
    upgrade::{ClusterUpgrade, UpgradeStatus},
    version::Target,
};
use refit_planner::upgrade::{
    self as planner, Component, GateObject, Group, Snapshot, Workload, gate_objects,
    involves_handoff,
};
use serde_json::json;

use super::install;
use crate::{
    Result,
    objects::{Objects, apply},
    runner::Pass,
    workload::within,
};

const INSTALL_LIMIT: Duration = Duration::from_secs(60);
const MIRROR: (&str, &str) = ("kube-system", "refit-upgrade");

/// A cluster that cannot be read is a fact for the planner, and no error. The client is given if it answered.
pub async fn observe(
    pass: &Pass,
    upgrade: &ClusterUpgrade,
    snapshot: &mut Snapshot,
) -> Result<Option<Client>> {
    let handoff = involves_handoff(upgrade, snapshot);
    let templates = snapshot
        .workers
        .iter()
        .filter_map(|group| group.bootstrap.clone());
    for reference in templates
        .filter(|it| handoff && it.is::<KubeadmConfigTemplate>())
        .collect::<Vec<_>>()
    {
        let template = pass
            .objects
            .get_raw::<KubeadmConfigTemplate>(&reference.name)
            .await?;
        snapshot
            .bootstrap
            .extend(template.map(|template| (reference.name, template)));
    }
    let links = &pass.context.workloads;
    let reading = async {
        let client = links.client(pass, upgrade, handoff).await?;
        let workload = within(read(&client, upgrade, snapshot, handoff)).await;
        Ok((
            client,
            workload.inspect_err(|error| links.note_failure(pass, upgrade, error))?,
        ))
    };
    match reading.await {
        Ok((client, mut workload)) => {
            let leave_alone = snapshot.paused || upgrade.metadata.deletion_timestamp.is_some();
            if let Some(agent) = upgrade.spec.node_agent.as_ref().filter(|_| !leave_alone) {
                workload.install_fault = match tokio::time::timeout(
                    INSTALL_LIMIT,
                    install::ensure(&client, agent),
                )
                .await
                {
                    Ok(outcome) => outcome.err().map(|error| error.to_string()),
                    Err(_) => Some("the cluster does not answer".into()),
                };
            }
            snapshot.workload = Ok(workload);
            Ok(Some(client))
        }
        Err::<_, crate::Error>(error) => {
            snapshot.attach(BTreeMap::new());
            snapshot.workload = Err(error.to_string());
            Ok(None)
        }
    }
}

async fn read(
    client: &Client,
    upgrade: &ClusterUpgrade,
    snapshot: &mut Snapshot,
    with_nodes: bool,
) -> Result<Workload> {
    if with_nodes {
        let nodes = Api::<Node>::all(client.clone())
            .list(&ListParams::default())
            .await?;
        let mut nodes: BTreeMap<_, planner::Node> = nodes
            .into_iter()
            .map(|node| (node.name_any(), node.into()))
            .collect();
        if snapshot
            .groups()
            .filter_map(Group::running)
            .any(|roll| roll.in_place.is_some())
        {
            for order in Objects::new(client, "")
                .list_raw::<NodeUpgrade>(&ListParams::default())
                .await?
            {
                let NodeUpgrade { metadata, spec } = parse(&order)?;
                nodes
                    .entry(metadata.name.unwrap_or_default())
                    .and_modify(|node| node.order = Some(spec));
            }
        }
        snapshot.attach(nodes);
    }
    let static_pods = ListParams::default().labels("tier=control-plane,component");
    let pods = Api::<Pod>::namespaced(client.clone(), "kube-system")
        .list(&static_pods)
        .await?;
    let gates = gate_objects(upgrade, snapshot)
        .into_iter()
        .map(async |object| {
            let found = gate_api(client, &object).get_opt(&object.name).await?;
            Ok::<_, kube::Error>((object, found.map(|found| json!(found))))
        });
    Ok(Workload {
        components: pods.into_iter().filter_map(Component::of).collect(),
        gate_objects: try_join_all(gates).await?.into_iter().collect(),
        install_fault: None,
    })
}

pub fn gate_api(client: &Client, object: &GateObject) -> Api<DynamicObject> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(object.group, "v1", &object.kind));
    Api::namespaced_with(client.clone(), &object.namespace, &resource)
}

/// For those who have no access to the management cluster. Findings stay out: they can name other tenants.
pub async fn mirror(
    client: &Client,
    upgrade: &ClusterUpgrade,
    status: &UpgradeStatus,
) -> Result<()> {
    let mode = if upgrade.spec.version == Target::Automatic {
        "Automatic"
    } else {
        "Manual"
    };
    let desired = status
        .target_version
        .as_ref()
        .map_or(upgrade.spec.version.to_string(), ToString::to_string);
    let mut shown = json!({
        "currentVersion": status.current_version,
        "supportedVersions": status.supported_versions,
        "availableVersions": status.available_versions,
        "automaticVersion": status.automatic_version,
        "phase": status.phase,
        "stage": status.stage,
        "reason": condition::find(&status.conditions, READY).map(|ready| &ready.reason),
        "progress": format!("{}%", status.progress),
        "estimatedSeconds": status.estimated_seconds,
        "controlPlane": status.control_plane,
        "nodes": status.nodes,
    });
    shown
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !value.is_null()));
    let parts = [
        (
            "spec",
            json!({"desiredVersion": desired, "updateMode": mode}),
        ),
        ("status", shown),
    ];
    let data = json!(BTreeMap::from(parts.map(|(key, part)| (
        key,
        serde_saphyr::to_string(&part).expect("JSON is YAML")
    ))));

    let (namespace, name) = MIRROR;
    if Objects::new(client, namespace)
        .get_raw::<ConfigMap>(name)
        .await?
        .is_some_and(|stored| stored["data"] == data)
    {
        return Ok(());
    }
    let metadata = json!({"name": name, "namespace": namespace, "labels": {"app.kubernetes.io/managed-by": names::MANAGER}});
    apply(
        client,
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
    )
    .await
}
