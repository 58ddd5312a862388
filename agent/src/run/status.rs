//! The newest known state of the NodeConfig, and writing its status.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use kube::{
    Api,
    api::{Patch, PatchParams},
    core::DeserializeGuard,
    runtime::watcher::Event,
};
use refit_crds::node::{NodeConfig, NodeConfigStatus};
use serde_json::{Value, json};
use tokio::time::timeout;
use tracing::warn;

const REQUEST_LIMIT: Duration = Duration::from_secs(20);
const ATTEMPTS: usize = 5;

pub struct Tracked {
    api: Api<NodeConfig>,
    name: String,
    object: Option<NodeConfig>,
    /// Whether the list that the watch is making has shown the object.
    listed: bool,
}

/// Without the field that the controller writes.
fn own_status(object: &NodeConfig) -> NodeConfigStatus {
    NodeConfigStatus {
        waiting: None,
        ..object.status.clone().unwrap_or_default()
    }
}

impl Tracked {
    pub fn new(api: Api<NodeConfig>, name: &str) -> Self {
        Self {
            api,
            name: name.into(),
            object: None,
            listed: false,
        }
    }

    pub fn object(&self) -> Option<&NodeConfig> {
        self.object.as_ref()
    }

    pub fn status(&self) -> NodeConfigStatus {
        self.object.as_ref().map(own_status).unwrap_or_default()
    }

    pub async fn observe(&mut self, event: Event<DeserializeGuard<NodeConfig>>) {
        match event {
            Event::Init => self.listed = false,
            Event::InitDone if self.listed => {}
            Event::InitDone | Event::Delete(_) => self.object = None,
            Event::Apply(DeserializeGuard(seen)) | Event::InitApply(DeserializeGuard(seen)) => {
                self.listed = true;
                match seen {
                    Ok(seen) => self.accept(seen).await,
                    Err(invalid) => {
                        warn!(
                            "the NodeConfig cannot be read; is this agent older than the controller? {}",
                            invalid.error
                        );
                        self.object = None;
                    }
                }
            }
        }
    }

    /// The watch may lag behind the reply to a write. Going back in time could revive a grant that was withdrawn.
    async fn accept(&mut self, seen: NodeConfig) {
        match self
            .object
            .as_ref()
            .filter(|known| known.metadata.uid == seen.metadata.uid)
        {
            Some(known) if seen.metadata.generation < known.metadata.generation => {}
            Some(known) if own_status(known) != own_status(&seen) => {
                if let Err(error) = self.refresh().await {
                    warn!("cannot read the NodeConfig: {error:#}");
                    self.object = Some(NodeConfig {
                        status: Some(self.status()),
                        ..seen
                    });
                }
            }
            _ => self.object = Some(seen),
        }
    }

    async fn refresh(&mut self) -> Result<()> {
        self.object = timeout(REQUEST_LIMIT, self.api.get_opt(&self.name)).await??;
        Ok(())
    }

    /// Writes the status that a pass over `basis` led to, unless it is there already.
    ///
    /// Each write names the version it replaces, so one that was given up on cannot land after a later one.
    pub async fn write(
        &mut self,
        basis: &NodeConfig,
        mut status: NodeConfigStatus,
        now: Timestamp,
    ) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let current = self
                .object
                .as_ref()
                .filter(|current| current.metadata.uid == basis.metadata.uid);
            let current = current.context("the NodeConfig was deleted")?;
            let old = own_status(current);
            // A slot or a grant raises the generation too, and alone is no reason to write.
            status.summarize(&old.conditions, old.observed_generation, now);
            if status == old {
                return Ok(());
            }
            status.summarize(&old.conditions, basis.metadata.generation, now);
            let mut fields = json!(status);
            for name in [
                "certificatesExpire",
                "request",
                "errors",
                "leftBehind",
                "rebootRequired",
                "upgrade",
            ] {
                fields[name] = fields.get(name).cloned().unwrap_or(Value::Null);
            }
            // A merge patch would keep the resources that no key is for any longer.
            for resource in old.encryption.iter().flat_map(|it| it.fingerprints.keys()) {
                let keys = &mut fields["encryption"]["fingerprints"];
                keys[resource] = keys[resource].clone();
            }
            let patch = Patch::Merge(
                json!({"metadata": {"resourceVersion": current.metadata.resource_version}, "status": fields}),
            );
            let params = PatchParams {
                field_manager: Some("refit-agent".into()),
                ..PatchParams::default()
            };
            match timeout(
                REQUEST_LIMIT,
                self.api.patch_status(&self.name, &params, &patch),
            )
            .await?
            {
                Err(kube::Error::Api(refusal)) if refusal.code == 409 => self.refresh().await?,
                written => {
                    self.object = Some(written?);
                    return Ok(());
                }
            }
        }
        bail!("the NodeConfig keeps changing")
    }
}
