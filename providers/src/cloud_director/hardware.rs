//! A VM's `VirtualHardwareSection`, which is read, edited and sent back whole.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::api::OVF;
use crate::{Error, ErrorKind, Owner, Result, VmRequest, element::Element};

const VMW: &str = "http://www.vmware.com/schema/ovf";
pub const USER_DATA: &str = "guestinfo.userdata";
pub const METADATA: &str = "guestinfo.metadata";

// CIM resource types.
const CPU: &str = "3";
const MEMORY: &str = "4";
const DISK: &str = "17";

/// A named disk has a link of its own, and belongs to whoever attached it.
fn is_own(item: &Element, resource: &str) -> bool {
    item.text_at("ResourceType") == resource && item.get_at("HostResource", "disk").is_empty()
}

pub fn named_disks(section: &Element) -> Vec<&str> {
    let links = section
        .all("Item/HostResource")
        .into_iter()
        .map(|resource| resource.get("disk"));
    links.filter(|link| !link.is_empty()).collect()
}

pub fn boot_disk_mib(section: &Element) -> Option<u64> {
    section
        .children
        .iter()
        .find(|item| is_own(item, DISK))?
        .get_at("HostResource", "capacity")
        .parse()
        .ok()
}

/// A copy keeps its template's data. The owner's is set together with metadata that holds its marker.
pub fn has_bootstrap_data(section: &Element, owner: &Owner) -> bool {
    let entries = section.all("ExtraConfig");
    let value = |key| {
        let entry = entries.iter().find(|entry| entry.get("key") == key);
        entry.map_or("", |entry| entry.get("value"))
    };
    let metadata = BASE64_STANDARD.decode(value(METADATA)).unwrap_or_default();
    !value(USER_DATA).is_empty() && String::from_utf8_lossy(&metadata).contains(&owner.marker)
}

fn set_quantity<'a>(
    section: &'a mut Element,
    resource: &str,
    quantity: u64,
) -> Result<&'a mut Element> {
    let missing = section.lacks(&format!("item of resource type {resource}"));
    let item = section
        .children
        .iter_mut()
        .find(|item| is_own(item, resource))
        .ok_or(missing)?;
    if let Some(field) = item.child_mut("VirtualQuantity") {
        field.text = quantity.to_string();
    }
    Ok(item)
}

pub fn resize(section: &mut Element, request: &VmRequest) -> Result<()> {
    if let Some(cpus) = request.cpus {
        let cores = set_quantity(section, CPU, cpus.into())?.child_mut("CoresPerSocket");
        if let Some(cores) = cores.filter(|cores| {
            !cores
                .text
                .parse()
                .is_ok_and(|each| cpus.is_multiple_of(each))
        }) {
            cores.text = "1".into();
        }
    }
    if let Some(mib) = request.memory_mib {
        set_quantity(section, MEMORY, mib.into())?;
    }
    if let Some(gib) = request.disk_gib {
        let mib = u64::from(gib) * 1024;
        let present = boot_disk_mib(section).ok_or_else(|| section.lacks("disk size"))?;
        if mib < present {
            let message = format!(
                "diskGiB is {gib}, and the template's disk has {} GiB",
                present.div_ceil(1024)
            );
            return Err(Error::new(ErrorKind::InvalidRequest, message));
        }
        let resource = set_quantity(section, DISK, mib << 20)?.child_mut("HostResource");
        if let Some(capacity) = resource.and_then(|resource| resource.get_mut("capacity")) {
            *capacity = mib.to_string();
        }
    }
    Ok(())
}

/// Entries that are not sent keep their values, so those that were read are left out.
pub fn set_extra_config(section: &mut Element, entries: &[(&str, &str)]) {
    section
        .children
        .retain(|child| !child.is("ExtraConfig") && !child.is("Link"));
    section.children.extend(entries.iter().map(|(key, value)| {
        Element::new("vmw:ExtraConfig")
            .attr("xmlns:vmw", VMW)
            .attr("xmlns:ovf", OVF)
            .attr("ovf:required", true)
            .attr("vmw:key", key)
            .attr("vmw:value", value)
    }));
}
