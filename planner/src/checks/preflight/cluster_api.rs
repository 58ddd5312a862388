//! Whether the installed Cluster API can make the steps.

use std::sync::LazyLock;

use refit_crds::{
    finding::Finding,
    upgrade::Role,
    version::Version,
    wording::{Text, text},
};
use serde::Deserialize;
use serde_json::Value;

use super::common::text;
use crate::{findings::Code, path::PlannedStep};

pub const PROVIDER_LABEL: &str = "cluster.x-k8s.io/provider";
pub const CORE: &str = "cluster-api";
pub const KUBEADM: &str = "control-plane-kubeadm";

static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("cluster_api.yaml")).expect("a test reads the rules")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    from: Vec<Version>,
    needs: Vec<Version>,
    /// Why a KubeadmControlPlane's first step into these versions never ends. Without it they are only unsupported.
    halts: Option<String>,
}

/// The core manager, or kubeadm's control plane provider.
#[derive(Clone, Debug)]
pub struct Installed {
    provider: &'static str,
    version: Version,
}

impl Installed {
    /// From clusterctl's inventory, the Cluster API operator's objects, or a manager's Deployment.
    pub fn of(object: &Value) -> Option<Self> {
        let name = text(object, "/metadata/name");
        let stated = text(object, "/spec/version");
        let is_operators = text(object, "/apiVersion").starts_with("operator.cluster.x-k8s.io/");
        let (provider, version) = match text(object, "/kind") {
            "Provider" => (name, text(object, "/version")),
            "CoreProvider" if is_operators => (CORE, stated),
            "ControlPlaneProvider" if is_operators && name == "kubeadm" => (KUBEADM, stated),
            _ => {
                let image = text(object, "/spec/template/spec/containers/0/image")
                    .split('@')
                    .next()?;
                (
                    object["metadata"]["labels"][PROVIDER_LABEL].as_str()?,
                    image.rsplit(':').next()?,
                )
            }
        };
        Some(Self {
            provider: [CORE, KUBEADM].into_iter().find(|it| *it == provider)?,
            // A vendor's build is not a release candidate.
            version: version.split(['-', '_']).next()?.parse().ok()?,
        })
    }
}

fn is_among(firsts: &[Version], version: &Version) -> bool {
    match firsts.iter().find(|first| first.minor() == version.minor()) {
        Some(first) => version >= first,
        None => firsts.iter().all(|first| version > first),
    }
}

impl Rule {
    fn objection(&self, installed: &Installed, step: &PlannedStep) -> Option<Finding> {
        let Installed { provider, version } = installed;
        let is_kubeadms = step.group.is_kubeadm_control_plane();
        let concerns_it = match self.halts {
            Some(_) => *provider == KUBEADM && is_kubeadms && !step.in_place,
            None => *provider == CORE || is_kubeadms,
        };
        let enters = is_among(&self.from, &step.to) && !is_among(&self.from, &step.from);
        if !concerns_it || !enters || is_among(&self.needs, version) {
            return None;
        }
        let to = &step.to;
        let message = match &self.halts {
            Some(cause) => {
                text!(
                    "with {provider} {version} the step to {to} halts for good: {cause}",
                    provider,
                    version,
                    to,
                    cause = Text::quote(cause)
                )
            }
            None => text!(
                "{provider} {version} does not support Kubernetes {minor}",
                provider,
                version,
                minor = to.minor()
            ),
        };
        let fit = self.needs.iter().find(|it| *it > version)?;
        let remedy = text!(
            "Upgrade Cluster API to {fit} or later first. If your build has the fix, accept this finding in spec.acceptedFindings.",
            fit
        );
        Some(Code::ClusterApiTooOld.blocker(format!("{provider}/{to}"), message, remedy))
    }
}

pub(super) fn check(installed: &[Installed], steps: &[PlannedStep]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for step in steps
        .iter()
        .filter(|step| step.group.role == Role::ControlPlane)
    {
        for provider in installed {
            findings.extend(
                RULES
                    .iter()
                    .filter_map(|rule| rule.objection(provider, step)),
            );
        }
    }
    findings
}
