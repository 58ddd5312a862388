//! A machine's root volume. Refit makes it itself, because Nova can neither choose its zone nor wait
//! for a large image.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use serde_json::json;

use super::{
    api::{self, Api, Service},
    invalid,
    servers::MARKER_KEY,
    settings::RootVolume,
};
use crate::{Deletion, Error, ErrorKind, Owner, Result, retry};

const FILL_WAIT: Duration = Duration::from_secs(600);

#[derive(Deserialize)]
pub struct Volume {
    pub id: String,
    name: Option<String>,
    status: String,
    #[serde(default)]
    metadata: BTreeMap<String, String>,
}

impl Volume {
    pub fn is_kept(&self) -> bool {
        !matches!(self.status.as_str(), "deleting" | "error_deleting")
    }
}

fn name(owner: &Owner) -> String {
    format!("{}-root", owner.name)
}

async fn cinder(api: &Api) -> Result<Service> {
    api.cinder().await?.ok_or_else(|| {
        invalid("bootFromVolume is set, and the catalog has no block storage".into())
    })
}

pub async fn list(api: &Api, owner: &Owner) -> Result<Vec<Volume>> {
    let Some(cinder) = api.cinder().await? else {
        return Ok(Vec::new());
    };
    let name = name(owner);
    let mut volumes: Vec<Volume> = api
        .list(cinder, &["volumes", "detail"], &[("name", &name)])
        .await?;
    volumes.retain(|found| {
        found.name.as_ref() == Some(&name) && found.metadata.get(MARKER_KEY) == Some(&owner.marker)
    });
    Ok(volumes)
}

pub async fn create(
    api: &Api,
    owner: &Owner,
    wanted: &RootVolume,
    image: &str,
    size_gib: u32,
) -> Result<String> {
    let cinder = cinder(api).await?;
    let body = json!({"volume": {
        "name": name(owner),
        "metadata": {MARKER_KEY: owner.marker},
        "imageRef": image,
        "size": size_gib,
        "volume_type": wanted.type_,
        "availability_zone": wanted.zone,
    }});
    let reply = retry::while_throttled(|| api.post(cinder, &["volumes"], &body)).await?;
    Ok(api::unwrap::<Volume>(&reply, "volume")?.id)
}

/// A volume that fails is deleted, so that the next attempt starts afresh.
pub async fn wait_until_filled(api: &Api, id: &str) -> Result<()> {
    let cinder = cinder(api).await?;
    let ended = || async {
        let status = api
            .get::<Volume>(cinder, &["volumes", id], "volume")
            .await?
            .map(|volume| volume.status);
        Ok(Some(status.unwrap_or("deleted".into()))
            .filter(|now| !matches!(now.as_str(), "creating" | "downloading")))
    };
    let status = retry::poll("the root volume to be filled", FILL_WAIT, ended).await?;
    if status == "error" {
        api.delete(cinder, &["volumes", id]).await?;
    }
    if status != "available" {
        let message = format!(
            "the root volume {id} has the status {status}; see `openstack volume message list`"
        );
        return Err(Error::new(ErrorKind::TaskFailed, message));
    }
    Ok(())
}

/// Nova deletes the root volume of a server, but not one that never got a server.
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
