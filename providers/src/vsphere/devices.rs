//! Disks and network cards, in a VM's `config.hardware` and in changes to it.

use super::{
    client::Client,
    collector::{self, Object},
    inventory,
};
use crate::{Error, ErrorKind, Result, element::Element};

const KIB_PER_GIB: u64 = 1 << 20;
/// Of a SCSI controller, which takes one of them itself.
const UNITS: u8 = 16;
const CONTROLLERS_UNIT: u8 = 7;
const CARD_TYPES: &[&str] = &[
    "VirtualVmxnet",
    "VirtualE1000",
    "VirtualPCNet32",
    "VirtualSriovEthernetCard",
];

pub fn key(device: &Element) -> i64 {
    device.signed_at("key").unwrap_or_default()
}

fn select(hardware: &Element, wanted: impl Fn(&str) -> bool) -> Vec<&Element> {
    let mut devices: Vec<_> = hardware
        .all("device")
        .into_iter()
        .filter(|device| wanted(device.schema_type()))
        .collect();
    devices.sort_by_key(|device| key(device));
    devices
}

/// The boot disk comes first.
pub fn disks(hardware: &Element) -> Vec<&Element> {
    select(hardware, |kind| kind == "VirtualDisk")
}

/// In the order in which they were added.
pub fn cards(hardware: &Element) -> Vec<&Element> {
    select(hardware, |kind| {
        CARD_TYPES.iter().any(|family| kind.starts_with(family))
    })
}

/// Rounded up.
pub fn size_gib(disk: &Element) -> Option<u32> {
    u64::try_from(disk.signed_at("capacityInKB")?)
        .ok()?
        .div_ceil(KIB_PER_GIB)
        .try_into()
        .ok()
}

fn change(operation: &str, device: Element) -> Element {
    Element::new("deviceChange")
        .field("operation", operation)
        .child(device)
}

/// With no file operation, a removed disk's files stay.
pub fn remove(device: &Element) -> Element {
    change("remove", device.clone())
}

/// The change that grows the disk to `gib`, unless it is that large.
pub fn grow(disk: &Element, gib: u32) -> Option<Element> {
    let kib = u64::from(gib) * KIB_PER_GIB;
    let mut grown = disk.clone();
    for field in &mut grown.children {
        match field.name.as_str() {
            "capacityInKB" if field.text.parse().is_ok_and(|current: u64| current >= kib) => {
                return None;
            }
            "capacityInKB" => field.text = kib.to_string(),
            "capacityInBytes" => field.text = (kib << 10).to_string(),
            _ => {}
        }
    }
    Some(change("edit", grown))
}

/// Where a disk hangs: its controller's key and its unit.
pub fn slot(disk: &Element) -> String {
    format!(
        "{}:{}",
        disk.text_at("controllerKey"),
        disk.text_at("unitNumber")
    )
}

/// The changes that add empty thin disks beside the boot disk, each with its slot.
pub fn add_disks(hardware: &Element, sizes_gib: &[u32]) -> Result<Vec<(Element, String)>> {
    let controller = disks(hardware)
        .first()
        .map_or("", |boot| boot.text_at("controllerKey"));
    let taken: Vec<_> = hardware.all("device").into_iter().map(slot).collect();
    let is_free =
        |unit: &u8| *unit != CONTROLLERS_UNIT && !taken.contains(&format!("{controller}:{unit}"));
    let mut units = (0..UNITS).filter(is_free);
    let add = |gib: &u32| {
        let full = || {
            Error::new(
                ErrorKind::InvalidRequest,
                "the boot disk's controller has no room for the data disks",
            )
        };
        let unit = units.next().ok_or_else(full)?;
        // With no file name, vCenter puts it in the VM's folder.
        let backing = Element::new("backing")
            .typed("VirtualDiskFlatVer2BackingInfo")
            .field("fileName", "")
            .field("diskMode", "persistent")
            .field("thinProvisioned", true);
        let disk = Element::new("device")
            .typed("VirtualDisk")
            .field("key", format!("-{}", 200 + u32::from(unit)))
            .child(backing)
            .field("controllerKey", controller)
            .field("unitNumber", unit)
            .field("capacityInKB", u64::from(*gib) * KIB_PER_GIB);
        let slot = slot(&disk);
        let change = Element::new("deviceChange")
            .field("operation", "add")
            .field("fileOperation", "create");
        Ok((change.child(disk), slot))
    };
    sizes_gib.iter().map(add).collect()
}

/// The file of each disk, and those that it rests on.
pub fn disk_files(hardware: &Element) -> Vec<&str> {
    let chain = |disk| {
        std::iter::successors(Element::find(disk, "backing"), |backing| {
            backing.find("parent")
        })
    };
    disks(hardware)
        .into_iter()
        .flat_map(chain)
        .filter_map(|backing| backing.value_at("fileName"))
        .collect()
}

pub async fn add_card(client: &Client, index: usize, network: &Object) -> Result<Element> {
    let connection = Element::new("connectable")
        .field("startConnected", true)
        .field("allowGuestControl", true)
        .field("connected", false);
    let card = Element::new("device")
        .typed("VirtualVmxnet3")
        // A negative key stands in until vCenter assigns one.
        .field("key", format!("-{}", 100 + index))
        .child(backing(client, network).await?)
        .child(connection)
        .field("addressType", "generated");
    Ok(change("add", card))
}

async fn backing(client: &Client, network: &Object) -> Result<Element> {
    let backing = Element::new("backing");
    Ok(match network.id.kind.as_str() {
        // An NSX segment on a distributed switch is one of these too.
        "DistributedVirtualPortgroup" => {
            let group = collector::read_existing(
                client,
                &network.id,
                &["key", "config.distributedVirtualSwitch"],
            )
            .await?;
            let switch = group
                .ref_at("config.distributedVirtualSwitch")
                .ok_or_else(|| {
                    let name = inventory::name(&network.properties);
                    Error::new(
                        ErrorKind::Forbidden,
                        format!("the login may not read the distributed switch of {name:?}"),
                    )
                })?;
            let switch = collector::read_existing(client, &switch, &["uuid"]).await?;
            let port = Element::new("port")
                .field("switchUuid", switch.required_text("uuid")?)
                .field("portgroupKey", group.required_text("key")?);
            backing
                .typed("VirtualEthernetCardDistributedVirtualPortBackingInfo")
                .child(port)
        }
        "OpaqueNetwork" => {
            let segment = collector::read_existing(client, &network.id, &["summary"]).await?;
            backing
                .typed("VirtualEthernetCardOpaqueNetworkBackingInfo")
                .field(
                    "opaqueNetworkId",
                    segment.required_text("summary/opaqueNetworkId")?,
                )
                .field(
                    "opaqueNetworkType",
                    segment.required_text("summary/opaqueNetworkType")?,
                )
        }
        _ => backing
            .typed("VirtualEthernetCardNetworkBackingInfo")
            .field("deviceName", network.properties.required_text("name")?)
            .child(network.id.named("network")),
    })
}
