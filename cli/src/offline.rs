//! The planner's inputs, from manifests alone.

mod add_ons;
mod facts;
mod objects;
mod repository;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Resource, ResourceExt};
use refit_controllers::observe::Preview;
use refit_crds::{
    capi::{Cluster, ObjectRef},
    finding::Finding,
    image::NodeImage,
    manifests::{self, Manifest},
    names,
    parse::parse_strictly,
    provider::{InfrastructureProvider, ProviderRef},
    release::PlatformRelease,
    upgrade::ClusterUpgrade,
    version::Target,
    wording::text,
};
use refit_planner::{
    access,
    adoption::Proposal,
    checks::{Inspection, preflight::Facts},
    cluster::releases::Releases,
    findings::Code,
    release, supply,
};
use refit_providers::spellings;
pub use repository::Repository;
use serde::{Serialize, de::DeserializeOwned};

use self::objects::{Found, readable};
use crate::select;

/// What a plan from files is made of.
pub struct Reading {
    pub upgrade: ClusterUpgrade,
    pub preview: Result<Preview, Finding>,
    /// What files cannot show.
    pub notes: Vec<Finding>,
}

/// The Cluster that the arguments mean.
pub fn only_cluster<'a>(
    repository: &'a Repository,
    namespace: Option<&str>,
    name: Option<&str>,
) -> Result<&'a Manifest> {
    let is_meant = |it: &&Manifest| {
        it.is::<Cluster>()
            && name.is_none_or(|name| it.name() == name)
            && namespace.is_none_or(|name| it.namespace() == name)
    };
    let candidates = repository.manifests.iter().filter(is_meant);
    manifests::ensure_unique(candidates.clone())?;
    let describe = |it: &&Manifest| format!("{}/{}", it.namespace(), it.name());
    let what = name.map_or("Cluster".into(), |name| format!("Cluster {name}"));
    select::only(
        candidates,
        describe,
        &format!("{what} in the files"),
        "name one, with -n if need be",
    )
}

fn strictly<K: DeserializeOwned + Serialize>(manifest: &Manifest) -> Result<K> {
    parse_strictly(readable(manifest)?).with_context(|| manifest.source.clone())
}

fn stated_upgrade(repository: &Repository, cluster: &Manifest) -> Result<Option<ClusterUpgrade>> {
    let (namespace, name) = (cluster.namespace(), cluster.name());
    let mut upgrades = Vec::new();
    for manifest in repository.of_kind::<ClusterUpgrade>(namespace) {
        let stated = manifest.text("/spec/clusterName");
        // One that was meant for this cluster must not be passed over, or its flavors and order would be.
        if stated == name || stated.is_empty() {
            upgrades.push(manifest);
        }
        let is_astray = stated != name
            && !repository
                .of_kind::<Cluster>(namespace)
                .any(|it| it.name() == stated);
        ensure!(
            !is_astray || stated.is_empty() || manifest.name() != name,
            "{}: spec.clusterName of ClusterUpgrade {} is {stated:?}, and the files have no such Cluster",
            manifest.source,
            manifest.name(),
        );
    }
    manifests::ensure_unique(upgrades.iter().copied())?;
    let upgrades = upgrades
        .into_iter()
        .map(strictly)
        .collect::<Result<Vec<ClusterUpgrade>>>()?;
    let what = format!("ClusterUpgrade for {name}");
    (!upgrades.is_empty())
        .then(|| select::only(upgrades, ResourceExt::name_any, &what, "keep one"))
        .transpose()
}

pub fn has_upgrade(repository: &Repository, cluster: &Manifest) -> bool {
    let mut upgrades = repository.of_kind::<ClusterUpgrade>(cluster.namespace());
    upgrades.any(|it| it.text("/spec/clusterName") == cluster.name())
}

/// What `refit init` prints for the cluster.
pub fn propose(repository: &Repository, cluster: &Manifest) -> Result<Result<Proposal, Finding>> {
    let found = Found::of(repository, cluster)?;
    let infrastructure = found.referred_to("infrastructureRef")?;
    let mut proposal = Proposal::blank(cluster.namespace(), cluster.name(), None);
    let snapshot = found.snapshot(&proposal.upgrade, Ok(proposal.provider.clone()))?;
    Ok(snapshot.map(|snapshot| {
        proposal.fill(&snapshot, infrastructure.as_ref());
        proposal
    }))
}

/// The cluster under its ClusterUpgrade as the flags change it. Without any provider, it gets the proposed one.
pub fn read(
    repository: &Repository,
    cluster: &Manifest,
    to: Option<Target>,
    provider: Option<ProviderRef>,
) -> Result<Reading> {
    let (namespace, name) = (cluster.namespace(), cluster.name());
    let live_only = text!("Machines, their kubelets and rollouts under way were not checked");
    let mut notes =
        vec![Code::NotChecked.info(name, live_only, text!("Plan against the live cluster."))];
    let providers = repository
        .manifests
        .iter()
        .filter(|it| it.is::<InfrastructureProvider>());
    let mut providers: Vec<_> = providers
        .map(|it| ProviderRef {
            name: it.name().into(),
            namespace: Some(it.namespace().into()),
        })
        .collect();
    providers.dedup();
    let stated = stated_upgrade(repository, cluster)?;
    let is_proposed = stated.is_none() && provider.is_none() && providers.is_empty();
    let (upgrade, provider) = if is_proposed {
        let (mut proposal, refusal) = match propose(repository, cluster)? {
            Ok(proposal) => (proposal, None),
            Err(finding) => (Proposal::blank(namespace, name, None), Some(finding)),
        };
        proposal.aim(to);
        (proposal.upgrade, refusal.map_or(Ok(proposal.provider), Err))
    } else {
        let upgrade = select::amend(stated, namespace, name, to, provider, providers)?;
        let provider = stated_provider(repository, &upgrade, &mut notes)?;
        (upgrade, provider)
    };

    let found = Found::of(repository, cluster)?;
    let upgrade = with_offer(repository, &upgrade, provider.as_ref().ok())?;
    let preview = match found.snapshot(&upgrade, provider)? {
        Ok(mut snapshot) => {
            let add_ons = add_ons::of(repository, cluster, &snapshot);
            let releases = add_ons.releases.clone();
            snapshot.releases = Releases {
                found: releases,
                gap: Some("it is not among the files".into()),
            };
            let inspection = Inspection {
                cluster: Facts {
                    add_ons,
                    ..facts::of(repository, &found, &snapshot)?
                },
                ..Inspection::default()
            };
            Ok(Preview {
                snapshot,
                inspection: Some(inspection),
                is_proposed,
            })
        }
        Err(finding) if finding.code == Code::Malformed.name() => bail!(finding.message),
        Err(finding) => Err(finding),
    };
    Ok(Reading {
        upgrade,
        preview,
        notes,
    })
}

/// The ClusterUpgrade as it will be once the newest release of its channel has reached it.
fn with_offer(
    repository: &Repository,
    upgrade: &ClusterUpgrade,
    provider: Option<&InfrastructureProvider>,
) -> Result<ClusterUpgrade> {
    let releases = repository
        .manifests
        .iter()
        .filter(|it| it.is::<PlatformRelease>());
    manifests::ensure_unique(releases.clone())?;
    let releases = releases
        .map(strictly)
        .collect::<Result<Vec<PlatformRelease>>>()?;
    if let Some((name, fault)) = releases
        .iter()
        .find_map(|it| Some((it.name_any(), release::fault(it)?)))
    {
        bail!("PlatformRelease {name}: {fault}");
    }
    let channel = upgrade.spec.channel.as_ref();
    let offer = channel.and_then(|channel| {
        let release = release::newest(&releases, channel)?;
        let wanted = |it: &InfrastructureProvider| {
            supply::release::wanted(release, it, &spellings(&it.spec.type_))
        };
        let images = provider.map(wanted).unwrap_or_default();
        let mut offer = release.offer(channel);
        offer
            .templates
            .extend(images.iter().map(supply::release::as_template));
        Some(offer)
    });
    let given = offer.map(|offer| {
        (
            names::RELEASE_ANNOTATION.into(),
            serde_json::json!(offer).to_string(),
        )
    });
    let mut upgrade = upgrade.clone();
    upgrade.annotations_mut().extend(given);
    Ok(upgrade)
}

fn stated_provider(
    repository: &Repository,
    upgrade: &ClusterUpgrade,
    notes: &mut Vec<Finding>,
) -> Result<Result<InfrastructureProvider, Finding>> {
    let (namespace, reference) = (
        &upgrade.namespace().unwrap_or_default(),
        &upgrade.spec.provider_ref,
    );
    let home = reference.namespace_or(namespace);
    let wanted = ObjectRef::to::<InfrastructureProvider>(&reference.name);
    let Some(manifest) = repository.find(home, &wanted)? else {
        return Ok(Err(access::not_found(home, &reference.name)));
    };
    // An exported status is of another day.
    let mut provider = InfrastructureProvider {
        status: None,
        ..strictly(manifest)?
    };
    provider.metadata.namespace = Some(home.into());
    let images = repository.of_kind::<NodeImage>(home).map(strictly);
    let mut images = images.collect::<Result<Vec<NodeImage>>>()?;
    images.retain(|image| image.spec.provider_ref.name == reference.name);
    provider
        .spec
        .join(images.iter().filter_map(supply::find::entry_of).collect());
    if provider.spec.discovery.is_some() {
        let message = text!("the templates that spec.discovery finds are not in the files");
        notes.push(Code::NotChecked.info(
            &reference.name,
            message,
            text!("Plan against the live cluster."),
        ));
    }
    let mut namespaces = repository
        .manifests
        .iter()
        .filter(|it| it.text("/kind") == Namespace::kind(&()));
    let mut labels = match namespaces.find(|it| it.name() == namespace) {
        Some(manifest) => manifest.parse::<Namespace>()?.labels().clone(),
        None if home != namespace && provider.spec.allowed_namespaces.is_some() => {
            let message = text!(
                "whether the provider allows namespace {namespace} was not checked",
                namespace
            );
            notes.push(Code::NotChecked.info(
                namespace,
                message,
                text!("Add the Namespace to the files."),
            ));
            return Ok(Ok(provider));
        }
        None => Default::default(),
    };
    labels.insert("kubernetes.io/metadata.name".into(), namespace.clone());
    Ok(access::check(&provider, namespace, &labels).map(|()| provider))
}
