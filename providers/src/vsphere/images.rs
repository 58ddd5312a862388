//! The templates that Refit makes. Each has its owner's marker as its instance UUID from the start, and is unfinished
//! for as long as it is a VM.

use super::{
    client::{Call, Client},
    collector, devices,
    inventory::{self, CHILDREN},
    machine::{self, Machine},
    task, templates,
    xml::Ref,
};
use crate::{Error, ErrorKind, NewImage, Owner, Result, Scope, element::Element};

/// Linked clones hang from it.
const SNAPSHOT: &str = "refit";

/// What `import` or `capture` has begun for the owner. A VM that is still being built has no such notes.
async fn find(client: &Client, owner: &Owner) -> Result<Option<Machine>> {
    let found = Machine::find_marked(client, owner).await?;
    Ok(found.filter(|vm| templates::marker(vm.notes()) == Some(&owner.marker)))
}

pub async fn is_made(client: &Client, owner: &Owner) -> Result<bool> {
    Ok(find(client, owner)
        .await?
        .is_some_and(|vm| vm.is_template()))
}

pub async fn capture(client: &Client, image: &NewImage) -> Result<()> {
    let found = Machine::find_marked(client, &image.owner).await?;
    let Some(vm) = found.filter(|vm| vm.is("poweredOff")) else {
        let message = format!("there is no stopped VM {}", image.owner.name);
        return Err(Error::new(ErrorKind::InvalidRequest, message));
    };
    if vm.is_template() {
        return Ok(());
    }
    let identity = [
        Element::leaf("name", &image.name),
        Element::leaf("annotation", templates::notes(image)),
    ];
    machine::reconfigure(
        client,
        vm.id(),
        identity.into_iter().chain(vm.forgetting()).collect(),
    )
    .await?;
    mark_as_template(client, vm.id()).await
}

pub async fn mark_as_template(client: &Client, vm: &Ref) -> Result<()> {
    if collector::read_existing(client, vm, &["snapshot"])
        .await?
        .find("snapshot/currentSnapshot")
        .is_none()
    {
        let arguments = [
            Element::leaf("name", SNAPSHOT),
            Element::leaf("memory", false),
            Element::leaf("quiesce", false),
        ];
        task::run(client, "CreateSnapshot_Task", vm, arguments).await?;
    }
    client
        .change(&Call::new("MarkAsTemplate", vm, []))
        .await
        .map(drop)
}

pub async fn delete(client: &Client, owner: &Owner, scope: Scope) -> Result<()> {
    let found = find(client, owner).await?;
    let Some(vm) = found.filter(|vm| scope == Scope::All || !vm.is_template()) else {
        return Ok(());
    };
    if let Some(clone) = linked_clone(client, &vm).await? {
        let message = format!("the VM {clone} is a linked clone of it");
        return Err(Error::new(ErrorKind::InvalidRequest, message));
    }
    task::run(client, "Destroy_Task", vm.id(), None).await
}

/// The name of a VM whose disks rest on the template's, in any datacenter.
async fn linked_clone(client: &Client, template: &Machine) -> Result<Option<String>> {
    let own = devices::disk_files(template.hardware());
    let edges = [CHILDREN, ("Datacenter", "vmFolder"), ("VirtualApp", "vm")];
    let wanted: &[(&str, &[&str])] = &[
        ("Folder", &["name"]),
        ("VirtualMachine", &["name", "config.hardware"]),
    ];
    let all = collector::walk(client, &client.service("rootFolder").await?, &edges, wanted).await?;
    let rests_on_it = |hardware| {
        devices::disk_files(hardware)
            .iter()
            .any(|file| own.contains(file))
    };
    let mut others = all.iter().filter(|vm| vm.id != *template.id());
    let clone = others.find(|vm| {
        vm.properties
            .find("config.hardware")
            .is_some_and(rests_on_it)
    });
    Ok(clone.map(|vm| inventory::name(&vm.properties)))
}
