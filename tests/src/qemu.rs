//! A Debian guest under QEMU's software emulation, with no route out. docs/reference/real-nodes.md describes it.

mod image;
pub mod plugin;
mod ssh;
pub mod template;

use std::{
    fs,
    io::Write,
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::{Path, PathBuf},
    process::{Command, Output},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use crate::{
    cache,
    process::{Process, free_port, tail},
};
pub(crate) use image::DISK;
pub use image::{
    Image, NEXT_RELEASE, debian_packages, etcdutl, next_packages, next_release, packages,
    repository,
};
use image::{KEY, MEMORY};
use ssh::Ssh;

const BOOT_LIMIT: Duration = Duration::from_secs(600);

pub struct Guest {
    ssh: Ssh,
    qemu: Process,
    monitor: UnixStream,
    /// The loopback port that leads to the guest's 6443.
    pub api_port: u16,
    folder: TempDir,
}

impl Guest {
    /// Resumes a copy of the image, which is built first unless the cache has it.
    pub fn start(image: Image) -> Result<Self> {
        let overlay = tempfile::Builder::new()
            .prefix("refit-overlay-")
            .tempfile()?;
        // QEMU keeps the overlay open after its name is gone.
        Self::launch(&image.folder()?, overlay.path())
    }

    /// Resumes the image in `parent`, or boots it if it has only a disk. Writes go to `overlay`.
    fn launch(parent: &Path, overlay: &Path) -> Result<Self> {
        let mut create = Command::new("qemu-img");
        cache::run(
            create
                .args(["create", "-f", "qcow2", "-F", "qcow2", "-b"])
                .arg(parent.join(DISK))
                .arg(overlay),
        )?;
        let folder = tempfile::Builder::new().prefix("refit-guest-").tempdir()?;
        let (ssh_port, api_port) = (free_port()?, free_port()?);
        let forwards =
            format!("hostfwd=tcp:127.0.0.1:{ssh_port}-:22,hostfwd=tcp:127.0.0.1:{api_port}-:6443");
        let drive = overlay.display().to_string().replace(',', ",,");

        let mut qemu = Command::new("qemu-system-x86_64");
        qemu.args([
            "-accel",
            "tcg,thread=multi",
            "-cpu",
            "Nehalem",
            "-smp",
            "2",
            "-m",
            "2G",
        ]);
        qemu.args([
            "-nodefaults",
            "-display",
            "none",
            "-serial",
            "file:console.log",
            "-monitor",
            "stdio",
        ]);
        qemu.args([
            "-drive",
            &format!("file={drive},format=qcow2,if=virtio,cache=unsafe"),
        ]);
        qemu.args([
            "-netdev",
            &format!("user,id=only,restrict=on,ipv6=off,{forwards}"),
        ]);
        qemu.args([
            "-device",
            "virtio-net-pci,netdev=only,romfile=",
            "-device",
            "virtio-rng-pci",
        ]);
        if parent.join(MEMORY).exists() {
            qemu.env("MEMORY", parent.join(MEMORY))
                .args(["-incoming", r#"exec:cat "$MEMORY""#]);
        }
        let (monitor, input) = UnixStream::pair()?;
        let log = folder.path().join("qemu.log");
        let output = fs::File::create(&log)?;
        qemu.current_dir(&folder)
            .stdin(OwnedFd::from(input))
            .stdout(output.try_clone()?)
            .stderr(output);
        let qemu = Process::spawn_with_own_streams(&mut qemu, &log)?;

        let ssh = Ssh::new(folder.path(), &parent.join(KEY), ssh_port);
        let mut guest = Self {
            ssh,
            qemu,
            monitor,
            api_port,
            folder,
        };
        guest.connect()?;
        guest.run(&format!("date -s @{}", jiff::Timestamp::now().as_second()))?;
        Ok(guest)
    }

    fn connect(&mut self) -> Result<()> {
        let deadline = Instant::now() + BOOT_LIMIT;
        while !self.ssh.connect()? {
            self.qemu.ensure_running()?;
            ensure!(
                Instant::now() < deadline,
                "the guest does not answer; its console:\n{}",
                self.console()
            );
            thread::sleep(Duration::from_millis(500));
        }
        Ok(())
    }

    /// Ends the guest, and keeps its memory in `file`.
    fn save(mut self, file: &Path) -> Result<()> {
        self.run("sync")?;
        self.ssh.disconnect();
        std::os::unix::fs::symlink(file, self.folder.path().join(MEMORY))?;
        writeln!(self.monitor, "migrate_set_parameter max-bandwidth 100G")?;
        writeln!(self.monitor, "migrate_set_parameter downtime-limit 60000")?;
        writeln!(
            self.monitor,
            "migrate \"exec:cat > {MEMORY}\"\ninfo migrate\nquit"
        )?;
        until("QEMU to save the guest", BOOT_LIMIT, || {
            Ok(self.qemu.status()?.is_some())
        })?;
        let log = self.qemu.log();
        ensure!(
            log.contains("completed"),
            "QEMU did not save the guest:\n{}",
            tail(&log, 20)
        );
        Ok(())
    }

    /// Runs a shell script as root, to its first failure, and returns what it printed, trimmed.
    pub fn run(&self, script: &str) -> Result<String> {
        let Output {
            status,
            stdout,
            stderr,
        } = self.attempt(script)?;
        let (stdout, stderr) = (String::from_utf8(stdout)?, String::from_utf8(stderr)?);
        ensure!(
            status.success(),
            "`{}` ended with {status} in the guest:\n{stdout}{stderr}",
            tail(script, 5)
        );
        Ok(stdout.trim().into())
    }

    /// Runs a shell script that may fail.
    pub fn attempt(&self, script: &str) -> Result<Output> {
        self.ssh.run(script, &[])
    }

    /// Repeats a script until it succeeds.
    pub fn wait_for(&self, script: &str, limit: Duration) -> Result<()> {
        until(&format!("`{script}`"), limit, || {
            Ok(self.attempt(script)?.status.success())
        })
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let output = self
            .ssh
            .run(&format!("cat > {}", ssh::quote(path)), content.as_ref())?;
        ensure!(
            output.status.success(),
            "writing {path}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(())
    }

    /// Copies in the `refit-agent` that was built last.
    pub fn install_agent(&self) -> Result<()> {
        let stripped = self.folder().join("refit-agent");
        cache::run(
            Command::new("strip")
                .arg(built("refit-agent")?)
                .arg("-o")
                .arg(&stripped),
        )?;
        self.write("/usr/local/bin/refit-agent", fs::read(stripped)?)?;
        self.run("chmod +x /usr/local/bin/refit-agent").map(drop)
    }

    /// Plugs in a disk with the folder's files and mounts it on /mnt/LABEL, which is far quicker than SSH.
    pub fn attach(&mut self, label: &str, files: &Path) -> Result<()> {
        let mut format = Command::new("/usr/sbin/mke2fs");
        format
            .args(["-q", "-t", "ext4", "-O", "^has_journal", "-L", label, "-d"])
            .arg(files);
        cache::run(format.arg(self.folder().join(label)).arg("2G"))?;
        writeln!(
            self.monitor,
            "drive_add 0 if=none,id={label},file={label},format=raw,readonly=on"
        )?;
        writeln!(self.monitor, "device_add virtio-blk-pci,drive={label}")?;
        self.wait_for(
            &format!("mkdir -p /mnt/{label}; mount -o ro LABEL={label} /mnt/{label}"),
            BOOT_LIMIT / 10,
        )
    }

    /// Gives containerd an image of busybox and the guest's own `programs`, with this PATH.
    pub fn import_image(&self, name: &str, path: &str, programs: &str) -> Result<()> {
        self.write("/root/image.sh", include_str!("../tools/guest/image.sh"))?;
        self.run(&format!("sh /root/image.sh {name} {path} {programs}"))
            .map(drop)
    }

    /// Makes a loopback port of this machine answer on the guest's loopback, until the guest reboots.
    pub fn expose(&self, port: u16) -> Result<()> {
        self.ssh.expose(port)
    }

    /// The loopback port that leads to the guest's SSH, and the private key that root accepts.
    pub fn ssh_login(&self) -> Result<(u16, String)> {
        Ok((self.ssh.port, fs::read_to_string(&self.ssh.key)?))
    }

    pub fn boot_id(&self) -> Result<String> {
        self.run("cat /proc/sys/kernel/random/boot_id")
    }

    /// Waits until the guest answers under another boot id.
    pub fn wait_for_reboot(&mut self, old_boot_id: &str) -> Result<()> {
        until("the guest to reboot", BOOT_LIMIT, || {
            self.connect()?;
            Ok(self.boot_id().is_ok_and(|id| id != old_boot_id))
        })
    }

    /// A folder on this machine that goes with the guest.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    fn console(&self) -> String {
        tail(
            &String::from_utf8_lossy(
                &fs::read(self.folder().join("console.log")).unwrap_or_default(),
            ),
            40,
        )
    }

    /// The end of the journal, or of the console if the guest does not answer.
    pub fn last_words(&self) -> String {
        self.run("journalctl --no-pager --no-hostname -n 80 | cut -c -300")
            .unwrap_or_else(|_| self.console())
    }
}

/// Asks `done` once a second.
pub fn until(what: &str, limit: Duration, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + limit;
    while !done()? {
        if Instant::now() > deadline {
            bail!("gave up waiting for {what} after {limit:?}");
        }
        thread::sleep(Duration::from_secs(1));
    }
    Ok(())
}

/// One of the workspace's binaries. Tests and examples are built one level below them.
pub fn built(name: &str) -> Result<PathBuf> {
    let executable = std::env::current_exe()?;
    let binary = executable
        .ancestors()
        .nth(2)
        .map(|folder| folder.join(name))
        .filter(|path| path.exists());
    binary.with_context(|| format!("{name} is not built; run `cargo build --workspace`"))
}
