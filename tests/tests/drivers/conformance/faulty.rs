//! A driver over a platform in memory. It is right, unless it is told which rule to break.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use refit_providers::{
    Ability, Capacity, Config, Content, Deletion, Driver, Error, ErrorKind, NewImage, Owner,
    Result, Scope, Template, Vm, VmRequest, VmState,
    conformance::{Hook, Hooks, SeenVm},
    resolve,
};

use crate::plugin::TEMPLATE;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    RepeatsTemplateIds,
    ReadsVersionFromName,
    HidesCapacity,
    InventsVms,
    RefusesToDeleteNothing,
    GivesBareIds,
    FindsAnotherId,
    TrimsBootstrapData,
    AlwaysCreates,
    KeepsItsIndexInMemory,
    TakesOutageForAbsence,
    TakesAnyToken,
    MarksLast,
    ForgetsItsTasks,
    DeletesByName,
    DerivesIdFromMachineName,
    RacesForIds,
    OnlyUnmarks,
    RefusesASecondDelete,
    CachesLookUps,
    IgnoresOptions,
    FallsBackToAnyTemplate,
    TakesTheFirstNamesake,
    ResolvesBeforeLooking,
    LeavesStoppedVms,
    AlwaysImports,
    ListsUploadsAtOnce,
    DeletesTemplateWithVm,
    QuotesBootstrapData,
}
use Fault::*;

#[derive(Clone, Default)]
pub struct Record {
    pub name: String,
    pub data: String,
    marker: String,
    id: String,
    running: bool,
    stopped: bool,
}

#[derive(Default)]
pub struct World {
    pub vms: Vec<Record>,
    pub templates: Vec<Template>,
    pub made: usize,
    pub peak: usize,
    pub builds: usize,
    pub down: bool,
    /// No VM finishes building.
    pub stalled: bool,
    /// So many of the first builds end before their caller can drop them.
    pub instant_builds: usize,
    pub last_request: Option<VmRequest>,
    finished: usize,
    /// The plugin's own memory, by marker, which a restart wipes.
    remembered: HashMap<String, Record>,
}

#[derive(Clone)]
pub struct Memory {
    world: Arc<Mutex<World>>,
    fault: Option<Fault>,
}

fn refuse<T>(kind: ErrorKind, message: &str) -> Result<T> {
    Err(Error::new(kind, message))
}

impl Record {
    fn vm(&self) -> Vm {
        let state = if self.running {
            VmState::Running
        } else if self.stopped {
            VmState::Stopped
        } else {
            VmState::Creating
        };
        Vm {
            marker: self.marker.clone(),
            provider_id: self.id.clone(),
            state,
            addresses: Vec::new(),
            fault: None,
        }
    }
}

impl Memory {
    pub fn new(fault: Option<Fault>) -> Self {
        let templates = vec![Template {
            id: "image-0".into(),
            name: TEMPLATE.into(),
            ..Default::default()
        }];
        Self {
            world: Arc::new(Mutex::new(World {
                templates,
                ..Default::default()
            })),
            fault,
        }
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.fault == Some(fault)
    }

    fn reach(&self) -> Result<MutexGuard<'_, World>> {
        let world = self.world();
        if world.down {
            refuse(ErrorKind::Unavailable, "the platform is down")
        } else {
            Ok(world)
        }
    }

    fn record(&self, owner: &Owner) -> Result<Option<Record>> {
        let world = self.reach()?;
        if self.has(KeepsItsIndexInMemory) || self.has(CachesLookUps) {
            return Ok(world.remembered.get(&owner.marker).cloned());
        }
        Ok(world
            .vms
            .iter()
            .find(|vm| vm.marker == owner.marker)
            .cloned())
    }

    fn check_template(&self, request: &VmRequest) -> Result<()> {
        let Err(mut error) = resolve(&self.reach()?.templates, &request.template).map(drop) else {
            return Ok(());
        };
        if self.has(QuotesBootstrapData) {
            error.message += &format!(" for {}", BASE64_STANDARD.encode(&request.bootstrap.data));
        }
        let excuse = if error.kind == ErrorKind::TemplateMissing {
            FallsBackToAnyTemplate
        } else {
            TakesTheFirstNamesake
        };
        if self.has(excuse) { Ok(()) } else { Err(error) }
    }

    fn add(&self, request: &VmRequest) -> Result<Record> {
        self.check_template(request)?;
        if !self.has(IgnoresOptions) {
            Config::options(&request.options, &["size"])?;
        }
        let (Owner { name, marker, .. }, data) = (request.owner.clone(), &request.bootstrap.data);
        let mut world = self.reach()?;
        if world.vms.iter().any(|vm| vm.name == name) && !self.has(AlwaysCreates) {
            return refuse(ErrorKind::NameTaken, "the name is taken");
        }
        world.made += 1;
        let id = match self.fault {
            Some(GivesBareIds) => world.made.to_string(),
            Some(DerivesIdFromMachineName) => {
                format!("memory://{}", name.rsplit_once('-').unwrap().0)
            }
            Some(RacesForIds) => format!("memory://{}", world.finished),
            _ => format!("memory://{}", world.made),
        };
        let data = if self.has(TrimsBootstrapData) {
            data.trim()
        } else {
            data
        }
        .to_owned();
        let record = Record {
            name,
            data,
            id,
            marker: if self.has(MarksLast) {
                String::new()
            } else {
                marker
            },
            running: false,
            stopped: false,
        };
        world.vms.push(record.clone());
        world.peak = world.peak.max(world.vms.len());
        Ok(record)
    }

    /// Longer where a fault shows only while a VM is being built.
    fn build_time(&self) -> Duration {
        let timed = matches!(self.fault, Some(MarksLast | ForgetsItsTasks | RacesForIds));
        Duration::from_millis(if timed { 500 } else { 20 })
    }

    async fn bring_up(&self, request: &VmRequest) -> Result<Vm> {
        let mut record = match self
            .record(&request.owner)?
            .filter(|_| !self.has(AlwaysCreates))
        {
            Some(record) => record,
            None => self.add(request)?,
        };
        self.world().last_request = Some(request.clone());
        let is_left = record.stopped && self.has(LeavesStoppedVms);
        if !record.running && !self.world().stalled && !is_left {
            self.world().builds += 1;
            let instant_builds = self.world().instant_builds;
            if self.world().builds > instant_builds {
                tokio::time::sleep(self.build_time()).await;
            }
            (record.running, record.marker) = (true, request.owner.marker.clone());
            let mut world = self.reach()?;
            world.finished += 1;
            world
                .remembered
                .insert(record.marker.clone(), record.clone());
            let same = world
                .vms
                .iter_mut()
                .filter(|vm| (&vm.name, &vm.id) == (&record.name, &record.id));
            same.for_each(|vm| *vm = record.clone());
        }
        Ok(record.vm())
    }
}

#[async_trait]
impl Driver for Memory {
    async fn templates(&self) -> Result<Vec<Template>> {
        let mut templates = self.reach()?.templates.clone();
        if self.has(RepeatsTemplateIds) {
            templates.push(Template {
                name: "other".into(),
                ..templates[0].clone()
            });
        }
        for template in templates
            .iter_mut()
            .filter(|_| self.has(ReadsVersionFromName))
        {
            template.kube_version = template
                .name
                .rsplit_once("-v")
                .map(|(_, version)| version.replace('-', "."));
        }
        Ok(templates)
    }

    async fn find(&self, owner: &Owner) -> Result<Option<Vm>> {
        let invented = Record {
            marker: owner.marker.clone(),
            id: "memory://other".into(),
            running: true,
            ..Default::default()
        };
        let record = match (self.record(owner), self.fault) {
            (Err(_), Some(TakesOutageForAbsence)) => None,
            (Ok(None), Some(InventsVms)) | (Ok(Some(_)), Some(FindsAnotherId)) => Some(invented),
            (record, _) => record?,
        };
        Ok(record.map(|record| record.vm()))
    }

    async fn create(&self, request: &VmRequest) -> Result<Vm> {
        if self.has(ResolvesBeforeLooking) {
            self.check_template(request)?;
        }
        if !self.has(ForgetsItsTasks) {
            return self.bring_up(request).await;
        }
        let (queue, request) = (
            Self {
                fault: None,
                ..self.clone()
            },
            request.clone(),
        );
        let wait = self.build_time();
        let task = tokio::spawn(async move {
            tokio::time::sleep(wait).await;
            queue.bring_up(&request).await
        });
        task.await.unwrap()
    }

    async fn delete(&self, owner: &Owner) -> Result<Deletion> {
        let mut world = self.reach()?;
        let ours = |vm: &Record| {
            if self.has(DeletesByName) {
                vm.name == owner.name
            } else {
                vm.marker == owner.marker
            }
        };
        let (exists, existed) = (
            world.vms.iter().any(ours),
            world.remembered.contains_key(&owner.marker),
        );
        if !exists
            && self.has(if existed {
                RefusesASecondDelete
            } else {
                RefusesToDeleteNothing
            })
        {
            return refuse(ErrorKind::InvalidRequest, "there is no such VM");
        }
        if self.has(OnlyUnmarks) {
            world
                .vms
                .iter_mut()
                .filter(|vm| ours(vm))
                .for_each(|vm| vm.marker.clear());
        }
        world.vms.retain(|vm| !ours(vm));
        if self.has(DeletesTemplateWithVm) {
            world
                .templates
                .retain(|it| it.marker.as_ref() != Some(&owner.marker));
        }
        Ok(Deletion::Gone)
    }

    async fn abilities(&self) -> Result<Vec<Ability>> {
        Ok(vec![Ability::Import, Ability::Build])
    }

    async fn import(&self, image: &NewImage, mut content: Content) -> Result<()> {
        if self.has(ListsUploadsAtOnce) {
            self.capture(image).await?;
        }
        while content.chunk().await?.is_some() {}
        self.capture(image).await
    }

    async fn capture(&self, image: &NewImage) -> Result<()> {
        let (mut world, marker) = (self.reach()?, Some(image.owner.marker.clone()));
        if self.has(AlwaysImports) || world.templates.iter().all(|it| it.marker != marker) {
            world.templates.push(Template {
                id: format!("image-{}", fastrand::u64(..)),
                name: image.name.clone(),
                kube_version: Some(image.kube_version.clone()),
                marker,
                ..Default::default()
            });
        }
        Ok(())
    }

    async fn delete_image(&self, owner: &Owner, scope: Scope) -> Result<Deletion> {
        self.reach()?
            .templates
            .retain(|it| scope == Scope::Unfinished || it.marker.as_ref() != Some(&owner.marker));
        Ok(Deletion::Gone)
    }

    async fn capacity(&self) -> Result<Capacity> {
        if self.has(HidesCapacity) {
            refuse(ErrorKind::Forbidden, "no right to quotas")
        } else {
            Ok(Capacity::default())
        }
    }
}

#[async_trait]
impl Hooks for Memory {
    async fn vms(&self) -> Hook<Vec<SeenVm>> {
        let seen = |Record {
                        name,
                        data,
                        id,
                        running,
                        ..
                    }| SeenVm {
            hostname: String::clone(&name),
            name,
            running,
            provider_id: id,
            user_data: Some(data),
        };
        Ok(self.world().vms.iter().cloned().map(seen).collect())
    }

    async fn stop_vm(&self, name: &str) -> Hook<()> {
        for vm in self.world().vms.iter_mut().filter(|vm| vm.name == name) {
            (vm.running, vm.stopped) = (false, true);
        }
        Ok(())
    }

    async fn delete_vm(&self, name: &str) -> Hook<()> {
        self.world().vms.retain(|vm| vm.name != name);
        Ok(())
    }

    async fn add_template(&self, name: &str, kube_version: Option<&str>) -> Hook<()> {
        let (id, kube_version) = (
            format!("image-{}", fastrand::u64(..)),
            kube_version.map(str::to_owned),
        );
        self.world().templates.push(Template {
            id,
            name: name.into(),
            kube_version,
            ..Default::default()
        });
        Ok(())
    }

    async fn remove_template(&self, name: &str) -> Hook<()> {
        self.world()
            .templates
            .retain(|template| template.name != name);
        Ok(())
    }

    async fn set_outage(&self, down: bool) -> Hook<()> {
        self.world().down = down;
        Ok(())
    }

    async fn restart_plugin(&self) -> Hook<()> {
        self.world().remembered.clear();
        Ok(())
    }
}
