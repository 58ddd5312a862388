//! What each format version of Refit stored, as `make record` saved it in `tests/stored/VERSION/`.
//! A sample is a file with one JSON value to a line.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use refit_mocks::{
    host::{FakeHost, Family},
    platform::Platform,
};
use refit_providers::{Bootstrap, Owner, VmRequest, VmState, retry::poll};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{checkout, rig::LIMIT};

/// The folder of each format version.
pub fn formats() -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(checkout().join("tests/stored"))?;
    let folders = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    ensure!(!folders.is_empty(), "tests/stored is empty");
    Ok(folders)
}

pub fn read<T: DeserializeOwned>(format: &Path, sample: &str) -> Result<Vec<T>> {
    let file = format.join(format!("{sample}.jsonl"));
    let text = fs::read_to_string(&file).with_context(|| format!("reading {}", file.display()))?;
    Ok(text
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<_, _>>()?)
}

pub fn write<T: Serialize>(format: &Path, sample: &str, values: &[T]) -> Result<()> {
    fs::create_dir_all(format)?;
    let lines: String = values
        .iter()
        .map(|value| format!("{}\n", json!(value)))
        .collect();
    Ok(fs::write(format.join(format!("{sample}.jsonl")), lines)?)
}

/// The moments at which the objects of both clusters are saved, as `MOMENT.management` and `MOMENT.workload`.
pub const MOMENTS: [&str; 6] = [
    "control-plane-step",
    "worker-step",
    "at-rest",
    "proof-running",
    "in-place-step",
    "topology-step",
];

/// The path of the first value in `stored` that `opened` lacks or has changed.
pub fn first_loss(stored: &Value, opened: &Value) -> Option<String> {
    match stored {
        Value::Object(fields) => fields
            .iter()
            .find_map(|(key, value)| Some(format!(".{key}{}", first_loss(value, &opened[key])?))),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(at, item)| Some(format!("[{at}]{}", first_loss(item, &opened[at])?))),
        // Versions are read with or without their v.
        Value::String(text)
            if opened.as_str().and_then(|it| it.strip_prefix('v')) == Some(text) =>
        {
            None
        }
        scalar => (scalar != opened).then(|| format!(": {scalar} became {opened}")),
    }
}

/// How a platform's VM says whose it is.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct MarkedVm {
    pub platform: String,
    pub name: String,
    pub marks: Value,
}

/// Has the driver make the VM of Machine `blue/prod-cp-x7k2p`, and looks at it as the platform's administrator.
pub async fn marked_vm(name: &str, platform: &dyn Platform) -> Result<MarkedVm> {
    platform.add_template("node", Some("v1.33.4")).await?;
    let access = platform.access();
    let driver = refit_providers::connect(
        &access.type_,
        &access.config,
        &access.credentials.into_iter().collect(),
    )?;
    let owner = Owner::new("blue", "prod", "prod-cp-x7k2p");
    let mut request = VmRequest::new(owner, "node", Bootstrap::cloud_config("#cloud-config\n{}"));
    request.options =
        serde_json::from_value(access.machine.get("options").cloned().unwrap_or(json!({})))?;
    let running =
        || async { Ok((driver.create(&request).await?.state == VmState::Running).then_some(())) };
    poll("the VM", LIMIT, running).await?;
    ensure!(
        driver.find(&request.owner).await?.is_some(),
        "the driver does not find its VM"
    );
    let vm = platform
        .vms()
        .await?
        .pop()
        .context("the platform has no VM")?;
    Ok(MarkedVm {
        platform: name.into(),
        name: vm.name,
        marks: vm.marks,
    })
}

/// A host as an agent left it.
#[derive(Debug, Serialize, Deserialize)]
pub struct HostState {
    pub moment: String,
    /// The spec of the item that it was applying.
    pub item: Value,
    /// By path, the files that differ from [`stock_host`]'s.
    pub files: BTreeMap<String, HostFile>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct HostFile {
    pub mode: u32,
    pub content: String,
}

pub fn stock_host() -> FakeHost {
    FakeHost::new(Family::Debian).at_version("v1.33.4")
}
