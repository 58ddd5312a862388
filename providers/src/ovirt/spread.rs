//! Keeps a cluster's control plane VMs on different hosts where there are enough, by an affinity group.

use reqwest::Method;

use super::Ovirt;
use crate::{Error, ErrorKind, Owner, Result, element::Element};

impl Ovirt {
    async fn group(&self, owner: &Owner, cluster: &str) -> Result<Option<String>> {
        let groups = self
            .api
            .list(
                &["clusters", cluster, "affinitygroups"],
                &[],
                "affinity_groups",
            )
            .await?;
        let name = owner.spread_group();
        let own = groups.iter().find(|group| group.text_at("name") == name);
        Ok(own.map(|group| group.get("id").into()))
    }

    async fn members(&self, cluster: &str, group: &str) -> Result<Vec<Element>> {
        self.api
            .list(
                &["clusters", cluster, "affinitygroups", group, "vms"],
                &[],
                "vms",
            )
            .await
    }

    /// Call it before the VM's first start, which chooses its host.
    pub(super) async fn join_group(&self, owner: &Owner, cluster: &str, vm: &str) -> Result<()> {
        if self.group(owner, cluster).await?.is_none() {
            // A rollout has one VM more for a while, which an enforced rule could keep from starting.
            let rule = Element::new("vms_rule")
                .field("enabled", true)
                .field("enforcing", false)
                .field("positive", false);
            let group = Element::new("affinity_group")
                .field("name", owner.spread_group())
                .child(rule);
            self.api
                .change(
                    owner,
                    Method::POST,
                    &["clusters", cluster, "affinitygroups"],
                    &[],
                    Some(group),
                )
                .await?;
        }
        let unlisted = || {
            Error::new(
                ErrorKind::Unavailable,
                "the engine does not list the new affinity group",
            )
        };
        let group = self.group(owner, cluster).await?.ok_or_else(unlisted)?;
        if self
            .members(cluster, &group)
            .await?
            .iter()
            .any(|member| member.get("id") == vm)
        {
            return Ok(());
        }
        let path = ["clusters", cluster, "affinitygroups", &group, "vms"];
        self.api
            .change(
                owner,
                Method::POST,
                &path,
                &[],
                Some(Element::new("vm").attr("id", vm)),
            )
            .await
    }

    /// In every cluster of the engine, since a deletion does not know where the VM was.
    pub(super) async fn delete_empty_groups(&self, owner: &Owner) -> Result<()> {
        for cluster in self.api.list(&["clusters"], &[], "clusters").await? {
            let cluster = cluster.get("id");
            if let Some(group) = self.group(owner, cluster).await?
                && self.members(cluster, &group).await?.is_empty()
            {
                let path = ["clusters", cluster, "affinitygroups", &group];
                self.api
                    .change(owner, Method::DELETE, &path, &[], None)
                    .await?;
            }
        }
        Ok(())
    }
}
