//! The flags and feature gates on which the new kubelet would exit.
//!
//! The agent takes out what is Refit's, or has no effect. For anything else it refuses before the drain.

use refit_crds::{node::Config, version::Version};
use refit_planner::node::retired::{IDLE_KUBELET_FLAG, Retired};
use serde_json::Value;

use super::read_text;
use crate::{
    host::{Attributes, Host},
    launch::Launch,
    problem::{At, Result, failed},
    static_pod::{self, parse_yaml},
};

const MAIN_FILE: &str = "/var/lib/kubelet/config.yaml";
const OWN_DROP_IN: &str = "-refit.conf";
const UNITS: [&str; 2] = [
    "/etc/systemd/system/kubelet.service",
    "/usr/lib/systemd/system/kubelet.service",
];

/// Goes by what each minor is known to remove.
pub async fn check(host: &dyn Host, version: &Version, config: &Config) -> Result {
    let (launch, retired) = (
        Launch::of(host, "kubelet").await?,
        Retired::by(version.minor()),
    );
    let refuse = |holder: &str, setting: String| {
        failed(format!(
            "{holder} has {setting}, with which the kubelet {version} would not start; take it out"
        ))
    };
    for (name, value) in launch.flags() {
        if name != IDLE_KUBELET_FLAG && retired.has_kubelet_flag(name) {
            return refuse("the kubelet's command line", format!("the flag --{name}"));
        }
        let mut gates = value.split(',').filter(|_| name == "feature-gates");
        if let Some(gate) = gates.find(|gate| retired.has_gate_entry(gate)) {
            return refuse(
                "the kubelet's command line",
                format!("the feature gate {gate}"),
            );
        }
    }
    for path in drop_ins(host, &launch).await? {
        if !path.ends_with(OWN_DROP_IN)
            && let Some(gate) = dead_gates(&settings(host, &path).await?, retired).first()
        {
            return refuse(&path, format!("the feature gate {gate}"));
        }
    }
    // The agent would write such a file again.
    let flag_files = flag_files(host, &launch).await?;
    for file in config
        .files
        .iter()
        .filter(|it| flag_files.contains(&it.path))
    {
        let content = file.content.as_ref().map_or("", |it| it.expose());
        if retired.has_kubelet_flag(IDLE_KUBELET_FLAG) && without_idle_flag(content) != content {
            let holder = format!("an item's content for {}", file.path);
            return refuse(&holder, format!("the flag --{IDLE_KUBELET_FLAG}"));
        }
    }
    Ok(())
}

/// Has the new program itself read the command line. With `--version` it ends as soon as it has.
pub async fn try_flags(host: &dyn Host, program: &str, version: &Version) -> Result {
    let launch = Launch::of(host, "kubelet").await?;
    if !launch.program.ends_with("kubelet") {
        return Ok(());
    }
    let flags = launch.flags().into_iter();
    let flags: Vec<_> = flags
        .filter(|(name, _)| *name != IDLE_KUBELET_FLAG)
        .map(
            |(name, value)| match launch.arguments.contains(&format!("--{name}")) {
                true if value.is_empty() => format!("--{name}"),
                _ => format!("--{name}={value}"),
            },
        )
        .collect();
    let mut command = vec![program, "--version"];
    command.extend(flags.iter().map(String::as_str));
    let output = host.query(&command).await.at(program)?;
    if output.succeeded() {
        return Ok(());
    }
    let mut said = output.stderr.lines();
    let complaint = said.find(|line| line.contains("flag")).unwrap_or_default();
    failed(format!(
        "the kubelet {version} would not start with this node's flags: {complaint}"
    ))
}

/// The old kubelet runs without these too, so it is safe at any time.
pub async fn drop_retired(host: &dyn Host, version: &Version) -> Result {
    let (launch, retired) = (
        Launch::of(host, "kubelet").await?,
        Retired::by(version.minor()),
    );
    if retired.has_kubelet_flag(IDLE_KUBELET_FLAG) {
        for path in flag_files(host, &launch).await? {
            let old = read_text(host, &path).await?.unwrap_or_default();
            let new = without_idle_flag(&old);
            if new != old {
                rewrite(host, &path, &new).await?;
            }
        }
    }
    // kubeadm has just written the main file from the cluster's ConfigMap, dead gates included.
    let mut paths = drop_ins(host, &launch).await?;
    paths.retain(|path| path.ends_with(OWN_DROP_IN));
    for path in paths.iter().map(String::as_str).chain([MAIN_FILE]) {
        let mut settings = settings(host, path).await?;
        let dead = dead_gates(&settings, retired);
        if dead.is_empty() {
            continue;
        }
        if let Some(gates) = settings["featureGates"].as_object_mut() {
            gates.retain(|name, _| !dead.contains(name));
        }
        let text = match path {
            MAIN_FILE => static_pod::render(&settings)?,
            _ => format!("{settings:#}\n"),
        };
        rewrite(host, path, &text).await?;
    }
    Ok(())
}

async fn rewrite(host: &dyn Host, path: &str, text: &str) -> Result {
    let entry = host.inspect(path).await.at(path)?;
    let attributes = entry.map_or(Attributes::FILE, |entry| entry.attributes);
    host.write(path, text.as_bytes(), attributes).await.at(path)
}

async fn files_in(host: &dyn Host, folder: &str) -> Result<Vec<String>> {
    let names = host.list(folder).await.at(folder)?.into_iter();
    Ok(names
        .filter(|name| name.ends_with(".conf"))
        .map(|name| format!("{}/{name}", folder.trim_end_matches('/')))
        .collect())
}

async fn drop_ins(host: &dyn Host, launch: &Launch) -> Result<Vec<String>> {
    match launch.flag("config-dir") {
        Some(folder) => files_in(host, folder).await,
        None => Ok(Vec::new()),
    }
}

/// The files from which the command line is put together.
async fn flag_files(host: &dyn Host, launch: &Launch) -> Result<Vec<String>> {
    let mut paths = launch.environment_files.clone();
    for unit in UNITS {
        paths.push(unit.into());
        paths.extend(files_in(host, &format!("{unit}.d")).await?);
    }
    Ok(paths)
}

async fn settings(host: &dyn Host, path: &str) -> Result<Value> {
    let content = host.read(path).await.at(path)?.unwrap_or_default();
    Ok(parse_yaml(&content, path).unwrap_or_default())
}

fn dead_gates(settings: &Value, retired: Retired) -> Vec<String> {
    let gates = settings["featureGates"].as_object().into_iter().flatten();
    gates
        .filter(|(name, value)| retired.has_gate(name, **value == true))
        .map(|(name, _)| name.clone())
        .collect()
}

fn without_idle_flag(text: &str) -> String {
    let flag = format!("--{IDLE_KUBELET_FLAG}");
    let mut parts = text.split(&flag);
    let mut kept = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let Some(value) = part.strip_prefix(['=', ' ']) else {
            kept += &format!("{flag}{part}");
            continue;
        };
        let is_end = |it: char| it.is_whitespace() || matches!(it, '"' | '\'');
        let quoted = ['"', '\''].into_iter().find_map(|quote| {
            let (inside, rest) = value.strip_prefix(quote)?.split_once(quote)?;
            (!inside.contains(char::is_whitespace)).then_some(rest)
        });
        let rest = quoted.unwrap_or_else(|| value.trim_start_matches(|it| !is_end(it)));
        kept += rest.strip_prefix(' ').unwrap_or(rest);
    }
    kept
}
