//! Following one NodeConfig. `refit_crds::node` describes the protocol.

mod reboot;
mod status;
mod upgrade;

use std::{pin::pin, sync::Mutex, time::Duration};

use anyhow::{Context, Result};
use futures::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{
    Api, Client,
    core::DeserializeGuard,
    runtime::{WatchStreamExt, watcher},
};
use refit_crds::node::{
    Config, NodeConfig, NodeConfigSpec, NodeConfigStatus, NodePhase, Request, SettingError,
};
use refit_planner::node::seal::{NodeKey, Unopened};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{Instrument, info, info_span, warn};

use crate::{
    engine::{self, Order, Outcome, Report},
    host::{Attributes, Host, STATE_FOLDER},
    journal,
    sections::{kubeapi, kubecerts},
};
use reboot::RebootWatch;
use status::Tracked;
use upgrade::Upgrades;

/// A pass that is over sooner reports only its result.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// How often a settled host is checked for drift.
    pub drift_interval: Duration,
    /// How soon a wait or a failure is looked at again. After failures in a row it doubles, up to the interval.
    pub retry: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            drift_interval: Duration::from_secs(60),
            retry: Duration::from_secs(10),
        }
    }
}

/// Keeps `host` as the NodeConfig named `node` says, until the host tells the agent to end.
///
/// It spawns no task and keeps nothing global. Dropping the future is as safe as killing the process.
pub async fn run(client: Client, node: &str, host: &dyn Host, options: Options) -> Result<()> {
    tokio::select! {
        biased;
        () = host.terminated() => Ok(()),
        result = Box::pin(follow(client, node, host, options).instrument(info_span!("agent", node))) => result,
    }
}

async fn follow(client: Client, node: &str, host: &dyn Host, options: Options) -> Result<()> {
    let (key, boot_id) = (node_key(host).await?, journal::boot_id(host).await?);
    crate::upgrade::recover(host)
        .await
        .unwrap_or_else(|problem| warn!("{problem}"));
    let api: Api<DeserializeGuard<NodeConfig>> = Api::all(client.clone());
    let only_ours = watcher::Config::default().fields(&format!("metadata.name={node}"));
    let mut events = pin!(watcher(api, only_ours).default_backoff());
    let tracked = Tracked::new(Api::all(client), node);
    let upgrades = Upgrades::new(options.drift_interval);
    let mut agent = Agent {
        host,
        options,
        key,
        boot_id,
        tracked,
        upgrades,
        reboots: RebootWatch::default(),
        handled: None,
        failures: 0,
    };
    let mut due = Instant::now() + options.drift_interval;
    loop {
        let is_timer = tokio::select! {
            event = events.next() => {
                match event.context("the watch ended")? {
                    Ok(event) => agent.tracked.observe(event).await,
                    // The kubelet's certificate is renewed on disk, and a client reads it only when it starts.
                    Err(watcher::Error::InitialListFailed(kube::Error::Api(refusal)) | watcher::Error::WatchStartFailed(kube::Error::Api(refusal))) if refusal.code == 401 => {
                        anyhow::bail!("the API server does not accept the agent's credentials");
                    }
                    Err(error) => warn!("cannot watch the NodeConfig: {error}"),
                }
                false
            }
            () = sleep_until(due) => true,
        };
        // A status write returns the newest object, whose spec may have moved on again.
        let mut is_due = is_timer;
        while is_due || agent.has_news() {
            due = Instant::now() + agent.reconcile().await;
            is_due = false;
        }
    }
}

/// The key for which the controller seals secret values. It is made at the first start.
async fn node_key(host: &dyn Host) -> Result<NodeKey> {
    let path = format!("{STATE_FOLDER}/node.key");
    let _lock = host.lock().await.context(STATE_FOLDER)?;
    if let Some(seed) = host
        .read(&path)
        .await
        .context(path.clone())?
        .and_then(|bytes| bytes.try_into().ok())
    {
        return Ok(NodeKey::new(&seed));
    }
    let mut seed = [0; 32];
    aws_lc_rs::rand::fill(&mut seed)
        .ok()
        .context("cannot get random bytes")?;
    host.write(&path, &seed, Attributes::PRIVATE_FILE)
        .await
        .context(path)?;
    Ok(NodeKey::new(&seed))
}

/// What a pass depends on, and the status that it left. While these stay the same there is nothing new to do.
type Handled = (Option<String>, NodeConfigSpec, NodeConfigStatus);

struct Agent<'a> {
    host: &'a dyn Host,
    options: Options,
    key: NodeKey,
    boot_id: String,
    tracked: Tracked,
    upgrades: Upgrades,
    reboots: RebootWatch,
    handled: Option<Handled>,
    failures: u32,
}

impl Agent<'_> {
    fn view(&self) -> Option<Handled> {
        let object = self.tracked.object()?;
        Some((
            object.metadata.uid.clone(),
            object.spec.clone(),
            self.tracked.status(),
        ))
    }

    fn has_news(&self) -> bool {
        self.view()
            .is_some_and(|view| self.handled.as_ref() != Some(&view))
    }

    /// Returns how soon to do it again.
    async fn reconcile(&mut self) -> Duration {
        let Some(object) = self.tracked.object().cloned() else {
            return self.options.drift_interval;
        };
        let mut status = self.tracked.status();
        (status.public_key, status.boot_id) = (self.key.public().into(), self.boot_id.clone());
        let (mut pause, mut may_reboot) = (self.options.drift_interval, false);
        match self.key.open(&object.spec) {
            _ if object.spec.revision.is_empty() => {}
            Err(Unopened::ForAnotherKey) => {}
            Err(Unopened::Damaged(message)) => {
                let outcome = Outcome::Failed(vec![SettingError {
                    message,
                    ..SettingError::default()
                }]);
                self.describe(&mut status, &object, outcome);
            }
            Ok(config) => {
                let Report {
                    outcome,
                    warnings,
                    certificates_renewed,
                    left_behind,
                } = self.pass(&object, &config, &status).await;
                if status.observed_revision != object.spec.revision {
                    warnings.iter().for_each(|warning| warn!("{warning}"));
                }
                let renewed = certificates_renewed
                    .and_then(|time| jiff::Timestamp::from_second(time.as_second()).ok());
                status.certificates_renewed = renewed.map(Time).or(status.certificates_renewed);
                status.left_behind = left_behind.unwrap_or(status.left_behind);
                may_reboot = outcome == Outcome::RebootDue;
                pause = self.pause_after(&outcome);
                let request = status.request.clone();
                self.describe(&mut status, &object, outcome);
                self.upgrades
                    .describe(&mut status, object.spec.upgrade.as_ref(), request);
            }
        }
        self.reboots.describe(self.host, &mut status).await;
        self.describe_control_plane(&mut status).await;
        let request = status.request.clone();
        let is_new_request = request != self.tracked.status().request;
        let written = self.tracked.write(&object, status, self.host.now()).await;
        // A grant for this request may be there already, so a new request is looked at once more.
        let is_granted = request
            .zip(self.tracked.object())
            .is_some_and(|(request, object)| object.granted(&request));
        self.handled = Some((object.metadata.uid, object.spec, self.tracked.status()));
        match written {
            Err(error) => {
                warn!("cannot write the status: {error:#}");
                self.options.retry
            }
            Ok(()) if may_reboot && is_granted => {
                info!("reboot");
                let ordered = engine::reboot(self.host)
                    .await
                    .inspect_err(|error| warn!("{error:#}"));
                if ordered.is_ok() {
                    pause
                } else {
                    self.options.retry
                }
            }
            Ok(()) if is_new_request && is_granted => Duration::ZERO,
            Ok(()) => pause,
        }
    }

    /// What cannot be read just now stays as it was last reported.
    async fn describe_control_plane(&self, status: &mut NodeConfigStatus) {
        if let Ok(expiry) = kubecerts::expiry(self.host).await {
            status.certificates_expire = expiry.map(Time);
        }
        if let Ok(Some(keys)) = kubeapi::encryption::server_keys(self.host).await {
            status.encryption = Some(keys);
        }
    }

    fn pause_after(&mut self, outcome: &Outcome) -> Duration {
        self.failures = if matches!(outcome, Outcome::Failed(_)) {
            self.failures.saturating_add(1)
        } else {
            0
        };
        let Options {
            drift_interval,
            retry,
        } = self.options;
        match outcome {
            Outcome::Waiting(_) => retry,
            Outcome::Failed(_) => retry
                .saturating_mul(1 << (self.failures - 1).min(16))
                .min(drift_interval.max(retry)),
            _ => drift_interval,
        }
    }

    async fn pass(
        &mut self,
        object: &NodeConfig,
        config: &Config,
        status: &NodeConfigStatus,
    ) -> Report {
        let (host, revision) = (self.host, &object.spec.revision);
        // After a reboot the request is kept for the controller, but its grant is spent.
        let request = status
            .request
            .as_ref()
            .filter(|request| request.boot_id == self.boot_id);
        let granted = request
            .filter(|request| object.granted(request))
            .map(|request| request.kind);
        let order = Order {
            config,
            revision,
            granted,
            retries: false,
        };
        let activity = Mutex::new(String::new());
        let progress = |text: &str| {
            info!("{text}");
            activity
                .lock()
                .into_iter()
                .for_each(|mut activity| *activity = text.into());
        };
        // Checks for drift, and retries, show only their result.
        let is_news = status.observed_revision != *revision
            || (granted.is_some() && status.phase == NodePhase::NeedsDisruption);
        let report_progress = async {
            loop {
                sleep(PROGRESS_INTERVAL).await;
                let message = activity
                    .lock()
                    .map(|activity| activity.clone())
                    .unwrap_or_default();
                if is_news && !message.is_empty() {
                    let (phase, observed_revision) = (NodePhase::Applying, revision.clone());
                    let status = NodeConfigStatus {
                        phase,
                        observed_revision,
                        message,
                        errors: Vec::new(),
                        ..status.clone()
                    };
                    // The API server may be the very thing that is restarting.
                    self.tracked.write(object, status, host.now()).await.ok();
                }
            }
        };
        tokio::select! {
            report = self.upgrades.converge(host, &order, object.spec.upgrade.as_ref(), &progress) => report,
            never = report_progress => never,
        }
    }

    fn describe(&self, status: &mut NodeConfigStatus, object: &NodeConfig, outcome: Outcome) {
        let revision = &object.spec.revision;
        let errors_before = std::mem::take(&mut status.errors);
        status.observed_revision = revision.clone();
        (status.phase, status.message) = match outcome {
            Outcome::Applied => {
                (status.applied_revision, status.request) = (revision.clone(), None);
                (NodePhase::Applied, String::new())
            }
            Outcome::Failed(errors) => {
                for error in errors.iter().filter(|error| !errors_before.contains(error)) {
                    warn!(
                        section = error.section,
                        key = error.key,
                        "{}",
                        error.message
                    );
                }
                (status.errors, status.request) = (errors, None);
                (NodePhase::Failed, String::new())
            }
            Outcome::Needs(kind, reason) => {
                let message = format!("waiting for its turn: {reason}");
                let needed = Request {
                    revision: revision.clone(),
                    kind,
                    boot_id: self.boot_id.clone(),
                    reason,
                };
                status.request = status
                    .request
                    .take()
                    .filter(|request| request.covers(&needed))
                    .or(Some(needed));
                (NodePhase::NeedsDisruption, message)
            }
            Outcome::RebootDue | Outcome::Rebooting => {
                (NodePhase::Rebooting, "the host is going down".into())
            }
            Outcome::Waiting(cause) => (NodePhase::Applying, cause),
        };
    }
}
