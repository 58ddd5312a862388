//! What to do next about a RefitMachine's VM.

use std::time::Duration;

use refit_crds::{
    condition::{Health, State},
    provider::ProviderSpec,
    vm::{Vm, VmState},
};

/// A settled VM is looked at this often, to notice changes made on the platform.
pub const SETTLED_INTERVAL: Duration = Duration::from_secs(60);

/// Whether to call the driver's `create`, after a look-up that succeeded. `provider_id` is recorded
/// once the VM has run; from then on Refit neither recreates nor restarts it.
pub fn should_create(provider_id: Option<&str>, vm: Option<&Vm>) -> bool {
    provider_id.is_none()
        && vm.is_none_or(|vm| matches!(vm.state, VmState::Creating | VmState::Stopped))
}

/// How a message names what a machine runs on. A VM has the machine's name; a bare host has its own in the pool.
pub fn title(provider: &ProviderSpec, name: &str) -> String {
    match provider.is_hosts() {
        true => format!("the host of {name}"),
        false => format!("VM {name}"),
    }
}

/// `title` is from [`title`].
pub fn health(provider_id: Option<&str>, title: &str, vm: Option<&Vm>) -> Health {
    let replace = "Delete the Machine to have it replaced";
    let Some(vm) = vm else {
        return Health::new(
            State::Stalled,
            "VMNotFound",
            format!("{title} is gone from the platform. {replace}"),
        );
    };
    let (state, reason, message) = match (vm.state, provider_id) {
        (VmState::Running, Some(recorded)) if recorded != vm.provider_id => (
            State::Stalled,
            "VMReplaced",
            format!("is {}, not {recorded}. {replace}", vm.provider_id),
        ),
        (VmState::Running, _) => (State::Ready, "Running", "is running".into()),
        (VmState::Creating, _) | (VmState::Stopped, None) => {
            (State::Reconciling, "Creating", "is starting".into())
        }
        (VmState::Stopped, Some(_)) => (State::Stalled, "VMStopped", "is not running".into()),
        (VmState::Deleting, _) => (
            State::Reconciling,
            "VMDeleting",
            "is being deleted on the platform".into(),
        ),
        (VmState::Failed, _) => (
            State::Stalled,
            "VMFailed",
            format!(
                "failed: {}. {replace}",
                vm.fault.as_deref().unwrap_or("no reason given")
            ),
        ),
    };
    Health::new(state, reason, format!("{title} {message}"))
}

/// How soon to look again at something that has been under way for `age`.
pub fn poll_interval(age: Duration) -> Duration {
    (age / 30).clamp(Duration::from_millis(500), SETTLED_INTERVAL)
}

/// Whether a Node's name is the host name, alone or with a domain.
pub fn is_node_of(node: &str, hostname: &str) -> bool {
    node.split('.').next() == Some(hostname)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn vm(state: VmState) -> Vm {
        Vm {
            marker: "m".into(),
            provider_id: "x://1".into(),
            state,
            addresses: vec![],
            fault: Some("No valid host".into()),
        }
    }

    #[test]
    fn a_vm_that_has_run_is_never_created_or_started_again() {
        assert!(should_create(None, None));
        assert!(should_create(None, Some(&vm(VmState::Stopped))));
        assert!(!should_create(Some("x://1"), None));
        assert!(!should_create(Some("x://1"), Some(&vm(VmState::Stopped))));
        assert_eq!(health(Some("x://1"), "a", None).reason, "VMNotFound");
        assert_eq!(
            health(Some("x://2"), "a", Some(&vm(VmState::Running))).reason,
            "VMReplaced"
        );
    }

    #[test]
    fn a_failed_vm_shows_its_fault_and_is_not_retried() {
        assert!(!should_create(None, Some(&vm(VmState::Failed))));
        assert!(
            health(None, "a", Some(&vm(VmState::Failed)))
                .message
                .contains("No valid host")
        );
    }

    #[test]
    fn a_bare_host_is_not_called_a_vm() {
        let running_on = |platform: &str| {
            let provider = serde_json::from_value(serde_json::json!({"type": platform})).unwrap();
            health(None, &title(&provider, "a"), Some(&vm(VmState::Running))).message
        };
        assert_eq!(running_on("hosts"), "the host of a is running");
        assert_eq!(running_on("vsphere"), "VM a is running");
    }

    #[test]
    fn a_node_is_matched_by_its_whole_first_label() {
        assert!(is_node_of("a-1.novalocal", "a-1"));
        assert!(!is_node_of("a-10", "a-1"));
    }
}
