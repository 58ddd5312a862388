//! The forms under real hands, and pages whose status the test writes. One API server plays both clusters.

use std::fs;

use anyhow::Result;
use refit_crds::{
    names::{BACKUP_ANNOTATION, LOGBOOK_ANNOTATION},
    node::handoff::{APPROVE_CHANGES, PROTECTED},
};
use refit_tests::{browser::Browser, rig::Management};
use serde_json::{Value, json};

use super::{MARKUP, shows_markup_as_text};
use crate::{
    shop::{empty_shop, old_contract},
    support::{item, object},
};

struct Desk {
    api: Management,
    browser: Browser,
    url: String,
}

impl Desk {
    async fn open(&self, page: &str) -> Result<()> {
        let address = format!("{}/clusters/default/shop{page}", self.url);
        self.browser.open(&address).await
    }

    async fn spec_of(&self, item: &str) -> Result<Value> {
        Ok(self.api.get("NodeConfigItem", item).await?["spec"].take())
    }

    async fn saves(&self) -> Result<()> {
        self.browser.follow("#check").await?;
        self.browser.follow("#save").await
    }

    async fn adds_file(&self, row: u32, path: &str) -> Result<()> {
        let browser = &self.browser;
        browser.follow("[value='add spec.files']").await?;
        let (name, content) =
            (["path", "content"].map(|it| format!("spec.files.{row}.{it}"))).into();
        browser.fill(&name, path).await?;
        browser.fill(&content, "text").await
    }
}

#[tokio::test]
async fn forms_lose_nothing_and_pages_show_what_surrounds_an_upgrade() -> Result<()> {
    let (api, objects) = empty_shop(&["v1beta1"], old_contract()).await?;
    let kubeconfig = json!({"value": fs::read_to_string(&api.kubeconfig)?});
    let inside = [
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "shop-kubeconfig"}, "stringData": kubeconfig}),
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "web-0"}}),
        item(
            "motd",
            json!({"files": [{"path": "/etc/motd", "content": "hello"}]}),
        ),
    ];
    for object in objects.iter().chain(&inside) {
        api.apply(object).await?;
    }
    let console = api.console(&api.kubeconfig, &[]).await?;
    let desk = Desk {
        browser: Browser::start(api.folder()).await?,
        url: console.url.clone(),
        api,
    };
    desk.open("/nodes").await?;
    desk.browser.open(&console.link()?).await?;
    desk.browser.shows("#nodes", "web-0").await?;
    desk.browser.review_in_both_languages("nodes").await?;

    values_that_follow_the_help_are_stored_as_meant(&desk).await?;
    a_draft_outlasts_a_reload_going_back_and_another_theme(&desk).await?;
    edits_in_two_tabs_are_both_kept(&desk).await?;
    a_clash_is_shown_field_by_field(&desk).await?;
    a_double_click_saves_once(&desk).await?;
    a_page_left_open_keeps_its_language_and_undoes_no_later_choice(&desk).await?;
    tasks_add_ons_backups_and_imports_are_shown(&desk).await?;
    desk.browser.close().await?;
    desk.api.finish()
}

async fn values_that_follow_the_help_are_stored_as_meant(desk: &Desk) -> Result<()> {
    let browser = &desk.browser;
    desk.open("/new-item").await?;
    browser.fill("name", "tuning").await?;
    for part in ["sysctl", "sysctl.0.param"] {
        browser
            .follow(&format!("[value='add spec.{part}']"))
            .await?;
    }
    desk.adds_file(0, "/etc/a").await?;
    for help in ["such as vm.swappiness and 10", "such as 0644"] {
        browser.shows("#editor", help).await?;
    }
    for mark in ["quotes", "`"] {
        browser.lacks("#editor", mark).await?;
    }
    for (name, value) in [
        ("spec.sysctl.0.param.0.key", "vm.swappiness"),
        ("spec.sysctl.0.param.0.value", "10"),
        ("spec.files.0.mode", "0644"),
    ] {
        browser.fill(name, value).await?;
    }
    desk.saves().await?;
    let spec = desk.spec_of("tuning").await?;
    assert_eq!(spec["sysctl"]["param"], json!({"vm.swappiness": "10"}));
    assert_eq!(spec["files"][0]["mode"], "0644");
    browser.review_in_both_languages("items").await?;

    desk.open("/new-item").await?;
    browser.wait_until_idle().await?;
    assert_eq!(browser.value("name").await?, "", "a saved draft is gone");
    Ok(())
}

async fn a_draft_outlasts_a_reload_going_back_and_another_theme(desk: &Desk) -> Result<()> {
    let browser = &desk.browser;
    let has_draft = async || {
        browser.comes_to_show("#restored", "your draft").await?;
        assert_eq!(browser.value("spec.files.2.path").await?, MARKUP);
        anyhow::Ok(())
    };
    desk.open("/items/motd").await?;
    desk.adds_file(1, "/etc/one").await?;
    desk.adds_file(2, MARKUP).await?;
    for way in ["refresh", "back", "forward"] {
        browser.go(way).await?;
        has_draft().await?;
    }
    for theme in [".when-light", ".when-dark"] {
        browser.follow(theme).await?;
        has_draft().await?;
    }
    browser.follow(".tabs a[href$=nodes]").await?;
    browser.go("back").await?;
    has_draft().await?;
    browser.review("editor-draft").await?;

    browser.follow("#restored a").await?;
    browser.wait_until_idle().await?;
    browser.lacks("#editor", "your draft").await
}

async fn edits_in_two_tabs_are_both_kept(desk: &Desk) -> Result<()> {
    let browser = &desk.browser;
    desk.adds_file(1, "/etc/second").await?;
    browser.follow("#check").await?;
    let first_tab = async {
        desk.open("/items/motd").await?;
        browser.fill("spec.priority", "7").await?;
        desk.adds_file(1, "/etc/first").await?;
        desk.saves().await
    };
    browser.in_another_tab(first_tab).await?;

    browser.follow("#save").await?;
    browser.shows("#merged", "their changes and yours").await?;
    browser.follow("#save").await?;
    let spec = desk.spec_of("motd").await?;
    let files = spec["files"].as_array().into_iter().flatten();
    let paths = Vec::from_iter(files.map(|file| &file["path"]));
    assert_eq!(paths, ["/etc/motd", "/etc/first", "/etc/second"]);
    assert_eq!(spec["priority"], 7);
    Ok(())
}

async fn a_clash_is_shown_field_by_field(desk: &Desk) -> Result<()> {
    let browser = &desk.browser;
    desk.open("/items/motd").await?;
    browser.fill("spec.files.0.content", "mine").await?;
    let theirs = json!({"priority": 8, "files": [{"path": "/etc/motd", "content": MARKUP}]});
    desk.api
        .patch("NodeConfigItem", "motd", json!({"spec": theirs}))
        .await?;
    browser.follow("#check").await?;
    let field = browser.text("#clashes tbody th").await?;
    assert_eq!(field, "spec.files[/etc/motd].content");
    shows_markup_as_text(browser, "#clashes").await?;
    browser.review("editor-clash").await?;

    desk.saves().await?;
    let spec = desk.spec_of("motd").await?;
    assert_eq!(spec["priority"], 8);
    assert_eq!(spec["files"][0]["content"], "mine");
    assert_eq!(spec["files"][1], Value::Null);
    Ok(())
}

async fn a_double_click_saves_once(desk: &Desk) -> Result<()> {
    let (api, browser) = (&desk.api, &desk.browser);
    let is_saved = async |button| {
        browser.send_twice(button).await?;
        browser.shows("#saved", "Saved.").await
    };
    desk.open("").await?;
    is_saved("#suspend").await?;
    let paused = api.get("ClusterUpgrade", "shop").await?;
    assert_eq!(paused["spec"]["suspend"], true);
    assert_eq!(paused["metadata"]["generation"], 2);

    // On a quick connection the second click finds Pause where Resume was.
    browser.follow("#suspend").await?;
    browser.click_as_second("#suspend").await?;
    browser.follow(".tabs a[href$=nodes]").await?;
    let resumed = api.get("ClusterUpgrade", "shop").await?;
    assert_eq!(resumed["spec"]["suspend"], false);

    browser.follow("#node-web-0").await?;
    for (button, label) in [
        ("#protect", json!("true")),
        ("#unprotect", Value::Null),
        ("#protect", json!("true")),
    ] {
        is_saved(button).await?;
        let node = api.get("Node", "web-0").await?;
        assert_eq!(node["metadata"]["labels"][PROTECTED], label);
    }
    browser.review_in_both_languages("node").await?;

    desk.open("/items/motd").await?;
    browser.review_in_both_languages("editor").await?;
    browser.fill("spec.priority", "9").await?;
    browser.follow("#check").await?;
    is_saved("#save").await?;
    assert_eq!(desk.spec_of("motd").await?["priority"], 9);

    browser.follow("#item-motd").await?;
    browser.click("#delete summary").await?;
    is_saved("#delete button").await?;
    assert_eq!(api.find("NodeConfigItem", "motd").await?, None);
    Ok(())
}

async fn a_page_left_open_keeps_its_language_and_undoes_no_later_choice(desk: &Desk) -> Result<()> {
    let browser = &desk.browser;
    let choices = "const page = document.documentElement; return [page.lang, page.dataset.theme]";
    // The first page has the choices in its address, and the second from the cookies.
    for page in ["?lang=ru&theme=dark", ""] {
        desk.open("?lang=ru&theme=dark").await?;
        desk.open(page).await?;
        browser
            .in_another_tab(desk.open("/nodes?lang=en&theme=light"))
            .await?;
        let paused = json!({"spec": {"suspend": true}});
        desk.api.patch("ClusterUpgrade", "shop", paused).await?;
        browser.comes_to_show("#suspend", "Продолжить").await?;

        browser.follow("#suspend").await?;
        assert_eq!(browser.run(choices, "").await?, json!(["en", "light"]));
    }
    Ok(())
}

async fn tasks_add_ons_backups_and_imports_are_shown(desk: &Desk) -> Result<()> {
    let (api, browser) = (&desk.api, &desk.browser);
    let time = "2026-01-01T10:00:00Z";
    let status = json!({
        "phase": "Upgrading",
        "nodeChangesToApprove": ["kernel@1"],
        "checklist": [
            {"kind": "Task", "name": "smoke", "detail": "before the upgrade", "state": "Running"},
            {"kind": "AddOn", "name": "cilium", "detail": "from 1.17.0 to 1.18.2", "state": "Pending"},
        ],
    });
    api.patch_status("ClusterUpgrade", "shop", status).await?;
    desk.open("").await?;
    browser.shows("#checklist", "from 1.17.0 to 1.18.2").await?;
    browser.review_in_both_languages("cluster-tasks").await?;
    browser.follow("#node-changes").await?;

    let book = json!({
        "entries": [
            {"kind": "AddOn", "name": "cilium", "state": "Done", "attempt": 1, "started": time, "from": "1.16.0", "to": "1.17.0"},
            {"kind": "Task", "name": "smoke", "state": "Failed", "attempt": 1, "started": time, "at": "AfterStep",
             "group": "shop-cp", "from": "v1.32.1", "to": "v1.33.4", "job": "tools/smoke-1", "cause": MARKUP},
        ],
        "backups": [{
            "name": "20260101-abc", "taken": time, "stored": time, "kubeVersion": "v1.32.1", "revision": 1,
            "bytes": 5 << 20, "sha256": "", "occasion": "1", "attempt": 1,
        }],
    });
    let logged = json!({"metadata": {"annotations": {LOGBOOK_ANNOTATION: book.to_string()}}});
    api.patch("Cluster", "shop", logged).await?;
    let store = json!({"spec": {"backups": {"url": "file:///backups"}}});
    api.patch("InfrastructureProvider", "east", store).await?;
    browser.follow(".tabs a[href$=record]").await?;
    browser.shows("#logbook", "1.16.0 → 1.17.0").await?;
    shows_markup_as_text(browser, "#logbook").await?;
    browser.shows("#backups", "5 MiB").await?;
    browser.review_in_both_languages("record-logbook").await?;
    browser.follow("#back-up").await?;
    browser.shows("#backups", "has been asked for").await?;
    let asked = api.get("ClusterUpgrade", "shop").await?["metadata"]["annotations"].take();
    assert!(asked[BACKUP_ANNOTATION].is_string());
    assert_eq!(asked[APPROVE_CHANGES], "kernel@1");

    let import =
        json!({"url": "https://images.example.com/a.ova?signature=hush", "sha256": "0".repeat(64)});
    let spec = json!({"providerRef": {"name": "east"}, "kubeVersion": "v1.36.0", "import": import});
    let image = object(
        "refit.dev/v1beta1",
        "NodeImage",
        "default",
        "ubuntu-1-36",
        spec,
    );
    api.apply(&image).await?;
    let status = json!({"phase": "Importing", "attempt": {"bytesRead": 30, "bytesTotal": 100}});
    api.patch_status("NodeImage", "ubuntu-1-36", status).await?;
    let provider = format!("{}/providers/default/east", desk.url);
    browser.open(&provider).await?;
    browser.shows("#images", "Being imported").await?;
    browser.lacks("main", "hush").await?;
    browser.review_in_both_languages("provider-import").await
}
