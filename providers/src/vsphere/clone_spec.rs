//! Turns a request into a `CloneVM_Task` call, refusing what the clone could not honour.

use super::{
    client::{Call, Client},
    collector, devices, guestinfo,
    inventory::Inventory,
    machine,
    placement::Compute,
    settings::{Choice, Choices},
    templates::{self, Source},
    xml::Ref,
};
use crate::{Error, ErrorKind, Result, Role, VmRequest, element::Element, resolve};

pub struct CloneSpec {
    pub source: Ref,
    pub call: Call,
}

impl CloneSpec {
    pub async fn plan(client: &Client, defaults: &Choices, request: &VmRequest) -> Result<Self> {
        let mut choices = defaults.for_machine(&request.options)?;
        if request.role == Some(Role::Build) {
            choices = choices.for_template();
        }
        // Data that the VM could not take is refused before there is a clone.
        guestinfo::bootstrap(request)?;
        let inventory = Inventory::load(client, choices.datacenter.as_ref()).await?;
        let mut source = source(client, &inventory, &choices, &request.template).await?;
        let snapshot = snapshot(&source, &choices)?;
        if let Some(snapshot) = &snapshot {
            // The clone gets the devices that the template had then.
            let then = collector::read_existing(client, snapshot, &["config.hardware"]).await?;
            source.hardware = then
                .find("config.hardware")
                .ok_or_else(|| then.lacks("config.hardware"))?
                .clone();
        }
        check_sizes(&source, request, choices.linked)?;

        let folder = inventory.vm_folder(choices.folder.as_ref())?;
        let compute = Compute::for_machine(
            &inventory,
            &choices,
            request.zone.as_deref(),
            &request.options,
        )?;
        let config = config(request, &source.hardware)
            .with(network_changes(client, &compute, &choices, request, &source.hardware).await?)
            .with(machine::own_disks(&source.hardware))
            // Otherwise cloud-init may take the OVF datasource and never read guestinfo.
            .field("vAppConfigRemoved", true);
        let spec = Element::new("spec")
            .child(location(client, &compute, &choices, &source.hardware).await?)
            .field("template", false)
            .child(config)
            .field("powerOn", false)
            .with(snapshot.map(|snapshot| snapshot.named("snapshot")));
        let arguments = [
            folder.named("folder"),
            Element::leaf("name", &request.owner.name),
            spec,
        ];
        Ok(Self {
            call: Call::new("CloneVM_Task", &source.id, arguments),
            source: source.id,
        })
    }
}

fn refusal(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidRequest, message)
}

async fn source(
    client: &Client,
    inventory: &Inventory,
    choices: &Choices,
    reference: &str,
) -> Result<Source> {
    let mut sources = templates::list(client, inventory, choices.template_folder.as_ref()).await?;
    sources.retain(|source| source.template.answers_to(reference));
    resolve(
        &sources
            .iter()
            .map(|source| source.template.clone())
            .collect::<Vec<_>>(),
        reference,
    )?;
    Ok(sources.remove(0))
}

/// The snapshot that a linked clone hangs from.
fn snapshot(source: &Source, choices: &Choices) -> Result<Option<Ref>> {
    if !choices.linked {
        return Ok(None);
    }
    let template = &source.template.name;
    let Some(wanted) = &choices.snapshot else {
        let none = || {
            refusal(format!(
                "a linked clone needs a snapshot, and the template {template:?} has none"
            ))
        };
        return source.current_snapshot.clone().ok_or_else(none).map(Some);
    };
    let matches: Vec<_> = source
        .snapshots
        .iter()
        .filter(|(name, _)| *name == wanted.value)
        .collect();
    match matches[..] {
        [(_, only)] => Ok(Some(only.clone())),
        _ => Err(wanted.invalid(&format!(
            "names {} snapshots of the template {template:?}",
            matches.len()
        ))),
    }
}

fn check_sizes(source: &Source, request: &VmRequest, linked: bool) -> Result<()> {
    if let Some(memory) = request
        .memory_mib
        .filter(|memory| !memory.is_multiple_of(4))
    {
        return Err(refusal(format!(
            "memoryMiB is {memory}, and vSphere takes only multiples of 4"
        )));
    }
    let Some(wanted) = request.disk_gib else {
        return Ok(());
    };
    let has = format!(
        "diskGiB is {wanted}, and the template {:?} has",
        source.template.name
    );
    match devices::disks(&source.hardware)
        .first()
        .and_then(|disk| devices::size_gib(disk))
    {
        None => Err(refusal(format!("{has} no disk"))),
        Some(size) if wanted < size => Err(refusal(format!(
            "{has} a disk of {size} GiB, which cannot shrink"
        ))),
        Some(size) if wanted > size && linked => Err(refusal(format!(
            "{has} a disk of {size} GiB, which a linked clone cannot grow"
        ))),
        Some(_) => Ok(()),
    }
}

/// The fields of the clone's configuration that come before its devices.
fn config(request: &VmRequest, hardware: &Element) -> Element {
    let owner = &request.owner;
    // vSphere wants whole sockets.
    let cores = hardware
        .signed_at("numCoresPerSocket")
        .and_then(|cores| u32::try_from(cores).ok())
        .unwrap_or(1);
    let uneven = request.cpus.is_some_and(|cpus| !cpus.is_multiple_of(cores));
    Element::new("config")
        .field("instanceUuid", &owner.marker)
        .field(
            "annotation",
            format!(
                "A node of the cluster {}/{}, managed by Refit.",
                owner.namespace, owner.cluster
            ),
        )
        // The CSI driver finds its disks by UUID.
        .child(Element::new("flags").field("diskUuidEnabled", true))
        .optional("numCPUs", request.cpus)
        .optional("numCoresPerSocket", uneven.then_some(1))
        .optional("memoryMB", request.memory_mib)
}

/// Replaces the template's network cards with the request's.
async fn network_changes(
    client: &Client,
    compute: &Compute<'_>,
    choices: &Choices,
    request: &VmRequest,
    hardware: &Element,
) -> Result<Vec<Element>> {
    let mut changes: Vec<_> = devices::cards(hardware)
        .into_iter()
        .map(devices::remove)
        .collect();
    for (index, interface) in guestinfo::interfaces(request).into_iter().enumerate() {
        let named = interface.network.map(|value| Choice {
            source: refusal(format!("the network {value:?}")),
            value,
        });
        let network = compute.network(named.as_ref().or(choices.network.as_ref()))?;
        changes.push(devices::add_card(client, index, network).await?);
    }
    Ok(changes)
}

async fn location(
    client: &Client,
    compute: &Compute<'_>,
    choices: &Choices,
    hardware: &Element,
) -> Result<Element> {
    let (datastore, policy) = compute.storage(client, choices).await?;
    let disk_move = if choices.linked {
        "createNewChildDiskBacking"
    } else {
        "moveAllDiskBackingsAndDisallowSharing"
    };
    let destination = [
        datastore.id.named("datastore"),
        Element::leaf("diskMoveType", disk_move),
    ];
    let location = Element::new("location")
        .with(destination.clone())
        .child(compute.pool.id.named("pool"));
    let Some(policy) = policy else {
        return Ok(location);
    };
    let disks = devices::disks(hardware).into_iter().map(|disk| {
        Element::new("disk")
            .field("diskId", devices::key(disk))
            .with(destination.clone())
            .child(policy.profile())
    });
    Ok(location.with(disks).child(policy.profile()))
}
