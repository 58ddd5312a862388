//! QEMU's processes. They outlive the plugin.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};

use super::{Options, folder::Record};
use crate::{Error, ErrorKind, Result};

/// QEMU runs this with the name of a new tap device.
pub const ATTACH: &str = "#!/bin/sh\nexec ip link set \"$1\" master \"$REFIT_BRIDGE\" up\n";

fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    // The plugin's token is none of QEMU's business.
    let output = command
        .env_remove("REFIT_PLUGIN_TOKEN")
        .stdin(Stdio::null())
        .output();
    let output = output.map_err(|error| {
        Error::new(
            ErrorKind::InvalidConfig,
            format!("cannot run {program}: {error}"),
        )
    })?;
    let said = || {
        format!(
            "{program} failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        )
    };
    output
        .status
        .success()
        .then_some(())
        .ok_or_else(|| Error::new(ErrorKind::TaskFailed, said()))
}

pub fn make_overlay(folder: &Path, size_gib: Option<u32>) -> Result<()> {
    let mut create = Command::new("qemu-img");
    create.current_dir(folder).args([
        "create",
        "-f",
        "qcow2",
        "-F",
        "qcow2",
        "-b",
        "base.qcow2",
        "disk.qcow2",
    ]);
    run(create.args(size_gib.map(|size| format!("{size}G"))))
}

fn data_disk(index: usize) -> String {
    format!("data{index}.qcow2")
}

pub fn make_data_disks(folder: &Path, record: &Record) -> Result<()> {
    for (index, size) in record.data_disks.iter().enumerate() {
        let mut create = Command::new("qemu-img");
        create.current_dir(folder).args(["create", "-f", "qcow2"]);
        run(create.args([data_disk(index), format!("{size}G")]))?;
    }
    Ok(())
}

/// Writes a qcow2 image that rests on no other file.
pub fn flatten(disk: &Path, format: &str, target: &Path) -> Result<()> {
    let mut convert = Command::new("qemu-img");
    convert.args(["convert", "-f", format, "-O", "qcow2"]);
    run(convert.args([disk, target]))
}

/// Returns once the VM runs.
pub fn start(options: &Options, folder: &Path, record: &Record) -> Result<()> {
    // In an option's value a comma is written twice.
    let path = |path: &Path| path.display().to_string().replace(',', ",,");
    let file = |name: &str| path(&folder.join(name));
    let (accelerator, cpu) = if options.accelerate {
        ("kvm", "host")
    } else {
        ("tcg,thread=multi", "Nehalem")
    };
    let cache = if options.unsafe_cache {
        "unsafe"
    } else {
        "writeback"
    };

    let mut qemu = Command::new("qemu-system-x86_64");
    qemu.args([
        "-uuid",
        &record.id,
        "-accel",
        accelerator,
        "-cpu",
        options.cpu_model.as_deref().unwrap_or(cpu),
    ]);
    qemu.args([
        "-smp",
        &record.cpus.to_string(),
        "-m",
        &record.memory_mib.to_string(),
    ]);
    qemu.args([
        "-nodefaults",
        "-display",
        "none",
        "-device",
        "virtio-rng-pci",
        "-serial",
        "chardev:console",
    ]);
    qemu.args([
        "-chardev",
        &format!("file,id=console,append=on,path={}", file("console.log")),
    ]);
    // By default a full disk pauses the guest, and nothing here could resume it.
    let data_disks = (0..record.data_disks.len()).map(data_disk);
    for disk in ["disk.qcow2".into()].into_iter().chain(data_disks) {
        let drive = format!(
            "if=virtio,format=qcow2,cache={cache},werror=report,file={}",
            file(&disk)
        );
        qemu.args(["-drive", &drive]);
    }
    // NoCloud looks for a file system with this label.
    qemu.args([
        "-drive",
        &format!(
            "if=virtio,readonly=on,driver=vvfat,label=CIDATA,dir={}",
            file("seed")
        ),
    ]);
    if let Some(bridge) = options
        .bridge
        .as_ref()
        .filter(|_| record.interface.is_some())
    {
        let script = path(&options.folder.join("attach"));
        qemu.env("REFIT_BRIDGE", bridge).args([
            "-netdev",
            &format!("tap,id=nic,downscript=no,script={script}"),
        ]);
        qemu.args([
            "-device",
            &format!("virtio-net-pci,netdev=nic,romfile=,mac={}", record.mac()),
        ]);
    }
    run(qemu
        .arg("-daemonize")
        .arg("-pidfile")
        .arg(folder.join("pid")))
}

/// After a reboot the number in the file may be another program's, so the VM's id must be on its command line.
pub fn find(folder: &Path, record: &Record) -> Option<Pid> {
    let pid = fs::read_to_string(folder.join("pid"))
        .ok()?
        .trim()
        .parse()
        .ok()
        .filter(|pid| *pid > 0)?;
    let arguments = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    Pid::from_raw(pid).filter(|_| {
        arguments
            .split(|byte| *byte == 0)
            .any(|word| word == record.id.as_bytes())
    })
}

pub fn kill(pid: Pid) -> Result<()> {
    match kill_process(pid, Signal::KILL) {
        Ok(()) | Err(rustix::io::Errno::SRCH) => Ok(()),
        Err(error) => Err(Error::new(
            ErrorKind::Forbidden,
            format!("cannot end QEMU's process {pid}: {error}"),
        )),
    }
}
