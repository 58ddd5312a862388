//! The manager's Prometheus metrics. docs/reference/operations.md lists them.

use std::{
    collections::BTreeMap,
    sync::{Mutex, atomic::AtomicU64},
    time::Duration,
};

use kube::ResourceExt;
use prometheus_client::{
    encoding::prometheus_text,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};
use refit_crds::{
    condition::{self, Condition, READY},
    release::ReleaseStatus,
    upgrade::{ClusterUpgrade, NEXT_NODE_READY, UpgradeStatus},
};

use crate::runtime::{objects::Kind, wakeups::Key};

const DURATION_BUCKETS: [f64; 7] = [0.01, 0.05, 0.25, 1.0, 5.0, 30.0, 300.0];

/// A gauge that describes objects.
struct Described {
    name: &'static str,
    help: &'static str,
    labels: &'static [&'static str],
}

const UPGRADE: Described = Described {
    name: "refit_upgrade_info",
    help: "1 for each ClusterUpgrade, with its phase and the reason of its Ready condition",
    labels: &["namespace", "name", "phase", "reason", "version", "target"],
};
const PROGRESS: Described = Described {
    name: "refit_upgrade_progress_ratio",
    help: "The share of the path's node replacements that are done",
    labels: &["namespace", "name"],
};
const NEXT_NODE_FAILS: Described = Described {
    name: "refit_upgrade_next_node_fails",
    help: "1 if a node that a group created now would not work",
    labels: &["namespace", "name"],
};
const PROVIDER: Described = Described {
    name: "refit_provider_ready",
    help: "1 if the InfrastructureProvider is Ready",
    labels: &["namespace", "name", "reason"],
};
const RELEASE: Described = Described {
    name: "refit_release_info",
    help: "1 for each PlatformRelease, with its phase",
    labels: &["name", "phase"],
};
const WAVE: Described = Described {
    name: "refit_release_clusters",
    help: "A wave's clusters that are waiting, upgrading or done",
    labels: &["name", "wave", "state"],
};

struct Sample(&'static Described, Vec<String>, f64);

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    pub leader: Gauge,
    reconciles: Family<Labels, Counter>,
    durations: Family<Labels, Histogram>,
    /// By kind and object. They are replaced whole, so that no series outlasts its state.
    objects: Mutex<BTreeMap<(String, Key), Vec<Sample>>>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            leader: Gauge::default(),
            reconciles: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(DURATION_BUCKETS)),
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
        let by_kind = vec![("kind", kind.to_owned())];
        let by_result = vec![("kind", kind.to_owned()), ("result", result.to_owned())];
        self.reconciles.get_or_create(&by_result).inc();
        self.durations
            .get_or_create(&by_kind)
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
        let mut registry = Registry::default();
        self.register_own(&mut registry);
        self.register_objects(&mut registry);
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry).expect("a String takes any text");
        text
    }

    fn register_own(&self, registry: &mut Registry) {
        let build = Family::<_, Gauge>::default();
        build
            .get_or_create(&[("version", env!("CARGO_PKG_VERSION"))])
            .set(1);
        registry.register("refit_build_info", "1, with Refit's version", build);
        registry.register(
            "refit_leader",
            "1 if this process runs the controllers",
            self.leader.clone(),
        );
        // The encoder adds `_total` to a counter's name.
        registry.register(
            "refit_reconciles",
            "Reconciles, by how they ended",
            self.reconciles.clone(),
        );
        registry.register(
            "refit_reconcile_duration_seconds",
            "How long a reconcile took",
            self.durations.clone(),
        );
    }

    fn register_objects(&self, registry: &mut Registry) {
        let mut families = BTreeMap::new();
        let objects = self.objects.lock().expect("no holder panics");
        for Sample(described, values, value) in objects.values().flatten() {
            let family = families.entry(described.name).or_insert_with(|| {
                let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
                registry.register(described.name, described.help, family.clone());
                family
            });
            let keys = described.labels.iter().copied();
            let labels = keys.zip(values.clone()).collect();
            family.get_or_create(&labels).set(*value);
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;

    use super::*;

    #[test]
    fn series_keep_their_names_types_and_labels() {
        let metrics = Metrics::default();
        metrics.reconciled("SpareVM", "done", Duration::from_millis(500));
        let mut object = Secret::default();
        object.metadata.name = Some("a\"b".into());
        metrics.provider(&object, &[]);
        let text = metrics.render();
        for line in [
            "# TYPE refit_build_info gauge",
            "refit_leader 0",
            "# TYPE refit_reconciles_total counter",
            r#"refit_reconciles_total{kind="SpareVM",result="done"} 1"#,
            "# TYPE refit_reconcile_duration_seconds histogram",
            r#"refit_reconcile_duration_seconds_count{kind="SpareVM"} 1"#,
            "# TYPE refit_provider_ready gauge",
            r#"refit_provider_ready{namespace="",name="a\"b",reason=""} 0.0"#,
        ] {
            assert!(text.lines().any(|it| it == line), "no {line} in\n{text}");
        }
        assert!(text.contains(r#"le="1""#), "{text}");
    }
}
