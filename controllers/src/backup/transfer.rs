//! Moves a snapshot into a store and out of it, a part at a time.

use std::{
    io::{self, Read, Write},
    sync::{Arc, Mutex},
};

use aws_lc_rs::digest::{Context, SHA256};
use bytes::{Bytes, BytesMut};
use futures::TryStreamExt;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::{backup::Backup, version::Version};
use refit_planner::{
    checklist::retention,
    cluster::{BackupRequest, FRESH},
};
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::{etcd::Etcd, store::Store};

/// S3 takes at most 10,000 parts, and none but the last may be under 5 MiB.
const PART: usize = 8 << 20;

pub struct Order {
    pub request: BackupRequest,
    pub kube_version: Version,
}

/// The backup, and all that the store then has of the cluster.
pub async fn take(
    etcd: &Etcd,
    store: &Store,
    order: &Order,
) -> Result<(Backup, Vec<Backup>), String> {
    store.keys.check()?;
    let is_own = |name: &str| name.ends_with(&etcd.authority);
    let mut all = store.list().await?;
    // A manager may have been killed between storing it and saying so.
    let is_it = |it: &&Backup| {
        let is_fresh = Timestamp::now().duration_since(it.stored.0) <= FRESH;
        (&it.occasion, it.attempt) == (&order.request.occasion, order.request.attempt)
            && is_fresh
            && is_own(&it.name)
    };
    let backup = match all.iter().find(is_it) {
        Some(stored) => stored.clone(),
        None => {
            untidy(store.sweep(is_own).await);
            let outcome = store_new(etcd, store, order).await;
            untidy(store.sweep(is_own).await);
            all.push(outcome.clone()?);
            outcome?
        }
    };
    let own: Vec<_> = all.iter().filter(|it| is_own(&it.name)).cloned().collect();
    for old in retention::outdated(&own, &backup, store.keep) {
        let removal = store.remove(&old.name).await;
        all.retain(|it| it.name != old.name || removal.is_err());
        untidy(removal);
    }
    Ok((backup, all))
}

/// A store that lets nothing be deleted still keeps backups.
fn untidy(outcome: Result<(), String>) {
    if let Err(cause) = outcome {
        tracing::warn!(cause, "cannot remove an old or broken backup");
    }
}

async fn store_new(etcd: &Etcd, store: &Store, order: &Order) -> Result<Backup, String> {
    let taken = Timestamp::now();
    let name = format!(
        "{}-{:04x}-{}",
        taken.strftime("%Y%m%dT%H%M%SZ"),
        fastrand::u16(..),
        etcd.authority
    );
    let mut snapshot = etcd.snapshot().await?;
    let mut upload = store.begin(&name).await?;
    let spool = Spool::default();
    let mut sealed = store.keys.seal(spool.clone())?;
    let (mut plain, mut sent) = (Tally::default(), Tally::default());
    while let Some(blob) = snapshot.next().await? {
        plain.add(&blob);
        sealed.write_all(&blob).map_err(|error| error.to_string())?;
        while let Some(part) = spool.full_part() {
            sent.add(&part);
            upload.send(part).await?;
        }
    }
    sealed.finish().map_err(|error| error.to_string())?;
    for part in [spool.full_part(), spool.rest()].into_iter().flatten() {
        sent.add(&part);
        upload.send(part).await?;
    }
    upload.complete().await?;

    let (mut stored, mut read) = (store.read(&name).await?, Tally::default());
    while let Some(bytes) = stored.try_next().await.map_err(|error| error.to_string())? {
        read.add(&bytes);
    }
    if read.finish() != sent.finish() {
        return Err("the store gave back something else than it was sent".into());
    }
    let (bytes, sha256) = plain.finish();
    let backup = Backup {
        name,
        taken: Time(taken),
        stored: Time(Timestamp::now()),
        kube_version: order.kube_version.clone(),
        revision: snapshot.revision,
        bytes,
        sha256,
        occasion: order.request.occasion.clone(),
        attempt: order.request.attempt,
    };
    store.describe(&backup).await.map(|()| backup)
}

/// Decrypts the backup into `output`. What has been written is of no use unless this succeeds.
pub async fn fetch<W: Write + Send + 'static>(
    store: Store,
    backup: Backup,
    mut output: W,
) -> Result<W, String> {
    let stored = SyncIoBridge::new(StreamReader::new(store.read(&backup.name).await?));
    let copy = move || {
        let mut snapshot = store.keys.open(stored)?;
        let (mut buffer, mut plain) = (vec![0; 1 << 16], Tally::default());
        loop {
            let read = snapshot.read(&mut buffer);
            let bytes = &buffer
                [..read.map_err(|error| format!("it cannot be read to its end: {error}"))?];
            if bytes.is_empty() {
                break;
            }
            plain.add(bytes);
            output
                .write_all(bytes)
                .map_err(|error| format!("it cannot be written: {error}"))?;
        }
        match plain.finish() == (backup.bytes, backup.sha256) {
            true => Ok(output),
            false => Err("it does not match the digest that was recorded with it".to_owned()),
        }
    };
    tokio::task::spawn_blocking(copy)
        .await
        .map_err(|error| error.to_string())?
}

/// A length and a SHA-256.
struct Tally(u64, Context);

impl Default for Tally {
    fn default() -> Self {
        Self(0, Context::new(&SHA256))
    }
}

impl Tally {
    fn add(&mut self, bytes: &[u8]) {
        self.0 += bytes.len() as u64;
        self.1.update(bytes);
    }

    fn finish(self) -> (u64, String) {
        let digest = self.1.finish();
        (
            self.0,
            digest
                .as_ref()
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect(),
        )
    }
}

/// Where the encrypted bytes wait until they make a part.
#[derive(Clone, Default)]
struct Spool(Arc<Mutex<BytesMut>>);

impl Spool {
    /// Some servers want all but the last to have one size.
    fn full_part(&self) -> Option<Bytes> {
        let mut waiting = self.0.lock().expect("no holder panics");
        (waiting.len() >= PART).then(|| waiting.split_to(PART).freeze())
    }

    fn rest(&self) -> Option<Bytes> {
        let mut waiting = self.0.lock().expect("no holder panics");
        Some(waiting.split().freeze()).filter(|rest| !rest.is_empty())
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut waiting = self.0.lock().expect("no holder panics");
        // This takes back the room of the part that was sent. Of new buffers, the allocator would keep one for each thread.
        let missing = PART.saturating_sub(waiting.len());
        waiting.reserve(missing);
        waiting.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
