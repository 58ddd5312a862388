//! The time zone, and the servers of chrony or ntpd.

use refit_crds::node::Ntp;

use crate::{
    change::{Effect, Impact, Script},
    problem::{Result, failed, missing},
    shell,
    survey::{Survey, replace_lines},
    systemd::{self, Unit},
};

pub const CHRONY_FILES: [&str; 2] = ["/etc/chrony/chrony.conf", "/etc/chrony.conf"];
pub const NTPD_FILES: [&str; 2] = ["/etc/ntpsec/ntp.conf", "/etc/ntp.conf"];
const TIMESYNCD: &str = "systemd-timesyncd.service";

pub async fn survey(survey: &mut Survey<'_>, ntp: &Ntp) -> Result {
    if let Some(zone) = &ntp.timezone {
        let Some(rules) = survey.read(&format!("/usr/share/zoneinfo/{zone}")).await? else {
            return missing(format!(
                "the host does not know the time zone {zone}; is tzdata installed?"
            ));
        };
        if survey.read("/etc/localtime").await? != Some(rules) {
            survey.run(
                format!("set the time zone to {zone}"),
                &["timedatectl", "set-timezone", zone],
            );
        }
    }
    if ntp.servers.is_empty() {
        return Ok(());
    }
    let daemon = daemon(survey, ntp).await?;
    let candidates = match &daemon.id {
        id if id.contains("chrony") => CHRONY_FILES,
        id if id.starts_with("ntp") => NTPD_FILES,
        id => return failed(format!("{id} is neither chrony nor ntpd")),
    };
    let path = candidates[usize::from(!survey.exists(candidates[0]).await?)];
    let is_source = |line: &str| matches!(line.split_whitespace().next(), Some("server" | "pool"));
    let servers: Vec<_> = ntp
        .servers
        .iter()
        .map(|server| format!("server {server} iburst"))
        .collect();
    let text = replace_lines(&survey.text(path).await?, is_source, &servers);
    let quorums: Vec<_> = text
        .lines()
        .filter_map(|line| lower_quorum(line, servers.len()))
        .collect();
    let text = replace_lines(
        &text,
        |line| lower_quorum(line, servers.len()).is_some(),
        &quorums,
    );
    let restart = Script::new(
        format!("restart {}", daemon.id),
        shell::command(&["systemctl", "try-restart", &daemon.id]),
    );
    survey
        .edit(path, &text, &Impact::of([Effect::Run(restart)]))
        .await?;
    if !daemon.is_started() {
        survey.warn(format!(
            "{} does not run; start it under systemdunits",
            daemon.id
        ));
    } else if systemd::find(survey.host, TIMESYNCD)
        .await?
        .is_some_and(|unit| unit.is_started())
    {
        survey.run(
            "stop systemd-timesyncd, which would also set the clock",
            &["systemctl", "disable", "--now", TIMESYNCD],
        );
    }
    Ok(())
}

/// With fewer servers than `minsane`, which Debian sets to 3, or than chrony's `minsources`, the clock is never set.
fn lower_quorum(line: &str, servers: usize) -> Option<String> {
    let mut words: Vec<_> = line.split_whitespace().map(String::from).collect();
    let place = match words.first()?.as_str() {
        "tos" => words.iter().position(|word| word == "minsane")? + 1,
        "minsources" => 1,
        _ => return None,
    };
    let quorum: usize = std::mem::replace(words.get_mut(place)?, servers.to_string())
        .parse()
        .ok()?;
    (quorum > servers).then(|| words.join(" "))
}

/// The one that is named, or else the one that runs, or else one that is installed.
async fn daemon(survey: &Survey<'_>, ntp: &Ntp) -> Result<Unit> {
    let names = ntp
        .service
        .as_deref()
        .map_or(vec!["chronyd", "ntpd"], |name| vec![name]);
    let mut installed: Vec<Unit> = Vec::new();
    for name in &names {
        installed.extend(systemd::find_by_any_name(survey.host, name).await?);
    }
    let chosen = installed.into_iter().min_by_key(|unit| !unit.is_started());
    chosen.map_or_else(
        || {
            missing(format!(
                "the host has no {}; install it under packages",
                names.join(" or ")
            ))
        },
        Ok,
    )
}
