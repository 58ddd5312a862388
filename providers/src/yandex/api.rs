//! Requests, pages and operations.

use std::{collections::HashSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use reqwest::{Client, Method, RequestBuilder, Url};
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{
    iam::{Identity, Token},
    model::{Operation, Status},
};
use crate::{
    Config, Credentials, Error, ErrorKind, Result,
    http::{self, BaseUrl, Login, Reply},
    retry,
};

const OPERATION_TIME: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Copy)]
pub enum Service {
    Iam,
    Compute,
    Operation,
    Vpc,
    Quota,
    LoadBalancer,
    ApplicationLoadBalancer,
}

/// The config key and the name of each [`Service`], in its order.
const SERVICES: [(&str, &str); 7] = [
    ("iamEndpoint", "iam"),
    ("computeEndpoint", "compute"),
    ("operationEndpoint", "operation"),
    ("vpcEndpoint", "vpc"),
    ("quotaEndpoint", "quota-manager"),
    ("loadBalancerEndpoint", "load-balancer"),
    ("applicationLoadBalancerEndpoint", "alb"),
];

pub struct Api {
    client: Client,
    endpoints: Vec<BaseUrl>,
    identity: Identity,
    login: Login<Token>,
}

impl Api {
    pub fn new(config: Config, credentials: &Credentials) -> Result<Self> {
        let endpoints = SERVICES.iter().map(|(key, name)| {
            BaseUrl::parse(
                config,
                key,
                &config
                    .text(key)?
                    .unwrap_or_else(|| format!("{name}.api.cloud.yandex.net")),
            )
        });
        Ok(Self {
            client: http::client(config, credentials)?,
            endpoints: endpoints.collect::<Result<_>>()?,
            identity: Identity::new(credentials)?,
            login: Login::default(),
        })
    }

    fn url(&self, service: Service, path: &[&str]) -> Url {
        let root = match service {
            Service::Operation => vec![],
            Service::ApplicationLoadBalancer => vec!["apploadbalancer", "v1"],
            _ => vec![SERVICES[service as usize].1, "v1"],
        };
        self.endpoints[service as usize].join(&[&root, path].concat())
    }

    async fn send(&self, request: &(impl Fn() -> RequestBuilder + Sync)) -> Result<Reply> {
        let log_in = || {
            self.identity
                .log_in(&self.client, self.url(Service::Iam, &["tokens"]))
        };
        let token = self.login.get(log_in).await?;
        if token.renew_at <= Timestamp::now() {
            self.login.expire(&token).await;
        }
        let call = |token: Arc<Token>| async move {
            let reply = http::send(request().bearer_auth(token.value.expose_secret())).await?;
            if reply.status.is_success() {
                Ok(reply)
            } else {
                Err(failure(&reply).await)
            }
        };
        self.login.with(log_in, call).await
    }

    pub async fn read(
        &self,
        service: Service,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<Reply> {
        let given: Vec<_> = query
            .iter()
            .filter(|(_, value)| !value.is_empty())
            .collect();
        let request = || self.client.get(self.url(service, path)).query(&given);
        retry::idempotent(|| self.send(&request)).await
    }

    /// Every page of the collection that `path` ends with.
    pub async fn list<T: DeserializeOwned>(
        &self,
        service: Service,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<Vec<T>> {
        let collection = path.last().copied().unwrap_or_default();
        let (mut items, mut token, mut seen) = (Vec::new(), String::new(), HashSet::new());
        loop {
            let query = [query, &[("pageSize", "1000"), ("pageToken", &token)]].concat();
            let reply = self.read(service, path, &query).await?;
            let unexpected = || reply.unexpected(&format!("a list of {collection}"));
            let mut page: Map<String, Value> = reply.json()?;
            match page.remove(collection) {
                Some(list) => {
                    items.extend(serde_json::from_value::<Vec<T>>(list).map_err(|_| unexpected())?)
                }
                // An empty list is left out, but just any object must not pass for one.
                None if page
                    .keys()
                    .all(|key| matches!(key.as_str(), "nextPageToken" | "resource")) => {}
                None => return Err(unexpected()),
            }
            token = page
                .get("nextPageToken")
                .and_then(Value::as_str)
                .unwrap_or_default()
                .into();
            if token.is_empty() {
                return Ok(items);
            }
            if !seen.insert(token.clone()) {
                return Err(reply.unexpected("a new page"));
            }
        }
    }

    /// Makes a change and waits for its operation.
    ///
    /// Repeats share one idempotency key, so they are safe. The key is new for each call because the
    /// cloud would answer an old one with its old operation, even a failed one.
    pub async fn change(
        &self,
        service: Service,
        method: Method,
        path: &[&str],
        body: Option<&Value>,
    ) -> Result<()> {
        let mut random = [0; 16];
        aws_lc_rs::rand::fill(&mut random).expect("the system has a source of randomness");
        let key = uuid::Builder::from_random_bytes(random)
            .into_uuid()
            .to_string();
        let request = || {
            let request = self.client.request(method.clone(), self.url(service, path));
            body.iter().fold(
                request.header("Idempotency-Key", &key),
                RequestBuilder::json,
            )
        };
        let reply = retry::while_throttled(|| retry::idempotent(|| self.send(&request))).await?;
        let id = reply.json::<Operation>()?.id;
        // An error can show before `done`, while the cloud is still taking back what it made.
        let what = format!("operation {id}");
        let operation = retry::poll(&what, OPERATION_TIME, || async {
            let operation: Operation = self
                .read(Service::Operation, &["operations", &id], &[])
                .await?
                .json()?;
            Ok(operation.done.then_some(operation))
        });
        operation.await?.error.map_or(Ok(()), |status| {
            Err(status.refine(Error::new(
                ErrorKind::TaskFailed,
                format!("{what} failed: {}", status.message),
            )))
        })
    }
}

pub async fn failure(reply: &Reply) -> Error {
    reply.honour_retry_after().await;
    match reply.json::<Status>() {
        Ok(status) => status.refine(reply.failure(Some(&status.message))),
        Err(_) => reply.failure(None),
    }
}
