//! From a request to a running VM: add it to the vApp, configure it, power it on.

use std::{collections::BTreeMap, net::Ipv4Addr};

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::Method;

use super::{
    CloudDirector, allocation, disks, hardware,
    inventory::offered,
    spread::{self, Change},
    vapp::{parent, recomposition},
    vm::{
        FAILED_CREATION, POWERED_OFF, POWERED_ON, connections, describe, is_configured, is_owned,
    },
};
use crate::{
    Config, Error, ErrorKind, Interface, Result, StaticAddress, Vm, VmRequest,
    cloud_init::{self, Encoded},
    element::Element,
    retry,
    warnings::NOT_SPREAD,
};

const OPTIONS: &[&str] = &[
    "ovdc",
    "network",
    "placementPolicy",
    "sizingPolicy",
    "storageProfile",
    "ipAllocation",
];
/// What ESXi lets a guest read of one value.
const GUESTINFO_LIMIT: usize = 64 << 10;

/// A request that has been checked as far as it can be without the site.
pub struct Spec<'a> {
    request: &'a VmRequest,
    vdc: String,
    /// Each with the name of its network.
    interfaces: Vec<(String, Interface)>,
    allocation: &'static str,
    placement_policy: Option<String>,
    sizing_policy: Option<String>,
    storage_profile: Option<String>,
    user_data: Encoded,
}

impl CloudDirector {
    pub(super) fn spec<'a>(&self, request: &'a VmRequest) -> Result<Spec<'a>> {
        let options = Config::options(&request.options, OPTIONS)?;
        cloud_init::refuse_ignition(&request.bootstrap)?;
        let or_provider =
            |key, default: &Option<String>| Ok::<_, Error>(options.text(key)?.or(default.clone()));
        let network = or_provider("network", &self.network)?;
        let one = request.interfaces.is_empty().then(Interface::default);
        let interfaces = request
            .interfaces
            .iter()
            .cloned()
            .chain(one)
            .map(|interface| {
                let missing =
                    || options.invalid("network", "is required, as the provider's config has none");
                Ok((
                    interface
                        .network
                        .clone()
                        .or(network.clone())
                        .ok_or_else(missing)?,
                    interface,
                ))
            });
        Ok(Spec {
            request,
            vdc: or_provider("ovdc", &request.zone)?.unwrap_or_else(|| self.vdc.clone()),
            interfaces: interfaces.collect::<Result<_>>()?,
            allocation: allocation(options)?.or(self.allocation).unwrap_or("POOL"),
            placement_policy: or_provider("placementPolicy", &self.placement_policy)?,
            sizing_policy: options.one_of("sizingPolicy", &self.sizing_policies)?,
            storage_profile: or_provider("storageProfile", &self.storage_profile)?,
            user_data: cloud_init::encode(&request.bootstrap, GUESTINFO_LIMIT)?,
        })
    }

    pub(super) async fn provide(&self, spec: &Spec<'_>) -> Result<Vm> {
        let owner = &spec.request.owner;
        let existing = self.idle(owner).await?;
        let may_have_run = existing.as_ref().is_some_and(|vm| {
            is_configured(vm, owner)
                || !matches!(vm.get("status"), "0" | POWERED_OFF | FAILED_CREATION)
        });
        let added = match existing {
            Some(_) => Ok(()),
            None => self.add(spec).await,
        };
        let outcome = match added {
            Ok(()) => match retry::while_throttled(|| self.start(spec)).await {
                // The copy is sound, and a later call starts it.
                Err(error) if error.kind == ErrorKind::QuotaExceeded => return Err(error),
                // Another copy would fare no better.
                Err(error) if disks::is_linked(&error) => return Err(disks::name_the_right(error)),
                outcome => outcome,
            },
            Err(error) => Err(error),
        };
        use ErrorKind::{Forbidden, InvalidRequest, QuotaExceeded, TaskFailed};
        let is_refusal = |error: &Error| {
            matches!(
                error.kind,
                Forbidden | InvalidRequest | QuotaExceeded | TaskFailed
            )
        };
        if !may_have_run && outcome.as_ref().is_err_and(is_refusal) {
            // The refusal is what the user needs to see. Deleting the machine tries the removal again.
            if let Err(error) = retry::while_throttled(|| self.remove(owner)).await {
                tracing::warn!(vm = owner.name, kind = %error.kind, "cannot remove a VM that was refused");
            }
        }
        outcome
    }

    pub(super) async fn clone_ahead(&self, spec: &Spec<'_>) -> Result<()> {
        let owner = &spec.request.owner;
        // What a failed task leaves would fail the machine that took it over.
        if self
            .idle(owner)
            .await?
            .is_some_and(|vm| vm.get("status") == FAILED_CREATION)
        {
            retry::while_throttled(|| self.remove(owner)).await?;
        }
        if self.owned(owner).await?.is_some() {
            return Ok(());
        }
        let outcome = self.add(spec).await;
        if outcome
            .as_ref()
            .is_err_and(|error| error.kind == ErrorKind::TaskFailed)
        {
            retry::while_throttled(|| self.remove(owner)).await?;
        }
        outcome
    }

    async fn add(&self, spec: &Spec<'_>) -> Result<()> {
        let owner = &spec.request.owner;
        let vdc = self.vdc(&spec.vdc).await?;
        let mut networks = BTreeMap::new();
        for (name, _) in &spec.interfaces {
            networks.insert(
                name.as_str(),
                offered(
                    &vdc,
                    "AvailableNetworks/Network",
                    "network",
                    name,
                    "ParentNetwork",
                )?,
            );
        }
        let item = self.sourced_item(spec, &vdc).await?;
        let _turn = self.turn(owner).await;
        retry::while_throttled(|| async {
            let vapp = self.ready_vapp(owner, &vdc, &networks).await?;
            match vapp
                .all("Children/Vm")
                .into_iter()
                .find(|vm| vm.get("name") == owner.name)
            {
                Some(vm) if is_owned(vm, owner) => return Ok(()),
                Some(_) => {
                    let message = format!(
                        "vApp {:?} has another VM named {:?}",
                        vapp.get("name"),
                        owner.name
                    );
                    return Err(Error::new(ErrorKind::NameTaken, message));
                }
                None => {}
            }
            let body =
                recomposition(&vapp).with([item.clone(), Element::leaf("AllEULAsAccepted", true)]);
            let body = Some(("recomposeVAppParams", body));
            self.api
                .change(
                    Method::POST,
                    vapp.get("href"),
                    &["action", "recomposeVApp"],
                    body,
                )
                .await
        })
        .await
    }

    /// The site checks the order of the elements against its schema.
    async fn sourced_item(&self, spec: &Spec<'_>, vdc: &Element) -> Result<Element> {
        let owner = &spec.request.owner;
        let storage = spec.storage_profile.as_ref().map(|name| {
            offered(
                vdc,
                "VdcStorageProfiles/VdcStorageProfile",
                "storage profile",
                name,
                "StorageProfile",
            )
        });
        let storage = storage.transpose()?;
        let policy = self
            .compute_policy(
                vdc,
                spec.placement_policy.as_deref(),
                spec.sizing_policy.as_deref(),
            )
            .await?;
        let source = self.source(&spec.request.template).await?;
        let section = |name| Element::new(name).with([Element::leaf("ovf:Info", name)]);
        let connections =
            spec.interfaces
                .iter()
                .enumerate()
                .map(|(index, (network, interface))| {
                    // The site records one address. The guest gets them all.
                    let fixed = interface
                        .addresses
                        .iter()
                        .min_by_key(|fixed| fixed.address.is_ipv6());
                    Element::new("NetworkConnection")
                        .attr("network", network)
                        .with([Element::leaf("NetworkConnectionIndex", index)])
                        .with(fixed.map(|fixed| Element::leaf("IpAddress", fixed.address)))
                        .with([
                            Element::leaf("IsConnected", true),
                            Element::leaf(
                                "IpAddressAllocationMode",
                                fixed.map_or(spec.allocation, |_| "MANUAL"),
                            ),
                            Element::leaf("NetworkAdapterType", "VMXNET3"),
                        ])
                });
        let description = match spec.request.is_control_plane() {
            true => format!("Refit {} machine {}", spread::MEMBER, owner.marker),
            false => format!("Refit machine {}", owner.marker),
        };
        let item = Element::new("SourcedItem").with([
            Element::new("Source")
                .attr("href", source)
                .attr("name", &owner.name),
            Element::new("VmGeneralParams").with([
                Element::leaf("Name", &owner.name),
                Element::leaf("Description", description),
                Element::leaf("NeedsCustomization", false),
                Element::leaf("RegenerateBiosUuid", true),
            ]),
            Element::leaf("VAppScopedLocalId", &owner.name),
            Element::new("InstantiationParams").with([
                // The site's customization would reboot the guest in the middle of cloud-init.
                section("GuestCustomizationSection").with([
                    Element::leaf("Enabled", false),
                    Element::leaf("ComputerName", &owner.name),
                ]),
                section("NetworkConnectionSection")
                    .with([Element::leaf("PrimaryNetworkConnectionIndex", 0)])
                    .with(connections),
            ]),
        ]);
        Ok(item.with(storage).with(policy))
    }

    async fn start(&self, spec: &Spec<'_>) -> Result<Vm> {
        let owner = &spec.request.owner;
        let vm = self.idle(owner).await?;
        let vm = vm.ok_or_else(|| {
            Error::new(ErrorKind::Unavailable, "the site does not list the new VM")
        })?;
        let href = vm.get("href");
        match (vm.get("status"), is_configured(&vm, owner)) {
            (POWERED_OFF, true) => {}
            (POWERED_OFF | POWERED_ON, false) => {
                self.undeploy(&vm).await?;
                self.make_growable(&vm, spec.request).await?;
                self.add_data_disks(&vm, spec.request).await?;
                self.configure(spec, &vm).await?;
            }
            _ => return describe(owner, &vm),
        }
        if self.spreads && spread::is_member(&vm) {
            self.warnings.tolerate(
                NOT_SPREAD,
                self.update_rule(owner, &vm, Change::Joins).await,
            )?;
        }
        self.api
            .change(Method::POST, href, &["power", "action", "powerOn"], None)
            .await?;
        describe(owner, &self.api.get(href, &[], "Vm").await?)
    }

    /// Sets the size and the bootstrap data in one task.
    async fn configure(&self, spec: &Spec<'_>, vm: &Element) -> Result<()> {
        let networks = self
            .api
            .get(
                parent(vm),
                &["networkConfigSection", ""],
                "NetworkConfigSection",
            )
            .await?;
        let connections = connections(vm);
        if connections.len() != spec.interfaces.len() {
            let message = format!(
                "the VM has {} interfaces instead of {}",
                connections.len(),
                spec.interfaces.len()
            );
            return Err(Error::new(ErrorKind::TaskFailed, message));
        }
        let mut interfaces = Vec::new();
        for ((_, interface), connection) in spec.interfaces.iter().zip(&connections) {
            let is_pooled = connection.text_at("IpAddressAllocationMode") == "POOL";
            interfaces.push(if is_pooled {
                pooled(interface, connection, &networks)?
            } else {
                interface.clone()
            });
        }
        let mut metadata = cloud_init::metadata(&spec.request.owner);
        let macs = connections
            .iter()
            .map(|connection| connection.text_at("MACAddress"));
        metadata["network"] = cloud_init::network(interfaces.iter().zip(macs));

        let (href, below) = (vm.get("href"), ["virtualHardwareSection", ""]);
        let mut section = self.api.get(href, &below, "VirtualHardwareSection").await?;
        hardware::resize(&mut section, spec.request)?;
        hardware::set_extra_config(
            &mut section,
            &[
                (hardware::USER_DATA, &spec.user_data.text),
                (
                    "guestinfo.userdata.encoding",
                    if spec.user_data.gzipped {
                        "gzip+base64"
                    } else {
                        "base64"
                    },
                ),
                (
                    hardware::METADATA,
                    &BASE64_STANDARD.encode(metadata.to_string()),
                ),
                ("guestinfo.metadata.encoding", "base64"),
                // The CSI driver finds its disks by their UUIDs.
                ("disk.enableUUID", "1"),
            ],
        );
        self.api
            .change(
                Method::PUT,
                href,
                &below,
                Some(("virtualHardwareSection", section)),
            )
            .await?;
        let stored = self.api.get(href, &below, "VirtualHardwareSection").await?;
        if !hardware::has_bootstrap_data(&stored, &spec.request.owner) {
            let message = "the site dropped the bootstrap data: the login needs the right to preserve ExtraConfig elements";
            return Err(Error::new(ErrorKind::Forbidden, message));
        }
        Ok(())
    }
}

/// The site only reserves an address from its pool. The guest has to be told.
fn pooled(interface: &Interface, connection: &Element, networks: &Element) -> Result<Interface> {
    let address: Ipv4Addr = connection
        .text_at("IpAddress")
        .parse()
        .map_err(|_| connection.lacks("IPv4 address"))?;
    let network = networks
        .children
        .iter()
        .find(|network| network.get("networkName") == connection.get("network"));
    let scopes = network
        .map(|network| network.all("Configuration/IpScopes/IpScope"))
        .unwrap_or_default();
    let configured = scopes.into_iter().find_map(|scope| {
        let gateway: Ipv4Addr = scope.text_at("Gateway").parse().ok()?;
        let from_mask = || {
            Some(
                scope
                    .text_at("Netmask")
                    .parse::<Ipv4Addr>()
                    .ok()?
                    .to_bits()
                    .leading_ones() as u8,
            )
        };
        let prefix: u8 = scope
            .text_at("SubnetPrefixLength")
            .parse()
            .ok()
            .or_else(from_mask)?;
        // Two default routes would compete.
        let router =
            (connection.text_at("NetworkConnectionIndex") == "0").then_some(gateway.into());
        let is_inside = (address.to_bits() ^ gateway.to_bits()).leading_zeros() >= prefix.into();
        let servers = ["Dns1", "Dns2"]
            .into_iter()
            .filter_map(|field| scope.text_at(field).parse().ok());
        is_inside.then(|| Interface {
            network: None,
            addresses: vec![StaticAddress {
                address: address.into(),
                prefix,
                gateway: router,
            }],
            nameservers: if interface.nameservers.is_empty() {
                servers.collect()
            } else {
                interface.nameservers.clone()
            },
        })
    });
    configured.ok_or_else(|| networks.lacks(&format!("subnet for {address}")))
}
