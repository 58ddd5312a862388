//! containerd, the kubelet, the API server and their certificates.

use super::*;

pub fn encryption(keys: &[&str]) -> String {
    let keys: Vec<_> = keys
        .iter()
        .map(|key| json!({"name": &key[..3], "secret": key}))
        .collect();
    let providers = json!([{"aescbc": {"keys": keys}}, {"identity": {}}]);
    json!({"kind": "EncryptionConfiguration", "resources": [{"resources": ["secrets"], "providers": providers}]})
        .to_string()
}

#[tokio::test]
async fn n10_config_path_becomes_one_folder_and_a_second_mirror_restarts_nothing() {
    let host = FakeHost::new(Family::Debian);
    let registry = "[plugins.'io.containerd.cri.v1.images'.registry]";
    host.write(
        CONTAINERD,
        &format!(
            "version = 3\n{registry}\nconfig_path = '/etc/containerd/certs.d:/etc/docker/certs.d'\n"
        ),
    );
    let hosts = "/etc/containerd/certs.d/docker.io/hosts.toml";
    host.write(hosts, "server = 'https://registry.example.com'\n[host.'https://z.example.com']\nca = '/etc/z.crt'\n");
    let mirror =
        |host| json!({"name": "docker.io", "host": host, "capabilities": ["pull", "resolve"]});
    applies(
        &host,
        &item(json!({"runtimecfg": {"registries": [mirror("z.example.com")]}})),
    )
    .await;
    assert_eq!(
        text(&host, CONTAINERD),
        format!("version = 3\n{registry}\nconfig_path = \"/etc/containerd/certs.d\"\n")
    );
    applies(&host, &item(json!({"runtimecfg": {"registries": [mirror("z.example.com"), mirror("a.example.com")]}})))
        .await;
    assert_eq!(host.starts("containerd"), 1);
    let hosts = text(&host, hosts);
    let places = ["server = ", "z.example.com", "/etc/z.crt", "a.example.com"]
        .map(|part| hosts.find(part).unwrap());
    assert!(places.is_sorted(), "{hosts}");
}

#[tokio::test]
async fn keys_are_written_as_the_files_version_spells_them() {
    let cri = r#"plugins."io.containerd.grpc.v1.cri".containerd"#;
    let wanted = item(
        json!({"runtimecfg": {"pauseimage": "example.com/pause:4", "configSections": [
            {"path": cri, "params": [{"key": "default_runtime_name", "value": "nvidia"}]},
            {"path": format!("{cri}.runtimes.nvidia"), "params": [
                {"key": "runtime_engine", "value": ""}, {"key": "cni_max_conf_num", "value": 0}, {"key": "pod_annotations", "value": []},
            ]},
            {"path": "debug", "exist": false},
        ]}}),
    );
    let old = FakeHost::new(Family::Rhel);
    applies(&old, &wanted).await;
    for part in [
        "# Must match",
        "sandbox_image = \"example.com/pause:4\"",
        "runtime_engine = \"\"",
        "pod_annotations = []",
    ] {
        assert_has(&old, CONTAINERD, part);
    }
    let new = FakeHost::new(Family::Rhel);
    new.write(CONTAINERD, "version = 3\n[debug]\nlevel = 'info'\n");
    applies(&new, &wanted).await;
    assert_has(
        &new,
        CONTAINERD,
        "[plugins.\"io.containerd.cri.v1.runtime\".containerd.runtimes.nvidia]\ncni_max_conf_num = 0",
    );
    assert_has(
        &new,
        CONTAINERD,
        "[plugins.\"io.containerd.cri.v1.images\".pinned_images]\nsandbox = ",
    );
    assert!(
        ["grpc", "runtime_engine", "debug"]
            .iter()
            .all(|part| !text(&new, CONTAINERD).contains(part))
    );
}

#[tokio::test]
async fn another_cgroup_driver_waits_for_a_reboot_and_changes_both_services() {
    let host = FakeHost::new(Family::Debian);
    let wanted = item(
        json!({"runtimecfg": {"cgroupdriver": "cgroupfs"}, "kubelet": {"cgroupDriver": "cgroupfs"}}),
    );
    assert_needs(&pass(&host, &wanted, None).await, Disruption::Reboot);
    assert_eq!(host.writes(), 0);
    applies(&host, &wanted).await;
    assert_has(&host, CONTAINERD, "SystemdCgroup = false");
    assert_eq!(
        (host.reboots(), &configz(&host)["cgroupDriver"]),
        (1, &json!("cgroupfs"))
    );
}

#[tokio::test]
async fn n8_a_new_cpu_policy_drains_and_removes_the_checkpoint_and_max_pods_does_neither() {
    for host in FAMILIES.map(FakeHost::new) {
        let plain = json!({"maxPods": 150, "hairpinMode": "HairpinVeth", "syncFrequency": "30 s"});
        assert_eq!(
            pass(&host, &item(json!({"kubelet": plain})), None).await,
            Outcome::Applied
        );
        assert_eq!(
            (host.starts("kubelet"), &configz(&host)["maxPods"]),
            (1, &json!(150))
        );
        assert!(!host.history().iter().any(|line| line.contains(CHECKPOINT)));

        let pinning =
            item(json!({"kubelet": {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0-1"}}));
        assert_needs(&pass(&host, &pinning, None).await, Disruption::Drain);
        assert_eq!(
            pass(&host, &pinning, Some(Disruption::Drain)).await,
            Outcome::Applied
        );
        let history = host.history();
        let places = [
            "systemctl stop kubelet",
            CHECKPOINT,
            "systemctl start kubelet",
        ]
        .map(|part| history.iter().position(|line| line.contains(part)).unwrap());
        assert!(places.is_sorted());
        assert_has(&host, CHECKPOINT, "static");
        applies(&host, &pinning).await;
        assert_eq!(
            (host.starts("kubelet"), &configz(&host)["maxPods"]),
            (2, &json!(150))
        );
    }
}

#[tokio::test]
async fn kubelet_settings_that_could_not_work_are_refused() {
    let host = FakeHost::control_plane(Family::Debian);
    host.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--max-pods=50\n");
    assert_fails(
        &settle(&host, &item(json!({"kubelet": {"maxPods": 150}}))).await,
        "kubelet",
        "--max-pods=50",
    );
    assert_fails(
        &settle(
            &host,
            &item(json!({"kubelet": {"staticPodPath": "/opt/pods"}})),
        )
        .await,
        "kubelet",
        "control plane",
    );
    assert_eq!(host.writes(), 0);
    applies(&host, &item(json!({"kubelet": {"enableServer": true}}))).await;
    assert_has(
        &host,
        "/etc/default/kubelet",
        "\"--max-pods=50 --config-dir=",
    );
}

#[tokio::test]
async fn before_the_node_joins_the_kubelet_is_configured_and_not_waited_for() {
    let host = FakeHost::new(Family::Debian);
    host.sh("rm -f /var/lib/kubelet/config.yaml; systemctl restart kubelet");
    let wanted = item(
        json!({"kubelet": {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}, "kubeapi": {"priority": 1}}),
    );
    assert_eq!(pass(&host, &wanted, None).await, Outcome::Applied);
    assert_has(
        &host,
        "/etc/kubernetes/kubelet.conf.d/99-refit.conf",
        "static",
    );
}

#[tokio::test]
async fn every_api_server_setting_arrives_with_one_restart_in_the_nodes_turn() {
    let host = FakeHost::control_plane(Family::Debian);
    let api = item(json!({"kubeapi": {
        "resources": {"limits": {"cpu": 2, "memory": "4Gi"}},
        "admissionplugins": {"AlwaysPullImages": true, "DefaultStorageClass": false},
        "featureGates": {"WatchList": true},
        "oidc": {"issuerurl": "https://login.example.com", "clientid": "k8s", "groupsprefix": "$(X):", "cafile": encoded(&*AUTHORITY)},
        "audit": {"policy": encoded("kind: Policy\nrules: [{level: Metadata}]"), "maxbackup": 0},
    }}));
    assert_needs(&pass(&host, &api, None).await, Disruption::Restart);
    applies(&host, &api).await;
    for part in [
        "--enable-admission-plugins=NodeRestriction,AlwaysPullImages",
        "--disable-admission-plugins=DefaultStorageClass",
        "--feature-gates=WatchList=true",
        "--oidc-groups-prefix=$$(X):",
        "--audit-log-maxbackup=0",
        "4Gi",
        "250m",
    ] {
        assert_has(&host, API_MANIFEST, part);
    }
    assert_eq!(
        (
            host.starts("kube-apiserver"),
            host.is_healthy("kube-apiserver")
        ),
        (1, true)
    );
    assert_eq!(
        host.tree()
            .keys()
            .filter(|path| path.starts_with("/etc/kubernetes/manifests/"))
            .count(),
        4
    );
}

#[tokio::test]
async fn oidc_gates_and_plugins_leave_the_api_server_when_they_are_stated_absent() {
    let host = FakeHost::control_plane(Family::Debian);
    let oidc = json!({"issuerurl": "https://login.example.com", "clientid": "k8s", "cafile": encoded(&*AUTHORITY)});
    let present = json!({"oidc": oidc, "featureGates": {"WatchList": true}, "admissionplugins": {"PodSecurity": false}});
    applies(&host, &item(json!({"kubeapi": present}))).await;
    let absent = item(json!({"kubeapi": {
        "oidc": {"state": "absent"},
        "absent": ["featureGates.WatchList", "admissionplugins.PodSecurity"],
    }}));
    let authority = "/etc/kubernetes/refit/oidc-ca.crt";
    assert_needs(&pass(&host, &absent, None).await, Disruption::Restart);
    assert!(host.read(authority).is_some());
    applies(&host, &absent).await;
    let manifest = text(&host, API_MANIFEST);
    for trace in ["oidc", "refit-files", "feature-gates", "PodSecurity"] {
        assert!(!manifest.contains(trace), "{manifest}");
    }
    assert_eq!(
        (host.read(authority), host.starts("kube-apiserver")),
        (None, 2)
    );
}

#[tokio::test]
async fn an_audit_log_is_bounded_unless_the_item_or_the_host_sets_a_limit() {
    let host = FakeHost::control_plane(Family::Debian);
    let policy = encoded("kind: Policy\nrules: [{level: Metadata}]");
    let bare = item(json!({"kubeapi": {"audit": {"policy": policy}}}));
    applies(&host, &bare).await;
    assert_has(&host, API_MANIFEST, "--audit-log-maxsize=100");
    assert_has(&host, API_MANIFEST, "--audit-log-maxbackup=10");
    applies(
        &host,
        &item(json!({"kubeapi": {"audit": {"maxbackup": 3}}})),
    )
    .await;
    applies(&host, &bare).await;
    assert_has(&host, API_MANIFEST, "--audit-log-maxbackup=3");
}

#[tokio::test]
async fn the_default_items_restart_nothing_at_first_and_renew_well_before_expiry() {
    let items = include_str!("../../../deploy/node/items.yaml");
    let manifests: Vec<_> = serde_saphyr::from_multiple(items)
        .unwrap()
        .into_iter()
        .map(|object| Manifest {
            source: "items.yaml".into(),
            object,
        })
        .collect();
    let labels = [
        ("kubernetes.io/os", "linux"),
        ("node-role.kubernetes.io/control-plane", ""),
    ];
    let labels = labels.map(|(key, value)| (key.into(), value.into())).into();
    let defaults = apply::load(&manifests, &labels).unwrap();
    for (age, days_to_renewal) in [(200, 101), (340, 8)] {
        let host = FakeHost::control_plane(Family::Debian);
        host.advance(DAY * age);
        assert_eq!(pass(&host, &defaults, None).await, Outcome::Applied);
        let services = ["containerd", "kubelet", "etcd", "kube-apiserver"];
        assert_eq!(services.map(|service| host.starts(service)), [0; 4]);
        host.advance(DAY * days_to_renewal);
        assert_needs(&pass(&host, &defaults, None).await, Disruption::Restart);
    }
    let about_to_expire = FakeHost::control_plane(Family::Debian);
    about_to_expire.advance(DAY * 360);
    assert_needs(
        &pass(&about_to_expire, &defaults, None).await,
        Disruption::Restart,
    );
}

#[tokio::test]
async fn certificates_are_renewed_when_due_and_each_pod_restarts_once() {
    for (period, days) in [(30, 31), (365, 330)] {
        let (host, wanted) = (
            FakeHost::control_plane(Family::Rhel),
            item(json!({"kubecerts": {"rotationperiod": period}})),
        );
        let certificate = || text(&host, "/etc/kubernetes/pki/apiserver.crt");
        let old = certificate();
        host.advance(DAY * (days - 4));
        assert_eq!(pass(&host, &wanted, None).await, Outcome::Applied);
        host.advance(DAY * 4);
        assert_needs(&pass(&host, &wanted, None).await, Disruption::Restart);
        applies(&host, &wanted).await;
        assert_ne!(certificate(), old);
        assert_eq!(
            [
                "etcd",
                "kube-apiserver",
                "kube-controller-manager",
                "kube-scheduler"
            ]
            .map(|pod| host.starts(pod)),
            [1; 4]
        );
    }
}

#[tokio::test]
async fn what_is_safe_goes_ahead_of_a_grant_and_containerd_still_restarts_once() {
    let host = FakeHost::new(Family::Debian);
    let wanted = item(json!({
        "certificates": [{"name": "ca", "content": authority()}],
        "runtimecfg": {"pauseimage": "example.com/pause:4"},
        "sysctl": {"param": {"kernel.panic": "10"}},
        "kubelet": {"topologyManagerPolicy": "restricted"},
    }));
    assert_needs(&pass(&host, &wanted, None).await, Disruption::Drain);
    assert_has(&host, "/proc/sys/kernel/panic", "10");
    applies(&host, &wanted).await;
    assert_eq!(
        ["containerd", "kubelet"].map(|service| host.starts(service)),
        [1, 1]
    );
}
