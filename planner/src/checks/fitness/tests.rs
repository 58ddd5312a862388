use jiff::Timestamp;
use refit_crds::{
    finding::Severity,
    proof::Host,
    provider::{InfrastructureProvider, Template},
    upgrade::ClusterUpgrade,
    version::Minor,
};
use serde_json::{Value, json};

use super::*;
use crate::{
    checks::Inspection,
    cluster::{
        Input, Machine, Source,
        read::{self, Objects},
    },
    findings::Code,
    inventory::{self, Listing},
    proof::{self, Proofs},
    upgrade::{self, Plan},
};

fn from<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn host(version: &str, cgroup: u32) -> Value {
    json!({"kubelet": version, "kubeadm": version, "cgroup": cgroup, "runtime": "containerd://2.1.5", "kernel": "6.1.0"})
}

/// Groups cp and a, of one Machine each, and a provider that maps kube-VERSION for three minors.
struct Site {
    upgrade: ClusterUpgrade,
    snapshot: Snapshot,
    provider: InfrastructureProvider,
    images: Vec<Template>,
    proofs: Proofs,
    facts: Facts,
}

impl Site {
    fn new(version: &str, image: &str, target: &str) -> Self {
        let spec =
            json!({"clusterName": "prod", "providerRef": {"name": "dc1"}, "version": target});
        let upgrade = from(json!({"metadata": {"name": "prod"}, "spec": spec}));
        let versions = ["v1.33.4", "v1.34.3", "v1.35.1"];
        let entries = versions
            .map(|version| json!({"kubeVersion": version, "template": format!("kube-{version}")}));
        let provider: InfrastructureProvider =
            from(json!({"metadata": {"name": "dc1"}, "spec": {"type": "x", "templates": entries}}));
        let reference = json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "RefitMachineTemplate", "name": "t"});
        let machine = json!({"spec": {"clusterName": "prod", "version": version, "infrastructureRef": reference}});
        let control_plane = json!({"apiGroup": "controlplane.cluster.x-k8s.io", "kind": "KubeadmControlPlane", "name": "cp"});
        let objects = Objects {
            source: Source::Live,
            cluster: Some(
                json!({"metadata": {"name": "prod"}, "spec": {"controlPlaneRef": control_plane}}),
            ),
            control_plane: Some(
                json!({"metadata": {"name": "cp"}, "spec": {"version": version, "machineTemplate": machine}}),
            ),
            deployments: vec![
                json!({"metadata": {"name": "a"}, "spec": {"clusterName": "prod", "template": machine}}),
            ],
            ..Objects::default()
        };
        let mut snapshot = read::assemble(&upgrade, Ok(provider.clone()), &objects).unwrap();
        snapshot.templates.insert(
            from(reference),
            json!({"spec": {"template": {"spec": {"template": image}}}}),
        );
        for group in std::iter::once(&mut snapshot.control_plane).chain(&mut snapshot.workers) {
            group.machines.push(Machine {
                name: format!("{}-1", group.name),
                version: Some(group.version.clone()),
                kubelet: Some(version.into()),
                created: Some(Timestamp::UNIX_EPOCH),
                conditions: vec![from(json!({"type": "Available", "status": "True"}))],
                ..Machine::default()
            });
        }
        let images = versions
            .map(|version| format!("kube-{version}"))
            .into_iter()
            .chain(["other".into()]);
        let images = images
            .map(|name| Template {
                id: format!("id-{name}"),
                name,
                ..Template::default()
            })
            .collect();
        let proofs = Proofs {
            objects: Vec::new(),
            url: Some("http://refit.test/".into()),
        };
        Self {
            upgrade,
            snapshot,
            provider,
            images,
            proofs,
            facts: Facts {
                nodes: Some(Ok(Vec::new())),
                ..Facts::default()
            },
        }
    }

    fn two_minors_ahead() -> Self {
        Self::new("v1.33.4", "kube-v1.33.4", "1.35")
    }

    fn end_proof(&mut self, image: &str, status: Value) {
        let mut proof = proof::new(
            &self.provider,
            self.images
                .iter()
                .find(|found| found.name == image)
                .unwrap(),
            true,
        );
        proof.status = Some(from(status));
        self.proofs
            .objects
            .retain(|earlier| earlier.spec.template != image);
        self.proofs.objects.push(proof);
    }

    fn prove(&mut self, image: &str, host: Value) {
        self.end_proof(
            image,
            json!({"state": "Proved", "started": "2026-01-01T00:00:00Z", "host": host}),
        );
    }

    fn observe(&self) -> Snapshot {
        let (mut provider, listing) = (self.provider.clone(), Listing::Listed(self.images.clone()));
        provider.status = Some(inventory::status_with(
            &crate::inventory::Beside {
                proofs: self.proofs.clone(),
                images: Vec::new(),
            },
            &provider,
            &listing,
            &[],
            |_| true,
            Timestamp::UNIX_EPOCH,
        ));
        Snapshot {
            provider: Ok(provider),
            ..self.snapshot.clone()
        }
    }

    fn plan(&self) -> Plan {
        let inspection = Inspection {
            hosts: self.facts.clone(),
            ..Inspection::default()
        };
        upgrade::plan(
            &self.upgrade,
            &self.observe(),
            Some(&inspection),
            Timestamp::UNIX_EPOCH,
        )
    }

    /// "starts", or what keeps the first step from it.
    fn outcome(&self) -> String {
        let Plan {
            actions, status, ..
        } = self.plan();
        let blocker = status.findings.iter().find(|finding| finding.blocks());
        match (blocker, status.waiting) {
            _ if actions.iter().any(
                |it| matches!(it, crate::write::Action::Patch(patch) if patch.revision.is_some()),
            ) =>
            {
                "starts".into()
            }
            (Some(blocker), _) => format!("{} {}", blocker.code, blocker.subject),
            (None, wait) => wait.unwrap().message,
        }
    }

    fn findings(&self, subject: &str) -> Vec<(String, Severity)> {
        let findings = self
            .plan()
            .status
            .findings
            .into_iter()
            .filter(|finding| finding.subject == subject);
        findings
            .map(|finding| (finding.code, finding.severity))
            .filter(|(code, _)| code != "TemplateUnverified")
            .collect()
    }

    fn next_worker(&self) -> Option<(Severity, String)> {
        let snapshot = self.observe();
        next_node(
            Input::new(&self.upgrade, &snapshot, Timestamp::UNIX_EPOCH),
            &snapshot.workers[0],
        )
        .map(|finding| (finding.severity, finding.message))
    }

    fn assert_next_worker(&self, severity: Severity, words: &str) {
        let found = self.next_worker();
        assert!(
            found
                .as_ref()
                .is_some_and(|found| found.0 == severity && found.1.contains(words)),
            "{found:?}"
        );
    }
}

#[test]
fn the_first_step_waits_for_every_proof_on_the_path_and_the_last_can_block_it() {
    let mut site = Site::two_minors_ahead();
    assert_eq!(
        site.outcome(),
        "template kube-v1.34.3 is about to be proved"
    );
    site.prove("kube-v1.34.3", host("v1.34.3", 1));
    site.end_proof("kube-v1.35.1", json!({"message": "VM x is starting"}));
    assert_eq!(
        site.outcome(),
        "proving template kube-v1.35.1: VM x is starting"
    );
    let mut old_kubeadm = host("v1.35.1", 2);
    old_kubeadm["kubeadm"] = json!("v1.34.3");
    for (host, code) in [
        (host("v1.34.3", 2), "TemplateWrongVersion"),
        (host("v1.35.1", 1), "CgroupV1"),
        (old_kubeadm, "TemplateUnfit"),
        (json!({"kubeadm": "v1.35.1"}), "TemplateUnfit"),
    ] {
        site.prove("kube-v1.35.1", host);
        assert_eq!(site.outcome(), format!("{code} kube-v1.35.1"));
    }
    site.prove("kube-v1.35.1", host("v1.35.1", 2));
    assert_eq!(
        (site.outcome(), site.findings("kube-v1.35.1")),
        ("starts".into(), vec![])
    );

    site.facts.images = Some(Ok(vec![site.images[1].identity()]));
    assert_eq!(
        site.outcome(),
        "template kube-v1.35.1 has changed since its proof"
    );
}

#[test]
fn the_policy_decides_what_a_missing_proof_means() {
    let not_checked = vec![("NotChecked".to_owned(), Severity::Info)];
    for (policy, state, expected) in [
        ("WhenPossible", None, "starts"),
        ("WhenPossible", Some("NotBooted"), "starts"),
        ("WhenPossible", Some("Failed"), "ProofFailed kube-v1.34.3"),
        ("Required", None, "ProofRequired kube-v1.34.3"),
        ("Required", Some("NotBooted"), "ProofRequired kube-v1.34.3"),
        ("Off", Some("Failed"), "starts"),
    ] {
        let mut site = Site::new("v1.33.4", "kube-v1.33.4", "1.34");
        site.provider.spec.proof = from(json!({"policy": policy}));
        match state {
            Some(state) => site.end_proof("kube-v1.34.3", json!({"state": state})),
            None => site.proofs.url = None,
        }
        assert_eq!(site.outcome(), expected, "{policy} {state:?}");
        assert_eq!(
            site.findings("kube-v1.34.3") == not_checked,
            expected == "starts"
        );
    }
}

#[test]
fn a_running_node_warns_if_it_is_replaced_and_blocks_if_it_is_kept() {
    let mut site = Site::two_minors_ahead();
    let node = |name: &str, host| Node {
        name: name.into(),
        machine: Some(name.into()),
        host: from(host),
        silence: None,
    };
    let nodes = vec![
        node("a-1", host("", 1)),
        node("cp-1", json!({})),
        node("stray", host("", 1)),
    ];
    site.facts.nodes = Some(Ok(nodes));
    let cgroup = |severity| ("CgroupV1".to_owned(), severity);
    assert!(site.findings("a").contains(&cgroup(Severity::Warning)));
    assert!(site.findings("Nodes").starts_with(&[
        cgroup(Severity::Warning),
        ("NotChecked".into(), Severity::Info)
    ]));
    let source = |version| from(json!({"kubeVersion": version, "packages": {}}));
    site.provider.spec.sources = ["v1.34.3", "v1.35.1"].map(source).into();
    (site.upgrade.spec.strategy, site.upgrade.spec.node_agent) =
        (from(json!("InPlace")), from(json!({})));
    assert_eq!(site.outcome(), "CgroupV1 a");
    site.facts = Facts::default();
    assert!(
        site.findings("Nodes")
            .contains(&("NotChecked".into(), Severity::Info))
    );
}

#[test]
fn each_rule_starts_at_its_minor() {
    assert!(
        rules::RULES
            .iter()
            .all(|rule| Code::ALL.iter().any(|code| code.name() == rule.code))
    );
    for (cgroup, runtime, kernel, minor, expected) in [
        (1, "containerd://2.0.0", "5.4.0", 34, ""),
        (1, "containerd://2.0.0", "5.4.0", 35, "CgroupV1 Blocker"),
        (2, "containerd://1.7.24~ds1", "6.12.9+deb13", 34, ""),
        (
            2,
            "containerd://1.7.24~ds1",
            "6.12.9+deb13",
            37,
            "RuntimeTooOld Warning",
        ),
        (
            2,
            "containerd://1.7.24~ds1",
            "6.12.9+deb13",
            38,
            "RuntimeTooOld Blocker",
        ),
        (
            2,
            "containerd://1.5.9",
            "5.10.0",
            26,
            "RuntimeTooOld Blocker",
        ),
        (2, "cri-o://1.27.8", "5.8.0", 38, "RuntimeTooOld Blocker"),
        (2, "cri-o://1.33.1", "5.8.0", 38, ""),
        (2, "cri-o://1.33.1", "5.7.19", 33, "KernelTooOld Warning"),
        (1, "cri-o://1.33.1", "4.18.0-553.el8_10.x86_64", 31, ""),
        (
            2,
            "cri-o://1.33.1",
            "4.18.0-553.el8_10.x86_64",
            33,
            "KernelTooOld Warning",
        ),
    ] {
        let host: Host = from(json!({"cgroup": cgroup, "runtime": runtime, "kernel": kernel}));
        let verdict = rules::judge(&host, Minor { major: 1, minor });
        let faults: Vec<_> = verdict
            .faults
            .iter()
            .map(|fault| format!("{} {:?}", fault.rule.code, fault.rule.severity))
            .collect();
        assert_eq!(
            (faults.join(", ").as_str(), verdict.unknown.len()),
            (expected, 0),
            "{host} on 1.{minor}"
        );
    }
}

#[test]
fn u13_a_group_upgraded_in_place_is_reported_before_anyone_scales_it() {
    let mut site = Site::new("v1.35.1", "kube-v1.34.3", "1.35");
    site.assert_next_worker(
        Severity::Warning,
        "a cannot add a working node: template kube-v1.34.3 holds v1.34.3, not v1.35.1",
    );
    assert!(
        site.findings("a")
            .contains(&("NextNodeUnfit".into(), Severity::Warning))
    );

    // The same with an image that the map does not name, as more and more is learnt of it.
    site = Site::new("v1.35.1", "other", "1.35");
    site.assert_next_worker(
        Severity::Info,
        "nothing has shown the kubelet of template other",
    );
    site.images[3].kube_version = Some("1.34.3".into());
    site.assert_next_worker(Severity::Warning, "holds 1.34.3, not v1.35.1");
    site.prove("other", host("v1.34.3", 1));
    site.assert_next_worker(
        Severity::Warning,
        "holds v1.34.3, not v1.35.1; template other has cgroup v1",
    );

    // And where Cluster API was never told of the upgrade.
    site = Site::new("v1.34.3", "kube-v1.34.3", "1.34");
    assert_eq!(site.next_worker(), None);
    site.snapshot.control_plane.machines[0].kubelet = Some("v1.35.1".into());
    site.assert_next_worker(
        Severity::Warning,
        "it creates nodes of 1.34, and the control plane runs 1.35",
    );
}

#[test]
fn the_next_node_needs_its_machine_template_and_its_image() {
    for image in ["kube-v1.34.3", "other"] {
        let mut site = Site::new("v1.34.3", image, "1.34");
        let found = site
            .images
            .iter()
            .find(|found| found.name == image)
            .unwrap()
            .clone();
        site.images.push(Template {
            id: "twin".into(),
            ..found
        });
        site.assert_next_worker(Severity::Warning, "is the name of several templates");
        site.images.retain(|found| found.name != image);
        site.assert_next_worker(Severity::Warning, "is not on the platform");
        site.snapshot.templates.clear();
        site.assert_next_worker(Severity::Warning, "RefitMachineTemplate t does not exist");
    }
}

#[test]
fn only_a_node_made_after_a_proof_outweighs_it_and_an_empty_group_shows_nothing() {
    let mut site = Site::new("v1.35.1", "kube-v1.35.1", "1.35");
    site.prove("kube-v1.35.1", host("v1.35.1", 1));
    site.assert_next_worker(Severity::Warning, "has cgroup v1");
    site.snapshot.workers[0].machines[0].created = Some("2026-01-02T00:00:00Z".parse().unwrap());
    assert_eq!(site.next_worker(), None);

    site.snapshot.workers[0].machines.clear();
    site.prove("kube-v1.35.1", host("v1.35.1", 2));
    assert_eq!(site.next_worker(), None);
    site.proofs.objects.clear();
    site.images[2].kube_version = Some("v1.35.1".into());
    site.assert_next_worker(Severity::Info, "nothing has shown the cgroup version");
}
