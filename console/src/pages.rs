//! One module per page, each with its template of the same name.

mod approvals;
pub mod cluster;
pub mod editor;
pub mod fleet;
mod grid;
pub mod group;
mod images;
pub mod items;
pub mod nodes;
pub mod plan;
mod proposal;
pub mod providers;
pub mod record;
mod unchecked;

use kube::api::ListParams;
use refit_controllers::runtime::objects::{Kind, Objects};
use refit_crds::{
    condition::{self, Condition, READY},
    parse::parse_own,
};

use crate::{problem::Result, words::say};

/// A malformed object hides no other.
async fn readable<K: Kind>(objects: Objects) -> Result<Vec<K>, refit_controllers::Error> {
    let listed = objects.list_raw::<K>(&ListParams::default()).await?;
    let parsed = listed
        .iter()
        .map(|object| parse_own(object).inspect_err(|error| tracing::warn!(%error, "not shown")));
    Ok(parsed.flatten().collect())
}

fn summary(conditions: &[Condition]) -> String {
    condition::find(conditions, READY)
        .map_or(say("Not reported yet."), |ready| &ready.message)
        .into()
}
