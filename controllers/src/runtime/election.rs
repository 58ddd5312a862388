//! Leader election on a Lease. A rival's record is timed on this process's own clock, so clocks need not agree.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{
    api::{
        coordination::v1::{Lease, LeaseSpec},
        core::v1::Pod,
    },
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Api, Client, api::PostParams};
use refit_crds::names;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{Error, Result, runtime::objects::Objects};

/// A standby takes a Lease that has not changed for this long.
const LEASE_SECONDS: i32 = 15;
/// A leader that has not renewed for this long stops, well before a standby may start.
const RENEW_LIMIT: Duration = Duration::from_secs(10);
const PACE: Duration = Duration::from_secs(2);
const REQUEST_LIMIT: Duration = Duration::from_secs(3);

pub struct Election {
    objects: Objects,
    lease: String,
    identity: String,
    /// Our own pod. It carries a label while we lead, by which the Service finds the one process that listens.
    pod: Option<String>,
    /// The Lease's last version, and when it was first seen.
    seen: Option<(Option<String>, Instant)>,
    renewed: Instant,
}

impl Election {
    pub fn new(client: &Client, namespace: &str, lease: &str, pod: Option<String>) -> Self {
        Self {
            objects: Objects::new(client, namespace),
            lease: lease.into(),
            identity: format!(
                "{}_{:016x}",
                pod.as_deref().unwrap_or("refit"),
                fastrand::u64(..)
            ),
            pod,
            seen: None,
            renewed: Instant::now(),
        }
    }

    pub(crate) async fn win(&mut self) {
        tracing::info!(lease = self.lease, "waiting to lead");
        // An earlier container of this pod may have led.
        let mut unlabelled = false;
        loop {
            let attempt = async {
                unlabelled = unlabelled || self.label_pod(false).await.map(|()| true)?;
                Ok::<_, Error>(self.claim().await? && self.label_pod(true).await.map(|()| true)?)
            };
            match timeout(RENEW_LIMIT, attempt).await {
                Ok(Ok(true)) => return tracing::info!(identity = self.identity, "leading"),
                Ok(Err(error)) if !error.is_conflict() => {
                    tracing::warn!(%error, "cannot take part in the election")
                }
                _ => {}
            }
            sleep(PACE).await;
        }
    }

    /// Renews the Lease, and returns when the lead is lost.
    pub(crate) async fn keep(&mut self) -> Error {
        loop {
            let deadline = self.renewed + RENEW_LIMIT;
            let attempt = async {
                sleep(PACE).await;
                timeout(REQUEST_LIMIT, self.claim()).await
            };
            let cause = match timeout_at(deadline, attempt).await {
                Err(_) => "could not be renewed in time",
                Ok(Ok(Ok(false))) => "has another holder",
                Ok(Ok(Err(error))) => {
                    tracing::warn!(%error, "cannot renew the Lease");
                    continue;
                }
                Ok(_) => continue,
            };
            return Error::stalled("LeadLost", format!("the Lease {} {cause}", self.lease));
        }
    }

    /// Lets a standby start at once. If this fails, it starts when the Lease runs out.
    pub(crate) async fn resign(&self) {
        let release = async {
            let mut lease = self.api().get(&self.lease).await?;
            if lease
                .spec
                .get_or_insert_default()
                .holder_identity
                .take_if(|it| *it == self.identity)
                .is_some()
            {
                self.api()
                    .replace(&self.lease, &PostParams::default(), &lease)
                    .await?;
            }
            self.label_pod(false).await
        };
        if !matches!(timeout(REQUEST_LIMIT, release).await, Ok(Ok(()))) {
            tracing::warn!("cannot release the Lease");
        }
    }

    fn api(&self) -> Api<Lease> {
        Api::namespaced(self.objects.client.clone(), &self.objects.namespace)
    }

    async fn label_pod(&self, leads: bool) -> Result<()> {
        let Some(pod) = &self.pod else { return Ok(()) };
        let labels = json!({names::LEADER_LABEL: leads.then_some("true")});
        self.objects
            .merge::<Pod>(pod, json!({"metadata": {"labels": labels}}))
            .await
            .map(drop)
    }

    /// Whether the Lease is ours after this. A write carries the version that was read, so only one of two succeeds.
    async fn claim(&mut self) -> Result<bool> {
        let asked = Instant::now();
        let mut lease = self.api().get_opt(&self.lease).await?.unwrap_or_default();
        let (version, spec) = (
            lease.metadata.resource_version.clone(),
            lease.spec.take().unwrap_or_default(),
        );
        self.seen.take_if(|(seen, _)| *seen != version);
        let unchanged_for = self
            .seen
            .get_or_insert((version.clone(), Instant::now()))
            .1
            .elapsed();
        let term = Duration::from_secs(
            spec.lease_duration_seconds
                .unwrap_or(LEASE_SECONDS)
                .unsigned_abs()
                .into(),
        );
        let holder = spec.holder_identity.as_deref().unwrap_or_default();
        let is_ours = holder == self.identity;
        if !is_ours && !holder.is_empty() && unchanged_for < term {
            return Ok(false);
        }
        let now = Some(MicroTime(Timestamp::now()));
        lease.metadata.name = Some(self.lease.clone());
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(LEASE_SECONDS),
            acquire_time: if is_ours {
                spec.acquire_time
            } else {
                now.clone()
            },
            lease_transitions: Some(
                spec.lease_transitions
                    .map_or(0, |count| count + i32::from(!is_ours)),
            ),
            renew_time: now,
            ..LeaseSpec::default()
        });
        match version {
            Some(_) => {
                self.api()
                    .replace(&self.lease, &PostParams::default(), &lease)
                    .await?
            }
            None => self.api().create(&PostParams::default(), &lease).await?,
        };
        self.renewed = asked;
        Ok(true)
    }
}
