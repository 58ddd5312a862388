//! Whether the platform has room for a spare.

use refit_crds::spare::SpareSpec;

use crate::checks::preflight::room::Room;

/// Whether the spare fits beside the clones `under_way`, and still leaves room for a machine that has no spare.
pub fn fits(room: &Room, spare: &SpareSpec, under_way: usize) -> bool {
    let machine = &spare.machine;
    let needs = [
        (room.vms, None),
        (room.cpus, machine.num_cpus),
        (room.memory_mib, machine.memory_mib),
        (room.disk_gib, machine.disk_gib),
    ];
    let count = under_way as u64 + 2;
    needs
        .iter()
        .all(|(free, size)| free.is_none_or(|free| free >= u64::from(size.unwrap_or(1)) * count))
}
