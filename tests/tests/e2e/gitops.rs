//! The settings of examples/gitops. Neither tool runs here: the test applies Git's objects under each one's field
//! manager, with the ignored paths treated as its documentation says.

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

struct Tool {
    field_manager: &'static str,
    /// A kind and a JSON pointer.
    ignored: Vec<(String, String)>,
    /// Whether a path that differs is left out of the apply, or sent with its live value.
    strips: bool,
}

impl Tool {
    fn new(
        field_manager: &'static str,
        rules: &[Value],
        kind: &str,
        paths: &str,
        strips: bool,
    ) -> Self {
        let of_rule = |rule: &Value| -> Vec<_> {
            items(rule, paths)
                .iter()
                .map(|path| (text(rule, kind).into(), text(path, "").into()))
                .collect()
        };
        Self {
            field_manager,
            ignored: rules.iter().flat_map(of_rule).collect(),
            strips,
        }
    }

    async fn sync(&self, management: &Management, git: &[Value]) -> Result<()> {
        for mut wanted in git.iter().rev().cloned() {
            let kind = text(&wanted, "/kind").to_owned();
            let live = management
                .find(&kind, text(&wanted, "/metadata/name"))
                .await?;
            for (_, path) in self.ignored.iter().filter(|(own, _)| *own == kind) {
                let Some(live) = live.as_ref().and_then(|live| live.pointer(path)) else {
                    continue;
                };
                let (parent, key) = path.rsplit_once('/').unwrap();
                if wanted.pointer(path).is_some_and(|stated| stated != live) {
                    let fields = wanted.pointer_mut(parent).unwrap().as_object_mut().unwrap();
                    // What another manager does not own whole has to be sent, or it would be lost.
                    if self.strips && !live.is_object() {
                        fields.remove(key)
                    } else {
                        fields.insert(key.into(), live.clone())
                    };
                }
            }
            management.apply_as(self.field_manager, &wanted).await?;
        }
        Ok(())
    }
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

async fn upgrades_under(tool: Tool) -> Result<()> {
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
    tool.sync(&management, &git[1..2]).await?;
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
    tool.sync(&management, &git).await?;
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
    tool.sync(&management, &git).await?;
    assert_eq!(health("TemplateNotMapped").await?, "Degraded");

    git[1]["spec"]["version"] = json!("1.34");
    tool.sync(&management, &git).await?;
    let control_plane = group_at(&management, "KubeadmControlPlane", "shop-cp", "v1.34.3").await?;
    tool.sync(&management, &git).await?;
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
        tool.sync(&management, &git).await?;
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

#[tokio::test]
async fn flux_leaves_refits_fields_alone() -> Result<()> {
    let settings = example("flux.yaml")?;
    upgrades_under(Tool::new(
        "kustomize-controller",
        items(&settings, "/spec/ignore"),
        "/target/kind",
        "/paths",
        true,
    ))
    .await
}

#[tokio::test]
async fn argo_cd_leaves_refits_fields_alone() -> Result<()> {
    let settings = example("argocd.yaml")?;
    let rules = items(&settings, "/spec/ignoreDifferences");
    upgrades_under(Tool::new(
        "argocd-controller",
        rules,
        "/kind",
        "/jsonPointers",
        false,
    ))
    .await
}
