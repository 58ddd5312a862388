//! Sits between the suite and a driver: it bounds each call, and reads errors before they are redacted.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{
    Ability, Capacity, Content, Deletion, Driver, Error, ErrorKind, NewImage, Owner, Result, Scope,
    Template, Vm, VmRequest,
};

/// A shorter secret may be a plain word of an error.
const SHORTEST_SECRET: usize = 10;

#[derive(Default)]
pub struct Log {
    /// Each text to look for, and what it gives away.
    needles: Vec<(String, &'static str)>,
    pub texts_read: usize,
    pub leaks: BTreeSet<String>,
}

#[derive(Clone, Default)]
pub struct SharedLog(Arc<Mutex<Log>>);

impl SharedLog {
    pub fn lock(&self) -> MutexGuard<'_, Log> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn look_for(&self, secret: &str, what: &'static str) {
        if secret.len() < SHORTEST_SECRET {
            return;
        }
        // Inside a longer text, base64 gives one of three spellings, by where the secret starts.
        let encoded = (0..3).map(|skip| {
            let bytes = &secret.as_bytes()[skip..];
            BASE64_STANDARD.encode(&bytes[..bytes.len() / 3 * 3])
        });
        self.lock().needles.extend(
            encoded
                .chain([secret.to_owned()])
                .map(|needle| (needle, what)),
        );
    }

    fn read(&self, call: &str, text: &str) {
        let Log {
            needles,
            texts_read,
            leaks,
        } = &mut *self.lock();
        *texts_read += 1;
        let found = needles.iter().filter(|(needle, _)| text.contains(needle));
        leaks.extend(found.map(|(_, what)| format!("an error of {call} holds {what}")));
    }
}

pub struct Watched {
    pub driver: Box<dyn Driver>,
    pub log: SharedLog,
    pub patience: Duration,
}

impl Watched {
    async fn watch<T>(&self, call: &str, answer: impl Future<Output = Result<T>>) -> Result<T> {
        let Ok(answer) = tokio::time::timeout(self.patience, answer).await else {
            let message = format!("{call} gave no answer within {} s", self.patience.as_secs());
            return Err(Error::new(ErrorKind::TaskFailed, message));
        };
        answer.map_err(|Error { kind, message }| {
            self.log.read(call, &message);
            Error::new(kind, format!("{call} failed with {kind}: {message}"))
        })
    }

    fn read_fault(&self, call: &str, vm: &Vm) {
        if let Some(fault) = &vm.fault {
            self.log.read(call, fault);
        }
    }
}

#[async_trait]
impl Driver for Watched {
    async fn templates(&self) -> Result<Vec<Template>> {
        self.watch("templates", self.driver.templates()).await
    }

    async fn find(&self, owner: &Owner) -> Result<Option<Vm>> {
        Ok(self
            .watch("find", self.driver.find(owner))
            .await?
            .inspect(|vm| self.read_fault("find", vm)))
    }

    async fn create(&self, request: &VmRequest) -> Result<Vm> {
        self.watch("create", self.driver.create(request))
            .await
            .inspect(|vm| self.read_fault("create", vm))
    }

    async fn delete(&self, owner: &Owner) -> Result<Deletion> {
        self.watch("delete", self.driver.delete(owner)).await
    }

    async fn capacity(&self) -> Result<Capacity> {
        self.watch("capacity", self.driver.capacity()).await
    }

    async fn abilities(&self) -> Result<Vec<Ability>> {
        self.watch("abilities", self.driver.abilities()).await
    }

    async fn import(&self, image: &NewImage, content: Content) -> Result<()> {
        self.watch("import", self.driver.import(image, content))
            .await
    }

    async fn capture(&self, image: &NewImage) -> Result<()> {
        self.watch("capture", self.driver.capture(image)).await
    }

    async fn delete_image(&self, owner: &Owner, scope: Scope) -> Result<Deletion> {
        self.watch("delete-image", self.driver.delete_image(owner, scope))
            .await
    }

    async fn close(&self) {
        let _ = tokio::time::timeout(self.patience, self.driver.close()).await;
    }
}
