//! `refit image import` and `build`. The manager does the work, except for the upload of a file.

use std::{
    fs,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, value_parser};
use indicatif::{ProgressBar, ProgressStyle};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, PostParams},
    runtime::wait::{await_condition, conditions::is_deleted},
};
use refit_controllers::runtime::{drivers, objects::Objects};
use refit_crds::{
    condition::{self, READY, STALLED},
    image::{Build, Download, ImagePhase, ImageSpec, Import, LocalProvider, NodeImage},
    proof::ProofMachine,
    provider::{EntryState, EntryStatus, InfrastructureProvider},
    source::Packages,
    version::Version,
};
use refit_planner::supply::release::in_name;
use refit_providers::{
    NewImage,
    image::{Location, Transfer},
};
use serde_json::Value;

use super::only_provider;
use crate::{Global, output, provider_test::option, select};

const POLL: Duration = Duration::from_millis(300);
const REMOVAL_TIME: Duration = Duration::from_secs(120);
const JOINING_TIME: Duration = Duration::from_secs(300);
const REMINDER: Duration = Duration::from_secs(30);

#[derive(Args)]
struct Common {
    /// The exact version in the image, such as v1.35.1
    #[arg(long, value_name = "VERSION")]
    kube_version: Version,
    /// The provider [default: the namespace's only one]
    #[arg(long, value_parser = select::name)]
    provider: Option<String>,
    /// The name of the NodeImage and of its template [default: kube-VERSION, with the flavor]
    #[arg(long, value_parser = select::name)]
    name: Option<String>,
    /// Only groups that ask for this flavor take it
    #[arg(long)]
    flavor: Option<String>,
    /// A driver option; a list or an object is written in JSON; may be repeated
    #[arg(long = "option", value_name = "KEY=VALUE", value_parser = option)]
    options: Vec<(String, Value)>,
    /// How long it may take [default: 7200]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..=86_400))]
    timeout: Option<u32>,
}

#[derive(Args)]
pub struct ImportArgs {
    /// An http or https URL, which the manager fetches, or a file, which this command uploads
    #[arg(value_name = "URL|FILE")]
    source: String,
    /// The SHA-256 of the whole file
    #[arg(long, value_name = "HEX", value_parser = checksum)]
    sha256: String,
    /// The PEM file of the authority that signed the URL's certificate
    #[arg(long, value_name = "PATH")]
    ca_file: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
pub struct BuildArgs {
    /// The name, path or id of the template to start from
    #[arg(long, value_name = "TEMPLATE")]
    base: String,
    /// Take packages from this copy of the minor's repositories [default: the provider's source, or the public ones]
    #[arg(long, value_name = "URL")]
    mirror: Option<String>,
    /// The clusters' imageRepository [default: kubeadm's]
    #[arg(long, value_name = "NAME")]
    image_repository: Option<String>,
    /// Import this archive of container images, and pull none; may be repeated
    #[arg(long = "image-archive", value_name = "SHA256=URL", value_parser = download)]
    image_archives: Vec<Download>,
    /// A shell command to run first; may be repeated
    #[arg(long = "run", value_name = "COMMAND")]
    commands: Vec<String>,
    /// Start the agent at boot, for clusters that do not run it as a DaemonSet
    #[arg(long)]
    agent_service: bool,
    /// The size of the boot disk [default: the base's]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    disk_gib: Option<u32>,
    #[command(flatten)]
    common: Common,
}

fn checksum(text: &str) -> Result<String> {
    let is_hex = text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    ensure!(is_hex, "a SHA-256 is 64 hexadecimal digits");
    Ok(text.to_lowercase())
}

fn download(text: &str) -> Result<Download> {
    let (sha256, url) = text.split_once('=').context("it must be SHA256=URL")?;
    Ok(Download {
        url: url.into(),
        sha256: checksum(sha256)?,
    })
}

impl Common {
    fn image(&self, provider: &InfrastructureProvider) -> NodeImage {
        let flavor = self
            .flavor
            .as_ref()
            .map(|it| format!("-{}", it.to_lowercase()))
            .unwrap_or_default();
        let usual = format!("kube-{}{flavor}", in_name(&self.kube_version));
        let spec = ImageSpec {
            provider_ref: LocalProvider {
                name: provider.name_any(),
            },
            kube_version: self.kube_version.clone(),
            flavor: self.flavor.clone(),
            template_name: None,
            import: None,
            build: None,
            keep: false,
            timeout_seconds: self.timeout,
        };
        NodeImage::new(self.name.as_ref().unwrap_or(&usual), spec)
    }
}

pub async fn import(global: &Global, objects: &Objects, args: ImportArgs) -> Result<()> {
    let file = (!args.source.contains("://")).then(|| PathBuf::from(&args.source));
    if let Some(path) = &file {
        let metadata = path
            .metadata()
            .with_context(|| path.display().to_string())?;
        ensure!(!metadata.is_dir(), "{} is a folder", path.display());
    }
    let read =
        |path: &PathBuf| fs::read_to_string(path).with_context(|| path.display().to_string());
    let provider = only_provider(objects, args.common.provider.as_deref()).await?;
    let mut image = args.common.image(&provider);
    image.spec.import = Some(Import {
        url: file.is_none().then_some(args.source),
        file: file
            .as_ref()
            .and_then(|path| Some(path.file_name()?.to_string_lossy().into())),
        sha256: args.sha256,
        ca_bundle: args.ca_file.as_ref().map(read).transpose()?,
        options: args.common.options.into_iter().collect(),
    });
    let order = Order::place(objects, image).await?;
    if let Some(path) = file {
        order.upload(objects, &provider, path).await?;
    }
    order.finish(global, objects).await
}

pub async fn build(global: &Global, objects: &Objects, args: BuildArgs) -> Result<()> {
    let provider = only_provider(objects, args.common.provider.as_deref()).await?;
    let mut image = args.common.image(&provider);
    let mirror = args.mirror.map(|mirror| Packages {
        mirror: Some(mirror),
        key: None,
    });
    image.spec.build = Some(Build {
        base: args.base,
        source: mirror.map(Into::into),
        image_repository: args.image_repository,
        image_archives: args.image_archives,
        commands: args.commands,
        agent_service: args.agent_service,
        machine: ProofMachine {
            disk_gib: args.disk_gib,
            options: args.common.options.into_iter().collect(),
            ..ProofMachine::default()
        },
    });
    let order = Order::place(objects, image).await?;
    order.finish(global, objects).await
}

/// A NodeImage that this command follows.
struct Order {
    api: Api<NodeImage>,
    name: String,
    bar: ProgressBar,
}

impl Order {
    /// The same command again follows the image that it has made, or tries a failed one afresh.
    async fn place(objects: &Objects, image: NodeImage) -> Result<Self> {
        let api = Api::<NodeImage>::namespaced(objects.client.clone(), &objects.namespace);
        let order = Self {
            api,
            name: image.name_any(),
            bar: ProgressBar::new_spinner(),
        };
        if let Some(earlier) = order.api.get_opt(&order.name).await? {
            use ImagePhase::*;
            let has_ended = matches!(earlier.phase(), Failed | Missing | Retired)
                || earlier.metadata.deletion_timestamp.is_some();
            if !has_ended {
                let name = &order.name;
                ensure!(
                    earlier.spec == image.spec,
                    "NodeImage {name} exists, and is another image; choose a --name"
                );
                return Ok(order);
            }
            order.remove(&earlier).await?;
        }
        order.api.create(&PostParams::default(), &image).await?;
        Ok(order)
    }

    async fn remove(&self, image: &NodeImage) -> Result<()> {
        let uid = image.uid().unwrap_or_default();
        self.api
            .delete_opt(&self.name, &DeleteParams::default())
            .await?;
        let gone = await_condition(self.api.clone(), &self.name, is_deleted(&uid));
        let gone = tokio::time::timeout(REMOVAL_TIME, gone).await;
        gone.with_context(|| format!("NodeImage {} is still being deleted", self.name))??;
        Ok(())
    }

    fn show(&self, read: u64, total: Option<u64>) {
        let layout = match total {
            Some(_) => "{wide_bar} {bytes}/{total_bytes} {eta} {msg}",
            None if read > 0 => "{spinner} {bytes} {msg}",
            None => "{spinner} {elapsed} {msg}",
        };
        self.bar
            .set_style(ProgressStyle::with_template(layout).expect("the layouts are constants"));
        self.bar.set_length(total.unwrap_or_default());
        self.bar.set_position(read);
        self.bar.tick();
    }

    /// Follows the image until it is in one of those phases.
    async fn reach(&self, phases: &[ImagePhase]) -> Result<NodeImage> {
        let asked = Instant::now();
        loop {
            let image = self.api.get(&self.name).await?;
            let status = image.status.clone().unwrap_or_default();
            let message = match condition::find(&status.conditions, READY) {
                Some(ready) => output::printable(&ready.message),
                None if asked.elapsed() > REMINDER => "still waiting for `refit manager`".into(),
                None => String::new(),
            };
            if phases.contains(&status.phase) {
                return Ok(image);
            }
            if condition::is_true(&status.conditions, STALLED) {
                bail!("NodeImage {}: {message}", self.name);
            }
            // A log has no bar.
            if self.bar.is_hidden() && self.bar.message() != message {
                eprintln!("{}: {message}", self.name);
            }
            self.bar.set_message(message);
            let attempt = status.attempt.unwrap_or_default();
            self.show(attempt.bytes_read, attempt.bytes_total);
            tokio::time::sleep(POLL).await;
        }
    }

    /// With the user's own right to read the provider's login.
    async fn upload(
        &self,
        objects: &Objects,
        provider: &InfrastructureProvider,
        path: PathBuf,
    ) -> Result<()> {
        let image = self
            .reach(&[ImagePhase::Importing, ImagePhase::Ready])
            .await?;
        if image.is_made() {
            return Ok(());
        }
        let wanted = NewImage::of(&image).context("the manager has given the NodeImage no id")?;
        let (transfer, location) = (Arc::new(Transfer::default()), Location::File(path));
        self.bar.set_message("uploading");
        let upload = async {
            let driver = drivers::connect(&objects.client, provider).await?;
            let outcome = transfer.run(&*driver, &wanted, &location).await;
            driver.close().await;
            anyhow::Ok(outcome?)
        };
        let progress = async {
            loop {
                tokio::time::sleep(POLL).await;
                let (read, total) = transfer.progress();
                self.show(read, total);
            }
        };
        let outcome = tokio::select! {
            outcome = upload => outcome,
            never = progress => never,
            _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("the upload was interrupted")),
        };
        if outcome.is_err() {
            // The manager removes what is left of the upload. The first error says more than one of this.
            self.remove(&image).await.ok();
        }
        outcome
    }

    async fn finish(self, global: &Global, objects: &Objects) -> Result<()> {
        let image = self.reach(&[ImagePhase::Ready]).await?;
        let (provider, version) = (&image.spec.provider_ref.name, &image.spec.kube_version);
        let template = image.template_name();
        let entry = tokio::time::timeout(JOINING_TIME, await_entry(objects, provider, &template));
        let entry = entry.await.with_context(|| {
            format!("template {template} is made, but the map lacks it; see `refit templates {provider}`")
        })??;
        self.bar.finish_and_clear();
        match (global.output, entry.loses_to) {
            (Some(format), _) => output::data(format, &image),
            (None, None) => output::line(format!(
                "Template {template} is ready, and joins the map of {provider} for {version}."
            )),
            (None, Some(winner)) => output::line(format!(
                "Template {template} is ready, but the map of {provider} chooses {} for {version}. \
                 To use it, name it for that version in the provider's spec.templates.",
                output::printable(&winner)
            )),
        }
    }
}

/// The map has a new template only after another listing of the platform. Until then a plan would pass it over.
async fn await_entry(objects: &Objects, provider: &str, template: &str) -> Result<EntryStatus> {
    loop {
        let status = only_provider(objects, Some(provider)).await?.status;
        let mut entries = status.unwrap_or_default().templates.into_iter();
        let entry = entries.find(|it| it.template == template && it.state != EntryState::Missing);
        if let Some(entry) = entry {
            return Ok(entry);
        }
        tokio::time::sleep(POLL).await;
    }
}
