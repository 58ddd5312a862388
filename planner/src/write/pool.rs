//! A MachinePool. Its provider replaces the nodes by itself, so Refit can only watch them.

use refit_crds::{roll::Roll, version::Version};
use serde_json::Value;

use super::{action::Action, backend::Backend};
use crate::{
    cluster::{Group, Input},
    roll::Grip,
};

pub struct Pool;

impl Backend for Pool {
    /// Its infrastructure is one object, which is edited.
    fn provide_template(
        &self,
        input: Input,
        group: &Group,
        _: &Version,
        spec: Value,
    ) -> (String, Action) {
        let reference = group.template.clone();
        let resource_version =
            input.snapshot.templates[&reference]["metadata"]["resourceVersion"].clone();
        (
            reference.name.clone(),
            Action::PatchPool {
                reference,
                resource_version,
                spec,
            },
        )
    }

    fn guard(&self, _: Input, _: &Group) -> Vec<Action> {
        Vec::new()
    }

    fn place_hold(&self, _: &Group) -> Vec<Action> {
        Vec::new()
    }

    fn hold(&self, _: Input, group: &Group, _: &Roll, _: Grip) -> Vec<Action> {
        let good = group
            .members()
            .filter(|machine| group.is_current(machine) && group.is_provable(machine));
        good.filter_map(super::marks::proof).collect()
    }
}
