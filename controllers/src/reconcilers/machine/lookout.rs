//! Keeps an eye on a VM without asking the API server, which a whole pass for each machine of a fleet would flood.

use std::{sync::Arc, time::Duration};

use refit_providers::{Driver, ErrorKind, Owner, Result, Vm};

/// Ends when a look-up no longer fails in that way.
pub async fn until_answered(
    driver: Arc<dyn Driver>,
    owner: Owner,
    fault: ErrorKind,
    delays: impl Iterator<Item = Duration>,
) {
    for delay in delays {
        tokio::time::sleep(delay).await;
        let answer = driver.find(&owner).await;
        if answer.err().map(|error| error.kind) != Some(fault) {
            return;
        }
    }
}

/// Ends when the platform has something else to say of the VM, or fails to answer.
pub async fn until_changed(driver: Arc<dyn Driver>, owner: Owner, seen: Vm, interval: Duration) {
    loop {
        // Up to a tenth early, so that machines that settled together drift apart.
        tokio::time::sleep(interval.mul_f32(1.0 - fastrand::f32() / 10.0)).await;
        if !is_unchanged(&*driver, &owner, &seen).await.unwrap_or(false) {
            return;
        }
    }
}

async fn is_unchanged(driver: &dyn Driver, owner: &Owner, seen: &Vm) -> Result<bool> {
    let is_same = driver.find(owner).await?.as_ref() == Some(seen);
    Ok(is_same && driver.new_placement(owner).await?.is_none())
}

#[cfg(test)]
mod tests {
    use std::{collections::VecDeque, sync::Mutex};

    use refit_providers::{Deletion, Error, Template, VmRequest, VmState, async_trait};

    use super::*;

    /// Gives these answers to look-ups, in order.
    struct Scripted(Mutex<VecDeque<Result<Option<Vm>>>>);

    #[async_trait]
    impl Driver for Scripted {
        async fn find(&self, _: &Owner) -> Result<Option<Vm>> {
            let next = self.0.lock().unwrap().pop_front();
            next.expect("the lookout should have ended")
        }

        async fn templates(&self) -> Result<Vec<Template>> {
            unreachable!("a lookout only looks")
        }

        async fn create(&self, _: &VmRequest) -> Result<Vm> {
            unreachable!("a lookout only looks")
        }

        async fn delete(&self, _: &Owner) -> Result<Deletion> {
            unreachable!("a lookout only looks")
        }
    }

    fn vm(state: VmState) -> Vm {
        Vm {
            marker: "m".into(),
            provider_id: "x://1".into(),
            state,
            addresses: Vec::new(),
            fault: None,
        }
    }

    fn failure(kind: ErrorKind) -> Result<Option<Vm>> {
        Err(Error::new(kind, "it failed"))
    }

    fn owner() -> Owner {
        Owner::new("blue", "prod", "a")
    }

    #[tokio::test]
    async fn a_settled_machine_is_woken_by_the_first_answer_that_differs() {
        let running = || Ok(Some(vm(VmState::Running)));
        let stopped = Ok(Some(vm(VmState::Stopped)));
        for news in [stopped, Ok(None), failure(ErrorKind::Unavailable)] {
            let driver = Arc::new(Scripted(Mutex::new([running(), running(), news].into())));
            until_changed(
                driver.clone(),
                owner(),
                vm(VmState::Running),
                Duration::ZERO,
            )
            .await;
            assert!(driver.0.lock().unwrap().is_empty());
        }
    }

    #[tokio::test]
    async fn an_outage_wakes_a_machine_only_when_it_ends_or_changes() {
        let down = || failure(ErrorKind::Unavailable);
        for news in [Ok(None), failure(ErrorKind::LoginFailed)] {
            let driver = Arc::new(Scripted(Mutex::new([down(), down(), news].into())));
            let at_once = std::iter::repeat(Duration::ZERO);
            until_answered(driver.clone(), owner(), ErrorKind::Unavailable, at_once).await;
            assert!(driver.0.lock().unwrap().is_empty());
        }
    }
}
