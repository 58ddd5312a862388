//! Small images in each platform's format, and a web server that can spoil their download.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use aws_lc_rs::digest::{SHA256, digest};
use axum::{
    Router,
    body::{Body, Bytes},
    extract::State,
    http::{StatusCode, Uri, header::CONTENT_LENGTH},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::net::TcpListener;

const DISK: &str = "node-disk1.vmdk";
const DESCRIPTOR: &str = include_str!("../tools/sample.ovf");

pub fn sha256(content: &[u8]) -> String {
    digest(&SHA256, content)
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// An empty disk of 1 GiB in version 3, with clusters of 64 KiB: the header, the refcount table and block, and L1.
pub fn qcow2() -> Vec<u8> {
    const CLUSTER: usize = 1 << 16;
    let mut image = vec![0; 4 * CLUSTER];
    let mut put =
        |offset: usize, bytes: &[u8]| image[offset..][..bytes.len()].copy_from_slice(bytes);
    put(0, b"QFI\xfb");
    // The version, the cluster's bits, the sizes of L1 and of the refcount table, the refcount's order, its own length.
    for (offset, value) in [(4, 3u32), (20, 16), (36, 2), (56, 1), (96, 4), (100, 104)] {
        put(offset, &value.to_be_bytes());
    }
    for (offset, value) in [
        (24, 1 << 30),
        (40, 3 * CLUSTER),
        (48, CLUSTER),
        (CLUSTER, 2 * CLUSTER),
    ] {
        put(offset, &(value as u64).to_be_bytes());
    }
    put(2 * CLUSTER, &[0, 1].repeat(4));
    image
}

/// A disk of 1 MiB with one partition.
pub fn raw() -> Vec<u8> {
    let mut disk = vec![0; 1 << 20];
    disk[446..462].copy_from_slice(&[0x80, 0, 2, 0, 0x83, 0, 0, 0, 1, 0, 0, 0, 0xff, 7, 0, 0]);
    disk[510..512].copy_from_slice(&[0x55, 0xaa]);
    disk
}

pub fn ova() -> Vec<u8> {
    ova_with_disk_named(DISK)
}

/// The name is written as it is, however strange.
pub fn ova_with_disk_named(name: &str) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    let disk = vec![7; 3 << 20];
    for (name, content) in [
        ("node.ovf", DESCRIPTOR.as_bytes()),
        ("node.mf", b"\n"),
        (name, &disk),
    ] {
        let mut header = tar::Header::new_ustar();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, content).expect("memory takes it");
    }
    archive.into_inner().expect("memory takes it")
}

/// For a provider's `spec.type`.
pub fn sample_for(type_: &str) -> Vec<u8> {
    match type_ {
        "capvs" | "vsphere" => ova(),
        _ => qcow2(),
    }
}

/// What happens halfway through a download.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Midway {
    #[default]
    GoesOn,
    Cut,
    Stalls,
}

#[derive(Default)]
struct Shelf {
    files: HashMap<String, Bytes>,
    midway: Midway,
    downloads: usize,
}

#[derive(Clone)]
pub struct ImageServer {
    origin: String,
    shelf: Arc<Mutex<Shelf>>,
}

impl ImageServer {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let server = Self {
            origin: format!("http://{}", listener.local_addr()?),
            shelf: Arc::default(),
        };
        tokio::spawn(
            axum::serve(
                listener,
                Router::new().fallback(download).with_state(server.clone()),
            )
            .into_future(),
        );
        Ok(server)
    }

    /// Gives a NodeImage's `spec.import`.
    pub fn publish(&self, name: &str, content: Vec<u8>) -> Value {
        let import = json!({"url": format!("{}/{name}", self.origin), "sha256": sha256(&content)});
        self.shelf()
            .files
            .insert(format!("/{name}"), content.into());
        import
    }

    pub fn set(&self, midway: Midway) {
        self.shelf().midway = midway;
    }

    pub fn downloads(&self) -> usize {
        self.shelf().downloads
    }

    fn shelf(&self) -> std::sync::MutexGuard<'_, Shelf> {
        self.shelf.lock().expect("no holder panics")
    }
}

async fn download(State(server): State<ImageServer>, uri: Uri) -> Response {
    let mut shelf = server.shelf();
    let Some(mut first) = shelf.files.get(uri.path()).cloned() else {
        return StatusCode::NOT_FOUND.into_response();
    };
    shelf.downloads += 1;
    let (size, midway) = (first.len(), shelf.midway);
    let second = first.split_off(size / 2);
    let rest = async move {
        tokio::task::yield_now().await;
        match midway {
            Midway::GoesOn => Ok(second),
            Midway::Cut => Err(io::Error::other("cut")),
            Midway::Stalls => std::future::pending().await,
        }
    };
    let body = Body::from_stream(stream::iter([Ok(first)]).chain(stream::once(rest)));
    ([(CONTENT_LENGTH, size)], body).into_response()
}
