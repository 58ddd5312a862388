//! Holds a host's cgroup version, runtime and kernel against rules.yaml.

use std::sync::LazyLock;

use refit_crds::{
    finding::{Finding, Severity},
    proof::Host,
    version::Minor,
    wording::{Text, ToText, phrase, text},
};
use serde::Deserialize;

/// A major and a minor number.
type Release = (u64, u64);

pub(super) static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("rules.yaml")).expect("the rules are valid")
});

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub code: String,
    pub severity: Severity,
    from: Release,
    when: Condition,
    reason: String,
    remedy: String,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Condition {
    cgroup: Option<u32>,
    runtime: Option<Runtime>,
    kernel_below: Option<Release>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Runtime {
    name: String,
    below: Release,
}

/// A rule that a host breaks.
pub struct Fault {
    pub rule: &'static Rule,
    /// Completes "the host has ...".
    pub cause: Text,
}

#[derive(Default)]
pub struct Verdict {
    pub faults: Vec<Fault>,
    /// What a rule needs to know of the host, and does not.
    pub unknown: Vec<&'static str>,
}

impl Fault {
    /// `owner` starts the message, as in "template a has". `then` ends the remedy.
    pub fn finding(&self, subject: &str, owner: &Text, then: Text) -> Finding {
        let Rule {
            code,
            severity,
            remedy,
            ..
        } = self.rule;
        let message = Text::join([owner.clone(), self.cause.clone()], " ");
        let remedy = Text::join([Text::quote(remedy), then], " ");
        Finding::new(code, *severity, subject.into(), message, remedy)
    }
}

fn release(version: &str) -> Option<Release> {
    let mut numbers = version
        .trim_start_matches('v')
        .split(|c: char| !c.is_ascii_digit())
        .map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

fn in_force(minor: Minor) -> impl Iterator<Item = &'static Rule> {
    RULES
        .iter()
        .filter(move |rule| rule.from <= (minor.major, minor.minor))
}

impl Condition {
    /// What the host has, if the condition holds. The error is the part that is not known.
    fn test(&self, host: &Host) -> Result<Option<Text>, &'static str> {
        let mut found = Vec::new();
        if let Some(below) = self.kernel_below {
            let kernel = host.kernel.as_deref().ok_or(phrase("kernel"))?;
            if release(kernel).ok_or(phrase("kernel"))? >= below {
                return Ok(None);
            }
            found.push(text!("kernel {kernel}", kernel));
        }
        if let Some(Runtime { name, below }) = &self.runtime {
            let (installed, version) = host
                .runtime
                .as_deref()
                .and_then(|url| url.split_once("://"))
                .ok_or(phrase("runtime"))?;
            if installed != name || release(version).ok_or(phrase("runtime"))? >= *below {
                return Ok(None);
            }
            found.push(format!("{name} {version}").to_text());
        }
        if let Some(cgroup) = self.cgroup {
            if host.cgroup.ok_or(phrase("cgroup version"))? != cgroup {
                return Ok(None);
            }
            found.push(format!("cgroup v{cgroup}").to_text());
        }
        Ok(Some(Text::join(found, text!(" with "))))
    }
}

pub fn judge(host: &Host, minor: Minor) -> Verdict {
    let mut verdict = Verdict::default();
    for rule in in_force(minor) {
        match rule.when.test(host) {
            _ if verdict
                .faults
                .iter()
                .any(|fault| fault.rule.code == rule.code) => {}
            Ok(Some(found)) => verdict.faults.push(Fault {
                rule,
                cause: Text::join([found, Text::quote(&rule.reason)], ", "),
            }),
            Err(part) if !verdict.unknown.contains(&part) => verdict.unknown.push(part),
            _ => {}
        }
    }
    verdict
}

/// Whether the verdict on this host hangs on its cgroup version, which is costly to learn.
pub fn needs_cgroup(host: &Host, minor: Minor) -> bool {
    judge(host, minor).unknown.contains(&"cgroup version")
}
