//! Reads a list a page at a time, and says why a reading stopped short.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::{Client, api::ListParams, core::Request};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::timeout;

use crate::Error;

const PAGE: u32 = 500;
/// For each reading. They run side by side.
const READ_LIMIT: Duration = Duration::from_secs(20);

/// Why a reading stopped short.
#[derive(Clone)]
pub struct Gap(pub String);

impl<E: Into<Error>> From<E> for Gap {
    fn from(error: E) -> Self {
        Self(error.into().to_string())
    }
}

/// A list, read a page at a time.
pub struct Pages<'a> {
    pub client: &'a Client,
    pub request: Request,
    /// `None` after the last page.
    pub params: Option<ListParams>,
    pub metadata_only: bool,
    /// Whether the server has the resource at all, once a page has been asked for.
    pub served: bool,
}

#[derive(Deserialize)]
struct Page<T> {
    metadata: ListMeta,
    items: Option<Vec<T>>,
}

impl<'a> Pages<'a> {
    pub fn new(client: &'a Client, path: String, params: ListParams) -> Self {
        let params = Some(ListParams {
            limit: params.limit.or(Some(PAGE)),
            ..params
        });
        Self {
            client,
            request: Request::new(path),
            params,
            metadata_only: false,
            served: true,
        }
    }

    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<Vec<T>>, Gap> {
        let Some(params) = self.params.take() else {
            return Ok(None);
        };
        let request = if self.metadata_only {
            self.request.list_metadata(&params)
        } else {
            self.request.list(&params)
        };
        // The client's own decoding would log a reply that it cannot read, Secrets included.
        let text = match self
            .client
            .request_text(request.map_err(kube::Error::BuildRequest)?)
            .await
        {
            Err(kube::Error::Api(status)) if status.code == 404 => {
                self.served = false;
                return Ok(None);
            }
            text => text?,
        };
        let unreadable = |_| {
            Gap(format!(
                "the reply from {} cannot be read",
                self.request.url_path
            ))
        };
        let page: Page<T> = serde_json::from_str(&text).map_err(unreadable)?;
        self.params = page
            .metadata
            .continue_
            .filter(|token| !token.is_empty())
            .map(|token| params.continue_token(&token));
        Ok(Some(page.items.unwrap_or_default()))
    }
}

pub async fn within_limit(read: impl Future<Output = Result<(), Gap>>) -> Result<(), Gap> {
    timeout(READ_LIMIT, read)
        .await
        .map_err(|_| Gap(format!("it took more than {} s", READ_LIMIT.as_secs())))?
}
