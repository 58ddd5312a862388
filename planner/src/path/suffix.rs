//! A version's suffix is never dropped unseen. RKE2 and k3s install by theirs.

use refit_crds::{
    finding::Finding, provider::InfrastructureProvider, version::Version, wording::text,
};

use crate::{
    choice::Want,
    cluster::{Group, Input},
    findings::Code,
};

pub fn of_step(group: &Group, to: &Version) -> Option<Finding> {
    let (name, present) = (&group.name, &group.version);
    let message = text!(
        "{name} runs {present}, and {to} is not of the same distribution",
        name,
        present,
        to
    );
    if present.distribution() != to.distribution() {
        let like = to.as_released_like(present);
        let remedy = text!(
            "Write the version as {name} needs it, such as {like}, in the map and in the target.",
            name,
            like
        );
        return Some(Code::SuffixMismatch.blocker(to, message, remedy));
    }
    (!present.suffix().is_empty() && to.suffix().is_empty()).then(|| {
        let message = text!(
            "{name} runs {present}, and {to} has no suffix",
            name,
            present,
            to
        );
        Code::SuffixMismatch.warning(
            to,
            message,
            text!("If its provider needs one, add it to the map and the target."),
        )
    })
}

/// An entry that was meant for the version, and lacks its suffix or has another distribution's.
pub fn of_near_entry(
    input: Input,
    provider: &InfrastructureProvider,
    group: &Group,
    want: Want,
) -> Option<Finding> {
    let Want::Exact(wanted) = want else {
        return None;
    };
    let mut entries = provider.spec.templates.iter();
    let near = entries.find(|entry| {
        entry.flavor.as_deref() == input.spec.flavor_of(&group.name)
            && entry.kube_version.cmp_upstream(wanted).is_eq()
            && entry.kube_version.distribution() != wanted.distribution()
    })?;
    of_step(group, &near.kube_version).or_else(|| of_step(group, wanted))
}
