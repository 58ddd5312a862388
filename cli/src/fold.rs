//! Which findings are printed in full, and the one line that stands for the rest.

use anyhow::Result;
use clap::Args;
use refit_crds::finding::{Finding, Severity};

use crate::output;

#[derive(Args, Clone, Copy)]
pub struct FoldArgs {
    /// Print every finding in full
    #[arg(long)]
    all: bool,
}

impl FoldArgs {
    /// Folds what is less grave than this, unless the user wants all.
    pub fn below(self, mildest_shown: Severity) -> Fold {
        Fold((!self.all).then_some(mildest_shown))
    }
}

/// The mildest severity that is printed in full, if any finding is to be folded.
#[derive(Clone, Copy)]
pub struct Fold(Option<Severity>);

impl Fold {
    /// Those to print in full, and the rest.
    pub fn split(self, findings: &[Finding]) -> (Vec<Finding>, Vec<Finding>) {
        let is_shown = |it: &Finding| self.0.is_none_or(|mildest| it.severity <= mildest);
        findings.iter().cloned().partition(is_shown)
    }

    pub fn print(self, findings: &[Finding]) -> Result<()> {
        let (shown, folded) = self.split(findings);
        output::findings(&shown)?;
        if folded.is_empty() {
            return Ok(());
        }
        output::line(format!("\nAdd --all to read {}.", tally(&folded)))
    }
}

/// Such as "1 warning (NoBackup) and 6 notes (NotChecked)".
pub fn tally(findings: &[Finding]) -> String {
    let count = |(severity, noun): (Severity, &str)| {
        let alike = findings.iter().filter(|it| it.severity == severity);
        let mut codes: Vec<_> = alike.map(|it| it.code.as_str()).collect();
        let total = codes.len();
        let plural = if total == 1 { "" } else { "s" };
        codes.sort_unstable();
        codes.dedup();
        (total > 0).then(|| format!("{total} {noun}{plural} ({})", codes.join(", ")))
    };
    let kinds = [(Severity::Warning, "warning"), (Severity::Info, "note")];
    Vec::from_iter(kinds.into_iter().filter_map(count)).join(" and ")
}
