//! An image that has failed in other clusters of the provider. The findings name no other tenant.

use jiff::SignedDuration;
use kube::ResourceExt;
use refit_crds::{
    finding::Finding,
    provider::{EntryState, EntryStatus},
    wording::text,
};

use crate::{cluster::Input, findings::Code, path::PlannedStep};

/// One tenant's failure may be that cluster's own. After this long, other tenants try for themselves.
const SUSPICION: SignedDuration = SignedDuration::from_mins(30);

pub fn check(input: Input, steps: &[PlannedStep]) -> Vec<Finding> {
    let status = input
        .provider()
        .and_then(|provider| provider.status.as_ref());
    let entries = status.into_iter().flat_map(|status| &status.templates);
    let is_ahead = |entry: &&EntryStatus| {
        let mut steps = steps.iter().filter(|step| !step.in_place);
        steps.any(|step| step.to == entry.kube_version && step.image.answers_to(&entry.template))
    };
    entries
        .filter(is_ahead)
        .filter_map(|entry| judge(input, entry))
        .collect()
}

fn judge(input: Input, entry: &EntryStatus) -> Option<Finding> {
    let namespace = input.upgrade.namespace().unwrap_or_default();
    // This cluster's own failure has its own finding, and ends with `refit retry`.
    let others = entry.failures.iter();
    let others =
        others.filter(|it| it.namespace != namespace || it.cluster != input.spec.cluster_name);
    let others: Vec<_> = others.collect();
    let first = others.iter().min_by_key(|failure| failure.since.0)?;

    let (name, cause) = (&entry.template, &first.code);
    let remedy = text!(
        "Map another image. If the fault was not the image's, accept this finding in spec.acceptedFindings."
    );
    if entry.state == EntryState::Failed {
        let message = text!(
            "template {name} has failed in clusters of several namespaces, first with {cause}",
            name,
            cause
        );
        return Some(Code::TemplateFailed.blocker(name, message, remedy));
    }
    let message = text!(
        "template {name} has failed in another cluster, with {cause}",
        name,
        cause
    );
    let until = first.since.0 + SUSPICION;
    Some(if first.namespace == namespace {
        Code::TemplateSuspect.blocker(name, message, remedy)
    } else if input.now < until {
        let message = text!(
            "{message}. This cluster waits until {until}, and then tries it under the hold",
            message,
            until = format!("{until:.0}")
        );
        Code::TemplateSuspect.blocker(name, message, remedy)
    } else {
        Code::TemplateSuspect.warning(
            name,
            message,
            text!("None is needed: its first node is checked under the hold."),
        )
    })
}
