//! Short names for content.

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::Value;

/// Twenty hexadecimal digits.
pub fn short_digest(value: &Value) -> String {
    digest(&SHA256, value.to_string().as_bytes()).as_ref()[..10]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
