//! Releases, failover and `clusterctl move`, under real Cluster API.

use std::{collections::BTreeSet, fs};

use anyhow::Result;
use refit_tests::{
    cache, checkout,
    rig::{Kubelet, LIMIT, Options, Rig, Shape, clusterctl, image_for, items, text},
};
use serde_json::json;

use crate::support::{aim, arrives_at, map_next_minor, ready_message, ready_reason, set_spec};

const RELEASE: &str = "platform-2.1.0";

#[tokio::test]
async fn three_clusters_follow_a_release_in_two_waves_and_a_bad_template_halts_the_first()
-> Result<()> {
    let rig = Rig::on("vsphere").await?;
    let shapes = ["canary", "east", "west"].map(|name| Shape {
        name: name.into(),
        ..Shape::sized(1, &[])
    });
    for shape in &shapes {
        rig.apply_cluster(shape, |manifests| {
            let upgrade = manifests.object("ClusterUpgrade", &shape.name);
            upgrade["metadata"]["labels"] = json!({"ring": shape.name});
            (upgrade["spec"]["channel"], upgrade["spec"]["version"]) =
                (json!("stable"), json!("Automatic"));
        })
        .await?;
    }
    for shape in &shapes {
        rig.wait_available(shape).await?;
    }
    let bad = rig
        .add_image("mislabelled", Some("v1.34.3"), Kubelet::version("v1.33.4"))
        .await?;
    map_next_minor(&rig, &[(&bad, None)]).await?;
    let example = fs::read_to_string(checkout().join("examples/fleet/release.yaml"))?;
    rig.apply_yaml(&example.replace("soakSeconds: 3600", "soakSeconds: 5"))
        .await?;
    ready_reason(&rig, "PlatformRelease", RELEASE, "AwaitingApproval").await?;
    rig.refit(&["approve", "--release", RELEASE])
        .await?
        .success()?;

    let halted = ready_reason(&rig, "PlatformRelease", RELEASE, "WaveFailed").await?;
    assert!(
        ready_message(&halted).starts_with("halted in wave canary: default/canary is blocked"),
        "{halted}"
    );
    let shown = rig.refit(&["status", "-A"]).await?;
    assert!(
        shown.code == Some(3) && shown.stdout.contains("canary 0/1, rest 0/2"),
        "{shown:?}"
    );
    assert_eq!(rig.vms_seen().await?.len(), 4);

    rig.restart_manager()?;
    map_next_minor(&rig, &[(&image_for("v1.34.3"), None)]).await?;
    ready_reason(&rig, "PlatformRelease", RELEASE, "Complete").await?;
    let fleet = rig.refit(&["status", "-A", "-o", "json"]).await?.json()?;
    assert_eq!(
        Vec::from_iter(
            items(&fleet, "/clusters")
                .iter()
                .map(|it| text(it, "/currentVersion"))
        ),
        ["v1.34.3"; 3]
    );
    let time = |pointer| text(&fleet, pointer).parse::<jiff::Timestamp>();
    for start in [
        "/clusters/1/history/steps/0/started",
        "/clusters/2/history/steps/0/started",
    ] {
        assert!(
            time(start)?
                .duration_since(time("/clusters/0/release/arrived")?)
                .as_secs()
                >= 5,
            "{fleet}"
        );
    }
    assert_eq!(
        (rig.vms_seen().await?.len(), rig.vms().await?.len()),
        (7, 3)
    );
    rig.finish()
}

#[tokio::test]
async fn the_leader_is_killed_during_a_clone_and_the_standby_finishes_with_no_extra_vm()
-> Result<()> {
    let vcsim = std::sync::Arc::new(refit_tests::vcsim::Vcsim::start().await?);
    let rig = Rig::start(
        vcsim.clone(),
        Options {
            shared: true,
            ..Options::default()
        },
    )
    .await?;
    let elect = ["--leader-elect", "--lease-namespace=refit-system"];
    rig.kill_manager()?;
    rig.start_manager_with(&elect)?;
    rig.create_cluster(&Shape::sized(1, &[("a", 2)])).await?;
    let standby = rig.spawn_manager("standby", &elect)?;

    vcsim
        .set_clone_delay(std::time::Duration::from_secs(3))
        .await?;
    aim(&rig, "1.34").await?;
    let cloning = async || Ok(vcsim.calls("CloneVM_Task").await?.count == 5);
    rig.wait_until("the first worker's clone", LIMIT, cloning)
        .await?;
    assert!(
        standby.log().contains("waiting to lead") && !standby.log().contains("is running"),
        "{}",
        standby.log()
    );
    rig.kill_manager()?;
    arrives_at(&rig, "v1.34.3", 3).await?;
    assert_eq!(
        (
            vcsim.calls("CloneVM_Task").await?.count,
            rig.vms().await?.len()
        ),
        (6, 3)
    );
    assert_eq!(
        rig.get("Lease", "refit-system/refit-manager").await?["spec"]["leaseTransitions"],
        1
    );
    drop(standby);
    rig.finish()
}

#[tokio::test]
async fn clusterctl_move_between_two_steps_loses_and_duplicates_nothing() -> Result<()> {
    let (mut clusterctl, rig, shape) = (
        clusterctl()?,
        Rig::on("vsphere").await?,
        Shape::sized(1, &[("a", 1)]),
    );
    let (target, ()) = tokio::try_join!(rig.another_management(), rig.create_cluster(&shape))?;
    for object in &shape.provider_manifests(&*rig.platform).0 {
        target.apply(object).await?;
    }
    set_spec(&rig, json!({"version": "1.34", "spares": 2, "groups": [{"name": "prod-a", "approval": "Manual"}]}))
        .await?;
    ready_reason(&rig, "ClusterUpgrade", "prod", "AwaitingApproval").await?;
    let names = async || {
        anyhow::Ok(BTreeSet::from_iter(
            rig.vms().await?.into_iter().map(|vm| vm.name),
        ))
    };
    let before = names().await?;
    assert_eq!((before.len(), rig.list("SpareVM").await?.len()), (3, 1));

    clusterctl
        .args(["move", "--namespace=default", "--kubeconfig"])
        .arg(&rig.kubeconfig);
    clusterctl.arg("--to-kubeconfig").arg(&target.kubeconfig);
    tokio::task::spawn_blocking(move || cache::run(&mut clusterctl)).await??;
    let moved = ready_reason(&target, "ClusterUpgrade", "prod", "AwaitingApproval").await?;
    assert_eq!(
        Vec::from_iter(
            items(&moved, "/status/steps")
                .iter()
                .map(|it| text(it, "/state"))
        ),
        ["Done", "Pending"]
    );
    for kind in ["ClusterUpgrade", "SpareVM", "RefitMachine"] {
        assert!(rig.list(kind).await?.is_empty(), "a {kind} stayed behind");
    }
    assert_eq!(names().await?, before);

    target
        .refit(&["approve", "prod", "--group", "prod-a"])
        .await?
        .success()?;
    let done = ready_reason(&target, "ClusterUpgrade", "prod", "UpToDate").await?;
    assert_eq!(
        (
            items(&done, "/status/history/steps").len(),
            &done["status"]["nodes"]["upToDateCount"]
        ),
        (2, &json!(2))
    );
    let after = names().await?;
    assert!(
        after.len() == 2 && after.is_subset(&before),
        "{before:?} {after:?}"
    );
    assert_eq!(rig.vms_seen().await?.len(), 4);
    target.finish()?;
    rig.finish()
}
