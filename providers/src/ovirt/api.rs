//! The engine's login, requests and faults.

use reqwest::{Client, Method, RequestBuilder, StatusCode, header::ACCEPT};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use crate::{
    Config, Credentials, Error, ErrorKind, Owner, Result,
    element::Element,
    http::{self, BaseUrl, Login, Reply},
    retry,
};

pub struct Api {
    client: Client,
    /// The parent of `api` and `sso`.
    engine: BaseUrl,
    username: SecretString,
    password: SecretString,
    login: Login<SecretString>,
}

#[derive(Deserialize)]
struct Grant {
    access_token: Option<SecretString>,
    error: Option<String>,
    error_description: Option<String>,
}

impl Api {
    pub fn new(config: Config, credentials: &Credentials) -> Result<Self> {
        let in_secret = credentials
            .get("url")
            .map(|url| url.expose_secret().to_owned());
        let url = config.text("url")?.or(in_secret);
        let url = url.ok_or_else(|| {
            config.invalid("url", "is required, here or in the credentials Secret")
        })?;
        let url = BaseUrl::parse(config, "url", &url)?;
        let path = url.path().strip_suffix("/api").unwrap_or(url.path());
        Ok(Self {
            client: http::client(config, credentials)?,
            engine: url.with_path(if path.is_empty() {
                "ovirt-engine"
            } else {
                path
            }),
            username: credentials.required("username")?,
            password: credentials.required("password")?,
            login: Login::default(),
        })
    }

    fn sso(&self, path: &[&str], form: &[(&str, &str)]) -> RequestBuilder {
        self.client
            .post(self.engine.join(path))
            .header(ACCEPT, "application/json")
            .form(form)
    }

    async fn log_in(&self) -> Result<SecretString> {
        let form = [
            ("grant_type", "password"),
            ("scope", "ovirt-app-api"),
            ("username", self.username.expose_secret()),
            ("password", self.password.expose_secret()),
        ];
        let reply = http::send(self.sso(&["sso", "oauth", "token"], &form)).await?;
        if !matches!(reply.status.as_u16(), 200 | 400 | 401) {
            return Err(failure(&reply).await);
        }
        let grant: Grant = reply.json()?;
        match (grant.access_token, grant.error_description.or(grant.error)) {
            (Some(token), _) => Ok(token),
            (None, Some(cause)) => Err(Error::new(
                ErrorKind::LoginFailed,
                format!("the engine refused the login: {cause}"),
            )),
            (None, None) => Err(reply.unexpected("a token")),
        }
    }

    pub async fn log_out(&self) {
        if let Some(token) = self.login.take().await {
            let form = [("scope", ""), ("token", token.expose_secret())];
            // The engine ends an idle login by itself.
            let _ = http::send(self.sso(&["services", "sso-logout"], &form)).await;
        }
    }

    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let url = self.engine.join(&[&["api"], path].concat());
        self.client
            .request(method, url)
            .header("Version", "4")
            .header(ACCEPT, "application/xml")
    }

    /// A success or a 404.
    async fn send(&self, request: &(impl Fn() -> RequestBuilder + Sync)) -> Result<Reply> {
        let call = |token: std::sync::Arc<SecretString>| async move {
            let reply = http::send(request().bearer_auth(token.expose_secret())).await?;
            let expected = reply.status.is_success() || reply.status == StatusCode::NOT_FOUND;
            if expected {
                Ok(reply)
            } else {
                Err(failure(&reply).await)
            }
        };
        self.login.with(|| self.log_in(), call).await
    }

    /// `None` for a 404.
    pub async fn lookup(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        root: &str,
    ) -> Result<Option<Element>> {
        let request = || self.request(Method::GET, path).query(query);
        let reply = retry::idempotent(|| self.send(&request)).await?;
        (reply.status != StatusCode::NOT_FOUND)
            .then(|| Element::read(&reply, root))
            .transpose()
    }

    /// The members of the collection `root`. No `max` is sent, so that the whole of it comes at once:
    /// for a user who is not an administrator, the engine's pages lose entries.
    pub async fn list(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        root: &str,
    ) -> Result<Vec<Element>> {
        let mut members = self
            .lookup(path, query, root)
            .await?
            .ok_or_else(|| not_found(path))?
            .children;
        members.retain(|member| !member.get("id").is_empty());
        Ok(members)
    }

    /// Sends a change once. The engine's events for it carry the owner's marker.
    pub async fn change(
        &self,
        owner: &Owner,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<Element>,
    ) -> Result<()> {
        let request = || {
            let request = self
                .request(method.clone(), path)
                .query(query)
                .header("Correlation-Id", &owner.marker);
            match &body {
                Some(body) => request
                    .header("content-type", "application/xml")
                    .body(body.to_string()),
                None => request,
            }
        };
        let reply = self.send(&request).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Err(not_found(path));
        }
        if !reply.body.is_empty() && reply.xml()?.root_element().has_tag_name("html") {
            return Err(reply.unexpected("the engine's XML"));
        }
        Ok(())
    }
}

fn not_found(path: &[&str]) -> Error {
    Error::new(
        ErrorKind::Unavailable,
        format!("the engine answered 404 Not Found for {}", path.join("/")),
    )
}

/// Faults have no code, so the kinds that matter are told by the engine's English text.
async fn failure(reply: &Reply) -> Error {
    reply.honour_retry_after().await;
    let fault = Element::read(reply, "fault").ok();
    let fault = fault.or_else(|| Element::read(reply, "action").ok()?.find("fault").cloned());
    let detail =
        fault.map(|fault| format!("{} {}", fault.text_at("reason"), fault.text_at("detail")));
    let error = reply.failure(detail.as_deref());
    let text = detail.unwrap_or_default().to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let kind = match reply.status.as_u16() {
        400 | 409 if says(&["name is already in use"]) => ErrorKind::NameTaken,
        400 | 409 if says(&["quota", "low disk space", "scheduling constraints"]) => {
            ErrorKind::QuotaExceeded
        }
        400 | 409 if says(&["payload"]) => ErrorKind::BootstrapTooLarge,
        400 | 409 if says(&["not authorized", "insufficient permissions"]) => ErrorKind::Forbidden,
        // Something is locked or has changed state. Callers read the state again before they retry.
        409 => ErrorKind::Throttled,
        _ => error.kind,
    };
    Error { kind, ..error }
}
