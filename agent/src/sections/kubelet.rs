//! The kubelet, through a drop-in: `kubeadm upgrade` rewrites the main file.

mod layers;
mod unit;

use refit_crds::{
    Settings,
    node::{Disruption, Kubelet, field_and_key},
};
use refit_planner::node::kubelet::{ALLOCATABLE, CHECKPOINTED, TOPOLOGY_POLICY};
use serde_json::{Value, json};

use super::sysctl;
use crate::{
    change::{Effect, Impact},
    guard::Service,
    host::Attributes,
    problem::{Result, failed, missing},
    static_pod::{self, API_SERVER},
    survey::Survey,
};
use layers::{Layers, MAIN_FILE, overlay};
use unit::Unit;

/// The kubelet sets these when it starts. With protectKernelDefaults it exits instead, if one differs.
pub const KERNEL_DEFAULTS: [(&str, &str); 6] = [
    ("kernel.keys.root_maxbytes", "25000000"),
    ("kernel.keys.root_maxkeys", "1000000"),
    ("kernel.panic", "10"),
    ("kernel.panic_on_oops", "1"),
    ("vm.overcommit_memory", "1"),
    ("vm.panic_on_oom", "0"),
];

pub async fn survey(survey: &mut Survey<'_>, kubelet: &Kubelet) -> Result {
    let wanted = kubelet.native();
    let Some(unit) = Unit::read(survey).await? else {
        return if wanted.is_empty() {
            Ok(())
        } else {
            missing("the host has no kubelet unit")
        };
    };
    let layers = Layers::read(survey, unit.folder()).await?;
    let mut own = edited(layers.own(), kubelet);
    if wanted.is_empty() && own == layers.own() {
        return Ok(());
    }
    unit.check_flags(&wanted)?;
    own["apiVersion"] = "kubelet.config.k8s.io/v1beta1".into();
    own["kind"] = "KubeletConfiguration".into();

    let [usual, last] = &layers.own_paths;
    let must_be_last = layers.has(last) || first_lost(&wanted, &layers.with(usual, &own)).is_some();
    let path = if must_be_last { last } else { usual };
    let after = layers.with(path, &own);
    if let Some(key) = first_lost(&wanted, &after) {
        return failed(format!(
            "a file after {path} sets {key} as well, and would win"
        ));
    }
    check_grace_periods(&after)?;
    if own["protectKernelDefaults"] == true {
        store_kernel_defaults(survey).await?;
    }

    let impact = impact(survey, &layers.current(unit.reads_drop_ins()), &after).await?;
    let attributes = match own["staticPodURLHeader"] {
        Value::Null => Attributes::FILE,
        _ => Attributes::PRIVATE_FILE,
    };
    survey
        .write(path, format!("{own:#}\n").as_bytes(), attributes, &impact)
        .await?;
    if must_be_last {
        survey.remove(usual, &impact).await?;
    }
    if !unit.reads_drop_ins() {
        unit.add_config_dir(survey, &impact).await?;
    }
    Ok(())
}

/// The drop-in without what the items take back, and with what they set. What they do not name stays.
fn edited(mut own: Value, kubelet: &Kubelet) -> Value {
    for setting in &kubelet.absent {
        let removal = match field_and_key(setting) {
            (field, Some(key)) => json!({field: {key: null}}),
            // The second field came with the first, or is refused without it.
            ("serverTLSBootstrap", _) => json!({setting: null, "rotateCertificates": null}),
            ("cpuManagerPolicy", _) => json!({setting: null, "cpuManagerPolicyOptions": null}),
            (field, None) => json!({field: null}),
        };
        overlay(&mut own, &removal);
    }
    overlay(&mut own, &json!(kubelet.native()));
    if own["cpuManagerPolicy"] == "none" {
        // That policy refuses any option.
        overlay(&mut own, &json!({"cpuManagerPolicyOptions": null}));
    }
    if let Some(fields) = own.as_object_mut() {
        fields.retain(|_, value| *value != json!({}));
    }
    own
}

/// The first wanted setting that `config` does not have.
fn first_lost<'a>(wanted: &'a Settings, config: &Value) -> Option<&'a String> {
    let is_moot =
        |key: &str| key == "cpuManagerPolicyOptions" && config["cpuManagerPolicy"] == "none";
    let is_lost = |(key, value): &(&String, &Value)| match value.as_object() {
        _ if is_moot(key) => false,
        Some(entries) => entries
            .iter()
            .any(|(name, value)| config[key][name] != *value),
        None => config[key] != **value,
    };
    wanted.iter().find(is_lost).map(|(key, _)| key)
}

fn check_grace_periods(config: &Value) -> Result {
    let mut signals = config["evictionSoft"].as_object().into_iter().flatten();
    match signals.find(|(signal, _)| config["evictionSoftGracePeriod"][signal].is_null()) {
        Some((signal, _)) => failed(format!(
            "evictionSoft has {signal}, so evictionSoftGracePeriod needs it too"
        )),
        None => Ok(()),
    }
}

/// A running kubelet has set them already, so a restart proves nothing. They must also be there after a boot.
async fn store_kernel_defaults(survey: &mut Survey<'_>) -> Result {
    for (key, value) in KERNEL_DEFAULTS {
        let stated = survey
            .config
            .sysctl
            .as_ref()
            .and_then(|it| it.param.get(key));
        let rival = match stated {
            Some(stated) if !sysctl::same(stated, value) => Some("the sysctl section".into()),
            _ => sysctl::overridden_at_boot(survey, key, value).await?,
        };
        if let Some(rival) = rival {
            return failed(format!(
                "protectKernelDefaults needs {key} = {value}, and {rival} gives it another value"
            ));
        }
        sysctl::set(survey, key, value).await?;
    }
    Ok(())
}

/// Whether the kubelet has protectKernelDefaults once the items are applied.
pub async fn protects_kernel(survey: &Survey<'_>) -> Result<bool> {
    let Some(unit) = Unit::read(survey).await? else {
        return Ok(false);
    };
    let layers = Layers::read(survey, unit.folder()).await?;
    let own = edited(
        layers.own(),
        &survey.config.kubelet.clone().unwrap_or_default(),
    );
    let in_files = layers.with(&layers.own_paths[1], &own)["protectKernelDefaults"] == true;
    Ok(unit.switch("protect-kernel-defaults").unwrap_or(in_files))
}

/// The settings in the drop-in that no item has now.
pub async fn left_behind(survey: &Survey<'_>) -> Result<Vec<String>> {
    let Some(unit) = Unit::read(survey).await? else {
        return Ok(Vec::new());
    };
    let own = Layers::read(survey, unit.folder()).await?.own();
    let wanted = json!(survey.config.kubelet.as_ref().map(Kubelet::native));
    let mut settings = Vec::new();
    for (field, value) in own.as_object().into_iter().flatten() {
        match value.as_object() {
            Some(entries) => {
                let keys = entries.keys().filter(|key| wanted[field][key].is_null());
                settings.extend(keys.map(|key| format!("kubelet.{field}[{key}]")));
            }
            None if field == "apiVersion" || field == "kind" || !wanted[field].is_null() => {}
            None => settings.push(format!("kubelet.{field}")),
        }
    }
    Ok(settings)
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
    let resizes = ALLOCATABLE.iter().any(|key| changes(key, ""));
    // A static policy's checkpoint also records what is reserved.
    let pins = after["cpuManagerPolicy"] == "static" || after["memoryManagerPolicy"] == "Static";
    if (resizes && pins)
        || CHECKPOINTED
            .iter()
            .any(|(key, default)| changes(key, default))
    {
        impact.effects = vec![Effect::ResetKubelet];
    }
    if changes("cgroupDriver", "cgroupfs") {
        impact.effects.push(Effect::Reboot(None));
    }
    impact.disruption = (resizes || changes(TOPOLOGY_POLICY, "none")).then_some(Disruption::Drain);
    Ok(impact)
}
