//! The objects of a management and a workload cluster, at each of [`stored::MOMENTS`].

use std::path::Path;

use anyhow::Result;
use refit_mocks::host::FakeHost;
use refit_tests::{
    rig::{
        Kubelet, LIMIT, Manifests, Objects, Options, Rig, Shape, condition, image_for, is_true,
        items, text,
    },
    stored,
};
use serde_json::{Value, json};

/// Owners come before what they own.
const MANAGEMENT_KINDS: [&str; 16] = [
    "InfrastructureProvider",
    "TemplateProof",
    "PlatformRelease",
    "RefitClusterTemplate",
    "Cluster",
    "RefitCluster",
    "RefitMachineTemplate",
    "KubeadmConfigTemplate",
    "KubeadmControlPlane",
    "MachineDeployment",
    "MachineSet",
    "Machine",
    "RefitMachine",
    "KubeadmConfig",
    "SpareVM",
    "ClusterUpgrade",
];

pub async fn record(folder: &Path) -> Result<()> {
    plain_cluster(folder).await?;
    topology(folder).await
}

async fn all_of(objects: &Objects, kinds: &[&str]) -> Result<Vec<Value>> {
    let mut all = Vec::new();
    for kind in kinds {
        all.extend(objects.list(kind).await?);
    }
    for object in &mut all {
        object["metadata"]
            .as_object_mut()
            .and_then(|metadata| metadata.remove("managedFields"));
        if let Some(token) =
            object.pointer_mut("/spec/joinConfiguration/discovery/bootstrapToken/token")
        {
            *token = json!("abcdef.0123456789abcdef");
        }
    }
    Ok(all)
}

async fn save(rig: &Rig, folder: &Path, moment: &str) -> Result<()> {
    println!("Saving {moment}");
    stored::write(
        folder,
        &format!("{moment}.management"),
        &all_of(rig, &MANAGEMENT_KINDS).await?,
    )?;
    let mut inside = all_of(rig.workload(), &["Node", "Pod", "ConfigMap"]).await?;
    inside.retain(|it| {
        it["kind"] != "ConfigMap"
            || ["kubeadm-config", "refit-upgrade"].contains(&text(it, "/metadata/name"))
    });
    if rig
        .workload()
        .find("DaemonSet", "refit-system/refit-agent")
        .await?
        .is_some()
    {
        inside.extend(all_of(rig.workload(), &["NodeConfigItem", "NodeConfig"]).await?);
    }
    stored::write(folder, &format!("{moment}.workload"), &inside)
}

/// Changes the ClusterUpgrade, and waits until it gives that reason.
async fn ask(rig: &Rig, spec: Value, reason: &str) -> Result<()> {
    rig.patch("ClusterUpgrade", "prod", json!({"spec": spec}))
        .await?;
    rig.wait_until(reason, LIMIT, async || {
        let upgrade = rig.get("ClusterUpgrade", "prod").await?;
        let ready = condition(&upgrade, "Ready");
        Ok(ready["reason"] == reason
            && ready["observedGeneration"] == upgrade["metadata"]["generation"])
    })
    .await
}

async fn map_gpu_flavor(rig: &Rig, shape: &Shape, image: &str) -> Result<()> {
    let usual = shape
        .mapped
        .iter()
        .map(|version| json!({"kubeVersion": version, "template": image_for(version)}));
    let flavored = json!({"kubeVersion": "v1.34.3", "template": image, "flavor": "gpu"});
    let entries: Vec<_> = usual.chain([flavored]).collect();
    rig.patch(
        "InfrastructureProvider",
        "dc1",
        json!({"spec": {"templates": entries}}),
    )
    .await
    .map(drop)
}

async fn plain_cluster(folder: &Path) -> Result<()> {
    let (rig, shape) = (
        Rig::on_with(
            "vsphere",
            Options {
                in_place: true,
                ..Options::default()
            },
        )
        .await?,
        Shape::sized(3, &[("a", 2)]),
    );
    let budget = json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}}});
    rig.create_cluster_with(&shape, |all| {
        all.object("MachineDeployment", "prod-a")["spec"]["rollout"] = budget
    })
    .await?;

    rig.patch(
        "ClusterUpgrade",
        "prod",
        json!({"spec": {"version": "1.34"}}),
    )
    .await?;
    let one_left = async || {
        Ok(rig
            .list("Machine")
            .await?
            .iter()
            .any(|it| it["metadata"]["deletionTimestamp"].is_string()))
    };
    rig.wait_until("the first old Machine to leave", LIMIT, one_left)
        .await?;
    ask(&rig, json!({"suspend": true}), "Suspended").await?;
    rig.wait_until("the second new Machine", LIMIT, async || {
        let machines = rig.list("Machine").await?;
        let new = machines
            .iter()
            .filter(|it| it["spec"]["version"] == "v1.34.3" && is_true(it, "Available"));
        Ok(new.count() == 2 && machines.len() == 6)
    })
    .await?;
    save(&rig, folder, "control-plane-step").await?;

    rig.hand_off(&shape).await?;
    let mirror =
        json!({"name": "example.com", "host": "mirror.example.com", "license": "Bearer sample"});
    let spec = json!({"nodeconfigselector": {"kubernetes.io/os": "linux"}, "runtimecfg": {"registries": [mirror]}});
    let metadata = json!({"name": "mirror"});
    let item = json!({"apiVersion": "node.shturval.tech/v1beta2", "kind": "NodeConfigItem", "metadata": metadata, "spec": spec});
    rig.workload().apply(&item).await?;
    map_gpu_flavor(
        &rig,
        &shape,
        &rig.add_image("mislabelled", Some("v1.34.3"), Kubelet::version("v1.33.4"))
            .await?,
    )
    .await?;
    let groups = json!([{"name": "prod-a", "flavor": "gpu"}]);
    ask(
        &rig,
        json!({"suspend": false, "spares": 1, "groups": groups}),
        "WrongKubelet",
    )
    .await?;
    let has_spare = async || {
        Ok(rig
            .list("SpareVM")
            .await?
            .iter()
            .any(|spare| is_true(spare, "Ready")))
    };
    rig.wait_until("a spare", LIMIT, has_spare).await?;
    save(&rig, folder, "worker-step").await?;

    map_gpu_flavor(&rig, &shape, &image_for("v1.34.3")).await?;
    ask(&rig, json!({"spares": null, "groups": null}), "UpToDate").await?;
    rig.apply_yaml(include_str!("../../../examples/fleet/release.yaml"))
        .await?;
    rig.patch(
        "ClusterUpgrade",
        "prod",
        json!({"spec": {"channel": "stable"}}),
    )
    .await?;
    rig.refit(&["approve", "--release", "platform-2.1.0"])
        .await?
        .success()?;
    let complete = async || {
        Ok(is_true(
            &rig.get("PlatformRelease", "platform-2.1.0").await?,
            "Ready",
        ))
    };
    rig.wait_until("the release", LIMIT, complete).await?;
    save(&rig, folder, "at-rest").await?;

    rig.guests
        .set_image(&image_for("v1.35.1"), Kubelet::NeverJoins);
    rig.enable_proofs()?;
    rig.enable_hooks()?;
    ask(
        &rig,
        json!({"version": "1.35", "channel": null, "approval": "Manual"}),
        "WaitingForProof",
    )
    .await?;
    let booted = async || {
        Ok(rig
            .list("TemplateProof")
            .await?
            .iter()
            .any(|it| it["status"]["booted"].is_string()))
    };
    rig.wait_until("the proof's VM", LIMIT, booted).await?;
    save(&rig, folder, "proof-running").await?;

    rig.guests
        .set_image(&image_for("v1.35.1"), Kubelet::version("v1.35.1"));
    let mut source = json!(FakeHost::source_of("v1.35.1"));
    source["kubeVersion"] = json!("v1.35.1");
    rig.patch(
        "InfrastructureProvider",
        "dc1",
        json!({"spec": {"sources": [source]}}),
    )
    .await?;
    // No host can fetch the programs, so the first order stays where it is.
    ask(
        &rig,
        json!({"strategy": "InPlace", "approval": null}),
        "InPlaceRefused",
    )
    .await?;
    save(&rig, folder, "in-place-step").await?;
    rig.finish()
}

async fn topology(folder: &Path) -> Result<()> {
    let rig = Rig::on_with(
        "vsphere",
        Options {
            topology: true,
            ..Options::default()
        },
    )
    .await?;
    rig.add_image(
        &image_for("v1.34.3"),
        Some("v1.34.3"),
        Kubelet::version("v1.33.4"),
    )
    .await?;
    rig.create_cluster_with(&Shape::sized(1, &[]), Manifests::build_from_class)
        .await?;
    let has_groups =
        async || Ok(items(&rig.get("ClusterUpgrade", "prod").await?, "/status/groups").len() == 3);
    rig.wait_until("the workers", LIMIT, has_groups).await?;
    ask(&rig, json!({"version": "1.34"}), "WrongKubelet").await?;
    save(&rig, folder, "topology-step").await?;
    rig.finish()
}
