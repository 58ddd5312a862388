//! Certificate authorities: none is trusted unverified.

use super::*;

fn fingerprint(pem: &str) -> String {
    let body = String::from_iter(pem.lines().filter(|line| !line.starts_with('-')));
    refit_mocks::host::sha256(STANDARD.decode(body).unwrap())
}

#[tokio::test]
async fn certificates_are_trusted_pinned_and_removed_with_one_restart_of_containerd() {
    for (family, bundle) in [
        (Family::Debian, "/etc/ssl/certs/ca-certificates.crt"),
        (Family::Rhel, "/etc/pki/tls/certs/ca-bundle.crt"),
    ] {
        let (host, [given, leaf, root, file]) =
            (FakeHost::new(family), [(); 4].map(|()| authority()));
        host.serve("registry.example.com:443", &format!("{leaf}{root}"));
        host.serve("https://pki.example.com/ca.pem", &file);
        let wanted = item(json!({"certificates": [
            {"name": "given.crt", "content": given},
            {"name": "chain", "url": "registry.example.com", "fingerprint": fingerprint(&root)},
            {"name": "file", "url": "https://pki.example.com/ca.pem"},
        ]}));
        applies(&host, &wanted).await;
        assert_eq!(
            [&given, &leaf, &root, &file].map(|pem| text(&host, bundle).contains(pem)),
            [true, false, true, true]
        );
        assert_eq!(host.starts("containerd"), 1);

        host.serve("registry.example.com:443", &leaf);
        host.sh("rm -f /usr/local/share/ca-certificates/chain.crt /etc/pki/ca-trust/source/anchors/chain.crt");
        applies(&host, &wanted).await;
        assert_has(&host, bundle, &root);

        applies(
            &host,
            &item(json!({"certificates": [{"name": "given", "exist": false}]})),
        )
        .await;
        assert!(!text(&host, bundle).contains(&given));
    }
}

#[tokio::test]
async fn a_server_that_neither_verifies_nor_has_the_fingerprint_gains_no_trust() {
    let (host, stranger) = (FakeHost::new(Family::Debian), authority());
    host.serve("ca.example.com:443", &stranger);
    host.serve("https://ca.example.com/ca.pem", &stranger);
    let right = fingerprint(&AUTHORITY);
    for (certificate, cause) in [
        (
            json!({"name": "ca", "url": "https://ca.example.com/"}),
            "cannot verify ca.example.com:443",
        ),
        (
            json!({"name": "ca", "url": "ca.example.com", "fingerprint": right}),
            "stated fingerprint",
        ),
        (
            json!({"name": "ca", "url": "ca.example.com/ca.pem", "fingerprint": right}),
            "stated fingerprint",
        ),
        (
            json!({"name": "ca", "content": stranger, "fingerprint": right}),
            "stated fingerprint",
        ),
    ] {
        let outcome = settle(&host, &item(json!({"certificates": [certificate]}))).await;
        assert_fails(&outcome, "certificates", cause);
        assert_eq!(host.writes(), 0);
    }
}

#[tokio::test]
async fn nodes_that_are_shown_different_chains_trust_the_same_authority() {
    let pairs = Vec::from_iter(
        fingerprint(&AUTHORITY)
            .to_uppercase()
            .as_bytes()
            .chunks(2)
            .map(<[u8]>::to_vec),
    );
    let as_openssl_prints = String::from_utf8(pairs.join(&b':')).unwrap();
    for stated in [None, Some(as_openssl_prints)] {
        for (family, path) in [
            (Family::Debian, "/usr/local/share/ca-certificates/ca.crt"),
            (Family::Rhel, "/etc/pki/ca-trust/source/anchors/ca.crt"),
        ] {
            let host = FakeHost::new(family);
            if stated.is_none() {
                trust(&host, &AUTHORITY);
            }
            host.serve(
                "ca.example.com:8443",
                &[authority(), AUTHORITY.clone(), authority()].concat(),
            );
            let certificate =
                json!({"name": "ca", "url": "ca.example.com:8443", "fingerprint": stated});
            applies(&host, &item(json!({"certificates": [certificate]}))).await;
            assert_eq!(text(&host, path), *AUTHORITY);
        }
    }
}
