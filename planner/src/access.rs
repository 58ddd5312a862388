//! Which namespaces may use a provider.

use std::collections::BTreeMap;

use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};
use refit_crds::{finding::Finding, provider::InfrastructureProvider, wording::text};

use crate::findings::Code;

/// Refuses a namespace that is neither the provider's own nor selected by `allowedNamespaces`.
pub fn check(
    provider: &InfrastructureProvider,
    namespace: &str,
    labels: &BTreeMap<String, String>,
) -> Result<(), Finding> {
    let home = provider.namespace().unwrap_or_default();
    let selector = provider
        .spec
        .allowed_namespaces
        .clone()
        .and_then(|selector| Selector::try_from(selector).ok());
    if home == namespace || selector.is_some_and(|selector| selector.matches(labels)) {
        return Ok(());
    }
    let subject = format!("{home}/{}", provider.name_any());
    let message = text!(
        "provider {subject} does not allow namespace {namespace}",
        subject,
        namespace
    );
    let selector = format!(
        "{{matchExpressions: [{{key: kubernetes.io/metadata.name, operator: In, values: [\"{namespace}\"]}}]}}"
    );
    let remedy = match provider.spec.allowed_namespaces {
        None => text!(
            "Ask the platform administrator to add this to the provider's spec: `allowedNamespaces: {selector}`",
            selector
        ),
        Some(_) => text!(
            "Ask the platform administrator to select the namespace in the provider's spec.allowedNamespaces."
        ),
    };
    Err(Code::NamespaceNotAllowed.blocker(subject, message, remedy))
}

pub fn not_found(namespace: &str, name: &str) -> Finding {
    let message = text!(
        "there is no InfrastructureProvider {name} in namespace {namespace}",
        name,
        namespace
    );
    Code::ProviderNotFound.blocker(
        format!("{namespace}/{name}"),
        message,
        text!("Create it, or correct spec.providerRef."),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn allows(selector: Value, namespace: &str) -> bool {
        let provider = json!({
            "metadata": {"name": "dc1", "namespace": "platform"},
            "spec": {"type": "capvs", "allowedNamespaces": selector},
        });
        let labels = BTreeMap::from([("tenant".to_owned(), namespace.to_owned())]);
        check(
            &serde_json::from_value(provider).unwrap(),
            namespace,
            &labels,
        )
        .is_ok()
    }

    #[test]
    fn only_its_own_and_selected_namespaces_may_use_a_provider() {
        assert!(allows(Value::Null, "platform"));
        assert!(!allows(Value::Null, "blue"));
        assert!(allows(json!({}), "blue"));
        assert!(allows(json!({"matchLabels": {"tenant": "blue"}}), "blue"));
        assert!(!allows(json!({"matchLabels": {"tenant": "blue"}}), "green"));
        assert!(!allows(
            json!({"matchExpressions": [{"key": "tenant", "operator": "Like"}]}),
            "blue"
        ));
    }
}
