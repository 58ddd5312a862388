//! Taking away what items have added, and nothing else.

use super::leftovers::left_behind;
use super::*;

const KEYS: &str = "/home/ops/.ssh/authorized_keys";

fn ops(more: Value) -> Wanted {
    let mut user = json!({"username": "ops", "group": "staff"});
    user.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    item(json!({"users": [user]}))
}

fn gone(paths: &[&str]) -> Wanted {
    let files = paths
        .iter()
        .map(|path| json!({"path": path, "state": "absent"}));
    item(json!({"files": Vec::from_iter(files)}))
}

#[tokio::test]
async fn an_empty_list_revokes_the_last_key_and_no_list_leaves_it() {
    let host = FakeHost::new(Family::Debian);
    applies(&host, &ops(json!({"sshkeys": ["ssh-ed25519 OURS"]}))).await;
    host.sh(&format!("echo ssh-ed25519 THEIRS >>{KEYS}"));
    applies(&host, &ops(json!({}))).await;
    assert_has(&host, KEYS, "OURS");
    // As an editor may save it.
    host.write(KEYS, &text(&host, KEYS).replace('\n', "\r\n"));
    applies(&host, &ops(json!({"sshkeys": []}))).await;
    assert_eq!(text(&host, KEYS), "ssh-ed25519 THEIRS\n");
}

#[tokio::test]
async fn a_block_of_keys_without_its_end_costs_nobody_else_a_key() {
    let host = FakeHost::new(Family::Debian);
    applies(&host, &ops(json!({"sshkeys": ["ssh-ed25519 OURS"]}))).await;
    let end = "# Refit manages the keys up to here";
    host.write(KEYS, &text(&host, KEYS).replace(end, "ssh-ed25519 THEIRS"));
    let outcome = settle(&host, &ops(json!({"sshkeys": ["ssh-ed25519 NEW"]}))).await;
    assert_fails(&outcome, "users", end);
    assert_has(&host, KEYS, "THEIRS");
}

#[tokio::test]
async fn a_user_goes_and_the_users_own_files_and_the_hosts_groups_stay() {
    let host = FakeHost::new(Family::Rhel);
    host.write("/etc/skel/.profile", "stock\n");
    let guest = json!({"username": "guest", "group": "users"});
    applies(&host, &item(json!({"users": [guest]}))).await;
    applies(&host, &ops(json!({"sshkeys": ["ssh-ed25519 OURS"]}))).await;
    host.write("/home/ops/notes", "mine");
    let users = ["ops", "guest"].map(|name| json!({"username": name, "state": "absent"}));
    applies(&host, &item(json!({"users": users}))).await;
    assert_eq!(text(&host, "/etc/passwd").lines().count(), 1);
    assert_eq!(text(&host, "/etc/group"), "root:x:0:\nusers:x:100:\n");
    let home = host
        .tree()
        .into_keys()
        .filter(|path| path.starts_with("/home/"));
    assert_eq!(Vec::from_iter(home), ["/home/ops", "/home/ops/notes"]);

    host.sh("echo toor:x:0:0::/root:/bin/sh >>/etc/passwd");
    let second_root = item(json!({"users": [{"username": "toor", "state": "absent"}]}));
    assert_fails(&settle(&host, &second_root).await, "users", "is root");
}

#[tokio::test]
async fn a_folder_goes_only_when_empty_and_a_link_goes_without_its_target() {
    let host = FakeHost::new(Family::Debian);
    host.write("/opt/app/theirs", "data");
    host.link("/opt/current", "/opt/app", 0);
    host.link("/opt/broken", "/opt/nothing", 0);
    assert_fails(
        &settle(&host, &gone(&["/opt/app"])).await,
        "files",
        "is not empty",
    );
    applies(
        &host,
        &gone(&["/opt/current", "/opt/broken", "/opt/never/was"]),
    )
    .await;
    let left = || {
        Vec::from_iter(
            host.tree()
                .into_keys()
                .filter(|path| path.starts_with("/opt")),
        )
    };
    assert_eq!(left(), ["/opt", "/opt/app", "/opt/app/theirs"]);
    applies(&host, &gone(&["/opt/app", "/opt/app/theirs"])).await;
    assert_eq!(left(), ["/opt"]);
}

#[tokio::test]
async fn what_a_node_cannot_do_without_is_not_removed() {
    let host = FakeHost::control_plane(Family::Debian);
    let audit = json!({"policy": encoded("kind: Policy")});
    let extra = "/etc/kubernetes/pki/extra.crt";
    applies(
        &host,
        &item(json!({"kubeapi": {"audit": audit}, "files": [{"path": extra}]})),
    )
    .await;
    for path in [
        API_MANIFEST,
        "/etc/passwd",
        "/etc/kubernetes/pki/apiserver.crt",
        "/etc/kubernetes/refit/audit-policy.yaml",
    ] {
        assert_fails(&settle(&host, &gone(&[path])).await, "files", path);
        assert!(host.read(path).is_some(), "{path}");
    }
    applies(&host, &gone(&[extra])).await;
    assert_eq!(host.read(extra), None);
}

#[tokio::test]
async fn a_removal_that_breaks_the_kubelet_is_rolled_back() {
    let host = FakeHost::new(Family::Debian);
    let folder = "/var/lib/kubelet/kubelet.conf.d";
    let (main, path) = (
        "/var/lib/kubelet/config.yaml",
        format!("{folder}/10-cpus.conf"),
    );
    host.write(main, &(text(&host, main) + "cpuManagerPolicy: static\n"));
    host.write(
        &path,
        "{apiVersion: v1beta1, kind: KubeletConfiguration, reservedSystemCPUs: '0'}",
    );
    host.write(
        "/etc/default/kubelet",
        &format!("KUBELET_EXTRA_ARGS=--config-dir={folder}\n"),
    );
    host.sh(&format!("rm -f {CHECKPOINT}; systemctl restart kubelet"));
    assert_fails(
        &settle(&host, &gone(&[&path, folder])).await,
        "files",
        "is back",
    );
    assert!(host.read(&path).is_some() && host.is_healthy("kubelet"));
}

#[tokio::test]
async fn a_unit_is_stopped_before_its_file_goes() {
    let (host, path) = (
        FakeHost::new(Family::Rhel),
        "/etc/systemd/system/app.service",
    );
    let spec = |on, state| {
        let file = json!({"path": path, "content": "[Install]\nWantedBy=multi-user.target\n", "state": state});
        item(
            json!({"files": [file], "systemdunits": [{"name": "app", "active": on, "enabled": on}]}),
        )
    };
    applies(&host, &spec(true, "present")).await;
    applies(&host, &spec(false, "absent")).await;
    assert_eq!(host.read(path), None);
    assert!(
        host.history()
            .contains(&"systemctl stop app.service".into())
    );
}

#[tokio::test]
async fn an_agent_that_is_killed_anywhere_still_takes_everything_away() {
    let spec = |state| {
        item(json!({
            "users": [{"username": "ops", "group": "staff", "sshkeys": ["ssh-ed25519 A"], "state": state}],
            "files": [
                {"path": "/srv/app/etc/conf", "content": "a", "state": state},
                {"path": "/etc/containerd/conf.d/a.toml", "content": "", "state": state},
            ],
        }))
    };
    let stock = FakeHost::new(Family::Debian);
    let (present, absent) = (spec("present"), spec("absent"));
    for (first, is_undone) in [(&present, false), (&absent, true)] {
        for point in 0.. {
            let host = stock.duplicate();
            if is_undone {
                applies(&host, &present).await;
            }
            let process = host.process_killed_after(point);
            live(&process, first).await;
            applies(&host, &absent).await;
            assert_eq!(differences(&stock, &host), [""; 0], "kill point {point}");
            if !process.was_killed() {
                assert!(point > 10, "there were only {point} kill points");
                break;
            }
        }
    }
}

/// The paths at which two hosts differ, apart from the agent's own machinery and what a boot makes anew.
fn differences(a: &FakeHost, b: &FakeHost) -> Vec<String> {
    let varies = [
        "/var/lib/refit-agent",
        "/etc/systemd/system/refit-rollback-",
        "/proc/sys/kernel/random",
    ];
    let (a, b) = (a.tree(), b.tree());
    let mut paths = std::collections::BTreeSet::from_iter(a.keys().chain(b.keys()));
    paths.retain(|path| {
        a.get(*path) != b.get(*path) && !varies.iter().any(|start| path.starts_with(start))
    });
    paths.into_iter().cloned().collect()
}

/// Marks what random items add, for whoever reads a failure.
const TAG: &str = "added";
const REPOSITORY: &str = "https://added.example.com";
const KEY: &str = include_str!("software/keys/renewed.asc");

/// Some entries of each kind that can be taken away. One seed gives the same entries in either state.
fn random_item(seed: u64, is_present: bool) -> Wanted {
    let state = if is_present { "present" } else { "absent" };
    let mut random = fastrand::Rng::with_seed(seed);
    let version = random.u8(..);
    let mut some =
        |entries: Vec<Value>| Vec::from_iter(entries.into_iter().filter(|_| random.bool()));
    let file =
        |path| json!({"path": path, "content": format!("# {TAG} {version}\n"), "state": state});
    let user = |name, group| {
        let keys = [format!("ssh-ed25519 {TAG}{version}")];
        json!({"username": name, "group": group, "sshkeys": keys, "state": state})
    };
    let mirror = |name, host| json!({"name": name, "host": host, "license": TAG, "state": state});
    let argument = |name| json!({"name": name, "value": format!("{TAG}{version}"), "state": state});
    let roots_keys = Vec::from_iter(is_present.then(|| format!("ssh-ed25519 {TAG}")));
    let mut spec = json!({
        "files": some(vec![
            file("/etc/sudoers.d/added"),
            file("/opt/added/deep/er/file"),
            file("/opt/added/file"),
            file("/etc/containerd/conf.d/added.toml"),
            json!({"path": "/srv/added", "type": "directory", "state": state}),
        ]),
        "users": some(vec![
            user("added1", "added1"),
            user("added2", "added-team"),
            user("added3", "added-team"),
            user("added4", "users"),
            json!({"username": "root", "group": "root", "sshkeys": roots_keys}),
        ]),
        "certificates": some(vec![json!({"name": TAG, "content": *AUTHORITY, "exist": is_present})]),
        "repositories": some(vec![
            json!({"name": "added1", "address": format!("{REPOSITORY}/a stable"), "gpgkey": KEY, "state": state}),
            json!({"name": "added2", "address": format!("{REPOSITORY}/b"), "gpgcheck": false, "sslverify": false, "state": state}),
        ]),
        "runtimecfg": {"registries": some(vec![
            mirror("docker.io", "added.example.com"),
            mirror("docker.io", "https://added.example.com/v2/project"),
            mirror("quay.io", "added.example.com"),
            mirror("_default", "added.example.com:5000"),
        ])},
    });
    let arguments = some(vec![
        argument("console"),
        argument("transparent_hugepage"),
        argument("added.own"),
    ]);
    if !arguments.is_empty() {
        spec["kernelarguments"] = json!([{"param": "GRUB_CMDLINE_LINUX", "arguments": arguments}]);
    }
    let settings = some(vec![
        json!(["kubelet", "featureGates", "GracefulNodeShutdown", true]),
        json!(["kubelet", "featureGates", "WatchList", false]),
        json!(["kubelet", "systemReserved", "cpu", "500m"]),
        json!(["kubelet", "evictionHard", "memory.available", "1Gi"]),
        json!(["kubeapi", "featureGates", "WatchList", true]),
        json!(["kubeapi", "admissionplugins", "AlwaysPullImages", true]),
        json!(["kubeapi", "admissionplugins", "DefaultStorageClass", false]),
    ]);
    for setting in settings {
        let [section, field, key] = [0, 1, 2].map(|place| setting[place].as_str().unwrap());
        if is_present {
            spec[section][field][key] = setting[3].clone();
        } else {
            let mut absent = spec[section]["absent"]
                .as_array()
                .cloned()
                .unwrap_or_default();
            absent.push(json!(format!("{field}.{key}")));
            spec[section]["absent"] = absent.into();
        }
    }
    let login = json!({"issuerurl": REPOSITORY, "clientid": TAG, "cafile": encoded(&*AUTHORITY), "state": state});
    if let Some(login) = some(vec![login]).pop() {
        spec["kubeapi"]["oidc"] = login;
    }
    item(spec)
}

/// A host with things of its own beside which items add theirs. It has what the agent sets up once and keeps:
/// containerd's `config_path`, and the kubelet's `--config-dir` with an empty drop-in.
async fn lived_in(family: Family) -> FakeHost {
    let host = FakeHost::control_plane(family);
    host.write("/etc/skel/.profile", "stock\n");
    host.write("/etc/sudoers.d/theirs", "theirs\n");
    host.write("/root/.ssh/authorized_keys", "ssh-ed25519 THEIRS\n");
    host.write(
        "/etc/containerd/certs.d/docker.io/hosts.toml",
        "[host.\"https://theirs.example.com\"]\nca = \"/a\"\n",
    );
    host.write(
        "/etc/default/grub",
        "GRUB_CMDLINE_LINUX=\"console=ttyS0 transparent_hugepage=madvise\"\n",
    );
    host.sh(match family {
        Family::Debian => "update-grub",
        Family::Rhel => "grub2-mkconfig -o /boot/grub2/grub.cfg --update-bls-cmdline",
    });
    trust(&host, &authority());
    for path in ["a", "b"] {
        host.publish(refit_mocks::host::Package {
            origin: format!("{REPOSITORY}/{path}"),
            ..Default::default()
        });
    }
    for (state, keys, kubelet) in [
        ("present", json!(["first"]), json!({"maxPods": 9})),
        ("absent", json!([]), json!({"absent": ["maxPods"]})),
    ] {
        let mirror = json!({"name": "first.example.com", "host": "example.com", "state": state});
        let root = json!({"username": "root", "group": "root", "sshkeys": keys});
        let spec =
            json!({"runtimecfg": {"registries": [mirror]}, "kubelet": kubelet, "users": [root]});
        applies(&host, &item(spec)).await;
    }
    host.reset();
    host
}

#[tokio::test]
async fn nothing_is_left_of_random_items_once_each_addition_is_stated_absent() {
    let pod = |host: &FakeHost| {
        let mut manifest: Value = serde_saphyr::from_str(&text(host, API_MANIFEST)).unwrap();
        // A flag that was edited moves to the end.
        let command = manifest["spec"]["containers"][0]["command"].as_array_mut();
        command.unwrap().sort_by_key(Value::to_string);
        manifest["spec"].take()
    };
    for family in FAMILIES {
        let stock = lived_in(family).await;
        for round in 0..15 {
            let (host, seeds) = (stock.duplicate(), [round * 3, round * 3 + 1, round * 3 + 2]);
            for seed in seeds {
                applies(&host, &random_item(seed, true)).await;
            }
            assert!(differences(&stock, &host).len() > 5, "round {round}");
            for seed in seeds {
                applies(&host, &random_item(seed, false)).await;
            }
            let mut left = differences(&stock, &host);
            // The manifest is written anew, so only its meaning can be the same.
            left.retain(|path| path != API_MANIFEST);
            assert_eq!(left, [""; 0], "{family:?}, round {round}");
            assert_eq!(pod(&host), pod(&stock), "round {round}");
            assert!(!text(&host, API_MANIFEST).contains("oidc"));
            assert_eq!(left_behind(&host, &item(json!({}))).await, [""; 0]);
        }
    }
}
