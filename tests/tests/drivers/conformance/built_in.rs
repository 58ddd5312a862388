//! Every built-in driver passes the suite, with its platform's administrator as the hooks.

use std::{fs, sync::Arc, time::Duration};

use anyhow::Result;
use async_trait::async_trait;
use refit_mocks::platform::{Platform, PlatformVm};
use refit_providers::conformance::{Hook, HookError, Hooks, NoHooks, Options, SeenVm, Subject};
use refit_tests::{images::sample_for, qemu::plugin::Plugin};

use super::{MAKING, assert_passes, options};
use crate::plugin::TEMPLATE;

struct Administrator<P> {
    platform: Arc<P>,
    /// The platform again, if it is that plugin.
    qemu: Option<Arc<Plugin>>,
}

fn hook<T>(outcome: Result<T>) -> Hook<T> {
    outcome.map_err(|error| HookError::Failed(format!("{error:#}")))
}

#[async_trait]
impl<P: Platform> Hooks for Administrator<P> {
    async fn vms(&self) -> Hook<Vec<SeenVm>> {
        let seen = |PlatformVm {
                        name,
                        running,
                        provider_id,
                        hostname,
                        user_data,
                        ..
                    }| SeenVm {
            name,
            running,
            provider_id,
            hostname,
            user_data,
        };
        Ok(hook(self.platform.vms().await)?
            .into_iter()
            .map(seen)
            .collect())
    }

    async fn delete_vm(&self, name: &str) -> Hook<()> {
        hook(self.platform.delete_vm(name).await)
    }

    async fn stop_vm(&self, name: &str) -> Hook<()> {
        hook(self.platform.stop_vm(name).await)
    }

    async fn add_template(&self, name: &str, kube_version: Option<&str>) -> Hook<()> {
        hook(self.platform.add_template(name, kube_version).await)
    }

    async fn remove_template(&self, name: &str) -> Hook<()> {
        hook(self.platform.remove_template(name).await)
    }

    /// Its platform is its folder.
    async fn set_outage(&self, down: bool) -> Hook<()> {
        let Some(plugin) = &self.qemu else {
            return NoHooks.set_outage(down).await;
        };
        let (there, away) = (plugin.path("vms"), plugin.path("away"));
        hook(
            if down {
                fs::rename(there, away)
            } else {
                fs::rename(away, there)
            }
            .map_err(Into::into),
        )
    }

    async fn restart_plugin(&self) -> Hook<()> {
        let Some(plugin) = &self.qemu else {
            return NoHooks.restart_plugin().await;
        };
        hook(plugin.restart().await)
    }
}

/// `not_run` names the rules that the platform gives no way to check.
async fn conforms(platform: impl Platform + 'static, not_run: &[&str]) -> Result<()> {
    conforms_under(
        Administrator {
            platform: Arc::new(platform),
            qemu: None,
        },
        not_run,
    )
    .await
}

async fn conforms_under(
    administrator: Administrator<impl Platform + 'static>,
    not_run: &[&str],
) -> Result<()> {
    let platform = administrator.platform.clone();
    platform.add_template(TEMPLATE, Some("v1.33.4")).await?;
    let mut access = platform.access();
    let image = tempfile::NamedTempFile::new()?;
    fs::write(&image, sample_for(&access.type_))?;
    access.machine.insert("template".into(), TEMPLATE.into());
    let machine = serde_json::from_value(access.machine.into())?;
    let subject = Subject::provider(
        &access.type_,
        access.config,
        access.credentials.into_iter().collect(),
    )?;
    // Nova shares two cores with the other tests' cloud.
    let patience = Duration::from_secs(300);
    assert_passes(
        subject,
        Options {
            machine,
            patience,
            image: Some(image.path().into()),
            ..options(Arc::new(administrator))
        },
        not_run,
    )
    .await;
    assert_eq!(platform.vms().await?.len(), 0);
    Ok(())
}

#[tokio::test]
async fn m1_to_m4_on_vsphere() -> Result<()> {
    conforms(refit_tests::vcsim::Vcsim::start().await?, &[]).await
}

#[tokio::test]
async fn m1_to_m4_on_openstack() -> Result<()> {
    let cloud = Arc::new(refit_tests::openstack::OpenStack::start().await?);
    let administrator = Administrator {
        platform: cloud.clone(),
        qemu: None,
    };
    tokio::select! {
        outcome = conforms_under(administrator, &[]) => outcome,
        failure = cloud.finish_snapshots() => failure,
    }
}

#[tokio::test]
async fn m1_to_m4_on_ovirt() -> Result<()> {
    conforms(refit_mocks::ovirt::FakeOvirt::start().await?, &MAKING).await
}

#[tokio::test]
async fn m1_to_m4_on_yandex() -> Result<()> {
    // A folder holds no two images of one name.
    conforms(
        refit_mocks::yandex::FakeYandex::start().await?,
        &[&MAKING[..], &["ambiguous-template"]].concat(),
    )
    .await
}

#[tokio::test]
async fn m1_to_m4_on_cloud_director() -> Result<()> {
    conforms(
        refit_mocks::cloud_director::FakeCloudDirector::start().await?,
        &MAKING,
    )
    .await
}

/// `make test-nodes` runs this one, since it needs QEMU.
#[tokio::test]
async fn m1_to_m4_on_qemu() -> Result<()> {
    let plugin = Arc::new(Plugin::start(&[]).await?);
    // A folder holds no two files of one name.
    conforms_under(
        Administrator {
            platform: plugin.clone(),
            qemu: Some(plugin),
        },
        &["ambiguous-template"],
    )
    .await
}
