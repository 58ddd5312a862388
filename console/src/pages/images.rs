//! The templates that Refit imports or builds for a provider. Their addresses stay out: one may be a signed link.

use kube::ResourceExt;
use refit_controllers::runtime::objects::Objects;
use refit_crds::{
    image::{ImagePhase, NodeImage},
    version::Version,
};

use super::{readable, summary};
use crate::problem::{Problem, Result};

pub struct Image {
    pub name: String,
    pub template: String,
    pub version: Version,
    pub is_built: bool,
    pub phase: ImagePhase,
    /// How much has been read, and of how much, while it is imported.
    pub bytes: Option<(u64, u64)>,
    pub summary: String,
}

fn describe(image: NodeImage) -> Image {
    let status = image.status.clone().unwrap_or_default();
    let attempt = status
        .attempt
        .filter(|_| status.phase == ImagePhase::Importing);
    Image {
        name: image.name_any(),
        template: image.template_name(),
        is_built: image.spec.build.is_some(),
        version: image.spec.kube_version,
        phase: status.phase,
        bytes: attempt.and_then(|it| Some((it.bytes_read, it.bytes_total?))),
        summary: summary(&status.conditions),
    }
}

/// None for a user who may not read them, as a tenant may not.
pub async fn of_provider(objects: &Objects, provider: &str) -> Result<Vec<Image>> {
    let listed = readable::<NodeImage>(objects.clone()).await;
    let mut images = match listed.map_err(Problem::from) {
        Err(problem) if problem.is_forbidden() => Vec::new(),
        listed => listed?,
    };
    images.retain(|image| image.spec.provider_ref.name == provider);
    images.sort_by(|a, b| b.spec.kube_version.cmp(&a.spec.kube_version));
    Ok(images.into_iter().map(describe).collect())
}
