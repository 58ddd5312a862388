//! The settings of examples/gitops for Argo CD. Its controller does not run here: the test applies Git's objects under
//! its field manager, with the ignored paths treated as its documentation says. tests/tests/flux runs real Flux.

use std::fs;

use anyhow::Result;
use refit_tests::{
    cache, checkout,
    rig::{LIMIT, Management, condition, items, text, tool},
};
use serde_json::{Value, json};

use crate::{
    shop::{empty_shop, group_at, old_contract, play_machine, template_of},
    support::ready_reason,
};

fn example(name: &str) -> Result<Value> {
    Ok(serde_saphyr::from_str(&fs::read_to_string(
        checkout().join("examples/gitops").join(name),
    )?)?)
}

/// Applies Git's objects, each ignored field with its live value.
async fn sync(management: &Management, git: &[Value]) -> Result<()> {
    let application = example("argocd.yaml")?;
    for mut wanted in git.iter().rev().cloned() {
        let kind = text(&wanted, "/kind").to_owned();
        let live = management
            .find(&kind, text(&wanted, "/metadata/name"))
            .await?;
        let rules = items(&application, "/spec/ignoreDifferences").iter();
        let rules = rules.filter(|rule| rule["kind"] == kind);
        for path in rules.flat_map(|rule| items(rule, "/jsonPointers")) {
            let path = text(path, "");
            let present = live.as_ref().and_then(|live| live.pointer(path));
            if let Some((stated, present)) = wanted.pointer_mut(path).zip(present) {
                *stated = present.clone();
            }
        }
        management.apply_as("argocd-controller", &wanted).await?;
    }
    Ok(())
}

/// What the shipped health check says of the object.
fn argo_health(management: &Management, object: &Value) -> Result<String> {
    fn literal(value: &Value) -> String {
        match value {
            Value::Null => "nil".into(),
            Value::Array(items) => format!(
                "{{{}}}",
                Vec::from_iter(items.iter().map(literal)).join(",")
            ),
            Value::Object(fields) => {
                let fields = fields
                    .iter()
                    .map(|(key, value)| format!("[{}]={}", json!(key), literal(value)));
                format!("{{{}}}", Vec::from_iter(fields).join(","))
            }
            scalar => scalar.to_string(),
        }
    }
    let group = text(object, "/apiVersion").split('/').next().unwrap();
    let key = format!(
        "/data/resource.customizations.health.{group}_{}",
        text(object, "/kind")
    );
    let (settings, file) = (
        example("argocd-health.yaml")?,
        management.folder().join("health.lua"),
    );
    fs::write(
        &file,
        format!(
            "obj = {}\nprint((function()\n{}\nend)().status)",
            literal(object),
            text(&settings, &key)
        ),
    )?;
    Ok(cache::run(tool("lua")?.arg(file))?.trim().into())
}

#[tokio::test]
async fn argo_cd_leaves_refits_fields_alone() -> Result<()> {
    let (management, mut git) = empty_shop(&["v1beta1"], old_contract()).await?;
    let health = async |reason| {
        argo_health(
            &management,
            &ready_reason(&management, "ClusterUpgrade", "shop", reason).await?,
        )
    };
    let rolling =
        json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}});
    git[4]["spec"]["rollout"] = json!({"strategy": rolling});

    // The ClusterUpgrade comes first, and before the manager.
    sync(&management, &git[1..2]).await?;
    let unseen = management.get("ClusterUpgrade", "shop").await?;
    assert_eq!(
        (
            &unseen["status"]["observedGeneration"],
            argo_health(&management, &unseen)?
        ),
        (&json!(-1), "Progressing".into())
    );
    management.start_manager()?;
    assert!(
        condition(
            &ready_reason(&management, "ClusterUpgrade", "shop", "ClusterNotFound").await?,
            "Stalled"
        )
        .is_null()
    );
    sync(&management, &git).await?;
    play_machine(&management, "v1.33.4", "shop").await?;
    assert_eq!(health("UpToDate").await?, "Healthy");
    assert_eq!(
        argo_health(
            &management,
            &management.get("InfrastructureProvider", "east").await?
        )?,
        "Healthy"
    );
    git[1]["spec"]["version"] = json!("1.36");
    sync(&management, &git).await?;
    assert_eq!(health("TemplateNotMapped").await?, "Degraded");

    git[1]["spec"]["version"] = json!("1.34");
    sync(&management, &git).await?;
    let control_plane = group_at(&management, "KubeadmControlPlane", "shop-cp", "v1.34.3").await?;
    sync(&management, &git).await?;
    assert_eq!(
        management.get("KubeadmControlPlane", "shop-cp").await?["spec"],
        control_plane["spec"]
    );
    play_machine(&management, "v1.34.3", template_of(&control_plane)).await?;
    let mut expected =
        group_at(&management, "MachineDeployment", "shop-web", "v1.34.3").await?["spec"].take();
    assert_eq!(
        expected["rollout"]["strategy"]["rollingUpdate"]["maxUnavailable"],
        0
    );
    for replicas in [5, 6, 0] {
        (git[4]["spec"]["replicas"], expected["replicas"]) = (json!(replicas), json!(replicas));
        assert_eq!(health("Rolling").await?, "Progressing");
        sync(&management, &git).await?;
        assert!(
            replicas == 0
                || management.get("MachineDeployment", "shop-web").await?["spec"] == expected
        );
    }
    let done =
        async || Ok(management.get("ClusterUpgrade", "shop").await?["status"]["progress"] == 100);
    management.wait_until("the end", LIMIT, done).await?;
    let rotations = management
        .writes()?
        .into_iter()
        .filter(|write| write.is_by_refit() && write.code == 200);
    assert_eq!(
        rotations
            .filter(|write| write.body["spec"].to_string().contains("infrastructureRef"))
            .count(),
        2
    );
    management.finish()
}
