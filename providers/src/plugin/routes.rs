//! A plugin's end of the protocol: requests become calls of a [`Driver`].

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use aws_lc_rs::{
    constant_time::verify_slices_are_equal,
    digest::{Digest, SHA256, digest},
};
use axum::{
    Json, Router,
    body::{Body, HttpBody, to_bytes},
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header::AUTHORIZATION},
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{StreamExt, TryStreamExt};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::wire::{
    self, Accepted, Call, Capture, Created, Delete, DeleteImage, Deleted, Find, Found, Import,
    ListTemplates, Listed, Measure,
};
use crate::{Content, Driver, Error, ErrorKind, NewImage, Owner, Result, VmRequest};

const BODY_WAIT: Duration = Duration::from_secs(30);

struct Served {
    driver: Arc<dyn Driver>,
    /// Digests are of one length, so comparing them does not give away the token's.
    token: Digest,
    busy_owners: Mutex<HashMap<String, Weak<Mutex<()>>>>,
}

/// The protocol alone, for a program that has its own HTTP server. Most call [`super::serve`].
pub fn router(driver: Arc<dyn Driver>, token: &SecretString) -> Router {
    let token = digest(&SHA256, token.expose_secret().as_bytes());
    Router::new().fallback(respond).with_state(Arc::new(Served {
        driver,
        token,
        busy_owners: Mutex::default(),
    }))
}

async fn respond(State(served): State<Arc<Served>>, request: Request) -> Response {
    let mut response = served.dispatch(request).await.unwrap_or_else(|error| {
        let status = match error.kind {
            ErrorKind::LoginFailed => StatusCode::UNAUTHORIZED,
            ErrorKind::Forbidden => StatusCode::FORBIDDEN,
            ErrorKind::Throttled => StatusCode::TOO_MANY_REQUESTS,
            ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::InvalidConfig | ErrorKind::UnexpectedReply | ErrorKind::TaskFailed => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
            _ => StatusCode::BAD_REQUEST,
        };
        (status, Json(error)).into_response()
    });
    response.headers_mut().insert(
        wire::VERSION_HEADER,
        HeaderValue::from_static(wire::VERSION),
    );
    response
}

impl Served {
    async fn dispatch(&self, request: Request) -> Result<Response> {
        let (head, body) = request.into_parts();
        let offered = head
            .headers
            .get(AUTHORIZATION)
            .and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        let matches = |token| {
            verify_slices_are_equal(digest(&SHA256, token).as_ref(), self.token.as_ref()).is_ok()
        };
        if !offered.is_some_and(matches) {
            return Err(Error::new(
                ErrorKind::LoginFailed,
                "the plugin refused the token",
            ));
        }
        let driver = &self.driver;
        match (head.method, head.uri.path()) {
            (Method::POST, ListTemplates::PATH) => {
                read::<ListTemplates>(body).await?;
                Ok(reply::<ListTemplates>(Listed {
                    templates: driver.templates().await?,
                    abilities: Some(driver.abilities().await?).filter(|all| !all.is_empty()),
                }))
            }
            (Method::POST, Find::PATH) => {
                let Find { owner } = read(body).await?;
                let _turn = self.turn_of(&owner).await?;
                Ok(reply::<Find>(Found {
                    vm: driver.find(&owner).await?,
                }))
            }
            (Method::POST, VmRequest::PATH) => {
                let request: VmRequest = read(body).await?;
                let _turn = self.turn_of(&request.owner).await?;
                Ok(reply::<VmRequest>(Created {
                    vm: driver.create(&request).await?,
                }))
            }
            (Method::POST, Delete::PATH) => {
                let Delete { owner } = read(body).await?;
                let _turn = self.turn_of(&owner).await?;
                Ok(reply::<Delete>(Deleted {
                    deletion: driver.delete(&owner).await?,
                }))
            }
            (Method::POST, Measure::PATH) => {
                read::<Measure>(body).await?;
                Ok(reply::<Measure>(driver.capacity().await?))
            }
            (Method::POST, Import::PATH) => {
                let image = announced_image(&head.headers)?;
                let _turn = self.turn_of(&image.owner).await?;
                let (content, feed) = content_of(body);
                tokio::join!(driver.import(&image, content), feed).0?;
                Ok(reply::<Import>(Accepted {}))
            }
            (Method::POST, Capture::PATH) => {
                let Capture { image } = read(body).await?;
                let _turn = self.turn_of(&image.owner).await?;
                driver.capture(&image).await?;
                Ok(reply::<Capture>(Accepted {}))
            }
            (Method::POST, DeleteImage::PATH) => {
                let DeleteImage { owner, scope } = read(body).await?;
                let _turn = self.turn_of(&owner).await?;
                let deletion = driver.delete_image(&owner, scope).await?;
                Ok(reply::<DeleteImage>(Deleted { deletion }))
            }
            (method, path) => Err(invalid(format!(
                "protocol version {} has no {method} {path:.100}",
                wire::VERSION
            ))),
        }
    }

    /// Keeps the two promises that a driver relies on: a well-formed owner, and one call for it at
    /// a time, though Refit may call again while a call that it gave up on still runs here.
    async fn turn_of(&self, owner: &Owner) -> Result<OwnedMutexGuard<()>> {
        let label = |text: &str| {
            text.len() <= 63
                && text
                    .bytes()
                    .all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        };
        let named = label(&owner.name) && owner.name.starts_with(|c: char| c.is_ascii_lowercase());
        if !named || owner.marker.parse::<uuid::fmt::Hyphenated>().is_err() {
            return Err(invalid(
                "the owner's marker must be a UUID and its name a DNS label".into(),
            ));
        }
        let mut owners = self.busy_owners.lock().await;
        owners.retain(|_, lock| lock.strong_count() > 0);
        let lock = owners
            .get(&owner.marker)
            .and_then(Weak::upgrade)
            .unwrap_or_default();
        owners.insert(owner.marker.clone(), Arc::downgrade(&lock));
        drop(owners);
        Ok(lock.lock_owned().await)
    }
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidRequest, message)
}

/// The future reads the body to its end, even after a driver has refused it. A caller that is still sending would see
/// only a broken connection, and not the cause.
fn content_of(body: Body) -> (Content, impl Future<Output = ()>) {
    let (size, (sender, mut receiver)) = (body.size_hint().exact(), tokio::sync::mpsc::channel(1));
    let feed = async move {
        let mut chunks = body.into_data_stream().map_err(std::io::Error::other);
        while let Some(chunk) = chunks.next().await {
            let is_broken = chunk.is_err();
            sender.send(chunk).await.ok();
            if is_broken {
                break;
            }
        }
    };
    let chunks = futures::stream::poll_fn(move |task| receiver.poll_recv(task));
    (Content::new(size, chunks), feed)
}

fn announced_image(headers: &HeaderMap) -> Result<NewImage> {
    let json = headers
        .get(wire::IMAGE_HEADER)
        .and_then(|value| BASE64_STANDARD.decode(value).ok());
    let image = json.and_then(|json| serde_json::from_slice(&json).ok());
    image.ok_or_else(|| {
        invalid("the Refit-Image header must describe the image, as JSON in base64".into())
    })
}

/// Errors give the place and never the content, which may be bootstrap data.
async fn read<C: Call>(body: Body) -> Result<C> {
    let bytes = tokio::time::timeout(BODY_WAIT, to_bytes(body, wire::REQUEST_LIMIT))
        .await
        .map_err(|_| Error::new(ErrorKind::Unavailable, "the request did not arrive in time"))?
        .map_err(|_| {
            invalid(format!(
                "the request is cut short or larger than {} bytes",
                wire::REQUEST_LIMIT
            ))
        })?;
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(&bytes)).map_err(
        |error| {
            invalid(format!(
                "the request is not the expected JSON (at {})",
                error.path()
            ))
        },
    )
}

fn reply<C: Call>(reply: C::Reply) -> Response {
    Json(reply).into_response()
}
