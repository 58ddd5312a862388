//! `refit console`.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use refit_console::Access;
use tokio::net::TcpListener;

use crate::{
    Global, Outcome,
    manager::{LogFormat, start_service},
    output,
};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Auth {
    /// Act with the kubeconfig's rights, for whoever opens the one-time link
    Link,
    /// Act with each user's own bearer token, and never with the kubeconfig's
    Token,
}

#[derive(Args)]
pub struct ConsoleArgs {
    /// Where to listen. Port 0 takes a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8783")]
    listen: SocketAddr,
    /// Whose rights the console uses
    #[arg(long, value_name = "HOW", default_value = "link")]
    auth: Auth,
    /// How to write logs
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

pub async fn run(
    global: &Global,
    ConsoleArgs {
        listen,
        auth,
        log_format,
    }: ConsoleArgs,
) -> Result<Outcome> {
    ensure!(
        auth == Auth::Token || listen.ip().is_loopback(),
        "with the kubeconfig's rights the console listens only on loopback; for {listen}, add --auth token"
    );
    let shutdown = start_service(log_format)?;
    let mut config = global.connection.config().await?;
    config.default_namespace = global
        .connection
        .namespace
        .clone()
        .unwrap_or(config.default_namespace);
    let socket = TcpListener::bind(listen)
        .await
        .with_context(|| format!("cannot listen on {listen}"))?;
    let address = socket.local_addr()?;
    let access = match auth {
        Auth::Link => Access::by_link(config, address, |link| {
            drop(output::line(format!("Open once: {link}")))
        })?,
        Auth::Token => {
            output::line(format!("Listening on http://{address}"))?;
            Access::by_token(config)
        }
    };
    refit_console::serve(socket, access, shutdown).await?;
    Ok(Outcome::Fine)
}
