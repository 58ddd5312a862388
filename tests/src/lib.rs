//! The rig of real components, and what the tests, the demo and the benchmark share.

pub mod browser;
pub mod cache;
pub mod images;
pub mod openstack;
pub mod process;
pub mod qemu;
pub mod rig;
pub mod stored;
pub mod vcsim;

use std::path::PathBuf;

/// The root of the checkout.
pub fn checkout() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// A file among the recorded replies and sample manifests, which are kept outside the repository.
/// Tests that call this are `#[ignore]`d, and `make test` runs them when `REFIT_FIXTURES` is set.
pub fn fixture(path: &str) -> PathBuf {
    PathBuf::from(
        std::env::var_os("REFIT_FIXTURES").expect("REFIT_FIXTURES must name the fixtures folder"),
    )
    .join(path)
}
