//! The contract between Refit and a VM platform.

use std::{fmt, net::IpAddr, time::Duration};

use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use refit_crds::{source::Source, version::Version};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Content, Error, ErrorKind, NewImage, Result, Scope, Settings, Template, Vm};

/// A VM platform.
///
/// Calls run side by side, though never two for one [`Owner`]. Any call may be dropped at any
/// `await`, or the process killed, so a driver keeps nothing that it cannot find again on the
/// platform. No error text may hold a credential or bootstrap data.
#[async_trait]
pub trait Driver: Send + Sync {
    /// Every template that the login can see. A failed page is an error, never a shorter list.
    async fn templates(&self) -> Result<Vec<Template>>;

    /// How long a caller waits for all pages of `templates` before it takes the platform for unavailable.
    fn listing_limit(&self) -> Duration {
        Duration::from_secs(90)
    }

    /// The VM that carries the owner's marker. `None` means that the platform said there is none; a
    /// look-up that failed is an error. A VM that only has the owner's name is not the owner's.
    async fn find(&self, owner: &Owner) -> Result<Option<Vm>>;

    /// For a platform that must be told where to look: where the VM is to be. Refit records the answer, and gives it
    /// back as [`Owner::placement`], before each `create`.
    async fn place(&self, _request: &VmRequest) -> Result<Option<String>> {
        Ok(None)
    }

    /// The placement of an owner's VM, if the one that is recorded has gone out of date.
    async fn new_placement(&self, _owner: &Owner) -> Result<Option<String>> {
        Ok(None)
    }

    /// Brings the owner's VM toward `Running`, creating it only if the platform has none.
    ///
    /// Refit calls this again after an error, a crash or the state `Creating`, so it must resume
    /// from whatever an earlier call left, and the template may be gone by then. A request that is
    /// refused leaves no VM, except that a clone which only lacks the room to run may be kept for the next call.
    async fn create(&self, request: &VmRequest) -> Result<Vm>;

    /// Clones the owner's VM unless there is one, and leaves it powered off for a later `create` to finish. The
    /// request has no bootstrap data and no addresses. It may be repeated, and returns once the clone is done.
    async fn prepare(&self, _request: &VmRequest) -> Result<()> {
        Err(Error::new(
            ErrorKind::InvalidRequest,
            "this platform takes bootstrap data only with the clone",
        ))
    }

    /// Removes the owner's VM, with the disks and ports made for it and no others. Refit calls this
    /// until it answers `Gone`, which is also the answer when there never was a VM.
    async fn delete(&self, owner: &Owner) -> Result<Deletion>;

    /// The room that is left for new VMs.
    async fn capacity(&self) -> Result<Capacity> {
        Ok(Capacity::default())
    }

    /// What it can do beyond making plain VMs.
    async fn abilities(&self) -> Result<Vec<Ability>> {
        Ok(Vec::new())
    }

    /// Makes a template of the content, unless one with the owner's marker is there. The template must not be listed
    /// before the content has been read to its end without an error: only then is its checksum known to be right.
    async fn import(&self, _image: &NewImage, _content: Content) -> Result<()> {
        Err(Ability::Import.lacked())
    }

    /// Starts to make a template of the owner's stopped VM, or goes on with that. Refit calls this until `templates`
    /// lists the marker, and then deletes the VM.
    async fn capture(&self, _image: &NewImage) -> Result<()> {
        Err(Ability::Build.lacked())
    }

    /// Removes what `import` and `capture` made for the owner, and no copy of it. Refit calls this until it answers
    /// `Gone`. It refuses a template that a VM's disk still rests on.
    async fn delete_image(&self, _owner: &Owner, _scope: Scope) -> Result<Deletion> {
        Ok(Deletion::Gone)
    }

    /// What the last calls had to pass over or do without, each with the cause.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// Ends the login.
    async fn close(&self) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Ability {
    /// [`Driver::import`]
    Import,
    /// [`Driver::capture`]
    Build,
    /// [`VmRequest::data_disks`]
    DataDisks,
    /// One that a later plugin has.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

impl Ability {
    pub fn lacked(self) -> Error {
        let what = match self {
            Self::Import => "import images",
            Self::Build => "build images",
            Self::DataDisks => "add data disks",
            Self::Unknown => "do that",
        };
        let message = format!("this platform's driver cannot {what}");
        Error::new(ErrorKind::InvalidRequest, message)
    }

    pub async fn require(self, driver: &dyn Driver) -> Result<()> {
        match driver.abilities().await?.contains(&self) {
            true => Ok(()),
            false => Err(self.lacked()),
        }
    }
}

/// The machine that a VM belongs to, or the NodeImage that a template does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Owner {
    /// A UUID to store on the VM and find it by.
    pub marker: String,
    /// The VM's name and host name: a DNS label that starts with a letter.
    pub name: String,
    pub namespace: String,
    pub cluster: String,
    /// What [`Driver::place`] last answered. Plugins do not see it.
    #[serde(skip)]
    pub placement: Option<String>,
}

impl Owner {
    /// Derived from names alone, because an object's UID changes when it is moved or restored.
    /// VMs carry the result, so the derivation must never change.
    pub fn new(namespace: &str, cluster: &str, machine: &str) -> Self {
        let hash = digest(
            &SHA256,
            format!("refit.dev/{namespace}/{cluster}/{machine}").as_bytes(),
        );
        let bytes = std::array::from_fn(|index| hash.as_ref()[index]);
        // Some platforms accept only the layout of a random UUID.
        let marker = uuid::Builder::from_random_bytes(bytes)
            .into_uuid()
            .to_string();
        let lead = if machine.starts_with(|c: char| c.is_ascii_lowercase()) {
            ""
        } else {
            "vm-"
        };
        let stem: String = format!("{lead}{machine}")
            .chars()
            .map(|c| {
                if c.is_ascii_alphanumeric() {
                    c.to_ascii_lowercase()
                } else {
                    '-'
                }
            })
            .take(54)
            .collect();
        // The suffix keeps apart Machines of one name in two namespaces.
        let name = format!("{stem}-{}", &marker[..8]);
        Self {
            marker,
            name,
            namespace: namespace.into(),
            cluster: cluster.into(),
            placement: None,
        }
    }

    /// The name of the rule or group that keeps its cluster's control plane on different hosts.
    pub fn spread_group(&self) -> String {
        let stem = format!("refit-{}", self.cluster);
        Self::new(&self.namespace, &self.cluster, &stem).name
    }
}

/// What a VM is for, where that changes how it is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Role {
    /// It should not share a host with another of its cluster.
    ControlPlane,
    /// It becomes a template, so its disk must stand alone.
    Build,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VmRequest {
    pub owner: Owner,
    /// A template's name, path or id; see [`resolve`].
    pub template: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpus: Option<u32>,
    #[serde(default, rename = "memoryMiB", skip_serializing_if = "Option::is_none")]
    pub memory_mib: Option<u32>,
    #[serde(default, rename = "diskGiB", skip_serializing_if = "Option::is_none")]
    pub disk_gib: Option<u32>,
    /// The sizes in GiB of empty disks that come and go with the VM. Only for a driver with [`Ability::DataDisks`].
    #[serde(
        default,
        rename = "dataDisksGiB",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub data_disks: Vec<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// Empty means one interface on the provider's network, addressed by the platform.
    #[serde(default)]
    pub interfaces: Vec<Interface>,
    /// The name of the Machine's failure domain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// The machine's driver options, overridden by its failure domain's.
    #[serde(default)]
    pub options: Settings,
    pub bootstrap: Bootstrap,
    /// The Machine's version and its source, for a driver that installs Kubernetes itself. Plugins see neither.
    #[serde(skip)]
    pub kube_version: Option<Version>,
    #[serde(skip)]
    pub source: Option<Source>,
}

impl VmRequest {
    /// A request that leaves all else to the template and the provider.
    pub fn new(owner: Owner, template: impl Into<String>, bootstrap: Bootstrap) -> Self {
        Self {
            owner,
            template: template.into(),
            cpus: None,
            memory_mib: None,
            disk_gib: None,
            data_disks: Vec::new(),
            role: None,
            interfaces: Vec::new(),
            zone: None,
            options: Settings::new(),
            bootstrap,
            kube_version: None,
            source: None,
        }
    }

    pub fn is_control_plane(&self) -> bool {
        self.role == Some(Role::ControlPlane)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Interface {
    /// Absent means the provider's network.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<String>,
    /// Empty leaves addressing to DHCP or the platform.
    pub addresses: Vec<StaticAddress>,
    pub nameservers: Vec<IpAddr>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StaticAddress {
    pub address: IpAddr,
    pub prefix: u8,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gateway: Option<IpAddr>,
}

/// What the guest runs at first boot. It holds the cluster's keys.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Bootstrap {
    pub format: BootstrapFormat,
    /// To reach the guest byte for byte.
    pub data: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum BootstrapFormat {
    CloudConfig,
    Ignition,
}

impl Bootstrap {
    pub fn cloud_config(data: impl Into<String>) -> Self {
        Self {
            format: BootstrapFormat::CloudConfig,
            data: data.into(),
        }
    }
}

impl fmt::Debug for Bootstrap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} of {} bytes", self.format, self.data.len())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Deletion {
    Gone,
    InProgress,
}

/// Free room. `None` is unlimited or unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Capacity {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpus: Option<u64>,
    #[serde(rename = "memoryMiB", skip_serializing_if = "Option::is_none")]
    pub memory_mib: Option<u64>,
    #[serde(rename = "diskGiB", skip_serializing_if = "Option::is_none")]
    pub disk_gib: Option<u64>,
}

/// The one template that answers to `reference`.
pub fn resolve<'a>(templates: &'a [Template], reference: &str) -> Result<&'a Template> {
    let candidates: Vec<_> = templates
        .iter()
        .filter(|template| template.answers_to(reference))
        .collect();
    match candidates[..] {
        [only] => Ok(only),
        [] => Err(Error::new(
            ErrorKind::TemplateMissing,
            format!("the platform has no template {reference:?}"),
        )),
        _ => {
            let list: Vec<_> = candidates
                .iter()
                .map(|template| template.describe())
                .collect();
            let message = format!("{reference:?} names several templates: {}", list.join(", "));
            Err(Error::new(ErrorKind::TemplateAmbiguous, message))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_marker_that_vms_carry_never_changes() {
        let owner = Owner::new("default", "prod", "prod-a-x7k2p");
        assert_eq!(owner.marker, "3ff7dc75-aace-43d7-b079-351b4ae74f3a");
        assert_eq!(owner.name, "prod-a-x7k2p-3ff7dc75");
    }

    #[test]
    fn names_are_dns_labels_that_differ_between_namespaces() {
        let long = format!("1.{}", "x".repeat(200));
        let (blue, green) = (
            Owner::new("blue", "c", &long),
            Owner::new("green", "c", &long),
        );
        assert_eq!(blue.name.len(), 63);
        assert!(blue.name.starts_with("vm-1-xxx"));
        assert_ne!(blue.name, green.name);
    }
}
