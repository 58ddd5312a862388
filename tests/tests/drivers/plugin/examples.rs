//! The example plugins, as processes of their own, pass every rule.

#[path = "../../../../examples/plugins/rust/main.rs"]
mod rust_example;

use std::{
    fs, io,
    path::PathBuf,
    process::{Command, ExitCode},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use refit_providers::conformance::{Hook, HookError, Hooks, SeenVm, Subject};
use refit_tests::{
    checkout,
    process::{Process, free_port},
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::Mutex;

use super::{TEMPLATE, TOKEN, token};
use crate::{
    conformance::{MAKING, assert_passes, options},
    http::{Certificates, this_test_again},
};

const PYTHON_EXAMPLE: &str = "examples/plugins/python/plugin.py";
const WAIT: Duration = Duration::from_secs(60);

/// A running example, and the administrator of its folder.
pub struct Example {
    folder: TempDir,
    port: u16,
    /// The provider's `config`.
    pub config: Value,
    process: Mutex<(Command, Option<Process>)>,
}

impl Example {
    pub async fn python(certificates: Option<Certificates>) -> Self {
        let mut command = Command::new("python3");
        command.arg(checkout().join(PYTHON_EXAMPLE));
        Self::start(command, certificates).await
    }

    async fn start(mut command: Command, certificates: Option<Certificates>) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port().unwrap());
        let platform = folder.path().join("platform");
        for part in ["templates", "vms"] {
            fs::create_dir_all(platform.join(part)).unwrap();
        }
        command
            .env("PLATFORM_FOLDER", platform)
            .env("REFIT_PLUGIN_TOKEN", TOKEN);
        command.env("REFIT_PLUGIN_LISTEN", format!("127.0.0.1:{port}"));
        let mut config = json!({"url": format!("http://127.0.0.1:{port}")});
        if let Some(Certificates {
            authority,
            server,
            key,
        }) = certificates
        {
            for (variable, pem) in [
                ("REFIT_PLUGIN_TLS_CERT", server.pem()),
                ("REFIT_PLUGIN_TLS_KEY", key),
            ] {
                fs::write(folder.path().join(variable), pem).unwrap();
                command.env(variable, folder.path().join(variable));
            }
            config = json!({"url": format!("https://127.0.0.1:{port}"), "caBundle": authority});
        }
        let example = Self {
            folder,
            port,
            config,
            process: Mutex::new((command, None)),
        };
        example.add_template(TEMPLATE, None).await.unwrap();
        example.restart_plugin().await.unwrap();
        example
    }

    pub fn path(&self, part: &str) -> PathBuf {
        self.folder.path().join("platform").join(part)
    }

    fn files(&self, part: &str) -> Vec<(PathBuf, Value)> {
        let paths = fs::read_dir(self.path(part))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let documents = paths.filter(|path| {
            path.extension()
                .is_some_and(|extension| extension == "json")
        });
        documents
            .filter_map(|path| {
                Some((
                    path.clone(),
                    serde_json::from_slice(&fs::read(path).ok()?).unwrap(),
                ))
            })
            .collect()
    }

    async fn passes_every_rule(self) -> Arc<Self> {
        let example = Arc::new(self);
        let subject = Subject::provider(
            "plugin",
            example.config.as_object().unwrap().clone(),
            token(),
        )
        .unwrap();
        assert_passes(
            subject,
            options(example.clone()),
            &[&MAKING[..], &["stopped-create"]].concat(),
        )
        .await;
        assert_eq!(
            (example.files("vms").len(), example.files("templates").len()),
            (0, 1)
        );
        example
    }
}

fn hook(outcome: io::Result<()>) -> Hook<()> {
    outcome.map_err(|error| HookError::Failed(error.to_string()))
}

#[async_trait]
impl Hooks for Example {
    async fn vms(&self) -> Hook<Vec<SeenVm>> {
        let seen = |(path, record): (PathBuf, Value)| SeenVm {
            name: path.file_stem().unwrap().to_str().unwrap().into(),
            running: record["running"] == true,
            provider_id: format!("folder://{}", record["id"].as_str().unwrap()),
            hostname: record["request"]["owner"]["name"].as_str().unwrap().into(),
            user_data: record["request"]["bootstrap"]["data"]
                .as_str()
                .map(str::to_owned),
        };
        Ok(self.files("vms").into_iter().map(seen).collect())
    }

    async fn delete_vm(&self, name: &str) -> Hook<()> {
        hook(fs::remove_file(self.path(&format!("vms/{name}.json"))))
    }

    async fn add_template(&self, name: &str, kube_version: Option<&str>) -> Hook<()> {
        let id = format!("image-{}", fastrand::u64(..));
        let template = json!({"id": id, "name": name, "kubeVersion": kube_version});
        hook(fs::write(
            self.path(&format!("templates/{id}.json")),
            template.to_string(),
        ))
    }

    async fn remove_template(&self, name: &str) -> Hook<()> {
        let (path, _) = self
            .files("templates")
            .into_iter()
            .find(|(_, template)| template["name"] == name)
            .unwrap();
        hook(fs::remove_file(path))
    }

    async fn set_outage(&self, down: bool) -> Hook<()> {
        let (here, away) = (
            self.folder.path().join("platform"),
            self.folder.path().join("away"),
        );
        hook(if down {
            fs::rename(here, away)
        } else {
            fs::rename(away, here)
        })
    }

    async fn restart_plugin(&self) -> Hook<()> {
        let (command, process) = &mut *self.process.lock().await;
        *process = None;
        let started =
            process.insert(Process::spawn(command, &self.folder.path().join("log")).unwrap());
        started.wait_for_port(self.port, WAIT).await.unwrap();
        Ok(())
    }
}

/// The child process is this test again, which then runs the example's `main`.
#[test]
fn the_rust_example_passes_every_rule_over_tls() {
    if std::env::var_os("REFIT_PLUGIN_LISTEN").is_some() {
        return assert_eq!(rust_example::main(), ExitCode::SUCCESS);
    }
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let example =
            Example::start(this_test_again(), Some(Certificates::issue("127.0.0.1"))).await;
        let example = example.passes_every_rule().await;
        let mut process = example.process.lock().await.1.take().unwrap();
        assert!(
            process.terminate(WAIT).await.unwrap().success(),
            "{}",
            process.log()
        );
    });
}

#[tokio::test]
async fn the_python_example_passes_every_rule_over_tls() {
    Example::python(Some(Certificates::issue("127.0.0.1")))
        .await
        .passes_every_rule()
        .await;
}

#[test]
fn the_python_example_has_under_200_lines() {
    assert!(
        fs::read_to_string(checkout().join(PYTHON_EXAMPLE))
            .unwrap()
            .lines()
            .count()
            < 200
    );
}
