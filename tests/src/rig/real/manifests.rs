//! A cluster whose timeouts and probes suit guests that share two cores under emulation.

use refit_mocks::platform::Platform;
use serde_json::{Value, json};

use super::{GATEWAY, balancer, network};
use crate::{
    qemu::template::IMAGE_REPOSITORY,
    rig::{Manifests, Shape},
};

/// The CPUs and MiB of a control plane, and of a worker.
pub const SIZES: [(u32, u32); 2] = [(2, 3072), (1, 1536)];
const PATCHES: &str = "/etc/kubernetes/patches";
/// The others cost more than they give a cluster with no workload.
const CONTROLLERS: &str = "bootstrapsigner,csrapproving,csrsigning,nodelifecycle,serviceaccount,serviceaccount-token,\
    root-ca-cert-publisher,job,podgc";

fn flags<const N: usize>(pairs: [(&str, &str); N]) -> Value {
    pairs
        .iter()
        .map(|(name, value)| json!({"name": name, "value": value}))
        .collect()
}

fn registration() -> Value {
    let timeouts = [
        "controlPlaneComponentHealthCheck",
        "kubeletHealthCheck",
        "kubernetesAPICall",
        "etcdAPICall",
        "tlsBootstrap",
        "discovery",
    ];
    json!({
        "nodeRegistration": {
            "name": "{{ local_hostname }}",
            "ignorePreflightErrors": ["NumCPU"],
            "kubeletExtraArgs": flags([("housekeeping-interval", "55s")]),
        },
        "timeouts": timeouts.into_iter().map(|name| (format!("{name}Seconds"), 900)).collect::<Value>(),
    })
}

/// Under emulation, waking a thread or collecting garbage costs more than the work itself.
const FRUGAL_GO: [(&str, &str); 3] = [
    ("GOMAXPROCS", "1"),
    ("GOGC", "400"),
    ("GODEBUG", "asyncpreemptoff=1"),
];

/// The template's agent may be older than the one under test.
fn before_kubeadm() -> Value {
    let settings = FRUGAL_GO
        .map(|(name, value)| format!("{name}={value}"))
        .join(" ");
    let folder = "/etc/systemd/system/service.d";
    let frugal = format!(
        "mkdir -p {folder} && printf '[Service]\\nEnvironment={settings}\\n' >{folder}/go.conf && \
         systemctl set-property system.slice CPUWeight=40 && systemctl daemon-reload && systemctl restart containerd"
    );
    let agent = "/usr/local/bin/refit-agent";
    let fetch = format!(
        "curl -fsS --retry 20 --retry-all-errors -o {agent}.new {}",
        network::url("refit-agent")
    );
    let renew = format!(
        "{fetch} && chmod +x {agent}.new && mv {agent}.new {agent} && systemctl restart --no-block refit-agent"
    );
    json!([frugal, format!("export {settings}"), renew])
}

fn patient_probes(name: &str) -> Value {
    let probe = |period: u32| json!({"periodSeconds": period, "failureThreshold": 200});
    let mut container =
        json!({"name": name, "startupProbe": probe(15), "livenessProbe": probe(120)});
    container["env"] = flags(FRUGAL_GO);
    // A request is a weight. The API server ends itself if its start takes too long.
    let cpu = match name {
        "kube-apiserver" => "1200m",
        "etcd" => "500m",
        _ => "50m",
    };
    container["resources"] = json!({"requests": {"cpu": cpu}});
    if ["etcd", "kube-apiserver"].contains(&name) {
        container["readinessProbe"] = probe(20);
    }
    let content = json!({"spec": {"containers": [container]}}).to_string();
    json!({"path": format!("{PATCHES}/{name}.json"), "content": content})
}

pub fn cluster(shape: &Shape, platform: &dyn Platform) -> Manifests {
    let mut manifests = shape.manifests(platform, balancer::PORT);
    let [control_plane, workers] = ["cp", "workers"].map(|group| format!("{}-{group}", shape.name));
    manifests.object("RefitCluster", &shape.name)["spec"]["controlPlaneEndpoint"]["host"] =
        json!(GATEWAY);
    let upgrade = &mut manifests.object("ClusterUpgrade", &shape.name)["spec"];
    (upgrade["nodeAgent"], upgrade["stallAfterSeconds"]) = (json!({}), json!(1800));
    for (name, (cpus, memory)) in [&control_plane, &workers].into_iter().zip(SIZES) {
        let machine =
            &mut manifests.object("RefitMachineTemplate", name)["spec"]["template"]["spec"];
        (machine["numCPUs"], machine["memoryMiB"]) = (json!(cpus), json!(memory));
    }
    manifests.object("KubeadmConfigTemplate", &workers)["spec"]["template"]["spec"] =
        json!({"joinConfiguration": registration(), "preKubeadmCommands": before_kubeadm()});

    let mut join = registration();
    join["patches"] = json!({"directory": PATCHES});
    let mut init = join.clone();
    init["skipPhases"] = json!(["addon/coredns", "addon/kube-proxy"]);
    let alone = ("leader-elect", "false");
    let group = manifests.object("KubeadmControlPlane", &control_plane);
    for addon in ["coredns", "kube-proxy"] {
        group["metadata"]["annotations"][format!("controlplane.cluster.x-k8s.io/skip-{addon}")] =
            json!("");
    }
    group["spec"]["machineTemplate"] = json!({"spec": group["spec"]["machineTemplate"]["spec"]});
    group["spec"]["kubeadmConfigSpec"] = json!({
        "clusterConfiguration": {
            "imageRepository": IMAGE_REPOSITORY,
            "encryptionAlgorithm": "ECDSA-P256",
            "etcd": {"local": {"extraArgs": flags([("heartbeat-interval", "500"), ("election-timeout", "5000")])}},
            "apiServer": {"extraArgs": flags([("watch-cache", "false"), ("enable-priority-and-fairness", "false")])},
            "controllerManager": {
                "extraArgs": flags([alone, ("controllers", CONTROLLERS), ("node-monitor-grace-period", "5m")]),
            },
            "scheduler": {"extraArgs": flags([alone])},
        },
        "initConfiguration": init,
        "joinConfiguration": join,
        "files": (["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"].map(patient_probes)),
        "preKubeadmCommands": before_kubeadm(),
    });
    manifests
}
