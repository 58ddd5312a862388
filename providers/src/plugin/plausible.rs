//! Refuses replies that would mislead a controller or bloat a status.

use std::{collections::HashSet, net::IpAddr};

use crate::{Address, AddressType, Error, ErrorKind, Owner, Result, Template, Vm, VmState};

const MOST_TEMPLATES: usize = 10_000;
/// A provider's status lists 500 templates, and etcd holds 1.5 MiB in one object.
const TEMPLATE_BYTES: usize = 1024;
/// The limit of a Machine's `spec.providerID`.
const PROVIDER_ID_BYTES: usize = 512;
const MOST_ADDRESSES: usize = 64;
const HOST_NAME_BYTES: usize = 253;

fn require(holds: bool, problem: impl FnOnce() -> String) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(Error::new(
            ErrorKind::UnexpectedReply,
            format!("the plugin sent {}", problem()),
        ))
    }
}

pub fn templates(templates: Vec<Template>) -> Result<Vec<Template>> {
    require(templates.len() <= MOST_TEMPLATES, || {
        format!("more than {MOST_TEMPLATES} templates")
    })?;
    let mut ids = HashSet::new();
    for (index, template) in templates.iter().enumerate() {
        let Template {
            id,
            revision,
            name,
            path,
            kube_version,
            snapshots,
            marker,
            min_disk_gib: _,
            size_bytes: _,
            created_at: _,
        } = template;
        let mut texts = [id, name]
            .into_iter()
            .chain(revision)
            .chain(path)
            .chain(kube_version)
            .chain(marker)
            .chain(snapshots.iter().flatten());
        let fits = serde_json::to_vec(template).is_ok_and(|json| json.len() <= TEMPLATE_BYTES);
        require(fits, || {
            format!("templates[{index}], which takes more than {TEMPLATE_BYTES} bytes")
        })?;
        require(!id.is_empty() && !name.is_empty(), || {
            format!("templates[{index}] without an id or a name")
        })?;
        let printable = texts.all(|text| !text.contains(char::is_control));
        require(printable, || {
            format!("templates[{index}] with a control character")
        })?;
        require(ids.insert(id), || {
            format!("two templates with the id {id:?}")
        })?;
    }
    Ok(templates)
}

pub fn vm(vm: Vm, owner: &Owner) -> Result<Vm> {
    require(vm.marker == owner.marker, || {
        format!("a VM with another owner's marker, not {}", owner.marker)
    })?;
    let started = matches!(vm.state, VmState::Running | VmState::Stopped);
    require(!started || !vm.provider_id.is_empty(), || {
        format!("a {:?} VM without a provider ID", vm.state)
    })?;
    require(is_word(&vm.provider_id, PROVIDER_ID_BYTES), || {
        format!(
            "a provider ID that is not at most {PROVIDER_ID_BYTES} ASCII characters without spaces"
        )
    })?;
    require(vm.addresses.len() <= MOST_ADDRESSES, || {
        format!("more than {MOST_ADDRESSES} addresses")
    })?;
    for (index, Address { type_, address }) in vm.addresses.iter().enumerate() {
        let valid = match type_ {
            AddressType::Hostname => !address.is_empty() && is_word(address, HOST_NAME_BYTES),
            AddressType::InternalIP | AddressType::ExternalIP => address.parse::<IpAddr>().is_ok(),
        };
        require(valid, || {
            format!("addresses[{index}], which is no valid {type_:?}")
        })?;
    }
    Ok(vm)
}

fn is_word(text: &str, most: usize) -> bool {
    text.len() <= most && text.bytes().all(|byte| byte.is_ascii_graphic())
}
