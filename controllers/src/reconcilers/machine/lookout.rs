//! Keeps an eye on a settled VM without asking the API server, which a whole pass for each machine of a fleet would flood.

use std::sync::Arc;

use refit_planner::machine::SETTLED_INTERVAL;
use refit_providers::{Driver, Owner, Result, Vm};

/// Ends when the platform has something else to say of the VM, or fails to answer.
pub async fn until_changed(driver: Arc<dyn Driver>, owner: Owner, seen: Vm) {
    loop {
        // Up to a tenth early, so that machines that settled together drift apart.
        tokio::time::sleep(SETTLED_INTERVAL.mul_f32(1.0 - fastrand::f32() / 10.0)).await;
        if !is_unchanged(&*driver, &owner, &seen).await.unwrap_or(false) {
            return;
        }
    }
}

async fn is_unchanged(driver: &dyn Driver, owner: &Owner, seen: &Vm) -> Result<bool> {
    let is_same = driver.find(owner).await?.as_ref() == Some(seen);
    Ok(is_same && driver.new_placement(owner).await?.is_none())
}
