//! What the guest reads at first boot, as `extraConfig` entries.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use crate::{
    BootstrapFormat, Error, ErrorKind, Interface, Result, VmRequest, cloud_init, element::Element,
};

const VALUE_LIMIT: usize = 64 << 10;

pub fn entry(key: &str, value: &str) -> Element {
    let value = Element::leaf("value", value).typed("xsd:string");
    Element::new("extraConfig")
        .typed("OptionValue")
        .field("key", key)
        .child(value)
}

fn encoded(key: &str, value: &str, encoding: &str) -> [Element; 2] {
    [
        entry(key, value),
        entry(&format!("{key}.encoding"), encoding),
    ]
}

/// The request's interfaces, of which there is at least one.
pub fn interfaces(request: &VmRequest) -> Vec<Interface> {
    if request.interfaces.is_empty() {
        vec![Interface::default()]
    } else {
        request.interfaces.clone()
    }
}

pub fn bootstrap(request: &VmRequest) -> Result<[Element; 2]> {
    let addressed = request
        .interfaces
        .iter()
        .any(|nic| !nic.addresses.is_empty() || !nic.nameservers.is_empty());
    let key = match request.bootstrap.format {
        BootstrapFormat::CloudConfig => "guestinfo.userdata",
        BootstrapFormat::Ignition if addressed => {
            let message = "static addresses and nameservers are set by cloud-init, and the bootstrap data is Ignition";
            return Err(Error::new(ErrorKind::InvalidRequest, message));
        }
        BootstrapFormat::Ignition => "guestinfo.ignition.config.data",
    };
    let data = cloud_init::encode(&request.bootstrap, VALUE_LIMIT)?;
    Ok(encoded(
        key,
        &data.text,
        if data.gzipped {
            "gzip+base64"
        } else {
            "base64"
        },
    ))
}

/// The host name and the network configuration, given the MAC address of each interface.
pub fn metadata(request: &VmRequest, macs: &[&str]) -> Result<Vec<Element>> {
    let interfaces = interfaces(request);
    if macs.len() != interfaces.len() {
        let message = format!(
            "the clone has {} network cards with a MAC address, not {}",
            macs.len(),
            interfaces.len()
        );
        return Err(Error::new(ErrorKind::TaskFailed, message));
    }
    let mut metadata = cloud_init::metadata(&request.owner);
    metadata["network"] = cloud_init::network(interfaces.iter().zip(macs.iter().copied()));
    // kubeadm must not start before DHCP has answered.
    metadata["wait-on-network"] =
        json!({"ipv4": interfaces.iter().any(|nic| nic.addresses.is_empty())});
    let [data, encoding] = encoded(
        "guestinfo.metadata",
        &BASE64_STANDARD.encode(metadata.to_string()),
        "base64",
    );
    Ok(vec![
        data,
        encoding,
        entry("guestinfo.hostname", &request.owner.name),
    ])
}
