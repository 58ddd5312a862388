//! `/healthz`, `/readyz` and `/metrics`. A standby serves them too.

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::response::IntoResponse;
use hyper::{Request, StatusCode, body::Incoming, header::CONTENT_TYPE};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, ListParams},
};
use prometheus_client::encoding::prometheus_text;
use refit_crds::upgrade::ClusterUpgrade;
use tokio::{
    net::TcpListener,
    time::{sleep, timeout},
};

use crate::runtime::{context::Context, http};

/// A probe reads the last answer, so that callers cannot make the manager load the API server.
const CHECK_PACE: Duration = Duration::from_secs(5);

pub struct Monitor(TcpListener);

impl Monitor {
    pub async fn bind(address: SocketAddr) -> io::Result<Self> {
        http::bind(address, "probes and metrics").await.map(Self)
    }

    pub(crate) async fn serve(self, context: Arc<Context>) {
        let ready = Arc::new(AtomicBool::new(false));
        let upgrades: Api<DynamicObject> =
            context.watched(&ApiResource::erase::<ClusterUpgrade>(&()));
        let check = async |ready: Arc<AtomicBool>| loop {
            let answer = timeout(
                CHECK_PACE,
                upgrades.list_metadata(&ListParams::default().limit(1)),
            )
            .await;
            ready.store(matches!(answer, Ok(Ok(_))), Ordering::Relaxed);
            sleep(CHECK_PACE).await;
        };
        let checking = check(ready.clone());
        let answer = move |request: Request<Incoming>| {
            std::future::ready(match request.uri().path() {
                "/healthz" => "ok".into_response(),
                "/readyz" if ready.load(Ordering::Relaxed) => "ok".into_response(),
                "/readyz" => (
                    StatusCode::SERVICE_UNAVAILABLE,
                    "ClusterUpgrades cannot be listed",
                )
                    .into_response(),
                "/metrics" => (
                    [(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)],
                    context.metrics.render(),
                )
                    .into_response(),
                _ => StatusCode::NOT_FOUND.into_response(),
            })
        };
        tokio::select! {
            () = checking => {}
            () = http::serve(self.0, None, answer) => {}
        }
    }
}
