//! What the controller writes on a Node.

use refit_crds::node::{
    NodePhase, handoff,
    upgrade::{FORMAT_1_ORDER, STATE},
};
use serde_json::{Map, Value, json};

use super::{
    member::{Member, brief},
    policy,
};

/// The merge patch that brings the Node in line, if it is not.
pub(super) fn patch(member: &Member) -> Option<Value> {
    let (node, marks) = (member.node, &member.marks);
    let (mut annotations, mut spec) = (Map::new(), Map::new());
    let mut mark = |key: &str, value: Option<&str>| {
        if node.mark(key) != value {
            annotations.insert(key.into(), json!(value));
        }
    };
    if marks.disrupted.is_some() || marks.release {
        mark(handoff::DISRUPTED, marks.disrupted.as_deref());
    }
    if marks.approval_used {
        mark(handoff::APPROVED, None);
    }
    if marks.cordon {
        mark(handoff::CORDONED, Some("true"));
        spec.insert("unschedulable".into(), true.into());
    } else if !node.unschedulable {
        // Someone lifted our cordon, so a later one is theirs.
        mark(handoff::CORDONED, None);
    } else if marks.release && node.mark(handoff::CORDONED).is_some() {
        mark(handoff::CORDONED, None);
        spec.insert("unschedulable".into(), Value::Null);
    }
    if let Some(renewed) = member
        .status()
        .and_then(|status| status.certificates_renewed.as_ref())
    {
        mark(handoff::CERTIFICATES_RENEWED, Some(&renewed.0.to_string()));
    }
    // A NodeConfig that was made anew says nothing yet, which is no reason to forget.
    if let Some(expiry) = member
        .status()
        .and_then(|it| it.certificates_expire.as_ref())
    {
        mark(handoff::CERTIFICATES_EXPIRE, Some(&expiry.0.to_string()));
    }
    if let Some(keys) = member.status().and_then(|it| it.encryption.as_ref()) {
        let text = keys.from_item.then(|| json!(keys.fingerprints).to_string());
        mark(handoff::ENCRYPTION_KEYS, text.as_deref());
    }
    let changes = policy::changes(member).join(",");
    mark(
        handoff::CHANGES,
        Some(&*changes).filter(|ids| !ids.is_empty()),
    );
    mark(FORMAT_1_ORDER, None);
    mark(
        STATE,
        super::upgrade::state(member)
            .map(|state| state.annotation())
            .as_deref(),
    );
    let tainted = node.has_taint(handoff::STARTUP_TAINT);
    let configured = handoff::configured(&node.annotations).is_ok();
    if tainted || !configured {
        match unconfigured(member) {
            None => {
                mark(handoff::CONFIGURED, Some("true"));
                let others: Vec<_> = node
                    .taints
                    .iter()
                    .filter(|taint| taint.key != handoff::STARTUP_TAINT)
                    .collect();
                spec.extend(tainted.then(|| ("taints".into(), json!(others))));
            }
            Some(cause) if !configured => mark(handoff::CONFIGURED, Some(&cause)),
            Some(_) => {}
        }
    }
    let changed = !annotations.is_empty() || !spec.is_empty();
    changed.then(|| json!({"metadata": {"annotations": annotations}, "spec": spec}))
}

/// Why the node does not yet have all that it should.
fn unconfigured(member: &Member) -> Option<String> {
    let spec = &member.config.spec;
    if member.phase == NodePhase::Failed {
        return member.trouble().map(|cause| format!("Failed: {cause}"));
    }
    if let Some(waiting) = &member.waiting {
        return Some(format!("{}: {}", waiting.reason, waiting.message));
    }
    let done = member.phase == NodePhase::Applied
        && spec.revision == member.wanted.revision
        && spec.slot.is_none();
    let doing = member
        .status()
        .map(|status| &status.message)
        .filter(|_| member.phase == NodePhase::Applying);
    match doing.filter(|message| !message.is_empty()) {
        _ if done => None,
        Some(message) => Some(format!("Applying: {}", brief(message))),
        None => Some("Applying: the agent has not yet verified the node's configuration".into()),
    }
}
