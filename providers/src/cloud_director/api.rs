//! Logins, requests, queries and tasks.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use reqwest::{Client, Method, RequestBuilder, Url, header::ACCEPT};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    Config, Credentials, Error, ErrorKind, Result,
    element::Element,
    http::{self, BaseUrl, Login, Reply},
    retry,
};

pub const VCLOUD: &str = "http://www.vmware.com/vcloud/v1.5";
pub const OVF: &str = "http://schemas.dmtf.org/ovf/envelope/1";
/// Cloud Director 10.4.
const DEFAULT_VERSION: &str = "37.0";
const PAGE_SIZE: &str = "128";
const TASK_TIME: Duration = Duration::from_secs(20 * 60);

enum Identity {
    Token(SecretString),
    Password {
        username: SecretString,
        password: SecretString,
    },
}

pub struct Api {
    client: Client,
    site: BaseUrl,
    org: String,
    version: String,
    identity: Identity,
    login: Login<SecretString>,
}

#[derive(Deserialize)]
struct Grant {
    access_token: SecretString,
}

/// An error of `/cloudapi` or of `/oauth`.
#[derive(Deserialize)]
struct Problem {
    #[serde(alias = "error_description")]
    message: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    page_count: u32,
    values: Vec<T>,
}

/// The root of a request's body.
pub fn params(name: &str) -> Element {
    Element::new(name)
        .attr("xmlns", VCLOUD)
        .attr("xmlns:ovf", OVF)
}

pub fn running_tasks(entity: &Element) -> Vec<&Element> {
    let mut tasks = entity.all("Tasks/Task");
    tasks.retain(|task| !has_ended(task));
    tasks
}

fn has_ended(task: &Element) -> bool {
    matches!(
        task.get("status"),
        "success" | "error" | "aborted" | "canceled"
    )
}

impl Api {
    pub fn new(config: Config, credentials: &Credentials) -> Result<Self> {
        // The upstream provider's Secret has the same token as refreshToken, which may be empty.
        let upstream = credentials.get("refreshToken");
        let upstream =
            upstream.filter(|token| !secrecy::ExposeSecret::expose_secret(*token).is_empty());
        let identity = match credentials.get("apiToken").or(upstream) {
            Some(token) => Identity::Token(token.clone()),
            None => Identity::Password {
                username: credentials.required("username")?,
                password: credentials.required("password")?,
            },
        };
        let org = config.required("org")?;
        if org.eq_ignore_ascii_case("system") {
            return Err(config.invalid("org", "must be a tenant organization"));
        }
        Ok(Self {
            client: http::client(config, credentials)?,
            site: BaseUrl::parse(config, "site", &config.required("site")?)?.with_path(""),
            org,
            version: config
                .text("apiVersion")?
                .unwrap_or_else(|| DEFAULT_VERSION.into()),
            identity,
            login: Login::default(),
        })
    }

    pub fn site(&self) -> Url {
        self.site.join(&[])
    }

    fn request(&self, method: Method, url: Url) -> RequestBuilder {
        let format = if url.path().starts_with("/api/") {
            "application/*+xml"
        } else {
            "application/json"
        };
        self.client
            .request(method, url)
            .header(ACCEPT, format!("{format};version={}", self.version))
    }

    /// Takes only the path of a link, so that no reply can send the login to another host.
    fn follow(&self, href: &str, below: &[&str]) -> Result<Url> {
        let link = Url::parse(href)
            .map_err(|_| Error::new(ErrorKind::UnexpectedReply, "a reply lacks a link"))?;
        Ok(self.site.with_path(link.path()).join(below))
    }

    async fn log_in(&self) -> Result<SecretString> {
        let request = match &self.identity {
            Identity::Token(token) => self
                .request(
                    Method::POST,
                    self.site.join(&["oauth", "tenant", &self.org, "token"]),
                )
                .form(&[
                    ("grant_type", "refresh_token"),
                    ("refresh_token", token.expose_secret()),
                ]),
            Identity::Password { username, password } => self
                .request(
                    Method::POST,
                    self.site.join(&["cloudapi", "1.0.0", "sessions"]),
                )
                .basic_auth(
                    format!("{}@{}", username.expose_secret(), self.org),
                    Some(password.expose_secret()),
                ),
        };
        let reply = http::send(request).await?;
        if !reply.status.is_success() {
            let error = failure(&reply).await;
            let kind = match reply.status.as_u16() {
                400 | 401 | 403 => ErrorKind::LoginFailed,
                // A wrong site, or an API version that it does not serve.
                404 | 406 => ErrorKind::InvalidConfig,
                _ => error.kind,
            };
            return Err(Error::new(
                kind,
                format!("the login to organization {:?} failed: {error}", self.org),
            ));
        }
        match reply.header("x-vmware-vcloud-access-token") {
            Some(token) => Ok(token.into()),
            None => Ok(reply.json::<Grant>()?.access_token),
        }
    }

    pub async fn log_out(&self) {
        if let (Some(token), Identity::Password { .. }) = (self.login.take().await, &self.identity)
        {
            let request = self.request(
                Method::DELETE,
                self.site
                    .join(&["cloudapi", "1.0.0", "sessions", "current"]),
            );
            // The site ends an idle session by itself.
            let _ = http::send(request.bearer_auth(token.expose_secret())).await;
        }
    }

    async fn send(&self, request: &(impl Fn() -> RequestBuilder + Sync)) -> Result<Reply> {
        let call = |token: Arc<SecretString>| async move {
            let reply = http::send(request().bearer_auth(token.expose_secret())).await?;
            if reply.status.is_success() {
                Ok(reply)
            } else {
                Err(failure(&reply).await)
            }
        };
        self.login.with(|| self.log_in(), call).await
    }

    async fn read(&self, url: Url, query: &[(&str, &str)]) -> Result<Reply> {
        let request = || self.request(Method::GET, url.clone()).query(query);
        retry::idempotent(|| self.send(&request)).await
    }

    pub async fn get(&self, href: &str, below: &[&str], root: &str) -> Result<Element> {
        Element::read(&self.read(self.follow(href, below)?, &[]).await?, root)
    }

    /// Every record of a type, or those of a Kubernetes-style `name`, which needs no quoting.
    pub async fn query(&self, type_: &str, name: Option<&str>) -> Result<Vec<Element>> {
        let filter = name.map(|name| format!("name=={name}"));
        let (mut records, mut number) = (BTreeMap::new(), 0);
        loop {
            number += 1;
            let page = number.to_string();
            let mut query = vec![("type", type_), ("format", "records"), ("sortAsc", "name")];
            query.extend([("pageSize", PAGE_SIZE), ("page", &page)]);
            query.extend(filter.as_deref().map(|filter| ("filter", filter)));
            let reply = self.read(self.site.join(&["api", "query"]), &query).await?;
            let result = Element::read(&reply, "QueryResultRecords")?;
            let total: usize = result
                .get("total")
                .parse()
                .map_err(|_| result.lacks("total"))?;
            let before = records.len();
            let found = result
                .children
                .into_iter()
                .filter(|record| !record.is("Link"));
            records.extend(found.map(|record| (record.get("href").to_owned(), record)));
            // The site may cap a page below the size asked for, so only the total says when to stop.
            if records.len() >= total {
                let is_wanted =
                    |record: &Element| name.is_none_or(|name| record.get("name") == name);
                return Ok(records.into_values().filter(is_wanted).collect());
            }
            if records.len() == before {
                return Err(Error::new(
                    ErrorKind::Unavailable,
                    format!("the list of {type_} changed between pages"),
                ));
            }
        }
    }

    /// The entities behind [`Self::query`].
    pub async fn named(&self, type_: &str, name: &str, root: &str) -> Result<Vec<Element>> {
        let mut entities = Vec::new();
        for record in self.query(type_, Some(name)).await? {
            let href = record.get("href");
            if record.get("isVAppTemplate") == "true" {
                continue;
            }
            match self.get(href, &[], root).await {
                Ok(entity) => entities.push(entity),
                // An entity that has just gone answers 403, like one that the login may not read.
                Err(error)
                    if matches!(error.kind, ErrorKind::Forbidden | ErrorKind::InvalidRequest) =>
                {
                    if self
                        .query(type_, Some(name))
                        .await?
                        .iter()
                        .any(|record| record.get("href") == href)
                    {
                        return Err(error);
                    }
                }
                Err(error) => return Err(error),
            }
        }
        Ok(entities)
    }

    /// Every page of a `/cloudapi` collection.
    pub async fn collection<T: DeserializeOwned>(&self, path: &[&str]) -> Result<Vec<T>> {
        let (mut values, mut number) = (Vec::new(), 0);
        loop {
            number += 1;
            let query = [("pageSize", PAGE_SIZE), ("page", &number.to_string())];
            let page: Page<T> = self.read(self.site.join(path), &query).await?.json()?;
            let is_last = number >= page.page_count || page.values.is_empty();
            values.extend(page.values);
            if is_last {
                return Ok(values);
            }
        }
    }

    /// Sends a change once and waits for its task. A body comes with the short name of its media type.
    pub async fn change(
        &self,
        method: Method,
        href: &str,
        below: &[&str],
        body: Option<(&str, Element)>,
    ) -> Result<()> {
        let url = self.follow(href, below)?;
        let request = || {
            body.iter().fold(
                self.request(method.clone(), url.clone()),
                |request, (media, body)| {
                    request
                        .header(
                            "content-type",
                            format!("application/vnd.vmware.vcloud.{media}+xml"),
                        )
                        .body(body.to_string())
                },
            )
        };
        let reply = self.send(&request).await?;
        let tasks = match Element::read(&reply, "VApp") {
            Ok(vapp) => vapp.all("Tasks/Task").into_iter().cloned().collect(),
            Err(_) => vec![Element::read(&reply, "Task")?],
        };
        for task in &tasks {
            let task = self.ended(task).await?;
            if task.get("status") != "success" {
                let cause = task
                    .find("Error")
                    .map_or(task.get("status"), |error| error.get("message"));
                let message = format!("the task {} failed: {cause}", task.get("operationName"));
                return Err(refine(
                    Error::new(ErrorKind::TaskFailed, message),
                    task.get_at("Error", "minorErrorCode"),
                ));
            }
        }
        Ok(())
    }

    /// The task once it has ended, well or badly.
    pub async fn ended(&self, task: &Element) -> Result<Element> {
        retry::poll(
            &format!("the task {}", task.get("operationName")),
            TASK_TIME,
            || async { Ok(Some(self.get(task.get("href"), &[], "Task").await?).filter(has_ended)) },
        )
        .await
    }
}

async fn failure(reply: &Reply) -> Error {
    reply.honour_retry_after().await;
    match Element::read(reply, "Error") {
        Ok(error) => refine(
            reply.failure(Some(error.get("message"))),
            error.get("minorErrorCode"),
        ),
        Err(_) => reply.failure(
            reply
                .json::<Problem>()
                .ok()
                .map(|problem| problem.message)
                .as_deref(),
        ),
    }
}

/// A full quota has no code of its own.
fn refine(error: Error, code: &str) -> Error {
    let text = error.message.to_lowercase();
    let is_full =
        text.contains("quota") || (text.contains("insufficient") && text.contains("resources"));
    let kind = match (code, error.kind) {
        ("BUSY_ENTITY", _) => ErrorKind::Throttled,
        ("DUPLICATE_NAME", _) => ErrorKind::NameTaken,
        (_, ErrorKind::InvalidRequest | ErrorKind::TaskFailed) if is_full => {
            ErrorKind::QuotaExceeded
        }
        (_, kind) => kind,
    };
    Error { kind, ..error }
}
