//! The API server's static pod, and the files that it reads.

pub mod encryption;
mod pod;

use base64::{Engine, engine::general_purpose::STANDARD};
use refit_crds::node::{Audit, Disruption, KubeApi, Oidc, field_and_key};
use serde_json::json;

use self::pod::Pod;
use super::{certificates::certificates_in, kubecerts};
use crate::{
    change::{Effect, Impact},
    guard::Service,
    host::Attributes,
    problem::{Result, failed},
    static_pod::{self, API_SERVER, parse_yaml},
    survey::Survey,
};

const OIDC_CA: &str = "oidc-ca.crt";
const LOG_FOLDER: &str = "/var/log/kubernetes/audit";
/// The API server would keep every old log, often on etcd's disk. These allow about a gigabyte.
const LOG_MEGABYTES: u32 = 100;
const OLD_LOGS: u32 = 10;

pub async fn survey(survey: &mut Survey<'_>, api: &KubeApi) -> Result {
    let path = static_pod::path(API_SERVER);
    let Some(content) = survey.read(&path).await? else {
        survey.warn("this host has no API server");
        return Ok(());
    };
    let old = static_pod::parse(&content, API_SERVER)?;
    let mut pod = Pod::new(old.clone());
    pod.set_resources(api);
    pod.set_switches(api);
    let removes_oidc = api.oidc.as_ref().is_some_and(|oidc| oidc.state.is_absent());
    match &api.oidc {
        Some(_) if removes_oidc => pod.remove_oidc(),
        Some(oidc) => pod.set_oidc(oidc)?,
        None => {}
    }
    if let Some(audit) = &api.audit {
        pod.set_audit(audit)?;
    }
    if let Some(wanted) = &api.encryption {
        encryption::survey(survey, &mut pod, wanted).await?;
    }

    // A file that has merely drifted is put back with no restart: the server read the right one.
    let restarts = pod.manifest != old;
    let mut impact = Impact::default();
    if restarts {
        (impact.risks, impact.disruption) = (Some(Service::ApiServer), Some(Disruption::Restart));
    }
    for (path, content) in &pod.files {
        let impact = Impact {
            shown: Some(!path.ends_with(encryption::FILE)),
            ..impact.clone()
        };
        survey
            .write(path, content, Attributes::PRIVATE_FILE, &impact)
            .await?;
    }
    if restarts {
        kubecerts::stamp(survey.host, &mut pod.manifest).await?;
        let old = static_pod::processes(survey.host, API_SERVER).await?;
        (impact.effects, impact.shown) = (
            vec![Effect::AwaitPod {
                name: API_SERVER.into(),
                old,
            }],
            Some(true),
        );
        survey
            .write(
                &path,
                static_pod::render(&pod.manifest)?.as_bytes(),
                Attributes::PRIVATE_FILE,
                &impact,
            )
            .await?;
    }
    // It goes after the manifest that names it, and comes back with that manifest.
    if removes_oidc {
        impact.effects.clear();
        survey
            .remove(&format!("{}/{OIDC_CA}", pod::FOLDER), &impact)
            .await?;
        survey.prune(pod::FOLDER).await?;
    }
    Ok(())
}

fn decode(text: &str, subject: &str) -> Result<Vec<u8>> {
    STANDARD
        .decode(text)
        .or_else(|_| failed(format!("{subject} is not base64")))
}

fn audit_policy(text: &str) -> Result<Vec<u8>> {
    let content = decode(text, "the Policy")?;
    if parse_yaml(&content, "the Policy")?["kind"] != "Policy" {
        return failed("the kind of the Policy is not Policy");
    }
    Ok(content)
}

impl Pod {
    fn set_resources(&mut self, api: &KubeApi) {
        for (kind, amounts) in json!(api.resources).as_object().into_iter().flatten() {
            for (resource, amount) in amounts.as_object().into_iter().flatten() {
                self.container()["resources"][kind][resource] =
                    amount.to_string().trim_matches('"').into();
            }
        }
        if let Some(class) = &api.priority_class_name {
            self.manifest["spec"]["priorityClassName"] = json!(class);
        }
        if let Some(priority) = api.priority {
            self.manifest["spec"]["priority"] = json!(priority);
        }
    }

    fn set_switches(&mut self, api: &KubeApi) {
        self.set_list(
            "enable-admission-plugins",
            &api.admissionplugins,
            |name, on| on.then(|| name.into()),
        );
        self.set_list(
            "disable-admission-plugins",
            &api.admissionplugins,
            |name, on| (!on).then(|| name.into()),
        );
        self.set_list("feature-gates", &api.feature_gates, |name, on| {
            Some(format!("{name}={on}"))
        });
        for setting in &api.absent {
            let (flags, name): (&[&str], _) = match field_and_key(setting) {
                ("featureGates", Some(name)) => (&["feature-gates"], name),
                ("admissionplugins", Some(name)) => (
                    &["enable-admission-plugins", "disable-admission-plugins"],
                    name,
                ),
                _ => continue,
            };
            for flag in flags {
                self.set_list(flag, &[(name.into(), false)].into(), |_, _| None);
            }
        }
    }

    /// Also the flags that no item can set: the server does not start with some of them alone.
    fn remove_oidc(&mut self) {
        for flag in self.flags_starting_with("oidc-") {
            self.set_flag(&flag, None::<&str>);
        }
        self.forget_file(OIDC_CA);
    }

    fn set_oidc(&mut self, oidc: &Oidc) -> Result {
        if self.flag("authentication-config").is_some() {
            return failed(
                "the API server has --authentication-config, which rules out the OIDC flags",
            );
        }
        self.set_flag("oidc-issuer-url", Some(&oidc.issuerurl));
        self.set_flag("oidc-client-id", Some(&oidc.clientid));
        self.set_flag("oidc-username-claim", oidc.usernameclaim.as_ref());
        self.set_flag("oidc-username-prefix", oidc.usernameprefix.as_ref());
        self.set_flag("oidc-groups-claim", oidc.groupsclaim.as_ref());
        self.set_flag("oidc-groups-prefix", oidc.groupsprefix.as_ref());
        match &oidc.cafile {
            Some(text) => {
                let authority =
                    certificates_in(&decode(text, "oidc.cafile")?, "oidc.cafile")?.concat();
                self.add_file("oidc-ca-file", OIDC_CA, authority.into());
            }
            None => self.set_flag("oidc-ca-file", None::<&str>),
        }
        Ok(())
    }

    fn set_audit(&mut self, audit: &Audit) -> Result {
        if let Some(policy) = &audit.policy {
            self.add_file(
                "audit-policy-file",
                "audit-policy.yaml",
                audit_policy(policy)?,
            );
            if self.flag("audit-log-path").is_none() {
                self.mount("refit-audit-log", LOG_FOLDER, false);
                self.set_flag("audit-log-path", Some(format!("{LOG_FOLDER}/audit.log")));
            }
        }
        let logs_to_file = self.flag("audit-log-path").is_some_and(|path| path != "-");
        for (flag, stated, default) in [
            ("audit-log-maxbackup", audit.maxbackup, Some(OLD_LOGS)),
            ("audit-log-maxage", audit.maxage, None),
            ("audit-log-maxsize", audit.maxsize, Some(LOG_MEGABYTES)),
        ] {
            let default = default.filter(|_| logs_to_file && self.flag(flag).is_none());
            if let Some(limit) = stated.or(default) {
                self.set_flag(flag, Some(limit));
            }
        }
        Ok(())
    }
}
