//! The kubelet's reservations, its checks of the kernel, and taking its settings back.

use super::*;

fn kubelet(settings: Value) -> Wanted {
    item(json!({"kubelet": settings}))
}

#[tokio::test]
async fn a_kubelet_that_protects_the_kernel_starts_after_a_reboot() {
    for host in FAMILIES.map(FakeHost::new) {
        applies(&host, &kubelet(json!({"protectKernelDefaults": true}))).await;
        host.reset();
        assert!(host.is_healthy("kubelet"));

        // The kubelet keeps the setting when its item is deleted.
        let panic = json!({"param": {"kernel.panic": "5"}});
        let outcome = settle(&host, &item(json!({"sysctl": panic}))).await;
        assert_fails(
            &outcome,
            "sysctl",
            "does not start unless kernel.panic is 10",
        );
        applies(
            &host,
            &item(json!({"sysctl": panic, "kubelet": {"absent": ["protectKernelDefaults"]}})),
        )
        .await;
    }
}

#[tokio::test]
async fn protecting_the_kernel_is_refused_where_a_boot_would_set_other_values() {
    let protects = json!({"protectKernelDefaults": true});
    for path in ["/etc/sysctl.d/tuning.conf", "/usr/lib/sysctl.d/tuning.conf"] {
        let host = FakeHost::new(Family::Debian);
        host.write(path, "vm/overcommit_memory = 2\n");
        assert_fails(
            &settle(&host, &kubelet(protects.clone())).await,
            "kubelet",
            path,
        );
        assert_eq!(host.writes(), 0);
    }
    let both = item(json!({"kubelet": protects, "sysctl": {"param": {"vm.panic_on_oom": "1"}}}));
    assert_fails(
        &settle(&FakeHost::new(Family::Rhel), &both).await,
        "kubelet",
        "the sysctl section",
    );
}

#[tokio::test]
async fn a_setting_that_is_taken_back_returns_to_the_hosts_own_value() {
    let (host, main) = (
        FakeHost::new(Family::Debian),
        "/var/lib/kubelet/config.yaml",
    );
    let absent =
        kubelet(json!({"absent": ["maxPods", "featureGates.WatchList", "serverTLSBootstrap"]}));
    applies(&host, &absent).await;
    assert_eq!(host.writes(), 0);

    host.write(main, &(text(&host, main) + "maxPods: 60\n"));
    let gates = json!({"WatchList": true, "GracefulNodeShutdown": false});
    applies(
        &host,
        &kubelet(json!({"maxPods": 150, "featureGates": gates})),
    )
    .await;
    applies(&host, &absent).await;
    assert_eq!(
        configz(&host)["featureGates"],
        json!({"GracefulNodeShutdown": false})
    );
    assert_eq!(configz(&host)["maxPods"], 60);
}

#[tokio::test]
async fn reservations_apply_on_a_drained_node_and_unnamed_signals_keep_their_defaults() {
    let host = FakeHost::new(Family::Rhel);
    let wanted = kubelet(json!({
        "systemReserved": {"cpu": 1, "ephemeral-storage": "1Gi"},
        "kubeReserved": {"pid": 1000},
        "evictionHard": {"memory.available": "500Mi"},
    }));
    assert_needs(&pass(&host, &wanted, None).await, Disruption::Drain);
    applies(&host, &wanted).await;
    let running = configz(&host);
    assert_eq!(
        running["systemReserved"],
        json!({"cpu": "1", "ephemeral-storage": "1Gi"})
    );
    assert_eq!(running["kubeReserved"], json!({"pid": "1000"}));
    assert_eq!(running["evictionHard"]["memory.available"], "500Mi");
    assert_eq!(running["evictionHard"]["nodefs.available"], "10%");

    // The static policy's checkpoint depends on the reserved CPUs.
    for cpu in [1, 2] {
        applies(
            &host,
            &kubelet(json!({"cpuManagerPolicy": "static", "systemReserved": {"cpu": cpu}})),
        )
        .await;
    }
    let soft = kubelet(json!({"evictionSoft": {"memory.available": "1Gi"}}));
    assert_fails(
        &settle(&host, &soft).await,
        "kubelet",
        "evictionSoftGracePeriod needs it",
    );
}

#[tokio::test]
async fn a_reservation_wins_over_the_sizing_drop_in_of_an_image() {
    let (host, folder) = (
        FakeHost::new(Family::Debian),
        "/var/lib/kubelet/kubelet.conf.d",
    );
    let unit = "/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf";
    host.write(
        unit,
        &text(&host, unit).replace("config.yaml", &format!("config.yaml --config-dir {folder}")),
    );
    let sizing = |name, reserved| {
        let file = json!({"apiVersion": "v1beta1", "kind": "KubeletConfiguration", "systemReserved": reserved});
        host.write(&format!("{folder}/{name}"), &file.to_string());
    };
    sizing(
        "kubelet-resource-sizing.conf",
        json!({"cpu": "70m", "memory": "1Gi"}),
    );
    host.sh("systemctl daemon-reload; systemctl restart kubelet");
    applies(&host, &kubelet(json!({"maxPods": 150}))).await;
    let wanted = kubelet(json!({"systemReserved": {"cpu": "500m"}}));
    applies(&host, &wanted).await;
    assert_eq!(
        configz(&host)["systemReserved"],
        json!({"cpu": "500m", "memory": "1Gi"})
    );
    assert_eq!(configz(&host)["maxPods"], 150);
    assert_eq!(host.read(&format!("{folder}/99-refit.conf")), None);
    assert_eq!(text(&host, "/etc/default/kubelet"), "KUBELET_EXTRA_ARGS=\n");

    sizing("zzz.conf", json!({"cpu": "1"}));
    assert_fails(
        &settle(&host, &wanted).await,
        "kubelet",
        "sets systemReserved as well",
    );
}

#[tokio::test]
async fn a_flag_that_beats_a_map_or_a_switch_fails_the_setting() {
    for (flag, settings) in [
        (
            "--eviction-hard=nodefs.available<0%",
            json!({"evictionHard": {"memory.available": "1Gi"}}),
        ),
        (
            "--system-reserved cpu=1",
            json!({"systemReserved": {"cpu": 2}}),
        ),
        (
            "--feature-gates=WatchList=false",
            json!({"featureGates": {"WatchList": true}}),
        ),
        (
            "--protect-kernel-defaults",
            json!({"protectKernelDefaults": false}),
        ),
    ] {
        let host = FakeHost::new(Family::Debian);
        host.write(
            "/etc/default/kubelet",
            &format!("KUBELET_EXTRA_ARGS=\"{flag} --v=2\"\n"),
        );
        assert_fails(
            &settle(&host, &kubelet(settings)).await,
            "kubelet",
            "which beats",
        );
    }
    let host = FakeHost::new(Family::Debian);
    let flags = "--feature-gates=WatchList=false --system-reserved=cpu=1 --kube-reserved-cgroup=/a";
    host.write(
        "/etc/default/kubelet",
        &format!("KUBELET_EXTRA_ARGS=\"{flags}\"\n"),
    );
    let agreeing = json!({
        "featureGates": {"GracefulNodeShutdown": true}, "systemReserved": {"cpu": 1}, "kubeReserved": {"cpu": 1},
    });
    applies(&host, &kubelet(agreeing)).await;
}
