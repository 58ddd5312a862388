//! What surrounds every request: the cross-site check, the time limit, preferences, error pages and security headers.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header::SET_COOKIE},
    middleware::Next,
    response::{IntoResponse, Response},
};

use crate::{Access, access, problem::Problem, ui::Ui, words::say};

/// The script sends it when it asks for the live parts of a page again.
pub const REFRESH_HEADER: &str = "refit-refresh";
const TIME_LIMIT: Duration = Duration::from_secs(90);
const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    // With no-referrer, browsers would send no Origin either.
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub async fn around(
    State(access): State<Arc<Access>>,
    mut request: Request,
    next: Next,
) -> Response {
    let (ui, chosen) = Ui::of(&request, access.can_sign_out(request.headers()));
    request.extensions_mut().insert(ui.clone());
    let way_back = access::way_back(&request);
    let opens_page = opens_page(&request);
    let mut response = if request.method().is_safe() || is_from_own_page(request.headers()) {
        in_time(next.run(request)).await
    } else {
        Problem::new(
            StatusCode::FORBIDDEN,
            say("The request did not come from a page of this console."),
        )
        .into_response()
    };
    if let Some(problem) = response.extensions_mut().remove::<Problem>() {
        response = problem.page(&ui, access.takes_tokens());
    }
    let remembered = match response.status() {
        StatusCode::UNAUTHORIZED => way_back,
        StatusCode::OK => ui.visited_namespace(),
        _ => None,
    };
    let headers = response.headers_mut();
    if opens_page {
        for cookie in chosen.into_iter().chain(remembered) {
            headers.append(SET_COOKIE, cookie);
        }
    }
    for (name, value) in HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Only such a request is remembered. A refresh or a form repeats the address of its page, and would undo what the
/// user has chosen since.
fn opens_page(request: &Request) -> bool {
    request.method().is_safe() && !request.headers().contains_key(REFRESH_HEADER)
}

pub async fn in_time(answer: impl Future<Output = Response>) -> Response {
    let outcome = tokio::time::timeout(TIME_LIMIT, answer).await;
    outcome.unwrap_or_else(|_| {
        let text = say("The cluster did not answer in time.");
        Problem::new(StatusCode::GATEWAY_TIMEOUT, text).into_response()
    })
}

/// No page can set these headers. A bearer token is no excuse: a proxy adds one to any request that has its cookie.
fn is_from_own_page(headers: &HeaderMap) -> bool {
    let header = |name| headers.get(name)?.to_str().ok();
    match (
        header("sec-fetch-site"),
        header("origin").and_then(|origin| origin.split_once("://")),
    ) {
        (Some(site), _) => site == "same-origin",
        (None, Some((_, host))) => Some(host) == header("host"),
        (None, None) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_consoles_own_origin_may_post() {
        for (given, allowed) in [
            (&[("sec-fetch-site", "same-origin")][..], true),
            (&[("origin", "https://refit.test")], true),
            (
                &[
                    ("sec-fetch-site", "same-site"),
                    ("origin", "https://refit.test"),
                ],
                false,
            ),
            (&[("origin", "https://refit.test:8443")], false),
            (&[("origin", "null")], false),
            (&[("authorization", "Bearer abc")], false),
        ] {
            let all = given.iter().chain(&[("host", "refit.test")]);
            let headers = all
                .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
                .collect();
            assert_eq!(is_from_own_page(&headers), allowed, "{given:?}");
        }
    }
}
