//! The PlatformRelease controller: gives the release to the clusters whose turn it is.

mod images;

use std::time::Duration;

use kube::{ResourceExt, api::ListParams, runtime::events::EventType};
use refit_crds::{
    condition::{self, READY},
    names,
    parse::parse_own,
    release::{PlatformRelease, ReleasePhase},
    upgrade::ClusterUpgrade,
};
use refit_planner::release::{Follower, open_channels, plan};
use serde_json::json;

use crate::{
    Result,
    runtime::{
        context::Context,
        objects::Objects,
        runner::{Pass, RESYNC},
        wakeups::{Change, Topic},
    },
};

/// A soak's end, a window, and clusters that another manager serves wake nobody.
const RECHECK: Duration = Duration::from_secs(10);
const RECHECK_COMPLETE: Duration = Duration::from_secs(120);
const PAGE: u32 = 50;

pub async fn reconcile(pass: Pass, (): (), release: PlatformRelease) -> Result<Duration> {
    pass.follow::<PlatformRelease>("", "", Change::Fleet);
    let listed = pass
        .objects
        .list_raw::<PlatformRelease>(&ListParams::default())
        .await?;
    let all: Vec<PlatformRelease> = listed.iter().flat_map(parse_own).collect();
    let mut followers = Vec::new();
    for channel in open_channels(&release, &all) {
        followers.extend(followers_of(&pass.objects, channel).await?);
    }
    images::supply(&pass, &release, &mut followers).await?;
    let plan = plan(&release, &all, &followers, pass.now);
    for (follower, offer) in &plan.admit {
        let patch = json!({"metadata": {"annotations": {names::RELEASE_ANNOTATION: json!(offer).to_string()}}});
        let objects = Objects::new(&pass.objects.client, &follower.namespace);
        let cluster = &follower.cluster;
        // One tenant's object that refuses the write must not keep the release from the others.
        match objects.merge::<ClusterUpgrade>(&follower.name, patch).await {
            Ok(_) => tracing::info!(cluster, "the release has reached a cluster"),
            Err(error) => tracing::warn!(cluster, %error, "cannot give the release to a cluster"),
        }
    }
    let (status, previous) = (plan.status, release.status.clone().unwrap_or_default());
    pass.context.metrics.release(&release, &status);
    if status != previous {
        pass.objects
            .apply_status::<PlatformRelease>(&release.name_any(), &status)
            .await?;
        if let Some(ready) =
            condition::find(&status.conditions, READY).filter(|_| status.phase != previous.phase)
        {
            let type_ = if status.phase == ReleasePhase::Halted {
                EventType::Warning
            } else {
                EventType::Normal
            };
            pass.event(&release, type_, &ready.reason, &ready.message)
                .await;
        }
    }
    Ok(match status.phase {
        ReleasePhase::Superseded => RESYNC,
        ReleasePhase::Complete => RECHECK_COMPLETE,
        _ => RECHECK,
    })
}

/// Read afresh: on a cache that lagged behind the last pass, more clusters than the limit could be let in.
async fn followers_of(objects: &Objects, channel: &str) -> Result<Vec<Follower>> {
    let api = objects.api::<ClusterUpgrade>();
    let mut params = ListParams::default()
        .fields(&format!("spec.channel={channel}"))
        .limit(PAGE);
    let mut followers = Vec::new();
    loop {
        let page = api.list(&params).await?;
        followers.extend(
            page.iter()
                .filter_map(|object| Follower::of(&parse_own(&json!(object)).ok()?)),
        );
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(followers);
        }
    }
}

/// Wakes the releases, because one of them or one of their clusters has changed.
pub fn wake(context: &Context) {
    context
        .wakeups
        .publish(&Topic::of::<PlatformRelease>("", "", Change::Fleet));
}
