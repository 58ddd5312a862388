//! How systemd starts the kubelet: its flags, which beat every file.

use refit_crds::Settings;
use serde_json::Value;

use crate::{
    change::Impact,
    launch::{Launch, environment_files},
    lines,
    problem::{Result, failed},
    survey::{Survey, replace_lines},
};

const DROP_INS: &str = "/etc/kubernetes/kubelet.conf.d";
const EXTRA: &str = "KUBELET_EXTRA_ARGS";
const EXTRA_FILES: [&str; 2] = ["/etc/default/kubelet", "/etc/sysconfig/kubelet"];

pub struct Unit {
    text: String,
    launch: Launch,
}

impl Unit {
    /// With the environment files as the survey has planned them.
    pub async fn read(survey: &Survey<'_>) -> Result<Option<Self>> {
        let shown = survey.query(&["systemctl", "cat", "kubelet"]).await?;
        if !shown.succeeded() {
            return Ok(None);
        }
        let text = lines(shown.stdout.lines().filter(|line| !line.starts_with('#')));
        let mut contents = Vec::new();
        for path in environment_files(&text) {
            contents.push(survey.text(&path).await?);
        }
        let launch = Launch::parse(&text, &contents);
        Ok(Some(Self { text, launch }))
    }

    fn flag(&self, name: &str, is_switch: bool) -> Option<&str> {
        let given = self.launch.flag(name)?;
        Some(if is_switch && given.is_empty() {
            "true"
        } else {
            given
        })
    }

    pub fn switch(&self, name: &str) -> Option<bool> {
        self.flag(name, true)?.to_lowercase().parse().ok()
    }

    pub fn reads_drop_ins(&self) -> bool {
        self.launch.flag("config-dir").is_some()
    }

    /// The folder of the drop-ins, or the one that it will get.
    pub fn folder(&self) -> &str {
        let folder = self.launch.flag("config-dir").unwrap_or(DROP_INS);
        folder.trim_end_matches('/')
    }

    /// A setting that a flag contradicts would silently do nothing.
    pub fn check_flags(&self, wanted: &Settings) -> Result {
        for (key, value) in wanted {
            let name = flag_name(key);
            if let Some(given) = self.flag(&name, value.is_boolean())
                && contradicts(given, key, value)
            {
                // A header's value is secret.
                let given = if key == "staticPodURLHeader" {
                    "..."
                } else {
                    given
                };
                return failed(format!(
                    "the kubelet is started with --{name}={given}, which beats {key}"
                ));
            }
        }
        Ok(())
    }

    pub async fn add_config_dir(&self, survey: &mut Survey<'_>, impact: &Impact) -> Result {
        let mut files = self.launch.environment_files.iter();
        let file = files.rfind(|file| EXTRA_FILES.contains(&file.as_str()));
        let Some(file) = file.filter(|_| self.text.contains(EXTRA)) else {
            return failed(format!(
                "the kubelet's unit has no --config-dir, and does not take {EXTRA} from {}",
                EXTRA_FILES.join(" or ")
            ));
        };
        let text = with_config_dir(&survey.text(file).await?, &self.text);
        survey.edit(file, &text, impact).await.map(drop)
    }
}

fn flag_name(key: &str) -> String {
    let dashed = |letter: char| match letter.is_uppercase() {
        true => format!("-{}", letter.to_lowercase()),
        false => letter.into(),
    };
    match key {
        "reservedSystemCPUs" => "reserved-cpus".into(),
        "staticPodPath" => "pod-manifest-path".into(),
        "staticPodURL" => "manifest-url".into(),
        "staticPodURLHeader" => "manifest-url-header".into(),
        "serverTLSBootstrap" => "rotate-server-certificates".into(),
        _ => key.chars().map(dashed).collect(),
    }
}

fn contradicts(given: &str, key: &str, wanted: &Value) -> bool {
    let equals = |given: &str, wanted: &Value| {
        given.eq_ignore_ascii_case(wanted.to_string().trim_matches('"'))
    };
    let Some(entries) = wanted.as_object() else {
        return !equals(given, wanted);
    };
    entries.iter().any(|(name, wanted)| {
        let mut pairs = given
            .split(',')
            .filter_map(|pair| pair.split_once(['=', '<']));
        match pairs.rfind(|(other, _)| other == name) {
            Some((_, given)) => !equals(given, wanted),
            // The flag's gates join those of the files. Any other flag replaces its map whole.
            None => key != "featureGates",
        }
    })
}

/// The file's value replaces one that the unit sets, so that one is carried over.
fn with_config_dir(environment: &str, unit: &str) -> String {
    let start = format!("{EXTRA}=");
    let is_it = |line: &str| line.trim_start().starts_with(&start);
    let from_unit = unit
        .lines()
        .rfind(|line| line.starts_with("Environment=") && line.contains(&start));
    let line = environment.lines().rfind(|line| is_it(line)).or(from_unit);
    let old = line
        .and_then(|line| line.split_once(&start))
        .map_or("", |(_, value)| value.trim());
    let quote = if old.starts_with('\'') { '\'' } else { '"' };
    let arguments = format!("{} --config-dir={DROP_INS}", old.trim_matches(quote));
    replace_lines(
        environment,
        is_it,
        &[format!("{start}{quote}{}{quote}", arguments.trim())],
    )
}
