//! Finding, reading and removing a VM.

use reqwest::Method;

use super::{
    CloudDirector,
    api::{params, running_tasks},
    hardware,
    spread::{self, Change},
};
use crate::{
    Address, AddressType, Owner, Result, Vm, VmState, element::Element, warnings::NOT_SPREAD,
};

pub const FAILED_CREATION: &str = "-1";
pub const POWERED_ON: &str = "4";
pub const POWERED_OFF: &str = "8";

/// A copy has the description too. Only a VM that was renamed also has the local id.
pub fn is_owned(vm: &Element, owner: &Owner) -> bool {
    vm.text_at("Description").contains(&owner.marker)
        && [vm.get("name"), vm.text_at("VAppScopedLocalId")].contains(&owner.name.as_str())
}

/// The bootstrap data goes in last, so a VM without it has never been a node.
pub fn is_configured(vm: &Element, owner: &Owner) -> bool {
    vm.find("VirtualHardwareSection")
        .is_some_and(|section| hardware::has_bootstrap_data(section, owner))
}

/// The VM's interfaces, in their order.
pub fn connections(vm: &Element) -> Vec<&Element> {
    let mut connections = vm.all("NetworkConnectionSection/NetworkConnection");
    connections.sort_by_key(|connection| connection.number_at("NetworkConnectionIndex"));
    connections
}

pub fn describe(owner: &Owner, vm: &Element) -> Result<Vm> {
    let status = vm.required("status")?;
    let state = match status {
        "0" | "1" => VmState::Creating,
        POWERED_ON | POWERED_OFF if !is_configured(vm, owner) => VmState::Creating,
        POWERED_ON => VmState::Running,
        // Also suspended, and shut down from inside.
        POWERED_OFF | "3" | "20" | "21" => VmState::Stopped,
        _ => VmState::Failed,
    };
    let addresses = connections(vm).into_iter().flat_map(|connection| {
        [
            (AddressType::InternalIP, "IpAddress"),
            (AddressType::ExternalIP, "ExternalIpAddress"),
        ]
        .map(|(type_, field)| Address {
            type_,
            address: connection.text_at(field).into(),
        })
    });
    let fault = match vm.get_at("Tasks/Task/Error", "message") {
        "" => format!("the site reports the status {status}"),
        message => message.into(),
    };
    Ok(Vm {
        marker: owner.marker.clone(),
        provider_id: format!("vmware-cloud-director://{}", vm.required("id")?),
        state,
        addresses: addresses
            .filter(|entry| !entry.address.is_empty())
            .collect(),
        fault: (state == VmState::Failed).then_some(fault),
    })
}

impl CloudDirector {
    pub(super) async fn owned(&self, owner: &Owner) -> Result<Option<Element>> {
        let named = self.api.named("vm", &owner.name, "Vm").await?;
        if let Some(vm) = named.into_iter().find(|vm| is_owned(vm, owner)) {
            return Ok(Some(vm));
        }
        // It may be on its way, or have been renamed.
        let vapps = self.vapps(owner).await?;
        Ok(vapps
            .iter()
            .flat_map(|vapp| vapp.all("Children/Vm"))
            .find(|vm| is_owned(vm, owner))
            .cloned())
    }

    /// The owner's VM once it has no task, which may have been its removal.
    pub(super) async fn idle(&self, owner: &Owner) -> Result<Option<Element>> {
        let Some(vm) = self.owned(owner).await? else {
            return Ok(None);
        };
        let tasks = running_tasks(&vm);
        if tasks.is_empty() {
            return Ok(Some(vm));
        }
        for task in tasks {
            self.api.ended(task).await?;
        }
        self.owned(owner).await
    }

    pub(super) async fn remove(&self, owner: &Owner) -> Result<()> {
        if let Some(vm) = self.idle(owner).await? {
            let href = vm.get("href");
            if self.spreads && spread::is_member(&vm) {
                self.warnings.tolerate(
                    NOT_SPREAD,
                    self.update_rule(owner, &vm, Change::Leaves).await,
                )?;
            }
            self.undeploy(&vm).await?;
            for disk in vm
                .find("VirtualHardwareSection")
                .map(hardware::named_disks)
                .unwrap_or_default()
            {
                let body = params("DiskAttachOrDetachParams")
                    .with([Element::new("Disk").attr("href", disk)]);
                let body = Some(("diskAttachOrDetachParams", body));
                self.api
                    .change(Method::POST, href, &["disk", "action", "detach"], body)
                    .await?;
            }
            self.api.change(Method::DELETE, href, &[], None).await?;
        }
        self.remove_empty_vapps(owner).await
    }
}
