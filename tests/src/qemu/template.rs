//! Templates, which the real `refit-agent prepare-template` makes of the guest from a local folder.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{BOOT_LIMIT, DISK, Guest, Image, KEY, built, until};
use crate::{cache, checkout, rig::kubernetes_release};

pub const IMAGE_REPOSITORY: &str = "images.test";
/// A template is made anew when one of these changes. Nodes fetch the newest agent when they boot.
const INPUTS: [&str; 4] = [
    "agent/src/template",
    "agent/src/install",
    "tests/tools/cluster",
    "deploy/node/refit-agent.service",
];

pub struct Template(PathBuf);

impl Template {
    /// It also holds the images of the `later` versions, which an upgrade in place has nowhere to pull from.
    pub fn prepared(version: &str, later: &[&str]) -> Result<Self> {
        let parent = Image::Booted.folder()?;
        let mut inputs = Command::new("sh");
        inputs.current_dir(checkout()).args([
            "-c",
            r#"find "$@" -type f | LC_ALL=C sort | xargs cat"#,
            "sh",
        ]);
        let digest = cache::digest(
            format!("{parent:?}{later:?}{}", cache::run(inputs.args(INPUTS))?).as_bytes(),
        );
        let name = format!("guest-template-{version}-{digest}");
        cache::installed(&name, |folder| prepare(&parent, folder, version, later)).map(Self)
    }

    pub fn disk(&self) -> PathBuf {
        self.0.join(DISK)
    }

    /// Its /etc/refit/template.json.
    pub fn record(&self) -> PathBuf {
        self.0.join("template.json")
    }

    /// The SSH key that root accepts.
    pub fn key(&self) -> PathBuf {
        self.0.join(KEY)
    }
}

/// A folder with a plain Debian disk whose apt uses `mirror`, and in `images/` the archive of a sandbox image.
pub fn stock(mirror: &str) -> Result<PathBuf> {
    let parent = Image::Booted.folder()?;
    let plain = include_str!("../../tools/guest/plain.sh");
    let unmake = format!("MIRROR={mirror}\n{plain}");
    let digest = cache::digest(format!("{parent:?}{unmake}").as_bytes());
    cache::installed(&format!("guest-stock-{digest}"), |folder| {
        fs::create_dir(folder)?;
        let overlay = tempfile::NamedTempFile::new_in(folder)?;
        let guest = Guest::launch(&parent, overlay.path())?;
        guest.run(&unmake)?;
        keep_disk(guest, overlay.path(), folder)?;
        let mut archive = Command::new("sh");
        archive.arg(script("images.sh")).arg(folder.join("images"));
        cache::run(archive.args(["", "", &format!("{IMAGE_REPOSITORY}/pause:3.10.1")])).map(drop)
    })
}

/// kubeadm, the kubelet and kubectl, laid out as a release is: each beside its `.sha256`.
pub fn binaries(version: &str) -> Result<PathBuf> {
    let release = kubernetes_release(version)?;
    cache::installed(&format!("kubernetes-binaries-{version}"), |folder| {
        fs::create_dir(folder)?;
        for name in ["kubeadm", "kubelet", "kubectl"] {
            fs::hard_link(release.join(name), folder.join(name))?;
            let line = cache::run(Command::new("sha256sum").current_dir(folder).arg(name))?;
            fs::write(folder.join(format!("{name}.sha256")), line)?;
        }
        Ok(())
    })
}

fn script(name: &str) -> PathBuf {
    checkout().join("tests/tools/cluster").join(name)
}

/// The one that kubeadm's image would hold. Its tag is the version and a build number.
fn etcd(images: &str) -> Result<PathBuf> {
    let tag = images
        .lines()
        .find_map(|image| Some(image.split_once("/etcd:")?.1))
        .context("kubeadm lists no etcd")?;
    let version = tag.split('-').next().unwrap_or(tag);
    let build = |folder: &Path| {
        cache::run(
            Command::new("sh")
                .arg(script("etcd.sh"))
                .arg(folder)
                .arg(version),
        )
        .map(drop)
    };
    Ok(cache::installed(&format!("etcd-{version}"), build)?.join("etcd"))
}

/// The exit status and the findings' codes.
fn check(guest: &Guest, arguments: &str) -> Result<(i32, Vec<String>)> {
    let output = guest.attempt(&format!(
        "/mnt/programs/refit-agent check-template -o json {arguments}"
    ))?;
    let printed: Value =
        serde_json::from_slice(&output.stdout).with_context(|| format!("{output:?}"))?;
    let findings = printed["findings"]
        .as_array()
        .context("no findings")?
        .iter();
    let mut codes: Vec<String> = findings
        .filter_map(|finding| Some(finding["code"].as_str()?.into()))
        .collect();
    codes.sort();
    codes.dedup();
    Ok((output.status.code().unwrap_or(-1), codes))
}

fn prepare(parent: &Path, folder: &Path, version: &str, later: &[&str]) -> Result<()> {
    let (start, versions) = (Instant::now(), [&[version], later].concat());
    fs::create_dir(folder)?;
    fs::copy(parent.join(KEY), folder.join(KEY))?;
    let work = tempfile::tempdir_in(folder)?;
    let [overlay, programs, images] =
        ["overlay", "programs", "images"].map(|name| work.path().join(name));
    fs::create_dir(&programs)?;
    cache::run(
        Command::new("strip")
            .arg(built("refit-agent")?)
            .arg("-o")
            .arg(programs.join("refit-agent")),
    )?;
    for version in &versions {
        cache::run(
            Command::new("cp")
                .arg("-rl")
                .arg(binaries(version)?)
                .arg(programs.join(version)),
        )?;
    }
    let mut guest = Guest::launch(parent, &overlay)?;
    guest.run(&fs::read_to_string(script("stock.sh"))?)?;
    guest.attach("programs", &programs)?;
    for version in &versions {
        let options =
            format!("--kubernetes-version={version} --image-repository={IMAGE_REPOSITORY}");
        let names = guest.run(&format!(
            "/mnt/programs/{version}/kubeadm config images list {options}"
        ))?;
        let mut build = Command::new("sh");
        build
            .arg(script("images.sh"))
            .arg(&images)
            .arg(kubernetes_release(version)?)
            .arg(etcd(&names)?);
        cache::run(build.args(names.lines()))?;
    }
    guest.attach("images", &images)?;

    let (status, codes) = check(&guest, &format!("--kube-version {version}"))?;
    let faults = [
        "CloudInitOff",
        "KeepsIdentity",
        "KernelSetting",
        "LacksProgram",
        "RuntimeUnfit",
        "SwapOn",
    ];
    let is_named = |fault| codes.contains(&format!("Template{fault}"));
    ensure!(
        status == 3 && faults.into_iter().all(is_named),
        "the stock guest gave {status} and {codes:?}"
    );

    let from =
        format!("--binaries {version} --images /mnt/images --image-repository {IMAGE_REPOSITORY}");
    let command =
        format!("./refit-agent prepare-template --kube-version {version} {from} --agent-service");
    let said = guest
        .run(&format!("cd /mnt/programs; {command}"))
        .with_context(|| guest.last_words())?;
    eprintln!("{said}\nPrepared {version} after {:.0?}", start.elapsed());
    ensure!(!said.contains("Remedy"), "the template has findings");
    guest.run("mkdir /run/image; mount --bind / /run/image")?;
    let as_image = check(
        &guest,
        &format!("--root /run/image --kube-version {version}"),
    )?;
    ensure!(
        as_image == (0, Vec::new()),
        "as a mounted image it gave {as_image:?}"
    );
    fs::write(
        folder.join("template.json"),
        guest.run("cat /etc/refit/template.json")?,
    )?;

    keep_disk(guest, &overlay, folder)
}

fn keep_disk(mut guest: Guest, overlay: &Path, folder: &Path) -> Result<()> {
    guest.attempt("systemctl poweroff")?;
    until("the guest to power off", BOOT_LIMIT, || {
        Ok(guest.qemu.status()?.is_some())
    })?;
    cache::run(
        Command::new("qemu-img")
            .args(["convert", "-O", "qcow2"])
            .arg(overlay)
            .arg(folder.join(DISK)),
    )
    .map(drop)
}
