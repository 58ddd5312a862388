//! Delivers each ClusterUpgrade's notices to its provider's receivers. It has a queue of its own, so no upgrade waits
//! for a receiver.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1::Secret;
use kube::{ResourceExt, api::Patch};
use refit_crds::{
    finding::Finding,
    notice::{Delivery, Notice, Receiver},
    provider::InfrastructureProvider,
    upgrade::ClusterUpgrade,
    wording::{Text, text},
};
use refit_planner::{digest::short_digest, findings::Code, notices};
use serde_json::json;

use crate::{
    Error, Result,
    runtime::{
        objects::{Objects, patching},
        runner::{Pass, RESYNC},
        wakeups::{Change, Topic},
        webhook::Webhook,
    },
};

const SHORTEST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// Has the notices of this ClusterUpgrade delivered.
pub fn wake(pass: &Pass, upgrade: &ClusterUpgrade) {
    let topic =
        Topic::of::<ClusterUpgrade>(&pass.objects.namespace, &upgrade.name_any(), Change::Notice);
    pass.context.wakeups.publish(&topic);
}

pub async fn reconcile(pass: Pass, (): (), upgrade: ClusterUpgrade) -> Result<Duration> {
    // A notice may have come between the read that began this pass and the subscription.
    let (namespace, name) = (&pass.objects.namespace, upgrade.name_any());
    pass.follow::<ClusterUpgrade>(namespace, &name, Change::Notice);
    let Some(upgrade) = pass.objects.get_own::<ClusterUpgrade>(&name).await? else {
        return Ok(RESYNC);
    };
    let status = upgrade.status.clone().unwrap_or_default();
    let outbox = status.notices.unwrap_or_default();
    if notices::due(&outbox, Some(&Delivery::default()), pass.now).is_empty() {
        return Ok(RESYNC);
    }
    let provider = match allowed_provider(&pass, &upgrade).await {
        Err(Error::Unmet(_) | Error::Malformed(_)) => return Ok(RESYNC),
        provider => provider?,
    };
    let deliveries = provider.spec.notify.iter().map(async |receiver| {
        let key = short_digest(&json!([provider.namespace(), receiver.secret_ref.name]));
        let stored = status.deliveries.get(&key);
        let mut courier = Courier {
            pass: &pass,
            upgrade: &upgrade,
            stored: stored.cloned(),
            key,
        };
        let due = notices::due(&outbox, stored, pass.now);
        courier.deliver(&provider, receiver, &due).await
    });
    let waits = join_all(deliveries).await.into_iter();
    let waits = waits.collect::<Result<Vec<_>>>()?;
    Ok(waits.into_iter().min().unwrap_or(RESYNC))
}

/// Otherwise any namespace could write into the platform's chat.
async fn allowed_provider(pass: &Pass, upgrade: &ClusterUpgrade) -> Result<InfrastructureProvider> {
    let reference = &upgrade.spec.provider_ref;
    let home = reference.namespace_or(&pass.objects.namespace);
    let provider = pass.provider(home, &reference.name).await?;
    pass.check_access(&provider).await?;
    Ok(provider)
}

async fn open(
    pass: &Pass,
    provider: &InfrastructureProvider,
    receiver: &Receiver,
) -> Result<Result<Webhook, &'static str>> {
    let (home, name) = (
        provider.namespace().unwrap_or_default(),
        &receiver.secret_ref.name,
    );
    pass.follow::<Secret>(&home, name, Change::Any);
    let secret = Objects::new(&pass.objects.client, &home)
        .get::<Secret>(name)
        .await?;
    Ok(Webhook::from_secret(secret.as_ref()))
}

/// For the provider's status: the receivers whose Secret is of no use.
pub async fn unusable_receivers(
    pass: &Pass,
    provider: &InfrastructureProvider,
) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for receiver in &provider.spec.notify {
        if let Err(problem) = open(pass, provider, receiver).await? {
            let name = &receiver.secret_ref.name;
            let message = text!(
                "Secret {name} of spec.notify {problem}",
                name,
                problem = Text::quote(problem)
            );
            let remedy = text!("Give it the webhook's address under the key url.");
            findings.push(Code::ReceiverUnusable.warning(name, message, remedy));
        }
    }
    Ok(findings)
}

/// Serves one receiver.
struct Courier<'a> {
    pass: &'a Pass,
    upgrade: &'a ClusterUpgrade,
    key: String,
    stored: Option<Delivery>,
}

impl Courier<'_> {
    /// Posts in order, and says how soon to come back.
    async fn deliver(
        &mut self,
        provider: &InfrastructureProvider,
        receiver: &Receiver,
        due: &[&Notice],
    ) -> Result<Duration> {
        let Some(first) = due.first() else {
            return Ok(RESYNC);
        };
        let webhook = match open(self.pass, provider, receiver).await? {
            Ok(webhook) => webhook,
            Err(problem) => {
                self.store(first.serial - 1, Some(format!("its Secret {problem}")))
                    .await?;
                return Ok(RESYNC);
            }
        };
        self.pass.step_aside();
        for notice in due {
            let body = notices::body(self.upgrade, notice).to_string();
            let Err(failure) = webhook.post(&notices::id(self.upgrade, notice), body).await else {
                self.store(notice.serial, None).await?;
                continue;
            };
            let (secret, problem) = (&receiver.secret_ref.name, failure.problem);
            tracing::warn!(secret, problem, "a receiver did not take a notice");
            if failure.is_final {
                self.store(notice.serial, Some(problem)).await?;
                continue;
            }
            self.store(notice.serial - 1, Some(problem)).await?;
            // The wait grows with the notice's age, and so outlasts a restart.
            let age = self.pass.now.duration_since(notice.at.0).unsigned_abs();
            return Ok((age / 2).clamp(SHORTEST_WAIT, LONGEST_WAIT));
        }
        Ok(RESYNC)
    }

    async fn store(&mut self, serial: u32, problem: Option<String>) -> Result<()> {
        let entry = json!({"serial": serial, "problem": problem});
        let delivery = Some(Delivery { serial, problem });
        if self.stored == delivery {
            return Ok(());
        }
        let patch = Patch::Merge(json!({"status": {"deliveries": {&self.key: entry}}}));
        let api = self.pass.objects.api::<ClusterUpgrade>();
        api.patch_status(&self.upgrade.name_any(), &patching(), &patch)
            .await?;
        self.stored = delivery;
        Ok(())
    }
}
