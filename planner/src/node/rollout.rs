//! The node controller's decisions: what to write next, given everything that it watches.
//!
//! A plan moves each node by one step. Writes to Nodes and to specs hold only if the object is
//! still as it was seen, so any of them may be lost or repeated.

mod binding;
mod blame;
mod delivery;
mod emptying;
mod exemption;
mod marks;
mod member;
mod model;
mod policy;
mod quorum;
mod report;
mod slots;
mod stages;
mod trial;
mod upgrade;

#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc};

pub use super::view::NodeView;
use jiff::Timestamp;
use kube::ResourceExt;
pub use model::{Cluster, Limits, Plan, Write};
use refit_crds::node::{ITEM_FINALIZER, NodeConfigSpec};

use self::{binding::Binding, member::Member};
use super::{
    labels,
    merge::{Merged, merge, selects},
};

pub fn plan(cluster: &Cluster, limits: &Limits, now: Timestamp) -> Plan {
    let mut plan = Plan::default();
    let mut members = members(cluster, limits, now, &mut plan);
    stages::assign(cluster, &mut members);
    let trials = delivery::send(cluster, &mut members, now);
    members
        .iter_mut()
        .for_each(|member| upgrade::assign(member, now));
    slots::advance(cluster, &mut members, &trials, limits, now);
    plan.statuses = report::statuses(cluster, &members, &trials, now);
    for member in members {
        plan.timed |= member.config.spec.slot.is_some() || member.is_working();
        plan.queued |= member.need().is_some();
        member.finish(&mut plan);
    }
    let deleted = cluster
        .items
        .values()
        .flatten()
        .filter(|item| item.metadata.deletion_timestamp.is_some());
    let kept = deleted.filter(|item| item.finalizers().iter().any(|name| name == ITEM_FINALIZER));
    plan.finalize = kept.map(ResourceExt::name_any).collect();
    plan
}

/// The nodes that have their NodeConfig. The others get one, and those left over lose theirs.
fn members<'a>(
    cluster: &'a Cluster,
    limits: &Limits,
    now: Timestamp,
    plan: &mut Plan,
) -> Vec<Member<'a>> {
    for (name, config) in &cluster.configs {
        if cluster
            .nodes
            .get(name)
            .is_none_or(|node| node.uid != config.spec.node_uid)
        {
            plan.writes.push((name.clone(), Write::DeleteConfig));
        }
    }
    let items: Vec<_> = cluster.items.values().flatten().collect();
    // Most nodes match the same items as many others.
    let mut merges = BTreeMap::<Vec<bool>, Arc<Merged>>::new();
    let mut members = Vec::new();
    let cluster_binding = Binding::of_cluster(cluster);
    for (name, node) in &cluster.nodes {
        let labels = labels::trusted(node, cluster.configs.get(name));
        let Some(config) = cluster.configs.get(name) else {
            let spec = NodeConfigSpec {
                node_uid: node.uid.clone(),
                labels: Some(labels),
                ..NodeConfigSpec::default()
            };
            plan.writes
                .push((name.clone(), Write::CreateConfig(Box::new(spec))));
            continue;
        };
        if config.spec.node_uid == node.uid {
            let matches = items.iter().map(|item| selects(item, &labels)).collect();
            let wanted = || Arc::new(merge(items.iter().copied(), &labels, &cluster.secrets));
            let wanted = merges.entry(matches).or_insert_with(wanted).clone();
            let order = cluster
                .orders
                .get(name)
                .filter(|order| order.node_uid == node.uid)
                .map(|it| &it.order);
            let own = Binding::of(node);
            members.push(Member {
                pool: own.pool(node, &labels),
                binding: match own {
                    Binding::None => cluster_binding.clone(),
                    own => own,
                },
                labels,
                order,
                ..Member::new(name, node, config, wanted, limits, now)
            });
        }
    }
    members
}

impl Member<'_> {
    fn finish(mut self, plan: &mut Plan) {
        if self.config.spec.labels.as_ref() != Some(&self.labels) {
            let labels = std::mem::take(&mut self.labels);
            self.edit_spec(|spec| spec.labels = Some(labels));
        }
        let name = || self.name.to_owned();
        plan.writes
            .extend(marks::patch(&self).map(|patch| (name(), Write::Node(patch))));
        let slot = self.config.spec.slot.as_ref().filter(|_| self.drain);
        plan.drains
            .extend(slot.map(|slot| (name(), slot.id.clone())));
        // These two pass in moments, and on many nodes at once: writing them would only slow the change.
        let lasting = self
            .waiting
            .filter(|waiting| ![trial::TRIAL, delivery::NO_AGENT].contains(&&*waiting.reason));
        let shown = self
            .config
            .status
            .as_ref()
            .and_then(|status| status.waiting.as_ref());
        let write = self
            .write
            .or_else(|| (lasting.as_ref() != shown).then_some(Write::Waiting(lasting)));
        plan.writes.extend(write.map(|write| (name(), write)));
    }
}
