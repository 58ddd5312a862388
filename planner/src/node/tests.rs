use k8s_openapi::api::core::v1::{Pod, Secret};
use refit_crds::node::{NodeConfigItem, NodeConfigSpec, read_item, sysctl_path};
use serde_json::{Value, json};

use super::{
    drain::{Treatment, treatment},
    merge::{Labels, Merged, merge},
    seal::{NodeKey, Unopened, seal},
    secrets::Secrets,
};

pub fn item(name: &str, spec: Value) -> NodeConfigItem {
    let metadata = json!({"name": name, "uid": format!("uid-{name}"), "generation": 1});
    let object = json!({"apiVersion": "node.shturval.tech/v1beta2", "kind": "NodeConfigItem", "metadata": metadata, "spec": spec});
    read_item(&object).unwrap()
}

pub fn secrets(value: &str) -> Secrets {
    let secret =
        json!({"metadata": {"name": "keys", "uid": "uid-keys"}, "stringData": {"key": value}});
    Secrets::from_iter([serde_json::from_value::<Secret>(secret).unwrap()])
}

fn merged(items: &[NodeConfigItem]) -> Merged {
    merge(items, &Labels::new(), &secrets("from-a-secret\n"))
}

fn codes(merged: &Merged) -> Vec<String> {
    merged
        .all_findings()
        .into_iter()
        .map(|finding| finding.code)
        .collect()
}

#[test]
fn the_higher_priority_wins_each_setting_and_the_rest_is_kept() {
    let base = json!({
        "kubelet": {"maxPods": 110, "syncFrequency": "1m", "featureGates": {"A": true, "B": true}},
        "packages": [{"name": "jq", "version": "1.6"}, {"name": "mc"}],
    });
    let special = json!({
        "priority": 101,
        "kubelet": {"maxPods": 250, "featureGates": {"B": false}},
        "packages": [{"name": "jq", "state": "Absent"}],
    });
    let merged = merged(&[item("base", base), item("special", special)]);
    let config = json!(merged.config);
    assert_eq!(
        config["kubelet"],
        json!({"maxPods": 250, "syncFrequency": "1m", "featureGates": {"A": true, "B": false}})
    );
    let packages = [&config["packages"][0], &config["packages"][1]];
    assert_eq!(
        packages.map(|it| json!([it["name"], it["state"], it["version"]])),
        [
            json!(["jq", "absent", null]),
            json!(["mc", "present", null])
        ]
    );
    let source = &merged.settings["kubelet.maxPods"];
    assert_eq!(
        (&*source.item, &source.overrides[..]),
        ("special", &["base".to_owned()][..])
    );
    assert_eq!(merged.findings, []);
}

#[test]
fn a_tie_goes_to_the_first_name_and_is_reported_only_if_the_values_differ() {
    let sysctl = |forward| json!({"sysctl": {"param": {"net.ipv4.ip_forward": forward, "kernel.panic": "10"}}});
    let merged = merged(&[item("b", sysctl("0")), item("a", sysctl("1"))]);
    assert_eq!(
        json!(merged.config)["sysctl"]["param"]["net.ipv4.ip_forward"],
        "1"
    );
    let [(finding, items)] = &merged.findings[..] else {
        panic!("{:?}", merged.findings)
    };
    assert_eq!(
        (&*finding.code, &*finding.subject),
        ("SettingTie", "sysctl.param[net.ipv4.ip_forward]")
    );
    assert_eq!(items, &["a", "b"]);
}

#[test]
fn a_selector_needs_every_label_with_its_value() {
    let items = [
        item(
            "gpu",
            json!({"nodeconfigselector": {"gpu": "", "zone": "a"}}),
        ),
        item("all", json!({})),
    ];
    let matched = |labels: Value| {
        let merged = merge(
            &items,
            &serde_json::from_value(labels).unwrap(),
            &Secrets::default(),
        );
        merged.items.len()
    };
    assert_eq!(matched(json!({"gpu": "", "zone": "a", "other": "x"})), 2);
    assert_eq!(matched(json!({"zone": "a"})), 1);
    assert_eq!(matched(json!({"gpu": "yes", "zone": "a"})), 1);
}

#[test]
fn other_spellings_of_a_name_are_the_same_setting() {
    let strong = json!({
        "priority": 200,
        "sysctl": {"param": {"net/ipv4/conf/eth0.100/rp_filter": "2"}},
        "systemdunits": [{"name": "nginx.service", "active": false}],
        "kernelmodules": [{"name": "br-netfilter", "autoload": true}],
        "files": [{"path": "/opt/x/", "type": "directory"}],
        "runtimecfg": {"configSections": [{"path": "'plugins'.'a.b'", "params": [{"key": "k", "value": 1}]}]},
    });
    let weak = json!({
        "sysctl": {"param": {"net.ipv4.conf.eth0/100.rp_filter": "0"}},
        "systemdunits": [{"name": "nginx", "active": true}],
        "kernelmodules": [{"name": "br_netfilter", "blacklist": true}],
        "files": [{"path": "/opt/x"}],
        "runtimecfg": {"configSections": [{"path": "plugins.\"a.b\"", "params": [{"key": "k", "value": "1"}]}]},
    });
    let strong = item("strong", strong);
    assert_eq!(
        merged(&[strong.clone(), item("weak", weak)]).config,
        merged(&[strong]).config
    );
    assert_eq!(
        sysctl_path("net.ipv4.conf.eth0/100.rp_filter"),
        "net/ipv4/conf/eth0.100/rp_filter"
    );
}

#[test]
fn a_default_never_beats_a_weaker_item() {
    let servers = item(
        "servers",
        json!({"priority": 200, "ntp": {"servers": ["time.example.com"]}, "kubecerts": {}}),
    );
    let zone = item(
        "zone",
        json!({"ntp": {"timezone": "UTC"}, "kubecerts": {"rotationperiod": 90}}),
    );
    let pick = |merged: Merged| {
        json!([
            merged.config.ntp.unwrap().timezone,
            merged.config.kubecerts.unwrap().rotationperiod
        ])
    };
    assert_eq!(pick(merged(&[servers.clone(), zone])), json!(["UTC", 90]));
    assert_eq!(pick(merged(&[servers])), json!([null, 30]));
}

#[test]
fn stating_something_absent_competes_with_giving_it_and_needs_no_secret() {
    let gone = json!({"name": "deleted", "key": "key"});
    let given = json!({
        "files": [{"path": "/a/b", "content": "b"}, {"path": "/c"}],
        "kubelet": {"maxPods": 9, "featureGates": {"A": true, "B": true}, "evictionHard": {"pid.available": "5%"}},
        "kubeapi": {"oidc": {"issuerurl": "https://example.com", "clientid": "a"}, "featureGates": {"A": true}},
    });
    let taken = |priority| {
        json!({
            "priority": priority,
            "files": [{"path": "/a", "state": "absent"}, {"path": "/a/b", "contentFrom": gone, "state": "absent"}],
            "kubelet": {"absent": ["maxPods", "featureGates.A", "evictionHard.pid.available"]},
            "kubeapi": {"oidc": {"state": "absent"}, "absent": ["featureGates.A"]},
        })
    };
    let given = item("given", given);
    let strong = merged(&[given.clone(), item("taken", taken(200))]);
    assert_eq!(strong.findings, []);
    let paths = strong.config.files.iter().map(|file| &*file.path);
    assert_eq!(Vec::from_iter(paths), ["/a/b", "/a", "/c"]);
    assert_eq!(json!(strong.config.kubeapi), taken(200)["kubeapi"]);
    assert_eq!(
        json!(strong.config.kubelet.unwrap().native()),
        json!({"featureGates": {"B": true}})
    );
    let weak = merged(&[given.clone(), item("taken", taken(1))]).config;
    assert_eq!(weak.kubelet, given.spec.config.kubelet);
    assert_eq!(weak.kubeapi, given.spec.config.kubeapi);
}

#[test]
fn single_kernel_arguments_are_merged_by_name_and_huge_pages_keep_their_order() {
    let boot = |priority, words: &[(&str, &str)]| {
        let arguments = words
            .iter()
            .map(|(name, value)| json!({"name": name, "value": value}));
        let variable =
            json!({"param": "GRUB_CMDLINE_LINUX", "arguments": Vec::from_iter(arguments)});
        item(
            &format!("p{priority}"),
            json!({"priority": priority, "kernelarguments": [variable]}),
        )
    };
    let pages = [
        ("hugepagesz", "1G"),
        ("hugepages", "2"),
        ("hugepagesz", "2M"),
        ("hugepages", "8"),
        ("a-b", "1"),
    ];
    let weak = boot(1, &[("hugepages", "4"), ("a_b", "2"), ("c", "3")]);
    let variables = merged(&[weak, boot(2, &pages)]).config.kernelarguments;
    let words = variables
        .iter()
        .flat_map(|it| &it.arguments)
        .map(|it| it.word());
    assert_eq!(
        Vec::from_iter(words).join(" "),
        "a-b=1 hugepagesz=1G hugepages=2 hugepagesz=2M hugepages=8 c=3"
    );
}

#[test]
fn mirrors_keep_their_order_and_a_removed_table_takes_weaker_subtables_along() {
    let mirror = |name, host| json!({"name": name, "host": host});
    let strong = json!({"priority": 200, "runtimecfg": {
        "registries": [mirror("docker.io", "z.example.com"), mirror("docker.io", "a.example.com")],
        "configSections": [{"path": "a.b", "exist": false}],
    }});
    let weak = json!({"runtimecfg": {
        "registries": [mirror("docker.io", "old.example.com"), mirror("quay.io", "q.example.com")],
        "configSections": [{"path": "a.b.c", "params": [{"key": "k", "value": []}]}, {"path": "a.bc"}],
    }});
    let runtime = merged(&[item("weak", weak), item("strong", strong)])
        .config
        .runtimecfg
        .unwrap();
    let hosts: Vec<_> = runtime
        .registries
        .iter()
        .map(|registry| &*registry.host)
        .collect();
    assert_eq!(hosts, ["z.example.com", "a.example.com", "q.example.com"]);
    let tables: Vec<_> = runtime
        .config_sections
        .iter()
        .map(|table| (&*table.path, table.exist))
        .collect();
    assert_eq!(tables, [("a.b", false), ("a.bc", true)]);
}

#[test]
fn what_only_the_whole_shows_to_be_wrong_blocks() {
    let driver = [
        item("a", json!({"kubelet": {"cgroupDriver": "systemd"}})),
        item("b", json!({"runtimecfg": {"cgroupdriver": "cgroupfs"}})),
    ];
    let no_value = [item(
        "a",
        json!({"runtimecfg": {"configSections": [{"path": "a", "params": [{"key": "k"}]}]}}),
    )];
    let large = ["a", "b", "c", "d"].map(|name| {
        item(
            name,
            json!({"files": [{"path": format!("/{name}"), "content": "x".repeat(250_000)}]}),
        )
    });
    for items in [&driver[..], &no_value, &large] {
        assert_eq!(codes(&merged(items)), ["SettingUnusable"]);
    }
    let missing =
        json!({"files": [{"path": "/a", "contentFrom": {"name": "keys", "key": "other"}}]});
    assert!(
        merged(&[item("a", missing)])
            .blocker()
            .unwrap()
            .message
            .contains("Secret keys has no key other")
    );
}

fn with_secrets() -> NodeConfigItem {
    let from = json!({"name": "keys", "key": "key"});
    item(
        "a",
        json!({
            "files": [{"path": "/b", "contentFrom": from}, {"path": "/a", "content": "public"}],
            "runtimecfg": {"registries": [
                {"name": "a.example.com", "host": "m.example.com", "license": "inline-secret"},
                {"name": "a.example.com", "host": "n.example.com", "licenseFrom": from},
            ]},
            "kubelet": {"staticPodURLHeader": {"A": "inline-secret"}, "staticPodURLHeaderFrom": {"B": from}},
            "kubeapi": {"encryption": {"configFrom": from}},
        }),
    )
}

#[test]
fn secret_values_show_only_to_the_holder_of_the_key() {
    let merged = merged(&[with_secrets()]);
    let (own, other) = (NodeKey::new(&[1; 32]), NodeKey::new(&[2; 32]));
    let mut spec = NodeConfigSpec {
        revision: merged.revision.clone(),
        config: merged.config.clone(),
        sealed: seal(&merged.hidden, &merged.revision, own.public()),
        ..NodeConfigSpec::default()
    };
    let shown = format!("{}{}{merged:?}", json!(spec), json!(merged.settings));
    for secret in ["inline-secret", "from-a-secret", "ZnJvbS1hLXNlY3JldAo="] {
        assert!(!shown.contains(secret), "{shown}");
    }
    let opened = own.open(&spec).unwrap();
    let config = json!(opened);
    assert_eq!(
        [
            &config["files"][0]["content"],
            &config["files"][1]["content"]
        ],
        ["public", "from-a-secret\n"]
    );
    assert_eq!(
        config["runtimecfg"]["registries"][0]["license"],
        "inline-secret"
    );
    assert_eq!(
        config["runtimecfg"]["registries"][1]["license"],
        "from-a-secret"
    );
    assert_eq!(
        config["kubeapi"]["encryption"]["config"],
        "ZnJvbS1hLXNlY3JldAo="
    );
    assert_eq!(
        opened.kubelet.unwrap().native()["staticPodURLHeader"],
        json!({"A": ["inline-secret"], "B": ["from-a-secret"]})
    );

    assert_eq!(other.open(&spec), Err(Unopened::ForAnotherKey));
    spec.sealed.as_mut().unwrap().recipient = other.public().into();
    assert!(matches!(other.open(&spec), Err(Unopened::Damaged(_))));
    spec.sealed = None;
    assert!(
        matches!(own.open(&spec), Err(Unopened::Damaged(_))),
        "a placeholder must never be applied"
    );
    assert_eq!(seal(&merged.hidden, "r", "not a key"), None);
}

#[test]
fn the_revision_follows_a_secret_value_but_cannot_confirm_a_guess() {
    let revision =
        |item: &NodeConfigItem, value| merge([item], &Labels::new(), &secrets(value)).revision;
    let mut guess = with_secrets();
    guess.metadata.uid = None;
    assert_ne!(
        revision(&with_secrets(), "one"),
        revision(&with_secrets(), "two")
    );
    assert_ne!(revision(&with_secrets(), "one"), revision(&guess, "one"));
}

#[test]
fn the_kubelet_gets_its_own_spellings() {
    let written = json!({"hairpinMode": "HairpinNone", "memoryManagerPolicy": "static", "syncFrequency": "30 s", "serverTLSBootstrap": true});
    let native = item("a", json!({"kubelet": written}))
        .spec
        .config
        .kubelet
        .unwrap()
        .native();
    let expected = json!({"hairpinMode": "none", "memoryManagerPolicy": "Static", "syncFrequency": "30s", "serverTLSBootstrap": true, "rotateCertificates": true});
    assert_eq!(json!(native), expected);
}

#[test]
fn the_order_of_items_never_matters() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut draw = |name: usize| {
        let mut small = || random.u32(1..4);
        item(
            &format!("item-{name}"),
            json!({
                "priority": small(),
                "nodeconfigselector": if small() == 1 { json!({"absent": ""}) } else { json!({}) },
                "sysctl": {"param": {format!("vm.k{}", small()): small().to_string()}},
                "kubelet": {"maxPods": small()},
                "packages": [{"name": format!("p{}", small()), "version": small().to_string()}],
                "runtimecfg": {
                    "registries": [{"name": format!("r{}", small()), "host": "m", "license": small().to_string()}],
                    "configSections": [{
                        "path": &"a.b.c"[..small() as usize * 2 - 1],
                        "exist": small() > 1,
                        "params": [{"key": format!("k{}", small()), "value": small()}],
                    }],
                },
            }),
        )
    };
    let pool: Vec<_> = (0..24).map(&mut draw).collect();
    for round in 0..300 {
        let mut items: Vec<_> = pool
            .iter()
            .filter(|_| random.u8(..4) == 0)
            .cloned()
            .collect();
        let first = merged(&items);
        random.shuffle(&mut items);
        assert_eq!(merged(&items), first, "round {round}");
        let selected = items
            .iter()
            .filter(|item| item.spec.nodeconfigselector.is_empty());
        let strongest =
            selected.min_by_key(|item| (-item.spec.priority, item.metadata.name.clone()));
        assert_eq!(
            first.config.kubelet,
            strongest.and_then(|item| item.spec.config.kubelet.clone()),
            "round {round}"
        );
    }
}

#[test]
fn a_drain_leaves_the_pods_that_belong_to_the_node() {
    let owner = |kind| json!([{"apiVersion": "apps/v1", "kind": kind, "name": "a", "uid": "a", "controller": true}]);
    for (metadata, phase, expected) in [
        (
            json!({"ownerReferences": owner("ReplicaSet")}),
            "Running",
            Treatment::Evict,
        ),
        (json!({}), "Pending", Treatment::Evict),
        (
            json!({"ownerReferences": owner("DaemonSet")}),
            "Running",
            Treatment::Leave,
        ),
        (
            json!({"annotations": {"kubernetes.io/config.mirror": "a"}}),
            "Running",
            Treatment::Leave,
        ),
        (
            json!({"labels": {"cluster.x-k8s.io/drain": "skip"}}),
            "Running",
            Treatment::Leave,
        ),
        (
            json!({"labels": {"node.refit.dev/drain": "skip"}}),
            "Running",
            Treatment::Leave,
        ),
        (
            json!({"labels": {"cluster.x-k8s.io/drain": "wait-completed"}}),
            "Running",
            Treatment::Await,
        ),
        (
            json!({"labels": {"cluster.x-k8s.io/drain": "wait-completed"}}),
            "Succeeded",
            Treatment::Leave,
        ),
        (
            json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}),
            "Running",
            Treatment::Await,
        ),
    ] {
        let pod: Pod =
            serde_json::from_value(json!({"metadata": metadata, "status": {"phase": phase}}))
                .unwrap();
        assert_eq!(
            treatment(&pod, jiff::Timestamp::UNIX_EPOCH),
            expected,
            "{metadata} {phase}"
        );
    }
}

#[test]
fn a_forecast_counts_only_the_settings_that_the_change_wins() {
    use super::{
        forecast::{Forecast, Items, preview},
        view::NodeView,
    };

    let boot = |value| json!([{"param": "GRUB_CMDLINE_LINUX", "value": value}]);
    let standing = item("standing", json!({"kernelarguments": boot("quiet")}));
    for (spec, expected) in [
        (
            json!({"priority": 200, "kernelarguments": boot("nosmt")}),
            Forecast::Reboot,
        ),
        (
            json!({"priority": 1, "kernelarguments": boot("nosmt")}),
            Forecast::Unchanged,
        ),
        (
            json!({"kernelmodules": [{"name": "zram", "blacklist": true}]}),
            Forecast::MayReboot,
        ),
        (
            json!({"kernelmodules": [{"name": "zram", "autoload": true}]}),
            Forecast::NoReboot,
        ),
        (
            json!({"kubelet": {"topologyManagerPolicy": "restricted"}}),
            Forecast::Drain,
        ),
        (json!({"kubelet": {"maxPods": 200}}), Forecast::NoReboot),
        (json!({"kubeapi": {"priority": 1}}), Forecast::Restart),
    ] {
        let labels = [("node-role.kubernetes.io/control-plane".into(), "".into())].into();
        let nodes = [(
            "a".into(),
            NodeView {
                labels,
                ..NodeView::default()
            },
        )]
        .into();
        let (secrets, new) = (&Default::default(), item("new", spec.clone()));
        let [stored, edited] = [&standing, &new].map(|item| Items {
            items: std::slice::from_ref(item),
            secrets,
        });
        assert_eq!(
            preview(&nodes, stored, edited).nodes[0].forecast,
            expected,
            "{spec}"
        );
    }
}

#[test]
fn an_edit_keeps_the_secret_values_that_it_was_not_shown() {
    let spec = json!({
        "runtimecfg": {"registries": [{"name": "a.test", "host": "m.test", "license": "Bearer hush"}]},
        "kubelet": {"staticPodURLHeader": {"X-Key": "hush"}},
        "kubeapi": {"encryption": {"config": "hush"}},
    });
    let config = item("a", spec).spec.config;
    let (stored, shown) = (json!(config), json!(super::secrets::hide(&config).0));
    assert!(!shown.to_string().contains("hush"));
    let (mut same, mut moved) = (shown.clone(), shown);
    super::secrets::restore(&mut same, &stored).unwrap();
    assert_eq!(same, stored);
    moved["runtimecfg"]["registries"][0]["host"] = json!("elsewhere.test");
    assert!(
        super::secrets::restore(&mut moved, &stored)
            .unwrap_err()
            .contains("elsewhere.test")
    );
}

#[test]
fn a_pod_that_comes_past_the_cordon_is_not_evicted_again() {
    use super::drain::{Treatment, treatment};

    let start = "2030-01-01T00:01:00Z".parse().unwrap();
    let (all, other) = (json!([{"operator": "Exists"}]), json!([{"key": "gpu"}]));
    for (created, tolerations, expected) in [
        ("00:59", &all, Treatment::Evict),
        ("01:00", &all, Treatment::Leave),
        ("01:01", &other, Treatment::Evict),
        ("01:30", &other, Treatment::Leave),
    ] {
        let metadata = json!({"creationTimestamp": format!("2030-01-01T00:{created}Z")});
        let pod =
            json!({"metadata": metadata, "spec": {"containers": [], "tolerations": tolerations}});
        let pod = serde_json::from_value(pod).unwrap();
        assert_eq!(treatment(&pod, start), expected, "{created} {tolerations}");
    }
}
