//! One hosts.toml per registry. containerd reads it at each pull, so a change needs no restart.

use refit_crds::node::Registry;
use toml_edit::{DocumentMut, Item, Table, TableLike, value};

use super::document::parse_toml;
use crate::{change::Impact, host::Attributes, problem::Result, survey::Survey};

pub async fn survey(survey: &mut Survey<'_>, folder: &str, registries: &[Registry]) {
    for name in
        std::collections::BTreeSet::from_iter(registries.iter().map(|registry| &registry.name))
    {
        survey.begin(name);
        let mirrors: Vec<_> = registries
            .iter()
            .filter(|registry| registry.name == *name)
            .collect();
        let outcome = write(survey, &format!("{folder}/{name}/hosts.toml"), &mirrors).await;
        survey.end(outcome);
    }
}

/// The list of mirrors is the item's. What an item cannot say, such as `server` and `ca`, is kept.
async fn write(survey: &mut Survey<'_>, path: &str, mirrors: &[&Registry]) -> Result {
    let old_text = survey.text(path).await?;
    let old = parse_toml(&old_text, path).unwrap_or_default();
    let mut hosts = Table::new();
    hosts.set_implicit(true);
    for mirror in mirrors {
        let url = if mirror.host.contains("://") {
            mirror.host.clone()
        } else {
            format!("https://{}", mirror.host)
        };
        let known = old
            .get("host")
            .and_then(|hosts| hosts.get(&url))
            .and_then(Item::as_table_like);
        let mut host = known
            .map(|known| values(known, &["capabilities", "header"]))
            .unwrap_or_default();
        if !mirror.capabilities.is_empty() {
            let names = mirror
                .capabilities
                .iter()
                .map(|capability| format!("{capability:?}").to_lowercase());
            host["capabilities"] = value(toml_edit::Array::from_iter(names));
        }
        if let Some(license) = &mirror.license {
            host["header"] = Item::Table(Table::from_iter([("Authorization", license.expose())]));
        }
        hosts.insert(&url, Item::Table(host));
    }
    let mut new = DocumentMut::from(values(old.as_table(), &["host"]));
    new.insert("host", Item::Table(hosts));
    let text = new.to_string();
    let attributes = if text.contains("header") {
        Attributes::PRIVATE_FILE
    } else {
        Attributes::FILE
    };
    let impact = Impact {
        shown: old_text.contains("header").then_some(false),
        ..Impact::default()
    };
    survey
        .write(path, text.as_bytes(), attributes, &impact)
        .await
        .map(drop)
}

/// A copy with no layout of its own, so that the result is the same whatever the old file looked like.
fn values(table: &dyn TableLike, except: &[&str]) -> Table {
    let kept = table.iter().filter(|(key, _)| !except.contains(key));
    kept.filter_map(|(key, item)| Some((key, item.clone().into_value().ok()?.decorated(" ", ""))))
        .collect()
}
