//! Finds one cluster's objects in a repository.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail};
use kube::Resource;
use refit_crds::{
    capi::{Cluster, ClusterClass, MachineDeployment, MachinePool, ObjectRef},
    finding::Finding,
    manifests::{self, Manifest},
    parse::parse,
    provider::InfrastructureProvider,
    upgrade::ClusterUpgrade,
};
use refit_planner::{
    cluster::{
        Observed, Snapshot,
        class::{Class, class_of, expand},
        read::{self, Objects},
    },
    leaves,
};
use serde_json::Value;

use super::repository::Repository;

const API_VERSIONS: [&str; 2] = ["v1beta1", "v1beta2"];
/// A variable anywhere else, such as in a name or a script, does not change a plan.
const PLANNED_FIELDS: [&str; 4] = ["/version", "/kubeVersion", "/replicas", "/class"];

/// One Cluster among the files, with what its class makes.
pub struct Found<'a> {
    repository: &'a Repository,
    namespace: &'a str,
    cluster: Value,
    class: Option<Class>,
    made: BTreeMap<ObjectRef, Value>,
}

/// Refuses what would otherwise be called malformed for the wrong cause.
pub fn readable(manifest: &Manifest) -> Result<&Value> {
    let (source, kind, name) = (&manifest.source, manifest.text("/kind"), manifest.name());
    let version = manifest
        .text("/apiVersion")
        .rsplit('/')
        .next()
        .unwrap_or_default();
    let is_cluster_apis = manifest.group() == Cluster::group(&()) || kind.starts_with("Kubeadm");
    if is_cluster_apis && !API_VERSIONS.contains(&version) {
        bail!(
            "{source}: {kind} {name} is of {version}, which Refit does not read. It reads v1beta1 and v1beta2"
        );
    }
    let is_open = |(place, text): &(String, &str)| {
        text.contains("${") && PLANNED_FIELDS.iter().any(|it| place.ends_with(it))
    };
    if let Some((place, text)) = leaves::texts(&manifest.object["spec"])
        .into_iter()
        .find(is_open)
    {
        bail!(
            "{source}: {kind} {name}: spec.{} is the variable {text:.80}. Fill it in first, with `clusterctl generate yaml` or `flux envsubst`",
            leaves::path(&place)
        );
    }
    Ok(&manifest.object)
}

impl<'a> Found<'a> {
    pub fn of(repository: &'a Repository, cluster: &'a Manifest) -> Result<Self> {
        let mut found = Self {
            repository,
            namespace: cluster.namespace(),
            cluster: readable(cluster)?.clone(),
            class: None,
            made: BTreeMap::new(),
        };
        if found.cluster["spec"]["topology"].is_object() {
            found
                .expand_class()
                .with_context(|| cluster.source.clone())?;
        }
        Ok(found)
    }

    fn expand_class(&mut self) -> Result<()> {
        let topology = self.cluster["spec"]["topology"].clone();
        let (namespace, name) = class_of(&topology);
        let (repository, home) = (self.repository, namespace.unwrap_or(self.namespace));
        let object = repository.find(home, &ObjectRef::to::<ClusterClass>(name))?;
        let object = object.with_context(|| {
            format!("ClusterClass {name} is not among the files: add it and its templates with -f")
        })?;
        let mut class = Class {
            object: readable(object)?.clone(),
            ..Class::default()
        };
        for reference in leaves::objects(&object.object["spec"])
            .into_iter()
            .filter_map(|it| parse(it).ok())
        {
            let template = repository.find(home, &reference)?;
            class
                .templates
                .extend(template.map(|it| (reference, it.object.clone())));
        }
        let made = expand(&class, &mut self.cluster)
            .map_err(|cause| anyhow!("ClusterClass {name} {cause}"))?;
        for object in made {
            let reference = serde_json::json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": object["metadata"]["name"]});
            self.made.insert(parse(&reference)?, object);
        }
        self.class = Some(class);
        Ok(())
    }

    pub fn get(&self, reference: &ObjectRef) -> Result<Option<Value>> {
        if let Some(made) = self.made.get(reference) {
            return Ok(Some(made.clone()));
        }
        let found = self.repository.find(self.namespace, reference)?;
        found.map(|it| readable(it).cloned()).transpose()
    }

    /// The object that a field of the Cluster's spec refers to.
    pub fn referred_to(&self, field: &str) -> Result<Option<Value>> {
        parse(&self.cluster["spec"][field]).map_or(Ok(None), |reference| self.get(&reference))
    }

    fn workers<K: Resource<DynamicType = ()>>(&self) -> Result<Vec<Value>> {
        let all = self.repository.of_kind::<K>(self.namespace);
        for nameless in all
            .clone()
            .filter(|it| it.text("/spec/clusterName").is_empty())
        {
            // It might belong to this cluster, and must not be left out unseen.
            nameless.parse::<MachineDeployment>()?;
        }
        let own =
            all.filter(|it| it.object["spec"]["clusterName"] == self.cluster["metadata"]["name"]);
        manifests::ensure_unique(own.clone())?;
        let mut workers = own
            .map(|it| readable(it).cloned())
            .collect::<Result<Vec<_>>>()?;
        let made = self
            .made
            .iter()
            .filter(|(reference, _)| reference.is::<K>());
        workers.extend(made.map(|(_, object)| object.clone()));
        Ok(workers)
    }

    pub fn snapshot(
        &self,
        upgrade: &ClusterUpgrade,
        provider: Result<InfrastructureProvider, Finding>,
    ) -> Result<Result<Snapshot, Finding>> {
        let objects = Objects {
            cluster: Some(self.cluster.clone()),
            control_plane: self.referred_to("controlPlaneRef")?,
            deployments: self.workers::<MachineDeployment>()?,
            pools: self.workers::<MachinePool>()?,
            ..Objects::default()
        };
        let mut snapshot = match read::assemble(upgrade, provider, &objects) {
            Ok(snapshot) => snapshot,
            Err(finding) => return Ok(Err(finding)),
        };
        let mut templates = BTreeMap::new();
        for group in snapshot.groups() {
            for reference in snapshot
                .base_of(&upgrade.spec, group)
                .into_iter()
                .chain([group.template.clone()])
            {
                templates.extend(self.get(&reference)?.map(|it| (reference, it)));
            }
        }
        if let Some((topology, class)) = snapshot.topology.as_mut().zip(self.class.clone()) {
            topology.class = Observed::Read(class);
        }
        read::complete(upgrade, &mut snapshot, templates, BTreeMap::new());
        Ok(Ok(snapshot))
    }
}
