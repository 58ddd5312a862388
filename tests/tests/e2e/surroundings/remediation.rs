//! A health check repairs a control plane that Refit holds.

use anyhow::Result;
use refit_tests::rig::{Shape, text};

use super::{Group, NEW, Old, WRONG, add_wrong_image, cluster_at_rest};
use crate::support::{aim, map_next_minor};

#[tokio::test]
async fn a_held_member_that_dies_is_remediated_even_while_the_manager_is_stopped() -> Result<()> {
    let shape = Shape {
        stacked_etcd: true,
        ..Shape::sized(3, &[])
    };
    let rig = cluster_at_rest(&shape).await?;
    let mut old = Old::of(&rig, Group::ControlPlane).await?;
    add_wrong_image(&rig, WRONG, NEW).await?;
    map_next_minor(&rig, &[(WRONG, None)]).await?;
    aim(&rig, "1.34").await?;
    old.stand_until_blocked("WrongKubelet").await?;
    rig.add_health_check(&shape, "prod-cp", 5).await?;

    let name = old.names.pop_first().unwrap();
    let machine = rig.get("Machine", &name).await?;
    let node = text(&machine, "/status/nodeRef/name").to_owned();
    assert!(rig.etcd_members(&shape)?.contains(&node));
    rig.kill_manager()?;
    assert!(
        rig.delete("Machine", &name).await.is_err(),
        "it is not held"
    );
    rig.guests.freeze(&node);
    let has_left = async || {
        let is_standing = Group::ControlPlane.standing(&rig).await?.contains(&name);
        Ok(!is_standing && !rig.etcd_members(&shape)?.contains(&node))
    };
    old.stand_until("the dead member to leave etcd", has_left)
        .await?;

    rig.start_manager()?;
    let is_gone = async || Ok(rig.find("Machine", &name).await?.is_none());
    old.stand_until("its Machine to go", is_gone).await?;
    old.outlast("the remediation").await?;
    assert!(rig.vms().await?.iter().all(|vm| vm.hostname != node));
    rig.finish()
}
