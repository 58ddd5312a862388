//! A driver finds the VMs that it makes. So while it marks them as earlier formats did, it finds those too.

use anyhow::Result;
use refit_tests::{
    rig::platforms,
    stored::{self, MarkedVm},
};
use serde_json::json;

async fn marks_as_before(name: &str) -> Result<()> {
    let made = stored::marked_vm(name, &*platforms::start(name).await?).await?;
    for format in stored::formats()? {
        let before = stored::read::<MarkedVm>(&format, "vms")?
            .into_iter()
            .find(|vm| vm.platform == name)
            .unwrap();
        assert_eq!(
            stored::first_loss(&json!(before), &json!(made)),
            None,
            "{name}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn vms_carry_the_marks_of_every_format() -> Result<()> {
    for name in platforms::NAMES
        .into_iter()
        .filter(|name| *name != "openstack")
    {
        marks_as_before(name).await?;
    }
    Ok(())
}

#[tokio::test]
async fn vms_carry_the_marks_of_every_format_on_openstack() -> Result<()> {
    marks_as_before("openstack").await
}
