//! Merges the items that match a node, setting by setting. The order in which they are given never matters.

mod tidy;

use std::{cmp::Reverse, collections::BTreeMap};

use kube::ResourceExt;
use refit_crds::{
    finding::Finding,
    node::{Config, Contribution, NodeConfigItem, argument_setting, field_and_key},
    wording::{Text, text},
};
use serde_json::{Value, json};

use super::{
    kubelet,
    secrets::{self, Hidden, Secrets},
};
use crate::{
    digest::short_digest,
    findings::{self, Code},
};
use tidy::{complete, normalized};

/// Leaves room, within what the API server stores, for secret values in base64.
const SIZE_LIMIT: usize = 900 << 10;

pub type Labels = BTreeMap<String, String>;

/// What a node should have.
#[derive(Clone, Debug, PartialEq)]
pub struct Merged {
    /// Safe to show: secret values are redacted.
    pub config: Config,
    /// The values that were redacted.
    pub hidden: Hidden,
    /// A digest of both.
    pub revision: String,
    /// The items that matched, strongest first, with the settings on which each won.
    pub items: Vec<Contribution>,
    /// By setting, its value (redacted) and where that came from.
    pub settings: BTreeMap<String, Source>,
    /// Each with the items that it concerns. With a Blocker among them, the result must not be applied.
    pub findings: Vec<(Finding, Vec<String>)>,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Source {
    pub value: Value,
    pub item: String,
    pub priority: i32,
    /// Weaker items that wanted another value.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<String>,
    /// Of the value, with what is secret in it.
    #[serde(skip)]
    pub digest: String,
}

impl Merged {
    /// The configuration with its secret values, for a host that applies files with no cluster.
    pub fn revealed(&self) -> Result<Config, String> {
        self.hidden.reveal(&self.config)
    }

    pub fn blocker(&self) -> Option<&Finding> {
        self.findings
            .iter()
            .map(|(finding, _)| finding)
            .find(|finding| finding.blocks())
    }

    pub fn all_findings(&self) -> Vec<Finding> {
        findings::tidy(
            self.findings
                .iter()
                .map(|(finding, _)| finding.clone())
                .collect(),
        )
    }
}

/// Whether `item` applies to a node with these labels.
pub fn selects(item: &NodeConfigItem, labels: &Labels) -> bool {
    item.metadata.deletion_timestamp.is_none()
        && item
            .spec
            .nodeconfigselector
            .iter()
            .all(|(key, value)| labels.get(key) == Some(value))
}

/// Merges those of `items` that select a node with these labels. Their names must differ.
pub fn merge<'a>(
    items: impl IntoIterator<Item = &'a NodeConfigItem>,
    labels: &Labels,
    secrets: &Secrets,
) -> Merged {
    let mut items: Vec<_> = items
        .into_iter()
        .filter(|item| selects(item, labels))
        .collect();
    items.sort_by_key(|item| (Reverse(item.spec.priority), item.name_any()));
    let mut fold = Fold {
        secrets,
        claims: BTreeMap::new(),
        findings: Vec::new(),
    };
    let mut merged = json!({});
    for item in &items {
        fold.fields(
            item,
            &mut merged,
            &json!(normalized(item.spec.config.clone())),
            "",
        );
    }
    let mut config: Config =
        serde_json::from_value(merged).expect("whole settings of configurations make one");
    complete(&mut config);
    fold.check(&config);
    let (config, hidden) = secrets::hide(&config);

    let contribution = |item: &&NodeConfigItem| {
        let won: Vec<_> = fold
            .claims
            .iter()
            .filter(|(_, claim)| claim.source.item == item.name_any())
            .collect();
        let values: Vec<_> = won
            .iter()
            .map(|(setting, claim)| (setting, &claim.source.digest))
            .collect();
        Contribution {
            name: item.name_any(),
            digest: short_digest(&json!([item.name_any(), values])),
            settings: won.iter().map(|(setting, _)| setting.to_string()).collect(),
        }
    };
    let items = items.iter().map(contribution).collect();
    let digests: Vec<_> = fold
        .claims
        .values()
        .map(|claim| &claim.source.digest)
        .collect();
    let revision = short_digest(&json!([config, digests]));
    let settings = fold
        .claims
        .into_iter()
        .map(|(setting, claim)| (setting, claim.source))
        .collect();
    Merged {
        config,
        hidden,
        revision,
        items,
        settings,
        findings: fold.findings,
    }
}

/// What an entry of `list` is known by.
pub(super) fn entry_key(list: &str, name: &str) -> String {
    match list {
        "systemdunits" => name.strip_suffix(".service").unwrap_or(name).into(),
        "certificates" => name.strip_suffix(".crt").unwrap_or(name).into(),
        "kernelmodules" => name.replace('-', "_"),
        _ => name.into(),
    }
}

enum Shape {
    /// One setting.
    Whole,
    /// Each field is merged by itself.
    Fields,
    /// Each key is a setting.
    Map,
    /// The entries that share this field are a setting.
    List(&'static str),
    /// containerd's tables, which are merged key by key.
    Tables,
    /// The boot loader's variables, and the single arguments among them.
    Variables,
    /// Each entry names a setting of its section, to take that back.
    Absent,
}

fn shape(field: &str, value: &Value) -> Shape {
    match field {
        "repositories" | "packages" | "certificates" | "kernelmodules" | "systemdunits"
        | "registries" => Shape::List("name"),
        "files" => Shape::List("path"),
        "kernelarguments" => Shape::Variables,
        "absent" => Shape::Absent,
        "users" => Shape::List("username"),
        "params" => Shape::List("key"),
        "configSections" => Shape::Tables,
        "param" | "featureGates" | "cpuManagerPolicyOptions" | "admissionplugins" => Shape::Map,
        "systemReserved" | "kubeReserved" => Shape::Map,
        "evictionHard" | "evictionSoft" | "evictionSoftGracePeriod" => Shape::Map,
        // Parts of these make sense only together.
        "oidc" | "encryption" | "swap" | "proxy" => Shape::Whole,
        _ if value.is_object() => Shape::Fields,
        _ => Shape::Whole,
    }
}

struct Claim {
    source: Source,
    /// The value as the item has it.
    written: Value,
    size: usize,
}

/// Takes items strongest first: the first to claim a setting keeps it.
struct Fold<'a> {
    secrets: &'a Secrets,
    claims: BTreeMap<String, Claim>,
    findings: Vec<(Finding, Vec<String>)>,
}

impl Fold<'_> {
    fn fields(&mut self, item: &NodeConfigItem, target: &mut Value, source: &Value, prefix: &str) {
        let (headers, source) = secrets::split_headers(source);
        for (name, header) in headers {
            if let Some(won) =
                self.claim(item, format!("{prefix}staticPodURLHeader[{name}]"), header)
            {
                target["staticPodURLHeader"][name] = won["header"].clone();
            }
        }
        for (field, value) in source {
            let setting = format!("{prefix}{field}");
            match shape(field, value) {
                Shape::Whole => {
                    if let Some(won) = self.claim(item, setting, value.clone()) {
                        target[field] = won;
                    }
                }
                Shape::Fields => {
                    if target[field].is_null() {
                        target[field] = json!({});
                    }
                    self.fields(item, &mut target[field], value, &format!("{setting}."));
                }
                Shape::Map => {
                    for (key, value) in value.as_object().into_iter().flatten() {
                        if let Some(won) =
                            self.claim(item, format!("{setting}[{key}]"), value.clone())
                        {
                            target[field][key] = won;
                        }
                    }
                }
                Shape::List(key) => {
                    self.entries(item, list(&mut target[field]), value, &setting, key)
                }
                Shape::Tables => self.tables(item, list(&mut target[field]), value, &setting),
                Shape::Variables => self.variables(item, list(&mut target[field]), value),
                Shape::Absent => self.absences(item, list(&mut target[field]), value, prefix),
            }
        }
    }

    /// Taking a setting back competes with giving it a value.
    fn absences(
        &mut self,
        item: &NodeConfigItem,
        target: &mut Vec<Value>,
        source: &Value,
        prefix: &str,
    ) {
        for entry in source.as_array().into_iter().flatten() {
            let setting = match field_and_key(entry.as_str().unwrap_or_default()) {
                (field, Some(key)) => format!("{prefix}{field}[{key}]"),
                (field, None) => format!("{prefix}{field}"),
            };
            if self
                .claim(item, setting, json!({"state": "absent"}))
                .is_some()
            {
                target.push(entry.clone());
            }
        }
    }

    /// A whole variable is a setting, and so are all single arguments of one name. Each becomes an entry.
    fn variables(&mut self, item: &NodeConfigItem, target: &mut Vec<Value>, source: &Value) {
        for variable in source.as_array().into_iter().flatten() {
            let param = variable["param"].as_str().unwrap_or_default();
            let Some(arguments) = variable["arguments"].as_array() else {
                target.extend(self.claim(
                    item,
                    format!("kernelarguments[{param}]"),
                    variable.clone(),
                ));
                continue;
            };
            let mut groups = BTreeMap::<String, Vec<&Value>>::new();
            for argument in arguments {
                let name = argument_setting(argument["name"].as_str().unwrap_or_default());
                groups.entry(name).or_default().push(argument);
            }
            for (name, group) in groups {
                let setting = format!("kernelarguments[{param}].arguments[{name}]");
                let won = self.claim(item, setting, json!(group));
                target.extend(won.map(|group| json!({"param": param, "arguments": group})));
            }
        }
    }

    fn entries(
        &mut self,
        item: &NodeConfigItem,
        target: &mut Vec<Value>,
        source: &Value,
        setting: &str,
        key: &str,
    ) {
        let mut groups: Vec<(String, Value)> = Vec::new();
        for entry in source.as_array().into_iter().flatten() {
            let name = entry_key(setting, entry[key].as_str().unwrap_or_default());
            // A registry's mirrors are an ordered list, which wins or loses whole.
            let mirrors = setting == "runtimecfg.registries";
            match groups
                .iter_mut()
                .find(|(other, _)| mirrors && *other == name)
            {
                Some((_, group)) => list(group).push(entry.clone()),
                None => groups.push((
                    name,
                    if mirrors {
                        json!([entry])
                    } else {
                        entry.clone()
                    },
                )),
            }
        }
        for (name, group) in groups {
            match self.claim(item, format!("{setting}[{name}]"), group) {
                Some(Value::Array(mirrors)) => target.extend(mirrors),
                won => target.extend(won),
            }
        }
    }

    fn tables(
        &mut self,
        item: &NodeConfigItem,
        target: &mut Vec<Value>,
        source: &Value,
        list_name: &str,
    ) {
        let path_of = |table: &Value| table["path"].as_str().unwrap_or_default().to_owned();
        let removes = |outer: &Value, inner: &Value| {
            let inside = path_of(inner).starts_with(&format!("{}.", path_of(outer)));
            inside && outer["exist"] == false && inner["exist"] == true
        };
        for table in source.as_array().into_iter().flatten() {
            let setting = format!("{list_name}[{}]", path_of(table));
            // A table cannot exist inside one that is removed, so those two meet as well.
            if let Some(rival) = target
                .iter()
                .find(|other| removes(other, table) || removes(table, other))
            {
                self.lose(item, &format!("{list_name}[{}].exist", path_of(rival)));
                continue;
            }
            if self
                .claim(item, format!("{setting}.exist"), table["exist"].clone())
                .is_some()
            {
                target.push(json!({"path": table["path"], "exist": table["exist"]}));
            }
            let kept = target
                .iter_mut()
                .find(|kept| kept["path"] == table["path"] && kept["exist"] == true);
            if let Some(kept) = kept.filter(|_| table["exist"] == true) {
                self.entries(
                    item,
                    list(&mut kept["params"]),
                    &table["params"],
                    &format!("{setting}.params"),
                    "key",
                );
            }
        }
    }

    /// The value with its Secrets read, if `item` is the first to want the setting.
    fn claim(&mut self, item: &NodeConfigItem, setting: String, written: Value) -> Option<Value> {
        if let Some(claim) = self.claims.get(&setting) {
            if !same(&setting, &claim.written, &written) {
                self.lose(item, &setting);
            }
            return None;
        }
        let name = item.name_any();
        let resolved = secrets::resolve(
            &setting,
            &written,
            &item.uid().unwrap_or_default(),
            self.secrets,
        );
        for problem in resolved.problems {
            let message = text!(
                "{name} takes {setting} from a Secret, but {problem}",
                name,
                setting,
                problem
            );
            let finding = Code::SecretUnusable.blocker(
                &setting,
                message,
                text!("Create or correct the Secret."),
            );
            self.findings.push((finding, vec![name.clone()]));
        }
        let source = Source {
            value: resolved.shown,
            item: name,
            priority: item.spec.priority,
            overrides: Vec::new(),
            digest: resolved.digest,
        };
        self.claims.insert(
            setting,
            Claim {
                source,
                written,
                size: resolved.value.to_string().len(),
            },
        );
        Some(resolved.value)
    }

    fn lose(&mut self, item: &NodeConfigItem, setting: &str) {
        let Some(Claim { source, .. }) = self.claims.get_mut(setting) else {
            return;
        };
        let (winner, loser) = (source.item.clone(), item.name_any());
        source.overrides.push(loser.clone());
        if source.priority == item.spec.priority {
            let message = match winner == loser {
                true => text!(
                    "{winner} sets {setting} twice; the first entry wins",
                    winner,
                    setting
                ),
                false => text!(
                    "{winner} and {loser} set {setting} differently at priority {priority}; {winner} wins by name",
                    winner,
                    loser,
                    setting,
                    priority = source.priority
                ),
            };
            let remedy = text!("Give one item a higher priority, or set it only once.");
            self.findings.push((
                Code::SettingTie.warning(setting, message, remedy),
                vec![winner, loser],
            ));
        }
    }

    /// What the CRD cannot see: untyped values, and settings that come from different items.
    fn check(&mut self, config: &Config) {
        for table in config
            .runtimecfg
            .iter()
            .flat_map(|runtime| &runtime.config_sections)
        {
            for param in table
                .params
                .iter()
                .filter(|param| param.exist && param.value.is_null())
            {
                let setting = format!(
                    "runtimecfg.configSections[{}].params[{}]",
                    table.path, param.key
                );
                self.unusable(
                    &[&setting],
                    text!("{setting} has no value", setting),
                    text!("Give it one, or set exist: false."),
                );
            }
        }
        if json!(config).to_string().len() > SIZE_LIMIT {
            let largest = self
                .claims
                .iter()
                .max_by_key(|(_, claim)| claim.size)
                .map(|(setting, _)| setting.clone());
            let largest = largest.unwrap_or_default();
            let message = text!(
                "the merged items exceed {size_limit} KiB; the largest setting is {largest}",
                size_limit = SIZE_LIMIT >> 10,
                largest
            );
            self.unusable(
                &[&largest],
                message,
                text!("Ship large files in a package."),
            );
        }
        for (setting, needed) in config.kubelet.iter().flat_map(kubelet::unreserved) {
            let items = self
                .claims
                .get(setting)
                .map(|claim| claim.source.item.clone());
            let message = text!(
                "{setting} is static, with which a kubelet starts only if it has a reservation, and no item gives one",
                setting
            );
            let remedy = text!(
                "Set {needed}, unless the host has that already.",
                needed = Text::quote(needed)
            );
            let finding = Code::ReservationMissing.warning(setting, message, remedy);
            self.findings.push((finding, items.into_iter().collect()));
        }
        let runtime = config
            .runtimecfg
            .as_ref()
            .and_then(|runtime| runtime.cgroupdriver);
        let kubelet = config
            .kubelet
            .as_ref()
            .and_then(|kubelet| kubelet.cgroup_driver);
        if runtime
            .zip(kubelet)
            .is_some_and(|(runtime, kubelet)| runtime != kubelet)
        {
            let message = text!(
                "kubelet.cgroupDriver and runtimecfg.cgroupdriver differ, so no pod would start"
            );
            self.unusable(
                &["kubelet.cgroupDriver", "runtimecfg.cgroupdriver"],
                message,
                text!("Make them equal."),
            );
        }
    }

    fn unusable(&mut self, settings: &[&str], message: Text, remedy: Text) {
        let items = settings
            .iter()
            .filter_map(|setting| Some(self.claims.get(*setting)?.source.item.clone()))
            .collect();
        self.findings.push((
            Code::SettingUnusable.blocker(settings[0], message, remedy),
            items,
        ));
    }
}

/// Entries that meet on a setting may spell their name differently.
fn same(setting: &str, a: &Value, b: &Value) -> bool {
    let unnamed = |entry: &Value| {
        let mut entry = entry.clone();
        entry
            .as_object_mut()
            .filter(|_| setting.ends_with(']'))
            .and_then(|fields| fields.remove("name"));
        entry
    };
    unnamed(a) == unnamed(b)
}

fn list(value: &mut Value) -> &mut Vec<Value> {
    if !value.is_array() {
        *value = json!([]);
    }
    value.as_array_mut().expect("it was just made a list")
}
