//! Nova's servers.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use serde_json::json;

use super::{
    api::{self, Api, NOVA},
    ports::Port,
    settings::Wanted,
};
use crate::{Address, AddressType, Error, ErrorKind, Owner, Result, Vm, VmState, retry};

/// In characters of base64.
pub const USER_DATA_LIMIT: usize = 65_535;
/// In the metadata of a server or a volume.
pub const MARKER_KEY: &str = "refit-marker";
/// Leads the marker in a server's tags, which unlike its metadata can be searched.
const TAG_PREFIX: &str = "refit-";

#[derive(Deserialize)]
pub struct Server {
    pub id: String,
    name: String,
    status: String,
    created: String,
    #[serde(rename = "OS-EXT-STS:task_state")]
    task: Option<String>,
    /// Required: without it, the microversion was lost on the way, and the tag filter with it.
    tags: Vec<String>,
    metadata: BTreeMap<String, String>,
    #[serde(default)]
    addresses: BTreeMap<String, Vec<ServerAddress>>,
    fault: Option<Fault>,
}

#[derive(Deserialize)]
struct ServerAddress {
    addr: String,
    #[serde(rename = "OS-EXT-IPS:type")]
    type_: Option<String>,
}

#[derive(Deserialize)]
struct Fault {
    message: String,
}

#[derive(Deserialize)]
struct Accepted {
    id: String,
}

pub enum Boot {
    Image(String),
    Volume(String),
}

/// A server to ask for.
pub struct Order<'a> {
    pub owner: &'a Owner,
    pub wanted: &'a Wanted,
    pub flavor: &'a str,
    pub boot: Boot,
    pub data_volumes: Vec<String>,
    pub group: Option<String>,
    pub user_data: String,
}

impl Server {
    fn marker(&self) -> Option<&str> {
        let tagged = self
            .tags
            .iter()
            .filter_map(|tag| tag.strip_prefix(TAG_PREFIX));
        let mut markers = self
            .metadata
            .get(MARKER_KEY)
            .map(String::as_str)
            .into_iter()
            .chain(tagged);
        markers.find(|marker| uuid::Uuid::try_parse(marker).is_ok())
    }

    pub fn belongs_to(&self, owner: &Owner) -> bool {
        self.marker() == Some(&owner.marker)
    }

    pub fn is_shut_off(&self) -> bool {
        self.status == "SHUTOFF"
    }

    pub fn state(&self) -> VmState {
        match self.status.as_str() {
            _ if matches!(self.task.as_deref(), Some("deleting" | "soft-deleting")) => {
                VmState::Deleting
            }
            "DELETED" | "SOFT_DELETED" => VmState::Deleting,
            "BUILD" => VmState::Creating,
            "ERROR" => VmState::Failed,
            "ACTIVE" | "MIGRATING" | "PASSWORD" | "VERIFY_RESIZE" => VmState::Running,
            _ => VmState::Stopped,
        }
    }

    /// Orders the servers of one owner: the sound before the others, then the older first.
    pub fn rank(&self) -> (bool, String) {
        (
            matches!(self.state(), VmState::Failed | VmState::Deleting),
            self.created.clone(),
        )
    }

    pub fn vm(&self) -> Vm {
        let state = self.state();
        let addresses = self.addresses.values().flatten().map(|found| {
            let floating = found.type_.as_deref() == Some("floating");
            let type_ = if floating {
                AddressType::ExternalIP
            } else {
                AddressType::InternalIP
            };
            Address {
                type_,
                address: found.addr.clone(),
            }
        });
        let reason = self
            .fault
            .as_ref()
            .map_or("Nova gives no reason", |fault| fault.message.trim());
        Vm {
            marker: self.marker().unwrap_or_default().into(),
            provider_id: format!("openstack:///{}", self.id),
            state,
            addresses: addresses.collect(),
            fault: (state == VmState::Failed).then(|| reason.into()),
        }
    }
}

pub async fn list(api: &Api, owner: &Owner) -> Result<Vec<Server>> {
    let tag = format!("{TAG_PREFIX}{}", owner.marker);
    let mut servers: Vec<Server> = api
        .list(NOVA, &["servers", "detail"], &[("tags", &tag)])
        .await?;
    servers.retain(|server| server.belongs_to(owner));
    Ok(servers)
}

pub async fn get(api: &Api, id: &str) -> Result<Option<Server>> {
    api.get(NOVA, &["servers", id], "server").await
}

/// Nova allows a second server of a name, but both would claim one Node.
pub async fn ensure_name_is_free(api: &Api, owner: &Owner) -> Result<()> {
    // The filter is a regular expression.
    let pattern = owner
        .name
        .replace(|c: char| !c.is_ascii_alphanumeric(), ".");
    let servers: Vec<Server> = api
        .list(NOVA, &["servers", "detail"], &[("name", &pattern)])
        .await?;
    match servers.iter().find(|server| server.name == owner.name) {
        None => Ok(()),
        Some(server) if server.belongs_to(owner) => Err(Error::new(
            ErrorKind::Unavailable,
            format!("the server {} has only just appeared", server.id),
        )),
        Some(Server { id, name, .. }) => Err(Error::new(
            ErrorKind::NameTaken,
            format!("the server {id} has the name {name:?} and not the marker"),
        )),
    }
}

/// Asks once, and gives the server's id.
pub async fn create(api: &Api, order: &Order<'_>, ports: &[Port]) -> Result<String> {
    let Order { owner, wanted, .. } = order;
    let mut server = json!({
        "name": owner.name,
        "flavorRef": order.flavor,
        "networks": ports.iter().map(|port| json!({"port": port.id})).collect::<Vec<_>>(),
        "user_data": order.user_data,
        "config_drive": wanted.config_drive,
        "tags": [format!("{TAG_PREFIX}{}", owner.marker)],
        "metadata": {MARKER_KEY: owner.marker, "refit-namespace": owner.namespace, "refit-cluster": owner.cluster},
    });
    let mapping = |id: &String, boot_index: i8| {
        json!({
            "boot_index": boot_index,
            "uuid": id,
            "source_type": "volume",
            "destination_type": "volume",
            "delete_on_termination": true,
        })
    };
    let mut volumes: Vec<_> = order
        .data_volumes
        .iter()
        .map(|id| mapping(id, -1))
        .collect();
    match &order.boot {
        Boot::Volume(id) => volumes.insert(0, mapping(id, 0)),
        Boot::Image(id) => {
            server["imageRef"] = json!(id);
            // Among other devices, Nova wants the image named as the one to boot.
            if !volumes.is_empty() {
                let mut root = mapping(id, 0);
                root["source_type"] = json!("image");
                root["destination_type"] = json!("local");
                volumes.insert(0, root);
            }
        }
    }
    if !volumes.is_empty() {
        server["block_device_mapping_v2"] = json!(volumes);
    }
    for (key, value) in [
        ("key_name", &wanted.key_name),
        ("availability_zone", &wanted.zone),
    ] {
        if let Some(value) = value {
            server[key] = json!(value);
        }
    }
    let mut body = json!({"server": server});
    if let Some(group) = &order.group {
        body["os:scheduler_hints"] = json!({"group": group});
    }
    let reply = api
        .post(NOVA, &["servers"], &body)
        .await
        .map_err(|error| without(&order.user_data, error))?;
    Ok(api::unwrap::<Accepted>(&reply, "server")?.id)
}

/// Nova quotes the invalid part of a request, which may be the whole of it.
fn without(user_data: &str, error: Error) -> Error {
    if user_data.is_empty() {
        error
    } else {
        Error::new(error.kind, error.message.replace(user_data, "[hidden]"))
    }
}

pub async fn start_if_off(api: &Api, server: &Server) -> Result<()> {
    if server.is_shut_off() && server.task.is_none() {
        api.post(
            NOVA,
            &["servers", &server.id, "action"],
            &json!({"os-start": null}),
        )
        .await?;
    }
    Ok(())
}

pub async fn delete(api: &Api, server: &Server) -> Result<()> {
    if server.status == "SOFT_DELETED" {
        // It would hold its ports, volume and keys until the cloud reclaims it.
        api.post(
            NOVA,
            &["servers", &server.id, "action"],
            &json!({"forceDelete": null}),
        )
        .await
        .map(drop)
    } else if server.state() == VmState::Deleting {
        Ok(())
    } else {
        api.delete(NOVA, &["servers", &server.id]).await
    }
}

/// Follows a server that is being deleted, and says whether it went.
pub async fn goes_within(api: &Api, id: &str, limit: Duration) -> Result<bool> {
    let deadline = tokio::time::Instant::now() + limit;
    let outcome = || async {
        Ok(match get(api, id).await? {
            None => Some(true),
            Some(server) => (server.status == "SOFT_DELETED"
                || tokio::time::Instant::now() > deadline)
                .then_some(false),
        })
    };
    retry::poll("the server to go", limit * 2, outcome).await
}
