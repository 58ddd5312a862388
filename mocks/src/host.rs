//! A Linux host in memory, of the Debian or the RHEL family, on which the real agent runs.
//!
//! Its tools follow their manuals as far as they go. A program or an option that is not modelled fails, and is
//! listed by [`FakeHost::unknown_commands`]. Its clock runs only while someone sleeps, a thousand times too fast.

mod boot;
mod disk;
mod etcd;
mod files;
mod image;
mod kubeadm;
mod kubernetes;
mod packages;
mod process;
mod programs;
mod real;
mod serving;
mod shell;
mod systemd;
mod template;
mod tools;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use jiff::Timestamp;
use refit_agent::host::{Attributes, Output, SEARCH_PATH};
use tokio::sync::watch;

pub use files::Node;
pub use packages::Package;
pub use process::Process;
pub use programs::sha256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Debian,
    Rhel,
}

/// Ways in which a host misbehaves.
#[derive(Clone, Debug, Default)]
pub struct Faults {
    /// `containerd`, `kubelet` or `kube-apiserver`, and a text that stops it when its configuration has it.
    pub fatal_settings: Vec<(String, String)>,
    /// For how long from now another process holds the package manager's lock.
    pub package_lock: Duration,
    /// How long the host stays up after it is asked to reboot.
    pub shutdown_delay: Duration,
    /// The boot loader boots with the old arguments whatever its files say.
    pub stale_boot_loader: bool,
    /// Servers answer only through the proxy at this URL.
    pub only_proxy: Option<String>,
    /// The KiB that du finds at a path, where that is not a few.
    pub sizes: BTreeMap<String, u64>,
    /// Mount points and their free KiB. Any other path has plenty.
    pub free_space: BTreeMap<String, u64>,
    /// Images that no registry has.
    pub missing_images: Vec<String>,
    /// Whether something in the cluster approves kubelets' requests for serving certificates.
    pub approves_serving_certificates: bool,
}

#[derive(Clone)]
struct Machine {
    family: Family,
    files: files::Files,
    units: BTreeMap<String, systemd::Unit>,
    packages: packages::Database,
    pods: BTreeMap<String, kubernetes::Pod>,
    /// What each URL, or TLS `host:port`, answers.
    served: BTreeMap<String, String>,
    serving: serving::State,
    faults: Faults,
    clock: Timestamp,
    boots: u32,
    goes_down: Option<Timestamp>,
    locked: bool,
    last_pid: u32,
    /// Operations of agents that could change something.
    writes: usize,
    history: Vec<String>,
    unknown: BTreeSet<String>,
    /// The variables of the command that runs.
    environment: BTreeMap<String, String>,
    real_tools: Option<real::Tools>,
}

/// A handle to the host. Clones share it.
#[derive(Clone)]
pub struct FakeHost {
    machine: Arc<Mutex<Machine>>,
    boots: watch::Sender<u32>,
}

impl FakeHost {
    /// A worker: containerd and the kubelet run.
    pub fn new(family: Family) -> Self {
        Self::of(image::worker(family))
    }

    /// A worker that also runs kubeadm's four static pods.
    pub fn control_plane(family: Family) -> Self {
        let mut machine = image::worker(family);
        kubernetes::init_control_plane(&mut machine);
        Self::of(machine)
    }

    /// Another host in the same state.
    pub fn duplicate(&self) -> Self {
        Self::of(self.machine().clone())
    }

    fn of(machine: Machine) -> Self {
        Self {
            boots: watch::Sender::new(machine.boots),
            machine: Arc::new(Mutex::new(machine)),
        }
    }

    /// The `Host` for one run of an agent. It is terminated when the host reboots.
    pub fn process(&self) -> Process {
        Process::new(self.clone(), usize::MAX)
    }

    /// As [`Self::process`], but killed after so many writes, scripts and sleeps. A kill between two reads leaves
    /// the host as the next of these points does.
    pub fn process_killed_after(&self, operations: usize) -> Process {
        Process::new(self.clone(), operations)
    }

    /// Runs a script as an administrator would.
    pub fn sh(&self, script: &str) -> Output {
        self.with(|machine| shell::run(machine, script))
    }

    pub fn read(&self, path: &str) -> Option<String> {
        self.machine().files.text(path)
    }

    /// Creates the folders too.
    pub fn write(&self, path: &str, content: &str) {
        self.with(|machine| machine.files.put(path, content));
    }

    pub fn link(&self, path: &str, target: &str, uid: u32) {
        self.machine().files.link(path, target, uid);
    }

    pub fn attributes(&self, path: &str) -> Option<Attributes> {
        Some(self.machine().files.inspect(path).ok()??.attributes)
    }

    /// Everything on disk and under /proc, by path.
    pub fn tree(&self) -> BTreeMap<String, (Node, Attributes)> {
        self.machine().files.nodes.clone()
    }

    /// Makes a URL, or the TLS port `host:port`, answer with this.
    pub fn serve(&self, address: &str, content: &str) {
        self.machine().served.insert(address.into(), content.into());
    }

    /// Adds a package to the distribution, or to the repository at its `origin`.
    pub fn publish(&self, package: Package) {
        self.machine().packages.published.push(package);
    }

    pub fn set_faults(&self, change: impl FnOnce(&mut Faults)) {
        change(&mut self.machine().faults);
    }

    /// Lets time pass: timers fire, static pods are replaced, a shutdown ends.
    pub fn advance(&self, duration: Duration) {
        self.with(|machine| {
            machine.pass(duration);
            systemd::fire_timers(machine);
        });
    }

    /// Cuts the power and restores it.
    pub fn reset(&self) {
        self.with(boot::boot);
    }

    pub fn boot_id(&self) -> String {
        self.read(boot::BOOT_ID).unwrap_or_default().trim().into()
    }

    pub fn reboots(&self) -> u32 {
        self.machine().boots - 1
    }

    /// How often a service was started on request, or a static pod replaced. Boots do not count.
    pub fn starts(&self, name: &str) -> usize {
        self.machine()
            .history
            .iter()
            .filter(|line| line.strip_prefix("# started ") == Some(name))
            .count()
    }

    /// Whether a service, or a static pod, is up and able to work.
    pub fn is_healthy(&self, name: &str) -> bool {
        self.machine().is_healthy(name)
    }

    /// How many sandboxes that were started through the CRI are still there.
    pub fn sandboxes(&self) -> usize {
        self.machine().serving.sandboxes.len()
    }

    /// Stores a Secret through this host's API server, and gives the name of the key that it used.
    pub fn write_secret(&self, name: &str) -> String {
        let mut machine = self.machine();
        let key = serving::loaded_keys(&machine).remove(0);
        machine.serving.secrets.insert(name.into(), key.clone());
        key["name"].as_str().unwrap_or("identity").into()
    }

    /// Whether its API server has the key of every Secret that is stored.
    pub fn can_read_secrets(&self) -> bool {
        serving::can_read_secrets(&self.machine())
    }

    /// How many operations of agents could have changed something.
    pub fn writes(&self) -> usize {
        self.machine().writes
    }

    /// Every program run so far, with its arguments.
    pub fn history(&self) -> Vec<String> {
        self.machine().history.clone()
    }

    pub fn unknown_commands(&self) -> Vec<String> {
        self.machine().unknown.iter().cloned().collect()
    }

    fn machine(&self) -> MutexGuard<'_, Machine> {
        self.machine.lock().expect("no holder panics")
    }

    fn with<T>(&self, action: impl FnOnce(&mut Machine) -> T) -> T {
        let mut machine = self.machine();
        let result = action(&mut machine);
        if machine
            .goes_down
            .is_some_and(|moment| moment <= machine.clock)
        {
            boot::boot(&mut machine);
        }
        self.boots
            .send_if_modified(|boots| std::mem::replace(boots, machine.boots) != machine.boots);
        result
    }
}

impl Machine {
    fn pass(&mut self, duration: Duration) {
        self.clock += duration;
        self.faults.package_lock = self.faults.package_lock.saturating_sub(duration);
        systemd::restart_crashed(self);
        kubernetes::sync_pods(self);
    }

    fn is_healthy(&self, name: &str) -> bool {
        match self.pods.get(name) {
            Some(pod) => pod.is_ready(self.clock),
            None => self
                .units
                .get(&format!("{name}.service"))
                .is_some_and(systemd::Unit::works),
        }
    }

    /// Whether the command that runs gets through to a URL.
    fn reaches(&self, url: &str) -> bool {
        let scheme = url.split(':').next().unwrap_or_default();
        let needed = self.faults.only_proxy.as_ref();
        needed.is_none_or(|proxy| self.environment.get(&format!("{scheme}_proxy")) == Some(proxy))
    }

    /// Where the agent's search path leads for a program.
    fn locate(&self, program: &str) -> Option<String> {
        let mut paths = SEARCH_PATH
            .split(':')
            .map(|folder| format!("{folder}/{program}"));
        paths.find(|path| self.files.exists(path))
    }

    fn is_fatal(&self, program: &str, configuration: &str) -> bool {
        self.faults
            .fatal_settings
            .iter()
            .any(|(name, text)| name == program && configuration.contains(text))
    }

    fn not_modelled(&mut self, program: &str, arguments: &[&str]) -> Output {
        let command = format!("{program} {}", arguments.join(" "));
        self.unknown.insert(command.clone());
        fail(127, format!("the fake host does not know: {command}"))
    }
}

fn say(stdout: impl Into<String>) -> Output {
    Output {
        code: 0,
        stdout: stdout.into(),
        stderr: String::new(),
    }
}

fn fail(code: i32, stderr: impl Into<String>) -> Output {
    Output {
        code,
        stdout: String::new(),
        stderr: stderr.into() + "\n",
    }
}

fn verdict(holds: bool) -> Output {
    Output {
        code: (!holds).into(),
        ..Output::default()
    }
}

fn lines<T: std::fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| format!("{item}\n")).collect()
}
