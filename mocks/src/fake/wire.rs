//! Reading requests and writing replies.

use std::collections::BTreeMap;

pub use quick_xml::escape::escape;
use roxmltree::Node;
use wiremock::{Request, ResponseTemplate};

#[derive(Clone, Debug)]
pub struct Answer {
    status: u16,
    content_type: &'static str,
    body: String,
    headers: Vec<(&'static str, String)>,
}

impl Answer {
    pub fn new(status: u16, content_type: &'static str, body: impl Into<String>) -> Self {
        Self {
            status,
            content_type,
            body: body.into(),
            headers: Vec::new(),
        }
    }

    pub fn xml(status: u16, body: impl Into<String>) -> Self {
        Self::new(status, "application/xml", body)
    }

    pub fn json(status: u16, body: impl ToString) -> Self {
        Self::new(status, "application/json", body.to_string())
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub(super) fn into_template(self) -> ResponseTemplate {
        ResponseTemplate::new(self.status)
            .set_body_raw(self.body, self.content_type)
            .append_headers(self.headers)
    }
}

pub fn new_id() -> String {
    let mut bytes = [0; 16];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has a source of randomness");
    uuid::Builder::from_random_bytes(bytes)
        .into_uuid()
        .to_string()
}

/// Empty if it is absent, like the other readers here.
pub fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    request
        .headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}

pub fn bearer(request: &Request) -> &str {
    header(request, "authorization")
        .strip_prefix("Bearer ")
        .unwrap_or_default()
}

pub fn query(request: &Request, name: &str) -> String {
    request
        .url
        .query_pairs()
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into())
        .unwrap_or_default()
}

pub fn form(request: &Request) -> impl Fn(&str) -> String + use<> {
    let mut url = request.url.clone();
    let is_form = header(request, "content-type") == "application/x-www-form-urlencoded";
    url.set_query(str::from_utf8(&request.body).ok().filter(|_| is_form));
    let fields: BTreeMap<_, _> = url.query_pairs().into_owned().collect();
    move |name| fields.get(name).cloned().unwrap_or_default()
}

pub fn segments(request: &Request) -> Vec<&str> {
    request
        .url
        .path()
        .split('/')
        .filter(|segment| !segment.is_empty())
        .collect()
}

/// The elements at a path of local names.
pub fn nodes<'a>(node: Node<'a, 'a>, path: &str) -> Vec<Node<'a, 'a>> {
    let mut found = vec![node];
    for name in path.split('/') {
        found = found
            .iter()
            .flat_map(Node::children)
            .filter(|child| child.tag_name().name() == name)
            .collect();
    }
    found
}

pub fn text<'a>(node: Node<'a, 'a>, path: &str) -> Option<&'a str> {
    nodes(node, path)
        .first()
        .map(|found| found.text().unwrap_or_default())
}

pub fn attribute<'a>(node: Node<'a, 'a>, path: &str, name: &str) -> Option<&'a str> {
    nodes(node, path).first()?.attribute(name)
}

/// The `n`th MAC address and the `n`th address of a platform's own pool, in 10.`network`.0.0/16.
pub fn lease(network: usize, n: u16) -> (String, String) {
    let [high, low] = (n + 10).to_be_bytes();
    (
        format!("56:6f:00:00:{high:02x}:{low:02x}"),
        format!("10.{network}.{high}.{low}"),
    )
}
