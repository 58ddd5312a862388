//! The hosts driver over hosts in memory. Its script and SSH are tested in a guest.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use futures::future::join_all;
use refit_crds::source::Packages;
use refit_providers::{
    Bootstrap, Config, Deletion, Driver, Error, ErrorKind, Owner, Result, VmRequest, VmState,
    hosts::{Call, Host, Hosts, Report, Stage, Transport},
};
use serde_json::{Value, json};

const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f";

#[derive(Default)]
struct Rack {
    claims: Mutex<BTreeMap<String, (String, Stage)>>,
    down: Mutex<BTreeSet<String>>,
    /// Decides which answers are lost after the call was carried out.
    losses: Mutex<Option<fastrand::Rng>>,
}

#[async_trait]
impl Transport for Rack {
    async fn call(&self, host: &Host, call: Call<'_>) -> Result<Report> {
        tokio::task::yield_now().await;
        let silence = Error::new(ErrorKind::Unavailable, "it is unreachable");
        if self.down.lock().unwrap().contains(&host.name) {
            return Err(silence);
        }
        let mut claims = self.claims.lock().unwrap();
        match (call, claims.get_mut(&host.name)) {
            (Call::Claim { marker }, None) => drop(claims.insert(
                host.name.clone(),
                (marker.into(), Stage::Idle { error: None }),
            )),
            (Call::Start { marker, .. }, Some((owner, stage))) if owner == marker => {
                *stage = Stage::Done
            }
            (Call::Release { marker, .. }, Some((owner, _))) if owner == marker => {
                drop(claims.remove(&host.name))
            }
            _ => {}
        }
        let report = claims
            .get(&host.name)
            .cloned()
            .map_or(Report::Free, |(marker, stage)| Report::Claimed {
                marker,
                stage,
            });
        if self
            .losses
            .lock()
            .unwrap()
            .as_mut()
            .is_some_and(|random| random.u8(..4) == 0)
        {
            Err(silence)
        } else {
            Ok(report)
        }
    }
}

fn pool(hosts: Value, rack: &Arc<Rack>) -> Result<Hosts> {
    Hosts::new(
        Config::provider(json!({"hosts": hosts}).as_object().unwrap()),
        rack.clone(),
    )
}

fn pool_of(size: usize, rack: &Arc<Rack>) -> Hosts {
    let host = |number| json!({"name": format!("h{number}"), "address": format!("192.0.2.{number}"), "hostKey": KEY});
    pool((0..size).map(host).collect(), rack).unwrap()
}

fn request(machine: &str) -> VmRequest {
    let plain = VmRequest::new(
        Owner::new("default", "prod", machine),
        "",
        Bootstrap::cloud_config("#cloud-config\n{}"),
    );
    VmRequest {
        kube_version: "v1.34.3".parse().ok(),
        source: Some(Packages::default().into()),
        ..plain
    }
}

/// One pass of the machine controller.
async fn provision(driver: &Hosts, request: &mut VmRequest) -> Result<VmState> {
    if driver.find(&request.owner).await?.is_none() {
        request.owner.placement = driver.place(request).await?;
    }
    Ok(driver.create(request).await?.state)
}

#[tokio::test]
async fn machines_that_race_and_lose_answers_never_share_a_host_or_hold_two() {
    for seed in 0..30 {
        let rack = Arc::new(Rack {
            losses: Mutex::new(Some(fastrand::Rng::with_seed(seed))),
            ..Rack::default()
        });
        let machines = (0..7).map(async |number| {
            // A driver of its own, as after a restart of the manager.
            let (driver, mut request) = (pool_of(5, &rack), request(&format!("m{seed}-{number}")));
            for _ in 0..100 {
                if provision(&driver, &mut request).await == Ok(VmState::Running) {
                    return Some((
                        request.owner.placement?,
                        (request.owner.marker, Stage::Done),
                    ));
                }
            }
            None
        });
        let running: Vec<_> = join_all(machines).await.into_iter().flatten().collect();
        assert_eq!(running.len(), 5);
        assert_eq!(BTreeMap::from_iter(running), *rack.claims.lock().unwrap());
    }
}

#[tokio::test]
async fn an_unreachable_host_is_passed_over_and_never_taken_for_free_or_released() {
    let rack = Arc::new(Rack::default());
    let (driver, mut first) = (pool_of(2, &rack), request("a"));
    rack.down.lock().unwrap().insert("h0".into());
    assert_eq!(provision(&driver, &mut first).await, Ok(VmState::Running));
    assert_eq!(driver.warnings(), ["host h0: it is unreachable"]);
    let full = provision(&driver, &mut request("b")).await.unwrap_err();
    assert!(
        full.kind == ErrorKind::QuotaExceeded
            && full.message.ends_with("host h0: it is unreachable"),
        "{full}"
    );

    *rack.down.lock().unwrap() = ["h1".into()].into();
    assert!(driver.find(&first.owner).await.is_err() && driver.delete(&first.owner).await.is_err());
    rack.down.lock().unwrap().clear();
    assert_eq!(driver.delete(&first.owner).await, Ok(Deletion::Gone));
    assert_eq!(driver.capacity().await.unwrap().vms, Some(2));
}

#[tokio::test]
async fn a_request_that_cannot_be_met_claims_nothing() {
    let rack = Arc::new(Rack::default());
    let labels = json!({"hostLabels": {"gpu": "yes"}})
        .as_object()
        .unwrap()
        .clone();
    for (mut request, cause) in [
        (
            VmRequest {
                source: None,
                ..request("a")
            },
            "no entry for v1.34.3",
        ),
        (
            VmRequest {
                cpus: Some(4),
                ..request("a")
            },
            "has the size",
        ),
        (
            VmRequest {
                options: labels,
                ..request("a")
            },
            "none of the 0 hosts",
        ),
    ] {
        assert!(
            provision(&pool_of(1, &rack), &mut request)
                .await
                .unwrap_err()
                .message
                .contains(cause),
            "{cause}"
        );
    }
    assert!(rack.claims.lock().unwrap().is_empty());
}

#[test]
fn a_pool_needs_pinned_keys_and_names_that_are_no_options() {
    let host = |address: &str, key: &str| json!({"name": "h", "address": address, "hostKey": key});
    for (hosts, cause) in [
        (json!([]), "a list of 1 to"),
        (json!([host("192.0.2.1", "yes")]), "needs a hostKey"),
        (
            json!([host("-oProxyCommand=x", KEY)]),
            "needs an IP address",
        ),
        (
            json!([host("192.0.2.1", KEY), host("192.0.2.2", KEY)]),
            "has the name or the address",
        ),
    ] {
        assert!(
            pool(hosts, &Arc::default()).is_err_and(|error| error.message.contains(cause)),
            "{cause}"
        );
    }
}
