//! Rules about stopped VMs, and about the optional abilities to make templates.

use std::{io, path::Path, time::Duration};

use futures::{StreamExt, stream};
use tokio::fs::File;
use tokio_util::io::ReaderStream;

use crate::{
    Ability, Content, Driver, NewImage, Role, Scope, Template, VmRequest, VmState,
    conformance::{
        HookError,
        trial::{Check, Halt, Started, Trial, require},
    },
};

const VERSION: &str = "v1.35.1";
/// For what has been sent to reach the platform before the connection breaks.
const ARRIVAL: Duration = Duration::from_secs(1);

async fn needs(trial: &Trial, ability: Ability) -> Check {
    match trial.driver.abilities().await?.contains(&ability) {
        true => Ok(()),
        false => Err(Halt::NotRun(ability.lacked().message)),
    }
}

async fn stopped(trial: &Trial, request: VmRequest) -> Check<Started> {
    // Asked first, so that no VM is made in vain.
    if let Err(absent @ HookError::Absent(_)) =
        trial.options.hooks.stop_vm(&trial.name("nobody")).await
    {
        return Err(absent.into());
    }
    let started = trial.start(request).await?;
    let owner = &started.request.owner;
    trial.options.hooks.stop_vm(&owner.name).await?;
    let is_stopped = || async {
        Ok(trial
            .driver
            .find(owner)
            .await?
            .filter(|vm| vm.state == VmState::Stopped))
    };
    trial
        .wait("find to show the VM as Stopped", is_stopped)
        .await?;
    Ok(started)
}

pub async fn stopped_create(trial: &Trial) -> Check {
    let started = stopped(trial, trial.request(trial.owner("stopped"))).await?;
    trial.create(&trial.driver, &started.request).await?;
    trial.has_only(&started, "after it was started again").await
}

async fn file(trial: &Trial) -> Check<&Path> {
    needs(trial, Ability::Import).await?;
    trial
        .options
        .image
        .as_deref()
        .ok_or_else(|| Halt::NotRun("it needs an image file".into()))
}

async fn content(path: &Path, ending: Option<io::Error>) -> Check<Content> {
    let unreadable = |error| Halt::NotRun(format!("cannot read {}: {error}", path.display()));
    let file = File::open(path).await.map_err(unreadable)?;
    let size = file.metadata().await.map_err(unreadable)?.len();
    // As with a wrong checksum, the last byte is held back.
    let length = size.saturating_sub(ending.is_some().into());
    let chunks = ReaderStream::new(tokio::io::AsyncReadExt::take(file, length));
    let ending = stream::iter(ending).then(|error| async {
        tokio::time::sleep(ARRIVAL).await;
        Err(error)
    });
    Ok(Content::new(Some(size), chunks.chain(ending)))
}

async fn named(trial: &Trial, image: &NewImage) -> Check<Vec<Template>> {
    let mut listed = trial.templates().await?;
    listed.retain(|template| template.name == image.name);
    Ok(listed)
}

async fn is_listed_once(trial: &Trial, image: &NewImage, when: &str) -> Check {
    let (listed, name) = (named(trial, image).await?, &image.name);
    let [template] = &listed[..] else {
        return Err(Halt::Failed(format!(
            "{name} is listed {} times {when}",
            listed.len()
        )));
    };
    require!(
        template.marker.as_ref() == Some(&image.owner.marker),
        "{name} is listed without its marker"
    );
    require!(
        template.kube_version.as_deref() == Some(VERSION),
        "{name} is listed with the version {:?}",
        template.kube_version
    );
    Ok(())
}

pub async fn import(trial: &Trial) -> Check {
    let path = file(trial).await?;
    let image = trial.image("import", VERSION);
    for when in ["after its import", "after a repeated import"] {
        trial
            .driver
            .import(&image, content(path, None).await?)
            .await?;
        is_listed_once(trial, &image, when).await?;
    }
    trial.delete_image(&image.owner, Scope::Unfinished).await?;
    trial
        .delete_image(&trial.owner("stranger"), Scope::All)
        .await?;
    is_listed_once(
        trial,
        &image,
        "after what is unfinished, and another's image, was deleted",
    )
    .await?;
    trial.delete_image(&image.owner, Scope::All).await?;
    require!(
        named(trial, &image).await?.is_empty(),
        "{} is listed after delete-image answered Gone",
        image.name
    );
    Ok(())
}

pub async fn broken_import(trial: &Trial) -> Check {
    let path = file(trial).await?;
    let image = trial.image("broken", VERSION);
    let broken = content(path, Some(io::Error::other("its checksum is wrong"))).await?;
    let outcome = trial.driver.import(&image, broken).await;
    tokio::time::sleep(trial.options.restart_pause).await;
    require!(outcome.is_err(), "import accepted content that failed");
    require!(
        named(trial, &image).await?.is_empty(),
        "{} is listed, though its content failed",
        image.name
    );
    Ok(())
}

pub async fn build(trial: &Trial) -> Check {
    needs(trial, Ability::Build).await?;
    let image = trial.image("build", VERSION);
    stopped(
        trial,
        VmRequest {
            role: Some(Role::Build),
            ..trial.request(image.owner.clone())
        },
    )
    .await?;
    let is_made = || async {
        trial.driver.capture(&image).await?;
        Ok(trial
            .driver
            .templates()
            .await?
            .into_iter()
            .find(|it| it.name == image.name))
    };
    trial.wait("the template to be listed", is_made).await?;
    trial.delete(&image.owner).await?;
    is_listed_once(trial, &image, "after its VM was deleted").await
}
