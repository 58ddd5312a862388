//! Where the rig's programs and Cluster API's manifests come from.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{cache, checkout};

const KUBERNETES: &str = "1.34.3";
/// The newest that conda-forge has.
const CONDA_ETCD: &str = "3.4.16";
const RELEASE_ETCD: &str = "3.6.5";
const TOOLS: [(&str, &str); 6] = [
    ("age", "age=1.3.1"),
    ("age-keygen", "age=1.3.1"),
    ("weed", "seaweedfs=4.18"),
    ("helm", "kubernetes-helm=4.2.0"),
    ("lua", "lua=5.5.0"),
    ("actionlint", "actionlint=1.7.12"),
];
const CLUSTER_API_MODULE: &str = "sigs.k8s.io/cluster-api";
const ADD_ON_PROVIDER: &str = "sigs.k8s.io/cluster-api-addon-provider-helm@v0.5.3";

/// Cluster API's managers: our name for each, and its folder in the Go module.
pub const MANAGERS: [(&str, &str); 3] = [
    ("core", "core"),
    ("control-plane", "controlplane/kubeadm"),
    ("bootstrap", "bootstrap/kubeadm"),
];

/// etcd, or a program of a Kubernetes release.
pub fn kubernetes_program(name: &str) -> Result<PathBuf> {
    if let Some(program) = search("KUBEBUILDER_ASSETS", name).or_else(|| search("PATH", name)) {
        return Ok(program);
    }
    Ok(kubernetes_release(KUBERNETES)?.join(name))
}

/// The folder that holds the programs of exactly this version.
pub fn kubernetes_release(version: &str) -> Result<PathBuf> {
    let version = version.trim_start_matches('v');
    let install = if search("PATH", "micromamba").is_some() {
        from_conda_forge
    } else {
        from_releases
    };
    Ok(
        cache::installed(&format!("kubernetes-{version}"), |folder| {
            install(folder, version)
        })?
        .join("bin"),
    )
}

/// promtool, or one of [`TOOLS`]: from `PATH`, or else from a package.
pub fn tool(name: &str) -> Result<Command> {
    if let Some(program) = search("PATH", name) {
        return Ok(Command::new(program));
    }
    if name == "promtool" {
        return Ok(Command::new(
            cache::installed(name, unpack_promtool)?.join("usr/bin/promtool"),
        ));
    }
    let (_, package) = TOOLS
        .iter()
        .find(|(tool, _)| *tool == name)
        .context("the rig does not know that tool")?;
    ensure!(
        search("PATH", "micromamba").is_some(),
        "the tests need {name}: install it, or micromamba"
    );
    let folder = cache::installed(&package.replace('=', "-"), |folder| {
        create_environment(folder, &[package])
    })?;
    Ok(Command::new(folder.join("bin").join(name)))
}

/// A `PATH` on which a script finds that [`tool`].
pub fn path_with(name: &str) -> Result<String> {
    let program = PathBuf::from(tool(name)?.get_program());
    let folder = program.parent().context("a tool is in a folder")?;
    Ok(format!("{}:{}", folder.display(), env::var("PATH")?))
}

/// conda-forge's Prometheus lacks it. Debian's package is only unpacked, since installing it would start a server.
fn unpack_promtool(folder: &Path) -> Result<()> {
    fs::create_dir(folder)?;
    let _turn = cache::turn_at_apt();
    // Up to Debian 12 it has no package of its own.
    let script = r#"[ "$(id -u)" != 0 ] || apt-get update
        { apt-get download promtool || apt-get download prometheus; } && dpkg-deb --extract ./*.deb . && rm ./*.deb"#;
    let unpacked = cache::run(Command::new("sh").current_dir(folder).args(["-c", script]));
    unpacked
        .map(drop)
        .context("the tests need promtool on PATH, or apt")
}

pub fn clusterctl() -> Result<Command> {
    let version = cluster_api_version()?;
    let folder = cache::installed(&format!("clusterctl-{version}"), |folder| {
        let flags = format!("-s -w -X {CLUSTER_API_MODULE}/version.gitVersion={version}");
        let package = format!("{CLUSTER_API_MODULE}/cmd/clusterctl");
        cache::run(
            go().args(["build", "-ldflags", &flags, "-o"])
                .arg(folder.join("clusterctl"))
                .arg(package),
        )
        .map(drop)
    })?;
    let mut clusterctl = Command::new(folder.join("clusterctl"));
    // It would ask GitHub for a newer release.
    clusterctl
        .env("CLUSTERCTL_DISABLE_VERSIONCHECK", "true")
        .env("XDG_CONFIG_HOME", folder);
    Ok(clusterctl)
}

/// The server that answers for a simulated control plane's etcd members.
pub fn stacked_etcd() -> Result<PathBuf> {
    let sources = concat!(
        include_str!("../../tools/go.mod"),
        include_str!("../../tools/etcd/main.go"),
        include_str!("../../tools/etcd/members.go"),
    );
    let name = format!("stacked-etcd-{}", cache::digest(sources.as_bytes()));
    let folder = cache::installed(&name, |folder| {
        let mut build = go();
        build.args(["build", "-buildvcs=false", "-ldflags", "-s -w", "-o"]);
        cache::run(build.arg(folder.join("etcd")).arg("./etcd")).map(drop)
    })?;
    Ok(folder.join("etcd"))
}

/// The chart's objects for the release `refit` in refit-system, with further arguments of `helm template`.
pub fn chart(arguments: &[&str]) -> Result<Vec<Value>> {
    let mut helm = tool("helm")?;
    helm.args([
        "template",
        "refit",
        "--namespace=refit-system",
        "--kube-version",
        KUBERNETES,
    ]);
    Ok(serde_saphyr::from_multiple(&cache::run(
        helm.arg(checkout().join("deploy/chart")).args(arguments),
    )?)?)
}

fn search(variable: &str, program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os(variable)?)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

fn from_conda_forge(folder: &Path, version: &str) -> Result<()> {
    let [server, client] = ["server", "client"].map(|part| format!("kubernetes-{part}={version}"));
    create_environment(folder, &[&format!("etcd={CONDA_ETCD}"), &server, &client])
}

fn create_environment(folder: &Path, packages: &[&str]) -> Result<()> {
    let mut create = Command::new("micromamba");
    create.args([
        "create",
        "--quiet",
        "--yes",
        "--override-channels",
        "--channel",
        "conda-forge",
        "--prefix",
    ]);
    cache::run(create.arg(folder).args(packages)).map(drop)
}

fn from_releases(folder: &Path, version: &str) -> Result<()> {
    ensure!(
        cfg!(target_os = "linux"),
        "Kubernetes releases its servers for Linux only; set KUBEBUILDER_ASSETS"
    );
    let architecture = if cfg!(target_arch = "aarch64") {
        "arm64"
    } else {
        "amd64"
    };
    let bin = folder.join("bin");
    fs::create_dir_all(&bin)?;
    for program in [
        "kube-apiserver",
        "kube-controller-manager",
        "kube-scheduler",
        "kubeadm",
        "kubectl",
        "kubelet",
    ] {
        let url =
            format!("https://dl.k8s.io/release/v{version}/bin/linux/{architecture}/{program}");
        download(&url, &format!("{url}.sha256"), &bin.join(program))?;
        cache::run(Command::new("chmod").arg("+x").arg(bin.join(program)))?;
    }
    let release = format!("https://github.com/etcd-io/etcd/releases/download/v{RELEASE_ETCD}");
    let name = format!("etcd-v{RELEASE_ETCD}-linux-{architecture}");
    let archive = folder.join("etcd.tar.gz");
    download(
        &format!("{release}/{name}.tar.gz"),
        &format!("{release}/SHA256SUMS"),
        &archive,
    )?;
    let mut tar = Command::new("tar");
    tar.arg("-xzf")
        .arg(&archive)
        .arg("-C")
        .arg(&bin)
        .args(["--strip-components=1", &format!("{name}/etcd")]);
    cache::run(&mut tar)?;
    Ok(fs::remove_file(archive)?)
}

fn download(url: &str, checksums: &str, file: &Path) -> Result<()> {
    let curl = |url: &str| {
        let mut curl = Command::new("curl");
        curl.args([
            "--fail",
            "--silent",
            "--show-error",
            "--location",
            "--retry",
            "3",
            url,
        ]);
        curl
    };
    cache::run(curl(url).arg("--output").arg(file))?;
    let digest = cache::run(Command::new("sha256sum").arg(file))?;
    let digest = digest
        .split_whitespace()
        .next()
        .context("sha256sum printed nothing")?;
    ensure!(
        cache::run(&mut curl(checksums))?.contains(digest),
        "{url} does not match its published checksum"
    );
    Ok(())
}

pub(super) fn go() -> Command {
    let mut go = Command::new("go");
    go.current_dir(checkout().join("tests/tools"))
        .env("CGO_ENABLED", "0");
    go
}

fn cluster_api_version() -> Result<&'static str> {
    let mut words = include_str!("../../tools/go.mod").split_whitespace();
    words
        .find(|word| *word == CLUSTER_API_MODULE)
        .and(words.next())
        .context("go.mod does not pin Cluster API")
}

/// The folder that holds the [`MANAGERS`].
pub fn cluster_api_managers() -> Result<PathBuf> {
    cache::installed(
        &format!("cluster-api-{}", cluster_api_version()?),
        |folder| {
            eprintln!("Compiling Cluster API takes about five minutes on two cores");
            for (name, package) in MANAGERS {
                let package = format!("{CLUSTER_API_MODULE}/{package}");
                cache::run(
                    go().args(["build", "-ldflags", "-s -w", "-o"])
                        .arg(folder.join(name))
                        .arg(package),
                )?;
            }
            Ok(())
        },
    )
}

/// The CRDs of all three managers, ready to apply.
pub fn cluster_api_crds() -> Result<Vec<Value>> {
    let mut crds = manifests("crds")?;
    // As `clusterctl init` does. `clusterctl move` sees no other kinds.
    crds.iter_mut()
        .for_each(|crd| crd["metadata"]["labels"]["clusterctl.cluster.x-k8s.io"] = json!(""));
    Ok(crds)
}

/// A manager's webhook configurations, which still name a placeholder Service.
pub fn cluster_api_webhooks(manager: &str) -> Result<Vec<Value>> {
    manifests(manager)
}

/// Kept as JSON, because a debug build takes seconds to read them as YAML.
fn manifests(name: &str) -> Result<Vec<Value>> {
    let folder = cache::installed(
        &format!("cluster-api-manifests-{}", cluster_api_version()?),
        |folder| {
            let module = module_folder(CLUSTER_API_MODULE)?;
            fs::create_dir(folder)?;
            let mut crds = Vec::new();
            for (manager, package) in MANAGERS {
                let config = module.join(package).join("config");
                for file in fs::read_dir(config.join("crd/bases"))? {
                    crds.extend(read_yaml(&file?.path())?.into_iter().map(prepare_crd));
                }
                let webhooks = read_yaml(&config.join("webhook/manifests.yaml"))?;
                fs::write(
                    folder.join(format!("{manager}.json")),
                    serde_json::to_vec(&webhooks)?,
                )?;
            }
            Ok(fs::write(
                folder.join("crds.json"),
                serde_json::to_vec(&crds)?,
            )?)
        },
    )?;
    Ok(serde_json::from_slice(&fs::read(
        folder.join(format!("{name}.json")),
    )?)?)
}

fn module_folder(module: &str) -> Result<PathBuf> {
    let described = cache::run(go().args(["mod", "download", "-json", module]))?;
    let described: Value = serde_json::from_str(&described)?;
    Ok(described["Dir"]
        .as_str()
        .context("go did not say where the module is")?
        .into())
}

/// HelmChartProxy and HelmReleaseProxy. Their controller does not run.
pub fn add_on_provider_crds() -> Result<Vec<Value>> {
    let mut crds = Vec::new();
    for file in fs::read_dir(module_folder(ADD_ON_PROVIDER)?.join("config/crd/bases"))? {
        crds.extend(read_yaml(&file?.path())?);
    }
    Ok(crds)
}

pub(super) fn read_yaml(file: &Path) -> Result<Vec<Value>> {
    serde_saphyr::from_multiple(&fs::read_to_string(file)?)
        .with_context(|| format!("reading {}", file.display()))
}

/// Adds the contract label, as Cluster API's release does, and serves only the version that needs no conversion.
fn prepare_crd(mut crd: Value) -> Value {
    crd["metadata"]["labels"]["cluster.x-k8s.io/v1beta2"] = json!("v1beta2");
    if let Some(versions) = crd["spec"]["versions"].as_array_mut() {
        versions.retain(|version| version["storage"] == true);
    }
    crd
}
