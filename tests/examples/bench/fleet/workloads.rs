//! A light stand-in for the API servers of all workload clusters, each under a path of its own.
//!
//! A cluster has its own Nodes and ConfigMaps. Any other read gets what one real, empty API server has answered to it.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    io,
    net::SocketAddr,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use anyhow::Result;
use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::State,
    http::{Method, Request, StatusCode, Uri},
    response::{IntoResponse, Response},
    serve::Listener,
};
use refit_tests::rig::{Authority, MASTERS, Management};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::objects::nodes;

type Reply = (StatusCode, Json<Value>);

pub struct Workloads {
    pub reads: AtomicUsize,
    pub writes: AtomicUsize,
    kubeconfig: Value,
    real: kube::Client,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    hanging: HashSet<String>,
    /// By their whole path.
    config_maps: HashMap<String, Value>,
    real_replies: HashMap<String, Reply>,
}

impl Workloads {
    pub async fn start(real: &Management) -> Result<Arc<Self>> {
        let authority = Authority::new("workloads")?;
        let pair = authority.loopback_server()?;
        let crypto = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let tls = ServerConfig::builder_with_provider(crypto)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![CertificateDer::from_pem_slice(pair.certificate.as_bytes())?],
                PrivateKeyDer::from_pem_slice(pair.key.as_bytes())?,
            )?;
        let tcp = TcpListener::bind("127.0.0.1:0").await?;
        let workloads = Arc::new(Self {
            reads: 0.into(),
            writes: 0.into(),
            kubeconfig: authority.kubeconfig(&tcp.local_addr()?.to_string(), "admin", MASTERS)?,
            real: real.client(),
            kept: Mutex::default(),
        });
        let routes = Router::new().fallback(answer).with_state(workloads.clone());
        tokio::spawn(axum::serve(Secure(tcp, Arc::new(tls).into()), routes).into_future());
        Ok(workloads)
    }

    pub fn kubeconfig(&self, cluster: &str) -> Value {
        let mut kubeconfig = self.kubeconfig.clone();
        let server = &mut kubeconfig["clusters"][0]["cluster"]["server"];
        *server = json!(format!("{}/{cluster}", server.as_str().unwrap_or_default()));
        kubeconfig
    }

    /// From now on exactly these clusters take requests and never answer.
    pub fn hang(&self, clusters: impl IntoIterator<Item = String>) {
        self.kept().hanging = clusters.into_iter().collect();
    }

    fn kept(&self) -> MutexGuard<'_, Kept> {
        self.kept.lock().expect("no holder panics")
    }

    fn config_map(&self, method: &Method, path: &str, body: &[u8]) -> Reply {
        let mut kept = self.kept();
        if let (&Method::PATCH, Ok(applied)) = (method, serde_json::from_slice(body)) {
            kept.config_maps.insert(path.into(), applied);
        }
        found(kept.config_maps.get(path).cloned())
    }

    async fn as_the_real_one(&self, request: &str) -> Reply {
        if let Some(reply) = self.kept().real_replies.get(request) {
            return reply.clone();
        }
        let read = Request::get(request).body(Vec::new());
        let reply = match self.real.request(read.expect("it was a request")).await {
            Ok(body) => found(Some(body)),
            Err(kube::Error::Api(status)) if status.code == 404 => found(None),
            Err(_) => return refusal(StatusCode::BAD_GATEWAY, "ServiceUnavailable"),
        };
        let mut kept = self.kept();
        kept.real_replies.insert(request.into(), reply.clone());
        reply
    }
}

async fn answer(
    State(workloads): State<Arc<Workloads>>,
    method: Method,
    uri: Uri,
    body: Bytes,
) -> Response {
    let is_read = method == Method::GET;
    let counter = match is_read {
        true => &workloads.reads,
        false => &workloads.writes,
    };
    counter.fetch_add(1, Relaxed);
    let parts: Vec<_> = uri.path().split('/').filter(|it| !it.is_empty()).collect();
    let (cluster, path) = parts.split_first().expect("a kubeconfig names its cluster");
    if workloads.kept().hanging.contains(*cluster) {
        std::future::pending::<()>().await;
    }
    let query = uri.query().unwrap_or_default();
    let reply = match path {
        // A client then lists first.
        _ if query.contains("sendInitialEvents=true") => {
            refusal(StatusCode::UNPROCESSABLE_ENTITY, "Invalid")
        }
        _ if query.contains("watch=true") => return silent_watch(),
        ["api", "v1", "nodes"] => found(Some(json!({
            "apiVersion": "v1", "kind": "NodeList", "metadata": {"resourceVersion": "1"}, "items": nodes(cluster),
        }))),
        ["api", "v1", "nodes", name] => {
            let mut nodes = nodes(cluster).into_iter();
            found(nodes.find(|node| node["metadata"]["name"] == *name))
        }
        ["api", "v1", "namespaces", _, "configmaps", _] => {
            workloads.config_map(&method, uri.path(), &body)
        }
        _ if is_read => {
            let request = format!("/{}?{query}", path.join("/"));
            workloads.as_the_real_one(&request).await
        }
        _ => refusal(StatusCode::METHOD_NOT_ALLOWED, "MethodNotAllowed"),
    };
    reply.into_response()
}

fn silent_watch() -> Response {
    let events = futures::stream::pending::<Result<Bytes, Infallible>>();
    let json = [("content-type", "application/json")];
    (json, Body::from_stream(events)).into_response()
}

fn found(object: Option<Value>) -> Reply {
    match object {
        Some(object) => (StatusCode::OK, Json(object)),
        None => refusal(StatusCode::NOT_FOUND, "NotFound"),
    }
}

fn refusal(code: StatusCode, reason: &str) -> Reply {
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code.as_u16(), "reason": reason, "message": reason,
    });
    (code, Json(status))
}

struct Secure(TcpListener, TlsAcceptor);

impl Listener for Secure {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = Listener::accept(&mut self.0).await;
            // Otherwise each reply waits for a delayed acknowledgement.
            let _ = stream.set_nodelay(true);
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
