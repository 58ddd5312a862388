//! The platforms on which the rig can run, by name.

use std::sync::Arc;

use anyhow::{Result, bail};
use refit_mocks::{
    cloud_director::FakeCloudDirector, ovirt::FakeOvirt, platform::Platform, yandex::FakeYandex,
};

use crate::{openstack::OpenStack, vcsim::Vcsim};

pub const NAMES: [&str; 5] = ["vsphere", "openstack", "ovirt", "yandex", "cloud-director"];

pub async fn start(name: &str) -> Result<Arc<dyn Platform>> {
    Ok(match name {
        "vsphere" => Arc::new(Vcsim::start().await?),
        "openstack" => Arc::new(OpenStack::start().await?),
        "ovirt" => Arc::new(FakeOvirt::start().await?),
        "yandex" => Arc::new(FakeYandex::start().await?),
        "cloud-director" => Arc::new(FakeCloudDirector::start().await?),
        _ => bail!("{name:?} is not one of {NAMES:?}"),
    })
}
