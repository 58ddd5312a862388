//! The OpenStack driver against real services. The tests share one cloud, each in its own project.

mod faults;
mod login;
mod machines;
mod production;
mod recorded;
mod volumes;

use std::{sync::Arc, time::Duration};

use refit_mocks::platform::{Access, Platform};
use refit_providers::{
    Bootstrap, Deletion, Driver, Error, ErrorKind, Owner, Result, Settings, Vm, VmRequest, VmState,
    connect, retry,
};
use refit_tests::openstack::{OpenStack, Proxy};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

const IMAGE: &str = "debian-12-kube";
const JOIN_TOKEN: &str = "abcdef.0123456789abcdef";
const PATIENCE: Duration = Duration::from_secs(180);
const LOG_IN: &str = "POST /identity/v3/auth/tokens";
const CREATE_SERVER: &str = "POST /compute/v2.1/servers";
const LIST_SERVERS: &str = "GET /compute/v2.1/servers/detail";

struct Project {
    cloud: OpenStack,
    proxy: Proxy,
}

impl Project {
    /// A new project that has `IMAGE`.
    async fn new() -> Self {
        static SHARED: OnceCell<anyhow::Result<OpenStack>> = OnceCell::const_new();
        let shared = SHARED
            .get_or_init(OpenStack::start_with_cinder)
            .await
            .as_ref()
            .unwrap();
        let cloud = shared.another_project().await.unwrap();
        cloud.add_template(IMAGE, Some("v1.35.1")).await.unwrap();
        Self {
            proxy: Proxy::start(&cloud).await.unwrap(),
            cloud,
        }
    }

    /// A driver that goes through the proxy, with `config` over the project's own.
    fn driver(&self, config: Value) -> Arc<dyn Driver> {
        let mut access = self.proxy.access.clone();
        access.config.extend(settings(config));
        driver(&access).unwrap()
    }

    async fn ports(&self) -> Vec<Value> {
        self.cloud
            .member
            .list("/network/v2.0/ports", "ports")
            .await
            .unwrap()
    }

    async fn volumes(&self) -> Vec<Value> {
        self.cloud
            .member
            .list("/volume/v3/volumes/detail", "volumes")
            .await
            .unwrap()
    }

    async fn network_id(&self) -> Value {
        self.cloud
            .member
            .get("/network/v2.0/networks?name=nodes")
            .await
            .unwrap()["networks"][0]["id"]
            .take()
    }

    /// The id of a private flavor that requires a trait which no host has.
    async fn flavor_without_a_host(&self) -> String {
        let (admin, name) = (&self.cloud.admin, &self.cloud.project_name);
        let flavor = json!({"name": name, "vcpus": 1, "ram": 768, "disk": 20, "os-flavor-access:is_public": false});
        let id = admin
            .create("/compute/v2.1/flavors", "flavor", flavor)
            .await
            .unwrap();
        let specs = json!({"extra_specs": {"trait:HW_GPU_API_VULKAN": "required"}});
        admin
            .post(&format!("/compute/v2.1/flavors/{id}/os-extra_specs"), specs)
            .await
            .unwrap();
        let grant = json!({"addTenantAccess": {"tenant": self.cloud.project_id}});
        admin
            .post(&format!("/compute/v2.1/flavors/{id}/action"), grant)
            .await
            .unwrap();
        id
    }

    /// The project's only server.
    async fn server(&self) -> Value {
        let [server] = self
            .cloud
            .servers()
            .await
            .unwrap()
            .try_into()
            .expect("exactly one server");
        server
    }

    async fn assert_empty(&self) {
        let left = [
            self.cloud.servers().await.unwrap(),
            self.ports().await,
            self.volumes().await,
        ]
        .concat();
        assert!(left.is_empty(), "{left:#?}");
    }
}

fn driver(access: &Access) -> Result<Arc<dyn Driver>> {
    connect(
        &access.type_,
        &access.config,
        &access.credentials.iter().collect(),
    )
}

fn settings(object: Value) -> Settings {
    serde_json::from_value(object).unwrap()
}

fn request(machine: &str) -> VmRequest {
    let data = format!("## template: jinja\n#cloud-config\ntoken: {JOIN_TOKEN}\n");
    VmRequest::new(
        Owner::new("default", "prod", machine),
        IMAGE,
        Bootstrap::cloud_config(data),
    )
}

fn request_with(options: Value) -> VmRequest {
    VmRequest {
        options: settings(options),
        ..request("a")
    }
}

/// Calls `create` as the controller does, until the VM has left the state `Creating`.
async fn created(driver: &Arc<dyn Driver>, request: &VmRequest) -> Vm {
    let step = || async {
        Ok(Some(driver.create(request).await?).filter(|vm| vm.state != VmState::Creating))
    };
    retry::poll("the VM", PATIENCE, step).await.unwrap()
}

async fn deleted(driver: &Arc<dyn Driver>, owner: &Owner) {
    let step = || async { Ok((driver.delete(owner).await? == Deletion::Gone).then_some(())) };
    retry::poll("the deletion", PATIENCE, step).await.unwrap();
}

async fn until(what: &str, check: impl AsyncFn() -> bool) {
    retry::poll(what, PATIENCE, || async { Ok(check().await.then_some(())) })
        .await
        .unwrap();
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T>, kind: ErrorKind, words: &str) -> Error {
    let error = outcome
        .err()
        .unwrap_or_else(|| panic!("no error; expected {kind} with {words:?}"));
    assert!(
        error.kind == kind && error.message.contains(words),
        "expected {kind} with {words:?}, got {error:?}"
    );
    error
}

/// Access to a cloud at `url` that needs no real services.
fn access_at(url: &str) -> Access {
    let auth = json!({"auth_url": url, "username": "demo", "password": "hunter22", "project_name": "demo"});
    let clouds = json!({"clouds": {"only": {"auth": auth, "region_name": "RegionOne"}}});
    Access {
        type_: "capos".into(),
        credentials: [("clouds.yaml".into(), clouds.to_string())].into(),
        ..Access::default()
    }
}
