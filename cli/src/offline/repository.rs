//! Reads a repository as it really is, and says what it could not read.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use kube::Resource;
use refit_crds::{
    capi::{Cluster, ObjectRef},
    finding::Finding,
    manifests::{self, Manifest, OWN_DOMAINS, ParseError},
    upgrade::ClusterUpgrade,
    wording::text,
};
use refit_planner::{cluster::topology::list, findings::Code, leaves};

use crate::unreadable;

const CLUSTER_API: &str = "cluster.x-k8s.io";
/// The fields by which Kustomize changes what it is given.
const TRANSFORMERS: [&str; 9] = [
    "patches",
    "patchesJson6902",
    "patchesStrategicMerge",
    "replacements",
    "replicas",
    "components",
    "transformers",
    "namePrefix",
    "nameSuffix",
];
/// A patch of Flux's that names none of these leaves a plan as it is.
const PLANNED_KINDS: [&str; 4] = [
    "Cluster",
    "ControlPlane",
    "Machine",
    "InfrastructureProvider",
];

pub struct Repository {
    /// An object that is defined twice is here twice.
    pub manifests: Vec<Manifest>,
    /// What was not read, or not applied.
    pub findings: Vec<Finding>,
    /// The files that the manifests came from.
    pub files: Vec<PathBuf>,
    /// That of the objects which state none.
    pub namespace: String,
}

impl Repository {
    pub fn read(paths: &[PathBuf], namespace: Option<&str>) -> Result<Self> {
        for path in paths.iter().filter(|path| *path != Path::new("-")) {
            path.metadata()
                .with_context(|| path.display().to_string())?;
        }
        let (mut read, mut findings) = (Vec::new(), Vec::new());
        for file in manifests::sources(paths)? {
            match read_file(&file) {
                Ok(manifests) => read.push((file, manifests)),
                Err(finding) => findings.extend(finding),
            }
        }
        let mut patch_files = BTreeSet::new();
        for (file, manifests) in &read {
            findings.extend(
                manifests
                    .iter()
                    .filter_map(|it| unapplied_patches(file, it)),
            );
            patch_files.extend(manifests.iter().flat_map(|it| files_of_patches(file, it)));
        }
        // Such a file has part of an object, and would pass for a second definition.
        read.retain(|(file, _)| {
            !file
                .canonicalize()
                .is_ok_and(|it| patch_files.contains(&it))
        });

        let (files, all): (Vec<_>, Vec<_>) = read.into_iter().unzip();
        let all = all.concat();
        let namespace = namespace
            .or_else(|| usual_namespace(&all))
            .unwrap_or("default")
            .to_owned();
        Ok(Self {
            manifests: manifests::placed(all, &namespace),
            findings,
            files,
            namespace,
        })
    }

    pub fn of_kind<'a, K: Resource<DynamicType = ()>>(
        &'a self,
        namespace: &'a str,
    ) -> impl Iterator<Item = &'a Manifest> + Clone {
        self.manifests
            .iter()
            .filter(move |it| it.is::<K>() && it.namespace() == namespace)
    }

    /// Only an object that is looked for has to be unique.
    pub fn find(&self, namespace: &str, reference: &ObjectRef) -> Result<Option<&Manifest>> {
        let identity = [
            reference.api_group.as_str(),
            &reference.kind,
            namespace,
            &reference.name,
        ];
        let start = self
            .manifests
            .partition_point(|it| it.identity() < identity);
        let mut found = self.manifests[start..]
            .iter()
            .take_while(|it| it.identity() == identity);
        manifests::ensure_unique(found.clone())?;
        Ok(found.next())
    }
}

/// The error says why the file was left out, unless it has nothing to do with Kubernetes.
fn read_file(file: &Path) -> Result<Vec<Manifest>, Option<Finding>> {
    let refuse = |error: anyhow::Error| unreadable::refusal(&file.display().to_string(), &error);
    let (source, bytes) = manifests::load(file).map_err(refuse)?;
    manifests::of_file(&source, &bytes).map_err(|error| {
        let text = unreadable::text_of(&bytes);
        let is_syntax = matches!(error.downcast_ref(), Some(ParseError::Malformed(_)));
        let may_be_planned = OWN_DOMAINS
            .iter()
            .chain(&[CLUSTER_API])
            .any(|it| text.contains(it));
        Some(if is_syntax && unreadable::is_template(&text) {
            unreadable::template(&source, "refit plan -f -")
        } else if is_syntax && !may_be_planned {
            Code::NotChecked.warning(
                &source,
                text!("a file was not read: {error}", error = format!("{error:#}")),
                text!("Correct the file, or leave it out."),
            )
        } else {
            refuse(error)
        })
    })
}

/// Kustomize's own may lack its kind.
fn is_kustomization(file: &Path, manifest: &Manifest) -> bool {
    let has_the_name = file.file_stem().is_some_and(|it| it == "kustomization");
    manifest.group() == "kustomize.config.k8s.io" || (has_the_name && manifest.group().is_empty())
}

fn unapplied_patches(file: &Path, manifest: &Manifest) -> Option<Finding> {
    let object = &manifest.object;
    let changes_objects = if manifest.is_a("kustomize.toolkit.fluxcd.io", "Kustomization") {
        let mut texts = leaves::texts(&object["spec"]["patches"]).into_iter();
        texts.any(|(_, text)| PLANNED_KINDS.iter().any(|kind| text.contains(kind)))
    } else {
        is_kustomization(file, manifest) && TRANSFORMERS.iter().any(|key| !object[key].is_null())
    };
    changes_objects.then(|| {
        let folder = file.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let message = text!("the patches of a Kustomization were not applied, so the cluster may differ from this plan");
        let remedy = text!("Run `kustomize build {folder} | refit plan -f -`.", folder = folder.display());
        Code::NotChecked.warning(&manifest.source, message, remedy)
    })
}

fn files_of_patches(file: &Path, manifest: &Manifest) -> Vec<PathBuf> {
    let Some(folder) = file.parent().filter(|_| is_kustomization(file, manifest)) else {
        return Vec::new();
    };
    let patches = TRANSFORMERS[..3]
        .iter()
        .flat_map(|key| list(&manifest.object[key]));
    let paths = patches.filter_map(|patch| patch.as_str().or(patch["path"].as_str()));
    paths
        .filter_map(|path| folder.join(path).canonicalize().ok())
        .collect()
}

/// Whoever applies the files puts objects without a namespace beside those that have one.
fn usual_namespace(all: &[Manifest]) -> Option<&str> {
    let only_of = |is_telling: fn(&Manifest) -> bool| {
        let stated = all
            .iter()
            .filter(|it| is_telling(it))
            .map(Manifest::namespace);
        let mut stated: BTreeSet<_> = stated.filter(|it| !it.is_empty()).collect();
        stated.pop_first().filter(|_| stated.is_empty())
    };
    only_of(Manifest::is::<Cluster>).or_else(|| {
        only_of(|it| {
            it.is::<ClusterUpgrade>()
                || (it.group().ends_with(CLUSTER_API)
                    && !it.group().starts_with("clusterctl.")
                    && !it.group().starts_with("operator."))
        })
    })
}
