//! A VM's own disks, before its first start.

use reqwest::Method;

use super::{CloudDirector, api::params, hardware};
use crate::{Error, ErrorKind, Result, VmRequest, element::Element};

/// Of a SCSI controller, which takes one of them itself.
const UNITS: u64 = 16;
const CONTROLLERS_UNIT: u64 = 7;

impl CloudDirector {
    /// With fast provisioning a copy is a linked clone, whose disk cannot grow until it stands alone.
    pub(super) async fn make_growable(&self, vm: &Element, request: &VmRequest) -> Result<()> {
        let present = vm
            .find("VirtualHardwareSection")
            .and_then(hardware::boot_disk_mib);
        let wanted = request.disk_gib.map(|gib| u64::from(gib) * 1024);
        // The site offers the action to a login that has the right.
        let is_offered = vm
            .all("Link")
            .iter()
            .any(|link| link.get("rel") == "consolidate");
        if wanted <= present || !is_offered {
            return Ok(());
        }
        self.api
            .change(
                Method::POST,
                vm.get("href"),
                &["action", "consolidate"],
                None,
            )
            .await
    }

    /// Adds them in one task, unless that was done.
    pub(super) async fn add_data_disks(&self, vm: &Element, request: &VmRequest) -> Result<()> {
        if request.data_disks.is_empty() {
            return Ok(());
        }
        let vm = self.api.get(vm.get("href"), &[], "Vm").await?;
        let section = vm
            .find("VmSpecSection")
            .ok_or_else(|| vm.lacks("VmSpecSection"))?;
        let present = section.all("DiskSection/DiskSettings");
        let boot = present.first().ok_or_else(|| section.lacks("disk"))?;
        let on_bus = |disk: &&&Element| disk.text_at("BusNumber") == boot.text_at("BusNumber");
        let taken: Vec<_> = present
            .iter()
            .filter(on_bus)
            .filter_map(|disk| disk.number_at("UnitNumber"))
            .collect();
        // They take the last units, which a template leaves free. So they tell whether this was done before.
        let units: Vec<_> = (0..UNITS)
            .filter(|unit| *unit != CONTROLLERS_UNIT)
            .collect();
        let units = &units[units.len().saturating_sub(request.data_disks.len())..];
        if units.iter().all(|unit| taken.contains(unit)) {
            return Ok(());
        }
        let added = request.data_disks.iter().zip(units).map(|(&gib, unit)| {
            Element::new("DiskSettings")
                .field("SizeMb", u64::from(gib) * 1024)
                .field("UnitNumber", unit)
                .field("BusNumber", boot.text_at("BusNumber"))
                .field("AdapterType", boot.text_at("AdapterType"))
                .field("overrideVmDefault", false)
        });
        let disks = Element::new("DiskSection")
            .with(present.iter().map(|&disk| disk.clone()))
            .with(added);
        let section = Element::new("VmSpecSection")
            .attr("Modified", true)
            .field("ovf:Info", "Disks")
            .child(disks);
        // Without its own name and description, the VM would lose them.
        let body = params("Vm")
            .attr("name", vm.get("name"))
            .field("Description", vm.text_at("Description"));
        let body = Some(("vm", body.child(section)));
        self.api
            .change(
                Method::POST,
                vm.get("href"),
                &["action", "reconfigureVm"],
                body,
            )
            .await
    }
}

/// Whether the site has refused to grow a linked clone's disk.
pub fn is_linked(error: &Error) -> bool {
    error.message.to_lowercase().contains("fast provision")
}

pub fn name_the_right(error: Error) -> Error {
    let advice = "To grow the disk, the login needs the right \"vApp: VM Migrate, Force Undeploy, Relocate, Consolidate\"";
    Error::new(ErrorKind::Forbidden, format!("{error} {advice}"))
}
