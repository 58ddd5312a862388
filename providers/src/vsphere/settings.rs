//! The provider's `config`, and a machine's `options` on top of it.

use crate::{Config, Error, Result, Settings};

pub const CONFIG_KEYS: &[&str] = &[
    "vcenterAddress",
    "datacenter",
    "templateFolder",
    "folder",
    "resourcePool",
    "datastore",
    "datastoreURL",
    "storagePolicyName",
    "network",
    "cloneMode",
    "spreadControlPlane",
];

const OPTION_KEYS: &[&str] = &[
    "folder",
    "resourcePool",
    "datastore",
    "datastoreURL",
    "storagePolicyName",
    "network",
    "cloneMode",
    "snapshot",
];

/// A setting that names something in vCenter.
#[derive(Clone)]
pub struct Choice {
    pub value: String,
    /// Says where the value was written, with the kind of error that a wrong one is.
    pub source: Error,
}

impl Choice {
    fn read(config: Config, key: &str) -> Result<Option<Self>> {
        Ok(config.text(key)?.map(|value| Self {
            source: config.invalid(key, &format!("{value:?}")),
            value,
        }))
    }

    /// An error that reads `config.KEY "value" problem`.
    pub fn invalid(&self, problem: &str) -> Error {
        Error::new(self.source.kind, format!("{} {problem}", self.source))
    }
}

#[derive(Clone, Default)]
pub struct Choices {
    pub datacenter: Option<Choice>,
    pub template_folder: Option<Choice>,
    pub folder: Option<Choice>,
    pub resource_pool: Option<Choice>,
    /// A name, path, id or URL.
    pub datastore: Option<Choice>,
    pub storage_policy: Option<Choice>,
    pub network: Option<Choice>,
    pub linked: bool,
    pub snapshot: Option<Choice>,
}

impl Choices {
    pub fn of_provider(config: Config) -> Result<Self> {
        let datacenter = Choice::read(config, "datacenter")?;
        Self {
            datacenter,
            template_folder: Choice::read(config, "templateFolder")?,
            ..Self::default()
        }
        .under(config)
    }

    pub fn for_machine(&self, options: &Settings) -> Result<Self> {
        let options = Config::options(options, OPTION_KEYS)?;
        let choices = Self {
            snapshot: Choice::read(options, "snapshot")?,
            ..self.clone()
        }
        .under(options)?;
        match &choices.snapshot {
            Some(snapshot) if !choices.linked => {
                Err(snapshot.invalid("needs the cloneMode linkedClone"))
            }
            _ => Ok(choices),
        }
    }

    /// For a VM that is to become a template, and must be listed as one.
    pub fn for_template(self) -> Self {
        Self {
            folder: self.template_folder.clone().or(self.folder),
            linked: false,
            ..self
        }
    }

    fn under(self, config: Config) -> Result<Self> {
        let read = |key| Choice::read(config, key);
        Ok(Self {
            folder: read("folder")?.or(self.folder),
            resource_pool: read("resourcePool")?.or(self.resource_pool),
            datastore: read("datastore")?
                .or(read("datastoreURL")?)
                .or(self.datastore),
            storage_policy: read("storagePolicyName")?.or(self.storage_policy),
            network: read("network")?.or(self.network),
            linked: match config.text("cloneMode")?.as_deref() {
                None => self.linked,
                Some("fullClone") => false,
                Some("linkedClone") => true,
                Some(_) => {
                    return Err(config.invalid("cloneMode", "must be fullClone or linkedClone"));
                }
            },
            ..self
        })
    }
}
