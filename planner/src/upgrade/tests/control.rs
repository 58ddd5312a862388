use jiff::Timestamp;
use refit_crds::upgrade::{Approval, GroupSpec, Phase, StepState, Window};
use serde_json::{Value, json};

use super::world::{World, v};
use crate::admit::window::{self, State};

fn at(text: &str) -> Timestamp {
    text.parse().unwrap()
}

fn windows(value: Value) -> Vec<Window> {
    serde_json::from_value(json!([value])).unwrap()
}

/// The first opening at or after `from`, found a minute at a time.
fn opening(window: Value, from: &str) -> (Timestamp, Timestamp) {
    let windows = windows(window);
    let is_open = |now: &Timestamp| matches!(window::state(&windows, *now), State::Open { .. });
    let minutes = |from: Timestamp| from.series(jiff::Span::new().minutes(1));
    let opens = match window::state(&windows, at(from)) {
        State::Closed { until } => until.unwrap(),
        State::Open { since } => since.unwrap(),
    };
    assert!(is_open(&opens) && !is_open(&(opens - jiff::SignedDuration::from_secs(1))));
    (opens, minutes(opens).find(|now| !is_open(now)).unwrap())
}

#[test]
fn a_window_runs_across_midnight_on_the_day_that_it_opens() {
    let friday_night =
        json!({"days": ["Fri"], "start": "22:00", "end": "04:00", "timeZone": "Europe/Moscow"});
    let expected = (at("2026-12-25T22:00+03"), at("2026-12-26T04:00+03"));
    for now in [
        "2026-12-21T12:00Z",
        "2026-12-25T02:00+03",
        "2026-12-25T23:59+03",
        "2026-12-26T03:59+03",
    ] {
        assert_eq!(opening(friday_night.clone(), now), expected, "{now}");
    }
    assert_eq!(
        opening(friday_night, "2026-12-26T04:00+03").0,
        at("2027-01-01T22:00+03")
    );
}

#[test]
fn a_window_keeps_to_the_wall_clock_across_daylight_saving() {
    let night = |start, end| json!({"days": ["Sat", "Sun"], "start": start, "end": end, "timeZone": "Europe/Berlin"});
    let cases = [
        (
            "23:00",
            "04:00",
            "2026-03-28T12:00Z",
            "2026-03-28T23:00+01",
            "2026-03-29T04:00+02",
        ),
        (
            "23:00",
            "04:00",
            "2026-10-24T12:00Z",
            "2026-10-24T23:00+02",
            "2026-10-25T04:00+01",
        ),
        // 02:30 does not exist in spring, and comes twice in autumn.
        (
            "02:30",
            "05:00",
            "2026-03-28T12:00Z",
            "2026-03-29T03:30+02",
            "2026-03-29T05:00+02",
        ),
        (
            "02:30",
            "05:00",
            "2026-10-24T12:00Z",
            "2026-10-25T02:30+02",
            "2026-10-25T05:00+01",
        ),
        (
            "02:30",
            "03:00",
            "2026-03-28T12:00Z",
            "2026-04-04T02:30+02",
            "2026-04-04T03:00+02",
        ),
    ];
    for (start, end, now, opens, closes) in cases {
        assert_eq!(
            opening(night(start, end), now),
            (at(opens), at(closes)),
            "{start} after {now}"
        );
    }
}

#[test]
fn an_unknown_zone_blocks() {
    let mut world = World::prod();
    world.edit(|spec| {
        spec.windows =
            windows(json!({"start": "00:00", "end": "00:00", "timeZone": "Mars/Olympus"}))
    });
    world.aim("1.34");
    world.idle();
    assert_eq!(
        (
            world.finding("WindowInvalid").subject.as_str(),
            world.created.len()
        ),
        ("Mars/Olympus", 0)
    );
}

#[test]
fn steps_keep_to_the_clusters_window_or_the_groups_own() {
    let mut world = World::prod();
    world.edit(|spec| {
        spec.windows = windows(json!({"start": "01:00", "end": "02:00"}));
        let own = windows(json!({"start": "05:00", "end": "06:00"}));
        spec.groups = vec![GroupSpec {
            name: "a".into(),
            windows: own,
            ..GroupSpec::default()
        }];
    });
    world.aim("1.34");
    world.idle();
    assert!(
        world
            .status()
            .waiting
            .unwrap()
            .message
            .ends_with("which opens at 1970-01-01T01:00:00Z")
    );
    assert_eq!(world.created.len(), 0);

    // A control plane finishes its step; workers stop between two nodes.
    for (now, created) in [
        ("1970-01-01T01:59:59Z", 3),
        ("1970-01-01T05:59:59Z", 4),
        ("1970-01-02T05:00Z", 5),
    ] {
        world.now = at(now);
        world.idle();
        assert_eq!(
            (
                world.created.len(),
                world.status().waiting.unwrap().reason.as_str()
            ),
            (created, "OutsideWindow")
        );
        assert_eq!(world.status().phase, Phase::Upgrading);
    }
    world.now = at("1970-01-03T01:00Z");
    world.finish();
}

fn approve_plan(world: &mut World) {
    assert_eq!(world.status().waiting.unwrap().reason, "AwaitingApproval");
    let plan = world.status().unapproved.unwrap().plan;
    world.edit(|spec| spec.approved_plan = plan);
}

#[test]
fn one_approval_serves_the_whole_plan_until_the_plan_changes() {
    let mut world = World::prod();
    world.edit(|spec| spec.approval = Approval::Manual);
    world.aim("1.35");
    world.idle();
    assert_eq!(
        (world.created.len(), world.status().phase),
        (0, Phase::Pending)
    );
    approve_plan(&mut world);
    world.run_until(|world| world.created.len() == 2);
    world.remap("v1.35.1", "other");
    world.idle();
    assert_eq!(world.created.len(), 3);
    assert!(
        world
            .status()
            .waiting
            .unwrap()
            .message
            .starts_with("the plan is not the one that was approved")
    );
    approve_plan(&mut world);
    world.finish();
    assert_eq!((world.created.len(), world.status().unapproved), (10, None));
}

#[test]
fn a_correction_in_mid_step_needs_approval_too() {
    let mut world = World::prod();
    world.images.insert("kube-v1.34.3".into(), None);
    world.edit(|spec| spec.approval = Approval::Manual);
    world.aim("1.34");
    approve_plan(&mut world);
    world.idle();
    world.remap("v1.34.3", "mended");
    world.idle();
    assert_eq!(world.created.len(), 1);
    approve_plan(&mut world);
    world.finish();
}

#[test]
fn a_group_waits_for_its_own_approval() {
    let mut world = World::prod();
    let manual = GroupSpec {
        name: "b".into(),
        approval: Some(Approval::Manual),
        ..GroupSpec::default()
    };
    world.edit(|spec| {
        spec.groups = vec![
            GroupSpec {
                name: "a".into(),
                ..GroupSpec::default()
            },
            manual,
        ]
    });
    world.aim("1.34");
    world.idle();
    assert_eq!(
        (
            world.created.len(),
            world.status().waiting.unwrap().subject.as_str()
        ),
        (5, "b")
    );
    let steps = world.status().unapproved.unwrap().groups;
    world.edit(|spec| spec.approved_group_steps = steps);
    world.finish();
}

#[test]
fn worker_groups_roll_side_by_side_within_the_limit_and_never_beside_the_control_plane() {
    let groups = [
        ("cp", 1, "v1.33.4"),
        ("a", 3, "v1.33.4"),
        ("b", 3, "v1.33.4"),
        ("c", 3, "v1.33.4"),
    ];
    let mut world = World::new(&groups);
    world.map("v1.34.3", "kube-v1.34.3");
    world.edit(|spec| spec.max_concurrent_groups = Some(2));
    world.aim("1.34");
    let mut seen = Vec::new();
    while world.status().phase != Phase::UpToDate {
        world.tick();
        let running = world
            .status()
            .steps
            .into_iter()
            .filter(|step| step.state == StepState::Running);
        seen.push(running.map(|step| step.group).collect::<Vec<_>>().join("+"));
    }
    assert!(
        seen.contains(&"a+b".into())
            && seen
                .iter()
                .all(|now| now == "cp" || (!now.contains("cp") && now.len() < 4))
    );
    assert_eq!(
        (world.created.len(), &world.group("c").version),
        (10, &v("v1.34.3"))
    );
}
