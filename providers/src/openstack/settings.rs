//! The provider's `config`, and a machine's `options` within what it allows.

use std::time::Duration;

use super::invalid;
use crate::{Config, Owner, Result, Role, Settings, VmRequest};

/// The keys of `config`. Those from `flavor` on are also a machine's options.
pub const KEYS: &[&str] = &[
    "cloudName",
    "nodeCIDR",
    "allowedFlavors",
    "allowedVolumeTypes",
    "availabilityZones",
    "settleSeconds",
    "spreadControlPlane",
    "flavor",
    "network",
    "sshKeyName",
    "securityGroups",
    "disablePortSecurity",
    "allowedAddressPairs",
    "configDrive",
    "serverGroupID",
    "bootFromVolume",
    "volumeType",
    "rootVolumeAvailabilityZone",
    "loadBalancerPoolID",
    "loadBalancerPort",
];
const OPTIONS: &[&str] = KEYS.split_at(7).1;

/// The usual timeout of a load balancer in front of Nova.
const DEFAULT_SETTLE_SECONDS: u64 = 60;
const API_SERVER_PORT: u64 = 6443;

pub struct Policy {
    pub node_cidr: Option<String>,
    pub allowed_flavors: Vec<String>,
    /// How long after a request for a server the server may still appear.
    pub settle: Duration,
    pub spreads: bool,
    allowed_volume_types: Vec<String>,
    zones: Vec<String>,
    /// The provider's values for the machine options.
    defaults: Settings,
}

/// One machine's options over the provider's defaults.
pub struct Wanted {
    pub flavor: Option<String>,
    /// The machine names the flavor itself, so its sizes cannot choose another.
    pub flavor_is_own: bool,
    pub network: Option<String>,
    pub key_name: Option<String>,
    pub security_groups: Vec<String>,
    pub port_security: bool,
    pub address_pairs: Vec<String>,
    pub config_drive: bool,
    pub server_group: Option<String>,
    pub zone: Option<String>,
    pub boots_from_volume: bool,
    /// For the root volume and for data disks.
    pub volumes: Volumes,
    pub balancer: Option<Balancer>,
}

pub struct Balancer {
    pub pool: String,
    pub port: u16,
}

pub struct Volumes {
    pub type_: Option<String>,
    pub zone: Option<String>,
}

impl Policy {
    pub fn read(config: Config) -> Result<Self> {
        let settle = config
            .number("settleSeconds")?
            .unwrap_or(DEFAULT_SETTLE_SECONDS);
        if !(1..=600).contains(&settle) {
            return Err(config.invalid("settleSeconds", "must be from 1 to 600"));
        }
        let policy = Self {
            node_cidr: config.text("nodeCIDR")?,
            allowed_flavors: config.list("allowedFlavors")?,
            settle: Duration::from_secs(settle),
            spreads: config.flag("spreadControlPlane")? != Some(false),
            allowed_volume_types: config.list("allowedVolumeTypes")?,
            zones: config.list("availabilityZones")?,
            defaults: OPTIONS
                .iter()
                .filter_map(|&key| Some((key.into(), config.value(key)?.clone())))
                .collect(),
        };
        // A wrong default shows on the provider, before any machine meets it.
        policy.over_defaults(config)?;
        Ok(policy)
    }

    pub fn boots_from_volume(&self) -> Result<bool> {
        Ok(Config::provider(&self.defaults).flag("bootFromVolume")? == Some(true))
    }

    pub fn wanted(&self, request: &VmRequest) -> Result<Wanted> {
        let options = Config::options(&request.options, OPTIONS)?;
        let mut wanted = self.over_defaults(options)?;
        wanted.zone = self.zone(request.zone.as_ref(), &request.owner)?;
        // The snapshot of a server on a volume holds no data of its own.
        wanted.boots_from_volume &= request.role != Some(Role::Build);
        // The provider's pool is the endpoint's.
        if !request.is_control_plane() && options.value("loadBalancerPoolID").is_none() {
            wanted.balancer = None;
        }
        Ok(wanted)
    }

    fn over_defaults(&self, own: Config) -> Result<Wanted> {
        let source = |key| {
            if own.value(key).is_some() {
                own
            } else {
                Config::provider(&self.defaults)
            }
        };
        let text = |key| source(key).text(key);
        let flag = |key| source(key).flag(key);
        let list = |key| source(key).list(key);

        let volume_type = text("volumeType")?.or(self.allowed_volume_types.first().cloned());
        if let Some(name) = &volume_type
            && !self.allowed_volume_types.is_empty()
            && !self.allowed_volume_types.contains(name)
        {
            let allowed = self.allowed_volume_types.join(", ");
            return Err(own.invalid(
                "volumeType",
                &format!("{name:?} is not in config.allowedVolumeTypes: {allowed}"),
            ));
        }
        let volumes = Volumes {
            type_: volume_type,
            zone: text("rootVolumeAvailabilityZone")?,
        };
        let port = source("loadBalancerPort")
            .number("loadBalancerPort")?
            .unwrap_or(API_SERVER_PORT);
        let port = u16::try_from(port)
            .map_err(|_| own.invalid("loadBalancerPort", "must be a port number"))?;
        let wanted = Wanted {
            flavor: text("flavor")?,
            flavor_is_own: own.value("flavor").is_some(),
            network: text("network")?,
            key_name: text("sshKeyName")?,
            security_groups: list("securityGroups")?,
            port_security: flag("disablePortSecurity")? != Some(true),
            address_pairs: list("allowedAddressPairs")?,
            config_drive: flag("configDrive")? != Some(false),
            server_group: text("serverGroupID")?,
            zone: None,
            boots_from_volume: flag("bootFromVolume")? == Some(true),
            volumes,
            balancer: text("loadBalancerPoolID")?.map(|pool| Balancer { pool, port }),
        };
        if !wanted.port_security && !wanted.security_groups.is_empty() {
            return Err(own.invalid(
                "securityGroups",
                "cannot apply to ports with disablePortSecurity",
            ));
        }
        Ok(wanted)
    }

    fn zone(&self, asked: Option<&String>, owner: &Owner) -> Result<Option<String>> {
        match asked {
            // Nova reads `zone:host` as an order to skip the scheduler.
            Some(zone) if zone.contains(':') => {
                Err(invalid(format!("the zone {zone:?} must not hold a colon")))
            }
            Some(zone) if self.zones.is_empty() || self.zones.contains(zone) => {
                Ok(Some(zone.clone()))
            }
            Some(zone) => Err(invalid(format!(
                "the zone {zone:?} is not in config.availabilityZones: {}",
                self.zones.join(", ")
            ))),
            None => {
                let spread = owner.marker.bytes().map(usize::from).sum::<usize>();
                Ok(spread
                    .checked_rem(self.zones.len())
                    .map(|index| self.zones[index].clone()))
            }
        }
    }
}
