//! When a step has failed, and what keeps its image from being tried again.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::{
    finding::Finding,
    roll::{GivenUp, Restart, Roll},
    upgrade::Wait,
};
use serde_json::json;

use super::{Action, Group, GroupPatch, Input, canary, elapsed, window};
use crate::{digest::short_digest, findings::Code, image::Image};

const BASE_SECONDS: i64 = 3600;
const SECONDS_PER_NODE: i64 = 1800;

fn generation(input: Input) -> i64 {
    input.upgrade.metadata.generation.unwrap_or_default()
}

fn last_restart(roll: &Roll) -> (i64, Timestamp) {
    roll.restarted
        .as_ref()
        .map_or((roll.generation, roll.started.0), |restart| {
            (restart.generation, restart.at.0)
        })
}

/// From when a roll's deadlines count. Time spent suspended or outside a window is not its fault, so any
/// change of the ClusterUpgrade and each opening of a window starts them again.
pub fn clock_start(input: Input, group: &Group, roll: &Roll) -> Timestamp {
    let (seen, since) = last_restart(roll);
    match window::of_roll(input, group, roll) {
        window::State::Open { since: opened }
            if seen == generation(input) && !input.spec.suspend =>
        {
            since.max(opened.unwrap_or(since))
        }
        _ => input.now,
    }
}

/// Records a change of the ClusterUpgrade for [`clock_start`].
pub fn restart_clock(input: Input, group: &Group, roll: &Roll) -> Option<Action> {
    let restarted = Some(Restart {
        generation: generation(input),
        at: Time(input.now),
    });
    (last_restart(roll).0 != generation(input)).then(|| {
        GroupPatch::recording(
            group,
            Some(Roll {
                restarted,
                ..roll.clone()
            }),
        )
        .into()
    })
}

pub fn past_deadline(input: Input, group: &Group, roll: &Roll, wait: &Wait) -> Option<Finding> {
    let trial = canary::settings(input.spec, group).map_or(0, |canary| {
        canary.soak_seconds
            + canary
                .timeout_seconds
                .unwrap_or(canary::DEFAULT_TIMEOUT_SECONDS)
    });
    let usual = BASE_SECONDS + i64::from(trial) + SECONDS_PER_NODE * i64::from(group.replicas);
    let limit =
        SignedDuration::from_secs(input.spec.step_deadline_seconds.map_or(usual, Into::into));
    let since = clock_start(input, group, roll);
    (input.now.duration_since(since) >= limit && !group.paused).then(|| {
        let (name, cluster) = (&group.name, &input.spec.cluster_name);
        let message = format!(
            "the step of {name} is not done after {}: {}",
            elapsed(since, since + limit),
            wait.message
        );
        Code::StepOverdue.blocker(
            name,
            message,
            format!("Mend the cause, then run `refit retry {cluster}`."),
        )
    })
}

/// The image, and all that decides whether it fails.
fn circumstances(input: Input, group: &Group, image: Image) -> String {
    let spec = input.spec;
    let checks = json!([
        canary::settings(spec, group),
        spec.node_agent,
        spec.step_deadline_seconds,
        spec.retry
    ]);
    short_digest(&json!([image.name, image.identity(), checks]))
}

/// The record of a roll that is taken back because it failed.
pub fn give_up(input: Input, group: &Group, roll: &Roll, failure: &Finding) -> GivenUp {
    let barred = Some(circumstances(
        input,
        group,
        Image::named(&roll.to.image, input.snapshot.provider.as_ref().ok()),
    ));
    GivenUp {
        barred,
        ..roll.give_up(&failure.message)
    }
}

/// Why no group may take the image: it has failed on one, and nothing has changed since.
pub fn bar(input: Input, image: Image) -> Option<Finding> {
    input.snapshot.groups().find_map(|group| {
        let given_up = group.roll.as_ref()?.given_up.as_ref()?;
        (given_up.barred.as_ref()? == &circumstances(input, group, image)).then(|| {
            let message = format!(
                "{} was put back because {} failed: {}",
                group.name, image.name, given_up.cause
            );
            let remedy = format!(
                "Map another image, or run `refit retry {}`.",
                input.spec.cluster_name
            );
            Code::ImageFailed.blocker(image.name, message, remedy)
        })
    })
}
