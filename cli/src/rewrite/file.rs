//! A file of manifests that is being edited in memory. After each edit its text is read again, and has to
//! give exactly the objects that were meant.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use refit_crds::manifests::{self, RepeatedKeys};
use serde_json::Value;

use super::{
    splice::{self, Splice},
    tree::{self, Holder, Node, Shape},
};

const BOM: &str = "\u{feff}";
const UNSAFE: &str = "its layout is one that Refit cannot edit safely: make this change by hand";

pub struct File {
    pub path: PathBuf,
    pub objects: Vec<Value>,
    pub is_changed: bool,
    bytes: Vec<u8>,
}

/// A value to set, or with none to remove. The path has keys, and the positions of items.
struct Difference<'a> {
    path: Vec<String>,
    value: Option<&'a Value>,
}

impl File {
    pub fn open(path: PathBuf) -> Result<Self> {
        let (source, bytes) = manifests::load(&path)?;
        Ok(Self {
            objects: objects_in(&bytes).context(source)?,
            is_changed: false,
            path,
            bytes,
        })
    }

    /// The same text, for a file that does not exist yet.
    pub fn copy_to(&self, path: PathBuf) -> Result<Self> {
        ensure!(!path.exists(), "{} is in the way", path.display());
        Ok(Self {
            path,
            objects: self.objects.clone(),
            is_changed: true,
            bytes: self.bytes.clone(),
        })
    }

    /// JSON has no way to put a second object after such a file's only one.
    pub fn is_lone_json_object(&self) -> Result<bool> {
        let extension = self.path.extension().unwrap_or_default();
        let roots = tree::documents(self.text()?)?;
        let objects = tree::objects(&roots, Holder::Document);
        Ok(
            extension.eq_ignore_ascii_case("json")
                && matches!(objects[..], [(_, Holder::Document)]),
        )
    }

    /// Makes the object at `index` equal `wanted`, touching only the values that differ.
    pub fn change(&mut self, index: usize, wanted: Value) -> Result<()> {
        let mut differences = Vec::new();
        compare(&self.objects[index], &wanted, &[], &mut differences);
        for difference in &differences {
            let field = difference.path.join(".");
            self.edit(index, |text, roots, object, _| {
                splice_for(text, roots, object, difference)
            })
            .with_context(|| format!("cannot change {field}"))?;
        }
        self.objects[index] = wanted;
        self.verify()
    }

    /// Puts a second object like that at `index` after it.
    pub fn repeat(&mut self, index: usize) -> Result<()> {
        self.edit(index, |text, _, object, holder| {
            Ok(splice::repeat(text, object, holder))
        })?;
        self.objects.insert(index, self.objects[index].clone());
        self.verify()
    }

    /// Puts `value` after the item at `position` of the list `key`, in the object at `index`.
    pub fn add_item(
        &mut self,
        index: usize,
        key: &str,
        position: usize,
        value: Value,
    ) -> Result<()> {
        self.edit(index, |text, _, object, _| {
            match object.get(key).map(|list| &list.shape) {
                Some(Shape::Sequence(items, style)) => {
                    Ok(splice::repeat(text, &items[position], Holder::List(*style)))
                }
                _ => bail!(UNSAFE),
            }
        })?;
        let items = self.objects[index][key].as_array_mut().context(UNSAFE)?;
        items.insert(position, items[position].clone());
        let mut wanted = self.objects[index].clone();
        wanted[key][position + 1] = value;
        self.change(index, wanted)
    }

    /// Replaces the file in one step, keeping its mode and any link to it.
    pub fn save(&self) -> Result<()> {
        let Ok(path) = self.path.canonicalize() else {
            return Ok(fs::write(&self.path, &self.bytes)?);
        };
        let mut new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
        new.write_all(&self.bytes)?;
        fs::set_permissions(&new, fs::metadata(&path)?.permissions())?;
        new.persist(path)?;
        Ok(())
    }

    fn text(&self) -> Result<&str> {
        let text = str::from_utf8(&self.bytes).ok();
        let text = text.context("it is not in UTF-8: save it so")?;
        Ok(text.strip_prefix(BOM).unwrap_or(text))
    }

    fn edit(
        &mut self,
        index: usize,
        make: impl FnOnce(&str, &[Node], &Node, Holder) -> Result<Splice>,
    ) -> Result<()> {
        ensure!(
            self.objects.iter().all(|object| object["sops"].is_null()),
            "SOPS has sealed the file, and would refuse it after any change: keep Secrets in files of their own"
        );
        let text = self.text()?;
        let roots = tree::documents(text)?;
        let objects = tree::objects(&roots, Holder::Document);
        ensure!(objects.len() == self.objects.len(), UNSAFE);
        let (object, holder) = objects[index];
        let Splice { range, text: new } = make(text, &roots, object, holder)?;
        let bom = self.bytes.len() - text.len();
        self.bytes
            .splice(bom + range.start..bom + range.end, new.into_bytes());
        self.is_changed = true;
        Ok(())
    }

    fn verify(&self) -> Result<()> {
        let read = objects_in(&self.bytes);
        ensure!(read.is_ok_and(|read| read == self.objects), UNSAFE);
        Ok(())
    }
}

fn objects_in(bytes: &[u8]) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    manifests::parse(bytes, RepeatedKeys::LastWins, |value, _| {
        objects.push(value)
    })?;
    objects.retain(Value::is_object);
    Ok(objects)
}

/// Additions come before removals, so that no mapping is empty on the way.
fn compare<'a>(old: &Value, new: &'a Value, path: &[String], found: &mut Vec<Difference<'a>>) {
    let below = |step: &dyn ToString| [path, &[step.to_string()]].concat();
    let difference = |path, value| Difference { path, value };
    match (old, new) {
        _ if old == new => {}
        (Value::Object(old), Value::Object(new)) if !new.is_empty() => {
            for (key, value) in new {
                match old.get(key) {
                    Some(old) => compare(old, value, &below(key), found),
                    None => found.push(difference(below(key), Some(value))),
                }
            }
            let gone = old.keys().filter(|key| !new.contains_key(*key));
            found.extend(gone.map(|key| difference(below(key), None)));
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (position, (old, new)) in old.iter().zip(new).enumerate() {
                compare(old, new, &below(&position), found);
            }
        }
        _ => found.push(difference(path.into(), Some(new))),
    }
}

fn splice_for(text: &str, roots: &[Node], object: &Node, change: &Difference) -> Result<Splice> {
    let (mut key, mut node) = (None, object);
    for (depth, step) in change.path.iter().enumerate() {
        ensure_unshared(text, roots, node)?;
        if let Shape::Sequence(items, _) = &node.shape {
            (key, node) = (None, items.get(step.parse::<usize>()?).context(UNSAFE)?);
            continue;
        }
        let is_last = depth + 1 == change.path.len();
        let mut keys = node.entries().iter().map(|(key, _)| key.text());
        match (keys.position(|key| key == Some(step)), change.value) {
            (Some(index), None) if is_last => return Ok(splice::remove(text, node, index)),
            (Some(index), _) => {
                let entry = &node.entries()[index];
                (key, node) = (Some(&entry.0), &entry.1);
            }
            (None, _) if node.get("<<").is_some() => {
                bail!(
                    "line {} merges in other keys: write them out",
                    line(text, node)
                )
            }
            (None, Some(value)) if is_last => return Ok(splice::add(text, node, step, value)),
            (None, _) => bail!(UNSAFE),
        }
    }
    ensure_unshared(text, roots, node)?;
    splice::replace(text, key, node, change.value.context(UNSAFE)?)
}

/// Whether a change of a shared value is meant for one of its places or for all, only its author knows.
fn ensure_unshared(text: &str, roots: &[Node], node: &Node) -> Result<()> {
    let is_repeated = node.anchor != 0 && roots.iter().any(|root| root.has_alias_of(node.anchor));
    ensure!(
        !is_repeated && !matches!(node.shape, Shape::Alias(_)),
        "an alias shares the value at line {} with another place: write it out in both",
        line(text, node)
    );
    Ok(())
}

fn line(text: &str, node: &Node) -> usize {
    1 + text[..node.range.start].matches('\n').count()
}
