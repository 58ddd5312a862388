//! The real dnf and rpm behind a fake host. They work in an install root of their own, on a repository on loopback.

use std::{fs, path::Path, process::Command};

use anyhow::Result;
use refit_agent::{host::Output, install};
use refit_crds::source::{Packages, Program};
use refit_tests::{cache, checkout};
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers::any};

use super::*;

const CONF: &str = "/etc/dnf/dnf.conf";
const LOCKS: &str = "/etc/dnf/plugins/versionlock.list";
const REPOSITORY: &str = "/etc/yum.repos.d/kubernetes.repo";
const OBSOLETING: &str =
    "a-runtime-whose-name-is-too-long-for-one-row-of-the-table-that-dnf-prints";

struct Rhel {
    host: FakeHost,
    key: String,
    server: MockServer,
}

impl Rhel {
    /// With these packages installed, and these lines at the end of dnf.conf and of the repository's section.
    async fn with(installed: &str, conf: &str, section: &str) -> Result<Self> {
        cache::install_packages(&[
            "dnf",
            "dnf-plugins-core",
            "rpm",
            "createrepo-c",
            "gpg",
            "gpg-agent",
        ])?;
        let script = checkout().join("tests/tools/rpms.sh");
        let name = format!("rpms-{}", cache::digest(&fs::read(&script)?));
        let build =
            |folder: &Path| cache::run(Command::new("sh").arg(&script).arg(folder)).map(drop);
        let folder = cache::installed(&name, build)?;
        let key = fs::read_to_string(folder.join("key.asc"))?;
        let answer = move |request: &Request| match fs::read(folder.join(&request.url.path()[1..]))
        {
            Ok(content) => ResponseTemplate::new(200).set_body_bytes(content),
            Err(_) => ResponseTemplate::new(404),
        };
        let server = MockServer::start().await;
        Mock::given(any()).respond_with(answer).mount(&server).await;

        let (host, root) = (FakeHost::new(Family::Rhel), tempfile::tempdir()?);
        host.hand_over(&["dnf", "rpm"], move |command, files| {
            run_in(root.path(), command, files).expect("dnf runs")
        });
        let repository = format!(
            "[kubernetes]\nname=Kubernetes\nbaseurl={}/rpm/\ngpgcheck=0\n",
            server.uri()
        );
        host.write(LOCKS, "");
        host.write(CONF, "[main]\nbest=True\n");
        host.write(REPOSITORY, &repository);
        let output = host.sh(&format!("dnf -y --setopt=obsoletes=0 install {installed}"));
        assert!(output.succeeded(), "{output:?}");
        host.write(CONF, &(text(&host, CONF) + conf));
        host.write(REPOSITORY, &(repository + section));
        Ok(Self { host, key, server })
    }

    async fn apply(&self, package: Value) -> Outcome {
        settle(&self.host, &item(json!({"packages": [package]}))).await
    }

    fn versions(&self, names: &str) -> String {
        self.host
            .sh(&format!("rpm -q --queryformat '%{{VERSION}} ' {names}"))
            .stdout
    }

    fn locks(&self) -> Vec<String> {
        let list = text(&self.host, LOCKS);
        let mut locks: Vec<_> = list
            .lines()
            .filter(|it| it.ends_with('*'))
            .map(String::from)
            .collect();
        locks.sort();
        locks
    }
}

/// The host's files for dnf are copied into the root, and its locks back.
fn run_in(root: &Path, command: &[&str], files: &mut BTreeMap<String, String>) -> Result<Output> {
    let inside = |path: &str| format!("{}{path}", root.display());
    let plugin = format!("[main]\nenabled=1\nlocklist={}\n", inside(LOCKS));
    files.insert("/etc/dnf/plugins/versionlock.conf".into(), plugin);
    for (path, content) in files.iter() {
        let (folder, _) = path.rsplit_once('/').unwrap_or_default();
        let content = content.replace("file://", &format!("file://{}", root.display()));
        let is_read = ["/etc/dnf", "/etc/yum", "/etc/pki"]
            .iter()
            .any(|it| folder.starts_with(it));
        if is_read && fs::read_to_string(inside(path)).ok().as_ref() != Some(&content) {
            fs::create_dir_all(inside(folder))?;
            fs::write(inside(path), content)?;
        }
    }
    // Only root may install, even into a folder of one's own.
    let mut program = Command::new("env");
    program.args(
        (!rustix::process::geteuid().is_root())
            .then_some(["unshare", "--map-root-user"])
            .into_iter()
            .flatten(),
    );
    program.env_clear().envs([
        ("PATH", "/usr/bin:/bin"),
        ("LC_ALL", "C"),
        ("HOME", "/root"),
    ]);
    match command[0] {
        "rpm" => program.args(["rpm", "--root"]).arg(root),
        _ => program
            .args(["dnf", "--releasever=9", "--installroot"])
            .arg(root)
            .arg(format!(
                "--setopt=pluginconfpath={}",
                inside("/etc/dnf/plugins")
            )),
    };
    let output = program.args(&command[1..]).output()?;
    files.insert(LOCKS.into(), fs::read_to_string(inside(LOCKS))?);
    Ok(Output {
        code: output.status.code().unwrap_or(-1),
        stdout: String::from_utf8(output.stdout)?,
        stderr: String::from_utf8(output.stderr)?,
    })
}

#[tokio::test]
async fn kubernetes_is_upgraded_past_an_exclude_which_stays_in_its_file() -> Result<()> {
    let line = "exclude=kube* cri-tools\n";
    let old = "kubeadm-1.33.3 kubelet-1.33.3 kubectl-1.33.3 cri-tools-1.33.0";
    for (conf, section, file, locks) in [(line, "", CONF, 0), ("", line, REPOSITORY, 1)] {
        let rhel = Rhel::with(old, conf, section).await?;
        let (mirror, key) = (Some(rhel.server.uri()), Some(rhel.key.clone()));
        let (source, version) = (Packages { mirror, key }.into(), "v1.34.3".parse()?);
        let (process, programs) = (rhel.host.process(), [Program::Kubeadm]);
        install::fetch(&process, &source, &version, &programs).await?;
        assert_has(&rhel.host, file, line);
        assert_eq!(rhel.versions("kubeadm"), "1.33.3 ");
        install::install(&process, &source, &version, &programs).await?;
        assert_eq!(
            rhel.versions("kubeadm cri-tools kubelet"),
            "1.34.3 1.34.0 1.33.3 "
        );
        assert_has(&rhel.host, file, line);
        assert_eq!(rhel.locks().len(), locks);
    }
    Ok(())
}

#[tokio::test]
async fn version_locks_lift_for_a_package_and_its_library_and_come_back_at_the_new_versions()
-> Result<()> {
    let rhel = Rhel::with("tool-1 library-1", "", "").await?;
    assert_eq!(
        rhel.apply(json!({"name": "library", "hold": true})).await,
        Outcome::Applied
    );
    let newer = |unhold| json!({"name": "tool", "version": "2", "unhold": unhold, "hold": true});
    assert_fails(
        &rhel.apply(newer(false)).await,
        "packages",
        "would change library, which is held",
    );
    assert_eq!(rhel.apply(newer(true)).await, Outcome::Applied);
    assert_eq!(rhel.versions("tool library"), "2 2 ");
    assert_eq!(rhel.locks(), ["library-0:2-1.*", "tool-0:2-1.*"]);
    Ok(())
}

#[tokio::test]
async fn an_excluded_package_is_removed_only_with_unhold() -> Result<()> {
    let rhel = Rhel::with("tool-1", "exclude=tool library\n", "").await?;
    let removal = |unhold| json!({"name": "tool", "state": "absent", "unhold": unhold});
    assert_fails(
        &rhel.apply(removal(false)).await,
        "packages",
        "tool is held",
    );
    assert_eq!(rhel.apply(removal(true)).await, Outcome::Applied);
    assert_eq!(rhel.versions("tool"), "package tool is not installed\n");
    Ok(())
}

#[tokio::test]
async fn a_package_that_conflicts_with_the_runtime_or_obsoletes_it_is_refused() -> Result<()> {
    for conf in ["", "exclude=containerd runc\n"] {
        let rhel = Rhel::with("containerd runc", conf, "").await?;
        for (name, cause) in [
            ("rival", "conflicts with containerd"),
            (OBSOLETING, "would remove runc"),
        ] {
            assert_fails(&rhel.apply(json!({"name": name})).await, "packages", cause);
        }
        assert_eq!(rhel.versions("containerd runc"), "1 1 ");
    }
    Ok(())
}
