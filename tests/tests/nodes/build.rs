//! A template, built from stock Debian and a local mirror in a network with no route out.

use std::time::Duration;

use anyhow::Result;
use refit_mocks::platform::Platform;
use refit_tests::{
    qemu::template::IMAGE_REPOSITORY,
    rig::{
        items,
        real::{
            builder::{self, Builder, VERSION},
            isolated_after,
        },
    },
};

const PATIENCE: Duration = Duration::from_secs(900);

/// Kubernetes' own package has one, and the mirror's has not.
const KUBELET_UNIT: &str = "
    printf '[Service]\\nExecStart=/usr/bin/kubelet\\n[Install]\\nWantedBy=multi-user.target\\n' >/etc/systemd/system/kubelet.service
    systemctl enable kubelet";

#[test]
fn a_template_is_built_from_stock_debian_and_passes_its_proof() -> Result<()> {
    isolated_after(builder::install, async || {
        let Builder {
            management,
            plugin,
            mirror,
            image_archive,
        } = Builder::start().await?;
        let words = format!(
            "image build --name node --base debian-13 --kube-version {VERSION} --mirror {mirror} \
             --image-repository {IMAGE_REPOSITORY} --image-archive {image_archive}"
        );
        let mut words = Vec::from_iter(words.split(' '));
        words.extend(["--run", KUBELET_UNIT]);
        management
            .spawn_refit(&words)?
            .finish(PATIENCE)
            .await?
            .success()?;
        assert!(plugin.vms().await?.is_empty());

        let provider = async || management.get("InfrastructureProvider", "dc1").await;
        assert_eq!(items(&provider().await?, "/status/templates").len(), 1);
        management
            .refit(&["templates", "dc1", "--prove", "node"])
            .await?
            .success()?;
        let proof = async || {
            let proof = provider().await?["status"]["proofs"][0].clone();
            Ok((proof.is_object() && proof["state"] != "Running").then_some(proof))
        };
        let proof = management.wait_for("the proof", PATIENCE, proof).await?;
        let host = &proof["host"];
        assert!(
            host["kubelet"] == VERSION && host["kubeadm"] == VERSION && host["cgroup"] == 2,
            "{proof}"
        );
        assert_eq!(
            provider().await?["status"]["templates"][0]["state"],
            "Usable"
        );
        management.finish()
    })
}
