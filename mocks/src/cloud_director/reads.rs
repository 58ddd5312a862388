//! Entities by their links, and the query service.

use serde_json::json;
use wiremock::Request;

use super::{
    POLICIES, Site, Template, VDCS, Vapp, Vm, bad_request, documents::document, forbidden,
};
use crate::fake::{
    Answer,
    wire::{escape, query},
};

impl Site {
    /// `segment` is the last part of the entity's link.
    pub(super) fn vapp(&self, segment: &str) -> Result<&Vapp, Answer> {
        self.vapps
            .iter()
            .find(|vapp| segment.strip_prefix("vapp-") == Some(&vapp.id))
            .ok_or_else(forbidden)
    }

    pub(super) fn vm(&self, segment: &str) -> Result<&Vm, Answer> {
        self.vms
            .iter()
            .find(|vm| segment.strip_prefix("vm-") == Some(&vm.id))
            .ok_or_else(forbidden)
    }

    fn template(&self, segment: &str) -> Result<&Template, Answer> {
        let id = segment.strip_prefix("vappTemplate-");
        self.templates
            .iter()
            .find(|template| id == Some(&template.id))
            .ok_or_else(forbidden)
    }

    pub(super) fn read(&self, path: &[&str]) -> Result<Answer, Answer> {
        let element = match *path {
            ["vdc", vdc] if VDCS.contains(&vdc) => self.vdc_xml(vdc),
            ["vdc", vdc, "vmAffinityRules"] => self.rules_xml(vdc),
            ["task", id] => self.task_xml(
                self.tasks
                    .iter()
                    .find(|task| task.id == id)
                    .ok_or_else(forbidden)?,
            ),
            ["vAppTemplate", id] => self.template_xml(self.template(id)?),
            ["vAppTemplate", id, "metadata"] => {
                let entries = self.template(id)?.metadata.iter().map(|(key, value)| {
                    let (key, value) = (escape(key), escape(value));
                    format!(
                        "<MetadataEntry><Key>{key}</Key><TypedValue><Value>{value}</Value></TypedValue></MetadataEntry>"
                    )
                });
                format!("<Metadata>{}</Metadata>", entries.collect::<String>())
            }
            ["vApp", id] if id.starts_with("vm-") => self.vm_xml(self.vm(id)?),
            ["vApp", id] => self.vapp_xml(self.vapp(id)?),
            ["vApp", id, "networkConfigSection"] => self.networks_xml(self.vapp(id)?),
            ["vApp", id, "virtualHardwareSection"] => self.hardware_xml(self.vm(id)?),
            _ => return Err(forbidden()),
        };
        Ok(document(200, &element))
    }

    /// The number and size of the page that is asked for.
    fn page(&self, request: &Request) -> (usize, usize) {
        let size = query(request, "pageSize")
            .parse()
            .unwrap_or(25)
            .clamp(1, 128);
        (
            query(request, "page").parse().unwrap_or(1).max(1),
            self.switches.page(size),
        )
    }

    pub(super) fn policies(&self, request: &Request, urn: &str) -> Result<Answer, Answer> {
        urn.strip_prefix("urn:vcloud:vdc:")
            .filter(|vdc| VDCS.contains(vdc))
            .ok_or_else(forbidden)?;
        let (page, size) = self.page(request);
        let values = POLICIES.iter().skip((page - 1) * size).take(size).map(|(name, sizing)| {
            json!({"id": format!("urn:vcloud:vdcComputePolicy:{name}"), "name": name, "isSizingOnly": sizing.is_some()})
        });
        let (total, values) = (POLICIES.len(), values.collect::<Vec<_>>());
        let body = json!({"resultTotal": total, "pageCount": total.div_ceil(size), "page": page, "values": values});
        Ok(Answer::json(200, body))
    }

    pub(super) fn query(&self, request: &Request) -> Result<Answer, Answer> {
        // Each is a name, the path of its link, and further attributes.
        let (element, mut records): (_, Vec<(&str, String, String)>) =
            match query(request, "type").as_str() {
                "orgVdc" => {
                    let used: u64 = self.vms.iter().map(|vm| vm.size.disk_gib << 10).sum();
                    let more = format!(
                        r#"numberOfVMs="{}" storageLimitMB="4194304" storageUsedMB="{used}""#,
                        self.vms.len()
                    );
                    (
                        "OrgVdcRecord",
                        VDCS.iter()
                            .map(|vdc| (*vdc, format!("vdc/{vdc}"), more.clone()))
                            .collect(),
                    )
                }
                "vAppTemplate" => {
                    let all = self.templates.iter().map(|template| {
                        let more = format!(
                            r#"catalogName="{}" status="RESOLVED""#,
                            escape(&template.catalog)
                        );
                        (
                            template.name.as_str(),
                            format!("vAppTemplate/vappTemplate-{}", template.id),
                            more,
                        )
                    });
                    ("VAppTemplateRecord", all.collect())
                }
                "vApp" => {
                    let all = self
                        .vapps
                        .iter()
                        .map(|vapp| (&*vapp.name, format!("vApp/vapp-{}", vapp.id), String::new()));
                    ("VAppRecord", all.collect())
                }
                "vm" => {
                    let more = || r#"isVAppTemplate="false""#.to_owned();
                    (
                        "VMRecord",
                        self.vms
                            .iter()
                            .map(|vm| (&*vm.name, format!("vApp/vm-{}", vm.id), more()))
                            .collect(),
                    )
                }
                _ => return Err(bad_request("Unknown query type")),
            };
        let filter = query(request, "filter");
        if !filter.is_empty() {
            let name = filter
                .strip_prefix("name==")
                .filter(|name| !name.contains([',', ';', '(', ')', '*']));
            let name = name.ok_or_else(|| bad_request("Invalid filter"))?;
            records.retain(|record| record.0.eq_ignore_ascii_case(name));
        }
        if query(request, "sortAsc") == "name" {
            records.sort();
        }
        let ((page, size), total) = (self.page(request), records.len());
        if page > total.div_ceil(size).max(1) {
            return Err(bad_request("Invalid page number requested"));
        }
        let records =
            records
                .iter()
                .skip((page - 1) * size)
                .take(size)
                .map(|(name, path, more)| {
                    format!(
                        r#"<{element} name="{}" href="{}" {more}/>"#,
                        escape(*name),
                        self.href(path)
                    )
                });
        let result = format!(
            r#"<QueryResultRecords page="{page}" pageSize="{size}" total="{total}"><Link rel="alternate"/>{}</QueryResultRecords>"#,
            records.collect::<String>()
        );
        Ok(document(200, &result))
    }
}
