//! Clones in progress.
//!
//! A clone has no marker until it is done, and its task names only the template. So a running clone
//! task may be any owner's, unless this driver started it. What is remembered here only shortens
//! waits: a new process suspects every task.

use std::{collections::HashMap, sync::Arc};

use tokio::sync::Mutex;

use super::{client::Client, clone_spec::CloneSpec, collector, task, xml::Ref};
use crate::{Error, ErrorKind, Owner, Result, retry};

const METHOD: &str = "CloneVM_Task";

/// Keyed by owner marker.
#[derive(Default)]
struct Ledger {
    started: HashMap<String, Ref>,
    /// The unexplained tasks that ran when an owner first asked. Later ones cannot be that owner's,
    /// so a vCenter that is always cloning holds up no one for ever.
    suspects: HashMap<String, Vec<Ref>>,
}

pub struct Clones {
    client: Arc<Client>,
    /// Held while a task is started or tasks are listed, so that none is seen before it is recorded.
    ledger: Arc<Mutex<Ledger>>,
}

impl Clones {
    pub fn new(client: Arc<Client>) -> Self {
        Self {
            client,
            ledger: Arc::default(),
        }
    }

    pub async fn start(&self, owner: &Owner, spec: CloneSpec) -> Result<()> {
        let mut ledger = self.ledger.clone().lock_owned().await;
        let (client, marker) = (self.client.clone(), owner.marker.clone());
        // Spawned, so that a dropped call cannot leave a request on its way that nobody knows of.
        let submission = tokio::spawn(async move {
            ledger
                .started
                .insert(marker, task::start(&client, &spec.call).await?);
            Ok(())
        });
        submission
            .await
            .map_err(|error| Error::new(ErrorKind::Unavailable, error.to_string()))?
    }

    /// Waits for the clone that this driver started for the owner, if any, and gives the new VM.
    pub async fn finish(&self, owner: &Owner) -> Result<Option<Ref>> {
        let Some(task) = self.ledger.lock().await.started.get(&owner.marker).cloned() else {
            return Ok(None);
        };
        let outcome = task::wait(&self.client, METHOD, &task).await?;
        self.ledger.lock().await.started.remove(&owner.marker);
        outcome
    }

    /// Waits until no earlier clone can still make a VM for the owner.
    pub async fn wait_for_earlier(&self, owner: &Owner, source: Option<&Ref>) -> Result<()> {
        let settled = || async { Ok((!self.may_be_running(owner, source).await?).then_some(())) };
        retry::poll(
            "clone tasks that were already running",
            task::PATIENCE,
            settled,
        )
        .await
    }

    /// Whether a clone, of `source` if that is known, may still make a VM for the owner.
    pub async fn may_be_running(&self, owner: &Owner, source: Option<&Ref>) -> Result<bool> {
        let mut ledger = self.ledger.lock().await;
        if let Some(task) = ledger.started.get(&owner.marker) {
            if task::outcome(&self.client, METHOD, task).await?.is_none() {
                return Ok(true);
            }
            ledger.started.remove(&owner.marker);
        }
        let mut running = self.running().await?;
        let earlier = ledger.suspects.remove(&owner.marker);
        running.retain(|(task, _)| {
            !ledger.started.values().any(|known| known == task)
                && earlier
                    .as_ref()
                    .is_none_or(|earlier| earlier.contains(task))
        });
        let possible = running
            .iter()
            .any(|(_, entity)| source.is_none() || entity.as_ref() == source);
        if possible {
            ledger.suspects.insert(
                owner.marker.clone(),
                running.into_iter().map(|(task, _)| task).collect(),
            );
        }
        Ok(possible)
    }

    /// Every queued or running clone task that the login can see, with its template.
    async fn running(&self) -> Result<Vec<(Ref, Option<Ref>)>> {
        let manager = self.client.service("taskManager").await?;
        let wanted: &[(&str, &[&str])] = &[
            ("TaskManager", &["maxCollector"]),
            ("Task", &["info.descriptionId", "info.state", "info.entity"]),
        ];
        let tasks = collector::walk(
            &self.client,
            &manager,
            &[("TaskManager", "recentTask")],
            wanted,
        )
        .await?;
        let running = tasks.into_iter().filter(|task| {
            let info = &task.properties;
            info.value_at("info.descriptionId")
                .is_some_and(|id| id.starts_with("VirtualMachine.clone"))
                && matches!(info.value_at("info.state"), Some("queued" | "running"))
        });
        Ok(running
            .map(|task| (task.id, task.properties.ref_at("info.entity")))
            .collect())
    }
}
