//! The version that a group goes to, and the map's entry that goes with it.

use refit_crds::{
    finding::Finding, provider::InfrastructureProvider, version::Version, wording::text,
};

use super::{channel, suffix, update};
use crate::{
    choice::{Choice, Want, choose_source},
    cluster::{Group, ImageNeed, Input, pin, topology::list},
    findings::Code,
    rules,
};

pub struct Pick<'a> {
    pub version: Version,
    /// Absent where the group keeps its machine template.
    pub choice: Option<Choice<'a>>,
    /// Says that nobody has named the patch.
    pub remark: Option<Finding>,
}

impl<'a> Pick<'a> {
    fn of(choice: Choice<'a>) -> Self {
        Self {
            version: choice.version().clone(),
            choice: Some(choice),
            remark: None,
        }
    }

    fn without_image(version: &Version) -> Self {
        Self {
            version: version.clone(),
            choice: None,
            remark: None,
        }
    }

    /// What an approval names.
    pub fn name(&self) -> String {
        update::name(self.choice.as_ref().map_or("", Choice::name), &self.version)
    }
}

pub fn pick<'a>(input: Input<'a>, group: &Group, want: Want) -> Result<Pick<'a>, Finding> {
    if !input.takes_sources() {
        return for_new_nodes(input, group, want);
    }
    let provider = input.snapshot.provider.as_ref().map_err(Clone::clone)?;
    let version = choose_source(provider, channel::narrow(input, want))?;
    let choice = pin::choose(input.spec, provider, &group.name, Want::Exact(version)).ok();
    // Other providers refuse any change to a machine that exists.
    let choice = choice.filter(|_| group.has_refit_machines());
    Ok(Pick {
        choice,
        ..Pick::without_image(version)
    })
}

/// The same where nodes are replaced.
pub fn for_new_nodes<'a>(input: Input<'a>, group: &Group, want: Want) -> Result<Pick<'a>, Finding> {
    let provider = input.snapshot.provider.as_ref().map_err(Clone::clone)?;
    let (want, need) = (channel::narrow(input, want), input.image_need(group));
    if need == ImageNeed::Unused {
        return version_alone(input, provider, group, want);
    }
    let unmapped = match pin::choose(input.spec, provider, &group.name, want) {
        Ok(choice) => return Ok(Pick::of(choice)),
        Err(unmapped) => unmapped,
    };
    match suffix::of_near_entry(input, provider, group, want) {
        Some(mismatch) => Err(mismatch),
        None if need == ImageNeed::Required => Err(unmapped),
        None => version_alone(input, provider, group, want),
    }
}

fn version_alone<'a>(
    input: Input,
    provider: &InfrastructureProvider,
    group: &Group,
    want: Want,
) -> Result<Pick<'a>, Finding> {
    let minor = match want {
        Want::Exact(version) | Want::UpTo(version) => return Ok(Pick::without_image(version)),
        Want::Latest(minor) => minor,
    };
    let mut named = named_versions(input, provider);
    named.retain(|it| want.accepts(it) && it.distribution() == group.version.distribution());
    let running = Some(&group.version).filter(|it| it.minor() == minor);
    if let Some(version) = named.iter().max().or(running) {
        return Ok(Pick::without_image(version));
    }
    let remedy = text!("State a patch of {minor}, or add one to the map.", minor);
    let Some(known) = rules::minors::of(minor).map(|it| &it.newest_patch) else {
        let message = text!(
            "nothing names a patch of {minor}, and this Refit knows none",
            minor
        );
        return Err(Code::TemplateNotMapped.blocker(minor, message, remedy));
    };
    let version = known.as_released_like(&group.version);
    let message = text!(
        "nothing names a patch of {minor}, so the plan takes {version}, the newest that this Refit knows",
        minor,
        version
    );
    Ok(Pick {
        remark: Some(Code::PatchAssumed.warning(minor, message, remedy)),
        ..Pick::without_image(&version)
    })
}

/// Those that the class allows, if it lists any. Otherwise those of the map and the sources.
fn named_versions(input: Input, provider: &InfrastructureProvider) -> Vec<Version> {
    let class = input
        .snapshot
        .topology
        .as_ref()
        .and_then(|it| it.class.get());
    let allowed = class.map_or(&[][..], |it| list(&it.object["spec"]["kubernetesVersions"]));
    if !allowed.is_empty() {
        return allowed
            .iter()
            .filter_map(|it| it.as_str()?.parse().ok())
            .collect();
    }
    let mapped = provider
        .spec
        .templates
        .iter()
        .map(|entry| &entry.kube_version);
    let sourced = provider
        .spec
        .sources
        .iter()
        .map(|entry| &entry.kube_version);
    mapped.chain(sourced).cloned().collect()
}
