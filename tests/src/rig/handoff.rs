//! The node agent on the rig: the manager installs it, and the rig stands in for its pods.

use anyhow::Result;
use refit_crds::node::handoff::{CONFIGURED, GUARDED, NAMESPACE};
use serde_json::{Value, json};

use super::{LIMIT, Rig, Shape, is_true};

impl Rig {
    /// Turns the handoff on, and waits until every running node is configured.
    pub async fn hand_off(&self, shape: &Shape) -> Result<()> {
        let spec = json!({"spec": {"nodeAgent": {"image": "images.test/refit:1"}}});
        self.patch("ClusterUpgrade", &shape.key(), spec).await?;
        let workload = self.workload_of(shape)?;
        let installed = async || {
            workload
                .find("DaemonSet", &format!("{NAMESPACE}/refit-agent"))
                .await
        };
        self.wait_for("the manager to install the node agent", LIMIT, installed)
            .await?;

        self.start_node_controller(shape).await?;
        self.guests.run_agents();
        self.wait_until("the nodes to be configured", LIMIT, async || {
            let is_configured = |node: &Value| {
                let marks = &node["metadata"]["annotations"];
                marks[CONFIGURED] == "true" && marks[GUARDED].is_string()
            };
            Ok(workload.list("Node").await?.iter().all(is_configured)
                && is_true(
                    &self.get("ClusterUpgrade", &shape.key()).await?,
                    "NodeAgentReady",
                ))
        })
        .await
    }

    /// Starts it under its own account, in place of any that runs.
    pub async fn start_node_controller(&self, shape: &Shape) -> Result<()> {
        let login = self
            .workload_of(shape)?
            .login("refit-node-controller", Value::Null)
            .await?;
        let (name, mut controller) = (
            format!("{}-node-controller", shape.name),
            self.refit_command(),
        );
        self.site.kill(&name);
        self.site.serve(
            &name,
            controller.arg("node-controller").env("KUBECONFIG", login),
        )
    }
}
