//! Which VMs to clone ahead, and which spare a machine takes.

pub mod room;

use kube::ResourceExt;
use refit_crds::{
    infrastructure::{RefitMachine, RefitMachineSpec},
    names::capi,
    provider::ProviderSpec,
    spare::SpareVM,
    wording::phrase,
};

/// Why the platform cannot clone such a machine before it has its bootstrap data.
pub fn obstacle(provider: &ProviderSpec, machine: &RefitMachineSpec) -> Option<&'static str> {
    let has_pools = machine
        .networks
        .iter()
        .any(|network| !network.addresses_from_pools.is_empty());
    match provider.type_.as_str() {
        "vsphere" | "capvs" | "ovirt" | "capov" => None,
        "cloud-director" | "capcd" => {
            has_pools.then_some(phrase("Cloud Director takes a VM's address with the clone"))
        }
        _ => Some(phrase(
            "this platform takes bootstrap data only with the clone",
        )),
    }
}

/// A finished clone first, then the one that began first. The Node gets the spare's name, so it must be the group's own.
pub fn best_for<'a>(
    spares: &'a [SpareVM],
    machine: &RefitMachine,
    zone: Option<&str>,
) -> Option<&'a SpareVM> {
    let keys = [
        capi::TOPOLOGY_NAME,
        capi::DEPLOYMENT_NAME,
        capi::CONTROL_PLANE_NAME,
    ];
    let group = keys.iter().find_map(|key| machine.labels().get(*key));
    let spares = spares
        .iter()
        .filter(|spare| group.is_none_or(|group| *group == spare.spec.group));
    let fits = |spare: &&SpareVM| {
        spare.is_free() && spare.spec.machine == machine.spec && spare.spec.zone.as_deref() == zone
    };
    spares.filter(fits).min_by_key(|spare| {
        (
            !spare.is_ready(),
            spare.creation_timestamp(),
            spare.name_any(),
        )
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{room::fits, *};
    use crate::checks::preflight::room::Room;

    #[test]
    fn a_machine_takes_only_a_free_spare_of_its_group_spec_and_zone() {
        let mut machine = RefitMachine::new(
            "m",
            RefitMachineSpec {
                template: "t".into(),
                ..Default::default()
            },
        );
        machine
            .labels_mut()
            .insert(capi::DEPLOYMENT_NAME.into(), "a".into());
        let is_taken = |key: &str, value| {
            let mut spec = json!({"clusterName": "c", "group": "a", "machine": {"template": "t"}, "zone": "east"});
            spec[key] = value;
            best_for(
                &[SpareVM::new("s", serde_json::from_value(spec).unwrap())],
                &machine,
                Some("east"),
            )
            .is_some()
        };
        assert!(is_taken("group", json!("a")));
        assert!(
            !is_taken("group", json!("b"))
                && !is_taken("zone", json!("west"))
                && !is_taken("claimedBy", json!("n"))
        );
        assert!(!is_taken("machine", json!({"template": "t", "numCPUs": 8})));
    }

    #[test]
    fn a_spare_leaves_room_for_the_clones_under_way_and_one_more() {
        let spare =
            json!({"clusterName": "c", "group": "g", "machine": {"template": "t", "diskGiB": 50}});
        let spare = serde_json::from_value(spare).unwrap();
        let disk = |gib| Room {
            disk_gib: Some(gib),
            ..Room::default()
        };
        assert!(fits(&Room::default(), &spare, 9));
        assert!(
            fits(&disk(100), &spare, 0)
                && !fits(&disk(99), &spare, 0)
                && !fits(&disk(149), &spare, 1)
        );
        assert!(!fits(
            &Room {
                vms: Some(1),
                ..Room::default()
            },
            &spare,
            0
        ));
    }
}
