//! What a build's VM runs, what it sends back, and what to do next about it.

use refit_crds::{
    image::{Attempt, Build},
    provider::ProviderSpec,
    source::{Packages, Source},
    version::Version,
    vm::{Vm, VmState},
};
use serde_json::json;

const FOLDER: &str = "/run/refit-build";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next {
    /// Create the VM, or go on creating it.
    Create,
    /// The VM has a token that nobody remembers, so it has to go first.
    Discard,
    /// Completes "VM NAME ...".
    Wait(&'static str),
    Capture,
    Fail(String),
}

/// A stopped VM does not show that a build has worked. Only its report does.
pub fn next(attempt: &Attempt, vm: Option<&Vm>) -> Next {
    let fail = |what: &str| Next::Fail(format!("its VM {what}"));
    let Some(vm) = vm else {
        return if attempt.booted {
            fail("was deleted")
        } else {
            Next::Create
        };
    };
    match vm.state {
        _ if attempt.token_digests.is_empty() => Next::Discard,
        VmState::Failed => fail(&format!(
            "failed: {}",
            vm.fault.as_deref().unwrap_or("no reason given")
        )),
        // A capture that has begun may have cleared the sign that the VM has run.
        VmState::Stopped | VmState::Creating if attempt.prepared => Next::Capture,
        VmState::Stopped if attempt.booted => fail("stopped before it reported"),
        VmState::Creating | VmState::Stopped if !attempt.booted => Next::Create,
        _ if attempt.prepared => Next::Wait("is prepared, and powers off"),
        _ => Next::Wait("installs Kubernetes"),
    }
}

/// The VM's whole bootstrap data. The token is good for the agent's program and for one report.
pub fn user_data(
    provider: &ProviderSpec,
    version: &Version,
    build: &Build,
    url: &str,
    token: &str,
) -> String {
    let stated = build.source.as_ref().or(provider.source(version));
    let source = stated
        .cloned()
        .unwrap_or_else(|| Source::from(Packages::default()));
    let mut arguments = vec![
        format!("--kube-version={version}"),
        format!("--source={FOLDER}/source"),
    ];
    arguments.extend(
        build
            .image_repository
            .iter()
            .map(|it| format!("--image-repository={it}")),
    );
    arguments.extend(build.agent_service.then(|| "--agent-service".into()));
    let archives = build.image_archives.iter();
    let archives: String = archives
        .map(|it| format!("{} {}\n", it.sha256, it.url))
        .collect();
    // Each value has a file, so that no shell reads it as code.
    let mut files = vec![
        ("build.sh".to_owned(), include_str!("build.sh").to_owned()),
        ("url".into(), url.into()),
        ("token".into(), token.into()),
        ("source".into(), json!(source).to_string()),
        ("archives".into(), archives),
    ];
    let commands = build.commands.iter().cloned().enumerate();
    files.extend(commands.map(|(index, text)| (format!("command-{index:02}"), text)));
    let file = |(name, content)| json!({"path": format!("{FOLDER}/{name}"), "permissions": "0600", "content": content});
    // In a unit of its own, since it must outlast cloud-init.
    let start = ["systemd-run", "--no-block", "--unit=refit-build", "sh"].map(String::from);
    let command = [&start[..], &[format!("{FOLDER}/build.sh")], &arguments].concat();
    let config =
        json!({"write_files": Vec::from_iter(files.into_iter().map(file)), "runcmd": [command]});
    format!("#cloud-config\n{config}\n")
}

/// A report is the exit status, and then the end of the log.
pub fn verdict(report: &[u8]) -> Result<(), String> {
    let text = String::from_utf8_lossy(report);
    let (status, log) = text.split_once('\n').unwrap_or((&text, ""));
    let log: String = log
        .chars()
        .filter(|c| *c == '\n' || !c.is_control())
        .collect();
    match status.parse::<u8>() {
        Ok(0) => Ok(()),
        Ok(status) => Err(format!(
            "the build ended with status {status}:\n{}",
            log.trim()
        )),
        Err(_) => Err("its VM's report cannot be read".into()),
    }
}
