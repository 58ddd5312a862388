//! The least on which a template can be proved: an API server, the manager and vcsim. No guest runs.

use anyhow::{Context, Result};
use refit_mocks::platform::{Platform, PlatformVm};
use serde_json::{Value, json};

use super::{LIMIT, Management, Shape, items, text};
use crate::vcsim::Vcsim;

pub struct ProofSite {
    pub management: Management,
    pub vcsim: Vcsim,
}

impl ProofSite {
    /// Provider default/dc1 with that `spec.proof` and an empty map, on a platform with these templates.
    pub async fn start(templates: &[&str], proof: Value) -> Result<Self> {
        let (management, vcsim) = tokio::try_join!(Management::start(), Vcsim::start())?;
        management.install_cluster_api_crds().await?;
        for template in templates {
            vcsim.add_template(template, None).await?;
        }
        let mut provider = Shape {
            mapped: Vec::new(),
            ..Shape::demo()
        }
        .provider_manifests(&vcsim);
        provider.object("InfrastructureProvider", "dc1")["spec"]["proof"] = proof;
        for object in &provider.0 {
            management.apply(object).await?;
        }
        management.enable_proofs()?;
        let listed = async || {
            let provider = management.get("InfrastructureProvider", "dc1").await?;
            Ok(items(&provider, "/status/inventory").len() == templates.len())
        };
        management
            .wait_until("the templates to be listed", LIMIT, listed)
            .await?;
        Ok(Self { management, vcsim })
    }

    /// Asks for a proof as a user does, and returns the TemplateProof's name.
    pub async fn request(&self, template: &str) -> Result<String> {
        let reply = self
            .management
            .refit(&["templates", "dc1", "--prove", template, "-o", "json"])
            .await?
            .json()?;
        Ok(text(&reply, "/proof").into())
    }

    /// Waits until the manager has seen the proof's VM run.
    pub async fn booted(&self, proof: &str) -> Result<PlatformVm> {
        let seen = async || {
            Ok(self.management.get("TemplateProof", proof).await?["status"]["booted"].is_string())
        };
        self.management
            .wait_until("the proof's VM", LIMIT, seen)
            .await?;
        self.vcsim
            .vms()
            .await?
            .into_iter()
            .find(|vm| vm.name.starts_with(proof))
            .context("the proof has no VM")
    }

    /// Waits until the proof has ended and let go of its VM, and returns the provider's record of it.
    pub async fn result(&self, proof: &str) -> Result<Value> {
        let recorded = async || {
            let proof = self.management.get("TemplateProof", proof).await?;
            let provider = self.management.get("InfrastructureProvider", "dc1").await?;
            let ended = |record: &&Value| {
                record["image"] == proof["spec"]["image"]
                    && record["state"] == proof["status"]["state"]
                    && record["state"] != json!("Running")
            };
            let clean = items(&proof, "/metadata/finalizers").is_empty();
            Ok(items(&provider, "/status/proofs")
                .iter()
                .find(ended)
                .filter(|_| clean)
                .cloned())
        };
        self.management
            .wait_for("the proof's end", LIMIT, recorded)
            .await
    }
}
