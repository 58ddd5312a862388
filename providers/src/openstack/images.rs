//! Glance's images as templates.

use serde::Deserialize;

use super::api::{Api, GLANCE};
use crate::{Result, Template};

#[derive(Deserialize)]
struct Image {
    id: String,
    name: Option<String>,
    owner: Option<String>,
    min_disk: Option<u64>,
    virtual_size: Option<u64>,
    kubernetes_version: Option<String>,
    kube_version: Option<String>,
}

pub async fn list(api: &Api) -> Result<Vec<Template>> {
    let images: Vec<Image> = api
        .list(GLANCE, &["images"], &[("status", "active")])
        .await?;
    Ok(images.into_iter().map(template).collect())
}

fn template(image: Image) -> Template {
    let name = image.name.unwrap_or_else(|| image.id.clone());
    let min_disk = image
        .min_disk
        .max(image.virtual_size.map(|bytes| bytes.div_ceil(1 << 30)));
    Template {
        id: image.id,
        revision: None,
        // Other projects' public images are listed too.
        path: image.owner.map(|project| format!("{project}/{name}")),
        name,
        kube_version: image.kubernetes_version.or(image.kube_version),
        min_disk_gib: min_disk
            .filter(|&size| size > 0)
            .and_then(|size| size.try_into().ok()),
        snapshots: None,
    }
}
