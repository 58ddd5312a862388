//! The network namespace, its bridge, and the server from which guests fetch programs.

use std::{env, path::PathBuf, process::Command, sync::Mutex, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use axum::{
    Router,
    http::{StatusCode, Uri},
};

use crate::{cache, process::Process, qemu::plugin::Plugin};

pub const BRIDGE: &str = "guests";
pub const GATEWAY: &str = "192.0.2.1";
const INSIDE: &str = "REFIT_TEST_IN_NAMESPACE";

/// For a [`RealRig`](super::RealRig).
pub fn isolated(test: impl AsyncFnOnce() -> Result<()>) -> Result<()> {
    isolated_after(|| super::templates().map(drop), test)
}

/// Runs `test` in a new network namespace, by running the calling test again there.
pub fn isolated_after(
    install: fn() -> Result<()>,
    test: impl AsyncFnOnce() -> Result<()>,
) -> Result<()> {
    if env::var_os(INSIDE).is_some() {
        return tokio::runtime::Runtime::new()?.block_on(test());
    }
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _alone = ONE_AT_A_TIME.lock();
    // Nothing can be installed from inside.
    install()?;
    let mut again = Command::new("unshare");
    again
        .arg("--net")
        .args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
    again.arg(env::current_exe()?).args([
        "--nocapture",
        "--exact",
        thread::current().name().context("not a test")?,
    ]);
    again
        .env(INSIDE, "1")
        .env("PATH", format!("{}:/usr/sbin:/sbin", env::var("PATH")?));
    for name in ["http_proxy", "https_proxy", "all_proxy"] {
        again.env_remove(name).env_remove(name.to_uppercase());
    }
    let mut process = Process::spawn_with_own_streams(&mut again, "/dev/null".as_ref())?;
    loop {
        if let Some(status) = process.status()? {
            ensure!(status.success(), "the test failed in its namespace");
            return Ok(());
        }
        thread::sleep(Duration::from_millis(200));
    }
}

pub fn make_bridge() -> Result<()> {
    let ip = |arguments: &str| cache::run(Command::new("ip").args(arguments.split(' ')));
    ensure!(
        ip("-oneline address")?.is_empty(),
        "this is not a new network namespace"
    );
    ip("link set lo up")?;
    // Left alone, a bridge changes its MAC address as VMs come and go.
    ip(&format!(
        "link add {BRIDGE} address 02:00:00:00:00:01 up type bridge"
    ))?;
    ip(&format!("address add {GATEWAY}/24 dev {BRIDGE}")).map(drop)
}

pub fn url(path: &str) -> String {
    format!("http://{GATEWAY}/{path}")
}

pub async fn serve(folder: PathBuf) -> Result<()> {
    let listener = tokio::net::TcpListener::bind((GATEWAY, 80)).await?;
    let file = move |uri: Uri| {
        let path = folder.join(uri.path().trim_start_matches('/'));
        async move {
            tokio::fs::read(path)
                .await
                .map_err(|_| StatusCode::NOT_FOUND)
        }
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(file)).into_future());
    Ok(())
}

/// Makes the bridge, and starts a QEMU plugin whose guests are on it.
pub async fn start_plugin() -> Result<Plugin> {
    make_bridge()?;
    let subnet = format!("{GATEWAY}/24");
    Plugin::start(&["--bridge", BRIDGE, "--subnet", &subnet, "--unsafe-cache"]).await
}
