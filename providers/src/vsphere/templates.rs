//! The datacenter's VM templates.

use super::{
    client::Client,
    collector::{self, Object},
    devices,
    inventory::{self, CHILDREN, Inventory},
    settings::Choice,
    xml::Ref,
};
use crate::{NewImage, Result, Template, Time, element::Element};

/// The vApp property that image-builder stamps on an OVA. A line `KEY=value` in the notes also serves.
const VERSION_KEY: &str = "KUBERNETES_SEMVER";
const MARKER_KEY: &str = "REFIT_MARKER";
const DETAILS: &[&str] = &[
    "name",
    "parent",
    "config.instanceUuid",
    "config.changeVersion",
    "config.annotation",
    "config.vAppConfig",
    "config.hardware",
    "config.createDate",
    "summary.storage",
    "snapshot",
];

/// A template, with what cloning it needs.
pub struct Source {
    pub id: Ref,
    pub template: Template,
    pub hardware: Element,
    pub current_snapshot: Option<Ref>,
    pub snapshots: Vec<(String, Ref)>,
}

pub async fn list(
    client: &Client,
    inventory: &Inventory,
    folder: Option<&Choice>,
) -> Result<Vec<Source>> {
    let wanted: &[(&str, &[&str])] = &[
        ("Folder", &["name"]),
        ("VirtualMachine", &["config.template"]),
    ];
    let vms = collector::walk(client, &inventory.vm_folder(folder)?, &[CHILDREN], wanted).await?;
    let templates = vms
        .into_iter()
        .filter(|vm| vm.properties.value_at("config.template") == Some("true"));
    let ids: Vec<_> = templates.map(|vm| vm.id).collect();
    Ok(collector::read_all(client, &ids, DETAILS)
        .await?
        .iter()
        .map(|vm| source(inventory, vm))
        .collect())
}

fn source(inventory: &Inventory, vm: &Object) -> Source {
    let properties = &vm.properties;
    let hardware = properties
        .find("config.hardware")
        .cloned()
        .unwrap_or_default();
    let snapshots = snapshots(properties.items("snapshot"));
    let notes = properties.text_at("config.annotation");
    let template = Template {
        id: properties
            .value_at("config.instanceUuid")
            .unwrap_or(&vm.id.value)
            .into(),
        // A template can be turned into a VM, changed, and turned back.
        revision: properties
            .value_at("config.changeVersion")
            .map(str::to_owned),
        name: inventory::name(properties),
        path: Some(inventory.path(vm)),
        kube_version: kube_version(properties).map(str::to_owned),
        min_disk_gib: devices::disks(&hardware)
            .first()
            .and_then(|disk| devices::size_gib(disk)),
        snapshots: Some(snapshots.iter().map(|(name, _)| name.clone()).collect()),
        size_bytes: properties.number_at("summary.storage/committed"),
        created_at: properties
            .text_at("config.createDate")
            .parse()
            .ok()
            .map(Time),
        // A clone has the same notes, and another UUID.
        marker: marker(notes)
            .filter(|marker| marker.eq_ignore_ascii_case(properties.text_at("config.instanceUuid")))
            .map(str::to_owned),
    };
    let current_snapshot = properties.ref_at("snapshot/currentSnapshot");
    Source {
        id: vm.id.clone(),
        template,
        hardware,
        current_snapshot,
        snapshots,
    }
}

fn kube_version(vm: &Element) -> Option<&str> {
    let mut properties = vm.items("config.vAppConfig").iter();
    let stamp = properties
        .find(|entry| entry.name == "property" && entry.value_at("id") == Some(VERSION_KEY));
    let stamped =
        stamp.and_then(|stamp| stamp.value_at("value").or(stamp.value_at("defaultValue")));
    stamped
        .map(str::trim)
        .or_else(|| noted(vm.text_at("config.annotation"), VERSION_KEY))
}

/// The notes of a template that Refit makes.
pub fn notes(image: &NewImage) -> String {
    let digest = image
        .sha256
        .iter()
        .map(|digest| format!("\nSHA256={digest}"));
    let (owner, version) = (&image.owner, &image.kube_version);
    format!(
        "Made by Refit.\n{VERSION_KEY}={version}\n{MARKER_KEY}={}{}",
        owner.marker,
        String::from_iter(digest)
    )
}

pub fn marker(notes: &str) -> Option<&str> {
    noted(notes, MARKER_KEY)
}

fn noted<'a>(notes: &'a str, key: &str) -> Option<&'a str> {
    let mut lines = notes.lines();
    lines
        .find_map(|line| line.trim().strip_prefix(key)?.strip_prefix('='))
        .map(str::trim)
}

fn snapshots(fields: &[Element]) -> Vec<(String, Ref)> {
    let trees = fields.iter().filter(|field| {
        matches!(
            field.name.as_str(),
            "rootSnapshotList" | "childSnapshotList"
        )
    });
    let nested = trees.flat_map(|tree| {
        let own = tree
            .ref_at("snapshot")
            .map(|id| (inventory::name(tree), id));
        own.into_iter().chain(snapshots(&tree.children))
    });
    nested.collect()
}
