//! Real VMs on this Linux machine, served as a plugin. docs/reference/platforms/qemu.md describes the folder that holds them.

mod folder;
mod images;
mod network;
mod process;

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use async_trait::async_trait;

use tokio::task::JoinHandle;

use crate::{
    Ability, Content, Deletion, Driver, Error, ErrorKind, NewImage, Owner, Result, Scope, Settings,
    Template, Vm, VmRequest, image::disk::Format,
};
use folder::Folder;
use images::Templates;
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

pub struct Qemu {
    folder: Arc<Mutex<Folder>>,
    templates: Templates,
    /// By marker. A large disk takes longer to copy than a call may.
    captures: tokio::sync::Mutex<HashMap<String, JoinHandle<Result<()>>>>,
}

impl Qemu {
    /// Takes the folder for as long as it lives.
    pub fn open(options: Options) -> Result<Self> {
        let folder = Folder::open(options)?;
        let templates = folder.templates.clone();
        templates.sweep()?;
        Ok(Self {
            folder: Arc::new(Mutex::new(folder)),
            templates,
            captures: Default::default(),
        })
    }

    /// Calls take turns, and one that has begun runs to its end even if its caller is gone.
    async fn with<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Folder) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (folder, (wanted, caller)) = (self.folder.clone(), tokio::sync::oneshot::channel());
        tokio::task::spawn_blocking(move || {
            let folder = folder.lock().unwrap_or_else(PoisonError::into_inner);
            // A create that was dropped while it waited must not follow the delete that came after it.
            if !wanted.is_closed() {
                wanted.send(call(&folder)).ok();
            }
        });
        caller.await.map_err(unanswered)?
    }
}

#[async_trait]
impl Driver for Qemu {
    async fn templates(&self) -> Result<Vec<Template>> {
        self.with(|folder| folder.templates.list()).await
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

    async fn abilities(&self) -> Result<Vec<Ability>> {
        Ok(vec![Ability::Import, Ability::Build, Ability::DataDisks])
    }

    async fn import(&self, image: &NewImage, content: Content) -> Result<()> {
        refuse_options(&image.options)?;
        if self.templates.has(image)? {
            return Ok(());
        }
        let draft = self.templates.receive(content).await?;
        let image = image.clone();
        self.with(move |folder| folder.templates.publish(&draft, &image))
            .await
    }

    async fn capture(&self, image: &NewImage) -> Result<()> {
        let (mut captures, marker) = (self.captures.lock().await, &image.owner.marker);
        if captures.get(marker).is_some_and(|copy| !copy.is_finished()) {
            return Ok(());
        }
        if let Some(ended) = captures.remove(marker) {
            ended.await.map_err(unanswered)??;
        }
        if self.templates.has(image)? {
            return Ok(());
        }
        let owner = image.owner.clone();
        let disk = self.with(move |folder| folder.stopped_disk(&owner)).await?;
        let (folder, templates, image) =
            (self.folder.clone(), self.templates.clone(), image.clone());
        let copy = move || {
            let draft = templates.flatten(&disk, Format::Qcow2)?;
            let _turn = folder.lock().unwrap_or_else(PoisonError::into_inner);
            templates.publish(&draft, &image)
        };
        captures.insert(marker.clone(), tokio::task::spawn_blocking(copy));
        Ok(())
    }

    async fn delete_image(&self, owner: &Owner, scope: Scope) -> Result<Deletion> {
        let (mut captures, marker) = (self.captures.lock().await, owner.marker.clone());
        if captures
            .get(&marker)
            .is_some_and(|copy| !copy.is_finished())
        {
            return Ok(Deletion::InProgress);
        }
        captures.remove(&marker);
        // A draft goes with the call that made it, or with the next start.
        if scope == Scope::All {
            self.with(move |folder| folder.templates.delete(&marker))
                .await?;
        }
        Ok(Deletion::Gone)
    }
}

fn unanswered(_: impl std::error::Error) -> Error {
    Error::new(ErrorKind::Unavailable, "the call ended without an answer")
}

fn refuse_options(options: &Settings) -> Result<()> {
    match options.keys().next() {
        Some(key) => Err(refused(format!(
            "options.{key} is unknown; the plugin takes none"
        ))),
        None => Ok(()),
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
