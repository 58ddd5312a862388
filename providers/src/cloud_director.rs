//! VMware Cloud Director, as a tenant.
//!
//! A cluster's VMs share one vApp in each VDC, which is where its cloud controller looks for them.
//! A VM carries its owner's marker in its description.

mod api;
mod create;
mod disks;
mod hardware;
mod inventory;
mod spread;
mod vapp;
mod vm;

use api::Api;
use async_trait::async_trait;

use crate::{
    Ability, Capacity, Config, Credentials, Deletion, Driver, Owner, Platform, Result, Template,
    Vm, VmRequest, retry, warnings::Warnings,
};

pub const PLATFORM: Platform = Platform {
    names: &["cloud-director", "capcd"],
    keys: &[
        "site",
        "org",
        "ovdc",
        "network",
        "catalog",
        "placementPolicy",
        "sizingPolicies",
        "storageProfile",
        "ipAllocation",
        "apiVersion",
        "spreadControlPlane",
    ],
    build,
};

struct CloudDirector {
    api: Api,
    vdc: String,
    network: Option<String>,
    catalog: Option<String>,
    placement_policy: Option<String>,
    sizing_policies: Vec<String>,
    storage_profile: Option<String>,
    allocation: Option<&'static str>,
    spreads: bool,
    warnings: Warnings,
}

fn build(config: Config, credentials: &Credentials) -> Result<Box<dyn Driver>> {
    Ok(Box::new(CloudDirector {
        api: Api::new(config, credentials)?,
        vdc: config.required("ovdc")?,
        network: config.text("network")?,
        catalog: config.text("catalog")?,
        placement_policy: config.text("placementPolicy")?,
        sizing_policies: config.list("sizingPolicies")?,
        storage_profile: config.text("storageProfile")?,
        allocation: allocation(config)?,
        spreads: config.flag("spreadControlPlane")? != Some(false),
        warnings: Warnings::default(),
    }))
}

fn allocation(settings: Config) -> Result<Option<&'static str>> {
    let mode = |text: String| {
        ["POOL", "DHCP"]
            .into_iter()
            .find(|mode| mode.eq_ignore_ascii_case(&text))
    };
    let invalid = || settings.invalid("ipAllocation", "must be POOL or DHCP");
    settings
        .text("ipAllocation")?
        .map(|text| mode(text).ok_or_else(invalid))
        .transpose()
}

#[async_trait]
impl Driver for CloudDirector {
    async fn templates(&self) -> Result<Vec<Template>> {
        self.templates_with_versions().await
    }

    async fn find(&self, owner: &Owner) -> Result<Option<Vm>> {
        self.owned(owner)
            .await?
            .map(|vm| vm::describe(owner, &vm))
            .transpose()
    }

    async fn create(&self, request: &VmRequest) -> Result<Vm> {
        self.provide(&self.spec(request)?).await
    }

    async fn prepare(&self, request: &VmRequest) -> Result<()> {
        self.clone_ahead(&self.spec(request)?).await
    }

    async fn delete(&self, owner: &Owner) -> Result<Deletion> {
        retry::while_throttled(|| self.remove(owner))
            .await
            .map(|()| Deletion::Gone)
    }

    async fn abilities(&self) -> Result<Vec<Ability>> {
        Ok(vec![Ability::DataDisks])
    }

    fn warnings(&self) -> Vec<String> {
        self.warnings.list()
    }

    async fn capacity(&self) -> Result<Capacity> {
        self.room().await
    }

    async fn close(&self) {
        self.api.log_out().await;
    }
}
