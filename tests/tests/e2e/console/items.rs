//! The pages about node configuration.

use anyhow::Result;
use refit_crds::node::handoff::PROTECTED;
use refit_tests::{
    browser::Browser,
    checkout,
    rig::{Console, Rig, text},
};
use serde_json::{Value, json};

use super::MARKUP;

pub async fn are_created_and_edited(rig: &Rig, console: &Console, browser: &Browser) -> Result<()> {
    let home = format!("{}/clusters/default/prod", console.url);
    let worker = rig.select("Machine", "pool=a").await?.remove(0);
    let node = text(&worker, "/status/nodeRef/name");
    rig.workload()
        .patch(
            "Node",
            node,
            json!({"metadata": {"labels": {"role": "db"}}}),
        )
        .await?;
    browser.open(&format!("{home}/nodes/{node}")).await?;
    browser.follow("#protect").await?;
    assert_eq!(
        rig.workload().get("Node", node).await?["metadata"]["labels"][PROTECTED],
        "true"
    );

    browser.open(&format!("{home}/new-item")).await?;
    browser.review("editor-empty").await?;
    creates_in_the_form(browser, node).await?;
    browser.open(&format!("{home}/nodes/{node}")).await?;
    browser.comes_to_show("#node form", "Will reboot").await?;
    browser.review("node-waiting").await?;
    let host = rig.guests.host(node)?;
    assert_eq!(host.reboots(), 0);
    browser.follow("#allow").await?;
    browser.comes_to_show("#node h2", "Applied").await?;
    assert_eq!(
        (host.read("/etc/motd"), host.reboots()),
        (Some(format!("{MARKUP}\ntwo")), 1)
    );

    browser.open(&format!("{home}/items/motd")).await?;
    assert_eq!(
        browser.value("spec.files.0.content").await?,
        format!("{MARKUP}\ntwo")
    );
    browser.follow("[value='add spec.files']").await?;
    browser.fill("spec.files.1.path", "/etc/motd/below").await?;
    browser.fill("spec.files.1.content", "x").await?;
    browser.follow("#check").await?;
    browser.follow("#save").await?;
    browser.comes_to_show("#items", "/etc/motd/below").await?;
    browser.shows("#items", "Created by admin").await?;
    browser.review("items-failing").await?;
    browser.follow(".tabs a[href$=nodes]").await?;
    browser.review("nodes-failing").await?;
    browser.follow(&format!("[id='node-{node}']")).await?;
    browser.shows("#node table", "Not applied").await?;
    browser.review("node-failing").await?;
    every_field_survives_an_edit_and_no_secret_shows(rig, &home, browser).await
}

async fn creates_in_the_form(browser: &Browser, node: &str) -> Result<()> {
    browser.fill("name", "motd").await?;
    for (part, inputs) in [
        ("nodeconfigselector", [("key", "role"), ("value", "db")]),
        (
            "files",
            [("path", "etc/motd"), ("content", &format!("{MARKUP}\ntwo"))],
        ),
        (
            "kernelarguments",
            [("param", "GRUB_CMDLINE_LINUX"), ("value", "hugepages=4")],
        ),
    ] {
        browser
            .follow(&format!("[value='add spec.{part}']"))
            .await?;
        for (field, value) in inputs {
            browser
                .fill(&format!("spec.{part}.0.{field}"), value)
                .await?;
        }
    }
    browser.enter("[name=name]").await?;
    browser
        .shows("#refusal", "spec.files[0].path: must be an absolute path")
        .await?;
    browser.review("editor-failing").await?;
    browser.fill("spec.files.0.path", "/etc/motd").await?;
    browser.follow("#check").await?;
    assert_eq!(
        browser.text("#result ul").await?,
        format!("{node}\nProtected Will reboot")
    );
    browser.review("editor-checked").await?;
    browser.fill("spec.priority", "150").await?;
    browser.follow("#save").await?;
    browser.shows("#result", "Nothing is saved yet").await?;
    browser.follow("#save").await?;
    browser.shows("#items", "role=db").await
}

async fn every_field_survives_an_edit_and_no_secret_shows(
    rig: &Rig,
    home: &str,
    browser: &Browser,
) -> Result<()> {
    let sample = std::fs::read_to_string(checkout().join("examples/node-config/every-field.yaml"))?;
    let mut item: Value = serde_saphyr::from_str(&sample.replace("Bearer sample", "Bearer hush"))?;
    item["metadata"]["annotations"] =
        json!({"kubectl.kubernetes.io/last-applied-configuration": item.to_string()});
    let mut expected = rig.workload().apply(&item).await?["spec"].take();
    let hides_it = async || {
        anyhow::Ok(
            browser
                .run("return !document.body.innerHTML.includes('hush')", "")
                .await?
                == true,
        )
    };
    browser
        .open(&format!("{home}/items/every-field?lang=ru&theme=dark"))
        .await?;
    browser.shows("main", "Селектор узлов").await?;
    browser.review("editor-every-field").await?;
    browser.fill("spec.priority", "101").await?;
    for button in ["#switch", "#switch", "#check", "#save"] {
        assert!(hides_it().await?);
        browser.follow(button).await?;
    }
    expected["priority"] = json!(101);
    let stored = rig.workload().get("NodeConfigItem", "every-field").await?;
    assert_eq!(
        refit_crds::node::read_item(&stored)?.spec,
        serde_json::from_value(expected)?
    );

    let flux = json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "nodes"}}});
    let owned = rig
        .workload()
        .patch("NodeConfigItem", "every-field", flux)
        .await?;
    browser.follow("#item-every-field").await?;
    browser.fill("spec.priority", "102").await?;
    for button in ["#switch", "#check", "#save"] {
        browser.follow(button).await?;
    }
    browser.shows("#refusal pre", "priority: 102").await?;
    assert!(hides_it().await?);
    assert_eq!(
        rig.workload().get("NodeConfigItem", "every-field").await?["spec"],
        owned["spec"]
    );

    browser.open(&format!("{home}/items/motd")).await?;
    browser.click("#delete summary").await?;
    browser.follow("#delete button").await?;
    assert!(
        rig.workload()
            .find("NodeConfigItem", "motd")
            .await?
            .is_none()
    );
    Ok(())
}
