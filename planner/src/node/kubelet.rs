//! The kubelet's settings that change only on a drained node. The agent and the forecast go by these.

use refit_crds::{node::Kubelet, wording::phrase};

/// The checkpoints of the CPU and memory managers depend on these. Each with the kubelet's default.
pub const CHECKPOINTED: [(&str, &str); 5] = [
    ("cpuManagerPolicy", "none"),
    ("cpuManagerPolicyOptions", ""),
    ("reservedSystemCPUs", ""),
    ("memoryManagerPolicy", "None"),
    ("reservedMemory", ""),
];

pub const TOPOLOGY_POLICY: &str = "topologyManagerPolicy";

/// These decide how much is left for pods. A restarted kubelet fails the running pods that no longer fit.
pub const ALLOCATABLE: [&str; 3] = ["systemReserved", "kubeReserved", "evictionHard"];

pub fn needs_drain(setting: &str) -> bool {
    setting == TOPOLOGY_POLICY
        || ALLOCATABLE.contains(&setting)
        || CHECKPOINTED.iter().any(|(name, _)| *name == setting)
}

/// The static policies that lack their reservation, each with the settings that would give it.
pub fn unreserved(kubelet: &Kubelet) -> Vec<(&'static str, &'static str)> {
    let is_static = |policy: &Option<String>| {
        policy
            .as_ref()
            .is_some_and(|it| it.eq_ignore_ascii_case("static"))
    };
    let mut reservations = kubelet.system_reserved.iter().chain(&kubelet.kube_reserved);
    let has_cpus =
        kubelet.reserved_system_cpus.is_some() || reservations.any(|it| it.cpu.is_some());
    let mut lacking = Vec::new();
    if is_static(&kubelet.cpu_manager_policy) && !has_cpus {
        lacking.push((
            "kubelet.cpuManagerPolicy",
            phrase("reservedSystemCPUs, or a cpu in systemReserved or kubeReserved"),
        ));
    }
    if is_static(&kubelet.memory_manager_policy) && kubelet.reserved_memory.is_empty() {
        lacking.push(("kubelet.memoryManagerPolicy", "reservedMemory"));
    }
    lacking
}
