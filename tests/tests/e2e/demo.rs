//! The demo cluster's whole life on each platform.

use std::collections::BTreeSet;

use anyhow::Result;
use refit_tests::rig::{LIMIT, Options, ProviderIds, Rig, Shape, text};

async fn is_created_upgraded_and_deleted(platform: &str, provider_ids: ProviderIds) -> Result<()> {
    let (rig, shape) = (
        Rig::on_with(
            platform,
            Options {
                provider_ids,
                shared: true,
                ..Options::default()
            },
        )
        .await?,
        Shape::demo(),
    );
    rig.create_cluster(&shape).await?;
    assert_seven_nodes_run(&rig, "v1.33.4").await?;

    let mut upgrade = rig.spawn_refit(&["upgrade", "prod", "--to", "1.35", "--watch"])?;
    let watched = rig.wait_for("the upgrade", LIMIT, async || upgrade.output());
    let watched = watched.await?;
    assert_each_line_is_news(&watched.stderr);
    watched.success()?;
    assert_seven_nodes_run(&rig, "v1.35.1").await?;
    let images: Vec<_> = rig
        .vms_seen()
        .await?
        .into_iter()
        .map(|vm| vm.image)
        .collect();
    let expected = [("v1.33.4", 7), ("v1.34.3", 3), ("v1.35.1", 7)]
        .map(|(version, vms)| vec![rig.image(version); vms]);
    assert_eq!(images, expected.concat());

    rig.delete_cluster(&shape).await?;
    let left: Vec<_> = rig.vms().await?.into_iter().map(|vm| vm.name).collect();
    assert!(left.is_empty(), "{left:?}");
    rig.finish()
}

fn assert_each_line_is_news(log: &str) {
    let progress: Vec<_> = log.lines().filter(|line| line.contains('%')).collect();
    assert!(progress.len() > 3 && !log.contains("(for "), "{log}");
    assert!(progress.windows(2).all(|pair| pair[0] != pair[1]), "{log}");
}

/// Each Machine has one VM and one Node, and there are no others.
async fn assert_seven_nodes_run(rig: &Rig, version: &str) -> Result<()> {
    let vms = rig.vms().await?;
    let ids: BTreeSet<_> = vms.iter().map(|vm| vm.provider_id.as_str()).collect();
    assert_eq!((vms.len(), ids.len()), (7, 7));
    for objects in [
        rig.list("Machine").await?,
        rig.workload().list("Node").await?,
    ] {
        let kubelets: Vec<_> = objects
            .iter()
            .map(|object| text(object, "/status/nodeInfo/kubeletVersion"))
            .collect();
        assert_eq!(kubelets, [version; 7]);
        assert_eq!(
            objects
                .iter()
                .map(|object| text(object, "/spec/providerID"))
                .collect::<BTreeSet<_>>(),
            ids
        );
    }
    Ok(())
}

#[tokio::test]
async fn on_vsphere() -> Result<()> {
    is_created_upgraded_and_deleted("vsphere", ProviderIds::Absent).await
}

/// `make test-platforms` runs these.
mod elsewhere {
    use super::*;

    #[tokio::test]
    async fn on_openstack() -> Result<()> {
        is_created_upgraded_and_deleted("openstack", ProviderIds::Present).await
    }

    #[tokio::test]
    async fn on_ovirt() -> Result<()> {
        is_created_upgraded_and_deleted("ovirt", ProviderIds::Absent).await
    }

    #[tokio::test]
    async fn on_yandex() -> Result<()> {
        is_created_upgraded_and_deleted("yandex", ProviderIds::Absent).await
    }

    #[tokio::test]
    async fn on_cloud_director() -> Result<()> {
        is_created_upgraded_and_deleted("cloud-director", ProviderIds::Present).await
    }
}
