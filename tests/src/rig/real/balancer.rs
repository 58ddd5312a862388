//! The control plane's endpoint: a TCP load balancer on the bridge that sends everything to one API server.

use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
};

use super::GATEWAY;

pub const PORT: u16 = 6443;
/// The plugin gives out the lowest free address.
const GUESTS: std::ops::Range<u8> = 10..14;

pub async fn start() -> Result<()> {
    let listener = TcpListener::bind((GATEWAY, PORT)).await?;
    let (choice, chosen) = watch::channel(String::new());
    let builder = refit_mocks::http_client().danger_accept_invalid_certs(true);
    tokio::spawn(choose(
        builder.timeout(Duration::from_secs(4)).build()?,
        choice,
    ));
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut chosen = chosen.clone();
            let backend = chosen.borrow_and_update().clone();
            tokio::spawn(async move {
                let relay = async {
                    let mut server = TcpStream::connect(backend).await?;
                    server.set_nodelay(true).and(client.set_nodelay(true))?;
                    tokio::io::copy_bidirectional(&mut client, &mut server).await
                };
                // A VM that is deleted closes no connection.
                tokio::select! { _ = relay => {}, _ = chosen.changed() => {} }
            });
        }
    });
    Ok(())
}

/// Stays with a server until it is not ready and another is.
async fn choose(client: reqwest::Client, choice: watch::Sender<String>) {
    loop {
        let probes = GUESTS.map(async |host| {
            let backend = format!("{}.{host}:{PORT}", GATEWAY.trim_end_matches(".1"));
            let reply = client.get(format!("https://{backend}/readyz")).send().await;
            reply
                .is_ok_and(|reply| reply.status().is_success())
                .then_some(backend)
        });
        let ready: Vec<_> = join_all(probes).await.into_iter().flatten().collect();
        if !ready.is_empty() && !ready.contains(&choice.borrow()) {
            choice.send_replace(ready[0].clone());
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
