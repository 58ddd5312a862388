//! One module per section of an item. Each adds to a survey the changes that its section needs.

pub mod certificates;
mod files;
pub mod kernelarguments;
mod kernelmodules;
pub mod kubeapi;
pub mod kubecerts;
pub mod kubelet;
pub mod ntp;
pub mod packages;
pub mod proxy;
pub mod reboot;
mod repositories;
pub mod runtimecfg;
mod swap;
pub mod sysctl;
mod systemdunits;
pub mod users;

use refit_crds::node::Config;
use serde::{Deserialize, Serialize};
use serde_json::json;
use strum::{Display, VariantArray};

use crate::{problem::Result, survey::Survey};

/// In the order in which they are applied: each may need what those before it bring.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Section {
    Proxy,
    Users,
    Certificates,
    Repositories,
    Packages,
    Files,
    KernelModules,
    Sysctl,
    Swap,
    Ntp,
    RuntimeCfg,
    Kubelet,
    SystemdUnits,
    KubeCerts,
    KubeApi,
    KernelArguments,
    Reboot,
}

impl Section {
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.first_chunk().unwrap();

    /// The section after which its effects are due. An API server that restarts for its settings then has its
    /// renewed certificate too, and need not restart again.
    pub fn paid_after(self) -> Self {
        if self == Self::KubeCerts {
            Self::KubeApi
        } else {
            self
        }
    }

    /// Its field in an item.
    pub fn name(self) -> String {
        self.to_string()
    }

    /// Whether `config` has the section and, if that is a list, an entry with this name or path.
    pub fn has(self, config: &Config, key: &str) -> bool {
        let section = json!(config)[self.name()].take();
        match section.as_array() {
            Some(entries) if !key.is_empty() => entries
                .iter()
                .any(|entry| entry["name"] == key || entry["path"] == key),
            _ => !section.is_null(),
        }
    }

    pub async fn survey(self, survey: &mut Survey<'_>) -> Result {
        let config = survey.config;
        macro_rules! each {
            ($section:ident, $key:ident) => {
                for entry in &config.$section {
                    survey.begin(&entry.$key);
                    let outcome = if survey.has_failed() {
                        Ok(())
                    } else {
                        $section::survey(survey, entry).await
                    };
                    survey.end(outcome);
                }
            };
        }
        macro_rules! whole {
            ($section:ident) => {
                if let Some(wanted) = &config.$section {
                    $section::survey(survey, wanted).await?;
                }
            };
        }
        match self {
            Self::Proxy => whole!(proxy),
            Self::Reboot => whole!(reboot),
            Self::Users => each!(users, username),
            Self::Certificates => each!(certificates, name),
            Self::Repositories => each!(repositories, name),
            Self::Packages => each!(packages, name),
            Self::Files => each!(files, path),
            Self::KernelModules => each!(kernelmodules, name),
            Self::Sysctl => whole!(sysctl),
            Self::Swap if config.swap.is_some() => swap::survey(survey).await?,
            Self::Ntp => whole!(ntp),
            Self::RuntimeCfg => whole!(runtimecfg),
            Self::Kubelet => whole!(kubelet),
            Self::SystemdUnits => each!(systemdunits, name),
            Self::KubeCerts => whole!(kubecerts),
            Self::KubeApi => whole!(kubeapi),
            Self::KernelArguments if !config.kernelarguments.is_empty() => {
                kernelarguments::survey(survey).await?
            }
            Self::Swap | Self::KernelArguments => {}
        }
        Ok(())
    }
}
