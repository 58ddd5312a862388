//! From a request to a running instance.

use reqwest::Method;
use serde_json::{Value, json};

use super::{
    DEFAULT_DISK_TYPE, Yandex,
    api::Service,
    model::{DATA_DEVICE, OWNER_LABEL, Subnet},
    spread,
    targets::BALANCERS,
};
use crate::{
    Config, Driver, Error, ErrorKind, Interface, Result, Vm, VmRequest, cloud_init, resolve,
    warnings::NOT_SPREAD,
};

const OPTIONS: &[&str] = &[
    "zoneId",
    "subnetId",
    "platformId",
    "volumeType",
    "coreFraction",
    "preemptible",
    "publicIP",
    "securityGroupIds",
    "serviceAccountId",
    "placementGroupId",
    "targetGroupId",
    "applicationTargetGroupId",
];
const METADATA_VALUE_LIMIT: usize = 256 << 10;
/// Images say nothing of CPUs and memory. These leave room for a control plane.
const DEFAULT_CPUS: u32 = 2;
const DEFAULT_MEMORY_MIB: u32 = 4096;
const DEFAULT_PLATFORM: &str = "standard-v3";

fn refuse(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidRequest, message)
}

impl Yandex {
    pub(super) async fn provide(&self, request: &VmRequest) -> Result<Vm> {
        let mut refusal = None;
        match self.owned(&request.owner).await? {
            Some(instance) if instance.status == "STOPPED" => {
                self.api
                    .change(
                        Service::Compute,
                        Method::POST,
                        &["instances", &format!("{}:start", instance.id)],
                        None,
                    )
                    .await?;
            }
            Some(_) => {}
            None => match self.add(request).await {
                // It may be ours, from a call that was still on its way during the look-up.
                Err(error) if error.kind == ErrorKind::NameTaken => refusal = Some(error),
                outcome => outcome?,
            },
        }
        let unlisted = || {
            Error::new(
                ErrorKind::Unavailable,
                "the cloud does not list the new instance",
            )
        };
        let instance = self
            .owned(&request.owner)
            .await?
            .ok_or_else(|| refusal.unwrap_or_else(unlisted))?;
        self.in_service(&instance).await
    }

    async fn add(&self, request: &VmRequest) -> Result<()> {
        let post = async |spec: &Value| {
            self.api
                .change(Service::Compute, Method::POST, &["instances"], Some(spec))
                .await
        };
        let spec = self.spec(request).await?;
        if self.spreads
            && request.is_control_plane()
            && spec["placementPolicy"].is_null()
            && let Some(group) = self
                .warnings
                .tolerate(NOT_SPREAD, self.ensure_group(&request.owner).await)?
        {
            let mut grouped = spec.clone();
            grouped["placementPolicy"] = json!({"placementGroupId": group});
            match post(&grouped).await {
                Err(error) if spread::is_objection(&error) => {
                    self.warnings.tolerate::<()>(NOT_SPREAD, Err(error))?
                }
                outcome => return outcome,
            };
        }
        post(&spec).await
    }

    async fn spec(&self, request: &VmRequest) -> Result<Value> {
        let options = Config::options(&request.options, OPTIONS)?;
        cloud_init::refuse_ignition(&request.bootstrap)?;
        cloud_init::check_size(request.bootstrap.data.len(), METADATA_VALUE_LIMIT)?;
        let zone = options
            .text("zoneId")?
            .or_else(|| request.zone.clone())
            .or_else(|| self.zone.clone());
        let zone = zone.ok_or_else(|| {
            options.invalid("zoneId", "is required, as the provider's config has none")
        })?;
        let templates = self.templates().await?;
        let image = resolve(&templates, &request.template)?;
        let disk_gib = match (request.disk_gib, image.min_disk_gib) {
            (Some(gib), Some(least)) if gib < least => {
                return Err(refuse(format!(
                    "diskGiB is {gib}, and the image needs {least} GiB"
                )));
            }
            (asked, least) => asked
                .or(least)
                .ok_or_else(|| refuse("diskGiB is required for this image"))?,
        };
        let disk_type = options.one_of("volumeType", &self.disk_types)?;
        let disk_type = disk_type.as_deref().unwrap_or(DEFAULT_DISK_TYPE);
        let data_disks = request.data_disks.iter().enumerate().map(|(index, &gib)| {
            json!({
                "autoDelete": true,
                "deviceName": format!("{DATA_DEVICE}{index}"),
                "diskSpec": {"size": (u64::from(gib) << 30).to_string(), "typeId": disk_type},
            })
        });
        let mut spec = json!({
            "folderId": self.folder,
            "name": request.owner.name,
            "hostname": request.owner.name,
            "description": format!("Refit machine of cluster {}/{}", request.owner.namespace, request.owner.cluster),
            "labels": {OWNER_LABEL: request.owner.marker},
            "zoneId": zone,
            "platformId": options.one_of("platformId", &self.platforms)?.as_deref().unwrap_or(DEFAULT_PLATFORM),
            "resourcesSpec": {
                "cores": request.cpus.unwrap_or(DEFAULT_CPUS).to_string(),
                "memory": (u64::from(request.memory_mib.unwrap_or(DEFAULT_MEMORY_MIB)) << 20).to_string(),
                "coreFraction": options.number("coreFraction")?.unwrap_or(100).to_string(),
            },
            "metadata": {"user-data": request.bootstrap.data},
            "bootDiskSpec": {
                "autoDelete": true,
                "diskSpec": {
                    "imageId": image.id,
                    "size": (u64::from(disk_gib) << 30).to_string(),
                    "typeId": disk_type,
                },
            },
            "secondaryDiskSpecs": Value::from_iter(data_disks),
            "networkInterfaceSpecs": self.interfaces(request, options, &zone).await?,
            "schedulingPolicy": {"preemptible": options.flag("preemptible")?.unwrap_or(false)},
        });
        if let Some(account) = options.text("serviceAccountId")? {
            spec["serviceAccountId"] = account.into();
        }
        if let Some(group) = options.text("placementGroupId")? {
            spec["placementPolicy"] = json!({"placementGroupId": group});
        }
        for balancer in &BALANCERS {
            if let Some(group) = options.text(balancer.option)? {
                self.targets(balancer, &group).await?;
                spec["labels"][balancer.label] = group.into();
            }
        }
        Ok(spec)
    }

    async fn interfaces(
        &self,
        request: &VmRequest,
        options: Config<'_>,
        zone: &str,
    ) -> Result<Vec<Value>> {
        let one = [Interface::default()];
        let mut specs = Vec::new();
        for interface in if request.interfaces.is_empty() {
            &one[..]
        } else {
            &request.interfaces
        } {
            if !interface.nameservers.is_empty() {
                return Err(refuse(
                    "Yandex Cloud takes nameservers from the subnet's DHCP options, not from a machine",
                ));
            }
            let mut address = match &interface.addresses[..] {
                [] => json!({}),
                [fixed] if fixed.address.is_ipv4() => json!({"address": fixed.address}),
                _ => {
                    return Err(refuse(
                        "an interface in Yandex Cloud takes one IPv4 address and no other",
                    ));
                }
            };
            if specs.is_empty() && options.flag("publicIP")? == Some(true) {
                address["oneToOneNatSpec"] = json!({"ipVersion": "IPV4"});
            }
            let subnet = match interface.network.clone().or(options.text("subnetId")?) {
                Some(subnet) => subnet,
                None => self.subnet_in(zone).await?,
            };
            let groups = options.list("securityGroupIds")?;
            specs.push(json!({"subnetId": subnet, "primaryV4AddressSpec": address, "securityGroupIds": groups}));
        }
        Ok(specs)
    }

    /// A subnet lies in one zone. In the others, the provider's network stands in for its subnet.
    async fn subnet_in(&self, zone: &str) -> Result<String> {
        let Some(network) = &self.network else {
            return self
                .subnet
                .clone()
                .ok_or_else(|| refuse("neither the machine nor the provider has a subnetId"));
        };
        let subnets: Vec<Subnet> = self
            .api
            .list(Service::Vpc, &["networks", network, "subnets"], &[])
            .await?;
        let ids: Vec<_> = subnets
            .iter()
            .filter(|subnet| subnet.zone_id == zone)
            .map(|subnet| &subnet.id)
            .collect();
        match (&self.subnet, &ids[..]) {
            (Some(own), _) if ids.contains(&own) || self.zone.as_deref() == Some(zone) => {
                Ok(own.clone())
            }
            (_, [only]) => Ok((*only).clone()),
            _ => Err(refuse(format!(
                "network {network} has {} subnets in zone {zone:?}; set subnetId",
                ids.len()
            ))),
        }
    }
}
