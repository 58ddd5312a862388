//! The HTTP proxy for containerd, and for the agent's own downloads and package commands.

use refit_crds::node::{Presence, Proxy};

use crate::{
    change::{Effect, Impact, Script},
    guard::Service,
    host::{
        Attributes,
        proxy::{FILE, LOOPBACK},
    },
    lines,
    problem::{Result, failed},
    survey::Survey,
};

/// systemd reads drop-ins by name, so this one beats an image's own http-proxy.conf.
pub const DROP_IN: &str = "/etc/systemd/system/containerd.service.d/zz-refit-proxy.conf";

pub async fn survey(survey: &mut Survey<'_>, proxy: &Proxy) -> Result {
    let is_present = proxy.state == Presence::Present;
    if is_present && proxy.http.is_none() && proxy.https.is_none() {
        return failed("a proxy needs http, https or both");
    }
    let mut restart = Impact::restarting(Service::Containerd);
    restart.effects.push(Effect::Run(Script::new(
        "reload systemd's units",
        "systemctl daemon-reload",
    )));
    let settings = assignments(proxy);
    let quoted = settings.iter().map(|it| format!("Environment=\"{it}\""));
    let drop_in = format!("[Service]\n{}", lines(quoted));
    // Two entries: a restart waits while another setting fails, and that one may fail for want of the proxy.
    for (key, path, text, impact) in [
        ("downloads", FILE, lines(&settings), Impact::default()),
        ("containerd", DROP_IN, drop_in, restart),
    ] {
        survey.begin(key);
        if is_present {
            survey
                .write(path, text.as_bytes(), Attributes::FILE, &impact)
                .await?;
        } else {
            survey.remove(path, &impact).await?;
            survey.prune(path).await?;
        }
    }
    Ok(())
}

/// Each variable in both cases, and empty where the item has none, so that no older value is left in force.
fn assignments(proxy: &Proxy) -> Vec<String> {
    let mut direct = proxy.no_proxy.clone();
    direct.push(LOOPBACK.into());
    let settings = [
        ("http_proxy", proxy.http.clone().unwrap_or_default()),
        ("https_proxy", proxy.https.clone().unwrap_or_default()),
        ("no_proxy", direct.join(",")),
    ];
    settings
        .iter()
        .flat_map(|(name, value)| {
            [name.to_string(), name.to_uppercase()].map(|name| format!("{name}={value}"))
        })
        .collect()
}
