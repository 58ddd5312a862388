//! Cookies whose values are percent-encoded, so that any text fits.

use axum::http::{HeaderMap, HeaderValue, header::COOKIE};

pub fn read(headers: &HeaderMap, name: &str) -> Option<String> {
    let pairs = headers
        .get_all(COOKIE)
        .iter()
        .flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    let mut pairs = pairs.filter_map(|pair| form_urlencoded::parse(pair.trim_ascii()).next());
    pairs
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into_owned())
}

/// Lax, so that a link in an alert opens signed in. No GET changes anything.
pub fn write(name: &str, value: &str, attributes: &str) -> HeaderValue {
    let value: String = form_urlencoded::byte_serialize(value.as_bytes()).collect();
    let cookie = format!("{name}={value}; Path=/; HttpOnly; SameSite=Lax{attributes}");
    HeaderValue::try_from(cookie).expect("it is printable ASCII")
}
