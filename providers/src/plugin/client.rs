//! Refit's end of the protocol. Nothing that a plugin sends is trusted.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    ops::RangeInclusive,
    time::Duration,
};

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::{Client, RequestBuilder, StatusCode, Url, header::CONTENT_TYPE};
use secrecy::{ExposeSecret, SecretString};
use tokio::{sync::Semaphore, time::timeout};

use super::{
    plausible,
    wire::{
        Call, Capture, Delete, DeleteImage, Find, IMAGE_HEADER, Import, ListTemplates, Measure,
        REQUEST_LIMIT, VERSION, VERSION_HEADER,
    },
};
use crate::{
    Ability, Capacity, Config, Content, Credentials, Deletion, Driver, Error, ErrorKind, NewImage,
    Owner, Result, Scope, Template, Vm, VmRequest, cloud_init,
    http::{self, Reply},
};

/// Short, so that a stuck plugin ties up no more of a controller's workers than it has slots.
const SLOT_WAIT: Duration = Duration::from_secs(2);

pub struct Plugin {
    client: Client,
    /// Without a final slash.
    base: String,
    token: SecretString,
    time_limit: Duration,
    slots: Semaphore,
}

impl Plugin {
    pub fn new(config: Config, credentials: &Credentials) -> Result<Self> {
        let url = base_url(config)?;
        let token = credentials.required("token")?;
        if !token
            .expose_secret()
            .bytes()
            .all(|byte| byte.is_ascii_graphic())
        {
            return Err(Error::new(
                ErrorKind::InvalidConfig,
                "the Secret's token must be ASCII without spaces",
            ));
        }
        let time_limit = Duration::from_secs(number(config, "timeoutSeconds", 60, 1..=600)?);
        let slots = Semaphore::new(number(config, "maxConcurrentCalls", 16, 1..=256)? as usize);
        // Our own limit comes first, since its error names the setting.
        let mut builder = http::builder(config, credentials)?.timeout(2 * time_limit);
        if url.scheme() == "http" {
            // Neither a proxy nor a resolver may take plain text off this host.
            let loopback = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
                .map(|ip| SocketAddr::new(ip, 0));
            builder = builder.no_proxy().resolve_to_addrs("localhost", &loopback);
        }
        let base = url.as_str().trim_end_matches('/').to_owned();
        Ok(Self {
            client: http::build(builder)?,
            base,
            token,
            time_limit,
            slots,
        })
    }

    async fn call<C: Call>(&self, call: &C) -> Result<C::Reply> {
        self.send::<C>(encode(call)?).await
    }

    async fn send<C: Call>(&self, body: Vec<u8>) -> Result<C::Reply> {
        let Ok(Ok(_slot)) = timeout(SLOT_WAIT, self.slots.acquire()).await else {
            return Err(Error::new(
                ErrorKind::Throttled,
                "the plugin is busy with config.maxConcurrentCalls calls",
            ));
        };
        let request = self
            .post::<C>()
            .header(CONTENT_TYPE, "application/json")
            .body(body);
        let exchange = async { Reply::read(request.send().await?, C::REPLY_LIMIT).await };
        let late = || {
            let seconds = self.time_limit.as_secs();
            Error::new(
                ErrorKind::Unavailable,
                format!("no whole answer within {seconds} s (config.timeoutSeconds)"),
            )
        };
        let reply = timeout(self.time_limit, exchange)
            .await
            .unwrap_or_else(|_| Err(late()));
        conclude::<C>(reply)
    }

    fn post<C: Call>(&self) -> RequestBuilder {
        let request = self.client.post(format!("{}{}", self.base, C::PATH));
        request.bearer_auth(self.token.expose_secret())
    }
}

fn conclude<C: Call>(reply: Result<Reply>) -> Result<C::Reply> {
    reply
        .and_then(|reply| decode::<C>(&reply))
        .map_err(|error| Error::new(error.kind, format!("plugin {}: {error}", C::PATH)))?
}

fn encode(call: &impl serde::Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(call)
        .map_err(|error| Error::new(ErrorKind::InvalidRequest, error.to_string()))
}

/// The outer error is a broken exchange; the inner one is the plugin's own.
fn decode<C: Call>(reply: &Reply) -> Result<Result<C::Reply>> {
    match reply.header(VERSION_HEADER) {
        Some(VERSION) if reply.status == StatusCode::OK => reply
            .json()
            .map(Ok)
            .map_err(|error| Error::new(error.kind, format!("{error}{}", C::ADVICE))),
        Some(VERSION) => match reply.json::<Error>()? {
            error if error.message.trim().is_empty() => {
                Err(Error::new(error.kind, "it failed and gave no cause"))
            }
            error => Ok(Err(error)),
        },
        Some(other) => {
            let message = format!(
                "it speaks protocol version {other:.16}, and this Refit speaks version {VERSION}"
            );
            Err(Error::new(ErrorKind::InvalidConfig, message))
        }
        // A proxy in front of a plugin answers so.
        None if matches!(reply.status.as_u16(), 401 | 403 | 429 | 500..=599) => {
            Err(reply.failure(None))
        }
        None => Err(reply.unexpected("a plugin's: it has no Refit-Protocol header")),
    }
}

fn base_url(config: Config) -> Result<Url> {
    let url = Url::parse(&config.required("url")?)
        .map_err(|_| config.invalid("url", "must be an https:// URL"))?;
    if !url.username().is_empty()
        || url.password().is_some()
        || url.query().is_some()
        || url.fragment().is_some()
    {
        return Err(config.invalid("url", "must not hold a login, a query or a fragment"));
    }
    let host = url.host_str().unwrap_or_default();
    let loopback = host == "localhost"
        || host
            .trim_matches(['[', ']'])
            .parse()
            .is_ok_and(|ip: IpAddr| ip.is_loopback());
    match url.scheme() {
        "https" => Ok(url),
        "http" if loopback => Ok(url),
        _ => Err(config
            .invalid("url", "must be https://, or http:// to loopback, since bootstrap data holds the cluster's keys")),
    }
}

fn number(config: Config, key: &str, default: u64, range: RangeInclusive<u64>) -> Result<u64> {
    let problem = || {
        config.invalid(
            key,
            &format!("must be from {} to {}", range.start(), range.end()),
        )
    };
    Some(config.number(key)?.unwrap_or(default))
        .filter(|number| range.contains(number))
        .ok_or_else(problem)
}

#[async_trait]
impl Driver for Plugin {
    async fn templates(&self) -> Result<Vec<Template>> {
        plausible::templates(self.call(&ListTemplates {}).await?.templates)
    }

    /// Later than the call's own limit, whose error names the setting.
    fn listing_limit(&self) -> Duration {
        self.time_limit + 2 * SLOT_WAIT
    }

    async fn find(&self, owner: &Owner) -> Result<Option<Vm>> {
        self.call(&Find {
            owner: owner.clone(),
        })
        .await?
        .vm
        .map(|vm| plausible::vm(vm, owner))
        .transpose()
    }

    async fn create(&self, request: &VmRequest) -> Result<Vm> {
        let body = encode(request)?;
        if body.len() > REQUEST_LIMIT {
            cloud_init::check_size(
                serde_json::json!(request.bootstrap.data).to_string().len(),
                REQUEST_LIMIT,
            )?;
            let message = format!(
                "the request takes {} bytes, and a plugin is sent at most {REQUEST_LIMIT}",
                body.len()
            );
            return Err(Error::new(ErrorKind::InvalidRequest, message));
        }
        plausible::vm(self.send::<VmRequest>(body).await?.vm, &request.owner)
    }

    async fn delete(&self, owner: &Owner) -> Result<Deletion> {
        Ok(self
            .call(&Delete {
                owner: owner.clone(),
            })
            .await?
            .deletion)
    }

    async fn capacity(&self) -> Result<Capacity> {
        self.call(&Measure {}).await
    }

    async fn abilities(&self) -> Result<Vec<Ability>> {
        Ok(self
            .call(&ListTemplates {})
            .await?
            .abilities
            .unwrap_or_default())
    }

    /// It takes as long as the image needs, and so no slot.
    async fn import(&self, image: &NewImage, content: Content) -> Result<()> {
        Ability::Import.require(self).await?;
        let request = self
            .post::<Import>()
            .header(IMAGE_HEADER, BASE64_STANDARD.encode(encode(image)?))
            .header(CONTENT_TYPE, "application/octet-stream");
        let exchange =
            async { Reply::read(content.upload(request).send().await?, Import::REPLY_LIMIT).await };
        conclude::<Import>(exchange.await).map(drop)
    }

    async fn capture(&self, image: &NewImage) -> Result<()> {
        Ability::Build.require(self).await?;
        self.call(&Capture {
            image: image.clone(),
        })
        .await
        .map(drop)
    }

    async fn delete_image(&self, owner: &Owner, scope: Scope) -> Result<Deletion> {
        let abilities = self.abilities().await?;
        if !abilities.contains(&Ability::Import) && !abilities.contains(&Ability::Build) {
            return Ok(Deletion::Gone);
        }
        let owner = owner.clone();
        Ok(self.call(&DeleteImage { owner, scope }).await?.deletion)
    }
}
