//! The demo in which Refit supplies the templates.

use anyhow::Result;
use refit_tests::{
    images::{ImageServer, sample_for},
    rig::{Kubelet, Rig, text},
};

use crate::show;

pub async fn import(rig: &Rig) -> Result<()> {
    show(rig, "plan prod --to 1.35", 3).await?;
    let server = ImageServer::start().await?;
    for version in ["v1.34.2", "v1.34.3", "v1.35.1"] {
        rig.guests
            .set_image(&format!("kube-{version}"), Kubelet::version(version));
        let import = server.publish(version, sample_for(&rig.platform.access().type_));
        let [url, sha256] = ["/url", "/sha256"].map(|pointer| text(&import, pointer));
        show(
            rig,
            &format!("image import {url} --kube-version {version} --sha256 {sha256}"),
            0,
        )
        .await?;
    }
    show(rig, "templates", 0).await
}
