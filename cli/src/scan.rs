//! `refit scan`: removed APIs and risky annotations in manifests.

mod chart;
mod sarif;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::Args;
use refit_crds::{
    finding::Finding,
    manifests::{self, Manifest, ParseError, RepeatedKeys},
    version::{Minor, Target},
    wording::text,
};
use refit_planner::{
    findings::Code,
    scan::{self, Place, Placed},
};
use serde::Serialize;

use crate::{
    Global, Outcome,
    output::{self, Format},
    unreadable,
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
    /// Block if a file could not be checked
    #[arg(long)]
    strict: bool,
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
        if path != Path::new("-") {
            path.metadata()
                .with_context(|| path.display().to_string())?;
        }
        for file in manifests::files(path, &leave_out)? {
            if !seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())) {
                continue;
            }
            match file == *path || manifests::has_manifest_name(&file) {
                true => report.read(&file, args.to),
                false => report.skipped += 1,
            }
        }
    }
    if report.manifests == 0 {
        let remedy = text!("Check the path, or the command that feeds standard input.");
        report.findings.push(
            Code::NotChecked
                .warning("manifests", text!("no manifest was found"), remedy)
                .into(),
        );
    }
    for placed in &mut report.findings {
        unreadable::weigh(&mut placed.finding, args.strict);
    }
    report.findings = scan::tidy(report.findings, args.to);
    for placed in &mut report.findings {
        // Only the console has a use for it.
        placed.finding.wording = None;
    }
    match global.output {
        _ if args.sarif => output::data(Format::Json, &sarif::log(&report.findings))?,
        Some(format) => output::data(format, &report)?,
        None => report.print()?,
    }
    let findings = report.findings.iter().map(|placed| &placed.finding);
    unreadable::fail_on(findings.clone())?;
    Ok(Outcome::of(findings))
}

impl Report {
    /// A file that is refused keeps the findings that come before its fault.
    fn read(&mut self, file: &Path, target: Minor) {
        let about = |file: &str, finding: Finding| Placed {
            place: Some(Place {
                file: file.into(),
                line: 1,
                template: None,
            }),
            ..finding.into()
        };
        let (source, bytes) = match manifests::load(file) {
            Ok(loaded) => loaded,
            Err(error) => {
                let source = file.display().to_string();
                return self
                    .findings
                    .push(about(&source, unreadable::refusal(&source, &error)));
            }
        };
        let (mut count, mut findings) = (0, Vec::new());
        let parsed = manifests::parse(&bytes, RepeatedKeys::LastWins, |object, lines| {
            if object["apiVersion"].is_string() && object["kind"].is_string() {
                let manifest = Manifest {
                    source: source.clone(),
                    object,
                };
                findings.extend(scan::check(&manifest, target, |key| lines.of(key)));
                count += 1;
                for inner in manifest.embedded() {
                    findings.extend(scan::check(&inner, target, |_| lines.of("apiVersion")));
                    count += 1;
                }
            }
        });
        let text = unreadable::text_of(&bytes);
        match parsed {
            Ok(()) => {}
            Err(ParseError::Malformed(_))
                if count == 0 && !unreadable::looks_like_manifests(&text) => {}
            Err(ParseError::Malformed(_))
                if file != Path::new("-") && unreadable::is_template(&text) =>
            {
                (count, findings) = (0, chart::check(&source, &text, target));
                let command = format!("refit scan -f - --to {target}");
                findings.push(about(&source, unreadable::template(&source, &command)));
            }
            Err(error) => {
                let error = anyhow::Error::new(error).context(source.clone());
                findings.push(about(&source, unreadable::refusal(&source, &error)));
            }
        }
        name_templates(&text, &mut findings);
        self.manifests += count;
        *(if count > 0 {
            &mut self.files
        } else {
            &mut self.skipped
        }) += 1;
        self.findings.extend(findings);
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
