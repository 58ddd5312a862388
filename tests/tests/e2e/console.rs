//! The console in real Chromium, over real Cluster API and the real node agent.

mod access;
mod editing;
mod items;
mod mending;

use anyhow::Result;
use refit_tests::{
    browser::Browser,
    rig::{Console, Kubelet, Management, Rig, Shape, chart, image_for, items as list, text},
};
use serde_json::{Value, json};

use crate::support::{arrives_at, ready_reason, set_spec};

const MARKUP: &str = "</textarea><img id=injected src=x>\"'&amp;";

async fn shows_markup_as_text(browser: &Browser, selector: &str) -> Result<()> {
    browser.comes_to_show(selector, MARKUP).await?;
    assert_eq!(
        browser
            .run("return document.getElementById('injected') === null", "")
            .await?,
        true
    );
    Ok(())
}

/// With the chart's own arguments. The administrator's kubeconfig stands in for the pod's account, and must go unused.
async fn chart_console(management: &Management) -> Result<Console> {
    let rendered = chart(&[
        "--set=console.enabled=true",
        "--show-only=templates/console.yaml",
    ])?;
    for object in &rendered {
        management.apply(object).await?;
    }
    let arguments = rendered
        .iter()
        .flat_map(|it| list(it, "/spec/template/spec/containers/0/args"));
    let arguments = arguments.map(|it| text(it, ""));
    let mut arguments: Vec<_> = arguments.filter(|it| !it.starts_with("--listen")).collect();
    // A pod's default namespace is its own.
    arguments.push("--namespace=refit-system");
    management.console(&management.kubeconfig, &arguments).await
}

/// Of a new account of that name.
async fn token_of(management: &Management, account: &str) -> Result<String> {
    let metadata = json!({"name": account, "namespace": "refit-system"});
    management
        .apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}))
        .await?;
    let file = management.login(account, Value::Null).await?;
    let kubeconfig: Value = serde_json::from_slice(&std::fs::read(file)?)?;
    Ok(text(&kubeconfig, "/users/0/user/token").into())
}

#[tokio::test]
async fn an_administrator_maps_a_template_upgrades_and_configures_nodes() -> Result<()> {
    let rig = Rig::on("vsphere").await?;
    let (console, browser) = (
        rig.console(&rig.kubeconfig, &[]).await?,
        Browser::start(rig.folder()).await?,
    );
    browser.open(&console.link()?).await?;
    browser.shows("main", "There are no clusters").await?;
    browser.review("fleet-empty").await?;
    browser.follow("a[href='/providers']").await?;
    browser.review("providers-empty").await?;

    let shape = Shape {
        mapped: vec!["v1.33.4".into(), "v1.35.1".into()],
        ..Shape::sized(1, &[("a", 2)])
    };
    rig.add_image(
        &image_for("v1.34.3"),
        Some("v1.34.3"),
        Kubelet::version("v1.34.3"),
    )
    .await?;
    rig.add_image("hardened", None, Kubelet::version("v1.34.3"))
        .await?;
    rig.enable_proofs()?;
    rig.create_cluster_with(&shape, |manifests| manifests.remove("ClusterUpgrade"))
        .await?;
    states_a_version_that_lacks_its_template(&console, &browser).await?;
    set_spec(
        &rig,
        json!({"groups": [{"name": "prod-a", "approval": "Manual"}]}),
    )
    .await?;
    adds_the_template(&rig, &console, &browser).await?;
    approves_a_group(&rig, &console, &browser).await?;
    changes_a_groups_template(&rig, &browser).await?;

    browser.follow(".tabs a[href$=items]").await?;
    browser.review("items-empty").await?;
    // The group's approval would bind the reboots of its nodes too.
    set_spec(&rig, json!({"groups": null})).await?;
    rig.hand_off(&shape).await?;
    items::are_created_and_edited(&rig, &console, &browser).await?;
    browser.close().await?;
    rig.finish()
}

async fn states_a_version_that_lacks_its_template(
    console: &Console,
    browser: &Browser,
) -> Result<()> {
    browser.open(&console.url).await?;
    browser.shows("#clusters", "No stated version").await?;
    browser.enter("#clusters a").await?;
    browser.review("cluster-empty").await?;
    browser.fill("to", "1.34").await?;
    browser.enter("[name=to]").await?;
    browser.shows(".findings", "TemplateNotMapped").await?;
    browser.review("plan-failing").await?;
    browser.click("#force summary").await?;
    browser.follow("#force button").await?;
    browser.comes_to_show("#phase", "Blocked").await?;
    browser.review("cluster-failing").await?;
    browser.follow("#suspend").await?;
    browser.comes_to_show("#suspend", "Resume").await
}

async fn adds_the_template(rig: &Rig, console: &Console, browser: &Browser) -> Result<()> {
    browser.open(&format!("{}/providers", console.url)).await?;
    browser.review_in_both_languages("providers").await?;
    browser.follow("#providers a").await?;
    browser.shows("#map", "Gap").await?;
    browser
        .click(&format!("option[value='{}']", image_for("v1.34.3")))
        .await?;

    let mut entries = list(
        &rig.get("InfrastructureProvider", "dc1").await?,
        "/spec/templates",
    )
    .to_vec();
    entries.push(json!({"kubeVersion": "v1.35.1", "template": format!("z{MARKUP}")}));
    rig.patch(
        "InfrastructureProvider",
        "dc1",
        json!({"spec": {"templates": entries}}),
    )
    .await?;
    shows_markup_as_text(browser, "#findings").await?;
    browser.follow("#add").await?;
    browser.shows("#refusal", "Out of date").await?;
    browser.shows("#map", "Tie").await?;
    browser.review("provider-failing").await?;
    assert_eq!(browser.value("template").await?, image_for("v1.34.3"));
    browser.follow("#add").await?;
    browser.click("#map tr:last-child summary").await?;
    browser.follow("#map tr:last-child button").await?;

    let provider = rig.get("InfrastructureProvider", "dc1").await?;
    let mapped: Vec<_> = list(&provider, "/spec/templates")
        .iter()
        .map(|it| text(it, "/kubeVersion"))
        .collect();
    assert_eq!(mapped, ["v1.33.4", "v1.35.1", "v1.34.3"]);
    browser.comes_to_show("#map", "3 usable").await
}

async fn approves_a_group(rig: &Rig, console: &Console, browser: &Browser) -> Result<()> {
    browser
        .open(&format!("{}/clusters/default/prod", console.url))
        .await?;
    browser.comes_to_show("#state", "Upgrade to 1.35").await?;
    browser.follow("[id='to-1.35']").await?;
    browser.shows("main", "New machines: 4.").await?;
    let old = rig.workload().list("Node").await?;
    for node in &old {
        browser
            .shows("#effects", text(node, "/metadata/name"))
            .await?;
    }
    browser.review("plan").await?;
    browser.follow("#cancel").await?;

    browser.follow("#suspend").await?;
    browser.comes_to_show("#path", "Done").await?;
    ready_reason(rig, "ClusterUpgrade", "prod", "AwaitingApproval").await?;
    browser
        .comes_to_show("#state", "prod-a needs approval")
        .await?;
    browser.review("cluster-waiting").await?;
    browser.follow("#approve-prod-a").await?;
    browser.comes_to_show("#path", "Running").await?;
    browser.review("cluster-busy").await?;
    browser.comes_to_show("#phase", "Up to date").await?;
    arrives_at(rig, "v1.34.3", 3).await?;
    browser.comes_to_show("#history", "prod-a").await?;

    browser.follow("#rollback").await?;
    browser.shows(".findings", "ConsentNeeded").await?;
    assert_eq!(browser.text("#confirm").await?, "");
    browser.follow("#consent").await?;
    browser.shows("main", "roll back to v1.33.4").await?;
    browser.shows("#confirm", "Confirm").await?;
    browser.follow("#cancel").await
}

async fn changes_a_groups_template(rig: &Rig, browser: &Browser) -> Result<()> {
    browser.follow("#group-prod-cp").await?;
    for mark in ["Proved", "Prepared", "Unknown"] {
        browser.shows("table", mark).await?;
    }
    browser.review("group").await?;
    browser.click("[value=hardened]").await?;
    browser.follow("#plan").await?;
    browser.shows("main", "New machines: 1.").await?;
    browser.follow("#confirm").await?;
    browser.comes_to_show("#history", "Refreshed").await?;
    arrives_at(rig, "v1.34.3", 3).await?;
    assert_eq!(
        rig.vms()
            .await?
            .iter()
            .filter(|vm| vm.image == "hardened")
            .count(),
        1
    );
    let provider = rig.get("InfrastructureProvider", "dc1").await?;
    assert!(
        list(&provider, "/status/proofs")
            .iter()
            .any(|it| it["template"] == "hardened" && it["state"] == "Proved")
    );
    Ok(())
}
