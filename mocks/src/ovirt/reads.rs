//! The engine's collections.

use wiremock::Request;

use super::{
    CLUSTERS, DATACENTERS, DOMAINS, Engine, Kind, NETWORKS, Nic, Vm, cluster_id, fixed_id,
    not_found,
};
use crate::fake::{
    Answer, TEMPLATE_SIZE,
    wire::{escape, query},
};

const BLANK: &str = r#"<template id="00000000-0000-0000-0000-000000000000"><name>Blank</name><status>ok</status></template>"#;

fn named(element: &str, id: String, name: &str, rest: &str) -> String {
    format!(
        r#"<{element} id="{id}"><name>{}</name>{rest}</{element}>"#,
        escape(name)
    )
}

fn link(element: &str, id: String) -> String {
    format!(r#"<{element} id="{id}"/>"#)
}

pub(super) fn vm_xml(vm: &Vm) -> String {
    let (description, comment) = (escape(&vm.description), escape(&vm.comment));
    let rest = format!(
        "<description>{description}</description><comment>{comment}</comment><memory>{}</memory><status>{}</status>",
        vm.memory, vm.status
    );
    named("vm", vm.id.clone(), &vm.name, &rest)
}

/// The VM's present state is listed as a snapshot too.
fn snapshots(vm: &Vm) -> Vec<String> {
    let taken = vm.snapshots.iter().map(|name| (name.as_str(), "regular"));
    let xml = |(id, (description, type_))| {
        format!(
            "<snapshot id=\"{id}\"><description>{}</description><snapshot_type>{type_}</snapshot_type></snapshot>",
            escape(description)
        )
    };
    taken
        .chain([("Active VM", "active")])
        .enumerate()
        .map(xml)
        .collect()
}

pub(super) fn nic_xml(vm: &Vm, nic: &Nic) -> String {
    let network = NETWORKS
        .iter()
        .position(|name| *name == nic.network)
        .unwrap_or_default();
    let profile = link(
        "vnic_profile",
        fixed_id(Kind::Profile, vm.datacenter, network),
    );
    let rest = format!(
        "<linked>true</linked><mac><address>{}</address></mac><plugged>true</plugged>{profile}",
        nic.mac
    );
    named("nic", nic.id.clone(), &nic.name, &rest)
}

/// The disk's own fields come only when its link is followed.
fn attachment(
    request: &Request,
    id: &str,
    bootable: bool,
    name: &str,
    bytes: u64,
    locked: bool,
) -> String {
    let status = if locked { "locked" } else { "ok" };
    let disk = match query(request, "follow").as_str() {
        "disk" => {
            let rest =
                format!("<provisioned_size>{bytes}</provisioned_size><status>{status}</status>");
            named("disk", id.into(), name, &rest)
        }
        _ => link("disk", id.into()),
    };
    format!(r#"<disk_attachment id="{id}"><bootable>{bootable}</bootable>{disk}</disk_attachment>"#)
}

fn reported_devices(vm: &Vm) -> Vec<String> {
    let device = |name: &str, mac: &str, address: &str| {
        let ips = [address, "fe80::546f:ff:fe00:1"]
            .map(|ip| format!("<ip><address>{ip}</address></ip>"))
            .concat();
        let rest = format!("<ips>{ips}</ips><mac><address>{mac}</address></mac>");
        named("reported_device", format!("{}-{name}", vm.id), name, &rest)
    };
    let own = vm.nics.iter().zip(&vm.guest.addresses).enumerate();
    let own = own.map(|(index, (nic, address))| device(&format!("eth{index}"), &nic.mac, address));
    own.chain([device("cni0", "0a:58:0a:f4:00:01", "10.244.0.1")])
        .filter(|_| vm.status == "up")
        .collect()
}

impl Engine {
    pub(super) fn index(&self, id: &str) -> Result<usize, Answer> {
        self.vms
            .iter()
            .position(|vm| vm.id == id)
            .ok_or_else(not_found)
    }

    pub(super) fn read(&self, request: &Request, path: &[&str]) -> Result<Answer, Answer> {
        if let ["vms", id] = path {
            return Ok(Answer::xml(200, vm_xml(&self.vms[self.index(id)?])));
        }
        let (root, mut members) = self.collection(request, path)?;
        members.truncate(query(request, "max").parse().unwrap_or(usize::MAX));
        Ok(Answer::xml(
            200,
            format!("<{root}>{}</{root}>", members.concat()),
        ))
    }

    fn collection(
        &self,
        request: &Request,
        path: &[&str],
    ) -> Result<(&'static str, Vec<String>), Answer> {
        let search = query(request, "search");
        let center = |index| fixed_id(Kind::DataCenter, index, 0);
        Ok(match path {
            ["datacenters"] => {
                let one =
                    |(index, name): (usize, &&str)| named("data_center", center(index), name, "");
                (
                    "data_centers",
                    DATACENTERS.iter().enumerate().map(one).collect(),
                )
            }
            ["datacenters", id, "storagedomains"] => {
                let dc = (0..DATACENTERS.len())
                    .find(|&index| center(index) == *id)
                    .ok_or_else(not_found)?;
                let one = |(index, name): (usize, &&str)| {
                    let used: u64 = self
                        .disks
                        .iter()
                        .filter(|disk| disk.domain == *name)
                        .map(|disk| disk.bytes)
                        .sum();
                    let rest = format!(
                        "<available>{}</available><type>data</type>",
                        (4u64 << 40).saturating_sub(used)
                    );
                    named(
                        "storage_domain",
                        fixed_id(Kind::Domain, dc, index),
                        name,
                        &rest,
                    )
                };
                (
                    "storage_domains",
                    DOMAINS.iter().enumerate().map(one).collect(),
                )
            }
            ["clusters"] => {
                let one = |(index, &(name, dc))| {
                    named(
                        "cluster",
                        cluster_id(index),
                        name,
                        &link("data_center", center(dc)),
                    )
                };
                ("clusters", CLUSTERS.iter().enumerate().map(one).collect())
            }
            ["clusters", id, "affinitygroups", rest @ ..] => self.read_groups(id, rest)?,
            ["clusters", id, "networks"] => {
                let dc = CLUSTERS[(0..CLUSTERS.len())
                    .find(|&index| cluster_id(index) == *id)
                    .ok_or_else(not_found)?]
                .1;
                let one = |(index, name): (usize, &&str)| {
                    named("network", fixed_id(Kind::Network, dc, index), name, "")
                };
                ("networks", NETWORKS.iter().enumerate().map(one).collect())
            }
            ["vnicprofiles"] => {
                let places = (0..DATACENTERS.len())
                    .rev()
                    .flat_map(|dc| (0..NETWORKS.len()).map(move |n| (dc, n)));
                let one = |(dc, n): (usize, usize)| {
                    let network = link("network", fixed_id(Kind::Network, dc, n));
                    named(
                        "vnic_profile",
                        fixed_id(Kind::Profile, dc, n),
                        NETWORKS[n],
                        &network,
                    )
                };
                ("vnic_profiles", places.map(one).collect())
            }
            ["hosts"] => {
                let one = |(index, &(cluster, _))| {
                    let running = self
                        .vms
                        .iter()
                        .filter(|vm| vm.cluster == cluster && vm.status != "down");
                    let free = (1u64 << 40).saturating_sub(running.map(|vm| vm.memory).sum());
                    let rest = format!(
                        "<max_scheduling_memory>{free}</max_scheduling_memory><status>up</status>"
                    );
                    named(
                        "host",
                        format!("host-{index}"),
                        cluster,
                        &(rest + &link("cluster", cluster_id(index))),
                    )
                };
                ("hosts", CLUSTERS.iter().enumerate().map(one).collect())
            }
            ["templates"] => {
                let all = self.templates.iter().map(|template| {
                    let rest = format!(
                        "<description>{}</description>{}<status>ok</status>\
                         <version><version_number>{}</version_number></version>",
                        escape(&template.description),
                        link("cluster", cluster_id(template.cluster)),
                        template.version
                    );
                    named("template", template.id.clone(), &template.name, &rest)
                });
                (
                    "templates",
                    [BLANK.to_owned()].into_iter().chain(all).collect(),
                )
            }
            ["templates", id, "diskattachments"] => {
                let template = self
                    .templates
                    .iter()
                    .find(|template| template.id == *id)
                    .ok_or_else(not_found)?;
                let bytes = TEMPLATE_SIZE.disk_gib << 30;
                (
                    "disk_attachments",
                    vec![attachment(
                        request,
                        &template.disk,
                        true,
                        "root",
                        bytes,
                        false,
                    )],
                )
            }
            ["vms"] => {
                let is_found = |vm: &&Vm| {
                    search
                        .strip_prefix("name=")
                        .is_none_or(|name| vm.name.eq_ignore_ascii_case(name))
                };
                (
                    "vms",
                    self.vms.iter().filter(is_found).map(vm_xml).collect(),
                )
            }
            ["vms", id, part] => {
                let vm = &self.vms[self.index(id)?];
                match *part {
                    "nics" => ("nics", vm.nics.iter().map(|nic| nic_xml(vm, nic)).collect()),
                    "reporteddevices" => ("reported_devices", reported_devices(vm)),
                    "snapshots" => ("snapshots", snapshots(vm)),
                    "diskattachments" => {
                        let all = self.disks_of(vm).map(|disk| {
                            let locked = vm.status == "image_locked" || disk.growth.is_some();
                            attachment(
                                request,
                                &disk.id,
                                disk.bootable,
                                &disk.name,
                                disk.bytes,
                                locked,
                            )
                        });
                        ("disk_attachments", all.collect())
                    }
                    _ => return Err(not_found()),
                }
            }
            ["events"] => {
                let found = self.events.iter().enumerate().rev();
                let found = found.filter(|(_, (id, _))| {
                    search
                        .strip_prefix("correlation_id=")
                        .is_none_or(|own| own == id)
                });
                let all = found.map(|(index, (_, text))| {
                    let text = escape(text);
                    format!(
                        r#"<event id="{index}"><description>{text}</description><severity>error</severity></event>"#
                    )
                });
                ("events", all.collect())
            }
            _ => return Err(not_found()),
        })
    }
}
