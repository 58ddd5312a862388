//! Puts back the object of a group whose step in a topology has been taken back.
//!
//! Cluster API leaves a group alone while its version differs from the topology's. It would also
//! make a new machine template for the former image, and then replace the old Machines for its name.
//! So the group gets its former version, and a machine template under the former name, which the
//! topology then finds in order.

use refit_crds::roll::Revision;
use serde_json::json;

use super::{action::Action, patch::GroupPatch};
use crate::{
    cluster::{Group, Snapshot, topology::Topology},
    image::Image,
};

/// `topology` is as it will be once this pass has patched it.
pub fn of_groups(snapshot: &Snapshot, topology: &Topology) -> Vec<Action> {
    let writes = snapshot
        .groups()
        .filter_map(|group| of_group(snapshot, topology, group));
    writes.flatten().collect()
}

fn of_group(snapshot: &Snapshot, topology: &Topology, group: &Group) -> Option<[Action; 2]> {
    let roll = topology.records.get(&group.name)?.roll.as_ref()?;
    let (former, actual) = (topology.former(group)?, topology.actual.get(&group.name)?);
    let has_former_image = actual.image.as_deref().unwrap_or_default() == former.image;
    let is_put_back = actual.version == roll.to.version && has_former_image;
    if !roll.held || roll.given_up.is_none() || roll.adopted || is_put_back {
        return None;
    }
    let image = Image::named(&former.image, snapshot.provider.as_ref().ok());
    let present = snapshot.templates.get(&actual.template)?;
    let spec = match has_former_image {
        true => present["spec"].clone(),
        false => snapshot.field(&actual.template)?.rotate(image).ok()?.spec,
    };
    let present = &present["metadata"];
    let metadata = json!({
        "name": former.machine_template,
        "labels": present["labels"],
        "annotations": present["annotations"],
        "ownerReferences": present["ownerReferences"],
    });
    let template = Action::CreateTemplate {
        reference: actual.template.sibling(&former.machine_template),
        object: json!({"metadata": metadata, "spec": spec}),
    };
    let mut patch = GroupPatch::recording(group, None, group.has_gate());
    patch.revision = Some(Revision {
        machine_template: former.machine_template.clone(),
        ..roll.to.clone()
    });
    Some([template, patch.into()])
}
