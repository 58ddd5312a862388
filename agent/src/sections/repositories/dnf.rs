//! A repository's section in /etc/yum.repos.d.

use refit_crds::node::{Presence, Repository};

use super::key;
use crate::{
    change::{Effect, Impact, Script},
    lines,
    problem::{Result, failed},
    shell,
    survey::Survey,
};

const FOLDER: &str = "/etc/yum.repos.d";
/// The rest of a section, such as `exclude=`, stays as its author wrote it.
const MANAGED: [&str; 7] = [
    "name",
    "baseurl",
    "metalink",
    "mirrorlist",
    "enabled",
    "gpgcheck",
    "sslverify",
];

pub async fn survey(survey: &mut Survey<'_>, repository: &Repository) -> Result {
    let name = &repository.name;
    let is_present = repository.state == Presence::Present;
    let mut files = Vec::new();
    for path in survey.list(FOLDER).await? {
        if path.ends_with(".repo") {
            files.push((survey.text(&path).await?, path));
        }
    }
    let path = place(repository, &files)?;
    let only = format!("--repo={name}");
    let refresh = shell::command(&["dnf", "-y", "makecache", "--refresh", &only]);
    let refresh = Script::new(format!("refresh the repository {name}"), refresh);
    let impact = Impact::of(is_present.then_some(Effect::Run(refresh)));

    let key_path = format!("/etc/pki/rpm-gpg/RPM-GPG-KEY-{name}");
    let has_key = key::write(survey, repository, &key_path, &impact).await?;
    let key_line = format!("gpgkey=file://{key_path}");
    let old = survey.text(&path).await?;
    let text = edited(&old, repository, has_key.then_some(&key_line));
    if !is_present {
        // A distribution's package may own a key of this name, and its own repositories then name it too.
        let is_ours = old.lines().any(|line| line == key_line);
        let others = files.iter().filter(|(_, other)| *other != path);
        let mut remaining = others.map(|(text, _)| text).chain([&text]);
        if is_ours && !remaining.any(|text| text.contains(&key_path)) {
            survey.remove(&key_path, &impact).await?;
        }
        key::forget(survey, repository).await?;
    }
    match text.trim().is_empty() {
        _ if text == old => Ok(()),
        true => survey.remove(&path, &impact).await,
        false => survey.edit(&path, &text, &impact).await.map(drop),
    }
}

/// dnf ignores a second section of the same id, so one that exists is edited where it is.
fn place(repository: &Repository, files: &[(String, String)]) -> Result<String> {
    let header = format!("[{}]", repository.name);
    let defined = files
        .iter()
        .find(|(text, _)| text.lines().any(|line| line.trim() == header));
    let path = match &repository.file {
        Some(path) => path.clone(),
        None => format!("{FOLDER}/{}.repo", repository.name),
    };
    let is_read = path
        .rsplit_once('/')
        .is_some_and(|(folder, file)| folder == FOLDER && file.ends_with(".repo"));
    if !is_read {
        return failed(format!(
            "the package manager would not read {path}: it must be {FOLDER}/NAME.repo"
        ));
    }
    Ok(defined.map_or(path, |(_, path)| path.clone()))
}

/// The file with the repository's own section brought up to date, or removed.
fn edited(old: &str, repository: &Repository, key_line: Option<&String>) -> String {
    let header = format!("[{}]", repository.name);
    let all: Vec<_> = old.lines().collect();
    let start = all.iter().position(|line| line.trim() == header);
    if start.is_none() && repository.state == Presence::Absent {
        return old.into();
    }
    let (before, rest) = all.split_at(start.unwrap_or(all.len()));
    let rest = rest.get(1..).unwrap_or_default();
    let end = rest.iter().position(|line| line.starts_with('['));
    let (body, after) = rest.split_at(end.unwrap_or(rest.len()));
    if repository.state == Presence::Absent {
        return lines(before.iter().chain(after));
    }

    let title = repository.description.as_ref().unwrap_or(&repository.name);
    let url = repository.address.split(' ').next().unwrap_or_default();
    let mut section = vec![
        header,
        format!("name={title}"),
        format!("baseurl={url}"),
        "enabled=1".into(),
        format!("gpgcheck={}", u8::from(repository.gpgcheck)),
        format!("sslverify={}", u8::from(repository.sslverify)),
    ];
    section.extend(key_line.cloned());
    let mut is_kept = true;
    for line in body {
        // An indented line goes on with the value before it.
        if !line.starts_with([' ', '\t']) {
            let setting = line.split('=').next().unwrap_or_default().trim();
            is_kept = !MANAGED.contains(&setting) && (setting != "gpgkey" || key_line.is_none());
        }
        section.extend(is_kept.then(|| line.to_string()));
    }
    lines(before) + &lines(section) + &lines(after)
}
