//! Kubernetes versions, and the targets that a user can state.

use std::{borrow::Cow, cmp::Ordering, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const NUMBER: &str = "(0|[1-9][0-9]{0,3})";
const SUFFIXES: &str = r"(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?";

#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct ParseError {
    text: String,
    expected: &'static str,
}

/// The suffixes by which RKE2 and k3s number their releases of one Kubernetes version.
const DISTRIBUTIONS: [&str; 2] = ["rke2r", "k3s"];

/// A full version. `+rke2rN` and `+k3sN` are part of it. Any other suffix after `+` is kept for display alone.
#[derive(Clone, Debug)]
pub struct Version(semver::Version);

/// A release line, such as 1.35.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Minor {
    pub major: u64,
    pub minor: u64,
}

/// What a cluster should run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Minor(Minor),
    Exact(Version),
    Automatic,
}

impl Version {
    pub fn minor(&self) -> Minor {
        Minor {
            major: self.0.major,
            minor: self.0.minor,
        }
    }

    pub fn is_prerelease(&self) -> bool {
        !self.0.pre.is_empty()
    }

    /// What follows the plus sign.
    pub fn suffix(&self) -> &str {
        self.0.build.as_str()
    }

    fn distribution_release(&self) -> Option<(&'static str, u64)> {
        DISTRIBUTIONS
            .into_iter()
            .find_map(|name| Some((name, self.suffix().strip_prefix(name)?.parse().ok()?)))
    }

    /// The suffix of RKE2 or k3s, without its number.
    pub fn distribution(&self) -> Option<&'static str> {
        self.distribution_release().map(|(name, _)| name)
    }

    /// The first release of this Kubernetes version by the distribution of `other`.
    pub fn as_released_like(&self, other: &Self) -> Self {
        let suffix = other.distribution().map(|name| format!("{name}1"));
        let build = suffix
            .and_then(|text| text.parse().ok())
            .unwrap_or_default();
        Self(semver::Version {
            build,
            ..self.0.clone()
        })
    }

    /// The order of the Kubernetes versions, whoever has released them.
    pub fn cmp_upstream(&self, other: &Self) -> Ordering {
        self.0.cmp_precedence(&other.0)
    }

    /// Whether a kubelet or image that reports `reported` is this version. A vendor's suffix, as in
    /// `v1.34.3-eks-1`, makes no difference; upstream's alpha, beta and rc do, and so does another release
    /// of RKE2 or k3s.
    pub fn is_reported_as(&self, reported: &str) -> bool {
        let Ok(Self(mut reported)) = reported.trim().parse() else {
            return false;
        };
        let upstream = ["alpha", "beta", "rc"]
            .iter()
            .any(|stage| reported.pre.starts_with(stage));
        if !upstream && !self.is_prerelease() {
            reported.pre = semver::Prerelease::EMPTY;
        }
        let reported = Self(reported);
        match self.distribution().and(reported.distribution()) {
            Some(_) => *self == reported,
            None => self.cmp_upstream(&reported).is_eq(),
        }
    }
}

impl Target {
    /// `Automatic` has none of its own.
    pub fn minor(&self) -> Option<Minor> {
        match self {
            Self::Minor(minor) => Some(*minor),
            Self::Exact(version) => Some(version.minor()),
            Self::Automatic => None,
        }
    }

    /// Whether this is the version, or its minor.
    pub fn names(&self, version: &Version) -> bool {
        match self {
            Self::Minor(minor) => *minor == version.minor(),
            Self::Exact(exact) => exact == version,
            Self::Automatic => false,
        }
    }
}

impl Minor {
    pub fn previous(self) -> Self {
        Self {
            minor: self.minor.saturating_sub(1),
            ..self
        }
    }

    pub fn next(self) -> Self {
        Self {
            minor: self.minor.saturating_add(1),
            ..self
        }
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_release = || {
            self.distribution_release()
                .cmp(&other.distribution_release())
        };
        self.cmp_upstream(other).then_with(by_release)
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}

impl FromStr for Version {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        semver::Version::parse(text.strip_prefix('v').unwrap_or(text))
            .ok()
            // The CRDs' limit, which also bounds the length of a path.
            .filter(|version| version.minor <= 9999)
            .map(Self)
            .ok_or_else(|| ParseError {
                text: text.into(),
                expected: "a full version such as v1.35.1",
            })
    }
}

impl FromStr for Minor {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text.parse() {
            Ok(Target::Minor(minor)) => Ok(minor),
            _ => Err(ParseError {
                text: text.into(),
                expected: "a minor such as 1.35",
            }),
        }
    }
}

impl FromStr for Target {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if text == "Automatic" {
            return Ok(Self::Automatic);
        }
        text.parse()
            .map(Self::Exact)
            .or_else(|_| {
                format!("{text}.0")
                    .parse()
                    .map(|first: Version| Self::Minor(first.minor()))
            })
            .map_err(|_| ParseError {
                text: text.into(),
                expected: "a minor such as 1.35, a version such as v1.35.1, or Automatic",
            })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

impl fmt::Display for Minor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Minor(minor) => minor.fmt(f),
            Self::Exact(version) => version.fmt(f),
            Self::Automatic => f.write_str("Automatic"),
        }
    }
}

/// YAML reads an unquoted 1.30 as the number 1.3, so numbers are refused rather than printed back.
fn from_text<'de, D: Deserializer<'de>, T: FromStr<Err = ParseError>>(
    input: D,
) -> Result<T, D::Error> {
    match serde_json::Value::deserialize(input)? {
        serde_json::Value::String(text) => text.parse().map_err(de::Error::custom),
        serde_json::Value::Number(_) => Err(de::Error::custom(
            "a version must be text, not a number: put it in quotes, as in \"1.30\"",
        )),
        _ => Err(de::Error::custom(
            "a version must be text, such as \"v1.35.1\"",
        )),
    }
}

macro_rules! stored_as_text {
    ($name:ident, $pattern:literal) => {
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
                output.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                from_text(input)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                let pattern = $pattern.replace("{n}", NUMBER).replace("{suffixes}", SUFFIXES);
                json_schema!({"type": "string", "maxLength": 128, "pattern": pattern})
            }
        }
    };
}

stored_as_text!(Version, r"^v?{n}\.{n}\.{n}{suffixes}$");
stored_as_text!(Minor, r"^v?{n}\.{n}$");
stored_as_text!(Target, r"^(Automatic|v?{n}\.{n}(\.{n}{suffixes})?)$");

#[cfg(test)]
mod tests {
    use super::*;

    fn version(text: &str) -> Version {
        text.parse().unwrap()
    }

    #[test]
    fn versions_compare_by_number_and_ignore_the_prefix_and_build() {
        assert_eq!(version("1.34.3+corp.1"), version("v1.34.3"));
        assert!(version("v1.34.10") > version("v1.34.9"));
        assert!(version("v1.35.0-rc.1") < version("v1.35.0"));
        assert_eq!(version("1.34.3+corp.1").to_string(), "v1.34.3+corp.1");
    }

    #[test]
    fn a_vendor_suffix_matches_and_a_release_candidate_does_not() {
        let wanted = version("v1.35.0");
        assert!(wanted.is_reported_as("v1.35.0-eks-4f2a"));
        assert!(wanted.is_reported_as("1.35.0+k3s1"));
        for other in ["v1.35.0-rc.1", "v1.35.1", "v1.34.0", "", "latest"] {
            assert!(!wanted.is_reported_as(other), "{other}");
        }
    }

    #[test]
    fn releases_of_rke2_and_k3s_are_ordered_and_matched() {
        let ordered = [
            "v1.33.4",
            "v1.33.4+rke2r2",
            "v1.33.4+rke2r10",
            "v1.33.5+rke2r1",
        ];
        assert!(ordered.map(version).is_sorted_by(|a, b| a < b));
        let second = version("v1.33.4+k3s2");
        assert!(second.is_reported_as("v1.33.4+k3s2") && second.is_reported_as("v1.33.4"));
        assert!(!second.is_reported_as("v1.33.4+k3s1"));
        assert_eq!(
            version("v1.34.3").as_released_like(&second).to_string(),
            "v1.34.3+k3s1"
        );
    }

    #[test]
    fn targets_are_minors_versions_or_automatic() {
        for (text, shown) in [
            ("v1.30", "1.30"),
            ("1.35.1", "v1.35.1"),
            ("Automatic", "Automatic"),
        ] {
            assert_eq!(text.parse::<Target>().unwrap().to_string(), shown);
        }
        for text in [
            "1",
            "1.",
            "1.x",
            "1.035",
            "latest",
            "",
            "1.35-rc",
            "1.99999999",
        ] {
            assert!(text.parse::<Target>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_number_is_never_read_as_a_version() {
        let error = serde_json::from_str::<Target>("1.30").unwrap_err();
        assert!(error.to_string().contains("put it in quotes"));
    }
}
