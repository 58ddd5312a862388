//! Reading Kubernetes objects from files, folders and standard input.

mod documents;

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
pub use documents::{Lines, ParseError, RepeatedKeys, parse};
use kube::Resource;
use serde_json::Value;

use crate::{
    capi::group_of, proof::TemplateProof, release::PlatformRelease, spare::SpareVM,
    upgrade::ClusterUpgrade,
};

pub const STANDARD_INPUT: &str = "standard input";
const OWN_DOMAINS: [&str; 2] = ["refit.dev", "shturval.tech"];
const SIZE_LIMIT: u64 = 16 << 20;

/// An object, and the file that it came from.
pub struct Manifest {
    pub source: String,
    pub object: Value,
}

impl Manifest {
    pub fn text(&self, pointer: &str) -> &str {
        self.object
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    pub fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    pub fn is_a(&self, group: &str, kind: &str) -> bool {
        self.text("/kind") == kind && group_of(self.text("/apiVersion")) == group
    }

    pub fn is<K: Resource<DynamicType = ()>>(&self) -> bool {
        self.is_a(&K::group(&()), &K::kind(&()))
    }

    /// Reads one of Refit's own kinds, or a built-in one.
    pub fn parse<K: serde::de::DeserializeOwned>(&self) -> Result<K> {
        crate::parse::parse_own(&self.object).with_context(|| self.source.clone())
    }
}

/// Every named object under `paths`, once. One without a namespace gets `namespace`.
pub fn read(paths: &[PathBuf], namespace: &str) -> Result<Vec<Manifest>> {
    let mut all = Vec::new();
    for file in sources(paths)? {
        let (source, bytes) = load(&file)?;
        let keep = |object, _| {
            all.push(Manifest {
                source: source.clone(),
                object,
            })
        };
        parse(&bytes, RepeatedKeys::Refuse, keep).with_context(|| source.clone())?;
    }
    // Other tools have objects without a name, such as a Kustomization.
    let is_ours = |it: &Manifest| {
        OWN_DOMAINS
            .iter()
            .any(|domain| group_of(it.text("/apiVersion")).ends_with(domain))
    };
    if let Some(nameless) = all
        .iter()
        .find(|manifest| manifest.name().is_empty() && is_ours(manifest))
    {
        bail!(
            "{}: a {} has no metadata.name",
            nameless.source,
            nameless.text("/kind")
        );
    }
    let is_misspelt = |it: &&Manifest| {
        group_of(it.text("/apiVersion")) == ClusterUpgrade::group(&())
            && !(it.is::<ClusterUpgrade>()
                || it.is::<PlatformRelease>()
                || it.is::<TemplateProof>()
                || it.is::<crate::node::upgrade::NodeUpgrade>()
                || it.is::<SpareVM>())
    };
    if let Some(unknown) = all.iter().find(is_misspelt) {
        bail!(
            "{}: {} has no kind {:?}",
            unknown.source,
            unknown.text("/apiVersion"),
            unknown.text("/kind")
        );
    }
    let mut unique = std::collections::BTreeMap::<[String; 4], Manifest>::new();
    for mut manifest in all
        .into_iter()
        .filter(|manifest| !manifest.name().is_empty())
    {
        if manifest.namespace().is_empty() {
            manifest.object["metadata"]["namespace"] = namespace.into();
        }
        let identity = [
            group_of(manifest.text("/apiVersion")),
            manifest.text("/kind"),
            manifest.namespace(),
            manifest.name(),
        ]
        .map(str::to_owned);
        if let Some(first) = unique
            .get(&identity)
            .filter(|first| first.object != manifest.object)
        {
            let [_, kind, _, name] = identity;
            bail!(
                "{kind} {name} is defined twice, differently: in {} and in {}",
                first.source,
                manifest.source
            );
        }
        unique.insert(identity, manifest);
    }
    Ok(unique.into_values().collect())
}

/// The files that [`read`] reads.
pub fn sources(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let is_hidden = |path: &Path| {
        path.file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    let mut sources = Vec::new();
    for path in paths {
        let found = files(path, &is_hidden)?.into_iter();
        sources.extend(found.filter(|file| file == path || has_manifest_name(file)));
    }
    Ok(sources)
}

/// Every file under `path` but those that `leave_out` names, in order. A path that is no folder stands for itself.
pub fn files(path: &Path, leave_out: &dyn Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    if path == Path::new("-") || !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = fs::read_dir(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = entries.with_context(|| path.display().to_string())?;
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    let mut found = Vec::new();
    for entry in entries.iter().filter(|entry| !leave_out(&entry.path())) {
        // Links to folders are not followed, so no loop can form.
        if entry.file_type()?.is_dir() || entry.path().is_file() {
            found.extend(files(&entry.path(), leave_out)?);
        }
    }
    Ok(found)
}

pub fn has_manifest_name(path: &Path) -> bool {
    path.extension().is_some_and(|end| {
        ["yaml", "yml", "json"]
            .iter()
            .any(|known| end.eq_ignore_ascii_case(known))
    })
}

/// The name to show for a file or for `-`, and its content.
pub fn load(path: &Path) -> Result<(String, Vec<u8>)> {
    let (source, mut bytes) = (path.display().to_string(), Vec::new());
    let mut read = |stream: &mut dyn Read| stream.take(SIZE_LIMIT + 1).read_to_end(&mut bytes);
    let (source, outcome) = match source.as_str() {
        "-" => (STANDARD_INPUT.into(), read(&mut std::io::stdin())),
        _ => (
            source,
            File::open(path).and_then(|mut file| read(&mut file)),
        ),
    };
    let size = outcome.with_context(|| source.clone())?;
    ensure!(
        size as u64 <= SIZE_LIMIT,
        "{source}: the file is larger than {} MiB",
        SIZE_LIMIT >> 20
    );
    Ok((source, bytes))
}
