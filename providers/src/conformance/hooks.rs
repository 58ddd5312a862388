//! What only a platform's administrator can do. A rule whose hook is absent is not run.

use async_trait::async_trait;

pub type Hook<T> = Result<T, HookError>;

#[derive(Debug, thiserror::Error)]
pub enum HookError {
    #[error("it needs a hook to {0}")]
    Absent(&'static str),
    #[error("a hook failed: {0}")]
    Failed(String),
}

/// A VM as the platform's own console shows it.
#[derive(Clone, Debug, Default)]
pub struct SeenVm {
    pub name: String,
    pub running: bool,
    /// What the platform's cloud controller manager would give its Node.
    pub provider_id: String,
    pub hostname: String,
    /// The bootstrap data as the guest would read it.
    pub user_data: Option<String>,
}

/// These must not go through the driver, or it would vouch for itself.
#[async_trait]
pub trait Hooks: Send + Sync {
    /// With this, every rule also counts its VMs on the platform.
    async fn vms(&self) -> Hook<Vec<SeenVm>> {
        Err(HookError::Absent("list the platform's VMs"))
    }

    async fn delete_vm(&self, _name: &str) -> Hook<()> {
        Err(HookError::Absent("delete a VM in the platform's console"))
    }

    /// Powers it off, as its guest would.
    async fn stop_vm(&self, _name: &str) -> Hook<()> {
        Err(HookError::Absent("stop a VM"))
    }

    /// A repeated name gives a second template, or an error where the platform allows none. Names
    /// hold only lower-case letters, digits and hyphens.
    async fn add_template(&self, _name: &str, _kube_version: Option<&str>) -> Hook<()> {
        Err(HookError::Absent("add a template"))
    }

    /// Removes at least one template of that name.
    async fn remove_template(&self, _name: &str) -> Hook<()> {
        Err(HookError::Absent("remove a template"))
    }

    /// Cuts the driver off from its platform, or lets it back. A built-in driver needs no hook.
    async fn set_outage(&self, _down: bool) -> Hook<()> {
        Err(HookError::Absent("cut the plugin off from its platform"))
    }

    /// Returns once the plugin listens again at the same URL.
    async fn restart_plugin(&self) -> Hook<()> {
        Err(HookError::Absent("restart the plugin"))
    }
}

pub struct NoHooks;

impl Hooks for NoHooks {}
