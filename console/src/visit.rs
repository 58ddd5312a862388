//! What a handler is given: a user who has shown credentials, and the object that the address names.

use std::{collections::BTreeSet, sync::Arc};

use axum::{
    extract::{FromRequestParts, Path},
    http::request::Parts,
};
use kube::Client;
use refit_controllers::runtime::{objects::Objects, signing, workload};
use serde::Deserialize;

use crate::{
    Access,
    problem::{Problem, Result},
    ui::Ui,
    unattended::Unattended,
    words::say,
};

pub struct Visit {
    pub ui: Ui,
    pub client: Client,
}

impl FromRequestParts<Arc<Access>> for Visit {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, access: &Arc<Access>) -> Result<Self> {
        let mut visit = Self {
            client: access.client(&parts.headers)?,
            ui: parts.extensions.remove().unwrap_or_default(),
        };
        visit.ui.unattended = Some(Unattended::find(&visit).await);
        Ok(visit)
    }
}

/// What a user may list.
pub struct Listed<T> {
    pub items: Vec<T>,
    /// If they may not list across namespaces, those of theirs in which they may.
    pub within: Option<Vec<String>>,
}

impl Visit {
    pub fn objects(&self, namespace: &str) -> Objects {
        Objects::new(&self.client, namespace)
    }

    /// Kubernetes cannot tell a tenant which namespaces are theirs, so these are the context's and those they name.
    pub async fn everywhere<T, F>(&self, list: impl Fn(Objects) -> F) -> Result<Listed<T>>
    where
        F: Future<Output = Result<Vec<T>>>,
    {
        match list(self.objects("")).await {
            Err(problem) if problem.is_forbidden() => {}
            all => {
                return Ok(Listed {
                    items: all?,
                    within: None,
                });
            }
        }
        let mut namespaces = BTreeSet::from_iter(self.ui.named_namespaces());
        namespaces.insert(self.client.default_namespace().into());
        let (mut items, mut within) = (Vec::new(), Vec::new());
        for namespace in namespaces {
            match list(self.objects(&namespace)).await {
                Err(problem) if problem.is_forbidden() => continue,
                found => items.extend(found?),
            }
            within.push(namespace);
        }
        Ok(Listed {
            items,
            within: Some(within),
        })
    }

    /// The objects inside a cluster, for a user who may read its kubeconfig.
    pub async fn inside(&self, place: &Place) -> Result<Objects> {
        match workload::client(&self.objects(&place.namespace), &place.name)
            .await
            .map_err(Problem::from)
        {
            Ok(client) => Ok(Objects::new(&client, "")),
            Err(mut problem) if problem.is_forbidden() => {
                let text =
                    say("Node configuration needs the right to read the Secret {}-kubeconfig.");
                problem.text = self.ui.with(text, &place.name);
                Err(problem)
            }
            Err(problem) => Err(problem),
        }
    }
}

pub async fn user_name(client: &Client) -> Result<String> {
    Ok(signing::user_name(client).await?)
}

/// Whether it is safe in an API path or a selector.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}

/// A cluster or a provider, and perhaps a group, item or node of it.
#[derive(Deserialize)]
pub struct Place {
    pub namespace: String,
    pub name: String,
    #[serde(default)]
    pub part: String,
}

impl Place {
    pub fn cluster_url(&self) -> String {
        format!("/clusters/{}/{}", self.namespace, self.name)
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Place {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let place = Path::<Self>::from_request_parts(parts, state)
            .await
            .ok()
            .map(|Path(place)| place);
        let is_sound = |it: &Self| {
            is_name(&it.namespace) && is_name(&it.name) && (it.part.is_empty() || is_name(&it.part))
        };
        place.filter(is_sound).ok_or_else(Problem::no_such_page)
    }
}
