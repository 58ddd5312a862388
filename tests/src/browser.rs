//! Headless Chromium, over WebDriver. Elements are named by CSS selectors.

use std::{
    env, fs,
    path::Path,
    process::Command,
    sync::Mutex,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::{
    cache,
    process::{Process, free_port},
    rig::{Console, LIMIT, text},
};

const START_LIMIT: Duration = Duration::from_secs(60);
const ENTER: &str = "\u{e007}";

pub struct Browser {
    http: reqwest::Client,
    session: String,
    _driver: Process,
}

fn install_if_missing() -> Result<()> {
    // ChromeDriver is on PATH before apt has finished, so nobody may look while another test installs.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _alone = ONE_AT_A_TIME.lock();
    let found = Command::new("chromedriver").arg("--version").output();
    if found.is_err() {
        cache::install_packages(&["chromium", "chromium-driver", "fonts-dejavu-core"])?;
    }
    Ok(())
}

impl Browser {
    /// Its log and its profile go into `folder`.
    pub async fn start(folder: &Path) -> Result<Self> {
        install_if_missing()?;
        let (port, mut driver) = (free_port()?, Command::new("chromedriver"));
        let mut driver = Process::spawn(
            driver.arg(format!("--port={port}")),
            &folder.join("chromedriver.log"),
        )?;
        driver.wait_for_port(port, START_LIMIT).await?;
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --no-proxy-server --lang=en";
        let mut args: Vec<_> = flags.split(' ').map(String::from).collect();
        args.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".into());
        args.push(format!(
            "--user-data-dir={}",
            folder.join(format!("chromium-{port}")).display()
        ));
        args.extend(
            rustix::process::geteuid()
                .is_root()
                .then(|| "--no-sandbox".into()),
        );
        let session = format!("http://127.0.0.1:{port}/session");
        let mut browser = Self {
            http: Console::client(Default::default())?,
            session,
            _driver: driver,
        };
        let wanted =
            json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": args}}}});
        let started = browser.post("", wanted).await?;
        browser.session += &format!("/{}", text(&started, "/sessionId"));
        browser.resize(1440, 800).await?;
        Ok(browser)
    }

    async fn post(&self, path: &str, body: Value) -> Result<Value> {
        let reply = self
            .http
            .post(format!("{}{path}", self.session))
            .json(&body)
            .timeout(LIMIT)
            .send()
            .await?;
        let (status, mut answer) = (reply.status(), reply.json::<Value>().await?);
        ensure!(status.is_success(), "{}", text(&answer, "/value/message"));
        Ok(answer["value"].take())
    }

    async fn devtools(&self, command: &str, params: Value) -> Result<Value> {
        self.post(
            "/goog/cdp/execute",
            json!({"cmd": command, "params": params}),
        )
        .await
    }

    pub async fn resize(&self, width: u64, height: u64) -> Result<()> {
        let metrics =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", metrics)
            .await
            .map(drop)
    }

    pub async fn open(&self, url: &str) -> Result<()> {
        self.post("/url", json!({"url": url})).await.map(drop)
    }

    /// Runs a function body, which gets `argument` as `arguments[0]`.
    pub async fn run(&self, script: &str, argument: &str) -> Result<Value> {
        self.post(
            "/execute/sync",
            json!({"script": script, "args": [argument]}),
        )
        .await
    }

    /// Again if a live update has just replaced the element.
    async fn act(&self, selector: &str, action: &str, body: Value) -> Result<()> {
        loop {
            let found = self
                .post(
                    "/element",
                    json!({"using": "css selector", "value": selector}),
                )
                .await;
            let found = found.context(self.text("body").await?)?;
            let id = found
                .as_object()
                .and_then(|fields| fields.values().next()?.as_str())
                .context("it has an id")?;
            match self
                .post(&format!("/element/{id}/{action}"), body.clone())
                .await
            {
                Err(error) if error.to_string().contains("stale element") => {}
                outcome => return outcome.map(drop),
            }
        }
    }

    pub async fn click(&self, selector: &str) -> Result<()> {
        self.act(selector, "click", json!({})).await
    }

    /// Clicks, and waits for the page that this loads.
    pub async fn follow(&self, selector: &str) -> Result<()> {
        self.leave(self.click(selector)).await
    }

    /// The same with the Enter key.
    pub async fn enter(&self, selector: &str) -> Result<()> {
        self.leave(self.act(selector, "value", json!({"text": ENTER})))
            .await
    }

    /// Presses "back", "forward" or "refresh".
    pub async fn go(&self, way: &str) -> Result<()> {
        self.post(&format!("/{way}"), json!({})).await.map(drop)
    }

    /// Sends the button's form twice, as a double click does on a slow connection. The page is the second answer.
    pub async fn send_twice(&self, selector: &str) -> Result<()> {
        let script = "const button = document.querySelector(arguments[0]);
            const body = new URLSearchParams(new FormData(button.form, button));
            return fetch(location.href, {method: 'POST', body, redirect: 'manual'}).then(() => button.click())";
        self.leave(async { self.run(script, selector).await.map(drop) })
            .await
    }

    /// The second click of a double click, by itself.
    pub async fn click_as_second(&self, selector: &str) -> Result<()> {
        let script = "const box = document.querySelector(arguments[0]).getBoundingClientRect();
            return [box.x + box.width / 2, box.y + box.height / 2]";
        let at = self.run(script, selector).await?;
        for event in ["mousePressed", "mouseReleased"] {
            let mouse =
                json!({"type": event, "x": at[0], "y": at[1], "button": "left", "clickCount": 2});
            self.devtools("Input.dispatchMouseEvent", mouse).await?;
        }
        Ok(())
    }

    /// Does that in a new tab, and comes back to this one.
    pub async fn in_another_tab(&self, work: impl Future<Output = Result<()>>) -> Result<()> {
        let present = self.http.get(format!("{}/window", self.session)).send();
        let present: Value = present.await?.json().await?;
        let other = self.post("/window/new", json!({"type": "tab"})).await?;
        self.post("/window", json!({"handle": other["handle"]}))
            .await?;
        work.await?;
        let back = self.post("/window", json!({"handle": present["value"]}));
        back.await.map(drop)
    }

    /// Waits until no part of the page is being drawn again.
    pub async fn wait_until_idle(&self) -> Result<()> {
        self.wait("return !document.querySelector('[inert]')", "", START_LIMIT)
            .await
    }

    async fn leave(&self, action: impl Future<Output = Result<()>>) -> Result<()> {
        self.run("window.isOld = true", "").await?;
        action.await?;
        self.wait(
            "return !window.isOld && document.readyState === 'complete'",
            "",
            START_LIMIT,
        )
        .await
    }

    /// Replaces the text of the input of that name.
    pub async fn fill(&self, name: &str, text: &str) -> Result<()> {
        let selector = format!("[name='{name}']");
        self.act(&selector, "clear", json!({})).await?;
        self.act(&selector, "value", json!({"text": text})).await
    }

    pub async fn value(&self, name: &str) -> Result<Value> {
        self.run(
            "return document.getElementsByName(arguments[0])[0].value",
            name,
        )
        .await
    }

    /// Empty if there is no such element.
    pub async fn text(&self, selector: &str) -> Result<String> {
        Ok(text(
            &self
                .run(
                    "return document.querySelector(arguments[0])?.innerText",
                    selector,
                )
                .await?,
            "",
        )
        .into())
    }

    /// Fails unless the element shows these words now.
    pub async fn shows(&self, selector: &str, words: &str) -> Result<()> {
        ensure!(
            self.text(selector).await?.contains(words),
            "no {words:?} in {selector}:\n{}",
            self.text("body").await?
        );
        Ok(())
    }

    /// Fails if the element shows these words now, or shows nothing.
    pub async fn lacks(&self, selector: &str, words: &str) -> Result<()> {
        let shown = self.text(selector).await?;
        ensure!(
            !shown.is_empty() && !shown.contains(words),
            "{selector} is empty, or has {words:?}:\n{shown}"
        );
        Ok(())
    }

    /// Waits, without a reload, until it does.
    pub async fn comes_to_show(&self, selector: &str, words: &str) -> Result<()> {
        let script = format!(
            "return document.querySelector({})?.innerText.includes(arguments[0])",
            json!(selector)
        );
        self.wait(&script, words, LIMIT / 4).await
    }

    async fn wait(&self, script: &str, argument: &str, limit: Duration) -> Result<()> {
        let deadline = Instant::now() + limit;
        // A script fails if its page is left meanwhile.
        while !self
            .run(script, argument)
            .await
            .is_ok_and(|answer| answer == true)
        {
            if Instant::now() > deadline {
                bail!(
                    "`{script}` with {argument:?} stays false on:\n{}",
                    self.text("body").await?
                );
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Ok(())
    }

    /// Checks that nothing is cut off on a phone, and that each control has a name.
    pub async fn review(&self, name: &str) -> Result<()> {
        let nameless = "return [...document.querySelectorAll('input, select, textarea, button, a')]
            .find(it => it.checkVisibility() && !it.labels?.length && !it.textContent.trim())?.outerHTML";
        let nameless = self.run(nameless, "").await?;
        ensure!(nameless.is_null(), "on {name}, {nameless} has no label");
        let is_cut_off = "return [...document.querySelectorAll(arguments[0])]
            .some(it => it.scrollWidth > it.clientWidth)";
        // A long path may scroll where it is a grid.
        for (width, whole) in [(390, "html, .scroll"), (1440, "html")] {
            self.resize(width, 800).await?;
            ensure!(
                self.run(is_cut_off, whole).await? == false,
                "{name} does not fit a window of {width}"
            );
            self.photograph(name, width).await?;
        }
        Ok(())
    }

    /// The same in Russian and then in English. It loads the page again.
    pub async fn review_in_both_languages(&self, name: &str) -> Result<()> {
        for language in ["ru", "en"] {
            self.follow(&format!("a[lang={language}]")).await?;
            self.review(&format!("{name}-{language}")).await?;
        }
        Ok(())
    }

    /// With `REFIT_SCREENSHOTS` naming a folder, saves a dark and a light picture of the whole page there.
    async fn photograph(&self, name: &str, width: u64) -> Result<()> {
        let Some(folder) = env::var_os("REFIT_SCREENSHOTS") else {
            return Ok(());
        };
        self.run("document.documentElement.dataset.theme = 'auto'", "")
            .await?;
        let height = self
            .run("return document.documentElement.scrollHeight", "")
            .await?;
        self.resize(width, height.as_u64().unwrap_or_default())
            .await?;
        for theme in ["dark", "light"] {
            let media = json!({"features": [{"name": "prefers-color-scheme", "value": theme}]});
            self.devtools("Emulation.setEmulatedMedia", media).await?;
            let picture = self.devtools("Page.captureScreenshot", json!({})).await?;
            let file = Path::new(&folder).join(format!("{name}-{width}-{theme}.png"));
            fs::write(file, STANDARD.decode(text(&picture, "/data"))?)?;
        }
        Ok(())
    }

    /// Ends Chromium, so that it writes no more into its folder.
    pub async fn close(self) -> Result<()> {
        Ok(self
            .http
            .delete(&self.session)
            .send()
            .await?
            .error_for_status()
            .map(drop)?)
    }
}
