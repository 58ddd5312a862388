//! A repository's line among apt's sources.

mod entry;

use std::collections::BTreeMap;

use refit_crds::node::{Presence, Repository};

use super::key;
use crate::{
    change::{Effect, Impact, Script},
    lines,
    problem::{Result, failed},
    shell,
    survey::{Survey, replace_lines},
};
use entry::Entry;

const MAIN_LIST: &str = "/etc/apt/sources.list";
const FOLDER: &str = "/etc/apt/sources.list.d";

pub async fn survey(survey: &mut Survey<'_>, repository: &Repository) -> Result {
    let name = &repository.name;
    let is_present = repository.state == Presence::Present;
    let path = place(repository)?;
    let refresh = Script::new(format!("refresh the repository {name}"), refresh(&path));
    let impact = Impact::of(is_present.then_some(Effect::Run(refresh)));
    let key_path = format!("/etc/apt/keyrings/{name}.asc");
    let has_key = key::write(survey, repository, &key_path, &impact).await?;
    tls(survey, repository, &impact).await?;

    let line = line(repository, has_key.then_some(&key_path))?;
    let wanted = is_present.then_some(line);
    let old = sources(survey, &path).await?;
    let mut new = BTreeMap::new();
    for (file, text) in &old {
        let mut text = reinstated(text, name);
        // In another file there is a line of this repository only if an earlier item named that file.
        let (is_own_file, source) = (*file == path, source(repository));
        let is_ours = |line: &str| match owner(line) {
            Some(owner) => owner == name,
            None => is_own_file && states(line, &source),
        };
        let here = wanted.clone().filter(|_| is_own_file);
        text = replace_lines(&text, is_ours, here.as_slice());
        if let Some(ours) = wanted.as_ref().and_then(|line| Entry::one_line(0, line)) {
            text = without_rivals(survey, file, text, name, &ours)?;
        }
        new.insert(file, text);
    }

    let is_our_key = |line: &str| owner(line) == Some(name.as_str()) && line.contains(&key_path);
    let had_key = old.values().flat_map(|text| text.lines()).any(is_our_key);
    if had_key && !has_key && !new.values().any(|text| text.contains(&key_path)) {
        survey.remove(&key_path, &impact).await?;
    }
    if !is_present {
        key::forget(survey, repository).await?;
    }
    // In this order apt never sees two entries that contradict each other.
    let mut changed: Vec<_> = new
        .iter()
        .filter(|(it, text)| old[**it] != **text)
        .collect();
    changed.sort_by_key(|(file, _)| (***file == path) == is_present);
    for (file, text) in changed {
        if text.trim().is_empty() {
            survey.remove(file, &impact).await?;
        } else {
            survey.edit(file, text, &impact).await?;
        }
    }
    Ok(())
}

fn place(repository: &Repository) -> Result<String> {
    let path = match &repository.file {
        Some(path) => path.clone(),
        None => format!("{FOLDER}/{}.list", repository.name),
    };
    let is_read = path
        .rsplit_once('/')
        .is_some_and(|(folder, file)| folder == FOLDER && file.ends_with(".list"));
    if is_read || path == MAIN_LIST {
        return Ok(path);
    }
    failed(format!(
        "the package manager would not read {path}: it must be {FOLDER}/NAME.list"
    ))
}

/// The text of each file that apt reads, and of `own`.
async fn sources(survey: &Survey<'_>, own: &str) -> Result<BTreeMap<String, String>> {
    let mut paths = survey.list(FOLDER).await?;
    paths.retain(|path| path.ends_with(".list") || path.ends_with(".sources"));
    let mut texts = BTreeMap::new();
    for path in paths.into_iter().chain([MAIN_LIST.into(), own.into()]) {
        let text = survey.text(&path).await?;
        texts.insert(path, text);
    }
    Ok(texts)
}

/// The URL, the suite and the components.
fn source(repository: &Repository) -> String {
    match repository.address.split(' ').collect::<Vec<_>>()[..] {
        [url] => format!("{url} ./"),
        [url, suite] if !suite.ends_with('/') => format!("{url} {suite} main"),
        _ => repository.address.clone(),
    }
}

fn line(repository: &Repository, key_path: Option<&String>) -> Result<String> {
    if repository.address.contains(['#', '"']) {
        return failed("apt cannot take an address with # or a quote");
    }
    let option = match key_path {
        _ if !repository.gpgcheck => "[trusted=yes] ".into(),
        Some(path) => format!("[signed-by={path}] "),
        None => String::new(),
    };
    let (source, name) = (source(repository), &repository.name);
    let description = repository.description.as_deref().unwrap_or_default();
    let line = format!("deb {option}{source} # refit {name}: {description}");
    Ok(line.trim_end().into())
}

/// The repository for which the agent wrote this line.
fn owner(line: &str) -> Option<&str> {
    let (entry, comment) = line.split_once(" #")?;
    let (name, _) = comment.strip_prefix(" refit ")?.split_once(':')?;
    entry.starts_with("deb ").then_some(name)
}

fn states(line: &str, source: &str) -> bool {
    let entry = line.split(" #").next().unwrap_or_default();
    entry.starts_with("deb ") && entry.trim_end().ends_with(&format!(" {source}"))
}

/// Begins each line of an entry that had to make way for the repository `name`.
fn set_aside_mark(name: &str) -> String {
    format!("#replaced-by-refit-{name}# ")
}

fn reinstated(text: &str, name: &str) -> String {
    text.replace(&set_aside_mark(name), "")
}

/// Comments out the entries that would contradict `ours`. They come back when the repository goes.
fn without_rivals(
    survey: &Survey<'_>,
    file: &str,
    text: String,
    name: &str,
    ours: &Entry,
) -> Result<String> {
    let mut rivals = Entry::all(file, &text);
    rivals.retain(|entry| entry.contradicts(ours));
    if rivals.is_empty() {
        return Ok(text);
    }
    let mut all: Vec<String> = text.lines().map(Into::into).collect();
    for rival in rivals {
        let owner = owner(&all[rival.lines.start]);
        let mut others = survey.config.repositories.iter();
        if let Some(other) =
            others.find(|it| owner == Some(it.name.as_str()) && it.state == Presence::Present)
        {
            return failed(format!(
                "the repository {} has the same URL and suite, and apt cannot trust them in two ways",
                other.name
            ));
        }
        if !ours.covers(&rival) {
            return failed(format!(
                "{file} has the same URL and suite under another key, with further suites or components; \
                 name them all in the address, or take that entry out"
            ));
        }
        for line in &mut all[rival.lines] {
            line.insert_str(0, &set_aside_mark(name));
        }
    }
    Ok(lines(all))
}

/// Only this file is read, so that another repository that is out of reach does not fail it.
fn refresh(path: &str) -> String {
    let only = format!("Dir::Etc::sourcelist={path}");
    let mut command = vec!["apt-get", "update"];
    for option in [
        only.as_str(),
        "Dir::Etc::sourceparts=-",
        "APT::Get::List-Cleanup=0",
        "APT::Update::Error-Mode=any",
    ] {
        command.extend(["-o", option]);
    }
    shell::command(&command)
}

async fn tls(survey: &mut Survey<'_>, repository: &Repository, impact: &Impact) -> Result {
    let path = format!("/etc/apt/apt.conf.d/80refit-{}.conf", repository.name);
    if repository.sslverify || repository.state == Presence::Absent {
        return survey.remove(&path, impact).await;
    }
    let mut parts = repository.address.split(['/', ':', ' ']);
    let host = parts.nth(3).unwrap_or_default();
    if host.starts_with('[') {
        return failed("apt cannot turn the certificate check off for an IPv6 address");
    }
    let text = lines(
        ["Peer", "Host"].map(|check| format!("Acquire::https::{host}::Verify-{check} \"false\";")),
    );
    survey.edit(&path, &text, impact).await.map(drop)
}
