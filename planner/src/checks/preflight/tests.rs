use k8s_openapi::api::{core::v1::Pod, policy::v1::PodDisruptionBudget};
use refit_crds::{finding::Severity, parse::parse};
use serde_json::{Value, json};

use super::{
    apis::{Request, Span, Use, Writer},
    budgets::Placed,
    config::Config,
    room::Room,
    *,
};
use crate::cluster::{
    Group,
    read::{Objects, assemble},
};
use refit_crds::version::Minor;

const NOON: &str = "2026-06-01T12:00:00Z";

fn one(minor: u64) -> Minor {
    Minor { major: 1, minor }
}

fn machine(name: &str, labels: Value) -> Value {
    let spec =
        json!({"clusterName": "shop", "infrastructureRef": {"kind": "Machine", "name": name}});
    let status = json!({"nodeRef": {"name": format!("node-{name}")}, "nodeInfo": {"kubeletVersion": "v1.33.4"}});
    json!({"metadata": {"name": name, "labels": labels}, "spec": spec, "status": status})
}

/// The example cluster, with one Machine in each of shop-cp and shop-web.
struct Case {
    snapshot: Snapshot,
    machines: Vec<Value>,
    facts: Facts,
}

impl Case {
    fn new() -> Self {
        let all: Vec<Value> =
            serde_saphyr::from_multiple(include_str!("../../../../examples/upstream/vsphere.yaml"))
                .unwrap();
        let of = |kind: &str| {
            all.iter()
                .find(|object| object["kind"] == kind)
                .unwrap()
                .clone()
        };
        let machines = vec![
            machine("cp", json!({"cluster.x-k8s.io/control-plane": ""})),
            machine(
                "web",
                json!({"cluster.x-k8s.io/deployment-name": "shop-web"}),
            ),
        ];
        let objects = Objects {
            cluster: Some(of("Cluster")),
            control_plane: Some(of("KubeadmControlPlane")),
            deployments: vec![of("MachineDeployment")],
            machines: machines.clone(),
            ..Objects::default()
        };
        let provider = Ok(parse(&of("InfrastructureProvider")).unwrap());
        let mut snapshot =
            assemble(&parse(&of("ClusterUpgrade")).unwrap(), provider, &objects).unwrap();
        let size = json!({"spec": {"template": {"spec": {"numCPUs": 2, "memoryMiB": 4096}}}});
        snapshot
            .templates
            .insert(snapshot.control_plane.template.clone(), size);
        Self {
            snapshot,
            machines,
            facts: Facts::default(),
        }
    }

    /// Each step is a group, and its minors before and after.
    fn all(&self, steps: &[(&str, u64, u64)]) -> Vec<Finding> {
        let hop = |&(name, from, to): &(&str, u64, u64)| Hop {
            group: self
                .snapshot
                .groups()
                .find(|group| group.name == name)
                .unwrap(),
            from: one(from),
            to: one(to),
            in_place: false,
        };
        check_hops(
            &self.snapshot,
            &self.facts,
            &steps.iter().map(hop).collect::<Vec<_>>(),
        )
    }

    fn says(&self, steps: &[(&str, u64, u64)]) -> Vec<String> {
        let grave = self
            .all(steps)
            .into_iter()
            .filter(|finding| finding.severity != Severity::Info);
        grave
            .map(|finding| {
                format!(
                    "{:?} {} {}",
                    finding.severity, finding.code, finding.subject
                )
            })
            .collect()
    }

    fn says_between(&self, from: u64, to: u64) -> Vec<String> {
        self.says(&[("shop-cp", from, to), ("shop-web", from, to)])
    }
}

const NOTHING: [&str; 0] = [];

#[test]
fn what_was_not_read_is_never_passed() {
    let mut case = Case::new();
    let [unread] = &case.all(&[("shop-cp", 33, 34)])[..] else {
        panic!()
    };
    assert_eq!(
        (unread.code.as_str(), unread.severity),
        ("NotChecked", Severity::Info)
    );
    for check in [
        "kubeadm",
        "budgets",
        "room",
        "health",
        "requests",
        "stored objects",
        "Helm",
    ] {
        assert!(unread.message.contains(check), "{check}");
    }
    assert!(
        !case.all(&[("shop-cp", 35, 35)])[0]
            .message
            .contains("removed APIs")
    );
    case.facts.releases = Reading {
        gaps: vec!["forbidden".into()],
        ..Reading::whole(Vec::new())
    };
    assert_eq!(
        case.says_between(33, 34),
        ["Warning NotChecked helm-releases"]
    );
    assert_eq!(
        case.says_between(37, 38),
        [
            "Warning UnknownMinor 1.38",
            "Warning NotChecked helm-releases"
        ]
    );
}

#[test]
fn a_flag_blocks_only_the_group_and_the_minor_that_lose_it() {
    let mut case = Case::new();
    let args = json!([{"name": "pod_infra_container_image", "value": "pause"}, {"name": "cloud-provider", "value": "external"}]);
    let spec = json!({"joinConfiguration": {"nodeRegistration": {"kubeletExtraArgs": args}}});
    let template = json!({"metadata": {"name": "workers"}, "spec": {"template": {"spec": spec}}});
    case.facts
        .kubeadm
        .found
        .push(Config::of_bootstrap(&template, "shop-web"));
    assert_eq!(case.says_between(33, 34), NOTHING);
    assert_eq!(case.says(&[("shop-cp", 34, 35)]), NOTHING);
    let blocked = ["Blocker RemovedFlag workers/--pod-infra-container-image"];
    assert_eq!(
        case.says(&[("shop-web", 33, 34), ("shop-web", 34, 35)]),
        blocked
    );
    assert_eq!(case.says_between(35, 35), blocked);
}

#[test]
fn every_place_of_a_control_plane_is_read() {
    let mut case = Case::new();
    let files = json!([
        {"path": "/etc/default/kubelet", "content": "# --runonce\nKUBELET_EXTRA_ARGS=\"--cloud-config /etc/c --v=2\"\n"},
        {"path": "/etc/patches/kubeletconfiguration0+strategic.json", "content": r#"{"featureGates": {"NodeSwap": false}}"#},
        {"path": "/etc/motd", "content": "try --register-schedulable"},
    ]);
    let spec = json!({
        "clusterConfiguration": {
            "apiServer": {"extraArgs": {"cloud-provider": "external", "enable-admission-plugins": "NodeRestriction, PersistentVolumeLabel"}},
            "controllerManager": {"extraArgs": {"cloud-provider": "vsphere", "cloud-config": "/etc/c"}},
            "scheduler": {"extraArgs": {"feature-gates": "SidecarContainers=true, ElasticIndexedJob=true"}},
            "featureGates": {"EtcdLearnerMode": true, "RootlessControlPlane": true},
        },
        "initConfiguration": {"nodeRegistration": {"kubeletExtraArgs": {"register-schedulable": "true"}}},
        "files": files,
    });
    let object = json!({"metadata": {"name": "shop-cp"}, "spec": {"kubeadmConfigSpec": spec}});
    case.facts
        .kubeadm
        .found
        .push(Config::of_control_plane(&object));
    let expected = [
        "Blocker LockedGate shop-cp/NodeSwap",
        "Blocker RemovedFlag shop-cp/--cloud-config",
        "Blocker RemovedFlag shop-cp/--cloud-provider",
        "Blocker RemovedFlag shop-cp/--cloud-provider",
        "Blocker RemovedFlag shop-cp/PersistentVolumeLabel",
        "Warning RemovedFlag shop-cp/--register-schedulable",
        "Blocker RemovedGate shop-cp/ElasticIndexedJob",
        "Blocker RemovedGate shop-cp/EtcdLearnerMode",
    ];
    assert_eq!(case.says_between(30, 34), expected);
    assert_eq!(case.says_between(29, 30), NOTHING);
}

#[test]
fn an_items_gates_are_judged_on_the_way_up_and_down() {
    let mut case = Case::new();
    let spec = json!({"kubelet": {"featureGates": {"EnvFiles": true}}, "kubeapi": {"featureGates": {"APIServerTracing": false}}});
    case.facts.node_configs.found.push(Config::of_item(
        &json!({"metadata": {"name": "tune"}, "spec": spec}),
    ));
    assert_eq!(
        case.says_between(33, 34),
        ["Blocker LockedGate tune/APIServerTracing"]
    );
    assert_eq!(
        case.says_between(36, 37),
        ["Blocker RemovedGate tune/APIServerTracing"]
    );
    assert_eq!(case.says(&[("shop-web", 33, 37)]), NOTHING);
    assert_eq!(
        case.says_between(34, 33),
        ["Blocker UnknownGate tune/EnvFiles"]
    );
}

#[test]
fn a_requested_api_blocks_only_a_path_that_removes_it() {
    let mut case = Case::new();
    let line = |resource: &str, removed: &str| {
        let labels = format!(
            r#"group="g.k8s.io",removed_release="{removed}",resource="{resource}",subresource="",version="v1beta1""#
        );
        Request::parse(&format!(
            "apiserver_requested_deprecated_apis{{{labels}}} 1"
        ))
    };
    case.facts.requests = Reading::whole(
        [line("old", "1.34"), line("kept", ""), line("late", "1.38")]
            .into_iter()
            .flatten()
            .collect(),
    );
    assert_eq!(
        case.says_between(33, 35),
        ["Blocker RemovedApi old.v1beta1.g.k8s.io"]
    );
    assert_eq!(case.says(&[("shop-web", 33, 34)]), NOTHING);
    assert_eq!(
        case.says_between(37, 38)[0],
        "Blocker RemovedApi late.v1beta1.g.k8s.io"
    );
}

#[test]
fn a_writer_counts_until_it_has_moved_on() {
    let writers = |entries: &[(&str, &str, u8)], applied: Option<&str>| {
        let entry = |(manager, version, day): &(&str, &str, u8)| {
            let version = format!("flowcontrol.apiserver.k8s.io/{version}");
            json!({"manager": manager, "apiVersion": version, "time": format!("2026-01-0{day}T00:00:00Z")})
        };
        let mut metadata =
            json!({"name": "fair", "managedFields": entries.iter().map(entry).collect::<Value>()});
        if let Some(version) = applied {
            let applied = json!({"apiVersion": format!("flowcontrol.apiserver.k8s.io/{version}")})
                .to_string();
            metadata["annotations"] =
                json!({"kubectl.kubernetes.io/last-applied-configuration": applied});
        }
        let mut case = Case::new();
        case.facts.objects.found = Use::of_stored("FlowSchema", &parse(&metadata).unwrap());
        let blockers = case
            .all(&[("shop-cp", 31, 32)])
            .into_iter()
            .filter(Finding::blocks);
        blockers
            .map(|finding| finding.message.split(' ').next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        writers(&[("flux", "v1beta3", 1), ("argo", "v1", 2)], None),
        ["flux"]
    );
    assert_eq!(
        writers(&[("flux", "v1beta3", 1), ("flux", "v1", 2)], None),
        NOTHING
    );
    assert_eq!(
        writers(&[("flux", "v1", 1), ("flux", "v1beta3", 2)], None),
        ["flux"]
    );
    assert_eq!(
        writers(
            &[
                ("gone", "v1beta2", 1),
                ("api-priority-and-fairness-config-producer-v1", "v1beta3", 1)
            ],
            None
        ),
        NOTHING
    );
    assert_eq!(
        writers(
            &[("kubectl-client-side-apply", "v1beta3", 1)],
            Some("v1beta3")
        ),
        ["kubectl"]
    );
    assert_eq!(
        writers(&[("kubectl-client-side-apply", "v1beta3", 1)], Some("v1")),
        NOTHING
    );
}

#[test]
fn objects_are_listed_only_through_versions_that_are_not_deprecated() {
    let through = |from, to, kind| {
        Span {
            from: one(from),
            to: one(to),
        }
        .listings()[kind]
            .through
            .join(" ")
            .replace("flowcontrol.apiserver.k8s.io/", "")
    };
    assert_eq!(through(28, 29, "FlowSchema"), "v1 v1beta3");
    assert_eq!(through(29, 32, "FlowSchema"), "v1");
    assert_eq!(through(24, 25, "PodSecurityPolicy"), "");
    assert!(
        !Span {
            from: one(29),
            to: one(31)
        }
        .may_remove_apis()
    );
}

#[test]
fn a_long_list_is_cut_and_still_blocks() {
    let mut case = Case::new();
    let used = |number| {
        let job =
            json!({"apiVersion": "batch/v1beta1", "kind": "CronJob", "metadata": {"name": "job"}});
        Use::of_manifest(&job, Writer::Helm(format!("shop/{number}")))
    };
    case.facts.releases.found = (0..500).filter_map(used).collect();
    let shown = crate::checks::shortened(case.all(&[("shop-cp", 24, 25)]));
    let blockers: Vec<_> = shown.iter().filter(|finding| finding.blocks()).collect();
    assert_eq!(
        (blockers.len(), blockers[25].subject.as_str()),
        (26, "more")
    );
    assert_eq!(
        case.says_between(33, 34)[0],
        "Warning RemovedApi helm/shop/0"
    );
}

fn budget(name: &str, labels: Value, mut spec: Value, expected: i32) -> PodDisruptionBudget {
    spec["selector"] = json!({"matchLabels": labels});
    let status = json!({"observedGeneration": 1, "expectedPods": expected, "currentHealthy": 0, "desiredHealthy": 0, "disruptionsAllowed": 0});
    parse(&json!({"metadata": {"name": name, "namespace": "shop", "generation": 1}, "spec": spec, "status": status}))
        .unwrap()
}

impl Case {
    /// Every suspect gets this one pod, on the worker.
    fn with_budgets(mut self, all: &[PodDisruptionBudget], metadata: Value) -> Self {
        let pod: Pod = parse(
            &json!({"metadata": metadata, "spec": {"nodeName": "node-web", "containers": []}}),
        )
        .unwrap();
        self.facts.budgets.found = budgets::suspects(all);
        for suspect in &mut self.facts.budgets.found {
            suspect.pods = Some(vec![Placed::new(&pod, &budgets::drains(&self.machines))]);
        }
        self
    }
}

#[test]
fn a_budget_blocks_if_it_allows_nothing_with_all_pods_healthy() {
    let cases = [
        (json!({"minAvailable": 3}), 3, true),
        (json!({"minAvailable": 2}), 3, false),
        (json!({"minAvailable": "67%"}), 3, true),
        (json!({"minAvailable": "66%"}), 3, false),
        (json!({"maxUnavailable": "0%"}), 3, true),
        (json!({"maxUnavailable": "1%"}), 3, false),
        (json!({"maxUnavailable": 1}), 0, true),
    ];
    for (spec, pods, blocks) in cases {
        let case = Case::new().with_budgets(
            &[budget("db", json!({}), spec.clone(), pods)],
            json!({"name": "db-0"}),
        );
        assert_eq!(
            case.says_between(34, 35) == ["Blocker BudgetBlocksDrain shop/db"],
            blocks,
            "{spec}"
        );
    }
}

#[test]
fn a_budget_matters_only_where_a_drain_would_evict_its_pods() {
    let (tight, pod) = (
        [budget("db", json!({}), json!({"maxUnavailable": 0}), 1)],
        json!({"name": "db-0"}),
    );
    assert_eq!(
        Case::new()
            .with_budgets(&tight, pod.clone())
            .says(&[("shop-cp", 34, 35)]),
        NOTHING
    );
    let owner = json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "logs", "uid": "1"}]);
    assert_eq!(
        Case::new()
            .with_budgets(&tight, json!({"ownerReferences": owner}))
            .says_between(34, 35),
        NOTHING
    );
    let mut impatient = Case::new();
    impatient.machines[1]["spec"]["deletion"] = json!({"nodeDrainTimeoutSeconds": 60});
    assert_eq!(
        impatient.with_budgets(&tight, pod).says_between(34, 35),
        ["Warning BudgetBlocksDrain shop/db"]
    );
}

#[test]
fn two_budgets_on_one_pod_block() {
    let loose = |name, labels| budget(name, labels, json!({"maxUnavailable": 1}), 3);
    let all = [
        loose("db", json!({"app": "db"})),
        loose("web", json!({"app": "web"})),
        loose("data", json!({"app": "db", "tier": "data"})),
    ];
    let case = Case::new().with_budgets(&all, json!({"name": "db-0"}));
    assert_eq!(
        case.says_between(34, 35),
        ["Blocker BudgetBlocksDrain shop/db+data"]
    );
}

#[test]
fn a_sick_control_plane_blocks_once_it_has_had_time_to_settle() {
    let judged = |status: &str, since: &str, surplus: usize| {
        let mut case = Case::new();
        case.facts.read_at = NOON.parse().ok();
        let group = &mut case.snapshot.control_plane;
        let condition = json!({"type": "EtcdClusterHealthy", "status": status, "lastTransitionTime": format!("2026-06-01T{since}Z")});
        group.conditions.push(parse(&condition).unwrap());
        group.machines.resize(1 + surplus, Default::default());
        let found = case
            .all(&[("shop-cp", 34, 35)])
            .into_iter()
            .find(|one| one.subject == "shop-cp/EtcdClusterHealthy");
        found.map(|finding| finding.severity)
    };
    assert_eq!(judged("False", "11:58:00", 0), Some(Severity::Blocker));
    assert_eq!(judged("False", "11:58:01", 0), Some(Severity::Warning));
    assert_eq!(judged("Unknown", "09:00:00", 0), Some(Severity::Info));
    assert_eq!(
        (
            judged("True", "09:00:00", 0),
            judged("False", "09:00:00", 1)
        ),
        (None, None)
    );
}

#[test]
fn a_roll_needs_room_for_one_more_vm() {
    let says = |room: Room, edit: fn(&mut Group)| {
        let mut case = Case::new();
        edit(&mut case.snapshot.workers[0]);
        case.facts.room = Reading::whole(vec![room]);
        case.says(&[("shop-web", 34, 35)]).join(", ")
    };
    let (blocked, warned) = (
        "Blocker NoRoomForSurge shop-web",
        "Warning NoRoomForSurge shop-web",
    );
    let vms = |count| Room {
        vms: Some(count),
        ..Room::default()
    };
    assert_eq!(says(vms(0), |_| {}), blocked);
    assert_eq!(says(vms(1), |_| {}), "");
    assert_eq!(
        says(vms(1), |group| group.pace.max_surge = parse(&json!(3)).ok()),
        warned
    );
    assert_eq!(
        says(vms(0), |group| group.pace.max_surge = parse(&json!(0)).ok()),
        ""
    );
    assert_eq!(
        says(vms(0), |group| group.machines.resize(5, Default::default())),
        ""
    );
    assert_eq!(
        says(
            Room {
                cpus: Some(1),
                ..vms(9)
            },
            |_| {}
        ),
        blocked
    );
    assert_eq!(
        says(
            Room {
                disk_gib: Some(0),
                ..vms(9)
            },
            |_| {}
        ),
        blocked
    );
    // vSphere overcommits memory.
    assert_eq!(
        says(
            Room {
                memory_mib: Some(1024),
                ..vms(9)
            },
            |_| {}
        ),
        warned
    );
}
