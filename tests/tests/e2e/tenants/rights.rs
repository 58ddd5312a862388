//! What admission lets each role write.

use anyhow::Result;
use refit_tests::rig::{LIMIT, Objects, task};
use serde_json::{Value, json};

use super::{APPROVER, BLUE, Estate, GREEN, PLATFORM, PROVIDER, SHOP, change, user};
use crate::support::object;

/// A tenant who may also read the kubeconfig of `shop` and write its Cluster.
const OWNER: &str = "blue-owners";
const OWNERS_RIGHTS: &str = r#"
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: owner, namespace: blue}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [shop-kubeconfig], verbs: [get]}
  - {apiGroups: [refit.dev], resources: [clusterupgrades], verbs: [get, create, update, patch]}
  - {apiGroups: [cluster.x-k8s.io], resources: [clusters], resourceNames: [shop], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: owner, namespace: blue}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: owner}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: blue-owners}]
"#;

fn spec(spec: Value) -> Value {
    json!({"spec": spec})
}

fn annotation(key: &str, value: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": {key: value.into()}}})
}

fn canary(image: &str) -> Value {
    let pod = json!({"containers": [{"name": "check", "image": image}]});
    json!({"gates": [{"name": "check", "namespace": "checks", "job": {"template": {"spec": pod}}}]})
}

fn step(group: &str) -> Value {
    json!({"group": group, "from": "v1.33.4", "to": "v1.34.3", "template": "t", "templateId": "1"})
}

fn new_upgrade(name: &str, extra: &Value) -> Value {
    let spec = json!({"clusterName": "shop", "providerRef": {"name": "none"}, "version": "1.33"});
    let mut upgrade = object("refit.dev/v1beta1", "ClusterUpgrade", "blue", name, spec);
    for part in ["spec", "metadata"] {
        for (key, value) in extra[part].as_object().into_iter().flatten() {
            upgrade[part][key] = value.clone();
        }
    }
    upgrade
}

fn assert_refused(outcome: Result<Value>, cause: &str, attempt: &Value) {
    let refusal = outcome.map_or_else(|error| format!("{error:#}"), |_| "it passed".into());
    // A policy that cannot be evaluated refuses too, and quotes itself.
    let is_deliberate = !refusal.contains("resulted in error");
    assert!(
        refusal.contains(cause) && is_deliberate,
        "{attempt}: {refusal}"
    );
}

async fn write(user: &Objects, patch: &Value) -> Result<Value> {
    user.patch("ClusterUpgrade", SHOP, patch.clone()).await
}

/// The API server loads a policy a moment after it is stored, and this is the last.
async fn start(flags: &[&str]) -> Result<Estate> {
    let estate = Estate::start(flags).await?;
    estate.apply_yaml(OWNERS_RIGHTS).await?;
    let owner = estate.seen_by(OWNER).await?;
    let is_guarded = async || {
        let outcome = owner
            .patch(
                "Cluster",
                SHOP,
                annotation("refit.dev/record", fastrand::u64(..).to_string()),
            )
            .await;
        Ok(outcome.is_err_and(|error| format!("{error:#}").contains("record.refit.dev")))
    };
    estate.wait_until("the policies", LIMIT, is_guarded).await?;
    Ok(estate)
}

#[tokio::test]
async fn each_right_is_needed_on_creation_and_on_change_and_grants_nothing_else() -> Result<()> {
    let estate = start(&[]).await?;
    estate.kill_manager()?;
    only_the_entitled_gain_a_privilege(&estate).await?;
    an_approver_only_approves_and_anyone_withdraws(&estate).await?;
    nobody_signs_for_another(&estate).await?;

    let forgery = annotation("refit.dev/logbook", "{}");
    let outcome = estate
        .seen_by(OWNER)
        .await?
        .patch("Cluster", SHOP, forgery.clone())
        .await;
    assert_refused(outcome, "refit.dev/logbook", &forgery);

    let (blue, green) = (estate.seen_by(BLUE).await?, estate.seen_by(GREEN).await?);
    let receiver = spec(json!({"notify": [{"secretRef": {"name": "mine"}}]}));
    let outcome = blue
        .patch("InfrastructureProvider", PROVIDER, receiver.clone())
        .await;
    assert_refused(outcome, "forbidden", &receiver);
    let pause = spec(json!({"suspend": true}));
    assert_refused(write(&green, &pause).await, "forbidden", &pause);
    estate.0.finish()
}

async fn only_the_entitled_gain_a_privilege(estate: &Estate) -> Result<()> {
    let agent = |settings: Value| spec(json!({"nodeAgent": settings}));
    let oidc = |client| json!({"issuerurl": "https://id.example.com", "clientid": client});
    let in_group = |name, image| spec(json!({"groups": [{"name": name, "canary": canary(image)}]}));
    let add_on =
        |version| spec(json!({"addOns": [{"name": "net", "versions": {"1.34": version}}]}));
    let cases = [
        (
            agent(json!({"image": "a", "skipDefaultItems": true})),
            PLATFORM,
            "nodeAgent.image",
        ),
        (agent(json!({"image": "b"})), PLATFORM, "nodeAgent.image"),
        (agent(json!({"oidc": oidc("a")})), OWNER, "shop-kubeconfig"),
        (agent(json!({"oidc": oidc("b")})), OWNER, "shop-kubeconfig"),
        (
            agent(json!({"skipDefaultItems": false})),
            OWNER,
            "skipDefaultItems",
        ),
        (
            spec(json!({"canary": canary("a")})),
            OWNER,
            "shop-kubeconfig",
        ),
        (
            spec(json!({"canary": canary("b")})),
            OWNER,
            "shop-kubeconfig",
        ),
        (
            spec(json!({"tasks": [task("a", "BeforeStep")]})),
            OWNER,
            "spec.tasks",
        ),
        (
            spec(json!({"tasks": [task("a", "AfterStep")]})),
            OWNER,
            "spec.tasks",
        ),
        (add_on("1.0.0"), OWNER, "spec.addOns"),
        (add_on("2.0.0"), OWNER, "spec.addOns"),
        (in_group("web", "a"), OWNER, "shop-kubeconfig"),
        (in_group("web", "b"), OWNER, "shop-kubeconfig"),
        (in_group("gpu", "b"), OWNER, "shop-kubeconfig"),
        (
            spec(json!({"imageVariable": "sshKey"})),
            OWNER,
            "patch the Cluster",
        ),
        (
            annotation("refit.dev/release", "{}"),
            PLATFORM,
            "PlatformReleases",
        ),
        (
            annotation("refit.dev/release", "{ }"),
            PLATFORM,
            "PlatformReleases",
        ),
        (
            spec(json!({"approvedPlan": [step("a"), step("b")]})),
            APPROVER,
            "verb approve",
        ),
        (
            spec(json!({"approvedGroupSteps": [step("a")]})),
            APPROVER,
            "verb approve",
        ),
        (
            spec(json!({"approvedTemplates": {"a": "t"}})),
            APPROVER,
            "verb approve",
        ),
        (
            spec(json!({"approvedTemplates": {"a": "u"}})),
            PLATFORM,
            "verb approve",
        ),
        (
            annotation("refit.dev/approved-anything", "1"),
            APPROVER,
            "verb approve",
        ),
    ];
    let (blue, owner) = (estate.seen_by(BLUE).await?, estate.seen_by(OWNER).await?);
    for (patch, entitled, cause) in cases {
        assert_refused(write(&blue, &patch).await, cause, &patch);
        if entitled != OWNER {
            assert_refused(write(&owner, &patch).await, cause, &patch);
        }
        // The rest of nodeAgent means nothing without an image.
        let agent = &patch["spec"]["nodeAgent"];
        if agent.is_null() || agent["image"].is_string() {
            assert_refused(blue.apply(&new_upgrade("new", &patch)).await, cause, &patch);
        }
        write(&estate.seen_by(entitled).await?, &patch).await?;
    }
    let platform = estate.seen_by(PLATFORM).await?;
    let with_login = new_upgrade("new", &agent(json!({"image": "a", "oidc": oidc("a")})));
    assert_refused(
        platform.apply(&with_login).await,
        "shop-kubeconfig",
        &with_login,
    );
    let mut elsewhere = new_upgrade("new", &spec(json!({"canary": canary("a")})));
    elsewhere["spec"]["clusterName"] = json!("other");
    assert_refused(
        owner.apply(&elsewhere).await,
        "other-kubeconfig",
        &elsewhere,
    );

    // What others have set does not keep the tenant from its own settings.
    let web = json!({"name": "web", "namespace": "shop", "workload": {"kind": "Deployment", "name": "web"}});
    let gates = json!([canary("b")["gates"][0], web]);
    write(
        &blue,
        &spec(json!({"version": "1.34", "canary": {"soakSeconds": 5, "gates": gates}})),
    )
    .await?;
    Ok(())
}

async fn an_approver_only_approves_and_anyone_withdraws(estate: &Estate) -> Result<()> {
    let (blue, approver) = (estate.seen_by(BLUE).await?, estate.seen_by(APPROVER).await?);
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "uid": "1"});
    for patch in [
        spec(json!({"version": "1.35"})),
        spec(json!({"approvedTemplates": {"b": "t"}, "suspend": true})),
        spec(json!({"canary": null})),
        annotation("refit.dev/lift-holds", "true"),
        annotation("refit.dev/release", Value::Null),
        json!({"metadata": {"labels": {"ring": "canary"}}}),
        json!({"metadata": {"finalizers": null}}),
        json!({"metadata": {"ownerReferences": [owner]}}),
    ] {
        assert_refused(write(&approver, &patch).await, "only approvals", &patch);
    }
    let mut any_image = step("a");
    any_image["templateId"].take();
    for plan in [json!([step("b"), step("a")]), json!([any_image])] {
        let patch = spec(json!({"approvedPlan": plan}));
        assert_refused(write(&blue, &patch).await, "verb approve", &patch);
    }
    write(
        &blue,
        &spec(json!({"approvedPlan": [step("b")], "approvedGroupSteps": null})),
    )
    .await?;
    write(
        &blue,
        &spec(json!({"approvedPlan": null, "approvedTemplates": {"a": null}})),
    )
    .await?;
    write(
        &blue,
        &annotation("refit.dev/approved-anything", Value::Null),
    )
    .await?;
    Ok(())
}

async fn nobody_signs_for_another(estate: &Estate) -> Result<()> {
    let blue = estate.seen_by(BLUE).await?;
    let metadata = estate.get("ClusterUpgrade", SHOP).await?["metadata"].take();
    let (now, uid) = (
        metadata["generation"].as_i64().unwrap(),
        metadata["uid"].as_str().unwrap(),
    );
    let (next, own) = (now + 1, user(BLUE));
    let signed = |line: String| {
        let mut patch = annotation("refit.dev/writers", line);
        patch["spec"] = json!({"version": "1.35", "retry": 1});
        patch
    };
    for line in [
        format!("{next} {uid} version,retry another"),
        format!("{now} {uid} version,retry {own}"),
        format!("{next} {uid} retry {own}"),
        format!("{next} {uid} version,retry,approvedPlan {own}"),
        format!("1 - * {own}"),
    ] {
        let patch = signed(line);
        assert_refused(write(&blue, &patch).await, "writers.refit.dev", &patch);
    }
    write(&blue, &signed(format!("{next} {uid} retry,version {own}"))).await?;

    // clusterctl move creates the object again with all its marks, under an administrator's name.
    let mut marks = annotation("refit.dev/writers", "1 - * another");
    let moved = new_upgrade("moved", &marks);
    assert_refused(blue.apply(&moved).await, "writers.refit.dev", &moved);
    marks["metadata"]["annotations"]["refit.dev/release"] = json!("{}");
    marks["spec"] = json!({"approvedPlan": [step("a")]});
    estate
        .seen_by(PLATFORM)
        .await?
        .apply(&new_upgrade("moved", &marks))
        .await?;
    Ok(())
}

#[tokio::test]
async fn where_the_api_server_can_mutate_every_writer_is_named() -> Result<()> {
    let estate = start(&[
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ])
    .await?;
    let (blue, approver) = (estate.seen_by(BLUE).await?, estate.seen_by(APPROVER).await?);
    let lines = |object: &Value| {
        let text = object["metadata"]["annotations"]["refit.dev/writers"].as_str();
        text.map_or(0, |text| text.lines().count())
    };
    let mut retry = 0;
    let is_full = async || {
        retry += 1;
        Ok(lines(&write(&blue, &spec(json!({"retry": retry}))).await?) == 10)
    };
    estate
        .wait_until("ten signed writes", LIMIT, is_full)
        .await?;

    estate.kill_manager()?;
    write(
        &blue,
        &spec(json!({"version": "1.34", "suspend": true, "retry": null})),
    )
    .await?;
    write(&approver, &spec(json!({"approvedPlan": [step("a")]}))).await?;
    write(&approver, &annotation("refit.dev/approved-anything", "1")).await?;
    estate
        .run(PLATFORM, "retry shop -n blue")
        .await?
        .success()?;
    let labelled = write(&blue, &json!({"metadata": {"labels": {"ring": "a"}}})).await?;
    assert_eq!(lines(&labelled), 10);
    estate.start_manager()?;
    let report = estate
        .report_with(|it| change(it, "version")["value"][0] == "1.34")
        .await?;
    for (field, group) in [
        ("version", BLUE),
        ("approvedPlan", APPROVER),
        ("refit.dev/approved-anything", APPROVER),
        ("retry", PLATFORM),
    ] {
        assert_eq!(change(&report, field)["user"], user(group), "{report}");
    }
    let created = blue.apply(&new_upgrade("second", &json!({}))).await?;
    let line = format!("1 - * {}", user(BLUE));
    assert_eq!(
        created["metadata"]["annotations"]["refit.dev/writers"],
        line
    );
    estate.0.finish()
}
