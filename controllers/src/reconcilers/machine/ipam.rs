//! Static addresses through Cluster API's IPAM contract.

use kube::{
    Resource, ResourceExt,
    api::{DeleteParams, DynamicObject, PostParams},
};
use refit_crds::{
    capi::{self, IPAddress, IPAddressClaim},
    infrastructure::{Network, PoolRef},
    names,
    parse::parse,
};
use refit_providers::{Interface, StaticAddress};
use serde_json::json;

use crate::{
    Error, Result,
    runtime::{objects::Kind, runner::Pass, wakeups::Change},
};

fn claim_name(machine: &impl Kind, device: usize, index: usize) -> String {
    format!("{}-{device}-{index}", machine.name_any())
}

/// Makes every claim, then waits for the first that has no address. `machine` is the object that has the VM.
pub async fn interfaces(
    pass: &Pass,
    machine: &impl Kind,
    cluster: Option<&str>,
    networks: &[Network],
) -> Result<Vec<Interface>> {
    let mut interfaces = Vec::new();
    for (device, network) in networks.iter().enumerate() {
        let mut addresses = Vec::new();
        for (index, pool) in network.addresses_from_pools.iter().enumerate() {
            addresses.push(
                claim(
                    pass,
                    machine,
                    cluster,
                    &claim_name(machine, device, index),
                    pool,
                )
                .await,
            );
        }
        interfaces.push((network, addresses));
    }
    let complete = interfaces.into_iter().map(|(network, addresses)| {
        let addresses = addresses.into_iter().collect::<Result<_>>()?;
        Ok(Interface {
            network: network.name.clone(),
            addresses,
            nameservers: network.nameservers.clone(),
        })
    });
    complete.collect()
}

/// For an owner that outlives its VM.
pub async fn release(pass: &Pass, machine: &impl Kind, networks: &[Network]) -> Result<()> {
    for (device, network) in networks.iter().enumerate() {
        for index in 0..network.addresses_from_pools.len() {
            let name = claim_name(machine, device, index);
            if pass
                .objects
                .get::<IPAddressClaim>(&name)
                .await?
                .is_some_and(|claim| owns(machine, &claim))
            {
                pass.objects
                    .api::<IPAddressClaim>()
                    .delete_opt(&name, &DeleteParams::default())
                    .await?;
            }
        }
    }
    Ok(())
}

fn owns<K: Kind>(machine: &K, claim: &IPAddressClaim) -> bool {
    capi::owner(&claim.metadata, &K::kind(&())) == machine.meta().name.as_deref()
}

async fn claim(
    pass: &Pass,
    machine: &impl Kind,
    cluster: Option<&str>,
    name: &str,
    pool: &PoolRef,
) -> Result<StaticAddress> {
    let waiting = |detail: &str| {
        Error::waiting(
            "WaitingForAddress",
            format!(
                "{} {} has given claim {name} no address{detail}",
                pool.kind, pool.name
            ),
        )
    };
    let Some(claim) = pass.read::<IPAddressClaim>(name, Change::Any).await? else {
        // The machine owns the claim, so the address is released only after the VM is gone.
        let mut claim: DynamicObject = parse(&json!({
            "apiVersion": IPAddressClaim::api_version(&()),
            "kind": IPAddressClaim::kind(&()),
            "metadata": {
                "name": name,
                "ownerReferences": [machine.controller_owner_ref(&())],
            },
            "spec": {"poolRef": pool},
        }))?;
        if let Some(cluster) = cluster {
            claim
                .labels_mut()
                .insert(names::capi::CLUSTER_NAME.into(), cluster.into());
            claim.data["spec"]["clusterName"] = json!(cluster);
        }
        let params = PostParams {
            field_manager: Some(names::MANAGER.into()),
            ..PostParams::default()
        };
        pass.objects
            .api::<IPAddressClaim>()
            .create(&params, &claim)
            .await?;
        return Err(waiting(""));
    };
    if !owns(machine, &claim) {
        return Err(Error::stalled(
            "NameTaken",
            format!("IPAddressClaim {name} belongs to something else"),
        ));
    }
    let Some(reference) = claim
        .status
        .address_ref
        .filter(|_| claim.metadata.deletion_timestamp.is_none())
    else {
        let refusal = claim
            .status
            .conditions
            .iter()
            .find(|condition| condition.status == "False");
        return Err(waiting(
            &refusal
                .map(|why| format!(": {} {}", why.reason, why.message))
                .unwrap_or_default(),
        ));
    };
    let spec = pass
        .objects
        .get::<IPAddress>(&reference.name)
        .await?
        .ok_or_else(|| waiting(""))?
        .spec;
    Ok(StaticAddress {
        address: spec.address,
        prefix: spec.prefix,
        gateway: spec.gateway,
    })
}
