//! From a request to a running VM. Each step reads what is there, so any of them can be the first.

use std::time::Duration;

use reqwest::Method;

use super::{
    Ovirt,
    bootstrap::Delivery,
    inventory::Cluster,
    vm::{UNSTARTED, disk_prefix, is_bootable, is_locked, is_unstarted},
    vm_type,
};
use crate::{
    Config, Deletion, Error, ErrorKind, Interface, Owner, Result, Vm, VmRequest, element::Element,
    resolve, retry, warnings::NOT_SPREAD,
};

const OPTIONS: &[&str] = &[
    "ovirtCluster",
    "vmType",
    "vnicProfile",
    "storageDomainName",
    "clone",
    "guestInterfaces",
];
const TASK_TIME: Duration = Duration::from_secs(20 * 60);

/// A request that has been checked as far as it can be without the engine.
pub struct Spec<'a> {
    request: &'a VmRequest,
    cluster: String,
    vm_type: Option<String>,
    storage_domain: Option<String>,
    clone: bool,
    interfaces: Vec<Interface>,
    /// One for each interface.
    profiles: Vec<String>,
    delivery: Delivery,
}

fn reference(name: &str, id: &str) -> Element {
    Element::new(name).attr("id", id)
}

/// The boot disk's attachment and its new size in bytes, if it has to grow.
fn growth<'a>(
    attachments: &'a [Element],
    request: &VmRequest,
) -> Result<Option<(&'a Element, u64)>> {
    let Some(gib) = request.disk_gib else {
        return Ok(None);
    };
    let refuse = |message| Error::new(ErrorKind::InvalidRequest, message);
    let boot = attachments
        .iter()
        .find(|attachment| is_bootable(attachment))
        .or(attachments.first());
    let boot = boot.ok_or_else(|| refuse("the template has no disk".into()))?;
    let size = boot
        .number_at("disk/provisioned_size")
        .ok_or_else(|| boot.lacks("disk size"))?;
    let wanted = u64::from(gib) << 30;
    if wanted < size {
        return Err(refuse(format!(
            "diskGiB is {gib}, and the template's disk has {} GiB",
            size.div_ceil(1 << 30)
        )));
    }
    Ok((wanted > size).then_some((boot, wanted)))
}

impl Ovirt {
    pub(super) fn spec<'a>(&self, request: &'a VmRequest) -> Result<Spec<'a>> {
        let options = Config::options(&request.options, OPTIONS)?;
        let interfaces = if request.interfaces.is_empty() {
            vec![Interface::default()]
        } else {
            request.interfaces.clone()
        };
        let default_profile = options
            .text("vnicProfile")?
            .or_else(|| self.vnic_profile.clone());
        let profiles = interfaces.iter().map(|interface| {
            let profile = interface
                .network
                .clone()
                .or_else(|| default_profile.clone());
            profile.ok_or_else(|| {
                options.invalid(
                    "vnicProfile",
                    "is required, as the provider's config has none",
                )
            })
        });
        let cluster = options
            .text("ovirtCluster")?
            .or_else(|| request.zone.clone());
        Ok(Spec {
            request,
            cluster: cluster.unwrap_or_else(|| self.cluster.clone()),
            vm_type: vm_type(options)?.or_else(|| self.vm_type.clone()),
            storage_domain: options
                .text("storageDomainName")?
                .or_else(|| self.storage_domain.clone()),
            clone: options.flag("clone")?.unwrap_or(true),
            profiles: profiles.collect::<Result<_>>()?,
            delivery: Delivery::choose(request, &interfaces, &options.list("guestInterfaces")?)?,
            interfaces,
        })
    }

    pub(super) async fn provide(&self, spec: &Spec<'_>) -> Result<Vm> {
        let owner = &spec.request.owner;
        let existing = self.owned(owner).await?;
        if let Some(vm) = existing.as_ref().filter(|vm| !is_unstarted(vm)) {
            if vm.text_at("status") != "down" {
                return self.describe(owner, vm).await;
            }
            // The engine's cloud-init would get a new instance id, and bootstrap the node again.
            self.start(owner, vm.get("id"), false).await?;
            return self.describe(owner, &self.launched(owner).await?).await;
        }

        let cluster = self.cluster(&spec.cluster).await?;
        let profiles = self.vnic_profiles(&cluster, &spec.profiles).await?;
        if existing.is_none() {
            self.add(spec, &cluster).await?;
        }
        if let Err(error) = self.first_start(spec, &cluster, &profiles).await {
            // A clone that only lacks the room to run is kept, and a later call starts it.
            use ErrorKind::{BootstrapTooLarge, Forbidden, InvalidRequest};
            if matches!(error.kind, BootstrapTooLarge | Forbidden | InvalidRequest) {
                self.discard(owner).await;
            }
            return Err(error);
        }
        let mut vm = self.launched(owner).await?;
        let started = Element::new("vm").with([Element::leaf("comment", "")]);
        self.api
            .change(
                owner,
                Method::PUT,
                &["vms", vm.get("id")],
                &[],
                Some(started),
            )
            .await?;
        vm.children.retain(|field| !field.is("comment"));
        self.describe(owner, &vm).await
    }

    pub(super) async fn clone_ahead(&self, spec: &Spec<'_>) -> Result<()> {
        let owner = &spec.request.owner;
        if self.owned(owner).await?.is_none() {
            self.add(spec, &self.cluster(&spec.cluster).await?).await?;
        }
        self.unlocked(owner).await.map(drop)
    }

    /// The refusal is what the user needs to see. If this fails, deleting the machine removes the VM.
    async fn discard(&self, owner: &Owner) {
        let gone = || async { Ok((self.remove(owner).await? == Deletion::Gone).then_some(())) };
        if let Err(error) = retry::poll("the VM's removal", TASK_TIME, gone).await {
            tracing::warn!(vm = owner.name, kind = %error.kind, "cannot remove a VM that was refused");
        }
    }

    async fn add(&self, spec: &Spec<'_>, cluster: &Cluster) -> Result<()> {
        let VmRequest {
            owner,
            template,
            cpus,
            memory_mib,
            ..
        } = spec.request;
        let templates = self.templates_for(cluster).await?;
        let template = resolve(&templates, template)?;
        let attachments = self.disks("templates", &template.id).await?;
        growth(&attachments, spec.request)?;
        let domain = match &spec.storage_domain {
            Some(name) => Some(self.storage_domain(cluster, name).await?),
            None => None,
        };
        let disks = attachments.iter().zip(1..).map(|(attachment, number)| {
            let disk = reference("disk", attachment.get_at("disk", "id")).with([
                Element::leaf("name", format!("{}{number}", disk_prefix(owner))),
                // The one combination that file and block storage both take.
                Element::leaf("format", "cow"),
                Element::leaf("sparse", true),
            ]);
            let place = domain
                .as_ref()
                .map(|id| Element::new("storage_domains").with([reference("storage_domain", id)]));
            Element::new("disk_attachment").with([disk.with(place)])
        });
        let cpu = cpus.map(|cpus| {
            let topology = [("sockets", 1), ("cores", cpus), ("threads", 1)]
                .map(|(name, n)| Element::leaf(name, n));
            Element::new("cpu").with([Element::new("topology").with(topology)])
        });
        let memory = memory_mib.iter().flat_map(|&mib| {
            let bytes = |name| Element::leaf(name, u64::from(mib) << 20);
            [
                bytes("memory"),
                Element::new("memory_policy").with([bytes("guaranteed"), bytes("max")]),
            ]
        });
        let vm = reference("vm", &owner.marker)
            .with([
                Element::leaf("name", &owner.name),
                Element::leaf("description", format!("Refit machine {}", owner.marker)),
                Element::leaf("comment", UNSTARTED),
                reference("cluster", &cluster.id),
                reference("template", &template.id),
                // Both are inherited otherwise, and neither suits a node.
                Element::leaf("delete_protected", false),
                Element::leaf("stateless", false),
                // Empty, it clears the template's addresses, password and keys, into which ours would be merged.
                Element::new("initialization"),
                Element::new("disk_attachments").with(disks),
            ])
            .with(
                spec.vm_type
                    .as_ref()
                    .map(|name| Element::leaf("type", name)),
            )
            .with(cpu)
            .with(memory);
        self.api
            .change(
                owner,
                Method::POST,
                &["vms"],
                &[("clone", &spec.clone.to_string())],
                Some(vm),
            )
            .await
    }

    async fn first_start(
        &self,
        spec: &Spec<'_>,
        cluster: &Cluster,
        profiles: &[String],
    ) -> Result<()> {
        let owner = &spec.request.owner;
        let (vm, attachments) = self.unlocked(owner).await?;
        if vm.text_at("status") != "down" {
            return Ok(());
        }
        let id = vm.get("id");
        if let Some((boot, size)) = growth(&attachments, spec.request)? {
            let disk = Element::new("disk").with([Element::leaf("provisioned_size", size)]);
            let (path, body) = (
                ["vms", id, "diskattachments", boot.get("id")],
                Element::new("disk_attachment"),
            );
            self.api
                .change(owner, Method::PUT, &path, &[], Some(body.with([disk])))
                .await?;
            if growth(&self.unlocked(owner).await?.1, spec.request)?.is_some() {
                return Err(self.failed(owner, "the boot disk did not grow").await);
            }
        }
        self.add_data_disks(spec, id, &attachments).await?;
        if self.spreads && spec.request.is_control_plane() {
            self.warnings
                .tolerate(NOT_SPREAD, self.join_group(owner, &cluster.id, id).await)?;
        }
        let macs = self.connect(owner, id, profiles).await?;
        let data =
            Element::new("vm").with([spec.delivery.element(spec.request, &spec.interfaces, &macs)]);
        self.api
            .change(owner, Method::PUT, &["vms", id], &[], Some(data))
            .await?;
        self.start(
            owner,
            id,
            matches!(spec.delivery, Delivery::Initialization(_)),
        )
        .await
    }

    /// Beside the boot disk, and named so that they go with the VM.
    async fn add_data_disks(
        &self,
        spec: &Spec<'_>,
        id: &str,
        attachments: &[Element],
    ) -> Result<()> {
        let owner = &spec.request.owner;
        for (index, &gib) in spec.request.data_disks.iter().enumerate() {
            let name = format!("{}_data{index}", disk_prefix(owner));
            if attachments
                .iter()
                .any(|attachment| attachment.text_at("disk/name") == name)
            {
                continue;
            }
            let boot = attachments
                .iter()
                .find(|attachment| is_bootable(attachment));
            let domain = boot.and_then(|boot| boot.find("disk/storage_domains/storage_domain"));
            let domain = domain.map(|domain| reference("storage_domain", domain.get("id")));
            let disk = Element::new("disk")
                .field("name", name)
                .field("format", "cow")
                .field("sparse", true)
                .field("provisioned_size", u64::from(gib) << 30)
                .child(Element::new("storage_domains").with(domain));
            let attachment = Element::new("disk_attachment")
                .field("active", true)
                .field("bootable", false)
                .field("interface", "virtio_scsi")
                .child(disk);
            self.api
                .change(
                    owner,
                    Method::POST,
                    &["vms", id, "diskattachments"],
                    &[],
                    Some(attachment),
                )
                .await?;
            self.unlocked(owner).await?;
        }
        Ok(())
    }

    /// Replaces the template's interfaces with one for each profile, and gives their MAC addresses.
    async fn connect(&self, owner: &Owner, id: &str, profiles: &[String]) -> Result<Vec<String>> {
        let wanted: Vec<_> = profiles
            .iter()
            .zip(1..)
            .map(|(profile, n)| (format!("nic{n}"), profile))
            .collect();
        let (kept, surplus): (Vec<_>, Vec<_>) = self.nics(id).await?.into_iter().partition(|nic| {
            let is_live = nic.text_at("plugged") == "true" && nic.text_at("linked") == "true";
            let (name, profile) = (nic.text_at("name"), nic.get_at("vnic_profile", "id"));
            is_live
                && wanted
                    .iter()
                    .any(|wanted| wanted.0 == name && wanted.1 == profile)
        });
        for nic in surplus {
            self.api
                .change(
                    owner,
                    Method::DELETE,
                    &["vms", id, "nics", nic.get("id")],
                    &[],
                    None,
                )
                .await?;
        }
        for (name, profile) in &wanted {
            if !kept.iter().any(|nic| nic.text_at("name") == name) {
                let nic = Element::new("nic").with([
                    Element::leaf("name", name),
                    reference("vnic_profile", profile),
                ]);
                self.api
                    .change(owner, Method::POST, &["vms", id, "nics"], &[], Some(nic))
                    .await?;
            }
        }
        let nics = self.nics(id).await?;
        let macs = wanted.iter().map(|(name, _)| {
            let mac = nics
                .iter()
                .find(|nic| nic.text_at("name") == name)
                .and_then(|nic| nic.find("mac/address"));
            mac.map(|mac| mac.text.clone())
                .ok_or_else(|| Element::new("nics").lacks(&format!("MAC for {name}")))
        });
        macs.collect()
    }

    async fn start(&self, owner: &Owner, id: &str, use_cloud_init: bool) -> Result<()> {
        let action = Element::new("action").with([Element::leaf("use_cloud_init", use_cloud_init)]);
        self.api
            .change(
                owner,
                Method::POST,
                &["vms", id, "start"],
                &[],
                Some(action),
            )
            .await
    }

    /// The engine takes back a VM whose disks it could not copy.
    async fn present(&self, owner: &Owner) -> Result<Element> {
        match self.owned(owner).await? {
            Some(vm) => Ok(vm),
            None => Err(self.failed(owner, "the engine removed the new VM").await),
        }
    }

    /// The VM and its disk attachments, once no task holds them.
    async fn unlocked(&self, owner: &Owner) -> Result<(Element, Vec<Element>)> {
        retry::poll("the VM's disks", TASK_TIME, || async {
            let vm = self.present(owner).await?;
            if vm.text_at("status") == "image_locked" {
                return Ok(None);
            }
            let attachments = self.disks("vms", vm.get("id")).await?;
            Ok((!is_locked(&attachments)).then_some((vm, attachments)))
        })
        .await
    }

    async fn launched(&self, owner: &Owner) -> Result<Element> {
        retry::poll("the VM to start", TASK_TIME, || async {
            let vm = self.present(owner).await?;
            match vm.text_at("status") {
                "wait_for_launch" => Ok(None),
                "down" => Err(self.failed(owner, "the VM did not start").await),
                _ => Ok(Some(vm)),
            }
        })
        .await
    }

    /// Adds the cause from the engine's events, newest first, if the login may read them.
    async fn failed(&self, owner: &Owner, what: &str) -> Error {
        let search = format!("correlation_id={}", owner.marker);
        let events = self
            .api
            .list(&["events"], &[("search", &search)], "events")
            .await
            .unwrap_or_default();
        let event = events
            .iter()
            .find(|event| event.text_at("severity") == "error");
        let cause = event.map_or("see the engine's events", |event| {
            event.text_at("description")
        });
        Error::new(ErrorKind::TaskFailed, format!("{what}: {cause}"))
    }
}
