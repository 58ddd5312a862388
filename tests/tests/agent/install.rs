//! Installing kubeadm, the kubelet and kubectl.

use refit_agent::install::{install, installed};
use refit_crds::source::{Binaries, Checksums, Packages, Program, Source};
use refit_mocks::host::{Package, sha256};

use super::*;

const URL: &str = "https://files.example.com/v1.34.3";
const MIRROR: &str = "https://mirror.example.com/v1.34";

/// Puts the programs of a version at a URL or in a folder.
pub fn binaries(host: &FakeHost, location: &str, version: &str) -> Binaries {
    let [kubeadm, kubelet, kubectl] = Program::ALL.map(|program| {
        let (address, content) = (
            format!("{location}/{program}"),
            format!("{program} {version}"),
        );
        if location.starts_with('/') {
            host.write(&address, &content)
        } else {
            host.serve(&address, &content)
        }
        sha256(content)
    });
    Binaries {
        location: location.into(),
        sha256: Checksums {
            kubeadm,
            kubelet,
            kubectl,
        },
    }
}

pub fn mirror(host: &FakeHost, release: &str) -> Source {
    for (kind, key) in [("deb", "Release.key"), ("rpm", "repodata/repomd.xml.key")] {
        let origin = format!("{MIRROR}/{kind}/");
        host.serve(
            &format!("{origin}{key}"),
            "-----BEGIN PGP PUBLIC KEY BLOCK-----\n",
        );
        for program in Program::ALL {
            let mut files = vec![(
                format!("/usr/bin/{program}"),
                format!("{program} v{release}"),
            )];
            if program == Program::Kubelet {
                let unit = "[Install]\nWantedBy=multi-user.target\n";
                files.push((
                    "/usr/lib/systemd/system/kubelet.service".into(),
                    unit.into(),
                ));
            }
            let package = Package::new(program.name(), &format!("{release}-1.1"));
            host.publish(Package {
                origin: origin.clone(),
                files,
                ..package
            });
        }
    }
    Packages {
        mirror: Some(MIRROR.into()),
        key: None,
    }
    .into()
}

async fn put(
    host: &FakeHost,
    source: impl Into<Source>,
    version: &str,
    programs: &[Program],
) -> Result<(), String> {
    let outcome = install(
        &host.process(),
        &source.into(),
        &version.parse().unwrap(),
        programs,
    )
    .await;
    assert_eq!(host.unknown_commands(), [""; 0]);
    outcome.map_err(|problem| problem.to_string())
}

async fn versions(host: &FakeHost) -> Vec<String> {
    let mut versions = Vec::new();
    for program in Program::ALL {
        versions.push(
            installed(&host.process(), program)
                .await
                .unwrap()
                .map_or("none".into(), |it| it.to_string()),
        );
    }
    versions
}

async fn older() -> FakeHost {
    let host = FakeHost::new(Family::Debian);
    put(
        &host,
        binaries(&host, "/opt/old one's", "v1.33.4"),
        "v1.33.4",
        &Program::ALL,
    )
    .await
    .unwrap();
    host
}

#[tokio::test]
async fn binaries_replace_only_the_chosen_programs_and_only_once() {
    let host = older().await;
    let source = binaries(&host, URL, "v1.34.3");
    put(&host, source.clone(), "v1.34.3", &[Program::Kubeadm])
        .await
        .unwrap();
    assert_eq!(versions(&host).await, ["v1.34.3", "v1.33.4", "v1.33.4"]);
    assert_eq!(host.attributes("/usr/bin/kubeadm").unwrap().mode, 0o755);
    let writes = host.writes();
    put(&host, source, "v1.34.3", &[Program::Kubeadm])
        .await
        .unwrap();
    assert_eq!((host.writes(), host.starts("kubelet.service")), (writes, 0));
}

#[tokio::test]
async fn a_wrong_checksum_version_or_address_replaces_nothing() {
    let host = older().await;
    let good = binaries(&host, URL, "v1.34.3");
    let tampered = Binaries {
        sha256: Checksums {
            kubectl: sha256("other"),
            ..good.sha256.clone()
        },
        ..good.clone()
    };
    let at = |location: &str| Binaries {
        location: location.into(),
        ..good.clone()
    };
    for (source, cause) in [
        (
            tampered,
            "wrong checksum: https://files.example.com/v1.34.3/kubectl",
        ),
        (
            binaries(&host, "/opt/newer", "v1.35.1"),
            "/opt/newer/kubeadm is kubeadm v1.35.1, not v1.34.3",
        ),
        (at("/opt/nowhere"), "cannot fetch /opt/nowhere/kubeadm"),
        (at("https://user:word@files.example.com"), "without a login"),
    ] {
        let error = put(&host, source, "v1.34.3", &Program::ALL)
            .await
            .unwrap_err();
        assert!(error.contains(cause), "{error}");
        assert_eq!(versions(&host).await, ["v1.33.4"; 3]);
        assert_eq!(host.read("/usr/bin/kubectl.refit-new"), None);
    }
}

#[tokio::test]
async fn an_install_killed_anywhere_leaves_whole_programs_and_resumes() {
    let start = older().await;
    start.sh("rm -rf /usr/lib/systemd/system/kubelet.service.d; rm -f /usr/lib/systemd/system/kubelet.service");
    start.sh("systemctl daemon-reload");
    let (source, version) = (
        Source::from(binaries(&start, URL, "v1.34.3")),
        "v1.34.3".parse().unwrap(),
    );
    for operations in 0.. {
        let host = start.duplicate();
        let process = host.process_killed_after(operations);
        let finished = process
            .run(install(&process, &source, &version, &Program::ALL))
            .await
            .is_some();
        assert!(!versions(&host).await.contains(&"none".into()));
        put(&host, source.clone(), "v1.34.3", &Program::ALL)
            .await
            .unwrap();
        assert_eq!(versions(&host).await, ["v1.34.3"; 3]);
        assert_has(
            &host,
            "/etc/systemd/system/kubelet.service",
            "ExecStart=/usr/bin/kubelet ",
        );
        assert!(
            host.sh("systemctl show --property=Id,LoadState,ActiveState,UnitFileState kubelet")
                .stdout
                .contains("=enabled")
        );
        if finished {
            return assert!(operations > 9);
        }
    }
}

#[tokio::test]
async fn packages_come_from_a_mirror_and_stay_held() {
    for family in FAMILIES {
        let host = FakeHost::new(family);
        let source = mirror(&host, "1.34.3");
        mirror(&host, "1.34.4");
        let error = put(&host, source.clone(), "v1.34.9", &Program::ALL)
            .await
            .unwrap_err();
        assert!(error.contains("has no kubeadm v1.34.9"), "{error}");
        for version in ["v1.34.3", "v1.34.4"] {
            put(&host, source.clone(), version, &Program::ALL)
                .await
                .unwrap();
            assert_eq!(versions(&host).await, [version; 3]);
        }
        let writes = host.writes();
        put(&host, source, "v1.34.4", &Program::ALL).await.unwrap();
        assert_eq!(host.writes(), writes);
        let holds = host.sh(if family == Family::Debian {
            "apt-mark showhold"
        } else {
            "cat /etc/dnf/plugins/versionlock.list"
        });
        assert_eq!(
            holds
                .stdout
                .lines()
                .filter(|line| line.starts_with("kube"))
                .count(),
            3
        );
    }
}
