//! The keys of an EncryptionConfiguration, and the stages that lead from one configuration to another.
//!
//! For each resource the API server has a list of providers. It writes with the first and reads with any. `identity`,
//! which stands for no encryption, counts as a key like the others here.

use std::collections::{BTreeMap, BTreeSet};

use refit_crds::node::{Fingerprints, Stage};
use serde_json::{Value, json};

use crate::digest::short_digest;

const IDENTITY: &str = "identity";
const KIND: &str = "EncryptionConfiguration";

/// By resource or wildcard, its providers, each with one key. It has no `Debug`, since it holds the keys.
#[derive(Clone, Default, PartialEq)]
pub struct Keyring(BTreeMap<String, Vec<Value>>);

fn entries(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A provider's kind, and its settings.
fn parts(provider: &Value) -> Option<(&String, &Value)> {
    provider.as_object()?.iter().next()
}

/// What stored values say of the key that wrote them.
fn label(provider: &Value) -> Option<(&String, &Value)> {
    let (kind, settings) = parts(provider)?;
    let key = settings["keys"].get(0).unwrap_or(settings);
    Some((kind, &key["name"]))
}

/// A KMS plugin stays the same key when its address or its timeout changes.
fn fingerprint(provider: &Value) -> String {
    match parts(provider) {
        Some((kind, _)) if kind == IDENTITY => IDENTITY.into(),
        Some((kind, plugin)) if kind == "kms" => {
            let version = plugin["apiVersion"].as_str().unwrap_or("v1");
            short_digest(&json!([kind, version, plugin["name"]]))
        }
        _ => short_digest(provider),
    }
}

fn one_per_key(provider: &Value) -> Vec<Value> {
    match parts(provider) {
        Some((kind, settings)) if settings["keys"].is_array() => entries(&settings["keys"])
            .map(|key| json!({kind: {"keys": [key]}}))
            .collect(),
        _ => vec![provider.clone()],
    }
}

/// The resource's own rule, or else its group's, or else the one for all.
fn rule<'a, K>(rules: &'a BTreeMap<String, Vec<K>>, resource: &str) -> Option<&'a Vec<K>> {
    let group = resource.split_once('.').map_or("", |(_, group)| group);
    let names = [resource, &format!("*.{group}"), "*.*"];
    let found = names.into_iter().find_map(|name| rules.get(name));
    found.filter(|keys| !keys.is_empty())
}

fn resources<'a, K>(
    one: &'a BTreeMap<String, K>,
    other: &'a BTreeMap<String, K>,
) -> BTreeSet<&'a String> {
    one.keys().chain(other.keys()).collect()
}

impl Keyring {
    /// None if the text is no EncryptionConfiguration.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let config: Value = serde_json::from_slice(text)
            .ok()
            .or_else(|| serde_saphyr::from_slice(text).ok())?;
        (config["kind"] == KIND).then_some(())?;
        let mut rules = BTreeMap::<String, Vec<Value>>::new();
        for rule in entries(&config["resources"]) {
            for resource in entries(&rule["resources"]) {
                let providers = entries(&rule["providers"]).flat_map(one_per_key);
                let known = rules.entry(resource.as_str()?.into()).or_default();
                known.extend(providers);
            }
        }
        Some(Self(rules))
    }

    fn providers(&self, resource: &str) -> Vec<Value> {
        rule(&self.0, resource).map_or_else(|| vec![json!({IDENTITY: {}})], Clone::clone)
    }

    pub fn fingerprints(&self) -> Fingerprints {
        let each = |providers: &Vec<Value>| providers.iter().map(fingerprint).collect();
        let rules = self.0.iter();
        rules
            .map(|(name, keys)| (name.clone(), each(keys)))
            .collect()
    }

    /// Whether a server does the same with either.
    pub fn acts_as(&self, other: &Self) -> bool {
        let mut all = resources(&self.0, &other.0).into_iter();
        all.all(|resource| self.providers(resource) == other.providers(resource))
    }

    /// The name of a key that has another secret in `other`. A server would take the one for the other.
    pub fn reused_name(&self, other: &Self) -> Option<String> {
        resources(&self.0, &other.0)
            .into_iter()
            .find_map(|resource| {
                let theirs = other.providers(resource);
                self.providers(resource).iter().find_map(|own| {
                    let is_namesake = |it: &&Value| label(it) == label(own);
                    let namesake = theirs.iter().find(is_namesake)?;
                    let is_local = label(own)?.0 != "kms";
                    let name = label(own)?.1.as_str()?;
                    (is_local && namesake != own).then(|| name.to_owned())
                })
            })
    }

    /// What a server that has this configuration gets at a stage on the way to `wanted`.
    pub fn toward(&self, wanted: &Self, stage: Stage) -> Self {
        let (leading, following) = match stage {
            Stage::Read => (self, wanted),
            Stage::Write => (wanted, self),
            Stage::Retire => return wanted.clone(),
        };
        let joined = |resource: &String| {
            let mut providers = leading.providers(resource);
            let known: Vec<_> = providers.iter().map(fingerprint).collect();
            let others = following.providers(resource).into_iter();
            providers.extend(others.filter(|it| !known.contains(&fingerprint(it))));
            (resource.clone(), providers)
        };
        Self(
            resources(&self.0, &wanted.0)
                .into_iter()
                .map(joined)
                .collect(),
        )
    }

    /// As an EncryptionConfiguration.
    pub fn render(&self) -> String {
        // The API server refuses a name after a wildcard that covers it, and the two in one rule.
        let breadth = |name: &str| (name.starts_with('*'), name == "*.*");
        let mut rules = BTreeMap::<_, (Vec<&String>, &Vec<Value>)>::new();
        for (name, providers) in &self.0 {
            // It also refuses one KMS plugin in two rules, so resources share a rule where they can.
            let place = (breadth(name), json!(providers).to_string());
            let (names, _) = rules.entry(place).or_insert((Vec::new(), providers));
            names.push(name);
        }
        let rules: Vec<_> = rules
            .into_values()
            .map(|(names, providers)| json!({"resources": names, "providers": providers}))
            .collect();
        let config =
            json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": KIND, "resources": rules});
        format!("{config:#}\n")
    }
}

/// The keys for the resource, and the one of them that writes.
fn keys<'a>(server: &'a Fingerprints, resource: &str) -> (Vec<&'a str>, &'a str) {
    match rule(server, resource) {
        Some(keys) => (keys.iter().map(String::as_str).collect(), &keys[0]),
        None => (vec![IDENTITY], IDENTITY),
    }
}

/// Whether `reader` can read all that `writer` writes.
pub fn can_read(reader: &Fingerprints, writer: &Fingerprints) -> bool {
    let mut all = resources(reader, writer).into_iter();
    all.all(|resource| keys(reader, resource).0.contains(&keys(writer, resource).1))
}

pub fn write_alike(one: &Fingerprints, other: &Fingerprints) -> bool {
    let mut all = resources(one, other).into_iter();
    all.all(|resource| keys(one, resource).1 == keys(other, resource).1)
}

/// The resources and wildcards for which `old` has a key that `new` lacks.
pub fn losing_a_key<'a>(old: &'a Fingerprints, new: &'a Fingerprints) -> Vec<&'a String> {
    let loses = |resource: &&String| {
        let kept = keys(new, resource).0;
        keys(old, resource).0.iter().any(|key| !kept.contains(key))
    };
    resources(old, new).into_iter().filter(loses).collect()
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// A configuration with these rules. A key named `-` is `identity`.
    pub fn configuration(rules: &[(&str, &[&str])]) -> String {
        let provider = |name: &&str| match *name {
            "-" => json!({"identity": {}}),
            _ => {
                json!({"aescbc": {"keys": [{"name": name, "secret": format!("secret of {name}")}]}})
            }
        };
        let rule = |(resource, keys): &(&str, &[&str])| {
            let providers: Vec<_> = keys.iter().map(provider).collect();
            json!({"resources": [resource], "providers": providers})
        };
        json!({"kind": KIND, "resources": rules.iter().map(rule).collect::<Vec<_>>()}).to_string()
    }

    fn keyring(rules: &[(&str, &[&str])]) -> Keyring {
        Keyring::parse(configuration(rules).as_bytes()).unwrap()
    }

    #[test]
    fn servers_one_stage_apart_read_each_other_and_lose_no_key_before_the_last() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut any = || {
            let names = ["secrets", "deployments.apps", "*.apps", "*.", "*.*"];
            let lists: [&[&str]; 6] = [
                &["a"],
                &["b"],
                &["a", "b"],
                &["b", "-"],
                &["-", "a"],
                &["-"],
            ];
            let rules = names.map(|name| (name, lists[random.usize(..lists.len())]));
            let rules: Vec<_> = rules.into_iter().filter(|_| random.bool()).collect();
            keyring(&rules)
        };
        for _ in 0..300 {
            let (mut server, wanted) = (any(), any());
            for stage in [Stage::Read, Stage::Write, Stage::Retire] {
                let next =
                    Keyring::parse(server.toward(&wanted, stage).render().as_bytes()).unwrap();
                let (old, new) = (server.fingerprints(), next.fingerprints());
                assert!(can_read(&old, &new) && can_read(&new, &old));
                assert!(stage == Stage::Retire || losing_a_key(&old, &new).is_empty());
                assert!(stage == Stage::Write || write_alike(&old, &new));
                assert!(next.toward(&wanted, stage).acts_as(&next));
                server = next;
            }
            assert!(server.acts_as(&wanted));
        }
    }

    #[test]
    fn a_wildcard_comes_after_the_names_that_it_covers() {
        let wanted = keyring(&[("*.*", &["a"])]);
        let staged =
            keyring(&[("secrets", &["b"]), ("*.apps", &["b"])]).toward(&wanted, Stage::Write);
        let config: Value = serde_json::from_str(&staged.render()).unwrap();
        let names: Vec<_> = entries(&config["resources"])
            .map(|it| &it["resources"])
            .collect();
        assert_eq!(json!(names), json!([["secrets"], ["*.apps"], ["*.*"]]));
    }
}
