//! The vSphere driver against VMware's simulator.

mod faults;
mod lifecycle;
mod making;
mod placement;
mod production;
mod sessions;
mod templates;

use std::{fmt::Debug, sync::Arc};

use refit_mocks::platform::Platform;
use refit_providers::{Bootstrap, Driver, ErrorKind, Owner, Result, VmRequest, connect};
use refit_tests::vcsim::{SimulatedVm, Vcsim};
use serde_json::{Value, json};

const TEMPLATE: &str = "debian-12";
const JOIN_TOKEN: &str = "abcdef.0123456789abcdef";

/// A simulator that has [`TEMPLATE`], and a driver for it.
async fn start() -> (Vcsim, Arc<dyn Driver>) {
    let vcsim = Vcsim::start().await.unwrap();
    vcsim.add_template(TEMPLATE, Some("v1.35.1")).await.unwrap();
    let driver = driver_with(&vcsim, json!({}));
    (vcsim, driver)
}

/// A new driver, which remembers nothing, with further `config` keys.
fn driver_with(vcsim: &Vcsim, config: Value) -> Arc<dyn Driver> {
    let mut access = vcsim.access();
    access.config.extend(config.as_object().unwrap().clone());
    connect(
        &access.type_,
        &access.config,
        &access.credentials.into_iter().collect(),
    )
    .unwrap()
}

fn request(machine: &str) -> VmRequest {
    let data = format!(
        "## template: jinja\n#cloud-config\nruncmd: ['kubeadm join --token {JOIN_TOKEN} <&> é']\n"
    );
    VmRequest::new(
        Owner::new("default", "prod", machine),
        TEMPLATE,
        Bootstrap::cloud_config(data),
    )
}

fn request_with(machine: &str, options: Value) -> VmRequest {
    VmRequest {
        options: options.as_object().unwrap().clone(),
        ..request(machine)
    }
}

/// Creates the VM, and shows it from the simulator's side.
async fn created(vcsim: &Vcsim, driver: &Arc<dyn Driver>, request: &VmRequest) -> SimulatedVm {
    driver.create(request).await.unwrap();
    vcsim
        .simulated_vms()
        .await
        .unwrap()
        .into_iter()
        .find(|vm| vm.name == request.owner.name)
        .unwrap()
}

async fn vm_count(vcsim: &Vcsim) -> usize {
    vcsim.vms().await.unwrap().len()
}

async fn clone_count(vcsim: &Vcsim) -> usize {
    vcsim.calls("CloneVM_Task").await.unwrap().count
}

/// For what the simulator accepts and does not keep.
async fn assert_clone_asked_for(vcsim: &Vcsim, fragments: &[&str]) {
    let body = vcsim.calls("CloneVM_Task").await.unwrap().last_body;
    for fragment in fragments {
        assert!(body.contains(fragment), "{fragment} is not in {body}");
    }
}

#[track_caller]
fn assert_fails<T: Debug>(outcome: Result<T>, kind: ErrorKind, cause: &str) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind, kind, "{error}");
    assert!(
        error.message.contains(cause),
        "{cause:?} is not in {:?}",
        error.message
    );
    assert!(
        !error.message.contains(JOIN_TOKEN) && !error.message.contains("pass'word"),
        "{error}"
    );
}
