//! A VM's interfaces and their addresses.

use std::{
    net::{IpAddr, Ipv4Addr},
    str::FromStr,
};

use super::{Options, refused};
use crate::{Error, ErrorKind, Interface, Result, StaticAddress};

/// Lower addresses are the user's, for such things as a control plane's endpoint.
const FIRST_HOST: u32 = 10;

/// The bridge's own address and prefix.
#[derive(Clone, Copy, Debug)]
pub struct Subnet {
    gateway: Ipv4Addr,
    prefix: u8,
}

impl FromStr for Subnet {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text
            .split_once('/')
            .and_then(|(gateway, prefix)| gateway.parse().ok().zip(prefix.parse().ok()));
        let subnet = parts.map(|(gateway, prefix)| Self { gateway, prefix });
        subnet
            .filter(|it| (8..=28).contains(&it.prefix))
            .ok_or("expected an IPv4 address and a prefix of 8 to 28")
    }
}

impl Subnet {
    fn free(self, taken: &[IpAddr]) -> Result<StaticAddress> {
        let size = 1 << (32 - self.prefix);
        let start = self.gateway.to_bits() & !(size - 1);
        let mut addresses =
            (FIRST_HOST..size - 1).map(|host| IpAddr::from(Ipv4Addr::from_bits(start + host)));
        let address =
            addresses.find(|address| *address != self.gateway && !taken.contains(address));
        let address = address.ok_or_else(|| {
            Error::new(ErrorKind::QuotaExceeded, "the subnet has no free address")
        })?;
        Ok(StaticAddress {
            address,
            prefix: self.prefix,
            gateway: Some(self.gateway.into()),
        })
    }
}

/// The one interface of a VM, if it has any.
pub fn interface(
    options: &Options,
    asked: &[Interface],
    taken: &[IpAddr],
) -> Result<Option<Interface>> {
    let mut interface = match (asked, &options.bridge) {
        ([], None) => return Ok(None),
        (_, None) => {
            return Err(refused(
                "the machine asks for a network, and the plugin runs without --bridge",
            ));
        }
        ([], _) => Interface::default(),
        ([only], Some(bridge)) if only.network.as_ref().is_none_or(|name| name == bridge) => {
            only.clone()
        }
        (_, Some(bridge)) => {
            return Err(refused(format!(
                "a VM has one interface, on the network {bridge}"
            )));
        }
    };
    if let Some(subnet) = options.subnet.filter(|_| interface.addresses.is_empty()) {
        interface.addresses.push(subnet.free(taken)?);
    }
    if interface.nameservers.is_empty() {
        interface.nameservers.clone_from(&options.nameservers);
    }
    Ok(Some(interface))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vm_gets_the_lowest_free_address_until_the_subnet_is_full() {
        let subnet = "192.0.2.27/28".parse().ok();
        let options = Options {
            bridge: Some("br0".into()),
            subnet,
            ..Options::default()
        };
        let mut taken = Vec::new();
        let error = loop {
            match interface(&options, &[], &taken) {
                Ok(given) => taken.push(given.unwrap().addresses[0].address),
                Err(error) => break error,
            }
        };
        assert_eq!(
            taken,
            [26, 28, 29, 30].map(|last| IpAddr::from([192, 0, 2, last]))
        );
        assert_eq!(error.kind, ErrorKind::QuotaExceeded);
    }

    #[test]
    fn a_network_that_is_not_the_bridge_is_refused() {
        let asked = [Interface {
            network: Some("other".into()),
            ..Interface::default()
        }];
        for bridge in [None, Some("br0".into())] {
            let options = Options {
                bridge,
                ..Options::default()
            };
            assert_eq!(
                interface(&options, &asked, &[]).unwrap_err().kind,
                ErrorKind::InvalidRequest
            );
        }
    }
}
