//! The guest's images. Each is a cache folder, named after its script and after the folder that it builds on.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use super::Guest;
use crate::{cache, checkout, rig::kubernetes_program};

pub const DISK: &str = "disk.qcow2";
pub const MEMORY: &str = "memory";
pub const KEY: &str = "key";
/// One minor after the guest's own.
pub const NEXT_RELEASE: &str = "v1.35.4";

const HOST_PACKAGES: [&str; 13] = [
    "apt-utils",
    "binutils",
    "debian-archive-keyring",
    "e2fsprogs",
    "fakeroot",
    "fdisk",
    "mmdebstrap",
    "openssh-client",
    "openssl",
    "qemu-system-x86",
    "qemu-utils",
    "sqop",
    "uidmap",
];
const RELEASE: [&str; 6] = [
    "kubeadm",
    "kubelet",
    "kubectl",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
];

/// A running guest's disk and memory.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Image {
    /// Debian as it first boots
    Booted,
    /// With containerd, and a kubelet that runs one static pod and has no API server
    Worker,
    /// After `kubeadm init`, 40 days ago
    ControlPlane,
    /// That control plane, laid out as image-builder's Ubuntu images are
    ImageBuilder,
}

impl Image {
    pub(super) fn folder(self) -> Result<PathBuf> {
        // A saved guest suits only the QEMU that saved it, and a cluster's certificates last a year.
        let (name, parent, also) = match self {
            Self::Booted => (
                "booted",
                disk()?,
                cache::run(Command::new("qemu-system-x86_64").arg("--version"))?,
            ),
            Self::Worker => ("worker", Self::Booted.folder()?, String::new()),
            Self::ImageBuilder => ("image-builder", Self::ControlPlane.folder()?, String::new()),
            Self::ControlPlane => {
                let half_years = jiff::Timestamp::now().as_second() / (182 * 24 * 3600);
                (
                    "control-plane",
                    Self::Worker.folder()?,
                    half_years.to_string(),
                )
            }
        };
        layer(
            name,
            &format!("{}{also}", parent.display()),
            |folder, script| {
                fs::create_dir(folder)?;
                fs::copy(parent.join(KEY), folder.join(KEY))?;
                let guest = Guest::launch(&parent, &folder.join(DISK))?;
                guest
                    .run(&fs::read_to_string(script)?)
                    .with_context(|| guest.last_words())?;
                guest.save(&folder.join(MEMORY))
            },
        )
    }
}

/// A signed apt repository with chrony, ntpsec, what they need, and `sample` 1.0 and 2.0.
pub fn repository() -> Result<PathBuf> {
    let debs = root()?.join("debs");
    layer("repository", &format!("{debs:?}"), |folder, script| {
        cache::run(shell(&[], script).arg(folder).arg(&debs)).map(drop)
    })
}

/// The programs of [`NEXT_RELEASE`].
pub fn next_release() -> Result<PathBuf> {
    layer("kubernetes", NEXT_RELEASE, |folder, script| {
        cache::run(
            shell(&[], script)
                .arg(folder)
                .arg(NEXT_RELEASE)
                .args(RELEASE),
        )
        .map(drop)
    })
}

/// A mirror of Kubernetes' packages for [`NEXT_RELEASE`].
pub fn next_packages() -> Result<PathBuf> {
    packages(&next_release()?, NEXT_RELEASE)
}

/// A mirror of Kubernetes' packages that hold these programs.
pub fn packages(programs: &Path, version: &str) -> Result<PathBuf> {
    install_host_packages()?;
    layer("packages", &format!("{programs:?}"), |folder, script| {
        cache::run(shell(&[], script).arg(folder).arg(programs).arg(version)).map(drop)
    })
}

/// A folder with `etcdutl`.
pub fn etcdutl() -> Result<PathBuf> {
    layer("etcdutl", "", |folder, script| {
        cache::run(shell(&[], script).arg(folder)).map(drop)
    })
}

/// A mirror of the Debian packages that preparing a template installs.
pub fn debian_packages() -> Result<PathBuf> {
    from_debian("debian")
}

fn root() -> Result<PathBuf> {
    from_debian("root")
}

fn from_debian(name: &str) -> Result<PathBuf> {
    install_host_packages()?;
    layer(name, "", |folder, script| {
        let mut targets = Command::new("apt-get");
        targets.args([
            "indextargets",
            "--format",
            "$(REPO_URI)",
            "Origin: Debian",
            "Label: Debian",
        ]);
        // On a host that is not Debian there is none, and mmdebstrap takes its own default.
        let mirrors = cache::run(&mut targets)?;
        cache::run(shell(&[], script).arg(folder).args(mirrors.lines().next())).map(drop)
    })
}

fn disk() -> Result<PathBuf> {
    let root = root()?.join("root.tar");
    // All from one folder: a kubectl or kubeadm on PATH may be of another version.
    let scheduler = kubernetes_program("kube-scheduler")?;
    let mut programs = RELEASE.map(|name| scheduler.with_file_name(name)).to_vec();
    programs.push(kubernetes_program("etcd")?);
    layer(
        "disk",
        &format!("{root:?}{programs:?}"),
        |folder, script| {
            cache::run(
                shell(&["fakeroot"], script)
                    .arg(folder)
                    .arg(&root)
                    .args(&programs),
            )
            .map(drop)
        },
    )
}

fn layer(
    name: &str,
    inputs: &str,
    build: impl FnOnce(&Path, &Path) -> Result<()>,
) -> Result<PathBuf> {
    let script = checkout().join(format!("tests/tools/guest/{name}.sh"));
    let digest = cache::digest((fs::read_to_string(&script)? + inputs).as_bytes());
    cache::installed(&format!("guest-{name}-{digest}"), |folder| {
        build(folder, &script)
    })
}

/// A user's PATH may lack sfdisk and mke2fs.
fn shell(wrapper: &[&str], script: &Path) -> Command {
    let mut env = Command::new("env");
    env.env(
        "PATH",
        format!(
            "{}:/usr/sbin:/sbin",
            std::env::var("PATH").unwrap_or_default()
        ),
    );
    env.args(wrapper).arg("sh").arg(script);
    env
}

pub(super) fn install_host_packages() -> Result<()> {
    ensure!(
        cfg!(all(target_os = "linux", target_arch = "x86_64")),
        "the guest runs this machine's x86-64 programs"
    );
    cache::install_packages(&HOST_PACKAGES)
}
