//! The listener of a plugin that is written in Rust.

use std::{env, fs, io, net::SocketAddr, sync::Arc, time::Duration};

use axum::serve::Listener;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use secrecy::{ExposeSecret, SecretString};
use tokio::{
    net::{TcpListener, TcpStream},
    signal::unix::{SignalKind, signal},
    task::JoinSet,
    time::timeout,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::Driver;

const SHORTEST_TOKEN: usize = 16;
const HANDSHAKE_WAIT: Duration = Duration::from_secs(10);

/// Serves `driver` until SIGINT or SIGTERM, as the environment says:
///
/// - `REFIT_PLUGIN_TOKEN`: the token that Refit must present.
/// - `REFIT_PLUGIN_LISTEN`: the address, `127.0.0.1:8700` by default.
/// - `REFIT_PLUGIN_TLS_CERT` and `REFIT_PLUGIN_TLS_KEY`: PEM files, needed on any address but loopback.
pub async fn serve(driver: impl Driver + 'static) -> io::Result<()> {
    let variable = |name: &str| env::var(name).map_err(|error| invalid(format!("{name}: {error}")));
    let file =
        |name: &str| fs::read(variable(name)?).map_err(|error| invalid(format!("{name}: {error}")));
    let token = env::var("REFIT_PLUGIN_TOKEN")
        .map_err(|_| invalid("REFIT_PLUGIN_TOKEN must hold the token"))?;
    let address = variable("REFIT_PLUGIN_LISTEN").unwrap_or_else(|_| "127.0.0.1:8700".into());
    let address = address
        .parse()
        .map_err(|_| invalid("REFIT_PLUGIN_LISTEN must be an IP address and a port"))?;
    let [certificate, key] = ["REFIT_PLUGIN_TLS_CERT", "REFIT_PLUGIN_TLS_KEY"];
    let secured = env::var_os(certificate).or(env::var_os(key)).is_some();
    let tls = if secured {
        Some(Tls::from_pem(&file(certificate)?, &file(key)?)?)
    } else {
        None
    };

    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    let server = Server::bind(address, token.trim_end().into(), tls).await?;
    println!("Listening on {}", server.url());
    let driver = Arc::new(driver);
    // Calls in flight are dropped, which every driver must survive.
    let outcome = tokio::select! {
        outcome = server.run(driver.clone()) => outcome,
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    };
    driver.close().await;
    outcome
}

fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message.into())
}

/// A certificate chain and its key.
pub struct Tls(TlsAcceptor);

impl Tls {
    pub fn from_pem(chain: &[u8], key: &[u8]) -> io::Result<Self> {
        let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>();
        let chain = chain
            .ok()
            .filter(|chain| !chain.is_empty())
            .ok_or_else(|| invalid("the certificate is not PEM"))?;
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| invalid("the private key is not PEM"))?;
        let config = ServerConfig::builder_with_provider(Arc::new(
            rustls::crypto::aws_lc_rs::default_provider(),
        ))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| invalid(format!("the certificate and key cannot be used: {error}")))?;
        Ok(Self(Arc::new(config).into()))
    }
}

/// [`serve`], for a program that takes its settings from elsewhere.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    token: SecretString,
    tls: Option<Tls>,
}

impl Server {
    pub async fn bind(
        address: SocketAddr,
        token: SecretString,
        tls: Option<Tls>,
    ) -> io::Result<Self> {
        if token.expose_secret().len() < SHORTEST_TOKEN {
            return Err(invalid(format!(
                "the token must have at least {SHORTEST_TOKEN} characters"
            )));
        }
        if tls.is_none() && !address.ip().is_loopback() {
            return Err(invalid(format!(
                "{address} is not loopback, so it needs a TLS certificate and key"
            )));
        }
        let listener = TcpListener::bind(address).await.map_err(|error| {
            io::Error::new(error.kind(), format!("cannot listen on {address}: {error}"))
        })?;
        Ok(Self {
            address: listener.local_addr()?,
            listener,
            token,
            tls,
        })
    }

    pub fn url(&self) -> String {
        format!(
            "{}://{}",
            if self.tls.is_some() { "https" } else { "http" },
            self.address
        )
    }

    /// Accepts connections until it is dropped.
    pub async fn run(self, driver: Arc<dyn Driver>) -> io::Result<()> {
        let router = super::router(driver, &self.token);
        match self.tls {
            None => axum::serve(self.listener, router).await,
            Some(Tls(acceptor)) => {
                axum::serve(
                    TlsListener {
                        tcp: self.listener,
                        acceptor,
                        handshakes: JoinSet::new(),
                    },
                    router,
                )
                .await
            }
        }
    }
}

/// Shakes hands side by side, so that a silent peer holds up no other.
struct TlsListener {
    tcp: TcpListener,
    acceptor: TlsAcceptor,
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (stream, peer) = Listener::accept(&mut self.tcp) => {
                    let handshake = timeout(HANDSHAKE_WAIT, self.acceptor.accept(stream));
                    self.handshakes.spawn(async move { Some((handshake.await.ok()?.ok()?, peer)) });
                }
                Some(finished) = self.handshakes.join_next() => {
                    if let Ok(Some(connection)) = finished {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}
