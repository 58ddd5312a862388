//! Clusters that were made without Refit's objects.

use anyhow::Result;
use refit_mocks::platform::Platform;
use refit_tests::{
    checkout,
    rig::{Kubelet, LIMIT, Management, Rig, Shape, image_for, is_true, items, text},
    vcsim::Vcsim,
};
use serde_json::{Value, json};

use crate::{
    shop::{INFRASTRUCTURE, group_at, old_contract, play_machine, template_of, upstream_crd},
    support::{
        aim, aim_shop, arrives_at, finding, map_next_minor, object, ready_reason, standing_machines,
    },
};

/// The example cluster on the upstream provider's objects, in a management cluster that has never seen Refit.
pub async fn upstream_shop(vcsim: &Vcsim) -> Result<Management> {
    let management = Management::start_empty().await?;
    management.install_cluster_api_crds().await?;
    let kinds = ["VSphereCluster", "VSphereMachineTemplate", "VSphereMachine"];
    management
        .apply_crds(&kinds.map(|kind| upstream_crd(kind, &["v1beta1"], old_contract())))
        .await?;

    let access = vcsim.access();
    let config = json!(access.config);
    let site = json!({
        "server": config["vcenterAddress"],
        "thumbprint": config["thumbprint"],
        "identityRef": {"kind": "Secret", "name": "shop-login"},
    });
    let example = std::fs::read_to_string(checkout().join("examples/upstream/vsphere.yaml"))?;
    let mut objects = serde_saphyr::from_multiple::<Value>(&example)?.split_off(2);
    objects[3]["spec"]["template"]["spec"]["datacenter"] = config["datacenter"].clone();
    objects.extend([
        object(&format!("{INFRASTRUCTURE}/v1beta1"), "VSphereCluster", "default", "shop", site),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "shop-login"}, "stringData": access.credentials}),
    ]);
    for object in &objects {
        management.apply(object).await?;
    }
    play_machine(&management, "v1.33.4", "shop").await?;
    Ok(management)
}

/// The flag with which a command runs as someone who may only read Cluster API's objects.
pub async fn reader(management: &Management) -> Result<String> {
    let rbac = "rbac.authorization.k8s.io/v1";
    let groups = ["", "controlplane.", "bootstrap.", "infrastructure."]
        .map(|it| format!("{it}cluster.x-k8s.io"));
    management
        .apply(&json!({
            "apiVersion": rbac, "kind": "ClusterRole", "metadata": {"name": "reader"},
            "rules": [{"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list"]}],
        }))
        .await?;
    management
        .apply(&json!({
            "apiVersion": rbac, "kind": "ClusterRoleBinding", "metadata": {"name": "reader"},
            "roleRef": {"kind": "ClusterRole", "name": "reader"},
            "subjects": [{"kind": "Group", "name": "readers"}],
        }))
        .await?;
    let kubeconfig = management.kubeconfig_for("reader", "readers")?;
    let flag = format!("--kubeconfig={}", kubeconfig.display());
    let may_read = async || Ok(management.refit(&["status", "-A", &flag]).await?.code == Some(0));
    management
        .wait_until("the reader's rights", LIMIT / 16, may_read)
        .await?;
    Ok(flag)
}

#[tokio::test]
async fn a_reader_sees_and_plans_a_cluster_before_refit_is_installed_and_init_takes_its_login()
-> Result<()> {
    let vcsim = Vcsim::start().await?;
    for version in ["v1.33.4", "v1.34.3"] {
        vcsim
            .add_template(&format!("ubuntu-kube-{version}"), Some(version))
            .await?;
    }
    let management = upstream_shop(&vcsim).await?;
    let reader = reader(&management).await?;
    let status = management
        .refit(&["status", "-A", &reader])
        .await?
        .success()?;
    assert!(
        status.contains("shop") && status.contains("v1.33.4"),
        "{status}"
    );
    let plan = management
        .refit(&["plan", "-A", "--to=1.34", "-o=json", &reader])
        .await?
        .json()?;
    let line = &plan["clusters"][0];
    assert!(
        line["adopted"] == false && text(line, "/endOfSupport").starts_with("2026-06"),
        "{plan}"
    );
    let blocker = items(line, "/findings")
        .iter()
        .find(|it| it["code"] == "TemplateNotMapped");
    assert!(
        blocker.is_some_and(|it| text(it, "/remedy").contains("refit init shop -n default")),
        "{plan}"
    );

    let printed = management
        .refit(&["init", "shop", &reader])
        .await?
        .success()?;
    management.install_refit_crds().await?;
    management.start_manager()?;
    management.apply_yaml(&printed).await?;
    ready_reason(&management, "ClusterUpgrade", "shop", "UpToDate").await?;
    let is_logged_in = async || {
        Ok(is_true(
            &management.get("InfrastructureProvider", "shop").await?,
            "Ready",
        ))
    };
    management
        .wait_until("the provider", LIMIT / 8, is_logged_in)
        .await?;
    assert_eq!(
        template_of(&management.get("KubeadmControlPlane", "shop-cp").await?),
        "shop"
    );

    let mut map =
        management.get("InfrastructureProvider", "shop").await?["spec"]["templates"].take();
    map.as_array_mut()
        .unwrap()
        .push(json!({"kubeVersion": "v1.34.3", "template": "ubuntu-kube-v1.34.3"}));
    management
        .patch(
            "InfrastructureProvider",
            "shop",
            json!({"spec": {"templates": map}}),
        )
        .await?;
    aim_shop(&management, "1.34").await?;
    let rolled = group_at(&management, "KubeadmControlPlane", "shop-cp", "v1.34.3").await?;
    play_machine(&management, "v1.34.3", template_of(&rolled)).await?;
    group_at(&management, "MachineDeployment", "shop-web", "v1.34.3").await?;
    management.finish()
}

#[tokio::test]
async fn what_init_prints_rolls_nothing_and_upgrades_once_the_next_version_is_mapped() -> Result<()>
{
    let rig = Rig::shared().await?;
    let shape = Shape {
        mapped: Vec::new(),
        ..Shape::sized(1, &[("a", 1)])
    };
    rig.create_cluster_with(&shape, |manifests| manifests.remove("ClusterUpgrade"))
        .await?;
    let old = standing_machines(&rig).await?;
    rig.apply_yaml(&rig.refit(&["init", "prod"]).await?.success()?)
        .await?;
    arrives_at(&rig, "v1.33.4", 2).await?;
    assert_eq!(standing_machines(&rig).await?, old);

    let next = rig
        .add_image(
            &image_for("v1.34.3"),
            Some("v1.34.3"),
            Kubelet::version("v1.34.3"),
        )
        .await?;
    map_next_minor(&rig, &[(&next, None)]).await?;
    rig.refit(&["upgrade", "prod", "--to=1.34"])
        .await?
        .success()?;
    arrives_at(&rig, "v1.34.3", 2).await?;
    assert_eq!(rig.vms_seen().await?.len(), 4);
    rig.finish()
}

#[tokio::test]
async fn a_step_of_the_version_alone_is_held_until_a_new_node_has_installed_it() -> Result<()> {
    let rig = Rig::shared().await?;
    let shape = Shape {
        mapped: Vec::new(),
        ..Shape::sized(1, &[("a", 1)])
    };
    let image = rig
        .add_image(&image_for("v1.33.4"), None, Kubelet::version("v1.33.4"))
        .await?;
    rig.create_cluster_with(&shape, |manifests| {
        manifests.object("InfrastructureProvider", "dc1")["spec"]["versionOnly"] = json!(true);
    })
    .await?;
    let old = standing_machines(&rig).await?;
    aim(&rig, "v1.34.3").await?;
    let blocked = ready_reason(&rig, "ClusterUpgrade", "prod", "WrongKubelet").await?;
    assert!(standing_machines(&rig).await?.is_superset(&old));

    rig.guests.set_image(&image, Kubelet::version("v1.34.3"));
    rig.delete(
        "Machine",
        text(finding(&blocked, "WrongKubelet"), "/subject"),
    )
    .await?;
    arrives_at(&rig, "v1.34.3", 2).await?;
    assert_eq!(rig.list("RefitMachineTemplate").await?.len(), 2);
    rig.finish()
}
