//! Reading NodeConfigItems from files and from a cluster, and showing their values.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Secret;
use kube::{Resource, ResourceExt};
use refit_controllers::runtime::objects::{Kind, Objects};
use refit_crds::{
    capi::group_of,
    finding::Finding,
    node::{NodeConfig, NodeConfigItem, handoff, read_item},
    parse::parse_own,
    wording::text,
};
use refit_planner::findings::Code;
use serde_json::Value;

use crate::manifests;

/// The items and the Secrets in the files.
pub fn from_files(paths: &[PathBuf]) -> Result<(Vec<NodeConfigItem>, Vec<Secret>)> {
    let manifests = manifests::read(paths, handoff::NAMESPACE)?;
    let mut items = Vec::<NodeConfigItem>::new();
    // With either its kind or its group misspelt, an item is refused rather than passed over.
    let is_item = |manifest: &&manifests::Manifest| {
        let in_group = group_of(manifest.text("/apiVersion")) == NodeConfigItem::group(&());
        manifest.text("/kind") == "NodeConfigItem" || (in_group && !manifest.is::<NodeConfig>())
    };
    for manifest in manifests.iter().filter(is_item) {
        let item = read_item(&manifest.object).with_context(|| manifest.source.clone())?;
        if items
            .iter()
            .any(|other| other.name_any() == item.name_any())
        {
            bail!(
                "{}: NodeConfigItem {} is defined twice; an item has no namespace",
                manifest.source,
                item.name_any()
            );
        }
        items.push(item);
    }
    ensure!(!items.is_empty(), "the files hold no NodeConfigItem");
    let secrets = manifests.iter().filter(|manifest| manifest.is::<Secret>());
    let secrets = secrets
        .filter(|manifest| manifest.namespace() == handoff::NAMESPACE)
        .map(|manifest| {
            // The parser's own message could quote a value.
            let secret = serde_json::from_value(manifest.object.clone()).ok();
            secret.with_context(|| {
                format!(
                    "{}: Secret {} is malformed",
                    manifest.source,
                    manifest.name()
                )
            })
        });
    Ok((items, secrets.collect::<Result<_>>()?))
}

/// All objects of one of Refit's kinds in the cluster.
pub async fn stored<K: Kind>(objects: &Objects) -> Result<Vec<K>> {
    let listed = objects.list_raw::<K>(&Default::default()).await;
    let listed = listed.with_context(|| format!("cannot list the {}s", K::kind(&())))?;
    Ok(listed.iter().map(parse_own).collect::<Result<_, _>>()?)
}

/// A Secret that could not be looked up is no fault of the item.
pub fn unless_unread(finding: Finding, has_secrets: bool) -> Finding {
    if has_secrets || finding.code != Code::SecretUnusable.name() {
        return finding;
    }
    let message = text!(
        "the Secret behind {subject} was not checked",
        subject = finding.subject
    );
    let remedy = text!("See the item's status, or add the Secret to the files.");
    Code::NotChecked.info(finding.subject, message, remedy)
}

/// A setting's value, for a cell of a table.
pub fn brief(value: &Value) -> String {
    const WIDTH: usize = 80;
    let mut text = match value {
        Value::String(text) if !text.is_empty() && !text.contains(char::is_control) => text.clone(),
        other => other.to_string(),
    };
    if let Some((end, _)) = text.char_indices().nth(WIDTH) {
        text.replace_range(end.., "...");
    }
    text
}
