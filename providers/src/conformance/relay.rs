//! An HTTP proxy on loopback whose line can be cut. It breaks a driver's connection after the login.

use std::{
    io,
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use reqwest::Url;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};

const HEAD_LIMIT: u64 = 16 << 10;

/// It stops when dropped.
pub struct Relay {
    url: String,
    cut: watch::Sender<bool>,
    connections: Arc<AtomicUsize>,
    _acceptor: JoinSet<()>,
}

impl Relay {
    pub async fn start() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}", listener.local_addr()?);
        let (cut, is_cut) = watch::channel(false);
        let connections = Arc::new(AtomicUsize::new(0));
        let count = connections.clone();
        let mut acceptor = JoinSet::new();
        acceptor.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                count.fetch_add(1, Ordering::Relaxed);
                let mut is_cut = is_cut.clone();
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        _ = is_cut.wait_for(|cut| *cut) => {}
                        _ = carry(client) => {}
                    }
                });
            }
        });
        Ok(Self {
            url,
            cut,
            connections,
            _acceptor: acceptor,
        })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// While cut, it closes every connection, old or new.
    pub fn set_cut(&self, cut: bool) {
        self.cut.send_replace(cut);
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }
}

async fn carry(client: TcpStream) -> Option<()> {
    let mut client = BufReader::new(client);
    let mut head = String::new();
    let mut limited = (&mut client).take(HEAD_LIMIT);
    while !head.ends_with("\r\n\r\n") {
        limited
            .read_line(&mut head)
            .await
            .ok()
            .filter(|&length| length > 0)?;
    }
    let (method, rest) = head.split_once(' ')?;
    let (target, rest) = rest.split_once(' ')?;
    let mut server;
    if method == "CONNECT" {
        server = TcpStream::connect(target).await.ok()?;
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.ok()?;
    } else {
        let url = Url::parse(target).ok()?;
        server = TcpStream::connect(format!(
            "{}:{}",
            url.host_str()?,
            url.port_or_known_default()?
        ))
        .await
        .ok()?;
        let query = url
            .query()
            .map(|query| format!("?{query}"))
            .unwrap_or_default();
        // Only a connection's first request is rewritten, so it must be the last too.
        let head = format!(
            "{method} {}{query} {}\r\nconnection: close\r\n\r\n",
            url.path(),
            rest.trim_end()
        );
        server.write_all(head.as_bytes()).await.ok()?;
    }
    copy_bidirectional(&mut client, &mut server)
        .await
        .ok()
        .map(drop)
}
