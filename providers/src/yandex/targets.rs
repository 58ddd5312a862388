//! An instance's place in the target groups of the user's load balancers.
//!
//! A label on the instance names each group, since a deletion does not get the machine's options.

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Yandex, api::Service, model::Instance};
use crate::{ErrorKind, Result, Vm, VmState};

/// A kind of load balancer.
pub struct Balancer {
    pub option: &'static str,
    pub label: &'static str,
    service: Service,
    address_field: &'static str,
}

/// No target of a network load balancer reaches itself through it, as a first control plane node must.
pub const BALANCERS: [Balancer; 2] = [
    Balancer {
        option: "applicationTargetGroupId",
        label: "refit.dev/application-target-group",
        service: Service::ApplicationLoadBalancer,
        address_field: "ipAddress",
    },
    Balancer {
        option: "targetGroupId",
        label: "refit.dev/target-group",
        service: Service::LoadBalancer,
        address_field: "address",
    },
];

#[derive(Deserialize)]
struct TargetGroup {
    #[serde(default)]
    targets: Vec<Value>,
}

impl Yandex {
    pub(super) async fn targets(&self, balancer: &Balancer, group: &str) -> Result<Vec<Value>> {
        let reply = self
            .api
            .read(balancer.service, &["targetGroups", group], &[])
            .await?;
        Ok(reply.json::<TargetGroup>()?.targets)
    }

    /// An instance that runs belongs in its groups. One that has yet to join, or was taken out, is added first.
    pub(super) async fn in_service(&self, instance: &Instance) -> Result<Vm> {
        let vm = instance.vm();
        if vm.state == VmState::Running {
            self.set_membership(instance, true).await?;
        }
        Ok(vm)
    }

    pub(super) async fn set_membership(&self, instance: &Instance, is_member: bool) -> Result<()> {
        let Some((subnet, address)) = instance.first_address() else {
            return Ok(());
        };
        for balancer in &BALANCERS {
            let Some(group) = instance.labels.get(balancer.label) else {
                continue;
            };
            let targets = match self.targets(balancer, group).await {
                // The user has removed the group.
                Err(error) if error.kind == ErrorKind::InvalidRequest => continue,
                targets => targets?,
            };
            let is_ours = |target: &Value| {
                target["subnetId"] == subnet && target[balancer.address_field] == address
            };
            if targets.iter().any(is_ours) != is_member {
                let verb = if is_member {
                    "addTargets"
                } else {
                    "removeTargets"
                };
                let body =
                    json!({"targets": [{"subnetId": subnet, balancer.address_field: address}]});
                let action = format!("{group}:{verb}");
                self.api
                    .change(
                        balancer.service,
                        Method::POST,
                        &["targetGroups", &action],
                        Some(&body),
                    )
                    .await?;
            }
        }
        Ok(())
    }
}
