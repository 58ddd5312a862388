//! The manager's Prometheus metrics. docs/operations.md lists them.

use std::{collections::BTreeMap, sync::Mutex, time::Duration};

use kube::ResourceExt;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
};
use refit_crds::{
    condition::{self, Condition, READY},
    release::ReleaseStatus,
    upgrade::{ClusterUpgrade, NEXT_NODE_READY, UpgradeStatus},
};

use crate::runtime::{objects::Kind, wakeups::Key};

const VALID: &str = "the metrics' names and labels are fixed";

/// A gauge that describes objects.
struct Family {
    name: &'static str,
    help: &'static str,
    labels: &'static [&'static str],
}

const UPGRADE: Family = Family {
    name: "refit_upgrade_info",
    help: "1 for each ClusterUpgrade, with its phase and the reason of its Ready condition",
    labels: &["namespace", "name", "phase", "reason", "version", "target"],
};
const PROGRESS: Family = Family {
    name: "refit_upgrade_progress_ratio",
    help: "The share of the path's node replacements that are done",
    labels: &["namespace", "name"],
};
const NEXT_NODE_FAILS: Family = Family {
    name: "refit_upgrade_next_node_fails",
    help: "1 if a node that a group created now would not work",
    labels: &["namespace", "name"],
};
const PROVIDER: Family = Family {
    name: "refit_provider_ready",
    help: "1 if the InfrastructureProvider is Ready",
    labels: &["namespace", "name", "reason"],
};
const RELEASE: Family = Family {
    name: "refit_release_info",
    help: "1 for each PlatformRelease, with its phase",
    labels: &["name", "phase"],
};
const WAVE: Family = Family {
    name: "refit_release_clusters",
    help: "A wave's clusters that are waiting, upgrading or done",
    labels: &["name", "wave", "state"],
};

struct Sample(&'static Family, Vec<String>, f64);

pub struct Metrics {
    registry: Registry,
    pub leader: IntGauge,
    reconciles: IntCounterVec,
    durations: HistogramVec,
    /// By kind and object. They are replaced whole, so that no series outlasts its state.
    objects: Mutex<BTreeMap<(String, Key), Vec<Sample>>>,
}

impl Default for Metrics {
    fn default() -> Self {
        let leader =
            IntGauge::new("refit_leader", "1 if this process runs the controllers").expect(VALID);
        let reconciles = Opts::new("refit_reconciles_total", "Reconciles, by how they ended");
        let reconciles = IntCounterVec::new(reconciles, &["kind", "result"]).expect(VALID);
        let durations = HistogramOpts::new(
            "refit_reconcile_duration_seconds",
            "How long a reconcile took",
        )
        .buckets(vec![0.01, 0.05, 0.25, 1.0, 5.0, 30.0, 300.0]);
        let durations = HistogramVec::new(durations, &["kind"]).expect(VALID);
        let build = IntGaugeVec::new(
            Opts::new("refit_build_info", "1, with Refit's version"),
            &["version"],
        )
        .expect(VALID);
        build.with_label_values(&[env!("CARGO_PKG_VERSION")]).set(1);
        let registry = Registry::new();
        registry.register(Box::new(leader.clone())).expect(VALID);
        registry
            .register(Box::new(reconciles.clone()))
            .expect(VALID);
        registry.register(Box::new(durations.clone())).expect(VALID);
        registry.register(Box::new(build)).expect(VALID);
        Self {
            registry,
            leader,
            reconciles,
            durations,
            objects: Mutex::default(),
        }
    }
}

fn reason(conditions: &[Condition]) -> String {
    condition::find(conditions, READY)
        .map(|ready| ready.reason.clone())
        .unwrap_or_default()
}

impl Metrics {
    pub fn reconciled(&self, kind: &str, result: &str, took: Duration) {
        self.reconciles.with_label_values(&[kind, result]).inc();
        self.durations
            .with_label_values(&[kind])
            .observe(took.as_secs_f64());
    }

    fn describe<K: Kind>(&self, object: &K, samples: Vec<Sample>) {
        let key = (object.namespace().unwrap_or_default(), object.name_any());
        self.objects
            .lock()
            .expect("no holder panics")
            .insert((K::kind(&()).into(), key), samples);
    }

    pub fn forget(&self, kind: &str, key: &Key) {
        self.objects
            .lock()
            .expect("no holder panics")
            .remove(&(kind.into(), key.clone()));
    }

    pub fn upgrade(&self, upgrade: &ClusterUpgrade, status: &UpgradeStatus) {
        let own = vec![upgrade.namespace().unwrap_or_default(), upgrade.name_any()];
        let version = status
            .current_version
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default();
        let state = [
            format!("{:?}", status.phase),
            reason(&status.conditions),
            version,
            upgrade.spec.version.to_string(),
        ];
        let fails = condition::find(&status.conditions, NEXT_NODE_READY)
            .is_some_and(|it| it.status == "False");
        let samples = vec![
            Sample(&UPGRADE, own.iter().cloned().chain(state).collect(), 1.0),
            Sample(&PROGRESS, own.clone(), f64::from(status.progress) / 100.0),
            Sample(&NEXT_NODE_FAILS, own, fails.into()),
        ];
        self.describe(upgrade, samples);
    }

    pub fn provider(&self, provider: &impl Kind, conditions: &[Condition]) {
        let labels = vec![
            provider.namespace().unwrap_or_default(),
            provider.name_any(),
            reason(conditions),
        ];
        self.describe(
            provider,
            vec![Sample(
                &PROVIDER,
                labels,
                condition::is_true(conditions, READY).into(),
            )],
        );
    }

    pub fn release(&self, release: &impl Kind, status: &ReleaseStatus) {
        let mut samples = vec![Sample(
            &RELEASE,
            vec![release.name_any(), format!("{:?}", status.phase)],
            1.0,
        )];
        for wave in &status.waves {
            let waiting = wave.clusters - wave.upgrading - wave.done;
            for (state, count) in [
                ("waiting", waiting),
                ("upgrading", wave.upgrading),
                ("done", wave.done),
            ] {
                samples.push(Sample(
                    &WAVE,
                    vec![release.name_any(), wave.name.clone(), state.into()],
                    count.into(),
                ));
            }
        }
        self.describe(release, samples);
    }

    /// In Prometheus's text format.
    pub fn render(&self) -> String {
        let (of_objects, mut gauges) = (Registry::new(), BTreeMap::new());
        for Sample(family, labels, value) in self
            .objects
            .lock()
            .expect("no holder panics")
            .values()
            .flatten()
        {
            let gauge = gauges.entry(family.name).or_insert_with(|| {
                let gauge =
                    prometheus::GaugeVec::new(Opts::new(family.name, family.help), family.labels)
                        .expect(VALID);
                of_objects.register(Box::new(gauge.clone())).expect(VALID);
                gauge
            });
            gauge.with_label_values(labels).set(*value);
        }
        TextEncoder::new()
            .encode_to_string(&[self.registry.gather(), of_objects.gather()].concat())
            .expect(VALID)
    }
}
