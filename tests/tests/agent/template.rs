//! Making a template of a fake host, and checking one in a folder.

use std::{collections::BTreeSet, fs, os::unix::fs::symlink};

use refit_agent::template::{RECORD, Recipe, Subject, check, prepare};
use refit_mocks::host::Package;

use super::*;
use crate::install::mirror;

const REGISTRY: &str = "registry.example.com";
const VERSION: &str = "v1.35.1";

/// A VM that boots with cgroup v1, has swap and an identity, and lacks cloud-init.
fn stock(family: Family) -> (FakeHost, Recipe) {
    let host = FakeHost::new(family);
    let (plugins, grow, boot) = match family {
        Family::Debian => ("/usr/lib/cni", "cloud-guest-utils", "update-grub"),
        Family::Rhel => (
            "/usr/libexec/cni",
            "cloud-utils-growpart",
            "grub2-mkconfig -o /boot/grub2/grub.cfg --update-bls-cmdline",
        ),
    };
    let with = |name: &str, paths: &[&str]| {
        let files = paths.iter().map(|path| {
            (
                path.to_string(),
                "[Install]\nWantedBy=cloud-init.target\n".into(),
            )
        });
        host.publish(Package {
            files: files.collect(),
            ..Package::new(name, "1-1")
        });
    };
    with(
        "cloud-init",
        &[
            "/usr/bin/cloud-init",
            "/usr/lib/systemd/system/cloud-final.service",
        ],
    );
    with("iptables", &["/usr/sbin/iptables"]);
    with("conntrack-tools", &["/usr/sbin/conntrack"]);
    with(grow, &["/usr/bin/growpart"]);
    with(
        "containernetworking-plugins",
        &[&format!("{plugins}/loopback")],
    );
    host.write(
        "/etc/default/grub",
        "GRUB_CMDLINE_LINUX=\"systemd.unified_cgroup_hierarchy=0\"\n",
    );
    host.write("/etc/fstab", "/swapfile none swap sw 0 0\n");
    for path in [
        "/etc/machine-id",
        "/etc/ssh/ssh_host_ed25519_key",
        "/tmp/refit-agent",
    ] {
        host.write(path, "its own");
    }
    host.sh("mkdir -p /usr/local/bin");
    host.sh(boot);
    host.reset();
    host.serve(REGISTRY, "");
    let recipe = Recipe {
        version: VERSION.parse().unwrap(),
        source: mirror(&host, &VERSION[1..]),
        packages: None,
        images: None,
        image_repository: Some(REGISTRY.into()),
        agent: "/tmp/refit-agent".into(),
        agent_service: true,
    };
    (host, recipe)
}

async fn faults(subject: Subject<'_>) -> BTreeSet<String> {
    check(subject, &VERSION.parse().unwrap())
        .await
        .unwrap()
        .into_iter()
        .map(|finding| finding.code)
        .collect()
}

#[tokio::test]
async fn a_stock_vm_of_either_family_becomes_a_template_wherever_the_first_run_is_killed() {
    for family in FAMILIES {
        let (fresh, recipe) = stock(family);
        let before = faults(Subject::Running(&fresh.process())).await;
        for code in [
            "BootsCgroupV1",
            "SwapOn",
            "LacksProgram",
            "KeepsIdentity",
            "KernelSetting",
        ] {
            assert!(before.contains(&format!("Template{code}")), "{before:?}");
        }
        for operations in (0..).step_by(3) {
            let host = fresh.duplicate();
            let doomed = host.process_killed_after(operations);
            let ended = doomed.run(prepare(&doomed, &recipe, &|_| ())).await;
            assert_eq!(host.read(RECORD).is_some(), ended.is_some(), "{ended:?}");
            prepare(&host.process(), &recipe, &|_| ()).await.unwrap();
            assert_eq!(
                faults(Subject::Running(&host.process())).await,
                BTreeSet::new(),
                "{family:?} {operations}"
            );
            assert_eq!(host.unknown_commands(), [""; 0]);
            if ended.is_some() {
                assert_has(&host, RECORD, VERSION);
                assert!(host.read("/opt/cni/bin/loopback").is_some());
                break;
            }
        }
    }
}

#[tokio::test]
async fn login_keys_a_fixed_address_and_a_firewall_are_found_and_cleared() {
    let (host, recipe) = stock(Family::Rhel);
    host.write(
        "/etc/passwd",
        "root:x:0:0::/root:/bin/sh\nops:x:1000:100::/srv/ops:/bin/sh\n",
    );
    let doomed = [
        ("/root/.ssh/authorized_keys", "ssh-ed25519 AAAA"),
        ("/srv/ops/.ssh/authorized_keys2", "ssh-ed25519 AAAA"),
        ("/etc/netplan/00-installer-config.yaml", "network: {}"),
        (
            "/etc/NetworkManager/system-connections/ens192.nmconnection",
            "address1=192.0.2.9/24",
        ),
        (
            "/etc/sysconfig/network-scripts/ifcfg-eth0",
            "IPADDR=192.0.2.9",
        ),
        (
            "/etc/network/interfaces",
            "iface eth0 inet static\n  address 192.0.2.9/24",
        ),
    ];
    let kept = [
        (
            "/etc/sysconfig/network-scripts/ifcfg-lo",
            "IPADDR=127.0.0.1",
        ),
        ("/etc/systemd/network/any.network", "[Network]\nDHCP=yes"),
    ];
    doomed
        .iter()
        .chain(&kept)
        .for_each(|(path, text)| host.write(path, text));
    host.write(
        "/usr/lib/systemd/system/firewalld.service",
        "[Install]\nWantedBy=multi-user.target\n",
    );
    host.sh("systemctl enable firewalld");

    let findings = check(Subject::Running(&host.process()), &recipe.version)
        .await
        .unwrap();
    for subject in doomed
        .map(|(path, _)| path)
        .into_iter()
        .chain(["firewalld.service"])
    {
        assert!(
            findings.iter().any(|it| it.subject == subject),
            "{subject}: {findings:#?}"
        );
    }
    prepare(&host.process(), &recipe, &|_| ()).await.unwrap();
    assert_eq!(
        faults(Subject::Running(&host.process())).await,
        BTreeSet::new()
    );
    assert!(
        doomed
            .iter()
            .all(|(path, old)| host.read(path).as_deref() != Some(old))
    );
    assert!(kept.iter().all(|(path, old)| text(&host, path) == *old));
}

#[tokio::test]
async fn a_host_that_has_been_a_node_is_refused_untouched() {
    let (host, recipe) = stock(Family::Debian);
    host.write("/etc/kubernetes/kubelet.conf", "");
    let refusal = prepare(&host.process(), &recipe, &|_| ())
        .await
        .unwrap_err();
    assert!(
        refusal.to_string().contains("is or was a node") && host.writes() == 0,
        "{refusal}"
    );
}

#[tokio::test]
async fn a_mounted_image_is_read_inside_its_own_root() -> anyhow::Result<()> {
    let (image, outside) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let version = VERSION.parse()?;
    let refusal = check(Subject::Image(image.path()), &version)
        .await
        .unwrap_err();
    assert!(
        refusal
            .to_string()
            .contains("not a mounted root file system")
    );

    let at = |path: &str| image.path().join(path);
    ["etc", "usr/bin", "opt"]
        .iter()
        .try_for_each(|folder| fs::create_dir_all(at(folder)))?;
    fs::write(at("opt/kubelet"), b"\x7fELF\0v1.34.3\0")?;
    symlink("/opt/kubelet", at("usr/bin/kubelet"))?;
    fs::write(outside.path().join("kubeadm"), b"\0v1.35.1\0")?;
    symlink(outside.path().join("kubeadm"), at("usr/bin/kubeadm"))?;
    fs::write(at("etc/fstab"), "\u{feff}/swapfile none swap sw 0 0\r\n")?;
    fs::write(at("etc/machine-id"), "0123\n")?;
    let findings = check(Subject::Image(image.path()), &version).await?;
    let blocks = |message: &str| {
        findings
            .iter()
            .any(|finding| finding.blocks() && finding.message.starts_with(message))
    };
    for message in [
        "kubelet is v1.34.3, not",
        "kubeadm is not installed",
        "/swapfile is swap",
        "every clone would share",
    ] {
        assert!(blocks(message), "{message}: {findings:#?}");
    }
    Ok(())
}

#[tokio::test]
async fn on_a_vmware_guest_its_datasource_is_put_before_ovf() {
    for (stated, mended) in [
        (
            Some("[NoCloud, OVF, VMware, None]"),
            Some(r#"["VMware","NoCloud","OVF","None"]"#),
        ),
        (None, Some(r#"["VMware","NoCloud","ConfigDrive","OVF""#)),
        (Some("[NoCloud]"), None),
    ] {
        let (host, recipe) = stock(Family::Debian);
        host.write("/usr/bin/vmtoolsd", "");
        if let Some(list) = stated {
            host.write(
                "/etc/cloud/cloud.cfg.d/90_dpkg.cfg",
                &format!("datasource_list: {list}"),
            );
        }
        let before = faults(Subject::Running(&host.process())).await;
        assert_eq!(before.contains("TemplateDatasourceOrder"), mended.is_some());
        prepare(&host.process(), &recipe, &|_| ()).await.unwrap();
        assert_eq!(
            faults(Subject::Running(&host.process())).await,
            BTreeSet::new()
        );
        if let Some(list) = mended {
            assert_has(
                &host,
                "/etc/cloud/cloud.cfg.d/zz-refit-datasources.cfg",
                list,
            );
        }
    }
}
