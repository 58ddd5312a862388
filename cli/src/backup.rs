//! `refit backup`: has the manager back up a cluster's etcd, and lists and fetches what the store has.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Error, Result, bail, ensure};
use clap::{Args, Subcommand};
use jiff::Timestamp;
use refit_controllers::{
    backup::{self, Store},
    observe::logbook,
    runtime::objects::Objects,
};
use refit_crds::{
    backup::Backup,
    capi::Cluster,
    names,
    provider::{InfrastructureProvider, ProviderRef},
};
use refit_planner::checklist::request_id;
use serde_json::json;

use crate::{Global, Outcome, control, output, select};

const POLL: Duration = Duration::from_millis(500);
/// The manager's own limit, and its wait for a turn.
const PATIENCE: Duration = Duration::from_mins(90);
const REMINDER: Duration = Duration::from_secs(30);

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct BackupArgs {
    /// The cluster to back up now
    #[arg(value_parser = select::name, required = true)]
    cluster: Option<String>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Show a cluster's backups
    List(Place),
    /// Download, decrypt and verify a backup, for `refit-agent restore-etcd`
    Fetch(FetchArgs),
}

#[derive(Args)]
struct Place {
    /// The cluster
    #[arg(value_parser = select::name)]
    cluster: String,
    /// The provider, as NAME or NAMESPACE/NAME, for a cluster that has no ClusterUpgrade any more
    #[arg(long, value_parser = select::provider_ref)]
    provider: Option<ProviderRef>,
    /// Where a store that is a folder is mounted here
    #[arg(long, value_name = "PATH")]
    folder: Option<PathBuf>,
}

#[derive(Args)]
struct FetchArgs {
    #[command(flatten)]
    place: Place,
    /// The backup [default: the latest]
    name: Option<String>,
    /// The file to write, which must not exist [default: NAME.db]
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
    /// The age identity to decrypt with [default: that in the store's Secret]
    #[arg(short, long, value_name = "PATH")]
    identity: Option<PathBuf>,
}

pub async fn run(global: &Global, args: BackupArgs) -> Result<Outcome> {
    let objects = global.connection.open().await?;
    match args.command {
        None => take(global, &objects, &args.cluster.unwrap_or_default()).await?,
        Some(Command::List(place)) => list(global, &objects, &place).await?,
        Some(Command::Fetch(args)) => fetch(global, &objects, args).await?,
    }
    Ok(Outcome::Fine)
}

/// The manager takes it, so that a tenant needs neither etcd's key nor the store's.
async fn take(global: &Global, objects: &Objects, cluster: &str) -> Result<()> {
    let upgrade = select::existing(objects, cluster).await?;
    let stored = objects.get::<Cluster>(cluster).await?;
    let is_paused = stored
        .with_context(|| format!("there is no Cluster {cluster}"))?
        .is_paused();
    ensure!(
        !is_paused,
        "Cluster {cluster} is paused, so Refit leaves it alone"
    );
    let token = Timestamp::now().to_string();
    let request = json!({"metadata": {"annotations": {names::BACKUP_ANNOTATION: token}}});
    control::write(objects, &upgrade, &request).await?;

    let (id, asked) = (request_id(&token), Instant::now());
    let mut is_reminded = false;
    while asked.elapsed() < PATIENCE {
        let book = logbook(objects, cluster).await?;
        if let Some(entry) = book.entries.iter().rfind(|entry| entry.occasion == id) {
            if let Some(cause) = &entry.cause {
                bail!("the backup has failed: {cause}");
            }
            let backup = book.backups.iter().find(|backup| backup.name == entry.name);
            let backup = backup.context("a later backup has already taken its place")?;
            return report(
                global,
                backup,
                format!(
                    "Stored and verified {}: revision {}.",
                    backup.name, backup.revision
                ),
            );
        }
        if asked.elapsed() > REMINDER && !std::mem::replace(&mut is_reminded, true) {
            eprintln!("Still waiting for `refit manager`. The request stands if you stop waiting.");
        }
        tokio::time::sleep(POLL).await;
    }
    bail!(
        "the manager has not answered. `refit history {}` will show the outcome",
        upgrade.cluster_arguments()
    )
}

fn report(global: &Global, backup: &Backup, text: String) -> Result<()> {
    match global.output {
        Some(format) => output::data(format, backup),
        None => output::line(text),
    }
}

/// With the user's own rights.
async fn open(objects: &Objects, place: &Place) -> Result<Store> {
    let reference = match &place.provider {
        Some(reference) => reference.clone(),
        None => {
            select::existing(objects, &place.cluster)
                .await?
                .spec
                .provider_ref
        }
    };
    let home = Objects::new(&objects.client, reference.namespace_or(&objects.namespace));
    let provider = home
        .get_own::<InfrastructureProvider>(&reference.name)
        .await?;
    let mut provider = provider
        .with_context(|| format!("there is no provider {}/{}", home.namespace, reference.name))?;
    if let Some((settings, folder)) = provider.spec.backups.as_mut().zip(place.folder.as_ref()) {
        settings.url = Store::url_of(&std::path::absolute(folder)?);
    }
    let store = Store::of(
        &objects.client,
        &provider,
        &objects.namespace,
        &place.cluster,
    )
    .await;
    store.map_err(Error::msg)
}

async fn list(global: &Global, objects: &Objects, place: &Place) -> Result<()> {
    let backups = match open(objects, place).await {
        Ok(store) => store.list().await.map_err(Error::msg)?,
        Err(error) if place.provider.is_some() || place.folder.is_some() => return Err(error),
        // A tenant may not read the store's login.
        Err(error) => {
            let cause = output::printable(&format!("{error:#}"));
            eprintln!(
                "warning: this is what the manager last saw, since the store cannot be opened: {cause}"
            );
            logbook(objects, &place.cluster).await?.backups
        }
    };
    if let Some(format) = global.output {
        return output::data(
            format,
            &json!({"cluster": place.cluster, "backups": backups}),
        );
    }
    if backups.is_empty() {
        return output::line(format!("There is no backup of {}.", place.cluster));
    }
    let rows = backups.iter().map(|backup| {
        [
            backup.name.clone(),
            backup.taken.0.to_string(),
            backup.kube_version.to_string(),
            backup.revision.to_string(),
            indicatif::HumanBytes(backup.bytes).to_string(),
        ]
    });
    output::table(["NAME", "TAKEN", "VERSION", "REVISION", "SIZE"], rows)
}

async fn fetch(global: &Global, objects: &Objects, args: FetchArgs) -> Result<()> {
    let mut store = open(objects, &args.place).await?;
    if let Some(path) = &args.identity {
        let identity = fs::read_to_string(path).with_context(|| path.display().to_string())?;
        store.keys = store.keys.with_identity(identity.into());
    }
    let (cluster, mut backups) = (&args.place.cluster, store.list().await.map_err(Error::msg)?);
    backups.retain(|backup| args.name.as_ref().is_none_or(|name| *name == backup.name));
    let backup = backups.pop().with_context(|| match &args.name {
        Some(name) => format!("the store has no backup {name} of {cluster}"),
        None => format!("the store has no backup of {cluster}"),
    })?;
    let path = args
        .file
        .unwrap_or_else(|| format!("{}.db", backup.name).into());
    ensure!(!path.exists(), "{} exists already", path.display());

    // Only its owner can read it, and it gets its name only once it is verified.
    let folder = path
        .parent()
        .filter(|it| *it != Path::new(""))
        .unwrap_or(Path::new("."));
    let draft =
        tempfile::NamedTempFile::new_in(folder).with_context(|| folder.display().to_string())?;
    let fetched = backup::fetch(store, backup.clone(), draft)
        .await
        .map_err(Error::msg);
    let draft = fetched.with_context(|| format!("backup {}", backup.name))?;
    draft.as_file().sync_all()?;
    draft
        .persist_noclobber(&path)
        .with_context(|| path.display().to_string())?;
    let text = format!(
        "Wrote {}: revision {}, from Kubernetes {}. It holds every Secret of the cluster.",
        path.display(),
        backup.revision,
        backup.kube_version
    );
    report(global, &backup, text)
}
