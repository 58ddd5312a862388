//! Makes the writes that the planner asked for.

use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, Patch, PostParams, Preconditions},
    runtime::events::EventType,
};
use refit_crds::{
    capi::{
        Cluster, KubeadmConfig, KubeadmConfigTemplate, KubeadmControlPlane, Machine,
        MachineDeployment, MachinePool, MachineSet, ObjectRef,
    },
    condition,
    finding::Finding,
    names,
    parse::parse,
    spare::{SpareSpec, SpareVM},
    upgrade::ClusterUpgrade,
    wording::{Text, text},
};
use refit_planner::{
    cluster::{
        Floor,
        releases::{Located, Side},
    },
    findings::Code,
    write::{Action, batch},
};
use serde_json::{Value, json};

use super::workload::{edit_kubeadm, order_upgrade, patch_node, start_job};
use crate::{
    Error, Result,
    observe::{add_ons, kinds},
    runtime::{
        objects::{Kind, Objects, apply, patching, unless_gone},
        runner::Pass,
        workload::within,
    },
};

/// Applies the actions in order. A write that a retry alone will not get through ends the list and
/// becomes a finding.
pub async fn all(
    pass: &Pass,
    upgrade: &ClusterUpgrade,
    workload: Option<&Client>,
    actions: &[Action],
) -> Result<Option<Finding>> {
    for writes in actions.chunk_by(batch::go_together) {
        match send(pass, upgrade, workload, writes).await {
            Ok(None) => {}
            Err(Error::Kube(kube::Error::Api(status)))
                if matches!(status.code, 400 | 403 | 422) =>
            {
                let remedy = text!("Correct what the message names. Refit tries again by itself.");
                return Ok(Some(Code::WriteRefused.blocker(
                    &upgrade.spec.cluster_name,
                    Text::quote(Error::from(kube::Error::Api(status))),
                    remedy,
                )));
            }
            outcome => return outcome,
        }
    }
    Ok(None)
}

/// Makes one write. There are several actions only where all of them mark one Machine.
async fn send(
    pass: &Pass,
    upgrade: &ClusterUpgrade,
    workload: Option<&Client>,
    together: &[Action],
) -> Result<Option<Finding>> {
    let objects = &pass.objects;
    let workload = || {
        workload.ok_or_else(|| {
            Error::waiting("WorkloadUnreachable", "the cluster has stopped answering")
        })
    };
    match &together[0] {
        Action::CreateTemplate { reference, object } => {
            return create_template(pass, reference, object).await;
        }
        Action::ProveHold { machine } => return prove_hold(pass, machine).await,
        Action::DeleteTemplate(reference) => {
            api_of(pass, reference)
                .await?
                .0
                .delete_opt(&reference.name, &DeleteParams::default())
                .await?;
            let message = format!(
                "deleted {} {}, which nothing refers to",
                reference.kind, reference.name
            );
            pass.event(upgrade, EventType::Normal, "TemplateDeleted", &message)
                .await;
        }
        Action::SetGate {
            machine,
            open,
            reason,
            message,
        } => {
            let verdict =
                condition::transition(&[], names::NODE_CHECKED, *open, reason, message, pass.now);
            objects
                .apply_status::<Machine>(machine, json!({"conditions": [verdict]}))
                .await?;
        }
        Action::ResetGate { machine } => {
            objects
                .apply_status::<Machine>(machine, json!({"conditions": []}))
                .await?
        }
        Action::Restate {
            machine,
            infrastructure,
            revision,
        } => {
            let mut patch = json!({"metadata": {"annotations": {names::capi::CLONED_FROM: revision.machine_template}}});
            if !revision.image.is_empty() {
                patch["spec"] = json!({"template": revision.image});
            }
            api_of(pass, infrastructure)
                .await?
                .0
                .patch(&infrastructure.name, &patching(), &Patch::Merge(patch))
                .await?;
            objects
                .merge::<Machine>(machine, json!({"spec": {"version": revision.version}}))
                .await?;
        }
        Action::Hold { machine, .. } | Action::Annotate { machine, .. } => {
            let annotations = batch::on_machine(together, &upgrade.name_any());
            annotate::<Machine>(pass, machine, annotations.into()).await?;
        }
        Action::Bound {
            set,
            floor,
            ceiling,
        } => {
            let floor = floor.map(|floor| match floor {
                Floor::Desired => names::DESIRED.into(),
                Floor::Machines(count) => count.to_string(),
            });
            let ceiling = ceiling.map(|count| count.to_string());
            let annotations =
                json!({names::FLOOR_ANNOTATION: floor, names::CEILING_ANNOTATION: ceiling});
            annotate::<MachineSet>(pass, set, annotations).await?;
        }
        Action::EditKubeadm(edit) => within(edit_kubeadm(workload()?, edit)).await?,
        Action::PatchConfig { config, patch } => {
            unless_gone(objects.merge::<KubeadmConfig>(config, patch.clone()).await)?
        }
        action @ (Action::Record(_) | Action::FenceCluster(_)) => {
            let annotations = json!(batch::on_cluster(action));
            annotate::<Cluster>(pass, &upgrade.spec.cluster_name, annotations).await?;
        }
        Action::Log { book, events } => {
            let (cluster, text) = (&upgrade.spec.cluster_name, json!(book).to_string());
            annotate::<Cluster>(pass, cluster, json!({names::LOGBOOK_ANNOTATION: text})).await?;
            for (reason, message) in events {
                pass.event(upgrade, EventType::Normal, reason, message)
                    .await;
            }
        }
        // It runs beside the passes, once these writes have been made.
        Action::BackUp(_) => {}
        Action::PatchRelease { object, patch } => {
            let client = match object.side {
                Side::Management => &objects.client,
                Side::Workload => workload()?,
            };
            within(patch_release(client, object, patch)).await?;
        }
        Action::EndGivenUp => {
            // The manager's own writes have changed the resourceVersion since it was read.
            let stored = objects
                .api::<ClusterUpgrade>()
                .get_metadata(&upgrade.name_any())
                .await?;
            if stored.metadata.generation == upgrade.metadata.generation {
                let metadata = json!({"resourceVersion": stored.resource_version()});
                let patch = json!({"metadata": metadata, "spec": {"givenUp": null}});
                objects
                    .merge::<ClusterUpgrade>(&upgrade.name_any(), patch)
                    .await?;
            }
        }
        Action::PatchBootstrap { template, patch } => {
            objects
                .merge::<KubeadmConfigTemplate>(template, patch.clone())
                .await?;
        }
        Action::MarkNode { node, key, value } => {
            patch_node(
                workload()?,
                node,
                json!({"metadata": {"annotations": {*key: value}}}),
            )
            .await?;
        }
        Action::OrderUpgrade { node, order } => {
            return within(order_upgrade(workload()?, node, order.as_ref())).await;
        }
        Action::TaintNode {
            node,
            resource_version,
            taints,
        } => {
            let patch = json!({"metadata": {"resourceVersion": resource_version}, "spec": {"taints": taints}});
            patch_node(workload()?, node, patch).await?;
        }
        Action::StartJob { object, job } => {
            return within(start_job(workload()?, object, job)).await;
        }
        Action::DeleteMachine { machine } => {
            objects
                .api::<Machine>()
                .delete_opt(machine, &DeleteParams::default())
                .await?;
            let message = format!(
                "deleted Machine {machine}, whose template was given up before it passed its check"
            );
            pass.event(upgrade, EventType::Normal, "MachineRejected", &message)
                .await;
        }
        Action::PatchPool {
            reference,
            resource_version,
            spec,
        } => {
            let patch = json!({"metadata": {"resourceVersion": resource_version}, "spec": spec});
            api_of(pass, reference)
                .await?
                .0
                .patch(&reference.name, &patching(), &Patch::Merge(patch))
                .await?;
        }
        Action::PatchTopology { patch, events } => {
            return patch_topology(pass, upgrade, patch, events).await;
        }
        Action::ApplyClass(class) => apply(&objects.client, class).await?,
        Action::CreateSpare(spec) => create_spare(pass, spec).await?,
        Action::DeleteSpare {
            name,
            resource_version,
        } => {
            let unclaimed = Preconditions {
                resource_version: resource_version.clone(),
                uid: None,
            };
            objects
                .api::<SpareVM>()
                .delete_opt(name, &DeleteParams::default().preconditions(unclaimed))
                .await?;
        }
        Action::Patch(patch) => {
            // The kinds that Refit knows need no look at their CRD.
            let api = match &patch.object {
                object if object.is::<MachineDeployment>() => objects.api::<MachineDeployment>(),
                object if object.is::<MachinePool>() => objects.api::<MachinePool>(),
                object if object.is::<KubeadmControlPlane>() => {
                    objects.api::<KubeadmControlPlane>()
                }
                object => api_of(pass, object).await?.0,
            };
            api.patch(
                &patch.object.name,
                &patching(),
                &Patch::Merge(patch.to_json()),
            )
            .await?;
            if let Some((reason, message)) = &patch.event {
                pass.event(upgrade, EventType::Normal, reason, message)
                    .await;
            }
        }
    }
    Ok(None)
}

async fn patch_topology(
    pass: &Pass,
    upgrade: &ClusterUpgrade,
    patch: &Value,
    events: &[(&str, String)],
) -> Result<Option<Finding>> {
    let cluster = &upgrade.spec.cluster_name;
    match pass.objects.merge::<Cluster>(cluster, patch.clone()).await {
        // Cluster API's counters lag a moment behind the Machines, and its lifecycle hooks may take longer.
        Err(Error::Kube(kube::Error::Api(status)))
            if status.message.contains("version cannot be changed") =>
        {
            return Ok(Some(Code::WriteRefused.warning(
                cluster,
                Text::quote(&status.message),
                text!("Refit tries again by itself."),
            )));
        }
        outcome => drop(outcome?),
    }
    for (reason, message) in events {
        pass.event(upgrade, EventType::Normal, reason, message)
            .await;
    }
    Ok(None)
}

async fn patch_release(client: &Client, object: &Located, patch: &Value) -> Result<()> {
    let resource = add_ons::resource((&object.api_version, &object.kind));
    let api = Objects::new(client, &object.namespace).api_of(&resource);
    api.patch(&object.name, &patching(), &Patch::Merge(patch))
        .await?;
    Ok(())
}

async fn create_spare(pass: &Pass, spec: &SpareSpec) -> Result<()> {
    let cluster = pass
        .objects
        .api::<Cluster>()
        .get_metadata(&spec.cluster_name)
        .await?;
    // The name lives on as a machine's VM, so it must never come twice: generateName has too few letters.
    let stem: String = spec
        .group
        .chars()
        .filter(|c| c.is_ascii_alphanumeric() || *c == '-')
        .take(38)
        .collect();
    let name = format!(
        "{}-{:012x}",
        stem.to_lowercase().trim_matches('-'),
        fastrand::u64(..1 << 48)
    );
    let mut spare = SpareVM::new(&name, spec.clone());
    spare
        .labels_mut()
        .insert(names::capi::CLUSTER_NAME.into(), spec.cluster_name.clone());
    spare.labels_mut().extend(pass.context.shard_label());
    spare.metadata.owner_references = Some(
        cluster
            .owner_ref(&ApiResource::erase::<Cluster>(&()))
            .into_iter()
            .collect(),
    );
    let params = PostParams {
        field_manager: Some(names::MANAGER.into()),
        ..PostParams::default()
    };
    Ok(pass
        .objects
        .api::<SpareVM>()
        .create(&params, &parse(&json!(spare))?)
        .await
        .map(drop)?)
}

async fn annotate<K: Kind>(pass: &Pass, name: &str, annotations: Value) -> Result<()> {
    let patch = json!({"metadata": {"annotations": annotations}});
    unless_gone(pass.objects.merge::<K>(name, patch).await)
}

/// The API of the object's kind, and its `apiVersion`.
async fn api_of(pass: &Pass, reference: &ObjectRef) -> Result<(Api<DynamicObject>, String)> {
    let resource = kinds::resolve(&pass.objects, &reference.api_group, &reference.kind).await?;
    let resource = resource.ok_or_else(|| {
        Error::waiting(
            "KindMissing",
            format!("{} is not installed", reference.kind),
        )
    })?;
    Ok((pass.objects.api_of(&resource), resource.api_version))
}

async fn create_template(
    pass: &Pass,
    reference: &ObjectRef,
    object: &Value,
) -> Result<Option<Finding>> {
    let (api, api_version) = api_of(pass, reference).await?;
    let ObjectRef { kind, name, .. } = reference;
    if let Some(existing) = api.get_opt(name).await? {
        let intact = existing.metadata.deletion_timestamp.is_none()
            && contains(&existing.data["spec"], &object["spec"]);
        let message = text!(
            "{kind} {name} exists and is not the copy that Refit would make",
            kind,
            name
        );
        return Ok((!intact).then(|| {
            Code::WriteRefused.blocker(name, message, text!("Delete it. Refit then makes it anew."))
        }));
    }
    let mut object = object.clone();
    object["apiVersion"] = api_version.into();
    object["kind"] = kind.as_str().into();
    api.create(
        &PostParams {
            field_manager: Some(names::MANAGER.into()),
            ..PostParams::default()
        },
        &parse(&object)?,
    )
    .await?;
    Ok(None)
}

/// Whether `stored` is `wanted`, give or take fields that a webhook has defaulted.
fn contains(stored: &Value, wanted: &Value) -> bool {
    match (stored, wanted) {
        (_, Value::Object(fields)) => fields
            .iter()
            .all(|(key, value)| contains(&stored[key], value)),
        (Value::Array(stored), Value::Array(wanted)) => {
            stored.len() == wanted.len()
                && stored
                    .iter()
                    .zip(wanted)
                    .all(|(stored, wanted)| contains(stored, wanted))
        }
        _ => stored == wanted,
    }
}

async fn prove_hold(pass: &Pass, machine: &str) -> Result<Option<Finding>> {
    match pass.objects.api::<Machine>().delete(machine, &DeleteParams::default().dry_run()).await {
        Err(kube::Error::Api(status)) if status.message.contains(names::HOLD_POLICY) => Ok(None),
        Err(error) => Err(error.into()),
        Ok(_) => Ok(Some(Code::HoldUnavailable.blocker(
            names::HOLD_POLICY,
            text!("the API server would delete the held Machine {machine}, so a wrong image could cost old nodes", machine),
            text!("Run `refit crds --with-policies | kubectl apply --server-side -f -`, and remove any delete-machine annotation.")))),
    }
}
