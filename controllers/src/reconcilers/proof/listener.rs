//! Takes the reports of proof VMs. Anyone on their network can call it, so a request without a live
//! token reaches neither the API server nor the log.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use axum::body::{Body, to_bytes};
use hyper::{Method, Request, StatusCode, Uri, body::Incoming, header::AUTHORIZATION};
use refit_crds::proof::TemplateProof;
use refit_planner::proof::probe::{self, REPORT_LIMIT};
use tokio::{net::TcpListener, time::timeout};

use super::inbox::Inbox;
use crate::runtime::{
    context::Context,
    http,
    wakeups::{Change, Topic},
};

const RECORDING_TIME: Duration = Duration::from_secs(10);

pub struct Listener {
    socket: TcpListener,
    pub(crate) url: String,
}

impl Listener {
    /// `url` is how VMs reach `address`.
    pub async fn bind(address: SocketAddr, url: &str) -> io::Result<Self> {
        let usable = |uri: Uri| {
            let host = uri.authority().map(|host| host.as_str());
            matches!(uri.scheme_str(), Some("http" | "https"))
                && host.is_some_and(|host| !host.contains('@'))
        };
        if !url.parse().is_ok_and(usable) {
            let message = "the proof URL must be like http://HOST:PORT or https://HOST/PATH, with no login in it";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        Ok(Self {
            socket: http::bind(address, "proof reports").await?,
            url: url.into(),
        })
    }

    pub(crate) async fn serve(self, context: Arc<Context>, inbox: Arc<Inbox>) {
        http::serve(self.socket, None, move |request| {
            take(context.clone(), inbox.clone(), request)
        })
        .await;
    }
}

/// The probe stops at a success, so that is the answer only once the proof's end is in the API server.
async fn take(context: Arc<Context>, inbox: Arc<Inbox>, request: Request<Incoming>) -> StatusCode {
    let (head, body) = request.into_parts();
    let token = head
        .headers
        .get(AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let Some(token) = token.filter(|token| head.method == Method::POST && inbox.knows(token))
    else {
        return StatusCode::FORBIDDEN;
    };
    // A body that was cut short is no verdict on the image.
    let Ok(report) = to_bytes(Body::new(body), REPORT_LIMIT).await else {
        return StatusCode::PAYLOAD_TOO_LARGE;
    };
    let Some(((namespace, name), mut open)) = inbox.deliver(token, probe::parse(&report)) else {
        return StatusCode::FORBIDDEN;
    };
    context.wakeups.publish(&Topic::of::<TemplateProof>(
        &namespace,
        &name,
        Change::Reported,
    ));
    timeout(RECORDING_TIME, open.changed())
        .await
        .map_or(StatusCode::SERVICE_UNAVAILABLE, |_| StatusCode::NO_CONTENT)
}
