//! Each owner has its own VM, and touches no other.

use std::collections::HashSet;

use futures::future::join_all;

use crate::{
    ErrorKind, Owner,
    conformance::trial::{Check, Started, Trial, require},
};

pub async fn foreign_marker(trial: &Trial) -> Check {
    let shared = trial.shared().await?;
    let name = &shared.request.owner.name;
    let request = trial.request(Owner {
        name: name.clone(),
        ..trial.owner("namesake")
    });
    let namesake = &request.owner;
    require!(
        trial.find(namesake).await?.is_none(),
        "find gives {name} to an owner with another marker"
    );
    trial.delete(namesake).await?;
    trial
        .has_only(&shared, "after a delete for another marker")
        .await?;
    // A platform that lets names repeat may give the namesake a VM of its own.
    match trial.create(&trial.driver, &request).await {
        Ok(vm) => require!(
            vm.provider_id != shared.vm.provider_id,
            "create gave {name} to another marker"
        ),
        Err(error) => require!(
            error.kind == ErrorKind::NameTaken,
            "NameTaken or a second VM was due, but {error}"
        ),
    }
    trial.delete(namesake).await?;
    trial
        .has_only(&shared, "after a create and a delete for another marker")
        .await
}

pub async fn two_namespaces(trial: &Trial) -> Check {
    let owner = |namespace| Owner::new(namespace, &trial.prefix, &trial.name("twin"));
    let blue = trial.start(trial.request(owner("refit-test-blue"))).await?;
    let green = trial
        .start(trial.request(owner("refit-test-green")))
        .await?;
    require!(
        blue.vm.provider_id != green.vm.provider_id,
        "both have the provider ID {:?}",
        blue.vm.provider_id
    );
    trial.has_only(&blue, "after its twin started").await?;
    trial.delete(&blue.request.owner).await?;
    trial.has_only(&green, "after its twin was deleted").await
}

pub async fn ten_at_once(trial: &Trial) -> Check {
    let starts =
        (0..10).map(|index| trial.start(trial.request(trial.owner(&format!("ten-{index}")))));
    // All run to their end, so that none is still in flight during the clean-up.
    let all: Vec<Started> = join_all(starts)
        .await
        .into_iter()
        .collect::<Result<_, _>>()?;
    let ids: HashSet<_> = all.iter().map(|started| &started.vm.provider_id).collect();
    require!(
        ids.len() == all.len(),
        "ten VMs have {} different provider IDs",
        ids.len()
    );
    for started in &all {
        trial.has_only(started, "after ten creates at once").await?;
    }
    Ok(())
}
