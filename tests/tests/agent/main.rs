//! The real agent over the fake host. Nothing here touches the machine that runs the tests.

mod absent;
mod boot;
mod cluster;
mod containerd;
mod encryption;
mod hostile;
mod install;
mod kills;
mod kubelet;
mod kubernetes;
mod leftovers;
mod rollback;
mod software;
mod stored;
mod system;
mod template;
mod trial;
mod trust;
mod upgrade;

use std::{sync::Mutex, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use refit_agent::{
    apply::{self, Wanted},
    engine::{self, Order, Outcome},
};
use refit_crds::{manifests::Manifest, node::Disruption};
use refit_mocks::host::{FakeHost, Family, Process};
use serde_json::{Value, json};

const FAMILIES: [Family; 2] = [Family::Debian, Family::Rhel];
const DAY: Duration = Duration::from_secs(86_400);
const CONTAINERD: &str = "/etc/containerd/config.toml";
const API_MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
const CHECKPOINT: &str = "/var/lib/kubelet/cpu_manager_state";

/// One item with this spec, beside a Secret named `s` with these values.
fn load(spec: Value, secret: Value) -> anyhow::Result<Wanted> {
    let item = json!({"apiVersion": "node.shturval.tech/v1beta2", "kind": "NodeConfigItem", "metadata": {"name": "i"}, "spec": spec});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": secret});
    apply::load(
        &[item, secret].map(|object| Manifest {
            source: "test".into(),
            object,
        }),
        &Default::default(),
    )
}

fn item(spec: Value) -> Wanted {
    load(spec, json!({})).unwrap()
}

fn encoded(text: impl ToString) -> String {
    STANDARD.encode(text.to_string())
}

fn authority() -> String {
    rcgen::generate_simple_self_signed(["ca.example.com".into()])
        .unwrap()
        .cert
        .pem()
        .replace('\r', "")
}

static AUTHORITY: std::sync::LazyLock<String> = std::sync::LazyLock::new(authority);

/// Adds an authority to those that the distribution ships.
fn trust(host: &FakeHost, pem: &str) {
    if host.read("/usr/bin/dnf").is_some() {
        host.write("/usr/share/pki/ca-trust-source/public.crt", pem);
        host.sh("update-ca-trust extract");
    } else {
        host.write("/usr/share/ca-certificates/mozilla/public.crt", pem);
        host.sh("update-ca-certificates");
    }
}

fn configz(host: &FakeHost) -> Value {
    serde_json::from_str(&text(host, "/run/kubelet/configz")).unwrap()
}

fn text(host: &FakeHost, path: &str) -> String {
    host.read(path)
        .unwrap_or_else(|| panic!("there is no {path}"))
}

/// One pass of a new agent, and what it logged.
async fn logged_pass(
    host: &FakeHost,
    wanted: &Wanted,
    granted: Option<Disruption>,
) -> (Outcome, String) {
    let (process, log) = (host.process(), Mutex::new(String::new()));
    let order = Order {
        config: &wanted.config,
        revision: &wanted.revision,
        granted,
        retries: false,
    };
    let progress = |line: &str| *log.lock().unwrap() += &format!("{line}\n");
    let report = process
        .run(engine::converge(&process, &order, &progress))
        .await;
    assert_eq!(host.unknown_commands(), [""; 0]);
    (
        report.map_or(Outcome::Rebooting, |report| report.outcome),
        log.into_inner().unwrap(),
    )
}

async fn pass(host: &FakeHost, wanted: &Wanted, granted: Option<Disruption>) -> Outcome {
    logged_pass(host, wanted, granted).await.0
}

/// One agent's life, with everything granted. None if it was killed or its host rebooted.
async fn live(process: &Process, wanted: &Wanted) -> Option<Outcome> {
    let order = Order {
        config: &wanted.config,
        revision: &wanted.revision,
        granted: Some(Disruption::Reboot),
        retries: false,
    };
    let life = async {
        let outcome = engine::converge(process, &order, &|_| ()).await.outcome;
        if outcome == Outcome::RebootDue {
            engine::reboot(process).await.unwrap();
            return None;
        }
        Some(outcome)
    };
    process.run(life).await.flatten()
}

async fn settle(host: &FakeHost, wanted: &Wanted) -> Outcome {
    for _ in 0..3 {
        if let Some(outcome) = live(&host.process(), wanted).await {
            assert_eq!(host.unknown_commands(), [""; 0]);
            return outcome;
        }
    }
    panic!("the host keeps rebooting");
}

/// Applies, and checks that a second apply changes nothing.
async fn applies(host: &FakeHost, wanted: &Wanted) {
    assert_eq!(settle(host, wanted).await, Outcome::Applied);
    let before = (host.writes(), host.tree());
    assert_eq!(
        logged_pass(host, wanted, None).await,
        (Outcome::Applied, String::new())
    );
    assert!(
        before == (host.writes(), host.tree()),
        "the second apply wrote to the host"
    );
}

#[track_caller]
fn assert_fails(outcome: &Outcome, section: &str, cause: &str) {
    let Outcome::Failed(errors) = outcome else {
        panic!("{outcome:?} is not a failure")
    };
    assert!(
        errors
            .iter()
            .any(|error| error.section == section && error.message.contains(cause)),
        "{errors:?}"
    );
}

#[track_caller]
fn assert_needs(outcome: &Outcome, kind: Disruption) {
    assert!(
        matches!(outcome, Outcome::Needs(needed, _) if *needed == kind),
        "{outcome:?}"
    );
}

#[track_caller]
fn assert_has(host: &FakeHost, path: &str, part: &str) {
    let content = text(host, path);
    assert!(content.contains(part), "{path} lacks {part}:\n{content}");
}
