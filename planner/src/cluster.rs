//! What is there? One cluster as the planner sees it, and the readers that build it from objects.

pub mod class;
mod fence;
mod group;
mod hooks;
mod input;
mod machine;
mod machine_keys;
mod machine_state;
mod need;
mod observed;
pub mod pin;
pub mod read;
mod reported;
mod snapshot;
mod standing;
pub mod topology;
mod workload;

pub use fence::Fence;
pub use group::{Floor, Group, GroupKind, Layout, MachineSet, Rollout, SKEW_CHECK, is_our_gate};
pub use hooks::Hooks;
pub(crate) use input::Input;
pub use machine::{CHECKED, Hold, Machine};
pub use machine_keys::MachineKeys;
pub use machine_state::MachineState;
pub(crate) use need::ImageNeed;
pub use observed::Observed;
pub use reported::Reported;
pub use snapshot::{Connection, Kubeadm, Snapshot, Source, Stray};
pub use standing::Standing;
pub use workload::{Component, GateObject, KUBERNETES_COMPONENTS, Node, Workload};
