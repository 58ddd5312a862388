//! A guest's part in a stacked etcd. The server in `tests/tools/etcd` answers for the members.

use std::{fs, path::PathBuf};

use anyhow::Result;

const UP: &str = "up";

#[derive(Clone, Debug)]
pub struct StackedEtcd {
    /// Has a file for each member, which is empty while it is down.
    pub members: PathBuf,
    /// The loopback port on which the kubelets forward to their etcd pods.
    pub kubelet_port: u16,
}

impl StackedEtcd {
    pub(super) fn add(&self, node: &str) -> Result<()> {
        Ok(fs::write(self.members.join(node), UP)?)
    }

    /// A member that was removed stays so.
    pub(super) fn set_running(&self, node: &str, running: bool) -> Result<()> {
        let member = self.members.join(node);
        if member.exists() {
            fs::write(member, if running { UP } else { "" })?;
        }
        Ok(())
    }

    /// Named after their Nodes.
    pub fn member_names(&self) -> Result<Vec<String>> {
        fs::read_dir(&self.members)?
            .map(|file| Ok(file?.file_name().to_string_lossy().into_owned()))
            .collect()
    }
}
