//! The host that this process runs on.

use std::{
    fs::{self, DirBuilder, File, Permissions, TryLockError},
    io::{self, ErrorKind, Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown},
    path::{Component, Path},
    process::Stdio,
    time::Duration,
};

use async_trait::async_trait;
use jiff::Timestamp;
use rustix::{
    fs::{AtFlags, FileType, Mode, OFlags, fsync, mkdirat, openat, renameat, statat, unlinkat},
    io::Errno,
};
use tokio::signal::unix::{SignalKind, signal};

use super::{Attributes, Entry, Host, Kind, Output, SEARCH_PATH, STATE_FOLDER, proxy};
use crate::shell;

const RUN_FOLDER: &str = "/run/refit-agent";
const STEP_UNIT: &str = "refit-agent-step.service";
const QUERY_LIMIT: Duration = Duration::from_secs(180);
const STEP_LIMIT: Duration = Duration::from_secs(3600);
/// Keeps an item that names a huge file from exhausting the agent's memory.
const READ_LIMIT: u64 = 8 << 20;

pub struct Linux;

#[async_trait]
impl Host for Linux {
    async fn inspect(&self, path: &str) -> io::Result<Option<Entry>> {
        let Some(_) = optional(open(path.as_ref(), HANDLE_ONLY))? else {
            return Ok(None);
        };
        let found = fs::metadata(path)?;
        let kind = match found.file_type() {
            kind if kind.is_file() => Kind::File,
            kind if kind.is_dir() => Kind::Folder,
            _ => Kind::Special,
        };
        let attributes = Attributes {
            mode: found.mode() & 0o7777,
            uid: found.uid(),
            gid: found.gid(),
        };
        Ok(Some(Entry { kind, attributes }))
    }

    async fn read(&self, path: &str) -> io::Result<Option<Vec<u8>>> {
        let Some(file) = optional(open(path.as_ref(), OFlags::NONBLOCK))? else {
            return Ok(None);
        };
        let mut content = Vec::new();
        if file.take(READ_LIMIT + 1).read_to_end(&mut content)? as u64 > READ_LIMIT {
            return Err(io::Error::other(format!(
                "it is larger than {} MiB",
                READ_LIMIT >> 20
            )));
        }
        Ok(Some(content))
    }

    async fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in optional(fs::read_dir(folder))?.into_iter().flatten() {
            names.push(entry?.file_name().to_string_lossy().into_owned());
        }
        names.sort();
        Ok(names)
    }

    async fn write(&self, path: &str, content: &[u8], attributes: Attributes) -> io::Result<()> {
        let (folder, name) = open_parent(path)?;
        // The kubelet and the other readers of whole folders skip this name. The lock keeps it ours.
        let temporary = ".refit-new";
        optional(unlinkat(&folder, temporary, AtFlags::empty()).map_err(Into::into))?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(openat(&folder, temporary, flags, Mode::RUSR | Mode::WUSR)?);
        file.write_all(content)?;
        set_attributes(&file, attributes)?;
        renameat(&folder, temporary, &folder, name)?;
        fsync(&folder)?;
        self.relabel(path).await
    }

    async fn make_folder(&self, path: &str, attributes: Attributes) -> io::Result<()> {
        let (parent, name) = open_parent(path)?;
        match mkdirat(
            &parent,
            name,
            Mode::from_bits_truncate(attributes.mode as _),
        ) {
            Ok(()) | Err(Errno::EXIST) => {}
            Err(error) => return Err(error.into()),
        }
        set_attributes(&open(path.as_ref(), OFlags::DIRECTORY)?, attributes)?;
        fsync(&parent)?;
        self.relabel(path).await
    }

    async fn remove(&self, path: &str) -> io::Result<()> {
        let removed = open_parent(path).and_then(|(folder, name)| {
            unlinkat(&folder, name, AtFlags::empty())?;
            Ok(fsync(&folder)?)
        });
        optional(removed).map(drop)
    }

    async fn set_kernel_value(&self, path: &str, value: &str) -> io::Result<()> {
        File::options()
            .write(true)
            .open(path)?
            .write_all(format!("{value}\n").as_bytes())
    }

    async fn query(&self, command: &[&str]) -> io::Result<Output> {
        spawn(command, QUERY_LIMIT).await
    }

    /// A transient unit is outside the pod's cgroup, so neither the pod's death nor its memory limit reaches it.
    async fn execute(&self, script: &str) -> io::Result<Output> {
        self.wait_for_step().await?;
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(RUN_FOLDER)?;
        let [file, stdout, stderr, code] =
            ["step.sh", "stdout", "stderr", "code"].map(|n| format!("{RUN_FOLDER}/{n}"));
        fs::write(&file, script)?;
        optional(fs::remove_file(&code))?;
        let wrapper = format!("{RUN_FOLDER}/run.sh");
        let mut environment = format!("PATH={SEARCH_PATH} LC_ALL=C HOME=/root");
        for (name, value) in proxy_variables() {
            environment += &format!(" {name}={}", shell::quote(&value));
        }
        fs::write(
            &wrapper,
            format!("{environment} sh {file} >{stdout} 2>{stderr}\necho $? >{code}\n"),
        )?;
        let (unit, limit) = (
            format!("--unit={STEP_UNIT}"),
            format!("--property=TimeoutStartSec={}", STEP_LIMIT.as_secs()),
        );
        // Without default dependencies it can run early in a boot, and it outlives the start of a shutdown.
        let options = [
            "--quiet",
            "--collect",
            "--service-type=oneshot",
            "--property=DefaultDependencies=no",
        ];
        let command = [
            &["systemd-run", &unit, &limit],
            &options[..],
            &["/bin/sh", &wrapper],
        ]
        .concat();
        let started = spawn(&command, STEP_LIMIT + QUERY_LIMIT).await?;
        // Upgrading systemd cuts systemd-run off, while the script goes on.
        if !started.succeeded() {
            self.wait_for_step().await?;
        }
        let Some(code) =
            optional(fs::read_to_string(&code))?.and_then(|code| code.trim().parse().ok())
        else {
            return Err(io::Error::other(format!(
                "{STEP_UNIT} did not run to its end: {}",
                started.stderr.trim()
            )));
        };
        Ok(Output {
            code,
            stdout: tail(&stdout)?,
            stderr: tail(&stderr)?,
        })
    }

    async fn lock(&self) -> io::Result<Box<dyn Send + Sync>> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(STATE_FOLDER)?;
        let folder = File::open(STATE_FOLDER)?;
        loop {
            match folder.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) => self.sleep(Duration::from_secs(1)).await,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        self.wait_for_step().await?;
        Ok(Box::new(folder))
    }

    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    async fn terminated(&self) {
        match signal(SignalKind::terminate()) {
            Ok(mut terminate) => drop(terminate.recv().await),
            Err(_) => std::future::pending().await,
        }
    }
}

impl Linux {
    async fn wait_for_step(&self) -> io::Result<()> {
        while self
            .query(&["systemctl", "is-active", STEP_UNIT])
            .await?
            .stdout
            .trim()
            .ends_with("activating")
        {
            self.sleep(Duration::from_secs(1)).await;
        }
        Ok(())
    }

    /// A renamed file keeps the SELinux label of its folder, which may not be the one for its name.
    async fn relabel(&self, path: &str) -> io::Result<()> {
        if Path::new("/sys/fs/selinux/enforce").exists() && !path.starts_with(STATE_FOLDER) {
            self.query(&["restorecon", path]).await?;
        }
        Ok(())
    }
}

async fn spawn(command: &[&str], limit: Duration) -> io::Result<Output> {
    let (program, arguments) = command.split_first().ok_or(ErrorKind::InvalidInput)?;
    let mut child = tokio::process::Command::new(program);
    child
        .args(arguments)
        .current_dir("/")
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .env_clear();
    child.envs([
        ("PATH", SEARCH_PATH),
        ("LC_ALL", "C"),
        ("SYSTEMD_IGNORE_CHROOT", "1"),
    ]);
    child.envs(proxy_variables());
    let Some(output) = optional(tokio::time::timeout(limit, child.output()).await?)? else {
        return Ok(Output {
            code: 127,
            stderr: format!("{program}: not found"),
            ..Output::default()
        });
    };
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ok(Output {
        code: output.status.code().unwrap_or(-1),
        stdout,
        stderr,
    })
}

/// They are read for each command, so that a change takes effect without a restart.
fn proxy_variables() -> proxy::Variables {
    let list = |folder: &str| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries
            .filter_map(|it| it.file_name().into_string().ok())
            .collect();
        names.sort();
        names
    };
    let inherited = proxy::NAMES.map(|name| (name.into(), std::env::var(name).unwrap_or_default()));
    proxy::variables(|path| fs::read_to_string(path).ok(), list, inherited)
}

fn tail(path: &str) -> io::Result<String> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    let start = file.metadata()?.len().saturating_sub(64 << 10);
    io::Seek::seek(&mut file, io::SeekFrom::Start(start))?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Opens without touching a device. Elsewhere than on Linux the crate only has to compile.
#[cfg(target_os = "linux")]
const HANDLE_ONLY: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const HANDLE_ONLY: OFlags = OFlags::NONBLOCK;

/// Opens `path` a name at a time, so that no user can swap a folder for a link meanwhile.
fn open(path: &Path, flags: OFlags) -> io::Result<File> {
    let mut current = File::open("/")?;
    let mut names = path
        .components()
        .filter(|name| *name != Component::RootDir)
        .peekable();
    while let Some(name) = names.next() {
        let name = name.as_os_str();
        let found = statat(&current, name, AtFlags::SYMLINK_NOFOLLOW)?;
        let follow = match FileType::from_raw_mode(found.st_mode) {
            FileType::Symlink if found.st_uid == 0 && current.metadata()?.uid() == 0 => {
                OFlags::empty()
            }
            FileType::Symlink => {
                return Err(io::Error::other(format!(
                    "{} is a link that a user controls",
                    name.display()
                )));
            }
            _ => OFlags::NOFOLLOW,
        };
        let flags = if names.peek().is_some() {
            OFlags::DIRECTORY
        } else {
            flags
        };
        current = openat(
            &current,
            name,
            flags | follow | OFlags::CLOEXEC,
            Mode::empty(),
        )?
        .into();
    }
    Ok(current)
}

fn open_parent(path: &str) -> io::Result<(File, &str)> {
    let (parent, name) = path.rsplit_once('/').ok_or(ErrorKind::InvalidInput)?;
    Ok((open(parent.as_ref(), OFlags::DIRECTORY)?, name))
}

fn set_attributes(file: &File, attributes: Attributes) -> io::Result<()> {
    // In this order, because a change of owner clears the setuid bit.
    fchown(file, Some(attributes.uid), Some(attributes.gid))?;
    file.set_permissions(Permissions::from_mode(attributes.mode))?;
    file.sync_all()
}
