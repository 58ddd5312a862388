//! A proxy in front of all the services, which spoils chosen exchanges.

use std::{
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use axum::{
    Router,
    body::{Body, Bytes},
    extract::State,
    http::{HeaderMap, Method, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use refit_mocks::platform::{Access, Platform};
use serde_json::Value;
use tokio::{net::TcpListener, task::JoinHandle};

use super::{OpenStack, stack::Stack};

#[derive(Clone)]
pub enum Fault {
    /// Answers with this status and body. The service never sees the request.
    Answer(u16, String),
    /// The service acts, and the caller gets this status from the proxy.
    AnswerAfterwards(u16),
    /// The service acts, and the connection breaks.
    LoseReply,
    /// The service gets the request after this time, even if the caller has gone by then.
    Delay(Duration),
    /// The service gets a token that it does not know.
    SpoilToken,
    /// The service gets no microversion.
    DropMicroversion,
    /// The service is asked for pages of this size.
    PageSize(usize),
    EditRequest(fn(&mut Value)),
    EditReply(fn(&mut Value)),
}

struct Rule {
    start: String,
    times: usize,
    fault: Fault,
}

struct Shared {
    origin: String,
    stack: Arc<Stack>,
    client: reqwest::Client,
    rules: Mutex<Vec<Rule>>,
    requests: Mutex<Vec<String>>,
}

pub struct Proxy {
    /// The project's access, by way of the proxy.
    pub access: Access,
    shared: Arc<Shared>,
    server: JoinHandle<io::Result<()>>,
}

impl Proxy {
    pub async fn start(cloud: &OpenStack) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let shared = Arc::new(Shared {
            origin: format!("http://{}", listener.local_addr()?),
            stack: cloud.admin.stack.clone(),
            client: refit_mocks::http_client()
                .redirect(reqwest::redirect::Policy::none())
                .build()?,
            rules: Mutex::default(),
            requests: Mutex::default(),
        });
        let mut access = cloud.access();
        access
            .credentials
            .values_mut()
            .for_each(|text| *text = shared.relocate(text));
        let server = axum::serve(
            listener,
            Router::new().fallback(handle).with_state(shared.clone()),
        );
        Ok(Self {
            access,
            shared,
            server: tokio::spawn(server.into_future()),
        })
    }

    /// Spoils the next `times` requests whose line starts so, as in `POST /compute/v2.1/servers`.
    pub fn spoil(&self, start: &str, times: usize, fault: Fault) {
        self.shared.rules.lock().unwrap().push(Rule {
            start: start.into(),
            times,
            fault,
        });
    }

    pub fn heal(&self) {
        self.shared.rules.lock().unwrap().clear();
    }

    /// How many requests have come whose line starts so.
    pub fn count(&self, start: &str) -> usize {
        self.shared
            .requests
            .lock()
            .unwrap()
            .iter()
            .filter(|line| line.starts_with(start))
            .count()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn handle(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let line = format!("{method} {uri}");
    let fault = shared.take_fault(&line);
    shared.requests.lock().unwrap().push(line);
    // In a task of its own, because a service does not stop when its caller hangs up.
    let exchange = tokio::spawn(async move {
        shared
            .exchange(method, uri, headers, body.into(), fault)
            .await
    });
    exchange
        .await
        .unwrap()
        .unwrap_or_else(|error| (StatusCode::BAD_GATEWAY, error.to_string()).into_response())
}

fn edited(body: &[u8], edit: fn(&mut Value)) -> Result<String> {
    let mut value = serde_json::from_slice(body)?;
    edit(&mut value);
    Ok(value.to_string())
}

impl Shared {
    fn take_fault(&self, line: &str) -> Option<Fault> {
        let mut rules = self.rules.lock().unwrap();
        let rule = rules
            .iter_mut()
            .find(|rule| rule.times > 0 && line.starts_with(&rule.start))?;
        rule.times -= 1;
        Some(rule.fault.clone())
    }

    /// Points the services' URLs, as in the catalog, at the proxy.
    fn relocate(&self, text: &str) -> String {
        let origins = self
            .stack
            .ports
            .values()
            .map(|port| format!("http://127.0.0.1:{port}"));
        origins.fold(text.into(), |text, origin| {
            text.replace(&origin, &self.origin)
        })
    }

    async fn exchange(
        &self,
        method: Method,
        uri: Uri,
        mut headers: HeaderMap,
        mut body: Vec<u8>,
        fault: Option<Fault>,
    ) -> Result<Response> {
        let mut url: reqwest::Url = self.stack.url(&uri.to_string())?.parse()?;
        match &fault {
            Some(Fault::Answer(status, body)) => {
                return Ok((StatusCode::from_u16(*status)?, body.clone()).into_response());
            }
            Some(Fault::Delay(time)) => tokio::time::sleep(*time).await,
            Some(Fault::SpoilToken) => drop(headers.insert("x-auth-token", "lapsed".parse()?)),
            Some(Fault::DropMicroversion) => drop(headers.remove("x-openstack-nova-api-version")),
            Some(Fault::PageSize(size)) => {
                let rest: Vec<_> = url
                    .query_pairs()
                    .into_owned()
                    .filter(|(key, _)| key != "limit")
                    .collect();
                url.query_pairs_mut()
                    .clear()
                    .extend_pairs(rest)
                    .append_pair("limit", &size.to_string());
            }
            Some(Fault::EditRequest(edit)) => body = edited(&body, *edit)?.into(),
            _ => {}
        }
        headers.remove(header::HOST);
        headers.remove(header::CONTENT_LENGTH);
        let reply = self
            .client
            .request(method, url)
            .headers(headers)
            .body(body)
            .send()
            .await?;
        let (status, mut headers) = (reply.status(), reply.headers().clone());
        headers.remove(header::CONTENT_LENGTH);
        headers.remove(header::TRANSFER_ENCODING);
        let text = self.relocate(&reply.text().await?);
        let body = match fault {
            Some(Fault::AnswerAfterwards(status)) => {
                return Ok(StatusCode::from_u16(status)?.into_response());
            }
            Some(Fault::LoseReply) => Body::from_stream(futures::stream::iter([Err::<Bytes, _>(
                io::Error::other("lost"),
            )])),
            Some(Fault::EditReply(edit)) => edited(text.as_bytes(), edit)?.into(),
            _ => text.into(),
        };
        Ok((status, headers, body).into_response())
    }
}
