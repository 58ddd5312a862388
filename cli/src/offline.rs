//! The planner's inputs, from manifests alone.

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::{core::v1::Namespace, policy::v1::PodDisruptionBudget};
use kube::{Resource, ResourceExt};
use refit_controllers::observe::Preview;
use refit_crds::{
    capi::{Cluster, KubeadmControlPlane, MachineDeployment, MachinePool, ObjectRef},
    finding::Finding,
    names,
    node::NodeConfigItem,
    parse::{parse, parse_own, parse_strictly},
    provider::{InfrastructureProvider, ProviderRef},
    release::PlatformRelease,
    upgrade::ClusterUpgrade,
    version::Target,
};
use refit_planner::{
    access,
    checks::Inspection,
    checks::preflight::{
        Facts, Reading,
        apis::{Use, Writer},
        budgets,
        settings::{BOOTSTRAP_GROUP, BOOTSTRAP_KIND, Config, bootstrap_template},
    },
    cluster::{
        Snapshot,
        read::{Objects, assemble},
    },
    findings::Code,
    release,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{manifests::Manifest, select};

/// The ClusterUpgrade of the files, as the flags change it.
pub fn intended(
    manifests: &[Manifest],
    namespace: Option<&str>,
    cluster: Option<&str>,
    to: Option<Target>,
    provider: Option<ProviderRef>,
) -> Result<ClusterUpgrade> {
    let selected = |manifest: &&Manifest| {
        manifest.is::<Cluster>()
            && cluster.is_none_or(|name| manifest.name() == name)
            && namespace.is_none_or(|name| manifest.namespace() == name)
    };
    let describe = |manifest: &&Manifest| format!("{}/{}", manifest.namespace(), manifest.name());
    let what = cluster.map_or("Cluster".into(), |name| format!("Cluster {name}"));
    let cluster = select::only(
        manifests.iter().filter(selected),
        describe,
        &format!("{what} in the files"),
        "name one, with -n if need be",
    )?;
    let (namespace, name) = (cluster.namespace(), cluster.name());

    let mut upgrades = Vec::new();
    for manifest in of_kind::<ClusterUpgrade>(manifests, namespace) {
        let stated = manifest.text("/spec/clusterName");
        // One that was meant for this cluster must not be passed over, or its flavors and order would be.
        if stated == name || stated.is_empty() {
            upgrades.push(strictly::<ClusterUpgrade>(manifest)?);
        }
        let is_astray = stated != name
            && !of_kind::<Cluster>(manifests, namespace).any(|other| other.name() == stated);
        ensure!(
            !is_astray || (manifest.name() != name && !stated.is_empty()),
            "{}: spec.clusterName of ClusterUpgrade {} is {stated:?}, and the files have no such Cluster",
            manifest.source,
            manifest.name(),
        );
    }
    let what = format!("ClusterUpgrade for {name}");
    let existing = (!upgrades.is_empty())
        .then(|| select::only(upgrades, ResourceExt::name_any, &what, "keep one"))
        .transpose()?;
    let providers = manifests
        .iter()
        .filter(|manifest| manifest.is::<InfrastructureProvider>());
    let providers = providers.map(|manifest| ProviderRef {
        name: manifest.name().into(),
        namespace: Some(manifest.namespace().into()),
    });
    select::amend(existing, namespace, name, to, provider, providers.collect())
}

fn strictly<K: DeserializeOwned + Serialize>(manifest: &Manifest) -> Result<K> {
    parse_strictly(&manifest.object).with_context(|| manifest.source.clone())
}

fn of_kind<'a, K: Resource<DynamicType = ()>>(
    manifests: &'a [Manifest],
    namespace: &'a str,
) -> impl Iterator<Item = &'a Manifest> {
    manifests
        .iter()
        .filter(move |manifest| manifest.is::<K>() && manifest.namespace() == namespace)
}

/// The cluster in the files, with notes on what files cannot show.
pub fn preview(
    manifests: &[Manifest],
    upgrade: &ClusterUpgrade,
) -> Result<Result<(Preview, Vec<Finding>), Finding>> {
    let namespace = &upgrade.namespace().unwrap_or_default();
    let object = |manifest: &Manifest| -> Value { manifest.object.clone() };
    let cluster = of_kind::<Cluster>(manifests, namespace)
        .find(|manifest| manifest.name() == upgrade.spec.cluster_name);
    let control_plane = cluster
        .and_then(|cluster| parse::<ObjectRef>(&cluster.object["spec"]["controlPlaneRef"]).ok());
    let find = |reference: &ObjectRef| {
        manifests.iter().find(|manifest| {
            manifest.is_a(&reference.api_group, &reference.kind)
                && manifest.namespace() == namespace
                && manifest.name() == reference.name
        })
    };
    let objects = Objects {
        cluster: cluster.map(object),
        control_plane: control_plane.as_ref().and_then(find).map(object),
        deployments: of_kind::<MachineDeployment>(manifests, namespace)
            .map(object)
            .collect(),
        pools: of_kind::<MachinePool>(manifests, namespace)
            .map(object)
            .collect(),
        ..Objects::default()
    };
    for manifest in of_kind::<MachineDeployment>(manifests, namespace)
        .filter(|manifest| manifest.text("/spec/clusterName").is_empty())
    {
        // It might belong to this cluster, and must not be left out unseen.
        manifest.parse::<MachineDeployment>()?;
    }
    let live_only = "Machines, their kubelets and rollouts under way were not checked";
    let mut notes = vec![Code::NotChecked.info(
        &upgrade.spec.cluster_name,
        live_only,
        "Plan against the live cluster.",
    )];
    let provider = provider(manifests, upgrade, &mut notes)?;
    let facts = workload_facts(manifests)?;
    let releases = manifests
        .iter()
        .filter(|manifest| manifest.is::<PlatformRelease>());
    let releases = releases
        .map(strictly)
        .collect::<Result<Vec<PlatformRelease>>>()?;
    if let Some((name, fault)) = releases
        .iter()
        .find_map(|it| Some((it.name_any(), release::fault(it)?)))
    {
        bail!("PlatformRelease {name}: {fault}");
    }
    let offer = upgrade
        .spec
        .channel
        .as_ref()
        .and_then(|channel| Some(release::newest(&releases, channel)?.offer(channel)));
    let mut upgrade = upgrade.clone();
    let given = offer.map(|offer| {
        (
            names::RELEASE_ANNOTATION.into(),
            serde_json::json!(offer).to_string(),
        )
    });
    upgrade.annotations_mut().extend(given);
    Ok(assemble(&upgrade, provider, &objects).map(|mut snapshot| {
        let references: Vec<_> = snapshot
            .groups()
            .flat_map(|group| {
                [
                    Some(group.template.clone()),
                    snapshot.base_of(&upgrade.spec, group),
                ]
            })
            .flatten()
            .collect();
        for reference in references {
            snapshot
                .templates
                .extend(find(&reference).map(|manifest| (reference.clone(), object(manifest))));
        }
        let kubeadm = kubeadm_configs(manifests, namespace, &snapshot);
        let inspection = Inspection {
            cluster: Facts { kubeadm, ..facts },
            ..Inspection::default()
        };
        let inspection = Some(inspection);
        (
            Preview {
                snapshot,
                inspection,
            },
            notes,
        )
    }))
}

/// What the files hold of the workload cluster.
fn workload_facts(manifests: &[Manifest]) -> Result<Facts> {
    let all: Vec<_> = manifests.iter().map(|manifest| &manifest.object).collect();
    let mut suspects = Vec::new();
    for manifest in manifests
        .iter()
        .filter(|manifest| manifest.is::<PodDisruptionBudget>())
    {
        // The fields that matter are the same in v1beta1.
        let mut object = manifest.object.clone();
        object["apiVersion"] = "policy/v1".into();
        suspects.extend(budgets::of_manifests(
            parse_own(&object).with_context(|| manifest.source.clone())?,
            &all,
        ));
    }
    let used = |manifest: &Manifest| {
        Use::of_manifest(&manifest.object, Writer::File(manifest.source.clone()))
    };
    let items = manifests
        .iter()
        .filter(|manifest| manifest.is::<NodeConfigItem>());
    Ok(Facts {
        node_configs: Reading::unasked(items.map(|item| Config::of_item(&item.object)).collect()),
        objects: Reading::unasked(manifests.iter().filter_map(used).collect()),
        budgets: Reading::unasked(suspects),
        ..Facts::default()
    })
}

fn kubeadm_configs(
    manifests: &[Manifest],
    namespace: &str,
    snapshot: &Snapshot,
) -> Reading<Config> {
    let control_plane = of_kind::<KubeadmControlPlane>(manifests, namespace)
        .filter(|manifest| manifest.name() == snapshot.control_plane.name)
        .map(|manifest| Some(Config::of_control_plane(&manifest.object)));
    let workers = snapshot.workers.iter().map(|group| {
        let deployment = of_kind::<MachineDeployment>(manifests, namespace)
            .find(|one| one.name() == group.name)?;
        let name = bootstrap_template(&deployment.object).ok()?;
        let template = manifests.iter().find(|manifest| {
            manifest.is_a(BOOTSTRAP_GROUP, BOOTSTRAP_KIND)
                && manifest.namespace() == namespace
                && manifest.name() == name
        })?;
        Some(Config::of_bootstrap_template(&template.object, &group.name))
    });
    let configs: Vec<_> = control_plane.chain(workers).collect();
    let asked = configs.iter().all(Option::is_some);
    Reading {
        asked,
        ..Reading::unasked(configs.into_iter().flatten().collect())
    }
}

fn provider(
    manifests: &[Manifest],
    upgrade: &ClusterUpgrade,
    notes: &mut Vec<Finding>,
) -> Result<Result<InfrastructureProvider, Finding>> {
    let (namespace, reference) = (
        &upgrade.namespace().unwrap_or_default(),
        &upgrade.spec.provider_ref,
    );
    let home = reference.namespace_or(namespace);
    let Some(manifest) = of_kind::<InfrastructureProvider>(manifests, home)
        .find(|manifest| manifest.name() == reference.name)
    else {
        return Ok(Err(access::not_found(home, &reference.name)));
    };
    // An exported status is of another day.
    let provider = InfrastructureProvider {
        status: None,
        ..strictly(manifest)?
    };
    let mut labels = match manifests
        .iter()
        .find(|manifest| manifest.is::<Namespace>() && manifest.name() == namespace)
    {
        Some(manifest) => manifest.parse::<Namespace>()?.labels().clone(),
        None if home != namespace && provider.spec.allowed_namespaces.is_some() => {
            let message =
                format!("whether the provider allows namespace {namespace} was not checked");
            notes.push(Code::NotChecked.info(
                namespace,
                message,
                "Add the Namespace to the files.",
            ));
            return Ok(Ok(provider));
        }
        None => Default::default(),
    };
    labels.insert("kubernetes.io/metadata.name".into(), namespace.clone());
    Ok(access::check(&provider, namespace, &labels).map(|()| provider))
}
