//! One SSH connection to a guest, shared by all commands because a handshake is slow under emulation.

use std::{
    fs,
    io::{Seek, Write},
    path::{Path, PathBuf},
    process::{Command, Output},
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};

use crate::{cache, process::Process};

/// Ends a script that hangs.
const SCRIPT_SECONDS: u32 = 900;

pub struct Ssh {
    master: Option<Process>,
    socket: PathBuf,
    log: PathBuf,
    pub key: PathBuf,
    pub port: u16,
}

impl Ssh {
    pub fn new(folder: &Path, key: &Path, port: u16) -> Self {
        Self {
            master: None,
            socket: folder.join("ssh"),
            log: folder.join("ssh.log"),
            key: key.into(),
            port,
        }
    }

    /// Tries once, unless it is connected already.
    pub fn connect(&mut self) -> Result<bool> {
        if self
            .master
            .as_mut()
            .is_some_and(|master| master.ensure_running().is_ok())
        {
            return Ok(true);
        }
        self.disconnect();
        let mut master = Process::spawn(&mut self.command(&["-M", "-N"]), &self.log)?;
        while !self.socket.exists() {
            if master.status()?.is_some() {
                return Ok(false);
            }
            thread::sleep(Duration::from_millis(50));
        }
        self.master = Some(master);
        Ok(true)
    }

    pub fn disconnect(&mut self) {
        self.master = None;
        let _ = fs::remove_file(&self.socket);
    }

    pub fn run(&self, script: &str, input: &[u8]) -> Result<Output> {
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(input)?;
        stdin.rewind()?;
        // The test harness shows this only when the test fails.
        eprintln!(
            "{} {}",
            jiff::Timestamp::now().strftime("%T"),
            script.trim().lines().next().unwrap_or_default()
        );
        let line = format!("exec timeout {SCRIPT_SECONDS} sh -ec {}", quote(script));
        Ok(self.command(&[]).arg(line).stdin(stdin).output()?)
    }

    pub fn expose(&self, port: u16) -> Result<()> {
        ensure!(
            port < 32_768,
            "the guest's kernel may have handed out port {port}: take one from free_port"
        );
        let forward = format!("127.0.0.1:{port}:127.0.0.1:{port}");
        cache::run(&mut self.command(&["-O", "forward", "-R", &forward])).map(drop)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.args(["-F", "none", "-p", &self.port.to_string(), "-i"])
            .arg(&self.key)
            .arg("-S")
            .arg(&self.socket);
        for option in [
            "BatchMode=yes",
            "IdentitiesOnly=yes",
            "IdentityAgent=none",
            "StrictHostKeyChecking=no",
            "UserKnownHostsFile=/dev/null",
            "LogLevel=ERROR",
            "KexAlgorithms=curve25519-sha256",
            "ConnectTimeout=10",
            "ServerAliveInterval=5",
            "ServerAliveCountMax=12",
        ] {
            ssh.args(["-o", option]);
        }
        ssh.args(arguments).arg("root@127.0.0.1");
        ssh
    }
}

/// One word for the guest's shell.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
