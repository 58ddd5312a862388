//! containerd, the kubelet and its static pods: each starts only on a configuration that the real one accepts.

use std::time::Duration;

use jiff::{Timestamp, tz::TimeZone};
use refit_agent::host::{Attributes, Output};
use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item};

use super::{Machine, fail, lines, say, shell, systemd::State};

const MANIFESTS: &str = "/etc/kubernetes/manifests";
const CPU_CHECKPOINT: &str = "/var/lib/kubelet/cpu_manager_state";
const POD_START: Duration = Duration::from_secs(10);
const PODS: [(&str, &str, u16); 4] = [
    ("etcd", "127.0.0.1", 2381),
    ("kube-apiserver", "192.0.2.10", 6443),
    ("kube-controller-manager", "127.0.0.1", 10257),
    ("kube-scheduler", "127.0.0.1", 10259),
];
const FEATURE_GATES: [&str; 6] = [
    super::kubeadm::DEAD_GATE,
    "CPUManagerPolicyOptions",
    "CPUManagerPolicyAlphaOptions",
    "CPUManagerPolicyBetaOptions",
    "GracefulNodeShutdown",
    "WatchList",
];
const ADMISSION_PLUGINS: [&str; 4] = [
    "NodeRestriction",
    "AlwaysPullImages",
    "DefaultStorageClass",
    "PodSecurity",
];

#[derive(Clone)]
pub struct Pod {
    text: String,
    pub manifest: Value,
    /// The encryption configuration, as it was when the pod started.
    pub encryption: Option<String>,
    /// None while it crashes.
    pid: Option<u32>,
    ready_from: Timestamp,
}

impl Pod {
    pub fn is_ready(&self, now: Timestamp) -> bool {
        self.pid.is_some() && now >= self.ready_from
    }
}

fn at<'a>(document: &'a DocumentMut, path: &[&str]) -> Option<&'a Item> {
    path.iter()
        .try_fold(document.as_item(), |item, key| item.get(key))
}

pub fn start_containerd(machine: &Machine) -> State {
    let text = machine
        .files
        .text("/etc/containerd/config.toml")
        .unwrap_or_default();
    let whole = text.clone()
        + &machine
            .files
            .text("/usr/bin/containerd")
            .unwrap_or_default();
    let Some(config) = text
        .parse::<DocumentMut>()
        .ok()
        .filter(|_| !machine.is_fatal("containerd", &whole))
    else {
        return State::Crashing;
    };
    let (runtime, images) = match at(&config, &["version"]).and_then(Item::as_integer) {
        Some(3..) => (
            "io.containerd.cri.v1.runtime",
            "io.containerd.cri.v1.images",
        ),
        _ => ("io.containerd.grpc.v1.cri", "io.containerd.grpc.v1.cri"),
    };
    let default = at(
        &config,
        &["plugins", runtime, "containerd", "default_runtime_name"],
    )
    .and_then(Item::as_str);
    let lacks = |name| {
        name != "runc"
            && at(
                &config,
                &["plugins", runtime, "containerd", "runtimes", name],
            )
            .is_none()
    };
    let registry = |key| at(&config, &["plugins", images, "registry", key]);
    let has_path = registry("config_path")
        .and_then(Item::as_str)
        .is_some_and(|path| !path.is_empty());
    let has_mirrors = registry("mirrors")
        .and_then(Item::as_table_like)
        .is_some_and(|table| !table.is_empty());
    if default.is_some_and(lacks) || (has_path && has_mirrors) {
        State::Degraded
    } else {
        State::Running
    }
}

/// The main file, with the drop-ins of `--config-dir` over it.
fn kubelet_configuration(machine: &mut Machine) -> Option<Value> {
    let unit = machine.units.get("kubelet.service")?.clone();
    let files = unit
        .values("EnvironmentFile")
        .filter_map(|path| machine.files.text(path.trim_start_matches('-')));
    let script = format!(
        "{}\necho {}",
        lines(files),
        unit.values("ExecStart").last()?
    );
    let command = shell::run(machine, &script).stdout;
    let command = command.replace("--config-dir ", "--config-dir=");
    let flag = |name| {
        command
            .split_whitespace()
            .rev()
            .find_map(|word| word.strip_prefix(name))
    };
    let mut config: Value =
        serde_saphyr::from_str(&machine.files.text(flag("--config=")?)?).ok()?;
    if config["evictionHard"].is_null() {
        config["evictionHard"] = json!({
            "memory.available": "100Mi", "nodefs.available": "10%", "nodefs.inodesFree": "5%",
            "imagefs.available": "15%", "imagefs.inodesFree": "5%",
        });
    }
    if let Some(folder) = flag("--config-dir=") {
        machine.files.exists(folder).then_some(())?;
        for text in machine.files.texts(folder, ".conf") {
            let drop_in: Value = serde_saphyr::from_str(&text).ok()?;
            (drop_in["kind"] == "KubeletConfiguration" && drop_in["apiVersion"].is_string())
                .then_some(())?;
            for (key, value) in drop_in.as_object()? {
                match (config[key].as_object_mut(), value.as_object()) {
                    (Some(old), Some(new)) => old.extend(new.clone()),
                    _ => config[key] = value.clone(),
                }
            }
        }
    }
    (!super::kubeadm::refuses_settings(machine, &command, &config)).then_some(config)
}

/// What it starts with is left in /run/kubelet/configz, for tests to read.
pub fn start_kubelet(machine: &mut Machine) -> State {
    let Some(config) = kubelet_configuration(machine) else {
        return State::Crashing;
    };
    let one_of = |key: &str, values: &[&str]| {
        config[key]
            .as_str()
            .is_none_or(|value| values.contains(&value))
    };
    let policy = config["cpuManagerPolicy"].as_str().unwrap_or("none");
    let reserved = config["reservedSystemCPUs"]
        .as_str()
        .or(config["systemReserved"]["cpu"].as_str())
        .filter(|_| policy == "static");
    let checkpoint = json!({"policyName": policy, "reserved": reserved}).to_string();
    let mut gates = config["featureGates"].as_object().into_iter().flatten();
    let valid = one_of("cpuManagerPolicy", &["none", "static"])
        && one_of("memoryManagerPolicy", &["None", "Static"])
        && one_of(
            "hairpinMode",
            &["hairpin-veth", "promiscuous-bridge", "none"],
        )
        && config["syncFrequency"]
            .as_str()
            .is_none_or(|duration| !duration.contains(' '))
        && (policy == "none" || reserved.is_some())
        && gates.all(|(gate, _)| FEATURE_GATES.contains(&gate.as_str()))
        && machine
            .files
            .text(CPU_CHECKPOINT)
            .is_none_or(|stored| stored == checkpoint)
        && machine.is_healthy("containerd");
    if !valid || !tune_kernel(machine, config["protectKernelDefaults"] == true) {
        return State::Crashing;
    }
    machine.files.put(CPU_CHECKPOINT, &checkpoint);
    if machine.is_fatal("kubelet", &config.to_string()) {
        return State::Crashing;
    }
    machine
        .files
        .put("/run/kubelet/configz", &config.to_string());
    super::kubeadm::run_kubelet(machine)
}

/// The kubelet sets these values when it starts. If it protects the kernel's, it exits when one differs.
fn tune_kernel(machine: &mut Machine, protects: bool) -> bool {
    let values = [
        ("vm/overcommit_memory", "1\n"),
        ("vm/panic_on_oom", "0\n"),
        ("kernel/panic", "10\n"),
        ("kernel/panic_on_oops", "1\n"),
        ("kernel/keys/root_maxkeys", "1000000\n"),
        ("kernel/keys/root_maxbytes", "25000000\n"),
    ];
    values.iter().all(|(key, value)| {
        let path = format!("/proc/sys/{key}");
        if !protects {
            machine.files.put(&path, value);
        }
        machine.files.text(&path).as_deref() == Some(value)
    })
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
}

/// The host's path for a path in the container.
fn mounted(manifest: &Value, path: &str) -> Option<String> {
    let mounts = manifest["spec"]["containers"][0]["volumeMounts"].as_array()?;
    mounts.iter().find_map(|mount| {
        let rest = path.strip_prefix(mount["mountPath"].as_str()?)?;
        let volume = manifest["spec"]["volumes"]
            .as_array()?
            .iter()
            .find(|volume| volume["name"] == mount["name"])?;
        Some(format!("{}{rest}", volume["hostPath"]["path"].as_str()?))
    })
}

fn pod_starts(machine: &Machine, name: &str, manifest: &Value) -> bool {
    let mut whole = manifest.to_string();
    let mut flags = strings(&manifest["spec"]["containers"][0]["command"])
        .filter_map(|word| word.split_once('='));
    let valid = flags.all(|(flag, value)| match flag {
        "--oidc-ca-file" | "--audit-policy-file" | "--encryption-provider-config" => {
            let content = mounted(manifest, value).and_then(|path| machine.files.text(&path));
            content.inspect(|content| whole += content).is_some()
        }
        "--audit-log-path" => value == "-" || mounted(manifest, value).is_some(),
        "--enable-admission-plugins" | "--disable-admission-plugins" => value
            .split(',')
            .all(|plugin| ADMISSION_PLUGINS.contains(&plugin)),
        "--feature-gates" => value.split(',').all(|gate| {
            gate.split_once('=')
                .is_some_and(|(gate, _)| FEATURE_GATES.contains(&gate))
        }),
        _ => true,
    });
    valid && !machine.is_fatal(name, &whole)
}

/// The kubelet reads every file whose name does not start with a dot, and replaces a pod whose manifest changed.
pub fn sync_pods(machine: &mut Machine) {
    if !machine.is_healthy("kubelet") {
        return;
    }
    let files = &machine.files;
    let has_manifest = |name: &String| files.exists(&format!("{MANIFESTS}/{name}.yaml"));
    machine
        .pods
        .retain(|name, _| has_manifest(name) || PODS.iter().all(|(other, ..)| other != name));
    for text in machine.files.texts(MANIFESTS, "") {
        // Reading YAML at every tick would take most of a test's time.
        let known = machine.pods.values().find(|pod| pod.text == text);
        if known.is_some_and(|pod| pod.pid.is_some()) {
            continue;
        }
        let parse = || {
            serde_json::from_str::<Value>(&text)
                .ok()
                .or_else(|| serde_saphyr::from_str(&text).ok())
        };
        let parsed = known.map_or_else(parse, |pod| Some(pod.manifest.clone()));
        let Some(manifest) = parsed else { continue };
        let name = manifest["metadata"]["name"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        match machine.pods.get(&name) {
            Some(pod) if pod.manifest != manifest => {
                machine.history.push(format!("# started {name}"))
            }
            Some(Pod { pid: Some(_), .. }) => continue,
            _ => {}
        }
        machine.last_pid += 1;
        let pid = pod_starts(machine, &name, &manifest).then_some(machine.last_pid);
        let encryption = strings(&manifest["spec"]["containers"][0]["command"])
            .filter_map(|word| word.strip_prefix("--encryption-provider-config="))
            .last()
            .and_then(|path| machine.files.text(&mounted(&manifest, path)?));
        machine.pods.insert(
            name,
            Pod {
                text,
                encryption,
                manifest,
                pid,
                ready_from: machine.clock + POD_START,
            },
        );
    }
}

pub fn boot_pods(machine: &mut Machine) {
    sync_pods(machine);
    machine
        .pods
        .values_mut()
        .for_each(|pod| pod.ready_from = machine.clock);
}

/// The health endpoints. Those with TLS have certificates that the host does not trust.
pub fn answer(machine: &Machine, url: &str, insecure: bool) -> Option<Output> {
    let (scheme, rest) = url.split_once("://")?;
    let mut servers = PODS.into_iter().chain([("kubelet", "127.0.0.1", 10248)]);
    let (name, ..) =
        servers.find(|(_, address, port)| rest.starts_with(&format!("{address}:{port}/")))?;
    let secure = name.starts_with("kube-");
    (machine.is_healthy(name) && secure == (scheme == "https")).then(|| {
        if secure && !insecure {
            fail(60, "curl: (60) SSL certificate problem")
        } else {
            say("ok")
        }
    })
}

pub fn tool(machine: &mut Machine, program: &str, arguments: &[&str]) -> Option<Output> {
    Some(match (program, arguments) {
        ("ctr", ["plugins", "ls", "id==cri"]) => match machine
            .units
            .get("containerd.service")
            .map(|unit| unit.state)
        {
            Some(State::Running) => {
                say("TYPE ID PLATFORMS STATUS\nio.containerd.grpc.v1 cri linux/amd64 ok\n")
            }
            Some(State::Degraded) => {
                say("TYPE ID PLATFORMS STATUS\nio.containerd.grpc.v1 cri linux/amd64 error\n")
            }
            _ => fail(1, "ctr: failed to dial \"/run/containerd/containerd.sock\""),
        },
        // The kernel keeps 15 characters of a process's name.
        ("pgrep", ["-x", wanted]) => {
            let pods = machine
                .pods
                .iter()
                .filter(|(name, _)| name[..name.len().min(15)] == **wanted);
            let pids = lines(pods.filter_map(|(_, pod)| pod.pid));
            Output {
                code: pids.is_empty().into(),
                ..say(pids)
            }
        }
        ("kubeadm", ["upgrade", rest @ ..]) => super::kubeadm::upgrade(machine, rest)?,
        ("kubeadm", ["certs", "renew", "all"]) => {
            issue_certificate(machine)?;
            say("Done renewing certificates.\n")
        }
        _ => return None,
    })
}

fn issue_certificate(machine: &mut Machine) -> Option<()> {
    let mut request = rcgen::CertificateParams::new(["kubernetes".into()]).ok()?;
    let today = machine.clock.to_zoned(TimeZone::UTC).date();
    request.not_before =
        rcgen::date_time_ymd(today.year().into(), today.month() as u8, today.day() as u8);
    request.not_after = request.not_before + Duration::from_secs(365 * 86400);
    let certificate = request
        .self_signed(&rcgen::KeyPair::generate().ok()?)
        .ok()?;
    machine
        .files
        .put("/etc/kubernetes/pki/apiserver.crt", &certificate.pem());
    Some(())
}

pub fn init_control_plane(machine: &mut Machine) {
    issue_certificate(machine).expect("a certificate can be made");
    for (name, host, port) in PODS {
        let scheme = if name == "etcd" { "HTTP" } else { "HTTPS" };
        let probe = |path| json!({"httpGet": {"host": host, "path": path, "port": "probe-port", "scheme": scheme}});
        let mut container = json!({
            "name": name,
            "command": [name],
            "ports": [{"name": "probe-port", "containerPort": port}],
            "livenessProbe": probe("/livez"),
            "resources": {"requests": {"cpu": "250m"}},
            "volumeMounts": [{"name": "k8s-certs", "mountPath": "/etc/kubernetes/pki", "readOnly": true}],
        });
        if name == "kube-apiserver" {
            container["command"] = json!([
                name,
                "--enable-admission-plugins=NodeRestriction",
                "--secure-port=6443"
            ]);
            container["readinessProbe"] = probe("/readyz");
        }
        let manifest = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "namespace": "kube-system"},
            "spec": {
                "containers": [container],
                "priority": 2000001000,
                "priorityClassName": "system-node-critical",
                "volumes": [{"name": "k8s-certs", "hostPath": {"path": "/etc/kubernetes/pki"}}],
            },
        });
        let path = format!("{MANIFESTS}/{name}.yaml");
        machine
            .files
            .write(
                &path,
                manifest.to_string().as_bytes(),
                Attributes::PRIVATE_FILE,
            )
            .expect("the folder exists");
    }
    boot_pods(machine);
}
