//! The management cluster that scenarios share, each in a namespace. Starting one takes more processor time than most
//! scenarios do, and a scenario spends half of its time waiting.

use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Result;
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};

use super::{Management, Options, site::Site};

/// This many scenarios on the shared rig keep two cores busy.
const SIDE_BY_SIDE: u32 = 4;

pub type Turn = SemaphorePermit<'static>;

/// Waits for room on the shared rig. A rig of its own waits until no other scenario runs.
pub async fn turn(options: Options) -> Result<Turn> {
    static ROOM: Semaphore = Semaphore::const_new(SIDE_BY_SIDE as usize);
    Ok(ROOM
        .acquire_many(if options.shared { 1 } else { SIDE_BY_SIDE })
        .await?)
}

/// A namespace that no other scenario has had. The first call starts the cluster.
pub async fn namespace() -> Result<Management> {
    static CLUSTER: OnceCell<Management> = OnceCell::const_new();
    static SERIAL: AtomicU32 = AtomicU32::new(1);
    let start = async || {
        super::start_management(
            Site::lasting()?,
            Options {
                topology: true,
                ..Options::default()
            },
        )
        .await
    };
    let cluster = CLUSTER.get_or_try_init(start).await?;
    cluster.site.ensure_running()?;
    cluster
        .namespace_apart(&format!(
            "scenario-{}",
            SERIAL.fetch_add(1, Ordering::Relaxed)
        ))
        .await
}
