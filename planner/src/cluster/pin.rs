//! A group's own template. To its cluster a pin is one more entry of the map, under a flavor that only that group has.

use refit_crds::{
    finding::Finding,
    provider::{InfrastructureProvider, TemplateEntry},
    upgrade::UpgradeSpec,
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
pub fn overlay(spec: &UpgradeSpec, mut provider: InfrastructureProvider) -> InfrastructureProvider {
    for (group, pin) in &spec.pinned_templates {
        let entry = TemplateEntry {
            kube_version: pin.kube_version.clone(),
            template: pin.template.clone(),
            flavor: Some(flavor(group)),
            template_net_interface: None,
        };
        if let Some(status) = &mut provider.status {
            status
                .templates
                .push(inventory::judge_unmapped(status, &entry));
        }
        provider.spec.templates.push(entry);
    }
    provider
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
