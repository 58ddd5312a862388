//! What each minor of Kubernetes takes away, read from `rules/releases.yaml`.

pub mod add_ons;
pub mod kube_version;
pub mod minors;

use std::{collections::BTreeMap, ops::RangeInclusive, sync::LazyLock};

use refit_crds::{
    finding::Finding,
    version::{Minor, Target},
    wording::{Text, ToText, text},
};
use serde::{Deserialize, Deserializer, de};
use strum::Display;

use crate::findings::Code;

static RELEASES: LazyLock<Vec<Release>> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("rules/releases.yaml")).expect("a test reads the rules")
});

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Release {
    #[serde(deserialize_with = "minor")]
    pub minor: Minor,
    #[serde(default)]
    pub removed_apis: Vec<Api>,
    #[serde(default)]
    pub removed_flags: BTreeMap<Component, Vec<String>>,
    /// Flags that stay, with the only values that they still take.
    #[serde(default)]
    pub narrowed_flags: BTreeMap<Component, BTreeMap<String, Vec<String>>>,
    #[serde(default)]
    pub removed_admission_plugins: Vec<String>,
    /// What a component no longer reads in its configuration file.
    #[serde(default)]
    pub removed_configs: Vec<ConfigRemoval>,
    /// kubeadm has gates of its own. The other components share theirs.
    #[serde(default)]
    pub removed_kubeadm_gates: Vec<String>,
    #[serde(default)]
    pub removed_gates: Vec<String>,
    #[serde(default)]
    pub gates_locked_on: Vec<String>,
    #[serde(default)]
    pub gates_locked_off: Vec<String>,
    /// Gates that the minor before does not know.
    #[serde(default)]
    pub new_gates: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Api {
    pub api_version: String,
    pub kinds: Vec<String>,
    pub successor: Option<String>,
    /// What else a move has to change.
    pub note: Option<String>,
    /// No object of these kinds lasts.
    #[serde(default)]
    pub transient: bool,
}

/// It applies to a document of that kind which has one of the values, or one of the keys, anywhere.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConfigRemoval {
    pub kind: String,
    #[serde(default)]
    pub values: Vec<String>,
    #[serde(default)]
    pub keys: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Component {
    Kubelet,
    KubeApiserver,
    KubeControllerManager,
    KubeScheduler,
    Kubeadm,
}

fn minor<'de, D: Deserializer<'de>>(input: D) -> Result<Minor, D::Error> {
    match Target::deserialize(input)? {
        Target::Minor(minor) => Ok(minor),
        other => Err(de::Error::custom(format!("{other} is not a minor"))),
    }
}

/// Oldest first.
pub fn releases() -> &'static [Release] {
    &RELEASES
}

pub fn known_minors() -> RangeInclusive<Minor> {
    RELEASES[0].minor..=RELEASES[RELEASES.len() - 1].minor
}

pub fn unknown_minor(minor: Minor) -> Option<Finding> {
    let known = known_minors();
    let message = text!(
        "this Refit knows what {start} to {end} remove, and not what {minor} does",
        start = known.start(),
        end = known.end(),
        minor
    );
    let remedy = text!(
        "Read the release notes of {minor}, or use a newer Refit.",
        minor
    );
    (!known.contains(&minor)).then(|| Code::UnknownMinor.warning(minor, message, remedy))
}

/// The end of one version of one kind.
#[derive(Clone, Copy, Debug)]
pub struct Removal {
    pub minor: Minor,
    pub kind: &'static str,
    pub api: &'static Api,
}

pub fn removals() -> impl Iterator<Item = Removal> {
    releases().iter().flat_map(|release| {
        let of_api = move |api: &'static Api| {
            api.kinds.iter().map(move |kind| Removal {
                minor: release.minor,
                kind,
                api,
            })
        };
        release.removed_apis.iter().flat_map(of_api)
    })
}

pub fn removal(api_version: &str, kind: &str) -> Option<Removal> {
    removals().find(|removal| removal.api.api_version == api_version && removal.kind == kind)
}

impl Removal {
    /// This removal, then those of its successors.
    pub fn chain(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |step| {
            removal(step.api.successor.as_ref()?, step.kind)
        })
    }

    fn passed(self, target: Minor) -> impl Iterator<Item = Self> {
        self.chain()
            .take_while(move |step| step.minor <= target.max(self.minor))
    }

    /// The first successor that `target` serves.
    pub fn replacement(self, target: Minor) -> Option<&'static str> {
        self.passed(target).last()?.api.successor.as_deref()
    }

    /// What to do with an object of this version, as a sentence.
    pub fn advice(self, target: Minor) -> Text {
        let notes = self
            .passed(target)
            .flat_map(|step| &step.api.note)
            .map(|note| "; ".to_text().followed_by(Text::quote(note)));
        let notes = Text::join(notes, "");
        match self.replacement(target) {
            Some(version) => text!("Use {version}{notes}.", version, notes),
            None => text!(
                "Delete it: {kind} has no successor{notes}.",
                kind = self.kind,
                notes
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn one(minor: u64) -> Minor {
        Minor { major: 1, minor }
    }

    #[test]
    fn every_minor_from_16_to_37_is_known_and_the_next_is_not() {
        let minors: Vec<_> = releases().iter().map(|release| release.minor).collect();
        assert_eq!(minors, (16..=37).map(one).collect::<Vec<_>>());
        assert!(unknown_minor(one(37)).is_none());
        assert!(
            unknown_minor(one(38))
                .is_some_and(|finding| !finding.blocks() && finding.subject == "1.38")
        );
    }

    #[test]
    fn a_gate_is_new_then_locked_then_removed_and_each_once() {
        let mut stages = BTreeMap::<&str, u8>::new();
        for release in releases() {
            let lists = [
                &release.new_gates,
                &release.gates_locked_on,
                &release.gates_locked_off,
                &release.removed_gates,
            ];
            for (stage, gates) in [1, 2, 2, 3].into_iter().zip(lists) {
                for gate in gates {
                    assert!(
                        stages.insert(gate, stage) < Some(stage),
                        "{gate} in {}",
                        release.minor
                    );
                }
            }
        }
        let apis: BTreeSet<_> = removals()
            .map(|removal| (&removal.api.api_version, removal.kind))
            .collect();
        assert_eq!(apis.len(), removals().count());
    }

    #[test]
    fn the_replacement_is_one_that_the_target_serves() {
        let flow = removal("flowcontrol.apiserver.k8s.io/v1beta1", "FlowSchema").unwrap();
        let versions = [25, 26, 29, 32].map(|minor| {
            flow.replacement(one(minor))
                .unwrap()
                .split_once('/')
                .unwrap()
                .1
        });
        assert_eq!(versions, ["v1beta2", "v1beta2", "v1beta3", "v1"]);
        let policy = removal("extensions/v1beta1", "PodSecurityPolicy").unwrap();
        assert_eq!(policy.advice(one(24)).as_str(), "Use policy/v1beta1.");
        assert!(
            policy
                .advice(one(25))
                .starts_with("Delete it: PodSecurityPolicy has no successor; Pod Security")
        );
    }

    #[test]
    fn kinds_of_one_version_end_in_their_own_minors() {
        let ends = [
            "StorageClass",
            "CSIStorageCapacity",
            "VolumeAttributesClass",
        ]
        .map(|kind| removal("storage.k8s.io/v1beta1", kind).unwrap().minor.minor);
        assert_eq!(ends, [22, 27, 37]);
        assert!(removal("coordination.k8s.io/v1beta1", "LeaseCandidate").is_none());
    }
}
