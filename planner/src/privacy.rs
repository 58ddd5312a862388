//! Every tenant reads a provider's status, so it names no cluster outside the provider's own namespace.
//!
//! A failure's names give way to aliases. Those rest on the UID of the namespace, which only its own tenant can read:
//! a tenant can tell its own failures, and cannot test a guess at another's name.

use std::collections::BTreeMap;

use refit_crds::provider::{ProviderStatus, TemplateFailure};
use serde_json::json;

use crate::digest::short_digest;

/// No namespace or cluster has a name that starts so.
const ALIAS: char = '~';

fn alias(namespace_uid: &str, name: &str) -> String {
    format!("{ALIAS}{}", short_digest(&json!([namespace_uid, name])))
}

pub fn failures(status: &mut ProviderStatus) -> impl Iterator<Item = &mut TemplateFailure> {
    let entries = status.templates.iter_mut();
    entries.flat_map(|entry| &mut entry.failures)
}

/// `uids` has the other namespaces. One that is gone has no UID, and its failures go with it.
pub fn conceal(status: &mut ProviderStatus, home: &str, uids: &BTreeMap<String, String>) {
    for entry in &mut status.templates {
        let failures = &mut entry.failures;
        failures.retain(|it| it.namespace == home || uids.contains_key(&it.namespace));
    }
    for failure in failures(status).filter(|failure| failure.namespace != home) {
        let uid = &uids[&failure.namespace];
        failure.cluster = alias(uid, &failure.cluster);
        failure.namespace = alias(uid, "");
    }
}

pub fn has_aliases(status: &mut ProviderStatus) -> bool {
    failures(status).any(|failure| failure.namespace.starts_with(ALIAS))
}

/// Gives one cluster, and its namespace, their names back.
pub fn reveal(status: &mut ProviderStatus, namespace: &str, namespace_uid: &str, cluster: &str) {
    let own = alias(namespace_uid, "");
    for failure in failures(status).filter(|failure| failure.namespace == own) {
        failure.namespace = namespace.into();
        if failure.cluster == alias(namespace_uid, cluster) {
            failure.cluster = cluster.into();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_recognises_its_own_failure_and_its_namespace_and_no_other() {
        let places = [
            ("platform", "tools"),
            ("blue", "prod"),
            ("blue", "dev"),
            ("green", "prod"),
        ];
        let failed = places.map(|(namespace, cluster)| {
            json!({"namespace": namespace, "cluster": cluster, "code": "x", "since": "2026-01-01T00:00:00Z"})
        });
        let entry = json!({"kubeVersion": "v1.34.3", "template": "t", "state": "Failed", "failures": failed});
        let mut status = serde_json::from_value(json!({"templates": [entry]})).unwrap();
        let uids = [("blue", "1"), ("green", "2")].map(|(name, uid)| (name.into(), uid.into()));
        let names = |status: &mut ProviderStatus| {
            let both = failures(status).flat_map(|it| [it.namespace.clone(), it.cluster.clone()]);
            Vec::from_iter(both.filter(|name| !name.starts_with(ALIAS))).join(" ")
        };

        conceal(&mut status, "platform", &uids.into());
        assert_eq!(names(&mut status), "platform tools");
        reveal(&mut status, "blue", "1", "prod");
        assert_eq!(names(&mut status), "platform tools blue prod blue");
    }
}
