//! A control plane that is not fit to be upgraded.

use jiff::{SignedDuration, Timestamp};
use refit_crds::{capi::AnyCondition, finding::Finding, wording::text};

use super::common::clipped;
use crate::{
    cluster::Group,
    findings::{Code, as_warning},
};

/// A control plane is allowed this long to settle, as it does after each replaced Machine.
const SETTLING: SignedDuration = SignedDuration::from_mins(2);
const CONDITIONS: [&str; 3] = [
    "Available",
    "EtcdClusterHealthy",
    "ControlPlaneComponentsHealthy",
];

fn detail(condition: &AnyCondition) -> String {
    let message = condition.message_on_one_line();
    clipped(if message.is_empty() {
        &condition.reason
    } else {
        &message
    })
}

pub(super) fn check(group: &Group, now: Timestamp) -> Vec<Finding> {
    // A Machine that is coming or going is the roll's concern, and the cure may be the next step.
    if group.running().is_some() || group.members().count() > group.replicas as usize {
        return Vec::new();
    }
    let of_group = group
        .conditions
        .iter()
        .filter(|condition| CONDITIONS.contains(&condition.type_.as_str()));
    let joined = group.members().filter(|machine| machine.kubelet.is_some());
    let of_machines =
        joined.filter_map(|machine| Some((&machine.name, machine.condition("Ready")?)));
    let judge = |(name, condition): (&String, &AnyCondition)| {
        let AnyCondition {
            type_,
            status,
            last_transition_time,
            ..
        } = condition;
        let (subject, message) = (
            format!("{name}/{type_}"),
            text!(
                "{condition} of {name} is {status}: {detail}",
                condition = type_,
                name,
                status,
                detail = detail(condition)
            ),
        );
        let has_lasted = last_transition_time
            .as_ref()
            .is_some_and(|since| now.duration_since(since.0) >= SETTLING);
        match status.as_str() {
            "True" => None,
            "False" => {
                let remedy = text!(
                    "Repair the control plane, or delete the Machine at fault. The upgrade then starts by itself."
                );
                let finding = Code::ControlPlaneUnhealthy.blocker(subject, message, remedy);
                Some(if has_lasted {
                    finding
                } else {
                    as_warning(finding)
                })
            }
            _ => Some(Code::NotChecked.info(
                subject,
                message,
                text!("Check it yourself: Cluster API cannot tell."),
            )),
        }
    };
    of_group
        .map(|condition| (&group.name, condition))
        .chain(of_machines)
        .filter_map(judge)
        .collect()
}
