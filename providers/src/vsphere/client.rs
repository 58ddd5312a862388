//! SOAP calls under one shared login.

use std::sync::Arc;

use reqwest::{
    Url,
    header::{CONTENT_TYPE, COOKIE, SET_COOKIE},
};
use secrecy::{ExposeSecret, SecretString};

use super::{
    fault,
    xml::{self, Ref, SCHEMA_INSTANCE},
};
use crate::{
    Config, Credentials, Error, ErrorKind, Result, Settings,
    element::Element,
    http::{self, Login, Reply},
    retry,
};

const SESSION_COOKIE: &str = "vmware_soap_session";
/// Spoken until vCenter has stated its own version.
const FIRST_VERSION: &str = "6.7";

/// One of vCenter's SOAP services.
#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    Vim,
    StoragePolicy,
}

pub struct Call {
    api: Api,
    body: Element,
}

impl Call {
    pub fn new(method: &str, this: &Ref, arguments: impl IntoIterator<Item = Element>) -> Self {
        Self {
            api: Api::Vim,
            body: Element::new(method)
                .child(this.named("_this"))
                .with(arguments),
        }
    }

    pub fn to(self, api: Api) -> Self {
        Self { api, ..self }
    }
}

pub struct Session {
    /// As vCenter set it, quotes and all.
    cookie: Option<SecretString>,
    version: String,
    content: Element,
}

impl Session {
    /// A singleton such as `searchIndex` or `rootFolder`.
    pub fn service(&self, name: &str) -> Result<Ref> {
        self.content.required_ref(name)
    }
}

pub struct Client {
    http: reqwest::Client,
    origin: String,
    proxy: Option<String>,
    username: SecretString,
    password: SecretString,
    login: Login<Session>,
}

impl Client {
    pub fn new(config: Config, credentials: &Credentials) -> Result<Self> {
        let origin = origin(&config.required("vcenterAddress")?).ok_or_else(|| {
            config.invalid(
                "vcenterAddress",
                "must be a host, with or without a port, or an https URL with no login",
            )
        })?;
        Ok(Self {
            http: http::client(config, credentials)?,
            origin,
            proxy: config.text("proxyURL")?,
            username: credentials.required("username")?,
            password: credentials.required("password")?,
            login: Login::default(),
        })
    }

    pub async fn service(&self, name: &str) -> Result<Ref> {
        retry::idempotent(|| self.login.get(|| self.log_in()))
            .await?
            .service(name)
    }

    /// The client and the address for a URL of a lease. It may be an ESXi host's, for which vCenter vouches by a
    /// thumbprint, and `*` stands for vCenter itself.
    pub fn toward(&self, url: &str, thumbprint: Option<&str>) -> Result<(reqwest::Client, String)> {
        let url = match url.split_once("://*") {
            Some((_, rest)) => format!("{}{}", self.origin, rest.trim_start_matches(|c| c != '/')),
            None => url.into(),
        };
        let Some(thumbprint) =
            thumbprint.filter(|_| !url.starts_with(&format!("{}/", self.origin)))
        else {
            return Ok((self.http.clone(), url));
        };
        let trust = [
            ("thumbprint", Some(thumbprint)),
            ("proxyURL", self.proxy.as_deref()),
        ];
        let trust = Settings::from_iter(trust.map(|(key, value)| (key.into(), value.into())));
        Ok((
            http::client(Config::provider(&trust), &Credentials::default())?,
            url,
        ))
    }

    /// Runs `calls`, and again from the start if the login ends meanwhile.
    pub async fn in_session<T, F: Future<Output = Result<T>>>(
        &self,
        calls: impl Fn(Arc<Session>) -> F,
    ) -> Result<T> {
        self.login.with(|| self.log_in(), calls).await
    }

    /// A call that changes nothing.
    pub async fn query(&self, call: &Call) -> Result<Element> {
        retry::idempotent(|| self.call(call)).await
    }

    /// A call that is repeated only when vCenter says that it did not act.
    pub async fn change(&self, call: &Call) -> Result<Element> {
        retry::while_throttled(|| self.call(call)).await
    }

    async fn call(&self, call: &Call) -> Result<Element> {
        self.in_session(|session| async move { self.send(&session, call).await })
            .await
    }

    /// Sends a call once, and returns the element that holds its `returnval`s.
    pub async fn send(&self, session: &Session, call: &Call) -> Result<Element> {
        response(&call.body.name, &self.post(session, call).await?)
    }

    async fn post(&self, session: &Session, Call { api, body }: &Call) -> Result<Reply> {
        let (path, namespace, version) = match api {
            Api::Vim => ("sdk", "urn:vim25", session.version.as_str()),
            // It has versions of its own, and VMware's clients name none.
            Api::StoragePolicy => ("pbm", "urn:pbm", ""),
        };
        let mut request = self
            .http
            .post(format!("{}/{path}", self.origin))
            .header(CONTENT_TYPE, r#"text/xml; charset="utf-8""#)
            .header("SOAPAction", format!("{namespace}/{version}"));
        let mut header = String::new();
        if let Some(cookie) = session.cookie.as_ref().map(ExposeSecret::expose_secret) {
            request = request.header(COOKIE, format!("{SESSION_COOKIE}={cookie}"));
            if *api == Api::StoragePolicy {
                header = format!(
                    "<s:Header>{}</s:Header>",
                    Element::leaf("vcSessionCookie", cookie.trim_matches('"'))
                );
            }
        }
        let method = &body.name;
        let arguments: String = body.children.iter().map(Element::to_string).collect();
        let envelope = format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\
             <s:Envelope xmlns:s=\"http://schemas.xmlsoap.org/soap/envelope/\" \
             xmlns:xsd=\"http://www.w3.org/2001/XMLSchema\" xmlns:xsi=\"{SCHEMA_INSTANCE}\">\
             {header}<s:Body><{method} xmlns=\"{namespace}\">{arguments}</{method}></s:Body></s:Envelope>"
        );
        http::send(request.body(envelope)).await
    }

    async fn log_in(&self) -> Result<Session> {
        let mut session = Session {
            cookie: None,
            version: FIRST_VERSION.into(),
            content: Element::default(),
        };
        let greeting = Call::new(
            "RetrieveServiceContent",
            &Ref::new("ServiceInstance", "ServiceInstance"),
            [],
        );
        let reply = self.send(&session, &greeting).await?;
        session.content = reply
            .find("returnval")
            .ok_or_else(|| reply.lacks("returnval"))?
            .renamed("ServiceContent");
        session.version = session.content.required_text("about/apiVersion")?.into();
        if session.content.required_text("about/apiType")? != "VirtualCenter" {
            let message = "config.vcenterAddress names an ESXi host, which cannot clone; give the vCenter's address";
            return Err(Error::new(ErrorKind::InvalidConfig, message));
        }
        let account = [
            Element::leaf("userName", self.username.expose_secret()),
            Element::leaf("password", self.password.expose_secret()),
        ];
        let reply = self
            .post(
                &session,
                &Call::new("Login", &session.service("sessionManager")?, account),
            )
            .await?;
        response("Login", &reply)?;
        let cookie = reply.headers.get_all(SET_COOKIE).iter().find_map(|header| {
            header
                .to_str()
                .ok()?
                .strip_prefix(SESSION_COOKIE)?
                .strip_prefix('=')?
                .split(';')
                .next()
        });
        session.cookie = Some(
            cookie
                .ok_or_else(|| reply.unexpected("a login with a session cookie"))?
                .into(),
        );
        Ok(session)
    }

    pub async fn log_out(&self) {
        let Some(session) = self.login.take().await else {
            return;
        };
        let call = async {
            self.send(
                &session,
                &Call::new("Logout", &session.service("sessionManager")?, []),
            )
            .await
        };
        if let Err(error) = call.await {
            tracing::debug!(kind = %error.kind, "the vCenter login is left to expire");
        }
    }
}

fn origin(address: &str) -> Option<String> {
    let scheme = if address.contains("://") {
        ""
    } else {
        "https://"
    };
    let url = Url::parse(&format!("{scheme}{address}")).ok()?;
    let anonymous = url.username().is_empty() && url.password().is_none();
    let usable =
        url.scheme() == "https" && anonymous && matches!(url.path(), "/" | "/sdk" | "/sdk/");
    usable.then(|| url.origin().ascii_serialization())
}

fn response(method: &str, reply: &Reply) -> Result<Element> {
    let content = reply.xml().ok().and_then(|document| {
        let body = document
            .root_element()
            .children()
            .find(|node| node.has_tag_name("Body"))?;
        body.first_element_child().map(xml::read)
    });
    match content {
        Some(content) if content.name == "Fault" => Err(fault::of_call(method, &content)),
        _ if !reply.status.is_success() => {
            Err(reply.failure(Some(&format!("in reply to {method}"))))
        }
        Some(content) if content.name == format!("{method}Response") => Ok(content),
        _ => Err(reply.unexpected(&format!("a SOAP response to {method}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_password_goes_only_to_an_https_origin() {
        for address in [
            "vc.example.com",
            "vc.example.com:443",
            "https://vc.example.com/sdk",
        ] {
            assert_eq!(origin(address).as_deref(), Some("https://vc.example.com"));
        }
        for address in [
            "http://vc.example.com",
            "me:secret@vc.example.com",
            "vc.example.com/ui",
            "two words",
        ] {
            assert_eq!(origin(address), None, "{address}");
        }
    }
}
