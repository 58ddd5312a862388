//! The hosts driver over hosts in memory. Its script and SSH are tested in a guest.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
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

fn pool(hosts: Value, rack: &Arc<impl Transport + 'static>) -> Result<Hosts> {
    Hosts::new(
        Config::provider(json!({"hosts": hosts}).as_object().unwrap()),
        rack.clone(),
    )
}

fn pool_of(size: usize, rack: &Arc<impl Transport + 'static>) -> Hosts {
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
            pool(hosts, &Arc::new(Rack::default()))
                .is_err_and(|error| error.message.contains(cause)),
            "{cause}"
        );
    }
}

/// Free hosts that count their calls. The first host answers only once `awaited` calls have begun.
#[derive(Default)]
struct Counted {
    begun: AtomicUsize,
    open: AtomicUsize,
    most_open: AtomicUsize,
    awaited: usize,
}

#[async_trait]
impl Transport for Counted {
    async fn call(&self, host: &Host, _: Call<'_>) -> Result<Report> {
        self.begun.fetch_add(1, SeqCst);
        self.most_open
            .fetch_max(self.open.fetch_add(1, SeqCst) + 1, SeqCst);
        tokio::time::sleep(Duration::from_millis(1)).await;
        while host.name == "h0" && self.begun.load(SeqCst) < self.awaited {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        self.open.fetch_sub(1, SeqCst);
        Ok(Report::Free)
    }
}

#[tokio::test]
async fn machines_that_come_together_share_surveys_and_one_limit() {
    let hosts = Arc::new(Counted::default());
    let driver = pool_of(50, &hosts);
    let mut requests: Vec<_> = (0..60)
        .map(|number| request(&format!("m{number}")))
        .collect();
    // Half of them have their host, and ask that one alone.
    for (number, request) in requests.iter_mut().enumerate().take(30) {
        request.owner.placement = Some(format!("h{number}"));
    }
    let found = join_all(requests.iter().map(|request| driver.find(&request.owner))).await;
    assert!(found.iter().all(|vm| *vm == Ok(None)));
    // A survey that was under way when they came may be out of date, so one more follows it.
    assert_eq!(hosts.begun.load(SeqCst), 30 + 2 * 50);
    assert_eq!(hosts.most_open.load(SeqCst), 32);
}

#[tokio::test]
async fn a_slow_host_does_not_keep_the_others_from_being_asked() {
    let hosts = Arc::new(Counted {
        awaited: 100,
        ..Counted::default()
    });
    let driver = pool_of(100, &hosts);
    let capacity = tokio::time::timeout(Duration::from_secs(30), driver.capacity()).await;
    assert_eq!(capacity.unwrap().unwrap().vms, Some(100));
}

#[tokio::test]
async fn a_claimed_host_that_is_renamed_is_found_under_its_new_name() {
    let (rack, mut request) = (Arc::new(Rack::default()), request("a"));
    let driver = pool_of(2, &rack);
    while provision(&driver, &mut request).await.unwrap() != VmState::Running {}
    assert_eq!(driver.new_placement(&request.owner).await, Ok(None));
    let name = request.owner.placement.replace("its-former-name".into());

    request.owner.placement = driver.new_placement(&request.owner).await.unwrap();
    assert_eq!(request.owner.placement, name);
    rack.down.lock().unwrap().extend(name);
    assert!(driver.find(&request.owner).await.is_err());
    assert!(driver.delete(&request.owner).await.is_err());
}
