//! Looks for what canaries' gates need.

use std::collections::BTreeSet;

use kube::Client;
use refit_planner::{
    checks::preflight::{Reading, gates::needed},
    cluster::GateObject,
};

use crate::observe::pages::Gap;
use crate::observe::{inside::gate_api, sources::Sources};

pub fn are_any(sources: &Sources) -> bool {
    needed(&sources.upgrade.spec).next().is_some()
}

pub async fn missing(
    client: &Client,
    sources: &Sources<'_>,
    reading: &mut Reading<GateObject>,
) -> Result<(), Gap> {
    let objects: BTreeSet<_> = needed(&sources.upgrade.spec).collect();
    for object in objects {
        if gate_api(client, &object)
            .get_metadata_opt(&object.name)
            .await?
            .is_none()
        {
            reading.found.push(object);
        }
    }
    Ok(())
}
