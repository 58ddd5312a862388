//! When a platform's templates were listed, and having them listed now.

use std::time::Duration;

use axum::http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{Patch, PatchParams};
use refit_controllers::runtime::objects::Objects;
use refit_crds::{names::REFRESH_ANNOTATION, provider::InfrastructureProvider};
use serde_json::json;

use crate::{
    change::{Hold, MANAGER},
    problem::{Problem, Result},
    words::say,
};

const ANSWER_LIMIT: Duration = Duration::from_secs(30);
const PACE: Duration = Duration::from_millis(250);

pub struct Listing {
    /// Absent where the platform is not asked.
    pub at: Option<Time>,
    pub can_refresh: bool,
}

impl Listing {
    pub fn of(provider: &InfrastructureProvider, hold: &Hold) -> Self {
        Self {
            at: provider.status.as_ref().and_then(|it| it.listed_at.clone()),
            can_refresh: hold.may_write,
        }
    }
}

/// Returns once the manager has answered, so that the next page has the new list. Git has no say in this annotation.
pub async fn refresh(objects: &Objects, name: &str) -> Result<()> {
    let params = PatchParams {
        field_manager: Some(MANAGER.into()),
        ..PatchParams::default()
    };
    let request =
        json!({"metadata": {"annotations": {REFRESH_ANNOTATION: Timestamp::now().to_string()}}});
    let providers = objects.api::<InfrastructureProvider>();
    providers
        .patch(name, &params, &Patch::Merge(request))
        .await?;

    let answered = async {
        let read = async || objects.get_own::<InfrastructureProvider>(name).await;
        while read().await?.is_some_and(|it| it.awaits_refresh()) {
            tokio::time::sleep(PACE).await;
        }
        Ok(())
    };
    let outcome = tokio::time::timeout(ANSWER_LIMIT, answered).await;
    outcome.unwrap_or_else(|_| {
        let text = say("The manager has not listed the templates yet. Load the page again later.");
        Err(Problem::new(StatusCode::GATEWAY_TIMEOUT, text))
    })
}
