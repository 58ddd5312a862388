//! Calls through the system's OpenSSH client, which is given one private key and one host key, and reads no other.

use std::{io, process::Stdio, time::Duration};

use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::Command,
};

use super::{Call, Host, Report, Transport, script};
use crate::{Error, ErrorKind, Result};

const CALL_LIMIT: Duration = Duration::from_secs(60);
const OUTPUT_LIMIT: u64 = 64 << 10;
/// The status with which ssh reports a failure of its own.
const SSH_FAILED: i32 = 255;
/// The status of the command that cloud-init binds to the key of a user that it has disabled.
const USER_DISABLED: i32 = 142;
const OPTIONS: [&str; 12] = [
    "BatchMode=yes",
    "ConnectTimeout=20",
    "GlobalKnownHostsFile=/dev/null",
    "HostKeyAlias=pinned",
    "IdentitiesOnly=yes",
    "IdentityAgent=none",
    "IdentityFile=key",
    "LogLevel=ERROR",
    "PreferredAuthentications=publickey",
    "StrictHostKeyChecking=yes",
    "UpdateHostKeys=no",
    "UserKnownHostsFile=known_hosts",
];

pub struct Ssh {
    key: SecretString,
}

impl Ssh {
    pub fn new(key: SecretString) -> Self {
        // OpenSSH reads a key only with plain line endings, the last one included.
        Self {
            key: format!("{}\n", key.expose_secret().trim().replace('\r', "")).into(),
        }
    }

    /// The exit status, standard output and standard error. The script goes in as input, so no command line shows it.
    async fn run(&self, host: &Host, script: &str) -> io::Result<(Option<i32>, String, String)> {
        let folder = tempfile::Builder::new().prefix("refit-ssh-").tempdir()?;
        let mut key = tokio::fs::File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(folder.path().join("key"))
            .await?;
        key.write_all(self.key.expose_secret().as_bytes()).await?;
        key.flush().await?;
        tokio::fs::write(
            folder.path().join("known_hosts"),
            format!("pinned {}\n", host.host_key),
        )
        .await?;

        let mut ssh = Command::new("ssh");
        ssh.args([
            "-F",
            "none",
            "-T",
            "-p",
            &host.port.to_string(),
            "-l",
            &host.user,
        ]);
        ssh.args(OPTIONS.iter().flat_map(|option| ["-o", option]));
        ssh.args([
            "--",
            &host.address,
            if host.user == "root" {
                "sh -s"
            } else {
                "sudo -n sh -s"
            },
        ]);
        ssh.current_dir(&folder).kill_on_drop(true);
        let mut child = ssh
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let mut input = child.stdin.take().expect("it is piped");
        // If ssh ends before it has read everything, its status says why.
        let send = async move { input.write_all(script.as_bytes()).await.ok() };
        let (_, stdout, stderr) =
            tokio::join!(send, read(child.stdout.take()), read(child.stderr.take()));
        Ok((child.wait().await?.code(), stdout?, stderr?))
    }
}

async fn read(stream: Option<impl AsyncRead + Unpin>) -> io::Result<String> {
    let mut bytes = Vec::new();
    stream
        .expect("it is piped")
        .take(OUTPUT_LIMIT)
        .read_to_end(&mut bytes)
        .await?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

fn failure(code: Option<i32>, stderr: &str) -> Error {
    let said = stderr.trim().lines().next_back().unwrap_or("no message");
    let (kind, message) = match code {
        Some(SSH_FAILED) if stderr.contains("Host key verification failed") => {
            let shown = stderr
                .split_whitespace()
                .find(|word| word.starts_with("SHA256:"));
            let shown = shown.map_or("another", |fingerprint| fingerprint.trim_end_matches('.'));
            (
                ErrorKind::LoginFailed,
                format!("its host key has changed: it presents {shown}, not the pinned hostKey"),
            )
        }
        Some(SSH_FAILED) if stderr.contains("Load key") => (
            ErrorKind::InvalidConfig,
            "the Secret's ssh-privatekey is not a private key without a passphrase".into(),
        ),
        Some(SSH_FAILED) if said.contains("Permission denied (") => {
            (ErrorKind::LoginFailed, said.into())
        }
        Some(SSH_FAILED) | None => (ErrorKind::Unavailable, format!("it is unreachable: {said}")),
        Some(USER_DISABLED) => (
            ErrorKind::LoginFailed,
            "cloud-init has disabled this user's key: set config.user, or the host's user, to the image's own".into(),
        ),
        _ if said.starts_with("sudo:") => (ErrorKind::Forbidden, said.into()),
        Some(code) => (
            ErrorKind::TaskFailed,
            format!("a command failed with status {code}: {said}"),
        ),
    };
    Error::new(kind, message)
}

#[async_trait]
impl Transport for Ssh {
    async fn call(&self, host: &Host, call: Call<'_>) -> Result<Report> {
        let late = |_| {
            Error::new(
                ErrorKind::Unavailable,
                format!("no answer in {} s", CALL_LIMIT.as_secs()),
            )
        };
        let outcome = tokio::time::timeout(CALL_LIMIT, self.run(host, &script::call(call)))
            .await
            .map_err(late)?;
        match outcome.map_err(|error| {
            Error::new(ErrorKind::InvalidConfig, format!("cannot run ssh: {error}"))
        })? {
            (Some(0), stdout, _) => script::report(&stdout).ok_or_else(|| {
                Error::new(
                    ErrorKind::UnexpectedReply,
                    "its answer does not say whose it is",
                )
            }),
            (code, _, stderr) => Err(failure(code, &stderr)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_cloud_init_has_disabled_is_a_failed_login_that_names_the_setting() {
        let error = failure(Some(142), "");
        assert_eq!(error.kind, ErrorKind::LoginFailed);
        assert!(error.message.contains("config.user"), "{error}");
    }
}
