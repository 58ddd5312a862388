//! One run of the suite: its driver, its own names, and the steps that rules are made of.

mod cleanup;

use std::{
    cell::{Cell, RefCell},
    time::{Duration, Instant},
};

use cleanup::Ledger;

use super::{
    HookError, Options, SeenVm, Subject,
    subject::spoil,
    watch::{SharedLog, Watched},
};
use crate::{
    Bootstrap, Config, Credentials, Deletion, Driver, Error, ErrorKind, Interface, NewImage, Owner,
    Result, Scope, Settings, Template, Vm, VmRequest, VmState, redact::Redacting, retry,
};

/// Why a rule did not pass.
pub enum Halt {
    Failed(String),
    NotRun(String),
}

pub type Check<T = ()> = Result<T, Halt>;

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error.message)
    }
}

impl From<HookError> for Halt {
    fn from(error: HookError) -> Self {
        Self::NotRun(error.to_string())
    }
}

/// Fails the rule unless the condition holds.
macro_rules! require {
    ($holds:expr, $($cause:tt)+) => {{
        let holds: bool = $holds;
        if !holds {
            return Err($crate::conformance::trial::Halt::Failed(format!($($cause)+)));
        }
    }};
}
pub(super) use require;

/// A VM of the suite that has started.
#[derive(Clone)]
pub struct Started {
    pub request: VmRequest,
    pub vm: Vm,
    pub took: Duration,
}

pub struct Trial {
    pub subject: Subject,
    pub options: Options,
    pub driver: Redacting,
    /// Of every name. It is random, so no two runs meet.
    pub prefix: String,
    pub log: SharedLog,
    /// `None` if the Secret holds nothing that the suite knows how to spoil.
    pub wrong_credentials: Option<Credentials>,
    bootstrap: Bootstrap,
    shared: RefCell<Option<Started>>,
    shared_tried: Cell<bool>,
    ledger: RefCell<Ledger>,
}

fn random_hex(bytes: usize) -> Result<String> {
    let mut random = vec![0; bytes];
    aws_lc_rs::rand::fill(&mut random)
        .map_err(|_| Error::new(ErrorKind::Unavailable, "no source of randomness"))?;
    Ok(random.iter().map(|byte| format!("{byte:02x}")).collect())
}

/// Comments only, so a real guest does nothing. They hold what careless quoting or encoding would alter.
fn bootstrap(canary: &str) -> Bootstrap {
    Bootstrap::cloud_config(format!(
        "## template: jinja\n#cloud-config\n# {canary}\n#  <a b=\"c\">&amp; ]]> 'd' \\n $HOME %20 + ключ ✓\t \n\n{{}}\n"
    ))
}

fn connect(
    subject: &Subject,
    config: &Settings,
    credentials: &Credentials,
    log: &SharedLog,
    patience: Duration,
) -> Result<Redacting> {
    let driver = (subject.build)(Config::provider(config), credentials)?;
    Ok(Redacting::new(
        Box::new(Watched {
            driver,
            log: log.clone(),
            patience,
        }),
        credentials,
    ))
}

impl Trial {
    pub fn new(subject: Subject, options: Options) -> Result<Self> {
        let (canary, wrong) = (random_hex(16)?, random_hex(16)?);
        let (spoilt, secrets) = spoil(&subject.credentials, &wrong);
        let log = SharedLog::default();
        log.look_for(&canary, "bootstrap data");
        secrets
            .iter()
            .chain([&wrong])
            .for_each(|secret| log.look_for(secret, "a credential"));
        Ok(Self {
            driver: connect(
                &subject,
                &subject.config,
                &subject.credentials,
                &log,
                options.patience,
            )?,
            prefix: format!("refit-test-{}", random_hex(4)?),
            wrong_credentials: (!secrets.is_empty()).then_some(spoilt),
            bootstrap: bootstrap(&canary),
            shared: RefCell::default(),
            shared_tried: Cell::default(),
            ledger: RefCell::default(),
            subject,
            options,
            log,
        })
    }

    /// Another instance of the driver, which the caller closes.
    pub fn connect(&self, config: &Settings, credentials: &Credentials) -> Result<Redacting> {
        connect(
            &self.subject,
            config,
            credentials,
            &self.log,
            self.options.patience,
        )
    }

    pub fn name(&self, label: &str) -> String {
        format!("{}-{label}", self.prefix)
    }

    pub fn owner(&self, label: &str) -> Owner {
        Owner::new("refit-test", &self.prefix, &self.name(label))
    }

    /// The only source of requests, so whatever one creates is cleaned up.
    pub fn request(&self, owner: Owner) -> VmRequest {
        self.ledger.borrow_mut().expect_vm(&owner);
        let machine = &self.options.machine;
        let interfaces = machine.networks.iter().map(|network| Interface {
            network: network.name.clone(),
            addresses: Vec::new(),
            nameservers: network.nameservers.clone(),
        });
        VmRequest {
            cpus: machine.num_cpus,
            memory_mib: machine.memory_mib,
            disk_gib: machine.disk_gib,
            interfaces: interfaces.collect(),
            zone: self.options.zone.clone(),
            options: machine.options.clone(),
            ..VmRequest::new(owner, &machine.template, self.bootstrap.clone())
        }
    }

    /// The only source of images, for the same reason.
    pub fn image(&self, label: &str, kube_version: &str) -> NewImage {
        let owner = self.owner(label);
        self.ledger.borrow_mut().expect_image(&owner);
        NewImage {
            owner,
            name: self.name(label),
            kube_version: kube_version.into(),
            sha256: None,
            options: Settings::new(),
        }
    }

    pub async fn delete_image(&self, owner: &Owner, scope: Scope) -> Result<()> {
        let step = || async {
            Ok((self.driver.delete_image(owner, scope).await? == Deletion::Gone).then_some(()))
        };
        self.wait(&format!("the image of {} to be deleted", owner.name), step)
            .await
    }

    /// Asks until `step` gives a value, through the passing errors that a controller would sit out.
    pub async fn wait<T, F: Future<Output = Result<Option<T>>>>(
        &self,
        what: &str,
        step: impl Fn() -> F,
    ) -> Result<T> {
        retry::poll(what, self.options.patience, || async {
            match retry::idempotent(&step).await {
                Err(error) if error.kind == ErrorKind::Throttled => Ok(None),
                outcome => outcome,
            }
        })
        .await
    }

    pub async fn templates(&self) -> Result<Vec<Template>> {
        self.wait("the templates", || async {
            self.driver.templates().await.map(Some)
        })
        .await
    }

    pub async fn find(&self, owner: &Owner) -> Result<Option<Vm>> {
        self.wait("a look-up", || async {
            self.driver.find(owner).await.map(Some)
        })
        .await
    }

    /// Calls `create` until the VM runs, as the machine controller does.
    pub async fn create(&self, driver: &dyn Driver, request: &VmRequest) -> Result<Vm> {
        let name = &request.owner.name;
        self.wait(&format!("{name} to run"), || async {
            let vm = driver.create(request).await?;
            let problem = |message: String| Err(Error::new(ErrorKind::TaskFailed, message));
            match vm.state {
                _ if vm.marker != request.owner.marker => {
                    problem(format!("{name} has another owner's marker"))
                }
                VmState::Running => Ok(Some(vm)),
                VmState::Failed => problem(format!(
                    "{name} failed: {}",
                    vm.fault.as_deref().unwrap_or("no cause")
                )),
                _ => Ok(None),
            }
        })
        .await
    }

    pub async fn start(&self, request: VmRequest) -> Result<Started> {
        let begun = Instant::now();
        let vm = self.create(&self.driver, &request).await?;
        Ok(Started {
            request,
            vm,
            took: begun.elapsed(),
        })
    }

    /// The VM that rules share, to spare the platform. The first to ask answers for its creation.
    pub async fn shared(&self) -> Check<Started> {
        if !self.shared_tried.replace(true) {
            let started = self.start(self.request(self.owner("shared"))).await?;
            self.shared.replace(Some(started));
        }
        self.shared
            .borrow()
            .clone()
            .ok_or_else(|| Halt::NotRun("it needs a VM, and the first did not start".into()))
    }

    /// Calls `delete` until it answers `Gone`.
    pub async fn delete(&self, owner: &Owner) -> Result<()> {
        let step =
            || async { Ok((self.driver.delete(owner).await? == Deletion::Gone).then_some(())) };
        self.wait(&format!("{} to be deleted", owner.name), step)
            .await
    }

    /// The platform's own view of the VMs with the owner's name, if there is a hook for it.
    pub async fn seen(&self, owner: &Owner) -> Check<Option<Vec<SeenVm>>> {
        match self.options.hooks.vms().await {
            Err(HookError::Absent(_)) => Ok(None),
            vms => Ok(Some(
                vms?.into_iter()
                    .filter(|vm| vm.name == owner.name)
                    .collect(),
            )),
        }
    }

    /// The owner has the VM that it was first given, and no second one. `when` ends each cause.
    pub async fn has_only(&self, started: &Started, when: &str) -> Check {
        let (owner, id) = (&started.request.owner, &started.vm.provider_id);
        let name = &owner.name;
        let Some(vm) = self.find(owner).await? else {
            return Err(Halt::Failed(format!(
                "find says that {name} is absent {when}"
            )));
        };
        require!(
            vm.marker == owner.marker,
            "find gives {name} another owner's marker {when}"
        );
        require!(
            vm.provider_id == *id,
            "find gives {name} the provider ID {:?}, not {id:?}, {when}",
            vm.provider_id
        );
        require!(
            vm.state == VmState::Running,
            "find says that {name} is {:?} {when}",
            vm.state
        );
        let count = self.seen(owner).await?.map_or(1, |vms| vms.len());
        require!(
            count == 1,
            "the platform has {count} VMs named {name} {when}"
        );
        Ok(())
    }

    pub async fn has_none(&self, owner: &Owner, when: &str) -> Check {
        require!(
            self.find(owner).await?.is_none(),
            "find shows a VM for {} {when}",
            owner.name
        );
        let none = self.seen(owner).await?.is_none_or(|vms| vms.is_empty());
        require!(none, "the platform has a VM named {} {when}", owner.name);
        Ok(())
    }

    /// The request is refused with `kind`, and leaves no VM. Gives the error's text.
    pub async fn is_refused(&self, request: &VmRequest, kind: ErrorKind) -> Check<String> {
        let Err(error) = self.create(&self.driver, request).await else {
            return Err(Halt::Failed(format!(
                "create made a VM where {kind} was due"
            )));
        };
        require!(error.kind == kind, "{kind} was due, but {error}");
        self.has_none(&request.owner, "after create refused it")
            .await?;
        Ok(error.message)
    }
}
