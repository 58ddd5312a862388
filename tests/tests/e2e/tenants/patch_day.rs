//! An upgrade that needs approval, fails on a wrong image and is mended, as each party sees it.

use std::time::Duration;

use anyhow::Result;
use aws_lc_rs::hmac;
use base64::{Engine, prelude::BASE64_STANDARD};
use refit_tests::rig::{LIMIT, items, text};
use serde_json::{Value, json};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers::any};

use super::{APPROVER, BLUE, Estate, GREEN, PLATFORM, PROVIDER, SHOP, VAULT, change, user};
use crate::{shop::group_at, support::finding};

const SIGNING_KEY: &[u8] = b"a key of thirty-two bytes or so";
const HOOK: &str = "/hooks/the-secret-part";
const WRONG: &str = "ubuntu-kube-v1.34.3";
const MENDED: &str = "mended <!channel> `v1.34.3`";

/// One that fails once and then listens, and one that never answers.
async fn add_receivers(estate: &Estate) -> Result<[MockServer; 2]> {
    let (chat, dead) = (
        MockServer::builder().start().await,
        MockServer::builder().start().await,
    );
    let answer = |status| Mock::given(any()).respond_with(ResponseTemplate::new(status));
    answer(503).up_to_n_times(1).mount(&chat).await;
    answer(200).mount(&chat).await;
    let silence = ResponseTemplate::new(200).set_delay(Duration::from_secs(3600));
    Mock::given(any()).respond_with(silence).mount(&dead).await;
    for (name, server) in [("chat", &chat), ("dead", &dead)] {
        let key = format!("whsec_{}\n", BASE64_STANDARD.encode(SIGNING_KEY));
        let data = json!({"url": format!("{}{HOOK}\n", server.uri()), "signingKey": key});
        let metadata = json!({"name": name, "namespace": "platform"});
        estate.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})).await?;
    }
    let notify = ["dead", "missing", "chat"].map(|name| json!({"secretRef": {"name": name}}));
    estate.set_provider(json!({"notify": notify})).await?;
    Ok([chat, dead])
}

/// The bodies that the receiver took about that cluster, each with its signature checked.
async fn heard(chat: &MockServer, cluster: &str) -> Vec<Value> {
    let requests = chat.received_requests().await.unwrap_or_default();
    let bodies = requests.iter().skip(1).map(|request| {
        let [id, time, signature] = ["id", "timestamp", "signature"]
            .map(|name| request.headers[format!("webhook-{name}")].to_str().unwrap());
        let signed = [format!("{id}.{time}.").as_bytes(), &request.body].concat();
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, SIGNING_KEY), &signed);
        assert_eq!(signature, format!("v1,{}", BASE64_STANDARD.encode(tag)));
        request.body_json::<Value>().unwrap()
    });
    bodies.filter(|body| body["cluster"] == cluster).collect()
}

async fn hears(estate: &Estate, chat: &MockServer, cluster: &str, event: &str) -> Result<()> {
    let has_heard = async || {
        Ok(heard(chat, cluster)
            .await
            .iter()
            .any(|it| it["event"] == event))
    };
    estate
        .wait_until(&format!("the notice {event}"), LIMIT, has_heard)
        .await
}

#[tokio::test]
async fn an_upgrade_is_approved_told_and_recorded_and_no_tenant_learns_of_the_other() -> Result<()>
{
    let estate = Estate::start(&[]).await?;
    let [chat, _dead] = add_receivers(&estate).await?;

    blue_asks_and_another_approves(&estate, &chat).await?;
    estate.play_machine(SHOP, "cp-1", "v1.33.4").await?;
    estate.reports(SHOP, "WrongKubelet").await?;
    hears(&estate, &chat, "shop", "Blocked").await?;
    green_waits_and_learns_no_name(&estate).await?;
    the_platform_sees_every_user(&estate).await?;

    estate.restart_manager()?;
    the_image_is_mended(&estate).await?;
    hears(&estate, &chat, "shop", "Done").await?;
    each_event_was_told_once(&estate, &chat).await?;
    the_bundle_holds_no_secret(&estate).await?;
    the_record_is_whole_and_outlasts_the_upgrade(&estate).await?;
    estate.0.finish()
}

async fn blue_asks_and_another_approves(estate: &Estate, chat: &MockServer) -> Result<()> {
    let accepted = json!([{"code": "BudgetBlocksDrain", "subject": "shop/web", "version": "1.34"}]);
    let settings = json!({"spec": {"approval": "Manual", "acceptedFindings": accepted}});
    estate
        .seen_by(BLUE)
        .await?
        .patch("ClusterUpgrade", SHOP, settings)
        .await?;
    estate
        .run(BLUE, "upgrade shop -n blue --to 1.34")
        .await?
        .success()?;
    estate.reports(SHOP, "AwaitingApproval").await?;
    hears(estate, chat, "shop", "WaitingForApproval").await?;
    let own = estate.run(BLUE, "approve shop -n blue").await?;
    assert!(
        own.code == Some(1) && own.stderr.contains("refit-approver"),
        "{own:?}"
    );
    estate
        .run(APPROVER, "approve shop -n blue")
        .await?
        .success()?;
    group_at(estate, "KubeadmControlPlane", "blue/shop-cp", "v1.34.3").await?;
    Ok(())
}

async fn green_waits_and_learns_no_name(estate: &Estate) -> Result<()> {
    let green = estate.seen_by(GREEN).await?;
    let marked = async || {
        let provider = green.get("InfrastructureProvider", PROVIDER).await?;
        Ok((provider["status"]["templates"][1]["state"] == "Suspect").then_some(provider))
    };
    let provider = estate
        .wait_for("the image to be suspect", LIMIT, marked)
        .await?;
    assert_eq!(finding(&provider, "ReceiverUnusable")["subject"], "missing");
    green
        .patch(
            "ClusterUpgrade",
            VAULT,
            json!({"spec": {"version": "1.34"}}),
        )
        .await?;
    let mut readable = format!(
        "{provider}{}",
        estate.reports(VAULT, "TemplateSuspect").await?
    );
    green
        .patch(
            "ClusterUpgrade",
            VAULT,
            json!({"spec": {"version": "1.33"}}),
        )
        .await?;
    for command in [
        "templates -n platform --all",
        "templates -n platform -o json",
        "status -A",
        "plan vault -n green --to 1.34",
        "support-bundle vault -n green",
    ] {
        let output = estate.run(GREEN, command).await?;
        readable += &(output.stdout + &output.stderr);
    }
    assert!(readable.contains("not known"), "{readable}");
    for hidden in ["blue", "shop", HOOK] {
        assert!(!readable.contains(hidden), "{hidden} in {readable}");
    }
    assert!(green.list("PlatformRelease").await.is_err());
    // Blue still tells its own failure from another's.
    assert!(
        finding(
            &estate.get("ClusterUpgrade", SHOP).await?,
            "TemplateSuspect"
        )
        .is_null()
    );
    Ok(())
}

async fn the_platform_sees_every_user(estate: &Estate) -> Result<()> {
    let shown = estate
        .run(PLATFORM, "templates -n platform -o json")
        .await?
        .json()?;
    let old = json!([
        "blue/shop/shop-cp",
        "blue/shop/shop-web",
        "green/vault/vault-cp",
        "green/vault/vault-web"
    ]);
    assert_eq!(
        (
            &shown[0]["templates"][0]["usedBy"],
            &shown[0]["allUsersKnown"]
        ),
        (&old, &json!(true))
    );
    for (group, sees_both) in [(PLATFORM, true), (GREEN, false)] {
        let kubeconfig = estate.kubeconfig_for(&user(group), group)?;
        let console = estate.console(&kubeconfig, &["-n", "green"]).await?;
        let request = console
            .signed_in()
            .await?
            .get(format!("{}/providers/{PROVIDER}", console.url));
        let page = request.send().await?.text().await?;
        assert!(page.contains("green/vault/vault-cp"), "{page}");
        assert_eq!(page.contains("blue/shop"), sees_both, "{page}");
    }
    Ok(())
}

async fn the_image_is_mended(estate: &Estate) -> Result<()> {
    let map = [("v1.33.4", "ubuntu-kube-v1.33.4"), ("v1.34.3", MENDED)];
    let map = map.map(|(version, template)| json!({"kubeVersion": version, "template": template}));
    estate.set_provider(json!({"templates": map})).await?;
    let waits = async || {
        let upgrade = estate.get("ClusterUpgrade", SHOP).await?;
        Ok(upgrade["status"]["unapproved"]["plan"][0]["template"] == MENDED)
    };
    estate.wait_until("the new plan", LIMIT, waits).await?;
    let shown = estate
        .run(PLATFORM, "templates -n platform --all")
        .await?
        .stdout;
    let row = shown.lines().find(|line| line.contains("Not mapped"));
    assert!(
        row.is_some_and(|it| it.contains(WRONG) && it.contains("blue/shop/shop-cp")),
        "{shown}"
    );

    estate
        .run(PLATFORM, "approve shop -n blue")
        .await?
        .success()?;
    estate
        .report_with(|it| it["attempts"][1]["template"] == MENDED)
        .await?;
    estate.play_machine(SHOP, "cp-0", "v1.34.3").await?;
    if estate.find("Machine", "blue/cp-1").await?.is_some() {
        let leave = json!({"metadata": {"annotations": {"cluster.x-k8s.io/delete-machine": ""}}});
        estate.patch("Machine", "blue/cp-1", leave).await?;
        estate.delete("Machine", "blue/cp-1").await?;
    }
    estate.reports(SHOP, "UpToDate").await.map(drop)
}

async fn each_event_was_told_once(estate: &Estate, chat: &MockServer) -> Result<()> {
    let bodies = heard(chat, "shop").await;
    let events = Vec::from_iter(bodies.iter().map(|it| text(it, "/event")));
    assert_eq!(
        events,
        [
            "WaitingForApproval",
            "Started",
            "Blocked",
            "WaitingForApproval",
            "Done"
        ],
        "{bodies:?}"
    );
    assert!(text(&bodies[3], "/message").contains(MENDED));
    let shown =
        "Cluster `blue/shop` waits for approval: `shop-cp to v1.34.3 mended ‹!channel› 'v1.34.3';";
    assert!(
        text(&bodies[3], "/text").starts_with(shown),
        "{}",
        bodies[3]
    );
    assert!(!estate.manager_log().contains(HOOK));
    Ok(())
}

async fn the_bundle_holds_no_secret(estate: &Estate) -> Result<()> {
    let files = json!([{"path": "/etc/login", "content": "SECRET-1"}]);
    let config = json!({"files": files, "users": [{"name": "ops", "passwd": "SECRET-2"}]});
    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": "SECRET-3"});
    let patch =
        json!({"metadata": {"annotations": applied}, "spec": {"kubeadmConfigSpec": config}});
    estate
        .patch("KubeadmControlPlane", "blue/shop-cp", patch)
        .await?;
    let pod = json!({"containers": [{"name": "check", "image": "check", "env": [{"name": "A", "value": "SECRET-4"}]}]});
    let gate = json!({"name": "check", "namespace": "checks", "job": {"template": {"spec": pod}}});
    estate
        .patch(
            "ClusterUpgrade",
            SHOP,
            json!({"spec": {"canary": {"gates": [gate]}}}),
        )
        .await?;
    estate
        .set_provider(json!({"config": {"proxyURL": "http://me:SECRET-5@127.0.0.1:1"}}))
        .await?;
    estate.reports(SHOP, "UpToDate").await?;

    let as_tenant = estate
        .run(BLUE, "support-bundle shop -n blue -o json")
        .await?
        .json()?;
    assert_eq!(as_tenant["notRead"], json!(["Events"]));
    let whole = estate
        .refit(&["support-bundle", "shop", "-n", "blue"])
        .await?
        .success()?;
    for hidden in ["SECRET", HOOK, "green", BLUE] {
        assert!(
            !format!("{whole}{as_tenant}").contains(hidden),
            "{hidden} in {whole}"
        );
    }
    for needed in [
        "KubeadmControlPlane",
        "VSphereMachineTemplate",
        "InfrastructureProvider",
        "StepCorrected",
        WRONG,
    ] {
        assert!(whole.contains(needed), "{needed} is not in {whole}");
    }
    Ok(())
}

async fn the_record_is_whole_and_outlasts_the_upgrade(estate: &Estate) -> Result<()> {
    estate
        .seen_by(BLUE)
        .await?
        .delete("ClusterUpgrade", SHOP)
        .await?;
    let is_gone = async || Ok(estate.find("ClusterUpgrade", SHOP).await?.is_none());
    estate.wait_until("it to go", LIMIT, is_gone).await?;

    let report = estate.report_with(|_| true).await?;
    assert_eq!(change(&report, "version")["user"], user(BLUE), "{report}");
    let approvals = items(&report, "/changes")
        .iter()
        .filter(|it| it["action"] == "Approved");
    let mut approvers = Vec::from_iter(approvals.map(|it| text(it, "/user")));
    // One approval may write both the plan and a template.
    approvers.dedup();
    assert_eq!(approvers, [user(APPROVER), user(PLATFORM)]);
    let unsigned = change(&report, "acceptedFindings");
    assert_eq!(
        unsigned["value"],
        json!(["BudgetBlocksDrain for 1.34: shop/web"])
    );
    assert!(
        unsigned["user"].is_null() && unsigned["unverifiedTool"].is_string(),
        "{report}"
    );

    let attempts = items(&report, "/attempts");
    let shown = attempts
        .iter()
        .map(|it| ["/group", "/template", "/outcome"].map(|key| text(it, key)));
    let expected = [
        ["shop-cp", WRONG, "Corrected"],
        ["shop-cp", MENDED, "Done"],
        ["shop-web", MENDED, "Done"],
    ];
    assert_eq!(Vec::from_iter(shown), expected);
    assert!(
        text(&attempts[0], "/cause").starts_with("WrongKubelet"),
        "{report}"
    );
    let printed = estate.run(BLUE, "report shop -n blue").await?.success()?;
    assert!(
        printed.contains(&user(APPROVER)) && printed.contains("not known (unverified: "),
        "{printed}"
    );
    Ok(())
}
