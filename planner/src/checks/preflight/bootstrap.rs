//! Bootstrap data that keeps a new node on the old version, or sends it to a source that has closed.

use refit_crds::{
    finding::Finding,
    version::Version,
    wording::{Text, ToText, phrase, text},
};
use regex::Regex;

use super::{
    common::clipped,
    config::{Config, content_of},
};
use crate::{
    cluster::{Snapshot, class::Lever},
    findings::{Code, as_warning},
    leaves,
    path::PlannedStep,
};

/// The group's own version and machines, and what Cluster API fills in from them.
const NOT_BOOTSTRAP: [&str; 3] = ["/version", "/machineTemplate", "/infrastructure"];
const OVERWRITTEN: [&str; 2] = ["/kubernetesVersion", "/agentConfig/version"];
const FIELDS_NAMED: usize = 10;

/// From Kubernetes' announcements. Each with its successor, and whether it serves nothing any more.
const RETIRED: [(&str, &str, bool); 5] = [
    ("apt.kubernetes.io", "pkgs.k8s.io", true),
    ("yum.kubernetes.io", "pkgs.k8s.io", true),
    (
        "packages.cloud.google.com/yum/repos/kubernetes",
        "pkgs.k8s.io",
        true,
    ),
    (
        "storage.googleapis.com/kubernetes-release",
        "dl.k8s.io",
        false,
    ),
    ("k8s.gcr.io", phrase("Kubernetes' present registry"), false),
];

pub(super) fn check(
    snapshot: &Snapshot,
    configs: &[Config],
    steps: &[PlannedStep],
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for config in configs {
        let is_its =
            |step: &&PlannedStep| config.group.as_ref() == Some(&step.group.name) && !step.in_place;
        let Some(step) = steps.iter().find(is_its) else {
            continue;
        };
        let lines = lines(config);
        findings.extend(retired_sources(config, &lines));
        let way = snapshot.topology.as_ref().and_then(|it| it.way(step.group));
        if step.from != step.to && !way.is_some_and(|way| way.has_version_in_bootstrap) {
            findings.extend(old_version(snapshot, config, &lines, step));
        }
    }
    findings
}

/// Each line that is no comment, with the path of its field. Findings name only the field: it may hold a secret.
fn lines(config: &Config) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for (place, text) in leaves::texts(&config.spec) {
        if NOT_BOOTSTRAP.iter().any(|it| place.starts_with(it))
            || OVERWRITTEN.iter().any(|it| place.ends_with(it))
        {
            continue;
        }
        let file = place
            .strip_suffix("/content")
            .and_then(|it| config.spec.pointer(it));
        let text = file.map_or(text.into(), content_of);
        let path = clipped(&leaves::path(&format!("/spec{place}")));
        let statements = text
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'));
        found.extend(statements.map(|line| (path.clone(), line.into())));
    }
    found
}

fn fields<'a>(lines: impl Iterator<Item = &'a (String, String)>) -> Option<Text> {
    let mut paths: Vec<_> = lines.map(|(path, _)| path.as_str()).collect();
    paths.dedup();
    let rest = paths.split_off(paths.len().min(FIELDS_NAMED));
    let more = if rest.is_empty() {
        Text::default()
    } else {
        text!(" and {more} more", more = rest.len())
    };
    (!paths.is_empty()).then(|| paths.join(", ").to_text().followed_by(more))
}

fn retired_sources(config: &Config, lines: &[(String, String)]) -> Vec<Finding> {
    let (kind, name) = (&config.kind, clipped(&config.name));
    let judge = |(source, successor, is_closed): (&str, &str, bool)| {
        let fields = fields(lines.iter().filter(|(_, line)| line.contains(source)))?;
        let state = if is_closed {
            text!("has closed")
        } else {
            text!("gets no new release")
        };
        let message = text!(
            "{kind} {name} uses {source}, which {state}: see {fields}",
            kind,
            name,
            source,
            state,
            fields
        );
        let remedy = config.remedy(&text!(
            "Use {successor}",
            successor = Text::quote(successor)
        ));
        let finding = Code::RetiredSource.blocker(format!("{name}/{source}"), message, remedy);
        Some(if is_closed {
            finding
        } else {
            as_warning(finding)
        })
    };
    RETIRED.into_iter().filter_map(judge).collect()
}

/// Matches the version, and its minor alone if the step leaves that. Addresses and longer numbers do not count.
fn mention(from: &Version, to: &Version) -> Regex {
    let whole = from.to_string();
    let mut forms = vec![regex::escape(
        whole[1..].split(['-', '+']).next().unwrap_or_default(),
    )];
    forms.extend((from.minor() != to.minor()).then(|| regex::escape(&from.minor().to_string())));
    let pattern = format!(r"(^|[^0-9.])({})($|[^0-9.]|\.($|[^0-9]))", forms.join("|"));
    Regex::new(&pattern).expect("its parts are escaped")
}

fn old_version(
    snapshot: &Snapshot,
    config: &Config,
    lines: &[(String, String)],
    step: &PlannedStep,
) -> Option<Finding> {
    let mention = mention(&step.from, &step.to);
    let pinning = lines.iter().filter(|(_, line)| mention.is_match(line));
    let fields = fields(pinning.clone())?;
    let (kind, name, group) = (&config.kind, clipped(&config.name), &step.group.name);
    let message = text!(
        "{kind} {name} names {from} in {fields}, so a new node of {group} may get that and not {to}",
        kind,
        name,
        from = step.from,
        fields,
        group,
        to = step.to
    );
    let remedy = text!(
        "Have the node take its version from its image or from the cluster, or change these fields and the group's \
         version in one write, which Refit holds. If they do no harm, accept this finding in spec.acceptedFindings."
    );
    let finding = Code::VersionInBootstrap.blocker(name, message, remedy);

    let field = snapshot.field(&step.group.template);
    let way = snapshot.topology.as_ref().and_then(|it| it.way(step.group));
    let keeps_image = match step.has_image() {
        true => field.is_some_and(|it| it.holds(step.image)),
        false => {
            !field.is_some_and(|it| it.is_found_by_version())
                && !way.is_some_and(|it| it.lever == Lever::Derived)
        }
    };
    let is_download = |word: &str| {
        word.contains("://")
            && mention.is_match(word)
            && ["kubernetes-", "kubelet", "kubeadm", "pkgs.k8s.io"]
                .iter()
                .any(|it| word.contains(it))
    };
    let downloads_it = pinning
        .flat_map(|(_, line)| line.split_whitespace())
        .any(is_download);
    Some(if keeps_image || downloads_it {
        finding
    } else {
        as_warning(finding)
    })
}
