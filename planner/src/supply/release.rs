//! The NodeImages that a release asks of each provider, and whether they are there.

use kube::ResourceExt;
use refit_crds::{
    condition::{self, READY, STALLED},
    image::{ImagePhase, ImageSpec, LocalProvider, NodeImage},
    names,
    provider::{InfrastructureProvider, ProviderRef},
    release::{PlatformRelease, ReleaseImage, ReleaseTemplate},
    version::Version,
};
use serde_json::json;

use crate::digest::short_digest;

/// Where one provider stands with a release's images.
#[derive(Clone, Debug, PartialEq)]
pub enum Supply {
    Ready(Vec<ReleaseTemplate>),
    Pending(String),
    Failed(String),
    NoProvider,
}

/// Its name follows from what it is made of, so a later release with the same image replaces no node.
pub fn image_for(provider: &InfrastructureProvider, image: &ReleaseImage) -> NodeImage {
    let (name, version) = (provider.name_any(), &image.kube_version);
    let content = image
        .import
        .as_ref()
        .map(|it| (it.sha256.to_lowercase(), &it.options));
    let digest = short_digest(&json!([
        provider.namespace(),
        name,
        version,
        image.flavor,
        content,
        image.build
    ]));
    let spec = ImageSpec {
        provider_ref: LocalProvider { name },
        kube_version: version.clone(),
        flavor: image.flavor.clone(),
        template_name: None,
        import: image.import.clone(),
        build: image.build.clone(),
        keep: false,
        timeout_seconds: None,
    };
    let mut made = NodeImage::new(&format!("kube-{}-{digest}", in_name(version)), spec);
    made.metadata.namespace = provider.namespace();
    made.labels_mut()
        .insert(names::RELEASE_IMAGE_LABEL.into(), "true".into());
    made
}

/// As much of a version as the name of an object can hold.
pub fn in_name(version: &Version) -> String {
    version.to_string().to_lowercase().replace('+', "-")
}

/// For each version and flavor, the first image that fits the provider. `types` are the spellings of its type.
pub fn wanted(
    release: &PlatformRelease,
    provider: &InfrastructureProvider,
    types: &[&str],
) -> Vec<NodeImage> {
    let (namespace, name) = (
        provider.namespace().unwrap_or_default(),
        provider.name_any(),
    );
    let is_it = |reference: &ProviderRef| reference.selects(&namespace, &name);
    let has_own_template = |image: &ReleaseImage| {
        let mut templates = release.spec.templates.iter();
        templates.any(|it| {
            let is_rival = it.kube_version == image.kube_version && it.flavor == image.flavor;
            is_rival && it.provider_ref.as_ref().is_some_and(is_it)
        })
    };
    let fits = |image: &&ReleaseImage| {
        image.provider_ref.as_ref().is_none_or(is_it)
            && image
                .provider_type
                .as_deref()
                .is_none_or(|type_| types.contains(&type_))
            && !has_own_template(image)
            && !provider.spec.is_hosts()
    };
    let mut fitting: Vec<_> = release.spec.images.iter().filter(fits).collect();
    fitting.sort_by_key(|it| {
        (
            &it.kube_version,
            &it.flavor,
            it.provider_ref.is_none(),
            it.provider_type.is_none(),
        )
    });
    fitting.dedup_by_key(|it| (it.kube_version.clone(), it.flavor.clone()));
    fitting
        .into_iter()
        .map(|image| image_for(provider, image))
        .collect()
}

pub fn as_template(image: &NodeImage) -> ReleaseTemplate {
    ReleaseTemplate {
        kube_version: image.spec.kube_version.clone(),
        template: image.template_name(),
        flavor: image.spec.flavor.clone(),
        provider_ref: Some(ProviderRef {
            name: image.spec.provider_ref.name.clone(),
            namespace: image.namespace(),
        }),
    }
}

/// Whether a stored image has to go, so that the wanted one can be made under its name.
pub fn is_spent(stored: &NodeImage, wanted: &NodeImage) -> bool {
    match stored.phase() {
        ImagePhase::Retired => true,
        // A later release may have the same file at a better address.
        ImagePhase::Failed => stored.spec.import != wanted.spec.import,
        _ => false,
    }
}

/// `images` are the wanted ones, each as it is stored if it is.
pub fn judge(images: &[NodeImage]) -> Supply {
    let conditions = |image: &NodeImage| image.status.clone().unwrap_or_default().conditions;
    let describe = |image: &NodeImage| {
        let conditions = conditions(image);
        let state =
            condition::find(&conditions, READY).map_or("it has not begun", |it| &it.message);
        format!(
            "NodeImage {}/{}: {state}",
            image.namespace().unwrap_or_default(),
            image.name_any()
        )
    };
    let is_stalled = |image: &&NodeImage| condition::is_true(&conditions(image), STALLED);
    let is_pending =
        |image: &&NodeImage| image.phase() != ImagePhase::Ready || image.is_withdrawn();
    if let Some(failed) = images.iter().find(is_stalled) {
        return Supply::Failed(describe(failed));
    }
    match images.iter().find(is_pending) {
        Some(pending) => Supply::Pending(describe(pending)),
        None => Supply::Ready(images.iter().map(as_template).collect()),
    }
}
