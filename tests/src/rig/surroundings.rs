//! What real clusters have besides Cluster API and Refit. Each starts only for a scenario that asks.

use std::{collections::BTreeSet, fs, process::Command};

use anyhow::{Context, Result};
use refit_mocks::guest::StackedEtcd;
use serde_json::{Value, json};

use super::{
    ApiServer, MASTERS, Rig, Shape,
    install::{kubernetes_program, stacked_etcd},
    is_true,
    site::flag,
    text,
};
use crate::process::free_port;

impl Rig {
    /// Runs kube-scheduler for the cluster, so that drained pods move.
    pub fn start_scheduler(&self, shape: &Shape) -> Result<()> {
        let workload = self.workload_of(shape)?;
        let login = workload.kubeconfig_for("kube-scheduler", MASTERS)?;
        let mut scheduler = Command::new(kubernetes_program("kube-scheduler")?);
        scheduler.arg(flag("kubeconfig", &login));
        scheduler.args(["--secure-port=0", "--leader-elect=false"]);
        let name = format!("{}-{}-kube-scheduler", shape.namespace, shape.name);
        self.site.serve(&name, &mut scheduler)
    }

    /// The Node of each pod of the Deployment that is ready, is not leaving, and has a running VM under it.
    pub async fn serving_nodes(&self, shape: &Shape, deployment: &str) -> Result<Vec<String>> {
        let vms = self.vms().await?;
        let running = vms.iter().filter(|vm| vm.running);
        let running: BTreeSet<_> = running.map(|vm| vm.hostname.as_str()).collect();
        let workload = self.workload_of(shape)?;
        let pods = workload.select("Pod", &format!("app={deployment}")).await?;
        Ok(pods
            .iter()
            .filter(|pod| is_true(pod, "Ready") && pod["metadata"]["deletionTimestamp"].is_null())
            .map(|pod| text(pod, "/spec/nodeName"))
            .filter(|node| running.contains(node))
            .map(String::from)
            .collect())
    }

    /// A MachineHealthCheck that gives up on a Machine of `group` whose Node is missing or silent for that long.
    pub async fn add_health_check(&self, shape: &Shape, group: &str, seconds: u32) -> Result<()> {
        let label = if group == format!("{}-cp", shape.name) {
            "cluster.x-k8s.io/control-plane-name"
        } else {
            "cluster.x-k8s.io/deployment-name"
        };
        // Unlike `nodeStartupTimeoutSeconds`, this may be under 30 seconds.
        let silent = json!({"type": "NodeReady", "status": "Unknown", "timeoutSeconds": seconds});
        let check = json!({
            "apiVersion": "cluster.x-k8s.io/v1beta2",
            "kind": "MachineHealthCheck",
            "metadata": {"name": group, "namespace": shape.namespace},
            "spec": {
                "clusterName": shape.name,
                "selector": {"matchLabels": {label: group}},
                "checks": {"unhealthyMachineConditions": [silent]},
            },
        });
        self.apply(&check).await.map(drop)
    }

    /// The Nodes that are members of the cluster's stacked etcd.
    pub fn etcd_members(&self, shape: &Shape) -> Result<Vec<String>> {
        let etcd = self.guests.etcd_of(&self.workload_of(shape)?.endpoint());
        etcd.context("its etcd is external")?.member_names()
    }

    /// Cluster API remediates a control plane only if it can list etcd's members, which it never does for an external one.
    pub(super) fn stack_etcd(&self, workload: &ApiServer) -> Result<()> {
        if self.guests.etcd_of(&workload.endpoint()).is_some() {
            return Ok(());
        }
        let name = format!("stacked-etcd-{}", workload.port);
        let folder = self.site.folder.join(&name);
        let (members, kubelet_port) = (folder.join("members"), free_port()?);
        fs::create_dir_all(&members)?;
        let pair = workload.authority.loopback_server()?;
        let (certificate, key) = pair.write(&folder, "tls")?;
        let mut server = Command::new(stacked_etcd()?);
        server.args([
            format!("--listen=127.0.0.1:{kubelet_port}"),
            flag("members", &members),
            flag("cert", &certificate),
            flag("key", &key),
            flag("ca", &workload.authority.own().write(&folder, "ca")?.0),
            format!("--store={}", self.etcd.trim_start_matches("http://")),
        ]);
        self.site.serve(&name, &mut server)?;
        let etcd = StackedEtcd {
            members,
            kubelet_port,
        };
        self.guests.stack_etcd(&workload.endpoint(), etcd);
        Ok(())
    }
}

impl ApiServer {
    /// Its pods wait for [`Rig::start_scheduler`].
    pub async fn add_deployment(&self, name: &str, replicas: u32) -> Result<Value> {
        let labels = json!({"app": name});
        let pod = json!({"containers": [{"name": name, "image": name}]});
        self.apply(&json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": name},
            "spec": {
                "replicas": replicas,
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": pod},
            },
        }))
        .await
    }

    /// Creates or changes the PodDisruptionBudget of a Deployment.
    pub async fn set_budget(&self, deployment: &str, min_available: u32) -> Result<Value> {
        self.apply(&json!({
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": deployment},
            "spec": {"minAvailable": min_available, "selector": {"matchLabels": {"app": deployment}}},
        }))
        .await
    }
}
