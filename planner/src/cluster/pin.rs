//! The map as one cluster sees it. A release's templates take the place of entries, and a group's pin
//! is one more entry, under a flavor that only that group has.

use kube::ResourceExt;
use refit_crds::{
    finding::Finding,
    provider::{InfrastructureProvider, TemplateEntry},
    upgrade::{ClusterUpgrade, UpgradeSpec},
    version::Version,
};

use crate::{
    choice::{self, Choice, Want},
    inventory,
};

/// Longer than any flavor that a user can give.
fn flavor(group: &str) -> String {
    format!("{group:>64}")
}

/// The provider as this cluster sees it.
pub fn overlay(
    upgrade: &ClusterUpgrade,
    mut provider: InfrastructureProvider,
) -> InfrastructureProvider {
    let (namespace, name) = (
        provider.namespace().unwrap_or_default(),
        provider.name_any(),
    );
    let offer = upgrade.offer();
    for named in offer
        .iter()
        .flat_map(|it| it.templates_for(&namespace, &name))
    {
        let entries = &mut provider.spec.templates;
        entries.retain(|it| it.kube_version != named.kube_version || it.flavor != named.flavor);
        add(
            &mut provider,
            &named.kube_version,
            &named.template,
            named.flavor.clone(),
        );
    }
    for (group, pin) in upgrade.pins() {
        add(
            &mut provider,
            &pin.kube_version,
            &pin.template,
            Some(flavor(group)),
        );
    }
    provider
}

fn add(
    provider: &mut InfrastructureProvider,
    version: &Version,
    template: &str,
    flavor: Option<String>,
) {
    let entry = TemplateEntry {
        kube_version: version.clone(),
        template: template.into(),
        flavor,
        template_net_interface: None,
    };
    if choice::status_of(provider, &entry).is_none()
        && let Some(status) = &mut provider.status
    {
        status
            .templates
            .push(inventory::judge_unmapped(status, &entry));
    }
    provider.spec.templates.push(entry);
}

/// The group's pin, unless the map has a later version that will do.
pub fn choose<'a>(
    spec: &UpgradeSpec,
    provider: &'a InfrastructureProvider,
    group: &str,
    want: Want,
) -> Result<Choice<'a>, Finding> {
    match (
        choice::choose(provider, want, spec.flavor_of(group)),
        choice::choose(provider, want, Some(&flavor(group))),
    ) {
        (Ok(mapped), Ok(pinned)) if mapped.version() > pinned.version() => Ok(mapped),
        (mapped, pinned) => pinned.or(mapped),
    }
}
