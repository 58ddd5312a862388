//! What installs a cluster's add-ons: Flux's HelmReleases, and HelmChartProxies.

use kube::api::ObjectMeta;
use refit_crds::wording::phrase;
use serde::Deserialize;
use serde_json::Value;

use super::topology::list;
use crate::ownership::git_tool;

pub const HELM_RELEASE: (&str, &str) = ("helm.toolkit.fluxcd.io/v2", "HelmRelease");
pub const CHART_PROXY: (&str, &str) = ("addons.cluster.x-k8s.io/v1alpha1", "HelmChartProxy");
pub const RELEASE_PROXY: (&str, &str) = ("addons.cluster.x-k8s.io/v1alpha1", "HelmReleaseProxy");
/// That of the kinds which a HelmRelease's `chartRef` names.
pub const FLUX_SOURCES: &str = "source.toolkit.fluxcd.io/v1";
const PROXY_LABEL: &str = "helmreleaseproxy.addons.cluster.x-k8s.io/helmchartproxy-name";

#[derive(Clone, Debug, Default)]
pub struct Releases {
    pub found: Vec<Release>,
    /// Why there may be more.
    pub gap: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Management,
    Workload,
}

/// An object in one of the two clusters.
#[derive(Clone, Debug, PartialEq)]
pub struct Located {
    pub side: Side,
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub resource_version: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Release {
    pub object: Located,
    pub chart: String,
    /// The version or range that is asked for.
    pub stated: String,
    /// The chart's version that was last deployed.
    pub running: Option<String>,
    pub health: ReleaseHealth,
    /// Helm's own release, as NAMESPACE/NAME.
    pub helm: String,
    /// The object that states the version, and the field.
    pub lever: (Located, &'static str),
    pub owner: Owner,
}

/// The texts are the controller's own words.
#[derive(Clone, Debug, PartialEq)]
pub enum ReleaseHealth {
    Ready,
    Progressing(String),
    Failed(String),
}

/// Who changes the version.
#[derive(Clone, Debug, PartialEq)]
pub enum Owner {
    Refit,
    Git,
    /// A person, since "it ...".
    Person(String),
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

impl Located {
    fn of(side: Side, object: &Value) -> Self {
        let metadata = &object["metadata"];
        Self {
            side,
            api_version: text(&object["apiVersion"]),
            kind: text(&object["kind"]),
            namespace: text(&metadata["namespace"]),
            name: text(&metadata["name"]),
            resource_version: metadata["resourceVersion"].as_str().map(Into::into),
        }
    }

    pub fn title(&self) -> String {
        format!("{} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// The cluster that a HelmRelease of the management cluster installs into. `None` for one that installs where it is.
pub fn target_of(helm_release: &Value) -> Option<&str> {
    let kubeconfig = helm_release["spec"].get("kubeConfig")?;
    let secret = kubeconfig["secretRef"]["name"].as_str().unwrap_or_default();
    Some(secret.strip_suffix("-kubeconfig").unwrap_or_default())
}

/// The kind, namespace and name of what a HelmRelease takes its chart from, if it does not state that itself.
pub fn source_of(helm_release: &Value) -> Option<[&str; 3]> {
    let reference = &helm_release["spec"]["chartRef"];
    let home = helm_release["metadata"]["namespace"].as_str();
    let namespace = reference["namespace"].as_str().or(home)?;
    Some([
        reference["kind"].as_str()?,
        namespace,
        reference["name"].as_str()?,
    ])
}

impl Release {
    /// `peers` are the HelmReleases that may share its source.
    pub fn of_flux(side: Side, object: &Value, source: Option<&Value>, peers: &[Value]) -> Self {
        let (spec, status) = (&object["spec"], &object["status"]);
        let (holder, field, chart) = match source {
            None => (
                object,
                "spec.chart.spec.version",
                &spec["chart"]["spec"]["chart"],
            ),
            Some(it) if it["kind"] == "HelmChart" => (it, "spec.version", &it["spec"]["chart"]),
            Some(it) if it["spec"]["ref"]["semver"].is_string() => {
                (it, "spec.ref.semver", &it["spec"]["url"])
            }
            Some(it) => (it, "spec.ref.tag", &it["spec"]["url"]),
        };
        let stated = text(field.split('.').fold(holder, |parent, key| &parent[key]));
        let mut history = list(&status["history"]).iter();
        let deployed =
            history.find(|it| it["status"] == "deployed" || it["status"] == "superseded");
        let deployed = deployed.unwrap_or(&Value::Null);
        let owner = match why_not_refits(object, source, peers) {
            Some(cause) => Owner::Person(cause.into()),
            None => owner_of(holder),
        };
        // A change of the source leaves the release's generation as it is.
        let attempted = text(&status["lastAttemptedRevision"]);
        let is_about_stated = source.is_none() || attempted.split('+').next() == Some(&stated);
        let says =
            |kind, status| current_condition(object, kind).filter(|it| it["status"] == status);
        // A chart that cannot be rendered is tried for ever, and never called stalled.
        let failed_release = says("Released", "False");
        let has_failed = failed_release.is_some() || says("Stalled", "True").is_some();
        let health = match health_by(current_condition(object, "Ready")) {
            // During a further try or after a rollback, Ready no longer has Helm's cause.
            ReleaseHealth::Progressing(cause) if has_failed && is_about_stated => {
                ReleaseHealth::Failed(failed_release.map_or(cause, words_of))
            }
            health => health,
        };
        Self {
            object: Located::of(side, object),
            chart: text(chart).rsplit('/').next().unwrap_or_default().into(),
            stated,
            running: deployed["chartVersion"].as_str().map(Into::into),
            health,
            helm: format!(
                "{}/{}",
                text(&deployed["namespace"]),
                text(&deployed["name"])
            ),
            lever: (Located::of(side, holder), field),
            owner,
        }
    }

    /// `others` counts the further clusters that it serves. `made` are the cluster's HelmReleaseProxies.
    pub fn of_proxy(object: &Value, others: usize, made: &[Value]) -> Self {
        let spec = &object["spec"];
        let is_its =
            |it: &&Value| it["metadata"]["labels"][PROXY_LABEL] == object["metadata"]["name"];
        let own = made.iter().find(is_its).unwrap_or(&Value::Null);
        let ready = current_condition(own, "HelmReleaseReady");
        let health = match health_by(ready) {
            ReleaseHealth::Progressing(cause)
                if ready.is_some_and(|it| it["severity"] == "Error") =>
            {
                ReleaseHealth::Failed(cause)
            }
            health => health,
        };
        let owner = if others > 0 {
            Owner::Person(phrase("serves other clusters too").into())
        } else if spec["reconcileStrategy"] == "InstallOnce" {
            Owner::Person(phrase("has the strategy InstallOnce, under which nothing moves").into())
        } else {
            owner_of(object)
        };
        let located = Located::of(Side::Management, object);
        Self {
            object: located.clone(),
            chart: text(&spec["chartName"]),
            stated: text(&spec["version"]),
            running: Some(text(&own["spec"]["version"])).filter(|it| !it.is_empty()),
            health,
            helm: format!(
                "{}/{}",
                text(&own["spec"]["namespace"]),
                text(&own["spec"]["releaseName"])
            ),
            lever: (located, "spec.version"),
            owner,
        }
    }

    pub fn is_flux(&self) -> bool {
        self.object.kind == HELM_RELEASE.1
    }
}

fn why_not_refits(object: &Value, source: Option<&Value>, peers: &[Value]) -> Option<&'static str> {
    if object["spec"]["suspend"] == true {
        return Some(phrase("is suspended"));
    }
    let reference = source_of(object)?;
    let users = peers.iter().filter(|it| source_of(it) == Some(reference));
    match source {
        None => Some(phrase(
            "takes its chart from a source that Refit cannot read",
        )),
        Some(it) if it["spec"]["ref"]["digest"].is_string() => {
            Some(phrase("is pinned to a digest"))
        }
        Some(_) if users.count() > 1 || object["metadata"]["namespace"] != reference[1] => Some(
            phrase("takes its chart from a source that other releases may use"),
        ),
        Some(_) => None,
    }
}

fn owner_of(object: &Value) -> Owner {
    let mut metadata = ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default();
    // It writes the status and the finalizer of every HelmRelease.
    if let Some(entries) = &mut metadata.managed_fields {
        entries.retain(|entry| entry.manager.as_deref() != Some("helm-controller"));
    }
    git_tool(&metadata).map_or(Owner::Refit, |_| Owner::Git)
}

/// A condition that speaks of the object's present spec.
fn current_condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    let status = &object["status"];
    let condition = list(&status["conditions"])
        .iter()
        .find(|it| it["type"] == kind)?;
    let observed = condition.get("observedGeneration");
    let observed = observed.unwrap_or(&status["observedGeneration"]);
    (*observed == object["metadata"]["generation"]).then_some(condition)
}

fn health_by(ready: Option<&Value>) -> ReleaseHealth {
    match ready {
        None => ReleaseHealth::Progressing("its controller has not reported on the change".into()),
        Some(ready) if ready["status"] == "True" => ReleaseHealth::Ready,
        Some(ready) => ReleaseHealth::Progressing(words_of(ready)),
    }
}

fn words_of(condition: &Value) -> String {
    let (reason, message) = (text(&condition["reason"]), text(&condition["message"]));
    let words = format!("{reason}: {message}");
    format!("{words:.600}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_failed_release_keeps_helms_cause_during_a_further_try_and_after_a_rollback() {
        let released = json!({"type": "Released", "status": "False", "reason": "UpgradeFailed", "message": "no value"});
        for (status, reason) in [("Unknown", "Progressing"), ("False", "RollbackSucceeded")] {
            let ready = json!({"type": "Ready", "status": status, "reason": reason});
            let object = json!({
                "metadata": {"generation": 2},
                "status": {"observedGeneration": 2, "conditions": [ready, released]},
            });
            assert_eq!(
                Release::of_flux(Side::Management, &object, None, &[]).health,
                ReleaseHealth::Failed("UpgradeFailed: no value".into())
            );
        }
    }
}
