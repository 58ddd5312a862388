//! Upgrades that go wrong, under real Cluster API.

use anyhow::Result;
use refit_tests::rig::{
    Kubelet, LIMIT, MANAGER_USER, Options, ProviderIds, Rig, Shape, image_for, items, text,
};
use serde_json::{Value, json};

use crate::support::{
    aim, arrives_at, event_reasons, finding, map_next_minor, ready_message, ready_reason, set_spec,
    standing_machines,
};

async fn finish_on(rig: &Rig, version: &str, nodes: usize) -> Result<()> {
    arrives_at(rig, version, nodes).await?;
    for machine in rig.list("Machine").await? {
        assert!(machine["metadata"]["annotations"]["refit.dev/hold"].is_null());
    }
    for group in rig.list("MachineDeployment").await? {
        assert_eq!(
            items(&group, "/spec/template/spec/readinessGates"),
            [] as [Value; 0]
        );
    }
    Ok(())
}

#[tokio::test]
async fn u2_a_wrong_image_costs_no_old_node() -> Result<()> {
    let (rig, good) = (Rig::shared().await?, image_for("v1.34.3"));
    rig.create_cluster_with(&Shape::demo(), |manifests| {
        manifests.object("ClusterUpgrade", "prod")["spec"]["groups"] = json!([{"name": "prod-a", "flavor": "gpu"}]);
        let budget =
            json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}}});
        manifests.object("MachineDeployment", "prod-a")["spec"]["rollout"] = budget;
    })
    .await?;
    rig.add_image("mislabelled", Some("v1.34.3"), Kubelet::NeverJoins)
        .await?;
    let old = standing_machines(&rig).await?;
    map_next_minor(&rig, &[("mislabelled", None), ("mislabelled", Some("gpu"))]).await?;
    aim(&rig, "1.34").await?;

    // The wrong node joins while Refit is down, and Cluster API does try to delete an old one.
    let has_vm = async || {
        Ok(rig
            .list("RefitMachine")
            .await?
            .iter()
            .filter(|machine| machine["status"]["initialization"]["provisioned"] == true)
            .count()
            == 8)
    };
    rig.wait_until("the first new VM", LIMIT, has_vm).await?;
    rig.kill_manager()?;
    rig.guests
        .set_image("mislabelled", Kubelet::version("v1.33.4"));
    let vm = rig
        .vms()
        .await?
        .into_iter()
        .find(|vm| vm.image == "mislabelled")
        .unwrap();
    rig.wait_for("its Node", LIMIT, async || {
        rig.workload().find("Node", &vm.hostname).await
    })
    .await?;
    rig.workload()
        .patch(
            "Node",
            &vm.hostname,
            json!({"spec": {"providerID": vm.provider_id}}),
        )
        .await?;
    rig.wait_until("a refused scale-down", LIMIT, async || {
        Ok(event_reasons(&rig)
            .await?
            .contains(&"FailedScaleDown".into()))
    })
    .await?;
    rig.start_manager()?;
    let blocked = ready_reason(&rig, "ClusterUpgrade", "prod", "WrongKubelet").await?;
    assert!(
        ready_message(&blocked)
            .ends_with("from template mislabelled, runs kubelet v1.33.4 instead of v1.34.3")
    );
    assert!(standing_machines(&rig).await?.is_superset(&old));
    assert_eq!(rig.refit(&["status", "prod"]).await?.code, Some(3));

    map_next_minor(&rig, &[(&good, None), ("mislabelled", Some("gpu"))]).await?;
    let worker_stopped = async || {
        Ok(text(
            finding(&rig.get("ClusterUpgrade", "prod").await?, "WrongKubelet"),
            "/subject",
        )
        .starts_with("prod-a"))
    };
    rig.wait_until("the worker's wrong kubelet", LIMIT, worker_stopped)
        .await?;
    // Cluster API alone takes about three seconds for the whole group.
    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
    assert_eq!(standing_machines(&rig).await?.intersection(&old).count(), 4);

    map_next_minor(&rig, &[(&good, None), (&good, Some("gpu"))]).await?;
    finish_on(&rig, "v1.34.3", 7).await?;
    assert_eq!(
        rig.get("MachineDeployment", "prod-a").await?["spec"]["rollout"]["strategy"]["rollingUpdate"]
            ["maxUnavailable"],
        1
    );
    assert_eq!(rig.vms_seen().await?.len(), 7 + 2 + 7);
    rig.finish()
}

/// Makes the API server refuse Refit's rotation of one group, so that it stops just before it.
async fn stop_before(rig: &Rig, group: &str) -> Result<()> {
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["kubeadmcontrolplanes", "machinedeployments"]});
    let namespace = rig.namespace("default");
    let is_other = format!(
        "request.userInfo.username != '{MANAGER_USER}' || request.namespace != '{namespace}'"
    );
    let check = json!({"expression": format!("{is_other} || request.name != '{group}'"), "message": "stopped by the test"});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [check]});
    rig.enforce_policy(group, policy).await
}

#[tokio::test]
async fn u3_a_manager_killed_between_the_copy_and_the_patch_wastes_nothing() -> Result<()> {
    let rig = Rig::on_with(
        "vsphere",
        Options {
            provider_ids: ProviderIds::Present,
            shared: true,
            ..Options::default()
        },
    )
    .await?;
    let groups = ["prod-cp", "prod-a", "prod-b"];
    for group in groups {
        stop_before(&rig, group).await?;
    }
    rig.create_cluster(&Shape::demo()).await?;
    aim(&rig, "1.34").await?;
    for (done, group) in groups.into_iter().enumerate() {
        let copied = async || {
            Ok(rig
                .select("RefitMachineTemplate", "refit.dev/copy")
                .await?
                .len()
                == done + 1)
        };
        rig.wait_until(&format!("the copy for {group}"), LIMIT, copied)
            .await?;
        ready_reason(&rig, "ClusterUpgrade", "prod", "WriteRefused").await?;
        rig.kill_manager()?;
        rig.delete("ValidatingAdmissionPolicyBinding", group)
            .await?;
        rig.start_manager()?;
    }
    finish_on(&rig, "v1.34.3", 7).await?;

    let images: Vec<_> = rig
        .vms_seen()
        .await?
        .into_iter()
        .map(|vm| vm.image)
        .collect();
    assert_eq!(
        images,
        [vec![image_for("v1.33.4"); 7], vec![image_for("v1.34.3"); 7]].concat()
    );
    let created = |resource: &str| -> Result<usize> {
        Ok(rig
            .writes()?
            .iter()
            .filter(|write| write.resource == resource && write.code == 201)
            .count())
    };
    assert_eq!(
        (created("machinesets")?, created("refitmachinetemplates")?),
        (2 + 2, 2 + 3)
    );
    let rotations = rig
        .refit_writes()?
        .into_iter()
        .filter(|write| write.code == 200 && write.body.to_string().contains("infrastructureRef"));
    let rotations: Vec<_> = rotations
        .inspect(|write| {
            assert!(
                write.body["spec"]
                    .to_string()
                    .contains("\"version\":\"v1.34.3\"")
                    && write.body["spec"]["replicas"].is_null()
            )
        })
        .collect();
    assert_eq!(
        rotations
            .iter()
            .map(|write| &write.name)
            .collect::<Vec<_>>(),
        groups
    );
    assert!(event_reasons(&rig).await?.contains(&"StepStarted".into()));
    rig.finish()
}

#[tokio::test]
async fn u6_a_machine_that_never_joins_is_removed_once_a_good_image_is_mapped() -> Result<()> {
    let rig = Rig::shared().await?;
    rig.create_cluster(&Shape::sized(3, &[])).await?;
    rig.add_image("silent", None, Kubelet::NeverJoins).await?;
    let old = standing_machines(&rig).await?;
    map_next_minor(&rig, &[("silent", None)]).await?;
    rig.patch(
        "ClusterUpgrade",
        "prod",
        json!({"spec": {"version": "1.34", "stallAfterSeconds": 2}}),
    )
    .await?;
    // On a busy machine, Cluster API itself is called stalled first.
    let has_stuck_machine = async || {
        let upgrade = ready_reason(&rig, "ClusterUpgrade", "prod", "MachineStalled").await?;
        let is_of_machine = finding(&upgrade, "MachineStalled")["subject"] != "prod-cp";
        Ok(is_of_machine.then_some(upgrade))
    };
    let stalled = rig
        .wait_for("a Machine to stall", LIMIT, has_stuck_machine)
        .await?;
    let stuck = text(finding(&stalled, "MachineStalled"), "/subject");
    assert_eq!(
        standing_machines(&rig)
            .await?
            .difference(&old)
            .collect::<Vec<_>>(),
        [stuck]
    );

    // Taking the target back keeps the same three Machines, and the second try gets stuck again.
    aim(&rig, "1.33").await?;
    finish_on(&rig, "v1.33.4", 3).await?;
    assert_eq!(standing_machines(&rig).await?, old);
    aim(&rig, "1.34").await?;
    rig.wait_until("a second new Machine", LIMIT, async || {
        Ok(rig.vms_seen().await?.len() == 5)
    })
    .await?;

    map_next_minor(&rig, &[(&image_for("v1.34.3"), None)]).await?;
    let done = async || {
        let machines = rig.list("Machine").await?;
        let joined = machines.iter().filter(|machine| {
            machine["metadata"]["deletionTimestamp"].is_null()
                && !machine["status"]["nodeRef"].is_null()
        });
        assert!(joined.count() >= 3, "the control plane lost a member");
        Ok(machines.len() == 3
            && machines
                .iter()
                .all(|machine| machine["spec"]["version"] == "v1.34.3"))
    };
    rig.wait_until("the corrected roll", LIMIT, done).await?;
    finish_on(&rig, "v1.34.3", 3).await?;
    assert_eq!(rig.vms().await?.len(), 3);
    rig.finish()
}

#[tokio::test]
async fn a_node_that_registers_and_does_not_work_costs_no_old_node() -> Result<()> {
    let (rig, image) = (Rig::shared().await?, image_for("v1.34.3"));
    rig.create_cluster_with(&Shape::sized(1, &[("a", 1)]), |manifests| {
        manifests.object("ClusterUpgrade", "prod")["spec"]["groups"] = json!([{"name": "prod-a", "flavor": "gpu"}]);
        let budget =
            json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}}});
        manifests.object("MachineDeployment", "prod-a")["spec"]["rollout"] = budget;
    })
    .await?;
    rig.add_image("slow", Some("v1.34.3"), Kubelet::version("v1.34.3"))
        .await?;
    rig.guests.keep_starting("slow", true);
    let old = standing_machines(&rig).await?;
    let is_unavailable = async |group: &str| {
        let upgrade = rig.get("ClusterUpgrade", "prod").await?;
        let waiting = &upgrade["status"]["waiting"];
        Ok(waiting["reason"] == "MachineNotAvailable"
            && text(waiting, "/subject").starts_with(group))
    };

    map_next_minor(&rig, &[("slow", None), ("slow", Some("gpu"))]).await?;
    aim(&rig, "1.34").await?;
    rig.wait_until("a control plane without pods", LIMIT, async || {
        is_unavailable("prod-cp").await
    })
    .await?;
    set_spec(&rig, json!({"onFailure": "Revert", "stallAfterSeconds": 2})).await?;
    let reverted = ready_reason(&rig, "ClusterUpgrade", "prod", "ImageFailed").await?;
    assert!(
        ready_message(&reverted).contains("is not available"),
        "{reverted}"
    );
    rig.wait_until("its Machine to go", LIMIT, async || {
        Ok(standing_machines(&rig).await? == old)
    })
    .await?;

    set_spec(
        &rig,
        json!({"onFailure": "Halt", "stallAfterSeconds": null}),
    )
    .await?;
    map_next_minor(&rig, &[(&image, None), ("slow", Some("gpu"))]).await?;
    set_spec(&rig, json!({"retry": 1})).await?;
    rig.wait_until("a worker that is not Ready", LIMIT, async || {
        is_unavailable("prod-a").await
    })
    .await?;
    set_spec(&rig, json!({"stallAfterSeconds": 5})).await?;
    ready_reason(&rig, "ClusterUpgrade", "prod", "MachineStalled").await?;
    assert_eq!(standing_machines(&rig).await?.intersection(&old).count(), 1);

    rig.guests.keep_starting("slow", false);
    finish_on(&rig, "v1.34.3", 2).await?;
    assert_eq!(rig.vms_seen().await?.len(), 2 + 1 + 2);
    rig.finish()
}

#[tokio::test]
async fn u7_u8_u11_a_blocked_drain_a_held_scale_up_and_a_deleted_template_each_resume() -> Result<()>
{
    let (rig, shape) = (Rig::shared().await?, Shape::sized(1, &[("a", 1), ("b", 2)]));
    rig.create_cluster(&shape).await?;
    let machine = rig.select("Machine", "pool=a").await?.remove(0);
    let name = text(&machine, "/metadata/name");
    let pod = json!({"nodeName": machine["status"]["nodeRef"]["name"], "containers": [{"name": "db", "image": "db"}]});
    let budget = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}});
    let workload = rig.workload();
    // With two pods the budget passes preflight, but the second never starts.
    for (name, spec) in [
        ("db-1", json!({"containers": pod["containers"]})),
        ("db-0", pod),
    ] {
        workload.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": "db"}}, "spec": spec})).await?;
    }
    workload.apply(&json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "keep-db"}, "spec": budget})).await?;
    aim(&rig, "1.34").await?;

    let names_budget = async || {
        Ok(Some(rig.get("ClusterUpgrade", "prod").await?)
            .filter(|upgrade| ready_message(upgrade).contains("keep-db")))
    };
    let waiting = rig
        .wait_for("the budget to be named", LIMIT, names_budget)
        .await?;
    let message = ready_message(&waiting);
    assert!(
        message.contains(name) && message.contains("default/db-0") && message.contains("(for "),
        "{message}"
    );

    rig.patch(
        "MachineDeployment",
        "prod-b",
        json!({"spec": {"replicas": 4}}),
    )
    .await?;
    let explained = async || {
        Ok(
            finding(&rig.get("ClusterUpgrade", "prod").await?, "ScaleUpHeld")["subject"]
                == "prod-b",
        )
    };
    rig.wait_until("the held scale-up to be explained", LIMIT, explained)
        .await?;
    let mut shared = rig.get("RefitMachineTemplate", "prod-workers").await?;
    rig.delete("RefitMachineTemplate", "prod-workers").await?;
    ready_reason(&rig, "ClusterUpgrade", "prod", "MachineTemplateMissing").await?;
    assert!(workload.get("Pod", "db-0").await?["metadata"]["deletionTimestamp"].is_null());

    shared["metadata"] = json!({"name": "prod-workers"});
    rig.apply(&shared).await?;
    workload
        .patch(
            "PodDisruptionBudget",
            "keep-db",
            json!({"spec": {"minAvailable": 0}}),
        )
        .await?;
    finish_on(&rig, "v1.34.3", 6).await?;

    // Deleting the cluster completes with its template gone and its control plane held.
    rig.guests
        .set_image(&image_for("v1.35.1"), Kubelet::NeverJoins);
    aim(&rig, "1.35").await?;
    ready_reason(&rig, "ClusterUpgrade", "prod", "NodeNotJoined").await?;
    rig.delete("RefitMachineTemplate", "prod-workers").await?;
    rig.delete_cluster(&shape).await?;
    assert!(rig.vms().await?.is_empty());
    rig.finish()
}
