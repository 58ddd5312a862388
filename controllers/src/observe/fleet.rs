//! Reads clusters' groups and Machines with a user's own rights, and what those refer to.

use std::collections::BTreeSet;

use kube::{
    ResourceExt,
    api::{ApiResource, ListParams},
};
use refit_crds::{
    capi::{Cluster, KubeadmControlPlane, Machine, MachineDeployment, MachinePool, ObjectRef},
    image::NodeImage,
    infrastructure::RefitCluster,
    provider::InfrastructureProvider,
    release::PlatformRelease,
    spare::SpareVM,
    upgrade::ClusterUpgrade,
};
use refit_planner::{
    supply::needs::Holdings,
    usage::{Fleet, reference, template_of},
};
use serde_json::{Value, json};

use super::kinds;
use crate::{
    Error, Result,
    runtime::objects::{Kind, Objects},
};

const PAGE: u32 = 500;

/// Every namespace, or for a user who may not list across them, those of `theirs` that they may read.
pub async fn read_fleet(objects: &Objects, theirs: &[String]) -> Result<Fleet> {
    let everywhere = read_namespace(&Objects::new(&objects.client, "")).await?;
    if !everywhere.is_partial || !everywhere.machines.is_empty() {
        return Ok(everywhere);
    }
    let mut fleet = everywhere;
    let own = objects.client.default_namespace();
    let namespaces = theirs
        .iter()
        .map(String::as_str)
        .chain([own, &objects.namespace]);
    for namespace in BTreeSet::from_iter(namespaces) {
        add(&mut fleet, &Objects::new(&objects.client, namespace)).await?;
    }
    Ok(fleet)
}

/// All that can name a template, in every namespace.
pub async fn read_holdings(objects: &Objects) -> Result<Holdings> {
    let mut fleet = read_fleet(objects, &[]).await?;
    let everywhere = Objects::new(&objects.client, "");
    let mut reader = Reader {
        objects: &everywhere,
        kinds: BTreeSet::new(),
        fleet: &mut fleet,
    };
    Ok(Holdings {
        providers: reader.list_kind::<InfrastructureProvider>().await?,
        releases: reader.list_kind::<PlatformRelease>().await?,
        images: reader.list_kind::<NodeImage>().await?,
        fleet,
    })
}

pub async fn read_namespace(objects: &Objects) -> Result<Fleet> {
    let mut fleet = Fleet::default();
    add(&mut fleet, objects).await?;
    Ok(fleet)
}

async fn add(fleet: &mut Fleet, objects: &Objects) -> Result<()> {
    let mut reader = Reader {
        objects,
        kinds: BTreeSet::new(),
        fleet,
    };
    let clusters = reader.list_kind::<Cluster>().await?;
    let upgrades = reader.list_kind::<ClusterUpgrade>().await?;
    let spares = reader.list_kind::<SpareVM>().await?;
    let mut workers = reader.list_kind::<MachineDeployment>().await?;
    workers.extend(reader.list_kind::<MachinePool>().await?);
    let machines = reader.list_kind::<Machine>().await?;

    for cluster in &clusters {
        reader
            .follow(reference(cluster, "/spec/controlPlaneRef"))
            .await?;
        reader
            .follow(reference(cluster, "/spec/infrastructureRef"))
            .await?;
    }
    let groups = reader.fleet.referenced.values().chain(&workers);
    for template in Vec::from_iter(groups.map(template_of)) {
        reader.follow(template).await?;
    }
    for machine in &machines {
        reader
            .follow(reference(machine, "/spec/infrastructureRef"))
            .await?;
    }
    fleet.clusters.extend(clusters);
    fleet.upgrades.extend(upgrades);
    fleet.spares.extend(spares);
    fleet.workers.extend(workers);
    fleet.machines.extend(machines);
    Ok(())
}

struct Reader<'a> {
    objects: &'a Objects,
    /// The kinds that references have led to.
    kinds: BTreeSet<ObjectRef>,
    fleet: &'a mut Fleet,
}

impl Reader<'_> {
    /// Reads all objects of the reference's kind, once.
    async fn follow(&mut self, reference: Option<(String, ObjectRef)>) -> Result<()> {
        let kind = reference.map(|(_, reference)| reference.sibling(""));
        let Some(kind) = kind.filter(|kind| self.kinds.insert(kind.clone())) else {
            return Ok(());
        };
        let resource = if kind.is::<KubeadmControlPlane>() {
            Some(ApiResource::erase::<KubeadmControlPlane>(&()))
        } else if kind.is::<RefitCluster>() {
            Some(ApiResource::erase::<RefitCluster>(&()))
        } else {
            let resolved = kinds::resolve(self.objects, &kind.api_group, &kind.kind).await;
            self.unless_refused(resolved)?
        };
        let Some(resource) = resource else {
            return Ok(());
        };
        let listed = list(self.objects, &resource).await;
        for (namespace, name, object) in self.unless_refused(listed)? {
            self.fleet
                .referenced
                .insert((namespace, kind.sibling(&name)), object);
        }
        Ok(())
    }

    async fn list_kind<K: Kind>(&mut self) -> Result<Vec<Value>> {
        let listed = list(self.objects, &ApiResource::erase::<K>(&())).await;
        let listed = self.unless_refused(listed)?.into_iter();
        Ok(listed.map(|(_, _, object)| object).collect())
    }

    /// A kind that is not installed has no objects. One that cannot be read may have any.
    fn unless_refused<T: Default>(&mut self, outcome: Result<T>) -> Result<T> {
        match outcome {
            Err(Error::Kube(kube::Error::Api(status))) => {
                self.fleet.is_partial |= status.code != 404;
                Ok(T::default())
            }
            outcome => outcome,
        }
    }
}

/// Each object with its namespace and name.
async fn list(objects: &Objects, resource: &ApiResource) -> Result<Vec<(String, String, Value)>> {
    let (mut found, mut params) = (Vec::new(), ListParams::default().limit(PAGE));
    loop {
        let page = objects.api_of(resource).list(&params).await?;
        for mut object in page.items {
            object.metadata.managed_fields = None;
            found.push((
                object.namespace().unwrap_or_default(),
                object.name_any(),
                json!(object),
            ));
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(found);
        }
    }
}
