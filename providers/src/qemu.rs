//! Real VMs on this Linux machine, served as a plugin. docs/platforms/qemu.md describes the folder that holds them.

mod folder;
mod network;
mod process;

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use async_trait::async_trait;

use crate::{Deletion, Driver, Error, ErrorKind, Owner, Result, Template, Vm, VmRequest};
use folder::Folder;
pub use network::Subnet;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Holds `templates/` and `vms/`.
    pub folder: PathBuf,
    /// Without one, VMs have no network.
    pub bridge: Option<String>,
    /// Without one, a VM that is given no address asks DHCP.
    pub subnet: Option<Subnet>,
    pub nameservers: Vec<std::net::IpAddr>,
    /// KVM, instead of software emulation.
    pub accelerate: bool,
    pub cpu_model: Option<String>,
    /// Guests' flushes are ignored.
    pub unsafe_cache: bool,
}

pub struct Qemu(Arc<Mutex<Folder>>);

impl Qemu {
    /// Takes the folder for as long as it lives.
    pub fn open(options: Options) -> Result<Self> {
        Ok(Self(Arc::new(Mutex::new(Folder::open(options)?))))
    }

    /// Calls take turns, and one that has begun runs to its end even if its caller is gone.
    async fn with<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Folder) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (folder, (wanted, caller)) = (self.0.clone(), tokio::sync::oneshot::channel());
        tokio::task::spawn_blocking(move || {
            let folder = folder.lock().unwrap_or_else(PoisonError::into_inner);
            // A create that was dropped while it waited must not follow the delete that came after it.
            if !wanted.is_closed() {
                wanted.send(call(&folder)).ok();
            }
        });
        caller
            .await
            .map_err(|_| Error::new(ErrorKind::Unavailable, "the call ended without an answer"))?
    }
}

#[async_trait]
impl Driver for Qemu {
    async fn templates(&self) -> Result<Vec<Template>> {
        self.with(Folder::templates).await
    }

    async fn find(&self, owner: &Owner) -> Result<Option<Vm>> {
        let owner = owner.clone();
        self.with(move |folder| folder.find(&owner)).await
    }

    async fn create(&self, request: &VmRequest) -> Result<Vm> {
        let request = request.clone();
        self.with(move |folder| folder.create(&request)).await
    }

    async fn delete(&self, owner: &Owner) -> Result<Deletion> {
        let owner = owner.clone();
        self.with(move |folder| folder.delete(&owner)).await
    }
}

fn refused(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidRequest, message)
}

/// For `map_err`: a file that cannot be read is an outage, never the absence of a VM.
fn at(path: &std::path::Path) -> impl Fn(std::io::Error) -> Error {
    move |error| {
        Error::new(
            ErrorKind::Unavailable,
            format!("{}: {error}", path.display()),
        )
    }
}
