//! Changes that break containerd, the kubelet or the API server.

use refit_mocks::host::Package;

use super::*;

/// The service that each breaks, and the section at fault.
fn breaking_items() -> Vec<(&'static str, &'static str, Wanted)> {
    let cri = r#"plugins."io.containerd.grpc.v1.cri".containerd"#;
    let unknown_runtime =
        json!([{"path": cri, "params": [{"key": "default_runtime_name", "value": "none"}]}]);
    vec![
        (
            "containerd",
            "runtimecfg",
            item(json!({"runtimecfg": {"configSections": unknown_runtime}})),
        ),
        (
            "containerd",
            "files",
            item(json!({"files": [{"path": CONTAINERD, "content": "[[not toml"}]})),
        ),
        (
            "kubelet",
            "kubelet",
            item(json!({"kubelet": {"featureGates": {"NoSuchGate": true}}})),
        ),
        (
            "kube-apiserver",
            "kubeapi",
            item(json!({"kubeapi": {"admissionplugins": {"NoSuchPlugin": true}}})),
        ),
    ]
}

fn configuration(host: &FakeHost) -> [Option<String>; 4] {
    [
        CONTAINERD,
        API_MANIFEST,
        "/etc/default/kubelet",
        "/etc/kubernetes/kubelet.conf.d/99-refit.conf",
    ]
    .map(|path| host.read(path))
}

#[tokio::test]
async fn a_change_that_breaks_a_service_is_undone_and_not_tried_again() {
    for (service, section, wanted) in breaking_items() {
        let host = FakeHost::control_plane(Family::Debian);
        let good = configuration(&host);
        assert_fails(
            &settle(&host, &wanted).await,
            section,
            "the last good configuration is back",
        );
        assert!(host.is_healthy(service));
        assert_eq!(configuration(&host), good);
        let writes = host.writes();
        assert_fails(
            &settle(&host, &wanted).await,
            section,
            &format!("broke {service}"),
        );
        assert_eq!(host.writes(), writes);
        applies(&host, &item(json!({"kubelet": {"maxPods": 90}}))).await;
    }
}

#[tokio::test]
async fn the_host_recovers_by_itself_wherever_the_agent_dies() {
    let image = FakeHost::control_plane(Family::Debian);
    for (service, section, wanted) in breaking_items() {
        let mut found_broken = 0;
        for point in 0.. {
            let host = image.duplicate();
            let process = host.process_killed_after(point);
            live(&process, &wanted).await;
            if !process.was_killed() {
                break;
            }
            let after_power_cut = host.duplicate();
            after_power_cut.reset();
            for host in [host, after_power_cut] {
                host.advance(Duration::from_secs(30));
                found_broken += usize::from(!host.is_healthy(service));
                (0..3).for_each(|_| host.advance(Duration::from_secs(60)));
                assert!(
                    host.is_healthy(service),
                    "{service} stays down after kill point {point}"
                );
                // Most points differ only in how long the agent had waited.
                if point < 16 || point % 8 == 0 {
                    assert_fails(
                        &settle(&host, &wanted).await,
                        section,
                        &format!("broke {service}"),
                    );
                    assert_eq!(
                        configuration(&host),
                        configuration(&image),
                        "kill point {point}"
                    );
                }
            }
        }
        assert!(found_broken > 0, "no kill point left {service} broken");
    }
}

#[tokio::test]
async fn n8_the_rollback_removes_the_checkpoint_again() {
    let host = FakeHost::new(Family::Rhel);
    host.set_faults(|faults| {
        faults
            .fatal_settings
            .push(("kubelet".into(), "reservedSystemCPUs".into()))
    });
    let wanted =
        item(json!({"kubelet": {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0-1"}}));
    assert_fails(
        &settle(&host, &wanted).await,
        "kubelet",
        "the last good configuration is back",
    );
    assert!(host.is_healthy("kubelet"));
    assert_has(&host, CHECKPOINT, "none");
    assert_eq!(
        host.history()
            .iter()
            .filter(|line| line.starts_with(&format!("rm -f {CHECKPOINT}")))
            .count(),
        2
    );
}

#[tokio::test]
async fn a_containerd_package_that_does_not_start_gives_way_to_the_old_one() {
    for host in FAMILIES.map(FakeHost::new) {
        let unit = "/usr/lib/systemd/system/containerd.service";
        let files = vec![
            (unit.into(), text(&host, unit)),
            ("/usr/bin/containerd".into(), "faulty build".into()),
        ];
        host.publish(Package {
            files,
            ..Package::new("containerd", "2.0.0-1")
        });
        host.set_faults(|faults| {
            faults
                .fatal_settings
                .push(("containerd".into(), "faulty build".into()))
        });
        let wanted = item(json!({"packages": [{"name": "containerd", "version": "2.0.0-1"}]}));
        assert_needs(&pass(&host, &wanted, None).await, Disruption::Drain);
        assert_fails(
            &settle(&host, &wanted).await,
            "packages",
            "the last good configuration is back",
        );
        assert!(host.is_healthy("containerd"));
    }
}

#[tokio::test]
async fn a_change_that_cannot_be_verified_is_not_made() {
    let host = FakeHost::new(Family::Debian);
    host.sh("rm -f /usr/bin/curl");
    assert_fails(
        &settle(&host, &item(json!({"kubelet": {"maxPods": 90}}))).await,
        "kubelet",
        "curl: not found",
    );
    assert_eq!(host.starts("kubelet"), 0);
}

#[tokio::test]
async fn two_sections_that_disagree_about_a_file_do_not_fight() {
    let host = FakeHost::new(Family::Debian);
    let files = json!([{"path": CONTAINERD, "content": "version = 2\n"}]);
    let wanted = item(json!({"files": files, "runtimecfg": {"pauseimage": "example.com/pause:4"}}));
    assert_fails(
        &settle(&host, &wanted).await,
        "runtimecfg",
        "the files section",
    );
    assert_eq!(host.starts("containerd"), 0);
}
