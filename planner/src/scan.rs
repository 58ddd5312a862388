//! What in a manifest would break on a version.

mod ingress;

use refit_crds::{finding::Finding, manifests::Manifest, version::Minor, wording::text};
use serde::Serialize;

use self::ingress::Keyed;
use crate::{findings::Code, rules};

/// A finding, and where its cause is written.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Placed {
    #[serde(flatten)]
    pub finding: Finding,
    #[serde(flatten)]
    pub place: Option<Place>,
    /// The `apiVersion` to use instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replacement: Option<&'static str>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Place {
    pub file: String,
    pub line: u64,
    /// The chart's file from which Helm rendered it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
}

impl From<Finding> for Placed {
    fn from(finding: Finding) -> Self {
        Self {
            finding,
            place: None,
            replacement: None,
        }
    }
}

/// `line_of` gives the line of `apiVersion` or of an annotation.
pub fn check(manifest: &Manifest, target: Minor, line_of: impl Fn(&str) -> u64) -> Vec<Placed> {
    let (api_version, kind) = (manifest.text("/apiVersion"), manifest.text("/kind"));
    let parts = [kind, manifest.namespace(), manifest.name()]
        .into_iter()
        .filter(|part| !part.is_empty());
    let subject = parts.collect::<Vec<_>>().join("/");
    let place = |(key, finding): Keyed| Placed {
        place: Some(Place {
            file: manifest.source.clone(),
            line: line_of(key),
            template: None,
        }),
        ..finding.into()
    };
    let removed = rules::removal(api_version, kind).map(|removal| {
        let (minor, advice) = (removal.minor, removal.advice(target));
        let finding = match minor <= target {
            true => Code::RemovedApi.blocker(
                &subject,
                text!(
                    "{minor} removes {kind} from {api_version}",
                    minor,
                    kind,
                    api_version
                ),
                advice,
            ),
            false => Code::DeprecatedApi.info(
                &subject,
                text!(
                    "{minor} will remove {kind} from {api_version}",
                    minor,
                    kind,
                    api_version
                ),
                advice,
            ),
        };
        Placed {
            replacement: removal.replacement(target),
            ..place(("apiVersion", finding))
        }
    });
    removed
        .into_iter()
        .chain(ingress::check(manifest, &subject).into_iter().map(place))
        .collect()
}

/// The gravest first. What concerns the whole repository is said once.
pub fn tidy(mut findings: Vec<Placed>, target: Minor) -> Vec<Placed> {
    let mut said = false;
    findings.retain(|placed| {
        placed.finding.code != Code::IngressNginxRetired.name()
            || !std::mem::replace(&mut said, true)
    });
    findings.extend(rules::unknown_minor(target).map(Placed::from));
    findings.sort_by_key(|placed| placed.finding.severity);
    findings
}
