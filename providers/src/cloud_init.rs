//! What cloud-init needs beside the bootstrap data.

use std::io::Write;

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Map, Value, json};

use crate::{Bootstrap, BootstrapFormat, Error, ErrorKind, Interface, Owner, Result};

/// Instance metadata, with the keys that cluster templates read as `ds.meta_data.*`.
pub fn metadata(owner: &Owner) -> Value {
    json!({"instance-id": owner.marker, "local-hostname": owner.name, "hostname": owner.name})
}

/// Network configuration, version 2, for interfaces that are told apart by their MAC addresses.
pub fn network<'a>(interfaces: impl IntoIterator<Item = (&'a Interface, &'a str)>) -> Value {
    let ethernets = interfaces.into_iter().enumerate().map(|(index, (interface, mac))| {
        let mut device = json!({"match": {"macaddress": mac.to_lowercase()}, "dhcp4": interface.addresses.is_empty()});
        if !interface.addresses.is_empty() {
            device["addresses"] =
                interface.addresses.iter().map(|fixed| format!("{}/{}", fixed.address, fixed.prefix)).collect();
        }
        for gateway in interface.addresses.iter().filter_map(|fixed| fixed.gateway) {
            // Every renderer of cloud-init reads these keys; not all read a default route.
            device[if gateway.is_ipv4() { "gateway4" } else { "gateway6" }] = json!(gateway);
        }
        if !interface.nameservers.is_empty() {
            device["nameservers"] = json!({"addresses": interface.nameservers});
        }
        (format!("id{index}"), device)
    });
    json!({"version": 2, "ethernets": ethernets.collect::<Map<_, _>>()})
}

/// Bootstrap data in base64.
pub struct Encoded {
    pub text: String,
    pub gzipped: bool,
}

/// Encodes the data within `limit` characters, compressing it if it does not fit otherwise.
pub fn encode(bootstrap: &Bootstrap, limit: usize) -> Result<Encoded> {
    let mut encoded = Encoded {
        text: BASE64_STANDARD.encode(&bootstrap.data),
        gzipped: false,
    };
    // Ignition does not unpack its configuration on every platform.
    if encoded.text.len() > limit && bootstrap.format == BootstrapFormat::CloudConfig {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
        let packed = gzip
            .write_all(bootstrap.data.as_bytes())
            .and_then(|()| gzip.finish());
        encoded = Encoded {
            text: BASE64_STANDARD.encode(packed.expect("writing to memory cannot fail")),
            gzipped: true,
        };
    }
    check_size(encoded.text.len(), limit)?;
    Ok(encoded)
}

/// For a driver that has no way to hand Ignition its configuration and host name.
pub fn refuse_ignition(bootstrap: &Bootstrap) -> Result<()> {
    if bootstrap.format == BootstrapFormat::Ignition {
        return Err(Error::new(
            ErrorKind::InvalidRequest,
            "this driver takes cloud-config data, not Ignition",
        ));
    }
    Ok(())
}

pub fn check_size(size: usize, limit: usize) -> Result<()> {
    if size > limit {
        let message = format!(
            "the bootstrap data takes {size} bytes as sent, and the platform allows {limit}"
        );
        return Err(Error::new(ErrorKind::BootstrapTooLarge, message));
    }
    Ok(())
}
