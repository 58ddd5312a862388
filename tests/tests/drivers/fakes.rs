//! A driver with its fake platform, and the checks that hold for each such pair.

pub mod checks;

use std::{sync::Arc, time::Duration};

use refit_mocks::{
    fake::{Answer, Call, Fake, Fault, Service, Switches},
    platform::{Access, PlatformVm},
};
use refit_providers::{
    Bootstrap, Deletion, Driver, ErrorKind, Interface, Owner, Result, StaticAddress, Vm, VmRequest,
    VmState,
};
use serde_json::Value;

pub const TEMPLATE: &str = "k8s";
pub const JOIN_TOKEN: &str = "abcdef.0123456789abcdef";
/// Longer than a driver's first pause, so that it sees each task running.
pub const SLOW: Duration = Duration::from_millis(250);

pub struct Bench<S> {
    pub fake: Fake<S>,
    pub access: Access,
    pub driver: Arc<dyn Driver>,
}

pub fn connect(access: &Access) -> Result<Arc<dyn Driver>> {
    refit_providers::connect(
        &access.type_,
        &access.config,
        &access.credentials.clone().into_iter().collect(),
    )
}

pub fn request(machine: &str) -> VmRequest {
    let data = format!(
        "## template: jinja\n#cloud-config\r\ntoken: {JOIN_TOKEN}\nruncmd: ['a <b> & \"я\" ]]>']\n"
    );
    VmRequest::new(
        Owner::new("default", "prod", machine),
        TEMPLATE,
        Bootstrap::cloud_config(data),
    )
}

pub fn with_options(machine: &str, options: Value) -> VmRequest {
    VmRequest {
        options: options.as_object().unwrap().clone(),
        ..request(machine)
    }
}

/// An interface with an address in 10.0.0.0/16, which is each fake's first network.
pub fn fixed_interface(address: &str) -> Interface {
    let address = StaticAddress {
        address: address.parse().unwrap(),
        prefix: 16,
        gateway: "10.0.0.1".parse().ok(),
    };
    Interface {
        addresses: vec![address],
        ..Interface::default()
    }
}

pub fn addresses(vm: &Vm) -> Vec<&str> {
    vm.addresses
        .iter()
        .map(|entry| entry.address.as_str())
        .collect()
}

pub fn recorded(path: &str) -> String {
    std::fs::read_to_string(refit_tests::fixture(&format!("platforms/{path}"))).unwrap()
}

impl<S: Service> Bench<S> {
    /// A platform that has [`TEMPLATE`].
    pub async fn start() -> Self {
        let fake = Fake::<S>::start().await.unwrap();
        fake.state()
            .add_template(TEMPLATE, Some("v1.34.3"))
            .unwrap();
        let access = fake.state().access();
        Self {
            driver: connect(&access).unwrap(),
            fake,
            access,
        }
    }

    /// Replaces the driver with one whose `config` has these keys too.
    pub fn configure(&mut self, config: Value) {
        self.access
            .config
            .extend(config.as_object().unwrap().clone());
        self.driver = connect(&self.access).unwrap();
    }

    pub fn switches<T>(&self, with: impl FnOnce(&mut Switches) -> T) -> T {
        with(self.fake.state().switches())
    }

    /// Answers the next request for a path with this XML.
    pub fn serve(&self, path: &'static str, xml: impl Into<String>) {
        self.fake
            .inject(Call::Path(path), Fault::Reply(Answer::xml(200, xml)), 1);
    }

    pub fn vms(&self) -> Vec<PlatformVm> {
        self.fake.state().vms()
    }

    pub fn objects(&self) -> Vec<String> {
        self.fake.state().objects()
    }

    /// Calls `create` until the VM runs, as the controller does.
    pub async fn run(&self, request: &VmRequest) -> Vm {
        for _ in 0..500 {
            match self.driver.create(request).await.unwrap() {
                vm if vm.state == VmState::Running => return vm,
                vm => assert_eq!(vm.state, VmState::Creating),
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        panic!("{} never ran", request.owner.name);
    }

    pub async fn remove(&self, owner: &Owner) {
        for _ in 0..500 {
            if self.driver.delete(owner).await.unwrap() == Deletion::Gone {
                return;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        panic!("{} never went", owner.name);
    }

    /// Asserts that the request fails in this way, leaks nothing and leaves nothing new.
    pub async fn refuses(&self, request: &VmRequest, kind: ErrorKind, cause: &str) {
        let before = self.objects();
        let error = self.driver.create(request).await.unwrap_err();
        assert_eq!(error.kind, kind, "{error}");
        assert!(
            error.message.contains(cause),
            "{error:?} does not name {cause:?}"
        );
        let secrets = self
            .access
            .credentials
            .iter()
            .filter(|(key, _)| *key != "username");
        for secret in secrets.map(|(_, value)| value.as_str()).chain([JOIN_TOKEN]) {
            assert!(!error.message.contains(secret), "{error}");
        }
        assert_eq!(self.objects(), before, "after {error}");
    }
}

/// Makes a test of each of the [`checks`] for one platform.
macro_rules! common_tests {
    ($service:ty) => {
        $crate::fakes::common_tests!($service:
            a_vm_is_made_as_asked_found_and_removed_whole
            templates_state_their_version_in_metadata_alone
            static_addresses_reach_the_guest
            m1_a_create_whose_reply_is_lost_makes_one_vm
            m1_a_failed_look_up_is_never_read_as_absent
            a_create_dropped_at_any_request_resumes
            a_create_dropped_at_any_request_is_deleted_whole
            a_delete_dropped_at_any_request_resumes
            slow_tasks_are_waited_for_and_the_template_may_go_meanwhile
            a_failed_task_gives_its_cause_and_can_be_tried_again
            a_full_quota_is_named
            requests_that_cannot_be_honoured_are_refused
            a_reply_in_another_format_is_an_error
            calls_share_one_login_and_renew_it_once
            throttled_calls_are_repeated
            hostile_names_stay_data
            a_volume_that_another_attached_survives
            a_renamed_vm_is_still_ours
            a_strangers_vm_of_the_same_name_is_left_alone
            a_stopped_vm_is_reported_and_can_be_started
            capacity_shrinks_by_what_a_vm_takes
            data_disks_come_and_go_with_the_vm_wherever_its_create_is_dropped
            only_a_clusters_control_plane_is_kept_apart
        );
    };
    ($service:ty: $($check:ident)*) => {$(
        #[tokio::test]
        async fn $check() {
            $crate::fakes::checks::$check($crate::fakes::Bench::<$service>::start().await).await;
        }
    )*};
}
pub(crate) use common_tests;
