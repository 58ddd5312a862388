//! What ingress-nginx makes of an Ingress beyond its schema, and a conversion therefore misses.

use refit_crds::{finding::Finding, manifests::Manifest, wording::text};
use serde_json::Value;

use crate::findings::Code;

const PREFIX: &str = "nginx.ingress.kubernetes.io/";
const REWRITE_TARGET: &str = "nginx.ingress.kubernetes.io/rewrite-target";
const USE_REGEX: &str = "nginx.ingress.kubernetes.io/use-regex";
const PASSTHROUGH: &str = "nginx.ingress.kubernetes.io/ssl-passthrough";
const DEFAULT_BACKEND: &str = "nginx.ingress.kubernetes.io/default-backend";
const CLASS: &str = "kubernetes.io/ingress.class";

/// A finding, with the key whose line it concerns.
pub(super) type Keyed = (&'static str, Finding);

pub(super) fn check(manifest: &Manifest, subject: &str) -> Vec<Keyed> {
    let is_ingress =
        manifest.is_a("networking.k8s.io", "Ingress") || manifest.is_a("extensions", "Ingress");
    let (annotations, spec) = (
        &manifest.object["metadata"]["annotations"],
        &manifest.object["spec"],
    );
    let is_its_own = manifest.object["metadata"]["labels"]["app.kubernetes.io/name"]
        == "ingress-nginx"
        || spec["controller"] == "k8s.io/ingress-nginx";
    let mut findings = Vec::new();
    if is_ingress {
        findings.extend(
            [rewrite, passthrough, class]
                .iter()
                .filter_map(|trap| trap(annotations, spec, subject)),
        );
    }
    if is_its_own || (is_ingress && is_served_by_it(annotations, spec)) {
        let message = text!(
            "ingress-nginx is in use here. Its project was retired in March 2026 and makes no more security fixes"
        );
        let remedy = text!("Plan a move to another Ingress controller or to the Gateway API.");
        findings.push((
            "apiVersion",
            Code::IngressNginxRetired.warning(subject, message, remedy),
        ));
    }
    findings
}

/// F5's controller takes the same class name, with annotations of its own.
fn is_served_by_it(annotations: &Value, spec: &Value) -> bool {
    let has = |prefix| {
        annotations
            .as_object()
            .into_iter()
            .flatten()
            .any(|(key, _)| key.starts_with(prefix))
    };
    has(PREFIX)
        || (annotations[CLASS] == "nginx" || spec["ingressClassName"] == "nginx")
            && !has("nginx.org/")
}

/// As Go's `ParseBool` reads it.
fn is_on(value: &Value) -> bool {
    *value == true
        || value
            .as_str()
            .is_some_and(|text| ["1", "t", "T", "true", "True", "TRUE"].contains(&text))
}

fn rewrite(annotations: &Value, _: &Value, subject: &str) -> Option<Keyed> {
    let mut placeholders = annotations[REWRITE_TARGET].as_str()?.split('$').skip(1);
    let captures = placeholders.any(|rest| {
        rest.trim_start_matches('{')
            .starts_with(|c: char| c.is_ascii_digit())
    });
    let message = text!(
        "rewrite-target uses a capture group without use-regex. ingress-nginx still reads every path of \
                   the host as a regular expression; a converter or another controller reads them as plain text"
    );
    let remedy = text!(
        "Set {use_regex} to \"true\", and give each such path the pathType ImplementationSpecific.",
        use_regex = USE_REGEX
    );
    (captures && !is_on(&annotations[USE_REGEX])).then(|| {
        (
            REWRITE_TARGET,
            Code::RewriteWithoutRegex.warning(subject, message, remedy),
        )
    })
}

fn passthrough(annotations: &Value, spec: &Value, subject: &str) -> Option<Keyed> {
    let defaults = [
        &spec["defaultBackend"],
        &spec["backend"],
        &annotations[DEFAULT_BACKEND],
    ];
    let message = text!(
        "ssl-passthrough goes with a default backend. TLS is passed through only to the path / of a \
                   named host; for any other name the controller ends it with its own certificate"
    );
    let remedy = text!("Give each host a rule with the path /, and take out the default backend.");
    (is_on(&annotations[PASSTHROUGH]) && defaults.iter().any(|backend| !backend.is_null())).then(
        || {
            (
                PASSTHROUGH,
                Code::PassthroughDefaultBackend.warning(subject, message, remedy),
            )
        },
    )
}

fn class(annotations: &Value, spec: &Value, subject: &str) -> Option<Keyed> {
    // Google's controller reads only the annotation.
    let annotated = annotations[CLASS]
        .as_str()
        .filter(|class| !class.starts_with("gce"))?;
    let finding = match spec["ingressClassName"].as_str() {
        Some(named) if named == annotated => return None,
        Some(named) => Code::IngressClassConflict.blocker(
            subject,
            text!("{class} is {annotated} and ingressClassName is {named}, so the API server refuses to create it", class = CLASS, annotated, named),
            text!("Keep ingressClassName alone, with the class that should serve it.")),
        None => Code::IngressClassAnnotation.warning(
            subject,
            text!("only the deprecated annotation {class} names the class, and a controller may ignore it", class = CLASS),
            text!("Set spec.ingressClassName instead, and see that an IngressClass {annotated} exists.", annotated)),
    };
    Some((CLASS, finding))
}
