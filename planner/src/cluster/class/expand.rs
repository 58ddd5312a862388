//! The objects that Cluster API would make from a class, for a plan from files.

use refit_crds::{
    capi::ObjectRef,
    names::capi::{TOPOLOGY_NAME, TOPOLOGY_OWNED, TOPOLOGY_POOL_NAME},
    parse::parse,
};
use serde_json::{Value, json};

use super::{
    definition::{Class, Member, Section},
    lever::instance,
};

struct Expansion<'a> {
    class: &'a Class,
    made: Vec<Value>,
}

/// Gives the Cluster its control plane's reference, and returns the groups with their templates. The error completes
/// "the class ...".
pub fn expand(class: &Class, cluster: &mut Value) -> Result<Vec<Value>, String> {
    let (metadata, topology) = (
        cluster["metadata"].clone(),
        cluster["spec"]["topology"].clone(),
    );
    let member = |section, entry| Member {
        cluster: &metadata,
        topology: &topology,
        section,
        entry,
    };
    let mut expansion = Expansion {
        class,
        made: Vec::new(),
    };
    cluster["spec"]["controlPlaneRef"] =
        expansion.control_plane(member(Section::ControlPlane, &topology["controlPlane"]))?;
    for section in Section::WORKERS {
        for entry in section.entries(&topology) {
            expansion.workers(member(section, entry))?;
        }
    }
    Ok(expansion.made)
}

fn name_of(member: Member) -> String {
    let cluster = member.cluster["name"].as_str().unwrap_or_default();
    format!(
        "{cluster}-{}",
        member.entry["name"].as_str().unwrap_or("control-plane")
    )
}

fn object(member: Member, api_version: &Value, kind: &str, spec: &Value) -> Value {
    let metadata = json!({"name": name_of(member), "namespace": member.cluster["namespace"], "labels": {TOPOLOGY_OWNED: ""}});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

fn reference_to(object: &Value) -> Value {
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": object["metadata"]["name"]})
}

impl Expansion<'_> {
    /// The patched template, or what it makes. Its spec is null if the class's own was not read.
    fn render(
        &self,
        member: Member,
        stated: &Value,
        makes_instance: bool,
    ) -> Result<Value, String> {
        let lacking = |_| format!("has no template for {}", name_of(member));
        let mut reference: ObjectRef = parse(stated).map_err(lacking)?;
        let variables = self.class.variables(
            member,
            member.topology["version"].as_str().unwrap_or_default(),
        );
        let rendered = self.class.render(member, &reference, &variables);
        let mut patched = rendered.map(|it| it.object).unwrap_or_default();
        if makes_instance {
            (reference, patched) = instance(&reference, &patched);
        }
        Ok(object(
            member,
            &stated["apiVersion"],
            &reference.kind,
            &patched["spec"],
        ))
    }

    fn add(&mut self, member: Member, stated: &Value) -> Result<Value, String> {
        let made = self.render(member, stated, member.section == Section::Pools)?;
        let reference = reference_to(&made);
        self.made
            .extend(Some(made).filter(|it| !it["spec"].is_null()));
        Ok(reference)
    }

    fn control_plane(&mut self, member: Member) -> Result<Value, String> {
        let class = self.class;
        let mut made = self.render(member, class.bootstrap_reference(member), true)?;
        if !made["spec"].is_object() {
            made["spec"] = json!({});
        }
        made["spec"]["version"] = member.topology["version"].clone();
        made["spec"]["replicas"] = member.entry["replicas"].clone();
        let machines = class.machine_reference(member);
        if !machines.is_null() {
            made["spec"]["machineTemplate"] =
                json!({"infrastructureRef": self.add(member, machines)?});
        }
        let reference = reference_to(&made);
        self.made.push(made);
        Ok(reference)
    }

    fn workers(&mut self, member: Member) -> Result<(), String> {
        let (class, entry) = (self.class, member.entry);
        let machine = json!({
            "version": member.topology["version"],
            "infrastructureRef": self.add(member, class.machine_reference(member))?,
            "bootstrap": {"configRef": self.add(member, class.bootstrap_reference(member))?},
        });
        let mut spec = json!({"clusterName": member.cluster["name"], "replicas": entry["replicas"], "template": {"spec": machine}});
        for key in ["rollout", "strategy"] {
            if let Some(pace) = entry.get(key).or(class.part(member).get(key)) {
                spec[key] = pace.clone();
            }
        }
        let (kind, label) = match member.section {
            Section::Pools => ("MachinePool", TOPOLOGY_POOL_NAME),
            _ => ("MachineDeployment", TOPOLOGY_NAME),
        };
        let mut made = object(member, &json!("cluster.x-k8s.io/v1beta2"), kind, &spec);
        made["metadata"]["labels"][label] = entry["name"].clone();
        made["metadata"]["annotations"] = entry["metadata"]["annotations"].clone();
        self.made.push(made);
        Ok(())
    }
}
