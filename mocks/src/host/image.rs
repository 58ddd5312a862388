//! What a new host has on its disk.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Family, Faults, Machine, Package, boot, files::Files, packages};

const UNITS: &str = "/usr/lib/systemd/system";
const WANTED: &str = "[Install]\nWantedBy=multi-user.target\n";

const CONTAINERD: &str = r#"version = 2

[plugins."io.containerd.grpc.v1.cri"]
  # Must match the image that kubeadm pulls.
  sandbox_image = "registry.example.com/pause:3.10"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
  SystemdCgroup = true
"#;

const KUBELET: &str = "apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
healthzBindAddress: 127.0.0.1
healthzPort: 10248
staticPodPath: /etc/kubernetes/manifests
";

fn package(name: &str, version: &str, files: &[(&str, &str)]) -> Package {
    let files = files
        .iter()
        .map(|(path, content)| (path.replace("UNITS", UNITS), content.to_string()))
        .collect();
    Package {
        files,
        ..Package::new(name, version)
    }
}

fn time_daemons(family: Family) -> [Package; 2] {
    let chrony = "pool 2.pool.example.com iburst\nmakestep 1 3\nminsources 2\n";
    let ntp = "tos minclock 4 minsane 3\npool 0.pool.example.com iburst\n";
    match family {
        Family::Debian => {
            let aliased = |alias| format!("{WANTED}Alias={alias}.service\n");
            [
                package(
                    "chrony",
                    "4.6-1",
                    &[
                        ("/etc/chrony/chrony.conf", chrony),
                        ("UNITS/chrony.service", &aliased("chronyd")),
                    ],
                ),
                package(
                    "ntp",
                    "1.2-1",
                    &[
                        ("/etc/ntpsec/ntp.conf", ntp),
                        ("UNITS/ntpsec.service", &aliased("ntpd")),
                    ],
                ),
            ]
        }
        Family::Rhel => [
            package(
                "chrony",
                "4.6-1",
                &[
                    ("/etc/chrony.conf", chrony),
                    ("UNITS/chronyd.service", WANTED),
                ],
            ),
            package(
                "ntp",
                "4.2-1",
                &[("/etc/ntp.conf", ntp), ("UNITS/ntpd.service", WANTED)],
            ),
        ],
    }
}

fn base_files(family: Family) -> Files {
    let mut files = Files::new();
    for folder in [
        "/etc/systemd/system",
        "/etc/sysctl.d",
        "/etc/kubernetes/manifests",
        "/home",
        "/opt",
        "/tmp",
    ] {
        files.make_folders(folder);
    }
    for zone in ["UTC", "Europe/Moscow", "Asia/Novosibirsk"] {
        files.put(
            &format!("/usr/share/zoneinfo/{zone}"),
            &format!("TZif {zone}"),
        );
    }
    files.link("/etc/localtime", "/usr/share/zoneinfo/UTC", 0);
    files.put("/etc/hostname", "node\n");
    files.put("/etc/passwd", "root:x:0:0:root:/root:/bin/bash\n");
    files.put("/etc/group", "root:x:0:\nusers:x:100:\n");
    files.put("/etc/fstab", "LABEL=root / ext4 defaults 0 1\n");
    files.put(
        "/etc/default/grub",
        "GRUB_TIMEOUT=5\nGRUB_CMDLINE_LINUX=\"console=ttyS0\"\n",
    );
    files.put("/var/lib/kubelet/config.yaml", KUBELET);
    files.put(
        "/var/lib/kubelet/kubeadm-flags.env",
        "KUBELET_KUBEADM_ARGS=\"--node-ip=192.0.2.10\"\n",
    );
    files.put(&format!("{UNITS}/swap.target"), "[Unit]\n");
    match family {
        Family::Debian => {
            files.put("/etc/os-release", "ID=debian\nVERSION_CODENAME=trixie\n");
            files.put(&format!("{UNITS}/systemd-timesyncd.service"), WANTED);
        }
        Family::Rhel => {
            files.put(
                "/etc/os-release",
                "ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"\n",
            );
            files.put("/usr/bin/dnf", "");
            files.append("/etc/default/grub", "GRUB_ENABLE_BLSCFG=true\n");
        }
    }
    files
}

pub fn worker(family: Family) -> Machine {
    let mut machine = Machine {
        family,
        files: base_files(family),
        units: BTreeMap::new(),
        packages: packages::Database::default(),
        pods: BTreeMap::new(),
        served: BTreeMap::new(),
        faults: Faults::default(),
        serving: Default::default(),
        clock: Timestamp::now(),
        boots: 0,
        goes_down: None,
        locked: false,
        last_pid: 1000,
        writes: 0,
        history: Vec::new(),
        unknown: Default::default(),
        environment: BTreeMap::new(),
        real_tools: None,
    };
    let (flags, boot_config) = match family {
        Family::Debian => ("/etc/default/kubelet", "/boot/grub/grub.cfg"),
        Family::Rhel => ("/etc/sysconfig/kubelet", "/boot/grub2/grub.cfg"),
    };
    let kubeadm = format!(
        "[Service]\nEnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env\nEnvironmentFile=-{flags}\nExecStart=\n\
         ExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS\n"
    );
    let notifying = format!("[Service]\nType=notify\n{WANTED}");
    let kubelet = [
        ("UNITS/kubelet.service", WANTED),
        ("UNITS/kubelet.service.d/10-kubeadm.conf", kubeadm.as_str()),
        (flags, "KUBELET_EXTRA_ARGS=\n"),
    ];
    let containerd = [
        ("UNITS/containerd.service", &*notifying),
        ("/etc/containerd/config.toml", CONTAINERD),
        ("/usr/bin/containerd", "1.7.24"),
    ];
    let installed = [
        package("containerd", "1.7.24-1", &containerd),
        Package {
            depends: vec!["conntrack".into()],
            ..package("kubelet", "1.33.4-1.1", &kubelet)
        },
        package("conntrack", "1.4-1", &[]),
        package("curl", "8.14-1", &[("/usr/bin/curl", "")]),
        package("mc", "4.8-1", &[("/usr/bin/mc", "")]),
        package("python3-dnf-plugin-versionlock", "4.3-1", &[]),
    ];
    machine.packages.published.extend(time_daemons(family));
    machine.packages.published.extend(
        ["1.6-1", "1.7-1"].map(|version| package("jq", version, &[("/usr/bin/jq", version)])),
    );
    for package in installed {
        machine.packages.published.push(package.clone());
        packages::install(&mut machine, package);
    }
    machine
        .units
        .iter_mut()
        .for_each(|(id, unit)| unit.enabled = id.ends_with(".service"));
    boot::make_config(&mut machine, boot_config, family == Family::Rhel);
    boot::boot(&mut machine);
    machine.history.clear();
    machine
}
