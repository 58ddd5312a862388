//! oVirt and its forks, over version 4 of the engine's XML API.
//!
//! A VM's id is its owner's marker, so the engine itself refuses a second one.

mod api;
mod bootstrap;
mod create;
mod inventory;
mod spread;
mod vm;

use api::Api;
use async_trait::async_trait;

use crate::{
    Ability, Capacity, Config, Credentials, Deletion, Driver, Owner, Platform, Result, Template,
    Vm, VmRequest, retry, warnings::Warnings,
};

pub const PLATFORM: Platform = Platform {
    names: &["ovirt", "capov"],
    keys: &[
        "url",
        "ovirtCluster",
        "datacenter",
        "vmType",
        "vnicProfile",
        "storageDomainName",
        "spreadControlPlane",
    ],
    build,
};

struct Ovirt {
    api: Api,
    cluster: String,
    datacenter: Option<String>,
    vm_type: Option<String>,
    vnic_profile: Option<String>,
    storage_domain: Option<String>,
    spreads: bool,
    warnings: Warnings,
}

fn build(config: Config, credentials: &Credentials) -> Result<Box<dyn Driver>> {
    Ok(Box::new(Ovirt {
        api: Api::new(config, credentials)?,
        cluster: config.required("ovirtCluster")?,
        datacenter: config.text("datacenter")?,
        vm_type: vm_type(config)?,
        vnic_profile: config.text("vnicProfile")?,
        storage_domain: config.text("storageDomainName")?,
        spreads: config.flag("spreadControlPlane")? != Some(false),
        warnings: Warnings::default(),
    }))
}

fn vm_type(settings: Config) -> Result<Option<String>> {
    match settings.text("vmType")?.map(|name| name.to_lowercase()) {
        Some(name) if !["server", "desktop", "high_performance"].contains(&name.as_str()) => {
            Err(settings.invalid("vmType", "must be server, desktop or high_performance"))
        }
        name => Ok(name),
    }
}

#[async_trait]
impl Driver for Ovirt {
    async fn templates(&self) -> Result<Vec<Template>> {
        self.templates_for(&self.cluster(&self.cluster).await?)
            .await
    }

    async fn find(&self, owner: &Owner) -> Result<Option<Vm>> {
        match self.owned(owner).await? {
            Some(vm) => Ok(Some(self.describe(owner, &vm).await?)),
            None => Ok(None),
        }
    }

    async fn create(&self, request: &VmRequest) -> Result<Vm> {
        let spec = self.spec(request)?;
        retry::while_throttled(|| self.provide(&spec)).await
    }

    async fn prepare(&self, request: &VmRequest) -> Result<()> {
        let spec = self.spec(request)?;
        retry::while_throttled(|| self.clone_ahead(&spec)).await
    }

    async fn delete(&self, owner: &Owner) -> Result<Deletion> {
        let deletion = self.remove(owner).await?;
        if deletion == Deletion::Gone && self.spreads {
            let tidied = self.delete_empty_groups(owner).await;
            self.warnings
                .tolerate("an empty affinity group may be left", tidied)?;
        }
        Ok(deletion)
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
