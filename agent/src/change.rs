//! One difference between a host and its configuration, and what removing it entails.

use refit_crds::node::{Disruption, SettingError};
use serde::{Deserialize, Serialize};
use similar::TextDiff;

use crate::{guard::Service, host::Attributes, sections::Section};

/// The setting behind a change. Changes of one origin are held back, and fail, together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Origin {
    pub section: Section,
    /// Empty for the section as a whole.
    pub key: String,
}

impl Origin {
    pub fn error(&self, message: impl ToString) -> SettingError {
        SettingError {
            section: self.section.name(),
            key: self.key.clone(),
            message: message.to_string(),
        }
    }
}

impl std::fmt::Display for Origin {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.key.as_str() {
            "" => write!(formatter, "{}", self.section.name()),
            key => write!(formatter, "{}[{key}]", self.section.name()),
        }
    }
}

pub struct Change {
    pub origin: Origin,
    pub action: Action,
    pub impact: Impact,
}

pub enum Action {
    Write {
        path: String,
        before: Option<(Vec<u8>, Attributes)>,
        content: Vec<u8>,
        attributes: Attributes,
    },
    Folder {
        path: String,
        attributes: Attributes,
    },
    Remove {
        path: String,
    },
    /// It is empty by then.
    RemoveFolder {
        path: String,
    },
    KernelValue {
        path: String,
        value: String,
    },
    /// Safe to run again.
    Run(Script),
    /// Each runs once, whatever becomes of the agent.
    Steps(Vec<Step>),
    /// Only the effects are needed, for this reason.
    Nothing(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Script {
    /// An imperative, such as "load the module zram".
    pub purpose: String,
    pub text: String,
}

impl Script {
    pub fn new(purpose: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            purpose: purpose.into(),
            text: text.into(),
        }
    }
}

pub struct Step {
    /// Tells it from the other steps of its origin.
    pub id: String,
    pub script: Script,
    /// A user's own command, which may do anything, even reboot.
    pub is_hook: bool,
}

/// What must follow a change. It is written to the journal before the change is made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    /// Runs once the rest of its section is done.
    Run(Script),
    Restart(Service),
    /// A restart without the CPU and memory managers' checkpoints.
    ResetKubelet,
    /// Makes the kubelet replace this static pod, so that it reads renewed certificates.
    ReplacePod(String),
    /// The kubelet is replacing the static pod that has these processes.
    AwaitPod {
        name: String,
        old: Vec<String>,
    },
    /// Becomes a reboot if the distribution then asks for one.
    RebootIfWanted,
    /// The same where it asked already, with the mark of that wish and the packages that change.
    RebootIfWantedAgain {
        before: String,
        packages: Vec<String>,
    },
    /// With a digest of the boot loader's settings, if they are the reason.
    Reboot(Option<String>),
}

impl Effect {
    pub fn disruption(&self) -> Option<Disruption> {
        match self {
            Self::Reboot(_) => Some(Disruption::Reboot),
            Self::ResetKubelet => Some(Disruption::Drain),
            Self::ReplacePod(_) => Some(Disruption::Restart),
            _ => None,
        }
    }

    pub fn restarts(&self) -> Option<Service> {
        match self {
            Self::Restart(service) => Some(*service),
            Self::ResetKubelet => Some(Service::Kubelet),
            _ => None,
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Run(script) => script.purpose.clone(),
            Self::Restart(service) => format!("restart {}", service.name()),
            Self::ResetKubelet => "restart kubelet without its CPU and memory checkpoints".into(),
            Self::ReplacePod(name) | Self::AwaitPod { name, .. } => format!("restart {name}"),
            Self::RebootIfWanted | Self::RebootIfWantedAgain { .. } => {
                "reboot if the packages ask for it".into()
            }
            Self::Reboot(_) => "reboot".into(),
        }
    }
}

#[derive(Clone, Default)]
pub struct Impact {
    pub effects: Vec<Effect>,
    /// Beyond that of the effects.
    pub disruption: Option<Disruption>,
    /// The service that the change can break. It is undone if it does.
    pub risks: Option<Service>,
    /// The script that undoes a change to something other than a file.
    pub undo: Option<String>,
    /// Whether a diff may show the content. By default it may if every user can read the file.
    pub shown: Option<bool>,
}

impl Impact {
    pub fn of(effects: impl IntoIterator<Item = Effect>) -> Self {
        Self {
            effects: effects.into_iter().collect(),
            ..Self::default()
        }
    }

    pub fn restarting(service: Service) -> Self {
        Self {
            risks: Some(service),
            ..Self::of([Effect::Restart(service)])
        }
    }

    pub fn disruption(&self) -> Option<Disruption> {
        self.effects
            .iter()
            .filter_map(Effect::disruption)
            .chain(self.disruption)
            .max()
    }
}

impl Change {
    /// One line, with no file's content.
    pub fn summary(&self) -> String {
        let owned = |Attributes { mode, uid, gid }: &Attributes| {
            format!("mode {mode:04o}, owner {uid}:{gid}")
        };
        let action = match &self.action {
            Action::Write {
                path, attributes, ..
            } => format!("write {path} ({})", owned(attributes)),
            Action::Folder { path, attributes } => {
                format!("make the folder {path} ({})", owned(attributes))
            }
            Action::Remove { path } => format!("remove {path}"),
            Action::RemoveFolder { path } => format!("remove the folder {path}"),
            Action::KernelValue { path, value } => format!("set {path} to {value}"),
            Action::Run(script) => script.purpose.clone(),
            Action::Steps(steps) => steps
                .iter()
                .map(|step| &*step.script.purpose)
                .collect::<Vec<_>>()
                .join(", "),
            Action::Nothing(reason) => reason.clone(),
        };
        format!("{}: {action}", self.origin)
    }

    /// It has no lines of context, since a line that does not change may hold someone's password.
    pub fn diff(&self) -> String {
        let Action::Write {
            path,
            before,
            content,
            attributes,
        } = &self.action
        else {
            return String::new();
        };
        let (old, old_attributes) = before
            .as_ref()
            .map_or((&[][..], attributes), |(old, had)| (old.as_slice(), had));
        if old == content {
            return String::new();
        }
        if !self
            .impact
            .shown
            .unwrap_or(attributes.mode & old_attributes.mode & 0o004 != 0)
        {
            return "(the content is not shown)\n".into();
        }
        let (old, new) = (
            String::from_utf8_lossy(old),
            String::from_utf8_lossy(content),
        );
        let from = if before.is_some() { path } else { "/dev/null" };
        TextDiff::from_lines(&old, &new)
            .unified_diff()
            .context_radius(0)
            .header(from, path)
            .to_string()
    }
}
