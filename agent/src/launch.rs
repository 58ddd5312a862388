//! How systemd starts a service: its program, its arguments and its environment.

use std::collections::BTreeMap;

use crate::{
    host::Host,
    problem::{At, Result},
    shell,
};

#[derive(Default)]
pub struct Launch {
    /// Empty if there is no such unit.
    pub program: String,
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, String>,
    pub environment_files: Vec<String>,
}

impl Launch {
    pub async fn of(host: &dyn Host, unit: &str) -> Result<Self> {
        let shown = host.query(&["systemctl", "cat", unit]).await;
        let text = shown.at("systemctl")?.stdout.replace("\\\n", " ");
        let values = |key: &'static str| {
            text.lines()
                .filter_map(move |line| line.trim().strip_prefix(key))
        };
        let mut launch = Self::default();
        for word in values("Environment=").flat_map(shell::words) {
            launch.assign(&word);
        }
        for path in values("EnvironmentFile=").filter(|path| !path.is_empty()) {
            let path = path.trim_start_matches('-');
            let content = host.read(path).await.at(path)?.unwrap_or_default();
            let content = String::from_utf8_lossy(&content).replace("\\\n", "");
            for line in content.lines().filter(|line| !line.starts_with(['#', ';'])) {
                launch.assign(&shell::words(line).join(" "));
            }
            launch.environment_files.push(path.into());
        }
        let command = shell::words(values("ExecStart=").next_back().unwrap_or_default());
        if let Some((program, arguments)) = command.split_first() {
            launch.program = program.trim_start_matches(['-', '+', '!', ':']).into();
            launch.arguments = arguments.iter().flat_map(|it| launch.expand(it)).collect();
        }
        Ok(launch)
    }

    fn assign(&mut self, assignment: &str) {
        if let Some((name, value)) = assignment.split_once('=') {
            self.environment.insert(name.trim().into(), value.into());
        }
    }

    /// `$NAME` gives its words, and `${NAME}` stays inside its word.
    fn expand(&self, word: &str) -> Vec<String> {
        match word.strip_prefix('$').filter(|name| !name.starts_with('{')) {
            Some(name) => shell::words(self.environment.get(name).map_or("", String::as_str)),
            None => {
                let fill = |word: String, (name, value): (&String, &String)| {
                    word.replace(&format!("${{{name}}}"), value)
                };
                vec![self.environment.iter().fold(word.to_owned(), fill)]
            }
        }
    }

    /// Each `--name` with its value, which is empty for a switch.
    pub fn flags(&self) -> Vec<(&str, &str)> {
        let mut flags = Vec::new();
        let mut words = self.arguments.iter().peekable();
        while let Some(word) = words.next() {
            if let Some(flag) = word.strip_prefix("--") {
                flags.push(flag.split_once('=').unwrap_or_else(|| {
                    let value = words.next_if(|next| !next.starts_with('-'));
                    (flag, value.map_or("", String::as_str))
                }));
            }
        }
        flags
    }

    pub fn flag(&self, name: &str) -> Option<&str> {
        let last = self.flags().into_iter().rfind(|(other, _)| *other == name);
        last.map(|(_, value)| value)
    }
}
