//! Spares and the limit on clones, against vcsim.

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;
use futures::future::try_join_all;
use refit_mocks::platform::Platform;
use refit_tests::rig::{LIMIT, condition, image_for, text};
use serde_json::json;

use crate::{
    site::Site,
    support::{object, ready_reason},
};

async fn add_spare(site: &Site, name: &str) -> Result<()> {
    let spec =
        json!({"clusterName": "prod", "group": "a", "machine": {"template": image_for("v1.33.4")}});
    let mut spare = object("refit.dev/v1beta1", "SpareVM", "default", name, spec);
    spare["metadata"]["labels"] = json!({"cluster.x-k8s.io/cluster-name": "prod"});
    site.management.apply(&spare).await?;
    ready_reason(&site.management, "SpareVM", name, "Cloned")
        .await
        .map(drop)
}

#[tokio::test]
async fn a_spare_holds_no_secret_goes_to_one_machine_and_is_deleted_with_it() -> Result<()> {
    let site = Site::start().await?;
    let Site { management, vcsim } = &site;
    try_join_all(["s0", "s1", "unused"].map(|name| add_spare(&site, name))).await?;
    assert!(
        vcsim
            .vms()
            .await?
            .iter()
            .all(|vm| !vm.running && vm.user_data.is_none())
    );
    management.delete("SpareVM", "unused").await?;
    management
        .wait_until("the unused VM to go", LIMIT, async || {
            Ok(site.vm_count().await? == 2)
        })
        .await?;

    // All five want a spare at the same moment, and the manager dies while they settle it.
    let names = ["m0", "m1", "m2", "m3", "m4"];
    try_join_all(names.map(|name| site.add_machine("default", name, json!({})))).await?;
    management.restart_manager()?;
    let machines = try_join_all(names.map(|name| site.reports(name, "Running"))).await?;
    let ids: BTreeSet<_> = machines
        .iter()
        .map(|machine| text(machine, "/spec/providerID"))
        .collect();
    let mut taken: Vec<_> = machines
        .iter()
        .map(|it| text(it, "/metadata/annotations/refit.dev~1spare"))
        .collect();
    taken.sort();
    assert_eq!((ids.len(), &taken[..]), (5, &["", "", "", "s0", "s1"][..]));
    assert!(
        vcsim
            .vms()
            .await?
            .iter()
            .all(|vm| vm.running && vm.user_data.is_some())
    );
    assert_eq!(
        (
            site.vm_count().await?,
            management.list("SpareVM").await?.len()
        ),
        (5, 0)
    );
    try_join_all(names.map(|name| site.remove(name))).await?;

    add_spare(&site, "orphan").await?;
    management
        .patch("SpareVM", "orphan", json!({"spec": {"claimedBy": "m0"}}))
        .await?;
    management
        .wait_until("a gone machine's spare to go", LIMIT, async || {
            Ok(site.vm_count().await? == 0)
        })
        .await?;
    site.management.finish()
}

#[tokio::test]
async fn a_provider_clones_no_more_vms_at_once_than_its_limit() -> Result<()> {
    let site = Site::start().await?;
    let Site { management, vcsim } = &site;
    management
        .patch(
            "InfrastructureProvider",
            "dc1",
            json!({"spec": {"maxConcurrentClones": 2}}),
        )
        .await?;
    vcsim.set_clone_delay(Duration::from_secs(2)).await?;
    try_join_all(
        ["m0", "m1", "m2", "m3", "m4"].map(|name| site.add_machine("default", name, json!({}))),
    )
    .await?;
    let mut reasons = BTreeSet::new();
    let all_run = async || {
        let begun = vcsim.calls("CloneVM_Task").await?.count;
        assert!(
            begun <= site.vm_count().await? + 2,
            "more than two clones run"
        );
        let machines = management.list("RefitMachine").await?;
        reasons.extend(
            machines
                .iter()
                .map(|machine| text(condition(machine, "Ready"), "/reason").to_owned()),
        );
        Ok(machines
            .iter()
            .all(|machine| machine["spec"]["providerID"].is_string()))
    };
    management
        .wait_until("all five VMs", LIMIT, all_run)
        .await?;
    assert!(reasons.contains("WaitingForOtherClones"), "{reasons:?}");
    site.management.finish()
}
