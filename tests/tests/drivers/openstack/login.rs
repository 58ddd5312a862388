//! clouds.yaml and Keystone.

use refit_tests::openstack::{Fault, PASSWORD};

use super::*;

fn edited(access: &Access, from: &str, to: &str) -> Access {
    let mut access = access.clone();
    let text = access.credentials.get_mut("clouds.yaml").unwrap();
    assert!(text.contains(from), "{from:?} is not in {text}");
    *text = text.replacen(from, to, 1);
    access
}

async fn templates(access: &Access) -> Result<usize> {
    Ok(driver(access)?.templates().await?.len())
}

#[test]
fn a_wrong_clouds_file_is_explained_and_never_quoted() {
    let good = access_at("https://keystone.example.com");
    for (from, to, words) in [
        (
            r#""hunter22""#,
            "hunter22: [",
            "is not YAML with entries under `clouds` (line 1)",
        ),
        (r#""hunter22""#, r#"["hunter22"]"#, "is not YAML"),
        ("auth_url", "url", "has no auth.auth_url"),
        (
            "https://",
            "file://",
            "auth_url that is not an http or https URL",
        ),
        (
            "project_name",
            "tenant",
            "has no auth.project_id or project_name",
        ),
        (
            r#""username""#,
            r#""user_domain_id": "4f2a", "username""#,
            "set auth.user_domain_name",
        ),
        (
            r#""auth""#,
            r#""auth_type": "v3oidcpassword", "auth""#,
            "use password or v3applicationcredential",
        ),
        (
            r#""password""#,
            r#""application_credential_secret""#,
            "needs application_credential_id",
        ),
        (
            r#""only""#,
            r#""other": {}, "only""#,
            "cloudName must name one of the clouds in clouds.yaml: only, other",
        ),
    ] {
        let error = assert_fails(
            driver(&edited(&good, from, to)),
            ErrorKind::InvalidConfig,
            words,
        );
        assert!(!error.message.contains("hunter22"), "{error}");
    }
    let mut bad = Access {
        config: settings(json!({"bootFromVolume": "maybe"})),
        ..good.clone()
    };
    assert_fails(
        driver(&bad),
        ErrorKind::InvalidConfig,
        "config.bootFromVolume must be true or false",
    );
    bad.credentials.insert("cacert".into(), "text".into());
    assert_fails(
        driver(&bad),
        ErrorKind::InvalidConfig,
        "holds no PEM certificate",
    );
}

#[tokio::test]
async fn a_cacert_path_is_never_opened() {
    let project = Project::new().await;
    // Missing or not a certificate, either would fail the login if it were read.
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "not a certificate").unwrap();
    for path in [file.path(), &file.path().with_extension("missing")] {
        let access = edited(
            &project.proxy.access,
            "region_name",
            &format!("cacert: {path:?}\n    region_name"),
        );
        assert_eq!(templates(&access).await, Ok(1));
    }
}

#[tokio::test]
async fn an_application_credential_logs_in_by_id_or_by_name() {
    let project = Project::new().await;
    let member = &project.cloud.member;
    let path = format!("/identity/v3/users/{}/application_credentials", member.id);
    let fields = json!({"name": "refit", "secret": "application-secret"});
    let id = member
        .create(&path, "application_credential", fields)
        .await
        .unwrap();
    let with = |keys: String| {
        let keys = format!("application_credential_secret: application-secret\n      {keys}");
        edited(
            &project.proxy.access,
            &format!("password: {PASSWORD}"),
            &keys,
        )
    };
    assert_eq!(
        templates(&with(format!(
            "application_credential_name: refit\n      user_id: '{}'",
            member.id
        )))
        .await,
        Ok(1)
    );
    let by_id = with(format!("application_credential_id: '{id}'"));
    assert_eq!(
        created(&driver(&by_id).unwrap(), &request("a")).await.state,
        VmState::Running
    );
    assert_fails(
        templates(&edited(&by_id, "application-secret", "stale")).await,
        ErrorKind::LoginFailed,
        "Keystone",
    );
    let withdrawn = edited(&by_id, &id, "0123456789abcdef0123456789abcdef");
    assert_fails(
        templates(&withdrawn).await,
        ErrorKind::LoginFailed,
        "Keystone",
    );
}

#[tokio::test]
async fn a_wrong_password_is_tried_once_and_not_quoted() {
    let project = Project::new().await;
    let driver = driver(&edited(&project.proxy.access, PASSWORD, "wrong-password")).unwrap();
    for _ in 0..3 {
        let error = assert_fails(
            driver.create(&request("a")).await,
            ErrorKind::LoginFailed,
            "requires authentication",
        );
        assert!(!error.message.contains("wrong-password"));
    }
    assert_eq!(project.proxy.count(LOG_IN), 1);
}

#[tokio::test]
async fn calls_share_one_login_and_renew_it_once_after_a_401() {
    let project = Project::new().await;
    let (driver, request) = (project.driver(json!({})), request("a"));
    futures::future::try_join_all((0..8).map(|_| driver.templates()))
        .await
        .unwrap();
    assert_eq!(project.proxy.count(LOG_IN), 1);
    project.proxy.spoil(CREATE_SERVER, 1, Fault::SpoilToken);
    created(&driver, &request).await;
    assert_eq!(
        (
            project.proxy.count(LOG_IN),
            project.cloud.vms().await.unwrap().len()
        ),
        (2, 1)
    );
    project
        .proxy
        .spoil(LIST_SERVERS, usize::MAX, Fault::SpoilToken);
    assert_fails(
        driver.find(&request.owner).await,
        ErrorKind::LoginFailed,
        "401",
    );
    assert_eq!(project.proxy.count(LOG_IN), 3);
}

#[tokio::test]
async fn the_region_and_overrides_choose_the_endpoint() {
    let project = Project::new().await;
    let access = &project.proxy.access;
    let elsewhere = edited(access, "RegionOne", "RegionTwo");
    assert_fails(
        templates(&elsewhere).await,
        ErrorKind::InvalidConfig,
        "the image service is not in the catalog",
    );
    let direct = format!(
        "RegionTwo\n    image_endpoint_override: {}",
        project.cloud.url("/image").unwrap()
    );
    assert_eq!(
        templates(&edited(access, "RegionOne", &direct)).await,
        Ok(1)
    );
    assert_eq!(project.proxy.count("GET /image"), 0);

    let unnamed = edited(access, "region_name: RegionOne", "interface: internal");
    assert_eq!(templates(&unnamed).await, Ok(1));
    let two_regions = Fault::EditReply(|reply| {
        reply["catalog"] =
            json!([{"type": "compute", "endpoints": [{"region": "east"}, {"region": "west"}]}]);
    });
    project
        .proxy
        .spoil("GET /identity/v3/auth/catalog", 1, two_regions);
    assert_fails(
        templates(&unnamed).await,
        ErrorKind::InvalidConfig,
        r#"needs a region_name, one of {"east", "west"}"#,
    );
}

#[tokio::test]
async fn a_keystone_that_is_down_or_is_something_else_is_named() {
    let project = Project::new().await;
    for (fault, kind, words) in [
        (
            Fault::Answer(200, "<html>".into()),
            ErrorKind::UnexpectedReply,
            "X-Subject-Token",
        ),
        (
            Fault::EditReply(|reply| *reply = json!([])),
            ErrorKind::UnexpectedReply,
            "Keystone",
        ),
        (
            Fault::Answer(503, "maintenance".into()),
            ErrorKind::Unavailable,
            "maintenance",
        ),
    ] {
        project.proxy.spoil(LOG_IN, usize::MAX, fault);
        assert_fails(templates(&project.proxy.access).await, kind, words);
        project.proxy.heal();
    }
    // Bound, so that it is ours, and not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let closed = access_at(&format!("http://{}", socket.local_addr().unwrap()));
    assert_fails(templates(&closed).await, ErrorKind::Unavailable, "refused");
}
