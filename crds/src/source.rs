//! Where the kubeadm, kubelet and kubectl of one Kubernetes version come from.

use kube::KubeSchema;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

use crate::version::Version;

pub(crate) const URL: &str = r"^https?://[-.:a-zA-Z0-9\[\]]+(/[!-~]*)?$";
const LOCATION: &str = r"^(https?://[-.:a-zA-Z0-9\[\]]+(/[!-~]*)?|/[^\x00-\x1f\x7f]*)$";
pub(crate) const SHA256: &str = "^[0-9a-fA-F]{64}$";
const ONE_KIND: &str = "give either binaries or packages";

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
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Program {
    Kubeadm,
    Kubelet,
    Kubectl,
}

impl Program {
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.first_chunk().unwrap();

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// Where kubeadm, the kubelet and kubectl come from: either binaries or packages.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("has(self.binaries) != has(self.packages)").message(ONE_KIND))]
pub struct Source {
    /// Plain programs, each with a checksum.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub binaries: Option<Binaries>,
    /// deb or rpm packages. `packages: {}` is the Kubernetes project's public repositories.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub packages: Option<Packages>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Binaries {
    /// The folder that holds the files kubeadm, kubelet and kubectl: an http or https URL without a login, or an
    /// absolute path on the host.
    #[schemars(length(max = 2048), pattern(LOCATION))]
    pub location: String,
    /// The SHA-256 of each file, in hexadecimal.
    pub sha256: Checksums,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Checksums {
    /// Of kubeadm.
    #[schemars(length(max = 64), pattern(SHA256))]
    pub kubeadm: String,
    /// Of the kubelet.
    #[schemars(length(max = 64), pattern(SHA256))]
    pub kubelet: String,
    /// Of kubectl.
    #[schemars(length(max = 64), pattern(SHA256))]
    pub kubectl: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Packages {
    /// The URL of a copy of this minor's repositories: the folder that holds deb/ and rpm/.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2000), pattern(URL))]
    pub mirror: Option<String>,
    /// The public key that signs the repository, ASCII-armoured. By default the repository's own is fetched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 65_536))]
    pub key: Option<String>,
}

/// A [`Source`] that has been checked.
#[derive(Clone, Copy, Debug)]
pub enum Supply<'a> {
    Binaries(&'a Binaries),
    Packages(&'a Packages),
}

impl Source {
    /// Checks it as the API server would, since it may come from a file or a command line.
    pub fn supply(&self) -> Result<Supply<'_>, String> {
        let expect = |pattern, text: &str, fault: String| {
            Regex::new(pattern)
                .expect("the pattern is a constant")
                .is_match(text)
                .then_some(())
                .ok_or(fault)
        };
        match (&self.binaries, &self.packages) {
            (Some(binaries), None) => {
                let fault = "the location must be an http or https URL without a login, or an absolute path";
                expect(LOCATION, &binaries.location, fault.into())?;
                for program in Program::ALL {
                    let fault = format!("the SHA-256 of {program} must be 64 hexadecimal digits");
                    expect(SHA256, binaries.sha256.of(program), fault)?;
                }
                Ok(Supply::Binaries(binaries))
            }
            (None, Some(packages)) => {
                if let Some(mirror) = &packages.mirror {
                    expect(
                        URL,
                        mirror,
                        "the mirror must be an http or https URL without a login".into(),
                    )?;
                }
                Ok(Supply::Packages(packages))
            }
            _ => Err(ONE_KIND.into()),
        }
    }
}

impl From<Binaries> for Source {
    fn from(binaries: Binaries) -> Self {
        Self {
            binaries: Some(binaries),
            packages: None,
        }
    }
}

impl From<Packages> for Source {
    fn from(packages: Packages) -> Self {
        Self {
            binaries: None,
            packages: Some(packages),
        }
    }
}

impl Binaries {
    /// The URL or path of a file in the folder.
    pub fn address(&self, file: &str) -> String {
        format!("{}/{file}", self.location.trim_end_matches('/'))
    }
}

impl Checksums {
    pub fn of(&self, program: Program) -> &str {
        match program {
            Program::Kubeadm => &self.kubeadm,
            Program::Kubelet => &self.kubelet,
            Program::Kubectl => &self.kubectl,
        }
    }
}

impl Packages {
    /// The folder that holds deb/ and rpm/. Each minor has its own.
    pub fn folder(&self, version: &Version) -> String {
        let channel = if version.is_prerelease() {
            "prerelease"
        } else {
            "stable"
        };
        let public = || format!("https://pkgs.k8s.io/core:/{channel}:/v{}", version.minor());
        self.mirror
            .as_ref()
            .map_or_else(public, |mirror| mirror.trim_end_matches('/').into())
    }
}
