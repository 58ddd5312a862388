//! All that the agent can do to a host. Paths are absolute.

pub mod linux;
pub mod proxy;

use std::{io, time::Duration};

use async_trait::async_trait;
use jiff::Timestamp;

/// The journal, the backups and the rollback scripts. The folder itself is the lock.
pub const STATE_FOLDER: &str = "/var/lib/refit-agent";
/// Where commands find programs. Flatcar, whose /usr is read-only, has Kubernetes in the last folder.
pub const SEARCH_PATH: &str =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attributes {
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
}

impl Attributes {
    pub const FILE: Self = Self::root(0o644);
    pub const FOLDER: Self = Self::root(0o755);
    pub const PRIVATE_FILE: Self = Self::root(0o600);
    pub const PRIVATE_FOLDER: Self = Self::root(0o700);

    pub const fn root(mode: u32) -> Self {
        Self {
            mode,
            uid: 0,
            gid: 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    /// A device, a socket or a pipe.
    Special,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub kind: Kind,
    pub attributes: Attributes,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Output {
    /// 127 if there is no such program.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.code == 0
    }
}

/// Each method is one step: if the agent is killed, the step either happens whole or not at all.
///
/// Programs and scripts get the host's [`proxy::variables`].
///
/// A symbolic link is followed only if root owns it, so that no user can steer the agent to another's file.
#[async_trait]
pub trait Host: Send + Sync {
    async fn inspect(&self, path: &str) -> io::Result<Option<Entry>>;

    async fn read(&self, path: &str) -> io::Result<Option<Vec<u8>>>;

    /// The names in a folder, sorted. A missing folder has none.
    async fn list(&self, folder: &str) -> io::Result<Vec<String>>;

    /// Replaces a file or a link, atomically and durably. Its folder must exist.
    async fn write(&self, path: &str, content: &[u8], attributes: Attributes) -> io::Result<()>;

    /// Creates a folder inside one that exists, or gives an existing one these attributes.
    async fn make_folder(&self, path: &str, attributes: Attributes) -> io::Result<()>;

    /// Removes a file, if there is one.
    async fn remove(&self, path: &str) -> io::Result<()>;

    /// Writes to a file under /proc/sys.
    async fn set_kernel_value(&self, path: &str, value: &str) -> io::Result<()>;

    /// Runs a program that changes nothing.
    async fn query(&self, command: &[&str]) -> io::Result<Output>;

    /// Runs a POSIX shell script, which goes on to its end even if the agent dies.
    async fn execute(&self, script: &str) -> io::Result<Output>;

    /// Creates [`STATE_FOLDER`] and holds it until the result is dropped. Waits for any other agent, for a
    /// rollback, and for a script that a dead agent left running.
    async fn lock(&self) -> io::Result<Box<dyn Send + Sync>>;

    fn now(&self) -> Timestamp;

    async fn sleep(&self, duration: Duration);

    /// Returns when the agent must end: it was told to, or the host is going down.
    async fn terminated(&self);
}
