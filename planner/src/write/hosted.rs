//! A hosted or managed control plane. Its provider upgrades it, and there is no node to hold.

use refit_crds::roll::Roll;

use super::{action::Action, backend::Backend};
use crate::{
    cluster::{Group, Input},
    roll::Grip,
};

pub struct Hosted;

impl Backend for Hosted {
    fn guard(&self, _: Input, _: &Group) -> Vec<Action> {
        Vec::new()
    }

    fn place_hold(&self, _: &Group) -> Vec<Action> {
        Vec::new()
    }

    fn hold(&self, _: Input, _: &Group, _: &Roll, _: Grip) -> Vec<Action> {
        Vec::new()
    }
}
