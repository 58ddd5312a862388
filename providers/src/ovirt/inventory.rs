//! Clusters, templates, vNIC profiles and storage domains.
//!
//! Names are compared here and never sent to the engine, whose search language cannot quote them.

use super::Ovirt;
use crate::{Capacity, Error, ErrorKind, Result, Template, element::Element};

const BLANK_TEMPLATE: &str = "00000000-0000-0000-0000-000000000000";
const VERSION_KEY: &str = "kube_version=";

pub struct Cluster {
    pub id: String,
    datacenter: String,
    /// The ids of all clusters in the data center. A template of one serves them all.
    siblings: Vec<String>,
}

fn is_named(element: &Element, name: &str) -> bool {
    element.text_at("name") == name || element.get("id") == name
}

/// `what` completes "the engine has no".
fn only<'a>(
    mut found: impl Iterator<Item = &'a Element>,
    what: &str,
    name: &str,
) -> Result<&'a Element> {
    let message = match (found.next(), found.next()) {
        (Some(one), None) => return Ok(one),
        (None, _) => format!("the login sees no {what} named {name:?}"),
        _ => format!("more than one {what} is named {name:?}; give its id"),
    };
    Err(Error::new(ErrorKind::InvalidRequest, message))
}

impl Ovirt {
    pub(super) async fn cluster(&self, name: &str) -> Result<Cluster> {
        let mut clusters = self.api.list(&["clusters"], &[], "clusters").await?;
        let mut what = "cluster".to_owned();
        if let Some(wanted) = &self.datacenter {
            let centers = self.api.list(&["datacenters"], &[], "data_centers").await?;
            let center = only(
                centers.iter().filter(|center| is_named(center, wanted)),
                "data center",
                wanted,
            );
            let center = center.map_err(|error| Error {
                kind: ErrorKind::InvalidConfig,
                ..error
            })?;
            clusters.retain(|cluster| cluster.get_at("data_center", "id") == center.get("id"));
            what = format!("cluster of data center {wanted:?}");
        }
        let kind = if name == self.cluster {
            ErrorKind::InvalidConfig
        } else {
            ErrorKind::InvalidRequest
        };
        let cluster = only(
            clusters.iter().filter(|cluster| is_named(cluster, name)),
            &what,
            name,
        );
        let cluster = cluster.map_err(|error| Error { kind, ..error })?;
        let datacenter = cluster.get_at("data_center", "id");
        let siblings = clusters
            .iter()
            .filter(|other| other.get_at("data_center", "id") == datacenter);
        Ok(Cluster {
            id: cluster.get("id").into(),
            datacenter: datacenter.into(),
            siblings: siblings.map(|sibling| sibling.get("id").into()).collect(),
        })
    }

    pub(super) async fn templates_for(&self, cluster: &Cluster) -> Result<Vec<Template>> {
        let all = self.api.list(&["templates"], &[], "templates").await?;
        let usable = all.iter().filter(|template| {
            template.get("id") != BLANK_TEMPLATE
                && template.text_at("status") != "illegal"
                && cluster
                    .siblings
                    .iter()
                    .any(|id| id == template.get_at("cluster", "id"))
        });
        Ok(usable.map(template).collect())
    }

    /// The ids of the profiles with these names, among those of the cluster's networks.
    pub(super) async fn vnic_profiles(
        &self,
        cluster: &Cluster,
        names: &[String],
    ) -> Result<Vec<String>> {
        let networks = self
            .api
            .list(&["clusters", &cluster.id, "networks"], &[], "networks")
            .await?;
        let profiles = self
            .api
            .list(&["vnicprofiles"], &[], "vnic_profiles")
            .await?;
        let id_of = |name: &String| {
            let matching = profiles.iter().filter(|profile| {
                let network = networks
                    .iter()
                    .find(|network| network.get("id") == profile.get_at("network", "id"));
                network.is_some_and(|network| {
                    is_named(profile, name)
                        || *name
                            == format!("{}/{}", network.text_at("name"), profile.text_at("name"))
                })
            });
            Ok(only(matching, "vNIC profile of the cluster", name)?
                .get("id")
                .to_owned())
        };
        names.iter().map(id_of).collect()
    }

    async fn data_domains(&self, cluster: &Cluster) -> Result<Vec<Element>> {
        let path = ["datacenters", &cluster.datacenter, "storagedomains"];
        let mut domains = self.api.list(&path, &[], "storage_domains").await?;
        domains.retain(|domain| domain.text_at("type") == "data");
        Ok(domains)
    }

    pub(super) async fn storage_domain(&self, cluster: &Cluster, name: &str) -> Result<String> {
        let domains = self.data_domains(cluster).await?;
        let named = domains.iter().filter(|domain| is_named(domain, name));
        Ok(only(named, "data storage domain of the data center", name)?
            .get("id")
            .into())
    }

    pub(super) async fn room(&self) -> Result<Capacity> {
        let cluster = self.cluster(&self.cluster).await?;
        let hosts = match self.api.list(&["hosts"], &[], "hosts").await {
            // Only administrators see hosts.
            Err(error) if error.kind == ErrorKind::Forbidden => Vec::new(),
            hosts => hosts?,
        };
        let memory = hosts
            .iter()
            .filter(|host| {
                host.get_at("cluster", "id") == cluster.id && host.text_at("status") == "up"
            })
            .filter_map(|host| host.number_at("max_scheduling_memory"))
            .reduce(u64::saturating_add);
        let domains = self.data_domains(&cluster).await?;
        let disk = domains
            .iter()
            .filter(|domain| {
                self.storage_domain
                    .as_ref()
                    .is_none_or(|name| is_named(domain, name))
            })
            .filter_map(|domain| domain.number_at("available"))
            .reduce(u64::saturating_add);
        let (memory_mib, disk_gib) = (
            memory.map(|bytes| bytes >> 20),
            disk.map(|bytes| bytes >> 30),
        );
        Ok(Capacity {
            memory_mib,
            disk_gib,
            ..Capacity::default()
        })
    }
}

fn template(element: &Element) -> Template {
    let name = element.text_at("name");
    let mut words = ["description", "comment"].into_iter().flat_map(|field| {
        element
            .text_at(field)
            .split(|c: char| c.is_whitespace() || matches!(c, ',' | ';' | '(' | ')'))
    });
    Template {
        id: element.get("id").into(),
        name: name.into(),
        path: element
            .number_at("version/version_number")
            .map(|version| format!("{name}@{version}")),
        kube_version: words
            .find_map(|word| word.strip_prefix(VERSION_KEY))
            .map(str::to_owned),
        created_at: element
            .text_at("creation_time")
            .parse()
            .ok()
            .map(crate::Time),
        ..Template::default()
    }
}
