//! A VM after its cloning: finding, starting and destroying it. Each step reads the VM afresh and does
//! only what is left, so it can be repeated.

use std::net::IpAddr;

use super::{
    client::{Call, Client},
    collector, devices, guestinfo, spread, task,
    xml::Ref,
};
use crate::{
    Address, AddressType, Error, ErrorKind, Owner, Result, Vm, VmRequest, VmState,
    element::Element, retry,
};

/// Set after the first power-on: it tells a stopped VM from an unfinished one. The value is the
/// marker, so a template that was made from a node passes nothing on.
const STARTED_KEY: &str = "refit.started";
/// The device keys of the disks that came from the template.
const DISKS_KEY: &str = "refit.disks";
/// The slots of the data disks that Refit added. Unlike their keys, they are known before the disks exist.
const DATA_DISKS_KEY: &str = "refit.dataDisks";
const PROPERTIES: &[&str] = &[
    "config.uuid",
    "config.instanceUuid",
    "config.template",
    "config.annotation",
    "config.extraConfig",
    "config.hardware",
    "runtime.powerState",
    "runtime.connectionState",
    "guest.net",
];

pub struct Machine {
    id: Ref,
    marker: String,
    uuid: String,
    hardware: Element,
    properties: Element,
}

impl Machine {
    pub async fn find(client: &Client, owner: &Owner) -> Result<Option<Self>> {
        let found = Self::find_marked(client, owner).await?;
        Ok(found.filter(|machine| machine.belongs_to(owner)))
    }

    /// A VM or a template. It searches the whole vCenter, so one that was moved or renamed is still found.
    pub async fn find_marked(client: &Client, owner: &Owner) -> Result<Option<Self>> {
        let arguments = [
            Element::leaf("uuid", &owner.marker),
            Element::leaf("vmSearch", true),
            Element::leaf("instanceUuid", true),
        ];
        let call = Call::new(
            "FindByUuid",
            &client.service("searchIndex").await?,
            arguments,
        );
        let reply = client.query(&call).await?;
        if reply.children.is_empty() {
            return Ok(None);
        }
        let found = Self::read(client, &reply.required_ref("returnval")?).await?;
        Ok(found.filter(|machine| machine.marker == owner.marker))
    }

    pub async fn read(client: &Client, id: &Ref) -> Result<Option<Self>> {
        let Some(properties) = collector::read(client, id, PROPERTIES).await? else {
            return Ok(None);
        };
        let Some(hardware) = properties.find("config.hardware").cloned() else {
            let connection = properties.required_text("runtime.connectionState")?;
            let message = format!(
                "vCenter has no configuration for the VM {}, which is {connection}",
                id.value
            );
            return Err(Error::new(ErrorKind::Unavailable, message));
        };
        properties.required_text("runtime.powerState")?;
        let marker = properties
            .required_text("config.instanceUuid")?
            .to_lowercase();
        let uuid = properties.required_text("config.uuid")?.to_lowercase();
        Ok(Some(Self {
            id: id.clone(),
            marker,
            uuid,
            hardware,
            properties,
        }))
    }

    pub fn id(&self) -> &Ref {
        &self.id
    }

    /// A node that someone turned into a template is theirs now.
    pub fn belongs_to(&self, owner: &Owner) -> bool {
        self.marker == owner.marker && !self.is_template()
    }

    pub fn is_template(&self) -> bool {
        self.properties.value_at("config.template") == Some("true")
    }

    pub fn notes(&self) -> &str {
        self.properties.text_at("config.annotation")
    }

    pub fn hardware(&self) -> &Element {
        &self.hardware
    }

    /// Changes that empty what Refit told this one VM, so that no clone of it hears the same.
    pub fn forgetting(&self) -> impl Iterator<Item = Element> {
        let settings = self.properties.items("config.extraConfig").iter();
        let keys = settings.filter_map(|setting| setting.value_at("key"));
        let own = keys.filter(|key| key.starts_with("guestinfo.") || key.starts_with("refit."));
        own.map(|key| guestinfo::entry(key, ""))
    }

    pub fn has_started(&self) -> bool {
        self.setting(STARTED_KEY) == Some(&self.marker)
    }

    pub fn is(&self, power_state: &str) -> bool {
        self.properties.value_at("runtime.powerState") == Some(power_state)
    }

    fn setting(&self, key: &str) -> Option<&str> {
        let mut settings = self.properties.items("config.extraConfig").iter();
        settings
            .find(|setting| setting.value_at("key") == Some(key))?
            .value_at("value")
    }

    pub fn describe(&self, owner: &Owner) -> Vm {
        let connection = self.properties.value_at("runtime.connectionState");
        let broken = connection.filter(|connection| matches!(*connection, "orphaned" | "invalid"));
        let state = match (broken, self.has_started(), self.is("poweredOn")) {
            (Some(_), ..) => VmState::Failed,
            (None, false, _) => VmState::Creating,
            (None, true, true) => VmState::Running,
            (None, true, false) => VmState::Stopped,
        };
        let host = Address {
            type_: AddressType::Hostname,
            address: owner.name.clone(),
        };
        let ips = self.ips().map(|ip| Address {
            type_: AddressType::InternalIP,
            address: ip.to_string(),
        });
        Vm {
            marker: self.marker.clone(),
            provider_id: format!("vsphere://{}", self.uuid),
            state,
            addresses: ips.chain([host]).collect(),
            fault: broken.map(|connection| format!("vCenter shows the VM as {connection}")),
        }
    }

    /// What VMware Tools reports for the VM's own cards; the guest also has pod interfaces.
    fn ips(&self) -> impl Iterator<Item = IpAddr> {
        let reported = self.properties.items("guest.net");
        let own = devices::cards(&self.hardware)
            .into_iter()
            .flat_map(move |card| {
                reported
                    .iter()
                    .filter(move |nic| nic.signed_at("deviceConfigId") == Some(devices::key(card)))
            });
        let ips = own
            .flat_map(|nic| nic.all("ipAddress"))
            .filter_map(|ip| ip.text.parse::<IpAddr>().ok());
        ips.filter(|ip| match ip {
            IpAddr::V4(ip) => !ip.is_link_local(),
            IpAddr::V6(ip) => !ip.is_unicast_link_local(),
        })
    }

    /// What needs the clone's own disk and MAC addresses, and what a spare must not carry.
    fn first_boot_changes(&self, request: &VmRequest) -> Result<Vec<Element>> {
        let boot_disk = devices::disks(&self.hardware).first().copied();
        let growth = boot_disk
            .zip(request.disk_gib)
            .and_then(|(disk, gib)| devices::grow(disk, gib));
        let cards = devices::cards(&self.hardware);
        let macs: Vec<_> = cards
            .iter()
            .filter_map(|card| card.value_at("macAddress"))
            .collect();
        let (data_disks, slots): (Vec<_>, Vec<_>) = match self.setting(DATA_DISKS_KEY) {
            Some(_) => Default::default(),
            None => devices::add_disks(&self.hardware, &request.data_disks)?
                .into_iter()
                .unzip(),
        };
        let record =
            (!slots.is_empty()).then(|| guestinfo::entry(DATA_DISKS_KEY, &slots.join(",")));
        let notes = Element::leaf("annotation", spread::notes(&request.owner));
        Ok(request
            .is_control_plane()
            .then_some(notes)
            .into_iter()
            .chain(growth)
            .chain(data_disks)
            .chain(record)
            .chain(guestinfo::metadata(request, &macs)?)
            .chain(guestinfo::bootstrap(request)?)
            .collect())
    }

    /// Changes that detach every disk that neither came from the template nor from Refit.
    fn detachments(&self) -> Vec<Element> {
        let own: Vec<i64> = self
            .setting(DISKS_KEY)
            .unwrap_or_default()
            .split(',')
            .filter_map(|key| key.parse().ok())
            .collect();
        // A first class disk, as CSI volumes are, may have taken the key of a disk that was removed.
        let slots: Vec<_> = self
            .setting(DATA_DISKS_KEY)
            .unwrap_or_default()
            .split(',')
            .collect();
        let is_own = |disk: &Element| {
            own.contains(&devices::key(disk)) || slots.contains(&devices::slot(disk).as_str())
        };
        let foreign = |disk: &&Element| !is_own(disk) || disk.find("vDiskId").is_some();
        devices::disks(&self.hardware)
            .into_iter()
            .filter(foreign)
            .map(devices::remove)
            .collect()
    }
}

/// The `extraConfig` entries by which a clone of this hardware knows its own disks, whatever its template says.
pub fn own_disks(hardware: &Element) -> [Element; 2] {
    let keys: Vec<_> = devices::disks(hardware)
        .into_iter()
        .map(|disk| devices::key(disk).to_string())
        .collect();
    [
        guestinfo::entry(DISKS_KEY, &keys.join(",")),
        guestinfo::entry(DATA_DISKS_KEY, ""),
    ]
}

pub fn vanished(owner: &Owner) -> Error {
    Error::new(
        ErrorKind::Unavailable,
        format!(
            "the VM {} disappeared while it was being created",
            owner.name
        ),
    )
}

pub async fn reconfigure(client: &Client, id: &Ref, changes: Vec<Element>) -> Result<()> {
    task::run(
        client,
        "ReconfigVM_Task",
        id,
        Some(Element::new("spec").with(changes)),
    )
    .await
}

async fn reread(client: &Client, id: &Ref, owner: &Owner) -> Result<Machine> {
    Machine::read(client, id)
        .await?
        .ok_or_else(|| vanished(owner))
}

pub async fn power_on(client: &Client, id: &Ref, request: &VmRequest) -> Result<()> {
    retry::idempotent(|| async {
        let machine = reread(client, id, &request.owner).await?;
        if machine.is("poweredOn") {
            return Ok(());
        }
        if !machine.has_started() {
            reconfigure(client, id, machine.first_boot_changes(request)?).await?;
        }
        task::run(client, "PowerOnVM_Task", id, None).await
    })
    .await
}

pub async fn mark_started(client: &Client, id: &Ref, owner: &Owner) -> Result<Machine> {
    retry::idempotent(|| async {
        let machine = reread(client, id, owner).await?;
        if machine.has_started() {
            return Ok(machine);
        }
        reconfigure(
            client,
            id,
            vec![guestinfo::entry(STARTED_KEY, &machine.marker)],
        )
        .await?;
        reread(client, id, owner).await
    })
    .await
}

/// Destroys a VM that could not be brought to its first boot.
pub async fn destroy_if_unused(client: &Client, id: &Ref) -> Result<()> {
    match Machine::read(client, id).await? {
        Some(machine) if !machine.has_started() && machine.is("poweredOff") => {
            destroy(client, id).await
        }
        _ => Ok(()),
    }
}

pub async fn destroy(client: &Client, id: &Ref) -> Result<()> {
    retry::idempotent(|| async {
        if Machine::read(client, id)
            .await?
            .is_some_and(|machine| machine.is("poweredOn"))
        {
            task::run(client, "PowerOffVM_Task", id, None).await?;
        }
        let Some(machine) = Machine::read(client, id).await? else {
            return Ok(());
        };
        // Destroying a VM deletes every disk that is attached to it.
        let detachments = machine.detachments();
        if !detachments.is_empty() {
            reconfigure(client, id, detachments).await?;
        }
        task::run(client, "Destroy_Task", id, None).await
    })
    .await
}
