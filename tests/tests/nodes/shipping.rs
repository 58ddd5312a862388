//! Refit as its users get it: a release's files, its image, and `cargo install` from Git.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result};
use refit_tests::{
    cache, checkout,
    qemu::{Guest, Image},
    rig::path_with,
};
use serde_json::Value;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const CLUSTER: &str = include_str!("../../../examples/upstream/vsphere.yaml");

fn assert_has_steps(plan: &str) -> Result<()> {
    let plan: Value = serde_json::from_str(plan)?;
    assert!(plan["steps"][0]["template"].is_string(), "{plan}");
    Ok(())
}

fn assert_plans_outside_the_checkout(refit: &Path) -> Result<()> {
    let elsewhere = tempfile::tempdir()?;
    fs::write(elsewhere.path().join("cluster.yaml"), CLUSTER)?;
    let mut plan = Command::new(refit);
    plan.env_clear().current_dir(elsewhere.path());
    assert_has_steps(&cache::run(plan.args([
        "plan",
        "-f",
        "cluster.yaml",
        "-o",
        "json",
    ]))?)
}

fn make_release(dist: &Path) -> Result<()> {
    let mut make = Command::new("make");
    make.current_dir(checkout())
        .env("PATH", path_with("helm")?)
        .args(["release", "PROFILE=dev", "IMAGE=images.test/refit"])
        .arg(format!("DIST={}", dist.display()));
    cache::run(&mut make).map(drop)
}

/// Lays the layers over each other in `folder/root`, and returns the image's configuration.
fn unpack(archive: &Path, folder: &Path) -> Result<Value> {
    tar::Archive::new(fs::File::open(archive)?).unpack(folder)?;
    let read = |name: &str| {
        anyhow::Ok(serde_json::from_slice::<Value>(&fs::read(
            folder.join(name),
        )?)?)
    };
    let manifest = read("manifest.json")?[0].take();
    assert_eq!(
        manifest["RepoTags"][0],
        format!("images.test/refit:{VERSION}")
    );
    fs::create_dir(folder.join("root"))?;
    for layer in manifest["Layers"].as_array().context("no layers")? {
        let mut tar = Command::new("tar");
        tar.current_dir(folder)
            .args(["--extract", "--preserve-permissions", "--exclude=./dev/*"])
            .args(["--directory=root", "--file"]);
        cache::run(tar.arg(layer.as_str().context("a layer is a file")?))?;
    }
    Ok(read(manifest["Config"].as_str().context("no configuration")?)?["config"].take())
}

#[test]
fn a_release_has_programs_that_plan_and_an_image_that_runs_as_its_user() -> Result<()> {
    let mut guest = Guest::start(Image::Booted)?;
    let (dist, image) = (tempfile::tempdir()?, tempfile::tempdir()?);
    make_release(dist.path())?;
    let mut sums = Command::new("sha256sum");
    let checked = cache::run(sums.current_dir(&dist).args(["--check", "SHA256SUMS"]))?;
    assert_eq!(checked.lines().count(), fs::read_dir(&dist)?.count() - 1);
    assert_plans_outside_the_checkout(&dist.path().join("refit-linux-amd64"))?;

    let config = unpack(&dist.path().join("refit-image.tar"), image.path())?;
    guest.attach("image", &image.path().join("root"))?;
    guest.run("mount --bind /dev /mnt/image/dev")?;
    guest.write("/root/cluster.yaml", CLUSTER)?;
    let setting = |path: &str| config.pointer(path).and_then(Value::as_str).unwrap();
    let (user, path) = (setting("/User"), setting("/Env/0"));
    let inside = |command: &str| {
        guest.run(&format!(
            "env -i {path} chroot --userspec={user} /mnt/image {command}"
        ))
    };
    assert_eq!(inside("id -un")?.trim(), "refit");
    let entrypoint = setting("/Entrypoint/0");
    assert_has_steps(&inside(&format!(
        "{entrypoint} plan -f - -o json </root/cluster.yaml"
    ))?)?;
    assert!(inside("refit-agent --version")?.contains(VERSION));
    assert!(inside("ssh -G host.test")?.contains("user refit"));
    inside("test -s /etc/ssl/certs/ca-certificates.crt")?;
    Ok(())
}

#[test]
fn cargo_installs_both_programs_from_git() -> Result<()> {
    let root = tempfile::tempdir()?;
    let mut install = Command::new("cargo");
    install
        .current_dir(&root)
        .args(["install", "--locked", "--debug", "--root=.", "refit"])
        .arg(format!("--git=file://{}", checkout().display()))
        .arg("--target-dir")
        .arg(checkout().join("target"));
    let installed = cache::run(&mut install);
    // That replaced the checkout's own programs, which other tests run.
    let mut make = Command::new("make");
    cache::run(make.current_dir(checkout()).arg("build"))?;
    installed?;
    assert!(root.path().join("bin/refit-agent").is_file());
    assert_plans_outside_the_checkout(&root.path().join("bin/refit"))
}
