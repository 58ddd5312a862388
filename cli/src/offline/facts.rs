//! What the checks can learn from files.

use anyhow::{Context, Result};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use refit_crds::{
    capi::{ObjectRef, group_of},
    manifests::Manifest,
    node::NodeConfigItem,
    parse::parse_own,
};
use refit_planner::{
    checks::preflight::{
        Facts, Reading,
        addresses::{self, AddressPool},
        apis::{Use, Writer},
        budgets,
        cluster_api::Installed,
        config::Config,
    },
    cluster::Snapshot,
};

use super::{objects::Found, repository::Repository};

pub fn of(repository: &Repository, found: &Found, snapshot: &Snapshot) -> Result<Facts> {
    let embedded: Vec<_> = repository
        .manifests
        .iter()
        .flat_map(Manifest::embedded)
        .collect();
    let manifests = repository.manifests.iter().chain(&embedded);
    let all: Vec<_> = manifests.clone().map(|manifest| &manifest.object).collect();
    let mut suspects = Vec::new();
    for manifest in manifests
        .clone()
        .filter(|it| it.is::<PodDisruptionBudget>())
    {
        // The fields that matter are the same in v1beta1.
        let mut object = manifest.object.clone();
        object["apiVersion"] = "policy/v1".into();
        let budget = parse_own(&object).with_context(|| manifest.source.clone())?;
        suspects.extend(budgets::of_manifests(budget, &all));
    }
    let used = |it: &Manifest| Use::of_manifest(&it.object, Writer::File(it.source.clone()));
    let items = manifests.clone().filter(|it| it.is::<NodeConfigItem>());
    Ok(Facts {
        kubeadm: configs(found, snapshot)?,
        node_configs: Reading::unasked(items.map(|item| Config::of_item(&item.object)).collect()),
        objects: Reading::unasked(manifests.filter_map(used).collect()),
        budgets: Reading::unasked(suspects),
        address_pools: Reading::unasked(address_pools(repository, found, snapshot)?),
        cluster_api: Reading::unasked(all.into_iter().filter_map(Installed::of).collect()),
        ..Facts::default()
    })
}

fn configs(found: &Found, snapshot: &Snapshot) -> Result<Reading<Config>> {
    let control_plane = found.get(&snapshot.control_plane.object)?;
    let mut configs = Vec::from_iter(control_plane.iter().map(Config::of_control_plane));
    for group in &snapshot.workers {
        let template = group
            .bootstrap
            .as_ref()
            .map(|it| found.get(it))
            .transpose()?;
        configs.extend(
            template
                .flatten()
                .map(|it| Config::of_bootstrap(&it, &group.name)),
        );
    }
    Ok(Reading {
        asked: configs.len() == snapshot.groups().count(),
        ..Reading::unasked(configs)
    })
}

fn address_pools(
    repository: &Repository,
    found: &Found,
    snapshot: &Snapshot,
) -> Result<Vec<AddressPool>> {
    let mut pools = Vec::new();
    for (kind, name) in addresses::in_use(snapshot) {
        let reference = ObjectRef {
            api_group: group_of(addresses::API_VERSION).into(),
            kind,
            name,
        };
        let pool = match reference.kind == addresses::GLOBAL {
            true => repository
                .find(&repository.namespace, &reference)?
                .map(|it| it.object.clone()),
            false => found.get(&reference)?,
        };
        pools.extend(pool.map(|it| AddressPool::of(&it, false)));
    }
    Ok(pools)
}
