//! `refit scan`: removed APIs and risky annotations in manifests.

mod sarif;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::Args;
use refit_crds::{
    manifests::{self, Manifest, ParseError, RepeatedKeys},
    version::{Minor, Target},
};
use refit_planner::{
    findings::Code,
    scan::{self, Place, Placed},
};
use serde::Serialize;

use crate::{
    Global, Outcome,
    output::{self, Format},
};

#[derive(Args)]
pub struct ScanArgs {
    /// Files or folders; - is standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// The minor or version on which the manifests should work
    #[arg(long, value_name = "VERSION", value_parser = minor)]
    to: Minor,
    /// Leave out this file or folder
    #[arg(long, value_name = "PATH")]
    exclude: Vec<PathBuf>,
    /// Print SARIF 2.1.0, for code scanning services
    #[arg(long, conflicts_with = "output")]
    sarif: bool,
}

fn minor(text: &str) -> Result<Minor, &'static str> {
    match text.parse() {
        Ok(Target::Minor(minor)) => Ok(minor),
        Ok(Target::Exact(version)) => Ok(version.minor()),
        _ => Err("give a minor such as 1.35, or a version such as v1.35.1"),
    }
}

#[derive(Default, Serialize)]
struct Report {
    to: String,
    /// The files that hold manifests.
    files: usize,
    manifests: usize,
    /// The other files.
    skipped: usize,
    findings: Vec<Placed>,
}

pub fn run(global: &Global, args: &ScanArgs) -> Result<Outcome> {
    let mut report = Report {
        to: args.to.to_string(),
        ..Report::default()
    };
    let excluded = args
        .exclude
        .iter()
        .map(std::path::absolute)
        .collect::<Result<Vec<_>, _>>()?;
    let leave_out = |path: &Path| {
        path.ends_with(".git")
            || std::path::absolute(path)
                .is_ok_and(|path| excluded.iter().any(|other| path.starts_with(other)))
    };
    let mut seen = BTreeSet::new();
    for path in args.files.iter().filter(|path| !leave_out(path)) {
        for file in manifests::files(path, &leave_out)? {
            if !seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())) {
                continue;
            }
            match file == *path || manifests::has_manifest_name(&file) {
                true => report.read(&file, args.to)?,
                false => report.skipped += 1,
            }
        }
    }
    if report.manifests == 0 {
        let remedy = "Check the path, or the command that feeds standard input.";
        report.findings.push(
            Code::NotChecked
                .warning("manifests", "no manifest was found", remedy)
                .into(),
        );
    }
    report.findings = scan::tidy(report.findings, args.to);
    match global.output {
        _ if args.sarif => output::data(Format::Json, &sarif::log(&report.findings))?,
        Some(format) => output::data(format, &report)?,
        None => report.print()?,
    }
    Ok(Outcome::of(
        report.findings.iter().map(|placed| &placed.finding),
    ))
}

impl Report {
    fn read(&mut self, file: &Path, target: Minor) -> Result<()> {
        let (source, bytes) = manifests::load(file)?;
        let (mut count, mut findings) = (0, Vec::new());
        let parsed = manifests::parse(&bytes, RepeatedKeys::LastWins, |object, lines| {
            if object["apiVersion"].is_string() && object["kind"].is_string() {
                count += 1;
                findings.extend(scan::check(
                    &Manifest {
                        source: source.clone(),
                        object,
                    },
                    target,
                    |key| lines.of(key),
                ));
            }
        });
        // Without its zero bytes, UTF-16 shows the same keys.
        let text = String::from_utf8_lossy(&bytes).replace('\0', "");
        match parsed {
            Ok(()) => {}
            Err(ParseError::Malformed(_)) if count == 0 && !looks_like_manifests(&text) => {}
            Err(ParseError::Malformed(_)) if file != Path::new("-") && text.contains("{{") => {
                let remedy = "Scan its output: helm template CHART | refit scan -f - --to VERSION";
                let finding = Code::NotChecked.warning(
                    &source,
                    "this is a template, and was not checked",
                    remedy,
                );
                let place = Some(Place {
                    file: source,
                    line: 1,
                    template: None,
                });
                (count, findings) = (
                    0,
                    vec![Placed {
                        place,
                        ..finding.into()
                    }],
                );
            }
            Err(error) => return Err(error).context(source),
        }
        name_templates(&text, &mut findings);
        self.manifests += count;
        *(if count > 0 {
            &mut self.files
        } else {
            &mut self.skipped
        }) += 1;
        self.findings.extend(findings);
        Ok(())
    }

    fn print(&self) -> Result<()> {
        let Self {
            to,
            files,
            manifests,
            skipped,
            findings,
        } = self;
        let rows = findings.iter().map(
            |Placed {
                 finding,
                 place,
                 replacement,
             }| {
                let place = place.as_ref().map(
                    |Place {
                         file,
                         line,
                         template,
                     }| {
                        format!(
                            "{file}:{line}{}",
                            template
                                .as_ref()
                                .map(|name| format!(" ({name})"))
                                .unwrap_or_default()
                        )
                    },
                );
                let cells: [&str; 5] = [
                    &place.unwrap_or_default(),
                    &format!("{:?}", finding.severity),
                    &finding.code,
                    &finding.subject,
                    replacement.unwrap_or_default(),
                ];
                cells.map(|cell| cell.replace('\n', " "))
            },
        );
        if !findings.is_empty() {
            output::table(["WHERE", "SEVERITY", "CODE", "OBJECT", "REPLACEMENT"], rows)?;
            output::line("")?;
        }
        let mut explained = BTreeSet::new();
        for finding in findings
            .iter()
            .map(|placed| &placed.finding)
            .filter(|one| explained.insert(&one.message))
        {
            output::line(format!(
                "{}: {}\n  Remedy: {}\n",
                finding.code, finding.message, finding.remedy
            ))?;
        }
        let blockers = findings
            .iter()
            .filter(|placed| placed.finding.blocks())
            .count();
        output::line(format!(
            "Manifests: {manifests}. Files: {files} read, {skipped} skipped. Blockers for {to}: {blockers}."
        ))
    }
}

/// Whether text that cannot be parsed was meant to be applied.
fn looks_like_manifests(text: &str) -> bool {
    let has = |key: &str| {
        let starts = |line: &str| {
            line.trim_start_matches(|c: char| !c.is_ascii_alphabetic())
                .starts_with(&format!("{key}:"))
        };
        text.contains(&format!("\"{key}\"")) || text.lines().any(starts)
    };
    has("apiVersion") && has("kind")
}

/// Helm heads each document with a comment that names its template.
fn name_templates(text: &str, findings: &mut [Placed]) {
    let head = |(line, number): (&str, u64)| match line.trim_end() {
        "---" => Some((number, None)),
        line => Some((number, Some(line.strip_prefix("# Source: ")?.to_owned()))),
    };
    let heads: Vec<_> = text.lines().zip(1..).filter_map(head).collect();
    for place in findings
        .iter_mut()
        .filter_map(|placed| placed.place.as_mut())
    {
        let above = &heads[..heads.partition_point(|(number, _)| *number < place.line)];
        place.template = above.last().and_then(|(_, name)| name.clone());
    }
}
