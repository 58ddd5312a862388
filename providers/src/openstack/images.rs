//! Glance's images as templates, and those that Refit makes.
//!
//! A snapshot of a node inherits the properties of the node's image. So the marker counts only on the image whose id
//! stands beside it, and writing that id is what finishes an image.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    api::{Api, GLANCE, NOVA},
    invalid,
    servers::Server,
};
use crate::{
    Content, Error, ErrorKind, NewImage, Owner, Result, Scope, Template, Time, image::disk::Format,
};

const UNFINISHED: &str = "unfinished";

#[derive(Deserialize)]
struct Image {
    id: String,
    name: Option<String>,
    owner: Option<String>,
    status: String,
    size: Option<u64>,
    created_at: Option<jiff::Timestamp>,
    min_disk: Option<u64>,
    virtual_size: Option<u64>,
    kubernetes_version: Option<String>,
    kube_version: Option<String>,
    refit_marker: Option<String>,
    /// Its own id, or [`UNFINISHED`].
    refit_image: Option<String>,
}

impl Image {
    fn is_unfinished(&self) -> bool {
        self.refit_image.as_deref() == Some(UNFINISHED)
    }

    fn is_finished(&self) -> bool {
        self.refit_image.as_ref() == Some(&self.id)
    }
}

pub async fn list(api: &Api) -> Result<Vec<Template>> {
    let images: Vec<Image> = api
        .list(GLANCE, &["images"], &[("status", "active")])
        .await?;
    let whole = images.into_iter().filter(|image| !image.is_unfinished());
    Ok(whole.map(template).collect())
}

fn template(image: Image) -> Template {
    let marker = image.refit_marker.clone().filter(|_| image.is_finished());
    let name = image.name.unwrap_or_else(|| image.id.clone());
    let min_disk = image
        .min_disk
        .max(image.virtual_size.map(|bytes| bytes.div_ceil(1 << 30)));
    Template {
        id: image.id,
        // Other projects' public images are listed too.
        path: image.owner.map(|project| format!("{project}/{name}")),
        name,
        kube_version: image.kubernetes_version.or(image.kube_version),
        min_disk_gib: min_disk
            .filter(|&size| size > 0)
            .and_then(|size| size.try_into().ok()),
        size_bytes: image.size,
        created_at: image.created_at.map(Time),
        marker,
        ..Template::default()
    }
}

/// What Refit has made or begun for the owner.
async fn own(api: &Api, owner: &Owner) -> Result<Vec<Image>> {
    let mut images: Vec<Image> = Vec::new();
    for hidden in ["true", "false"] {
        let filter = [
            ("refit_marker", owner.marker.as_str()),
            ("os_hidden", hidden),
        ];
        images.extend(api.list(GLANCE, &["images"], &filter).await?);
    }
    images.retain(|image| {
        image.refit_marker.as_ref() == Some(&owner.marker)
            && (image.is_finished() || image.is_unfinished())
    });
    Ok(images)
}

fn properties(image: &NewImage) -> [(String, Value); 3] {
    let marks = [
        ("kubernetes_version", image.kube_version.as_str()),
        ("refit_marker", &image.owner.marker),
        ("refit_image", UNFINISHED),
    ];
    marks.map(|(key, value)| (key.into(), value.into()))
}

async fn finish(api: &Api, id: &str) -> Result<()> {
    let changes = json!([
        {"op": "replace", "path": "/refit_image", "value": id},
        {"op": "replace", "path": "/os_hidden", "value": false},
    ]);
    api.patch_image(id, &changes).await
}

pub async fn import(api: &Api, image: &NewImage, mut content: Content) -> Result<()> {
    if own(api, &image.owner).await?.iter().any(Image::is_finished) {
        return Ok(());
    }
    delete(api, &image.owner, Scope::Unfinished).await?;
    let format = Format::of(&mut content).await?;
    // The options are its further properties, such as hw_disk_bus.
    let mut fields = image.options.clone();
    fields.extend(properties(image));
    fields.extend(
        image
            .sha256
            .clone()
            .map(|digest| ("refit_sha256".into(), digest.into())),
    );
    let mut body = Value::Object(fields);
    body["name"] = json!(image.name);
    body["disk_format"] = json!(format.name());
    body["container_format"] = json!("bare");
    body["os_hidden"] = json!(true);
    let Image { id, .. } = api.post(GLANCE, &["images"], &body).await?.json()?;
    api.upload_image(&id, content).await?;
    finish(api, &id).await
}

pub async fn capture(api: &Api, image: &NewImage, server: Option<&Server>) -> Result<()> {
    let begun = own(api, &image.owner).await?;
    if begun.iter().any(Image::is_finished) {
        return Ok(());
    }
    match begun
        .first()
        .map(|snapshot| (snapshot.status.as_str(), &snapshot.id))
    {
        Some(("active", id)) => finish(api, id).await,
        Some(("killed", id)) => Err(Error::new(
            ErrorKind::TaskFailed,
            format!("the snapshot {id} has failed"),
        )),
        Some(_) => Ok(()),
        None => {
            let server = server.filter(|server| server.is_shut_off());
            let server = server.ok_or_else(|| {
                invalid(format!("there is no stopped server {}", image.owner.name))
            })?;
            let metadata = serde_json::Map::from_iter(properties(image));
            let action = json!({"createImage": {"name": image.name, "metadata": metadata}});
            api.post(NOVA, &["servers", &server.id, "action"], &action)
                .await
                .map(drop)
        }
    }
}

pub async fn delete(api: &Api, owner: &Owner, scope: Scope) -> Result<()> {
    let doomed = own(api, owner).await?.into_iter();
    for image in doomed.filter(|image| scope == Scope::All || image.is_unfinished()) {
        // Glance asks nobody, and on Ceph a server's disk is a clone of its image.
        let servers: Vec<Server> = api
            .list(NOVA, &["servers", "detail"], &[("image", &image.id)])
            .await?;
        if let Some(server) = servers.first() {
            return Err(invalid(format!(
                "the server {} was booted from it",
                server.id
            )));
        }
        api.delete(GLANCE, &["images", &image.id]).await?;
    }
    Ok(())
}
