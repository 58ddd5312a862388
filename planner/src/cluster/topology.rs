//! The topology of a cluster that is built from a ClusterClass, with what Refit keeps beside it.

use std::collections::BTreeMap;

use refit_crds::{
    capi::ObjectRef,
    names::{self, capi},
    roll::Roll,
    upgrade::Role,
    version::Version,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::group::Group;

/// What Refit keeps for one group, on the Cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub roll: Option<Roll>,
    /// The value that the roll gave the image variable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// What the group had before its roll.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub former: Option<Former>,
    /// The fields of the group's topology that Refit has overridden, as the user had them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub borrowed: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Former {
    /// The name that Cluster API gave it, by which the old Machines count as up to date.
    pub machine_template: String,
    /// As that machine template spells it.
    pub image: String,
}

/// What a group's own object says, whatever the topology does.
#[derive(Clone, Debug)]
pub struct Actual {
    pub version: Version,
    pub template: ObjectRef,
    pub image: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Topology {
    pub(crate) resource_version: Value,
    pub(crate) spec: Value,
    pub(crate) version: Version,
    /// The class's variable that names the image.
    pub(crate) variable: String,
    pub(crate) records: BTreeMap<String, Record>,
    pub(crate) actual: BTreeMap<String, Actual>,
    /// Whether Refit has told Cluster API's webhook to allow a lower version.
    pub(crate) skips_version_check: bool,
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl Topology {
    fn deployments(&self) -> &[Value] {
        list(&self.spec["workers"]["machineDeployments"])
    }

    fn index(&self, group: &Group) -> Option<usize> {
        let mut entries = self.deployments().iter();
        entries.position(|entry| group.role == Role::Worker && entry["name"] == group.name)
    }

    /// The group's part of the topology, as a JSON pointer. A group beside the topology has none.
    pub(crate) fn place(&self, group: &Group) -> Option<String> {
        match group.role {
            Role::ControlPlane => Some("/controlPlane".into()),
            Role::Worker => Some(format!(
                "/workers/machineDeployments/{}",
                self.index(group)?
            )),
        }
    }

    pub(crate) fn entry(&self, group: &Group) -> Option<&Value> {
        Some(
            self.spec
                .pointer(&self.place(group)?)
                .unwrap_or(&Value::Null),
        )
    }

    pub(crate) fn former(&self, group: &Group) -> Option<&Former> {
        self.records.get(&group.name)?.former.as_ref()
    }

    /// The value of the image variable in a list of variables.
    pub(crate) fn image_among(&self, variables: &Value) -> Option<String> {
        let found = list(variables)
            .iter()
            .find(|it| it["name"] == self.variable)?;
        found["value"].as_str().map(Into::into)
    }

    /// Who keeps the group from taking the topology's version.
    pub(crate) fn deferred_by(&self, group: &Group) -> Option<&str> {
        self.entry(group)?["metadata"]["annotations"][capi::DEFER_UPGRADE].as_str()
    }

    /// Whether the group would take another version as soon as Refit lets it.
    pub(crate) fn is_deferred_by_refit(&self, group: &Group) -> bool {
        group.version != self.version && self.deferred_by(group) == Some(names::MANAGER)
    }

    pub(crate) fn is_deferred_by_user(&self, group: &Group) -> bool {
        let Some(index) = self.index(group) else {
            return false;
        };
        let holds_sequence =
            |entry: &Value| entry["metadata"]["annotations"][capi::HOLD_SEQUENCE].is_string();
        self.deferred_by(group)
            .is_some_and(|by| by != names::MANAGER)
            || self.deployments()[..=index].iter().any(holds_sequence)
    }
}
