//! One hosts.toml per registry. containerd reads it at each pull, so a change needs no restart.

use std::collections::BTreeSet;

use refit_crds::node::Registry;
use toml_edit::{DocumentMut, Item, Table, TableLike, value};

use super::document::parse_toml;
use crate::{change::Impact, host::Attributes, problem::Result, survey::Survey};

/// Stands above each mirror that an item gave. The others are the host's own, and stay.
const MARK: &str = "# Refit manages this mirror";

pub async fn survey(survey: &mut Survey<'_>, folder: &str, registries: &[Registry]) {
    for name in BTreeSet::from_iter(registries.iter().map(|registry| &registry.name)) {
        survey.begin(name);
        let mirrors: Vec<_> = registries.iter().filter(|it| it.name == *name).collect();
        let outcome = write(survey, folder, name, &mirrors).await;
        survey.end(outcome);
    }
}

/// For `host:port`, containerd reads the folder `host_port_` instead if there is one.
fn preferred_name(registry: &str) -> String {
    match registry.rsplit_once(':') {
        Some((host, port)) => format!("{host}_{port}_"),
        None => registry.into(),
    }
}

fn url(host: &str) -> String {
    if host.contains("://") {
        host.into()
    } else {
        format!("https://{host}")
    }
}

fn is_same(a: &str, b: &str) -> bool {
    url(a).trim_end_matches('/') == url(b).trim_end_matches('/')
}

fn hosts_in(file: &DocumentMut) -> impl Iterator<Item = (&str, &Item)> {
    let hosts = file.get("host").and_then(Item::as_table_like);
    hosts.into_iter().flat_map(TableLike::iter)
}

fn is_marked(host: &Item) -> bool {
    let above = host
        .as_table()
        .and_then(|table| table.decor().prefix()?.as_str());
    above.is_some_and(|text| text.contains(MARK))
}

fn marked(mut host: Table) -> Table {
    host.decor_mut().set_prefix(format!("\n{MARK}\n"));
    host
}

/// The item's mirrors come first, in its order, and replace those that an item gave before.
async fn write(survey: &mut Survey<'_>, root: &str, name: &str, mirrors: &[&Registry]) -> Result {
    let root = root.trim_end_matches('/');
    let mut folder = format!("{root}/{}", preferred_name(name));
    if !survey.exists(&folder).await? {
        folder = format!("{root}/{name}");
    }
    let path = format!("{folder}/hosts.toml");
    let old_text = survey.text(&path).await?;
    let old = parse_toml(&old_text, &path).unwrap_or_default();

    let mut hosts = Table::new();
    for mirror in mirrors.iter().filter(|it| it.state.is_present()) {
        let known = hosts_in(&old).find(|(host, _)| is_same(host, &mirror.host));
        let known = known.and_then(|(_, settings)| settings.as_table_like());
        hosts.insert(
            &url(&mirror.host),
            Item::Table(marked(entry(mirror, known))),
        );
    }
    let lists_mirrors = !hosts.is_empty();
    for (host, settings) in hosts_in(&old) {
        let names_it = |it: &&Registry| it.host.is_empty() || is_same(&it.host, host);
        if mirrors.iter().any(names_it) || (lists_mirrors && is_marked(settings)) {
            continue;
        }
        let copy = settings
            .as_table_like()
            .map(|it| values(it, &[]))
            .unwrap_or_default();
        hosts.insert(
            host,
            Item::Table(if is_marked(settings) {
                marked(copy)
            } else {
                copy
            }),
        );
    }

    let impact = Impact {
        shown: old_text.contains("header").then_some(false),
        ..Impact::default()
    };
    let mut new = DocumentMut::from(values(old.as_table(), &["host"]));
    if !lists_mirrors && hosts.len() == hosts_in(&old).count() {
        return survey.prune(&folder).await;
    }
    if hosts.is_empty() && new.is_empty() {
        survey.remove(&path, &impact).await?;
        return survey.prune(&folder).await;
    }
    // Some releases refuse a file that has no `host` table, even an empty one.
    hosts.set_implicit(!hosts.is_empty());
    new.insert("host", Item::Table(hosts));
    let text = new.to_string();
    let attributes = if text.contains("header") {
        Attributes::PRIVATE_FILE
    } else {
        Attributes::FILE
    };
    survey
        .write(&path, text.as_bytes(), attributes, &impact)
        .await
        .map(drop)
}

/// What an item cannot say, such as `ca` and other headers, is kept from the entry that is there.
fn entry(mirror: &Registry, known: Option<&dyn TableLike>) -> Table {
    let mut host = known
        .map(|it| values(it, &["capabilities", "header"]))
        .unwrap_or_default();
    if !mirror.capabilities.is_empty() {
        let names = mirror
            .capabilities
            .iter()
            .map(|capability| format!("{capability:?}").to_lowercase());
        host["capabilities"] = value(toml_edit::Array::from_iter(names));
    }
    // containerd puts /v2 after the path, which is wrong where the path has it already.
    let url = url(&mirror.host);
    if url.split('/').skip(3).any(|part| part == "v2")
        && !url.trim_end_matches('/').ends_with("/v2")
    {
        host["override_path"] = value(true);
    }
    let headers = known.and_then(|it| it.get("header")?.as_table_like());
    let mut headers = headers
        .map(|it| values(it, &["Authorization", "authorization"]))
        .unwrap_or_default();
    if let Some(license) = &mirror.license {
        headers["Authorization"] = value(license.expose());
    }
    if !headers.is_empty() {
        host["header"] = Item::Table(headers);
    }
    host
}

pub async fn left_behind(survey: &Survey<'_>, root: &str) -> Result<Vec<String>> {
    let stated = survey
        .config
        .runtimecfg
        .iter()
        .flat_map(|it| &it.registries);
    let stated: Vec<_> = stated.filter(|it| it.state.is_present()).collect();
    let mut settings = Vec::new();
    for folder in survey.list(root).await? {
        let name = folder.rsplit('/').next().unwrap_or_default();
        if stated
            .iter()
            .any(|it| it.name == name || preferred_name(&it.name) == name)
        {
            continue;
        }
        let text = survey.text(&format!("{folder}/hosts.toml")).await;
        if text.is_ok_and(|text| text.contains(MARK)) {
            settings.push(format!("runtimecfg.registries[{name}]"));
        }
    }
    Ok(settings)
}

/// A copy with no layout of its own, so that the result is the same whatever the old file looked like.
fn values(table: &dyn TableLike, except: &[&str]) -> Table {
    let kept = table.iter().filter(|(key, _)| !except.contains(key));
    kept.filter_map(|(key, item)| Some((key, item.clone().into_value().ok()?.decorated(" ", ""))))
        .collect()
}
