//! A team's administrator on the console as the chart runs it: behind a proxy that passes their token, with proofs on.

use anyhow::Result;
use refit_tests::{
    browser::Browser,
    rig::{Kubelet, LIMIT, Rig, Shape, chart, image_for, text},
};
use serde_json::json;

use super::{chart_console, token_of};
use crate::support::{arrives_at, ready_reason, set_spec};

const OLD: &str = "v1.33.4";
const PATCH: &str = "v1.33.5";
const NEW: &str = "v1.34.3";

struct Desk {
    rig: Rig,
    browser: Browser,
    /// The proxy's address.
    url: String,
    namespace: String,
}

impl Desk {
    async fn open(&self, page: &str) -> Result<()> {
        let Self { url, namespace, .. } = self;
        let address = format!("{url}/clusters/{namespace}/prod{page}");
        self.browser.open(&address).await
    }

    async fn open_provider(&self) -> Result<()> {
        let address = format!("{}/providers/{}/dc1", self.url, self.namespace);
        self.browser.open(&address).await
    }

    async fn add_image(&self, name: &str, version: &str) -> Result<()> {
        let kubelet = Kubelet::version(version);
        let added = self.rig.add_image(name, Some(version), kubelet);
        added.await.map(drop)
    }

    async fn reaches(&self, reason: &str) -> Result<()> {
        let reported = ready_reason(&self.rig, "ClusterUpgrade", "prod", reason);
        reported.await.map(drop)
    }

    async fn plans_template(&self, group: &str, template: &str) -> Result<()> {
        self.open(&format!("/groups/{group}")).await?;
        self.browser.click(&format!("[value={template}]")).await?;
        self.browser.follow("#plan").await
    }
}

/// The token of someone who administers one namespace, and may read no Secret.
async fn team_token(rig: &Rig) -> Result<String> {
    for role in chart(&["--show-only=templates/user-rbac.yaml"])? {
        rig.apply(&role).await?;
    }
    for (kind, role) in [
        ("RoleBinding", "refit-platform-admin"),
        ("ClusterRoleBinding", "refit-discovery"),
    ] {
        rig.apply(&json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": kind,
            "metadata": {"name": "console-team"},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": "console-team", "namespace": "refit-system"}],
        }))
        .await?;
    }
    token_of(rig, "console-team").await
}

#[tokio::test]
async fn behind_a_proxy_a_team_patches_its_cluster_and_gets_out_of_a_bad_upgrade() -> Result<()> {
    let rig = Rig::shared().await?;
    rig.enable_proofs()?;
    let shape = Shape {
        mapped: vec![OLD.into(), NEW.into()],
        ..Shape::sized(1, &[("a", 1)])
    };
    rig.create_cluster(&shape).await?;
    let console = chart_console(&rig).await?;
    let proxy = console.behind_proxy(&team_token(&rig).await?).await?;
    let desk = Desk {
        browser: Browser::start(rig.folder()).await?,
        url: proxy.url.clone(),
        namespace: rig.namespace("default").into(),
        rig,
    };

    a_new_template_is_offered_after_a_refresh(&desk).await?;
    a_plan_says_in_one_line_what_the_users_rights_leave_unchecked(&desk).await?;
    a_pin_goes_into_the_waiting_upgrade_or_is_said_to_be_superseded(&desk).await?;
    the_nodes_at_the_target_of_a_patch_rise_one_by_one(&desk).await?;
    a_blocked_or_lower_plan_has_words_and_buttons_that_fit(&desk).await?;
    block_in_the_first_step(&desk).await?;
    a_blocked_cluster_is_readable_on_a_phone_in_russian(&desk).await?;
    each_way_out_of_a_failed_step_shows_the_plan_that_runs(&desk).await?;
    every_page_and_the_command_say_when_nothing_is_acting(&desk).await?;
    an_abort_takes_the_step_back_and_is_recorded(&desk).await?;
    desk.browser.close().await?;
    desk.rig.finish()
}

async fn a_new_template_is_offered_after_a_refresh(desk: &Desk) -> Result<()> {
    let browser = &desk.browser;
    set_spec(&desk.rig, json!({"version": "1.33"})).await?;
    desk.reaches("UpToDate").await?;
    desk.open_provider().await?;
    browser.shows("#listing", "were listed at 20").await?;
    for (name, version) in [
        ("patched", PATCH),
        ("hardened-old", OLD),
        ("hardened", PATCH),
        ("rebuilt", NEW),
    ] {
        desk.add_image(name, version).await?;
    }
    browser.follow("#refresh").await?;
    browser.click("option[value=patched]").await?;
    browser.follow("#add").await?;
    browser.comes_to_show("#map", "3 usable").await?;
    browser.review_in_both_languages("provider").await?;

    desk.open("").await?;
    let offer = format!("prod-a: {OLD} → {PATCH} (patched)");
    browser.comes_to_show("#updates", &offer).await?;
    browser
        .shows("#findings", "Press “Approve all updates”")
        .await?;
    browser.review_in_both_languages("cluster-updates").await
}

async fn a_plan_says_in_one_line_what_the_users_rights_leave_unchecked(desk: &Desk) -> Result<()> {
    let browser = &desk.browser;
    desk.open("/plan?to=1.34").await?;
    for check in ["disruption budgets", "room on the platform", "add-ons"] {
        browser.shows("#unchecked", check).await?;
    }
    browser.lacks("main", "forbidden").await?;
    browser.review_in_both_languages("plan-tenant").await
}

async fn a_pin_goes_into_the_waiting_upgrade_or_is_said_to_be_superseded(
    desk: &Desk,
) -> Result<()> {
    let browser = &desk.browser;
    let groups = ["prod-cp", "prod-a"].map(|name| json!({"name": name, "approval": "Manual"}));
    set_spec(&desk.rig, json!({"version": PATCH, "groups": groups})).await?;
    desk.reaches("AwaitingApproval").await?;

    desk.open("/plan?group=prod-a&template=hardened-old")
        .await?;
    browser
        .shows("#verdict", "way to v1.33.5, which supersedes")
        .await?;
    assert_eq!(browser.text("#confirm").await?, "");
    browser.follow("#verdict a").await?;
    browser.shows("#superseded", PATCH).await?;
    browser.review_in_both_languages("group-waiting").await?;

    desk.plans_template("prod-a", "hardened").await?;
    browser.shows(".path tr + tr", "hardened").await?;
    browser.follow("#confirm").await?;
    let stored = desk.rig.get("ClusterUpgrade", "prod").await?;
    assert_eq!(
        stored["spec"]["pinnedTemplates"],
        json!({"prod-a": {"kubeVersion": PATCH, "template": "hardened"}})
    );
    Ok(())
}

async fn the_nodes_at_the_target_of_a_patch_rise_one_by_one(desk: &Desk) -> Result<()> {
    let browser = &desk.browser;
    for (group, arrived) in [("prod-cp", "0 / 2"), ("prod-a", "1 / 2")] {
        let wait = format!("{group} needs approval: press “Approve {group}”");
        browser.comes_to_show("#state", &wait).await?;
        browser.shows("#arrived", arrived).await?;
        browser.follow(&format!("#approve-{group}")).await?;
    }
    browser.comes_to_show("#phase", "Up to date").await?;
    browser.shows("#arrived", "2 / 2").await?;
    browser.shows("#history", "hardened").await?;
    arrives_at(&desk.rig, PATCH, 2).await
}

async fn a_blocked_or_lower_plan_has_words_and_buttons_that_fit(desk: &Desk) -> Result<()> {
    let browser = &desk.browser;
    desk.open("/plan?to=1.32").await?;
    browser.shows("#aim", "go back to 1.32").await?;
    browser.shows(".findings", "press “Roll back”").await?;
    browser.lacks(".findings", "refit rollback").await?;
    assert_eq!(browser.text("main form").await?, "Roll back…\nCancel");
    browser.review_in_both_languages("plan-lower").await?;

    desk.open("/plan?to=1.35").await?;
    browser.shows(".findings", "TemplateNotMapped").await?;
    let offered = browser.text("main form").await?;
    assert_eq!(offered, "Cancel\nState the version anyway");
    Ok(())
}

/// The image goes bad after its proof, so that only the first new node shows it.
async fn block_in_the_first_step(desk: &Desk) -> Result<()> {
    set_spec(&desk.rig, json!({"version": "1.34"})).await?;
    desk.reaches("AwaitingApproval").await?;
    let stale = Kubelet::version("v1.32.9");
    desk.rig.guests.set_image(&image_for(NEW), stale);
    set_spec(&desk.rig, json!({"groups": null})).await?;
    desk.reaches("WrongKubelet").await
}

async fn a_blocked_cluster_is_readable_on_a_phone_in_russian(desk: &Desk) -> Result<()> {
    let browser = &desk.browser;
    desk.open("").await?;
    browser.comes_to_show(".path .step", "Failed").await?;
    browser.review_in_both_languages("cluster-blocked").await?;

    desk.open("?lang=ru").await?;
    browser.resize(390, 800).await?;
    for words in ["prod-cp", "Сбой", "v1.33.5 → v1.34.3", "prod-a"] {
        browser.shows(".path", words).await?;
    }
    for part in ["#state", "#findings"] {
        for english in [" runs ", "Map ", "refit "] {
            browser.lacks(part, english).await?;
        }
        browser
            .shows(part, "работает kubelet v1.32.9 вместо v1.34.3")
            .await?;
        browser.shows(part, "Укажите для v1.34.3 образ").await?;
    }
    browser.lacks("#state", "Осталось").await?;
    browser.follow(".brand").await?;
    browser.shows("#clusters", "работает kubelet").await?;
    browser.resize(1440, 800).await?;
    desk.open("?lang=en").await
}

async fn each_way_out_of_a_failed_step_shows_the_plan_that_runs(desk: &Desk) -> Result<()> {
    let browser = &desk.browser;
    for (query, aim) in [
        ("to=v1.33.5", "go back to v1.33.5"),
        ("rollback=true", "roll back to v1.33.5"),
        ("abort=true", "give up 1.34"),
    ] {
        desk.open(&format!("/plan?{query}")).await?;
        browser.shows("#aim", aim).await?;
        browser
            .shows("#verdict", "No new machine is needed")
            .await?;
        browser.shows(".path", "Going back").await?;
        browser.lacks(".path", "Step 2").await?;
        browser.lacks("main", "cannot add a working node").await?;
        browser.shows("#effects", "the former nodes stay").await?;
        browser.shows("#confirm", "Confirm").await?;
    }
    browser.review_in_both_languages("plan-abort").await?;

    // It has no proof yet, so the correction has to wait.
    desk.rig.guests.keep_starting("rebuilt", true);
    desk.plans_template("prod-cp", "rebuilt").await?;
    browser.shows(".path .step", "rebuilt").await?;
    browser.shows("#verdict", "New machines: 2.").await?;
    browser.review_in_both_languages("plan-correction").await?;
    browser.follow("#confirm").await?;
    let has_node = async || {
        let vms = desk.rig.vms().await?;
        let nodes = desk.rig.workload().list("Node").await?;
        let mut names = nodes.iter().map(|node| text(node, "/metadata/name"));
        Ok(names.any(|name| {
            vms.iter()
                .any(|vm| vm.name == name && vm.image == "rebuilt")
        }))
    };
    desk.rig
        .wait_until("a node of the pinned template", LIMIT, has_node)
        .await?;
    browser.comes_to_show("#phase", "Upgrading").await
}

async fn every_page_and_the_command_say_when_nothing_is_acting(desk: &Desk) -> Result<()> {
    let browser = &desk.browser;
    let notice = format!("Nothing is acting on {}/prod.", desk.namespace);
    // A plan is not made again while it is open, and has to learn of it all the same.
    desk.open("/plan?abort=true").await?;
    browser.lacks("main", "Nothing is acting").await?;
    desk.rig.kill_manager()?;
    browser.comes_to_show("#unattended", &notice).await?;

    for page in ["", "/providers"] {
        browser.open(&format!("{}{page}", desk.url)).await?;
        browser.shows("#unattended", &notice).await?;
    }
    for page in ["/record", "/groups/prod-a", ""] {
        desk.open(page).await?;
        browser.shows("#unattended", &notice).await?;
    }
    browser.shows("#phase", "Nothing is acting").await?;
    browser.lacks("#state", "Time left").await?;
    browser.review_in_both_languages("cluster-silent").await?;
    for command in [&["status"][..], &["status", "prod"], &["status", "-A"]] {
        let said = desk.rig.refit(command).await?.stdout;
        assert!(said.contains("nothing is acting"), "{said}");
    }

    desk.rig.start_manager()?;
    browser.comes_to_show("#phase", "Upgrading").await?;
    browser.lacks("main", "Nothing is acting").await
}

async fn an_abort_takes_the_step_back_and_is_recorded(desk: &Desk) -> Result<()> {
    let browser = &desk.browser;
    let vms = desk.rig.vms_seen().await?.len();
    browser.follow("#abort").await?;
    browser
        .shows("#verdict", "No new machine is needed")
        .await?;
    browser.follow("#confirm").await?;
    browser.comes_to_show("#phase", "Up to date").await?;
    arrives_at(&desk.rig, PATCH, 2).await?;
    assert_eq!(desk.rig.vms_seen().await?.len(), vms);
    browser
        .shows("#findings", "press “Ask for 1.34 again”")
        .await?;

    browser.follow(".tabs a[href$=record]").await?;
    browser.shows("#changes", "givenUp").await?;
    browser.shows("#changes", "console-team").await?;
    browser.shows("#attempts", "Corrected").await?;
    browser.comes_to_show("#attempts", "Reverted").await?;
    browser.review_in_both_languages("record").await
}
