//! The map as one cluster sees it. A release's templates take the place of entries, and a group's pin
//! is one more entry, under a flavor that only that group has.

use std::collections::BTreeSet;

use kube::ResourceExt;
use refit_crds::{
    finding::Finding,
    provider::{EntryState, InfrastructureProvider, TemplateEntry},
    upgrade::{ClusterUpgrade, UpgradeSpec},
    version::Version,
    wording::text,
};

use crate::{
    choice::{self, Choice, Want},
    inventory,
};

/// Longer than any flavor that a user can give.
fn flavor(group: &str) -> String {
    format!("{group:>64}")
}

/// Whether the entry stands for a pin, and is not in the map.
pub fn is_pin(entry: &TemplateEntry) -> bool {
    entry
        .flavor
        .as_ref()
        .is_some_and(|flavor| flavor.len() >= 64)
}

/// One map can serve kubeadm, RKE2 and k3s. Another distribution's entry stays only where the cluster's own has
/// none, so that a finding can name it.
pub fn keep_to_distribution(provider: &mut InfrastructureProvider, running: &Version) {
    let is_own =
        |entry: &TemplateEntry| entry.kube_version.distribution() == running.distribution();
    let line = |entry: &TemplateEntry| (entry.kube_version.minor(), entry.flavor.clone());
    let entries = &mut provider.spec.templates;
    let served: BTreeSet<_> = entries.iter().filter(|it| is_own(it)).map(line).collect();
    entries.retain(|entry| is_own(entry) || !served.contains(&line(entry)));
}

/// The provider as this cluster sees it.
pub fn overlay(
    upgrade: &ClusterUpgrade,
    provider: InfrastructureProvider,
) -> InfrastructureProvider {
    let mut provider = provider.with_joined_entries();
    let (namespace, name) = (
        provider.namespace().unwrap_or_default(),
        provider.name_any(),
    );
    let offer = upgrade.offer();
    for named in offer
        .iter()
        .flat_map(|it| it.templates_for(&namespace, &name))
    {
        provider.spec.templates.retain(|it| {
            let is_rival = it.kube_version == named.kube_version && it.flavor == named.flavor;
            !is_rival || it.template == named.template
        });
        add(
            &mut provider,
            &named.kube_version,
            &named.template,
            named.flavor.clone(),
        );
    }
    let map = provider.spec.templates.clone();
    for (group, pin) in upgrade.pins() {
        add(
            &mut provider,
            &pin.kube_version,
            &pin.template,
            Some(flavor(group)),
        );
        let is_tenant = upgrade.namespace().is_some_and(|own| own != namespace);
        let is_mapped = map.iter().any(|entry| entry.template == pin.template);
        if is_tenant && !is_mapped && !has_run(upgrade, &pin.template) {
            refuse_unless_listed(&mut provider, &pin.template);
        }
    }
    provider
}

/// A rollback returns to such a template, which the map may have lost.
fn has_run(upgrade: &ClusterUpgrade, template: &str) -> bool {
    let mut groups = upgrade.status.iter().flat_map(|status| &status.groups);
    groups.any(|group| {
        let former = group.roll.as_ref().map(|roll| &roll.from.image);
        group.template.iter().chain(former).any(|it| it == template)
    })
}

/// An image gets the cluster's keys, and on some platforms anyone can publish one.
fn refuse_unless_listed(provider: &mut InfrastructureProvider, template: &str) {
    let entries = provider.status.iter_mut().flat_map(|it| &mut it.templates);
    for entry in entries.filter(|it| it.template == template) {
        if entry.found.is_none() && !entry.state.blocks() {
            entry.set_state(
                EntryState::Missing,
                text!("the provider neither maps nor lists it"),
            );
        }
    }
}

fn add(
    provider: &mut InfrastructureProvider,
    version: &Version,
    template: &str,
    flavor: Option<String>,
) {
    let mut entry = TemplateEntry::new(version.clone(), template.into(), flavor);
    let mut mapped = provider.spec.templates.iter();
    if let Some(mapped) = mapped.find(|it| it.template == template) {
        entry.fields.clone_from(&mapped.fields);
    }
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
