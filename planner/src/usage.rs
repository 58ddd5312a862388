//! Who uses each image: what groups name, what Machines still run, and what steps and spares are about to.
//!
//! Someone will delete what is shown as unused, so every doubt counts as a use.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use refit_crds::{
    capi::ObjectRef,
    names::{self, capi},
    parse::{parse, parse_own},
    provider::{InfrastructureProvider, Template},
    upgrade::{ClusterUpgrade, StepState},
};
use serde_json::{Value, json};

use crate::image::Field;

/// What a user's rights have shown, of any number of namespaces.
#[derive(Default)]
pub struct Fleet {
    pub clusters: Vec<Value>,
    pub upgrades: Vec<Value>,
    /// MachineDeployments and MachinePools.
    pub workers: Vec<Value>,
    pub machines: Vec<Value>,
    pub spares: Vec<Value>,
    /// By namespace: control planes, and the infrastructure of clusters, groups and Machines.
    pub referenced: BTreeMap<(String, ObjectRef), Value>,
    /// Whether some namespace or kind could not be read.
    pub is_partial: bool,
}

struct Use {
    /// namespace/cluster/group
    user: String,
    /// As the user spells it, if that can be read.
    image: Option<String>,
    /// The user's provider as namespace/name, if it is known and another.
    through: Option<String>,
}

/// The uses of one provider's images.
pub struct Usage {
    uses: Vec<Use>,
    is_partial: bool,
}

pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

/// The reference at `pointer`, as a key of [`Fleet::referenced`].
pub fn reference(object: &Value, pointer: &str) -> Option<(String, ObjectRef)> {
    let namespace = text(object, "/metadata/namespace");
    Some((namespace.into(), parse(object.pointer(pointer)?).ok()?))
}

/// The machine template of a control plane, under either contract, or that of a worker group.
pub fn template_of(group: &Value) -> Option<(String, ObjectRef)> {
    let places = [
        "/machineTemplate/spec",
        "/machineTemplate",
        "/template/spec",
    ];
    (places.iter()).find_map(|place| reference(group, &format!("/spec{place}/infrastructureRef")))
}

/// A worker group's name as a ClusterUpgrade knows it.
fn group_label(object: &Value) -> Option<&str> {
    let keys = [capi::TOPOLOGY_NAME, capi::DEPLOYMENT_NAME, capi::POOL_NAME];
    keys.iter()
        .find_map(|key| object["metadata"]["labels"][key].as_str())
}

struct Survey<'a> {
    fleet: &'a Fleet,
    provider: &'a InfrastructureProvider,
    /// By namespace and cluster.
    providers: BTreeMap<(String, String), String>,
    control_planes: BTreeMap<(&'a str, &'a str), &'a str>,
    uses: Vec<Use>,
}

pub fn of(provider: &InfrastructureProvider, fleet: &Fleet) -> Usage {
    let mut survey = Survey {
        fleet,
        provider,
        providers: BTreeMap::new(),
        control_planes: BTreeMap::new(),
        uses: Vec::new(),
    };
    let upgrades = fleet.upgrades.iter().flat_map(parse_own);
    upgrades.for_each(|upgrade| survey.add_upgrade(&upgrade));
    fleet
        .clusters
        .iter()
        .for_each(|cluster| survey.add_cluster(cluster));
    for group in &fleet.workers {
        let name = group_label(group).unwrap_or(text(group, "/metadata/name"));
        survey.add_group(group, text(group, "/spec/clusterName"), name);
    }
    fleet
        .machines
        .iter()
        .for_each(|machine| survey.add_machine(machine));
    for spare in &fleet.spares {
        let [namespace, cluster, group, image] = [
            "/metadata/namespace",
            "/spec/clusterName",
            "/spec/group",
            "/spec/machine/template",
        ]
        .map(|pointer| text(spare, pointer));
        survey.add(namespace, cluster, group, Some(image.into()));
    }
    Usage {
        uses: survey.uses,
        is_partial: fleet.is_partial,
    }
}

impl<'a> Survey<'a> {
    fn add(&mut self, namespace: &str, cluster: &str, group: &str, image: Option<String>) {
        let theirs = self
            .providers
            .get(&(namespace.into(), cluster.into()))
            .cloned();
        self.add_through(theirs, format!("{namespace}/{cluster}/{group}"), image);
    }

    fn add_through(&mut self, provider: Option<String>, user: String, image: Option<String>) {
        let home = self.provider.namespace().unwrap_or_default();
        let own = format!("{home}/{}", self.provider.name_any());
        let through = provider.filter(|theirs| *theirs != own);
        if image.as_deref() != Some("") {
            self.uses.push(Use {
                user,
                image,
                through,
            });
        }
    }

    fn add_upgrade(&mut self, upgrade: &ClusterUpgrade) {
        let (namespace, spec) = (upgrade.namespace().unwrap_or_default(), &upgrade.spec);
        let provider = &spec.provider_ref;
        let provider = format!("{}/{}", provider.namespace_or(&namespace), provider.name);
        self.providers
            .insert((namespace.clone(), spec.cluster_name.clone()), provider);

        let status = upgrade.status.clone().unwrap_or_default();
        let coming = status.steps.iter().filter(|it| it.state != StepState::Done);
        let steps = coming.map(|step| (&step.group, &step.template));
        let pins = upgrade
            .pins()
            .into_iter()
            .map(|(group, pin)| (group, &pin.template));
        // A step that runs may still be taken back.
        let origins = status.groups.iter().filter_map(|group| {
            Some((
                &group.name,
                &group.roll.as_ref().filter(|it| it.held)?.from.image,
            ))
        });
        for (group, image) in steps.chain(pins).chain(origins) {
            self.add(&namespace, &spec.cluster_name, group, Some(image.clone()));
        }
    }

    fn follow(&self, object: &Value, pointer: &str) -> Option<&'a Value> {
        self.fleet.referenced.get(&reference(object, pointer)?)
    }

    fn add_cluster(&mut self, cluster: &'a Value) {
        let (namespace, name) = (
            text(cluster, "/metadata/namespace"),
            text(cluster, "/metadata/name"),
        );
        let site = self.follow(cluster, "/spec/infrastructureRef");
        if let Some(site) = site.filter(|it| it["kind"] == "RefitCluster") {
            let provider = &site["spec"]["providerRef"];
            let home = provider["namespace"].as_str().unwrap_or(namespace);
            let provider = format!("{home}/{}", text(provider, "/name"));
            self.providers
                .entry((namespace.into(), name.into()))
                .or_insert(provider);
        }
        let group = text(cluster, "/spec/controlPlaneRef/name");
        self.control_planes.insert((namespace, name), group);
        if let Some(control_plane) = self.follow(cluster, "/spec/controlPlaneRef") {
            self.add_group(control_plane, name, group);
        }
    }

    fn add_group(&mut self, group: &Value, cluster: &str, name: &str) {
        if let Some(key) = template_of(group)
            && let Some(template) = self.fleet.referenced.get(&key)
        {
            let image = self.image_in(&key.1, template);
            self.add(&key.0, cluster, name, image);
        }
    }

    fn image_in(&self, reference: &ObjectRef, template: &Value) -> Option<String> {
        let image = Field::new(reference, template, &self.provider.spec).read();
        // A bare host has none.
        image.or_else(|| (reference.kind == "RefitMachineTemplate").then(String::new))
    }

    fn add_machine(&mut self, machine: &Value) {
        let Some(key) = reference(machine, "/spec/infrastructureRef") else {
            return;
        };
        let vm = self.fleet.referenced.get(&key).unwrap_or(&Value::Null);
        let (namespace, cluster) = (key.0.as_str(), text(machine, "/spec/clusterName"));
        let annotations = &vm["metadata"]["annotations"];
        let origin = ObjectRef {
            kind: format!("{}Template", key.1.kind),
            ..key
                .1
                .sibling(annotations[capi::CLONED_FROM].as_str().unwrap_or_default())
        };
        // By the contract, a machine's spec has the shape of its template's.
        let as_template = json!({"spec": {"template": {"spec": vm["spec"]}}});
        let image = self.image_in(&origin, &as_template).or_else(|| {
            let template = self
                .fleet
                .referenced
                .get(&(key.0.clone(), origin.clone()))?;
            self.image_in(&origin, template)
        });
        let is_control_plane = machine["metadata"]["labels"][capi::CONTROL_PLANE].is_string();
        let control_plane = self.control_planes.get(&(namespace, cluster)).copied();
        let group = control_plane
            .filter(|_| is_control_plane)
            .or(group_label(machine));
        let group = group.unwrap_or(text(machine, "/metadata/name"));
        match annotations[names::PROVIDER_ANNOTATION].as_str() {
            Some(provider) => {
                let user = format!("{namespace}/{cluster}/{group}");
                self.add_through(Some(provider.into()), user, image);
            }
            None => self.add(namespace, cluster, group, image),
        }
    }
}

/// Upstream providers take paths in forms of their own, so the last part decides.
pub(crate) fn may_name(spelling: &str, names: &[&str]) -> bool {
    let last = |text: &str| text.rsplit('/').next().unwrap_or_default().to_owned();
    names.iter().any(|name| last(name) == last(spelling))
}

impl Usage {
    /// `found` is the platform's template of that name. Another provider may have the same platform.
    pub fn users(&self, template: &str, found: Option<&Template>) -> Vec<String> {
        let known = found
            .into_iter()
            .flat_map(|it| [&it.name, &it.id].into_iter().chain(&it.path));
        let names: Vec<_> = known.map(String::as_str).chain([template]).collect();
        let is_user = |it: &&Use| it.image.as_ref().is_some_and(|it| may_name(it, &names));
        let users = self
            .uses
            .iter()
            .filter(is_user)
            .map(|it| match &it.through {
                Some(provider) => format!("{} (through {provider})", it.user),
                None => it.user.clone(),
            });
        BTreeSet::from_iter(users).into_iter().collect()
    }

    /// The images that may be this provider's and are in use, as their users spell them.
    pub fn images(&self) -> BTreeSet<&str> {
        let own = self.uses.iter().filter(|it| it.through.is_none());
        own.filter_map(|it| it.image.as_deref()).collect()
    }

    /// Those that may be on this platform, and whose image cannot be read.
    pub fn unknown(&self) -> BTreeSet<&str> {
        let unread = self
            .uses
            .iter()
            .filter(|it| it.image.is_none() && it.through.is_none());
        unread.map(|it| it.user.as_str()).collect()
    }

    pub fn is_partial(&self) -> bool {
        self.is_partial
    }

    /// Whether an image without users is unused.
    pub fn is_complete(&self) -> bool {
        !self.is_partial && self.unknown().is_empty()
    }

    /// The platform's templates that the map does not name, then images in use that the platform has not listed.
    pub fn unmapped(&self, provider: &InfrastructureProvider) -> Vec<Template> {
        let stated = provider
            .spec
            .templates
            .iter()
            .map(|entry| entry.template.as_str());
        let judged = provider.status.iter().flat_map(|status| &status.templates);
        let found = judged
            .filter(|it| it.origin.is_some())
            .map(|it| it.template.as_str());
        let mapped: Vec<_> = stated.chain(found).collect();
        let listed = provider.status.as_ref().map_or(&[][..], |it| &it.inventory);
        let is_mapped = |it: &Template| mapped.iter().any(|name| it.answers_to(name));
        let is_known = |image: &str| {
            let is_listed = |it: &Template| it.answers_to(image) || may_name(image, &[&it.name]);
            may_name(image, &mapped) || listed.iter().any(is_listed)
        };
        let unlisted = self.images().into_iter().filter(|image| !is_known(image));
        let unlisted = unlisted.map(|image| Template {
            id: image.into(),
            name: image.into(),
            ..Template::default()
        });
        listed
            .iter()
            .filter(|it| !is_mapped(it))
            .cloned()
            .chain(unlisted)
            .collect()
    }
}
