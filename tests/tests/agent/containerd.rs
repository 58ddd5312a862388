//! containerd's imports, and its mirrors beside those of the host.

use super::*;

const IMPORT: &str = "/etc/containerd/conf.d/50-vendor.toml";
const HOSTS: &str = "/etc/containerd/certs.d/docker.io/hosts.toml";
const CRI: &str = "[plugins.'io.containerd.grpc.v1.cri']";

fn importing(version: &str, import: &str) -> FakeHost {
    let host = FakeHost::new(Family::Debian);
    host.write("/usr/bin/containerd", version);
    host.write(
        CONTAINERD,
        &format!("imports = ['conf.d/*.toml']\n{}", text(&host, CONTAINERD)),
    );
    host.write(IMPORT, &format!("version = 2\n{import}\n"));
    host
}

fn mirrors(list: Value) -> Wanted {
    item(json!({"runtimecfg": {"registries": list}}))
}

#[tokio::test]
async fn a_setting_that_an_import_would_undo_fails_before_any_restart() {
    let pause = json!({"pauseimage": "example.com/pause:4"});
    let other_key = format!("{CRI}\nmax_concurrent_downloads = 9");
    let no_debug = json!({"configSections": [{"path": "debug", "params": [{"key": "level", "exist": false}]}]});
    let mirror = json!({"registries": [{"name": "docker.io", "host": "example.com"}]});
    for (version, import, runtime, cause) in [
        (
            "v2.1.4",
            &*format!("{CRI}\nsandbox_image = 'theirs'"),
            &pause,
            "sets sandbox_image as well",
        ),
        (
            "v2.1.4",
            "[debug]\nlevel = 'trace'",
            &no_debug,
            "sets level as well",
        ),
        ("v1.7.27", &other_key, &pause, "replaces the whole table"),
        ("1.7.24", &other_key, &mirror, "config_path would be lost"),
    ] {
        let host = importing(version, import);
        let outcome = settle(&host, &item(json!({"runtimecfg": runtime}))).await;
        assert_fails(&outcome, "runtimecfg", cause);
        assert_fails(&outcome, "runtimecfg", IMPORT);
        assert_eq!(host.writes(), 0);
    }
    for (version, import) in [
        ("v2.1.4", &*other_key),
        ("v1.7.27", "[debug]\nlevel = 'trace'"),
        (
            "v1.7.27",
            &format!("{CRI}\nsandbox_image = 'example.com/pause:4'"),
        ),
    ] {
        applies(
            &importing(version, import),
            &item(json!({"runtimecfg": pause})),
        )
        .await;
    }
}

#[tokio::test]
async fn an_import_of_an_import_counts_and_so_does_removing_it() {
    let host = importing(
        "v2.1.4",
        "imports = ['/opt/*/more.toml', '/etc/containerd/config.toml']",
    );
    host.write(
        "/opt/gpu/more.toml",
        &format!("{CRI}\nsandbox_image = 'theirs'\n"),
    );
    let mut spec = json!({"runtimecfg": {"pauseimage": "example.com/pause:4"}});
    assert_fails(
        &settle(&host, &item(spec.clone())).await,
        "runtimecfg",
        "/opt/gpu/more.toml",
    );
    spec["files"] = json!([{"path": IMPORT, "state": "absent"}]);
    applies(&host, &item(spec)).await;
    assert_eq!(host.starts("containerd"), 1);
}

#[tokio::test]
async fn mirrors_go_where_containerd_looks_for_them() {
    let host = importing(
        "v2.1.4",
        "[plugins.'io.containerd.grpc.v1.cri'.registry]\nconfig_path = '/opt/hosts'",
    );
    host.write("/opt/hosts/example.com_5000_/ca.crt", "");
    applies(
        &host,
        &mirrors(json!([{"name": "example.com:5000", "host": "m.example.com"}])),
    )
    .await;
    assert_has(
        &host,
        "/opt/hosts/example.com_5000_/hosts.toml",
        "m.example.com",
    );
}

#[tokio::test]
async fn a_mirror_whose_path_has_v2_gets_no_second_one() {
    for (address, overrides) in [
        ("https://m.example.com/v2/project", true),
        ("m.example.com:8443/api/v2/a/b/", true),
        ("https://m.example.com/v2/", false),
        ("https://m.example.com/project", false),
        ("https://v2/v22", false),
    ] {
        let host = FakeHost::new(Family::Debian);
        applies(
            &host,
            &mirrors(json!([{"name": "docker.io", "host": address}])),
        )
        .await;
        assert_eq!(
            text(&host, HOSTS).contains("override_path = true"),
            overrides,
            "{address}"
        );
    }
}

#[tokio::test]
async fn a_mirror_that_no_item_gave_goes_only_when_that_is_asked_for() {
    let host = FakeHost::new(Family::Debian);
    host.write(
        HOSTS,
        "server = 'https://example.com'\n[host.'https://theirs.test']\n",
    );
    let listed = || {
        let file: toml_edit::DocumentMut = text(&host, HOSTS).parse().unwrap();
        Vec::from_iter(
            file["host"]
                .as_table()
                .unwrap()
                .iter()
                .map(|(url, _)| url[8..].to_owned()),
        )
    };
    let mirror = |host, state| json!({"name": "docker.io", "host": host, "state": state});
    applies(&host, &mirrors(json!([mirror("a.test", "present")]))).await;
    applies(
        &host,
        &mirrors(json!([
            mirror("b.test", "present"),
            mirror("c.test", "present")
        ])),
    )
    .await;
    assert_eq!(listed(), ["b.test", "c.test", "theirs.test"]);
    applies(
        &host,
        &mirrors(json!([mirror("https://b.test/", "absent")])),
    )
    .await;
    assert_eq!(listed(), ["c.test", "theirs.test"]);
    applies(
        &host,
        &mirrors(json!([{"name": "docker.io", "state": "absent"}])),
    )
    .await;
    assert_eq!(listed(), [""; 0]);
    assert_has(&host, HOSTS, "server = ");
}
