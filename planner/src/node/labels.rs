//! The labels by which items select a node.
//!
//! An item is root on the nodes that it selects, and gives them its secrets. A kubelet can add labels to its own Node,
//! and a network plugin to any, through the status. Storage drivers rely on that, so it cannot be refused. Such labels
//! are left out instead: the API server's record of who wrote each field tells them apart, and the admission policy
//! `node-marks.refit.dev` keeps a kubelet from forging that record.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Node;
use refit_crds::node::NodeConfig;

use super::{doubt::Doubt, merge::Labels, view::NodeView};

/// A label in doubt keeps the value, or the absence, that the NodeConfig has recorded.
pub fn trusted(node: &NodeView, config: Option<&NodeConfig>) -> Labels {
    let config = config.filter(|config| config.spec.node_uid == node.uid);
    let value = |key: &String, present: &String| match (
        node.doubts.get(key),
        config.map(|it| &it.spec.labels),
    ) {
        (None, _) => Some(present.clone()),
        (Some(_), Some(Some(recorded))) => recorded.get(key).cloned(),
        // Format 1 recorded none, and its nodes keep the items that they have.
        (Some(_), Some(None)) => Some(present.clone()),
        (Some(Doubt::WriterUnknown), None) => Some(present.clone()),
        (Some(Doubt::SetThroughStatus), None) => None,
    };
    node.labels
        .iter()
        .filter_map(|(key, present)| Some((key.clone(), value(key, present)?)))
        .collect()
}

impl NodeView {
    /// With only the labels that items select by.
    pub fn trusting(node: Node, config: Option<&NodeConfig>) -> Self {
        let view = Self::from(node);
        Self {
            labels: trusted(&view, config),
            doubts: BTreeMap::new(),
            ..view
        }
    }
}

#[cfg(test)]
mod tests {

    use refit_crds::node::NodeConfigSpec;
    use serde_json::{Value, json};

    use super::*;
    use crate::node::doubt::FOLDED_WRITERS;

    fn entry(manager: &str, subresource: Option<&str>, keys: &[&str]) -> Value {
        let labels: BTreeMap<_, _> = keys
            .iter()
            .map(|key| (format!("f:{key}"), json!({})))
            .collect();
        json!({"manager": manager, "subresource": subresource, "fieldsV1": {"f:metadata": {"f:labels": labels}}})
    }

    #[test]
    fn a_label_in_doubt_stays_as_it_was_recorded() {
        let labels =
            json!({"registered": "now", "shared": "now", "status": "now", "folded": "now"});
        let writers = [
            entry("kubelet", None, &["registered", "shared"]),
            entry("kubectl-label", Some("status"), &["shared", "status"]),
            entry(FOLDED_WRITERS, None, &["folded"]),
        ];
        let node: Node = serde_json::from_value(
            json!({"metadata": {"labels": labels, "managedFields": writers}}),
        )
        .unwrap();
        let node = NodeView::from(node);
        let with_record = |labels: Value| {
            let spec = NodeConfigSpec {
                labels: serde_json::from_value(labels).unwrap(),
                ..NodeConfigSpec::default()
            };
            json!(trusted(&node, Some(&NodeConfig::new("a", spec))))
        };
        assert_eq!(
            json!(trusted(&node, None)),
            json!({"registered": "now", "shared": "now", "folded": "now"})
        );
        assert_eq!(
            with_record(json!({"registered": "then", "status": "then", "removed": "then"})),
            json!({"registered": "now", "shared": "now", "status": "then"})
        );
        assert_eq!(with_record(Value::Null), labels);
    }
}
