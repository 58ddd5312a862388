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

/// The values of a unit's lines that start with `key`.
fn values<'a>(unit: &'a str, key: &'static str) -> impl DoubleEndedIterator<Item = &'a str> {
    unit.lines()
        .filter_map(move |line| line.trim().strip_prefix(key))
}

pub fn environment_files(unit: &str) -> Vec<String> {
    let paths = values(unit, "EnvironmentFile=").filter(|path| !path.is_empty());
    paths
        .map(|path| path.trim_start_matches('-').into())
        .collect()
}

impl Launch {
    pub async fn of(host: &dyn Host, unit: &str) -> Result<Self> {
        let shown = host.query(&["systemctl", "cat", unit]).await;
        let (text, mut contents) = (shown.at("systemctl")?.stdout, Vec::new());
        for path in environment_files(&text) {
            let content = host.read(&path).await.at(&path)?.unwrap_or_default();
            contents.push(String::from_utf8_lossy(&content).into());
        }
        Ok(Self::parse(&text, &contents))
    }

    /// From the text of a unit, and that of each of its [`environment_files`].
    pub fn parse(unit: &str, contents: &[String]) -> Self {
        let text = unit.replace("\\\n", " ");
        let mut launch = Self {
            environment_files: environment_files(unit),
            ..Self::default()
        };
        for word in values(&text, "Environment=").flat_map(shell::words) {
            launch.assign(&word);
        }
        for content in contents {
            let content = content.replace("\\\n", "");
            for line in content.lines().filter(|line| !line.starts_with(['#', ';'])) {
                launch.assign(&shell::words(line).join(" "));
            }
        }
        let command = shell::words(values(&text, "ExecStart=").next_back().unwrap_or_default());
        if let Some((program, arguments)) = command.split_first() {
            launch.program = program.trim_start_matches(['-', '+', '!', ':']).into();
            launch.arguments = arguments.iter().flat_map(|it| launch.expand(it)).collect();
        }
        launch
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
