//! What surrounds the steps: the Jobs of tasks, an add-on under Flux, and the store of backups.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::backup::Backup;
use serde_json::{Value, json};

use super::World;
use crate::{
    cluster::{
        App, BackupRequest, BackupResult, FRESH, Observed, Snapshot,
        releases::{Release, Side},
        topology::list,
    },
    write::Action,
};

#[derive(Clone, Default)]
pub struct Surroundings {
    /// A HelmRelease in the management cluster.
    pub helm_release: Option<Value>,
    /// The chart's version whose pods are all up.
    pub rolled_out: String,
    pub store: Vec<Backup>,
    /// The backup that the manager is taking.
    pub taking: Option<BackupRequest>,
    /// All that has been started, in order, such as "AfterStep a Succeeded" or "step a v1.34.3".
    pub timeline: Vec<String>,
}

/// The value of a variable in the Job's container.
pub fn variable<'a>(job: &'a Value, name: &str) -> &'a str {
    let mut all = list(&job["spec"]["template"]["spec"]["containers"][0]["env"]).iter();
    let found = all.find(|it| it["name"] == name);
    found
        .and_then(|it| it["value"].as_str())
        .unwrap_or_default()
}

impl World {
    /// Each is named after its time.
    pub fn add_tasks(&mut self, times: &[&str]) {
        let job = json!({"template": {"spec": {"containers": [{"name": "task"}]}}});
        let task = |time: &&str| json!({"name": time.to_lowercase(), "at": time, "job": job});
        let tasks = serde_json::from_value(times.iter().map(task).collect()).unwrap();
        self.edit(|spec| spec.tasks = tasks);
    }

    pub fn add_store(&mut self) {
        let store = json!({"url": "s3://etcd"});
        self.snapshot.provider.as_mut().unwrap().spec.backups =
            serde_json::from_value(store).unwrap();
    }

    /// Installs the chart, and has the spec say `entry` of it.
    pub fn add_add_on(&mut self, chart: &str, version: &str, mut entry: Value) {
        self.around.helm_release = Some(json!({
            "apiVersion": "helm.toolkit.fluxcd.io/v2",
            "kind": "HelmRelease",
            "metadata": {"name": "net", "namespace": "blue", "generation": 1},
            "spec": {"chart": {"spec": {"chart": chart, "version": version}}},
        }));
        self.run_flux(true);
        self.run_flux(true);
        entry["name"] = json!(chart);
        self.edit(|spec| spec.add_ons = vec![serde_json::from_value(entry).unwrap()]);
    }

    pub fn state_chart(&mut self, version: &str) {
        self.patch_release(&json!({"spec": {"chart": {"spec": {"version": version}}}}));
    }

    fn patch_release(&mut self, patch: &Value) {
        let release = self.around.helm_release.as_mut().unwrap();
        let before = release.clone();
        json_patch::merge(release, patch);
        if release["spec"] != before["spec"] {
            release["metadata"]["generation"] =
                json!(before["metadata"]["generation"].as_i64().unwrap() + 1);
            let version = release["spec"]["chart"]["spec"]["version"]
                .as_str()
                .unwrap();
            self.around.timeline.push(format!("move {version}"));
        } else if release["metadata"]["annotations"] != before["metadata"]["annotations"] {
            release["status"]["conditions"] = json!([]);
        }
    }

    /// Helm upgrades the release once, and its pods come up a move later.
    pub fn run_flux(&mut self, succeeds: bool) {
        let Some(release) = &mut self.around.helm_release else {
            return;
        };
        let (generation, version) = (
            release["metadata"]["generation"].clone(),
            release["spec"]["chart"]["spec"]["version"].clone(),
        );
        let status = &mut release["status"];
        if status["conditions"][0]["observedGeneration"] == generation {
            self.around.rolled_out = status["history"][0]["chartVersion"]
                .as_str()
                .unwrap()
                .into();
            return;
        }
        let condition = |kind, status| json!({"type": kind, "status": status, "reason": "Helm", "message": "it says so", "observedGeneration": generation});
        if succeeds {
            status["conditions"] = json!([condition("Ready", "True")]);
            status["history"] = json!([{"name": "net", "namespace": "net", "chartVersion": version, "status": "deployed"}]);
        } else {
            status["conditions"] =
                json!([condition("Ready", "False"), condition("Stalled", "True")]);
        }
    }

    pub fn end_jobs(&mut self, condition: &str) {
        for job in self
            .objects
            .values_mut()
            .filter(|job| job["status"].is_null())
        {
            job["status"] = json!({"conditions": [{"type": condition, "status": "True", "reason": "BackoffLimitExceeded"}]});
        }
    }

    pub fn end_backup(&mut self, succeeds: bool) {
        let Some(request) = self.around.taking.take() else {
            return;
        };
        let (now, store) = (self.now, &mut self.around.store);
        let is_it = |it: &Backup| {
            (&it.occasion, it.attempt) == (&request.occasion, request.attempt)
                && now.duration_since(it.stored.0) <= FRESH
        };
        if succeeds && !store.iter().any(is_it) {
            self.around.timeline.push("backup".into());
            store.push(Backup {
                name: format!("backup-{}", store.len()),
                taken: Time(now),
                stored: Time(now),
                kube_version: self.snapshot.control_plane.version.clone(),
                revision: 1,
                bytes: 1,
                sha256: String::new(),
                occasion: request.occasion.clone(),
                attempt: request.attempt,
            });
        }
        let result = match store.iter().find(|it| succeeds && is_it(it)) {
            Some(backup) => BackupResult::Stored {
                backup: backup.clone(),
                kept: vec![backup.clone()],
            },
            None => BackupResult::Failed("the store is full".into()),
        };
        self.snapshot.backup = Some((request, result));
    }

    /// A manager that is killed forgets its backup, though the store may have it.
    pub fn forget_backup(&mut self) {
        (self.around.taking, self.snapshot.backup) = (None, None);
    }

    pub(super) fn observe_add_on(&self, snapshot: &mut Snapshot) {
        let Some(object) = &self.around.helm_release else {
            return;
        };
        let release = Release::of_flux(Side::Management, object, None, &[]);
        if let Observed::Read(workload) = &mut snapshot.workload {
            let updated = u32::from(release.running.as_ref() == Some(&self.around.rolled_out));
            let owner = json!({"meta.helm.sh/release-name": "net", "meta.helm.sh/release-namespace": "net"});
            let deployment = json!({
                "metadata": {"name": "agent", "namespace": "net", "annotations": owner},
                "spec": {"replicas": 1},
                "status": {"replicas": 1, "availableReplicas": 1, "updatedReplicas": updated},
            });
            workload.helm_apps = Some(vec![App::of("Deployment", &deployment)]);
        }
        snapshot.releases.found = vec![release];
    }

    /// The part of a write that concerns these surroundings.
    pub(super) fn apply_around(&mut self, action: &Action) {
        let events = match action {
            Action::Patch(patch) => Vec::from_iter(patch.event.clone()),
            Action::PatchTopology { events, .. } => events.clone(),
            _ => Vec::new(),
        };
        for (_, message) in events.iter().filter(|(reason, _)| *reason == "StepStarted") {
            let words: Vec<_> = message.split([' ', ',']).collect();
            self.around
                .timeline
                .push(format!("step {} {}", words[1], words[5]));
        }
        match action {
            Action::Log { book, .. } => {
                (self.snapshot.logbook, self.snapshot.is_logbook_stored) = (*book.clone(), true);
            }
            Action::BackUp(request) => drop(self.around.taking.get_or_insert(request.clone())),
            Action::PatchRelease { patch, .. } => self.patch_release(patch),
            Action::StartJob { object, job } if !self.objects.contains_key(&object.name) => {
                let words =
                    ["REFIT_AT", "REFIT_GROUP", "REFIT_OUTCOME"].map(|name| variable(job, name));
                if !words[0].is_empty() {
                    let words: Vec<_> = words.into_iter().filter(|it| !it.is_empty()).collect();
                    self.around.timeline.push(words.join(" "));
                }
                self.objects.insert(object.name.clone(), job.clone());
            }
            _ => {}
        }
    }
}
