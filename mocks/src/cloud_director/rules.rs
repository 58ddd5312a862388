//! A VDC's VM affinity rules.

use wiremock::Request;

use super::{Site, bad_request, forbidden, schema::parse_as};
use crate::fake::{
    Answer,
    wire::{escape, new_id, nodes, text},
};

pub struct Rule {
    id: String,
    vdc: String,
    pub name: String,
    pub keeps_apart: bool,
    pub vms: Vec<String>,
}

impl Site {
    pub(super) fn rule_links(&self, vdc: &str) -> String {
        let href = self.href(&format!("vdc/{vdc}/vmAffinityRules/"));
        let link = |(relation, media)| {
            format!(
                r#"<Link rel="{relation}" href="{href}" type="application/vnd.vmware.vcloud.{media}+xml"/>"#
            )
        };
        [("down", "vmaffinityrules"), ("add", "vmaffinityrule")]
            .map(link)
            .concat()
    }

    pub(super) fn rules_xml(&self, vdc: &str) -> String {
        let xml = |Rule { id, name, .. }: &Rule| {
            let href = self.href(&format!("vdc/{vdc}/vmAffinityRules/{id}"));
            format!(
                r#"<VmAffinityRule href="{href}"><Name>{}</Name></VmAffinityRule>"#,
                escape(name)
            )
        };
        let own = self.rules.iter().filter(|rule| rule.vdc == vdc);
        format!(
            "<VmAffinityRules>{}</VmAffinityRules>",
            String::from_iter(own.map(xml))
        )
    }

    pub(super) fn change_rule(
        &mut self,
        request: &Request,
        vdc: &str,
        path: &[&str],
    ) -> Result<Answer, Answer> {
        let id = match path {
            [] => new_id(),
            [id] if self.rules.iter().any(|rule| rule.id == *id) => id.to_string(),
            _ => return Err(forbidden()),
        };
        let rule = (request.method != "DELETE")
            .then(|| self.read_rule(request, vdc, &id))
            .transpose()?;
        self.rules.retain(|other| other.id != id);
        self.rules.extend(rule);
        Ok(self.task("affinityRuleUpdate", &id, |_| {}))
    }

    fn read_rule(&self, request: &Request, vdc: &str, id: &str) -> Result<Rule, Answer> {
        let body = parse_as(request, "VmAffinityRule", "vmaffinityrule")?;
        let rule = body.root_element();
        let mut vms = Vec::new();
        for reference in nodes(rule, "VmReferences/VmReference") {
            let segment = reference
                .attribute("href")
                .and_then(|href| href.rsplit('/').next());
            vms.push(self.vm(segment.unwrap_or_default())?.id.clone());
        }
        if vms.len() < 2 {
            return Err(bad_request("An affinity rule needs at least two VMs."));
        }
        Ok(Rule {
            id: id.into(),
            vdc: vdc.into(),
            name: text(rule, "Name").unwrap_or_default().into(),
            keeps_apart: text(rule, "Polarity") == Some("Anti-Affinity")
                && text(rule, "IsEnabled") == Some("true"),
            vms,
        })
    }
}
