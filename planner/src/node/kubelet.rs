//! The kubelet's settings that change only on a drained node. The agent and the forecast go by these.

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
