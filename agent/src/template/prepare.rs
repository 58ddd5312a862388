//! From a stock VM to a template. Each step looks first, so a run that failed or was killed is simply repeated.

use std::collections::BTreeMap;

use refit_crds::{
    source::{Binaries, Checksums, Program, Source},
    version::Version,
};
use refit_planner::template::pause_image;

use super::{AGENT, RECORD, Record, Subject, kubeadm_images, needed_images, seal, system};
use crate::{
    engine::Progress,
    host::{Host, STATE_FOLDER},
    install::{self, put, run},
    problem::{At, Problem, Result, check, failed},
    survey::{download, family},
};

const AGENT_UNIT: &str = include_str!("../../../deploy/node/refit-agent.service");

/// Paths are absolute.
pub struct Recipe {
    pub version: Version,
    pub source: Source,
    /// A folder of deb or rpm files to install first.
    pub packages: Option<String>,
    /// A folder of image archives. With it, nothing is pulled.
    pub images: Option<String>,
    pub image_repository: Option<String>,
    /// The agent's program, to be copied into the template.
    pub agent: String,
    pub agent_service: bool,
}

/// The programs at `location`, with the checksums in the `.sha256` files beside them.
pub async fn checksums(host: &dyn Host, location: &str) -> Result<Binaries> {
    let unknown = || "0".repeat(64);
    let sha256 = Checksums {
        kubeadm: unknown(),
        kubelet: unknown(),
        kubectl: unknown(),
    };
    let mut binaries = Binaries {
        location: location.into(),
        sha256,
    };
    Source::from(binaries.clone())
        .supply()
        .map_err(Problem::Failed)?;
    let mut sums = Vec::new();
    for address in Program::ALL.map(|program| binaries.address(&format!("{program}.sha256"))) {
        let text = match address.starts_with('/') {
            true => Subject::Running(host).text(&address).await?,
            false => download(host, &address).await?,
        };
        let Some(sum) = text.split_whitespace().next() else {
            return failed(format!("{address} is missing or empty"));
        };
        sums.push(sum.to_owned());
    }
    let Checksums {
        kubeadm,
        kubelet,
        kubectl,
    } = &mut binaries.sha256;
    [kubeadm, kubelet, kubectl]
        .into_iter()
        .zip(sums)
        .for_each(|(field, sum)| *field = sum);
    Ok(binaries)
}

pub async fn prepare(host: &dyn Host, recipe: &Recipe, progress: Progress<'_>) -> Result {
    let (subject, version) = (Subject::Running(host), &recipe.version);
    family(host).await?;
    recipe.source.supply().map_err(Problem::Failed)?;
    if let Some(path) = seal::membership(subject).await?.first() {
        return failed(format!(
            "this host is or was a node: it has {path}. Start from a VM that has never joined"
        ));
    }
    let mut archives = Vec::new();
    if let Some(folder) = &recipe.images {
        archives = subject.list(folder, ".tar").await?;
        if archives.is_empty() {
            return failed(format!("{folder} holds no .tar file"));
        }
    }

    let lock = host.lock().await.at(STATE_FOLDER)?;
    // Until the end, no record vouches for this VM.
    host.remove(RECORD).await.at(RECORD)?;
    if let Some(folder) = &recipe.packages {
        progress(&format!("install the packages in {folder}"));
        system::install_local_packages(host, folder).await?;
    }
    system::install_tools(host, progress).await?;
    progress(&format!("install kubeadm, kubelet and kubectl {version}"));
    install::install(host, &recipe.source, version, &Program::ALL).await?;
    system::install_cni_plugins(host).await?;
    system::turn_on_cgroup_v2(host, progress).await?;
    let images = needed_images(host, version, recipe.image_repository.as_deref()).await?;
    drop(lock);

    system::configure(host, pause_image(&images), progress).await?;

    let _lock = host.lock().await.at(STATE_FOLDER)?;
    for archive in &archives {
        let purpose = format!("import {archive}");
        progress(&purpose);
        run(
            host,
            &purpose,
            &[&["ctr", "--namespace=k8s.io", "images", "import", archive]],
        )
        .await?;
    }
    if archives.is_empty() {
        progress("pull kubeadm's images");
        let command =
            kubeadm_images(host, "pull", version, recipe.image_repository.as_deref()).await?;
        run(
            host,
            "pull kubeadm's images",
            &[&command.iter().map(String::as_str).collect::<Vec<_>>()],
        )
        .await?;
    }
    progress("install the agent");
    install_agent(host, recipe).await?;
    let record = record(host, recipe, images).await?;
    progress("clear the machine's identity");
    seal::seal(host).await?;
    put(
        host,
        RECORD,
        &(serde_json::to_string_pretty(&record).or_else(|error| failed(error.to_string()))? + "\n"),
    )
    .await
}

async fn install_agent(host: &dyn Host, recipe: &Recipe) -> Result {
    if recipe.agent != AGENT {
        run(
            host,
            "install the agent",
            &[&["install", "-m", "0755", &recipe.agent, AGENT]],
        )
        .await?;
    }
    put(host, "/etc/systemd/system/refit-agent.service", AGENT_UNIT).await?;
    let verb = if recipe.agent_service {
        "enable"
    } else {
        "disable"
    };
    run(
        host,
        &format!("{verb} the agent"),
        &[&["systemctl", verb, "refit-agent.service"]],
    )
    .await
    .map(drop)
}

async fn record(host: &dyn Host, recipe: &Recipe, images: Vec<String>) -> Result<Record> {
    let mut sha256 = BTreeMap::new();
    for program in Program::ALL {
        let sum = match &recipe.source.binaries {
            Some(binaries) => Some(binaries.sha256.of(program).to_lowercase()),
            None => install::sha256(host, &install::place(host, program.name()).await?).await?,
        };
        sha256.extend(sum.map(|sum| (program, sum)));
    }
    let containerd = check(
        host.query(&["containerd", "--version"])
            .await
            .at("containerd")?,
        "ask containerd",
    )?;
    let release = Subject::Running(host).text("/etc/os-release").await?;
    let system = release
        .lines()
        .find_map(|line| line.strip_prefix("PRETTY_NAME="))
        .unwrap_or_default();
    Ok(Record {
        kube_version: recipe.version.clone(),
        sha256,
        containerd: containerd
            .split_whitespace()
            .nth(2)
            .unwrap_or_default()
            .into(),
        image_repository: recipe.image_repository.clone(),
        images,
        system: system.trim_matches('"').into(),
        agent: env!("CARGO_PKG_VERSION").into(),
        prepared_at: host.now(),
    })
}
