//! A platform's templates, as a list to choose from.

use refit_crds::{
    provider::{InfrastructureProvider, ProviderStatus, Template},
    version::Version,
};
use refit_planner::proof;

#[derive(Debug)]
pub enum Mark {
    /// A VM was booted from it, and reported.
    Proved,
    /// Its metadata states a Kubernetes version.
    Prepared,
    Unknown,
}

pub struct Offer {
    /// The plainest of its name, path and id that no other template answers to.
    pub reference: String,
    pub mark: Mark,
    pub version: Option<String>,
    /// What its proof has shown.
    pub detail: String,
}

impl Offer {
    /// Whether it may hold that version.
    pub fn suits(&self, version: &Version) -> bool {
        let known = self.version.as_ref();
        known.is_none_or(|known| version.is_reported_as(known))
    }
}

fn offer(status: &ProviderStatus, image: &Template) -> Offer {
    let reference = [&image.name]
        .into_iter()
        .chain(&image.path)
        .find(|name| status.images_named(name).len() == 1);
    let outcome = proof::of(&status.proofs, image);
    let kubelet = outcome.and_then(|outcome| outcome.host.as_ref()?.kubelet.clone());
    Offer {
        reference: reference.unwrap_or(&image.id).clone(),
        mark: match (&kubelet, &image.kube_version) {
            (Some(_), _) => Mark::Proved,
            (None, Some(_)) => Mark::Prepared,
            (None, None) => Mark::Unknown,
        },
        version: kubelet.or(image.kube_version.clone()),
        detail: outcome
            .map(|outcome| proof::run::health(outcome).message)
            .unwrap_or_default(),
    }
}

pub fn offers(provider: &InfrastructureProvider) -> Vec<Offer> {
    provider
        .status
        .iter()
        .flat_map(|status| status.inventory.iter().map(|image| offer(status, image)))
        .collect()
}
