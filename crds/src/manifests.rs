//! Reading Kubernetes objects from files, folders and standard input.

mod documents;

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
pub use documents::{Lines, ParseError, RepeatedKeys, parse};
use k8s_openapi::ByteString;
use kube::Resource;
use serde_json::Value;

use crate::{
    capi::group_of, names, proof::TemplateProof, release::PlatformRelease, spare::SpareVM,
    upgrade::ClusterUpgrade,
};

pub const STANDARD_INPUT: &str = "standard input";
const RESOURCE_SET: &str = "addons.cluster.x-k8s.io/resource-set";
pub const OWN_DOMAINS: [&str; 2] = ["refit.dev", "shturval.tech"];
const SIZE_LIMIT: u64 = 16 << 20;

/// An object, and the file that it came from.
#[derive(Clone)]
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

    pub fn group(&self) -> &str {
        group_of(self.text("/apiVersion"))
    }

    pub fn is_refits(&self) -> bool {
        OWN_DOMAINS
            .iter()
            .any(|domain| self.group().ends_with(domain))
    }

    /// What an API server tells it from others by.
    pub fn identity(&self) -> [&str; 4] {
        [
            self.group(),
            self.text("/kind"),
            self.namespace(),
            self.name(),
        ]
    }

    /// Reads one of Refit's own kinds, or a built-in one.
    pub fn parse<K: serde::de::DeserializeOwned>(&self) -> Result<K> {
        crate::parse::parse_own(&self.object).with_context(|| self.source.clone())
    }

    /// The manifests in a ConfigMap, or in a ClusterResourceSet's Secret.
    pub fn embedded(&self) -> Vec<Self> {
        let values = |field: &str| {
            let entries = self.object[field].as_object().into_iter().flatten();
            entries.map(|(_, value)| value)
        };
        let plain = |value: &Value| Some(value.as_str()?.as_bytes().to_vec());
        let encoded = |value: &Value| Some(crate::parse::parse::<ByteString>(value).ok()?.0);
        let contents: Vec<_> = if self.is_a("", "ConfigMap") {
            values("data").filter_map(plain).collect()
        } else if self.is_a("", "Secret") && self.text("/type") == RESOURCE_SET {
            let stored = values("data").filter_map(encoded);
            stored
                .chain(values("stringData").filter_map(plain))
                .collect()
        } else {
            Vec::new()
        };
        let mut found = Vec::new();
        for content in contents.iter().filter(|it| mentions(it, "apiVersion")) {
            let keep = |object, _| {
                found.push(Self {
                    source: self.source.clone(),
                    object,
                })
            };
            // Most values are no manifests. What comes before a fault counts all the same.
            let _ = parse(content, RepeatedKeys::LastWins, keep);
        }
        found.retain(|it| !it.text("/apiVersion").is_empty() && !it.text("/kind").is_empty());
        found
    }

    fn check_own(&self) -> Result<()> {
        let (source, kind) = (&self.source, self.text("/kind"));
        ensure!(
            !self.name().is_empty(),
            "{source}: a {kind} has no metadata.name"
        );
        let is_known = self.group() != ClusterUpgrade::group(&())
            || self.is::<ClusterUpgrade>()
            || self.is::<PlatformRelease>()
            || self.is::<TemplateProof>()
            || self.is::<crate::image::NodeImage>()
            || self.is::<crate::node::upgrade::NodeUpgrade>()
            || self.is::<SpareVM>();
        ensure!(
            is_known,
            "{source}: {} has no kind {kind:?}",
            self.text("/apiVersion")
        );
        Ok(())
    }
}

fn mentions(bytes: &[u8], word: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(word)
}

/// The objects of one file. A repeated key is refused in Refit's own kinds. Elsewhere the last wins, as with kubectl.
pub fn of_file(source: &str, bytes: &[u8]) -> Result<Vec<Manifest>> {
    let mut found = Vec::new();
    let keep = |object, _| {
        found.push(Manifest {
            source: source.into(),
            object,
        })
    };
    parse(bytes, RepeatedKeys::LastWins, keep).with_context(|| source.to_owned())?;
    found.retain(|manifest| manifest.object.is_object());
    let mut own = found.iter().filter(|it| it.is_refits()).peekable();
    if own.peek().is_some() {
        own.try_for_each(Manifest::check_own)?;
        refuse_repeated_keys(bytes).with_context(|| source.to_owned())?;
    }
    Ok(found)
}

fn refuse_repeated_keys(bytes: &[u8]) -> Result<(), ParseError> {
    let Ok(text) = str::from_utf8(bytes) else {
        return parse(bytes, RepeatedKeys::Refuse, |_, _| {});
    };
    let (mut start, mut lines_before) = (0, 0);
    let ends = text.match_indices("\n---").map(|(at, _)| at + 1);
    for end in ends.chain([text.len()]) {
        let document = &text[std::mem::replace(&mut start, end)..end];
        let is_own = OWN_DOMAINS
            .iter()
            .any(|domain| document.contains(&format!("{domain}/v1")));
        if is_own
            && let Err(ParseError::RepeatedKey { key, line }) =
                parse(document.as_bytes(), RepeatedKeys::Refuse, |_, _| {})
        {
            return Err(ParseError::RepeatedKey {
                key,
                line: line + lines_before,
            });
        }
        lines_before += document.lines().count() as u64;
    }
    Ok(())
}

/// Every named object under `paths`, once. One without a namespace gets `namespace`.
pub fn read(paths: &[PathBuf], namespace: &str) -> Result<Vec<Manifest>> {
    let mut all = Vec::new();
    for file in sources(paths)? {
        let (source, bytes) = load(&file)?;
        all.extend(of_file(&source, &bytes)?);
    }
    let all = placed(all, namespace);
    let is_read = |it: &&Manifest| {
        it.is_refits() || it.is_a("", "Secret") || it.group() == names::capi::INFRASTRUCTURE_GROUP
    };
    ensure_unique(all.iter().filter(is_read))?;
    Ok(all)
}

/// The named objects in the order of their identities, each in a namespace, without exact repeats.
pub fn placed(mut all: Vec<Manifest>, namespace: &str) -> Vec<Manifest> {
    // Other tools have objects without a name, such as a Kustomization.
    all.retain(|manifest| !manifest.name().is_empty());
    for manifest in all.iter_mut().filter(|it| it.namespace().is_empty()) {
        manifest.object["metadata"]["namespace"] = namespace.into();
    }
    all.sort_by_cached_key(|manifest| manifest.identity().map(str::to_owned));
    all.dedup_by(|second, first| first.object == second.object);
    all
}

/// Takes objects in the order that [`placed`] gives.
pub fn ensure_unique<'a>(manifests: impl IntoIterator<Item = &'a Manifest>) -> Result<()> {
    let manifests = Vec::from_iter(manifests);
    for pair in manifests.windows(2) {
        let [first, second] = [pair[0], pair[1]];
        if first.identity() == second.identity() {
            let [_, kind, _, name] = first.identity();
            bail!(
                "{kind} {name} is defined twice, differently: in {} and in {}",
                first.source,
                second.source
            );
        }
    }
    Ok(())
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
