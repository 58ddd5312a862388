//! The folder of templates and VMs. A VM's own folder appears and goes by one rename.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io::{self, Read},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Options, at, network, process, refused};
use crate::{
    Address, AddressType, Deletion, Error, ErrorKind, Interface, Owner, Result, Template, Vm,
    VmRequest, VmState, cloud_init, resolve,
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
}

impl Record {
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
            .and_then(|()| fs::write(&attach, process::ATTACH))
            .and_then(|()| fs::set_permissions(&attach, Permissions::from_mode(0o755)))
            .map_err(at(&root))?;
        options.folder = root;
        Ok(Self {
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

    pub fn templates(&self) -> Result<Vec<Template>> {
        let mut templates = Vec::new();
        for path in self.entries("templates")? {
            if let Some(name) = path
                .file_name()
                .and_then(|name| name.to_str()?.strip_suffix(".qcow2"))
            {
                templates.extend(template(name, &path).map_err(at(&path))?);
            }
        }
        Ok(templates)
    }

    fn records(&self) -> Result<Vec<Record>> {
        let read = |folder: PathBuf| {
            let path = folder.join("vm.json");
            fs::read(&path)
                .and_then(|bytes| Ok(serde_json::from_slice(&bytes)?))
                .map_err(at(&path))
        };
        self.entries("vms")?
            .into_iter()
            .filter(|path| path.is_dir())
            .map(read)
            .collect()
    }

    fn record(&self, owner: &Owner) -> Result<Option<Record>> {
        Ok(self
            .records()?
            .into_iter()
            .find(|record| record.owner.marker == owner.marker))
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
        if self.vm(&record).state == VmState::Creating {
            if process::find(&home, &record).is_none()
                && let Err(error) = process::start(&self.options, &home, &record)
            {
                self.delete(&record.owner)?;
                return Err(error);
            }
            File::create(home.join(STARTED)).map_err(at(&home))?;
        }
        Ok(self.vm(&record))
    }

    fn define(&self, request: &VmRequest) -> Result<Record> {
        if let Some(key) = request.options.keys().next() {
            return Err(refused(format!(
                "options.{key} is unknown; the plugin takes none"
            )));
        }
        if request.zone.is_some() {
            return Err(refused("one machine has no zones"));
        }
        cloud_init::refuse_ignition(&request.bootstrap)?;
        let templates = self.templates()?;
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
            interface: network::interface(&self.options, &request.interfaces, &taken)?,
        };
        let draft = self.scratch()?;
        self.fill(&draft, &record, &request.bootstrap.data)
            .map_err(at(&draft))?;
        process::make_overlay(&draft, request.disk_gib)?;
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
        // A link of its own keeps the VM's disk whole when the template is removed or replaced.
        let image = self
            .options
            .folder
            .join(format!("templates/{}.qcow2", record.template))
            .canonicalize()?;
        fs::hard_link(&image, draft.join("base.qcow2"))
            .or_else(|_| fs::copy(&image, draft.join("base.qcow2")).map(drop))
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
        self.scratch().map(|_| Deletion::Gone)
    }
}

/// None for a file that is not a qcow2 image.
fn template(name: &str, path: &Path) -> io::Result<Option<Template>> {
    let (mut file, mut header) = (File::open(path)?, [0; 32]);
    if file.read_exact(&mut header).is_err() || !header.starts_with(b"QFI\xfb") {
        return Ok(None);
    }
    let size = u64::from_be_bytes(std::array::from_fn(|index| header[24 + index]));
    let record = match fs::read_to_string(path.with_extension("json")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Value::Null,
        text => serde_json::from_str(text?.trim_start_matches('\u{feff}')).map_err(|error| {
            io::Error::other(format!("{name}.json beside it is not JSON: {error}"))
        })?,
    };
    let stored = file.metadata()?;
    Ok(Some(Template {
        // Another image under the same name has another id.
        id: format!("{name}@{:x}-{:x}", stored.ino(), stored.mtime()),
        name: name.into(),
        kube_version: record["kubeVersion"].as_str().map(Into::into),
        min_disk_gib: size.div_ceil(1 << 30).try_into().ok(),
        ..Template::default()
    }))
}
