//! One run of an agent on the fake host.

use std::{
    io,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use async_trait::async_trait;
use jiff::Timestamp;
use refit_agent::host::{Attributes, Entry, Host, Output, STATE_FOLDER, proxy};
use tokio::sync::watch;

use super::{FakeHost, Machine, boot, shell, systemd, tools};

/// Once it is killed, or its host has rebooted, its operations never return and `terminated` does.
pub struct Process {
    host: FakeHost,
    boot: u32,
    allowed: usize,
    operations: AtomicUsize,
    killed: watch::Sender<bool>,
}

impl Process {
    pub(super) fn new(host: FakeHost, allowed: usize) -> Self {
        let boot = host.machine().boots;
        Self {
            host,
            boot,
            allowed,
            operations: AtomicUsize::new(0),
            killed: watch::Sender::new(false),
        }
    }

    pub fn kill(&self) {
        self.killed.send_replace(true);
    }

    pub fn was_killed(&self) -> bool {
        *self.killed.borrow()
    }

    /// What `work` gives, unless the process ends first.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.terminated() => None,
            result = work => Some(result),
        }
    }

    async fn step<T>(&self, action: impl FnOnce(&mut Machine) -> T) -> T {
        if self.was_killed() || *self.host.boots.borrow() != self.boot {
            std::future::pending::<()>().await;
        }
        self.host.with(action)
    }

    fn count(&self) {
        if self.operations.fetch_add(1, Ordering::Relaxed) >= self.allowed {
            self.kill();
        }
    }

    async fn change<T>(&self, action: impl FnOnce(&mut Machine) -> T) -> T {
        self.count();
        self.step(|machine| {
            machine.writes += 1;
            action(machine)
        })
        .await
    }
}

fn with_proxy(machine: &mut Machine) -> &mut Machine {
    let files = &machine.files;
    machine.environment =
        proxy::variables(|path| files.text(path), |folder| files.list(folder), []);
    machine
}

struct Lock(FakeHost);

impl Drop for Lock {
    fn drop(&mut self) {
        self.0.machine().locked = false;
    }
}

#[async_trait]
impl Host for Process {
    async fn inspect(&self, path: &str) -> io::Result<Option<Entry>> {
        self.step(|machine| machine.files.inspect(path)).await
    }

    async fn read(&self, path: &str) -> io::Result<Option<Vec<u8>>> {
        self.step(|machine| machine.files.read(path)).await
    }

    async fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        Ok(self.step(|machine| machine.files.list(folder)).await)
    }

    async fn write(&self, path: &str, content: &[u8], attributes: Attributes) -> io::Result<()> {
        self.change(|machine| machine.files.write(path, content, attributes))
            .await
    }

    async fn make_folder(&self, path: &str, attributes: Attributes) -> io::Result<()> {
        self.change(|machine| machine.files.make_folder(path, attributes))
            .await
    }

    async fn remove(&self, path: &str) -> io::Result<()> {
        self.change(|machine| machine.files.remove(path)).await
    }

    async fn set_kernel_value(&self, path: &str, value: &str) -> io::Result<()> {
        self.change(|machine| boot::set_kernel_value(machine, path, value))
            .await
    }

    async fn query(&self, command: &[&str]) -> io::Result<Output> {
        Ok(self
            .step(|machine| tools::run(with_proxy(machine), command, ""))
            .await)
    }

    async fn execute(&self, script: &str) -> io::Result<Output> {
        Ok(self
            .change(|machine| shell::run(with_proxy(machine), script))
            .await)
    }

    async fn lock(&self) -> io::Result<Box<dyn Send + Sync>> {
        let take = |machine: &mut Machine| {
            // A timer that waited for the lock is first in the queue.
            systemd::fire_timers(machine);
            machine
                .files
                .make_folder(STATE_FOLDER, Attributes::PRIVATE_FOLDER)?;
            io::Result::Ok(!std::mem::replace(&mut machine.locked, true))
        };
        while !self.step(take).await? {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(Box::new(Lock(self.host.clone())))
    }

    fn now(&self) -> Timestamp {
        self.host.machine().clock
    }

    async fn sleep(&self, duration: Duration) {
        self.count();
        self.step(|_| ()).await;
        self.host.advance(duration);
        // Short waits take no real time, so that a test can walk hundreds of kill points.
        match duration.as_secs() {
            0..5 => tokio::task::yield_now().await,
            _ => tokio::time::sleep(duration / 1000).await,
        }
    }

    async fn terminated(&self) {
        let (mut boots, mut killed) = (self.host.boots.subscribe(), self.killed.subscribe());
        tokio::select! {
            _ = boots.wait_for(|boots| *boots != self.boot) => {}
            _ = killed.wait_for(|killed| *killed) => {}
        }
    }
}
