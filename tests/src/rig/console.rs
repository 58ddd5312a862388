//! `refit console` on a rig.

use std::path::Path;

use anyhow::{Context, Result};
use axum::{
    Router,
    body::to_bytes,
    extract::Request,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use reqwest::{
    Client,
    header::{COOKIE, HeaderMap, SET_COOKIE},
    redirect::Policy,
};
use tokio::{net::TcpListener, task::JoinHandle};

use super::{Management, api_server::START_LIMIT, site::flag};
use crate::process::{Process, free_port};

pub struct Console {
    /// With no slash at its end.
    pub url: String,
    pub process: Process,
}

/// Does what an OIDC proxy does for a user who has signed in.
pub struct Proxy {
    pub url: String,
    task: JoinHandle<()>,
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn forward(http: Client, upstream: String, request: Request) -> Result<Response> {
    let (parts, body) = request.into_parts();
    let reply = http
        .request(parts.method, format!("{upstream}{}", parts.uri))
        .headers(parts.headers)
        .body(to_bytes(body, usize::MAX).await?)
        .send()
        .await?;
    let (status, headers) = (reply.status(), reply.headers().clone());
    Ok((status, headers, reply.bytes().await?).into_response())
}

impl Management {
    pub async fn console(&self, kubeconfig: &Path, args: &[&str]) -> Result<Console> {
        let (port, mut refit) = (free_port()?, self.refit_command());
        refit
            .args([
                "console",
                &flag("kubeconfig", kubeconfig),
                &format!("--listen=127.0.0.1:{port}"),
            ])
            .args(args);
        let process = Process::spawn(&mut refit, &self.site.log(&format!("refit-console-{port}")))?;
        let mut console = Console {
            url: format!("http://127.0.0.1:{port}"),
            process,
        };
        let has_spoken = async || {
            console
                .process
                .ensure_running()
                .map(|()| console.process.log().contains(&console.url))
        };
        self.wait_until("the console", START_LIMIT, has_spoken)
            .await?;
        Ok(console)
    }
}

impl Console {
    /// The one-time link that is good now.
    pub fn link(&self) -> Result<String> {
        let log = self.process.log();
        Ok(log
            .lines()
            .rev()
            .find_map(|line| line.strip_prefix("Open once: "))
            .context("it printed no link")?
            .into())
    }

    /// An HTTP client that follows no redirect.
    pub fn client(headers: HeaderMap) -> Result<Client> {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        Ok(Client::builder()
            .no_proxy()
            .redirect(Policy::none())
            .default_headers(headers)
            .build()?)
    }

    pub async fn behind_proxy(&self, token: &str) -> Result<Proxy> {
        let passed = ("x-forwarded-access-token".parse()?, token.parse()?);
        let (http, upstream) = (
            Self::client(HeaderMap::from_iter([passed]))?,
            self.url.clone(),
        );
        let routes = Router::new().fallback(move |request: Request| async move {
            let outcome = forward(http, upstream, request).await;
            outcome.map_err(|error| (StatusCode::BAD_GATEWAY, error.to_string()))
        });
        let socket = TcpListener::bind("127.0.0.1:0").await?;
        Ok(Proxy {
            url: format!("http://{}", socket.local_addr()?),
            task: tokio::spawn(async { drop(axum::serve(socket, routes).await) }),
        })
    }

    /// One that has opened the link.
    pub async fn signed_in(&self) -> Result<Client> {
        let reply = Self::client(HeaderMap::new())?
            .get(self.link()?)
            .send()
            .await?;
        let cookie = reply
            .headers()
            .get(SET_COOKIE)
            .context("the link set no cookie")?
            .to_str()?;
        Self::client(HeaderMap::from_iter([(
            COOKIE,
            cookie.split(';').next().unwrap_or_default().parse()?,
        )]))
    }
}
