//! An image's bytes on their way to a platform.

use std::{io, time::Duration};

use bytes::{Bytes, BytesMut};
use futures::{Stream, StreamExt, TryStreamExt, stream, stream::BoxStream};
use reqwest::{Body, RequestBuilder, header::CONTENT_LENGTH};
use tokio::{io::AsyncRead, time::timeout};
use tokio_util::io::StreamReader;

use crate::{Error, ErrorKind, Result};

const STALL_LIMIT: Duration = Duration::from_secs(120);
/// In place of a client's usual limit. A NodeImage has a deadline of its own.
pub(super) const TRANSFER_LIMIT: Duration = Duration::from_secs(24 * 3600);

/// It is never whole in memory, and can be read once.
pub struct Content {
    /// In bytes, if that is known beforehand.
    pub size: Option<u64>,
    pub(super) chunks: BoxStream<'static, io::Result<Bytes>>,
}

impl Content {
    pub fn new(
        size: Option<u64>,
        chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
    ) -> Self {
        let watched = stream::try_unfold(chunks.boxed(), |mut chunks| async {
            let stalled =
                |_| io::Error::other(format!("no byte came for {} s", STALL_LIMIT.as_secs()));
            let chunk = timeout(STALL_LIMIT, chunks.try_next())
                .await
                .map_err(stalled)??;
            Ok(chunk.map(|chunk| (chunk, chunks)))
        });
        Self {
            size,
            chunks: watched.fuse().boxed(),
        }
    }

    /// `None` at the end, which vouches for all that came before.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        self.chunks.try_next().await.map_err(broken)
    }

    /// At least the first `length` bytes, unless it is shorter. They stay to be read.
    pub async fn head(&mut self, length: usize) -> Result<Bytes> {
        let mut head = BytesMut::new();
        while head.len() < length
            && let Some(chunk) = self.chunk().await?
        {
            head.extend_from_slice(&chunk);
        }
        let head = head.freeze();
        let rest = std::mem::replace(&mut self.chunks, stream::empty().boxed());
        self.chunks = stream::iter([Ok(head.clone())]).chain(rest).boxed();
        Ok(head)
    }

    pub fn into_reader(self) -> impl AsyncRead + Send + Unpin {
        StreamReader::new(self.chunks)
    }

    /// Makes it the request's body. An error in it breaks the connection, so the server cannot take it for whole.
    pub fn upload(self, mut request: RequestBuilder) -> RequestBuilder {
        if let Some(size) = self.size {
            request = request.header(CONTENT_LENGTH, size);
        }
        request
            .timeout(TRANSFER_LIMIT)
            .body(Body::wrap_stream(self.chunks))
    }
}

pub(super) fn broken(error: io::Error) -> Error {
    Error::new(
        ErrorKind::Unavailable,
        format!("the image was cut short: {error}"),
    )
}
