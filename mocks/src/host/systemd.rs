//! Units, and `systemctl`.

use std::time::Duration;

use jiff::Timestamp;
use refit_agent::host::Output;

use super::{Machine, fail, kubernetes, lines, say, shell};

const UNIT_FOLDERS: [&str; 2] = ["/usr/lib/systemd/system", "/etc/systemd/system"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Stopped,
    Running,
    /// It runs, but a part that others need did not load.
    Degraded,
    /// It exits at once, and systemd keeps restarting it.
    Crashing,
}

#[derive(Clone, Debug, Default)]
pub struct Unit {
    /// The unit file and its drop-ins, as of the last reload.
    text: String,
    pub state: State,
    pub enabled: bool,
    masked: bool,
    elapses: Option<Timestamp>,
}

impl Unit {
    pub fn works(&self) -> bool {
        self.state == State::Running
    }

    pub fn is_masked(&self) -> bool {
        self.masked
    }

    pub fn values<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.text
            .lines()
            .filter_map(move |line| line.strip_prefix(key)?.strip_prefix('='))
    }

    fn active_state(&self) -> &'static str {
        match self.state {
            State::Stopped => "inactive",
            State::Running | State::Degraded => "active",
            State::Crashing => "activating",
        }
    }

    fn file_state(&self) -> &'static str {
        match self {
            Self { masked: true, .. } => "masked",
            Self { enabled: true, .. } => "enabled",
            _ if self.text.contains("[Install]") => "disabled",
            _ => "static",
        }
    }
}

pub fn reload(machine: &mut Machine) {
    let mut loaded = std::collections::BTreeMap::new();
    for folder in UNIT_FOLDERS {
        for name in machine.files.list(folder) {
            let Some(text) = machine.files.text(&format!("{folder}/{name}")) else {
                continue;
            };
            let drop_ins = UNIT_FOLDERS
                .map(|folder| machine.files.texts(&format!("{folder}/{name}.d"), ".conf"));
            let unit = machine.units.get(&name).cloned().unwrap_or_default();
            loaded.insert(
                name,
                Unit {
                    text: text + &lines(drop_ins.concat()),
                    ..unit
                },
            );
        }
    }
    machine.units = loaded;
}

/// An alias exists only while its unit is enabled.
fn find(machine: &Machine, name: &str) -> Result<String, String> {
    let suffixed = [".service", ".timer", ".target", ".socket"]
        .iter()
        .any(|suffix| name.ends_with(suffix));
    let name = if suffixed {
        name.into()
    } else {
        format!("{name}.service")
    };
    let is_it = |id: &String, unit: &Unit| {
        *id == name || (unit.enabled && unit.values("Alias").any(|it| it == name))
    };
    machine
        .units
        .iter()
        .find(|(id, unit)| is_it(id, unit))
        .map(|(id, _)| id.clone())
        .ok_or(name)
}

pub fn launch(machine: &mut Machine, id: &str) {
    let state = match id {
        "containerd.service" => kubernetes::start_containerd(machine),
        "kubelet.service" => kubernetes::start_kubelet(machine),
        _ => State::Running,
    };
    let Some(unit) = machine.units.get_mut(id) else {
        return;
    };
    let delay = unit
        .values("OnActiveSec")
        .last()
        .and_then(|seconds| seconds.trim_end_matches('s').parse().ok());
    (unit.state, unit.elapses) = (
        state,
        delay.map(|seconds| machine.clock + Duration::from_secs(seconds)),
    );
}

pub fn start(machine: &mut Machine, id: &str) {
    machine
        .history
        .push(format!("# started {}", id.trim_end_matches(".service")));
    launch(machine, id);
}

fn units_where(machine: &Machine, holds: impl Fn(&Unit) -> bool) -> Vec<String> {
    machine
        .units
        .iter()
        .filter(|(_, unit)| holds(unit))
        .map(|(id, _)| id.clone())
        .collect()
}

pub fn boot(machine: &mut Machine) {
    reload(machine);
    machine
        .units
        .values_mut()
        .for_each(|unit| (unit.state, unit.elapses) = (State::Stopped, None));
    units_where(machine, |unit| unit.enabled && !unit.masked)
        .iter()
        .for_each(|id| launch(machine, id));
}

pub fn restart_crashed(machine: &mut Machine) {
    units_where(machine, |unit| unit.state == State::Crashing)
        .iter()
        .for_each(|id| launch(machine, id));
}

/// Runs the services of elapsed timers. One that starts with `flock` waits while an agent has the lock.
pub fn fire_timers(machine: &mut Machine) {
    for id in units_where(machine, |unit| {
        unit.elapses.is_some_and(|moment| moment <= machine.clock)
    }) {
        let service = machine.units.get(&id.replace(".timer", ".service"));
        let script = lines(
            service
                .into_iter()
                .flat_map(|unit| unit.values("ExecStart")),
        );
        if machine.locked && script.contains("flock ") {
            continue;
        }
        machine
            .units
            .entry(id)
            .and_modify(|timer| timer.elapses = None);
        shell::run(machine, &script);
    }
}

pub fn systemctl(machine: &mut Machine, arguments: &[&str]) -> Option<Output> {
    let (options, words): (Vec<&str>, Vec<&str>) =
        arguments.iter().partition(|word| word.starts_with('-'));
    let properties = options
        .iter()
        .find_map(|option| option.strip_prefix("--property="));
    if options
        .iter()
        .any(|option| !["--quiet", "--now"].contains(option) && !option.starts_with("--property="))
    {
        return None;
    }
    match words[..] {
        ["daemon-reload"] => reload(machine),
        ["reboot"] => drop(
            machine
                .goes_down
                .get_or_insert(machine.clock + machine.faults.shutdown_delay),
        ),
        ["show", name] => return show(machine, name, properties?),
        ["is-active", name] => {
            let state =
                find(machine, name).map_or("inactive", |id| machine.units[&id].active_state());
            let shown = if options.contains(&"--quiet") {
                String::new()
            } else {
                lines([state])
            };
            return Some(Output {
                code: if state == "active" { 0 } else { 3 },
                ..say(shown)
            });
        }
        ["cat", name] => {
            let missing = |name| fail(1, format!("No files found for {name}."));
            return Some(
                find(machine, name).map_or_else(missing, |id| say(&machine.units[&id].text)),
            );
        }
        [verb, ref names @ ..] if !names.is_empty() => {
            for name in names {
                let output = control(machine, verb, name, options.contains(&"--now"))?;
                if !output.succeeded() {
                    return Some(output);
                }
            }
        }
        _ => return None,
    }
    Some(say(""))
}

fn show(machine: &Machine, name: &str, properties: &str) -> Option<Output> {
    let found = find(machine, name);
    let (Ok(id) | Err(id)) = &found;
    let unit = machine.units.get(id);
    let mut shown = Vec::new();
    for property in properties.split(',') {
        let value = match property {
            "Id" => id.as_str(),
            "LoadState" => unit.map_or(
                "not-found",
                |unit| if unit.masked { "masked" } else { "loaded" },
            ),
            "ActiveState" => unit.map_or("inactive", Unit::active_state),
            "UnitFileState" => unit.map_or("", Unit::file_state),
            _ => return None,
        };
        shown.push(format!("{property}={value}"));
    }
    Some(say(lines(shown)))
}

fn control(machine: &mut Machine, verb: &str, name: &str, now: bool) -> Option<Output> {
    let changes_files = ["enable", "disable", "mask"].contains(&verb);
    if changes_files {
        reload(machine);
    }
    let id = match find(machine, name) {
        Ok(id) => id,
        Err(name) => {
            return Some(fail(
                5,
                format!("Failed to {verb} {name}: Unit {name} not found."),
            ));
        }
    };
    if changes_files && !id.starts_with(&format!("{name}.")) && id != name {
        return Some(fail(
            1,
            format!("Failed to {verb} unit: Refusing to operate on alias name: {name}"),
        ));
    }
    let unit = machine.units.get_mut(&id)?;
    if unit.masked && ["enable", "start", "restart"].contains(&verb) {
        return Some(fail(
            1,
            format!("Failed to {verb} {id}: Unit {id} is masked."),
        ));
    }
    match verb {
        "enable" => unit.enabled = unit.text.contains("[Install]"),
        "disable" => unit.enabled = false,
        "mask" => unit.masked = true,
        "reset-failed" => {}
        "stop" => (unit.state, unit.elapses) = (State::Stopped, None),
        "start" if unit.state != State::Stopped => {}
        "try-restart" if unit.state == State::Stopped => {}
        "start" | "restart" | "try-restart" => {
            start(machine, &id);
            // systemd waits for a Type=notify service, and so sees it fail.
            let unit = &machine.units[&id];
            if unit.state == State::Crashing && unit.values("Type").any(|kind| kind == "notify") {
                return Some(fail(
                    1,
                    format!(
                        "Job for {id} failed because the control process exited with error code."
                    ),
                ));
            }
        }
        _ => return None,
    }
    match (now, verb) {
        (true, "enable") => control(machine, "start", name, false),
        (true, _) => control(machine, "stop", name, false),
        _ => Some(say("")),
    }
}
