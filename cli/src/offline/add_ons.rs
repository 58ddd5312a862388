//! The add-ons that files show in one cluster.

use std::path::Path;

use k8s_openapi::{api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::core::{Selector, SelectorExt};
use refit_controllers::observe::chart_in;
use refit_crds::{
    capi::{Cluster, group_of},
    manifests::Manifest,
    parse::parse,
};
use refit_planner::{
    checks::preflight::add_ons::{Facts, Sighting},
    cluster::{
        APP_KINDS, Snapshot,
        releases::{self, CHART_PROXY, FLUX_SOURCES, HELM_RELEASE, Release, Side},
        topology::list,
    },
    rules::add_ons::Catalog,
};
use serde_json::Value;

use super::repository::Repository;

const RESOURCE_SET: (&str, &str) = ("addons.cluster.x-k8s.io/v1beta2", "ClusterResourceSet");

struct Search<'a> {
    all: &'a [Manifest],
    cluster: &'a Manifest,
    clusters: Vec<&'a Manifest>,
}

pub fn of(repository: &Repository, cluster: &Manifest, snapshot: &Snapshot) -> Facts {
    let all = &repository.manifests;
    let clusters = all.iter().filter(|it| it.is::<Cluster>()).collect();
    let search = Search {
        all,
        cluster,
        clusters,
    };
    let catalog = Catalog::of(snapshot.provider.as_ref().ok());
    let holders = all
        .iter()
        .filter(|it| it.is_a("", "ConfigMap") || it.is_a("", "Secret"));
    let embedded = holders
        .filter(|it| search.is_applied(it))
        .flat_map(Manifest::embedded);
    let embedded: Vec<_> = embedded.collect();
    let may_matter =
        |it: &&Manifest| is_workload(it) || is_deployed_release(it) || is(it, HELM_RELEASE);
    let near = all
        .iter()
        .filter(may_matter)
        .filter(|it| search.is_near(it));

    let mut facts = Facts::default();
    for manifest in near.chain(&embedded) {
        let object = &manifest.object;
        if is_workload(manifest) {
            facts
                .images
                .found
                .extend(Sighting::all_in(&catalog, manifest.text("/kind"), object));
        } else if is_deployed_release(manifest) {
            let secret = parse::<Secret>(object).map_err(|_| "is no valid Secret");
            match secret.and_then(|secret| chart_in(&secret)) {
                Ok(chart) => facts.charts.found.push(chart),
                Err(problem) => {
                    facts.charts.asked = true;
                    facts.charts.gaps.push(format!(
                        "{}: {} {problem}",
                        manifest.source,
                        manifest.name()
                    ));
                }
            }
        } else if is(manifest, HELM_RELEASE) && releases::target_of(object).is_none() {
            facts
                .releases
                .push(search.helm_release(Side::Workload, object));
        }
    }
    for manifest in all
        .iter()
        .filter(|it| it.namespace() == cluster.namespace())
    {
        let object = &manifest.object;
        if is(manifest, HELM_RELEASE) && releases::target_of(object) == Some(cluster.name()) {
            facts
                .releases
                .push(search.helm_release(Side::Management, object));
        } else if is(manifest, CHART_PROXY) && selects(manifest, cluster) {
            let served = search.clusters.iter().filter(|it| selects(manifest, it));
            let others = served.filter(|it| it.name() != cluster.name());
            facts
                .releases
                .push(Release::of_proxy(object, others.count(), &[]));
        }
    }
    facts
}

fn is(manifest: &Manifest, (api_version, kind): (&str, &str)) -> bool {
    manifest.is_a(group_of(api_version), kind)
}

fn is_workload(manifest: &Manifest) -> bool {
    manifest.is_a("", "Pod") || APP_KINDS.iter().any(|kind| manifest.is_a("apps", kind))
}

fn is_deployed_release(manifest: &Manifest) -> bool {
    manifest.text("/type") == "helm.sh/release.v1"
        && manifest.text("/metadata/labels/status") == "deployed"
}

/// Whether the `clusterSelector` of a HelmChartProxy or a ClusterResourceSet picks the Cluster.
fn selects(manifest: &Manifest, cluster: &Manifest) -> bool {
    let selector = parse::<LabelSelector>(&manifest.object["spec"]["clusterSelector"]).ok();
    let selector = selector.and_then(|it| Selector::try_from(it).ok());
    let labels = parse(&cluster.object["metadata"]["labels"]).unwrap_or_default();
    manifest.namespace() == cluster.namespace() && selector.is_some_and(|it| it.matches(&labels))
}

impl Search<'_> {
    /// Nothing in a plain manifest says where it runs. It counts for the Clusters whose files are nearest to its own.
    fn is_near(&self, manifest: &Manifest) -> bool {
        let shared = |cluster: &Manifest| {
            let [one, other] = [manifest, cluster].map(|it| Path::new(&it.source).components());
            one.zip(other)
                .take_while(|(one, other)| one == other)
                .count()
        };
        let own = shared(self.cluster);
        self.clusters.iter().all(|other| shared(other) <= own)
    }

    /// Whether the manifests in a ConfigMap or a Secret reach the cluster.
    fn is_applied(&self, holder: &Manifest) -> bool {
        let names_it = |set: &&Manifest| {
            let is_it =
                |it: &Value| it["name"] == holder.name() && it["kind"] == holder.object["kind"];
            set.namespace() == holder.namespace()
                && list(&set.object["spec"]["resources"]).iter().any(is_it)
        };
        let sets = self.all.iter().filter(|it| is(it, RESOURCE_SET));
        let mut sets = sets.filter(names_it).peekable();
        match sets.peek() {
            Some(_) => sets.any(|set| selects(set, self.cluster)),
            None => self.is_near(holder),
        }
    }

    fn helm_release(&self, side: Side, object: &Value) -> Release {
        let Some(reference) = releases::source_of(object) else {
            return Release::of_flux(side, object, None, &[]);
        };
        let [kind, namespace, name] = reference;
        let mut all = self.all.iter();
        let source = all.find(|it| {
            it.identity() == [group_of(FLUX_SOURCES), kind, namespace, name] && self.is_near(it)
        });
        let peers = self.all.iter().filter(|it| is(it, HELM_RELEASE));
        let peers = peers.filter(|it| side == Side::Management || self.is_near(it));
        let peers: Vec<_> = peers.map(|it| it.object.clone()).collect();
        Release::of_flux(side, object, source.map(|it| &it.object), &peers)
    }
}
