//! What every template is given: the language, the theme, and what became of the last change.

use std::fmt::{Debug, Display};

use askama::Template;
use axum::{
    extract::Request,
    http::{HeaderValue, StatusCode, header::ACCEPT_LANGUAGE},
    response::{Html, IntoResponse, Redirect, Response},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::{
    badge::Badge,
    buttons::Buttons,
    cookies, messages,
    problem::{Problem, Result},
    unattended::Unattended,
    visit::is_name,
    words,
};

/// Query parameters of any page that are remembered in cookies.
const PREFERENCES: [&str; 3] = ["lang", "theme", "namespaces"];
const PREFERENCE_LIMIT: usize = 2000;
const NAMESPACES_LIMIT: usize = 50;

fn remember(preference: &str, value: &str) -> Option<HeaderValue> {
    let name = format!("refit-{preference}");
    (value.len() < PREFERENCE_LIMIT).then(|| cookies::write(&name, value, "; Max-Age=31536000"))
}

#[derive(Clone, Default)]
pub struct Ui {
    pub language: &'static str,
    pub theme: &'static str,
    /// Where to look, for a user who may not list across namespaces.
    pub namespaces: String,
    pub path: String,
    query: Vec<(String, String)>,
    pub saved: bool,
    pub can_sign_out: bool,
    pub refusal: Option<Problem>,
    /// Absent until the user has shown credentials.
    pub unattended: Option<Unattended>,
    pub buttons: Buttons,
}

impl Ui {
    /// Also the cookies for the preferences that the request chooses.
    pub fn of(request: &Request, can_sign_out: bool) -> (Self, Vec<HeaderValue>) {
        let given = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes())
            .into_owned();
        let (chosen, mut query): (Vec<_>, Vec<_>) =
            given.partition(|(key, _)| PREFERENCES.contains(&key.as_str()));
        let [language, theme, namespaces] = PREFERENCES.map(|name| {
            let now = chosen
                .iter()
                .find(|(key, _)| key == name)
                .map(|(_, value)| value.clone());
            now.or_else(|| cookies::read(request.headers(), &format!("refit-{name}")))
        });
        let accepted = request
            .headers()
            .get(ACCEPT_LANGUAGE)
            .and_then(|value| value.to_str().ok());
        let is_russian = language
            .as_deref()
            .or(accepted)
            .is_some_and(|tag| tag.starts_with("ru"));
        let saved = query.iter().any(|(key, _)| key == "saved") && request.method().is_safe();
        query.retain(|(key, _)| key != "saved" && key != "code");
        let ui = Self {
            language: if is_russian { "ru" } else { "en" },
            theme: ["light", "dark"]
                .into_iter()
                .find(|name| theme.as_deref() == Some(name))
                .unwrap_or("auto"),
            namespaces: namespaces.unwrap_or_default(),
            path: request.uri().path().into(),
            query,
            saved,
            can_sign_out,
            ..Self::default()
        };
        let cookies = chosen.iter().filter_map(|(key, it)| remember(key, it));
        (ui, cookies.collect())
    }

    pub fn named_namespaces(&self) -> Vec<String> {
        let named = self.namespaces.split([',', ' ']).filter(|it| is_name(it));
        named.take(NAMESPACES_LIMIT).map(String::from).collect()
    }

    /// The cookie that adds this page's namespace to those. A tenant's fleet then has the cluster that a link led to.
    pub fn visited_namespace(&self) -> Option<HeaderValue> {
        let namespace = self.path.split('/').nth(2).filter(|it| is_name(it))?;
        let mut named = self.named_namespaces();
        if named.iter().any(|it| it == namespace) {
            return None;
        }
        named.push(namespace.into());
        remember("namespaces", &named.join(", "))
    }

    pub fn is_unattended(&self, namespace: &str, cluster: &str) -> bool {
        let mut known = self.unattended.iter();
        known.any(|unattended| unattended.has(namespace, cluster))
    }

    /// A text in the user's language, with the page's buttons in place of the commands that they stand for.
    pub fn with_buttons(&self, text: &str) -> String {
        let quotes = match self.language {
            "ru" => ['«', '»'],
            _ => ['“', '”'],
        };
        self.buttons.put_into(text, quotes)
    }

    /// What a controller has written into a status, as far as it can be put in the user's words.
    pub fn message(&self, english: &str) -> String {
        let translated = match self.language {
            "ru" => messages::russian(english),
            _ => None,
        };
        self.with_buttons(&translated.unwrap_or_else(|| self.t(english)))
    }

    /// The text in the user's language. What the dictionary lacks, such as a cluster's message, stays as it is.
    pub fn t(&self, english: impl Display) -> String {
        let english = english.to_string();
        words::russian(&english)
            .filter(|_| self.language == "ru")
            .map_or(english, String::from)
    }

    /// The same, with `value` in place of `{}`.
    pub fn with(&self, english: &str, value: impl Display) -> String {
        self.t(english).replacen("{}", &value.to_string(), 1)
    }

    pub fn badge(&self, state: impl Debug) -> Badge {
        Badge::new(self, format!("{state:?}").trim_matches('"'))
    }

    pub fn or_dash(&self, value: &Option<impl Display>) -> String {
        value.as_ref().map_or("–".into(), ToString::to_string)
    }

    pub fn time(&self, time: &Time) -> String {
        time.0.strftime("%Y-%m-%d %H:%M UTC").to_string()
    }

    /// A link to this page with one parameter changed.
    pub fn link(&self, key: &str, value: impl Display) -> String {
        let mut link = form_urlencoded::Serializer::new(String::new());
        link.extend_pairs(self.query.iter().filter(|(other, _)| other != key))
            .append_pair(key, &value.to_string());
        format!("?{}", link.finish())
    }

    pub fn show(&self, page: &impl Template) -> Result<Response> {
        let page = page
            .render()
            .map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
        Ok((
            self.refusal
                .as_ref()
                .map_or(StatusCode::OK, |refusal| refusal.status),
            Html(page),
        )
            .into_response())
    }

    /// After a change that was made, the way to `next`. After one that was not, the page is to be shown again.
    pub fn conclude(&mut self, outcome: Result<()>, next: &str) -> Option<Response> {
        self.refusal = outcome.err();
        self.refusal
            .is_none()
            .then(|| Redirect::to(&format!("{next}?saved")).into_response())
    }
}
