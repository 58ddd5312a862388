//! Flux's source, kustomize and helm controllers, over a Git repository and a chart repository on loopback.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicU32, Ordering},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    LIMIT, MASTERS, Rig, install,
    objects::{condition, is_true, items, text},
    site::flag,
};
use crate::{cache, checkout, process::free_port};

const SOURCE: &str = "source-controller";
const KUSTOMIZE: &str = "kustomize-controller";
const HELM: &str = "helm-controller";
/// The GitRepository that the examples name.
const REPOSITORY: &str = "fleet";

/// The controllers watch the scenario's namespace, and apply one Kustomization there.
pub struct Flux<'a> {
    rig: &'a Rig,
    /// The repository's working tree.
    pub folder: PathBuf,
    requests: AtomicU32,
}

impl<'a> Flux<'a> {
    pub async fn start(rig: &'a Rig) -> Result<Self> {
        let programs = controllers()?;
        let crds = fs::read(programs.join("crds.json"))?;
        rig.apply_crds(&serde_json::from_slice::<Vec<Value>>(&crds)?)
            .await?;
        let flux = Self {
            rig,
            folder: rig.folder().join("git").join(REPOSITORY),
            requests: AtomicU32::new(0),
        };
        let url = flux.serve_repository()?;

        let (storage, address) = (rig.folder().join("artifacts"), loopback()?);
        fs::create_dir(&storage)?;
        flux.serve(
            &programs,
            SOURCE,
            vec![
                flag("storage-path", &storage),
                format!("--storage-addr={address}"),
                format!("--storage-adv-addr={address}"),
            ],
        )?;
        flux.serve(&programs, KUSTOMIZE, arguments_of_example()?)?;
        rig.apply(&json!({
            "apiVersion": "source.toolkit.fluxcd.io/v1",
            "kind": "GitRepository",
            "metadata": {"name": REPOSITORY},
            "spec": {"url": url, "ref": {"branch": "main"}, "interval": "1h"},
        }))
        .await?;
        Ok(flux)
    }

    /// Starts helm-controller, and serves the HelmRepository `charts` with these versions of one chart, each with its
    /// one template.
    pub async fn start_helm(&self, chart: &str, versions: &[(&str, &str)]) -> Result<()> {
        let [source, packed] = ["chart", "charts"].map(|name| self.rig.folder().join(name));
        fs::create_dir_all(source.join("templates"))?;
        for (version, template) in versions {
            let about = json!({"apiVersion": "v2", "name": chart, "version": version, "appVersion": version});
            fs::write(source.join("Chart.yaml"), about.to_string())?;
            fs::write(source.join("templates/all.yaml"), template)?;
            cache::run(
                install::tool("helm")?
                    .arg("package")
                    .arg(&source)
                    .arg("-d")
                    .arg(&packed),
            )?;
        }
        cache::run(install::tool("helm")?.args(["repo", "index"]).arg(&packed))?;
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let mut files = axum::Router::new();
        for file in fs::read_dir(&packed)? {
            let (name, content) = file.and_then(|it| Ok((it.file_name(), fs::read(it.path())?)))?;
            files = files.route(
                &format!("/{}", name.display()),
                axum::routing::get(async || content),
            );
        }
        tokio::spawn(axum::serve(listener, files).into_future());
        self.serve(&controllers()?, HELM, Vec::new())?;
        let repository = json!({
            "apiVersion": "source.toolkit.fluxcd.io/v1",
            "kind": "HelmRepository",
            "metadata": {"name": "charts"},
            "spec": {"url": url, "interval": "1h"},
        });
        self.rig.apply(&repository).await.map(drop)
    }

    fn serve_repository(&self) -> Result<String> {
        fs::create_dir_all(&self.folder)?;
        self.git(&["init", "--initial-branch=main"])?;
        self.git(&["commit", "--allow-empty", "--message=Start"])?;
        let port = free_port()?;
        let mut server = Command::new(git_server()?);
        server.arg(flag("root", &self.rig.folder().join("git")));
        self.rig
            .site
            .serve("git", server.arg(format!("--port={port}")))?;
        Ok(format!("http://127.0.0.1:{port}/{REPOSITORY}/.git"))
    }

    fn serve(&self, programs: &Path, name: &str, arguments: Vec<String>) -> Result<()> {
        let mut command = Command::new(programs.join(name));
        command
            .env("KUBECONFIG", self.rig.kubeconfig_for("flux", MASTERS)?)
            .env("RUNTIME_NAMESPACE", self.rig.namespace("default"))
            .args([
                "--watch-all-namespaces=false",
                "--metrics-addr=0",
                "--health-addr=0",
            ]);
        self.rig.site.serve(name, command.args(arguments))
    }

    /// Runs git in the working tree, with none of the user's settings.
    pub fn git(&self, arguments: &[&str]) -> Result<String> {
        let mut git = Command::new("git");
        git.current_dir(&self.folder)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .args([
                "-c",
                "user.name=rig",
                "-c",
                "user.email=rig@example.invalid",
            ]);
        Ok(cache::run(git.args(arguments))?.trim().into())
    }

    /// Commits the working tree, and tells Flux as a webhook would.
    pub async fn commit(&self, message: &str) -> Result<()> {
        self.git(&["add", "--all"])?;
        self.git(&["commit", "--message", message])?;
        self.request("GitRepository", REPOSITORY).await.map(drop)
    }

    /// Waits until Flux has applied the last commit and found it healthy.
    pub async fn wait_ready(&self, kustomization: &str) -> Result<()> {
        let head = self.git(&["rev-parse", "HEAD"])?;
        self.wait_until("Flux to be ready", kustomization, |it| {
            is_true(it, "Ready") && text(it, "/status/lastAppliedRevision").ends_with(&head)
        })
        .await
    }

    /// Has Flux compare Git with the cluster now, as it does at each interval. Returns its request's token.
    pub async fn reconcile(&self, kustomization: &str) -> Result<String> {
        self.request("Kustomization", kustomization).await
    }

    /// Fails unless Flux is ready, and one more reconcile changes nothing.
    pub async fn ensure_no_drift(&self, kustomization: &str) -> Result<()> {
        self.wait_ready(kustomization).await?;
        let before = self.applies()?.len();
        let token = self.reconcile(kustomization).await?;
        self.wait_until("Flux to reconcile", kustomization, |it| {
            it["status"]["lastHandledReconcileAt"] == token && is_true(it, "Ready")
        })
        .await?;
        for outcomes in &self.applies()?[before..] {
            let mut each = outcomes.as_object().context("no outcomes")?.values();
            ensure!(
                each.all(|it| it == "unchanged"),
                "Flux found drift: {outcomes}"
            );
        }
        Ok(())
    }

    /// For each apply so far, what became of each object.
    pub fn applies(&self) -> Result<Vec<Value>> {
        let log = fs::read_to_string(self.rig.site.log(KUSTOMIZE))?;
        let lines = log
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let applies = lines.filter(|line| line["msg"] == "server-side apply completed");
        Ok(applies.map(|mut line| line["output"].take()).collect())
    }

    /// Waits until the Kustomization passes `probe`. A failure quotes its Ready condition.
    pub async fn wait_until(
        &self,
        what: &str,
        name: &str,
        probe: impl Fn(&Value) -> bool,
    ) -> Result<()> {
        let mut last = Value::Null;
        let passes = async || {
            last = self.rig.get("Kustomization", name).await?;
            Ok(probe(&last))
        };
        let outcome = self.rig.wait_until(what, LIMIT, passes).await;
        outcome.with_context(|| format!("Flux says {}", condition(&last, "Ready")))
    }

    async fn request(&self, kind: &str, name: &str) -> Result<String> {
        let token = format!("request-{}", self.requests.fetch_add(1, Ordering::Relaxed));
        let annotations = json!({"reconcile.fluxcd.io/requestedAt": token});
        let patch = json!({"metadata": {"annotations": annotations}});
        self.rig.patch(kind, name, patch).await?;
        Ok(token)
    }
}

fn loopback() -> Result<String> {
    Ok(format!("127.0.0.1:{}", free_port()?))
}

/// Those that examples/gitops/flux-system.yaml adds to the controller's Deployment.
fn arguments_of_example() -> Result<Vec<String>> {
    let example = install::read_yaml(&checkout().join("examples/gitops/flux-system.yaml"))?;
    let mut arguments = Vec::new();
    for patch in items(&example[0], "/patches") {
        ensure!(
            patch["target"]["name"] == KUSTOMIZE,
            "the rig cannot apply {patch}"
        );
        let operations: Vec<Value> = serde_saphyr::from_str(text(patch, "/patch"))?;
        arguments.extend(operations.iter().map(|it| text(it, "/value").to_owned()));
    }
    Ok(arguments)
}

/// The folder that holds the programs, and their CRDs.
fn controllers() -> Result<PathBuf> {
    let pins = cache::digest(include_bytes!("../../tools/flux/go.mod"));
    cache::installed(&format!("flux-{pins}"), |folder| {
        eprintln!("Compiling Flux takes about five minutes on two cores");
        let go = |arguments: &[&str]| {
            let mut go = install::go();
            go.current_dir(checkout().join("tests/tools/flux"));
            cache::run(go.args(arguments))
        };
        let mut crds = Vec::new();
        for name in [SOURCE, KUSTOMIZE, HELM] {
            let module = format!("github.com/fluxcd/{name}");
            let program = folder.join(name).display().to_string();
            go(&["build", "-ldflags", "-s -w", "-o", &program, &module])?;
            let source = go(&["list", "-m", "-f", "{{.Dir}}", &module])?;
            for file in fs::read_dir(Path::new(source.trim()).join("config/crd/bases"))? {
                crds.extend(install::read_yaml(&file?.path())?);
            }
        }
        Ok(fs::write(
            folder.join("crds.json"),
            serde_json::to_vec(&crds)?,
        )?)
    })
}

fn git_server() -> Result<PathBuf> {
    let source = cache::digest(include_bytes!("../../tools/git/main.go"));
    let folder = cache::installed(&format!("git-server-{source}"), |folder| {
        let mut build = install::go();
        build.args(["build", "-buildvcs=false", "-o"]);
        cache::run(build.arg(folder.join("git-server")).arg("./git")).map(drop)
    })?;
    Ok(folder.join("git-server"))
}
