//! Reads the inside of a workload cluster into the snapshot.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Node, Pod, Secret};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
};
use refit_crds::{
    capi::KubeadmConfigTemplate, node::upgrade::NodeUpgrade, parse::parse, upgrade::ClusterUpgrade,
};
use refit_planner::{
    cluster::{self, Component, GateObject, Group, MachineKeys, Observed, Snapshot, Workload},
    upgrade::{gate_objects, involves_handoff},
};
use serde_json::{Value, json};

use crate::{
    Result,
    runtime::{links::Links, objects::Objects, runner::Pass, wakeups::Change, workload::within},
};

const JOB_PODS: u32 = 20;

/// A cluster that cannot be read is a fact for the planner, and no error. The client is given if it answered.
pub async fn observe(
    pass: &Pass,
    links: &Links,
    upgrade: &ClusterUpgrade,
    snapshot: &mut Snapshot,
) -> Result<Option<Client>> {
    let handoff = involves_handoff(upgrade, snapshot);
    if handoff {
        snapshot.bootstrap = Observed::Read(bootstrap_templates(&pass.objects, snapshot).await?);
        read_machine_keys(pass, &mut snapshot.kubeadm.keys).await?;
    }
    let reading = async {
        let client = links.client(pass, upgrade, handoff).await?;
        let workload = within(read(&client, upgrade, snapshot, handoff)).await;
        Ok((
            client,
            workload.inspect_err(|error| links.note_failure(pass, upgrade, error))?,
        ))
    };
    match reading.await {
        Ok((client, workload)) => {
            snapshot.take_in(workload);
            Ok(Some(client))
        }
        Err::<_, crate::Error>(error) => {
            snapshot.attach(BTreeMap::new());
            snapshot.workload = Observed::Failed(error.to_string());
            Ok(None)
        }
    }
}

async fn read_machine_keys(pass: &Pass, keys: &mut MachineKeys) -> Result<()> {
    let MachineKeys::InSecret {
        name,
        key,
        is_base64,
    } = &*keys
    else {
        return Ok(());
    };
    pass.follow::<Secret>(&pass.objects.namespace, name, Change::Any);
    let secret = pass.objects.get::<Secret>(name).await?;
    if let Some(content) = secret.and_then(|secret| secret.data?.remove(key)) {
        *keys = MachineKeys::from_file(&content.0, *is_base64);
    }
    Ok(())
}

async fn bootstrap_templates(
    objects: &Objects,
    snapshot: &Snapshot,
) -> Result<BTreeMap<String, Value>> {
    let mut templates = BTreeMap::new();
    for group in &snapshot.workers {
        if let Some(reference) = &group.bootstrap
            && reference.is::<KubeadmConfigTemplate>()
            && let Some(template) = objects
                .get_raw::<KubeadmConfigTemplate>(&reference.name)
                .await?
        {
            templates.insert(reference.name.clone(), template);
        }
    }
    Ok(templates)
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
        let mut nodes: BTreeMap<_, cluster::Node> = nodes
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
    let gate_objects: BTreeMap<_, _> = try_join_all(gates).await?.into_iter().collect();
    let jobs = gate_objects
        .iter()
        .filter(|(object, found)| object.is_job() && found.is_some());
    let job_pods = try_join_all(jobs.map(|(job, _)| pods_of(client, job))).await?;
    Ok(Workload {
        components: pods.into_iter().filter_map(Component::of).collect(),
        job_pods: job_pods.into_iter().collect(),
        gate_objects,
        helm_apps: None,
        install_fault: None,
    })
}

async fn pods_of(client: &Client, job: &GateObject) -> Result<(GateObject, Vec<Value>)> {
    let own = ListParams::default().labels(&format!("batch.kubernetes.io/job-name={}", job.name));
    let pods = Objects::new(client, &job.namespace)
        .list_raw::<Pod>(&own.limit(JOB_PODS))
        .await?;
    Ok((job.clone(), pods))
}

pub fn gate_api(client: &Client, object: &GateObject) -> Api<DynamicObject> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(object.group, "v1", &object.kind));
    match object.namespace.as_str() {
        "" => Api::all_with(client.clone(), &resource),
        namespace => Api::namespaced_with(client.clone(), namespace, &resource),
    }
}
