//! A cluster's vApp: made for its first VM, and removed with its last.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use reqwest::Method;
use tokio::sync::OwnedMutexGuard;

use super::{
    CloudDirector,
    api::{VCLOUD, params, running_tasks},
};
use crate::{Error, ErrorKind, Owner, Result, element::Element};

const LEASES: [&str; 2] = ["DeploymentLeaseInSeconds", "StorageLeaseInSeconds"];

type Turn = tokio::sync::Mutex<()>;

/// Removing a vApp removes its VMs, so none may be added between the look and the removal. This is
/// shared by all drivers, since a change of the Secret makes a new one while the old one works.
static TURNS: Mutex<BTreeMap<String, Weak<Turn>>> = Mutex::new(BTreeMap::new());

/// A namespace has no dot, so no two clusters get one name.
fn name(owner: &Owner) -> String {
    format!("{}.{}", owner.cluster, owner.namespace)
}

fn description(owner: &Owner) -> String {
    format!("Refit cluster {}/{}.", owner.namespace, owner.cluster)
}

fn is_ours(vapp: &Element, owner: &Owner) -> bool {
    vapp.text_at("Description").contains(&description(owner))
}

/// Unless it is told not to, the site starts a new VM at once, before it has its bootstrap data.
fn composition(root: &str, name: &str) -> Element {
    params(root)
        .attr("name", name)
        .attr("deploy", false)
        .attr("powerOn", false)
}

/// Without its own name and description, a recomposed vApp would lose them.
pub fn recomposition(vapp: &Element) -> Element {
    composition("RecomposeVAppParams", vapp.get("name"))
        .with([Element::leaf("Description", vapp.text_at("Description"))])
}

impl CloudDirector {
    /// Waits until no other call of this process changes the cluster's vApps.
    pub(super) async fn turn(&self, owner: &Owner) -> OwnedMutexGuard<()> {
        let turn = {
            let mut turns = TURNS.lock().unwrap_or_else(PoisonError::into_inner);
            turns.retain(|_, turn| turn.strong_count() > 0);
            let entry = turns
                .entry(format!("{}{}", self.api.site(), name(owner)))
                .or_default();
            let turn = entry.upgrade().unwrap_or_default();
            *entry = Arc::downgrade(&turn);
            turn
        };
        turn.lock_owned().await
    }

    /// The vApps of the cluster's name in all VDCs, after the tasks that they had at first. One of
    /// those may be adding a VM for a process that has since been killed.
    pub(super) async fn vapps(&self, owner: &Owner) -> Result<Vec<Element>> {
        let vapps = self.api.named("vApp", &name(owner), "VApp").await?;
        let tasks: Vec<_> = vapps.iter().flat_map(running_tasks).collect();
        if tasks.is_empty() {
            return Ok(vapps);
        }
        for task in tasks {
            self.api.ended(task).await?;
        }
        self.api.named("vApp", &name(owner), "VApp").await
    }

    async fn vapp_in(&self, owner: &Owner, vdc: &Element) -> Result<Option<Element>> {
        Ok(self
            .vapps(owner)
            .await?
            .into_iter()
            .find(|vapp| parent(vapp) == vdc.get("href")))
    }

    /// The cluster's vApp in `vdc`, connected to `networks`: names with their `ParentNetwork`.
    pub(super) async fn ready_vapp(
        &self,
        owner: &Owner,
        vdc: &Element,
        networks: &BTreeMap<&str, Element>,
    ) -> Result<Element> {
        let mut vapp = self.vapp_in(owner, vdc).await?;
        if vapp.is_none() {
            let body = composition("ComposeVAppParams", &name(owner))
                .with([Element::leaf("Description", description(owner))]);
            let body = Some(("composeVAppParams", body));
            self.api
                .change(
                    Method::POST,
                    vdc.get("href"),
                    &["action", "composeVApp"],
                    body,
                )
                .await?;
            vapp = self.vapp_in(owner, vdc).await?;
        }
        let vapp = vapp.ok_or_else(|| {
            Error::new(
                ErrorKind::Unavailable,
                "the site does not list the new vApp",
            )
        })?;
        if !is_ours(&vapp, owner) {
            let message = format!(
                "vApp {:?} exists, and its description lacks {:?}",
                name(owner),
                description(owner)
            );
            return Err(Error::new(ErrorKind::NameTaken, message));
        }

        self.lift_leases(&vapp).await?;

        let present = vapp.all("NetworkConfigSection/NetworkConfig");
        let missing = networks
            .iter()
            .filter(|(name, _)| !present.iter().any(|net| net.get("networkName") == **name));
        let missing: Vec<_> = missing.map(|(name, parent)| bridge(name, parent)).collect();
        if !missing.is_empty() {
            let (href, below) = (vapp.get("href"), ["networkConfigSection", ""]);
            let section = self
                .api
                .get(href, &below, "NetworkConfigSection")
                .await?
                .with(missing);
            self.api
                .change(
                    Method::PUT,
                    href,
                    &below,
                    Some(("networkConfigSection", section)),
                )
                .await?;
        }
        Ok(vapp)
    }

    /// At the end of its runtime lease the site stops a vApp, and after its storage lease it may delete it.
    async fn lift_leases(&self, vapp: &Element) -> Result<()> {
        let ends = |lease| vapp.number_at(&format!("LeaseSettingsSection/{lease}")) > Some(0);
        if !LEASES.into_iter().any(ends) {
            return Ok(());
        }
        let section = params("LeaseSettingsSection")
            .field("ovf:Info", "Leases")
            .with(LEASES.map(|lease| Element::leaf(lease, 0)));
        let body = Some(("leaseSettingsSection", section));
        let below = ["leaseSettingsSection", ""];
        let lifted = self
            .api
            .change(Method::PUT, vapp.get("href"), &below, body)
            .await;
        // An organization may forbid it. Its users then renew the lease themselves.
        let effect = "the site will stop a cluster's vApp when its lease ends";
        self.warnings.tolerate(effect, lifted).map(drop)
    }

    async fn empty_vapps(&self, owner: &Owner) -> Result<Vec<Element>> {
        let mut vapps = self.vapps(owner).await?;
        vapps.retain(|vapp| is_ours(vapp, owner) && vapp.find("Children/Vm").is_none());
        Ok(vapps)
    }

    pub(super) async fn remove_empty_vapps(&self, owner: &Owner) -> Result<()> {
        // Most deletions leave other VMs, and need not queue behind the machines being added.
        if self.empty_vapps(owner).await?.is_empty() {
            return Ok(());
        }
        let _turn = self.turn(owner).await;
        for vapp in self.empty_vapps(owner).await? {
            if !running_tasks(&vapp).is_empty() {
                return Err(Error::new(
                    ErrorKind::Throttled,
                    format!("vApp {:?} is busy", name(owner)),
                ));
            }
            self.undeploy(&vapp).await?;
            self.api
                .change(Method::DELETE, vapp.get("href"), &[], None)
                .await?;
        }
        Ok(())
    }

    /// Powers off a VM or a vApp and frees its resources.
    pub(super) async fn undeploy(&self, entity: &Element) -> Result<()> {
        if entity.get("deployed") != "true" {
            return Ok(());
        }
        let body =
            params("UndeployVAppParams").with([Element::leaf("UndeployPowerAction", "powerOff")]);
        let body = Some(("undeployVAppParams", body));
        self.api
            .change(
                Method::POST,
                entity.get("href"),
                &["action", "undeploy"],
                body,
            )
            .await
    }
}

/// The link to a VM's vApp, or to a vApp's VDC.
pub fn parent(entity: &Element) -> &str {
    entity
        .all("Link")
        .into_iter()
        .find(|link| link.get("rel") == "up")
        .map_or("", |link| link.get("href"))
}

fn bridge(name: &str, parent: &Element) -> Element {
    let configuration =
        Element::new("Configuration").with([parent.clone(), Element::leaf("FenceMode", "bridged")]);
    Element::new("NetworkConfig")
        .attr("xmlns", VCLOUD)
        .attr("networkName", name)
        .with([configuration])
}
