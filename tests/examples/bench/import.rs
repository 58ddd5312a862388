//! The time and the memory of a large import into a real Glance, beside a plain upload of the same download.

use std::{convert::Infallible, time::Instant};

use anyhow::Result;
use aws_lc_rs::digest::{Context, SHA256};
use axum::{
    Router,
    body::{Body, Bytes},
    http::header::CONTENT_LENGTH,
};
use refit_mocks::platform::Platform;
use refit_tests::{
    images::qcow2,
    openstack::OpenStack,
    rig::{LIMIT, Management, Shape, is_true, text},
};
use serde_json::json;
use tokio::net::TcpListener;

use crate::table::Table;

const TARGET_MIB: f64 = 64.0;
const TARGET_RATIO: f64 = 1.2;

/// A qcow2 header, and then noise.
fn chunks(size: usize) -> impl Iterator<Item = Bytes> + Clone {
    let (mut first, mut noise) = (qcow2(), vec![0; 1 << 20]);
    first.resize(1 << 20, 0);
    fastrand::Rng::with_seed(1).fill(&mut noise);
    [first.into()]
        .into_iter()
        .chain(std::iter::repeat_n(noise.into(), size - 1))
}

/// Gives its URL and its SHA-256.
async fn serve(size: usize) -> Result<(String, String)> {
    let (chunks, mut hash) = (chunks(size), Context::new(&SHA256));
    chunks.clone().for_each(|chunk| hash.update(&chunk));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/node.qcow2", listener.local_addr()?);
    let download = move || {
        let body = futures::stream::iter(chunks.clone().map(Ok::<_, Infallible>));
        async move { ([(CONTENT_LENGTH, size << 20)], Body::from_stream(body)) }
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(download)).into_future());
    Ok((
        url,
        hash.finish()
            .as_ref()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect(),
    ))
}

async fn plain_upload(cloud: &OpenStack, url: &str) -> Result<f64> {
    let started = Instant::now();
    let image = json!({"name": "plain", "disk_format": "qcow2", "container_format": "bare"});
    let image = cloud.member.post("/image/v2/images", image).await?;
    let download = refit_mocks::http_client().build()?.get(url).send().await?;
    cloud.upload(text(&image, "/id"), download).await?;
    let seconds = started.elapsed().as_secs_f64();
    cloud.remove_template("plain").await.map(|()| seconds)
}

/// `size` is in MiB.
pub async fn run(size: usize, table: &mut Table) -> Result<()> {
    let (management, cloud) = tokio::try_join!(Management::start(), OpenStack::start())?;
    management.install_cluster_api_crds().await?;
    for object in &(Shape {
        mapped: Vec::new(),
        ..Shape::demo()
    })
    .provider_manifests(&cloud)
    .0
    {
        management.apply(object).await?;
    }
    let manager = management.spawn_manager("manager", &[])?;
    let is_ready = async || {
        Ok(is_true(
            &management.get("InfrastructureProvider", "dc1").await?,
            "Ready",
        ))
    };
    management
        .wait_until("the manager", LIMIT, is_ready)
        .await?;
    let (url, sha256) = serve(size).await?;

    let earlier = plain_upload(&cloud, &url).await?;
    let (before, started) = (manager.mebibytes("VmRSS")?, Instant::now());
    let words = [
        "image",
        "import",
        &url,
        "--sha256",
        &sha256,
        "--kube-version",
        "v1.35.1",
    ];
    management.refit(&words).await?.success()?;
    let (added, seconds) = (
        manager.mebibytes("VmHWM")? - before,
        started.elapsed().as_secs_f64(),
    );
    cloud.remove_template("kube-v1.35.1").await?;
    let later = plain_upload(&cloud, &url).await?;

    let plain = f64::midpoint(earlier, later);
    table.note(&format!("Seconds to import {size} MiB"), seconds);
    table.note("  the mean of plain uploads before and after", plain);
    table.at_most("  ratio", seconds / plain, TARGET_RATIO);
    table.at_most("MiB that it adds to the manager", added, TARGET_MIB);
    drop(manager);
    management.finish()
}
