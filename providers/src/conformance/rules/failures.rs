//! Lost replies, dropped calls, restarts, broken connections and wrong logins.

use std::{collections::BTreeSet, time::Duration};

use futures::FutureExt;
use tokio::time::{sleep, timeout};

use super::templates::request_from;
use crate::{
    Deletion, Driver, ErrorKind, Owner, Result, Vm, VmRequest,
    conformance::{
        HookError, Relay,
        trial::{Check, Halt, Started, Trial, require},
    },
    resolve, retry,
};

/// When a create is dropped, as parts of the time that a whole one took.
pub const DROP_POINTS: [f64; 3] = [0.5, 0.25, 0.06];
/// The most VMs that are spent on dropping a create at once.
pub const DROP_TRIES: usize = 5;

async fn creates_no_second(
    trial: &Trial,
    driver: &dyn Driver,
    started: &Started,
    when: &str,
) -> Check {
    let (first, second) = (
        &started.vm.provider_id,
        trial.create(driver, &started.request).await?.provider_id,
    );
    require!(
        *first == second,
        "create gave the provider ID {first:?}, and {second:?} {when}"
    );
    trial.has_only(started, when).await
}

pub async fn repeated_create(trial: &Trial) -> Check {
    creates_no_second(
        trial,
        &trial.driver,
        &trial.shared().await?,
        "after a repeated create",
    )
    .await
}

pub async fn restart(trial: &Trial) -> Check {
    let shared = trial.shared().await?;
    if trial.subject.is_plugin {
        trial.options.hooks.restart_plugin().await?;
    }
    let fresh = trial.connect(&trial.subject.config, &trial.subject.credentials)?;
    let check = async {
        let found = retry::idempotent(|| fresh.find(&shared.request.owner)).await?;
        require!(
            found.is_some(),
            "find says that {} is absent after a restart",
            shared.request.owner.name
        );
        creates_no_second(trial, &fresh, &shared, "after a restart").await
    };
    let verdict = check.await;
    fresh.close().await;
    verdict
}

pub async fn failed_look_up(trial: &Trial) -> Check {
    let owner = trial.shared().await?.request.owner;
    match trial.set_outage(true).await {
        Ok(()) => {
            let verdict = admits_ignorance(trial, &trial.driver, &owner).await;
            let restored = trial.set_outage(false).await;
            verdict.and(restored.map_err(Halt::from))
        }
        Err(HookError::Absent(_)) if !trial.subject.is_plugin => {
            through_a_cut_line(trial, &owner).await
        }
        Err(error) => Err(error.into()),
    }
}

/// The line is cut after the login, so it is the look-up itself that fails.
async fn through_a_cut_line(trial: &Trial, owner: &Owner) -> Check {
    let relay = Relay::start()
        .await
        .map_err(|error| Halt::NotRun(format!("cannot listen on loopback: {error}")))?;
    let mut config = trial.subject.config.clone();
    config.insert("proxyURL".into(), relay.url().into());
    let driver = trial.connect(&config, &trial.subject.credentials)?;
    let verdict = match driver.find(owner).await {
        Err(error) => Err(Halt::NotRun(format!(
            "the suite's own proxy cannot reach the platform: {error}"
        ))),
        Ok(_) if relay.connections() == 0 => {
            Err(Halt::NotRun("the driver ignores config.proxyURL".into()))
        }
        Ok(_) => {
            relay.set_cut(true);
            admits_ignorance(trial, &driver, owner).await
        }
    };
    relay.set_cut(false);
    driver.close().await;
    verdict
}

async fn admits_ignorance(trial: &Trial, driver: &dyn Driver, owner: &Owner) -> Check {
    let (found, templates) = futures::join!(driver.find(owner), driver.templates());
    match found {
        Ok(None) => {
            return Err(Halt::Failed(format!(
                "find says that {} is absent, unable to know",
                owner.name
            )));
        }
        Ok(Some(_)) => {
            return Err(Halt::NotRun(
                "the look-up succeeded in spite of the outage".into(),
            ));
        }
        Err(_) => {}
    }
    let shortened =
        templates.is_ok_and(|list| resolve(&list, &trial.options.machine.template).is_err());
    require!(
        !shortened,
        "templates gives a shorter list in place of an error"
    );
    require!(
        driver.delete(owner).await != Ok(Deletion::Gone),
        "delete says that {} is gone, unable to know",
        owner.name
    );
    Ok(())
}

pub async fn wrong_login(trial: &Trial) -> Check {
    let Some(credentials) = &trial.wrong_credentials else {
        return Err(Halt::NotRun(
            "the Secret has no password, token or key to spoil".into(),
        ));
    };
    let shared = trial.shared().await?;
    let driver = trial.connect(&trial.subject.config, credentials);
    let driver = driver
        .map_err(|error| Halt::NotRun(format!("the wrong login is not even tried: {error}")))?;
    let mut answers = vec![("find", driver.find(&shared.request.owner).await.map(drop))];
    // A plugin guards each of its paths itself. A platform would count each try against the account.
    if trial.subject.is_plugin {
        answers.push(("templates", driver.templates().await.map(drop)));
        answers.push(("create", driver.create(&shared.request).await.map(drop)));
        answers.push((
            "delete",
            driver.delete(&trial.owner("never")).await.map(drop),
        ));
        answers.push(("capacity", driver.capacity().await.map(drop)));
    }
    driver.close().await;
    for (call, answer) in answers {
        let Err(error) = answer else {
            return Err(Halt::Failed(format!(
                "{call} gives an answer to a wrong login"
            )));
        };
        require!(
            error.kind == ErrorKind::LoginFailed,
            "LoginFailed was due, but {error}"
        );
    }
    Ok(())
}

/// Starts a create and drops it. On a busy machine a quick plugin's answer can come first, so that is tried again.
async fn drop_at_once(trial: &Trial, label: &str) -> Check<VmRequest> {
    for index in 0..DROP_TRIES {
        let request = trial.request(trial.owner(&format!("{label}-{index}")));
        let Some(finished) = trial.create(&trial.driver, &request).now_or_never() else {
            sleep(trial.options.restart_pause).await;
            return Ok(request);
        };
        finished?;
        trial.delete(&request.owner).await?;
    }
    Err(Halt::NotRun(
        "create finished before it could be dropped".into(),
    ))
}

/// `None` if the create was dropped.
async fn create_for(trial: &Trial, request: &VmRequest, time: Duration) -> Option<Result<Vm>> {
    let finished = timeout(time, trial.create(&trial.driver, request))
        .await
        .ok();
    if finished.is_none() {
        sleep(trial.options.restart_pause).await;
    }
    finished
}

/// Each try gets a little longer than the last, so one VM is dropped at many stages.
pub async fn dropped_create(trial: &Trial) -> Check {
    let took = trial.shared().await?.took;
    let step = (took / 64).clamp(Duration::from_millis(1), Duration::from_millis(50));
    let request = drop_at_once(trial, "dropped").await?;
    let mut time = Duration::ZERO;
    let mut ids = BTreeSet::new();
    let vm = loop {
        require!(
            time < trial.options.patience,
            "{} never started after its create was dropped",
            request.owner.name
        );
        ids.extend(
            trial
                .find(&request.owner)
                .await?
                .map(|vm| vm.provider_id)
                .filter(|id| !id.is_empty()),
        );
        time = (time * 3 / 2).max(step);
        if let Some(finished) = create_for(trial, &request, time).await {
            break finished?;
        }
    };
    ids.insert(vm.provider_id.clone());
    require!(
        ids.len() == 1,
        "dropped creates gave one owner the provider IDs {ids:?}"
    );
    trial
        .has_only(&Started { request, vm, took }, "after dropped creates")
        .await
}

pub async fn delete_after_drop(trial: &Trial) -> Check {
    let took = trial.shared().await?.took;
    let first = drop_at_once(trial, "cut-short").await?;
    trial.delete(&first.owner).await?;
    let mut dropped = vec![first.owner];
    for (index, part) in DROP_POINTS.into_iter().enumerate() {
        let request = trial.request(trial.owner(&format!("abandoned-{index}")));
        if create_for(trial, &request, took.mul_f64(part))
            .await
            .transpose()?
            .is_none()
        {
            trial.delete(&request.owner).await?;
            dropped.push(request.owner);
        }
    }
    sleep(took).await;
    for owner in &dropped {
        trial
            .has_none(
                owner,
                "after its create was dropped and delete answered Gone",
            )
            .await?;
    }
    Ok(())
}

/// Judges the errors of every rule before it, and one of its own.
pub async fn no_secrets(trial: &Trial) -> Check {
    let _ = trial
        .driver
        .create(&request_from(
            trial,
            "secrets",
            &trial.name("no-such-template"),
        ))
        .await;
    let log = trial.log.lock();
    require!(
        log.leaks.is_empty(),
        "{}",
        Vec::from_iter(log.leaks.iter().cloned()).join("; ")
    );
    if log.texts_read == 0 {
        return Err(Halt::NotRun("the driver gave no error to read".into()));
    }
    Ok(())
}
