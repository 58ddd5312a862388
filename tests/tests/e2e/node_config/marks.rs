//! What a kubelet, or an account that may write a Node's status, can and cannot do with the Node's labels and
//! annotations.

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api,
    api::{Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

use super::{CONTROLLER, LIMIT, Workload, item};

const MARKS: [&str; 9] = [
    "upgrade",
    "upgrade-state",
    "approved",
    "guarded",
    "configured",
    "disrupted",
    "cordoned",
    "replacing",
    "certificates-renewed",
];

struct Writer {
    nodes: Api<Node>,
    through_status: bool,
}

impl Writer {
    async fn write(&self, field_manager: &str, node: &str, metadata: Value) -> kube::Result<Node> {
        let params = PatchParams {
            field_manager: Some(field_manager.into()),
            ..PatchParams::default()
        };
        let patch = Patch::Merge(json!({"metadata": metadata}));
        match self.through_status {
            true => self.nodes.patch_status(node, &params, &patch).await,
            false => self.nodes.patch(node, &params, &patch).await,
        }
    }

    async fn is_refused(&self, node: &str, metadata: Value) -> bool {
        let outcome = self.write("test", node, metadata).await;
        matches!(outcome, Err(kube::Error::Api(status)) if status.message.contains("node-marks.refit.dev"))
    }
}

/// An identity with the right to patch, or create, that resource of every Node.
async fn writer(cluster: &Workload, user: &str, group: &str, resource: &str) -> Result<Writer> {
    let (version, name) = (
        "rbac.authorization.k8s.io/v1",
        format!("{user}-{}", resource.replace('/', "-")),
    );
    let rules = json!([{"apiGroups": [""], "resources": [resource], "verbs": ["patch", "create"]}]);
    let role =
        json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name});
    let (metadata, subjects) = (
        json!({"name": name}),
        json!([{"kind": "User", "name": user}]),
    );
    cluster.apply(&json!({"apiVersion": version, "kind": "ClusterRole", "metadata": metadata, "rules": rules})).await?;
    let binding = json!({"apiVersion": version, "kind": "ClusterRoleBinding", "metadata": metadata, "roleRef": role, "subjects": subjects});
    cluster.apply(&binding).await?;
    let writer = Writer {
        nodes: Api::all(cluster.client_for(user, group).await?),
        through_status: resource != "nodes",
    };
    let has_right = async || {
        Ok(writer
            .write(
                "test",
                "mine",
                json!({"annotations": {"example.com/a": user}}),
            )
            .await
            .is_ok())
    };
    cluster.wait_until("the binding", LIMIT, has_right).await?;
    Ok(writer)
}

/// A network plugin, and the kubelet of the Node `mine` by both of its ways.
async fn untrusted_writers(cluster: &Workload) -> Result<[Writer; 3]> {
    Ok([
        writer(cluster, "network", "plugins", "nodes/status").await?,
        writer(cluster, "system:node:mine", "system:nodes", "nodes/status").await?,
        writer(cluster, "system:node:mine", "system:nodes", "nodes").await?,
    ])
}

fn annotation(mark: &str, value: Value) -> Value {
    json!({"annotations": {format!("node.refit.dev/{mark}"): value}})
}

#[tokio::test]
async fn an_order_on_a_node_reaches_no_agent() -> Result<()> {
    let cluster = Workload::start().await?;
    cluster.join("mine", json!({})).await?;
    let order = json!({"version": "v1.34.3", "source": {"packages": {"mirror": "https://files.example.com"}}});
    cluster
        .patch(
            "Node",
            "mine",
            json!({"metadata": annotation("upgrade", json!(order.to_string()))}),
        )
        .await?;
    cluster
        .apply(&item(
            "later",
            json!({"nodeconfigselector": {}, "swap": {}}),
        ))
        .await?;
    cluster.revision("mine", 1).await?;
    assert_eq!(
        cluster.get("NodeConfig", "mine").await?["spec"]["upgrade"],
        Value::Null
    );
    cluster.finish()
}

#[tokio::test]
async fn marks_are_written_only_by_those_whose_they_are() -> Result<()> {
    let cluster = Workload::start().await?;
    let labels = json!({"pool": "a", "node-role.kubernetes.io/control-plane": "", "node.refit.dev/protected": "true"});
    cluster.join("mine", labels).await?;
    cluster
        .patch(
            "Node",
            "mine",
            json!({"metadata": annotation("guarded", json!(""))}),
        )
        .await?;
    let writers = untrusted_writers(&cluster).await?;
    for writer in &writers {
        for mark in MARKS {
            assert!(
                writer
                    .is_refused("mine", annotation(mark, json!("true")))
                    .await,
                "{mark}"
            );
        }
        assert!(
            writer
                .is_refused("mine", annotation("guarded", Value::Null))
                .await
        );
        for labels in [
            json!({"node.refit.dev/protected": null}),
            json!({"node.refit.dev/protected": "false"}),
            json!({"node-role.kubernetes.io/control-plane": null}),
            json!({"node-role.kubernetes.io/ingress": ""}),
            json!({"node-restriction.kubernetes.io/vault": "yes"}),
            json!({"pool": null}),
            json!({"pool": "b"}),
        ] {
            assert!(
                writer.is_refused("mine", json!({"labels": labels})).await,
                "{labels}"
            );
        }
    }

    // What kubelets and storage drivers really do goes on.
    let [_, status, kubelet] = writers;
    for zone in ["east", "west"] {
        let labels =
            json!({"topology.csi.example.com/zone": "east", "topology.kubernetes.io/zone": zone});
        status
            .write("kubelet", "mine", json!({"labels": labels}))
            .await?;
    }
    let register = async |name: &str, mut metadata: Value| {
        metadata["name"] = json!(name);
        let node = serde_json::from_value(json!({"metadata": metadata})).unwrap();
        kubelet
            .nodes
            .create(&PostParams::default(), &node)
            .await
            .is_ok()
    };
    assert!(
        register(
            "plain",
            json!({"labels": {"pool": "a", "node.refit.dev/protected": "true"}})
        )
        .await
    );
    assert!(!register("early", annotation("configured", json!("true"))).await);
    assert!(
        !register(
            "master",
            json!({"labels": {"node-role.kubernetes.io/control-plane": ""}})
        )
        .await
    );

    // Whoever may edit Nodes may protect one and approve its reboot, but not speak for Refit.
    let operator = writer(&cluster, "operator", "people", "nodes").await?;
    operator
        .write("kubectl", "mine", annotation("approved", json!("true")))
        .await?;
    operator
        .write(
            "kubectl",
            "mine",
            json!({"labels": {"node.refit.dev/protected": null}}),
        )
        .await?;
    assert!(
        operator
            .is_refused("mine", annotation("configured", json!("true")))
            .await
    );
    cluster.finish()
}

#[tokio::test]
async fn refit_may_change_all_of_its_marks_in_one_write() -> Result<()> {
    let mut cluster = Workload::start().await?;
    cluster.join("mine", json!({})).await?;
    cluster.controller.terminate(LIMIT).await?;
    let controller = Writer {
        nodes: Api::all(cluster.client_for(CONTROLLER, "people").await?),
        through_status: false,
    };
    let operator = writer(&cluster, "operator", "people", "nodes").await?;
    for value in [json!("true"), Value::Null] {
        let marks = MARKS.map(|mark| (format!("node.refit.dev/{mark}"), value.clone()));
        let all = json!({"annotations": Value::from_iter(marks)});
        assert!(operator.is_refused("mine", all.clone()).await);
        controller.write("refit", "mine", all).await?;
    }
    cluster.api.finish()
}

#[tokio::test]
async fn a_label_that_a_node_gives_itself_selects_no_item() -> Result<()> {
    let cluster = Workload::start().await?;
    cluster.join("mine", json!({"pool": "a"})).await?;
    let [network, status, kubelet] = untrusted_writers(&cluster).await?;
    network
        .write("kubectl-label", "mine", json!({"labels": {"vault": "yes"}}))
        .await?;
    status
        .write("kubectl-label", "mine", json!({"labels": {"safe": "yes"}}))
        .await?;
    // The API server keeps ten writers apart, and forgets who the earlier ones were.
    for turn in 0..12 {
        let name = format!("writer-{turn}");
        network
            .write(&name, "mine", json!({"annotations": {&name: ""}}))
            .await?;
    }
    let forged = json!([{
        "manager": "kubectl-label", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1",
        "fieldsV1": {"f:metadata": {"f:labels": {"f:vault": {}}}},
    }]);
    let forgeries = [
        json!({"managedFields": forged}),
        json!({"managedFields": [{}]}),
        json!({"labels": {"key": "yes"}}),
    ];
    let mut refusals = Vec::new();
    for metadata in forgeries {
        refusals.push(kubelet.is_refused("mine", metadata).await);
    }

    let secret = json!({"registries": [{"name": "example.com", "host": "m.example.com", "license": "Bearer secret"}]});
    for label in ["vault", "safe", "key"] {
        cluster
            .apply(&item(
                label,
                json!({"nodeconfigselector": {label: "yes"}, "runtimecfg": secret}),
            ))
            .await?;
    }
    cluster
        .apply(&item(
            "pool",
            json!({"nodeconfigselector": {"pool": "a"}, "swap": {}}),
        ))
        .await?;
    let config = cluster
        .until("NodeConfig", "mine", |config| {
            !config["spec"]["config"]["swap"].is_null()
        })
        .await?;
    assert_eq!(config["spec"]["sealed"], Value::Null);
    assert_eq!(refusals, [true; 3]);
    let rendered = cluster
        .refit(&["node-config", "render", "--node", "mine", "-o", "json"])
        .await?
        .json()?;
    assert_eq!(rendered["items"], json!(["pool"]));

    // The API server orders writers by the second, so it could forget this one among those above.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    cluster
        .patch(
            "Node",
            "mine",
            json!({"metadata": {"labels": {"key": "yes"}}}),
        )
        .await?;
    cluster
        .until("NodeConfig", "mine", |config| {
            config["spec"]["sealed"].is_object()
        })
        .await?;
    cluster.finish()
}

#[test]
fn the_node_controller_runs_only_on_a_control_plane_node() -> Result<()> {
    let workloads: Vec<Value> =
        serde_saphyr::from_multiple(include_str!("../../../../deploy/node/workloads.yaml"))?;
    let controller = workloads
        .iter()
        .find(|it| it["metadata"]["name"] == "refit-node-controller")
        .unwrap();
    let required = &controller["spec"]["template"]["spec"]["affinity"]["nodeAffinity"];
    let role = json!({"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"});
    assert_eq!(
        required["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"],
        json!([{"matchExpressions": [role]}])
    );
    Ok(())
}
