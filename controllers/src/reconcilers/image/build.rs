//! Boots the base, waits for the VM to report and power off, and makes the template of it.

use kube::ResourceExt;
use refit_crds::{
    image::{Build, ImagePhase, NodeImage},
    provider::InfrastructureProvider,
};
use refit_planner::{
    proof::sha256,
    supply::build::{self, Next},
};
use refit_providers::{Driver, Role, Vm, VmState};

use super::work::{Step, Work};
use crate::{
    Error, Result,
    reconcilers::{clones, errand},
    runtime::{reports::agent_path, wakeups::Change},
};

pub async fn run(
    work: &mut Work<'_>,
    provider: &InfrastructureProvider,
    driver: &dyn Driver,
    build: &Build,
) -> Result<Step> {
    let (pass, memory, topic) = (work.pass, work.memory, work.topic());
    let owner = work.wanted.owner.clone();
    pass.follow::<NodeImage>(
        &pass.objects.namespace,
        &work.image.name_any(),
        Change::Reported,
    );
    if let Some(report) = memory.inbox.expect(&topic, &work.attempt().token_digests) {
        if let Err(cause) = build::verdict(&report) {
            return Ok(work.fail(cause));
        }
        if !work.attempt().prepared {
            (work.attempt().booted, work.attempt().prepared) = (true, true);
            work.announce(
                ImagePhase::Building,
                format!("VM {} is prepared", owner.name),
            )
            .await?;
        }
    }
    if work.attempt().prepared {
        memory.inbox.acknowledge(&topic);
    }
    let mut vm = driver.find(&owner).await?;
    let doing = match build::next(work.attempt(), vm.as_ref()) {
        Next::Fail(cause) => return Ok(work.fail(cause)),
        Next::Discard => {
            work.begin(provider).await?;
            driver.delete(&owner).await?;
            vm = None;
            "is left from an earlier try, and is being deleted"
        }
        Next::Create => {
            vm = Some(create(work, provider, driver, build, vm.is_some()).await?);
            "is starting"
        }
        Next::Wait(doing) => {
            clones::free(pass, &memory.clones, provider, &owner);
            doing
        }
        Next::Capture => {
            driver.capture(&work.wanted).await?;
            "becomes the template"
        }
    };
    work.attempt().booted |= vm.is_some_and(|vm| vm.state == VmState::Running);
    Ok(work.enter(
        ImagePhase::Building,
        format!("VM {} {doing}", owner.name),
        work.poll_interval(),
    ))
}

/// First records all that a later run of the manager needs to hear from the VM and to delete it.
async fn create(
    work: &mut Work<'_>,
    provider: &InfrastructureProvider,
    driver: &dyn Driver,
    build: &Build,
    exists: bool,
) -> Result<Vm> {
    let (pass, memory, image) = (work.pass, work.memory, work.image);
    let no_url = || {
        Error::stalled(
            "NoProofURL",
            "the manager has no --proof-url, so no VM can report to it",
        )
    };
    let url = memory.inbox.url.as_ref().ok_or_else(no_url)?;
    if !agent_path().is_ok_and(|path| path.exists()) {
        return Err(Error::stalled(
            "NoAgent",
            "there is no refit-agent beside the manager's program",
        ));
    }
    work.begin(provider).await?;
    let owner = work.wanted.owner.clone();
    let mut request = errand::request(pass, image, &owner, &build.base, &build.machine).await?;
    // A VM of an earlier generation must not speak for this one.
    let token = memory.inbox.token(&format!(
        "{:?}/{:?}",
        image.uid(),
        image.metadata.generation
    ));
    let digests = &mut work.attempt().token_digests;
    if !digests.contains(&sha256(&token)) {
        digests.push(sha256(&token));
        work.announce(
            ImagePhase::Building,
            format!("VM {} is being created", owner.name),
        )
        .await?;
        memory
            .inbox
            .expect(&work.topic(), &work.attempt().token_digests);
    }
    request.role = Some(Role::Build);
    request.bootstrap.data =
        build::user_data(&provider.spec, &image.spec.kube_version, build, url, &token);
    let mut place = clones::take(pass, &memory.clones, provider, &owner, exists)?;
    let vm = driver.create(&request).await?;
    place.still_creating = vm.state == VmState::Creating;
    Ok(vm)
}
