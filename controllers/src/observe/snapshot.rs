//! Reads a live cluster into the planner's snapshot.

use std::collections::{BTreeMap, BTreeSet};

use kube::{ResourceExt, api::ListParams};
use refit_crds::{
    capi::{
        Cluster, KubeadmControlPlane, Machine, MachineDeployment, MachinePool, MachineSet,
        ObjectRef,
    },
    finding::Finding,
    names,
    parse::{parse, parse_own},
    provider::InfrastructureProvider,
    spare::SpareVM,
    upgrade::ClusterUpgrade,
};
use refit_planner::{
    access,
    cluster::{Observed, Rollout, Snapshot, Source, read},
    findings::malformed,
    ownership::is_unclaimed_in_git,
    privacy,
    write::unused_copies,
};
use serde_json::{Value, json};

use super::{class, hooks, kinds, spares};
use crate::{Result, runtime::objects::Objects};

/// The snapshot, or the finding that says why there is none.
pub async fn observe(
    objects: &Objects,
    upgrade: &ClusterUpgrade,
) -> Result<Result<Snapshot, Finding>> {
    let (provider, spares) = futures::try_join!(
        provider(objects, upgrade),
        spares::of_cluster(objects, &upgrade.spec.cluster_name)
    )?;
    observe_with(objects, upgrade, provider, spares).await
}

/// The same, from Cluster API's objects alone.
pub(super) async fn observe_with(
    objects: &Objects,
    upgrade: &ClusterUpgrade,
    provider: Result<InfrastructureProvider, Finding>,
    spares: Vec<SpareVM>,
) -> Result<Result<Snapshot, Finding>> {
    let name = &upgrade.spec.cluster_name;
    let in_cluster = ListParams::default().labels(&format!("{}={name}", names::capi::CLUSTER_NAME));
    let cluster = objects.get_raw::<Cluster>(name).await?;
    let (control_plane, deployments, pools) = futures::try_join!(
        control_plane(objects, cluster.as_ref()),
        objects.list_raw::<MachineDeployment>(&in_cluster),
        objects.list_raw::<MachinePool>(&in_cluster),
    )?;
    // In this order, every Machine's MachineSet and InfraMachine exist by the time they are listed.
    let machines = objects.list_raw::<Machine>(&in_cluster).await?;
    let sets = objects.list_raw::<MachineSet>(&in_cluster).await?;
    let found = read::Objects {
        source: Source::Live,
        spares,
        cluster,
        control_plane,
        deployments,
        pools,
        sets,
        machines,
    };
    let mut snapshot = match read::assemble(upgrade, provider, &found) {
        Ok(snapshot) => snapshot,
        Err(finding) => return Ok(Err(finding)),
    };
    let (origins, templates) = futures::try_join!(
        origins(objects, name, &found.machines),
        templates(objects, upgrade, &snapshot)
    )?;
    if let Some(topology) = &mut snapshot.topology {
        topology.class = class::observe(objects, name, topology).await?;
    }
    read::complete(upgrade, &mut snapshot, templates, origins);
    if upgrade.spec.is_in_place(snapshot.is_on_hosts()) {
        snapshot.hooks = Observed::Read(hooks::observe(&objects.client).await);
    }
    let mut templates = snapshot.templates.values();
    let may_be_unused = templates.any(|template| is_unclaimed_in_git(template, name));
    if may_be_unused || unused_copies(&snapshot).next().is_some() {
        snapshot
            .referenced
            .extend(references_in_namespace(objects).await?);
    }
    Ok(Ok(snapshot))
}

async fn control_plane(objects: &Objects, cluster: Option<&Value>) -> Result<Option<Value>> {
    let Some(reference) =
        cluster.and_then(|it| parse::<ObjectRef>(&it["spec"]["controlPlaneRef"]).ok())
    else {
        return Ok(None);
    };
    kinds::get(objects, &reference).await
}

async fn provider(
    objects: &Objects,
    upgrade: &ClusterUpgrade,
) -> Result<Result<InfrastructureProvider, Finding>> {
    let reference = &upgrade.spec.provider_ref;
    let home = Objects::new(&objects.client, reference.namespace_or(&objects.namespace));
    let mut provider: InfrastructureProvider = match home
        .get_raw::<InfrastructureProvider>(&reference.name)
        .await?
        .as_ref()
        .map(parse_own)
    {
        None => return Ok(Err(access::not_found(&home.namespace, &reference.name))),
        Some(Err(error)) => return Ok(Err(malformed(&error))),
        Some(Ok(provider)) => provider,
    };
    if let Some(status) = &mut provider.status
        && home.namespace != objects.namespace
        && privacy::has_aliases(status)
        && let Some(uid) = objects.namespace_uid().await?
    {
        privacy::reveal(status, &objects.namespace, &uid, &upgrade.spec.cluster_name);
    }
    Ok(access::check(
        &provider,
        &objects.namespace,
        &objects.labels_for(&provider).await?,
    )
    .map(|()| provider))
}

/// By control plane Machine, its machine template, which only its InfraMachine records.
async fn origins(
    objects: &Objects,
    cluster: &str,
    machines: &[Value],
) -> Result<BTreeMap<String, String>> {
    let mut machine_of = BTreeMap::<ObjectRef, String>::new();
    for machine in machines
        .iter()
        .filter(|machine| machine["metadata"]["labels"][names::capi::CONTROL_PLANE].is_string())
    {
        machine_of.insert(
            parse(&machine["spec"]["infrastructureRef"])?,
            parse(&machine["metadata"]["name"])?,
        );
    }
    let labels = format!(
        "{}={cluster},{}",
        names::capi::CLUSTER_NAME,
        names::capi::CONTROL_PLANE
    );
    let mut origins = BTreeMap::new();
    for kind in machine_of
        .keys()
        .map(|reference| reference.sibling(""))
        .collect::<BTreeSet<_>>()
    {
        let Some(resource) = kinds::resolve(objects, &kind.api_group, &kind.kind).await? else {
            continue;
        };
        let listed = objects
            .api_of(&resource)
            .list_metadata(&ListParams::default().labels(&labels))
            .await?;
        origins.extend(listed.iter().filter_map(|object| {
            let machine = machine_of.get(&kind.sibling(&object.name_any()))?;
            Some((
                machine.clone(),
                object.annotations().get(names::capi::CLONED_FROM)?.clone(),
            ))
        }));
    }
    Ok(origins)
}

async fn templates(
    objects: &Objects,
    upgrade: &ClusterUpgrade,
    snapshot: &Snapshot,
) -> Result<BTreeMap<ObjectRef, Value>> {
    let cluster = &upgrade.spec.cluster_name;
    let mut templates = BTreeMap::new();
    let mut wanted = BTreeMap::<ObjectRef, BTreeSet<String>>::new();
    for group in snapshot.groups().filter(|it| it.rollout != Rollout::Hosted) {
        let previous = group
            .running()
            .map(|roll| roll.from.machine_template.clone());
        let base = snapshot.base_of(&upgrade.spec, group).map(|base| base.name);
        wanted
            .entry(group.template.sibling(""))
            .or_default()
            .extend(
                [previous, base, Some(group.template.name.clone())]
                    .into_iter()
                    .flatten(),
            );
    }
    // Once Refit owns a group's reference, Git can add a machine template that nothing takes up.
    let overrides_git = snapshot
        .groups()
        .any(|group| group.is_in_git && !group.fence.replaced.is_empty());
    let copies = ListParams::default().labels(&format!(
        "{}={cluster},{}",
        names::capi::CLUSTER_NAME,
        names::COPY_LABEL
    ));
    for (kind, mut template_names) in wanted {
        let Some(resource) = kinds::resolve(objects, &kind.api_group, &kind.kind).await? else {
            continue;
        };
        let api = objects.api_of(&resource);
        let mut found = api.list(&copies).await?.items;
        if overrides_git {
            let all = api.list(&ListParams::default()).await?.into_iter();
            found.extend(all.filter(|object| is_unclaimed_in_git(&json!(object), cluster)));
        }
        template_names.retain(|name| found.iter().all(|copy| copy.name_any() != *name));
        for name in template_names {
            found.extend(api.get_opt(&name).await?);
        }
        templates.extend(
            found
                .iter()
                .map(|object| (kind.sibling(&object.name_any()), json!(object))),
        );
    }
    Ok(templates)
}

/// Another cluster may have been pointed at one of this cluster's copies, or have a template as its base.
async fn references_in_namespace(objects: &Objects) -> Result<Vec<ObjectRef>> {
    let all = ListParams::default();
    let (upgrades, control_planes, deployments, sets) = futures::try_join!(
        objects.list_raw::<ClusterUpgrade>(&all),
        objects.list_raw::<KubeadmControlPlane>(&all),
        objects.list_raw::<MachineDeployment>(&all),
        objects.list_raw::<MachineSet>(&all),
    )?;
    let of_control_planes = control_planes
        .iter()
        .map(|object| &object["spec"]["machineTemplate"]);
    let of_workers = deployments
        .iter()
        .chain(&sets)
        .map(|object| &object["spec"]["template"]);
    let machines = of_control_planes.chain(of_workers);
    let mut references: Vec<ObjectRef> = machines
        .filter_map(|it| parse(&it["spec"]["infrastructureRef"]).ok())
        .collect();
    let kinds: BTreeSet<_> = references
        .iter()
        .map(|reference| reference.sibling(""))
        .collect();
    let upgrades = upgrades
        .iter()
        .filter_map(|object| parse_own::<ClusterUpgrade>(object).ok());
    for base in upgrades
        .flat_map(|it| it.spec.groups)
        .filter_map(|group| group.machine_template)
    {
        references.extend(kinds.iter().map(|kind| kind.sibling(&base)));
    }
    Ok(references)
}
