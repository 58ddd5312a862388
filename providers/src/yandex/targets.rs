//! An instance's place in the target group of the user's load balancer.
//!
//! A label on the instance names the group, since a deletion does not get the machine's options.

use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::{
    Yandex,
    api::Service,
    model::{Instance, Target},
};
use crate::{ErrorKind, Result, Vm, VmState};

#[derive(Deserialize)]
pub struct TargetGroup {
    id: String,
    #[serde(default)]
    targets: Vec<Target>,
}

impl Yandex {
    pub(super) async fn target_group(&self, id: &str) -> Result<TargetGroup> {
        self.api
            .read(Service::LoadBalancer, &["targetGroups", id], &[])
            .await?
            .json()
    }

    /// The instance's group, unless it has none or the user has removed it.
    async fn group_of(&self, instance: &Instance) -> Result<Option<(TargetGroup, Target)>> {
        let Some((id, target)) = instance.target() else {
            return Ok(None);
        };
        match self.target_group(id).await {
            Err(error) if error.kind == ErrorKind::InvalidRequest => Ok(None),
            group => Ok(Some((group?, target))),
        }
    }

    /// An instance that has yet to join its group is still being created.
    pub(super) async fn describe(&self, instance: &Instance) -> Result<Vm> {
        let mut vm = instance.vm();
        if vm.state == VmState::Running
            && self
                .group_of(instance)
                .await?
                .is_some_and(|(group, target)| !group.targets.contains(&target))
        {
            vm.state = VmState::Creating;
        }
        Ok(vm)
    }

    pub(super) async fn set_membership(&self, instance: &Instance, is_member: bool) -> Result<()> {
        match self.group_of(instance).await? {
            Some((group, target)) if group.targets.contains(&target) != is_member => {
                let action = format!(
                    "{}:{}",
                    group.id,
                    if is_member {
                        "addTargets"
                    } else {
                        "removeTargets"
                    }
                );
                let body = json!({"targets": [target]});
                self.api
                    .change(
                        Service::LoadBalancer,
                        Method::POST,
                        &["targetGroups", &action],
                        Some(&body),
                    )
                    .await
            }
            _ => Ok(()),
        }
    }
}
