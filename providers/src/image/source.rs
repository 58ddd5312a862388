//! Reads an image from a URL or a file, and hashes it on its way to a driver.

use std::{
    io,
    path::PathBuf,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use aws_lc_rs::digest::{Context, SHA256};
use bytes::Bytes;
use futures::{TryStreamExt, stream};
use reqwest::redirect;
use tokio::sync::mpsc;
use tokio_util::io::ReaderStream;

use super::{Content, NewImage, unfit};
use crate::{Config, Credentials, Driver, Error, ErrorKind, Result, Settings, http};

const FILE_CHUNK: usize = 1 << 20;
/// Hashing runs this far ahead of the upload, on another core.
const CHUNKS_AHEAD: usize = 8;
const REDIRECTS: usize = 10;

pub enum Location {
    Url {
        url: String,
        /// More authorities to trust, in PEM.
        ca_bundle: Option<String>,
    },
    File(PathBuf),
}

/// One attempt at an import, which others can watch.
#[derive(Default)]
pub struct Transfer {
    read: AtomicU64,
    size: OnceLock<u64>,
    /// The source's own fault. A driver sees only a stream that broke.
    fault: OnceLock<Error>,
}

impl Transfer {
    /// The bytes read so far, and how many there are.
    pub fn progress(&self) -> (u64, Option<u64>) {
        (self.read.load(Ordering::Relaxed), self.size.get().copied())
    }

    /// After an error, the caller deletes what is [unfinished](super::Scope::Unfinished).
    pub async fn run(
        self: &Arc<Self>,
        driver: &dyn Driver,
        image: &NewImage,
        location: &Location,
    ) -> Result<()> {
        let expected = image
            .sha256
            .clone()
            .ok_or_else(|| unfit("an import needs a SHA-256"))?;
        let source = open(location).await?;
        let size = source.size;
        if let Some(size) = size {
            self.size.get_or_init(|| size);
        }
        let (sender, receiver) = mpsc::channel(CHUNKS_AHEAD);
        let transfer = self.clone();
        tokio::spawn(async move {
            if let Err(fault) = transfer.pump(source, &expected, &sender).await {
                transfer.fault.get_or_init(|| fault);
            }
        });
        let chunks = stream::try_unfold(receiver, |mut receiver| async {
            let piece = receiver
                .recv()
                .await
                .ok_or_else(|| io::Error::other("its source failed"))?;
            Ok(piece.map(|chunk| (chunk, receiver)))
        });
        let outcome = driver.import(image, Content::new(size, chunks)).await;
        outcome.map_err(|error| self.fault.get().cloned().unwrap_or(error))
    }

    /// Sends each chunk and then `None`. The last chunk waits for the checksum, since some platforms commit an image
    /// with its last byte.
    async fn pump(
        &self,
        mut source: Content,
        expected: &str,
        sender: &mpsc::Sender<Option<Bytes>>,
    ) -> Result<()> {
        let mut hash = Context::new(&SHA256);
        let mut held = None;
        while let Some(chunk) = source.chunk().await? {
            if chunk.is_empty() {
                continue;
            }
            hash.update(&chunk);
            self.read.fetch_add(chunk.len() as u64, Ordering::Relaxed);
            if let Some(earlier) = held.replace(chunk)
                && sender.send(Some(earlier)).await.is_err()
            {
                return Ok(());
            }
        }
        let actual: String = hash
            .finish()
            .as_ref()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        if !actual.eq_ignore_ascii_case(expected) {
            return Err(unfit(format!(
                "the image's SHA-256 is {actual}, not {expected}"
            )));
        }
        for piece in held.map(Some).into_iter().chain([None]) {
            // A driver that has stopped reading has an error of its own.
            sender.send(piece).await.ok();
        }
        Ok(())
    }
}

async fn open(location: &Location) -> Result<Content> {
    match location {
        Location::Url { url, ca_bundle } => download(url, ca_bundle.as_deref()).await,
        Location::File(path) => {
            let unreadable = |error| unfit(format!("cannot read {}: {error}", path.display()));
            let file = tokio::fs::File::open(path).await.map_err(unreadable)?;
            let metadata = file.metadata().await.map_err(unreadable)?;
            // A pipe has no size.
            let size = metadata.is_file().then_some(metadata.len());
            Ok(Content::new(
                size,
                ReaderStream::with_capacity(file, FILE_CHUNK),
            ))
        }
    }
}

/// No error holds more of the URL than its host, since the rest may be a signed link.
async fn download(url: &str, ca_bundle: Option<&str>) -> Result<Content> {
    let trust = Settings::from_iter([("caBundle".into(), ca_bundle.into())]);
    // The request has no login, and the checksum vouches for whoever answers.
    let builder = http::builder(Config::provider(&trust), &Credentials::default())?;
    let client = http::build(builder.redirect(redirect::Policy::limited(REDIRECTS)))?;
    let response = client
        .get(url)
        .timeout(super::content::TRANSFER_LIMIT)
        .send()
        .await?;
    let status = response.status();
    if !status.is_success() {
        let may_pass = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
        let kind = if may_pass {
            ErrorKind::Unavailable
        } else {
            ErrorKind::InvalidRequest
        };
        return Err(Error::new(
            kind,
            format!("the image's server answered {status}"),
        ));
    }
    let size = response.content_length();
    let chunks = response
        .bytes_stream()
        .map_err(|error| io::Error::other(Error::from(error)));
    Ok(Content::new(size, chunks))
}
