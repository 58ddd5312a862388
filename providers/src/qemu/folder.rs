//! The folder of templates and VMs. A VM's own folder appears and goes by one rename.

use std::{
    fs::{self, DirBuilder, File, Metadata, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Options, at, images::Templates, network, process, refuse_options, refused};
use crate::{
    Address, AddressType, Deletion, Error, ErrorKind, Interface, Owner, Result, Vm, VmRequest,
    VmState, cloud_init, resolve,
};

/// The least that kubeadm accepts for a control plane.
const CPUS: u32 = 2;
const MEMORY_MIB: u32 = 2048;
/// There once the VM has run, so that one that has stopped is not taken for one that is being created.
const STARTED: &str = "started";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub id: String,
    owner: Owner,
    template: String,
    pub cpus: u32,
    pub memory_mib: u32,
    pub interface: Option<Interface>,
    #[serde(default)]
    pub data_disks: Vec<u32>,
}

impl Record {
    fn read(home: &Path) -> Result<Self> {
        let path = home.join("vm.json");
        fs::read(&path)
            .and_then(|bytes| Ok(serde_json::from_slice(&bytes)?))
            .map_err(at(&path))
    }

    /// Locally administered, and random as the id is.
    pub fn mac(&self) -> String {
        (0..5).fold("52".into(), |mac, index| {
            format!(
                "{mac}:{}",
                self.id.get(24 + 2 * index..26 + 2 * index).unwrap_or("00")
            )
        })
    }

    fn addresses(&self) -> impl Iterator<Item = std::net::IpAddr> {
        self.interface
            .iter()
            .flat_map(|interface| &interface.addresses)
            .map(|fixed| fixed.address)
    }
}

pub struct Folder {
    options: Options,
    pub templates: Templates,
    _lock: File,
}

impl Folder {
    pub fn open(mut options: Options) -> Result<Self> {
        let invalid = |message| Error::new(ErrorKind::InvalidConfig, message);
        let root = options.folder.canonicalize().map_err(at(&options.folder))?;
        if !root.join("templates").is_dir() {
            return Err(invalid(format!(
                "{} has no folder named templates",
                root.display()
            )));
        }
        let lock = File::open(&root).map_err(at(&root))?;
        lock.try_lock()
            .map_err(|_| invalid(format!("another plugin uses {}", root.display())))?;
        let attach = root.join("attach");
        fs::create_dir_all(root.join("vms"))
            .and_then(|()| fs::create_dir_all(root.join("bases")))
            .and_then(|()| fs::write(&attach, process::ATTACH))
            .and_then(|()| fs::set_permissions(&attach, Permissions::from_mode(0o755)))
            .map_err(at(&root))?;
        let templates = Templates::new(root.join("templates"));
        options.folder = root;
        Ok(Self {
            templates,
            options,
            _lock: lock,
        })
    }

    fn entries(&self, name: &str) -> Result<Vec<PathBuf>> {
        let folder = self.options.folder.join(name);
        let paths = fs::read_dir(&folder)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        paths.map_err(at(&folder))
    }

    /// Without folders that are no VM's, such as `lost+found`, and those that a crash has spoiled.
    fn records(&self) -> Result<Vec<Record>> {
        let homes = self.entries("vms")?;
        Ok(homes
            .iter()
            .filter_map(|home| Record::read(home).ok())
            .collect())
    }

    fn record(&self, owner: &Owner) -> Result<Option<Record>> {
        let home = self.home(owner);
        // A list that cannot be read is an outage, where a missing path would pass for a VM that is gone.
        if !self.entries("vms")?.contains(&home) {
            return Ok(None);
        }
        Ok(Some(Record::read(&home)?).filter(|record| record.owner.marker == owner.marker))
    }

    fn home(&self, owner: &Owner) -> PathBuf {
        self.options.folder.join("vms").join(&owner.name)
    }

    fn vm(&self, record: &Record) -> Vm {
        let home = self.home(&record.owner);
        let state = match process::find(&home, record) {
            _ if !home.join(STARTED).exists() => VmState::Creating,
            Some(_) => VmState::Running,
            None => VmState::Stopped,
        };
        let own = record.addresses().map(|it| Address {
            type_: AddressType::InternalIP,
            address: it.to_string(),
        });
        let addresses = own
            .chain([Address {
                type_: AddressType::Hostname,
                address: record.owner.name.clone(),
            }])
            .collect();
        Vm {
            marker: record.owner.marker.clone(),
            provider_id: format!("qemu://{}", record.id),
            state,
            addresses,
            fault: None,
        }
    }

    pub fn find(&self, owner: &Owner) -> Result<Option<Vm>> {
        Ok(self.record(owner)?.map(|record| self.vm(&record)))
    }

    pub fn create(&self, request: &VmRequest) -> Result<Vm> {
        let record = self
            .record(&request.owner)?
            .map_or_else(|| self.define(request), Ok)?;
        let home = self.home(&record.owner);
        let is_new = self.vm(&record).state == VmState::Creating;
        if process::find(&home, &record).is_none()
            && let Err(error) = process::start(&self.options, &home, &record)
        {
            if is_new {
                self.delete(&record.owner)?;
            }
            return Err(error);
        }
        File::create(home.join(STARTED)).map_err(at(&home))?;
        Ok(self.vm(&record))
    }

    pub fn stopped_disk(&self, owner: &Owner) -> Result<PathBuf> {
        match self.find(owner)?.map(|vm| vm.state) {
            Some(VmState::Stopped) => Ok(self.home(owner).join("disk.qcow2")),
            _ => Err(refused(format!("there is no stopped VM {}", owner.name))),
        }
    }

    fn define(&self, request: &VmRequest) -> Result<Record> {
        refuse_options(&request.options)?;
        if request.zone.is_some() {
            return Err(refused("one machine has no zones"));
        }
        cloud_init::refuse_ignition(&request.bootstrap)?;
        let templates = self.templates.list()?;
        let template = resolve(&templates, &request.template)?;
        if let Some((asked, least)) = request
            .disk_gib
            .zip(template.min_disk_gib)
            .filter(|(asked, least)| asked < least)
        {
            return Err(refused(format!(
                "the disk cannot be {asked} GiB: the template's is {least} GiB"
            )));
        }
        let home = self.home(&request.owner);
        if home.exists() {
            return Err(Error::new(
                ErrorKind::NameTaken,
                format!("another VM is named {}", request.owner.name),
            ));
        }
        let taken: Vec<_> = self.records()?.iter().flat_map(Record::addresses).collect();
        let mut random = [0; 16];
        aws_lc_rs::rand::fill(&mut random)
            .map_err(|_| Error::new(ErrorKind::Unavailable, "no random numbers"))?;
        let record = Record {
            id: uuid::Builder::from_random_bytes(random)
                .into_uuid()
                .to_string(),
            owner: request.owner.clone(),
            template: template.name.clone(),
            cpus: request.cpus.unwrap_or(CPUS),
            memory_mib: request.memory_mib.unwrap_or(MEMORY_MIB),
            data_disks: request.data_disks.clone(),
            interface: network::interface(&self.options, &request.interfaces, &taken)?,
        };
        let draft = self.scratch()?;
        self.fill(&draft, &record, &request.bootstrap.data)
            .map_err(at(&draft))?;
        process::make_overlay(&draft, request.disk_gib)?;
        process::make_data_disks(&draft, &record)?;
        sync_tree(&draft).map_err(at(&draft))?;
        fs::rename(&draft, &home).map_err(at(&home))?;
        Ok(record)
    }

    fn fill(&self, draft: &Path, record: &Record, user_data: &str) -> io::Result<()> {
        // The bootstrap data holds the cluster's keys.
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(draft.join("seed"))?;
        fs::write(draft.join("vm.json"), json!(record).to_string())?;
        fs::write(draft.join("seed/user-data"), user_data)?;
        fs::write(
            draft.join("seed/meta-data"),
            cloud_init::metadata(&record.owner).to_string(),
        )?;
        if let Some(interface) = &record.interface {
            fs::write(
                draft.join("seed/network-config"),
                cloud_init::network([(interface, &*record.mac())]).to_string(),
            )?;
        }
        fs::hard_link(
            self.base(&record.template, draft)?,
            draft.join("base.qcow2"),
        )
    }

    /// A private copy of the template as it is now. VMs share it, and stay whole when the template is written over.
    fn base(&self, template: &str, draft: &Path) -> io::Result<PathBuf> {
        let image = self
            .options
            .folder
            .join(format!("templates/{template}.qcow2"));
        let edition = |file: Metadata| {
            let changed = format!("{}.{}", file.mtime(), file.mtime_nsec());
            format!("{}-{}-{changed}", file.ino(), file.len())
        };
        let before = edition(image.metadata()?);
        let base = self.options.folder.join("bases").join(&before);
        if !base.exists() {
            let copy = draft.join("copy");
            fs::copy(&image, &copy)?;
            if edition(image.metadata()?) != before {
                return Err(io::Error::other("the template changed while it was copied"));
            }
            File::open(&copy)?.sync_all()?;
            fs::rename(&copy, &base)?;
        }
        Ok(base)
    }

    fn remove_unused_bases(&self) -> Result<()> {
        for base in self.entries("bases")? {
            if base.metadata().map_err(at(&base))?.nlink() == 1 {
                fs::remove_file(&base).map_err(at(&base))?;
            }
        }
        Ok(())
    }

    /// A path with nothing at it, whatever a killed plugin left there.
    fn scratch(&self) -> Result<PathBuf> {
        let path = self.options.folder.join("scratch");
        if path.exists() {
            fs::remove_dir_all(&path).map_err(at(&path))?;
        }
        Ok(path)
    }

    pub fn delete(&self, owner: &Owner) -> Result<Deletion> {
        let Some(record) = self.record(owner)? else {
            return Ok(Deletion::Gone);
        };
        let home = self.home(&record.owner);
        if let Some(pid) = process::find(&home, &record) {
            process::kill(pid)?;
        }
        fs::rename(&home, self.scratch()?).map_err(at(&home))?;
        self.scratch()?;
        self.remove_unused_bases().map(|()| Deletion::Gone)
    }
}

/// Without this, a crash after the rename could leave a VM whose files are empty.
fn sync_tree(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        for entry in fs::read_dir(path)? {
            sync_tree(&entry?.path())?;
        }
    }
    File::open(path)?.sync_all()
}
