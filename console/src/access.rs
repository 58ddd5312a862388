//! Who is asking, and the client that has their rights.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::{
    Form,
    extract::{Query, Request, State},
    http::{
        HeaderMap, HeaderValue, StatusCode,
        header::{AUTHORIZATION, SET_COOKIE},
    },
    response::{AppendHeaders, IntoResponse, Redirect, Response},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use kube::{Client, Config, config::AuthInfo};
use serde::Deserialize;

use crate::{
    cookies,
    problem::{Problem, Result},
    words::say,
};

/// The prefix makes browsers keep it from other hosts of the domain, and off plain HTTP.
const TOKEN_COOKIE: &str = "__Host-refit-token";
const PROXY_HEADER: &str = "x-forwarded-access-token";
/// All that can say who is asking.
pub const CREDENTIAL_HEADERS: [&str; 3] = ["authorization", PROXY_HEADER, "cookie"];
/// The page that a user was after when they were asked to sign in.
const NEXT_COOKIE: &str = "refit-next";
/// Browsers drop a cookie of more than 4096 bytes.
const TOKEN_LIMIT: usize = 4000;

pub struct Access(Mode);

enum Mode {
    Link(Link),
    Token(Box<Config>),
}

struct Link {
    client: Client,
    address: SocketAddr,
    code: Mutex<String>,
    session: String,
    announce: Box<dyn Fn(&str) + Send + Sync>,
}

fn random() -> String {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system gives random bytes");
    URL_SAFE_NO_PAD.encode(bytes)
}

fn same(given: &str, secret: &str) -> bool {
    verify_slices_are_equal(given.as_bytes(), secret.as_bytes()).is_ok()
}

impl Link {
    /// Cookies know no ports, and two consoles may run.
    fn cookie(&self) -> String {
        format!("refit-session-{}", self.address.port())
    }

    fn renew(&self, code: &mut String) {
        *code = random();
        (self.announce)(&format!("http://{}/sign-in?code={code}", self.address));
    }
}

impl Access {
    /// The rights of `config`, for browsers that have opened a link. `announce` gets the first link now, and another
    /// each time that one is used.
    pub fn by_link(
        config: Config,
        address: SocketAddr,
        announce: impl Fn(&str) + Send + Sync + 'static,
    ) -> kube::Result<Self> {
        let (client, announce) = (Client::try_from(config)?, Box::new(announce));
        let link = Link {
            client,
            address,
            code: Mutex::default(),
            session: random(),
            announce,
        };
        link.renew(&mut link.code.lock().expect("no holder panics"));
        Ok(Self(Mode::Link(link)))
    }

    /// The rights of each request's token. `config` only says where the API server is.
    pub fn by_token(mut config: Config) -> Self {
        config.auth_info = AuthInfo::default();
        Self(Mode::Token(config.into()))
    }

    pub(crate) fn takes_tokens(&self) -> bool {
        matches!(self.0, Mode::Token(_))
    }

    pub(crate) fn can_sign_out(&self, headers: &HeaderMap) -> bool {
        self.takes_tokens() && cookies::read(headers, TOKEN_COOKIE).is_some()
    }

    pub(crate) fn client(&self, headers: &HeaderMap) -> Result<Client> {
        let anonymous = || Problem::new(StatusCode::UNAUTHORIZED, "");
        match &self.0 {
            Mode::Link(link) => {
                let session = cookies::read(headers, &link.cookie())
                    .filter(|given| same(given, &link.session));
                session.map(|_| link.client.clone()).ok_or_else(anonymous)
            }
            Mode::Token(config) => {
                let header = |name| headers.get(name)?.to_str().ok();
                let bearer = header(AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
                let bearer = bearer
                    .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
                    .map(|(_, token)| token);
                let token = bearer.or(header(PROXY_HEADER)).map(String::from);
                let token = token.or_else(|| cookies::read(headers, TOKEN_COOKIE));
                with_token(config, token.ok_or_else(anonymous)?.trim())
            }
        }
    }
}

fn with_token(config: &Config, token: &str) -> Result<Client> {
    // The API server would take an empty one for the anonymous user.
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Problem::new(
            StatusCode::UNAUTHORIZED,
            say("That is not a token."),
        ));
    }
    let mut config = config.clone();
    config.auth_info.token = Some(token.into());
    Ok(Client::try_from(config)?)
}

/// Only these, so that a cookie which someone else has set leads to no other site.
fn is_page(address: &str) -> bool {
    let mut sections = ["/?", "/clusters/", "/providers"].iter();
    sections.any(|start| address.starts_with(start))
        && address.bytes().all(|byte| byte.is_ascii_graphic())
}

/// The cookie that leads back to this page after signing in.
pub fn way_back(request: &Request) -> Option<HeaderValue> {
    let address = request.uri().path_and_query()?.as_str();
    is_page(address).then(|| cookies::write(NEXT_COOKIE, address, "; Max-Age=600"))
}

fn signed_in(session: HeaderValue, headers: &HeaderMap) -> Response {
    let next = cookies::read(headers, NEXT_COOKIE).filter(|address| is_page(address));
    let forget = cookies::write(NEXT_COOKIE, "", "; Max-Age=0");
    let cookies = AppendHeaders([(SET_COOKIE, session), (SET_COOKIE, forget)]);
    (cookies, Redirect::to(next.as_deref().unwrap_or("/"))).into_response()
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Credentials {
    code: String,
    token: String,
}

pub async fn follow_link(
    State(access): State<Arc<Access>>,
    Query(given): Query<Credentials>,
    headers: HeaderMap,
) -> Result<Response> {
    let Mode::Link(link) = &access.0 else {
        return Err(Problem::new(StatusCode::UNAUTHORIZED, ""));
    };
    let mut code = link.code.lock().expect("no holder panics");
    if !same(&given.code, &code) {
        return Err(Problem::new(
            StatusCode::UNAUTHORIZED,
            say("That link has been used, or is not this console's."),
        ));
    }
    link.renew(&mut code);
    let session = cookies::write(&link.cookie(), &link.session, "");
    Ok(signed_in(session, &headers))
}

pub async fn take_token(
    State(access): State<Arc<Access>>,
    headers: HeaderMap,
    Form(given): Form<Credentials>,
) -> Result<Response> {
    let Mode::Token(config) = &access.0 else {
        return Err(Problem::no_such_page());
    };
    let token = given.token.trim();
    let cookie = cookies::write(TOKEN_COOKIE, token, "; Secure");
    if cookie.len() > TOKEN_LIMIT {
        return Err(Problem::new(
            StatusCode::UNAUTHORIZED,
            say("That token is too long for a cookie. Use a proxy."),
        ));
    }
    crate::visit::user_name(&with_token(config, token)?).await?;
    Ok(signed_in(cookie, &headers))
}

pub async fn sign_out() -> Response {
    (
        [(
            SET_COOKIE,
            cookies::write(TOKEN_COOKIE, "", "; Secure; Max-Age=0"),
        )],
        Redirect::to("/"),
    )
        .into_response()
}
