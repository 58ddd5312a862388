//! Serves HTTP to callers that nobody has vouched for, so connections are limited in number and time.

use std::{convert::Infallible, io, net::SocketAddr, sync::Arc, time::Duration};

use axum::response::{IntoResponse, Response};
use hyper::{Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, sync::Semaphore, time::timeout};
use tokio_rustls::TlsAcceptor;

const CONNECTIONS: usize = 128;
const CONNECTION_TIME: Duration = Duration::from_secs(20);
const HEAD_LIMIT: usize = 16 << 10;

/// `purpose` completes "cannot listen for".
pub async fn bind(address: SocketAddr, purpose: &str) -> io::Result<TcpListener> {
    let explain = |error: io::Error| {
        io::Error::new(
            error.kind(),
            format!("cannot listen for {purpose} on {address}: {error}"),
        )
    };
    TcpListener::bind(address).await.map_err(explain)
}

/// One request to a connection. A caller whose call fails calls again.
pub async fn serve<F, R>(mut socket: TcpListener, tls: Option<TlsAcceptor>, answer: F)
where
    F: Fn(Request<Incoming>) -> R + Clone + Send + 'static,
    R: Future<Output: IntoResponse> + Send + 'static,
{
    let room = Arc::new(Semaphore::new(CONNECTIONS));
    while let Ok(permit) = room.clone().acquire_owned().await {
        let (stream, _) = axum::serve::Listener::accept(&mut socket).await;
        let (answer, tls) = (answer.clone(), tls.clone());
        let service = service_fn(move |request| {
            let reply = answer(request);
            async move { Ok::<Response, Infallible>(reply.await.into_response()) }
        });
        let connection = async move {
            let mut http = http1::Builder::new();
            http.keep_alive(false).max_buf_size(HEAD_LIMIT);
            match tls {
                Some(tls) => http
                    .serve_connection(TokioIo::new(tls.accept(stream).await.ok()?), service)
                    .await
                    .ok(),
                None => http
                    .serve_connection(TokioIo::new(stream), service)
                    .await
                    .ok(),
            }
        };
        tokio::spawn(async move {
            let _ = timeout(CONNECTION_TIME, connection).await;
            drop(permit);
        });
    }
}
