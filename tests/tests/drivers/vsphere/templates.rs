//! Listing templates.

use futures::{StreamExt, TryStreamExt, stream};
use refit_tests::vcsim::{Fault, Seed};

use super::*;

#[tokio::test]
async fn p3_a_template_on_the_last_page_is_found_and_a_failed_page_is_an_error() {
    const NEXT_PAGE: &str = "ContinueRetrievePropertiesEx";
    let vcsim = &Vcsim::start().await.unwrap();
    let add = |index| async move {
        vcsim
            .add(Seed {
                name: &format!("vm-{index}"),
                ..Seed::default()
            })
            .await
    };
    stream::iter(0..229)
        .then(add)
        .try_collect::<()>()
        .await
        .unwrap();
    vcsim.add_template(TEMPLATE, None).await.unwrap();
    let driver = driver_with(vcsim, json!({}));
    assert_eq!(driver.templates().await.unwrap()[0].name, TEMPLATE);
    assert_eq!(vcsim.calls(NEXT_PAGE).await.unwrap().count, 2);

    for passing in [Fault::SessionEnds, Fault::LostReply] {
        vcsim.inject(NEXT_PAGE, 1, passing).await.unwrap();
        assert_eq!(driver.templates().await.unwrap().len(), 1);
    }
    vcsim
        .inject(NEXT_PAGE, 100, Fault::Status { status: 503 })
        .await
        .unwrap();
    assert_fails(driver.templates().await, ErrorKind::Unavailable, NEXT_PAGE);
}

#[tokio::test]
async fn a_template_states_its_version_in_its_metadata_and_never_in_its_name() {
    let (vcsim, driver) = start().await;
    let notes = "Built nightly\nKUBERNETES_SEMVER=v1.34.3\n";
    let noted = Seed {
        name: "noted",
        template: true,
        notes,
        snapshots: &["base", "patched"],
        ..Seed::default()
    };
    vcsim.add(noted).await.unwrap();
    vcsim.add_template("kube-v1.33.4", None).await.unwrap();
    vcsim
        .add(Seed {
            name: "not-a-template",
            ..Seed::default()
        })
        .await
        .unwrap();

    let templates = driver.templates().await.unwrap();
    let versions: Vec<_> = templates
        .iter()
        .map(|found| (found.name.as_str(), found.kube_version.as_deref()))
        .collect();
    assert_eq!(
        versions,
        [
            (TEMPLATE, Some("v1.35.1")),
            ("noted", Some("v1.34.3")),
            ("kube-v1.33.4", None)
        ]
    );
    assert_eq!(
        (templates[0].path.as_deref(), templates[0].min_disk_gib),
        (Some("/DC0/vm/debian-12"), Some(10))
    );
    assert_eq!(templates[0].snapshots, Some(vec![]));
    assert_eq!(
        templates[1].snapshots,
        Some(vec!["base".into(), "patched".into()])
    );
}

#[tokio::test]
async fn two_templates_of_one_name_are_told_apart_by_path_id_or_template_folder() {
    let (vcsim, driver) = start().await;
    vcsim.add_template(TEMPLATE, Some("v1.34.3")).await.unwrap();
    let second = driver.templates().await.unwrap().pop().unwrap();
    let path = second.path.clone().unwrap();
    assert_fails(
        driver.create(&request("a")).await,
        ErrorKind::TemplateAmbiguous,
        &path,
    );
    for (machine, template) in [("a", &path), ("b", &second.id)] {
        assert!(
            created(
                &vcsim,
                &driver,
                &VmRequest {
                    template: template.clone(),
                    ..request(machine)
                }
            )
            .await
            .running
        );
    }
    let narrowed = driver_with(
        &vcsim,
        json!({"templateFolder": path.rsplit_once('/').unwrap().0}),
    );
    assert_eq!(narrowed.templates().await.unwrap(), [second]);
}

#[tokio::test]
async fn markup_in_names_stays_text() {
    let (vcsim, driver) = start().await;
    let name = r#"a</name><b x="1">&amp; 100% 'образ'"#;
    vcsim.add_template(name, None).await.unwrap();
    assert_eq!(driver.templates().await.unwrap()[1].name, name);
    let request = VmRequest {
        owner: Owner::new("</annotation>", "&", "a"),
        template: name.into(),
        ..request("a")
    };
    assert_eq!(created(&vcsim, &driver, &request).await.source, name);
    assert_clone_asked_for(&vcsim, &["&lt;/annotation&gt;/&amp;"]).await;
}
