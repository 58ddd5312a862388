//! The one way in which the console changes an object: never one that Git owns, and never from a stale page.

use axum::http::StatusCode;
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use kube::{
    Api, Resource,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
};
use refit_controllers::{
    Error,
    runtime::{
        objects::{Kind, Objects},
        signing,
    },
};
use refit_crds::{names::REFRESH_ANNOTATION, parse::parse, upgrade::ClusterUpgrade};
use refit_planner::{digest::short_digest, ownership::git_tool};
use serde_json::{Value, json};

use crate::{
    problem::{Problem, Result},
    words::say,
};

pub const MANAGER: &str = "refit-console";
/// A controller's write of the status can come between the read and the patch.
const ATTEMPTS: usize = 5;

/// Stands for the object as a page showed it. Unlike the resourceVersion, it outlasts writes of the status.
pub fn stamp(metadata: &ObjectMeta) -> String {
    let mut annotations = metadata.annotations.clone().unwrap_or_default();
    annotations.remove(REFRESH_ANNOTATION);
    short_digest(&json!([
        metadata.uid,
        metadata.generation,
        metadata.labels,
        annotations
    ]))
}

/// What a page needs in order to offer changes.
#[derive(Default)]
pub struct Hold {
    pub stamp: String,
    pub git_tool: Option<&'static str>,
    /// Whether the user has the right, whoever owns the object.
    pub may_write: bool,
    pub read_only: bool,
}

impl Hold {
    pub async fn of<K: Kind>(objects: &Objects, metadata: &ObjectMeta) -> Result<Self> {
        let attributes = json!({
            "verb": if metadata.uid.is_some() { "patch" } else { "create" },
            "group": K::group(&()),
            "resource": K::plural(&()),
            "namespace": objects.namespace,
            "name": metadata.name,
        });
        let question: SelfSubjectAccessReview =
            parse(&json!({"spec": {"resourceAttributes": attributes}}))?;
        let answer = Api::all(objects.client.clone())
            .create(&PostParams::default(), &question)
            .await?;
        let git_tool = git_tool(metadata);
        let may_write = answer.status.is_some_and(|status| status.allowed);
        // Anyone may be given the YAML for a pull request.
        let read_only = git_tool.is_none() && !may_write;
        Ok(Self {
            stamp: stamp(metadata),
            git_tool,
            may_write,
            read_only,
        })
    }
}

pub fn yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).expect("JSON is YAML")
}

pub fn in_git(manifest: &Value) -> Problem {
    let text = say(
        "Git owns this object, so nothing was changed. Merge this into its file; null removes a field.",
    );
    Problem {
        yaml: Some(yaml(manifest)),
        ..Problem::new(StatusCode::CONFLICT, text)
    }
}

/// The change record names who wrote a ClusterUpgrade.
fn is_signed<K: Kind>() -> bool {
    K::kind(&()) == ClusterUpgrade::kind(&())
}

/// Sends a merge patch, if the object still has the stamp `seen`.
pub async fn patch<K: Kind>(
    objects: &Objects,
    name: &str,
    seen: &str,
    mut patch: Value,
    dry_run: bool,
) -> Result<()> {
    let params = PatchParams {
        field_manager: Some(MANAGER.into()),
        dry_run,
        ..PatchParams::default()
    }
    .validation_strict();
    let api = objects.api::<K>();
    for _ in 0..ATTEMPTS {
        let metadata = api.get_metadata(name).await?.metadata;
        if git_tool(&metadata).is_some() && !dry_run {
            (patch["apiVersion"], patch["kind"]) =
                (json!(K::api_version(&())), json!(K::kind(&())));
            patch["metadata"]["name"] = json!(name);
            metadata
                .namespace
                .into_iter()
                .for_each(|namespace| patch["metadata"]["namespace"] = json!(namespace));
            return Err(in_git(&patch));
        }
        if stamp(&metadata) != seen {
            break;
        }
        let mut guarded = patch.clone();
        guarded["metadata"]["resourceVersion"] = json!(metadata.resource_version);
        let outcome = match is_signed::<K>() {
            true => signing::patch(objects, name, &params, &guarded).await,
            false => api.patch(name, &params, &Patch::Merge(guarded)).await,
        };
        match outcome {
            Err(kube::Error::Api(status)) if status.is_conflict() => {}
            outcome => return Ok(outcome.map(drop)?),
        }
    }
    Err(Problem::stale())
}

pub async fn create<K: Kind>(objects: &Objects, object: &Value, dry_run: bool) -> Result<()> {
    let params = PostParams {
        field_manager: Some(MANAGER.into()),
        dry_run,
    };
    let outcome = match is_signed::<K>() {
        true => signing::create(objects, &params, object.clone()).await,
        false => objects
            .api::<K>()
            .create(&params, &parse(object)?)
            .await
            .map_err(Error::from),
    };
    match outcome {
        Err(Error::Kube(kube::Error::Api(status))) if status.is_already_exists() => {
            Err(Problem::invalid(status.message))
        }
        outcome => Ok(outcome.map(drop)?),
    }
}
