//! VM platform drivers. A driver implements [`Driver`]; [`connect`] builds one from a provider's spec.

pub mod cloud_director;
pub mod cloud_init;
pub mod conformance;
mod driver;
mod element;
mod error;
pub mod hosts;
pub mod http;
pub mod image;
pub mod openstack;
pub mod ovirt;
pub mod plugin;
pub mod qemu;
mod redact;
mod registry;
pub mod retry;
mod settings;
pub mod vsphere;
mod warnings;
pub mod yandex;

pub use async_trait::async_trait;
pub use driver::*;
pub use error::{Error, ErrorKind, Result};
pub use image::{Content, NewImage, Scope};
pub use refit_crds::{
    Settings,
    infrastructure::{Address, AddressType},
    provider::{Template, Time},
    vm::{Vm, VmState},
};
pub use registry::{Platform, connect, platform, spellings};
pub use settings::{Config, Credentials};
