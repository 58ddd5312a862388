//! Odd text stays data or is refused, and secret values stay out of sight.

use refit_agent::host::STATE_FOLDER;

use super::*;

const ODD: &str = r#"a'b"c; touch /tmp/ran `d` $(e) $HOME & \ %s # *"#;

#[tokio::test]
async fn odd_text_stays_data() {
    for family in FAMILIES {
        let host = FakeHost::control_plane(family);
        let (path, content) = (format!("/opt/{ODD}"), format!("{ODD}\n[x]\n"));
        let wanted = item(json!({
            "files": [{"path": path, "content": content}],
            "users": [{"username": "u", "group": "u", "shell": format!("/bin/{ODD}"), "homedir": format!("/home/{ODD}"), "sshkeys": [ODD]}],
            "sysctl": {"param": {"kernel.core_pattern": ODD}},
            "kernelarguments": [{"param": "GRUB_TIMEOUT", "value": ODD}],
            "runtimecfg": {"configSections": [{"path": "debug", "params": [{"key": ODD, "value": content}]}]},
            "kubeapi": {"oidc": {"issuerurl": "https://login.example.com", "clientid": ODD}},
        }));
        applies(&host, &wanted).await;
        assert_eq!(text(&host, &path), content);
        assert_has(&host, &format!("/home/{ODD}/.ssh/authorized_keys"), ODD);
        assert_has(&host, "/proc/sys/kernel/core_pattern", ODD);
        assert_has(
            &host,
            if family == Family::Debian {
                "/boot/grub/grub.cfg"
            } else {
                "/boot/grub2/grub.cfg"
            },
            ODD,
        );
        assert_eq!(
            text(&host, CONTAINERD)
                .parse::<toml_edit::DocumentMut>()
                .unwrap()["debug"][ODD]
                .as_str(),
            Some(&*content)
        );
        assert_eq!(host.read("/tmp/ran"), None);
    }
}

#[tokio::test]
async fn an_odd_path_stays_data_in_the_rollback_script() {
    let (host, path) = (
        FakeHost::new(Family::Debian),
        format!("/etc/containerd/conf.d/{ODD}"),
    );
    host.write(&path, "old");
    let files =
        json!([{"path": path, "content": "new"}, {"path": CONTAINERD, "content": "[[not toml"}]);
    assert_fails(
        &settle(&host, &item(json!({"files": files}))).await,
        "files",
        "is back",
    );
    assert_eq!(
        (text(&host, &path).as_str(), host.read("/tmp/ran")),
        ("old", None)
    );
}

#[test]
fn names_and_paths_that_could_escape_are_refused_when_read() {
    for bad in ["../x", "a\nb", "a b;c", "-rf", "$(x)"] {
        for spec in [
            json!({"files": [{"path": format!("/opt/../{bad}")}]}),
            json!({"users": [{"username": bad, "group": "g"}]}),
            json!({"packages": [{"name": bad}]}),
            json!({"packages": [{"name": "jq", "version": bad}]}),
            json!({"certificates": [{"name": bad, "url": "example.com"}]}),
            json!({"repositories": [{"name": bad, "address": "https://example.com"}]}),
            json!({"kernelmodules": [{"name": "dummy", "optionsfile": bad}]}),
            json!({"systemdunits": [{"name": bad}]}),
            json!({"sysctl": {"param": {bad: "1"}}}),
            json!({"ntp": {"timezone": bad}}),
            json!({"runtimecfg": {"registries": [{"name": bad, "host": "example.com"}]}}),
        ] {
            let error = load(spec.clone(), json!({}))
                .err()
                .unwrap_or_else(|| panic!("{spec} was accepted"));
            assert!(format!("{error:#}").contains("spec."), "{error:#}");
        }
    }
}

#[tokio::test]
async fn what_only_the_host_can_judge_is_refused_before_any_write() {
    let repository =
        json!([{"name": "r", "address": "https://example.com", "file": "/etc/passwd"}]);
    for (section, entries, cause) in [
        (
            "files",
            json!([{"path": format!("{STATE_FOLDER}/journal.json")}]),
            "nothing is written under",
        ),
        (
            "files",
            json!([{"path": "/etc", "content": ""}]),
            "not a regular file",
        ),
        (
            "files",
            json!([{"path": "/opt/x", "owner": "nobody-here"}]),
            "has no nobody-here",
        ),
        ("repositories", repository, "would not read /etc/passwd"),
        (
            "kernelarguments",
            json!([{"param": "GRUB_CMDLINE_LINUX", "value": "quiet; halt"}]),
            "as a script",
        ),
        (
            "certificates",
            json!([{"name": "c", "content": "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"}]),
            "X.509",
        ),
    ] {
        let host = FakeHost::new(Family::Debian);
        assert_fails(
            &settle(&host, &item(json!({section: entries}))).await,
            section,
            cause,
        );
        assert_eq!(host.writes(), 0);
    }
}

#[tokio::test]
async fn secret_values_reach_their_files_and_no_diff_log_error_or_journal() {
    const SECRET: &str = "c2VjcmV0LXZhbHVl";
    let from = |key| json!({"name": "s", "key": key});
    let mut spec = json!({
        "files": [{"path": "/etc/token", "contentFrom": from("token"), "mode": "0644"}],
        "runtimecfg": {"registries": [{"name": "docker.io", "host": "mirror.example.com", "licenseFrom": from("header")}]},
        "kubelet": {"staticPodURLHeaderFrom": {"Authorization": from("header")}},
        "kubeapi": {"encryption": {"configFrom": from("encryption")}},
    });
    let secret = json!({"token": SECRET, "header": format!("Basic {SECRET}"), "encryption": kubernetes::encryption(&[SECRET])});
    let (host, wanted) = (
        FakeHost::control_plane(Family::Debian),
        load(spec.clone(), secret.clone()).unwrap(),
    );
    let mut shown = apply::preview(&host.process(), &wanted.config)
        .await
        .unwrap()
        .0;
    assert_eq!(
        shown.matches("(the content is not shown)").count(),
        4,
        "{shown}"
    );
    let (outcome, log) = logged_pass(&host, &wanted, Some(Disruption::Restart)).await;
    assert_eq!(outcome, Outcome::Applied);

    // A command that prints the secret as it fails.
    spec["packages"] = json!([{"name": "jq", "postcommands": ["cat /etc/token; false"], "postcommandsrequired": true}]);
    let (outcome, more_log) = logged_pass(&host, &load(spec, secret).unwrap(), None).await;
    assert_fails(&outcome, "packages", "(secret)");
    // Taking a secret out must not show it as a removed line.
    let without = item(
        json!({"runtimecfg": {"registries": [{"name": "docker.io", "host": "mirror.example.com"}]}}),
    );
    shown += &apply::preview(&host.process(), &without.config)
        .await
        .unwrap()
        .0;
    shown += &format!("{log}{more_log}{outcome:?}{:?}", host.history());
    assert!(!shown.contains(SECRET), "{shown}");

    let holders: Vec<_> = host
        .tree()
        .into_keys()
        .filter(|path| {
            !path.starts_with("/run/") && host.read(path).is_some_and(|it| it.contains(SECRET))
        })
        .collect();
    let modes: Vec<_> = holders
        .iter()
        .map(|path| {
            (
                path.rsplit('/').next().unwrap(),
                host.attributes(path).unwrap().mode,
            )
        })
        .collect();
    assert_eq!(
        modes,
        [
            ("hosts.toml", 0o600),
            ("99-refit.conf", 0o600),
            ("encryption.yaml", 0o600),
            ("token", 0o644)
        ]
    );
}
