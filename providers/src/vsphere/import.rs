//! Uploads an OVA under a lease. vCenter removes the VM of a lease that is aborted or expires.

use std::{sync::Arc, time::Duration};

use reqwest::{Method, header::CONTENT_TYPE};

use super::{
    client::{Call, Client},
    collector, fault,
    inventory::Inventory,
    placement::Compute,
    settings::Choices,
    templates,
    xml::Ref,
};
use crate::{
    Content, Error, ErrorKind, NewImage, Result,
    element::Element,
    http,
    image::ova::{Archive, Member},
    retry,
};

const LEASE_WAIT: Duration = Duration::from_secs(600);
const HEARTBEAT: Duration = Duration::from_secs(2);
/// The first fields of a VM's configuration. vCenter takes them only in this order.
const FIELD_ORDER: &[&str] = &[
    "changeVersion",
    "name",
    "version",
    "createDate",
    "uuid",
    "instanceUuid",
    "npivNodeWorldWideName",
    "npivPortWorldWideName",
    "npivWorldWideNameType",
    "npivDesiredNodeWwns",
    "npivDesiredPortWwns",
    "npivTemporaryDisabled",
    "npivOnNonRdmDisks",
    "npivWorldWideNameOp",
    "locationId",
    "guestId",
    "alternateGuestName",
    "annotation",
];

/// Gives the VM, which has the owner's marker and is no template yet.
pub async fn run(
    client: &Arc<Client>,
    choices: &Choices,
    image: &NewImage,
    content: Content,
) -> Result<Ref> {
    let (descriptor, archive) = Archive::open(content).await?;
    let (call, files) = plan(client, &choices.clone().for_template(), image, &descriptor).await?;
    let mut lease = Lease {
        id: client.change(&call).await?.required_ref("returnval")?,
        client: client.clone(),
        is_open: true,
    };
    match lease.fill(image, archive, files).await {
        Ok(vm) => lease.end("HttpNfcLeaseComplete").await.map(|()| vm),
        Err(error) => {
            // The first error says more, and the lease expires in any case.
            lease.end("HttpNfcLeaseAbort").await.ok();
            Err(error)
        }
    }
}

/// The call that takes the lease, and the files that vCenter will want.
async fn plan(
    client: &Client,
    choices: &Choices,
    image: &NewImage,
    descriptor: &str,
) -> Result<(Call, Vec<Element>)> {
    let inventory = Inventory::load(client, choices.datacenter.as_ref()).await?;
    let compute = Compute::for_machine(&inventory, choices, None, &image.options)?;
    let (datastore, _) = compute.storage(client, choices).await?;
    let mut parameters = Element::new("cisp")
        .field("locale", "US")
        .field("deploymentOption", "")
        .field("entityName", &image.name);
    for name in networks(descriptor)? {
        let network = compute
            .network(choices.network.as_ref())?
            .id
            .named("network");
        parameters = parameters.child(
            Element::new("networkMapping")
                .field("name", name)
                .child(network),
        );
    }
    let arguments = [
        Element::leaf("ovfDescriptor", descriptor),
        compute.pool.id.named("resourcePool"),
        datastore.id.named("datastore"),
        parameters.field("diskProvisioning", "thin"),
    ];
    let manager = client.service("ovfManager").await?;
    let reply = client
        .query(&Call::new("CreateImportSpec", &manager, arguments))
        .await?;
    if let Some(refusal) = reply.find("returnval/error") {
        return Err(fault::localized(
            "CreateImportSpec",
            refusal,
            ErrorKind::InvalidRequest,
        ));
    }
    let spec = reply.find("returnval/importSpec");
    let mut spec = spec
        .ok_or_else(|| reply.lacks("importSpec"))?
        .renamed("spec");
    let config = spec
        .child_mut("configSpec")
        .ok_or_else(|| unfit("the OVA holds more than one VM".into()))?;
    set(config, "instanceUuid", &image.owner.marker);
    set(config, "annotation", &templates::notes(image));
    let arguments = [
        spec,
        inventory
            .vm_folder(choices.folder.as_ref())?
            .named("folder"),
        compute.host(client, datastore).await?.named("host"),
    ];
    let files = reply
        .all("returnval/fileItem")
        .into_iter()
        .cloned()
        .collect();
    Ok((Call::new("ImportVApp", &compute.pool.id, arguments), files))
}

fn unfit(message: String) -> Error {
    Error::new(ErrorKind::InvalidRequest, message)
}

fn networks(descriptor: &str) -> Result<Vec<String>> {
    let document = roxmltree::Document::parse(descriptor);
    let document =
        document.map_err(|error| unfit(format!("the OVA's descriptor is not XML: {error}")))?;
    let networks = document
        .descendants()
        .filter(|node| node.tag_name().name() == "Network");
    let names = networks.filter_map(|network| network.attributes().find(|it| it.name() == "name"));
    Ok(names.map(|name| name.value().into()).collect())
}

fn set(config: &mut Element, name: &str, value: &str) {
    config.children.retain(|field| field.name != name);
    let earlier: Vec<_> = FIELD_ORDER
        .iter()
        .copied()
        .take_while(|field| *field != name)
        .collect();
    let place = config
        .children
        .iter()
        .take_while(|field| earlier.contains(&field.name.as_str()))
        .count();
    config.children.insert(place, Element::leaf(name, value));
}

struct Lease {
    client: Arc<Client>,
    id: Ref,
    is_open: bool,
}

impl Lease {
    async fn fill(&self, image: &NewImage, archive: Archive, files: Vec<Element>) -> Result<Ref> {
        let info = retry::poll("the import's lease", LEASE_WAIT, || self.info()).await?;
        let vm = info.required_ref("entity")?;
        let made = collector::read_existing(&self.client, &vm, &["config.instanceUuid"]).await?;
        if !made
            .text_at("config.instanceUuid")
            .eq_ignore_ascii_case(&image.owner.marker)
        {
            // Nothing could find this VM again.
            let message = format!(
                "vCenter did not give the import the instance UUID {}",
                image.owner.marker
            );
            return Err(Error::new(ErrorKind::NameTaken, message));
        }
        tokio::select! {
            outcome = self.upload_all(&info, archive, files) => outcome.map(|()| vm),
            lost = self.keep_alive() => Err(lost),
        }
    }

    /// `None` until it is ready.
    async fn info(&self) -> Result<Option<Element>> {
        let lease =
            collector::read_existing(&self.client, &self.id, &["state", "info", "error"]).await?;
        match lease.find("error") {
            Some(error) => Err(fault::localized("ImportVApp", error, ErrorKind::TaskFailed)),
            None => Ok(lease
                .find("info")
                .filter(|_| lease.value_at("state") == Some("ready"))
                .cloned()),
        }
    }

    /// It runs while the download stalls too.
    async fn keep_alive(&self) -> Error {
        let call = Call::new(
            "HttpNfcLeaseProgress",
            &self.id,
            [Element::leaf("percent", 0)],
        );
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            if let Err(error) = self.client.query(&call).await {
                return error;
            }
        }
    }

    async fn upload_all(
        &self,
        info: &Element,
        mut archive: Archive,
        mut files: Vec<Element>,
    ) -> Result<()> {
        while let Some(member) = archive.next().await? {
            if let Some(index) = files
                .iter()
                .position(|file| file.text_at("path") == member.name)
            {
                self.upload(info, &files.remove(index), member).await?;
            }
        }
        match files.first().map(|file| file.text_at("path")) {
            Some(missing) => Err(unfit(format!(
                "the OVA's descriptor names {missing:.100}, which it does not hold"
            ))),
            None => Ok(()),
        }
    }

    async fn upload(&self, info: &Element, file: &Element, member: Member) -> Result<()> {
        let mut targets = info.all("deviceUrl").into_iter();
        let target = targets.find(|target| target.text_at("importKey") == file.text_at("deviceId"));
        let target = target.ok_or_else(|| info.lacks(&format!("deviceUrl for {}", member.name)))?;
        let (client, url) = self.client.toward(
            target.required_text("url")?,
            target.value_at("sslThumbprint"),
        )?;
        let request = match file.value_at("create") {
            Some("true") => client.request(Method::PUT, url).header("Overwrite", "t"),
            _ => client
                .post(url)
                .header(CONTENT_TYPE, "application/x-vnd.vmware-streamVmdk"),
        };
        let reply = http::send(member.content.upload(request)).await?;
        match reply.status.is_success() {
            true => Ok(()),
            false => {
                Err(reply.failure(Some(&format!("in reply to the upload of {}", member.name))))
            }
        }
    }

    async fn end(&mut self, method: &str) -> Result<()> {
        self.client.change(&Call::new(method, &self.id, [])).await?;
        self.is_open = false;
        Ok(())
    }
}

impl Drop for Lease {
    /// Until it ends, a lease keeps its VM from being destroyed.
    fn drop(&mut self) {
        if self.is_open {
            let (client, abort) = (
                self.client.clone(),
                Call::new("HttpNfcLeaseAbort", &self.id, []),
            );
            tokio::spawn(async move { client.change(&abort).await.ok() });
        }
    }
}
