//! Reads clusters that Refit does not run yet, perhaps with nothing of Refit's installed.

use kube::{Client, Resource, api::ListParams};
use refit_crds::{
    capi::{Cluster, ObjectRef},
    finding::Finding,
    infrastructure::RefitCluster,
    parse::parse,
    provider::InfrastructureProvider,
    upgrade::ClusterUpgrade,
    version::Target,
};
use refit_planner::{adoption::Proposal, cluster::Snapshot};
use serde_json::Value;

use super::{
    kinds,
    lookup::{Preview, inspected},
    snapshot::observe_with,
};
use crate::{Error, Result, runtime::objects::Objects};

/// The versions in which the API server has a kind's group. Every user may ask that.
async fn served<K: Resource<DynamicType = ()>>(client: &Client) -> Result<Vec<String>> {
    let groups = client.list_api_groups().await?.groups.into_iter();
    let versions = groups
        .filter(|it| it.name == K::group(&()))
        .flat_map(|it| it.versions);
    Ok(versions.map(|it| it.version).collect())
}

pub async fn has_refit(client: &Client) -> Result<bool> {
    Ok(!served::<ClusterUpgrade>(client).await?.is_empty())
}

/// The Clusters of a namespace, or of all.
pub async fn clusters(objects: &Objects) -> Result<Vec<Value>> {
    let versions = served::<Cluster>(&objects.client).await?;
    if !versions.is_empty() && !versions.contains(&Cluster::version(&()).into()) {
        let message = format!(
            "this Cluster API serves only {}, and Refit needs v1.11 or later",
            versions.join(" and ")
        );
        return Err(Error::stalled("Unsupported", message));
    }
    objects.list_raw::<Cluster>(&ListParams::default()).await
}

/// The version in the spec of a Cluster's control plane, if that can be read.
pub async fn stated_version(objects: &Objects, cluster: &Value) -> Option<String> {
    let reference = parse(&cluster["spec"]["controlPlaneRef"]).ok()?;
    let control_plane = kinds::get(objects, &reference).await.ok()??;
    control_plane["spec"]["version"].as_str().map(Into::into)
}

async fn read(objects: &Objects, proposal: &Proposal) -> Result<Result<Snapshot, Finding>> {
    observe_with(
        objects,
        &proposal.upgrade,
        Ok(proposal.provider.clone()),
        Vec::new(),
    )
    .await
}

/// The provider and the ClusterUpgrade with which the cluster would stay as it is.
pub async fn propose(objects: &Objects, name: &str) -> Result<Result<Proposal, Finding>> {
    let cluster = objects.get_raw::<Cluster>(name).await?.unwrap_or_default();
    let infrastructure = match parse::<ObjectRef>(&cluster["spec"]["infrastructureRef"]) {
        Ok(reference) => kinds::get(objects, &reference).await?,
        Err(_) => None,
    };
    let mut provider = None;
    if let Some(own) = infrastructure
        .as_ref()
        .filter(|it| it["kind"] == *RefitCluster::kind(&()))
    {
        let reference = parse::<RefitCluster>(own)?.spec.provider_ref;
        let home = Objects::new(&objects.client, reference.namespace_or(&objects.namespace));
        provider = home
            .get_own::<InfrastructureProvider>(&reference.name)
            .await?;
    }
    let mut proposal = Proposal::blank(&objects.namespace, name, provider);
    Ok(read(objects, &proposal).await?.map(|snapshot| {
        proposal.fill(&snapshot, infrastructure.as_ref());
        proposal
    }))
}

/// A preview by the proposal. Without a target, it is that of the next minor.
pub async fn preview_unadopted(
    objects: &Objects,
    name: &str,
    to: Option<Target>,
) -> Result<Result<(ClusterUpgrade, Preview), Finding>> {
    let mut proposal = match propose(objects, name).await? {
        Ok(proposal) => proposal,
        Err(finding) => return Ok(Err(finding)),
    };
    proposal.aim(to);
    Ok(match read(objects, &proposal).await? {
        Ok(snapshot) => {
            let preview = inspected(objects, &proposal.upgrade, snapshot, true).await;
            Ok((proposal.upgrade, preview))
        }
        Err(finding) => Err(finding),
    })
}
