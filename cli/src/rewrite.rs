//! `refit plan --write`: puts the next step into the user's files.

mod file;
mod splice;
mod tree;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use kube::{Resource, ResourceExt};
use refit_crds::{
    capi::{ObjectRef, group_of},
    parse::parse_own,
    upgrade::ClusterUpgrade,
};
use refit_planner::{
    cluster::releases::Located,
    write::files::{self, Change},
};
use serde_json::{Value, json};

use self::file::File;

const KUSTOMIZATIONS: [&str; 2] = ["kustomization.yaml", "kustomization.yml"];

/// Nothing is saved until every edit has been made in memory.
struct Draft<'a> {
    files: Vec<File>,
    /// The cluster's.
    namespace: String,
    /// That of an object which states none.
    default_namespace: &'a str,
}

/// An object, by the position of its file and its own in that.
#[derive(Clone, Copy)]
struct Place {
    file: usize,
    object: usize,
}

/// Makes the files state `upgrade` and the changes. Returns those that it wrote.
pub fn write(
    paths: &[PathBuf],
    default_namespace: &str,
    upgrade: &ClusterUpgrade,
    changes: &[Change],
) -> Result<Vec<PathBuf>> {
    let mut draft = Draft {
        files: open(paths)?,
        namespace: upgrade.namespace().unwrap_or_default(),
        default_namespace,
    };
    draft.state(upgrade)?;
    let mut last = None;
    for change in changes {
        match change {
            Change::Copy { source, name, spec } => draft.copy(source, name, spec)?,
            Change::Set { object, fields } => {
                last = Some(draft.set(draft.locate(object)?, fields)?)
            }
            Change::Move {
                object,
                field,
                version,
            } => {
                let place = draft.locate_release(object)?;
                last = Some(draft.set(place, &[(field, json!(version))])?);
            }
        }
    }
    // The group's file comes last: a run that is cut short leaves no reference without its template.
    let mut changed: Vec<_> = draft.files.iter().enumerate().collect();
    changed.retain(|(_, file)| file.is_changed);
    changed.sort_by_key(|(index, _)| Some(*index) == last);
    for (_, file) in &changed {
        let path = file.path.display();
        file.save().with_context(|| format!("writing {path}"))?;
    }
    Ok(changed.iter().map(|(_, file)| file.path.clone()).collect())
}

/// Each file once, by whatever names it was reached.
fn open(paths: &[PathBuf]) -> Result<Vec<File>> {
    let (mut seen, mut files) = (BTreeSet::new(), Vec::new());
    for path in paths.iter().cloned() {
        ensure!(path.is_file(), "{} is no file to write to", path.display());
        if seen.insert(path.canonicalize()?) {
            files.push(File::open(path)?);
        }
    }
    Ok(files)
}

impl Draft<'_> {
    /// Writes the fields of the spec that the flags have changed.
    fn state(&mut self, upgrade: &ClusterUpgrade) -> Result<()> {
        let reference = ObjectRef {
            api_group: ClusterUpgrade::group(&()).into(),
            kind: ClusterUpgrade::kind(&()).into(),
            name: upgrade.name_any(),
        };
        let place = self.find(&reference)?.with_context(|| {
            let cluster = &upgrade.spec.cluster_name;
            format!("the files have no ClusterUpgrade for {cluster}: add one, or nothing holds the rollout")
        })?;
        let mut wanted = self.object(place).clone();
        let stated = json!(parse_own::<ClusterUpgrade>(&wanted)?.spec);
        let intended = json!(upgrade.spec);
        let keys = [&stated, &intended].map(|spec| spec.as_object().into_iter().flatten());
        let spec = wanted["spec"].as_object_mut().context("no spec")?;
        for (key, _) in keys.into_iter().flatten() {
            match intended.get(key) {
                value if value == stated.get(key) => None,
                Some(value) => spec.insert(key.clone(), value.clone()),
                None => spec.remove(key),
            };
        }
        self.edit(place, |file| file.change(place.object, wanted))
    }

    /// Returns the position of the object's file.
    fn set(&mut self, place: Place, fields: &[(&str, Value)]) -> Result<usize> {
        let mut wanted = self.object(place).clone();
        for (path, value) in fields {
            let keys = path.split('.');
            *keys.fold(&mut wanted, |parent, key| &mut parent[key]) = value.clone();
        }
        self.edit(place, |file| file.change(place.object, wanted))?;
        Ok(place.file)
    }

    fn copy(&mut self, source: &ObjectRef, name: &str, spec: &Value) -> Result<()> {
        if let Some(existing) = self.find(&source.sibling(name))? {
            ensure!(
                self.object(existing)["spec"] == *spec,
                "{}: {} {name} is not the template that Refit would write under that name: rename it",
                self.files[existing.file].path.display(),
                source.kind
            );
            return Ok(());
        }
        let place = self.locate(source)?;
        let wanted = files::copy_of(self.object(place), name, spec);
        if self.edit(place, |file| file.is_lone_json_object())? {
            return self.copy_to_new_file(place, name, wanted);
        }
        self.edit(place, |file| {
            file.repeat(place.object)?;
            file.change(place.object + 1, wanted)
        })
    }

    fn copy_to_new_file(&mut self, place: Place, name: &str, wanted: Value) -> Result<()> {
        let source = self.files[place.file].path.clone();
        let name = format!("{name}.json");
        let copy = self.edit(place, |file| {
            let mut copy = file.copy_to(source.with_file_name(&name))?;
            copy.change(0, wanted)?;
            Ok(copy)
        })?;
        self.files.push(copy);
        // Kustomize builds only the files that it is told of.
        for file in &mut self.files {
            if let Some((position, entry)) = listing(file, &source) {
                let entry = Path::new(&entry).with_file_name(&name);
                file.add_item(0, "resources", position, json!(entry))
                    .with_context(|| file.path.display().to_string())?;
            }
        }
        Ok(())
    }

    fn object(&self, place: Place) -> &Value {
        &self.files[place.file].objects[place.object]
    }

    /// Names the file and the object in an error.
    fn edit<T>(&mut self, place: Place, edit: impl FnOnce(&mut File) -> Result<T>) -> Result<T> {
        let object = self.object(place);
        let (kind, name) = (text(&object["kind"]), text(&object["metadata"]["name"]));
        let what = format!("{}: {kind} {name}", self.files[place.file].path.display());
        edit(&mut self.files[place.file]).context(what)
    }

    fn locate(&self, reference: &ObjectRef) -> Result<Place> {
        let ObjectRef { kind, name, .. } = reference;
        let place = self.find(reference)?;
        place.with_context(|| format!("{kind} {name} is not among the files"))
    }

    fn locate_release(&self, object: &Located) -> Result<Place> {
        let reference = ObjectRef {
            api_group: group_of(&object.api_version).into(),
            kind: object.kind.clone(),
            name: object.name.clone(),
        };
        let place = self.find_in(&object.namespace, &reference)?;
        place.with_context(|| {
            format!(
                "{} is inside another object, where Refit does not write",
                object.title()
            )
        })
    }

    fn find(&self, reference: &ObjectRef) -> Result<Option<Place>> {
        self.find_in(&self.namespace, reference)
    }

    fn find_in(&self, home: &str, reference: &ObjectRef) -> Result<Option<Place>> {
        let is_it = |object: &Value| {
            let namespace = match text(&object["metadata"]["namespace"]) {
                "" => self.default_namespace,
                stated => stated,
            };
            group_of(text(&object["apiVersion"])) == reference.api_group
                && object["kind"] == reference.kind
                && object["metadata"]["name"] == reference.name
                && namespace == home
        };
        let mut places = Vec::new();
        for (file, File { objects, .. }) in self.files.iter().enumerate() {
            let matching = (0..objects.len()).filter(|object| is_it(&objects[*object]));
            places.extend(matching.map(|object| Place { file, object }));
        }
        if let [first, second, ..] = places[..] {
            let [first, second] = [first, second].map(|it| self.files[it.file].path.display());
            let ObjectRef { kind, name, .. } = reference;
            bail!("{kind} {name} is defined twice, in {first} and in {second}: keep one");
        }
        Ok(places.pop())
    }
}

/// The entry of a kustomization's resources that names `source`, and its position.
fn listing(file: &File, source: &Path) -> Option<(usize, String)> {
    let name = file.path.file_name()?.to_str()?;
    let kustomization = file
        .objects
        .first()
        .filter(|_| KUSTOMIZATIONS.contains(&name))?;
    let (folder, source) = (file.path.parent()?, source.canonicalize().ok()?);
    let entries = kustomization["resources"].as_array()?.iter().map(text);
    let is_source = |entry| {
        folder
            .join(entry)
            .canonicalize()
            .is_ok_and(|it| it == source)
    };
    let (position, entry) = entries.enumerate().find(|(_, entry)| is_source(*entry))?;
    Some((position, entry.into()))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
