//! One datacenter's folders, clusters, pools, datastores and networks, and how settings name them.

use std::collections::HashMap;

use super::{
    client::Client,
    collector::{self, Object},
    settings::Choice,
    xml::Ref,
};
use crate::{Error, ErrorKind, Result, element::Element};

pub const CHILDREN: (&str, &str) = ("Folder", "childEntity");
const EDGES: &[(&str, &str)] = &[
    CHILDREN,
    ("Datacenter", "vmFolder"),
    ("Datacenter", "hostFolder"),
    ("Datacenter", "datastoreFolder"),
    ("Datacenter", "networkFolder"),
    ("ComputeResource", "resourcePool"),
    ("ResourcePool", "resourcePool"),
];
const WANTED: &[(&str, &[&str])] = &[
    ("Datacenter", &["name", "parent", "vmFolder"]),
    ("Folder", &["name", "parent"]),
    (
        "ComputeResource",
        &["name", "parent", "resourcePool", "datastore", "network"],
    ),
    ("ResourcePool", &["name", "parent", "owner"]),
    ("Datastore", &["name", "parent", "summary"]),
    ("Network", &["name", "parent"]),
    ("DistributedVirtualPortgroup", &["config.uplink"]),
];
/// Deeper than vCenter lets an inventory be.
const DEPTH_LIMIT: usize = 64;

pub struct Inventory {
    objects: HashMap<Ref, Object>,
    vm_folder: Ref,
}

impl Inventory {
    pub async fn load(client: &Client, datacenter: Option<&Choice>) -> Result<Self> {
        let root = client.service("rootFolder").await?;
        let top = collector::walk(client, &root, &[CHILDREN], &WANTED[..2]).await?;
        let mut inventory = Self {
            objects: HashMap::new(),
            vm_folder: root,
        };
        inventory.add(top);
        let datacenter = inventory.choose(
            "datacenter",
            datacenter,
            inventory.of_kind(&["Datacenter"]),
            None,
        )?;
        let vm_folder = datacenter.properties.required_ref("vmFolder")?;
        let below = collector::walk(client, &datacenter.id, EDGES, WANTED).await?;
        inventory.add(below);
        Ok(Self {
            vm_folder,
            ..inventory
        })
    }

    fn add(&mut self, objects: Vec<Object>) {
        self.objects.extend(
            objects
                .into_iter()
                .map(|object| (object.id.clone(), object)),
        );
    }

    pub fn get(&self, id: &Ref) -> Result<&Object> {
        let hidden = || {
            Error::new(
                ErrorKind::Forbidden,
                format!("the login cannot see the {} {}", id.kind, id.value),
            )
        };
        self.objects.get(id).ok_or_else(hidden)
    }

    pub fn of_kind(&self, kinds: &[&str]) -> Vec<&Object> {
        self.objects
            .values()
            .filter(|object| kinds.contains(&object.id.kind.as_str()))
            .collect()
    }

    /// The object, then its parents up to the root folder.
    fn lineage<'a>(&'a self, object: &'a Object) -> impl Iterator<Item = &'a Object> {
        let parent = |child: &&Object| self.objects.get(&child.properties.ref_at("parent")?);
        std::iter::successors(Some(object), parent).take(DEPTH_LIMIT)
    }

    /// Such as `/DC0/vm/images/debian`.
    pub fn path(&self, object: &Object) -> String {
        let below_root = self
            .lineage(object)
            .filter(|object| object.properties.ref_at("parent").is_some());
        below_root.fold(String::new(), |path, object| {
            format!(
                "/{}{path}",
                object.properties.value_at("name").unwrap_or_default()
            )
        })
    }

    /// The VM folder that `choice` names, or else the datacenter's top one.
    pub fn vm_folder(&self, choice: Option<&Choice>) -> Result<Ref> {
        if choice.is_none() {
            return Ok(self.vm_folder.clone());
        }
        let mut folders = self.of_kind(&["Folder"]);
        folders.retain(|folder| {
            self.lineage(folder)
                .any(|ancestor| ancestor.id == self.vm_folder)
        });
        Ok(self.choose("folder", choice, folders, None)?.id.clone())
    }

    /// Whether `reference` is the object's name, id, URL, path or the end of its path.
    pub fn answers_to(&self, object: &Object, reference: &str) -> bool {
        let (path, trimmed) = (self.path(object), reference.trim_end_matches('/'));
        let url = object
            .properties
            .value_at("summary/url")
            .map(|url| url.trim_end_matches('/'));
        name(&object.properties) == reference
            || object.id.value == reference
            || url == Some(trimmed)
            || path == trimmed
            || path.ends_with(&format!("/{}", trimmed.trim_start_matches("*/")))
    }

    /// The candidate that `choice` names or, with no choice, the only one. Among several, those in
    /// `preferred` win. `key` is the setting that makes the choice.
    pub fn choose<'a>(
        &self,
        key: &str,
        choice: Option<&Choice>,
        candidates: Vec<&'a Object>,
        preferred: Option<&[Element]>,
    ) -> Result<&'a Object> {
        let mut matches = candidates.clone();
        matches.retain(|object| choice.is_none_or(|choice| self.answers_to(object, &choice.value)));
        if let Some(preferred) = preferred
            && matches.iter().any(|object| holds(preferred, object))
        {
            matches.retain(|object| holds(preferred, object));
        }
        let list = |objects: &[&Object]| {
            let mut paths: Vec<_> = objects.iter().map(|object| self.path(object)).collect();
            paths.sort();
            if paths.is_empty() {
                "none".into()
            } else {
                paths.join(", ")
            }
        };
        match (&matches[..], choice) {
            ([only], _) => Ok(only),
            ([], Some(choice)) => Err(choice.invalid(&format!(
                "is not found; the login sees {}",
                list(&candidates)
            ))),
            (_, Some(choice)) => Err(choice.invalid(&format!("is ambiguous: {}", list(&matches)))),
            (_, None) => {
                let message = format!(
                    "config.{key} is required, since the login sees {}",
                    list(&matches)
                );
                Err(Error::new(ErrorKind::InvalidConfig, message))
            }
        }
    }
}

/// Whether an array of references holds the object.
pub fn holds(references: &[Element], object: &Object) -> bool {
    references
        .iter()
        .any(|reference| reference.text == object.id.value)
}

/// An object's name as its owner typed it: vCenter escapes three characters.
pub fn name(properties: &Element) -> String {
    properties
        .value_at("name")
        .unwrap_or_default()
        .replace("%2f", "/")
        .replace("%5c", "\\")
        .replace("%25", "%")
}
