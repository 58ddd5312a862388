//! Which of each driver's options say where a VM is, what it is connected to, or whom it acts as.

/// The name in `allowedOptions` for a failure domain, where no option stands for one.
pub const ZONE: &str = "zone";

pub struct Bounds {
    types: &'static [&'static str],
    /// The option that the name of a machine's network stands for.
    pub network: &'static str,
    /// The option that the name of its failure domain stands for.
    pub zone: &'static str,
    options: &'static [(&'static str, Bound)],
    /// Refit cannot know what a plugin's options mean.
    pub binds_every_option: bool,
}

pub struct Bound {
    /// The keys of the provider's config whose values a machine may take.
    pub values: &'static [&'static str],
    /// Other keys that settle the same matter.
    pub related: &'static [&'static str],
    pub is_list: bool,
    /// It is false by default.
    pub is_flag: bool,
}

impl Bound {
    pub const UNKNOWN: Self = from(&[]);

    const fn or(self, related: &'static [&'static str]) -> Self {
        Self { related, ..self }
    }

    const fn list(self) -> Self {
        Self {
            is_list: true,
            ..self
        }
    }

    const fn flag(self) -> Self {
        Self {
            is_flag: true,
            ..self
        }
    }
}

const fn from(values: &'static [&'static str]) -> Bound {
    Bound {
        values,
        related: &[],
        is_list: false,
        is_flag: false,
    }
}

const STORAGE: &[&str] = &["datastore", "datastoreURL", "storagePolicyName"];

#[rustfmt::skip]
const PLATFORMS: &[Bounds] = &[
    Bounds {
        types: &["vsphere", "capvs"],
        network: "network",
        zone: "resourcePool",
        options: &[
            ("folder", from(&["folder"])),
            ("resourcePool", from(&["resourcePool"])),
            ("datastore", from(&["datastore"]).or(STORAGE)),
            ("datastoreURL", from(&["datastoreURL"]).or(STORAGE)),
            ("storagePolicyName", from(&["storagePolicyName"]).or(STORAGE)),
            ("network", from(&["network"])),
        ],
        binds_every_option: false,
    },
    Bounds {
        types: &["openstack", "capos"],
        network: "network",
        zone: ZONE,
        options: &[
            (ZONE, from(&["availabilityZones"])),
            ("network", from(&["network"]).or(&["nodeCIDR"])),
            ("securityGroups", from(&["securityGroups"]).list()),
            ("disablePortSecurity", from(&["disablePortSecurity"]).flag()),
            ("allowedAddressPairs", from(&["allowedAddressPairs"]).list()),
            ("sshKeyName", from(&["sshKeyName"])),
            ("serverGroupID", from(&["serverGroupID"])),
            ("loadBalancerPoolID", from(&["loadBalancerPoolID"])),
            ("volumeType", from(&["volumeType", "allowedVolumeTypes"])),
            ("rootVolumeAvailabilityZone", from(&["rootVolumeAvailabilityZone"])),
        ],
        binds_every_option: false,
    },
    Bounds {
        types: &["ovirt", "capov"],
        network: "vnicProfile",
        zone: "ovirtCluster",
        options: &[
            ("ovirtCluster", from(&["ovirtCluster"])),
            ("vnicProfile", from(&["vnicProfile"])),
            ("storageDomainName", from(&["storageDomainName"])),
        ],
        binds_every_option: false,
    },
    Bounds {
        types: &["yandex", "capyc"],
        network: "subnetId",
        zone: "zoneId",
        options: &[
            ("zoneId", from(&["zoneId"])),
            ("subnetId", from(&["subnetId"]).or(&["networkId"])),
            ("publicIP", from(&[]).flag()),
            ("securityGroupIds", from(&[]).list()),
            ("serviceAccountId", from(&[])),
            ("placementGroupId", from(&[])),
            ("targetGroupId", from(&[])),
            ("applicationTargetGroupId", from(&[])),
        ],
        binds_every_option: false,
    },
    Bounds {
        types: &["cloud-director", "capcd"],
        network: "network",
        zone: "ovdc",
        options: &[
            ("ovdc", from(&["ovdc"])),
            ("network", from(&["network"])),
            ("ipAllocation", from(&["ipAllocation"])),
            ("placementPolicy", from(&["placementPolicy"])),
            ("storageProfile", from(&["storageProfile"])),
        ],
        binds_every_option: false,
    },
    Bounds {
        types: &["plugin"],
        network: "network",
        zone: ZONE,
        options: &[],
        binds_every_option: true,
    },
];

/// Bare hosts have none: labels and zones only narrow the provider's own list.
pub fn of(type_: &str) -> Option<&'static Bounds> {
    PLATFORMS.iter().find(|it| it.types.contains(&type_))
}

impl Bounds {
    pub fn bound(&self, option: &str) -> Option<&'static Bound> {
        let found = self.options.iter().find(|(name, _)| *name == option);
        found.map(|(_, bound)| bound)
    }
}
