//! `kubeadm upgrade`, and hosts that have a Kubernetes version.
//!
//! There is no cluster behind a host, so the ConfigMap kubeadm-config names the version of the host's kubeadm unless
//! [`FakeHost::set_cluster_version`] says otherwise.

mod patch;

use std::time::Duration;

use refit_agent::host::{Attributes, Output};
use refit_crds::{
    source::{Binaries, Checksums, Program, Source},
    version::Version,
};
use serde_json::{Value, json};

use super::{FakeHost, Machine, fail, kubernetes, say, sha256, systemd::State};

const MANIFESTS: &str = "/etc/kubernetes/manifests";
const PODS: [&str; 4] = [
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
];
const CGROUP_V2: &str = "/sys/fs/cgroup/cgroup.controllers";
const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";
const RUNNING_KUBELET: &str = "/run/kubelet/version";
/// Keys among what the network serves.
const CLUSTER_VERSION: &str = "kubeadm-config";
const CLUSTER_KUBELET: &str = "kubelet-config";
/// 1.35 removes it.
pub const DEAD_GATE: &str = "SizeMemoryBackedVolumes";
const PHASES: [&str; 8] = [
    "preflight",
    "control-plane",
    "upload-config",
    "kubeconfig",
    "kubelet-config",
    "bootstrap-token",
    "addon",
    "post-upgrade",
];

impl FakeHost {
    /// Makes a new host one that kubeadm set up at `version`, such as v1.33.4, under cgroup v2.
    pub fn at_version(self, version: &str) -> Self {
        self.with(|machine| {
            for program in Program::ALL {
                let (path, content) = (
                    format!("/usr/bin/{program}"),
                    format!("{program} {version}"),
                );
                machine
                    .files
                    .write(&path, content.as_bytes(), Attributes::root(0o755))
                    .expect("the folder exists");
            }
            machine.files.put(CGROUP_V2, "cpu memory pids\n");
            machine.files.put(RUNNING_KUBELET, version);
            machine.served.insert(
                CLUSTER_KUBELET.into(),
                machine.files.text(KUBELET_CONFIG).unwrap_or_default(),
            );
            if is_control_plane(machine) {
                for (name, manifest) in manifests(machine, &version.parse().expect("a version")).0 {
                    machine.files.put(&path(name), &manifest.to_string());
                }
                machine.files.put("/var/lib/etcd/member/snap/db", "data");
                machine.pods.clear();
                kubernetes::boot_pods(machine);
            }
        });
        self
    }

    /// A source of `version` that any host can fetch from once it has been given to [`Self::serve_version`].
    pub fn source_of(version: &str) -> Source {
        let [kubeadm, kubelet, kubectl] =
            Program::ALL.map(|program| sha256(format!("{program} {version}")));
        let location = format!("https://files.example.com/{version}");
        Binaries {
            location,
            sha256: Checksums {
                kubeadm,
                kubelet,
                kubectl,
            },
        }
        .into()
    }

    pub fn serve_version(&self, version: &str) {
        for program in Program::ALL {
            self.serve(
                &format!("https://files.example.com/{version}/{program}"),
                &format!("{program} {version}"),
            );
        }
    }

    /// The version to which `kubeadm upgrade node` takes a control plane.
    pub fn set_cluster_version(&self, version: &str) {
        self.serve(CLUSTER_VERSION, version);
    }

    /// Of the kubelet that runs, which may not be the one on disk. None while it is down.
    pub fn kubelet_version(&self) -> Option<String> {
        self.read(RUNNING_KUBELET)
            .filter(|_| self.is_healthy("kubelet"))
    }

    /// The tag of a static pod's image. None while the pod is down.
    pub fn pod_version(&self, name: &str) -> Option<String> {
        let machine = self.machine();
        tag(&machine, name).filter(|_| machine.is_healthy(name))
    }
}

fn path(name: &str) -> String {
    format!("{MANIFESTS}/{name}.yaml")
}

fn is_control_plane(machine: &Machine) -> bool {
    machine.files.exists(&path("kube-apiserver"))
}

fn tag(machine: &Machine, name: &str) -> Option<String> {
    let image = machine.pods.get(name)?.manifest["spec"]["containers"][0]["image"].as_str()?;
    Some(image.rsplit_once(':')?.1.into())
}

fn version_of(machine: &Machine, program: &str) -> Option<Version> {
    machine
        .files
        .text(&machine.locate(program)?)?
        .split_once(' ')?
        .1
        .parse()
        .ok()
}

fn refuses_cgroups(machine: &Machine, version: &Version) -> bool {
    version.minor().minor >= 35 && !machine.files.exists(CGROUP_V2)
}

/// The first flag that the kubelet of a version lacks. No version has one that starts with `--no-such`.
pub fn unknown_flag<'a>(version: &Version, words: &[&'a str]) -> Option<&'a str> {
    let removed = [
        ("--pod-infra-container-image", 35),
        ("--keep-terminated-pod-volumes", 31),
    ];
    let mut flags = words.iter().filter_map(|word| word.split('=').next());
    flags.find(|flag| {
        flag.starts_with("--no-such")
            || removed
                .iter()
                .any(|(name, since)| flag == name && version.minor().minor >= *since)
    })
}

/// Whether the kubelet on disk exits on this command line, or on this gate.
pub fn refuses_settings(machine: &Machine, command: &str, config: &Value) -> bool {
    let words: Vec<_> = command.split_whitespace().collect();
    version_of(machine, "kubelet").is_some_and(|version| {
        let has_dead_gate =
            version.minor().minor >= 35 && !config["featureGates"][DEAD_GATE].is_null();
        has_dead_gate || unknown_flag(&version, &words).is_some()
    })
}

/// What becomes of a kubelet that has accepted its configuration.
pub fn run_kubelet(machine: &mut Machine) -> State {
    match version_of(machine, "kubelet") {
        Some(version) if refuses_cgroups(machine, &version) => return State::Crashing,
        Some(version) if machine.is_fatal("kubelet", &version.to_string()) => {
            return State::Crashing;
        }
        Some(version) => machine.files.put(RUNNING_KUBELET, &version.to_string()),
        None => {}
    }
    State::Running
}

/// The manifests that kubeadm makes from the cluster's configuration alone, and a new certificate.
fn manifests(machine: &Machine, version: &Version) -> ([(&'static str, Value); 4], String) {
    let mut fresh = machine.clone();
    kubernetes::init_control_plane(&mut fresh);
    let manifests = PODS.map(|name| {
        let mut manifest: Value =
            serde_json::from_str(&fresh.files.text(&path(name)).unwrap_or_default()).expect("JSON");
        let container = &mut manifest["spec"]["containers"][0];
        container["image"] = format!("registry.example.com/{name}:{version}").into();
        let proxies = machine
            .environment
            .iter()
            .filter(|(name, _)| name.to_lowercase().ends_with("_proxy"));
        let proxies: Vec<_> = proxies
            .map(|(name, value)| json!({"name": name, "value": value}))
            .collect();
        if name != "etcd" && !proxies.is_empty() {
            container["env"] = proxies.into();
        }
        if name == "etcd" {
            let tag = if version.minor().minor < 34 {
                "3.5.21-0"
            } else {
                "3.6.5-0"
            };
            container["image"] = format!("registry.example.com/etcd:{tag}").into();
            container["command"] = json!([
                name,
                "--name=node",
                "--initial-advertise-peer-urls=https://192.0.2.10:2380",
                "--listen-client-urls=https://127.0.0.1:2379,https://192.0.2.10:2379",
                "--trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt",
            ]);
        }
        (name, manifest)
    });
    (
        manifests,
        fresh
            .files
            .text("/etc/kubernetes/pki/apiserver.crt")
            .unwrap_or_default(),
    )
}

pub fn upgrade(machine: &mut Machine, arguments: &[&str]) -> Option<Output> {
    let (options, words): (Vec<&str>, Vec<&str>) =
        arguments.iter().partition(|word| word.starts_with('-'));
    let value = |name: &str| {
        options
            .iter()
            .find_map(|option| option.strip_prefix(name)?.strip_prefix('='))
    };
    let own = version_of(machine, "kubeadm")?;
    let (target, switches) = match words[..] {
        ["apply", version] => (
            version.parse().ok()?,
            &["--yes", "--allow-experimental-upgrades"][..],
        ),
        ["node"] => (
            machine
                .served
                .get(CLUSTER_VERSION)
                .map_or(Some(own.clone()), |it| it.parse().ok())?,
            &[][..],
        ),
        _ => return None,
    };
    let valued = ["--patches=", "--ignore-preflight-errors=", "--skip-phases="];
    let is_known = |option: &&str| {
        switches.contains(option) || valued.iter().any(|start| option.starts_with(start))
    };
    let skipped: Vec<_> = value("--skip-phases")
        .into_iter()
        .flat_map(|list| list.split(','))
        .collect();
    if !options.iter().all(is_known) || skipped.iter().any(|phase| !PHASES.contains(phase)) {
        return None;
    }
    let ignored: Vec<_> = value("--ignore-preflight-errors")
        .unwrap_or_default()
        .split(',')
        .collect();
    let mut steps = || {
        if own.minor().minor < 32 && skipped.contains(&"addon") {
            return Err(match words[0] {
                "apply" => "unknown flag: --skip-phases".to_owned(),
                _ => "invalid phase name: addon".to_owned(),
            });
        }
        if ignored.contains(&"all") && ignored.len() > 1 {
            return Err("don't specify individual checks if 'all' is used".to_owned());
        }
        if refuses_cgroups(machine, &own)
            && !ignored
                .iter()
                .any(|name| ["all", "SystemVerification"].contains(name))
        {
            return Err("[ERROR SystemVerification]: cgroups v1 support is deprecated".into());
        }
        if words[0] == "apply" {
            check_apply(machine, &own, &target, options.contains(&"--yes"))?;
            machine
                .served
                .insert(CLUSTER_VERSION.into(), target.to_string());
        }
        if is_control_plane(machine) {
            replace_pods(machine, &target, value("--patches"))?;
        }
        let backup = format!("{}/config.yaml", backup_folder(machine, "kubelet-config"));
        machine.files.put(
            &backup,
            &machine.files.text(KUBELET_CONFIG).unwrap_or_default(),
        );
        let config = machine
            .served
            .get(CLUSTER_KUBELET)
            .cloned()
            .unwrap_or_default();
        machine.files.put(KUBELET_CONFIG, &config);
        Ok(())
    };
    Some(steps().map_or_else(
        |cause| fail(1, format!("error: {cause}")),
        |()| say("[upgrade] SUCCESS!\n"),
    ))
}

fn check_apply(
    machine: &Machine,
    own: &Version,
    target: &Version,
    confirmed: bool,
) -> Result<(), String> {
    let running = tag(machine, "kube-apiserver").and_then(|tag| tag.parse::<Version>().ok());
    Err(
        match running.filter(|_| machine.is_healthy("kube-apiserver")) {
            None => "failed to get config map: connection refused",
            _ if PODS[1..]
                .iter()
                .any(|name| !machine.files.exists(&path(name))) =>
            {
                "[ERROR StaticPodManifest]"
            }
            Some(running) if running.minor().next() < target.minor() => {
                "kubeadm can upgrade only 1 minor version at a time"
            }
            _ if own < target || own.minor() != target.minor() => {
                "the version argument is invalid for this kubeadm"
            }
            _ if !confirmed => "won't proceed; the user didn't answer (Y|y) in order to continue",
            _ => return Ok(()),
        }
        .into(),
    )
}

fn backup_folder(machine: &Machine, kind: &str) -> String {
    format!(
        "/etc/kubernetes/tmp/kubeadm-{kind}-{}",
        machine.clock.strftime("%Y-%m-%d-%H-%M-%S")
    )
}

/// One pod at a time. If one does not come up, all but etcd get their old manifests back.
fn replace_pods(
    machine: &mut Machine,
    target: &Version,
    patches: Option<&str>,
) -> Result<(), String> {
    if !machine.is_healthy("etcd") {
        return Err("etcd cluster is not healthy".into());
    }
    let (manifests, certificate) = manifests(machine, target);
    let (backups, etcd_backup) = (
        backup_folder(machine, "backup-manifests"),
        backup_folder(machine, "backup-etcd"),
    );
    machine
        .files
        .put(&format!("{etcd_backup}/etcd/member/snap/db"), "data");
    let mut replaced = Vec::new();
    for (name, mut manifest) in manifests {
        patches
            .map(|folder| patch::apply(&machine.files, folder, name, &mut manifest))
            .transpose()?;
        if machine
            .pods
            .get(name)
            .is_some_and(|pod| pod.manifest == manifest)
        {
            continue;
        }
        if name == "kube-apiserver" {
            machine
                .files
                .put("/etc/kubernetes/pki/apiserver.crt", &certificate);
        }
        let old = machine
            .files
            .text(&path(name))
            .ok_or(format!("open {}: no such file", path(name)))?;
        machine.files.put(&format!("{backups}/{name}.yaml"), &old);
        replaced.push((name, old));
        machine.files.put(&path(name), &manifest.to_string());
        (0..2).for_each(|_| machine.pass(Duration::from_secs(15)));
        if !machine.is_healthy(name) {
            machine.pass(Duration::from_secs(300));
            for (other, old) in replaced
                .iter()
                .filter(|(other, _)| *other != "etcd" || name == "etcd")
            {
                machine.files.put(&path(other), old);
            }
            return Err(format!(
                "couldn't upgrade control plane, {name} did not start; rolled back"
            ));
        }
    }
    Ok(())
}
