//! Limits how many VMs are being created on each platform at once.
//!
//! A place is kept for as long as the platform shows the VM as being created, which can be long after the call. A new
//! process learns of those from its first look at each machine.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use kube::ResourceExt;
use refit_crds::provider::InfrastructureProvider;
use refit_providers::Owner;

use crate::{
    Error, Result,
    runtime::{
        runner::Pass,
        wakeups::{Change, Key, Topic},
    },
};

/// A VM that is being created is looked at every minute at least. One that is not has lost its object.
const ABANDONED: Duration = Duration::from_secs(180);

/// By provider and marker, when the VM was last seen being created; `None` during a call.
#[derive(Default)]
pub struct Clones(Mutex<HashMap<Key, HashMap<String, Option<Instant>>>>);

/// Dropping it frees the place, unless `still_creating` is set.
pub struct Place<'a> {
    pass: &'a Pass,
    clones: &'a Clones,
    provider: Key,
    marker: String,
    /// How many other VMs were being created when it was taken.
    pub others: usize,
    pub still_creating: bool,
}

/// A VM that `exists` gets its place whatever the limit: its clone has begun.
pub fn take<'a>(
    pass: &'a Pass,
    clones: &'a Clones,
    provider: &InfrastructureProvider,
    owner: &Owner,
    exists: bool,
) -> Result<Place<'a>> {
    let (key, limit) = (
        (
            provider.namespace().unwrap_or_default(),
            provider.name_any(),
        ),
        provider.spec.clone_limit(),
    );
    let mut all = clones.0.lock().expect("no holder panics");
    let places = all.entry(key.clone()).or_default();
    places.retain(|marker, seen| {
        *marker != owner.marker && seen.is_none_or(|at| at.elapsed() < ABANDONED)
    });
    let others = places.len();
    if others >= limit && !exists {
        pass.follow::<InfrastructureProvider>(&key.0, &key.1, Change::CloneDone);
        let message = format!(
            "provider {} is creating its limit of {limit} machines at once",
            key.1
        );
        return Err(Error::waiting("WaitingForOtherClones", message));
    }
    places.insert(owner.marker.clone(), None);
    Ok(Place {
        pass,
        clones,
        provider: key,
        marker: owner.marker.clone(),
        others,
        still_creating: false,
    })
}

/// Frees the place of a VM that has finished, failed or gone between two calls.
pub fn free(pass: &Pass, clones: &Clones, provider: &InfrastructureProvider, owner: &Owner) {
    release(
        pass,
        clones,
        &(
            provider.namespace().unwrap_or_default(),
            provider.name_any(),
        ),
        &owner.marker,
    );
}

fn release(pass: &Pass, clones: &Clones, provider: &Key, marker: &str) {
    let freed = clones
        .0
        .lock()
        .expect("no holder panics")
        .get_mut(provider)
        .and_then(|it| it.remove(marker));
    if freed.is_some() {
        pass.context
            .wakeups
            .publish(&Topic::of::<InfrastructureProvider>(
                &provider.0,
                &provider.1,
                Change::CloneDone,
            ));
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if !self.still_creating {
            return release(self.pass, self.clones, &self.provider, &self.marker);
        }
        let mut all = self.clones.0.lock().expect("no holder panics");
        all.entry(self.provider.clone())
            .or_default()
            .insert(self.marker.clone(), Some(Instant::now()));
    }
}
