//! The kernel, its boot loader, and what a boot does.

use std::io::{self, ErrorKind};

use refit_agent::host::Output;

use super::{Family, Machine, fail, kubernetes, lines, say, shell, systemd};

pub const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
const BLS_ENTRIES: &str = "/boot/loader/entries";
const ROOT: &str = "root=LABEL=root ro";
const SWAPS_HEADER: &str = "Filename Type Size Used Priority\n";
const MODULES: [&str; 6] = [
    "br_netfilter",
    "overlay",
    "nf_conntrack",
    "zram",
    "dummy",
    "ip_vs",
];
const BUILT_IN: &str = "ext4";

/// Each key's path, its default, and the module that brings it.
const KERNEL_VALUES: [(&str, &str, &str); 15] = [
    ("kernel/panic", "0", ""),
    ("kernel/panic_on_oops", "0", ""),
    ("kernel/keys/root_maxkeys", "1000000", ""),
    ("kernel/keys/root_maxbytes", "25000000", ""),
    ("vm/panic_on_oom", "0", ""),
    ("kernel/core_pattern", "core", ""),
    ("fs/inotify/max_user_watches", "8192", ""),
    ("net/ipv4/ip_forward", "0", ""),
    ("net/ipv4/ip_local_port_range", "32768\t60999", ""),
    ("net/ipv4/conf/eth0.100/rp_filter", "0", ""),
    ("vm/max_map_count", "65530", ""),
    ("vm/overcommit_memory", "0", ""),
    ("net/bridge/bridge-nf-call-iptables", "0", "br_netfilter"),
    ("net/bridge/bridge-nf-call-ip6tables", "0", "br_netfilter"),
    ("net/netfilter/nf_conntrack_max", "65536", "nf_conntrack"),
];

pub fn boot(machine: &mut Machine) {
    let stale = machine
        .files
        .text("/proc/cmdline")
        .filter(|_| machine.faults.stale_boot_loader);
    let command_line =
        stale.unwrap_or_else(|| format!("BOOT_IMAGE=/vmlinuz {}\n", configured_arguments(machine)));
    (machine.boots, machine.goes_down) = (machine.boots + 1, None);
    let files = &mut machine.files;
    ["/proc", "/run", "/sys"]
        .iter()
        .for_each(|folder| files.remove_tree(folder));
    files.make_folders("/run");
    files.put("/proc/cmdline", &command_line);
    files.put(
        BOOT_ID,
        &format!("{}\n", uuid::Uuid::from_u128(fastrand::u128(..))),
    );
    files.put("/proc/modules", "");
    add_kernel_values(machine, "");

    let blacklist = machine.files.texts("/etc/modprobe.d", ".conf").join("\n");
    for name in machine
        .files
        .texts("/etc/modules-load.d", ".conf")
        .join("\n")
        .lines()
    {
        if !blacklist
            .lines()
            .any(|line| line.strip_prefix("blacklist ") == Some(name))
        {
            load(machine, name);
        }
    }
    for line in machine
        .files
        .texts("/etc/sysctl.d", ".conf")
        .join("\n")
        .lines()
    {
        let Some((key, value)) = line
            .split_once('=')
            .filter(|_| !line.starts_with(['#', ';']))
        else {
            continue;
        };
        let dotted = key.chars().find(|character| "./".contains(*character)) == Some('.');
        let swap = |character| match character {
            '.' if dotted => '/',
            '/' if dotted => '.',
            other => other,
        };
        // systemd-sysctl passes over what it cannot set.
        set_kernel_value(
            machine,
            &format!(
                "/proc/sys/{}",
                String::from_iter(key.trim().chars().map(swap))
            ),
            value,
        )
        .ok();
    }
    let fstab = machine.files.text("/etc/fstab").unwrap_or_default();
    let masked = machine
        .units
        .get("swap.target")
        .is_some_and(systemd::Unit::is_masked);
    let swaps = fstab.lines().filter(|line| {
        !masked && !line.starts_with('#') && line.split_whitespace().nth(2) == Some("swap")
    });
    let swaps = lines(swaps.filter_map(|line| {
        Some(format!(
            "{} file 1048572 0 -2",
            line.split_whitespace().next()?
        ))
    }));
    machine
        .files
        .put("/proc/swaps", &format!("{SWAPS_HEADER}{swaps}"));

    machine.pods.clear();
    systemd::boot(machine);
    kubernetes::boot_pods(machine);
}

fn configured_arguments(machine: &Machine) -> String {
    let (text, prefix) = match machine.family {
        Family::Debian => (machine.files.text("/boot/grub/grub.cfg"), "linux /vmlinuz "),
        Family::Rhel => (machine.files.texts(BLS_ENTRIES, ".conf").pop(), "options "),
    };
    text.unwrap_or_default()
        .lines()
        .find_map(|line| line.trim().strip_prefix(prefix))
        .unwrap_or(ROOT)
        .into()
}

fn add_kernel_values(machine: &mut Machine, module: &str) {
    for (path, value, _) in KERNEL_VALUES
        .iter()
        .filter(|(_, _, owner)| *owner == module)
    {
        machine
            .files
            .put(&format!("/proc/sys/{path}"), &lines([value]));
    }
}

pub fn set_kernel_value(machine: &mut Machine, path: &str, value: &str) -> io::Result<()> {
    let current = machine
        .files
        .text(path)
        .filter(|_| path.starts_with("/proc/sys/"))
        .ok_or(ErrorKind::NotFound)?;
    let numbers = |text: &str| -> Option<Vec<String>> {
        text.split_whitespace()
            .map(|word| Some(word.parse::<i64>().ok()?.to_string()))
            .collect()
    };
    let stored: String = match (numbers(&current), numbers(value)) {
        (None, _) => value.trim().into(),
        (_, Some(numbers)) if !numbers.is_empty() => numbers.join("\t"),
        _ => return Err(ErrorKind::InvalidInput.into()),
    };
    machine.files.put(path, &lines([stored]));
    Ok(())
}

fn load(machine: &mut Machine, name: &str) -> bool {
    let name = name.replace('-', "_");
    if MODULES.contains(&name.as_str()) && !machine.files.exists(&format!("/sys/module/{name}")) {
        machine.files.make_folders(&format!("/sys/module/{name}"));
        machine.files.append(
            "/proc/modules",
            &format!("{name} 16384 0 - Live 0x0000000000000000\n"),
        );
        add_kernel_values(machine, &name);
    }
    MODULES.contains(&name.as_str()) || name == BUILT_IN
}

pub fn tool(machine: &mut Machine, program: &str, arguments: &[&str]) -> Option<Output> {
    let no_module = |name| {
        fail(
            1,
            format!("modprobe: FATAL: Module {name} not found in directory /lib/modules"),
        )
    };
    Some(match (machine.family, program, arguments) {
        (_, "modprobe", [name]) if load(machine, name) => say(""),
        (_, "modprobe", ["--show-depends", BUILT_IN]) => say(format!("builtin {BUILT_IN}\n")),
        (_, "modprobe", ["--show-depends", name])
            if MODULES.contains(&name.replace('-', "_").as_str()) =>
        {
            say(format!("insmod /lib/modules/kernel/{name}.ko\n"))
        }
        (_, "modprobe", [name] | ["--show-depends", name]) => no_module(name),
        (_, "swapoff", ["-a"]) => {
            machine.files.put("/proc/swaps", SWAPS_HEADER);
            say("")
        }
        (Family::Debian, "update-initramfs", ["-u"]) | (Family::Rhel, "dracut", ["-f"]) => {
            let included = machine.files.texts("/etc/modprobe.d", ".conf").concat();
            machine.files.put("/boot/initrd.img", &included);
            say("")
        }
        (Family::Debian, "update-grub", []) => make_config(machine, "/boot/grub/grub.cfg", false),
        (Family::Rhel, "grub2-mkconfig", ["--help"]) => say(
            "  -o, --output=FILE  output generated config to FILE\n  --update-bls-cmdline  overwrite BLS cmdline args\n",
        ),
        (Family::Rhel, "grub2-mkconfig", ["-o", path]) => make_config(machine, path, false),
        (Family::Rhel, "grub2-mkconfig", ["-o", path, "--update-bls-cmdline"]) => {
            make_config(machine, path, true)
        }
        _ => return None,
    })
}

/// As from RHEL 9.3, BLS entries keep their arguments unless told otherwise.
pub fn make_config(machine: &mut Machine, path: &str, updates_entries: bool) -> Output {
    let mut scripts = Vec::from_iter(machine.files.text("/etc/default/grub"));
    if machine.family == Family::Debian {
        scripts.extend(machine.files.texts("/etc/default/grub.d", ".cfg"));
    }
    let mut variables = shell::Variables::new();
    let sourced = shell::source(machine, &scripts.join("\n"), &mut variables);
    if !sourced.succeeded() {
        return sourced;
    }
    let value = |name: &str| variables.get(name).map_or("", String::as_str);
    let arguments = format!(
        "{ROOT} {} {}",
        value("GRUB_CMDLINE_LINUX"),
        value("GRUB_CMDLINE_LINUX_DEFAULT")
    );
    let menu = match machine.family {
        Family::Debian => format!(
            "menuentry 'Linux' {{\n\tlinux /vmlinuz {}\n}}",
            arguments.trim()
        ),
        Family::Rhel => "blscfg".into(),
    };
    machine.files.put(
        path,
        &format!("set timeout={}\n{menu}\n", value("GRUB_TIMEOUT")),
    );
    if updates_entries {
        let entry = format!(
            "title Linux\nlinux /vmlinuz\noptions {}\n",
            arguments.trim()
        );
        machine
            .files
            .put(&format!("{BLS_ENTRIES}/linux.conf"), &entry);
    }
    say("")
}
