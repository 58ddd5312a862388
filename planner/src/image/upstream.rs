//! The image fields of upstream providers that are more than one name.

use refit_crds::wording::{Text, text};
use serde_json::{Value, json};

use super::rule::{Image, Refusal, Rule, SideEffects, is_uuid, scalar};

pub const VSPHERE: Rule = Rule::Code {
    read: |spec| scalar(&spec["template"]),
    write: |spec, image, _| {
        spec["template"] = image.name.into();
        Ok(vsphere_clone_effect(spec, image).into_iter().collect())
    },
};

/// That provider makes a full clone, without a word, when a linked clone's snapshot is missing.
fn vsphere_clone_effect(spec: &Value, image: Image) -> Option<Text> {
    let snapshots = image.found.and_then(|found| found.snapshots.as_ref());
    let mode = spec["cloneMode"].as_str().unwrap_or_default();
    if mode == "fullClone" {
        return disk_effect(spec["diskGiB"].as_u64(), image);
    }
    let full = text!("a full clone is made instead of a linked one, and diskGiB takes effect");
    match (
        spec["snapshot"].as_str().filter(|name| !name.is_empty()),
        snapshots,
    ) {
        (Some(name), None) => Some(text!(
            "unless it has a snapshot named {name}, {full}",
            name,
            full
        )),
        (Some(name), Some(all)) if !all.iter().any(|one| one == name) => {
            Some(text!("which has no snapshot {name}, {full}", name, full))
        }
        (None, Some(all)) if all.is_empty() => Some(text!("which has no snapshot, {full}", full)),
        (None, Some(_)) if mode.is_empty() && spec["diskGiB"].is_u64() => Some(text!(
            "which has a snapshot, a linked clone is made and diskGiB is ignored"
        )),
        _ => None,
    }
}

fn disk_effect(disk_gib: Option<u64>, image: Image) -> Option<Text> {
    let (size, needed) = (disk_gib?, image.found?.min_disk_gib?);
    (size < needed.into()).then(|| {
        text!(
            "the boot disk of {size} GiB is below the {needed} GiB that the image needs",
            size,
            needed
        )
    })
}

pub const OPENSTACK: Rule = Rule::Code {
    read: |spec| {
        ["/id", "/filter/name", "/imageRef/name"]
            .iter()
            .find_map(|place| scalar(spec["image"].pointer(place)?))
    },
    write: |spec, image, _| {
        let old = spec["image"].take();
        let mut effects: SideEffects = disk_effect(spec["rootVolume"]["sizeGiB"].as_u64(), image)
            .into_iter()
            .collect();
        // `image` takes exactly one key. A template that goes by name keeps doing so.
        let by_name = old["filter"].is_object()
            && image
                .found
                .map_or(!is_uuid(image.name), |found| found.name == image.name);
        spec["image"] = match image.id(is_uuid) {
            Ok(id) if !by_name => json!({"id": id}),
            _ => json!({"filter": {"name": image.name}}),
        };
        if old["filter"]["tags"]
            .as_array()
            .is_some_and(|tags| !tags.is_empty())
        {
            effects.push(text!("the image is chosen without image.filter.tags"));
        }
        if old["imageRef"].is_object() {
            effects.push(text!(
                "the image is taken from Glance, not through image.imageRef"
            ));
        }
        Ok(effects)
    },
};

pub const CLOUD_DIRECTOR: Rule = Rule::Code {
    read: |spec| {
        Some(format!(
            "{}/{}",
            spec["catalog"].as_str().unwrap_or_default(),
            spec["template"].as_str()?
        ))
    },
    write: |spec, image, provider| {
        let old_catalog = spec["catalog"].as_str().unwrap_or_default().to_owned();
        let configured = provider
            .config
            .get("catalog")
            .and_then(Value::as_str)
            .filter(|name| !name.is_empty());
        let path = image
            .found
            .and_then(|found| found.path.as_deref())
            .unwrap_or(image.name);
        let (catalog, template) = path
            .split_once('/')
            .unwrap_or((configured.unwrap_or(&old_catalog), path));
        spec["catalog"] = catalog.into();
        spec["template"] = template.into();
        let moved = (catalog != old_catalog).then(|| {
            text!(
                "the catalog changes from {old_catalog} to {catalog}",
                old_catalog,
                catalog
            )
        });
        Ok(moved.into_iter().collect())
    },
};

pub const YANDEX: Rule = Rule::Code {
    read: |spec| scalar(&spec["bootDisk"]["imageID"]),
    write: |spec, image, _| {
        let id = image.id(|text| {
            text.len() == 20
                && text
                    .chars()
                    .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
        })?;
        let disk = spec["bootDisk"]
            .as_object_mut()
            .ok_or_else(|| Refusal::Shape(text!("has no bootDisk")))?;
        disk.insert("imageID".into(), id.into());
        Ok(Vec::new())
    },
};

/// An entry is `VMID`, `NODE/VMID` or `tags:A,B`.
pub const PROXMOX: Rule = Rule::Code {
    read: |spec| match spec["templateSelector"]["matchTags"].as_array() {
        Some(tags) => Some(format!(
            "tags:{}",
            tags.iter()
                .filter_map(Value::as_str)
                .collect::<Vec<_>>()
                .join(",")
        )),
        None => Some(format!(
            "{}/{}",
            spec["sourceNode"].as_str()?,
            spec["templateID"].as_u64()?
        )),
    },
    write: |spec, image, _| {
        let Value::Object(fields) = spec else {
            return Err(Refusal::Shape(text!("has no spec")));
        };
        // The two ways to name a source exclude each other.
        let (selector, node) = (
            fields.remove("templateSelector"),
            fields.remove("sourceNode"),
        );
        fields.remove("templateID");
        if let Some(tags) = image.name.strip_prefix("tags:") {
            let mut selector = selector
                .filter(Value::is_object)
                .unwrap_or_else(|| json!({}));
            selector["matchTags"] = tags.split(',').map(str::trim).collect();
            spec["templateSelector"] = selector;
            return Ok(node
                .map(|_| text!("the source is chosen by tags, on any node"))
                .into_iter()
                .collect());
        }
        let id = image.id(|_| true)?;
        let (named_node, number) = id
            .split_once('/')
            .map_or((None, id), |(node, number)| (Some(node.into()), number));
        spec["templateID"] = number.parse::<u32>().map_err(|_| Refusal::NeedsId)?.into();
        spec["sourceNode"] = named_node.or(node).ok_or(Refusal::NeedsId)?;
        Ok(selector
            .map(|_| text!("the source is a fixed VM, not one chosen by tags"))
            .into_iter()
            .collect())
    },
};
