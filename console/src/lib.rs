//! Refit's web console. It stores nothing: each page reads resources with its user's rights and asks the planner.

mod access;
mod badge;
mod buttons;
mod catalog;
mod change;
mod cookies;
mod finding;
mod frame;
mod item;
mod listing;
mod messages;
mod pages;
mod problem;
mod repeats;
mod table;
mod ui;
mod unattended;
mod visit;
mod words;

use std::{io, sync::Arc};

pub use access::Access;
use axum::{
    Router,
    extract::DefaultBodyLimit,
    http::header::CONTENT_TYPE,
    middleware,
    routing::{get, post},
};
use pages::{cluster, editor, fleet, group, items, nodes, plan, providers, record};
use tokio::net::TcpListener;

/// The largest item that a node can take, percent-encoded, with room to spare.
const BODY_LIMIT: usize = 8 << 20;

pub async fn serve(
    socket: TcpListener,
    access: Access,
    shutdown: impl Future<Output = ()>,
) -> io::Result<()> {
    let asset =
        |kind: &'static str, text: &'static str| get(async move || ([(CONTENT_TYPE, kind)], text));
    // A form posts to its own page, so that a refusal can show it again with its input.
    let routes = Router::new()
        .route("/", get(fleet::show).post(fleet::approve))
        .route(
            "/clusters/{namespace}/{name}",
            get(cluster::show).post(cluster::control),
        )
        .route(
            "/clusters/{namespace}/{name}/plan",
            get(plan::show).post(plan::confirm),
        )
        .route(
            "/clusters/{namespace}/{name}/groups/{part}",
            get(group::show).post(group::refresh),
        )
        .route("/clusters/{namespace}/{name}/items", get(items::list))
        .route(
            "/clusters/{namespace}/{name}/items/{part}",
            get(editor::show).post(editor::submit),
        )
        .route(
            "/clusters/{namespace}/{name}/new-item",
            get(editor::show).post(editor::submit),
        )
        .route("/clusters/{namespace}/{name}/nodes", get(nodes::list))
        .route(
            "/clusters/{namespace}/{name}/nodes/{part}",
            get(nodes::show).post(nodes::protect),
        )
        .route(
            "/clusters/{namespace}/{name}/record",
            get(record::show).post(record::back_up),
        )
        .route("/unattended", get(unattended::show))
        .route("/providers", get(providers::list))
        .route(
            "/providers/{namespace}/{name}",
            get(providers::show).post(providers::edit),
        )
        .route(
            "/sign-in",
            get(access::follow_link).post(access::take_token),
        )
        .route("/sign-out", post(access::sign_out))
        .route(
            "/console.css",
            asset("text/css", include_str!("../assets/console.css")),
        )
        .route(
            "/console.js",
            asset("text/javascript", include_str!("../assets/console.js")),
        )
        .route(
            "/draft.js",
            asset("text/javascript", include_str!("../assets/draft.js")),
        )
        .route(
            "/icon.svg",
            asset("image/svg+xml", include_str!("../assets/icon.svg")),
        )
        .route("/healthz", get("ok"))
        .fallback(async || problem::Problem::no_such_page());
    let access = Arc::new(access);
    let repeats = Arc::new(repeats::Repeats::default());
    let routes = routes.layer(middleware::from_fn_with_state(repeats, repeats::settle));
    let framed = routes.layer(middleware::from_fn_with_state(
        access.clone(),
        frame::around,
    ));
    let app = framed
        .layer(DefaultBodyLimit::max(BODY_LIMIT))
        .with_state(access);
    tokio::select! {
        ended = axum::serve(socket, app) => ended,
        () = shutdown => Ok(()),
    }
}
