//! The HTTP proxy through which a node reaches other networks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Presence;

const URL: &str = r"^https?://[-.:a-zA-Z0-9\[\]]+/?$";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Proxy {
    /// present or absent.
    #[serde(default)]
    pub state: Presence,
    /// The proxy's URL for plain HTTP, without a login.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048), pattern(URL))]
    pub http: Option<String>,
    /// The proxy's URL for HTTPS, without a login.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048), pattern(URL))]
    pub https: Option<String>,
    /// Hosts, domains and networks that are reached directly, besides the loopback.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(
        length(max = 256),
        inner(length(max = 253), pattern(r"^[-.:/_a-zA-Z0-9\[\]]+$"))
    )]
    pub no_proxy: Vec<String>,
}
