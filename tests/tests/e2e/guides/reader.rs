//! Someone who follows the guides: one shell, in an empty folder.

use std::{
    env,
    ffi::OsStr,
    fs::{self, File},
    io::{self, PipeWriter, Write},
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use refit_tests::{
    checkout,
    process::Process,
    rig::{LIMIT, Management, kubernetes_program, tool},
};
use tempfile::TempDir;

use super::{
    page::{self, Action},
    transcript,
};

/// A person types slowly enough for the controllers to catch up. So a command that only looks may be repeated.
const LOOKING: [&str; 8] = [
    "refit status",
    "refit plan",
    "refit templates",
    "refit history",
    "refit report",
    "refit image list",
    "kubectl get",
    "cat ",
];
const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(100);
/// With this `refit` says that a finding blocks, which some guides show.
const BLOCKED: &str = "3";

pub struct Reader {
    shell: Process,
    keyboard: PipeWriter,
    /// The shell's home. It holds the last command and its outcome, and the reader's own folder.
    home: TempDir,
    /// What a guide names, and what the test has in its place.
    stand_ins: Vec<(String, String)>,
    differences: Vec<String>,
}

impl Reader {
    /// The administrator of that cluster.
    pub fn of(management: &Management) -> Result<Self> {
        let age = PathBuf::from(tool("age-keygen")?.get_program());
        let programs = [
            management.bin().join("refit"),
            kubernetes_program("kubectl")?,
            age,
        ];
        Self::start(&programs, &management.kubeconfig)
    }

    pub fn without_cluster() -> Result<Self> {
        // Tests are built one level below the binaries.
        let refit = env::current_exe()?.with_file_name("../refit");
        Self::start(&[refit], Path::new("/dev/null"))
    }

    fn start(programs: &[PathBuf], kubeconfig: &Path) -> Result<Self> {
        let home = TempDir::new()?;
        let [bin, work, log] = ["bin", "work", "log"].map(|name| home.path().join(name));
        fs::create_dir(&bin)?;
        fs::create_dir(&work)?;
        for program in programs {
            let name = program.file_name().context("a program has a name")?;
            std::os::unix::fs::symlink(program, bin.join(name))?;
        }

        let (input, keyboard) = io::pipe()?;
        let mut bash = Command::new("bash");
        bash.current_dir(work)
            .env_clear()
            .env("HOME", home.path())
            .env("PATH", format!("{}:{}", bin.display(), env::var("PATH")?))
            .env("KUBECONFIG", kubeconfig)
            .stdin(input)
            .stderr(File::create(&log)?);
        Ok(Self {
            shell: Process::spawn_with_own_streams(&mut bash, &log)?,
            keyboard,
            home,
            stand_ins: Vec::new(),
            differences: Vec::new(),
        })
    }

    pub fn folder(&self) -> PathBuf {
        self.home.path().join("work")
    }

    pub fn stand_in(&mut self, named: &str, actual: &str) {
        self.stand_ins.push((named.into(), actual.into()));
    }

    pub async fn export(&mut self, name: &str, value: impl AsRef<OsStr>) -> Result<()> {
        let quoted = value.as_ref().to_string_lossy().replace('\'', r"'\''");
        self.prepare(&format!("export {name}='{quoted}'")).await
    }

    /// Runs a command that no guide shows.
    pub async fn prepare(&mut self, command: &str) -> Result<()> {
        self.run(command).await.map(drop)
    }

    pub async fn follow(&mut self, guide: &str) -> Result<()> {
        self.act_on(guide, &read(guide)?).await
    }

    pub async fn follow_up_to(&mut self, guide: &str, heading: &str) -> Result<()> {
        self.act_on(guide, &parts(guide, heading)?.0).await
    }

    pub async fn follow_from(&mut self, guide: &str, heading: &str) -> Result<()> {
        self.act_on(guide, &parts(guide, heading)?.1).await
    }

    /// Fails if any command printed other than its guide shows. One run reports them all.
    pub fn finish(self) -> Result<()> {
        ensure!(
            self.differences.is_empty(),
            "these printed other than their guides show:\n{}",
            self.differences.join("\n")
        );
        Ok(())
    }

    async fn act_on(&mut self, guide: &str, markdown: &str) -> Result<()> {
        let actions = page::actions(markdown);
        ensure!(!actions.is_empty(), "{guide} has nothing to do here");
        for action in actions {
            match action {
                Action::Save { name, content } => fs::write(self.folder().join(name), content)?,
                Action::Run { command, shown } => self.compare(guide, &command, &shown).await?,
            }
        }
        Ok(())
    }

    async fn compare(&mut self, guide: &str, command: &str, shown: &str) -> Result<()> {
        let only_looks =
            LOOKING.iter().any(|it| command.starts_with(it)) && !command.contains("--write");
        let deadline = Instant::now() + PATIENCE;
        loop {
            let printed = self.run(command).await?;
            if transcript::agree(shown, &printed) {
                return Ok(());
            }
            if !only_looks || Instant::now() > deadline {
                eprintln!("--- {guide}\n$ {command}\n{printed}--- end");
                self.differences.push(format!("{guide}: {command}"));
                return Ok(());
            }
            tokio::time::sleep(5 * POLL).await;
        }
    }

    /// Gives what the command printed on either stream.
    async fn run(&mut self, command: &str) -> Result<String> {
        let file = |name| self.home.path().join(name);
        let (output, status) = (file("output"), file("status"));
        let mut actual_command = command.to_owned();
        for (named, actual) in &self.stand_ins {
            actual_command = actual_command.replace(named, actual);
        }
        fs::write(file("command"), actual_command + "\n")?;
        fs::write(&status, "")?;
        let line = "source ~/command < /dev/null > ~/output 2>&1; echo $? > ~/status";
        writeln!(self.keyboard, "{line}")?;

        let deadline = Instant::now() + LIMIT;
        while fs::metadata(&status)?.len() == 0 && Instant::now() < deadline {
            self.shell.ensure_running()?;
            tokio::time::sleep(POLL).await;
        }
        let (mut printed, status) = (fs::read_to_string(output)?, fs::read_to_string(status)?);
        ensure!(
            ["0", BLOCKED].contains(&status.trim()),
            "`{command}` failed or did not end, with the status {status:?}:\n{printed}"
        );
        for (named, actual) in &self.stand_ins {
            printed = printed.replace(actual, named);
        }
        Ok(printed)
    }
}

fn read(guide: &str) -> Result<String> {
    let path = checkout().join("docs/guides").join(guide);
    fs::read_to_string(path).with_context(|| format!("reading {guide}"))
}

/// The guide before that heading, and after it.
fn parts(guide: &str, heading: &str) -> Result<(String, String)> {
    let markdown = read(guide)?;
    let parts = markdown.split_once(&format!("\n## {heading}\n"));
    let (before, after) = parts.with_context(|| format!("{guide} has no heading {heading}"))?;
    Ok((before.into(), after.into()))
}
