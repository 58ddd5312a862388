//! Who still uses an API version that the path removes.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use kube::api::{ApiResource, GroupVersionKind};
use refit_crds::{
    finding::Finding,
    version::{Minor, Version},
    wording::{ToText, text},
};
use serde_json::Value;

use super::common::{Reading, clipped, text};
use crate::{
    cluster::Snapshot,
    findings::{Code, as_warning},
    rules::{self, Removal},
};

const METRIC: &str = "apiserver_requested_deprecated_apis{";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Field managers of Kubernetes' own, which move to the new version with the upgrade.
const OWN_MANAGERS: [&str; 5] = [
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubelet",
    "api-priority-and-fairness-config-",
];
/// A beta version is deprecated this many minors before it goes.
const NOTICE: u64 = 3;

/// The API server's minors before and after the path.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub from: Minor,
    pub to: Minor,
}

/// A kind whose objects are to be looked at.
#[derive(Debug, Default)]
pub struct Listing {
    /// The versions through which it can be read without that counting as a use, best first.
    pub through: Vec<&'static str>,
    pub removed: Vec<&'static str>,
}

impl Span {
    fn crosses(self, minor: Minor) -> bool {
        self.from < minor && minor <= self.to
    }

    /// Past the known minors, the API server's own word is all that there is.
    pub fn may_remove_apis(self) -> bool {
        rules::removals().any(|removal| self.crosses(removal.minor))
            || (self.from < self.to && self.to > *rules::known_minors().end())
    }

    /// By kind.
    pub fn listings(self) -> BTreeMap<&'static str, Listing> {
        let mut listings = BTreeMap::<_, Listing>::new();
        for removal in rules::removals()
            .filter(|removal| self.crosses(removal.minor) && !removal.api.transient)
        {
            let listing = listings.entry(removal.kind).or_default();
            listing.removed.push(&removal.api.api_version);
            let is_quiet = |version: &&str| match rules::removal(version, removal.kind) {
                Some(end) => end.minor.minor > self.from.minor + NOTICE,
                None => !version.contains("alpha") && !version.contains("beta"),
            };
            for version in removal
                .chain()
                .filter_map(|step| step.api.successor.as_deref())
                .filter(is_quiet)
            {
                if !listing.through.contains(&version) {
                    listing.through.insert(0, version);
                }
            }
        }
        listings
    }
}

pub fn resource(api_version: &str, kind: &str) -> ApiResource {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

/// A deprecated resource that an API server has been asked for since it started.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    group: String,
    version: String,
    resource: String,
    removed: Minor,
}

impl Request {
    /// Reads a line of an API server's `/metrics`.
    pub fn parse(line: &str) -> Option<Self> {
        let (labels, value) = line.strip_prefix(METRIC)?.split_once('}')?;
        let label = |name: &str| {
            let mut pairs = labels.split(',').filter_map(|pair| pair.split_once('='));
            pairs
                .find(|(key, _)| *key == name)
                .map(|(_, value)| clipped(value.trim_matches('"')))
        };
        let removed = format!("{}.0", label("removed_release")?)
            .parse::<Version>()
            .ok()?
            .minor();
        let request = Self {
            group: label("group")?,
            version: label("version")?,
            resource: label("resource")?,
            removed,
        };
        (value.trim() != "0").then_some(request)
    }

    fn finding(&self, span: Span) -> Option<Finding> {
        let Self {
            group,
            version,
            resource: plural,
            removed,
        } = self;
        let api_version = format!("{group}/{version}");
        let rule = rules::removals().find(|rule| {
            rule.api.api_version == api_version
                && resource(&api_version, rule.kind).plural == *plural
        });
        let minor = rule.map_or(*removed, |rule| rule.minor);
        let replacement = rule
            .and_then(|rule| rule.replacement(span.to))
            .map_or(text!("something else"), |it| it.to_text());
        let message = text!(
            "a client has asked the API server for {plural} in {api_version}, which {minor} removes",
            plural,
            api_version,
            minor
        );
        let remedy = text!(
            "Find the client by k8s.io/removed-release in the audit log, and move it to {replacement}. \
             The mark stays until the API server restarts, so then accept this finding in spec.acceptedFindings.",
            replacement
        );
        span.crosses(minor).then(|| {
            Code::RemovedApi.blocker(format!("{plural}.{version}.{group}"), message, remedy)
        })
    }
}

/// An object that something writes in a version that is removed at some point.
#[derive(Clone, Debug)]
pub struct Use {
    removal: Removal,
    /// `namespace/name`, or the name.
    object: String,
    writer: Writer,
}

#[derive(Clone, Debug)]
pub enum Writer {
    /// A field manager, and when it last wrote.
    Manager(String, Option<jiff::Timestamp>),
    KubectlApply,
    /// The release's `namespace/name`.
    Helm(String),
    File(String),
}

impl Use {
    pub fn of_manifest(manifest: &Value, writer: Writer) -> Option<Self> {
        let removal = rules::removal(text(manifest, "/apiVersion"), text(manifest, "/kind"))?;
        let object = key(
            text(manifest, "/metadata/namespace"),
            text(manifest, "/metadata/name"),
        );
        Some(Self {
            removal,
            object,
            writer,
        })
    }

    /// What the metadata of a stored object tells of its writers.
    pub fn of_stored(kind: &str, metadata: &ObjectMeta) -> Vec<Self> {
        let object = key(
            metadata.namespace.as_deref().unwrap_or_default(),
            metadata.name.as_deref().unwrap_or_default(),
        );
        let found = |version: &str, writer| {
            Some(Self {
                removal: rules::removal(version, kind)?,
                object: object.clone(),
                writer,
            })
        };
        let applied = metadata
            .annotations
            .as_ref()
            .and_then(|annotations| annotations.get(LAST_APPLIED));
        let applied = applied.and_then(|json| serde_json::from_str::<Value>(json).ok());
        let entries = metadata.managed_fields.as_deref().unwrap_or_default();
        let time = |entry: &ManagedFieldsEntry| entry.time.as_ref().map(|time| time.0);
        let ends = |entry: &ManagedFieldsEntry| {
            rules::removal(entry.api_version.as_deref().unwrap_or_default(), kind)
                .map(|removal| removal.minor)
        };
        let managers = entries.iter().filter_map(|entry| {
            let manager = entry.manager.as_deref().unwrap_or_default();
            // An update leaves its entry behind when the same manager moves on to another version.
            let has_moved = entries.iter().any(|later| {
                let outlasts = ends(later).is_none_or(|end| Some(end) > ends(entry));
                later.manager == entry.manager && time(later) >= time(entry) && outlasts
            });
            let is_own = OWN_MANAGERS
                .iter()
                .any(|own| manager == *own || own.ends_with('-') && manager.starts_with(own));
            let annotation_decides = applied.is_some() && manager == "kubectl-client-side-apply";
            found(
                entry.api_version.as_ref()?,
                Writer::Manager(manager.into(), time(entry)),
            )
            .filter(|_| !has_moved && !is_own && !annotation_decides)
        });
        let by_kubectl = applied
            .as_ref()
            .and_then(|applied| found(text(applied, "/apiVersion"), Writer::KubectlApply));
        by_kubectl.into_iter().chain(managers).collect()
    }

    fn finding(&self, span: Span) -> Option<Finding> {
        let Self {
            removal,
            object,
            writer,
        } = self;
        let (Removal { minor, kind, api }, advice) = (*removal, removal.advice(span.to));
        let (who, remedy) = match writer {
            Writer::Manager(manager, time) => (
                match time {
                    Some(time) => text!("{manager} wrote, at {time},", manager, time),
                    None => text!("{manager} wrote", manager),
                },
                text!(
                    "Update {manager}. {advice} If it no longer writes that version, accept this finding in spec.acceptedFindings.",
                    manager,
                    advice
                ),
            ),
            Writer::KubectlApply => (
                text!("kubectl apply last applied"),
                text!("Correct the manifest and apply it again. {advice}", advice),
            ),
            Writer::Helm(release) => (
                text!("Helm release {release} holds", release),
                text!(
                    "Upgrade the release first: Helm cannot once the version is gone. {advice}",
                    advice
                ),
            ),
            Writer::File(file) => (text!("{file} defines", file), advice),
        };
        let subject = match writer {
            Writer::Helm(release) => format!("helm/{release}"),
            _ => format!("{kind}/{object}"),
        };
        let api_version = &api.api_version;
        let message = match span.crosses(minor) {
            true => text!(
                "{who} {kind} {object} as {api_version}, which {minor} removes",
                who,
                kind,
                object,
                api_version,
                minor
            ),
            false => text!(
                "{who} {kind} {object} as {api_version}, which {minor} has removed",
                who,
                kind,
                object,
                api_version,
                minor
            ),
        };
        let finding = Code::RemovedApi.blocker(subject, message, remedy);
        match writer {
            _ if span.crosses(minor) => Some(finding),
            // These are broken already, and the upgrade makes them no worse. Other marks of that age are stale.
            Writer::Helm(_) | Writer::File(_) if minor <= span.from => Some(as_warning(finding)),
            _ => None,
        }
    }
}

fn key(namespace: &str, name: &str) -> String {
    clipped(format!("{namespace}/{name}").trim_start_matches('/'))
}

pub(super) fn check<'a>(
    snapshot: &Snapshot,
    requests: &Reading<Request>,
    uses: impl Iterator<Item = &'a Use>,
    span: Span,
) -> Vec<Finding> {
    let asked = requests.found.iter();
    let mut findings: Vec<_> = asked.filter_map(|request| request.finding(span)).collect();
    findings.extend(uses.filter_map(|used| used.finding(span)));
    let servers = snapshot.control_plane.replicas;
    if servers > 1 && span.may_remove_apis() && requests.coverage().is_some_and(<[_]>::is_empty) {
        let message = text!(
            "requests to removed APIs were read from one of the {servers} API servers",
            servers
        );
        let remedy = text!(
            "Look for apiserver_requested_deprecated_apis in your monitoring, which covers them all."
        );
        findings.push(Code::NotChecked.info("api-servers", message, remedy));
    }
    findings
}
