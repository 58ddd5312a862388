//! Renewing a control plane node's Kubernetes certificates.

use refit_crds::node::{DEFAULT_ROTATION_DAYS, KubeCerts};
use serde_json::{Value, json};
use x509_parser::pem::parse_x509_pem;

use crate::{
    change::{Action, Effect, Impact, Script},
    digest,
    host::Host,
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

pub async fn survey(survey: &mut Survey<'_>, wanted: &KubeCerts) -> Result {
    // A worker has only the kubelet's certificate, which the kubelet renews.
    let Some(content) = survey.read(CERTIFICATE).await? else {
        return Ok(());
    };
    let dates = parse_x509_pem(&content).ok().and_then(|(_, pem)| {
        let validity = pem.parse_x509().ok()?.validity().clone();
        Some((
            validity.not_before.timestamp(),
            validity.not_after.timestamp(),
        ))
    });
    let Some((start, end)) = dates else {
        return failed(format!("{CERTIFICATE} is not a certificate"));
    };
    let now = survey.host.now().as_second();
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
