//! Comparing a host with its configuration. A survey changes nothing, but its reads see the writes it has planned.

mod removal;

use std::collections::BTreeMap;

use refit_crds::node::Config;

use crate::{
    change::{Action, Change, Effect, Impact, Origin, Script},
    digest,
    host::{Attributes, Entry, Host, Kind, Output, STATE_FOLDER},
    journal::State,
    problem::{At, Problem, Result, failed},
    sections::Section,
    shell,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Debian,
    Rhel,
}

#[derive(Default)]
pub struct Plan {
    pub changes: Vec<Change>,
    pub errors: Vec<(Origin, String)>,
    /// What cannot be checked until the earlier changes are made.
    pub deferred: Vec<(Origin, String)>,
    pub warnings: Vec<String>,
    /// One of the errors is only that another process has the package manager's lock.
    pub is_busy: bool,
}

pub struct Survey<'a> {
    pub host: &'a dyn Host,
    pub config: &'a Config,
    pub journal: &'a State,
    failures: &'a BTreeMap<Origin, String>,
    origin: Origin,
    /// How many changes there were when the current origin began.
    start: usize,
    planned: BTreeMap<String, Option<(Entry, Vec<u8>)>>,
    /// Folders that a later round removes.
    postponed: Vec<String>,
    plan: Plan,
}

pub async fn survey(
    host: &dyn Host,
    config: &Config,
    journal: &State,
    failures: &BTreeMap<Origin, String>,
    sections: &[Section],
) -> Plan {
    let mut survey = Survey {
        failures,
        ..Survey::look(host, config, journal)
    };
    for section in sections {
        survey.origin.section = *section;
        survey.begin("");
        let outcome = section.survey(&mut survey).await;
        survey.end(outcome);
    }
    survey.plan
}

pub async fn family(host: &dyn Host) -> Result<Family> {
    let release = host
        .read("/etc/os-release")
        .await
        .at("/etc/os-release")?
        .unwrap_or_default();
    let release = String::from_utf8_lossy(&release);
    let ids = ["ID=", "ID_LIKE="].map(|key| {
        release
            .lines()
            .find_map(|line| line.strip_prefix(key))
            .unwrap_or("")
    });
    let family = ids
        .iter()
        .flat_map(|ids| ids.split([' ', '"', '\'']))
        .find_map(|id| match id {
            "debian" | "ubuntu" | "astra" => Some(Family::Debian),
            "rhel" | "centos" | "fedora" | "redos" => Some(Family::Rhel),
            _ => None,
        });
    family.map_or_else(
        || {
            failed(format!(
                "the system {} is of neither the Debian nor the RHEL family",
                ids[0]
            ))
        },
        Ok,
    )
}

impl<'a> Survey<'a> {
    /// One with nothing planned, which shows the host as it is.
    pub fn look(host: &'a dyn Host, config: &'a Config, journal: &'a State) -> Self {
        static NO_FAILURES: BTreeMap<Origin, String> = BTreeMap::new();
        Self {
            host,
            config,
            journal,
            failures: &NO_FAILURES,
            origin: Origin {
                section: Section::Users,
                key: String::new(),
            },
            start: 0,
            planned: BTreeMap::new(),
            postponed: Vec::new(),
            plan: Plan::default(),
        }
    }

    /// Starts on one entry of the section.
    pub fn begin(&mut self, key: &str) {
        (self.origin.key, self.start) = (key.into(), self.plan.changes.len());
    }

    /// Such an entry is left out, or its line would reach a file that it shares with a later one.
    pub fn has_failed(&self) -> bool {
        self.failures.contains_key(&self.origin)
    }

    /// Ends an entry. If it failed, none of its changes is made.
    pub fn end(&mut self, outcome: Result) {
        let unforeseeable = |change: &Change| {
            let runs = change
                .impact
                .effects
                .iter()
                .any(|effect| matches!(effect, Effect::Run(_)));
            runs || matches!(change.action, Action::Run(_) | Action::Steps(_))
        };
        match outcome {
            Ok(()) => {}
            Err(Problem::Missing(cause)) if self.plan.changes.iter().any(unforeseeable) => {
                self.plan.deferred.push((self.origin.clone(), cause));
            }
            Err(problem) => {
                self.plan.is_busy |= matches!(problem, Problem::Busy);
                self.plan.changes.truncate(self.start);
                self.plan
                    .errors
                    .push((self.origin.clone(), problem.to_string()));
            }
        }
        self.begin("");
    }

    /// Whether something is planned that needs no disruption, and so is made before one is asked for.
    pub fn plans_harmless_changes(&self) -> bool {
        let mut changes = self.plan.changes.iter();
        changes.any(|change| change.impact.disruption().is_none())
    }

    pub fn warn(&mut self, warning: impl std::fmt::Display) {
        self.plan
            .warnings
            .push(format!("{}: {warning}", self.origin));
    }

    pub fn add(&mut self, action: Action, impact: &Impact) {
        self.plan.changes.push(Change {
            origin: self.origin.clone(),
            action,
            impact: impact.clone(),
        });
    }

    /// Plans a command, unless an earlier entry has.
    pub fn run(&mut self, purpose: impl Into<String>, command: &[&str]) {
        let script = Script::new(purpose, shell::command(command));
        if !self
            .plan
            .changes
            .iter()
            .any(|change| matches!(&change.action, Action::Run(other) if *other == script))
        {
            self.add(Action::Run(script), &Impact::default());
        }
    }

    pub async fn query(&self, command: &[&str]) -> Result<Output> {
        self.host.query(command).await.at(command[0])
    }

    pub async fn family(&self) -> Result<Family> {
        family(self.host).await
    }

    pub async fn inspect(&self, path: &str) -> Result<Option<Entry>> {
        match self.planned.get(path) {
            Some(planned) => Ok(planned.as_ref().map(|(entry, _)| *entry)),
            None => self.host.inspect(path).await.at(path),
        }
    }

    pub async fn exists(&self, path: &str) -> Result<bool> {
        Ok(self.inspect(path).await?.is_some())
    }

    pub async fn list(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self
            .host
            .list(folder)
            .await
            .at(folder)?
            .iter()
            .map(|name| format!("{folder}/{name}"))
            .collect())
    }

    pub async fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        match self.planned.get(path) {
            Some(planned) => Ok(planned.as_ref().map(|(_, content)| content.clone())),
            None => self.host.read(path).await.at(path),
        }
    }

    /// Empty if there is no such file.
    pub async fn text(&self, path: &str) -> Result<String> {
        String::from_utf8(self.read(path).await?.unwrap_or_default())
            .or_else(|_| failed(format!("{path} is not UTF-8 text")))
    }

    /// Plans the folders that lead to `path`, and returns what is there now.
    pub async fn reach(&mut self, path: &str) -> Result<Option<Entry>> {
        for (end, _) in path.match_indices('/').skip(1) {
            match self.inspect(&path[..end]).await? {
                Some(Entry {
                    kind: Kind::Folder, ..
                }) => {}
                Some(_) => {
                    return failed(format!(
                        "{path} cannot exist, because {} is not a folder",
                        &path[..end]
                    ));
                }
                None => self.plan_folder(&path[..end], Attributes::FOLDER),
            }
        }
        self.inspect(path).await
    }

    fn plan_folder(&mut self, path: &str, attributes: Attributes) {
        self.planned.insert(
            path.into(),
            Some((
                Entry {
                    kind: Kind::Folder,
                    attributes,
                },
                Vec::new(),
            )),
        );
        self.add(
            Action::Folder {
                path: path.into(),
                attributes,
            },
            &Impact::default(),
        );
    }

    pub async fn folder(&mut self, path: &str, attributes: Attributes) -> Result {
        match self.reach(path).await? {
            Some(entry) if entry.kind != Kind::Folder => {
                return failed(format!("{path} exists and is not a folder"));
            }
            Some(entry) if entry.attributes == attributes => {}
            _ => self.plan_folder(path, attributes),
        }
        Ok(())
    }

    /// Plans a write if the file differs, and tells whether its content does. Only then is there an impact.
    pub async fn write(
        &mut self,
        path: &str,
        content: &[u8],
        attributes: Attributes,
        impact: &Impact,
    ) -> Result<bool> {
        let before = match self.reach(path).await? {
            Some(entry) if entry.kind != Kind::File => {
                return failed(format!("{path} exists and is not a regular file"));
            }
            Some(entry) => self
                .read(path)
                .await?
                .map(|content| (content, entry.attributes)),
            None => None,
        };
        let differs = before.as_ref().is_none_or(|(old, _)| old != content);
        if !differs && before.as_ref().is_some_and(|(_, had)| *had == attributes) {
            return Ok(false);
        }
        let is_given = self
            .config
            .files
            .iter()
            .any(|file| file.path == path && file.content.is_some());
        if differs && is_given && self.origin.section != Section::Files {
            return failed(format!(
                "{path} would have to differ from the content that the files section gives it"
            ));
        }
        self.planned.insert(
            path.into(),
            Some((
                Entry {
                    kind: Kind::File,
                    attributes,
                },
                content.into(),
            )),
        );
        let action = Action::Write {
            path: path.into(),
            before,
            content: content.into(),
            attributes,
        };
        self.add(
            action,
            &if differs {
                impact.clone()
            } else {
                Impact::default()
            },
        );
        Ok(differs)
    }

    /// As [`Self::write`], for a file that keeps the attributes it has.
    pub async fn edit(&mut self, path: &str, text: &str, impact: &Impact) -> Result<bool> {
        let attributes = self
            .inspect(path)
            .await?
            .map_or(Attributes::FILE, |entry| entry.attributes);
        self.write(path, text.as_bytes(), attributes, impact).await
    }

    pub async fn remove(&mut self, path: &str, impact: &Impact) -> Result {
        if self.exists(path).await? {
            self.planned.insert(path.into(), None);
            self.add(Action::Remove { path: path.into() }, impact);
        }
        Ok(())
    }

    /// What `url` gave when this host first asked. Later answers are not trusted, and drift is repaired offline.
    pub async fn pinned(
        &mut self,
        url: &str,
        fetch: impl Future<Output = Result<String>>,
    ) -> Result<String> {
        let path = pinned_path(url);
        let mut text = self.text(&path).await?;
        if text.is_empty() {
            text = fetch.await?;
            self.write(
                &path,
                text.as_bytes(),
                Attributes::PRIVATE_FILE,
                &Impact::default(),
            )
            .await?;
        }
        Ok(text)
    }
}

pub fn pinned_path(url: &str) -> String {
    format!("{STATE_FOLDER}/fetched/{}", digest(url))
}

/// `text` with `wanted` in place of the lines that `is_ours` picks, or at its end if there are none.
pub fn replace_lines(text: &str, is_ours: impl Fn(&str) -> bool, wanted: &[String]) -> String {
    if text.lines().filter(|line| is_ours(line)).eq(wanted) {
        return text.into();
    }
    let place = text
        .lines()
        .position(&is_ours)
        .unwrap_or(text.lines().count());
    let mut kept: Vec<&str> = text.lines().filter(|line| !is_ours(line)).collect();
    kept.splice(place..place, wanted.iter().map(String::as_str));
    crate::lines(kept)
}

/// The body at a URL. A failure may pass once an earlier change has made the host trust the server.
pub async fn download(host: &dyn Host, url: &str) -> Result<String> {
    let redirects = if url.starts_with("https:") {
        "=https"
    } else {
        "=http,https,ftp"
    };
    let limits = [
        "--max-time",
        "60",
        "--max-filesize",
        "1048576",
        "--proto",
        redirects,
    ];
    let command = [
        &[
            "curl",
            "--fail",
            "--silent",
            "--show-error",
            "--location",
            "--globoff",
        ],
        &limits[..],
        &["--url", url],
    ];
    let output = host.query(&command.concat()).await.at("curl")?;
    crate::problem::check(output, &format!("fetch {url}"))
        .map_err(|problem| Problem::Missing(problem.to_string()))
}
