//! `refit console` on a rig.

use std::path::Path;

use anyhow::{Context, Result};
use reqwest::{
    Client,
    header::{COOKIE, HeaderMap, SET_COOKIE},
    redirect::Policy,
};

use super::{Management, api_server::START_LIMIT, site::flag};
use crate::process::{Process, free_port};

pub struct Console {
    /// With no slash at its end.
    pub url: String,
    pub process: Process,
}

impl Management {
    pub async fn console(&self, kubeconfig: &Path, args: &[&str]) -> Result<Console> {
        let (port, mut refit) = (free_port()?, self.refit_command());
        refit
            .args([
                "console",
                &flag("kubeconfig", kubeconfig),
                &format!("--listen=127.0.0.1:{port}"),
            ])
            .args(args);
        let process = Process::spawn(&mut refit, &self.site.log(&format!("refit-console-{port}")))?;
        let mut console = Console {
            url: format!("http://127.0.0.1:{port}"),
            process,
        };
        let has_spoken = async || {
            console
                .process
                .ensure_running()
                .map(|()| console.process.log().contains(&console.url))
        };
        self.wait_until("the console", START_LIMIT, has_spoken)
            .await?;
        Ok(console)
    }
}

impl Console {
    /// The one-time link that is good now.
    pub fn link(&self) -> Result<String> {
        let log = self.process.log();
        Ok(log
            .lines()
            .rev()
            .find_map(|line| line.strip_prefix("Open once: "))
            .context("it printed no link")?
            .into())
    }

    /// An HTTP client that follows no redirect.
    pub fn client(headers: HeaderMap) -> Result<Client> {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        Ok(Client::builder()
            .no_proxy()
            .redirect(Policy::none())
            .default_headers(headers)
            .build()?)
    }

    /// One that has opened the link.
    pub async fn signed_in(&self) -> Result<Client> {
        let reply = Self::client(HeaderMap::new())?
            .get(self.link()?)
            .send()
            .await?;
        let cookie = reply
            .headers()
            .get(SET_COOKIE)
            .context("the link set no cookie")?
            .to_str()?;
        Self::client(HeaderMap::from_iter([(
            COOKIE,
            cookie.split(';').next().unwrap_or_default().parse()?,
        )]))
    }
}
