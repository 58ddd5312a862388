//! A machine's root volume and data volumes. Refit makes them itself, because Nova can neither choose their zone nor
//! wait for a large image.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use serde_json::json;

use super::{
    api::{self, Api, Service},
    invalid,
    servers::MARKER_KEY,
    settings::Wanted,
};
use crate::{Deletion, Error, ErrorKind, Owner, Result, retry};

const FILL_WAIT: Duration = Duration::from_secs(600);

#[derive(Deserialize)]
pub struct Volume {
    pub id: String,
    name: Option<String>,
    status: String,
    availability_zone: Option<String>,
    #[serde(default)]
    metadata: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Zone {
    zone_name: String,
}

pub const ROOT: &str = "root";
pub const DATA: &str = "data";

async fn cinder(api: &Api) -> Result<Service> {
    api.cinder().await?.ok_or_else(|| {
        invalid("the machine needs a volume, and the catalog has no block storage".into())
    })
}

async fn list(api: &Api, owner: &Owner) -> Result<Vec<Volume>> {
    let Some(cinder) = api.cinder().await? else {
        return Ok(Vec::new());
    };
    let filter = json!({MARKER_KEY: owner.marker}).to_string();
    let mut volumes: Vec<Volume> = api
        .list(cinder, &["volumes", "detail"], &[("metadata", &filter)])
        .await?;
    // A person's copy of one may have its metadata.
    let is_named = |name: &str| {
        let part = name
            .strip_prefix(&format!("{}-", owner.name))
            .unwrap_or_default();
        part == ROOT
            || part
                .strip_prefix(DATA)
                .is_some_and(|index| index.parse::<u8>().is_ok())
    };
    volumes.retain(|found| {
        found.name.as_deref().is_some_and(is_named)
            && found.metadata.get(MARKER_KEY) == Some(&owner.marker)
    });
    Ok(volumes)
}

/// Makes one machine's volumes, or takes up those of an earlier attempt.
pub struct Maker<'a> {
    api: &'a Api,
    owner: &'a Owner,
    wanted: &'a Wanted,
    zone: Option<String>,
    made: Vec<Volume>,
}

impl<'a> Maker<'a> {
    pub async fn new(api: &'a Api, owner: &'a Owner, wanted: &'a Wanted) -> Result<Self> {
        let (cinder, zone) = (cinder(api).await?, zone(api, wanted).await?);
        let mut made = Vec::new();
        for volume in list(api, owner).await? {
            let is_misplaced = zone.is_some() && volume.availability_zone != zone;
            match volume.status.as_str() {
                "deleting" | "error_deleting" => {}
                // Nova may refuse it for ever.
                "available" if is_misplaced => api.delete(cinder, &["volumes", &volume.id]).await?,
                _ => made.push(volume),
            }
        }
        Ok(Self {
            api,
            owner,
            wanted,
            zone,
            made,
        })
    }

    /// The id of the filled volume `part`. `contents` gives its image and its size in GiB, if it has to be made.
    pub async fn ensure(
        &self,
        part: &str,
        contents: impl Future<Output = Result<(Option<String>, u32)>>,
    ) -> Result<String> {
        let name = format!("{}-{part}", self.owner.name);
        let id = match self
            .made
            .iter()
            .find(|volume| volume.name.as_ref() == Some(&name))
        {
            Some(volume) => volume.id.clone(),
            None => {
                let (image, size) = contents.await?;
                let body = json!({"volume": {
                    "name": name,
                    "metadata": {MARKER_KEY: self.owner.marker},
                    "imageRef": image,
                    "size": size,
                    "volume_type": self.wanted.volumes.type_,
                    "availability_zone": self.zone,
                }});
                let cinder = cinder(self.api).await?;
                let reply =
                    retry::while_throttled(|| self.api.post(cinder, &["volumes"], &body)).await?;
                api::unwrap::<Volume>(&reply, "volume")?.id
            }
        };
        wait_until_filled(self.api, &id).await.map(|()| id)
    }
}

/// The stated zone, or else the server's if Cinder has it: some clouds attach no volume of another zone.
async fn zone(api: &Api, wanted: &Wanted) -> Result<Option<String>> {
    let (None, Some(servers)) = (&wanted.volumes.zone, &wanted.zone) else {
        return Ok(wanted.volumes.zone.clone());
    };
    let zones: Option<Vec<Zone>> = api
        .get(
            cinder(api).await?,
            &["os-availability-zone"],
            "availabilityZoneInfo",
        )
        .await?;
    Ok(zones
        .into_iter()
        .flatten()
        .map(|zone| zone.zone_name)
        .find(|name| name == servers))
}

/// A volume that fails is deleted, so that the next attempt starts afresh.
async fn wait_until_filled(api: &Api, id: &str) -> Result<()> {
    let cinder = cinder(api).await?;
    let ended = || async {
        let status = api
            .get::<Volume>(cinder, &["volumes", id], "volume")
            .await?
            .map(|volume| volume.status);
        Ok(Some(status.unwrap_or("deleted".into()))
            .filter(|now| !matches!(now.as_str(), "creating" | "downloading")))
    };
    let status = retry::poll("a volume to be filled", FILL_WAIT, ended).await?;
    if status == "error" {
        api.delete(cinder, &["volumes", id]).await?;
    }
    if status != "available" {
        let message =
            format!("the volume {id} has the status {status}; see `openstack volume message list`");
        return Err(Error::new(ErrorKind::TaskFailed, message));
    }
    Ok(())
}

/// Nova deletes the volumes of a server, but not those that never got a server.
pub async fn delete_all(api: &Api, owner: &Owner) -> Result<Deletion> {
    let volumes = list(api, owner).await?;
    for Volume { id, status, .. } in &volumes {
        match status.as_str() {
            "creating" | "downloading" | "detaching" | "deleting" => {}
            // Cinder names the obstacle, such as a snapshot or another server.
            _ => api.delete(cinder(api).await?, &["volumes", id]).await?,
        }
    }
    Ok(if volumes.is_empty() {
        Deletion::Gone
    } else {
        Deletion::InProgress
    })
}
