//! The API server's static pod, and the files that it reads.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use refit_crds::node::{Audit, Disruption, KubeApi, Oidc};
use serde_json::{Value, json};

use super::{certificates::certificates_in, kubecerts};
use crate::{
    change::{Effect, Impact},
    digest,
    guard::Service,
    host::Attributes,
    problem::{Result, failed},
    static_pod::{self, API_SERVER, parse_yaml},
    survey::Survey,
};

const FOLDER: &str = "/etc/kubernetes/refit";
const LOG_FOLDER: &str = "/var/log/kubernetes/audit";
const ENCRYPTION_FLAG: &str = "encryption-provider-config";

/// The manifest as it is being edited, and the files that go with it.
struct Pod {
    manifest: Value,
    files: Vec<(String, Vec<u8>)>,
}

pub async fn survey(survey: &mut Survey<'_>, api: &KubeApi) -> Result {
    let path = static_pod::path(API_SERVER);
    let Some(content) = survey.read(&path).await? else {
        survey.warn("this host has no API server");
        return Ok(());
    };
    let old = static_pod::parse(&content, API_SERVER)?;
    let mut pod = Pod {
        manifest: old.clone(),
        files: Vec::new(),
    };
    pod.set_resources(api);
    pod.set_switches(api);
    if let Some(oidc) = &api.oidc {
        pod.set_oidc(oidc)?;
    }
    if let Some(audit) = &api.audit {
        pod.set_audit(audit)?;
    }
    if let Some(config) = api
        .encryption
        .as_ref()
        .and_then(|encryption| encryption.config.as_ref())
    {
        let (content, config) = document(config.expose(), "EncryptionConfiguration")?;
        if let Some(path) = pod.flag(ENCRYPTION_FLAG).map(|path| pod.host_path(&path)) {
            keeps_keys_in_use(
                &parse_yaml(&survey.read(&path).await?.unwrap_or_default(), &path)
                    .unwrap_or_default(),
                &config,
            )?;
        }
        pod.add_file(ENCRYPTION_FLAG, "encryption.yaml", content);
    }

    // A file that has merely drifted is put back with no restart: the server read the right one.
    let restarts = pod.manifest != old;
    let mut impact = Impact::default();
    if restarts {
        (impact.risks, impact.disruption) = (Some(Service::ApiServer), Some(Disruption::Restart));
    }
    for (path, content) in &pod.files {
        let impact = Impact {
            shown: Some(!path.ends_with("encryption.yaml")),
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
    Ok(())
}

fn decode(text: &str, subject: &str) -> Result<Vec<u8>> {
    STANDARD
        .decode(text)
        .or_else(|_| failed(format!("{subject} is not base64")))
}

fn document(text: &str, kind: &str) -> Result<(Vec<u8>, Value)> {
    let content = decode(text, &format!("the {kind}"))?;
    let object = parse_yaml(&content, &format!("the {kind}"))?;
    if object["kind"] == kind {
        Ok((content, object))
    } else {
        failed(format!("the kind of the {kind} is not {kind}"))
    }
}

fn entries(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// What is stored was written with the first key of the first provider, which must stay readable.
fn keeps_keys_in_use(old: &Value, new: &Value) -> Result {
    for rule in entries(&old["resources"]) {
        let Some((kind, provider)) = rule["providers"][0]
            .as_object()
            .and_then(|first| first.iter().next())
        else {
            continue;
        };
        let reads = |other: &Value| match provider["keys"].get(0) {
            Some(key) => entries(&other[kind]["keys"]).any(|candidate| candidate == key),
            None => other
                .get(kind)
                .is_some_and(|other| other["name"] == provider["name"]),
        };
        for resource in entries(&rule["resources"]).filter(|_| kind != "identity") {
            let covers = |name: &Value| {
                name == resource || name.as_str().is_some_and(|name| name.starts_with('*'))
            };
            let successor =
                entries(&new["resources"]).find(|rule| entries(&rule["resources"]).any(covers));
            if !successor.is_some_and(|rule| entries(&rule["providers"]).any(reads)) {
                return failed(
                    "the new encryption configuration drops the key that is in use; first move it to second place and rewrite what is stored",
                );
            }
        }
    }
    Ok(())
}

impl Pod {
    fn container(&mut self) -> &mut Value {
        &mut self.manifest["spec"]["containers"][0]
    }

    fn flag(&self, name: &str) -> Option<String> {
        let (container, start) = (
            &self.manifest["spec"]["containers"][0],
            format!("--{name}="),
        );
        let words = entries(&container["command"]).chain(entries(&container["args"]));
        words
            .filter_map(|word| word.as_str()?.strip_prefix(&start))
            .last()
            .map(|value| value.replace("$$", "$"))
    }

    fn set_flag(&mut self, name: &str, value: Option<impl ToString>) {
        let (value, start) = (value.map(|value| value.to_string()), format!("--{name}="));
        if self.flag(name) == value {
            return;
        }
        for list in ["args", "command"] {
            if let Some(words) = self.container().get_mut(list).and_then(Value::as_array_mut) {
                words.retain(|word| !word.as_str().is_some_and(|word| word.starts_with(&start)));
                // The kubelet would expand $(NAME) in a command.
                words.extend(
                    value
                        .iter()
                        .filter(|_| list == "command")
                        .map(|value| json!(start.clone() + &value.replace('$', "$$"))),
                );
            }
        }
    }

    fn host_path(&self, path: &str) -> String {
        let on_host = |mount: &Value| {
            let rest = path.strip_prefix(mount["mountPath"].as_str()?)?;
            let volume = entries(&self.manifest["spec"]["volumes"])
                .find(|volume| volume["name"] == mount["name"])?;
            Some(format!("{}{rest}", volume["hostPath"]["path"].as_str()?))
        };
        entries(&self.manifest["spec"]["containers"][0]["volumeMounts"])
            .find_map(on_host)
            .unwrap_or(path.into())
    }

    fn mount(&mut self, name: &str, path: &str, read_only: bool) {
        if entries(&self.container()["volumeMounts"]).any(|mount| mount["mountPath"] == path) {
            return;
        }
        let append = |list: &mut Value, entry| {
            *list = entries(list)
                .filter(|old| old["name"] != name)
                .cloned()
                .chain([entry])
                .collect()
        };
        append(
            &mut self.container()["volumeMounts"],
            json!({"name": name, "mountPath": path, "readOnly": read_only}),
        );
        append(
            &mut self.manifest["spec"]["volumes"],
            json!({"name": name, "hostPath": {"path": path, "type": "DirectoryOrCreate"}}),
        );
    }

    /// The digest in an annotation makes the kubelet restart the server when only the content changes.
    fn add_file(&mut self, flag: &str, name: &str, content: Vec<u8>) {
        let path = format!("{FOLDER}/{name}");
        self.mount("refit-files", FOLDER, true);
        self.set_flag(flag, Some(&path));
        self.manifest["metadata"]["annotations"][format!("refit.dev/{name}")] =
            digest(&content).into();
        self.files.push((path, content));
    }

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

    /// Edits a flag's comma-separated list, and keeps the entries that `wanted` does not name.
    fn set_list(
        &mut self,
        flag: &str,
        wanted: &BTreeMap<String, bool>,
        entry: impl Fn(&str, bool) -> Option<String>,
    ) {
        let old = self.flag(flag).unwrap_or_default();
        let mut list: Vec<String> = old
            .split(',')
            .filter(|it| !it.is_empty())
            .map(Into::into)
            .collect();
        for (name, on) in wanted {
            let entry = entry(name, *on);
            list.retain(|it| it.split('=').next() != Some(name) || Some(it) == entry.as_ref());
            list.extend(entry.filter(|entry| !list.contains(entry)));
        }
        if list.join(",") != old {
            self.set_flag(flag, Some(list.join(",")).filter(|list| !list.is_empty()));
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
                self.add_file("oidc-ca-file", "oidc-ca.crt", authority.into());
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
                document(policy, "Policy")?.0,
            );
            if self.flag("audit-log-path").is_none() {
                self.mount("refit-audit-log", LOG_FOLDER, false);
                self.set_flag("audit-log-path", Some(format!("{LOG_FOLDER}/audit.log")));
            }
        }
        for (name, limit) in [
            ("maxbackup", audit.maxbackup),
            ("maxage", audit.maxage),
            ("maxsize", audit.maxsize),
        ] {
            if limit.is_some() {
                self.set_flag(&format!("audit-log-{name}"), limit);
            }
        }
        Ok(())
    }
}
