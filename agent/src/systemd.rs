//! Asking systemd about a unit.

use crate::{
    host::Host,
    problem::{At, Result, check},
};

pub struct Unit {
    /// Its own name, where it was asked for by an alias.
    pub id: String,
    /// loaded, masked and so on.
    pub load_state: String,
    pub active_state: String,
    /// enabled, disabled, static and so on.
    pub file_state: String,
}

impl Unit {
    /// A unit that systemd keeps restarting counts: starting it would add nothing.
    pub fn is_started(&self) -> bool {
        ["active", "activating", "reloading"].contains(&self.active_state.as_str())
    }
}

pub async fn find(host: &dyn Host, name: &str) -> Result<Option<Unit>> {
    let command = [
        "systemctl",
        "show",
        "--property=Id,LoadState,ActiveState,UnitFileState",
        name,
    ];
    let shown = check(
        host.query(&command).await.at("systemctl")?,
        &format!("look up the unit {name}"),
    )?;
    let [id, load_state, active_state, file_state] =
        ["Id=", "LoadState=", "ActiveState=", "UnitFileState="].map(|key| {
            shown
                .lines()
                .find_map(|line| line.strip_prefix(key))
                .unwrap_or_default()
                .to_owned()
        });
    Ok((load_state != "not-found").then_some(Unit {
        id,
        load_state,
        active_state,
        file_state,
    }))
}

/// As [`find`], but a time daemon may go by either family's name for it.
pub async fn find_by_any_name(host: &dyn Host, name: &str) -> Result<Option<Unit>> {
    let others: &[&str] = match name.trim_end_matches(".service") {
        "chrony" | "chronyd" => &["chronyd", "chrony"],
        "ntp" | "ntpd" | "ntpsec" => &["ntpd", "ntpsec", "ntp"],
        _ => &[name],
    };
    for name in others {
        if let Some(unit) = find(host, name).await? {
            return Ok(Some(unit));
        }
    }
    Ok(None)
}
