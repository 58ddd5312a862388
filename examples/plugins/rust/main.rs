//! A Refit plugin whose platform is a folder: `templates/*.json` are its images, `vms/*.json` its VMs.
//!
//!     REFIT_PLUGIN_TOKEN=... PLATFORM_FOLDER=... cargo run --example folder-plugin

use std::{
    env,
    fs::{self, File},
    io,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    process::ExitCode,
    time::UNIX_EPOCH,
};

use refit_providers::{
    Address, AddressType, Config, Deletion, Driver, Error, ErrorKind, Owner, Result, Template, Vm,
    VmRequest, VmState, async_trait, plugin, resolve,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::sync::Mutex;

#[tokio::main]
pub async fn main() -> ExitCode {
    let root = env::var_os("PLATFORM_FOLDER")
        .unwrap_or_else(|| ".".into())
        .into();
    if let Err(error) = plugin::serve(FolderDriver(Mutex::new(Folder(root)))).await {
        eprintln!("{error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

struct Folder(PathBuf);

/// A VM's file. It keeps the whole request, as a platform keeps a VM's settings.
#[derive(Serialize, Deserialize)]
struct Record {
    id: String,
    running: bool,
    request: VmRequest,
}

impl Record {
    fn vm(&self) -> Vm {
        let owner = &self.request.owner;
        Vm {
            marker: owner.marker.clone(),
            provider_id: format!("folder://{}", self.id),
            state: if self.running {
                VmState::Running
            } else {
                VmState::Creating
            },
            addresses: vec![Address {
                type_: AddressType::Hostname,
                address: owner.name.clone(),
            }],
            fault: None,
        }
    }
}

fn unavailable(error: io::Error) -> Error {
    Error::new(
        ErrorKind::Unavailable,
        format!("the platform's folder: {error}"),
    )
}

/// A folder that cannot be read is an error. An empty list would tell Refit that its VMs are gone.
fn read_all<T: DeserializeOwned>(folder: &Path) -> Result<Vec<T>> {
    let mut all = Vec::new();
    for entry in fs::read_dir(folder).map_err(unavailable)? {
        let path = entry.map_err(unavailable)?.path();
        if path
            .extension()
            .is_some_and(|extension| extension == "json")
        {
            // The parser's own error could quote bootstrap data.
            let malformed = |_| {
                Error::new(
                    ErrorKind::UnexpectedReply,
                    format!("{} is malformed", path.display()),
                )
            };
            all.push(
                serde_json::from_slice(&fs::read(&path).map_err(unavailable)?)
                    .map_err(malformed)?,
            );
        }
    }
    Ok(all)
}

impl Folder {
    fn path(&self, owner: &Owner) -> PathBuf {
        self.0.join("vms").join(&owner.name).with_extension("json")
    }

    fn templates(&self) -> Result<Vec<Template>> {
        read_all(&self.0.join("templates"))
    }

    /// By marker, never by name: a VM that has only the name is someone else's.
    fn record(&self, owner: &Owner) -> Result<Option<Record>> {
        let records: Vec<Record> = read_all(&self.0.join("vms"))?;
        Ok(records
            .into_iter()
            .find(|record| record.request.owner.marker == owner.marker))
    }

    /// The VM and its marker appear together or not at all.
    fn save(&self, record: &Record) -> io::Result<()> {
        let draft = self.0.join("vms/draft");
        // Bootstrap data holds the cluster's keys.
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(&draft)?;
        serde_json::to_writer(file, record)?;
        fs::rename(draft, self.path(&record.request.owner))
    }

    fn new_record(&self, request: &VmRequest) -> Result<Record> {
        Config::options(&request.options, &["description"])?;
        resolve(&self.templates()?, &request.template)?;
        if self.path(&request.owner).exists() {
            return Err(Error::new(
                ErrorKind::NameTaken,
                format!("another VM is named {}", request.owner.name),
            ));
        }
        let id = format!(
            "{}-{}",
            request.owner.name,
            UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos()
        );
        let record = Record {
            id,
            running: false,
            request: request.clone(),
        };
        self.save(&record).map_err(unavailable)?;
        Ok(record)
    }
}

/// A local folder answers at once, so calls simply take turns. A real platform's would overlap.
struct FolderDriver(Mutex<Folder>);

#[async_trait]
impl Driver for FolderDriver {
    async fn templates(&self) -> Result<Vec<Template>> {
        self.0.lock().await.templates()
    }

    async fn find(&self, owner: &Owner) -> Result<Option<Vm>> {
        Ok(self.0.lock().await.record(owner)?.map(|record| record.vm()))
    }

    async fn create(&self, request: &VmRequest) -> Result<Vm> {
        let folder = self.0.lock().await;
        // Look first: an earlier call may have got halfway, and its template may be gone by now.
        let mut record = match folder.record(&request.owner)? {
            Some(record) => record,
            None => folder.new_record(request)?,
        };
        if !record.running {
            record.running = true;
            folder.save(&record).map_err(unavailable)?;
        }
        Ok(record.vm())
    }

    async fn delete(&self, owner: &Owner) -> Result<Deletion> {
        let folder = self.0.lock().await;
        if let Some(record) = folder.record(owner)? {
            fs::remove_file(folder.path(&record.request.owner)).map_err(unavailable)?;
        }
        Ok(Deletion::Gone)
    }
}
