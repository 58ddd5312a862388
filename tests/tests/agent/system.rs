//! The sections that configure the operating system.

use refit_agent::host::Attributes;

use super::*;

#[tokio::test]
async fn a_user_gets_a_group_a_home_and_keys_and_can_own_files() {
    for family in FAMILIES {
        let host = FakeHost::new(family);
        let spec = |shell, key| {
            item(json!({
                "users": [{"username": "ops", "group": "admins", "shell": shell, "sshkeys": [key]}],
                "files": [
                    {"path": "/srv/a/b.txt", "content": "one\n", "mode": "0640", "owner": "ops", "group": "admins"},
                    {"path": "/etc/kubernetes", "type": "directory", "mode": "0600"},
                ],
            }))
        };
        applies(&host, &spec("/bin/bash", "ssh-ed25519 OLD")).await;
        assert_has(&host, "/etc/passwd", "ops:x:1001:2002::/home/ops:/bin/bash");
        let keys = "/home/ops/.ssh/authorized_keys";
        for (path, mode) in [
            ("/home/ops/.ssh", 0o700),
            (keys, 0o600),
            ("/srv/a/b.txt", 0o640),
        ] {
            assert_eq!(
                host.attributes(path),
                Some(Attributes {
                    mode,
                    uid: 1001,
                    gid: 2002
                }),
                "{path}"
            );
        }
        assert_eq!(
            host.attributes("/etc/kubernetes"),
            Some(Attributes::root(0o600))
        );

        host.sh(&format!("echo ssh-ed25519 THEIRS >>{keys}"));
        applies(&host, &spec("/sbin/nologin", "ssh-ed25519 NEW")).await;
        assert_has(&host, "/etc/passwd", "/home/ops:/sbin/nologin");
        assert_eq!(
            ["OLD", "NEW", "THEIRS"].map(|key| text(&host, keys).contains(key)),
            [false, true, true]
        );
    }
}

#[tokio::test]
async fn sysctls_modules_and_swap_hold_across_a_reboot_and_outlive_their_item() {
    for family in FAMILIES {
        let host = FakeHost::new(family);
        host.sh("echo /swap.img none swap sw 0 0 >>/etc/fstab");
        host.reset();
        assert_has(&host, "/proc/swaps", "/swap.img");
        let wanted = item(json!({
            "sysctl": {"param": {
                "net.bridge.bridge-nf-call-iptables": "1",
                "net/ipv4/conf/eth0.100/rp_filter": "2",
                "net.ipv4.ip_local_port_range": "1024 65000",
            }},
            "kernelmodules": [
                {"name": "dummy", "autoload": true, "options": ["numdummies=2"], "optionsfile": "net"},
                {"name": "ext4", "autoload": true},
                {"name": "zram", "blacklist": true},
            ],
            "swap": {},
        }));
        applies(&host, &wanted).await;
        applies(
            &host,
            &item(json!({"sysctl": {"param": {"kernel.panic": "10"}}})),
        )
        .await;
        assert_eq!(host.reboots(), 1);
        for _ in ["now", "after a reboot"] {
            assert_has(&host, "/proc/sys/net/bridge/bridge-nf-call-iptables", "1");
            assert_has(&host, "/proc/sys/net/ipv4/conf/eth0.100/rp_filter", "2");
            assert_has(
                &host,
                "/proc/sys/net/ipv4/ip_local_port_range",
                "1024\t65000",
            );
            assert_has(&host, "/proc/modules", "dummy ");
            assert!(!text(&host, "/proc/swaps").contains("/swap.img"));
            host.reset();
        }
        assert_has(&host, "/boot/initrd.img", "blacklist zram");
        assert_has(
            &host,
            "/etc/modprobe.d/net.conf",
            "options dummy numdummies=2",
        );

        let banned = item(json!({"kernelmodules": [{"name": "dummy", "blacklist": true}]}));
        assert_needs(&pass(&host, &banned, None).await, Disruption::Reboot);
        applies(&host, &banned).await;
        assert!(!text(&host, "/proc/modules").contains("dummy"));
    }
}

#[tokio::test]
async fn a_sysctl_that_the_kernel_refuses_fails_alone_and_is_not_stored() {
    let host = FakeHost::new(Family::Debian);
    let wanted = item(
        json!({"sysctl": {"param": {"kernel.panic": "soon", "vm.nothing": "1", "vm.overcommit_memory": "1"}}}),
    );
    let Outcome::Failed(errors) = settle(&host, &wanted).await else {
        panic!("it was applied")
    };
    assert_eq!(
        errors.iter().map(|error| &error.key).collect::<Vec<_>>(),
        ["kernel.panic", "vm.nothing"]
    );
    assert_eq!(
        text(&host, "/etc/sysctl.d/9999-shturval-items.conf"),
        "vm.overcommit_memory = 1\n"
    );
}

#[tokio::test]
async fn one_item_installs_starts_and_configures_a_time_daemon() {
    for (family, package, unit, path) in [
        (
            Family::Debian,
            "chrony",
            "chronyd",
            "/etc/chrony/chrony.conf",
        ),
        (Family::Debian, "ntp", "ntpd", "/etc/ntpsec/ntp.conf"),
        (Family::Rhel, "chrony", "chronyd", "/etc/chrony.conf"),
        (Family::Rhel, "ntp", "ntpd", "/etc/ntp.conf"),
    ] {
        let (host, ntp) = (
            FakeHost::new(family),
            json!({"servers": ["time.example.com"]}),
        );
        assert_fails(
            &settle(&host, &item(json!({"ntp": ntp}))).await,
            "ntp",
            "install it under packages",
        );
        let units = json!([{"name": unit, "active": true, "enabled": true}]);
        applies(
            &host,
            &item(json!({"ntp": ntp, "packages": [{"name": package}], "systemdunits": units})),
        )
        .await;
        assert_has(&host, path, "server time.example.com iburst");
        assert!(!text(&host, path).contains("pool"));
        assert_has(
            &host,
            path,
            if package == "ntp" {
                "tos minclock 4 minsane 1\n"
            } else {
                "minsources 1\n"
            },
        );
        assert_has(&host, "/etc/localtime", "UTC");
        host.reset();
        assert!(host.sh(&format!("systemctl is-active {unit}")).succeeded());
        assert!(!host.is_healthy("systemd-timesyncd"));
    }
}

#[tokio::test]
async fn a_unit_from_a_file_is_started_stopped_and_refused_when_masked() {
    let host = FakeHost::new(Family::Rhel);
    let file = json!({"path": "/etc/systemd/system/app.service", "content": "[Install]\nWantedBy=multi-user.target\n"});
    let spec = |on| {
        item(
            json!({"files": [file], "systemdunits": [{"name": "app", "active": on, "enabled": on}]}),
        )
    };
    for on in [true, false] {
        applies(&host, &spec(on)).await;
        assert_eq!(host.is_healthy("app"), on);
        host.reset();
        assert_eq!(host.is_healthy("app"), on);
    }
    host.sh("systemctl mask app");
    assert_fails(&settle(&host, &spec(true)).await, "systemdunits", "masked");
}

fn boot_item() -> Wanted {
    item(json!({"kernelarguments": [
        {"param": "GRUB_CMDLINE_LINUX", "value": "console=ttyS0 hugepages=4"},
        {"param": "GRUB_TIMEOUT", "exist": false},
    ]}))
}

#[tokio::test]
async fn n11_boot_entries_are_updated_before_the_one_reboot() {
    for (family, entry) in [
        (Family::Rhel, "/boot/loader/entries/linux.conf"),
        (Family::Debian, "/boot/grub/grub.cfg"),
    ] {
        let (host, wanted) = (FakeHost::new(family), boot_item());
        host.write(
            "/etc/default/grub.d/50-cloud.cfg",
            "GRUB_CMDLINE_LINUX=cloud\nGRUB_TIMEOUT=9\n",
        );
        assert_needs(
            &pass(&host, &wanted, Some(Disruption::Drain)).await,
            Disruption::Reboot,
        );
        assert_eq!(host.writes(), 0);
        assert_eq!(
            pass(&host, &wanted, Some(Disruption::Reboot)).await,
            Outcome::RebootDue
        );
        assert_has(&host, entry, "hugepages=4");
        applies(&host, &wanted).await;
        assert_has(&host, "/proc/cmdline", "hugepages=4");

        host.sh("echo GRUB_TIMEOUT=3 >>/etc/default/grub");
        assert_eq!(pass(&host, &wanted, None).await, Outcome::Applied);
        assert!(!text(&host, "/etc/default/grub").contains("GRUB_TIMEOUT"));
        assert_eq!(host.reboots(), 1);
    }
}

#[tokio::test]
async fn n11_an_argument_that_is_missing_after_the_reboot_fails_with_no_second_one() {
    let (host, wanted) = (FakeHost::new(Family::Rhel), boot_item());
    host.set_faults(|faults| faults.stale_boot_loader = true);
    for _ in 0..2 {
        assert_fails(
            &settle(&host, &wanted).await,
            "kernelarguments",
            "/proc/cmdline lacks hugepages=4",
        );
    }
    assert_eq!(host.reboots(), 1);
}

#[tokio::test]
async fn n11_entries_that_do_not_take_the_argument_fail_before_any_reboot() {
    let host = FakeHost::new(Family::Rhel);
    host.write(
        "/boot/loader/entries/vendor.conf",
        "options root=LABEL=root\n",
    );
    assert_fails(
        &settle(&host, &boot_item()).await,
        "kernelarguments",
        "boot entries lack",
    );
    assert_eq!(host.reboots(), 0);
}

#[tokio::test]
async fn n7_a_file_in_the_way_fails_before_any_drain_and_deleting_the_item_recovers() {
    let host = FakeHost::new(Family::Debian);
    host.write("/opt/x", "mine");
    let kubelet = json!({"topologyManagerPolicy": "restricted"});
    let outcome = pass(
        &host,
        &item(json!({"files": [{"path": "/opt/x/y", "content": "y"}], "kubelet": kubelet})),
        None,
    )
    .await;
    assert_fails(&outcome, "files", "/opt/x is not a folder");
    assert_eq!((text(&host, "/opt/x").as_str(), host.writes()), ("mine", 0));
    assert_needs(
        &pass(&host, &item(json!({"kubelet": kubelet})), None).await,
        Disruption::Drain,
    );
    applies(&host, &item(json!({}))).await;
}

#[tokio::test]
async fn the_family_comes_from_os_release() {
    for (family, release, is_known) in [
        (Family::Debian, "ID=astra\n", true),
        (Family::Debian, "ID=ubuntu\nID_LIKE=debian\n", true),
        (
            Family::Rhel,
            "ID=\"redos\"\nID_LIKE=\"rhel centos fedora\"\n",
            true,
        ),
        (Family::Debian, "ID=altlinux\n", false),
    ] {
        let host = FakeHost::new(family);
        host.write("/etc/os-release", release);
        let outcome = settle(&host, &item(json!({"packages": [{"name": "jq"}]}))).await;
        assert_eq!(
            (
                outcome == Outcome::Applied,
                host.read("/usr/bin/jq").is_some()
            ),
            (is_known, is_known),
            "{outcome:?}"
        );
    }
}

#[tokio::test]
#[ignore = "needs REFIT_FIXTURES"]
async fn the_published_items_apply_on_both_families() {
    let labels = [
        ("kubernetes.io/os", "linux"),
        ("node-role.kubernetes.io/control-plane", ""),
        ("node-role.kubernetes.io/gpu", ""),
    ];
    let labels = labels.map(|(key, value)| (key.into(), value.into())).into();
    let files = std::fs::read_dir(refit_tests::fixture("node-config-items"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let files: Vec<_> = files
        .filter(|path| path.extension().is_some_and(|end| end == "yaml"))
        .collect();
    assert_eq!(files.len(), 19);
    for file in files {
        let wanted = apply::load(
            &refit_crds::manifests::read(std::slice::from_ref(&file), "default").unwrap(),
            &labels,
        )
        .unwrap();
        // The fake host has no network: it knows only the addresses that it is told to serve.
        for host in FAMILIES.map(FakeHost::control_plane) {
            trust(&host, &AUTHORITY);
            host.serve("example.com:443", &AUTHORITY);
            for repository in &wanted.config.repositories {
                host.write("/etc/apt/trusted.gpg.d/vendor.asc", &repository.address);
                host.publish(refit_mocks::host::Package {
                    origin: repository.address.clone(),
                    ..Default::default()
                });
            }
            if file.ends_with("ntp-servers.yaml") {
                applies(&host, &item(json!({"packages": [{"name": "chrony"}]}))).await;
            }
            if file.ends_with("oidc.yaml") {
                assert_fails(&settle(&host, &wanted).await, "kubeapi", "oidc.cafile");
                assert_eq!(host.writes(), 0);
            } else {
                applies(&host, &wanted).await;
            }
        }
    }
}
