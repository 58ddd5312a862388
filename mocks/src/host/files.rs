//! The file system.

use std::{
    collections::BTreeMap,
    io::{self, ErrorKind},
};

use refit_agent::host::{Attributes, Entry, Kind};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node {
    File(Vec<u8>),
    Folder,
    /// To an absolute path.
    Link(String),
}

/// The root's path is the empty string.
#[derive(Clone)]
pub struct Files {
    pub nodes: BTreeMap<String, (Node, Attributes)>,
}

impl Files {
    pub fn new() -> Self {
        Self {
            nodes: [(String::new(), (Node::Folder, Attributes::FOLDER))].into(),
        }
    }

    /// The path without links. Only its last name may be missing.
    fn resolve(&self, path: &str, follow_last: bool) -> io::Result<String> {
        let mut resolved = String::new();
        let mut names = path
            .split('/')
            .filter(|name| !["", "."].contains(name))
            .peekable();
        while let Some(name) = names.next() {
            match self.nodes.get(&resolved) {
                Some((Node::Folder, _)) => {}
                Some(_) => return Err(ErrorKind::NotADirectory.into()),
                None => return Err(ErrorKind::NotFound.into()),
            }
            match name {
                ".." => resolved.truncate(resolved.rfind('/').unwrap_or(0)),
                _ => resolved = format!("{resolved}/{name}"),
            }
            if let Some((Node::Link(target), attributes)) = self.nodes.get(&resolved)
                && (follow_last || names.peek().is_some())
            {
                if attributes.uid != 0 {
                    return Err(io::Error::other(format!(
                        "{name} is a link that a user controls"
                    )));
                }
                resolved = self.resolve(target, true)?;
            }
        }
        Ok(resolved)
    }

    fn find(&self, path: &str) -> io::Result<Option<&(Node, Attributes)>> {
        match self.resolve(path, true) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            resolved => Ok(self.nodes.get(&resolved?)),
        }
    }

    pub fn inspect(&self, path: &str) -> io::Result<Option<Entry>> {
        Ok(self.find(path)?.map(|(node, attributes)| Entry {
            kind: if *node == Node::Folder {
                Kind::Folder
            } else {
                Kind::File
            },
            attributes: *attributes,
        }))
    }

    pub fn read(&self, path: &str) -> io::Result<Option<Vec<u8>>> {
        match self.find(path)? {
            Some((Node::File(content), _)) => Ok(Some(content.clone())),
            Some(_) => Err(ErrorKind::IsADirectory.into()),
            None => Ok(None),
        }
    }

    pub fn list(&self, folder: &str) -> Vec<String> {
        let Ok(prefix) = self.resolve(folder, true).map(|folder| folder + "/") else {
            return Vec::new();
        };
        let below = self
            .nodes
            .range(prefix.clone()..)
            .map_while(|(path, _)| path.strip_prefix(&prefix));
        below
            .filter(|name| !name.contains('/'))
            .map(Into::into)
            .collect()
    }

    pub fn write(&mut self, path: &str, content: &[u8], attributes: Attributes) -> io::Result<()> {
        let path = self.resolve(path, false)?;
        if matches!(self.nodes.get(&path), Some((Node::Folder, _))) {
            return Err(ErrorKind::IsADirectory.into());
        }
        self.nodes
            .insert(path, (Node::File(content.into()), attributes));
        Ok(())
    }

    pub fn make_folder(&mut self, path: &str, attributes: Attributes) -> io::Result<()> {
        let path = self.resolve(path, true)?;
        if matches!(self.nodes.get(&path), Some((Node::File(_), _))) {
            return Err(ErrorKind::NotADirectory.into());
        }
        self.nodes.insert(path, (Node::Folder, attributes));
        Ok(())
    }

    pub fn remove(&mut self, path: &str) -> io::Result<()> {
        let Ok(path) = self.resolve(path, false) else {
            return Ok(());
        };
        if matches!(self.nodes.get(&path), Some((Node::Folder, _))) {
            return Err(ErrorKind::IsADirectory.into());
        }
        self.nodes.remove(&path);
        Ok(())
    }

    pub fn remove_tree(&mut self, root: &str) {
        self.nodes.retain(|path, _| {
            !path
                .strip_prefix(root)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        });
    }

    pub fn exists(&self, path: &str) -> bool {
        matches!(self.find(path), Ok(Some(_)))
    }

    pub fn text(&self, path: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&self.read(path).ok()??).into())
    }

    /// The files of a folder whose names end so, in the order of their names.
    pub fn texts(&self, folder: &str, ending: &str) -> Vec<String> {
        let names = self
            .list(folder)
            .into_iter()
            .filter(|name| name.ends_with(ending) && !name.starts_with('.'));
        names
            .filter_map(|name| self.text(&format!("{folder}/{name}")))
            .collect()
    }

    pub fn make_folders(&mut self, path: &str) {
        for (end, _) in format!("{path}/").match_indices('/') {
            self.nodes
                .entry(path[..end].into())
                .or_insert((Node::Folder, Attributes::FOLDER));
        }
    }

    /// Writes a file, with its folders. An existing file keeps its attributes.
    pub fn put(&mut self, path: &str, content: &str) {
        self.make_folders(path.rsplit_once('/').map_or("", |(folder, _)| folder));
        let empty = (Node::Folder, Attributes::FILE);
        self.nodes.entry(path.into()).or_insert(empty).0 = Node::File(content.into());
    }

    pub fn append(&mut self, path: &str, content: &str) {
        self.put(path, &(self.text(path).unwrap_or_default() + content));
    }

    pub fn link(&mut self, path: &str, target: &str, uid: u32) {
        self.nodes.insert(
            path.into(),
            (
                Node::Link(target.into()),
                Attributes {
                    mode: 0o777,
                    uid,
                    gid: uid,
                },
            ),
        );
    }
}
