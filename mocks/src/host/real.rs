//! Handing some of a fake host's commands to the real programs.

use std::{collections::BTreeMap, sync::Arc};

use refit_agent::host::Output;

use super::{FakeHost, Machine};

/// Texts by path.
type Texts = BTreeMap<String, String>;
type Run = dyn Fn(&[&str], &mut Texts) -> Output + Send + Sync;

#[derive(Clone)]
pub struct Tools {
    programs: &'static [&'static str],
    run: Arc<Run>,
}

impl FakeHost {
    /// From now on `run` answers for these programs. It gets the files under /etc, and may change them.
    pub fn hand_over(
        &self,
        programs: &'static [&'static str],
        run: impl Fn(&[&str], &mut Texts) -> Output + Send + Sync + 'static,
    ) {
        let run = Arc::new(run);
        self.machine().real_tools = Some(Tools { programs, run });
    }
}

pub fn tool(machine: &mut Machine, command: &[&str]) -> Option<Output> {
    let tools = machine.real_tools.as_ref()?;
    tools.programs.contains(command.first()?).then_some(())?;
    let files = &mut machine.files;
    let paths = files.nodes.keys().filter(|path| path.starts_with("/etc/"));
    let before: Texts = paths
        .filter_map(|path| Some((path.clone(), files.text(path)?)))
        .collect();
    let mut after = before.clone();
    let output = (tools.run)(command, &mut after);
    for (path, text) in after
        .iter()
        .filter(|(path, text)| before.get(*path) != Some(text))
    {
        files.put(path, text);
    }
    Some(output)
}
