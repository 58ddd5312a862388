//! Follows an upgrade: progress bars on a terminal, a line per change elsewhere.

use std::{io::IsTerminal, time::Duration};

use anyhow::{Context, Result};
use futures::StreamExt;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use kube::{
    ResourceExt,
    runtime::{WatchStreamExt, watcher::watch_object},
};
use refit_controllers::runtime::objects::Objects;
use refit_crds::{
    condition::{self, READY},
    parse::parse_own,
    upgrade::{ClusterUpgrade, Phase, Step, UpgradeStatus},
};
use refit_planner::report::news;
use serde_json::json;

use crate::{Global, Outcome, fold::Fold, output, status};

/// After this long without a status for the new spec, the manager is probably not running.
const SILENCE: Duration = Duration::from_secs(20);

pub async fn run(
    global: &Global,
    objects: &Objects,
    stated: &ClusterUpgrade,
    fold: Fold,
) -> Result<Outcome> {
    let mut changes = watch_object(objects.api::<ClusterUpgrade>(), &stated.name_any())
        .default_backoff()
        .boxed();
    let mut display = Display::new();
    let mut heard = false;
    let mut is_failing = false;
    loop {
        let change = match tokio::time::timeout(SILENCE, changes.next()).await {
            Ok(change) => change.context("the watch ended")?,
            Err(_) if heard => continue,
            Err(_) => {
                display.note(
                    "Nothing has acted on the ClusterUpgrade yet. Is `refit manager` running?",
                );
                heard = true;
                continue;
            }
        };
        let upgrade: ClusterUpgrade = match change {
            Ok(object) => parse_own(&json!(object.context("the ClusterUpgrade was deleted")?))?,
            Err(error) => {
                if !is_failing {
                    display.note(&format!("The watch failed and will start again: {error}"));
                }
                is_failing = true;
                continue;
            }
        };
        is_failing = false;
        let fresh = upgrade
            .status
            .as_ref()
            .filter(|status| status.observed_generation >= stated.metadata.generation);
        let Some(status) = fresh else { continue };
        heard = true;
        display.show(status);
        if status.phase == Phase::Blocked || condition::is_true(&status.conditions, READY) {
            display.finish();
            return status::print_one(global, &upgrade, fold);
        }
    }
}

/// Writes to standard error, which leaves standard output to the result.
struct Display {
    bars: Option<MultiProgress>,
    /// One bar per step, then one for the whole path.
    rows: Vec<ProgressBar>,
    shown: Option<UpgradeStatus>,
}

impl Display {
    fn new() -> Self {
        Self {
            bars: std::io::stderr().is_terminal().then(MultiProgress::new),
            rows: Vec::new(),
            shown: None,
        }
    }

    fn note(&self, text: &str) {
        match &self.bars {
            Some(bars) => bars.suspend(|| eprintln!("{}", output::printable(text))),
            None => eprintln!("{}", output::printable(text)),
        }
    }

    fn show(&mut self, status: &UpgradeStatus) {
        let before = self.shown.replace(status.clone());
        let lines = match self.bars {
            Some(_) => news::nodes_since(before.as_ref(), status),
            None => news::since(before.as_ref(), status),
        };
        lines.iter().for_each(|line| self.note(line));
        let Some(bars) = &self.bars else { return };
        let count = status.steps.len() + 1;
        self.rows
            .drain(count.min(self.rows.len())..)
            .for_each(|row| row.finish_and_clear());
        self.rows
            .resize_with(count, || bars.add(ProgressBar::new(0)));
        let width = status
            .steps
            .iter()
            .map(|step| label(step).len())
            .max()
            .unwrap_or_default();
        let style = |template| {
            ProgressStyle::with_template(template)
                .expect("the template is valid")
                .progress_chars("=> ")
        };
        for (row, step) in self.rows.iter().zip(&status.steps) {
            row.set_style(style("{prefix} [{bar:24.cyan}] {pos}/{len} {wide_msg}"));
            row.set_prefix(format!("{:width$}", label(step)));
            row.set_length(step.machines.into());
            row.set_position(step.replaced.into());
            row.set_message(output::printable(&step.template));
        }
        let total = &self.rows[count - 1];
        total.set_style(style("{prefix} [{bar:24.green}] {pos}% {wide_msg}"));
        total.set_prefix(format!("{:width$}", "Total"));
        total.set_length(100);
        total.set_position(status.progress.into());
        total.set_message(output::printable(status::summary(status)));
    }

    fn finish(&self) {
        self.rows.iter().for_each(ProgressBar::finish_and_clear);
    }
}

fn label(step: &Step) -> String {
    format!("{} to {}", step.group, step.to)
}
