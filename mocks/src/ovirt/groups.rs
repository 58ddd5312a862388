//! A cluster's affinity groups.

use roxmltree::Node;

use super::{Engine, fault, not_found};
use crate::fake::{
    Answer,
    wire::{escape, new_id, text},
};

pub struct Group {
    id: String,
    cluster: String,
    pub name: String,
    pub keeps_apart: bool,
    pub vms: Vec<String>,
}

impl Engine {
    fn group_index(&self, cluster: &str, id: &str) -> Result<usize, Answer> {
        let is_it = |group: &Group| group.cluster == cluster && group.id == id;
        self.groups.iter().position(is_it).ok_or_else(not_found)
    }

    pub(super) fn read_groups(
        &self,
        cluster: &str,
        path: &[&str],
    ) -> Result<(&'static str, Vec<String>), Answer> {
        if let [id, "vms"] = path {
            let members = self.groups[self.group_index(cluster, id)?].vms.iter();
            return Ok((
                "vms",
                members.map(|id| format!(r#"<vm id="{id}"/>"#)).collect(),
            ));
        }
        let xml = |Group { id, name, .. }: &Group| {
            format!(
                r#"<affinity_group id="{id}"><name>{}</name></affinity_group>"#,
                escape(name)
            )
        };
        let own = self.groups.iter().filter(|group| group.cluster == cluster);
        Ok(("affinity_groups", own.map(xml).collect()))
    }

    pub(super) fn change_groups(
        &mut self,
        method: &str,
        cluster: &str,
        path: &[&str],
        body: Node,
    ) -> Result<Answer, Answer> {
        match (method, path) {
            ("POST", []) => {
                let name = text(body, "name").unwrap_or_default();
                if self
                    .groups
                    .iter()
                    .any(|group| group.name == name && group.cluster == cluster)
                {
                    return Err(fault(409, "Affinity Group name already exists."));
                }
                let rule =
                    ["enabled", "positive"].map(|field| text(body, &format!("vms_rule/{field}")));
                self.groups.push(Group {
                    id: new_id(),
                    cluster: cluster.into(),
                    name: name.into(),
                    keeps_apart: rule == [Some("true"), Some("false")],
                    vms: Vec::new(),
                });
            }
            ("POST", [id, "vms"]) => {
                let (group, vm) = (
                    self.group_index(cluster, id)?,
                    body.attribute("id").unwrap_or_default(),
                );
                let vm = self.vms[self.index(vm)?].id.clone();
                if self.groups[group].vms.contains(&vm) {
                    return Err(fault(409, "The VM is in the Affinity Group already."));
                }
                self.groups[group].vms.push(vm);
            }
            ("DELETE", [id]) => drop(self.groups.remove(self.group_index(cluster, id)?)),
            _ => return Err(not_found()),
        }
        Ok(Answer::xml(
            200,
            "<action><status>complete</status></action>",
        ))
    }
}
