//! What the checks need of the management cluster itself: Cluster API's version, and address pools.

use k8s_openapi::api::apps::v1::Deployment;
use kube::api::ListParams;
use refit_planner::checks::preflight::{
    Reading,
    addresses::{self, AddressPool},
    apis::resource,
    cluster_api::{CORE, Installed, KUBEADM, PROVIDER_LABEL},
};
use serde_json::json;

use crate::observe::pages::Gap;
use crate::{observe::sources::Sources, runtime::objects::Objects};

/// What runs counts first, and then what clusterctl has noted. A tenant may read neither, and is told so.
pub async fn cluster_api(
    sources: &Sources<'_>,
    reading: &mut Reading<Installed>,
) -> Result<(), Gap> {
    let everywhere = Objects::new(&sources.objects.client, "");
    let managers = ListParams::default().labels(&format!("{PROVIDER_LABEL} in ({CORE},{KUBEADM})"));
    let running = everywhere.list_raw::<Deployment>(&managers).await;
    reading
        .found
        .extend(running.iter().flatten().filter_map(Installed::of));
    if reading.found.is_empty() {
        let inventory = everywhere.api_of(&resource(
            "clusterctl.cluster.x-k8s.io/v1alpha3",
            "Provider",
        ));
        let noted = inventory.list(&ListParams::default()).await?;
        reading
            .found
            .extend(noted.iter().filter_map(|it| Installed::of(&json!(it))));
    }
    Ok(())
}

pub async fn address_pools(
    sources: &Sources<'_>,
    reading: &mut Reading<AddressPool>,
) -> Result<(), Gap> {
    for (kind, name) in addresses::in_use(sources.snapshot) {
        let namespace = if kind == addresses::GLOBAL {
            ""
        } else {
            &sources.objects.namespace
        };
        let pools = Objects::new(&sources.objects.client, namespace)
            .api_of(&resource(addresses::API_VERSION, &kind));
        match pools.get_opt(&name).await? {
            Some(pool) => reading.found.push(AddressPool::of(&json!(pool), true)),
            None => reading.gaps.push(format!("there is no {kind} {name}")),
        }
    }
    Ok(())
}
