//! Refit itself is upgraded from the last release, manager first. `make test-self-upgrade` builds that release.

use std::{env, fs, path::Path};

use anyhow::{Context, Result};
use refit_mocks::host::FakeHost;
use refit_tests::{
    qemu::built,
    rig::{LIMIT, Rig, Shape, image_for, is_true, text},
};
use serde_json::{Value, json};

use crate::support::{arrives_at, item, ready_reason, set_spec, standing_machines};

/// From now on `refit` is that program. What runs already goes on.
fn switch_manager(rig: &Rig, program: &Path) -> Result<()> {
    fs::remove_file(rig.bin().join("refit"))?;
    fs::copy(program, rig.bin().join("refit"))?;
    rig.restart_manager()
}

async fn released_cluster(shape: &Shape) -> Result<Rig> {
    let rig = Rig::shared().await?;
    switch_manager(
        &rig,
        Path::new(&env::var_os("REFIT_RELEASED").context("REFIT_RELEASED must name its `refit`")?),
    )?;
    rig.create_cluster(shape).await?;
    rig.hand_off(shape).await?;
    Ok(rig)
}

async fn upgrade_refit(rig: &Rig, shape: &Shape) -> Result<()> {
    let workload = rig.workload();
    let installed = async || {
        anyhow::Ok(
            workload
                .get("DaemonSet", "refit-system/refit-agent")
                .await?,
        )
    };
    let before = installed().await?;
    switch_manager(rig, &built("refit")?)?;
    let renewed = async || {
        Ok(installed().await?["metadata"]["annotations"] != before["metadata"]["annotations"])
    };
    rig.wait_until("the new manager to install its manifests", LIMIT, renewed)
        .await?;
    assert_eq!(
        installed().await?["spec"],
        before["spec"],
        "the agents would restart"
    );

    rig.start_node_controller(shape).await?;
    let taken_over = async || {
        Ok(workload
            .list("NodeConfig")
            .await?
            .iter()
            .all(|it| it["spec"]["labels"].is_object()))
    };
    rig.wait_until("the new node controller", LIMIT, taken_over)
        .await
}

/// For each node: its revision, and how often it has been rebooted or had a service restarted.
async fn disruptions(rig: &Rig) -> Result<Vec<Value>> {
    let mut all = Vec::new();
    for config in rig.workload().list("NodeConfig").await? {
        let host = rig.guests.host(text(&config, "/metadata/name"))?;
        let starts =
            ["containerd", "kubelet", "kube-apiserver"].map(|service| host.starts(service));
        all.push(json!([
            config["spec"]["revision"],
            config["spec"]["slot"],
            host.reboots(),
            starts
        ]));
    }
    Ok(all)
}

#[tokio::test]
#[ignore = "it needs the last release"]
async fn no_node_is_disrupted_and_a_step_that_has_begun_ends() -> Result<()> {
    let shape = Shape::sized(1, &[("a", 2)]);
    let rig = released_cluster(&shape).await?;
    let arguments = json!([{"param": "GRUB_CMDLINE_LINUX", "value": "hugepages=4"}]);
    rig.workload()
        .apply(&item(
            "pages",
            json!({"nodeconfigselector": {}, "kernelarguments": arguments}),
        ))
        .await?;
    let applied = async || {
        Ok(is_true(
            &rig.workload().get("NodeConfigItem", "pages").await?,
            "Ready",
        ))
    };
    rig.wait_until("the item", LIMIT, applied).await?;
    set_spec(
        &rig,
        json!({"version": "1.34", "groups": [{"name": "prod-a", "canary": {"soakSeconds": 3600}}]}),
    )
    .await?;
    ready_reason(&rig, "ClusterUpgrade", "prod", "Soaking").await?;

    let before = (standing_machines(&rig).await?, disruptions(&rig).await?);
    upgrade_refit(&rig, &shape).await?;
    assert_eq!(
        (standing_machines(&rig).await?, disruptions(&rig).await?),
        before
    );

    set_spec(&rig, json!({"groups": null})).await?;
    arrives_at(&rig, "v1.34.3", 3).await?;
    let images: Vec<_> = rig
        .vms_seen()
        .await?
        .into_iter()
        .map(|vm| vm.image)
        .collect();
    assert_eq!(
        images,
        ["v1.33.4", "v1.34.3"]
            .map(|version| vec![image_for(version); 3])
            .concat()
    );
    rig.finish()
}

#[tokio::test]
#[ignore = "it needs the last release"]
async fn a_node_that_has_its_order_is_upgraded_in_place() -> Result<()> {
    let shape = Shape::sized(1, &[]);
    let rig = released_cluster(&shape).await?;
    let mut source = json!(FakeHost::source_of("v1.34.3"));
    source["kubeVersion"] = json!("v1.34.3");
    rig.patch(
        "InfrastructureProvider",
        "dc1",
        json!({"spec": {"sources": [source]}}),
    )
    .await?;
    set_spec(&rig, json!({"version": "1.34", "strategy": "InPlace"})).await?;
    // The host cannot fetch the programs yet.
    ready_reason(&rig, "ClusterUpgrade", "prod", "InPlaceRefused").await?;

    upgrade_refit(&rig, &shape).await?;
    let node = rig.workload().list("Node").await?.remove(0);
    rig.guests
        .host(text(&node, "/metadata/name"))?
        .serve_version("v1.34.3");
    arrives_at(&rig, "v1.34.3", 1).await?;
    assert_eq!(rig.vms_seen().await?.len(), 1);
    assert!(
        rig.workload().list("Node").await?[0]["metadata"]["annotations"]["node.refit.dev/upgrade"]
            .is_null()
    );
    rig.finish()
}
