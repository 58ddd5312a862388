//! Hosts that get out only through a proxy.

use super::*;

const PROXY: &str = "http://proxy.example.com:3128";
const DROP_IN: &str = "/etc/systemd/system/containerd.service.d/zz-refit-proxy.conf";

fn closed_in(proxy: &str) -> (FakeHost, Value) {
    let host = FakeHost::new(Family::Debian);
    host.set_faults(|faults| faults.only_proxy = Some(proxy.into()));
    host.serve("https://repo.example.com/key", KEY);
    host.publish(Package {
        origin: URL.into(),
        ..Package::new("tool", "1-1")
    });
    let repository =
        json!({"name": "corp", "address": URL, "gpgkeyurl": "https://repo.example.com/key"});
    (
        host,
        json!({"repositories": [repository], "packages": [{"name": "tool"}]}),
    )
}

#[tokio::test]
async fn the_hosts_own_proxy_is_used_wherever_it_is_stated() {
    let proxy = "http://user:p%40ss@proxy.example.com:3128";
    let in_unit = proxy.replace('%', "%%");
    for (path, content) in [
        (
            "/etc/environment",
            format!("\u{feff}HTTPS_PROXY=\"{proxy}\"\r\n# https_proxy=http://old\r\n"),
        ),
        (
            "/etc/profile.d/proxy.sh",
            format!("export https_proxy='{proxy}'\nexport HTTPS_PROXY=$https_proxy\n"),
        ),
        (
            "/etc/systemd/system.conf.d/a.conf",
            format!("[Manager]\nDefaultEnvironment=A=b https_proxy={in_unit}\n"),
        ),
        (
            "/etc/systemd/system/containerd.service.d/http-proxy.conf",
            format!("[Service]\nEnvironment=\"HTTPS_PROXY={in_unit}\" \"NO_PROXY=.svc\"\n"),
        ),
    ] {
        let (host, spec) = closed_in(proxy);
        let wanted = item(spec);
        assert_fails(
            &settle(&host, &wanted).await,
            "repositories",
            "cannot fetch",
        );
        host.write(path, &content);
        applies(&host, &wanted).await;
        assert!(!host.history().concat().contains("p%40ss"));
    }
}

#[tokio::test]
async fn an_items_proxy_serves_that_same_item_and_containerd_until_it_is_absent() {
    let (host, mut spec) = closed_in(PROXY);
    host.write("/etc/environment", "https_proxy=http://old.example.com\n");
    spec["proxy"] = json!({"https": PROXY, "noProxy": [".svc", "10.0.0.0/8"]});
    applies(&host, &item(spec)).await;
    assert_has(
        &host,
        DROP_IN,
        &format!("Environment=\"HTTPS_PROXY={PROXY}\"\n"),
    );
    assert_has(
        &host,
        DROP_IN,
        "\"NO_PROXY=.svc,10.0.0.0/8,localhost,127.0.0.1,::1\"",
    );
    assert_eq!(host.starts("containerd"), 1);

    applies(&host, &item(json!({"proxy": {"state": "absent"}}))).await;
    assert_eq!(
        [DROP_IN, "/etc/refit/proxy.env"].map(|path| host.read(path)),
        [None, None]
    );
    assert_eq!(host.starts("containerd"), 2);
}

#[tokio::test]
async fn a_proxy_needs_an_address_and_takes_no_login() {
    let outcome = settle(&FakeHost::new(Family::Rhel), &item(json!({"proxy": {}}))).await;
    assert_fails(&outcome, "proxy", "needs http, https or both");
    for url in [
        "http://user:word@proxy.example.com",
        "http://a\"\nExecStart=b",
        "proxy:3128",
    ] {
        assert!(
            load(json!({"proxy": {"http": url}}), json!({})).is_err(),
            "{url}"
        );
    }
}
