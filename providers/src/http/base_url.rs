//! A platform's address.

use reqwest::Url;

use crate::{Config, Result};

/// An HTTP address under which paths are built, so that no name can leave its segment.
#[derive(Clone, Debug)]
pub struct BaseUrl(Url);

impl BaseUrl {
    /// `text` is the value of `key`. A bare host means HTTPS.
    pub fn parse(config: Config, key: &str, text: &str) -> Result<Self> {
        let url = if text.contains("://") {
            Url::parse(text)
        } else {
            Url::parse(&format!("https://{text}"))
        };
        let plain = |url: &Url| {
            url.username().is_empty() && url.password().is_none() && url.query().is_none()
        };
        let url = url
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && plain(url));
        url.map(Self).ok_or_else(|| {
            config.invalid(
                key,
                "must be an HTTP or HTTPS address without a login or a query",
            )
        })
    }

    pub fn path(&self) -> &str {
        self.0.path().trim_end_matches('/')
    }

    /// The same server with another path.
    pub fn with_path(&self, path: &str) -> Self {
        let mut url = self.0.clone();
        url.set_path(path);
        Self(url)
    }

    pub fn join(&self, segments: &[&str]) -> Url {
        let mut url = self.0.clone();
        url.path_segments_mut()
            .expect("an HTTP address has a path")
            .pop_if_empty()
            .extend(segments);
        url
    }
}
