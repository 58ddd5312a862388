//! What the agent must remember across its own death and the host's reboot. It holds no secret value.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    change::{Effect, Origin, Script},
    guard::{Guard, Service},
    host::{Attributes, Host, STATE_FOLDER},
    ledger::Ledger,
    problem::{At, Result, check, failed},
    shell,
    trial::Ability,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// The boot in which this was last written.
    pub boot_id: String,
    pub owed: Vec<(Origin, Effect)>,
    /// By package, the steps of its unfinished change that have run.
    pub steps_done: BTreeMap<String, BTreeSet<String>>,
    pub guards: BTreeMap<Service, Guard>,
    /// The revision that `refused` is about.
    pub revision: String,
    /// Settings that did harm or did not hold, and why. They are not tried again for that revision.
    pub refused: Vec<(Origin, String)>,
    pub reboot_ordered: bool,
    /// The digest of the boot loader's settings for which the agent last rebooted, and the boot that followed.
    pub rebooted_for: Option<(String, String)>,
    pub certificates_renewed: Option<Timestamp>,
    /// What the node could do before the changes that have not passed their trial yet.
    pub abilities: Option<Vec<Ability>>,
    pub ledger: Ledger,
    /// The script that was started last, until its outcome is recorded.
    running: Option<Task>,
    /// Its number, which it writes to the receipt when it succeeds.
    serial: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Task {
    Effects(Vec<Effect>),
    Step {
        package: String,
        id: String,
        is_hook: bool,
    },
    Reboot,
}

pub struct Journal<'a> {
    host: &'a dyn Host,
    pub state: State,
    stored: State,
}

fn path() -> String {
    format!("{STATE_FOLDER}/journal.json")
}

fn receipt() -> String {
    format!("{STATE_FOLDER}/receipt")
}

pub async fn boot_id(host: &dyn Host) -> Result<String> {
    let path = "/proc/sys/kernel/random/boot_id";
    Ok(
        String::from_utf8_lossy(&host.read(path).await.at(path)?.unwrap_or_default())
            .trim()
            .into(),
    )
}

impl<'a> Journal<'a> {
    /// Reads it, and accounts for what has happened since it was written.
    pub async fn open(host: &'a dyn Host) -> Result<Self> {
        let boot_id = boot_id(host).await?;
        let stored: State = match host.read(&path()).await.at(&path())? {
            None => State::default(),
            Some(bytes) => serde_json::from_slice(&bytes).or_else(|error| {
                failed(format!(
                    "{} is damaged ({error}); remove it to start afresh",
                    path()
                ))
            })?,
        };
        let mut state = stored.clone();
        let rebooted = state.boot_id != boot_id;
        if let Some(task) = state.running.take() {
            let signed = host.read(&receipt()).await.at(&receipt())?
                == Some(format!("{}\n", state.serial).into());
            // What reboots the host may get no chance to sign, and must not run again.
            if signed
                || (rebooted && matches!(task, Task::Reboot | Task::Step { is_hook: true, .. }))
            {
                state.complete(task);
            }
        }
        if rebooted {
            state.enter_boot(boot_id.clone());
        }
        // A new boot alone is no reason to write.
        Ok(Self {
            host,
            state,
            stored: State { boot_id, ..stored },
        })
    }

    pub async fn save(&mut self) -> Result {
        if self.state != self.stored {
            let text = serde_json::to_vec_pretty(&self.state)
                .or_else(|error| failed(error.to_string()))?;
            self.host
                .write(&path(), &text, Attributes::PRIVATE_FILE)
                .await
                .at(&path())?;
            self.stored = self.state.clone();
        }
        Ok(())
    }

    /// Runs a script so that, if the agent dies meanwhile, the next one can tell whether it succeeded.
    pub async fn run_once(&mut self, task: Task, script: &Script) -> Result {
        if self.state.serial == 0 {
            // One left from a journal that was removed could pass for this script's.
            self.host.remove(&receipt()).await.at(&receipt())?;
        }
        self.state.serial += 1;
        self.state.running = Some(task.clone());
        self.save().await?;
        let signed = format!(
            "{} && echo {} >{}",
            shell::command(&["sh", "-c", &script.text]),
            self.state.serial,
            receipt()
        );
        let outcome = check(
            self.host.execute(&signed).await.at(&script.purpose)?,
            &script.purpose,
        );
        self.state.running = None;
        if outcome.is_ok() {
            self.state.complete(task);
        }
        self.save().await?;
        outcome.map(drop)
    }
}

impl State {
    pub fn owe(&mut self, origin: &Origin, effect: &Effect) {
        let debt = (origin.clone(), effect.clone());
        if !self.owed.contains(&debt) {
            self.owed.push(debt);
        }
    }

    pub fn owed_where(&self, holds: impl Fn(&Origin, &Effect) -> bool) -> Vec<(Origin, Effect)> {
        self.owed
            .iter()
            .filter(|(origin, effect)| holds(origin, effect))
            .cloned()
            .collect()
    }

    pub fn forget(&mut self, effect: &Effect) {
        self.owed.retain(|(_, other)| other != effect);
    }

    fn complete(&mut self, task: Task) {
        match task {
            Task::Effects(effects) => effects.iter().for_each(|effect| self.forget(effect)),
            Task::Step { package, id, .. } => {
                self.steps_done.entry(package).or_default().insert(id);
            }
            Task::Reboot => self.reboot_ordered = true,
        }
    }

    fn enter_boot(&mut self, boot_id: String) {
        let unprepared = self.owed_where(|_, effect| matches!(effect, Effect::Run(_)));
        for (origin, effect) in std::mem::take(&mut self.owed) {
            match effect {
                Effect::Reboot(Some(settings)) if self.reboot_ordered => {
                    self.rebooted_for = Some((settings, boot_id.clone()));
                }
                // A boot that came before the boot loader or the initramfs was rebuilt does not count.
                Effect::Reboot(_) if !unprepared.iter().any(|(other, _)| *other == origin) => {}
                Effect::AwaitPod { .. } => {}
                effect => self.owed.push((origin, effect)),
            }
        }
        (self.boot_id, self.reboot_ordered) = (boot_id, false);
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::{Value, json};

    use super::State;

    #[test]
    fn the_journals_of_every_format_open_whole() {
        let mut opened = 0;
        for format in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/stored")).unwrap()
        {
            for line in fs::read_to_string(format.unwrap().path().join("journals.jsonl"))
                .unwrap()
                .lines()
            {
                let stored: Value = serde_json::from_str(line).unwrap();
                let state = json!(serde_json::from_str::<State>(line).unwrap());
                for (field, value) in stored.as_object().unwrap() {
                    assert_eq!(&state[field], value, "{field}");
                }
                opened += 1;
            }
        }
        assert!(opened > 0);
    }
}
