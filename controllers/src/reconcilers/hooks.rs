//! Serves Cluster API's in-place update hooks. Its callers do not log in, so no call changes anything. A request can
//! hold bootstrap secrets, so none is logged.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Json,
    body::{Body, to_bytes},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::{Request, StatusCode, Uri, body::Incoming};
use kube::Client;
use refit_crds::{
    capi::{KubeadmControlPlane, Machine, MachineDeployment},
    names,
    roll::Roll,
    upgrade::Role,
};
use refit_planner::write::hooks::{self, Question};
use rustls::{ServerConfig, pki_types::PrivatePkcs8KeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::{
    observe::hooks::extension,
    runtime::{
        http,
        objects::{Objects, api_for, apply},
    },
};

const REQUEST_LIMIT: usize = 8 << 20;
const REGISTER_AGAIN: Duration = Duration::from_secs(15);

pub struct Server {
    socket: TcpListener,
    tls: TlsAcceptor,
    client_config: Value,
}

impl Server {
    /// `url` is how Cluster API reaches `address`. The certificate is made now, and lasts as long as the process.
    pub async fn bind(address: SocketAddr, url: &str) -> io::Result<Self> {
        let host = url
            .parse::<Uri>()
            .ok()
            .filter(|uri| uri.scheme_str() == Some("https") && uri.path() == "/");
        let host = host
            .as_ref()
            .and_then(Uri::host)
            .filter(|_| !url.contains(['@', '?']));
        let host =
            host.ok_or_else(|| io::Error::other("the hooks URL must be like https://HOST:PORT"))?;
        let made = rcgen::generate_simple_self_signed([host.trim_matches(['[', ']']).into()])
            .map_err(io::Error::other)?;
        let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        let config = ServerConfig::builder_with_provider(Arc::new(
            rustls::crypto::aws_lc_rs::default_provider(),
        ))
        .with_safe_default_protocol_versions()
        .and_then(|it| {
            it.with_no_client_auth()
                .with_single_cert(vec![made.cert.der().clone()], key.into())
        });
        Ok(Self {
            socket: http::bind(address, "Cluster API's hooks").await?,
            tls: Arc::new(config.map_err(io::Error::other)?).into(),
            client_config: json!({"url": url, "caBundle": BASE64_STANDARD.encode(made.cert.pem())}),
        })
    }

    pub(crate) async fn serve(self, client: Client, namespace: Option<String>) {
        let mut wanted = extension();
        let selector =
            namespace.map(|name| json!({"matchLabels": {"kubernetes.io/metadata.name": name}}));
        wanted["spec"] = json!({"clientConfig": self.client_config, "namespaceSelector": selector.unwrap_or(json!({}))});
        let registering = register(client.clone(), wanted);
        tokio::join!(
            registering,
            http::serve(self.socket, Some(self.tls), move |request| take(
                client.clone(),
                request
            ))
        );
    }
}

/// Cluster API refuses the object until its feature gate is on, which may be later.
async fn register(client: Client, wanted: Value) {
    let mut last_fault = None;
    loop {
        let stored = api_for(&client, &wanted)
            .get_opt(names::EXTENSION)
            .await
            .ok()
            .flatten();
        if stored.is_none_or(|stored| {
            stored.data["spec"]["clientConfig"] != wanted["spec"]["clientConfig"]
        }) {
            let fault = apply(&client, &wanted)
                .await
                .err()
                .map(|error| error.to_string());
            if fault.is_some() && fault != last_fault {
                tracing::warn!(error = fault, "cannot register the in-place hooks");
            }
            last_fault = fault;
        }
        tokio::time::sleep(REGISTER_AGAIN).await;
    }
}

async fn take(client: Client, request: Request<Incoming>) -> Result<Json<Value>, StatusCode> {
    let (head, body) = request.into_parts();
    let path = head
        .uri
        .path()
        .strip_prefix(&format!("/{}/", hooks::API_VERSION))
        .ok_or(StatusCode::NOT_FOUND)?;
    let body = to_bytes(Body::new(body), REQUEST_LIMIT)
        .await
        .map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?;
    let request: Value = serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
    let reply = match path.split('/').next() {
        Some("discovery") => Ok(hooks::discovery()),
        Some("canupdatemachine") => {
            can_update(
                &client,
                Question {
                    role: Role::ControlPlane,
                    request: &request,
                },
            )
            .await
        }
        Some("canupdatemachineset") => {
            can_update(
                &client,
                Question {
                    role: Role::Worker,
                    request: &request,
                },
            )
            .await
        }
        Some("updatemachine") => {
            progress(&client, &request["desired"]["machine"]["metadata"]).await
        }
        _ => return Err(StatusCode::NOT_FOUND),
    };
    // An error makes Cluster API ask again, where a refusal would have it replace the Machine.
    reply.map(Json).map_err(|_| StatusCode::SERVICE_UNAVAILABLE)
}

/// A name from a request goes into a path.
fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
}

async fn can_update(client: &Client, question: Question<'_>) -> crate::Result<Value> {
    let group = match (
        question
            .group()
            .filter(|(namespace, name)| is_name(namespace) && is_name(name)),
        question.role,
    ) {
        (None, _) => None,
        (Some((namespace, name)), Role::Worker) => {
            Objects::new(client, namespace)
                .get_raw::<MachineDeployment>(name)
                .await?
        }
        (Some((namespace, name)), _) => {
            Objects::new(client, namespace)
                .get_raw::<KubeadmControlPlane>(name)
                .await?
        }
    };
    let record = group
        .as_ref()
        .and_then(|group| group["metadata"]["annotations"][names::ROLL_ANNOTATION].as_str());
    Ok(question.answer(
        record
            .and_then(|text| serde_json::from_str::<Roll>(text).ok())
            .as_ref(),
    ))
}

async fn progress(client: &Client, metadata: &Value) -> crate::Result<Value> {
    let machine = match ["namespace", "name"]
        .map(|field| metadata[field].as_str().filter(|text| is_name(text)))
    {
        [Some(namespace), Some(name)] => {
            Objects::new(client, namespace)
                .get_raw::<Machine>(name)
                .await?
        }
        _ => None,
    };
    Ok(hooks::progress(&machine.unwrap_or_default()))
}
