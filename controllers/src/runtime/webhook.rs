//! Posts to a receiver of notices, signed as Standard Webhooks prescribes. Its address is a secret, so no error has it.

use std::time::Duration;

use aws_lc_rs::hmac;
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use refit_crds::{Settings, wording::phrase};
use refit_providers::{Config, Credentials, http};
use reqwest::{Client, Url, header::CONTENT_TYPE};
use secrecy::ExposeSecret;

use crate::runtime::drivers::read_secret;

const TIME_LIMIT: Duration = Duration::from_secs(5);
/// Marks a key that is given in Base64.
const KEY_PREFIX: &str = "whsec_";

pub struct Webhook {
    url: Url,
    key: Option<hmac::Key>,
    credentials: Credentials,
}

pub struct Failure {
    pub problem: String,
    /// The receiver refuses this very message, so another try would only keep the next from it.
    pub is_final: bool,
}

impl Webhook {
    /// The error completes "the Secret ...".
    pub fn from_secret(secret: Option<&Secret>) -> Result<Self, &'static str> {
        let credentials = read_secret(secret.ok_or(phrase("does not exist"))?);
        let url = credentials.get("url").ok_or(phrase("has no key url"))?;
        let url = Url::parse(url.expose_secret().trim()).ok();
        let url = url.filter(|url| matches!(url.scheme(), "https" | "http"));
        let key = credentials.get("signingKey");
        Ok(Self {
            url: url.ok_or(phrase("has no HTTP or HTTPS address under url"))?,
            key: key.map(|text| read_key(text.expose_secret())).transpose()?,
            credentials,
        })
    }

    pub async fn post(&self, id: &str, body: String) -> Result<(), Failure> {
        let failure = |problem: &str| Failure {
            problem: problem.into(),
            is_final: false,
        };
        let client: Client = http::client(Config::provider(&Settings::new()), &self.credentials)
            .map_err(|_| failure("its ca.crt holds no certificate"))?;
        let time = Timestamp::now().as_second();
        let mut request = client
            .post(self.url.clone())
            .timeout(TIME_LIMIT)
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", time);
        if let Some(key) = &self.key {
            let tag = hmac::sign(key, format!("{id}.{time}.{body}").as_bytes());
            let signature = format!("v1,{}", BASE64_STANDARD.encode(tag));
            request = request.header("webhook-signature", signature);
        }
        let reply = request.body(body).send().await;
        let reply = reply.map_err(|error| match error.is_connect() {
            true => failure("it cannot be reached, or its certificate is not trusted"),
            false => failure("it does not answer"),
        })?;
        match reply.status().as_u16() {
            200..300 => Ok(()),
            code => Err(Failure {
                problem: format!("it answered HTTP {code}"),
                is_final: matches!(code, 400 | 413 | 422),
            }),
        }
    }
}

fn read_key(text: &str) -> Result<hmac::Key, &'static str> {
    let bytes = match text.strip_prefix(KEY_PREFIX) {
        Some(encoded) => BASE64_STANDARD
            .decode(encoded)
            .map_err(|_| phrase("has a signingKey that is not Base64 after whsec_"))?,
        None => text.into(),
    };
    Ok(hmac::Key::new(hmac::HMAC_SHA256, &bytes))
}
