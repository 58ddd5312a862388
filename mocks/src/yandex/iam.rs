//! The exchange of a signed JWT for an IAM token.

use std::sync::LazyLock;

use aws_lc_rs::{
    encoding::AsDer,
    rsa::{KeyPair, KeySize},
    signature::{KeyPair as _, RSA_PSS_2048_8192_SHA256, UnparsedPublicKey},
};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use wiremock::Request;

use super::{Cloud, UNAUTHENTICATED, status};
use crate::fake::Answer;

const KEY_ID: &str = "ajekey";
const ACCOUNT: &str = "ajeaccount";
const AUDIENCE: &str = "https://iam.api.cloud.yandex.net/iam/v1/tokens";

/// The service account's key. Making one is slow, so a process has one.
pub(super) static KEY: LazyLock<KeyPair> =
    LazyLock::new(|| KeyPair::generate(KeySize::Rsa2048).expect("an RSA key"));

/// A key file for the service account, as the cloud hands them out.
pub fn key_file(key: &KeyPair) -> String {
    let encoded = BASE64_STANDARD.encode(key.as_der().expect("a key has a DER form").as_ref());
    let lines: Vec<_> = encoded
        .as_bytes()
        .chunks(64)
        .map(String::from_utf8_lossy)
        .collect();
    let pem = format!(
        "PLEASE DO NOT REMOVE THIS LINE! Yandex.Cloud SA Key ID <{KEY_ID}>\n\
         -----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n",
        lines.join("\n")
    );
    json!({"id": KEY_ID, "service_account_id": ACCOUNT, "key_algorithm": "RSA_2048", "private_key": pem}).to_string()
}

fn verify(request: &Request) -> Result<(), &'static str> {
    let body: Value = request.body_json().map_err(|_| "the body is not JSON")?;
    let (signed, signature) = body["jwt"]
        .as_str()
        .and_then(|jwt| jwt.rsplit_once('.'))
        .ok_or("no JWT")?;
    let decode = |part: &str| {
        BASE64_URL_SAFE_NO_PAD
            .decode(part)
            .map_err(|_| "malformed JWT")
    };
    let parse =
        |part: &str| serde_json::from_slice::<Value>(&decode(part)?).map_err(|_| "malformed JWT");
    let (header, claims) = signed.split_once('.').ok_or("malformed JWT")?;
    let (header, claims) = (parse(header)?, parse(claims)?);
    if header["alg"] != "PS256" || header["kid"] != KEY_ID || claims["iss"] != ACCOUNT {
        return Err("the key was not found");
    }
    UnparsedPublicKey::new(&RSA_PSS_2048_8192_SHA256, KEY.public_key().as_ref())
        .verify(signed.as_bytes(), &decode(signature)?)
        .map_err(|_| "JWT signature validation failed")?;
    let (issued, expires) = claims["iat"]
        .as_i64()
        .zip(claims["exp"].as_i64())
        .ok_or("iat and exp are required")?;
    if claims["aud"] != AUDIENCE
        || expires - issued > 3600
        || !(issued..expires).contains(&Timestamp::now().as_second())
    {
        return Err("invalid audience or lifetime");
    }
    Ok(())
}

impl Cloud {
    pub(super) fn issue_token(&mut self, request: &Request) -> Result<Answer, Answer> {
        verify(request).map_err(|problem| status(UNAUTHENTICATED, problem))?;
        let expires = Timestamp::now() + self.token_life.unwrap_or(SignedDuration::from_hours(12));
        Ok(Answer::json(
            200,
            json!({"iamToken": self.switches.grant(), "expiresAt": expires}),
        ))
    }
}
