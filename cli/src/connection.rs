//! kubectl's flags for reaching the management cluster.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use clap::Args;
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use refit_controllers::runtime::objects::Objects;

#[derive(Args)]
pub struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, global = true, value_name = "PATH")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long, global = true, value_name = "NAME", value_parser = crate::select::name)]
    pub namespace: Option<String>,
}

impl Connection {
    /// A client, with the namespace that the flags select.
    pub async fn open(&self) -> Result<Objects> {
        let config = self.config().await?;
        let namespace = self
            .namespace
            .clone()
            .unwrap_or_else(|| config.default_namespace.clone());
        Ok(Objects {
            client: Client::try_from(config)?,
            namespace,
        })
    }

    pub async fn config(&self) -> Result<Config> {
        let mut config = self.load().await.context("cannot load the kubeconfig")?;
        config.connect_timeout = Some(Duration::from_secs(10));
        // Longer than the server keeps a watch open, so it ends only connections that have died.
        config.read_timeout = Some(Duration::from_secs(330));
        Ok(config)
    }

    async fn load(&self) -> Result<Config> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        Ok(match (&self.kubeconfig, &self.context) {
            (Some(path), _) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
            }
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await?,
        })
    }
}
