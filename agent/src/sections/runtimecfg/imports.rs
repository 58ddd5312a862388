//! The files that config.toml imports. They are read after it, so they win.

use std::{collections::VecDeque, path::Path};

use serde_json::Value;

use super::{FILE, document::Document};
use crate::{
    problem::{Result, failed},
    survey::Survey,
};

pub struct Imports {
    /// With their paths, in the order in which containerd reads them.
    files: Vec<(String, Document)>,
    /// Before 2.0, an import that has a plugin's table replaces that table whole.
    replace_plugins: bool,
}

impl Imports {
    pub async fn read(survey: &Survey<'_>, main: &Document) -> Result<Self> {
        let mut files = Vec::<(String, Document)>::new();
        let mut pending = VecDeque::from(imported(survey, FILE, main).await?);
        while let Some(path) = pending.pop_front() {
            if path != FILE && files.iter().all(|(read, _)| *read != path) {
                let document = main.import(&survey.text(&path).await?, &path)?;
                pending.extend(imported(survey, &path, &document).await?);
                files.push((path, document));
            }
        }
        let replace_plugins = !files.is_empty() && is_before_2(survey).await?;
        Ok(Self {
            files,
            replace_plugins,
        })
    }

    /// The last import that decides `key`, by setting it or by replacing the table that holds it.
    fn winner(&self, key: &[String]) -> Option<&(String, Document)> {
        let is_replaced_whole = match key.first().map(String::as_str) {
            Some("plugins") => self.replace_plugins,
            Some("proxy_plugins" | "stream_processors") => true,
            _ => false,
        };
        self.files.iter().rfind(|(_, import)| {
            import.get(key).is_some() || (is_replaced_whole && import.has_section_of(key))
        })
    }

    /// The value that containerd ends up with, if any file gives one.
    pub fn effective(&self, main: &Document, key: &[String]) -> Option<Value> {
        self.winner(key)
            .map_or(main, |(_, import)| import)
            .value(key)
    }

    /// Fails if an import undoes what `main` says of `key`.
    pub fn check(&self, main: &Document, key: &[String]) -> Result {
        let name = key.last().map_or("", String::as_str);
        match self.winner(key) {
            Some((_, import)) if import.value(key) == main.value(key) => Ok(()),
            Some((path, import)) if import.get(key).is_some() => {
                failed(format!("{path} sets {name} as well, and would win"))
            }
            Some((path, _)) => failed(format!(
                "{name} would be lost: with this containerd, {path} replaces the whole table {}",
                key[..2].join(".")
            )),
            None => Ok(()),
        }
    }
}

/// The paths that a file's `imports` name. One that is not absolute starts at the file's folder.
async fn imported(survey: &Survey<'_>, path: &str, document: &Document) -> Result<Vec<String>> {
    let patterns = document.value(&["imports".into()]).unwrap_or_default();
    let mut paths = Vec::new();
    for pattern in patterns
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
    {
        let whole = Path::new(path).with_file_name("").join(pattern);
        let mut found = vec![String::new()];
        for part in whole.iter().skip(1).filter_map(|part| part.to_str()) {
            found = descend(survey, &found, part).await?;
        }
        paths.extend(found);
    }
    Ok(paths)
}

/// What `part` of a pattern matches in each of `folders`, with the files that the items are about to write.
async fn descend(survey: &Survey<'_>, folders: &[String], part: &str) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for folder in folders {
        if !part.contains('*') {
            found.push(format!("{folder}/{part}"));
            continue;
        }
        let mut paths = std::collections::BTreeSet::from_iter(survey.list(folder).await?);
        paths.extend(survey.config.files.iter().map(|file| file.path.clone()));
        found.extend(paths.into_iter().filter(|path| {
            let (parent, name) = path.rsplit_once('/').unwrap_or_default();
            parent == folder && fits(name, part)
        }));
    }
    Ok(found)
}

fn fits(name: &str, pattern: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return name == pattern;
    };
    let Some(name) = name.strip_prefix(start) else {
        return false;
    };
    let mut tails = (0..=name.len()).filter_map(|place| name.get(place..));
    tails.any(|tail| fits(tail, rest))
}

/// It prints its name, its module's path, and its version with or without a `v`.
async fn is_before_2(survey: &Survey<'_>) -> Result<bool> {
    let shown = survey.query(&["containerd", "--version"]).await?.stdout;
    let version = shown.split_whitespace().nth(2).unwrap_or_default();
    Ok(version.trim_start_matches('v').starts_with("1."))
}
