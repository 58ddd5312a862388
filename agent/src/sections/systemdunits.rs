//! Whether units run, and whether they start at boot.

use refit_crds::node::SystemdUnit;

use crate::{
    problem::{Result, failed, missing},
    survey::Survey,
    systemd,
};

pub async fn survey(survey: &mut Survey<'_>, wanted: &SystemdUnit) -> Result {
    let turns_on = wanted.active == Some(true) || wanted.enabled == Some(true);
    let Some(unit) = systemd::find_by_any_name(survey.host, &wanted.name).await? else {
        return if turns_on {
            missing(format!("the host has no unit {}", wanted.name))
        } else {
            Ok(())
        };
    };
    let id = unit.id.as_str();
    if turns_on && unit.load_state != "loaded" {
        return failed(format!("{id} is {}", unit.load_state));
    }
    if ["kubelet.service", "containerd.service"].contains(&id)
        && [wanted.active, wanted.enabled].contains(&Some(false))
    {
        return failed(format!("the node needs {id}"));
    }
    // Starting one of these would take the node down with no drain, at every boot.
    let ends_the_boot = [
        "reboot",
        "poweroff",
        "halt",
        "kexec",
        "soft-reboot",
        "shutdown",
        "rescue",
        "emergency",
    ];
    if turns_on
        && ends_the_boot.contains(
            &id.trim_start_matches("systemd-")
                .split('.')
                .next()
                .unwrap_or_default(),
        )
    {
        return failed(format!("{id} would take the node down"));
    }
    let mut verbs = Vec::new();
    match (wanted.enabled, unit.file_state.as_str()) {
        (Some(true), "disabled" | "enabled-runtime" | "linked") => verbs.push("enable"),
        (Some(false), "enabled") => verbs.push("disable"),
        (Some(_), "static") => survey.warn(format!(
            "{id} is static, so it can be neither enabled nor disabled"
        )),
        _ => {}
    }
    match wanted.active {
        Some(true) if !unit.is_started() => verbs.push("start"),
        Some(false) if unit.is_started() => verbs.push("stop"),
        _ => {}
    }
    verbs
        .into_iter()
        .for_each(|verb| survey.run(format!("{verb} {id}"), &["systemctl", verb, id]));
    Ok(())
}
