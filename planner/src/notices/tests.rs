use super::*;

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn status(phase: &str, group: Value) -> Value {
    let mut described =
        json!({"name": "a", "role": "Worker", "version": "v1.33.4", "replicas": 1, "upToDate": 1});
    described
        .as_object_mut()
        .unwrap()
        .extend(group.as_object().unwrap().clone());
    json!({"phase": phase, "currentVersion": "v1.33.4", "targetVersion": "v1.35.1", "groups": [described]})
}

fn rolling(to: &str, given_up: Value) -> Value {
    let revision =
        |version| json!({"version": version, "machineTemplate": version, "image": "debian"});
    let roll = json!({
        "generation": 1, "goal": "v1.35.1", "from": revision("v1.33.4"), "to": revision(to),
        "started": "2026-01-01T00:00:00Z", "held": true, "givenUp": given_up,
    });
    status("Upgrading", json!({"roll": roll}))
}

fn stalled(mut status: Value, message: &str) -> Value {
    let time = "2026-01-01T00:00:00Z";
    let condition = json!({"type": STALLED, "status": "True", "reason": "MachineStalled", "message": message, "lastTransitionTime": time});
    status["conditions"] = json!([condition]);
    status
}

fn notices_of(statuses: &[Value]) -> Notices {
    let mut previous = UpgradeStatus::default();
    for status in statuses {
        let mut status: UpgradeStatus = serde_json::from_value(status.clone()).unwrap();
        status.notices = follow(&previous, &status, NOW);
        previous = status;
    }
    previous.notices.unwrap_or_default()
}

fn events(statuses: &[Value]) -> Vec<Event> {
    notices_of(statuses)
        .latest
        .iter()
        .map(|it| it.event)
        .collect()
}

#[test]
fn a_path_of_many_steps_starts_once_and_ends_once() {
    let (settled, between) = (
        status("UpToDate", json!({})),
        status("Upgrading", json!({})),
    );
    let [first, second] = ["v1.34.3", "v1.35.1"].map(|to| rolling(to, Value::Null));
    assert_eq!(events(&[settled.clone(), settled.clone()]), []);
    let walk = [
        first.clone(),
        first,
        between,
        second,
        settled.clone(),
        settled,
    ];
    assert_eq!(events(&walk), [Event::Started, Event::Done]);
}

#[test]
fn a_blocker_is_told_once_however_its_words_change_and_a_revert_is_no_success() {
    let step = rolling("v1.34.3", Value::Null);
    let back = rolling(
        "v1.33.4",
        json!({"version": "v1.34.3", "image": "bad", "cause": "no node"}),
    );
    let walk = [
        step.clone(),
        stalled(step.clone(), "for 15 min"),
        stalled(step.clone(), "for 16 min"),
        step.clone(),
        stalled(step, "for 15 min"),
        back.clone(),
        back.clone(),
        status("UpToDate", json!({})),
    ];
    assert_eq!(
        events(&walk),
        [Event::Started, Event::Blocked, Event::Reverted]
    );
    assert_eq!(events(&[back.clone(), back]), []);
}

#[test]
fn an_image_that_waits_is_told_once_and_the_next_one_again() {
    let outdated = |image| status("UpToDate", json!({"outdatedBy": image}));
    let walk = [outdated("june"), outdated("june"), outdated("july")];
    assert_eq!(events(&walk), [Event::WaitingForApproval; 2]);
}

#[test]
fn a_new_receiver_gets_no_old_news_and_a_dead_one_gets_a_days() {
    let notices = notices_of(&[
        rolling("v1.34.3", Value::Null),
        status("UpToDate", json!({})),
    ]);
    let count = |serial: Option<u32>, hours| {
        let delivery = serial.map(|serial| Delivery {
            serial,
            problem: None,
        });
        due(
            &notices,
            delivery.as_ref(),
            NOW + SignedDuration::from_hours(hours),
        )
        .len()
    };
    assert_eq!([count(None, 0), count(None, 1)], [2, 0]);
    assert_eq!(
        [count(Some(0), 23), count(Some(1), 23), count(Some(0), 25)],
        [2, 1, 0]
    );
}

#[test]
fn a_users_text_cannot_leave_its_code_span() {
    assert_eq!(
        literal("`<!channel>\n@all & [a](b)"),
        "`'‹!channel› @all ＆ [a](b)`"
    );
}
