//! The conformance suite: on every built-in driver, and on a plugin that breaks each rule.

mod built_in;
mod command;
pub mod faulty;
mod suite;

use std::{future::pending, sync::Arc, time::Duration};

use refit_crds::infrastructure::RefitMachineSpec;
use refit_providers::conformance::{Hooks, Options, RULES, Report, Subject, Suite, Verdict};

use crate::plugin::TEMPLATE;

/// The rules of the optional abilities.
pub const MAKING: [&str; 3] = ["import", "broken-import", "build"];

pub fn options(hooks: Arc<dyn Hooks>) -> Options {
    let machine = RefitMachineSpec {
        template: TEMPLATE.into(),
        ..Default::default()
    };
    Options {
        hooks,
        patience: Duration::from_secs(60),
        restart_pause: Duration::from_millis(150),
        ..Options::new(machine)
    }
}

async fn run(subject: Subject, options: Options) -> Report {
    Suite::new(subject, options)
        .unwrap()
        .run(pending(), |_| {})
        .await
}

/// Every rule passes but those in `not_run`, and nothing is left.
pub async fn assert_passes(subject: Subject, options: Options, not_run: &[&str]) {
    let report = run(subject, options).await;
    let unexpected = report.rules.iter().filter(|outcome| match outcome.verdict {
        Verdict::Passed => not_run.contains(&outcome.rule),
        Verdict::NotRun(_) => !not_run.contains(&outcome.rule),
        Verdict::Failed(_) => true,
    });
    let unexpected: Vec<_> = unexpected
        .map(|outcome| (outcome.rule, &outcome.verdict))
        .collect();
    assert!(
        unexpected.is_empty() && report.leftovers.is_empty(),
        "{unexpected:#?} {:#?}",
        report.leftovers
    );
    assert_eq!(report.rules.len(), RULES.len());
}
