//! What differs between the kinds of group. A new kind implements this, and has a reader in
//! `cluster/read`.

use refit_crds::{roll::Roll, version::Version};
use serde_json::Value;

use super::{action::Action, copy, patch::GroupPatch};
use crate::{
    cluster::{Group, Input},
    roll::Grip,
};

pub trait Backend {
    /// Whether its Machines pass through Refit's readiness gate.
    fn has_gate(&self) -> bool {
        false
    }

    /// Gives the group a machine template with this spec: its name, and the write.
    fn provide_template(
        &self,
        input: Input,
        group: &Group,
        version: &Version,
        spec: Value,
    ) -> (String, Action) {
        copy::create(input, group, version, spec)
    }

    /// What keeps the nodes between rolls, from a rollout that someone else starts.
    fn guard(&self, input: Input, group: &Group) -> Vec<Action>;

    /// What must be there before the patch. `group` is as it will be after it.
    fn place_hold(&self, group: &Group) -> Vec<Action>;

    /// Keeps the hold of a running roll in step with its Machines.
    fn hold(&self, input: Input, group: &Group, roll: &Roll, grip: Grip) -> Vec<Action>;

    /// Adds to a patch the settings that Refit needs while no new node is proven.
    fn borrow(&self, _group: &Group, _patch: &mut GroupPatch) {}

    /// Adds to a patch what gives those back. With `is_over`, also those that last a whole roll.
    fn give_back(&self, _group: &Group, _patch: &mut GroupPatch, _is_over: bool) {}
}
