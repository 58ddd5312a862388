//! Takes the reports of the VMs of proofs and builds. Anyone on their network can call it, so a request without a
//! live token reaches neither the API server nor the log.

use std::{io, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use axum::{
    body::{Body, to_bytes},
    response::{IntoResponse, Response},
};
use hyper::{
    HeaderMap, Method, Request, StatusCode, Uri,
    body::Incoming,
    header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_RANGE, RANGE},
};
use refit_planner::proof::probe::REPORT_LIMIT;
use tokio::{fs::File, io::AsyncSeekExt, net::TcpListener, time::timeout};
use tokio_util::io::ReaderStream;

use super::inbox::Inbox;
use crate::runtime::{context::Context, http};

const CHUNK: usize = 64 << 10;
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
            answer(context.clone(), inbox.clone(), request)
        })
        .await;
    }
}

async fn answer(context: Arc<Context>, inbox: Arc<Inbox>, request: Request<Incoming>) -> Response {
    let (head, body) = request.into_parts();
    let login = head.headers.get(AUTHORIZATION);
    let token = login.and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    match (token.filter(|token| inbox.knows(token)), head.method) {
        (Some(token), Method::POST) => take(&context, &inbox, token, body).await.into_response(),
        (Some(_), Method::GET) => agent(&head.headers)
            .await
            .unwrap_or_else(|_| StatusCode::NOT_FOUND.into_response()),
        _ => StatusCode::FORBIDDEN.into_response(),
    }
}

/// The VM stops calling at a success, so that is the answer only once the report is in the API server.
async fn take(context: &Context, inbox: &Inbox, token: &str, body: Incoming) -> StatusCode {
    // A body that was cut short is no verdict on the image.
    let Ok(report) = to_bytes(Body::new(body), REPORT_LIMIT).await else {
        return StatusCode::PAYLOAD_TOO_LARGE;
    };
    let Some((owner, mut recorded)) = inbox.deliver(token, report) else {
        return StatusCode::FORBIDDEN;
    };
    context.wakeups.publish(&owner);
    timeout(RECORDING_TIME, recorded.wait_for(|recorded| *recorded))
        .await
        .map_or(StatusCode::SERVICE_UNAVAILABLE, |_| StatusCode::NO_CONTENT)
}

/// The agent's program, which a build installs. It lies beside this one.
pub fn agent_path() -> io::Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("refit-agent"))
}

/// A connection is short, so a slow caller asks for the rest with a range.
async fn agent(headers: &HeaderMap) -> io::Result<Response> {
    let mut file = File::open(agent_path()?).await?;
    let size = file.metadata().await?.len();
    let range = headers.get(RANGE).and_then(|range| range.to_str().ok());
    let start = range.and_then(|range| {
        range
            .strip_prefix("bytes=")?
            .strip_suffix('-')?
            .parse()
            .ok()
    });
    let start: Option<u64> = start.filter(|start| *start < size);
    let offset = file.seek(io::SeekFrom::Start(start.unwrap_or(0))).await?;
    let length = [(CONTENT_LENGTH, size - offset)];
    let whole = (
        length,
        Body::from_stream(ReaderStream::with_capacity(file, CHUNK)),
    );
    Ok(match start {
        Some(start) => {
            let range = [(CONTENT_RANGE, format!("bytes {start}-{}/{size}", size - 1))];
            (StatusCode::PARTIAL_CONTENT, range, whole).into_response()
        }
        None => whole.into_response(),
    })
}
