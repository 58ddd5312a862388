//! Providers that can find an image by the Machine's version, where the template names none.

use refit_crds::wording::text;
use serde_json::{Value, json};

use super::rule::{Refusal, Rule, is_uuid, scalar};

/// Whether a look-up's own pattern for names, if it has one, takes the version.
fn takes_version(format: &Value) -> bool {
    format
        .as_str()
        .is_none_or(|it| it.is_empty() || it.contains("K8sVersion"))
}

pub fn aws_looks_up(spec: &Value) -> bool {
    spec["ami"]["id"].is_null() && takes_version(&spec["imageLookupFormat"])
}

pub const AWS: Rule = Rule::Code {
    read: |spec| scalar(&spec["ami"]["id"]),
    write: |spec, image, _| {
        if !image.name.starts_with("ami-") {
            return Err(Refusal::Entry(text!("the id of an AMI as its template")));
        }
        spec["ami"] = json!({"id": image.name});
        Ok(Vec::new())
    },
};

/// Each names one version of an image's definition.
const AZURE_SOURCES: [&str; 3] = ["computeGallery", "sharedGallery", "marketplace"];

pub fn azure_looks_up(spec: &Value) -> bool {
    spec["image"].is_null()
}

fn azure_source(spec: &Value) -> Option<&'static str> {
    AZURE_SOURCES
        .into_iter()
        .find(|source| spec["image"][source].is_object())
}

/// An entry is a resource id, or a version of the definition that the template has.
pub const AZURE: Rule = Rule::Code {
    read: |spec| match azure_source(spec) {
        Some(source) => scalar(&spec["image"][source]["version"]),
        None => scalar(&spec["image"]["id"]),
    },
    write: |spec, image, _| {
        let is_version = image.name.starts_with(|c: char| c.is_ascii_digit());
        match azure_source(spec) {
            _ if image.name.starts_with('/') => spec["image"] = json!({"id": image.name}),
            Some(source) if is_version => spec["image"][source]["version"] = image.name.into(),
            _ => {
                let needed = text!(
                    "a resource id as its template, or a version of the image in the machine template"
                );
                return Err(Refusal::Entry(needed));
            }
        }
        Ok(Vec::new())
    },
};

fn gcp_key(spec: &Value) -> &'static str {
    match spec["image"].is_null() && spec["imageFamily"].is_string() {
        true => "imageFamily",
        false => "image",
    }
}

pub fn gcp_looks_up(spec: &Value) -> bool {
    spec[gcp_key(spec)].is_null()
}

pub const GCP: Rule = Rule::Code {
    read: |spec| scalar(&spec[gcp_key(spec)]),
    write: |spec, image, _| {
        let is_image = image.name.contains("/images/") && !image.name.contains("/family/");
        let key = if is_image { "image" } else { gcp_key(spec) };
        spec[key] = image.name.into();
        Ok(Vec::new())
    },
};

pub fn nutanix_looks_up(spec: &Value) -> bool {
    spec["imageLookup"].is_object() && takes_version(&spec["imageLookup"]["format"])
}

pub const NUTANIX: Rule = Rule::Code {
    read: |spec| scalar(&spec["image"][spec["image"]["type"].as_str()?]),
    write: |spec, image, _| {
        let key = if is_uuid(image.name) { "uuid" } else { "name" };
        spec["image"] = json!({"type": key, key: image.name});
        // The two exclude each other.
        spec.as_object_mut().and_then(|it| it.remove("imageLookup"));
        Ok(Vec::new())
    },
};
