//! Chooses a VM's resource pool, datastore and networks.

use serde_json::Value;

use super::{
    client::Client,
    collector::{self, Object},
    inventory::{Inventory, holds},
    settings::{Choice, Choices},
    storage_policy::StoragePolicy,
    xml::Ref,
};
use crate::{Capacity, Error, ErrorKind, Result, Settings, element::Element};

const CLUSTERS: &[&str] = &["ClusterComputeResource", "ComputeResource"];
const NETWORKS: &[&str] = &["Network", "DistributedVirtualPortgroup", "OpaqueNetwork"];

/// A resource pool, and the cluster or lone host that it belongs to.
pub struct Compute<'a> {
    inventory: &'a Inventory,
    pub pool: &'a Object,
    cluster: &'a Object,
}

impl<'a> Compute<'a> {
    /// The pool or cluster that the settings name, or else the only cluster.
    fn chosen(inventory: &'a Inventory, choice: Option<&Choice>) -> Result<Self> {
        let mut candidates = inventory.of_kind(CLUSTERS);
        if choice.is_some() {
            candidates.extend(inventory.of_kind(&["ResourcePool"]));
        }
        Self::at(
            inventory,
            inventory.choose("resourcePool", choice, candidates, None)?,
        )
    }

    fn at(inventory: &'a Inventory, place: &'a Object) -> Result<Self> {
        let related = |property| inventory.get(&place.properties.required_ref(property)?);
        Ok(match place.id.kind.as_str() {
            "ResourcePool" => Self {
                inventory,
                pool: place,
                cluster: related("owner")?,
            },
            _ => Self {
                inventory,
                pool: related("resourcePool")?,
                cluster: place,
            },
        })
    }

    /// vSphere has no zones. A failure domain is what its options say, or else the cluster of its name.
    pub fn for_machine(
        inventory: &'a Inventory,
        choices: &Choices,
        zone: Option<&str>,
        options: &Settings,
    ) -> Result<Self> {
        let chosen = Self::chosen(inventory, choices.resource_pool.as_ref());
        let given = |key| {
            options
                .get(key)
                .and_then(Value::as_str)
                .is_some_and(|value| !value.is_empty())
        };
        let Some(zone) = zone.filter(|_| !given("resourcePool")) else {
            return chosen;
        };
        let clusters = inventory.of_kind(CLUSTERS);
        let by_storage = ["datastore", "datastoreURL", "storagePolicyName"]
            .into_iter()
            .any(given);
        if by_storage
            && !clusters
                .iter()
                .any(|cluster| inventory.answers_to(cluster, zone))
        {
            return chosen;
        }
        let source = format!(
            "the failure domain {zone:?} has no resourcePool option, and a cluster of its name"
        );
        let zone = Choice {
            value: zone.into(),
            source: Error::new(ErrorKind::InvalidRequest, source),
        };
        let cluster = inventory.choose("resourcePool", Some(&zone), clusters, None)?;
        match (chosen, &choices.resource_pool) {
            (Ok(chosen), _) if chosen.cluster.id == cluster.id => Ok(chosen),
            (Err(error), Some(_)) => Err(error),
            _ => Self::at(inventory, cluster),
        }
    }

    /// The datastore that the settings name, or the roomiest that satisfies their storage policy, or
    /// else the cluster's only one.
    pub async fn storage(
        &self,
        client: &Client,
        choices: &Choices,
    ) -> Result<(&'a Object, Option<StoragePolicy>)> {
        let mounted = self.cluster.properties.items("datastore");
        let mut datastores = self.inventory.of_kind(&["Datastore"]);
        if choices.datastore.is_some() || choices.storage_policy.is_none() {
            let choice = choices.datastore.as_ref();
            datastores =
                vec![
                    self.inventory
                        .choose("datastore", choice, datastores, Some(mounted))?,
                ];
        } else {
            datastores.retain(|datastore| holds(mounted, datastore) && takes_new_disks(datastore));
        }
        let Some(name) = &choices.storage_policy else {
            return Ok((datastores[0], None));
        };
        let policy = StoragePolicy::named(client, name).await?;
        let compatible = policy.compatible(client, datastores).await?;
        let roomiest = compatible
            .into_iter()
            .max_by_key(|datastore| free_bytes(datastore));
        let unmet = || match &choices.datastore {
            Some(datastore) => name.invalid(&format!(
                "is not satisfied by the datastore {:?}",
                datastore.value
            )),
            None => name.invalid(&format!(
                "is satisfied by no datastore of {}",
                self.inventory.path(self.cluster)
            )),
        };
        Ok((roomiest.ok_or_else(unmet)?, Some(policy)))
    }

    /// A host that works and has the datastore. Without DRS, an import must name one.
    pub async fn host(&self, client: &Client, datastore: &Object) -> Result<Ref> {
        let cluster = collector::read_existing(client, &self.cluster.id, &["host"]).await?;
        let ids: Vec<_> = cluster
            .items("host")
            .iter()
            .filter_map(Element::to_ref)
            .collect();
        let paths = [
            "runtime.connectionState",
            "runtime.inMaintenanceMode",
            "datastore",
        ];
        let is_fit = |Object { properties, .. }: &Object| {
            properties.value_at("runtime.connectionState") == Some("connected")
                && properties.value_at("runtime.inMaintenanceMode") != Some("true")
                && holds(properties.items("datastore"), datastore)
        };
        let none = || {
            let (cluster, datastore) = (
                self.inventory.path(self.cluster),
                self.inventory.path(datastore),
            );
            Error::new(
                ErrorKind::Unavailable,
                format!("no working host of {cluster} has {datastore}"),
            )
        };
        let hosts = collector::read_all(client, &ids, &paths).await?;
        hosts
            .into_iter()
            .find(is_fit)
            .map(|host| host.id)
            .ok_or_else(none)
    }

    /// The network that `choice` names, or else the cluster's only one.
    pub fn network(&self, choice: Option<&Choice>) -> Result<&'a Object> {
        let mut networks = self.inventory.of_kind(NETWORKS);
        networks.retain(|network| network.properties.value_at("config.uplink") != Some("true"));
        self.inventory.choose(
            "network",
            choice,
            networks,
            Some(self.cluster.properties.items("network")),
        )
    }
}

fn takes_new_disks(datastore: &Object) -> bool {
    datastore.properties.value_at("summary/accessible") == Some("true")
        && datastore
            .properties
            .value_at("summary/maintenanceMode")
            .is_none_or(|mode| mode == "normal")
}

fn free_bytes(datastore: &Object) -> Option<u64> {
    datastore
        .properties
        .signed_at("summary/freeSpace")?
        .try_into()
        .ok()
}

/// The room where the provider's config puts a VM. What it leaves to machines' options is unknown.
pub async fn capacity(
    client: &Client,
    inventory: &Inventory,
    choices: &Choices,
) -> Result<Capacity> {
    let compute = match Compute::chosen(inventory, choices.resource_pool.as_ref()) {
        Err(_) if choices.resource_pool.is_none() => return Ok(Capacity::default()),
        compute => compute?,
    };
    let disk = match compute.storage(client, choices).await {
        Err(_) if choices.datastore.is_none() && choices.storage_policy.is_none() => None,
        storage => free_bytes(storage?.0),
    };
    let pool = collector::read_existing(client, &compute.pool.id, &["runtime"]).await?;
    let usage = pool
        .signed_at("runtime/memory/maxUsage")
        .zip(pool.signed_at("runtime/memory/overallUsage"));
    let memory = usage.map(|(limit, used)| u64::try_from(limit.saturating_sub(used)).unwrap_or(0));
    Ok(Capacity {
        memory_mib: memory.map(|bytes| bytes >> 20),
        disk_gib: disk.map(|bytes| bytes >> 30),
        ..Capacity::default()
    })
}
