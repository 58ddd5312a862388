//! `refit provider test`: the conformance suite, against a plugin or a real platform.

use std::{
    env, fs,
    io::{self, Write},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{ArgGroup, Args, Subcommand, builder::PossibleValuesParser, value_parser};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use refit_controllers::runtime::drivers;
use refit_crds::{
    Settings,
    infrastructure::{Network, RefitMachineSpec},
    provider::InfrastructureProvider,
};
use refit_providers::{
    Credentials,
    conformance::{self, Leftover, Options, RULES, Report, Subject, Suite, Verdict},
};
use serde_json::Value;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::Notify,
};

use crate::{Global, Outcome, manifests, output};

const TOKEN_VARIABLE: &str = "REFIT_PLUGIN_TOKEN";

#[derive(Subcommand)]
pub enum Command {
    /// Check a driver against the conformance rules. It creates real VMs, and deletes them again
    #[command(
        after_help = "Exit status: 0 no rule failed, 1 error or interruption, 2 wrong usage, 3 a rule failed."
    )]
    Test(Box<TestArgs>),
}

#[derive(Args)]
#[command(group(ArgGroup::new("subject").required(true).multiple(true).args(["provider", "files", "plugin"])))]
pub struct TestArgs {
    /// The InfrastructureProvider, in the cluster or among the files
    provider: Option<String>,
    /// Read the provider and its Secret from files, folders or - instead of a cluster
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// Test the plugin at this URL, with the token in $REFIT_PLUGIN_TOKEN or --token-file
    #[arg(long, value_name = "URL", conflicts_with_all = ["provider", "files"])]
    plugin: Option<String>,
    /// The file that holds the plugin's token
    #[arg(long, value_name = "PATH", conflicts_with_all = ["provider", "files"])]
    token_file: Option<PathBuf>,
    /// The PEM file of the authority that signed the plugin's certificate
    #[arg(long, value_name = "PATH", conflicts_with_all = ["provider", "files"])]
    ca_file: Option<PathBuf>,
    /// Check only this rule; may be repeated
    #[arg(long = "rule", value_name = "NAME", value_parser = PossibleValuesParser::new(RULES.iter().map(|rule| rule.name)))]
    rules: Vec<String>,
    /// An image in the platform's format, for the rules that import
    #[arg(long, value_name = "FILE")]
    image: Option<PathBuf>,
    /// The longest wait for one VM to start or go
    #[arg(long, value_name = "SECONDS", default_value_t = 900, value_parser = value_parser!(u64).range(1..=86_400))]
    wait: u64,
    /// Do not ask before creating VMs
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    machine: Machine,
}

#[derive(Args)]
#[command(next_help_heading = "The VMs")]
struct Machine {
    /// The VM template's name, path or id
    #[arg(long, value_name = "NAME")]
    template: String,
    /// Virtual CPUs [default: the template's]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    cpus: Option<u32>,
    /// Memory [default: the template's]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    memory_mib: Option<u32>,
    /// The size of the boot disk [default: the template's]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    disk_gib: Option<u32>,
    /// One interface on this network; may be repeated [default: the provider's network]
    #[arg(long = "network", value_name = "NAME")]
    networks: Vec<String>,
    /// The failure domain
    #[arg(long, value_name = "NAME")]
    zone: Option<String>,
    /// A driver option, such as flavor=small; a list or an object is written in JSON; may be repeated
    #[arg(long = "option", value_name = "KEY=VALUE", value_parser = option)]
    options: Vec<(String, Value)>,
}

pub fn option(text: &str) -> Result<(String, Value)> {
    let (key, value) = text.split_once('=').context("it must be KEY=VALUE")?;
    Ok((
        key.into(),
        if value.starts_with(['[', '{']) {
            serde_json::from_str(value)?
        } else {
            value.into()
        },
    ))
}

pub async fn run(global: &Global, Command::Test(args): Command) -> Result<Outcome> {
    let (description, subject) = subject(global, &args).await?;
    let TestArgs {
        rules,
        image,
        wait,
        yes,
        machine,
        ..
    } = *args;
    let networks = machine.networks.into_iter().map(|name| Network {
        name: Some(name),
        ..Network::default()
    });
    let spec = RefitMachineSpec {
        template: machine.template,
        num_cpus: machine.cpus,
        memory_mib: machine.memory_mib,
        disk_gib: machine.disk_gib,
        networks: networks.collect(),
        options: machine.options.into_iter().collect(),
        data_disks: Vec::new(),
        provider_id: None,
    };
    let options = Options {
        zone: machine.zone,
        only: rules,
        image,
        patience: Duration::from_secs(wait),
        ..Options::new(spec)
    };
    let suite = Suite::new(subject, options)?;

    note(&format!(
        "On {description}, this test will:\n- {}\n",
        suite.announcement().join("\n- ")
    ));
    if !yes {
        output::confirm("created")?;
    }
    let report = run_until_interrupted(&suite, |outcome| match global.output {
        Some(_) => note(&describe(outcome)),
        // Nothing that goes wrong with printing may keep the suite from cleaning up.
        None => drop(output::line(describe(outcome))),
    })
    .await?;

    name_leftovers(&report.leftovers);
    match global.output {
        Some(format) => output::data(format, &report)?,
        None => output::line(summary(&report))?,
    }
    if report.has_failure() {
        return Ok(Outcome::Blocked);
    }
    ensure!(!report.interrupted, "the test was interrupted");
    ensure!(
        report.leftovers.is_empty(),
        "the test could not remove all that it made"
    );
    Ok(Outcome::Fine)
}

/// What to test, and the words for it.
async fn subject(global: &Global, args: &TestArgs) -> Result<(String, Subject)> {
    if let Some(url) = &args.plugin {
        let config = Settings::from_iter([("url".into(), url.as_str().into())]);
        return Ok((
            format!("the plugin at {url}"),
            Subject::provider("plugin", config, plugin_credentials(args)?)?,
        ));
    }
    let (provider, credentials) = match &args.provider {
        Some(name) if args.files.is_empty() => {
            let objects = global.connection.open().await?;
            let missing = || {
                format!(
                    "there is no InfrastructureProvider {name} in namespace {}",
                    objects.namespace
                )
            };
            let provider = objects
                .get_own::<InfrastructureProvider>(name)
                .await?
                .with_context(missing)?;
            let credentials = drivers::credentials(&objects.client, &provider).await?;
            (provider, credentials)
        }
        name => from_files(
            &args.files,
            global.connection.namespace.as_deref(),
            name.as_deref(),
        )?,
    };
    let (namespace, name, spec) = (
        provider.namespace().unwrap_or_default(),
        provider.name_any(),
        provider.spec,
    );
    let description = format!("the {} provider {namespace}/{name}", spec.type_);
    Ok((
        description,
        Subject::provider(&spec.type_, spec.config, credentials)?,
    ))
}

fn plugin_credentials(args: &TestArgs) -> Result<Credentials> {
    let read =
        |path: &PathBuf| fs::read_to_string(path).with_context(|| path.display().to_string());
    let token = match &args.token_file {
        Some(path) => read(path)?,
        None => env::var(TOKEN_VARIABLE).unwrap_or_default(),
    };
    ensure!(
        !token.trim().is_empty(),
        "the plugin's token must be in {TOKEN_VARIABLE} or in --token-file"
    );
    let authority = args.ca_file.as_ref().map(read).transpose()?;
    Ok([("token", token)]
        .into_iter()
        .chain(authority.map(|pem| ("ca.crt", pem)))
        .collect())
}

fn from_files(
    paths: &[PathBuf],
    namespace: Option<&str>,
    name: Option<&str>,
) -> Result<(InfrastructureProvider, Credentials)> {
    let all = manifests::read(paths, namespace.unwrap_or("default"))?;
    let candidates: Vec<_> = all
        .iter()
        .filter(|manifest| manifest.is::<InfrastructureProvider>())
        .filter(|manifest| name.is_none_or(|name| manifest.name() == name))
        .filter(|manifest| namespace.is_none_or(|namespace| manifest.namespace() == namespace))
        .collect();
    let manifest = match candidates[..] {
        [only] => only,
        [] => {
            bail!(
                "the files hold no {}InfrastructureProvider",
                if name.or(namespace).is_some() {
                    "such "
                } else {
                    ""
                }
            )
        }
        _ => {
            let names: Vec<_> = candidates
                .iter()
                .map(|one| format!("{}/{}", one.namespace(), one.name()))
                .collect();
            bail!(
                "the files hold the providers {}; choose one by name or with -n",
                names.join(", ")
            );
        }
    };
    let provider: InfrastructureProvider = manifest.parse()?;
    let (None, Some(reference)) = (
        drivers::why_no_login(&provider),
        &provider.spec.provider_ref,
    ) else {
        bail!(drivers::why_no_login(&provider).unwrap_or_default());
    };
    let (namespace, name) = (manifest.namespace(), &reference.name);
    let own = reference
        .namespace
        .as_ref()
        .is_none_or(|other| other == namespace);
    ensure!(own, "Secret {name} must be in the provider's own namespace");
    let secret = all
        .iter()
        .find(|one| one.is::<Secret>() && one.namespace() == namespace && one.name() == name);
    let secret = secret
        .with_context(|| format!("the files hold no Secret {name} in namespace {namespace}"))?;
    // The parser's own error would quote the value.
    let malformed = |_| {
        anyhow!(
            "{}: Secret {name} must have base64 in data and quoted text in stringData",
            secret.source
        )
    };
    let credentials = drivers::read_secret(&secret.parse().map_err(malformed)?);
    Ok((provider, credentials))
}

/// The first signal ends the rules and starts the clean-up; the second ends that too.
async fn run_until_interrupted(
    suite: &Suite,
    progress: impl FnMut(&conformance::Outcome),
) -> Result<Report> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let stop = Notify::new();
    let two_signals = async {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hangup.recv() => {} }
        note("Cleaning up. Interrupt again to leave at once.");
        stop.notify_one();
        // A terminal that closes sends more than one hangup.
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    };
    tokio::select! {
        report = suite.run(stop.notified(), progress) => Ok(report),
        () = two_signals => {
            name_leftovers(&suite.leftovers());
            bail!("the clean-up was interrupted")
        }
    }
}

/// Unlike `eprintln!`, it survives a closed terminal.
fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", output::printable(text));
}

fn name_leftovers(leftovers: &[Leftover]) {
    for Leftover { kind, name, reason } in leftovers {
        note(&format!(
            "The {kind} {name} may be left on the platform: {reason}"
        ));
    }
}

fn describe(
    conformance::Outcome {
        rule,
        requires,
        verdict,
    }: &conformance::Outcome,
) -> String {
    match verdict {
        Verdict::Passed => format!("passed   {rule:<18}  {requires}"),
        Verdict::Failed(cause) => {
            format!("FAILED   {rule:<18}  {requires}\n{:29}Cause: {cause}", "")
        }
        Verdict::NotRun(reason) => format!("not run  {rule:<18}  ({reason})"),
    }
}

fn summary(report: &Report) -> String {
    let count = |is: fn(&Verdict) -> bool| {
        report
            .rules
            .iter()
            .filter(|outcome| is(&outcome.verdict))
            .count()
    };
    let (passed, failed) = (
        count(|one| *one == Verdict::Passed),
        count(|one| matches!(one, Verdict::Failed(_))),
    );
    let left = if report.leftovers.is_empty() {
        " Nothing is left on the platform."
    } else {
        ""
    };
    format!(
        "\n{passed} passed, {failed} failed, {} not run.{left}",
        report.rules.len() - passed - failed
    )
}
