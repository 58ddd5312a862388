//! Reads a cluster's spares.

use kube::api::ListParams;
use refit_crds::{names, parse::parse_own, spare::SpareVM};

use crate::{Result, runtime::objects::Objects};

pub async fn of_cluster(objects: &Objects, cluster: &str) -> Result<Vec<SpareVM>> {
    let params = ListParams::default().labels(&format!("{}={cluster}", names::capi::CLUSTER_NAME));
    Ok(objects
        .list_raw::<SpareVM>(&params)
        .await?
        .iter()
        .flat_map(parse_own)
        .collect())
}
