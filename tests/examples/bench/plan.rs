//! The time of `refit plan -f`, by the number of worker groups.

use std::{fs, process::Command, time::Instant};

use anyhow::{Result, ensure};
use refit_tests::{cache, qemu::built, rig::items};
use serde_json::Value;

use crate::{
    measure::{MAX_GROWTH, median},
    table::Table,
};

const GROUPS: [usize; 2] = [200, 2000];
const ROUNDS: usize = 7;
const CLUSTER: &str = include_str!("../../../examples/upstream/vsphere.yaml");
/// The example has a control plane that takes two steps, and one worker group.
const STEPS_OF_EXAMPLE: usize = 3;

/// A worker group with templates of its own.
fn group(number: usize) -> String {
    format!(
        "---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata: {{name: g{number}}}
spec:
  clusterName: shop
  replicas: 2
  template:
    spec:
      clusterName: shop
      version: v1.33.4
      bootstrap:
        configRef: {{apiGroup: bootstrap.cluster.x-k8s.io, kind: KubeadmConfigTemplate, name: g{number}}}
      infrastructureRef: {{apiGroup: infrastructure.cluster.x-k8s.io, kind: VSphereMachineTemplate, name: g{number}}}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata: {{name: g{number}}}
spec: {{template: {{spec: {{joinConfiguration: {{nodeRegistration: {{criSocket: /run/containerd/containerd.sock}}}}}}}}}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: VSphereMachineTemplate
metadata: {{name: g{number}}}
spec: {{template: {{spec: {{template: ubuntu-kube-v1.33.4, numCPUs: 2}}}}}}
"
    )
}

fn seconds_for(groups: usize) -> Result<f64> {
    let file = tempfile::NamedTempFile::with_suffix(".yaml")?;
    let added: String = (0..groups).map(group).collect();
    fs::write(&file, format!("{CLUSTER}{added}"))?;
    let mut refit = Command::new(built("refit")?);
    refit.args(["plan", "-o", "json", "-f"]).arg(file.path());
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let started = Instant::now();
        let printed = cache::run(&mut refit)?;
        times.push(started.elapsed().as_secs_f64());
        let plan: Value = serde_json::from_str(&printed)?;
        let steps = items(&plan, "/steps").len();
        ensure!(steps == groups + STEPS_OF_EXAMPLE, "it has {steps} steps");
    }
    Ok(median(&times))
}

pub fn run(table: &mut Table) -> Result<()> {
    let [few, many] = GROUPS;
    let (short, long) = (seconds_for(few)?, seconds_for(many)?);
    table.note(&format!("Seconds for {few} groups"), short);
    table.note(&format!("Seconds for {many}"), long);
    table.at_most("Growth", long / short, MAX_GROWTH);
    Ok(())
}
