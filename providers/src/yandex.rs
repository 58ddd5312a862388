//! Yandex Cloud, over its REST API.
//!
//! An instance carries its owner's marker in a label. Its name is unique in the folder, so the
//! cloud itself refuses a second one.

mod api;
mod create;
mod iam;
mod model;
mod spread;
mod targets;

use api::{Api, Service};
use async_trait::async_trait;
use model::{DATA_DEVICE, Image, Instance, Quota};
use reqwest::Method;
use serde_json::json;

use crate::{
    Ability, Capacity, Config, Credentials, Deletion, Driver, Owner, Platform, Result, Template,
    Vm, VmRequest, VmState, warnings::Warnings,
};

pub const PLATFORM: Platform = Platform {
    names: &["yandex", "capyc"],
    keys: &[
        "folderId",
        "imageFolderId",
        "cloudId",
        "networkId",
        "subnetId",
        "zoneId",
        "volumeTypes",
        "allowedPlatformIds",
        "spreadControlPlane",
        "iamEndpoint",
        "computeEndpoint",
        "operationEndpoint",
        "vpcEndpoint",
        "quotaEndpoint",
        "loadBalancerEndpoint",
        "applicationLoadBalancerEndpoint",
    ],
    build,
};

const DEFAULT_DISK_TYPE: &str = "network-ssd";

struct Yandex {
    api: Api,
    folder: String,
    image_folder: Option<String>,
    cloud: Option<String>,
    network: Option<String>,
    subnet: Option<String>,
    zone: Option<String>,
    disk_types: Vec<String>,
    platforms: Vec<String>,
    spreads: bool,
    warnings: Warnings,
}

fn build(config: Config, credentials: &Credentials) -> Result<Box<dyn Driver>> {
    Ok(Box::new(Yandex {
        api: Api::new(config, credentials)?,
        folder: config.required("folderId")?,
        image_folder: config.text("imageFolderId")?,
        cloud: config.text("cloudId")?,
        network: config.text("networkId")?,
        subnet: config.text("subnetId")?,
        zone: config.text("zoneId")?,
        disk_types: config.list("volumeTypes")?,
        platforms: config.list("allowedPlatformIds")?,
        spreads: config.flag("spreadControlPlane")? != Some(false),
        warnings: Warnings::default(),
    }))
}

impl Yandex {
    async fn owned(&self, owner: &Owner) -> Result<Option<Instance>> {
        let by_name = format!("name={}", json!(owner.name));
        // A filter cannot test labels, so an instance that was renamed takes the whole folder to find.
        for filter in [by_name.as_str(), ""] {
            let query = [("folderId", self.folder.as_str()), ("filter", filter)];
            let instances: Vec<Instance> = self
                .api
                .list(Service::Compute, &["instances"], &query)
                .await?;
            if let Some(instance) = instances
                .into_iter()
                .find(|instance| instance.marker() == Some(&owner.marker))
            {
                return Ok(Some(instance));
            }
        }
        Ok(None)
    }
}

#[async_trait]
impl Driver for Yandex {
    async fn templates(&self) -> Result<Vec<Template>> {
        let folder = self.image_folder.as_ref().unwrap_or(&self.folder);
        let images: Vec<Image> = self
            .api
            .list(Service::Compute, &["images"], &[("folderId", folder)])
            .await?;
        Ok(images
            .into_iter()
            .filter_map(Image::into_template)
            .collect())
    }

    async fn find(&self, owner: &Owner) -> Result<Option<Vm>> {
        match self.owned(owner).await? {
            Some(instance) => self.in_service(&instance).await.map(Some),
            None => Ok(None),
        }
    }

    async fn create(&self, request: &VmRequest) -> Result<Vm> {
        self.provide(request).await
    }

    async fn delete(&self, owner: &Owner) -> Result<Deletion> {
        let Some(instance) = self.owned(owner).await? else {
            return self
                .delete_group_if_empty(owner)
                .await
                .map(|()| Deletion::Gone);
        };
        if instance.is_busy() || instance.vm().state == VmState::Deleting {
            return Ok(Deletion::InProgress);
        }
        self.set_membership(&instance, false).await?;
        // Others' disks stay by themselves unless they were told not to.
        for disk in instance
            .secondary_disks
            .iter()
            .filter(|disk| disk.auto_delete && !disk.device_name.starts_with(DATA_DEVICE))
        {
            let action = format!("{}:detachDisk", instance.id);
            self.api
                .change(
                    Service::Compute,
                    Method::POST,
                    &["instances", &action],
                    Some(&json!({"diskId": disk.disk_id})),
                )
                .await?;
        }
        self.api
            .change(
                Service::Compute,
                Method::DELETE,
                &["instances", &instance.id],
                None,
            )
            .await?;
        self.delete_group_if_empty(owner)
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
        let Some(cloud) = &self.cloud else {
            return Ok(Capacity::default());
        };
        let query = [
            ("resource.id", cloud.as_str()),
            ("resource.type", "resource-manager.cloud"),
            ("service", "compute"),
        ];
        let quotas: Vec<Quota> = self
            .api
            .list(Service::Quota, &["quotaLimits"], &query)
            .await?;
        let free = |id: &str| {
            quotas
                .iter()
                .find(|quota| quota.quota_id == id)
                .and_then(Quota::free)
        };
        let disks = match self
            .disk_types
            .first()
            .map_or(DEFAULT_DISK_TYPE, String::as_str)
        {
            "network-ssd" => free("compute.ssdDisks.size"),
            "network-hdd" => free("compute.hddDisks.size"),
            _ => None,
        };
        Ok(Capacity {
            vms: free("compute.instances.count"),
            cpus: free("compute.instanceCores.count"),
            memory_mib: free("compute.instanceMemory.size").map(|bytes| bytes >> 20),
            disk_gib: disks.map(|bytes| bytes >> 30),
        })
    }
}
