//! IAM tokens, and the service account keys that buy them.

use aws_lc_rs::{
    rand::SystemRandom,
    signature::{RSA_PSS_SHA256, RsaKeyPair},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::{SignedDuration, Timestamp};
use reqwest::{Client, Url};
use rustls::pki_types::{PrivatePkcs8KeyDer, pem::PemObject};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;

use super::api::failure;
use crate::{Credentials, Error, ErrorKind, Result, http};

/// A name, not an address: it stays the same whichever endpoint is called.
const AUDIENCE: &str = "https://iam.api.cloud.yandex.net/iam/v1/tokens";
/// The longest life of a JWT, and how often the cloud advises renewing a token.
const HOUR: SignedDuration = SignedDuration::from_hours(1);
const EXPIRY_MARGIN: SignedDuration = SignedDuration::from_mins(5);

pub enum Identity {
    Key {
        id: String,
        account: String,
        key: RsaKeyPair,
    },
    Token(SecretString),
}

pub struct Token {
    pub value: SecretString,
    pub renew_at: Timestamp,
}

#[derive(Deserialize)]
struct KeyFile {
    id: String,
    service_account_id: String,
    private_key: SecretString,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Grant {
    iam_token: SecretString,
    expires_at: Timestamp,
}

fn bad_key(problem: &str) -> Error {
    Error::new(
        ErrorKind::InvalidConfig,
        format!("the Secret's serviceAccountKey {problem}"),
    )
}

impl Identity {
    pub fn new(credentials: &Credentials) -> Result<Self> {
        if let (None, Some(token)) = (
            credentials.get("serviceAccountKey"),
            credentials.get("iamToken"),
        ) {
            return Ok(Self::Token(token.clone()));
        }
        let file: KeyFile =
            serde_json::from_str(credentials.required("serviceAccountKey")?.expose_secret())
                .map_err(|_| bad_key("must be JSON with id, service_account_id and private_key"))?;
        // The PEM reader skips the line of text that newer keys start with.
        let der =
            PrivatePkcs8KeyDer::from_pem_slice(file.private_key.expose_secret().as_bytes()).ok();
        let key = der.and_then(|der| RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).ok());
        let key = key.ok_or_else(|| bad_key("has a private_key that is not an RSA key in PEM"))?;
        Ok(Self::Key {
            id: file.id,
            account: file.service_account_id,
            key,
        })
    }

    pub async fn log_in(&self, client: &Client, url: Url) -> Result<Token> {
        let now = Timestamp::now();
        let jwt = match self {
            Self::Token(token) => {
                return Ok(Token {
                    value: token.clone(),
                    renew_at: Timestamp::MAX,
                });
            }
            Self::Key { id, account, key } => jwt(id, account, key, now)?,
        };
        let reply = http::send(client.post(url).json(&json!({"jwt": jwt}))).await?;
        if !reply.status.is_success() {
            let error = failure(&reply).await;
            let kind = if error.is_transient() {
                error.kind
            } else {
                ErrorKind::LoginFailed
            };
            let cause = error.message.replace(&jwt, "[hidden]");
            return Err(Error::new(
                kind,
                format!("the login with the service account key failed: {cause}"),
            ));
        }
        let grant: Grant = reply.json()?;
        let life = grant.expires_at.duration_since(now) - EXPIRY_MARGIN;
        Ok(Token {
            value: grant.iam_token,
            renew_at: now + life.clamp(SignedDuration::ZERO, HOUR),
        })
    }
}

fn jwt(id: &str, account: &str, key: &RsaKeyPair, now: Timestamp) -> Result<String> {
    let header = json!({"typ": "JWT", "alg": "PS256", "kid": id});
    let claims = json!({"iss": account, "aud": AUDIENCE, "iat": now.as_second(), "exp": (now + HOUR).as_second()});
    let signed = [header, claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(
        &RSA_PSS_SHA256,
        &SystemRandom::new(),
        signed.as_bytes(),
        &mut signature,
    )
    .map_err(|_| bad_key("cannot sign"))?;
    Ok(format!(
        "{signed}.{}",
        BASE64_URL_SAFE_NO_PAD.encode(signature)
    ))
}
