//! What one cluster's failure means for the others of its provider.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::{
    provider::{EntryState, TemplateFailure},
    upgrade::{AcceptedFinding, Phase},
};

use super::world::{World, v};
use crate::inventory::{self, Experience, Listing, User};

const IMAGE: &str = "kube-v1.34.3";

fn user(cluster: &str, experience: Experience) -> User {
    User {
        name: format!("{cluster}/a"),
        template: IMAGE.into(),
        ahead: false,
        pinned: false,
        experience,
    }
}

fn failed(namespace: &str, cluster: &str) -> User {
    let failure = TemplateFailure {
        namespace: namespace.into(),
        cluster: cluster.into(),
        code: "WrongKubelet".into(),
        since: Time(Timestamp::UNIX_EPOCH),
    };
    user(
        &format!("{namespace}/{cluster}"),
        Experience::Failed(v("v1.34.3"), failure),
    )
}

/// Cluster blue/prod, aimed at the image, and the state of the image's entry.
fn among(users: &[User]) -> (World, EntryState) {
    let mut world = World::prod();
    let provider = world.snapshot.provider.as_mut().unwrap();
    let listing = Listing::Listed(provider.status.take().unwrap().inventory);
    let status = inventory::status(provider, &listing, users, |_| true, world.now);
    let state = status.templates[1].state;
    provider.status = Some(status);
    world.aim("1.34");
    world.idle();
    (world, state)
}

#[test]
fn one_tenants_failure_makes_another_wait_but_not_for_ever() {
    let (mut world, state) = among(&[failed("red", "one"), failed("red", "two")]);
    assert_eq!((state, world.created.len()), (EntryState::Suspect, 0));
    let finding = world.finding("TemplateSuspect");
    assert!(
        finding.blocks() && !finding.message.contains("red"),
        "{finding:?}"
    );
    world.now += SignedDuration::from_mins(30);
    world.finish();
}

#[test]
fn the_same_tenant_and_everyone_after_two_tenants_wait_until_they_accept_it() {
    let cases = [
        (
            vec![failed("blue", "dev")],
            EntryState::Suspect,
            "TemplateSuspect",
        ),
        (
            vec![failed("red", "one"), failed("green", "one")],
            EntryState::Failed,
            "TemplateFailed",
        ),
    ];
    for (users, expected, code) in cases {
        let (mut world, state) = among(&users);
        world.now += SignedDuration::from_hours(24);
        world.idle();
        assert_eq!(
            (state, world.status().phase, world.created.len()),
            (expected, Phase::Blocked, 0)
        );
        let accepted = AcceptedFinding {
            code: code.into(),
            subject: IMAGE.into(),
            version: "1.34".parse().unwrap(),
        };
        world.edit(|spec| spec.accepted_findings = vec![accepted]);
        world.finish();
    }
}

#[test]
fn only_working_nodes_in_a_cluster_where_it_has_not_failed_clear_an_image() {
    let state = |witness| among(&[failed("red", "one"), user(witness, Experience::Works)]).1;
    assert_eq!(state("red/one"), EntryState::Suspect);
    assert_eq!(state("green/one"), EntryState::Unverified);
}

#[test]
fn a_cluster_does_not_wait_for_its_own_mark() {
    let (world, state) = among(&[failed("blue", "prod")]);
    assert_eq!(
        (state, world.status().phase),
        (EntryState::Suspect, Phase::UpToDate)
    );
}
