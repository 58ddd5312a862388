//! A double click sends a form twice. The second is out of date because of the first, and is answered as that was.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use aws_lc_rs::digest::{Context, SHA256};
use axum::{
    body::to_bytes,
    extract::{Request, State},
    http::{HeaderMap, StatusCode, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};

use crate::{BODY_LIMIT, access::CREDENTIAL_HEADERS, frame, problem::Problem, words::say};

const MEMORY: Duration = Duration::from_secs(10);

/// When a form was last saved, and the headers that led on from it.
type Slot = Arc<tokio::sync::Mutex<Option<(Instant, HeaderMap)>>>;

/// By a digest of the user's credentials, the address and the form.
#[derive(Default)]
pub struct Repeats(Mutex<HashMap<Vec<u8>, Slot>>);

fn is_recent((at, _): &&(Instant, HeaderMap)) -> bool {
    at.elapsed() < MEMORY
}

impl Repeats {
    fn slot(&self, request: &Parts, body: &[u8]) -> Slot {
        let mut digest = Context::new(&SHA256);
        for name in CREDENTIAL_HEADERS {
            let values = request.headers.get_all(name).iter();
            values.for_each(|value| digest.update(value.as_bytes()));
            digest.update(b"\n");
        }
        digest.update(format!("{}\n", request.uri).as_bytes());
        digest.update(body);

        let mut slots = self.0.lock().expect("no holder panics");
        slots.retain(|_, slot| match Arc::get_mut(slot) {
            Some(idle) => idle.get_mut().iter().any(|saved| is_recent(&saved)),
            None => true,
        });
        let key = digest.finish().as_ref().to_vec();
        slots.entry(key).or_default().clone()
    }
}

pub async fn settle(State(repeats): State<Arc<Repeats>>, request: Request, next: Next) -> Response {
    if request.method().is_safe() {
        return next.run(request).await;
    }
    let (parts, body) = request.into_parts();
    let Ok(body) = to_bytes(body, BODY_LIMIT).await else {
        let text = say("The form is too large, or did not arrive whole.");
        return Problem::new(StatusCode::PAYLOAD_TOO_LARGE, text).into_response();
    };
    let slot = repeats.slot(&parts, &body);
    let in_turn = async move {
        let mut saved = slot.lock().await;
        let response = next.run(Request::from_parts(parts, body.into())).await;
        if response.status() == StatusCode::SEE_OTHER {
            *saved = Some((Instant::now(), response.headers().clone()));
            return response;
        }
        match saved.as_ref().filter(is_recent) {
            Some((_, headers)) => (StatusCode::SEE_OTHER, headers.clone()).into_response(),
            None => response,
        }
    };
    // The browser drops the first request when it sends the second. That must not cut its write short.
    let outcome = tokio::spawn(frame::in_time(in_turn)).await;
    outcome.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}
