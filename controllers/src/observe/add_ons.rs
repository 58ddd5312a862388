//! Reads what installs a cluster's add-ons, and the workloads that come of it.

use kube::{
    Client, Resource,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
};
use refit_crds::{names, upgrade::ClusterUpgrade};
use refit_planner::{
    checks::preflight::{Reading, add_ons::Sighting},
    cluster::{
        APP_KINDS, App, Observed, Snapshot,
        releases::{
            self, CHART_PROXY, FLUX_SOURCES, HELM_RELEASE, RELEASE_PROXY, Release, Releases, Side,
        },
        topology::list,
    },
    rules::add_ons::Catalog,
};
use serde_json::{Value, json};

use super::pages::{Gap, Pages, within_limit};
use crate::runtime::objects::Objects;

/// Of whole workloads, in memory at once.
const PAGE: u32 = 100;

pub fn resource((api_version, kind): (&str, &str)) -> ApiResource {
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

/// Adds what the add-ons' moves need, if there are any to move.
pub async fn observe(
    objects: &Objects,
    workload: Result<&Client, &str>,
    upgrade: &ClusterUpgrade,
    snapshot: &mut Snapshot,
) {
    if upgrade.add_ons().is_empty() {
        return;
    }
    snapshot.releases = installers(objects, workload, &upgrade.spec.cluster_name).await;
    // They are read after the releases, or they could be those from before a release that is ready.
    if let (Ok(client), Observed::Read(inside)) = (workload, &mut snapshot.workload)
        && snapshot.logbook.open_move().is_some()
    {
        let mut apps = Vec::new();
        let of_helm = ListParams::default().labels("app.kubernetes.io/managed-by=Helm");
        let keep = |kind: &str, object: &Value| apps.push(App::of(kind, object));
        let outcome = within_limit(each_app(client, of_helm, keep)).await;
        inside.helm_apps = outcome.ok().map(|()| apps);
    }
}

/// The cluster's HelmReleases, on either side, and its HelmChartProxies.
pub async fn installers(
    objects: &Objects,
    workload: Result<&Client, &str>,
    cluster: &str,
) -> Releases {
    let [mut beside, mut proxied, mut inside] = Default::default();
    let of_workload = async {
        let all = Objects::new(workload.map_err(|cause| Gap(cause.into()))?, "");
        helm_releases(&all, Side::Workload, None, &mut inside).await
    };
    let outcomes = futures::join!(
        within_limit(helm_releases(
            objects,
            Side::Management,
            Some(cluster),
            &mut beside
        )),
        within_limit(proxies(objects, cluster, &mut proxied)),
        within_limit(of_workload),
    );
    Releases {
        found: [beside, proxied, inside].concat(),
        gap: outcomes
            .0
            .and(outcomes.1)
            .and(outcomes.2)
            .err()
            .map(|gap| gap.0),
    }
}

/// Empty if the kind is not installed.
async fn all(objects: &Objects, kind: (&str, &str), params: ListParams) -> Result<Vec<Value>, Gap> {
    let namespace = Some(objects.namespace.as_str()).filter(|it| !it.is_empty());
    let path = DynamicObject::url_path(&resource(kind), namespace);
    let (mut pages, mut found) = (Pages::new(&objects.client, path, params), Vec::new());
    while let Some(page) = pages.next().await? {
        found.extend(page);
    }
    Ok(found)
}

async fn helm_releases(
    objects: &Objects,
    side: Side,
    target: Option<&str>,
    found: &mut Vec<Release>,
) -> Result<(), Gap> {
    let peers = all(objects, HELM_RELEASE, ListParams::default()).await?;
    for object in peers.iter().filter(|it| releases::target_of(it) == target) {
        // In the management cluster, another namespace is another tenant's.
        let is_in_reach = |[_, namespace, _]: &[&str; 3]| {
            side == Side::Workload || *namespace == objects.namespace
        };
        let mut source = None;
        if let Some([kind, namespace, name]) = releases::source_of(object).filter(is_in_reach) {
            let api =
                Objects::new(&objects.client, namespace).api_of(&resource((FLUX_SOURCES, kind)));
            source = api.get_opt(name).await?.map(|it| json!(it));
        }
        found.push(Release::of_flux(side, object, source.as_ref(), &peers));
    }
    Ok(())
}

async fn proxies(objects: &Objects, cluster: &str, found: &mut Vec<Release>) -> Result<(), Gap> {
    let proxies = all(objects, CHART_PROXY, ListParams::default()).await?;
    if proxies.is_empty() {
        return Ok(());
    }
    let in_cluster =
        ListParams::default().labels(&format!("{}={cluster}", names::capi::CLUSTER_NAME));
    let made = all(objects, RELEASE_PROXY, in_cluster).await?;
    for proxy in &proxies {
        let served = list(&proxy["status"]["matchingClusters"]);
        if served.iter().any(|it| it["name"] == cluster) {
            found.push(Release::of_proxy(proxy, served.len() - 1, &made));
        }
    }
    Ok(())
}

/// The known images of the cluster's workloads.
pub async fn sightings(
    client: &Client,
    snapshot: &Snapshot,
    reading: &mut Reading<Sighting>,
) -> Result<(), Gap> {
    let catalog = Catalog::of(snapshot.provider.as_ref().ok());
    let keep = |kind: &str, object: &Value| {
        reading
            .found
            .extend(Sighting::all_in(&catalog, kind, object))
    };
    each_app(client, ListParams::default(), keep).await
}

async fn each_app(
    client: &Client,
    params: ListParams,
    mut visit: impl FnMut(&str, &Value),
) -> Result<(), Gap> {
    for kind in APP_KINDS {
        let path = DynamicObject::url_path(&resource(("apps/v1", kind)), None);
        let mut pages = Pages::new(client, path, params.clone().limit(PAGE));
        while let Some(page) = pages.next::<Value>().await? {
            page.iter().for_each(|object| visit(kind, object));
        }
    }
    Ok(())
}
