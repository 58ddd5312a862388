use jiff::{SignedDuration, Timestamp};
use refit_crds::{
    condition::{self, READY},
    names,
    release::{PlatformRelease, ReleasePhase, ReleaseStatus},
    upgrade::ClusterUpgrade,
};
use serde_json::{Value, json};

use super::{Follower, plan};

struct Fleet {
    releases: Vec<PlatformRelease>,
    upgrades: Vec<Value>,
    now: Timestamp,
}

fn release(name: &str, changes: Value) -> PlatformRelease {
    let canary =
        json!({"name": "canary", "selector": {"matchLabels": {"ring": "c"}}, "soakSeconds": 600});
    let mut spec = json!({
        "version": format!("{name}.0.0"),
        "channels": ["stable"],
        "kubernetesVersions": ["v1.34.3", "v1.35.1"],
        "automaticVersion": "1.35",
        "waves": [canary],
        "maxConcurrentClusters": 2,
    });
    spec.as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    PlatformRelease::new(name, serde_json::from_value(spec).unwrap())
}

impl Fleet {
    /// A name's first letter is its ring.
    fn new(names: &[&str]) -> Self {
        let upgrade = |name: &&str| {
            json!({
                "metadata": {"name": name, "namespace": "ns", "labels": {"ring": name[..1]}},
                "spec": {"clusterName": name, "providerRef": {"name": "dc1"}, "version": "Automatic", "channel": "stable"},
                "status": {"groups": [{"name": "cp", "role": "ControlPlane", "version": "v1.34.3", "replicas": 1, "upToDate": 1}]},
            })
        };
        let upgrades = names.iter().map(upgrade).collect();
        Self {
            releases: vec![release("1", json!({}))],
            upgrades,
            now: Timestamp::UNIX_EPOCH,
        }
    }

    fn upgrade(&mut self, name: &str) -> &mut Value {
        self.upgrades
            .iter_mut()
            .find(|upgrade| upgrade["metadata"]["name"] == name)
            .unwrap()
    }

    /// One pass over a release. Returns the clusters that it was given to.
    fn pass_of(&mut self, index: usize) -> (Vec<String>, ReleaseStatus) {
        let parsed = self
            .upgrades
            .iter()
            .map(|it| serde_json::from_value(it.clone()).unwrap());
        let followers: Vec<_> = parsed
            .filter_map(|upgrade: ClusterUpgrade| Follower::of(&upgrade))
            .collect();
        let plan = plan(&self.releases[index], &self.releases, &followers, self.now);
        for (follower, offer) in &plan.admit {
            self.upgrade(&follower.name)["metadata"]["annotations"][names::RELEASE_ANNOTATION] =
                json!(offer).to_string().into();
        }
        (
            plan.admit
                .iter()
                .map(|(follower, _)| follower.name.clone())
                .collect(),
            plan.status,
        )
    }

    fn admitted(&mut self) -> Vec<String> {
        self.pass_of(self.releases.len() - 1).0
    }

    #[track_caller]
    fn stands(&mut self, phase: ReleasePhase, words: &str) {
        let (admitted, status) = self.pass_of(self.releases.len() - 1);
        let message = &condition::find(&status.conditions, READY).unwrap().message;
        assert!(
            admitted.is_empty() && status.phase == phase && message.contains(words),
            "{admitted:?} {status:?}"
        );
    }

    fn report(&mut self, name: &str, arrived: bool, blocker: Option<&str>) {
        self.report_as(name, arrived, ("WrongKubelet", "cp"), blocker);
    }

    fn report_as(
        &mut self,
        name: &str,
        arrived: bool,
        (code, subject): (&str, &str),
        blocker: Option<&str>,
    ) {
        let now = self.now.to_string();
        let upgrade = self.upgrade(name);
        let offer = serde_json::from_value::<ClusterUpgrade>(upgrade.clone())
            .unwrap()
            .offer()
            .unwrap();
        let stalled = blocker.map(|message| {
            json!({"type": "Stalled", "status": "True", "reason": "X", "message": message, "lastTransitionTime": now})
        });
        let finding = |message| json!({"code": code, "severity": "Blocker", "subject": subject, "message": message, "remedy": ""});
        upgrade["status"]["findings"] = blocker.map(finding).into_iter().collect();
        upgrade["status"]["conditions"] = stalled.into_iter().collect();
        upgrade["status"]["release"] = json!({"name": offer.release, "version": offer.version, "arrived": arrived.then_some(now)});
    }
}

#[test]
fn a_release_spreads_wave_by_wave_within_its_limit_and_soaks_between() {
    let mut fleet = Fleet::new(&["p3", "p2", "p1", "c1"]);
    assert_eq!(fleet.admitted(), ["c1"]);
    fleet.stands(ReleasePhase::Spreading, "wave canary: 0 of 1 done");
    fleet.report("c1", true, None);
    fleet.now += SignedDuration::from_secs(599);
    fleet.stands(ReleasePhase::Soaking, "until 1970-01-01T00:10:00Z");
    fleet.now += SignedDuration::from_secs(1);
    fleet.upgrade("c1")["status"]["groups"][0]["upToDate"] = json!(0);
    fleet.stands(ReleasePhase::Soaking, "every node of ns/c1");
    fleet.upgrade("c1")["status"]["groups"][0]["upToDate"] = json!(1);
    assert_eq!(fleet.admitted(), ["p1", "p2"]);
    fleet.stands(ReleasePhase::Spreading, "wave rest: 0 of 3 done");
    fleet.report("p2", true, None);
    assert_eq!(fleet.admitted(), ["p3"]);
    ["p1", "p3"]
        .iter()
        .for_each(|name| fleet.report(name, true, None));
    fleet.report("c1", true, Some("its own trouble, weeks later"));
    fleet.stands(ReleasePhase::Complete, "4");
}

#[test]
fn a_failure_halts_it_until_it_is_mended_or_disregarded() {
    let mut fleet = Fleet::new(&["c1", "c2", "c3", "p1"]);
    assert_eq!(fleet.admitted(), ["c1", "c2"]);
    fleet.report("c1", false, Some("wrong kubelet"));
    fleet.report("c2", true, None);
    fleet.stands(
        ReleasePhase::Halted,
        "wave canary: ns/c1 is blocked: wrong kubelet",
    );
    fleet.releases[0].spec.disregard = vec!["ns/c1".into()];
    assert_eq!(fleet.admitted(), ["c3"]);
    fleet.report("c3", true, Some("a fault during the soak"));
    fleet.now += SignedDuration::from_hours(1);
    fleet.stands(ReleasePhase::Halted, "ns/c3");
    fleet.report("c3", true, None);
    fleet.now += SignedDuration::from_hours(1);
    assert_eq!(fleet.admitted(), ["p1"]);
}

#[test]
fn a_later_release_takes_over_once_approved_and_reaches_the_cluster_that_failed() {
    let mut fleet = Fleet::new(&["c1", "p1"]);
    fleet.admitted();
    fleet.report("c1", false, Some("a bad patch"));
    fleet
        .releases
        .push(release("2", json!({"approval": "Manual"})));
    fleet.stands(ReleasePhase::Pending, "refit approve --release 2");
    assert_eq!(fleet.pass_of(0).1.phase, ReleasePhase::Halted);
    fleet.releases[1].spec.approved = true;
    assert_eq!(fleet.pass_of(0).1.phase, ReleasePhase::Superseded);
    assert_eq!(fleet.admitted(), ["c1"]);
    // Its status still speaks of the first release.
    fleet.stands(ReleasePhase::Spreading, "0 of 1");
}

#[test]
fn a_place_goes_only_to_a_cluster_that_needs_it_and_can_start() {
    let mut fleet = Fleet::new(&["p1", "p2", "p3", "p4", "p5", "p6"]);
    fleet.upgrade("p1")["spec"]["windows"] = json!([{"start": "02:00", "end": "03:00"}]);
    fleet.upgrade("p2")["spec"]["suspend"] = json!(true);
    fleet.upgrade("p6")["spec"]["version"] = json!("1.34");
    assert_eq!(fleet.admitted(), ["p6", "p3", "p4"]);
    ["p3", "p4", "p6"]
        .iter()
        .for_each(|name| fleet.report(name, true, None));
    assert_eq!(fleet.admitted(), ["p5"]);
    fleet.stands(
        ReleasePhase::Spreading,
        "ns/p1 waits for its maintenance window",
    );
    fleet.now += SignedDuration::from_hours(2);
    fleet.releases[0].spec.suspend = true;
    fleet.stands(ReleasePhase::Suspended, "spec.suspend");
    fleet.releases[0].spec.suspend = false;
    assert_eq!(fleet.admitted(), ["p1"]);
}

#[test]
fn a_release_that_contradicts_itself_reaches_nobody_and_displaces_no_other() {
    let odd = json!([{"name": "w", "selector": {"matchExpressions": [{"key": "a", "operator": "Like"}]}}]);
    for (changes, words) in [
        (
            json!({"kubernetesVersions": ["v1.35.1", "v1.35.2"]}),
            "two patches",
        ),
        (json!({"automaticVersion": "1.36"}), "automatic 1.36"),
        (json!({"waves": odd}), "wave w"),
        (
            json!({"templates": [{"kubeVersion": "v1.34.9", "template": "t"}]}),
            "template t is for v1.34.9",
        ),
    ] {
        let mut fleet = Fleet::new(&["p1"]);
        fleet.releases.push(release("2", changes));
        fleet.stands(ReleasePhase::Halted, words);
        assert_eq!(fleet.pass_of(0).0, ["p1"]);
    }
}

#[test]
fn only_a_failure_that_speaks_of_the_release_halts_it() {
    let step = json!({"group": "cp", "role": "ControlPlane", "from": "v1.34.3", "to": "v1.35.1", "template": "new", "machines": 1});
    let pin = json!({"pinnedTemplates": {"cp": {"kubeVersion": "v1.35.1", "template": "new"}}});
    let flavor = json!({"groups": [{"name": "cp", "flavor": "gup"}]});
    for (code, subject, own, halts) in [
        ("TemplateMissing", "new", json!({}), true),
        ("TemplateNotMapped", "v1.35.1", json!({}), true),
        ("TemplateMissing", "new", pin, false),
        ("TemplateNotMapped", "v1.35.1", flavor, false),
        ("TemplateNotMapped", "v1.35.11", json!({}), false),
        ("ProviderNotFound", "cd1", json!({}), false),
        ("WindowInvalid", "Europe/Berln", json!({}), false),
        ("BudgetBlocksDrain", "shop/web", json!({}), false),
        ("GateWorkloadMissing", "shop", json!({}), false),
    ] {
        let mut fleet = Fleet::new(&["c1", "p1"]);
        fleet.admitted();
        fleet.report_as("c1", false, (code, subject), Some("trouble"));
        fleet.upgrade("c1")["status"]["steps"] = json!([step]);
        fleet.upgrade("c1")["spec"]
            .as_object_mut()
            .unwrap()
            .extend(own.as_object().unwrap().clone());
        let (admitted, status) = fleet.pass_of(0);
        let outcome = (
            status.phase == ReleasePhase::Halted,
            admitted.is_empty(),
            status.waves[0].set_aside == 0,
        );
        assert_eq!(outcome, (halts, halts, halts), "{code} {subject} {own}");
    }
}

#[test]
fn a_cluster_that_can_never_start_is_not_waited_for() {
    let mut fleet = Fleet::new(&["c1", "p1"]);
    let stalled = json!({"type": "Stalled", "status": "True", "reason": "ClusterNotFound", "message": "", "lastTransitionTime": "1970-01-01T00:00:00Z"});
    fleet.upgrade("c1")["status"] = json!({"conditions": [stalled]});
    assert_eq!(fleet.admitted(), ["p1"]);
}

#[test]
fn a_rollback_in_a_wave_halts_the_release_and_a_mere_abort_does_not() {
    for (arrived, return_to) in [(true, Some("v1.34.3")), (false, None)] {
        let mut fleet = Fleet::new(&["c1", "p1"]);
        fleet.admitted();
        fleet.report("c1", arrived, None);
        fleet.upgrade("c1")["spec"]["givenUp"] =
            json!({"version": "Automatic", "release": "1", "returnTo": return_to});
        let back = json!({"group": "cp", "role": "ControlPlane", "from": "v1.35.1", "to": "v1.34.3", "template": "old", "machines": 1});
        fleet.upgrade("c1")["status"]["steps"] = json!([back]);
        fleet.now += SignedDuration::from_hours(1);
        match return_to {
            Some(_) => fleet.stands(ReleasePhase::Halted, "ns/c1 was rolled back"),
            None => assert_eq!(fleet.admitted(), ["p1"]),
        }
    }
}

#[test]
fn a_release_of_images_alone_keeps_to_the_limit() {
    let mut fleet = Fleet::new(&["p1", "p2", "p3", "p4"]);
    let templates = json!([{"kubeVersion": "v1.34.3", "template": "patched"}]);
    fleet.releases = vec![release(
        "1",
        json!({"automaticVersion": "1.34", "templates": templates}),
    )];
    fleet.upgrade("p4")["status"]["groups"][0]["template"] = json!("patched");
    assert_eq!(fleet.admitted(), ["p4", "p1", "p2"]);
}

#[test]
fn one_tenants_own_gate_halts_the_release_only_if_no_other_cluster_speaks_for_it() {
    let step = json!({"group": "cp", "role": "ControlPlane", "from": "v1.34.3", "to": "v1.35.1", "template": "new", "machines": 1});
    let failed = json!({"template": "new", "kubeVersion": "v1.35.1", "code": "CanaryFailed", "since": "1970-01-01T00:00:00Z"});
    for (clusters, failing, halts) in [
        (&["c1", "p1"][..], &["c1"][..], true),
        (&["c1", "c2", "p1"], &["c1"], false),
        (&["c1", "c2", "c3", "p1"], &["c1", "c2"], true),
    ] {
        let mut fleet = Fleet::new(clusters);
        fleet.admitted();
        for name in failing {
            fleet.report_as(
                name,
                false,
                ("CanaryFailed", "gate"),
                Some("its gate failed"),
            );
            let upgrade = fleet.upgrade(name);
            upgrade["metadata"]["namespace"] = json!(name);
            upgrade["status"]["steps"] = json!([step]);
            upgrade["status"]["groups"][0]["failedTemplate"] = failed.clone();
        }
        assert_eq!(
            fleet.pass_of(0).1.phase == ReleasePhase::Halted,
            halts,
            "{clusters:?}"
        );
    }
}

#[test]
fn no_wave_begins_before_every_provider_has_its_images() {
    use crate::supply::release::Supply;
    let mut fleet = Fleet::new(&["c1", "p1"]);
    fleet.releases = vec![release(
        "1",
        json!({"images": [{"kubeVersion": "v1.35.1", "build": {"base": "debian"}}]}),
    )];
    let made =
        serde_json::from_value(json!([{"kubeVersion": "v1.35.1", "template": "made"}])).unwrap();
    let mut pass = |others: Supply| {
        let read = |it: &Value| Follower::of(&serde_json::from_value(it.clone()).unwrap()).unwrap();
        let mut followers = Vec::from_iter(fleet.upgrades.iter().map(read));
        (followers[0].supply, followers[1].supply) = (Supply::Ready(Vec::clone(&made)), others);
        let plan = plan(&fleet.releases[0], &fleet.releases, &followers, fleet.now);
        for (follower, offer) in &plan.admit {
            assert_eq!(offer.templates, made);
            fleet.upgrade(&follower.name)["metadata"]["annotations"][names::RELEASE_ANNOTATION] =
                json!(offer).to_string().into();
        }
        (plan.status.phase, plan.admit.len())
    };
    assert_eq!(
        pass(Supply::Pending("half".into())),
        (ReleasePhase::Pending, 0)
    );
    assert_eq!(
        pass(Supply::Failed("checksum".into())),
        (ReleasePhase::Halted, 0)
    );
    assert_eq!(pass(Supply::NoProvider), (ReleasePhase::Spreading, 1));
    assert_eq!(
        pass(Supply::Ready(Vec::new())),
        (ReleasePhase::Spreading, 0)
    );
}
