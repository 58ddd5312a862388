//! The QEMU plugin and what others do to its folder. Its VMs have empty disks, and stop at the firmware.

use std::{fs, sync::Arc, time::Duration};

use anyhow::Result;
use refit_mocks::platform::Platform;
use refit_providers::{Driver, ErrorKind, VmRequest, VmState};
use refit_tests::{
    images::{Midway, qcow2, raw},
    qemu::plugin::Plugin,
};
use rustix::process::{Pid, Signal, kill_process};

use crate::{
    fakes::{self, TEMPLATE, connect},
    images,
};

async fn start() -> Result<(Plugin, Arc<dyn Driver>)> {
    let plugin = Plugin::start(&[]).await?;
    plugin.add_template(TEMPLATE, None).await?;
    let driver = connect(&plugin.access())?;
    Ok((plugin, driver))
}

fn request(machine: &str) -> VmRequest {
    VmRequest {
        cpus: Some(1),
        memory_mib: Some(32),
        ..fakes::request(machine)
    }
}

fn file_of(plugin: &Plugin, machine: &str, name: &str) -> std::path::PathBuf {
    plugin.path(&format!("vms/{}/{name}", request(machine).owner.name))
}

#[tokio::test]
async fn an_image_that_is_written_over_leaves_its_vms_whole_on_qemu() -> Result<()> {
    let (plugin, driver) = start().await?;
    let template = plugin.path(&format!("templates/{TEMPLATE}.qcow2"));
    let old = fs::read(&template)?;
    driver.create(&request("a")).await?;
    let new = [&old[..], b"more"].concat();
    fs::write(&template, &new)?;
    driver.create(&request("b")).await?;
    assert!(fs::read(file_of(&plugin, "a", "base.qcow2"))? == old);
    assert!(fs::read(file_of(&plugin, "b", "base.qcow2"))? == new);

    driver.delete(&request("a").owner).await?;
    assert_eq!(fs::read_dir(plugin.path("bases"))?.count(), 1);
    Ok(())
}

#[tokio::test]
async fn a_folder_that_cannot_be_read_fails_only_its_owner_on_qemu() -> Result<()> {
    let (plugin, driver) = start().await?;
    driver.create(&request("a")).await?;
    fs::write(file_of(&plugin, "a", "vm.json"), "")?;
    fs::create_dir(plugin.path("vms/lost+found"))?;
    assert_eq!(driver.create(&request("b")).await?.state, VmState::Running);
    driver.delete(&request("b").owner).await?;
    let error = driver.find(&request("a").owner).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Unavailable);
    assert!(error.message.contains("vm.json"), "{error}");
    Ok(())
}

#[tokio::test]
async fn create_starts_a_vm_whose_process_has_ended_on_qemu() -> Result<()> {
    let (plugin, driver) = start().await?;
    let request = request("a");
    let vm = driver.create(&request).await?;
    let pid = fs::read_to_string(file_of(&plugin, "a", "pid"))?;
    kill_process(Pid::from_raw(pid.trim().parse()?).unwrap(), Signal::KILL)?;
    while driver.find(&request.owner).await?.unwrap().state == VmState::Running {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert_eq!(driver.create(&request).await?, vm);
    Ok(())
}

#[tokio::test]
async fn disks_are_imported_whole_or_not_at_all_on_qemu() -> Result<()> {
    let (plugin, driver) = start().await?;
    let count = async || fs::read_dir(plugin.path("templates")).unwrap().count();
    images::bad_content_leaves_nothing(&*driver, &qcow2(), &images::unfit_disks(), count).await;
    for (name, content) in [("packed", qcow2()), ("plain", raw())] {
        images::import(
            &*driver,
            &images::image(name, &content),
            &content,
            Midway::GoesOn,
        )
        .await?;
        let request = VmRequest {
            template: name.into(),
            data_disks: vec![2],
            ..request(name)
        };
        assert_eq!(driver.create(&request).await?.state, VmState::Running);
        let pid = fs::read_to_string(file_of(&plugin, name, "pid"))?;
        let arguments = fs::read_to_string(format!("/proc/{}/cmdline", pid.trim()))?;
        // A full disk on the machine must show in the guest, since nothing could resume a paused one.
        assert_eq!(arguments.matches("werror=report").count(), 2, "{arguments}");
    }
    let taken = images::import(
        &*driver,
        &images::image(TEMPLATE, &raw()),
        &raw(),
        Midway::GoesOn,
    )
    .await;
    assert!(taken.is_err());
    Ok(())
}
