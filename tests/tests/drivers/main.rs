//! Each driver against its platform: the real service, the vendor's simulator, or our fake.

mod cloud_director;
mod conformance;
mod fakes;
mod hosts;
mod http;
mod images;
mod openstack;
mod ovirt;
mod plugin;
mod qemu;
mod stored;
mod vsphere;
mod yandex;
