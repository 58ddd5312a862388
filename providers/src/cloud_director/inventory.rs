//! VDCs, catalogs and compute policies.
//!
//! Users' names are compared here and never put into a query's filter.

use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;

use super::{CloudDirector, hardware};
use crate::{Capacity, Error, ErrorKind, Result, Template, element::Element, resolve};

/// The OVF property that image-builder sets.
const VERSION_PROPERTY: &str = "KUBERNETES_SEMVER";
const VERSION_METADATA: &str = "kube_version";
const PARALLEL_READS: usize = 8;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Policy {
    id: String,
    name: String,
    #[serde(default)]
    is_sizing_only: bool,
}

/// A reference to the entry of `name` among those at `path` in the VDC.
pub fn offered(
    vdc: &Element,
    path: &str,
    what: &str,
    name: &str,
    element: &str,
) -> Result<Element> {
    let entry = vdc
        .all(path)
        .into_iter()
        .find(|entry| entry.get("name") == name);
    Ok(Element::new(element).attr(
        "href",
        entry
            .ok_or_else(|| lacks(vdc, what, name))?
            .required("href")?,
    ))
}

fn lacks(vdc: &Element, what: &str, name: &str) -> Error {
    Error::new(
        ErrorKind::InvalidRequest,
        format!("VDC {:?} has no {what} {name:?}", vdc.get("name")),
    )
}

impl CloudDirector {
    async fn vdc_record(&self, name: &str) -> Result<Element> {
        let kind = if name == self.vdc {
            ErrorKind::InvalidConfig
        } else {
            ErrorKind::InvalidRequest
        };
        let record = self
            .api
            .query("orgVdc", None)
            .await?
            .into_iter()
            .find(|record| record.get("name") == name);
        record.ok_or_else(|| Error::new(kind, format!("the login sees no VDC {name:?}")))
    }

    pub(super) async fn vdc(&self, name: &str) -> Result<Element> {
        self.api
            .get(self.vdc_record(name).await?.get("href"), &[], "Vdc")
            .await
    }

    /// The templates without their metadata, each with its link.
    async fn catalogued(&self) -> Result<Vec<(Template, String)>> {
        let records = self.api.query("vAppTemplate", None).await?;
        let usable = records.iter().filter(|record| {
            let catalog = record.get("catalogName");
            record.get("status") == "RESOLVED"
                && self
                    .catalog
                    .as_ref()
                    .map_or(!catalog.is_empty(), |wanted| wanted == catalog)
        });
        let entries = usable.map(|record| {
            let (name, href) = (record.get("name"), record.get("href"));
            let (_, uuid) = href
                .rsplit_once("/vappTemplate-")
                .ok_or_else(|| record.lacks("template link"))?;
            let template = Template {
                id: format!("urn:vcloud:vapptemplate:{uuid}"),
                name: name.into(),
                path: Some(format!("{}/{name}", record.get("catalogName"))),
                size_bytes: record
                    .get("storageKB")
                    .parse()
                    .ok()
                    .map(|kib: u64| kib << 10),
                created_at: record.get("creationDate").parse().ok().map(crate::Time),
                ..Template::default()
            };
            Ok((template, href.to_owned()))
        });
        entries.collect()
    }

    pub(super) async fn templates_with_versions(&self) -> Result<Vec<Template>> {
        let reads = stream::iter(self.catalogued().await?)
            .map(|(template, href)| self.with_metadata(template, href));
        reads.buffered(PARALLEL_READS).try_collect().await
    }

    async fn with_metadata(&self, mut template: Template, href: String) -> Result<Template> {
        let entity = self.api.get(&href, &[], "VAppTemplate").await?;
        let properties = entity.all("Children/Vm/ProductSection/Property");
        let property = properties
            .into_iter()
            .find(|property| property.get("key") == VERSION_PROPERTY);
        // The attribute is the default, and the child a value that was set later.
        let version =
            property.map(|property| property.find("Value").unwrap_or(property).get("value"));
        template.kube_version = version
            .filter(|version| !version.is_empty())
            .map(str::to_owned);
        if template.kube_version.is_none() {
            let metadata = self.api.get(&href, &["metadata"], "Metadata").await?;
            let entry = metadata
                .children
                .iter()
                .find(|entry| entry.text_at("Key") == VERSION_METADATA);
            template.kube_version = entry.map(|entry| entry.text_at("TypedValue/Value").to_owned());
        }
        let size = entity
            .find("Children/Vm/VirtualHardwareSection")
            .and_then(hardware::boot_disk_mib);
        template.min_disk_gib = size.and_then(|mib| mib.div_ceil(1024).try_into().ok());
        Ok(template)
    }

    /// The link to the template's VM.
    pub(super) async fn source(&self, reference: &str) -> Result<String> {
        let (templates, hrefs): (Vec<_>, Vec<_>) = self.catalogued().await?.into_iter().unzip();
        let chosen = resolve(&templates, reference)?;
        let href = templates
            .iter()
            .zip(&hrefs)
            .find(|(template, _)| *template == chosen)
            .map_or("", |(_, href)| href);
        let entity = self.api.get(href, &[], "VAppTemplate").await?;
        match entity.all("Children/Vm")[..] {
            [vm] => Ok(vm.required("href")?.into()),
            ref vms => {
                let message = format!(
                    "template {reference:?} must hold one VM, and holds {}",
                    vms.len()
                );
                Err(Error::new(ErrorKind::InvalidRequest, message))
            }
        }
    }

    pub(super) async fn compute_policy(
        &self,
        vdc: &Element,
        placement: Option<&str>,
        sizing: Option<&str>,
    ) -> Result<Option<Element>> {
        if placement.or(sizing).is_none() {
            return Ok(None);
        }
        let path = [
            "cloudapi",
            "2.0.0",
            "vdcs",
            vdc.required("id")?,
            "computePolicies",
        ];
        let policies: Vec<Policy> = self.api.collection(&path).await?;
        let mut references = Vec::new();
        for (name, is_sizing, element, what) in [
            (placement, false, "VmPlacementPolicy", "placement policy"),
            (sizing, true, "VmSizingPolicy", "sizing policy"),
        ] {
            let Some(name) = name else { continue };
            let policy = policies
                .iter()
                .find(|policy| policy.name == name && policy.is_sizing_only == is_sizing);
            references.push(
                Element::new(element)
                    .attr("href", &policy.ok_or_else(|| lacks(vdc, what, name))?.id),
            );
        }
        Ok(Some(Element::new("ComputePolicy").with(references)))
    }

    pub(super) async fn room(&self) -> Result<Capacity> {
        let record = self.vdc_record(&self.vdc).await?;
        let vdc = self.api.get(record.get("href"), &[], "Vdc").await?;
        // A limit of 0 is none.
        let free = |limit: Option<u64>, used: Option<u64>| {
            Some(limit.filter(|&n| n > 0)?.saturating_sub(used?))
        };
        let compute = |resource: &str| {
            let amounts = vdc.find("ComputeCapacity")?.find(resource)?;
            let scale = match amounts.text_at("Units") {
                "GB" => 1024,
                "GHz" => 1000,
                _ => 1,
            };
            Some(free(amounts.number_at("Limit"), amounts.number_at("Used"))?.saturating_mul(scale))
        };
        let recorded = |name: &str| record.get(name).parse().ok();
        Ok(Capacity {
            vms: free(vdc.number_at("VmQuota"), recorded("numberOfVMs")),
            cpus: compute("Cpu")
                .zip(vdc.number_at("VCpuInMhz2"))
                .and_then(|(mhz, each)| mhz.checked_div(each)),
            memory_mib: compute("Memory"),
            disk_gib: free(recorded("storageLimitMB"), recorded("storageUsedMB"))
                .map(|mib| mib / 1024),
        })
    }
}
