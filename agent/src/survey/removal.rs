//! Planning the removal of links and folders. A folder goes only when it is empty.

use std::path::Path;

use super::Survey;
use crate::{
    change::{Action, Impact},
    problem::Result,
    sections::Section,
};

fn is_inside(path: &str, folder: &str) -> bool {
    path != folder && Path::new(path).starts_with(folder)
}

impl Survey<'_> {
    /// Plans the removal of `path` if it is a symbolic link, wherever that leads, and tells whether it is one.
    pub async fn remove_link(&mut self, path: &str, impact: &Impact) -> Result<bool> {
        let is_link = self.query(&["test", "-L", path]).await?.succeeded();
        if is_link {
            self.planned.insert(path.into(), None);
            self.add(Action::Remove { path: path.into() }, impact);
        }
        Ok(is_link)
    }

    /// What a folder will hold once the planned changes are made.
    async fn remaining(&self, folder: &str) -> Result<Vec<String>> {
        let mut paths = self.list(folder).await?;
        paths.retain(|path| !self.planned.contains_key(path));
        let planned = self.planned.iter().filter(|(_, entry)| entry.is_some());
        let planned = planned.map(|(path, _)| path.clone());
        paths.extend(planned.filter(|path| is_inside(path, folder)));
        Ok(paths)
    }

    /// Plans the removal of an empty folder. While a rollback could need it, that is left to a later round.
    pub fn remove_folder(&mut self, folder: &str) {
        let mut changes = self.plan.changes.iter();
        let may_come_back = changes.any(|change| match &change.action {
            Action::Remove { path } => change.impact.risks.is_some() && is_inside(path, folder),
            _ => false,
        });
        let holds_postponed = self.postponed.iter().any(|path| is_inside(path, folder));
        // A home is known only while its account exists, so it cannot wait. No rollback needs one.
        let is_guarded = self.origin.section != Section::Users && !self.journal.guards.is_empty();
        if may_come_back || holds_postponed || is_guarded {
            self.postponed.push(folder.into());
            return;
        }
        self.planned.insert(folder.into(), None);
        let path = folder.into();
        self.add(Action::RemoveFolder { path }, &Impact::default());
    }

    /// Whether the folder will be empty, now or in a later round.
    pub async fn empties(&self, folder: &str) -> Result<bool> {
        let remaining = self.remaining(folder).await?;
        Ok(remaining.iter().all(|path| self.postponed.contains(path)))
    }

    /// Removes `folder` and those above it, as far as the agent made them and nothing is left in them.
    pub async fn prune(&mut self, folder: &str) -> Result {
        let ledger = &self.journal.ledger;
        for folder in Path::new(folder).ancestors().filter_map(Path::to_str) {
            if folder == "/" || !self.exists(folder).await? {
                continue;
            }
            let is_ours = ledger.made.contains(folder) && !ledger.has_file(folder);
            if !is_ours || self.is_needed(folder).await? || !self.empties(folder).await? {
                break;
            }
            self.remove_folder(folder);
        }
        Ok(())
    }

    /// Whether an item wants the folder or something in it, or it is the home of an account that stays.
    async fn is_needed(&self, folder: &str) -> Result<bool> {
        let mut files = self.config.files.iter();
        let is_wanted =
            files.any(|file| file.state.is_present() && Path::new(&file.path).starts_with(folder));
        let goes = |name: &str| {
            let mut users = self.config.users.iter();
            users.any(|user| user.username == name && user.state.is_absent())
        };
        let is_home = self.text("/etc/passwd").await?.lines().any(|line| {
            let fields: Vec<_> = line.split(':').collect();
            fields.get(5) == Some(&folder) && !goes(fields[0])
        });
        Ok(is_wanted || is_home)
    }
}
