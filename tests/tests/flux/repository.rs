//! A cluster of one control plane node and one worker, whose manifests are in Git.

use std::{collections::BTreeSet, fs, ops::Deref};

use anyhow::Result;
use refit_tests::{
    checkout,
    rig::{Flux, Kubelet, LIMIT, Manifests, Rig, Shape, condition, image_for, items, text},
};
use serde_json::{Value, json};

use crate::support::{ready_reason, standing_machines};

/// The Cluster, its ClusterUpgrade and its Kustomization.
pub const PROD: &str = "prod";
pub const FOLDER: &str = "clusters/prod";
pub const BAD_IMAGE: &str = "mislabelled";

pub struct Repository<'a> {
    rig: &'a Rig,
    flux: Flux<'a>,
    shape: Shape,
    /// What [`Self::commit_manifests`] writes.
    pub manifests: Manifests,
}

impl<'a> Repository<'a> {
    /// Starts Flux. Nothing is committed yet.
    pub async fn new(rig: &'a Rig) -> Result<Self> {
        let (shape, mut manifests) = (Shape::sized(1, &[("a", 1)]), Manifests(Vec::new()));
        // The Secrets that stand in for a booted cluster's are no user's files.
        let is_for_git =
            |it: &mut Value| it["kind"] != "Secret" || it["metadata"]["labels"].is_null();
        rig.apply_cluster(&shape, |all| {
            manifests.0.extend(all.0.extract_if(.., is_for_git))
        })
        .await?;
        let flux = Flux::start(rig).await?;
        fs::create_dir_all(flux.folder.join(FOLDER))?;
        // Git keeps no empty folder, and Flux prunes nothing for a path that is missing.
        fs::write(flux.folder.join(FOLDER).join(".gitkeep"), "")?;
        Ok(Self {
            rig,
            flux,
            shape,
            manifests,
        })
    }

    /// Commits the manifests, and waits until Flux has made the cluster.
    pub async fn create(&self, kustomization: &Value) -> Result<()> {
        self.commit_manifests("Add the cluster").await?;
        self.rig.apply(kustomization).await?;
        let has_groups = async || Ok(!self.rig.list("MachineDeployment").await?.is_empty());
        self.flux
            .wait_until("the first apply", PROD, |it| {
                it["status"]["inventory"].is_object()
            })
            .await?;
        self.rig.wait_until("the groups", LIMIT, has_groups).await?;
        self.rig.wait_available(&self.shape).await?;
        ready_reason(self.rig, "ClusterUpgrade", PROD, "UpToDate").await?;
        Ok(())
    }

    /// One of the examples, with everything in the scenario's namespace.
    pub fn kustomization(&self, example: &str) -> Result<Value> {
        let example = fs::read_to_string(checkout().join("examples/gitops").join(example))?;
        let mut kustomization: Value = serde_saphyr::from_str(&example)?;
        let namespace = json!(self.rig.namespace("default"));
        kustomization["metadata"]["namespace"] = namespace.clone();
        kustomization["spec"]["sourceRef"]["namespace"] = namespace;
        // So that no test waits a minute for a second try.
        kustomization["spec"]["retryInterval"] = json!("3s");
        Ok(kustomization)
    }

    pub fn upgrade(&mut self) -> &mut Value {
        &mut self.manifests.object("ClusterUpgrade", PROD)["spec"]
    }

    pub fn map(&mut self, version: &str, image: &str) {
        let entries =
            &mut self.manifests.object("InfrastructureProvider", "dc1")["spec"]["templates"];
        let mut entries = entries.as_array_mut().into_iter().flatten();
        let entry = entries.find(|entry| entry["kubeVersion"] == version);
        entry.expect("the version is mapped")["template"] = json!(image);
    }

    /// Maps the version to an image that claims it, and holds the cluster's first.
    pub async fn map_bad_image(&mut self, version: &str) -> Result<()> {
        let kubelet = Kubelet::version(&self.shape.version);
        let image = self
            .rig
            .add_image(BAD_IMAGE, Some(version), kubelet)
            .await?;
        self.map(version, &image);
        Ok(())
    }

    /// Adds the workers' first machine template again, with that many CPUs and the image of that version.
    pub fn add_template(&mut self, name: &str, cpus: u32, version: &str) {
        let mut template = self
            .manifests
            .object("RefitMachineTemplate", "prod-workers")
            .clone();
        template["metadata"]["name"] = json!(name);
        template["spec"]["template"]["spec"]["numCPUs"] = json!(cpus);
        template["spec"]["template"]["spec"]["template"] = json!(image_for(version));
        self.manifests.0.push(template);
    }

    pub async fn commit_manifests(&self, message: &str) -> Result<()> {
        let mut file = String::new();
        for mut object in self.manifests.0.clone() {
            object["metadata"]["namespace"] = json!(self.rig.namespace("default"));
            file += &format!("---\n{}", serde_saphyr::to_string(&object)?);
        }
        fs::write(self.folder.join(FOLDER).join("cluster.yaml"), file)?;
        self.commit(message).await
    }

    /// Waits until Flux is ready at the last commit, and every Node runs that version.
    pub async fn arrives_at(&self, version: &str) -> Result<()> {
        self.wait_ready(PROD).await?;
        self.rig.wait_available(&self.shape).await?;
        let machines = self.rig.list("Machine").await?.len();
        assert_eq!(self.kubelets().await?, vec![version; machines]);
        self.ensure_no_drift(PROD).await
    }

    /// Waits until Refit has refused the first new node, and expects every old one to be there after Flux's next apply.
    pub async fn stops_with(&self, old: &BTreeSet<String>) -> Result<()> {
        ready_reason(self.rig, "ClusterUpgrade", PROD, "WrongKubelet").await?;
        let applies = self.applies()?.len();
        self.reconcile(PROD).await?;
        let has_applied = async || Ok(self.applies()?.len() > applies);
        self.rig
            .wait_until("Flux to apply again", LIMIT, has_applied)
            .await?;
        assert!(standing_machines(self.rig).await?.is_superset(old));
        Ok(())
    }

    /// Waits until Flux reports a failure that has these words, and returns its message.
    pub async fn fails_with(&self, words: &str) -> Result<String> {
        let refusal = async || {
            let kustomization = self.rig.get("Kustomization", PROD).await?;
            let ready = condition(&kustomization, "Ready");
            let message = text(ready, "/message");
            Ok((ready["status"] == "False" && message.contains(words)).then(|| message.to_owned()))
        };
        self.rig
            .wait_for(&format!("Flux to say {words:?}"), LIMIT, refusal)
            .await
    }

    /// Removes the cluster's files, and expects that nothing of it is left.
    pub async fn prune(&self) -> Result<()> {
        self.git(&["rm", "--", &format!("{FOLDER}/*.yaml")])?;
        self.commit("Remove the cluster").await?;
        let is_gone = async || {
            for kind in [
                "Cluster",
                "ClusterClass",
                "ClusterUpgrade",
                "InfrastructureProvider",
                "RefitMachineTemplate",
            ] {
                if !self.rig.list(kind).await?.is_empty() {
                    return Ok(false);
                }
            }
            Ok(self.rig.find("Secret", "dc1-login").await?.is_none())
        };
        self.rig
            .wait_until("the cluster to be gone", LIMIT, is_gone)
            .await?;
        assert_eq!(self.rig.vms().await?.len(), 0);
        self.ensure_no_drift(PROD).await?;
        let kustomization = self.rig.get("Kustomization", PROD).await?;
        assert!(items(&kustomization, "/status/inventory/entries").is_empty());
        Ok(())
    }

    pub async fn kubelets(&self) -> Result<Vec<String>> {
        let nodes = self.rig.workload().list("Node").await?;
        let kubelets = nodes
            .iter()
            .map(|node| text(node, "/status/nodeInfo/kubeletVersion"));
        Ok(kubelets.map(Into::into).collect())
    }

    /// The CPUs of each machine that states them.
    pub async fn stated_cpus(&self) -> Result<Vec<u64>> {
        let machines = self.rig.list("RefitMachine").await?;
        Ok(machines
            .iter()
            .filter_map(|it| it["spec"]["numCPUs"].as_u64())
            .collect())
    }

    /// Expects that the VMs so far were made from the images of these versions, or from the bad one.
    pub async fn has_made(&self, expected: &[&str]) -> Result<()> {
        let seen = self.rig.vms_seen().await?;
        let prefix = image_for("");
        let images = seen.iter().map(|vm| vm.image.trim_start_matches(&prefix));
        assert_eq!(Vec::from_iter(images), expected);
        Ok(())
    }
}

impl<'a> Deref for Repository<'a> {
    type Target = Flux<'a>;

    fn deref(&self) -> &Flux<'a> {
        &self.flux
    }
}

pub const V33: &str = "v1.33.4";
pub const V34: &str = "v1.34.3";
pub const V35: &str = "v1.35.1";
