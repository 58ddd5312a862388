//! Logging in and out, and trusting the server.

use std::collections::HashSet;

use futures::future::try_join_all;
use refit_providers::Credentials;
use refit_tests::vcsim::Fault;

use super::*;

#[tokio::test]
async fn p1_an_ended_login_is_renewed_once_and_the_vm_is_still_found() {
    let (vcsim, driver) = start().await;
    let request = request("a");
    let vm = driver.create(&request).await.unwrap();
    // The search answers with a fault; the property read with HTTP 200 and a missingSet.
    for (method, logins) in [("FindByUuid", 2), ("RetrievePropertiesEx", 3)] {
        vcsim.inject(method, 1, Fault::SessionEnds).await.unwrap();
        assert_eq!(
            driver.find(&request.owner).await.unwrap().as_ref(),
            Some(&vm)
        );
        assert_eq!(vcsim.logins().await.unwrap(), logins);
    }
    vcsim.end_sessions().await.unwrap();
    assert_eq!(driver.templates().await.unwrap().len(), 1);
    assert_eq!(vcsim.logins().await.unwrap(), 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn p2_fifty_machines_share_one_login_which_is_renewed_once_and_ended() {
    let (vcsim, driver) = start().await;
    let requests: Vec<_> = (0..50).map(|index| request(&format!("m{index}"))).collect();
    let vms = try_join_all(requests.iter().map(|request| driver.create(request)))
        .await
        .unwrap();
    assert_eq!(
        vms.iter()
            .map(|vm| &vm.provider_id)
            .collect::<HashSet<_>>()
            .len(),
        50
    );
    assert_eq!(
        (vcsim.logins().await.unwrap(), clone_count(&vcsim).await),
        (1, 50)
    );

    vcsim.end_sessions().await.unwrap();
    let found = try_join_all(requests.iter().map(|request| driver.find(&request.owner)))
        .await
        .unwrap();
    assert_eq!(found.into_iter().flatten().collect::<Vec<_>>(), vms);
    assert_eq!(
        (
            vcsim.logins().await.unwrap(),
            vcsim.open_sessions().await.unwrap()
        ),
        (2, 1)
    );

    driver.close().await;
    assert_eq!(
        (
            vcsim.logouts().await.unwrap(),
            vcsim.open_sessions().await.unwrap()
        ),
        (1, 0)
    );
}

#[tokio::test]
async fn a_wrong_password_is_tried_once_and_never_shown() {
    let (vcsim, _) = start().await;
    let mut access = vcsim.access();
    access
        .credentials
        .insert("password".into(), "wrong-pass'word".into());
    let driver = connect(
        "vsphere",
        &access.config,
        &access.credentials.into_iter().collect(),
    )
    .unwrap();
    assert_fails(
        driver.templates().await,
        ErrorKind::LoginFailed,
        "InvalidLogin",
    );
    assert_fails(
        driver.create(&request("a")).await,
        ErrorKind::LoginFailed,
        "InvalidLogin",
    );
    assert_eq!(
        (vcsim.logins().await.unwrap(), vm_count(&vcsim).await),
        (1, 0)
    );
}

#[tokio::test]
async fn the_password_is_sent_only_to_a_trusted_certificate() {
    let (vcsim, _) = start().await;
    let mut access = vcsim.access();
    access.credentials.remove("ca.crt");
    let credentials: Credentials = access.credentials.into_iter().collect();
    let mut pinned_to = |thumbprint: String| {
        access.config.insert("thumbprint".into(), thumbprint.into());
        connect("vsphere", &access.config, &credentials).unwrap()
    };
    assert_fails(
        pinned_to(String::new()).templates().await,
        ErrorKind::InvalidConfig,
        "certificate",
    );
    assert_fails(
        pinned_to("AB".repeat(20)).templates().await,
        ErrorKind::InvalidConfig,
        "not config.thumbprint",
    );
    assert_eq!(vcsim.logins().await.unwrap(), 0);
    assert_eq!(
        pinned_to(vcsim.thumbprint())
            .templates()
            .await
            .unwrap()
            .len(),
        1
    );
}
