//! A plugin on whose platform every machine's VM runs, and which can be made to hang.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use refit_mocks::platform::{Access, Platform, PlatformVm};
use refit_providers::{
    Address, AddressType, Deletion, Driver, Error, ErrorKind, Owner, Result, Template, Vm,
    VmRequest, VmState, async_trait, plugin::Server,
};
use refit_tests::rig::{Shape, image_for};
use serde_json::json;

const TOKEN: &str = "the-token-of-the-benchmark";

pub fn provider_id(machine: &str) -> String {
    format!("bench://{machine}")
}

pub struct Plugin {
    url: String,
    hangs: AtomicBool,
}

impl Plugin {
    pub async fn start() -> anyhow::Result<Arc<Self>> {
        let server = Server::bind(([127, 0, 0, 1], 0).into(), TOKEN.into(), None).await?;
        let plugin = Arc::new(Self {
            url: server.url(),
            hangs: false.into(),
        });
        tokio::spawn(server.run(plugin.clone()));
        Ok(plugin)
    }

    pub fn hang(&self, hangs: bool) {
        self.hangs.store(hangs, Ordering::Relaxed);
    }

    async fn answer<T>(&self, reply: T) -> Result<T> {
        if self.hangs.load(Ordering::Relaxed) {
            std::future::pending::<()>().await;
        }
        Ok(reply)
    }
}

fn fixed() -> Error {
    Error::new(ErrorKind::InvalidRequest, "the fleet's VMs are fixed")
}

#[async_trait]
impl Driver for Plugin {
    async fn templates(&self) -> Result<Vec<Template>> {
        let template = |version: String| Template {
            id: version.clone(),
            name: image_for(&version),
            kube_version: Some(version),
            ..Template::default()
        };
        let versions = Shape::demo().mapped.into_iter();
        self.answer(versions.map(template).collect()).await
    }

    async fn find(&self, owner: &Owner) -> Result<Option<Vm>> {
        // Outside the default namespace, a VM's name is its machine's and a digest.
        let (machine, _) = owner.name.rsplit_once('-').unwrap_or_default();
        let vm = Vm {
            marker: owner.marker.clone(),
            provider_id: provider_id(machine),
            state: VmState::Running,
            addresses: vec![Address {
                type_: AddressType::InternalIP,
                address: "192.0.2.1".into(),
            }],
            fault: None,
        };
        self.answer(Some(vm)).await
    }

    async fn create(&self, _: &VmRequest) -> Result<Vm> {
        Err(fixed())
    }

    async fn delete(&self, _: &Owner) -> Result<Deletion> {
        Err(fixed())
    }
}

/// A cluster's manifests need only the access.
#[async_trait]
impl Platform for Plugin {
    fn access(&self) -> Access {
        Access {
            type_: "plugin".into(),
            config: [("url".into(), json!(self.url))].into_iter().collect(),
            credentials: [("token".into(), TOKEN.into())].into(),
            machine: Default::default(),
        }
    }

    async fn add_template(&self, _: &str, _: Option<&str>) -> anyhow::Result<()> {
        Err(fixed().into())
    }

    async fn remove_template(&self, _: &str) -> anyhow::Result<()> {
        Err(fixed().into())
    }

    async fn vms(&self) -> anyhow::Result<Vec<PlatformVm>> {
        Err(fixed().into())
    }

    async fn stop_vm(&self, _: &str) -> anyhow::Result<()> {
        Err(fixed().into())
    }

    async fn delete_vm(&self, _: &str) -> anyhow::Result<()> {
        Err(fixed().into())
    }
}
