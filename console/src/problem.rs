//! Why a page cannot be shown, or a change was not made.

use askama::Template;
use axum::{
    Extension,
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use refit_controllers::Error;
use refit_crds::{
    finding::Finding,
    parse::Malformed,
    wording::{Text, Wording},
};

use crate::{ui::Ui, words::say};

pub type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub struct Problem {
    pub status: StatusCode,
    pub text: String,
    /// Of a text that comes from a finding.
    pub wording: Option<Box<Wording>>,
    /// A change to make in Git instead.
    pub yaml: Option<String>,
}

#[derive(Template)]
#[template(path = "problem.html")]
struct Page<'a> {
    ui: &'a Ui,
    problem: &'a Problem,
    takes_tokens: bool,
}

impl Problem {
    pub fn new(status: StatusCode, text: impl Into<String>) -> Self {
        Self {
            status,
            text: text.into(),
            wording: None,
            yaml: None,
        }
    }

    pub fn invalid(text: impl ToString) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, text.to_string())
    }

    pub fn missing(text: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, text)
    }

    pub fn no_such_page() -> Self {
        Self::missing(say("There is no such page."))
    }

    pub fn stale() -> Self {
        let text = say(
            "This changed after the page was loaded, so nothing was saved. Your input is kept: look again, then repeat.",
        );
        Self::new(StatusCode::CONFLICT, text)
    }

    pub fn text_for(&self, ui: &Ui) -> String {
        match self.wording.as_deref() {
            None => ui.t(&self.text),
            wording => ui.worded(&Text::stored(&self.text, wording)),
        }
    }

    pub fn is_forbidden(&self) -> bool {
        self.status == StatusCode::FORBIDDEN
    }

    pub fn title(&self) -> &'static str {
        match self.status.as_u16() {
            _ if self.yaml.is_some() => say("Make this change in Git"),
            401 => say("Sign in"),
            403 => say("Not allowed"),
            404 => say("Not found"),
            409 => say("Out of date"),
            400..500 => say("Not accepted"),
            _ => say("Not available"),
        }
    }

    pub fn page(&self, ui: &Ui, takes_tokens: bool) -> Response {
        let page = Page {
            ui,
            problem: self,
            takes_tokens,
        }
        .render()
        .unwrap_or_default();
        (self.status, Html(page)).into_response()
    }
}

/// The frame knows the user's language, and makes the page.
impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Extension(self)).into_response()
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match &error {
            Error::Kube(kube::Error::Api(status)) if status.code == 401 => Self::new(
                StatusCode::UNAUTHORIZED,
                say("Kubernetes does not accept these credentials."),
            ),
            Error::Kube(kube::Error::Api(status)) if (400..500).contains(&status.code) => {
                Self::new(
                    StatusCode::from_u16(status.code).unwrap_or(StatusCode::BAD_REQUEST),
                    &status.message,
                )
            }
            _ => Self::new(StatusCode::BAD_GATEWAY, error.to_string()),
        }
    }
}

impl From<kube::Error> for Problem {
    fn from(error: kube::Error) -> Self {
        Error::from(error).into()
    }
}

impl From<Malformed> for Problem {
    fn from(error: Malformed) -> Self {
        Self::invalid(error)
    }
}

impl From<Finding> for Problem {
    fn from(finding: Finding) -> Self {
        let (text, wording) =
            Text::join([finding.message_text(), finding.remedy_text()], ". ").into_parts();
        Self {
            wording: Some(wording.into()),
            ..Self::invalid(text)
        }
    }
}
