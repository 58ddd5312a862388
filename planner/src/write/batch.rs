//! Which actions can share one write. Sharing never reorders the marks, so it only leaves fewer places to stop at.

use refit_crds::names;
use serde_json::{Map, Value, json};

use super::action::Action;
use crate::cluster::Hold;

/// As a merge patch has them: null removes one.
pub type Annotations = Map<String, Value>;

fn marked_machine(action: &Action) -> Option<&str> {
    match action {
        Action::Hold { machine, .. } | Action::Annotate { machine, .. } => Some(machine),
        _ => None,
    }
}

/// Whether two actions that follow each other mark the same Machine.
pub fn go_together(first: &Action, second: &Action) -> bool {
    marked_machine(first).is_some() && marked_machine(first) == marked_machine(second)
}

/// What such actions come to. `holder` is the ClusterUpgrade's name.
pub fn on_machine(marks: &[Action], holder: &str) -> Annotations {
    let mut annotations = Annotations::new();
    let mut set = |key: &str, value: Option<&str>| annotations.insert(key.into(), json!(value));
    for mark in marks {
        if let Action::Hold { hold, .. } = mark {
            let holder_if = |wanted| Some(holder).filter(|_| *hold == wanted);
            set(names::HOLD_ANNOTATION, holder_if(Hold::Held));
            set(names::GUARD_ANNOTATION, holder_if(Hold::Guarded));
        }
        if let Action::Annotate { key, value, .. } = mark {
            set(key, value.as_deref());
        }
    }
    annotations
}

/// What the action notes on the Cluster, if that follows from the snapshot alone and so may be written first.
pub fn on_cluster(action: &Action) -> Option<Annotations> {
    let annotations = match action {
        Action::Record(history) => json!({names::HISTORY_ANNOTATION: json!(history).to_string()}),
        Action::FenceCluster(fence) => fence.annotations(),
        _ => return None,
    };
    annotations.as_object().cloned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hold(machine: &str, hold: Hold) -> Action {
        let machine = machine.into();
        Action::Hold { machine, hold }
    }

    fn proof(machine: &str) -> Action {
        Action::Annotate {
            machine: machine.into(),
            key: names::PROVEN_ANNOTATION,
            value: Some("v1.34.3".into()),
        }
    }

    #[test]
    fn only_neighbouring_marks_of_one_machine_share_a_write() {
        let witness = || Action::ProveHold {
            machine: "b".into(),
        };
        let actions = [
            proof("a"),
            hold("a", Hold::Guarded),
            hold("b", Hold::Held),
            witness(),
            witness(),
            hold("a", Hold::Free),
        ];
        let sizes = actions.chunk_by(go_together).map(<[_]>::len);
        assert_eq!(Vec::from_iter(sizes), [2, 1, 1, 1, 1]);
    }

    #[test]
    fn a_shared_write_leaves_what_the_marks_would_one_by_one() {
        let marks = [hold("a", Hold::Held), proof("a"), hold("a", Hold::Guarded)];
        assert_eq!(
            json!(on_machine(&marks, "prod")),
            json!({"refit.dev/hold": null, "refit.dev/guard": "prod", names::PROVEN_ANNOTATION: "v1.34.3"})
        );
    }
}
