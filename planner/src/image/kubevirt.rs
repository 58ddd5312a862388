//! KubeVirt names images inside lists of volumes, so the boot disk has to be found first.

use refit_crds::wording::text;
use serde_json::{Value, json};

use super::rule::{Refusal, Rule, scalar};

const VM: &str = "/virtualMachineTemplate/spec";

pub const RULE: Rule = Rule::Code {
    read: |spec| {
        let source = spec.pointer(&boot_source(spec)?)?;
        match (source["namespace"].as_str(), source["name"].as_str()) {
            (Some(namespace), Some(name)) => Some(format!("{namespace}/{name}")),
            (None, Some(name)) => Some(name.into()),
            _ => scalar(source),
        }
    },
    write: |spec, image, _| {
        let unclear =
            || Refusal::Shape(text!("has no boot disk with an image that Refit can tell"));
        let pointer = boot_source(spec).ok_or_else(unclear)?;
        let source = spec.pointer_mut(&pointer).ok_or_else(unclear)?;
        let name = image.name;
        if source.is_object() {
            let (namespace, name) = name
                .split_once('/')
                .map_or((None, name), |(namespace, name)| (Some(namespace), name));
            if name.contains(['/', ':']) {
                return Err(Refusal::Shape(text!(
                    "boots from an object in the cluster, which {image} does not name",
                    image = image.name
                )));
            }
            source["name"] = name.into();
            if let Some(namespace) = namespace {
                source["namespace"] = namespace.into();
            }
        } else if pointer.ends_with("/http/url") && !name.contains("://") {
            return Err(Refusal::Shape(text!(
                "boots from a URL, which {name} is not",
                name
            )));
        } else if pointer.ends_with("/registry/url") && !name.contains("://") {
            *source = json!(format!("docker://{name}"));
        } else {
            *source = name.into();
        }
        Ok(Vec::new())
    },
};

/// The pointer to the boot disk's image: that of the lowest `bootOrder`, else of the first disk.
fn boot_source(spec: &Value) -> Option<String> {
    let list = |pointer: &str| {
        spec.pointer(&format!("{VM}{pointer}"))
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
    };
    let volumes: Vec<_> = list("/template/spec/volumes").collect();
    let boot_disk = list("/template/spec/domain/devices/disks")
        .min_by_key(|disk| disk["bootOrder"].as_u64().unwrap_or(u64::MAX));
    let index = match boot_disk {
        Some(disk) => volumes
            .iter()
            .position(|volume| volume["name"] == disk["name"])?,
        None if volumes.len() == 1 => 0,
        None => return None,
    };
    if volumes[index]["containerDisk"]["image"].is_string() {
        return Some(format!(
            "{VM}/template/spec/volumes/{index}/containerDisk/image"
        ));
    }
    let data_volume = volumes[index]["dataVolume"]["name"].as_str()?;
    let index = list("/dataVolumeTemplates")
        .position(|template| template["metadata"]["name"] == data_volume)?;
    let sources = [
        "source/registry/url",
        "source/http/url",
        "source/pvc",
        "source/snapshot",
        "sourceRef",
    ];
    let mut pointers = sources
        .iter()
        .map(|source| format!("{VM}/dataVolumeTemplates/{index}/spec/{source}"));
    pointers.find(|pointer| spec.pointer(pointer).is_some())
}
