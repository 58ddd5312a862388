//! Asking the package manager what a change would do. Only its cache of lists is written.

use super::manager::{NO_EXCLUDES, NO_WAITING};
use crate::{
    problem::{Problem, Result, check, failed},
    survey::{Family, Survey},
};

/// Every `apt-get update` touches it, even one that finds nothing new.
const APT_DOWNLOADS: &str = "/var/lib/apt/lists/partial";
/// A node that waits for its drain simulates every minute, and should not ask the mirrors as often.
const LISTS_LAST_SECONDS: i64 = 900;

#[derive(Default)]
pub struct Transaction {
    /// Also those that get another version.
    pub installed: Vec<String>,
    pub removed: Vec<String>,
    /// It is possible only with holds or excludes lifted.
    pub overrides_holds: bool,
}

impl Transaction {
    pub fn touched(&self) -> impl Iterator<Item = &String> {
        self.installed.iter().chain(&self.removed)
    }
}

/// `verb` is install or remove.
pub async fn simulate(
    survey: &Survey<'_>,
    family: Family,
    verb: &str,
    target: &str,
) -> Result<Transaction> {
    let needs_lists = verb == "install";
    if !needs_lists || has_fresh_lists(survey, family).await? {
        match with_or_without_holds(survey, family, verb, target).await {
            // The version may have been published since.
            Err(Problem::Failed(_)) if needs_lists => {}
            outcome => return outcome,
        }
    }
    let refresh: &[&str] = match family {
        Family::Debian => &["apt-get", "update"],
        Family::Rhel => &["dnf", "-y", NO_WAITING, "makecache", "--refresh"],
    };
    // A repository that is out of reach may not be the one that has the package.
    if let Err(Problem::Busy) = check(survey.query(refresh).await?, "refresh the lists") {
        return Err(Problem::Busy);
    }
    with_or_without_holds(survey, family, verb, target).await
}

/// dnf refreshes its own lists when they are old.
async fn has_fresh_lists(survey: &Survey<'_>, family: Family) -> Result<bool> {
    if family == Family::Rhel {
        return Ok(true);
    }
    let modified = survey.query(&["stat", "-c", "%Y", APT_DOWNLOADS]).await?;
    let age = |seconds: i64| survey.host.now().as_second() - seconds;
    let age = modified.stdout.trim().parse().map(age);
    Ok(age.is_ok_and(|age| (0..LISTS_LAST_SECONDS).contains(&age)))
}

async fn with_or_without_holds(
    survey: &Survey<'_>,
    family: Family,
    verb: &str,
    target: &str,
) -> Result<Transaction> {
    let attempt = async |overrides_holds| {
        let transaction = match family {
            Family::Debian => by_apt(survey, verb, target, overrides_holds).await?,
            Family::Rhel => by_dnf(survey, verb, target, overrides_holds).await?,
        };
        Ok(Transaction {
            overrides_holds,
            ..transaction
        })
    };
    match attempt(false).await {
        Err(Problem::Failed(_)) => attempt(true).await,
        outcome => outcome,
    }
}

async fn by_apt(
    survey: &Survey<'_>,
    verb: &str,
    target: &str,
    overrides_holds: bool,
) -> Result<Transaction> {
    let mut command = vec!["apt-get", "-s"];
    command.extend(overrides_holds.then_some("--ignore-hold"));
    command.extend([verb, target]);
    let mut output = survey.query(&command).await?;
    // apt prints which dependency is unmet apart from its error.
    if let Some((_, unmet)) = output.stdout.split_once("unmet dependencies:") {
        output.stderr += &unmet.split_whitespace().collect::<Vec<_>>().join(" ");
    }
    let said = check(output, &format!("{verb} {target}"))?;
    let listed = |start| {
        let lines = said.lines().filter_map(|line| line.strip_prefix(start));
        lines.filter_map(first_word).collect()
    };
    Ok(Transaction {
        installed: listed("Inst "),
        removed: listed("Remv "),
        ..Transaction::default()
    })
}

async fn by_dnf(
    survey: &Survey<'_>,
    verb: &str,
    target: &str,
    overrides_holds: bool,
) -> Result<Transaction> {
    let mut command = vec!["dnf", "--assumeno", NO_WAITING];
    if overrides_holds {
        command.extend([NO_EXCLUDES, "--disableplugin=versionlock"]);
    }
    command.extend([verb, target]);
    let output = survey.query(&command).await?;
    // That is how it ends once it has shown a transaction that would work.
    if output.stderr.contains("Operation aborted") {
        return Ok(read_dnf_table(&output.stdout));
    }
    check(output, &format!("{verb} {target}"))?;
    failed(format!(
        "dnf finds nothing to do for {target}; another package may have taken its place"
    ))
}

fn read_dnf_table(table: &str) -> Transaction {
    let mut transaction = Transaction::default();
    let mut heading = "";
    for line in table.lines() {
        let row = line.trim_start();
        let is_row = line.len() == row.len() + 1;
        if let Some(obsolete) = row.strip_prefix("replacing ").and_then(first_word) {
            let name = obsolete.rsplit_once('.').map_or(&*obsolete, |(it, _)| it);
            transaction.removed.push(name.into());
        } else if line == row {
            heading = line.split([' ', ':']).next().unwrap_or_default();
        } else if is_row && heading == "Removing" {
            transaction.removed.extend(first_word(row));
        } else if is_row && ["Installing", "Upgrading", "Downgrading"].contains(&heading) {
            transaction.installed.extend(first_word(row));
        }
    }
    transaction
}

fn first_word(text: &str) -> Option<String> {
    text.split_whitespace().next().map(Into::into)
}
