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

use super::{
    class::{Class, Member, OwnCopy, Section, Variable, Way, class_of},
    group::{Group, GroupKind},
    observed::Observed,
};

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
    /// As that machine template spells it, if it names one.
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
    /// The Cluster's name, namespace, uid and resourceVersion.
    pub(crate) cluster: Value,
    /// Whether a GitOps tool applies the Cluster.
    pub(crate) is_in_git: bool,
    pub(crate) spec: Value,
    pub(crate) version: Version,
    /// The ClusterUpgrade's `imageVariable`.
    pub(crate) variable: Option<String>,
    pub class: Observed<Class>,
    /// By group.
    pub(crate) ways: BTreeMap<String, Way>,
    /// Present where a group's image is fixed in the class.
    pub(crate) copy: Option<OwnCopy>,
    pub(crate) records: BTreeMap<String, Record>,
    pub(crate) actual: BTreeMap<String, Actual>,
    /// Whether Refit has told Cluster API's webhook to allow a lower version.
    pub(crate) skips_version_check: bool,
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn section(group: &Group) -> Section {
    match group.kind {
        GroupKind::ControlPlane | GroupKind::Hosted => Section::ControlPlane,
        GroupKind::Deployment => Section::Deployments,
        GroupKind::Pool => Section::Pools,
    }
}

impl Topology {
    /// The namespace, if it is stated, and the name of the class.
    pub fn class_reference(&self) -> (Option<&str>, &str) {
        class_of(&self.spec)
    }

    fn index(&self, group: &Group) -> Option<usize> {
        let mut entries = section(group).entries(&self.spec).iter();
        entries.position(|entry| entry["name"] == group.name)
    }

    /// The group's part of the topology, as a JSON pointer. A group beside the topology has none.
    pub(crate) fn place(&self, group: &Group) -> Option<String> {
        let section = section(group).pointer();
        match group.role {
            Role::ControlPlane => Some(section),
            Role::Worker => Some(format!("{section}/{}", self.index(group)?)),
        }
    }

    pub(crate) fn member(&self, group: &Group) -> Option<Member<'_>> {
        Some(Member {
            cluster: &self.cluster,
            topology: &self.spec,
            section: section(group),
            entry: self.entry(group)?,
        })
    }

    pub(crate) fn way(&self, group: &Group) -> Option<&Way> {
        self.ways.get(&group.name)
    }

    /// Where Refit states the group's image.
    pub(crate) fn variable_of(&self, group: &Group) -> Option<Variable> {
        self.way(group)?.lever.variable()
    }

    /// The whole value that a variable has for the group.
    pub(crate) fn value_for(&self, group: &Group, variable: &Variable) -> Option<&Value> {
        let own = variable.among(&self.entry(group)?["variables"]["overrides"]);
        own.or_else(|| variable.among(&self.spec["variables"]))
    }

    pub(crate) fn stated_image(&self, group: &Group) -> Option<&str> {
        let variable = self.variable_of(group)?;
        variable.image_in(self.value_for(group, &variable)?)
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
            || section(group).entries(&self.spec)[..=index]
                .iter()
                .any(holds_sequence)
    }
}
