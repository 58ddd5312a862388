//! The suite itself: each rule can fail, none passes by default, and a run cleans up.

use std::{future::pending, sync::Arc, time::Duration};

use axum::{extract::Request, middleware::map_request};
use futures::future::join_all;
use refit_providers::{
    Bootstrap, Driver, Owner, Settings, VmRequest,
    conformance::{Hooks, NoHooks, Options, RULES, Subject, Suite, Verdict},
    plugin,
};
use serde_json::json;

use super::{
    assert_passes,
    faulty::{Fault, Fault::*, Memory},
    options, run,
};
use crate::plugin::{Served, TEMPLATE, TOKEN, token};

/// The driver behind the real protocol.
pub async fn serve(memory: &Memory) -> Served {
    let mut routes = plugin::router(Arc::new(memory.clone()), &TOKEN.into());
    if memory.has(TakesAnyToken) {
        routes = routes.layer(map_request(|mut request: Request| async {
            request
                .headers_mut()
                .insert("authorization", format!("Bearer {TOKEN}").parse().unwrap());
            request
        }));
    }
    Served::routes(routes).await
}

fn subject(served: &Served) -> Subject {
    Subject::provider(
        "plugin",
        json!({"url": served.url}).as_object().unwrap().clone(),
        token(),
    )
    .unwrap()
}

fn only(memory: &Memory, rules: &[&str]) -> Options {
    Options {
        // This platform takes any bytes.
        image: Some(refit_tests::checkout().join("README.md")),
        only: rules.iter().map(|&rule| rule.into()).collect(),
        ..options(Arc::new(memory.clone()))
    }
}

const FAULTS: &[(&str, Fault, &str)] = &[
    ("templates", RepeatsTemplateIds, "two templates with the id"),
    (
        "template-version",
        ReadsVersionFromName,
        "is listed with the version Some(\"1.30.0\")",
    ),
    ("capacity", HidesCapacity, "no right to quotas"),
    ("find-absent", InventsVms, "though none was created"),
    (
        "delete-absent",
        RefusesToDeleteNothing,
        "there is no such VM",
    ),
    ("create", GivesBareIds, "not of the form platform://id"),
    ("find", FindsAnotherId, "the provider ID \"memory://other\""),
    (
        "guest-data",
        TrimsBootstrapData,
        "bootstrap data is altered",
    ),
    (
        "repeated-create",
        AlwaysCreates,
        "\"memory://2\" after a repeated create",
    ),
    (
        "restart",
        KeepsItsIndexInMemory,
        "is absent after a restart",
    ),
    (
        "failed-look-up",
        TakesOutageForAbsence,
        "is absent, unable to know",
    ),
    (
        "wrong-login",
        TakesAnyToken,
        "gives an answer to a wrong login",
    ),
    ("dropped-create", MarksLast, "NameTaken"),
    (
        "delete-after-drop",
        ForgetsItsTasks,
        "after its create was dropped and delete answered Gone",
    ),
    (
        "foreign-marker",
        DeletesByName,
        "is absent after a delete for another marker",
    ),
    (
        "two-namespaces",
        DerivesIdFromMachineName,
        "both have the provider ID",
    ),
    ("ten-at-once", RacesForIds, "different provider IDs"),
    ("delete", OnlyUnmarks, "the platform has a VM named"),
    ("delete-twice", RefusesASecondDelete, "there is no such VM"),
    (
        "console-delete",
        CachesLookUps,
        "gave up waiting for find to notice",
    ),
    (
        "unknown-option",
        IgnoresOptions,
        "made a VM where InvalidRequest was due",
    ),
    (
        "missing-template",
        FallsBackToAnyTemplate,
        "made a VM where TemplateMissing was due",
    ),
    (
        "ambiguous-template",
        TakesTheFirstNamesake,
        "made a VM where TemplateAmbiguous was due",
    ),
    ("removed-template", ResolvesBeforeLooking, "TemplateMissing"),
    ("stopped-create", LeavesStoppedVms, "gave up waiting"),
    (
        "import",
        AlwaysImports,
        "is listed 2 times after a repeated import",
    ),
    (
        "broken-import",
        ListsUploadsAtOnce,
        "though its content failed",
    ),
    (
        "build",
        DeletesTemplateWithVm,
        "is listed 0 times after its VM was deleted",
    ),
    (
        "no-secrets",
        QuotesBootstrapData,
        "an error of create holds bootstrap data",
    ),
];

#[tokio::test]
async fn a_faulty_plugin_fails_each_rule() {
    assert!(
        FAULTS
            .iter()
            .map(|(rule, ..)| *rule)
            .eq(RULES.iter().map(|rule| rule.name))
    );
    let checks = FAULTS.iter().map(|&(rule, fault, cause)| async move {
        let memory = Memory::new(Some(fault));
        let served = serve(&memory).await;
        let mut options = only(&memory, &[rule]);
        if matches!(fault, CachesLookUps | LeavesStoppedVms) {
            options.patience = Duration::from_secs(5);
        }
        let outcome = run(subject(&served), options).await.rules.pop().unwrap();
        let caught = matches!(&outcome.verdict, Verdict::Failed(text) if text.contains(cause));
        assert!(caught && outcome.rule == rule, "{fault:?}: {outcome:?}");
    });
    join_all(checks).await;
}

#[tokio::test]
async fn the_same_plugin_without_a_fault_passes_and_a_strangers_vm_stays() {
    let memory = Memory::new(None);
    let stranger = Owner::new("default", "prod", "a");
    memory
        .create(&VmRequest::new(
            stranger.clone(),
            TEMPLATE,
            Bootstrap::cloud_config(""),
        ))
        .await
        .unwrap();
    let served = serve(&memory).await;
    assert_passes(subject(&served), only(&memory, &[]), &[]).await;
    let world = memory.world();
    assert_eq!(
        (world.vms.len(), &world.vms[0].name, world.templates.len()),
        (1, &stranger.name, 1)
    );
}

#[tokio::test]
async fn a_rule_whose_hook_is_absent_is_not_run() {
    let served = serve(&Memory::new(None)).await;
    let hooked = [
        "template-version",
        "guest-data",
        "restart",
        "failed-look-up",
        "console-delete",
        "ambiguous-template",
        "removed-template",
        "stopped-create",
        "import",
        "broken-import",
        "build",
    ];
    assert_passes(subject(&served), options(Arc::new(NoHooks)), &hooked).await;
}

/// The verdict of a rule on a driver in this process, where a create can end in its first poll.
async fn verdict_with_instant_builds(rule: &str, instant_builds: usize) -> Verdict {
    let memory = Memory::new(None);
    memory.world().instant_builds = instant_builds;
    let options = only(&memory, &[rule]);
    let driver = memory.clone();
    let subject = Subject::driver(
        move |_, _| Ok(Box::new(driver.clone())),
        Settings::new(),
        token(),
    );
    let mut report = run(subject, options).await;
    assert!(memory.world().vms.is_empty(), "{report:?}");
    report.rules.pop().unwrap().verdict
}

#[tokio::test]
async fn a_create_that_ends_before_it_is_dropped_is_tried_with_another_vm() {
    for rule in ["dropped-create", "delete-after-drop"] {
        // The shared VM is the first.
        assert_eq!(verdict_with_instant_builds(rule, 5).await, Verdict::Passed);
        let never_dropped = verdict_with_instant_builds(rule, usize::MAX).await;
        assert!(
            matches!(never_dropped, Verdict::NotRun(_)),
            "{never_dropped:?}"
        );
    }
}

#[tokio::test]
async fn templates_that_already_share_a_name_need_no_hook() {
    let memory = Memory::new(Some(TakesTheFirstNamesake));
    for _ in 0..2 {
        memory.add_template("twin", None).await.unwrap();
    }
    let served = serve(&memory).await;
    let report = run(
        subject(&served),
        Options {
            hooks: Arc::new(NoHooks),
            ..only(&memory, &["ambiguous-template"])
        },
    )
    .await;
    assert!(report.has_failure(), "{report:?}");
    let world = memory.world();
    assert_eq!((world.vms.len(), world.templates.len()), (0, 3));
}

#[tokio::test]
async fn no_more_is_created_than_was_announced() {
    let memory = Memory::new(None);
    let served = serve(&memory).await;
    let suite = Suite::new(
        subject(&served),
        only(&memory, &["find", "two-namespaces", "ten-at-once"]),
    )
    .unwrap();
    assert_eq!(
        suite.announcement()[0],
        "Create up to 13 VMs from the template \"debian-12\", at most 11 at a time."
    );
    assert!(!suite.run(pending(), |_| {}).await.has_failure());
    let world = memory.world();
    assert_eq!((world.made, world.peak, world.vms.len()), (13, 11, 0));
}

#[tokio::test]
async fn without_its_template_the_suite_creates_nothing() {
    let memory = Memory::new(None);
    memory.remove_template(TEMPLATE).await.unwrap();
    let report = run(subject(&serve(&memory).await), only(&memory, &[])).await;
    assert_eq!(
        report.rules[0].verdict,
        Verdict::Failed("the platform has no template \"debian-12\"".into())
    );
    assert!(
        report.rules[1..]
            .iter()
            .all(|outcome| matches!(outcome.verdict, Verdict::NotRun(_)))
    );
    assert_eq!(memory.world().made, 0);
}

#[tokio::test]
async fn an_interrupted_run_cleans_up_even_amid_an_outage() {
    for rule in ["ten-at-once", "failed-look-up"] {
        let memory = Memory::new(None);
        let served = serve(&memory).await;
        // It is polled before the rule, each time that the rule wakes.
        let stop = std::future::poll_fn(|_| {
            let world = memory.world();
            if world.vms.len() > 1 || world.down {
                std::task::Poll::Ready(())
            } else {
                std::task::Poll::Pending
            }
        });
        let report = Suite::new(subject(&served), only(&memory, &[rule, "delete"]))
            .unwrap()
            .run(stop, |_| {})
            .await;
        assert!(
            report.interrupted && report.leftovers.is_empty(),
            "{report:?}"
        );
        assert!(
            report.rules[1..]
                .iter()
                .all(|outcome| matches!(outcome.verdict, Verdict::NotRun(_))),
            "{report:?}"
        );
        let world = memory.world();
        assert!(world.made > 0 && world.vms.is_empty() && !world.down);
    }
}

#[tokio::test]
async fn a_vm_that_will_not_go_is_named() {
    let memory = Memory::new(Some(OnlyUnmarks));
    let report = run(subject(&serve(&memory).await), only(&memory, &["create"])).await;
    let [leftover] = &report.leftovers[..] else {
        panic!("{report:?}")
    };
    assert_eq!(
        (leftover.kind, &leftover.name),
        ("VM", &memory.world().vms[0].name)
    );
    assert!(
        leftover.reason.contains("after delete answered Gone"),
        "{leftover:?}"
    );
}

#[test]
fn the_manual_lists_every_rule() {
    let manual =
        std::fs::read_to_string(refit_tests::checkout().join("docs/reference/conformance.md"))
            .unwrap();
    for rule in RULES {
        assert!(
            manual.contains(&format!("| `{}` | {} |", rule.name, rule.requires)),
            "{}",
            rule.name
        );
    }
}
