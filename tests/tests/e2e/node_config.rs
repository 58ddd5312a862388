//! NodeConfigItems and the real node controller, under its own account. The tests play the agents.

mod access;
mod controller;
mod marks;
mod render;
mod schema;
mod spread;

use std::{fs, ops::Deref, time::Duration};

use anyhow::Result;
use refit_crds::node::handoff::STARTUP_TAINT;
use refit_planner::node::seal::NodeKey;
use refit_tests::{
    checkout,
    process::Process,
    rig::{Management, text},
};
use serde_json::{Value, json};

use crate::support::item;

const LIMIT: Duration = Duration::from_secs(120);
const CONTROLLER: &str = "system:serviceaccount:refit-system:refit-node-controller";

fn key_of(node: &str) -> NodeKey {
    let mut seed = [7; 32];
    seed[8..8 + node.len()].copy_from_slice(node.as_bytes());
    NodeKey::new(&seed)
}

/// An API server with deploy/node applied and the node controller running.
struct Workload {
    controller: Process,
    api: Management,
}

impl Workload {
    async fn start() -> Result<Self> {
        let api = Management::start().await?;
        for file in ["access.yaml", "workloads.yaml"] {
            api.apply_yaml(&fs::read_to_string(
                checkout().join("deploy/node").join(file),
            )?)
            .await?;
        }
        api.await_policies().await?;
        Ok(Self {
            controller: Self::spawn(&api, "node-controller").await?,
            api,
        })
    }

    async fn spawn(api: &Management, log: &str) -> Result<Process> {
        let mut refit = api.refit_command();
        refit
            .env(
                "KUBECONFIG",
                api.login("refit-node-controller", Value::Null).await?,
            )
            .arg("node-controller");
        Process::spawn(&mut refit, &api.folder().join(format!("{log}.log")))
    }

    async fn restart_controller(&mut self) -> Result<()> {
        self.controller.terminate(LIMIT).await?;
        self.controller = Self::spawn(&self.api, "node-controller").await?;
        Ok(())
    }

    /// Registers a tainted Node, whose agent then reports.
    async fn join(&self, name: &str, labels: Value) -> Result<()> {
        let node = json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {"name": name, "labels": labels},
            "spec": {"taints": [{"key": STARTUP_TAINT, "effect": "NoSchedule"}]},
        });
        let uid = self.apply(&node).await?["metadata"]["uid"].clone();
        self.until("NodeConfig", name, |config| {
            config["spec"]["nodeUID"] == uid
        })
        .await?;
        self.boot(name, "first").await
    }

    async fn boot(&self, name: &str, boot_id: &str) -> Result<()> {
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}], "nodeInfo": {"bootID": boot_id}});
        self.patch_status("Node", name, status).await?;
        self.patch_status(
            "NodeConfig",
            name,
            json!({"publicKey": key_of(name).public(), "bootId": boot_id}),
        )
        .await?;
        Ok(())
    }

    /// The node's revision, once it comes from this many items.
    async fn revision(&self, name: &str, items: usize) -> Result<String> {
        let sent = |config: &Value| {
            config["spec"]["revision"] != ""
                && config["spec"]["items"].as_array().map_or(0, Vec::len) == items
        };
        Ok(text(
            &self.until("NodeConfig", name, sent).await?,
            "/spec/revision",
        )
        .into())
    }

    async fn report_applied(&self, name: &str, items: usize) -> Result<()> {
        let revision = self.revision(name, items).await?;
        let status = json!({"phase": "Applied", "observedRevision": revision, "appliedRevision": revision, "request": null});
        self.patch_status("NodeConfig", name, status)
            .await
            .map(drop)
    }

    async fn until(&self, kind: &str, name: &str, test: impl Fn(&Value) -> bool) -> Result<Value> {
        let probe = async || Ok(self.find(kind, name).await?.filter(&test));
        match self.wait_for(&format!("{kind} {name}"), LIMIT, probe).await {
            Err(error) => Err(error.context(format!(
                "{:?}\n{}",
                self.find(kind, name).await?,
                self.controller.log()
            ))),
            found => found,
        }
    }

    /// Fails if RBAC refused the controller a write, or if it has ended.
    fn finish(mut self) -> Result<()> {
        self.controller.ensure_running()?;
        let refused: Vec<_> = self
            .writes()?
            .into_iter()
            .filter(|it| it.user == CONTROLLER && it.code == 403)
            .collect();
        assert!(refused.is_empty(), "{refused:?}");
        drop(self.controller);
        self.api.finish()
    }
}

impl Deref for Workload {
    type Target = Management;

    fn deref(&self) -> &Management {
        &self.api
    }
}
