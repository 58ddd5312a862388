//! VMware vSphere 7 and 8, through vCenter's SOAP API.
//!
//! A VM is cloned powered off with the owner's marker as its instance UUID. Once it has MAC
//! addresses it gets its metadata and bootstrap data, and is started.

mod client;
mod clone_spec;
mod clones;
mod collector;
mod devices;
mod fault;
mod guestinfo;
mod images;
mod import;
mod inventory;
mod machine;
mod placement;
mod settings;
mod spread;
mod storage_policy;
mod task;
mod templates;
mod xml;

use std::sync::Arc;

use async_trait::async_trait;

use self::{
    client::Client, clone_spec::CloneSpec, clones::Clones, inventory::Inventory, machine::Machine,
    settings::Choices,
};
use crate::{
    Ability, Capacity, Config, Content, Credentials, Deletion, Driver, Error, ErrorKind, NewImage,
    Owner, Platform, Result, Scope, Template, Vm, VmRequest,
    warnings::{NOT_SPREAD, Warnings},
};

pub const PLATFORM: Platform = Platform {
    names: &["vsphere", "capvs"],
    keys: settings::CONFIG_KEYS,
    build,
};

fn build(config: Config, credentials: &Credentials) -> Result<Box<dyn Driver>> {
    let client = Arc::new(Client::new(config, credentials)?);
    Ok(Box::new(Vsphere {
        clones: Clones::new(client.clone()),
        client,
        defaults: Choices::of_provider(config)?,
        spreads: config.flag("spreadControlPlane")? != Some(false),
        warnings: Warnings::default(),
    }))
}

struct Vsphere {
    client: Arc<Client>,
    clones: Clones,
    defaults: Choices,
    spreads: bool,
    warnings: Warnings,
}

impl Vsphere {
    /// The owner's VM with no clone task still at work on it, cloned now if there is none.
    async fn cloned(&self, request: &VmRequest) -> Result<Machine> {
        let owner = &request.owner;
        if let Some(machine) = self.finish_clone(owner).await? {
            return Ok(machine);
        }
        // An error here matters only if there turns out to be no VM: the template may be gone.
        let spec = CloneSpec::plan(&self.client, &self.defaults, request).await;
        self.clones
            .wait_for_earlier(owner, spec.as_ref().ok().map(|spec| &spec.source))
            .await?;
        if let Some(machine) = Machine::find(&self.client, owner).await? {
            return Ok(machine);
        }
        self.clones.start(owner, spec?).await?;
        self.finish_clone(owner)
            .await?
            .ok_or_else(|| machine::vanished(owner))
    }

    /// Waits for the clone that this driver started for the owner, if there is one.
    async fn finish_clone(&self, owner: &Owner) -> Result<Option<Machine>> {
        match self.clones.finish(owner).await {
            Ok(None) => Ok(None),
            Ok(Some(id)) => match Machine::read(&self.client, &id).await? {
                Some(machine) if !machine.belongs_to(owner) => {
                    // Nothing could find this VM again.
                    machine::destroy(&self.client, &id).await?;
                    let message = format!(
                        "vCenter did not give the clone the instance UUID {}, which a template or a VM hidden from \
                         this login may have",
                        owner.marker
                    );
                    Err(Error::new(ErrorKind::NameTaken, message))
                }
                machine => Ok(machine),
            },
            Err(error) if error.kind == ErrorKind::NameTaken => {
                let message = format!("the folder holds another VM named {}: {error}", owner.name);
                Machine::find(&self.client, owner)
                    .await?
                    .ok_or(Error::new(error.kind, message))
                    .map(Some)
            }
            Err(error) => Err(error),
        }
    }
}

#[async_trait]
impl Driver for Vsphere {
    async fn templates(&self) -> Result<Vec<Template>> {
        let inventory = Inventory::load(&self.client, self.defaults.datacenter.as_ref()).await?;
        let sources = templates::list(
            &self.client,
            &inventory,
            self.defaults.template_folder.as_ref(),
        )
        .await?;
        Ok(sources.into_iter().map(|source| source.template).collect())
    }

    async fn find(&self, owner: &Owner) -> Result<Option<Vm>> {
        Ok(Machine::find(&self.client, owner)
            .await?
            .map(|machine| machine.describe(owner)))
    }

    async fn create(&self, request: &VmRequest) -> Result<Vm> {
        let machine = match Machine::find(&self.client, &request.owner).await? {
            Some(machine) if machine.has_started() => machine,
            _ => self.cloned(request).await?,
        };
        // A clone that only lacks the room to run is kept, and a later call starts it.
        let refusals = [ErrorKind::InvalidRequest, ErrorKind::TaskFailed];
        let spread = async || {
            if self.spreads && request.is_control_plane() {
                let joined = spread::update(
                    &self.client,
                    &request.owner,
                    machine.id(),
                    spread::Change::Joins,
                );
                self.warnings.tolerate(NOT_SPREAD, joined.await)?;
            }
            Result::<()>::Ok(())
        };
        let started = async {
            machine::power_on(&self.client, machine.id(), request).await?;
            // Only now, since a rule that cannot be met would keep the VM from starting.
            spread().await?;
            machine::mark_started(&self.client, machine.id(), &request.owner).await
        };
        match started.await {
            Err(error) if refusals.contains(&error.kind) => {
                machine::destroy_if_unused(&self.client, machine.id()).await?;
                Err(error)
            }
            outcome => Ok(outcome?.describe(&request.owner)),
        }
    }

    async fn prepare(&self, request: &VmRequest) -> Result<()> {
        self.cloned(request).await.map(drop)
    }

    async fn delete(&self, owner: &Owner) -> Result<Deletion> {
        let mut machine = Machine::find(&self.client, owner).await?;
        if !machine.as_ref().is_some_and(Machine::has_started) {
            if self.clones.may_be_running(owner, None).await? {
                return Ok(Deletion::InProgress);
            }
            // A clone may have finished since the first look.
            machine = Machine::find(&self.client, owner).await?;
        }
        if let Some(machine) = machine {
            if self.spreads && machine.notes() == spread::notes(owner) {
                let left =
                    spread::update(&self.client, owner, machine.id(), spread::Change::Leaves);
                self.warnings.tolerate(NOT_SPREAD, left.await)?;
            }
            machine::destroy(&self.client, machine.id()).await?;
        }
        Ok(Deletion::Gone)
    }

    async fn capacity(&self) -> Result<Capacity> {
        let inventory = Inventory::load(&self.client, self.defaults.datacenter.as_ref()).await?;
        placement::capacity(&self.client, &inventory, &self.defaults).await
    }

    async fn abilities(&self) -> Result<Vec<Ability>> {
        Ok(vec![Ability::Import, Ability::Build, Ability::DataDisks])
    }

    async fn import(&self, image: &NewImage, content: Content) -> Result<()> {
        let choices = self.defaults.for_machine(&image.options)?;
        if images::is_made(&self.client, &image.owner).await? {
            return Ok(());
        }
        self.delete_image(&image.owner, Scope::Unfinished).await?;
        let vm = import::run(&self.client, &choices, image, content).await?;
        images::mark_as_template(&self.client, &vm).await
    }

    async fn capture(&self, image: &NewImage) -> Result<()> {
        images::capture(&self.client, image).await
    }

    async fn delete_image(&self, owner: &Owner, scope: Scope) -> Result<Deletion> {
        images::delete(&self.client, owner, scope)
            .await
            .map(|()| Deletion::Gone)
    }

    fn warnings(&self) -> Vec<String> {
        self.warnings.list()
    }

    async fn close(&self) {
        self.client.log_out().await;
    }
}
