//! Printing text, tables, JSON and YAML.

use std::io::{ErrorKind, Write};

use anyhow::Result;
use clap::ValueEnum;
use comfy_table::{Table, presets};
use refit_crds::{
    finding::Finding,
    upgrade::{ApprovalLevel, ChecklistItem, Step, StepState},
};
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    /// Only for `refit plan`
    Markdown,
}

/// Text from a cluster, a platform or a file must not be able to drive the terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| {
            if c.is_control() && c != '\n' {
                '\u{fffd}'
            } else {
                c
            }
        })
        .collect()
}

/// Prints a line. A reader that has gone, as `head` does, is no error.
pub fn line(text: impl AsRef<str>) -> Result<()> {
    match writeln!(std::io::stdout(), "{}", printable(text.as_ref())) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn data(format: Format, value: &impl Serialize) -> Result<()> {
    match format {
        Format::Json => line(serde_json::to_string_pretty(value)?),
        Format::Yaml => line(format!(
            "---\n{}",
            serde_saphyr::to_string(value)?.trim_end()
        )),
        Format::Markdown => anyhow::bail!("this has no form in Markdown"),
    }
}

pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(header)
        .add_rows(rows);
    table.column_iter_mut().for_each(|column| {
        column.set_padding((0, 3));
    });
    line(table.trim_fmt())
}

pub fn findings(findings: &[Finding]) -> Result<()> {
    findings.iter().try_for_each(
        |Finding {
             code,
             severity,
             subject,
             message,
             remedy,
             ..
         }| {
            line(format!(
                "\n{severity:?} {code} ({subject}): {message}\n  Remedy: {remedy}"
            ))
        },
    )
}

/// `cluster` is as a command names it.
pub fn steps(cluster: &str, steps: &[Step]) -> Result<()> {
    if steps.is_empty() {
        return Ok(());
    }
    let rows = steps.iter().zip(1..).map(|(step, number): (_, u32)| {
        let Step {
            group,
            from,
            to,
            template,
            in_place,
            machines,
            replaced,
            state,
            ..
        } = step;
        let template = if template.is_empty() { "-" } else { template };
        let nodes = if *state == StepState::Running {
            format!("{replaced}/{machines}")
        } else {
            machines.to_string()
        };
        [
            number.to_string(),
            group.clone(),
            from.to_string(),
            to.to_string(),
            template.into(),
            format!("{nodes}{}", if *in_place { " in place" } else { "" }),
            format!("{state:?}"),
            step.estimated_seconds.map_or("-".into(), |seconds| {
                format!("about {} min", seconds.div_ceil(60))
            }),
        ]
    });
    line("")?;
    table(
        [
            "STEP", "GROUP", "FROM", "TO", "TEMPLATE", "NODES", "STATE", "TIME",
        ],
        rows,
    )?;
    let notes = step_notes(cluster, steps);
    if notes.is_empty() {
        return Ok(());
    }
    line(format!("\n{}", notes.join("\n")))
}

/// Nothing where the steps are all that there is.
pub fn checklist(items: &[ChecklistItem]) -> Result<()> {
    if items.is_empty() {
        return Ok(());
    }
    let rows = items.iter().map(|item| {
        let approval = item.approval.map_or("", |_| ", needs approval");
        let state = format!("{:?}{approval}", item.state);
        [
            format!("{:?}", item.kind),
            item.name.clone(),
            item.detail.clone(),
            state,
        ]
    });
    line("")?;
    table(["CHECKLIST", "NAME", "DETAIL", "STATE"], rows)
}

/// A sentence for each step that has to wait, or cannot be undone.
pub fn step_notes(cluster: &str, steps: &[Step]) -> Vec<String> {
    let note = |(step, number): (&Step, u32)| {
        let window = step
            .not_before
            .as_ref()
            .map(|opening| format!("can start at {}", opening.0));
        let approval = step.approval.map(|level| match level {
            ApprovalLevel::Platform => {
                format!("needs the approval that the platform demands (`refit approve {cluster}`)")
            }
            ApprovalLevel::Cluster => {
                format!("needs the cluster's approver (`refit approve {cluster}`)")
            }
            ApprovalLevel::Group => format!(
                "needs an approval of its own (`refit approve {cluster} --group {}`)",
                step.group
            ),
        });
        let lasting = step
            .irreversible
            .as_ref()
            .map(|cause| format!("cannot be undone: {cause}"));
        let parts: Vec<_> = [window, approval, lasting].into_iter().flatten().collect();
        (!parts.is_empty()).then(|| format!("Step {number} {}.", parts.join("; ")))
    };
    steps.iter().zip(1..).filter_map(note).collect()
}

/// `verb` is what will not have been done.
pub fn confirm(verb: &str) -> Result<()> {
    write!(std::io::stderr(), "Go ahead? [y/N] ")?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    let agreed = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
    anyhow::ensure!(
        agreed,
        "not confirmed, so nothing was {verb}; --yes skips the question"
    );
    Ok(())
}
