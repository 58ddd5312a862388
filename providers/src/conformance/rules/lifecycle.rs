//! One VM from creation to deletion.

use crate::{
    Deletion, Driver, ErrorKind,
    conformance::trial::{Check, Halt, Trial, require},
    retry,
};

pub async fn capacity(trial: &Trial) -> Check {
    retry::idempotent(|| trial.driver.capacity()).await?;
    Ok(())
}

pub async fn find_absent(trial: &Trial) -> Check {
    trial
        .has_none(&trial.owner("never"), "though none was created")
        .await
}

pub async fn delete_absent(trial: &Trial) -> Check {
    Ok(trial.delete(&trial.owner("never")).await?)
}

pub async fn create(trial: &Trial) -> Check {
    let id = trial.shared().await?.vm.provider_id;
    let well_formed = id
        .split_once("://")
        .is_some_and(|(platform, rest)| !platform.is_empty() && !rest.is_empty());
    require!(
        well_formed,
        "the provider ID {id:?} is not of the form platform://id"
    );
    Ok(())
}

pub async fn find(trial: &Trial) -> Check {
    trial
        .has_only(&trial.shared().await?, "after it started")
        .await
}

pub async fn guest_data(trial: &Trial) -> Check {
    let shared = trial.shared().await?;
    let (name, id) = (&shared.request.owner.name, &shared.vm.provider_id);
    let vms = trial.options.hooks.vms().await?;
    let Some(seen) = vms.iter().find(|vm| vm.name == *name) else {
        return Err(Halt::Failed(format!("the platform has no VM named {name}")));
    };
    require!(
        seen.running,
        "the driver says that {name} runs, and the platform that it does not"
    );
    require!(
        seen.provider_id == *id,
        "the platform gives the provider ID {:?}, the driver {id:?}",
        seen.provider_id
    );
    require!(
        seen.hostname == *name,
        "the guest's host name is {:?}, not {name:?}",
        seen.hostname
    );
    require!(seen.user_data.is_some(), "the guest has no bootstrap data");
    require!(
        seen.user_data == Some(shared.request.bootstrap.data),
        "the guest's bootstrap data is altered"
    );
    Ok(())
}

pub async fn delete(trial: &Trial) -> Check {
    let owner = trial
        .start(trial.request(trial.owner("delete")))
        .await?
        .request
        .owner;
    trial.delete(&owner).await?;
    trial.has_none(&owner, "after delete answered Gone").await
}

pub async fn delete_twice(trial: &Trial) -> Check {
    let owner = trial
        .start(trial.request(trial.owner("twice")))
        .await?
        .request
        .owner;
    trial.delete(&owner).await?;
    let again = retry::idempotent(|| trial.driver.delete(&owner)).await?;
    require!(
        again == Deletion::Gone,
        "delete answered Gone and then {again:?}"
    );
    Ok(())
}

pub async fn console_delete(trial: &Trial) -> Check {
    // Without hooks this stops here, before a VM is made for nothing.
    trial.options.hooks.vms().await?;
    let owner = trial
        .start(trial.request(trial.owner("console")))
        .await?
        .request
        .owner;
    trial.options.hooks.delete_vm(&owner.name).await?;
    let absent = || async { Ok(trial.driver.find(&owner).await?.is_none().then_some(())) };
    trial
        .wait(
            &format!("find to notice that {} was deleted", owner.name),
            absent,
        )
        .await?;
    trial.delete(&owner).await?;
    trial
        .has_none(&owner, "after it was deleted in the console")
        .await
}

pub async fn unknown_option(trial: &Trial) -> Check {
    const KEY: &str = "refitTestUnknownOption";
    let mut request = trial.request(trial.owner("option"));
    request.options.insert(KEY.into(), true.into());
    let message = trial
        .is_refused(&request, ErrorKind::InvalidRequest)
        .await?;
    require!(
        message.contains(KEY),
        "the error does not name the option: {message}"
    );
    Ok(())
}
