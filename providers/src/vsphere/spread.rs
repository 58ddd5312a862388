//! Keeps a cluster's control plane VMs on different hosts, by a DRS rule. Its members are told by their notes.

use super::{client::Client, collector, task, xml::Ref};
use crate::{Owner, Result, element::Element};

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Joins,
    Leaves,
}

pub fn notes(owner: &Owner) -> String {
    format!(
        "A control plane node of the cluster {}/{}, managed by Refit.",
        owner.namespace, owner.cluster
    )
}

/// Makes the rule name the control plane as it is after that change of `vm`.
pub async fn update(client: &Client, owner: &Owner, vm: &Ref, change: Change) -> Result<()> {
    let pool = collector::read_existing(client, vm, &["resourcePool"])
        .await?
        .required_ref("resourcePool")?;
    let cluster = collector::read_existing(client, &pool, &["owner"])
        .await?
        .required_ref("owner")?;
    if cluster.kind != "ClusterComputeResource" {
        return Ok(());
    }
    let edges = [("ComputeResource", "host"), ("HostSystem", "vm")];
    let wanted: &[(&str, &[&str])] = &[
        ("ComputeResource", &["configurationEx"]),
        ("HostSystem", &["name"]),
        ("VirtualMachine", &["config.annotation", "config.template"]),
    ];
    let objects = collector::walk(client, &cluster, &edges, wanted).await?;
    let (name, notes) = (owner.spread_group(), notes(owner));
    let members: Vec<_> = objects
        .iter()
        .filter(|it| it.properties.text_at("config.annotation") == notes)
        .filter(|it| it.properties.text_at("config.template") != "true")
        .filter(|it| change == Change::Joins || it.id != *vm)
        .map(|it| it.id.named("vm"))
        .collect();
    let hosts = objects
        .iter()
        .filter(|it| it.id.kind == "HostSystem")
        .count();
    let mut rules = objects
        .iter()
        .flat_map(|it| it.properties.all("configurationEx/rule"));
    let key = rules
        .find(|rule| rule.text_at("name") == name)
        .map(|rule| rule.text_at("key"));

    let spec = Element::new("rulesSpec");
    let spec = match key {
        Some(key) if members.len() < 2 => spec
            .field("operation", "remove")
            .child(Element::leaf("removeKey", key).typed("xsd:int")),
        // A rollout has one VM more for a while. The rule takes it in when an old one leaves.
        _ if members.len() < 2 || members.len() > hosts => return Ok(()),
        _ => {
            let rule = Element::new("info")
                .typed("ClusterAntiAffinityRuleSpec")
                .optional("key", key)
                .field("enabled", true)
                .field("name", &name)
                .field("mandatory", false)
                .with(members);
            spec.field("operation", if key.is_some() { "edit" } else { "add" })
                .child(rule)
        }
    };
    let arguments = [
        Element::new("spec")
            .typed("ClusterConfigSpecEx")
            .child(spec),
        Element::leaf("modify", true),
    ];
    task::run(
        client,
        "ReconfigureComputeResource_Task",
        &cluster,
        arguments,
    )
    .await
}
