//! Reads an OVA, which is a tar archive, in one pass. Nothing of it touches this machine's disk.

use std::io::{self, Read};

use bytes::Bytes;
use futures::stream;
use tokio::{io::AsyncReadExt, sync::mpsc};
use tokio_util::io::SyncIoBridge;

use super::{Content, content::broken, unfit};
use crate::{Error, Result};

const CHUNK: u64 = 1 << 20;
const CHUNKS_AHEAD: usize = 4;
const DESCRIPTOR_LIMIT: u64 = 4 << 20;

pub struct Member {
    pub name: String,
    pub content: Content,
}

/// `None` comes once the whole content has been read.
pub struct Archive(mpsc::Receiver<Result<Option<Member>>>);

impl Archive {
    /// Gives the OVF descriptor, and the members that follow it.
    pub async fn open(content: Content) -> Result<(String, Self)> {
        let (sender, receiver) = mpsc::channel(1);
        let reader = SyncIoBridge::new(content.into_reader());
        tokio::task::spawn_blocking(move || {
            let end = unpack(reader, &sender).map(|()| None);
            sender.blocking_send(end).ok();
        });
        let mut archive = Self(receiver);
        let first = archive
            .next()
            .await?
            .filter(|first| first.name.ends_with(".ovf"));
        let first = first.ok_or_else(|| {
            unfit("the image is no OVA: its first file is not an .ovf descriptor")
        })?;
        if first.content.size > Some(DESCRIPTOR_LIMIT) {
            return Err(unfit(format!(
                "the OVA's descriptor is larger than {DESCRIPTOR_LIMIT} bytes"
            )));
        }
        let mut descriptor = String::new();
        let read = first
            .content
            .into_reader()
            .read_to_string(&mut descriptor)
            .await;
        read.map_err(unreadable)?;
        Ok((descriptor.trim_start_matches('\u{feff}').into(), archive))
    }

    /// Drop or read the last member first.
    pub async fn next(&mut self) -> Result<Option<Member>> {
        let lost = || Err(broken(io::ErrorKind::UnexpectedEof.into()));
        self.0.recv().await.unwrap_or_else(lost)
    }
}

/// If the source has failed, its own error takes the place of this one.
fn unreadable(error: io::Error) -> Error {
    unfit(format!(
        "the image cannot be read as an OVA: {:.200}",
        error.to_string()
    ))
}

fn unpack(reader: impl Read, members: &mpsc::Sender<Result<Option<Member>>>) -> Result<()> {
    let mut archive = tar::Archive::new(reader);
    for entry in archive.entries().map_err(unreadable)? {
        let mut entry = entry.map_err(unreadable)?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        if path == "./" {
            continue;
        }
        let name = plain_name(&path).filter(|_| entry.header().entry_type().is_file());
        let name = name.ok_or_else(|| {
            unfit(format!(
                "the OVA holds {path:.100}, which is not a plain file at its top"
            ))
        })?;
        let (chunks, mut receiver) = mpsc::channel(CHUNKS_AHEAD);
        let size = entry.size();
        let member = Member {
            name: name.into(),
            content: Content::new(
                Some(size),
                stream::poll_fn(move |task| receiver.poll_recv(task)),
            ),
        };
        if members.blocking_send(Ok(Some(member))).is_err() {
            return Ok(());
        }
        let mut left = size;
        while left > 0 && !members.is_closed() {
            let mut chunk = vec![0; left.min(CHUNK) as usize];
            if let Err(error) = entry.read_exact(&mut chunk) {
                chunks
                    .blocking_send(Err(io::Error::other(format!("the OVA ends within {name}"))))
                    .ok();
                return Err(unreadable(error));
            }
            left -= chunk.len() as u64;
            // Nobody reads a member that vCenter has no use for.
            chunks.blocking_send(Ok(Bytes::from(chunk))).ok();
        }
        if members.is_closed() {
            return Ok(());
        }
    }
    // The checksum is judged at the very end.
    io::copy(&mut archive.into_inner(), &mut io::sink())
        .map(drop)
        .map_err(unreadable)
}

fn plain_name(path: &str) -> Option<&str> {
    let name = path.strip_prefix("./").unwrap_or(path);
    let is_strange = name.contains(['/', '\\'])
        || name.contains(char::is_control)
        || matches!(name, "" | "." | "..");
    (!is_strange).then_some(name)
}
