//! Who may see and change what, with real tokens and the chart's roles.

use std::fs;

use anyhow::Result;
use refit_tests::{
    browser::Browser,
    checkout,
    rig::{Console, Management, chart},
};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use super::{MARKUP, chart_console, shows_markup_as_text, token_of};
use crate::{
    shop::{old_contract, shop},
    support::{namespace, object, ready_reason},
};

/// The token of a cluster administrator of `default`. Another team has the cluster `theirs`.
async fn tenant(management: &Management) -> Result<String> {
    for role in chart(&[])?
        .iter()
        .filter(|object| object["kind"] == "ClusterRole")
    {
        management.apply(role).await?;
    }
    for name in ["platform", "green"] {
        management.apply(&namespace(name, json!({}))).await?;
    }
    let bindings = fs::read_to_string(checkout().join("examples/fleet/access.yaml"))?;
    let bindings = bindings.replace("namespace: blue", "namespace: default");
    management
        .apply_yaml(&bindings.replace(
            "name: blue-team",
            "name: \"system:serviceaccounts:refit-system\"",
        ))
        .await?;
    let spec = json!({"clusterName": "theirs", "providerRef": {"name": "none"}, "version": "1.34", "channel": "stable"});
    management
        .apply(&object(
            "refit.dev/v1beta1",
            "ClusterUpgrade",
            "green",
            "theirs",
            spec,
        ))
        .await?;
    token_of(management, "tenant").await
}

#[tokio::test]
async fn each_user_has_their_own_rights_and_no_others() -> Result<()> {
    let (management, _) = shop(&["v1beta1"], old_contract()).await?;
    let (token, browser) = (
        tenant(&management).await?,
        Browser::start(management.folder()).await?,
    );
    let shared = chart_console(&management).await?;
    needs_a_token(&shared, &token).await?;
    a_tenants_link_outlasts_signing_in(&shared, &browser, &token).await?;
    a_tenant_is_refused(&management, &shared, &browser).await?;
    assert!(!shared.process.log().contains(&token));

    let local = management.console(&management.kubeconfig, &[]).await?;
    needs_the_link_and_its_own_pages(&management, &local).await?;
    browser.open(&local.link()?).await?;
    the_fleet_is_filtered_and_a_release_approved(&management, &browser).await?;

    let argo = json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "shop"}}});
    management.patch("ClusterUpgrade", "shop", argo).await?;
    browser
        .open(&format!("{}/clusters/default/shop/plan?to=1.34", local.url))
        .await?;
    browser
        .shows("main", "Git owns this object, through Argo CD")
        .await?;
    browser.follow("#confirm").await?;
    let offered: Value = serde_saphyr::from_str(&browser.text("#refusal pre").await?)?;
    assert_eq!(
        offered,
        object(
            "refit.dev/v1beta1",
            "ClusterUpgrade",
            "default",
            "shop",
            json!({"version": "1.34"})
        )
    );
    assert_eq!(
        management.get("ClusterUpgrade", "shop").await?["spec"]["version"],
        "1.33"
    );
    browser.review("plan-in-git").await?;
    browser.close().await?;
    management.finish()
}

async fn needs_a_token(console: &Console, token: &str) -> Result<()> {
    let (http, bearer) = (
        Console::client(HeaderMap::new())?,
        format!("Bearer {token}"),
    );
    for (header, value, status) in [
        ("x-forwarded-user", "admin", 401),
        ("authorization", "Bearer ", 401),
        ("authorization", "Bearer wrong", 401),
        ("authorization", &bearer, 200),
        ("x-forwarded-access-token", token, 200),
    ] {
        let fleet = format!("{}/?namespaces=default,green", console.url);
        let reply = http.get(fleet).header(header, value).send().await?;
        assert_eq!(reply.status(), status, "{header}");
        let page = reply.text().await?;
        assert!(
            page.contains("shop") == (status == 200)
                && !page.contains("theirs")
                && !page.contains(token),
            "{page}"
        );
    }
    Ok(())
}

async fn a_tenants_link_outlasts_signing_in(
    console: &Console,
    browser: &Browser,
    token: &str,
) -> Result<()> {
    let link = format!("{}/clusters/default/shop/plan?to=1.34", console.url);
    browser.open(&link).await?;
    browser.review_in_both_languages("sign-in").await?;
    for attempt in ["mistyped", token] {
        browser.fill("token", attempt).await?;
        browser.enter("[name=token]").await?;
    }
    browser.shows("#aim", "upgrade to 1.34").await?;
    browser.shows("#unchecked", "disruption budgets").await?;
    browser.lacks("main", "forbidden").await?;
    browser.follow(".brand").await?;
    browser.shows("#clusters", "shop").await
}

async fn a_tenant_is_refused(
    management: &Management,
    console: &Console,
    browser: &Browser,
) -> Result<()> {
    browser
        .fill("namespaces", "default, green, platform")
        .await?;
    browser.enter("[name=namespaces]").await?;
    browser.shows("main", "Shown: default").await?;
    browser.review("fleet-tenant").await?;
    for path in ["clusters/green/theirs", "clusters/default/shop/items"] {
        browser.open(&format!("{}/{path}", console.url)).await?;
        browser.shows("h1", "Not allowed").await?;
    }
    browser.review("refused").await?;
    browser
        .open(&format!("{}/clusters/default/shop", console.url))
        .await?;
    browser.follow("#suspend").await?;
    assert_eq!(
        management.get("ClusterUpgrade", "shop").await?["spec"]["suspend"],
        true
    );

    // The form is offered only while the right lasts, and the API server has the last word.
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "refit-platform-admin"});
    let mut loan = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "roleRef": role});
    loan["metadata"] = json!({"name": "loan", "namespace": "default"});
    loan["subjects"] =
        json!([{"kind": "ServiceAccount", "name": "tenant", "namespace": "refit-system"}]);
    management.apply(&loan).await?;
    let before = management.get("InfrastructureProvider", "east").await?["spec"].take();
    browser.follow("#provider").await?;
    management.delete("RoleBinding", "loan").await?;
    browser.fill("template", "mine").await?;
    browser.fill("version", "v1.36.0").await?;
    browser.follow("#add").await?;
    browser.shows("#refusal", "cannot patch resource").await?;
    browser
        .shows("main", "You may view this, but not change it.")
        .await?;
    assert_eq!(
        management.get("InfrastructureProvider", "east").await?["spec"],
        before
    );
    browser.follow(".settings button").await?;
    browser.shows("h1", "Sign in").await
}

async fn needs_the_link_and_its_own_pages(
    management: &Management,
    console: &Console,
) -> Result<()> {
    let exposed = management
        .refit(&["console", "--listen=192.0.2.1:8783"])
        .await?;
    assert!(
        exposed.code == Some(1) && exposed.stderr.contains("only on loopback"),
        "{exposed:?}"
    );
    let (stranger, link) = (Console::client(HeaderMap::new())?, console.link()?);
    let http = console.signed_in().await?;
    let page = format!("{}/clusters/default/shop", console.url);
    for url in [
        &console.url,
        &page,
        &link,
        &format!("{}/sign-in", console.url),
    ] {
        assert_eq!(stranger.get(url).send().await?.status(), 401, "{url}");
    }
    let shown = http.get(&page).send().await?.text().await?;
    let seen = shown
        .split(r#"name="seen" value=""#)
        .nth(1)
        .and_then(|rest| rest.split('"').next())
        .unwrap();
    for (origin, action, status, suspended) in [
        ("http://127.0.0.1:1", "resume", 403, true),
        (&console.url, "resume", 303, false),
        (&console.url, "resume", 303, false),
        (&console.url, "pause", 409, false),
    ] {
        let reply = http
            .post(&page)
            .header("origin", origin)
            .form(&[("action", action), ("seen", seen)])
            .send()
            .await?;
        assert_eq!(reply.status(), status);
        assert_eq!(
            management.get("ClusterUpgrade", "shop").await?["spec"]["suspend"],
            suspended
        );
    }
    assert_eq!(
        http.get(format!("{}/clusters/default/..%2Fsecrets", console.url))
            .send()
            .await?
            .status(),
        404
    );
    Ok(())
}

async fn the_fleet_is_filtered_and_a_release_approved(
    management: &Management,
    browser: &Browser,
) -> Result<()> {
    let sample = fs::read_to_string(checkout().join("examples/fleet/release.yaml"))?;
    let mut release: Value = serde_saphyr::from_str(&sample)?;
    (release["spec"]["approval"], release["spec"]["channels"]) =
        (json!("Manual"), json!(["stable"]));
    release["spec"]["waves"][0]["name"] = json!(MARKUP);
    management.apply(&release).await?;
    shows_markup_as_text(browser, "#releases").await?;
    ready_reason(
        management,
        "ClusterUpgrade",
        "green/theirs",
        "ClusterNotFound",
    )
    .await?;
    browser.comes_to_show("#clusters", "Blocked").await?;
    browser.review_in_both_languages("fleet").await?;
    browser.follow("#releases button").await?;
    assert_eq!(
        management.list("PlatformRelease").await?[0]["spec"]["approved"],
        true
    );

    browser.follow("#count-Blocked").await?;
    assert_eq!(browser.text("#clusters tbody th").await?, "theirs\ngreen");
    browser.fill("q", "shop").await?;
    browser.enter("[name=q]").await?;
    browser.shows("#clusters", "No cluster matches").await?;
    browser.click("[name=phase] option").await?;
    browser.enter("[name=q]").await?;
    assert_eq!(browser.text("#clusters tbody th").await?, "shop\ndefault");
    Ok(())
}
