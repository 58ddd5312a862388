//! Renewing a control plane node's Kubernetes certificates.

use jiff::Timestamp;
use refit_crds::node::{DEFAULT_ROTATION_DAYS, KubeCerts};
use serde_json::{Value, json};
use x509_parser::pem::parse_x509_pem;

use crate::{
    change::{Action, Effect, Impact, Script},
    digest,
    host::{Attributes, Host, STATE_FOLDER},
    problem::{At, Result, failed},
    static_pod::CONTROL_PLANE,
    survey::Survey,
};

/// kubeadm renews them all together, so this one stands for the rest.
const CERTIFICATE: &str = "/etc/kubernetes/pki/apiserver.crt";
/// On a static pod: a digest of the certificate that it was last restarted with.
const ANNOTATION: &str = "refit.dev/certificate";
const DAY: i64 = 86_400;
const KUBEADM_LIFETIME: i64 = 365 * DAY;

/// When the host's certificates became valid and when they expire, in seconds. A worker has only the kubelet's
/// certificate, which the kubelet renews.
async fn validity(host: &dyn Host) -> Result<Option<(i64, i64)>> {
    let Some(content) = host.read(CERTIFICATE).await.at(CERTIFICATE)? else {
        return Ok(None);
    };
    let dates = parse_x509_pem(&content).ok().and_then(|(_, pem)| {
        let validity = pem.parse_x509().ok()?.validity().clone();
        Some((
            validity.not_before.timestamp(),
            validity.not_after.timestamp(),
        ))
    });
    match dates {
        None => failed(format!("{CERTIFICATE} is not a certificate")),
        dates => Ok(dates),
    }
}

pub async fn expiry(host: &dyn Host) -> Result<Option<Timestamp>> {
    let dates = validity(host).await?;
    Ok(dates.and_then(|(_, end)| Timestamp::from_second(end).ok()))
}

/// When an initial delay first reached this host, in seconds.
async fn delay_start(survey: &mut Survey<'_>) -> Result<i64> {
    let path = format!("{STATE_FOLDER}/kubecerts-since");
    if let Ok(start) = survey.text(&path).await?.parse() {
        return Ok(start);
    }
    let now = survey.host.now().as_second();
    let content = now.to_string();
    survey
        .write(
            &path,
            content.as_bytes(),
            Attributes::FILE,
            &Impact::default(),
        )
        .await?;
    Ok(now)
}

pub async fn survey(survey: &mut Survey<'_>, wanted: &KubeCerts) -> Result {
    let Some((start, end)) = validity(survey.host).await? else {
        return Ok(());
    };
    let now = survey.host.now().as_second();
    if let Some(delay) = wanted.initialdelay.map(|days| i64::from(days) * DAY) {
        let is_early = now < delay_start(survey).await? + delay;
        if is_early && end - now > 2 * delay {
            return Ok(());
        }
    }
    // Some releases of kubeadm date a certificate from the start of its CA.
    let issued = if end - KUBEADM_LIFETIME <= now {
        start.max(end - KUBEADM_LIFETIME)
    } else {
        start
    };
    let period = i64::from(wanted.rotationperiod.unwrap_or(DEFAULT_ROTATION_DAYS)) * DAY;
    // The last tenth of its life is left for a drain that is slow, or an approval that is late.
    if now >= issued + period.min((end - issued) / 10 * 9) {
        let renew = Script::new(
            "renew the Kubernetes certificates",
            "kubeadm certs renew all",
        );
        survey.add(
            Action::Run(renew),
            &Impact::of(CONTROL_PLANE.map(|name| Effect::ReplacePod(name.into()))),
        );
    }
    Ok(())
}

/// Marks a static pod with the host's certificate, and tells whether that is news to it.
pub async fn stamp(host: &dyn Host, manifest: &mut Value) -> Result<bool> {
    let stamp = json!(digest(
        host.read(CERTIFICATE)
            .await
            .at(CERTIFICATE)?
            .unwrap_or_default()
    ));
    Ok(std::mem::replace(
        &mut manifest["metadata"]["annotations"][ANNOTATION],
        stamp.clone(),
    ) != stamp)
}
