//! Template proofs: which images to boot, and where each image stands.

pub mod probe;
pub mod run;
#[cfg(test)]
mod tests;

use aws_lc_rs::digest::{SHA256, digest};
use kube::{Resource, ResourceExt};
use refit_crds::{
    proof::{Host, Outcome, Proof, ProofPolicy, ProofSpec, ProofState, TemplateProof},
    provider::{EntryStatus, InfrastructureProvider, Template},
    wording::phrase,
};

use crate::listing::{Listing, User};

const DEFAULT_TIMEOUT_SECONDS: u32 = 900;
/// Proof VMs of one provider.
const AT_ONCE: usize = 3;

/// A provider's TemplateProofs, and what the manager can do about them.
#[derive(Clone, Debug, Default)]
pub struct Proofs {
    pub objects: Vec<TemplateProof>,
    /// Where VMs can reach the manager.
    pub url: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Action {
    Create(Box<TemplateProof>),
    Delete(String),
}

impl Proofs {
    /// For the provider's status: the newest proof of each image.
    pub fn records(&self, provider: &InfrastructureProvider, listing: &Listing) -> Vec<Proof> {
        let counts = |proof: &&TemplateProof| {
            !is_leaving(proof)
                && !is_void(proof, listing)
                && !self.gets_another_try(provider, proof)
        };
        let valid = self.objects.iter().filter(counts);
        let mut valid: Vec<_> = valid
            .filter(|_| provider.spec.proof_policy() != ProofPolicy::Off)
            .collect();
        valid.sort_by_key(|proof| {
            (
                &proof.spec.image.id,
                std::cmp::Reverse(proof.creation_timestamp()),
            )
        });
        valid.dedup_by_key(|proof| proof.spec.image.clone());
        let record = |proof: &TemplateProof| Proof {
            template: proof.spec.template.clone(),
            image: proof.spec.image.clone(),
            outcome: proof
                .status
                .as_ref()
                .map(|status| status.outcome.clone())
                .unwrap_or_default(),
        };
        valid.into_iter().map(record).collect()
    }

    /// Why no further proof can be made.
    pub fn obstacle(&self, provider: &InfrastructureProvider, listing: &Listing) -> Option<String> {
        match (provider.spec.proof_policy(), listing, &self.url) {
            (ProofPolicy::Off, ..) => Some(phrase("the provider's proof policy is Off").into()),
            (_, Listing::NotAsked(why), _) => Some(why.clone()),
            (.., None) => Some(
                phrase("the manager has no --proof-url, so no machine can report to it").into(),
            ),
            _ => None,
        }
    }

    /// Proves the images of coming steps, and drops the proofs that no longer count.
    pub fn actions(
        &self,
        provider: &InfrastructureProvider,
        listing: &Listing,
        entries: &[EntryStatus],
        users: &[User],
    ) -> Vec<Action> {
        let able = self.obstacle(provider, listing).is_none()
            && provider.metadata.deletion_timestamp.is_none();
        let pinned = pinned_images(listing, users);
        let unwanted = |proof: &&TemplateProof| {
            let mut named = entries
                .iter()
                .flat_map(|entry| &entry.found)
                .chain(pinned.iter().copied());
            let mapped = named.any(|found| found.identity() == proof.spec.image);
            let abandoned = !able || !(mapped || proof.spec.requested);
            is_void(proof, listing)
                || (abandoned && proof.state() == ProofState::Running)
                || self.gets_another_try(provider, proof)
        };
        let unwanted = self
            .objects
            .iter()
            .filter(|proof| !is_leaving(proof))
            .filter(unwanted);
        let mut actions: Vec<_> = unwanted
            .map(|proof| Action::Delete(proof.name_any()))
            .collect();

        let is_ahead = |entry: &EntryStatus| {
            users
                .iter()
                .any(|user| user.ahead && user.template == entry.template)
        };
        let mut due: Vec<_> = entries
            .iter()
            .filter(|entry| able && !entry.state.blocks() && is_ahead(entry))
            .collect();
        due.sort_by_key(|entry| &entry.kube_version);
        let busy = |proof: &&TemplateProof| {
            proof.state() == ProofState::Running || !proof.finalizers().is_empty()
        };
        let room = AT_ONCE.saturating_sub(self.objects.iter().filter(busy).count());
        let mut covered: Vec<_> = self
            .objects
            .iter()
            .map(|proof| proof.spec.image.clone())
            .collect();
        let mut created = 0;
        for image in due
            .into_iter()
            .flat_map(|entry| &entry.found)
            .chain(pinned.into_iter().filter(|_| able))
        {
            if created < room && !covered.contains(&image.identity()) {
                covered.push(image.identity());
                actions.push(Action::Create(Box::new(new(provider, image, false))));
                created += 1;
            }
        }
        actions
    }

    /// Short of a request, only a change of the proof's settings boots an image again.
    fn gets_another_try(&self, provider: &InfrastructureProvider, proof: &TemplateProof) -> bool {
        let settings = provider.spec.proof.clone().unwrap_or_default();
        let url = proof
            .status
            .as_ref()
            .and_then(|status| status.report_url.as_ref());
        let changed = settings.machine != proof.spec.machine
            || settings.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS)
                != proof.spec.timeout_seconds
            || url
                .zip(self.url.as_ref())
                .is_some_and(|(then, now)| then != now);
        changed && proof.state() != ProofState::Proved
    }
}

/// The images of coming steps that groups have pinned.
fn pinned_images<'a>(listing: &'a Listing, users: &[User]) -> Vec<&'a Template> {
    let Listing::Listed(listed) = listing else {
        return Vec::new();
    };
    let only_image = |user: &User| {
        let mut named = listed
            .iter()
            .filter(|image| image.answers_to(&user.template));
        named.next().filter(|_| named.next().is_none())
    };
    users
        .iter()
        .filter(|user| user.ahead && user.pinned)
        .filter_map(only_image)
        .collect()
}

fn is_leaving(proof: &TemplateProof) -> bool {
    proof.metadata.deletion_timestamp.is_some()
}

/// Its image was replaced, changed or removed.
fn is_void(proof: &TemplateProof, listing: &Listing) -> bool {
    matches!(listing, Listing::Listed(listed) if listed.iter().all(|image| image.identity() != proof.spec.image))
}

/// A repeat arrives at the same name, and so at the same VM. The provider's UID keeps that apart from
/// the VM of another management cluster on the same platform.
pub fn new(provider: &InfrastructureProvider, image: &Template, requested: bool) -> TemplateProof {
    let (provider_name, settings) = (
        provider.name_any(),
        provider.spec.proof.clone().unwrap_or_default(),
    );
    let hash = sha256(&serde_json::json!([provider.uid(), image.id, image.revision]).to_string());
    let stem = provider_name[..provider_name.floor_char_boundary(30)].trim_end_matches(['.', '-']);
    let name = format!("{stem}-proof-{}", &hash[..12]);
    let spec = ProofSpec {
        provider_name,
        template: image.name.clone(),
        image: image.identity(),
        requested,
        timeout_seconds: settings.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS),
        machine: settings.machine,
    };
    let mut proof = TemplateProof::new(&name, spec);
    proof.metadata.owner_references = provider.controller_owner_ref(&()).map(|owner| vec![owner]);
    proof
}

/// In hexadecimal.
pub fn sha256(text: &str) -> String {
    digest(&SHA256, text.as_bytes())
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// The proof of exactly this image.
pub fn of<'a>(proofs: &'a [Proof], image: &Template) -> Option<&'a Outcome> {
    proofs
        .iter()
        .find(|proof| proof.image == image.identity())
        .map(|proof| &proof.outcome)
}

/// Where an image stands, by its provider's status.
#[derive(Clone, Copy, Debug)]
pub enum Standing<'a> {
    Proved(&'a Host),
    /// It will be proved for the first step that needs it, or is being proved.
    Due(Option<&'a Outcome>),
    /// Its VM ran and gave no usable report.
    Failed(&'a str),
    /// The platform did not start its VM.
    NotBooted(&'a str),
    Impossible(&'a str),
}

pub fn standing<'a>(
    provider: &'a InfrastructureProvider,
    image: Option<&Template>,
) -> Standing<'a> {
    let Some(status) = &provider.status else {
        return Standing::Due(None);
    };
    let current = status.observed_generation == provider.metadata.generation;
    match image.and_then(|image| of(&status.proofs, image)) {
        Some(Outcome {
            host: Some(host), ..
        }) => Standing::Proved(host),
        // The change may be the cure.
        _ if !current => Standing::Due(None),
        Some(Outcome {
            state: ProofState::Failed,
            message,
            ..
        }) => Standing::Failed(message),
        Some(Outcome {
            state: ProofState::NotBooted,
            message,
            ..
        }) => Standing::NotBooted(message),
        running => match (&status.proofs_impossible, image) {
            (Some(why), _) => Standing::Impossible(why),
            (None, None) => Standing::Impossible(phrase("the platform has not shown it")),
            (None, Some(_)) => Standing::Due(running),
        },
    }
}
