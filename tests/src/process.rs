//! Child processes that never outlive the process that started them, and ports for them.

use std::{
    fs::{self, File},
    net::{Ipv4Addr, TcpListener, TcpStream},
    ops::Range,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

const POLL: Duration = Duration::from_millis(50);

/// A running program. It and its descendants are killed when this is dropped, and also when our own
/// process dies without running any destructor.
pub struct Process {
    child: Child,
    /// Leads the child's process group, and kills that group once our end of its stdin closes.
    watchdog: Child,
    log: PathBuf,
}

impl Process {
    /// Starts `command`, appending its stdout and stderr to the file `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Result<Self> {
        let file = File::options().create(true).append(true).open(log);
        let file = file.with_context(|| format!("opening {}", log.display()))?;
        Self::spawn_with_own_streams(
            command
                .stdin(Stdio::null())
                .stdout(file.try_clone()?)
                .stderr(file),
            log,
        )
    }

    /// Starts `command` with the streams that it was given. `log` is only read, for messages.
    pub fn spawn_with_own_streams(command: &mut Command, log: &Path) -> Result<Self> {
        let mut watchdog = Command::new("sh")
            .args(["-c", "read -r _; kill -s KILL 0"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .context("cannot run sh")?;
        match command.process_group(watchdog.id().try_into()?).spawn() {
            Ok(child) => Ok(Self {
                child,
                watchdog,
                log: log.into(),
            }),
            Err(error) => {
                watchdog.wait()?;
                Err(error).with_context(|| format!("cannot run {:?}", command.get_program()))
            }
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// A figure of proc_pid_status(5), such as VmRSS.
    pub fn mebibytes(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id()))?;
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        let figure = line.and_then(|line| line.split_whitespace().next());
        Ok(figure.context("the process has ended")?.parse::<f64>()? / 1024.0)
    }

    /// Everything that it has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Its exit status, once it has ended.
    pub fn status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    /// Fails with the end of its log if it has ended.
    pub fn ensure_running(&mut self) -> Result<()> {
        match self.status()? {
            None => Ok(()),
            Some(status) => bail!("a process ended with {status}; {}", self.log_tail()),
        }
    }

    /// Waits until something listens on the loopback `port`. Fails early if the process ends.
    pub async fn wait_for_port(&mut self, port: u16, limit: Duration) -> Result<()> {
        let deadline = Instant::now() + limit;
        while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err() {
            self.ensure_running()?;
            ensure!(
                Instant::now() < deadline,
                "port {port} is closed after {limit:?}; {}",
                self.log_tail()
            );
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    /// Waits for it to end.
    pub async fn wait(&mut self, limit: Duration) -> Result<ExitStatus> {
        let deadline = Instant::now() + limit;
        loop {
            if let Some(status) = self.status()? {
                return Ok(status);
            }
            ensure!(
                Instant::now() < deadline,
                "a process still runs after {limit:?}; {}",
                self.log_tail()
            );
            tokio::time::sleep(POLL).await;
        }
    }

    /// Sends SIGTERM and waits for it to end.
    pub async fn terminate(&mut self, limit: Duration) -> Result<ExitStatus> {
        self.ensure_running()?;
        kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        self.wait(limit).await
    }

    fn log_tail(&self) -> String {
        format!(
            "{} ends with:\n{}",
            self.log.display(),
            tail(&self.log(), 20)
        )
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // The watchdog has not been reaped, so its id still names this group and no other.
        let _ = kill_process_group(Pid::from_child(&self.watchdog), Signal::KILL);
        // In case the child moved to a group of its own.
        let _ = self.child.kill();
        let _ = self.child.wait();
        let _ = self.watchdog.wait();
    }
}

/// The last `count` lines of `text`.
pub fn tail(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

/// A loopback port that nothing listens on and that no other caller in this process has just been given.
pub fn free_port() -> Result<u16> {
    // Below the kernel's ephemeral range, where any outgoing connection could take it meanwhile.
    const PORTS: Range<u32> = 12_000..32_000;
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| AtomicU32::new(fastrand::u32(PORTS)));
    PORTS
        .map(|_| {
            (PORTS.start + NEXT.fetch_add(1, Ordering::Relaxed) % (PORTS.end - PORTS.start)) as u16
        })
        .find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok())
        .context("no loopback port is free")
}
