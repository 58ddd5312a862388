//! What holds for an import on every platform that has one.

use std::sync::Arc;

use refit_providers::{
    Driver, ErrorKind, NewImage, Owner, Result, Scope,
    image::{Location, Transfer},
};
use refit_tests::{
    images::{ImageServer, Midway, sha256},
    rig::text,
};

pub fn image(name: &str, content: &[u8]) -> NewImage {
    NewImage {
        owner: Owner::new("platform", "image-1", name),
        name: name.into(),
        kube_version: "v1.35.1".into(),
        sha256: Some(sha256(content)),
        options: Default::default(),
    }
}

pub async fn import(
    driver: &dyn Driver,
    image: &NewImage,
    content: &[u8],
    midway: Midway,
) -> Result<()> {
    let server = ImageServer::start().await.unwrap();
    server.set(midway);
    let url = format!(
        "{}?signature=private",
        text(&server.publish("image", content.into()), "/url")
    );
    Arc::new(Transfer::default())
        .run(
            driver,
            image,
            &Location::Url {
                url,
                ca_bundle: None,
            },
        )
        .await
}

/// `unfit` is content that the platform must refuse, with words of the cause. `count` tells what the platform holds.
pub async fn bad_content_leaves_nothing(
    driver: &dyn Driver,
    good: &[u8],
    unfit: &[(Vec<u8>, &str)],
    count: impl AsyncFn() -> usize,
) {
    let before = count().await;
    let refuses = async |image: NewImage, content: &[u8], midway, kind, words: &str| {
        let error = import(driver, &image, content, midway).await.unwrap_err();
        assert!(
            error.kind == kind && error.message.contains(words),
            "{words}: {error:?}"
        );
        assert!(!error.message.contains("private"), "{error}");
        assert!(
            driver
                .templates()
                .await
                .unwrap()
                .iter()
                .all(|it| it.name != "bad")
        );
        driver
            .delete_image(&image.owner, Scope::Unfinished)
            .await
            .unwrap();
        assert_eq!(count().await, before, "after {error}");
    };
    refuses(
        image("bad", b"another"),
        good,
        Midway::GoesOn,
        ErrorKind::InvalidRequest,
        &sha256(good),
    )
    .await;
    refuses(
        image("bad", good),
        good,
        Midway::Cut,
        ErrorKind::Unavailable,
        "cut short",
    )
    .await;
    for (content, words) in unfit {
        refuses(
            image("bad", content),
            content,
            Midway::GoesOn,
            ErrorKind::InvalidRequest,
            words,
        )
        .await;
    }
}

pub fn unfit_disks() -> Vec<(Vec<u8>, &'static str)> {
    let with = |offset: usize, byte| {
        let mut image = refit_tests::images::qcow2();
        image[offset] = byte;
        image
    };
    vec![
        (with(15, 200), "names another file"),
        (with(79, 4), "names another file"),
        (
            b"<html>Sign in</html>".into(),
            "neither qcow2 nor a raw disk",
        ),
        (Vec::new(), "neither qcow2 nor a raw disk"),
    ]
}
