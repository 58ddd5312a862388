//! Calls to the cloud's services: login, endpoints, retries, pages and errors.
//!
//! osauth logs in, finds endpoints and signs requests, but never sends ours: it would log the body of
//! an error, and Nova's errors quote the bootstrap data.

use std::{
    collections::{BTreeSet, HashSet},
    sync::{Arc, Mutex},
};

use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use openstack::session::{ServiceType, Session};
use osauth::{
    ApiVersion,
    client::NO_PATH,
    services::{COMPUTE, VersionedService},
};
use reqwest::{
    Client, Method, RequestBuilder, StatusCode, Url,
    header::{ACCEPT, CONTENT_TYPE},
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::clouds::Cloud;
use crate::{
    Content, Error, ErrorKind, Result,
    http::{self, Login, Reply},
    retry,
};

/// The first that takes tags when a server is created.
const MICROVERSION: ApiVersion = ApiVersion(2, 52);
const PAGE_SIZE: &str = "200";
const PAGE_LIMIT: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
pub struct Service {
    catalog_type: &'static str,
    /// The path segment to add where the catalog's URL has no version.
    version: &'static str,
}

pub const NOVA: Service = Service {
    catalog_type: "compute",
    version: "v2.1",
};
pub const GLANCE: Service = Service {
    catalog_type: "image",
    version: "v2",
};
pub const NEUTRON: Service = Service {
    catalog_type: "network",
    version: "v2.0",
};
pub const OCTAVIA: Service = Service {
    catalog_type: "load-balancer",
    version: "v2",
};
const KEYSTONE: Service = Service {
    catalog_type: "identity",
    version: "v3",
};
const CINDER: [Service; 2] = [
    Service {
        catalog_type: "block-storage",
        version: "v3",
    },
    Service {
        catalog_type: "volumev3",
        version: "v3",
    },
];

impl ServiceType for Service {
    fn catalog_type(&self) -> &'static str {
        self.catalog_type
    }

    /// Under a path prefix, Neutron answers discovery with a redirect, which our client never follows.
    /// Discovery would also drop the project id from Cinder's URL, which older releases need.
    fn version_discovery_supported(&self) -> bool {
        false
    }
}

pub type Query<'a> = &'a [(&'a str, &'a str)];

pub struct Api {
    cloud: Cloud,
    client: Client,
    login: Login<Session>,
}

impl Api {
    pub fn new(cloud: Cloud, client: Client) -> Self {
        Self {
            cloud,
            client,
            login: Login::default(),
        }
    }

    /// Cinder, if the cloud has it.
    pub async fn cinder(&self) -> Result<Option<Service>> {
        let session = self.login.get(|| self.log_in()).await?;
        for service in CINDER {
            if self.endpoint(&session, service, &[]).await?.is_some() {
                return Ok(Some(service));
            }
        }
        Ok(None)
    }

    /// `None` when the service says that there is no such thing.
    pub async fn get<T: DeserializeOwned>(
        &self,
        service: Service,
        path: &[&str],
        key: &str,
    ) -> Result<Option<T>> {
        let reply =
            retry::idempotent(|| self.send(service, Method::GET, path, &[], &|it| it)).await?;
        if is_absence(&reply) {
            return Ok(None);
        }
        unwrap(&succeeded(service, reply)?, key).map(Some)
    }

    /// Every page of the collection `path[0]`, and the service's time as it sent the first.
    pub async fn list_dated<T: DeserializeOwned>(
        &self,
        service: Service,
        path: &[&str],
        filter: Query<'_>,
    ) -> Result<(Vec<T>, Timestamp)> {
        let key = path[0].replace('-', "_");
        let (mut items, mut markers, mut marker, mut now) =
            (Vec::new(), HashSet::new(), None::<String>, None);
        loop {
            let paging = [("limit", PAGE_SIZE)]
                .into_iter()
                .chain(marker.as_deref().map(|at| ("marker", at)));
            let query: Vec<_> = filter.iter().copied().chain(paging).collect();
            let reply =
                retry::idempotent(|| self.send(service, Method::GET, path, &query, &|it| it))
                    .await?;
            let reply = succeeded(service, reply)?;
            let date = || {
                DateTimeParser::new()
                    .parse_timestamp(reply.header("date")?)
                    .ok()
            };
            let now = *now.get_or_insert_with(|| date().unwrap_or_else(Timestamp::now));
            items.extend(unwrap::<Vec<T>>(&reply, &key)?);
            marker = match next_marker(&reply, &key)? {
                None => return Ok((items, now)),
                Some(next) if markers.insert(next.clone()) && markers.len() < PAGE_LIMIT => {
                    Some(next)
                }
                Some(_) => return Err(reply.unexpected("a page of a list that ends")),
            };
        }
    }

    pub async fn list<T: DeserializeOwned>(
        &self,
        service: Service,
        path: &[&str],
        filter: Query<'_>,
    ) -> Result<Vec<T>> {
        Ok(self.list_dated(service, path, filter).await?.0)
    }

    /// Sends the request once, unless the login has lapsed.
    pub async fn post(&self, service: Service, path: &[&str], body: &Value) -> Result<Reply> {
        succeeded(
            service,
            self.send(service, Method::POST, path, &[], &|it| it.json(body))
                .await?,
        )
    }

    pub async fn patch_image(&self, id: &str, changes: &Value) -> Result<()> {
        let path = ["images", id];
        let with_body = |request: RequestBuilder| {
            request
                .header(CONTENT_TYPE, "application/openstack-images-v2.1-json-patch")
                .body(changes.to_string())
        };
        let reply =
            retry::idempotent(|| self.send(GLANCE, Method::PATCH, &path, &[], &with_body)).await?;
        succeeded(GLANCE, reply).map(drop)
    }

    pub async fn upload_image(&self, id: &str, content: Content) -> Result<()> {
        let (size, content) = (content.size, Mutex::new(Some(content)));
        let with_body = |mut request: RequestBuilder| {
            if let Some(size) = size {
                request = request.header("x-openstack-image-size", size);
            }
            // A repeat after a new login has nothing to send. It must fail, or it would make an empty image.
            let spent = || {
                Content::new(
                    None,
                    futures::stream::iter([Err(std::io::Error::other("the login lapsed"))]),
                )
            };
            let content = content
                .lock()
                .expect("no holder panics")
                .take()
                .unwrap_or_else(spent);
            content.upload(request.header(CONTENT_TYPE, "application/octet-stream"))
        };
        let reply = self
            .send(
                GLANCE,
                Method::PUT,
                &["images", id, "file"],
                &[],
                &with_body,
            )
            .await?;
        succeeded(GLANCE, reply).map(drop)
    }

    /// Succeeds too if the thing is gone already.
    pub async fn delete(&self, service: Service, path: &[&str]) -> Result<()> {
        let reply =
            retry::idempotent(|| self.send(service, Method::DELETE, path, &[], &|it| it)).await?;
        if is_absence(&reply) {
            Ok(())
        } else {
            succeeded(service, reply).map(drop)
        }
    }

    /// A reply that asks for a new login or a later try is an error; any other is for the caller to judge.
    async fn send(
        &self,
        service: Service,
        method: Method,
        path: &[&str],
        query: Query<'_>,
        with_body: &(dyn Fn(RequestBuilder) -> RequestBuilder + Sync),
    ) -> Result<Reply> {
        let method = &method;
        let call = |session: Arc<Session>| async move {
            let url = self.endpoint(&session, service, path).await?.ok_or_else(|| {
                let name = service.catalog_type;
                let message = format!("the {name} service is not in the catalog for this region_name and interface");
                Error::new(ErrorKind::InvalidConfig, message)
            })?;
            let mut request = self.client.request(method.clone(), url).query(query);
            if service == NOVA {
                let (name, value) = COMPUTE.get_version_header(MICROVERSION);
                request = request.header(name, value);
            }
            let request = with_body(request);
            let reply = http::send(self.sign(&session, request).await?).await?;
            match reply.failure(None).kind {
                ErrorKind::Throttled => reply.honour_retry_after().await,
                ErrorKind::LoginFailed | ErrorKind::Unavailable => {}
                _ => return Ok(reply),
            }
            Err(failure(service, &reply))
        };
        self.login.with(|| self.log_in(), call).await
    }

    async fn log_in(&self) -> Result<Session> {
        let session = match self.cloud.log_in(self.client.clone()).await {
            Ok(session) => session,
            Err(error) => return Err(self.explain(error).await),
        };
        if self.cloud.region.is_none() {
            self.ensure_one_region(&session).await?;
        }
        Ok(session)
    }

    /// osauth would take whichever region is listed first, and a VM in another would pass for absent.
    async fn ensure_one_region(&self, session: &Session) -> Result<()> {
        let request = self
            .client
            .get(format!("{}/auth/catalog", self.cloud.auth_url));
        let reply = http::send(self.sign(session, request).await?).await?;
        let catalog: Vec<Value> = unwrap(&succeeded(KEYSTONE, reply)?, "catalog")?;
        let novas = catalog
            .iter()
            .filter(|service| service["type"] == NOVA.catalog_type);
        let endpoints = novas
            .filter_map(|service| service["endpoints"].as_array())
            .flatten();
        let regions: BTreeSet<_> = endpoints
            .filter_map(|endpoint| endpoint["region"].as_str())
            .collect();
        if regions.len() > 1 {
            let message =
                format!("the Secret's clouds.yaml needs a region_name, one of {regions:?}");
            return Err(Error::new(ErrorKind::InvalidConfig, message));
        }
        Ok(())
    }

    async fn sign(&self, session: &Session, request: RequestBuilder) -> Result<RequestBuilder> {
        // Glance's errors are HTML otherwise.
        match session
            .auth_type()
            .authenticate(&self.client, request.header(ACCEPT, "application/json"))
            .await
        {
            Ok(request) => Ok(request),
            Err(error) => Err(self.explain(error).await),
        }
    }

    /// `None` if the catalog lacks the service.
    async fn endpoint(
        &self,
        session: &Session,
        service: Service,
        path: &[&str],
    ) -> Result<Option<Url>> {
        let locate = async {
            let root = session.get_endpoint(service, NO_PATH).await?;
            let is_version = |segment: &str| {
                segment
                    .strip_prefix('v')
                    .is_some_and(|rest| rest.parse::<f32>().is_ok())
            };
            let version = (!root.path().split('/').any(is_version)).then_some(service.version);
            session
                .get_endpoint(service, [version.as_slice(), path].concat())
                .await
        };
        match locate.await {
            Ok(url) => Ok(Some(url)),
            Err(error) if error.kind() == osauth::ErrorKind::EndpointNotFound => Ok(None),
            Err(error) => Err(self.explain(error).await),
        }
    }

    /// Turns an error of osauth, which talks only to Keystone, into ours.
    async fn explain(&self, error: osauth::Error) -> Error {
        use osauth::ErrorKind as Theirs;
        let text = error.to_string();
        let kind = match error.kind() {
            // 404 is the answer for an application credential that has been deleted.
            Theirs::AuthenticationFailed | Theirs::ResourceNotFound => ErrorKind::LoginFailed,
            Theirs::AccessDenied => ErrorKind::Forbidden,
            Theirs::InternalServerError => ErrorKind::Unavailable,
            Theirs::InvalidResponse => ErrorKind::UnexpectedReply,
            Theirs::ProtocolError if text.contains("error decoding") => ErrorKind::UnexpectedReply,
            Theirs::ProtocolError => {
                // osauth drops the cause, such as an unknown certificate. A plain request meets it again.
                let cause = http::send(self.client.get(self.cloud.auth_url.clone()))
                    .await
                    .err();
                return cause.unwrap_or_else(|| {
                    Error::new(ErrorKind::Unavailable, "the connection to Keystone failed")
                });
            }
            // osauth files 429 with 400 and hides the status. Keystone's own 400s say what is invalid.
            Theirs::InvalidInput
                if !["Invalid input for", "Expecting to find"]
                    .iter()
                    .any(|own| text.contains(own)) =>
            {
                ErrorKind::Throttled
            }
            _ => ErrorKind::InvalidConfig,
        };
        Error::new(kind, format!("Keystone: {text}"))
    }
}

/// The value under `key` in a reply. Errors give the place and never the content.
pub fn unwrap<T: DeserializeOwned>(reply: &Reply, key: &str) -> Result<T> {
    let value = reply
        .json::<Value>()?
        .get_mut(key)
        .map(Value::take)
        .unwrap_or_default();
    serde_path_to_error::deserialize(value).map_err(|error| {
        reply.unexpected(&format!(
            "the expected JSON (in {key}, at {})",
            error.path()
        ))
    })
}

/// Only the marker of the next page's link is used, so the token never follows a link elsewhere.
fn next_marker(reply: &Reply, key: &str) -> Result<Option<String>> {
    let page: Value = reply.json()?;
    let mut links = page[format!("{key}_links")]
        .as_array()
        .into_iter()
        .flatten();
    let Some(link) = page["next"]
        .as_str()
        .or_else(|| links.find(|link| link["rel"] == "next")?["href"].as_str())
    else {
        return Ok(None);
    };
    let url = Url::parse("http://relative.invalid")
        .and_then(|base| base.join(link))
        .ok();
    let marker = url.and_then(|url| {
        Some(
            url.query_pairs()
                .find(|(name, _)| name == "marker")?
                .1
                .into_owned(),
        )
    });
    marker
        .map(Some)
        .ok_or_else(|| reply.unexpected("a page whose next link has a marker"))
}

fn succeeded(service: Service, reply: Reply) -> Result<Reply> {
    if reply.status.is_success() {
        Ok(reply)
    } else {
        Err(failure(service, &reply))
    }
}

/// A 404 in the service's own words. One from a proxy in front of it proves nothing.
fn is_absence(reply: &Reply) -> bool {
    let body = reply.json::<Value>().unwrap_or_default();
    reply.status == StatusCode::NOT_FOUND
        && ["itemNotFound", "NeutronError", "faultstring"]
            .iter()
            .any(|key| !body[key].is_null())
}

fn failure(service: Service, reply: &Reply) -> Error {
    let body = reply.json::<Value>().unwrap_or_default();
    // Glance's and Octavia's messages are at the top; the others wrap theirs in a key that varies.
    let mut places = [&body].into_iter().chain(
        body.as_object()
            .into_iter()
            .flat_map(|fields| fields.values()),
    );
    let detail =
        places.find_map(|place| place["message"].as_str().or(place["faultstring"].as_str()));
    let mut error = reply.failure(detail);
    let says = |words: &str| detail.is_some_and(|text| text.to_lowercase().contains(words));
    match reply.status.as_u16() {
        // Nova answers 403, as for a missing privilege; Neutron 409; Cinder 413.
        403 | 409 | 413
            if ["quota", "maximum number of", "over a limit"]
                .into_iter()
                .any(says) =>
        {
            error.kind = ErrorKind::QuotaExceeded;
        }
        // A load balancer takes one change at a time.
        409 if service == OCTAVIA && says("immutable") => error.kind = ErrorKind::Throttled,
        404 if detail.is_none() => error.kind = ErrorKind::UnexpectedReply,
        _ => {}
    }
    Error::new(error.kind, format!("{}: {error}", service.catalog_type))
}
