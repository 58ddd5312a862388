//! Whether the platform has room for the VMs that a roll adds before it removes any.

use refit_crds::{
    finding::Finding,
    wording::{Text, phrase, text},
};
use serde_json::Value;

use super::common::Hop;
use crate::{
    cluster::{Group, Rollout, Snapshot},
    findings::{Code, as_warning},
};

/// What is free. `None` is unlimited or unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Room {
    pub vms: Option<u64>,
    pub cpus: Option<u64>,
    pub memory_mib: Option<u64>,
    pub disk_gib: Option<u64>,
}

struct Resource {
    unit: &'static str,
    free: fn(&Room) -> Option<u64>,
    /// Where a machine template states how much one VM takes.
    field: Option<&'static str>,
    /// The provider types that hand out more of it than they have.
    overcommitted_on: &'static [&'static str],
}

const RESOURCES: [Resource; 4] = [
    Resource {
        unit: phrase("machines"),
        free: |room| room.vms,
        field: None,
        overcommitted_on: &[],
    },
    Resource {
        unit: phrase("CPUs"),
        free: |room| room.cpus,
        field: Some("numCPUs"),
        overcommitted_on: &[],
    },
    Resource {
        unit: phrase("MiB of memory"),
        free: |room| room.memory_mib,
        field: Some("memoryMiB"),
        overcommitted_on: &["vsphere", "capvs"],
    },
    Resource {
        unit: phrase("GiB of disk"),
        free: |room| room.disk_gib,
        field: Some("diskGiB"),
        overcommitted_on: &["vsphere", "capvs", "ovirt", "capov"],
    },
];

impl Resource {
    fn size(&self, snapshot: &Snapshot, group: &Group) -> Option<u64> {
        let Some(field) = self.field else {
            return Some(1);
        };
        let template = snapshot.templates.get(&group.template)?;
        template["spec"]["template"]["spec"]
            .get(field)
            .and_then(Value::as_u64)
            .filter(|size| *size > 0)
    }

    /// What the surplus Machines of a roll under way will give back.
    fn on_loan(&self, snapshot: &Snapshot) -> u64 {
        let of_group = |group: &Group| {
            let surplus = (group.machines.len() as u64).saturating_sub(group.replicas.into());
            surplus.saturating_mul(self.size(snapshot, group).unwrap_or(1))
        };
        snapshot.groups().map(of_group).fold(0, u64::saturating_add)
    }
}

pub(super) fn check(snapshot: &Snapshot, room: &Room, hops: &[Hop]) -> Vec<Finding> {
    if *room == Room::default() {
        return vec![Code::NotChecked.info(
            "room",
            text!("the platform reports no limit on new machines"),
            text!("Check its quotas yourself."),
        )];
    }
    let platform = snapshot
        .provider
        .as_ref()
        .map_or("", |provider| &provider.spec.type_);
    let (mut findings, mut unknown) = (Vec::new(), std::collections::BTreeSet::new());
    for group in hops
        .iter()
        .filter(|hop| !hop.in_place)
        .map(|hop| hop.group)
        .filter(|group| group.rollout != Rollout::OnDelete)
    {
        let (name, surge) = (&group.name, u64::from(group.surge().min(group.replicas)));
        for resource in RESOURCES.iter().filter(|_| surge > 0) {
            let Some(free) = (resource.free)(room) else {
                continue;
            };
            let (free, unit) = (
                free.saturating_add(resource.on_loan(snapshot)),
                resource.unit,
            );
            let size = resource.size(snapshot, group);
            let fitting = free / size.unwrap_or(1);
            if fitting >= surge {
                unknown.extend(resource.field.filter(|_| size.is_none()));
                continue;
            }
            let need = size
                .map(|size| text!(" of the {needed}", needed = size.saturating_mul(surge)))
                .unwrap_or_default();
            let finding = Code::NoRoomForSurge.blocker(
                name,
                text!("the platform has room for {free}{need} {unit} that {name} needs before an old node goes", free, need, unit = Text::quote(unit), name),
                text!("Raise the quota or free some room. If the machines fit after all, accept this finding in spec.acceptedFindings."));
            // With room for one, the roll is only slower.
            let may_fit =
                fitting > 0 || (free > 0 && resource.overcommitted_on.contains(&platform));
            findings.push(if may_fit {
                as_warning(finding)
            } else {
                finding
            });
        }
    }
    if !unknown.is_empty() {
        let fields = Vec::from_iter(unknown).join(", ");
        let message = text!(
            "the platform has some room, but a machine template states no {fields} to compare it with",
            fields
        );
        findings.push(Code::NotChecked.info(
            "room",
            message,
            text!("State the sizes, or check the quotas yourself."),
        ));
    }
    findings
}
