//! The HTTP client, the bounded reply and the shared login that every driver uses.

mod base_url;
mod login;
mod thumbprint;

use std::{error::Error as _, time::Duration};

pub use base_url::BaseUrl;
pub use login::Login;
use reqwest::{
    Certificate, Client, ClientBuilder, RequestBuilder, StatusCode, header::HeaderMap, redirect,
};
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;

use crate::{Config, Credentials, Error, ErrorKind, Result};

/// The most that a platform may send in one reply.
pub const REPLY_LIMIT: usize = 64 << 20;

/// A client that trusts the system's authorities and those in the Secret's `ca.crt` or in
/// `config.caBundle`; or, with `config.thumbprint`, that one certificate alone. It goes through
/// `config.proxyURL`, or else obeys `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
pub fn client(config: Config, credentials: &Credentials) -> Result<Client> {
    build(builder(config, credentials)?)
}

/// [`client`], for a driver that has more to set.
pub fn builder(config: Config, credentials: &Credentials) -> Result<ClientBuilder> {
    // reqwest takes the process's provider. This fails only if there is one already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let mut builder = Client::builder()
        .user_agent(concat!("refit/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
        .timeout(Duration::from_secs(120))
        // A redirect would carry a login header or a bootstrap body to another address.
        .redirect(redirect::Policy::none());
    if let Some(url) = config.text("proxyURL")? {
        builder = builder.proxy(
            reqwest::Proxy::all(url).map_err(|_| config.invalid("proxyURL", "must be a URL"))?,
        );
    }
    if let Some(thumbprint) = config.text("thumbprint")? {
        let tls = thumbprint::tls(&thumbprint).ok_or_else(|| {
            config.invalid(
                "thumbprint",
                "must be a SHA-1 or SHA-256 digest in hexadecimal",
            )
        })?;
        return Ok(builder.use_preconfigured_tls(tls));
    }
    let in_secret = credentials
        .get("ca.crt")
        .map(|pem| ("the Secret's ca.crt", pem.expose_secret().to_owned()));
    let in_config = config.text("caBundle")?.map(|pem| ("config.caBundle", pem));
    for (source, pem) in in_secret.into_iter().chain(in_config) {
        let authorities = Certificate::from_pem_bundle(pem.as_bytes()).unwrap_or_default();
        if authorities.is_empty() {
            return Err(Error::new(
                ErrorKind::InvalidConfig,
                format!("{source} holds no PEM certificate"),
            ));
        }
        builder = authorities
            .into_iter()
            .fold(builder, ClientBuilder::add_root_certificate);
    }
    Ok(builder)
}

pub fn build(builder: ClientBuilder) -> Result<Client> {
    builder
        .build()
        .map_err(|error| Error::new(ErrorKind::InvalidConfig, describe(error)))
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// Sends a request once. Any status is a reply; only a failed exchange is an error.
pub async fn send(request: RequestBuilder) -> Result<Reply> {
    Reply::read(request.send().await?, REPLY_LIMIT).await
}

impl Reply {
    pub async fn read(mut response: reqwest::Response, limit: usize) -> Result<Self> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            if body.len() + chunk.len() > limit {
                return Err(Error::new(
                    ErrorKind::UnexpectedReply,
                    format!("the reply is larger than {limit} bytes"),
                ));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Self {
            status: response.status(),
            headers: response.headers().clone(),
            body,
        })
    }

    /// Errors give the place and never the content, which may hold secrets.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(&self.body))
            .map_err(|error| self.unexpected(&format!("the expected JSON (at {})", error.path())))
    }

    pub fn xml(&self) -> Result<roxmltree::Document<'_>> {
        let document = str::from_utf8(&self.body)
            .ok()
            .and_then(|text| roxmltree::Document::parse(text).ok());
        document.ok_or_else(|| self.unexpected("XML"))
    }

    /// An error that reads "the reply (...) is not `expected`".
    pub fn unexpected(&self, expected: &str) -> Error {
        let content_type = self.header("content-type").unwrap_or("no content type");
        let message = format!(
            "the reply (HTTP {}, {content_type}) is not {expected}",
            self.status.as_u16()
        );
        Error::new(ErrorKind::UnexpectedReply, message)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The error that the status alone implies, with the platform's own words if it gave any.
    pub fn failure(&self, detail: Option<&str>) -> Error {
        let kind = match self.status.as_u16() {
            401 => ErrorKind::LoginFailed,
            403 => ErrorKind::Forbidden,
            429 => ErrorKind::Throttled,
            408 | 500..=599 => ErrorKind::Unavailable,
            400..=499 => ErrorKind::InvalidRequest,
            _ => ErrorKind::UnexpectedReply,
        };
        let detail = detail.map(|text| format!(": {text}")).unwrap_or_default();
        Error::new(
            kind,
            format!("the platform answered {}{detail}", self.status),
        )
    }

    /// Sleeps for as long as a `Retry-After` header asks, up to a minute.
    pub async fn honour_retry_after(&self) {
        if let Some(seconds) = self
            .header("retry-after")
            .and_then(|value| value.parse::<u64>().ok())
        {
            tokio::time::sleep(Duration::from_secs(seconds.min(60))).await;
        }
    }
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        let invalid = error.is_builder();
        let mut message = describe(error);
        if message.contains("CaUsedAsEndEntity") {
            message += ". The server's own certificate has CA:TRUE: pin it with config.thumbprint, or issue one with CA:FALSE";
        }
        let untrusted = message.contains("certificate");
        Self::new(
            if invalid || untrusted {
                ErrorKind::InvalidConfig
            } else {
                ErrorKind::Unavailable
            },
            message,
        )
    }
}

/// The error with its causes, and the host in place of a URL that could hold a secret.
fn describe(error: reqwest::Error) -> String {
    let origin = error.url().map(|url| url.origin().ascii_serialization());
    let error = error.without_url();
    let causes =
        std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string);
    origin
        .into_iter()
        .chain([error.to_string()])
        .chain(causes)
        .collect::<Vec<_>>()
        .join(": ")
}
