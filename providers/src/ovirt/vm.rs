//! Finding, reading and removing a VM.

use std::{net::IpAddr, time::Duration};

use reqwest::Method;

use super::Ovirt;
use crate::{
    Address, AddressType, Deletion, Error, ErrorKind, Owner, Result, Vm, VmState, element::Element,
    retry,
};

/// A VM's comment until its first start. Nothing else tells a new VM from one that was shut down.
pub const UNSTARTED: &str = "Refit has not started this VM yet";

const REMOVAL_TIME: Duration = Duration::from_secs(120);

pub fn is_unstarted(vm: &Element) -> bool {
    vm.text_at("comment") == UNSTARTED
}

/// How the names of the disks that are made for a VM begin.
pub fn disk_prefix(owner: &Owner) -> String {
    format!("{}_disk", owner.name)
}

pub fn is_locked(attachments: &[Element]) -> bool {
    attachments
        .iter()
        .any(|attachment| attachment.text_at("disk/status") == "locked")
}

pub fn is_bootable(attachment: &Element) -> bool {
    attachment.text_at("bootable") == "true"
}

impl Ovirt {
    pub(super) async fn owned(&self, owner: &Owner) -> Result<Option<Element>> {
        if let Some(vm) = self.api.lookup(&["vms", &owner.marker], &[], "vm").await? {
            vm.required("id")?;
            return Ok(Some(vm));
        }
        // A fork may choose the id itself. This also shows that the 404 was the engine's own.
        let named = self
            .api
            .list(
                &["vms"],
                &[("search", &format!("name={}", owner.name))],
                "vms",
            )
            .await?;
        let is_ours = |vm: &Element| {
            vm.text_at("name") == owner.name && vm.text_at("description").contains(&owner.marker)
        };
        Ok(named.into_iter().find(is_ours))
    }

    /// The disk attachments of one of the `vms` or `templates`, each with its disk.
    pub(super) async fn disks(&self, collection: &str, id: &str) -> Result<Vec<Element>> {
        self.api
            .list(
                &[collection, id, "diskattachments"],
                &[("follow", "disk")],
                "disk_attachments",
            )
            .await
    }

    pub(super) async fn nics(&self, id: &str) -> Result<Vec<Element>> {
        self.api.list(&["vms", id, "nics"], &[], "nics").await
    }

    pub(super) async fn describe(&self, owner: &Owner, vm: &Element) -> Result<Vm> {
        let (id, status) = (vm.get("id"), vm.text_at("status"));
        let state = match status {
            "" => return Err(vm.lacks("status")),
            // The engine has lost contact with the host or with QEMU. The VM may well run.
            "not_responding" | "unassigned" | "unknown" => {
                let message = format!("the engine reports the status {status} for the VM");
                return Err(Error::new(ErrorKind::Unavailable, message));
            }
            _ if is_unstarted(vm) => VmState::Creating,
            "down" | "image_locked" | "paused" | "saving_state" | "suspended" => VmState::Stopped,
            _ => VmState::Running,
        };
        Ok(Vm {
            marker: owner.marker.clone(),
            provider_id: format!("ovirt://{id}"),
            state,
            addresses: if state == VmState::Running {
                self.addresses(id).await?
            } else {
                Vec::new()
            },
            fault: None,
        })
    }

    /// The guest agent also reports the devices of the pod network, which have other MAC addresses.
    async fn addresses(&self, id: &str) -> Result<Vec<Address>> {
        let mut nics = self.nics(id).await?;
        nics.sort_by_key(|nic| (nic.text_at("name").len(), nic.text_at("name").to_owned()));
        let devices = self
            .api
            .list(&["vms", id, "reporteddevices"], &[], "reported_devices")
            .await?;
        let own = nics.iter().flat_map(|nic| {
            let mac = nic.text_at("mac/address");
            devices
                .iter()
                .filter(move |device| device.text_at("mac/address").eq_ignore_ascii_case(mac))
        });
        let addresses = own
            .flat_map(|device| device.all("ips/ip/address"))
            .filter_map(|ip| ip.text.parse().ok());
        let routable = addresses.filter(|address| match address {
            IpAddr::V4(address) => !address.is_link_local(),
            IpAddr::V6(address) => !address.is_unicast_link_local(),
        });
        Ok(routable
            .map(|address| Address {
                type_: AddressType::InternalIP,
                address: address.to_string(),
            })
            .collect())
    }

    pub(super) async fn remove(&self, owner: &Owner) -> Result<Deletion> {
        retry::while_throttled(|| {
            retry::poll("the VM's removal", REMOVAL_TIME, || {
                self.removal_step(owner)
            })
        })
        .await
    }

    async fn detach(&self, owner: &Owner, id: &str, attachment: &Element) -> Result<()> {
        let path = ["vms", id, "diskattachments", attachment.get("id")];
        let query = [("detach_only", "true")];
        let conflict = match self
            .api
            .change(owner, Method::DELETE, &path, &query, None)
            .await
        {
            Err(error) if error.kind == ErrorKind::Throttled => error,
            outcome => return outcome,
        };
        // A disk in a snapshot is refused like a locked one, but no waiting frees it.
        let snapshots = self
            .api
            .list(&["vms", id, "snapshots"], &[], "snapshots")
            .await?;
        let taken: Vec<_> = snapshots
            .iter()
            .filter(|snapshot| snapshot.text_at("snapshot_type") == "regular")
            .map(|snapshot| snapshot.text_at("description"))
            .collect();
        if taken.is_empty() {
            return Err(conflict);
        }
        let message = format!(
            "disk {:?} is to be kept, and cannot be detached: delete the VM's snapshots {taken:?}",
            attachment.text_at("disk/name")
        );
        Err(Error::new(ErrorKind::InvalidRequest, message))
    }

    /// `None` asks for another step.
    async fn removal_step(&self, owner: &Owner) -> Result<Option<Deletion>> {
        let Some(vm) = self.owned(owner).await? else {
            return Ok(Some(Deletion::Gone));
        };
        let id = vm.get("id");
        match vm.text_at("status") {
            "image_locked" => return Ok(Some(Deletion::InProgress)),
            "down" => {}
            _ => {
                self.api
                    .change(
                        owner,
                        Method::POST,
                        &["vms", id, "stop"],
                        &[],
                        Some(Element::new("action")),
                    )
                    .await?;
                return Ok(None);
            }
        }
        let attachments = self.disks("vms", id).await?;
        if is_locked(&attachments) {
            return Ok(Some(Deletion::InProgress));
        }
        // The engine removes every disk that is still attached.
        for attachment in &attachments {
            if !is_bootable(attachment)
                && !attachment
                    .text_at("disk/name")
                    .starts_with(&disk_prefix(owner))
            {
                self.detach(owner, id, attachment).await?;
            }
        }
        self.api
            .change(owner, Method::DELETE, &["vms", id], &[], None)
            .await?;
        Ok(None)
    }
}
