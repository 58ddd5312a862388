use refit_crds::{names, record::Ending};
use serde_json::Value;

use super::{signature::Signature, *};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

/// A ClusterUpgrade as the API server keeps it, and the manager's record of it.
struct Desk {
    object: Value,
    record: Record,
}

impl Desk {
    fn created_by(user: &str) -> Self {
        let annotations =
            json!({names::WRITERS_ANNOTATION: Signature::of_creation(user).to_string()});
        let object = json!({
            "metadata": {"name": "prod", "uid": "first", "generation": 1, "annotations": annotations},
            "spec": {"clusterName": "prod", "providerRef": {"name": "dc1"}, "version": "1.33"},
        });
        let record = Record::default();
        Self { object, record }
    }

    fn write(&mut self, user: Option<&str>, field: &str, value: Value) {
        let before = self.object.clone();
        self.object["spec"][field] = value;
        self.object["metadata"]["generation"] =
            json!(before["metadata"]["generation"].as_i64().unwrap() + 1);
        if let Some(user) = user {
            let lines = signature::sign(&before, &self.object, user);
            self.object["metadata"]["annotations"][names::WRITERS_ANNOTATION] = json!(lines);
        }
    }

    /// The changes that a look adds.
    fn look(&mut self) -> Vec<String> {
        let upgrade = serde_json::from_value(self.object.clone()).unwrap();
        let known = self.record.changes.len();
        self.record = update(&self.record, &upgrade, None, true, NOW);
        let added = self.record.changes.iter().skip(known);
        added
            .map(|it| {
                format!(
                    "{} {} {}",
                    it.user.as_deref().unwrap_or("?"),
                    it.field,
                    it.value.join(";")
                )
            })
            .collect()
    }

    fn see(&mut self, roll: &Value) {
        let upgrade = serde_json::from_value(self.object.clone()).unwrap();
        let roll = serde_json::from_value(roll.clone()).unwrap();
        self.record = update(
            &self.record,
            &upgrade,
            Some(&[("a", Some(&roll))]),
            true,
            NOW,
        );
    }
}

#[test]
fn each_field_goes_to_its_own_writer_though_the_manager_missed_the_writes_between() {
    let mut desk = Desk::created_by("creator");
    assert_eq!(desk.look(), ["creator version 1.33"]);
    desk.write(Some("the asker"), "version", json!("1.34"));
    desk.write(Some("pauser"), "suspend", json!(true));
    assert_eq!(
        desk.look(),
        ["pauser suspend true", "the asker version 1.34"]
    );
    assert_eq!(desk.look(), [""; 0]);
}

#[test]
fn a_write_that_is_not_signed_is_laid_at_nobodys_door() {
    let mut desk = Desk::created_by("creator");
    desk.look();
    desk.write(Some("asker"), "version", json!("1.34"));
    desk.write(None, "version", json!("1.35"));
    desk.write(Some("pauser"), "suspend", json!(true));
    assert_eq!(desk.look(), ["pauser suspend true", "? version 1.35"]);
}

#[test]
fn the_lines_of_a_moved_object_sign_none_of_its_later_writes() {
    let mut desk = Desk::created_by("creator");
    desk.write(Some("asker"), "version", json!("1.34"));
    desk.look();
    desk.object["metadata"]["uid"] = json!("second");
    desk.object["metadata"]["generation"] = json!(1);
    assert_eq!(desk.look(), [""; 0]);
    desk.write(None, "version", json!("1.35"));
    assert_eq!(desk.look(), ["? version 1.35"]);
}

#[test]
fn a_signature_counts_only_while_the_policy_is_in_force() {
    let upgrade = serde_json::from_value(Desk::created_by("creator").object).unwrap();
    let record = update(&Record::default(), &upgrade, None, false, NOW);
    assert_eq!(record.changes[0].user, None);
}

#[test]
fn a_job_is_not_copied_and_small_changes_do_not_push_out_who_asked() {
    let mut desk = Desk::created_by("creator");
    desk.look();
    let gate = json!({"name": "g", "namespace": "n", "job": {"password": "hunter22"}});
    desk.write(Some("asker"), "canary", json!({"gates": [gate]}));
    assert_eq!(desk.look(), ["asker canary "]);
    for turn in 0..100 {
        desk.write(Some("pauser"), "suspend", json!(turn % 2 == 0));
        desk.look();
    }
    assert_eq!(desk.record.changes.len(), 1 + KEPT_CHANGES);
    assert_eq!(desk.record.changes[0].user.as_deref(), Some("creator"));
}

#[test]
fn an_attempt_outlasts_its_correction_and_its_revert() {
    let revision =
        |version, image| json!({"version": version, "machineTemplate": image, "image": image});
    let roll = |image, started| {
        let (from, to) = (revision("v1.33.4", "old"), revision("v1.34.3", image));
        json!({"generation": 1, "goal": "v1.34.3", "from": from, "to": to, "started": started, "held": true})
    };
    let mut desk = Desk::created_by("creator");
    let mut wrong = roll("wrong", "2026-01-01T00:00:00Z");
    let finding = json!({"code": "WrongKubelet", "severity": "Blocker", "subject": "m", "message": "it is old", "remedy": ""});
    let failure = json!({"finding": finding, "since": "2026-01-01T00:01:00Z"});
    wrong["evidence"] =
        json!({"version": "v1.34.3", "image": "wrong", "circumstances": "", "failure": failure});
    desk.see(&wrong);
    let mut dead = roll("dead", "2026-01-01T00:02:00Z");
    desk.see(&dead);
    dead["to"] = revision("v1.33.4", "old");
    dead["givenUp"] = json!({"version": "v1.34.3", "image": "dead", "cause": "no node"});
    desk.see(&dead);
    let mut good = roll("good", "2026-01-01T00:04:00Z");
    desk.see(&good);
    good["ended"] = json!("2026-01-01T00:05:00Z");
    desk.see(&good);
    desk.see(&good);

    let attempts = desk.record.attempts.iter();
    let shown = attempts.map(|it| (it.template.as_str(), it.outcome, it.cause.as_deref()));
    let expected = [
        ("wrong", Ending::Corrected, Some("WrongKubelet: it is old")),
        ("dead", Ending::Reverted, Some("no node")),
        ("good", Ending::Done, None),
    ];
    assert_eq!(Vec::from_iter(shown), expected);
}
