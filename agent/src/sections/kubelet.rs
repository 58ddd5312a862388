//! The kubelet, through a drop-in: `kubeadm upgrade` rewrites the main file.

use refit_crds::{
    Settings,
    node::{Disruption, Kubelet},
};
use refit_planner::node::kubelet::{CHECKPOINTED, TOPOLOGY_POLICY};
use serde_json::{Value, json};

use crate::{
    change::{Effect, Impact},
    guard::Service,
    host::Attributes,
    lines,
    problem::{Result, failed, missing},
    static_pod::{self, API_SERVER, parse_yaml},
    survey::{Family, Survey, replace_lines},
};

const MAIN_FILE: &str = "/var/lib/kubelet/config.yaml";
const DROP_INS: &str = "/etc/kubernetes/kubelet.conf.d";
const DROP_IN: &str = "99-refit.conf";
const EXTRA: &str = "KUBELET_EXTRA_ARGS";

pub async fn survey(survey: &mut Survey<'_>, kubelet: &Kubelet) -> Result {
    let wanted = kubelet.native();
    if wanted.is_empty() {
        return Ok(());
    }
    let unit = survey.query(&["systemctl", "cat", "kubelet"]).await?;
    if !unit.succeeded() {
        return missing("the host has no kubelet unit");
    }
    let unit = lines(unit.stdout.lines().filter(|line| !line.starts_with('#')));
    let environment_files: Vec<_> = unit
        .lines()
        .filter_map(|line| {
            Some(
                line.strip_prefix("EnvironmentFile=")?
                    .trim_start_matches('-')
                    .trim(),
            )
        })
        .collect();
    let mut command_line = unit.clone();
    for path in &environment_files {
        command_line += &lines(
            survey
                .text(path)
                .await?
                .lines()
                .filter(|line| !line.starts_with('#')),
        );
    }
    check_flags(&command_line, &wanted)?;

    let configured = flag(&command_line, "config-dir");
    let folder = configured.unwrap_or(DROP_INS).trim_end_matches('/');
    let path = format!("{folder}/{DROP_IN}");
    let (before, after) = (
        effective(survey, configured, None).await?,
        effective(survey, Some(folder), Some(&wanted)).await?,
    );
    if let Some((key, _)) = wanted
        .iter()
        .find(|(key, value)| !value.is_object() && after[*key] != **value)
    {
        return failed(format!(
            "a file after {path} sets {key} as well, and would win"
        ));
    }
    let impact = impact(survey, &before, &after).await?;

    let mut own =
        parse_yaml(&survey.read(&path).await?.unwrap_or_default(), &path).unwrap_or(json!({}));
    overlay(&mut own, &wanted);
    own["apiVersion"] = "kubelet.config.k8s.io/v1beta1".into();
    own["kind"] = "KubeletConfiguration".into();
    if let Some(fields) = own
        .as_object_mut()
        .filter(|fields| fields.get("cpuManagerPolicy") == Some(&json!("none")))
    {
        // That policy refuses any option, and an item has no way to take one back.
        fields.remove("cpuManagerPolicyOptions");
    }
    let attributes = if own["staticPodURLHeader"].is_null() {
        Attributes::FILE
    } else {
        Attributes::PRIVATE_FILE
    };
    survey
        .write(&path, format!("{own:#}\n").as_bytes(), attributes, &impact)
        .await?;
    if configured.is_none() {
        let usual = if survey.family().await? == Family::Debian {
            "/etc/default/kubelet"
        } else {
            "/etc/sysconfig/kubelet"
        };
        let file = [usual, "/etc/default/kubelet", "/etc/sysconfig/kubelet"]
            .into_iter()
            .find(|file| environment_files.contains(file));
        let Some(file) = file.filter(|_| unit.contains(EXTRA)) else {
            return failed(format!(
                "the kubelet's unit has no --config-dir, and does not take {EXTRA} from {usual}"
            ));
        };
        let text = with_config_dir(&survey.text(file).await?, &unit);
        survey.edit(file, &text, &impact).await?;
    }
    Ok(())
}

/// The value of the last `--name`. A switch has an empty one.
fn flag<'a>(command_line: &'a str, name: &str) -> Option<&'a str> {
    let words: Vec<_> = command_line
        .split([' ', '\t', '\n', '"', '\'', '='])
        .filter(|word| !word.is_empty())
        .collect();
    let place = words
        .iter()
        .rposition(|word| word.strip_prefix("--") == Some(name))?;
    Some(
        words
            .get(place + 1)
            .filter(|value| !value.starts_with("--"))
            .unwrap_or(&""),
    )
}

/// A flag beats every file, so a setting that one contradicts would silently do nothing.
fn check_flags(command_line: &str, wanted: &Settings) -> Result {
    for (key, value) in wanted
        .iter()
        .filter(|(_, value)| value.is_string() || value.is_number())
    {
        let name = match key.as_str() {
            "reservedSystemCPUs" => "reserved-cpus".into(),
            "staticPodPath" => "pod-manifest-path".into(),
            "staticPodURL" => "manifest-url".into(),
            _ => key
                .chars()
                .map(|c| {
                    if c.is_uppercase() {
                        format!("-{c}")
                    } else {
                        c.into()
                    }
                })
                .collect::<String>(),
        };
        let name = name.to_lowercase();
        if let Some(given) =
            flag(command_line, &name).filter(|given| *given != value.to_string().trim_matches('"'))
        {
            return failed(format!(
                "the kubelet is started with --{name}={given}, which beats {key}"
            ));
        }
    }
    Ok(())
}

/// As the kubelet merges drop-ins: maps by key, and the rest whole.
fn overlay(config: &mut Value, fields: &Settings) {
    for (key, value) in fields {
        match (config[key].as_object_mut(), value.as_object()) {
            (Some(old), Some(new)) => old.extend(new.clone()),
            _ => config[key] = value.clone(),
        }
    }
}

/// What the kubelet's files add up to, with `wanted` in the place of our drop-in.
async fn effective(
    survey: &Survey<'_>,
    folder: Option<&str>,
    wanted: Option<&Settings>,
) -> Result<Value> {
    let (mut paths, own) = (
        vec![MAIN_FILE.to_owned()],
        format!("{}/{DROP_IN}", folder.unwrap_or_default()),
    );
    if let Some(folder) = folder {
        let mut drop_ins = std::collections::BTreeSet::from_iter(survey.list(folder).await?);
        drop_ins.insert(own.clone());
        paths.extend(drop_ins.into_iter().filter(|path| path.ends_with(".conf")));
    }
    let mut config = json!({});
    for path in paths {
        if let Ok(Value::Object(fields)) =
            parse_yaml(&survey.read(&path).await?.unwrap_or_default(), &path)
        {
            overlay(&mut config, &fields);
        }
        wanted
            .filter(|_| path == own)
            .into_iter()
            .for_each(|wanted| overlay(&mut config, wanted));
    }
    Ok(config)
}

async fn impact(survey: &Survey<'_>, before: &Value, after: &Value) -> Result<Impact> {
    let mut impact = Impact::restarting(Service::Kubelet);
    if !survey.exists(MAIN_FILE).await? {
        // The node has not joined, so it has no pods and no checkpoints.
        return Ok(impact);
    }
    let changes = |key: &str, default: &str| {
        let [old, new] =
            [before, after].map(|config| config.get(key).cloned().unwrap_or(default.into()));
        old != new
    };
    if changes("staticPodPath", "") && survey.exists(&static_pod::path(API_SERVER)).await? {
        return failed("another staticPodPath would stop this node's control plane");
    }
    if CHECKPOINTED
        .iter()
        .any(|(key, default)| changes(key, default))
    {
        impact.effects = vec![Effect::ResetKubelet];
    }
    if changes("cgroupDriver", "cgroupfs") {
        impact.effects.push(Effect::Reboot(None));
    }
    impact.disruption = changes(TOPOLOGY_POLICY, "none").then_some(Disruption::Drain);
    Ok(impact)
}

/// The file's value replaces one that the unit sets, so that one is carried over.
fn with_config_dir(environment: &str, unit: &str) -> String {
    let start = format!("{EXTRA}=");
    let is_it = |line: &str| line.trim_start().starts_with(&start);
    let from_unit = unit
        .lines()
        .rfind(|line| line.starts_with("Environment=") && line.contains(&start));
    let line = environment.lines().rfind(|line| is_it(line)).or(from_unit);
    let old = line
        .and_then(|line| line.split_once(&start))
        .map_or("", |(_, value)| value.trim());
    let quote = if old.starts_with('\'') { '\'' } else { '"' };
    let arguments = format!("{} --config-dir={DROP_INS}", old.trim_matches(quote));
    replace_lines(
        environment,
        is_it,
        &[format!("{start}{quote}{}{quote}", arguments.trim())],
    )
}
