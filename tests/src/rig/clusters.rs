//! Creating and deleting clusters on the rig.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use refit_crds::names::capi::CLUSTER_NAME;
use refit_mocks::guest::Kubelet;
use serde_json::{Value, json};

use super::{
    ApiServer, Manifests, Rig, Shape, image_for,
    objects::{is_true, key, text},
};

/// Long enough for any one upgrade, creation or deletion on a busy machine.
pub const LIMIT: Duration = Duration::from_secs(480);
const NUDGE: &str = "rig.refit.dev/nudge";

impl Rig {
    /// Adds a template whose metadata claims one thing and which holds `kubelet`. Returns its name on the platform.
    pub async fn add_image(
        &self,
        name: &str,
        claim: Option<&str>,
        kubelet: Kubelet,
    ) -> Result<String> {
        let name = self.platform.image_name(name);
        self.guests.set_image(&name, kubelet);
        self.platform.add_template(&name, claim).await?;
        Ok(name)
    }

    /// The platform's name for the usual image of `version`.
    pub fn image(&self, version: &str) -> String {
        self.platform.image_name(&image_for(version))
    }

    /// Applies the cluster and waits until it is available.
    pub async fn create_cluster(&self, shape: &Shape) -> Result<()> {
        self.create_cluster_with(shape, |_| {}).await
    }

    pub async fn create_cluster_with(
        &self,
        shape: &Shape,
        edit: impl FnOnce(&mut Manifests),
    ) -> Result<()> {
        let earlier = self.vms_seen().await?.len();
        self.apply_cluster(shape, edit).await?;
        self.wait_available(shape).await?;
        self.forget_surplus_workers(shape, earlier).await
    }

    /// On a busy machine a MachineSet acts on a stale cache: it makes a Machine too many, and then deletes one.
    /// That VM is no cost of Refit's. One that is left behind, or a second one of a Machine, still counts.
    async fn forget_surplus_workers(&self, shape: &Shape, earlier: usize) -> Result<()> {
        let (machines, live) = (self.members(shape, "Machine").await?, self.vms().await?);
        for vm in &self.vms_seen().await?[earlier..] {
            let mut pools = shape.workers.iter().map(|(pool, _)| pool);
            let is_worker =
                pools.any(|pool| vm.name.starts_with(&format!("{}-{pool}-", shape.name)));
            let mut names = machines.iter().map(|it| text(it, "/metadata/name"));
            let has_machine = names.any(|name| vm.name.starts_with(name));
            let is_live = live.iter().any(|it| it.provider_id == vm.provider_id);
            if is_worker && !has_machine && !is_live {
                self.guests.forget_vm(&vm.provider_id);
            }
        }
        Ok(())
    }

    /// Applies the cluster's manifests after `edit`, without waiting. Its images are added as honest
    /// ones, except those that the test has added already.
    pub async fn apply_cluster(
        &self,
        shape: &Shape,
        edit: impl FnOnce(&mut Manifests),
    ) -> Result<()> {
        for version in shape.mapped.iter().chain([&shape.version]) {
            if !self.guests.knows_image(&self.image(version)) {
                self.add_image(
                    &image_for(version),
                    Some(version),
                    Kubelet::version(version),
                )
                .await?;
            }
        }
        let workload = self.assign_workload(shape).await?;
        if shape.stacked_etcd {
            self.stack_etcd(&workload)?;
        }
        let mut manifests = shape.manifests(&*self.platform, workload.port);
        manifests.0.splice(..0, shape.cluster_secrets(&workload)?);
        edit(&mut manifests);
        self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": shape.namespace}})).await?;
        for object in &manifests.0 {
            self.apply(object).await?;
        }
        Ok(())
    }

    /// The API server of the rig's first cluster.
    pub fn workload(&self) -> &ApiServer {
        &self.first_workload
    }

    /// Takes the first cluster's API server down for that long, as a real one is while its only pod restarts.
    pub async fn interrupt_workload(&self, outage: Duration) -> Result<()> {
        self.first_workload.interrupt(&self.site, outage).await
    }

    pub fn workload_of(&self, shape: &Shape) -> Result<Arc<ApiServer>> {
        self.workloads()
            .get(&shape.key())
            .cloned()
            .with_context(|| format!("{} was never applied", shape.key()))
    }

    async fn assign_workload(&self, shape: &Shape) -> Result<Arc<ApiServer>> {
        if let Ok(workload) = self.workload_of(shape) {
            return Ok(workload);
        }
        let mut workload = self.first_workload.clone();
        if !self.workloads().is_empty() {
            let name = format!("workload-{}-{}", shape.namespace, shape.name);
            workload = Arc::new(ApiServer::spawn(&self.site, &name, &self.etcd).await?);
            super::complete_workload(&self.site, &workload, &self.guests).await?;
        }
        self.workloads().insert(shape.key(), workload.clone());
        Ok(workload)
    }

    /// The cluster's objects of a kind that Cluster API labels, such as Machine.
    pub async fn members(&self, shape: &Shape, kind: &str) -> Result<Vec<Value>> {
        let mut members = self
            .select(kind, &format!("{CLUSTER_NAME}={}", shape.name))
            .await?;
        members.retain(|member| {
            text(member, "/metadata/namespace") == self.namespace(&shape.namespace)
        });
        Ok(members)
    }

    /// Waits until the Cluster is available and each group has all its Machines, available and up to date.
    pub async fn wait_available(&self, shape: &Shape) -> Result<()> {
        let mut round = 0_u32;
        self.wait_until(
            &format!("cluster {} to be available", shape.key()),
            LIMIT,
            async || {
                round += 1;
                if round.is_multiple_of(5) {
                    self.nudge(shape, round).await?;
                }
                Ok(
                    is_true(&self.get("Cluster", &shape.key()).await?, "Available")
                        && self.groups_are_full(shape).await?,
                )
            },
        )
        .await
    }

    async fn groups_are_full(&self, shape: &Shape) -> Result<bool> {
        let mut groups = self.members(shape, "KubeadmControlPlane").await?;
        groups.extend(self.members(shape, "MachineDeployment").await?);
        Ok(groups.iter().all(|group| {
            let (wanted, status) = (&group["spec"]["replicas"], &group["status"]);
            let counts = ["replicas", "availableReplicas", "upToDateReplicas"];
            status["observedGeneration"] == group["metadata"]["generation"]
                && counts
                    .iter()
                    .all(|count| status[count].as_u64().unwrap_or_default() == *wanted)
        }))
    }

    /// A group that found the control plane not ready looks again only after 15 or 20 seconds, or when it changes.
    async fn nudge(&self, shape: &Shape, round: u32) -> Result<()> {
        for kind in ["KubeadmControlPlane", "MachineSet"] {
            for group in self.members(shape, kind).await? {
                if group["status"]["replicas"].as_u64() < group["spec"]["replicas"].as_u64() {
                    let annotate = json!({"metadata": {"annotations": {NUDGE: round.to_string()}}});
                    self.patch(kind, &key(&group), annotate).await?;
                }
            }
        }
        Ok(())
    }

    /// Deletes the Cluster and waits until it is gone.
    pub async fn delete_cluster(&self, shape: &Shape) -> Result<()> {
        self.delete("Cluster", &shape.key()).await?;
        let gone = async || Ok(self.find("Cluster", &shape.key()).await?.is_none());
        self.wait_until(&format!("cluster {} to be gone", shape.key()), LIMIT, gone)
            .await
    }
}
