//! Whether address pools have room for the Machines that a roll adds before it removes any.

use std::{collections::BTreeSet, net::IpAddr, ops::RangeInclusive};

use refit_crds::{finding::Finding, wording::text};
use serde_json::Value;

use super::common::text;
use crate::{
    cluster::{Group, Rollout, Snapshot, topology::list},
    findings::{Code, as_warning},
    leaves,
    path::PlannedStep,
};

pub const API_VERSION: &str = "ipam.cluster.x-k8s.io/v1alpha2";
pub const NAMESPACED: &str = "InClusterIPPool";
pub const GLOBAL: &str = "GlobalInClusterIPPool";

/// Its kind and its name.
pub type PoolName = (String, String);

#[derive(Clone, Debug)]
pub struct AddressPool {
    name: PoolName,
    size: Option<u128>,
    /// Only a live pool knows.
    free: Option<u64>,
}

/// A pool for each address that one Machine of the group takes.
fn claims(snapshot: &Snapshot, group: &Group) -> Vec<PoolName> {
    let template = snapshot.templates.get(&group.template);
    let parts = template
        .into_iter()
        .flat_map(|it| leaves::objects(&it["spec"]));
    let references = parts.filter(|it| [NAMESPACED, GLOBAL].contains(&text(it, "/kind")));
    references.map(name_of).collect()
}

fn name_of(reference: &Value) -> PoolName {
    let name = reference["name"]
        .as_str()
        .unwrap_or(text(reference, "/metadata/name"));
    (text(reference, "/kind").into(), name.into())
}

pub fn in_use(snapshot: &Snapshot) -> BTreeSet<PoolName> {
    snapshot
        .groups()
        .flat_map(|group| claims(snapshot, group))
        .collect()
}

/// An address as a number, with its width in bits.
fn number(text: &str) -> Option<(u128, u32)> {
    Some(match text.trim().parse().ok()? {
        IpAddr::V4(address) => (address.to_bits().into(), 32),
        IpAddr::V6(address) => (address.to_bits(), 128),
    })
}

fn subnet((address, width): (u128, u32), prefix: u32) -> Option<RangeInclusive<u128>> {
    let host_bits = width.checked_sub(prefix)?;
    let hosts = 1u128
        .checked_shl(host_bits)
        .map_or(u128::MAX, |count| count - 1);
    Some(address & !hosts..=address | hosts)
}

/// From an address, `FIRST-LAST` or a subnet.
fn range(text: &str) -> Option<RangeInclusive<u128>> {
    if let Some((address, prefix)) = text.split_once('/') {
        return subnet(number(address)?, prefix.parse().ok()?);
    }
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(number(first)?.0..=number(last)?.0)
}

/// The addresses that the pool can hand out. One that is too large to count has room for any surge.
fn size(spec: &Value) -> Option<u128> {
    const COUNTED: usize = 1 << 16;
    let ranges = |key: &str| -> Option<Vec<_>> {
        list(&spec[key])
            .iter()
            .map(|it| range(it.as_str()?))
            .collect()
    };
    let mut addresses = BTreeSet::new();
    for (count, address) in ranges("addresses")?.into_iter().flatten().enumerate() {
        if count == COUNTED {
            return Some(u128::MAX);
        }
        addresses.insert(address);
    }
    let mut withheld = ranges("excludedAddresses")?;
    withheld.extend(range(text(spec, "/gateway")));
    if spec["allocateReservedIPAddresses"] != true {
        let first = number(text(spec, "/addresses/0").split(['-', '/']).next()?)?;
        let network = subnet(first, spec["prefix"].as_u64()?.try_into().ok()?)?;
        withheld.push(*network.start()..=*network.start());
        withheld.extend((first.1 == 32).then(|| *network.end()..=*network.end()));
    }
    addresses.retain(|address| !withheld.iter().any(|it| it.contains(address)));
    Some(addresses.len() as u128)
}

impl AddressPool {
    pub fn of(object: &Value, is_live: bool) -> Self {
        let free = object["status"]["ipAddresses"]["free"].as_u64();
        Self {
            name: name_of(object),
            size: size(&object["spec"]),
            free: free.filter(|_| is_live),
        }
    }

    /// What is left once every group has just its replicas.
    fn room(&self, snapshot: &Snapshot) -> Option<u128> {
        let taken_by = |count: fn(&Group) -> usize| -> u128 {
            let of_group = |group| (self.per_machine(snapshot, group) * count(group)) as u128;
            snapshot.groups().map(of_group).sum()
        };
        Some(match self.free {
            Some(free) => {
                u128::from(free)
                    + taken_by(|it| it.machines.len().saturating_sub(it.replicas as usize))
            }
            None => self
                .size?
                .saturating_sub(taken_by(|it| it.replicas as usize)),
        })
    }

    fn per_machine(&self, snapshot: &Snapshot, group: &Group) -> usize {
        claims(snapshot, group)
            .iter()
            .filter(|it| **it == self.name)
            .count()
    }
}

pub(super) fn check(
    snapshot: &Snapshot,
    pools: &[AddressPool],
    steps: &[PlannedStep],
) -> Vec<Finding> {
    let surging = steps
        .iter()
        .filter(|step| !step.in_place && step.group.rollout == Rollout::Paced);
    let mut findings = Vec::new();
    for pool in pools {
        let (kind, name) = &pool.name;
        let Some(room) = pool.room(snapshot) else {
            let message = text!(
                "the addresses of {kind} {name} cannot be counted",
                kind,
                name
            );
            findings.push(Code::NotChecked.info(
                name,
                message,
                text!("Check that it has room for the surge."),
            ));
            continue;
        };
        for group in surging.clone().map(|step| step.group) {
            let each = pool.per_machine(snapshot, group) as u128;
            let needed = each * u128::from(group.surge().min(group.replicas));
            if room >= needed {
                continue;
            }
            let message = text!(
                "{kind} {name} has {room} of the {needed} free addresses that {group} needs before an old node goes",
                kind,
                name,
                room,
                needed,
                group = group.name
            );
            let remedy = text!(
                "Add addresses to the pool. If there is room after all, accept this finding in spec.acceptedFindings."
            );
            let finding = Code::NoRoomForSurge.blocker(&group.name, message, remedy);
            // With room for one, the roll is only slower.
            findings.push(if room >= each {
                as_warning(finding)
            } else {
                finding
            });
        }
    }
    findings
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pool_hands_out_neither_its_gateway_nor_reserved_or_excluded_addresses() {
        let of = |addresses: Value, prefix: u32| {
            size(
                &json!({"addresses": addresses, "prefix": prefix, "gateway": "10.0.0.1", "excludedAddresses": ["10.0.0.4/31"]}),
            )
        };
        assert_eq!(of(json!(["10.0.0.0/29", "10.0.0.2-10.0.0.3"]), 29), Some(3));
        assert_eq!(of(json!(["fd00::/126"]), 64), Some(3));
        assert_eq!(of(json!(["::/0"]), 0), Some(u128::MAX));
        assert_eq!(of(json!(["${RANGE}"]), 24), None);
    }
}
