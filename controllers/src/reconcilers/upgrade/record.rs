//! Keeps the change record on the Cluster.

use kube::{
    ResourceExt,
    api::{DynamicObject, PartialObjectMeta, Patch},
};
use refit_crds::{capi::Cluster, names, record::Record, upgrade::ClusterUpgrade};
use refit_planner::{
    cluster::Snapshot,
    record::update,
    write::{
        Action,
        batch::{self, Annotations},
    },
};
use serde_json::json;

use crate::{
    Error, Result,
    observe::stored_record,
    runtime::{
        objects::{patching, unless_gone},
        runner::Pass,
    },
};

/// Call it before the plan's writes, which may overwrite a roll that the record lacks. Those of `actions` that can
/// share the record's write are made with it, and taken off the list.
pub async fn keep(
    pass: &Pass,
    upgrade: &ClusterUpgrade,
    cluster: &PartialObjectMeta<DynamicObject>,
    snapshot: &Snapshot,
    actions: &mut Vec<Action>,
) -> Result<Record> {
    let stored = stored_record(&cluster.metadata, Some(upgrade));
    if snapshot.paused {
        return Ok(stored);
    }
    let groups = snapshot.groups();
    let rolls: Vec<_> = groups
        .map(|it| (it.name.as_str(), it.roll.as_ref()))
        .collect();
    let mut record = update(&stored, upgrade, Some(&rolls), true, pass.now);
    let names_someone = record.signatures != stored.signatures;
    if names_someone && !refuses_forgery(pass, upgrade).await? {
        record = update(&stored, upgrade, Some(&rolls), false, pass.now);
    }
    let text = json!(record).to_string();
    if cluster.annotations().get(names::RECORD_ANNOTATION) == Some(&text) {
        return Ok(record);
    }
    let mut annotations: Annotations = actions
        .iter()
        .filter_map(batch::on_cluster)
        .flatten()
        .collect();
    annotations.insert(names::RECORD_ANNOTATION.into(), text.into());
    let patch = json!({"metadata": {"annotations": annotations}});
    let written = pass
        .objects
        .merge::<Cluster>(&cluster.name_any(), patch)
        .await;
    match unless_gone(written) {
        // A Cluster that takes no write must not hold up its upgrade. The next pass tries again.
        Err(Error::Kube(kube::Error::Api(status))) if !status.is_conflict() => {
            tracing::warn!(
                code = status.code,
                "cannot store the change record on the Cluster"
            );
            return Ok(stored);
        }
        outcome => outcome?,
    }
    actions.retain(|action| batch::on_cluster(action).is_none());
    Ok(record)
}

/// Whether the admission policy is in force, by a dry run that signs for nobody.
async fn refuses_forgery(pass: &Pass, upgrade: &ClusterUpgrade) -> Result<bool> {
    let forgery = json!({"metadata": {"annotations": {names::WRITERS_ANNOTATION: "0 - * nobody"}}});
    let (api, name) = (pass.objects.api::<ClusterUpgrade>(), upgrade.name_any());
    match api
        .patch(&name, &patching().dry_run(), &Patch::Merge(forgery))
        .await
    {
        Ok(_) => Ok(false),
        Err(kube::Error::Api(status)) if status.code < 500 => {
            Ok(status.message.contains(names::WRITERS_POLICY))
        }
        Err(error) => Err(error.into()),
    }
}
