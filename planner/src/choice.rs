//! Choosing a template from a provider's map.

use std::cmp::Reverse;

use kube::ResourceExt;
use refit_crds::{
    finding::Finding,
    provider::{EntryState, EntryStatus, InfrastructureProvider, Template, TemplateEntry},
    version::{Minor, Version},
    wording::{Text, ToText, text},
};
use serde_json::json;

use crate::{findings::Code, supply::find};

/// How many lines a remedy offers.
const SUGGESTIONS: usize = 3;

/// Which versions will do.
#[derive(Clone, Copy, Debug)]
pub enum Want<'a> {
    Exact(&'a Version),
    /// The highest patch of the minor.
    Latest(Minor),
    /// The highest patch of that version's minor that is not above it.
    UpTo(&'a Version),
}

impl Want<'_> {
    pub fn minor(self) -> Minor {
        match self {
            Self::Exact(version) | Self::UpTo(version) => version.minor(),
            Self::Latest(minor) => minor,
        }
    }

    /// As a finding's subject, and in its text.
    fn describe(self) -> (String, Text) {
        match self {
            Self::Exact(version) => (version.to_string(), version.to_text()),
            Self::Latest(minor) => (minor.to_string(), minor.to_text()),
            Self::UpTo(limit) => (
                limit.minor().to_string(),
                text!("{minor} (at most {limit})", minor = limit.minor(), limit),
            ),
        }
    }

    pub(crate) fn accepts(self, version: &Version) -> bool {
        match self {
            Self::Exact(exact) => version == exact,
            Self::Latest(minor) => version.minor() == minor && !version.is_prerelease(),
            Self::UpTo(limit) => {
                version == limit
                    || (Self::Latest(limit.minor()).accepts(version) && version < limit)
            }
        }
    }
}

/// The entry that won, and what the platform says of it.
#[derive(Clone, Debug)]
pub struct Choice<'a> {
    pub entry: &'a TemplateEntry,
    pub status: Option<&'a EntryStatus>,
    /// Other templates of the same version and flavor.
    pub losers: Vec<&'a str>,
}

/// Whether the winner is usable is for the caller to report: there is no second choice.
pub fn choose<'a>(
    provider: &'a InfrastructureProvider,
    want: Want,
    flavor: Option<&str>,
) -> Result<Choice<'a>, Finding> {
    let entries = provider.spec.templates.iter();
    let mut ranked: Vec<_> = entries
        .filter(|entry| entry.flavor.as_deref() == flavor && want.accepts(&entry.kube_version))
        .collect();
    ranked.sort_by_cached_key(|entry| {
        let version = &entry.kube_version;
        (
            Reverse(version.clone()),
            entry.template.to_lowercase(),
            entry.template.clone(),
            version.to_string(),
        )
    });
    let entry = *ranked
        .first()
        .ok_or_else(|| not_mapped(provider, want, flavor))?;
    let tied = ranked.iter().filter(|other| {
        other.kube_version == entry.kube_version && other.template != entry.template
    });
    let mut losers: Vec<_> = tied.map(|other| other.template.as_str()).collect();
    losers.dedup();
    Ok(Choice {
        entry,
        status: status_of(provider, entry),
        losers,
    })
}

pub fn status_of<'a>(
    provider: &'a InfrastructureProvider,
    entry: &TemplateEntry,
) -> Option<&'a EntryStatus> {
    let mut known = provider.status.iter().flat_map(|status| &status.templates);
    known.find(|status| {
        status.template == entry.template && status.kube_version == entry.kube_version
    })
}

/// The version to install, where nodes get their programs from `spec.sources`.
pub fn choose_source<'a>(
    provider: &'a InfrastructureProvider,
    want: Want,
) -> Result<&'a Version, Finding> {
    let versions = provider
        .spec
        .sources
        .iter()
        .map(|entry| &entry.kube_version);
    versions
        .filter(|version| want.accepts(version))
        .max()
        .ok_or_else(|| {
            let ((subject, wanted), name) = (want.describe(), provider.name_any());
            Code::SourceMissing.blocker(
                subject,
                text!(
                    "provider {name} has no source of the programs of Kubernetes {wanted}",
                    name,
                    wanted
                ),
                ask_for(provider, &wanted, "sources"),
            )
        })
}

fn not_mapped(provider: &InfrastructureProvider, want: Want, flavor: Option<&str>) -> Finding {
    let (subject, wanted) = want.describe();
    let wanted = flavor.map_or_else(
        || wanted.clone(),
        |flavor| text!("{wanted} with flavor {flavor}", wanted, flavor),
    );
    let name = provider.name_any();
    Code::TemplateNotMapped.blocker(
        subject,
        text!(
            "provider {name} maps no template to Kubernetes {wanted}",
            name,
            wanted
        ),
        ask_for(provider, &wanted, "templates").followed_by(suggestion(provider, want, flavor)),
    )
}

/// The platform's templates that claim such a version, each as the line to add.
fn suggestion(provider: &InfrastructureProvider, want: Want, flavor: Option<&str>) -> Text {
    let listed = provider.status.as_ref().map_or(&[][..], |it| &it.inventory);
    let is_mapped = |it: &Template| {
        provider
            .spec
            .templates
            .iter()
            .any(|entry| it.answers_to(&entry.template))
    };
    let claims = listed.iter().filter_map(|it| Some((find::claim(it)?, it)));
    let mut claims: Vec<_> = claims
        .filter(|(version, it)| want.accepts(version) && !is_mapped(it))
        .collect();
    claims.sort_by_key(|(version, _)| Reverse(version.clone()));
    let line = |(version, template): &(Version, &Template)| {
        let name = json!(find::reference(template, listed));
        let flavor = flavor
            .map(|it| format!(", flavor: {}", json!(it)))
            .unwrap_or_default();
        format!("`- {{kubeVersion: {version}, template: {name}{flavor}}}`").to_text()
    };
    let lines: Vec<_> = claims.iter().take(SUGGESTIONS).map(line).collect();
    match lines.is_empty() {
        true => Text::default(),
        false => text!(
            " On the platform, this claims the version: {lines}",
            lines = Text::join(lines, text!(" or "))
        ),
    }
}

fn ask_for(provider: &InfrastructureProvider, wanted: &Text, list: &str) -> Text {
    let whom = provider
        .spec
        .contact
        .as_deref()
        .map_or(text!("the platform administrator"), |it| it.to_text());
    let home = provider
        .namespace()
        .map(|namespace| text!(" in namespace {namespace}", namespace))
        .unwrap_or_default();
    let name = provider.name_any();
    text!(
        "Ask {whom} to add an entry for {wanted} to spec.{list} of InfrastructureProvider {name}{home}.",
        whom,
        wanted,
        list,
        name,
        home
    )
}

impl<'a> Choice<'a> {
    pub fn name(&self) -> &'a str {
        &self.entry.template
    }

    pub fn version(&self) -> &'a Version {
        &self.entry.kube_version
    }

    pub fn found(&self) -> Option<&'a Template> {
        self.status?.found.as_ref()
    }

    /// The tie, and the state if that is not Usable.
    pub fn findings(&self) -> Vec<Finding> {
        self.tie()
            .into_iter()
            .chain(self.status.and_then(state_finding))
            .collect()
    }

    pub fn tie(&self) -> Option<Finding> {
        let (version, winner, losers) = (self.version(), self.name(), self.losers.join(", "));
        let message = text!(
            "{version} has several templates: {winner} is chosen over {losers}",
            version,
            winner,
            losers
        );
        (!self.losers.is_empty()).then(|| {
            Code::TemplateTie.warning(
                version,
                message,
                text!("Keep one entry per version and flavor."),
            )
        })
    }
}

pub fn state_finding(status: &EntryStatus) -> Option<Finding> {
    let EntryStatus {
        template,
        kube_version,
        ..
    } = status;
    let message = status.message_text();
    let message = text!(
        "template {template} for {kube_version}: {message}",
        template,
        kube_version,
        message
    );
    Some(match status.state {
        // The checks judge a failure, by where it was and when.
        EntryState::Usable | EntryState::Suspect | EntryState::Failed => return None,
        EntryState::Missing => Code::TemplateMissing.blocker(
            template,
            message,
            text!("Upload the template, or correct the entry."),
        ),
        EntryState::Ambiguous => Code::TemplateAmbiguous.blocker(
            template,
            message,
            text!("Name one of them by its path or id, or rename the others."),
        ),
        EntryState::WrongVersion => Code::TemplateWrongVersion.blocker(
            template,
            message,
            text!("Map an image of that version."),
        ),
        EntryState::Unverified => Code::TemplateUnverified.info(
            template,
            message,
            text!("None is needed: each new node's kubelet is checked."),
        ),
    })
}
