//! Finds the network, subnets and security groups of each interface.

use std::net::IpAddr;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    api::{Api, NEUTRON},
    invalid, only,
    settings::{Policy, Wanted},
};
use crate::{Interface, Result, StaticAddress};

/// The part of a port that says where it is.
#[derive(Serialize)]
pub struct Nic {
    network_id: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    fixed_ips: Vec<FixedIp>,
    /// Absent gives the project's default group.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    security_groups: Vec<String>,
}

#[derive(Serialize)]
struct FixedIp {
    subnet_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    ip_address: Option<IpAddr>,
}

/// A network or a security group.
#[derive(Deserialize)]
struct Named {
    id: String,
    name: Option<String>,
    #[serde(default, rename = "router:external")]
    external: bool,
}

#[derive(Deserialize)]
struct Subnet {
    id: String,
    network_id: String,
    cidr: String,
    gateway_ip: Option<IpAddr>,
    #[serde(default)]
    dns_nameservers: Vec<IpAddr>,
}

impl Named {
    fn describe(&self) -> String {
        format!(
            "{} (id {})",
            self.name.as_deref().unwrap_or_default(),
            self.id
        )
    }
}

impl Subnet {
    fn describe(&self) -> String {
        format!("{} (id {})", self.cidr, self.id)
    }

    /// Whether the address, with its prefix length, is of this subnet.
    fn holds(&self, fixed: &StaticAddress) -> bool {
        let Some((Ok(base), Ok(prefix))) = self
            .cidr
            .split_once('/')
            .map(|(ip, bits)| (ip.parse(), bits.parse::<u8>()))
        else {
            return false;
        };
        let common = match (base, fixed.address) {
            (IpAddr::V4(base), IpAddr::V4(address)) => {
                (base.to_bits() ^ address.to_bits()).leading_zeros()
            }
            (IpAddr::V6(base), IpAddr::V6(address)) => {
                (base.to_bits() ^ address.to_bits()).leading_zeros()
            }
            _ => return false,
        };
        prefix == fixed.prefix && common >= prefix.into()
    }
}

pub async fn plan(
    api: &Api,
    policy: &Policy,
    wanted: &Wanted,
    interfaces: &[Interface],
) -> Result<Vec<Nic>> {
    let mut security_groups = Vec::new();
    for group in &wanted.security_groups {
        let found = look_up(api, "security-groups", group).await?;
        security_groups
            .push(only(found, &format!("security group {group:?}"), Named::describe)?.id);
    }
    let plain = [Interface::default()];
    let mut nics = Vec::new();
    for interface in if interfaces.is_empty() {
        &plain[..]
    } else {
        interfaces
    } {
        let reference = interface.network.as_ref().or(wanted.network.as_ref());
        let (network_id, subnet) = locate(api, reference, policy.node_cidr.as_ref()).await?;
        let fixed_ips = fixed_ips(api, &network_id, subnet, interface).await?;
        nics.push(Nic {
            network_id,
            fixed_ips,
            security_groups: security_groups.clone(),
        });
    }
    Ok(nics)
}

/// What has `reference` as its id, or else as its name.
async fn look_up<T: DeserializeOwned>(
    api: &Api,
    collection: &str,
    reference: &str,
) -> Result<Vec<T>> {
    // Neutron may ignore an empty filter.
    if reference.is_empty() {
        return Ok(Vec::new());
    }
    if uuid::Uuid::try_parse(reference).is_ok() {
        let found = api
            .list(NEUTRON, &[collection], &[("id", reference)])
            .await?;
        if !found.is_empty() {
            return Ok(found);
        }
    }
    api.list(NEUTRON, &[collection], &[("name", reference)])
        .await
}

/// A network's id, with the subnet if one was named.
async fn locate(
    api: &Api,
    reference: Option<&String>,
    cidr: Option<&String>,
) -> Result<(String, Option<Subnet>)> {
    let subnet = match (reference, cidr) {
        (Some(name), _) => {
            let (networks, what) = (
                look_up(api, "networks", name).await?,
                format!("network or subnet {name:?}"),
            );
            if !networks.is_empty() {
                return Ok((only(networks, &what, Named::describe)?.id, None));
            }
            only(
                look_up(api, "subnets", name).await?,
                &what,
                Subnet::describe,
            )?
        }
        (None, Some(cidr)) => {
            let subnets = api.list(NEUTRON, &["subnets"], &[("cidr", cidr)]).await?;
            only(
                subnets,
                &format!("subnet with config.nodeCIDR {cidr:?}"),
                Subnet::describe,
            )?
        }
        (None, None) => {
            let mut networks: Vec<Named> = api.list(NEUTRON, &["networks"], &[]).await?;
            networks.retain(|network| !network.external);
            return Ok((
                only(
                    networks,
                    "network to use in place of config.network",
                    Named::describe,
                )?
                .id,
                None,
            ));
        }
    };
    Ok((subnet.network_id.clone(), Some(subnet)))
}

/// The guest learns its prefix, gateway and DNS servers from the subnet, so others cannot be honoured.
async fn fixed_ips(
    api: &Api,
    network_id: &str,
    named: Option<Subnet>,
    interface: &Interface,
) -> Result<Vec<FixedIp>> {
    let mut fixed_ips = Vec::new();
    let subnets = match named {
        Some(subnet) => {
            if interface.addresses.is_empty() {
                fixed_ips.push(FixedIp {
                    subnet_id: subnet.id.clone(),
                    ip_address: None,
                });
            }
            vec![subnet]
        }
        None if interface.addresses.is_empty() && interface.nameservers.is_empty() => Vec::new(),
        None => {
            api.list(NEUTRON, &["subnets"], &[("network_id", network_id)])
                .await?
        }
    };
    for fixed in &interface.addresses {
        let Some(subnet) = subnets.iter().find(|subnet| subnet.holds(fixed)) else {
            let known = subnets
                .iter()
                .map(Subnet::describe)
                .collect::<Vec<_>>()
                .join(", ");
            return Err(invalid(format!(
                "{}/{} is in none of the subnets {known}",
                fixed.address, fixed.prefix
            )));
        };
        if let Some(gateway) = fixed
            .gateway
            .filter(|&gateway| Some(gateway) != subnet.gateway_ip)
        {
            return Err(invalid(format!(
                "{gateway} is not the gateway of the subnet {}",
                subnet.describe()
            )));
        }
        fixed_ips.push(FixedIp {
            subnet_id: subnet.id.clone(),
            ip_address: Some(fixed.address),
        });
    }
    let offered = |server: &IpAddr| {
        subnets
            .iter()
            .any(|subnet| subnet.dns_nameservers.contains(server))
    };
    match interface.nameservers.iter().find(|server| !offered(server)) {
        Some(server) => Err(invalid(format!(
            "the name server {server} is not among the subnet's dns_nameservers"
        ))),
        None => Ok(fixed_ips),
    }
}
