//! A VM platform as its own administrator sees it. Tests look through this, never through Refit's
//! drivers, so a driver cannot vouch for itself.

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;

/// A VM that is not a template.
#[derive(Clone, Debug, Default)]
pub struct PlatformVm {
    pub name: String,
    /// The name of the template that it was made from.
    pub image: String,
    pub running: bool,
    /// What the platform's cloud controller manager would give its Node.
    pub provider_id: String,
    /// The host name that cloud-init would set.
    pub hostname: String,
    /// The bootstrap data as cloud-init would read it: decoded and unpacked.
    pub user_data: Option<String>,
    pub addresses: Vec<String>,
    /// The fields in which its maker can leave a mark, such as tags or a description.
    pub marks: serde_json::Value,
}

/// What an InfrastructureProvider and a RefitMachineTemplate need to use the platform.
#[derive(Clone, Debug, Default)]
pub struct Access {
    /// The provider's `spec.type`.
    pub type_: String,
    /// The provider's `spec.config`.
    pub config: refit_crds::Settings,
    /// The keys of the credentials Secret.
    pub credentials: BTreeMap<String, String>,
    /// What a machine's spec needs beside `template`, such as `numCPUs` or `options`.
    pub machine: refit_crds::Settings,
}

#[async_trait]
pub trait Platform: Send + Sync {
    fn access(&self) -> Access;

    /// The platform's spelling of an image name, for one that refuses dots.
    fn image_name(&self, name: &str) -> String {
        name.into()
    }

    /// Adds a template whose metadata claims `kube_version`. A repeated name gives a second template
    /// of that name where the platform allows one, and an error where it does not.
    async fn add_template(&self, name: &str, kube_version: Option<&str>) -> Result<()>;

    async fn remove_template(&self, name: &str) -> Result<()>;

    async fn vms(&self) -> Result<Vec<PlatformVm>>;

    /// Powers a VM off, as its guest would.
    async fn stop_vm(&self, name: &str) -> Result<()>;

    /// Deletes a VM as its administrator would in the platform's console.
    async fn delete_vm(&self, name: &str) -> Result<()>;
}
