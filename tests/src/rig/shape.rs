//! The clusters that tests create, as manifests.

use refit_mocks::platform::Platform;
use serde_json::{Value, json};

use super::{api_server::ApiServer, pki::Pair};

const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";

/// A cluster, its provider, and a ClusterUpgrade of the cluster's name at the running version.
#[derive(Clone, Debug)]
pub struct Shape {
    pub namespace: String,
    pub name: String,
    /// The InfrastructureProvider. Its Secret is `PROVIDER-login`.
    pub provider: String,
    pub version: String,
    /// The versions in the provider's map, each with the image that [`image_for`] names.
    pub mapped: Vec<String>,
    /// The size of `NAME-cp`.
    pub control_plane: u32,
    /// For `("a", 2)`, a MachineDeployment `NAME-a` of 2. All share the templates `NAME-workers`.
    pub workers: Vec<(String, u32)>,
    /// Whether each control plane node has a simulated etcd member, which remediation needs.
    pub stacked_etcd: bool,
}

/// The usual name of the image for a version, before the platform's own spelling.
pub fn image_for(version: &str) -> String {
    format!("debian-12-kube-{version}")
}

impl Shape {
    /// `default/prod` on v1.33.4: prod-cp (3), prod-a (2) and prod-b (2).
    pub fn demo() -> Self {
        Self::sized(3, &[("a", 2), ("b", 2)])
    }

    /// The demo cluster with other counts.
    pub fn sized(control_plane: u32, workers: &[(&str, u32)]) -> Self {
        Self {
            namespace: "default".into(),
            name: "prod".into(),
            provider: "dc1".into(),
            version: "v1.33.4".into(),
            mapped: ["v1.33.4", "v1.34.3", "v1.35.1"].map(String::from).into(),
            control_plane,
            workers: workers
                .iter()
                .map(|(name, replicas)| (name.to_string(), *replicas))
                .collect(),
            stacked_etcd: false,
        }
    }

    /// `namespace/name` of the Cluster and of its ClusterUpgrade.
    pub fn key(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    fn object(&self, api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
        let metadata = json!({"name": name, "namespace": self.namespace});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
    }

    fn secret(&self, name: &str, data: Value) -> Value {
        let metadata = json!({"name": name, "namespace": self.namespace});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})
    }

    /// The credentials Secret and the InfrastructureProvider.
    pub fn provider_manifests(&self, platform: &dyn Platform) -> Manifests {
        let (access, login) = (platform.access(), format!("{}-login", self.provider));
        let entry = |version| json!({"kubeVersion": version, "template": platform.image_name(&image_for(version))});
        let spec = json!({
            "type": access.type_,
            "providerRef": {"apiVersion": "v1", "kind": "Secret", "name": login},
            "config": access.config,
            "templates": self.mapped.iter().map(String::as_str).map(entry).collect::<Value>(),
        });
        let provider = self.object(
            "cluster.shturval.tech/v1beta1",
            "InfrastructureProvider",
            &self.provider,
            spec,
        );
        Manifests(vec![
            self.secret(&login, json!(access.credentials)),
            provider,
        ])
    }

    /// What stands in for the certificates and the kubeconfig of a cluster that really booted.
    pub(super) fn cluster_secrets(&self, workload: &ApiServer) -> anyhow::Result<Vec<Value>> {
        let tls = |pair: Pair| json!({"tls.crt": pair.certificate, "tls.key": pair.key});
        let secrets = [
            // Left to the control plane, it would come after the first try to connect, and the second is 30 s later.
            ("kubeconfig", workload.kubeconfig_secret()?),
            ("ca", tls(workload.authority.own())),
            ("sa", tls(workload.authority.own())),
            ("proxy", tls(workload.authority.own())),
            ("etcd", tls(workload.authority.own())),
            (
                "apiserver-etcd-client",
                tls(workload
                    .authority
                    .client("kube-apiserver-etcd-client", "etcd")?),
            ),
        ];
        let secret = |(purpose, data)| {
            let mut secret = self.secret(&format!("{}-{purpose}", self.name), data);
            secret["metadata"]["labels"] = json!({"cluster.x-k8s.io/cluster-name": self.name});
            secret
        };
        Ok(secrets.map(secret).into())
    }

    /// Everything but the cluster's Secrets, for an API server on the loopback `port`.
    pub fn manifests(&self, platform: &dyn Platform, port: u16) -> Manifests {
        let (control_plane, workers) = (
            format!("{}-cp", self.name),
            format!("{}-workers", self.name),
        );
        let (infrastructure, provider) = (
            format!("{INFRASTRUCTURE}/v1beta1"),
            json!({"name": self.provider}),
        );
        let mut machine = platform.access().machine;
        machine.insert(
            "template".into(),
            json!(platform.image_name(&image_for(&self.version))),
        );
        let machine = json!({"template": {"spec": machine}});
        let site = json!({"providerRef": provider, "controlPlaneEndpoint": {"host": "127.0.0.1", "port": port}});
        let bootstrap = json!({"template": {"spec": {"joinConfiguration": registration()}}});
        let cluster = json!({
            "controlPlaneRef": reference("controlplane.cluster.x-k8s.io", "KubeadmControlPlane", &control_plane),
            "infrastructureRef": reference(INFRASTRUCTURE, "RefitCluster", &self.name),
        });
        let upgrade =
            json!({"clusterName": self.name, "providerRef": provider, "version": self.version});

        let mut manifests = self.provider_manifests(platform);
        manifests.0.extend([
            self.object(&infrastructure, "RefitCluster", &self.name, site),
            self.object(
                &infrastructure,
                "RefitMachineTemplate",
                &control_plane,
                machine.clone(),
            ),
            self.object(&infrastructure, "RefitMachineTemplate", &workers, machine),
            self.object(
                "bootstrap.cluster.x-k8s.io/v1beta2",
                "KubeadmConfigTemplate",
                &workers,
                bootstrap,
            ),
            self.control_plane(&control_plane),
            self.object("cluster.x-k8s.io/v1beta2", "Cluster", &self.name, cluster),
        ]);
        manifests.0.extend(
            self.workers
                .iter()
                .map(|(pool, replicas)| self.worker_group(pool, *replicas, &workers)),
        );
        manifests
            .0
            .push(self.object("refit.dev/v1beta1", "ClusterUpgrade", &self.name, upgrade));
        manifests
    }

    /// External etcd and a stated certificate expiry spare it the two port-forwards, which need a real kubelet.
    fn control_plane(&self, name: &str) -> Value {
        let mut spec = json!({
            "replicas": self.control_plane,
            "version": self.version,
            "machineTemplate": {
                "metadata": {"annotations": {"machine.cluster.x-k8s.io/certificates-expiry": "2100-01-01T00:00:00Z"}},
                "spec": {"infrastructureRef": reference(INFRASTRUCTURE, "RefitMachineTemplate", name)},
            },
            "kubeadmConfigSpec": {
                "initConfiguration": registration(),
                "joinConfiguration": registration(),
            },
        });
        if !self.stacked_etcd {
            spec["kubeadmConfigSpec"]["clusterConfiguration"] = json!({"etcd": {"external": {
                "endpoints": ["https://etcd.invalid:2379"],
                "caFile": "/etc/kubernetes/pki/etcd/ca.crt",
                "certFile": "/etc/kubernetes/pki/apiserver-etcd-client.crt",
                "keyFile": "/etc/kubernetes/pki/apiserver-etcd-client.key",
            }}});
        }
        self.object(
            "controlplane.cluster.x-k8s.io/v1beta2",
            "KubeadmControlPlane",
            name,
            spec,
        )
    }

    fn worker_group(&self, pool: &str, replicas: u32, templates: &str) -> Value {
        let spec = json!({
            "clusterName": self.name,
            "replicas": replicas,
            "selector": {"matchLabels": {"pool": pool}},
            "template": {
                "metadata": {"labels": {"pool": pool}},
                "spec": {
                    "clusterName": self.name,
                    "version": self.version,
                    "bootstrap": {"configRef": reference("bootstrap.cluster.x-k8s.io", "KubeadmConfigTemplate", templates)},
                    "infrastructureRef": reference(INFRASTRUCTURE, "RefitMachineTemplate", templates),
                },
            },
        });
        self.object(
            "cluster.x-k8s.io/v1beta2",
            "MachineDeployment",
            &format!("{}-{pool}", self.name),
            spec,
        )
    }
}

fn reference(group: &str, kind: &str, name: &str) -> Value {
    json!({"apiGroup": group, "kind": kind, "name": name})
}

fn registration() -> Value {
    json!({"nodeRegistration": {"name": "{{ local_hostname }}"}})
}

/// Objects in the order in which they are applied.
#[derive(Clone, Debug)]
pub struct Manifests(pub Vec<Value>);

impl Manifests {
    /// Panics if there is no such object.
    pub fn object(&mut self, kind: &str, name: &str) -> &mut Value {
        let found = self
            .0
            .iter_mut()
            .find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
        found.unwrap_or_else(|| panic!("the manifests have no {kind} {name}"))
    }

    /// Leaves out every object of the kind.
    pub fn remove(&mut self, kind: &str) {
        self.0.retain(|object| object["kind"] != kind);
    }

    /// Puts the example's class and Cluster in place of the groups of `default/prod`, with the templates that they name.
    pub fn build_from_class(&mut self) {
        let site = self.object("RefitCluster", "prod")["spec"].take();
        let mut plane = self.object("KubeadmControlPlane", "prod-cp")["spec"].take();
        let plane = json!({
            "kubeadmConfigSpec": plane["kubeadmConfigSpec"].take(),
            "machineTemplate": {"metadata": plane["machineTemplate"]["metadata"].take()},
        });
        [
            "RefitCluster",
            "KubeadmControlPlane",
            "MachineDeployment",
            "Cluster",
        ]
        .iter()
        .for_each(|it| self.remove(it));
        let template = |api_version, kind, spec| {
            Shape::demo().object(
                api_version,
                kind,
                "prod",
                json!({"template": {"spec": spec}}),
            )
        };
        self.0.push(template(
            "infrastructure.cluster.x-k8s.io/v1beta1",
            "RefitClusterTemplate",
            site,
        ));
        self.0.push(template(
            "controlplane.cluster.x-k8s.io/v1beta2",
            "KubeadmControlPlaneTemplate",
            plane,
        ));
        let example = include_str!("../../../examples/fleet/cluster-class.yaml");
        self.0.extend(
            serde_saphyr::from_multiple::<Value>(example).expect("the example is valid YAML"),
        );
    }
}
