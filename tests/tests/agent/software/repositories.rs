//! A repository beside the entries that a host has already, and its key over the years.

use super::*;

const EXPIRED: &str = include_str!("keys/expired.asc");
const RENEWED: &str = include_str!("keys/renewed.asc");
const OTHER: &str = include_str!("keys/other.asc");
const KEY_URL: &str = "https://repo.example.com/key";
const KEY_FILES: [&str; 2] = [
    "/etc/apt/keyrings/corp.asc",
    "/etc/pki/rpm-gpg/RPM-GPG-KEY-corp",
];

fn with_repository(family: Family) -> FakeHost {
    let host = FakeHost::new(family);
    host.serve(KEY_URL, RENEWED);
    host.publish(Package {
        origin: URL.into(),
        ..Package::new("tool", "1-1")
    });
    host
}

fn corp(state: &str) -> Wanted {
    let address = format!("{URL} stable main");
    item(
        json!({"repositories": [{"name": "corp", "address": address, "gpgkeyurl": KEY_URL, "state": state}]}),
    )
}

#[tokio::test]
async fn an_entry_that_trusts_the_same_release_otherwise_makes_way_and_comes_back() {
    let other = "deb [trusted=yes] https://other.example.com stable main\n";
    let stanza = format!(
        "Types: deb deb-src\nURIs: {URL}/\nSuites: stable\nComponents: main\nSigned-By:\n /k.gpg\n"
    );
    for (path, rival) in [
        (
            "/etc/apt/sources.list.d/old.list",
            format!("deb [arch=amd64 signed-by=/k.gpg] {URL}/ stable main\n"),
        ),
        (
            "/etc/apt/sources.list",
            format!("deb-src {URL} stable main\n"),
        ),
        ("/etc/apt/sources.list.d/old.sources", stanza),
    ] {
        let host = with_repository(Family::Debian);
        let kept = if path.ends_with(".sources") {
            "\nTypes: deb\nURIs: https://other.example.com\nSuites: ./\n"
        } else {
            other
        };
        let before = format!("{rival}{kept}");
        host.write(path, &before);
        applies(&host, &corp("present")).await;
        let after = text(&host, path);
        let enabled: Vec<_> = after
            .lines()
            .filter(|line| !line.starts_with('#'))
            .collect();
        assert_eq!(enabled, kept.lines().collect::<Vec<_>>());
        assert!(host.sh("apt-get update").succeeded());

        applies(&host, &corp("absent")).await;
        assert_eq!(text(&host, path), before);
    }
}

#[tokio::test]
async fn an_entry_that_gives_more_than_the_item_is_left_alone_and_the_item_fails() {
    let host = with_repository(Family::Debian);
    let line = format!("deb [trusted=yes] {URL} stable main contrib\n");
    host.write("/etc/apt/sources.list.d/old.list", &line);
    let outcome = settle(&host, &corp("present")).await;
    assert_fails(
        &outcome,
        "repositories",
        "old.list has the same URL and suite",
    );
    assert_eq!(text(&host, "/etc/apt/sources.list.d/old.list"), line);
    assert!(host.sh("apt-get update").succeeded());
}

#[tokio::test]
async fn an_absent_repository_takes_its_key_along_unless_another_entry_names_it() {
    for (family, key) in FAMILIES.into_iter().zip(KEY_FILES) {
        let host = with_repository(family);
        applies(&host, &corp("present")).await;
        let sharing = host.duplicate();
        applies(&host, &corp("absent")).await;
        let left = host
            .tree()
            .into_keys()
            .filter(|path| path.contains("corp") || path.contains("/fetched/"));
        assert_eq!(left.collect::<Vec<_>>(), [""; 0]);

        sharing.write(
            "/etc/apt/sources.list.d/b.list",
            &format!("deb [signed-by={key}] {URL} next main\n"),
        );
        sharing.write(
            "/etc/yum.repos.d/b.repo",
            &format!("[b]\ngpgkey=file://{key}\n"),
        );
        applies(&sharing, &corp("absent")).await;
        assert_eq!(text(&sharing, key), RENEWED);
    }
}

#[tokio::test]
async fn a_dnf_section_is_edited_where_it_is_and_keeps_what_the_item_does_not_state() {
    let host = with_repository(Family::Rhel);
    let path = "/etc/yum.repos.d/vendor.repo";
    host.write(
        path,
        "[corp]\nbaseurl=https://a\n  https://b\nexclude=one\n  two\n\n[next]\nenabled=0\n",
    );
    applies(&host, &corp("present")).await;
    assert_has(
        &host,
        path,
        "RPM-GPG-KEY-corp\nexclude=one\n  two\n\n[next]\n",
    );
    assert!(!text(&host, path).contains("https://b"));
    assert_eq!(host.read("/etc/yum.repos.d/corp.repo"), None);
}

#[tokio::test]
async fn an_expired_key_is_replaced_by_its_renewal_and_by_nothing_else() {
    for (family, path) in FAMILIES.into_iter().zip(KEY_FILES) {
        let host = with_repository(family);
        let after_serving = async |key: &str| {
            host.serve(KEY_URL, key);
            host.advance(DAY);
            applies(&host, &corp("present")).await;
            text(&host, path)
        };
        for served in [
            EXPIRED,
            OTHER,
            &format!("{RENEWED}{OTHER}"),
            &RENEWED[..99],
            "<html>",
        ] {
            assert_eq!(after_serving(served).await, EXPIRED);
        }
        assert_eq!(
            after_serving(&RENEWED.replace('\n', "\r\n"))
                .await
                .replace('\r', ""),
            RENEWED
        );

        let downloads = || {
            host.history()
                .iter()
                .filter(|it| it.contains(KEY_URL))
                .count()
        };
        let before = downloads();
        after_serving(EXPIRED).await;
        assert_eq!(downloads(), before);
    }
}
