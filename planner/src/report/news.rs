//! What has changed in an upgrade's status, as lines for a log.

use refit_crds::{
    condition::{self, READY},
    upgrade::{StepState, UpgradeStatus},
};

/// The nodes whose state is new, then where the upgrade stands, if that is new. The passing of time is no news.
pub fn since(before: Option<&UpgradeStatus>, now: &UpgradeStatus) -> Vec<String> {
    let mut lines = nodes_since(before, now);
    let standing_now = standing(now);
    if before.map(standing).as_ref() != Some(&standing_now) {
        lines.push(standing_now);
    }
    lines
}

pub fn nodes_since(before: Option<&UpgradeStatus>, now: &UpgradeStatus) -> Vec<String> {
    let known = before.map_or(&[][..], |status| &status.new_nodes);
    let changed = now.new_nodes.iter().filter(|node| !known.contains(node));
    changed
        .map(|node| format!("      Node {}: {:?}", node.name, node.state))
        .collect()
}

fn standing(status: &UpgradeStatus) -> String {
    let mut steps = status.steps.iter();
    let running = steps.find(|step| step.state == StepState::Running);
    let step = running.map(|it| {
        format!(
            "{} to {} {}/{}  ",
            it.group, it.to, it.replaced, it.machines
        )
    });
    format!(
        "{:>3}%  {}{}",
        status.progress,
        step.unwrap_or_default(),
        doing(status)
    )
}

/// While the upgrade waits, `Ready` has the wait's message and the time that it has lasted. This leaves the time out.
fn doing(status: &UpgradeStatus) -> &str {
    let Some(ready) = condition::find(&status.conditions, READY) else {
        return "";
    };
    let wait = status
        .waiting
        .as_ref()
        .filter(|it| it.reason == ready.reason);
    wait.map_or(&ready.message, |it| &it.message)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn status(reason: &str, message: &str, replaced: u32, seconds_left: u32) -> UpgradeStatus {
        let status = json!({
            "phase": "Upgrading",
            "progress": replaced * 50,
            "estimatedSeconds": seconds_left,
            "steps": [{"group": "cp", "role": "ControlPlane", "from": "v1.33.4", "to": "v1.34.3", "template": "t",
                "machines": 2, "replaced": replaced, "state": "Running", "estimatedSeconds": seconds_left}],
            "waiting": {"reason": "NodeNotJoined", "subject": "a", "message": "Machine a has no Node yet"},
            "conditions": [{"type": "Ready", "status": "False", "reason": reason, "message": message,
                "lastTransitionTime": "2026-01-01T00:00:00Z"}],
        });
        serde_json::from_value(status).unwrap()
    }

    fn joining(spent: &str, replaced: u32, seconds_left: u32) -> UpgradeStatus {
        let message = format!("Machine a has no Node yet (for {spent})");
        status("NodeNotJoined", &message, replaced, seconds_left)
    }

    #[test]
    fn a_longer_wait_or_a_new_estimate_is_no_news() {
        let first = joining("under a minute", 0, 600);
        assert_eq!(
            since(None, &first),
            ["  0%  cp to v1.34.3 0/2  Machine a has no Node yet"]
        );
        assert_eq!(since(Some(&first), &joining("2 min", 0, 480)), [""; 0]);
    }

    #[test]
    fn a_replaced_node_or_a_pause_is_news() {
        let first = joining("2 min", 0, 600);
        assert_eq!(
            since(Some(&first), &joining("2 min", 1, 600)),
            [" 50%  cp to v1.34.3 1/2  Machine a has no Node yet"]
        );
        assert_eq!(
            since(
                Some(&first),
                &status("Suspended", "spec.suspend is set", 0, 600)
            ),
            ["  0%  cp to v1.34.3 0/2  spec.suspend is set"]
        );
    }
}
