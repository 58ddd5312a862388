//! Kernel parameters, now and at boot.

use refit_crds::node::{KernelModule, Sysctl, sysctl_name, sysctl_path};

use super::{kernelmodules, kubelet};
use crate::{
    change::{Action, Impact},
    problem::{Result, failed, missing},
    survey::{Survey, replace_lines},
};

pub const FILE: &str = "/etc/sysctl.d/9999-shturval-items.conf";

/// Keys that exist only while a module is loaded. At boot systemd would skip them in silence.
const MODULES: [(&str, &str); 4] = [
    ("net.bridge.", "br_netfilter"),
    ("net.netfilter.nf_conntrack", "nf_conntrack"),
    ("net.nf_conntrack", "nf_conntrack"),
    ("net.ipv4.vs.", "ip_vs"),
];

pub async fn survey(survey: &mut Survey<'_>, sysctl: &Sysctl) -> Result {
    let mut later_files = survey.list("/etc/sysctl.d").await?;
    later_files.retain(|path| path.as_str() > FILE && path.ends_with(".conf"));
    later_files.push("/etc/sysctl.conf".into());
    let mut rivals = Vec::new();
    for path in later_files {
        rivals.push((survey.text(&path).await.unwrap_or_default(), path));
    }
    for (key, value) in &sysctl.param {
        survey.begin(key);
        for (text, path) in &rivals {
            if text
                .lines()
                .filter_map(setting)
                .any(|(other, theirs)| other == *key && !same(theirs, value))
            {
                survey.warn(format!(
                    "{path} gives it another value, which holds from a boot until the agent runs"
                ));
            }
        }
        let outcome = if survey.has_failed() {
            Ok(())
        } else {
            set_if_safe(survey, key, value.trim()).await
        };
        survey.end(outcome);
    }
    Ok(())
}

async fn set_if_safe(survey: &mut Survey<'_>, key: &str, value: &str) -> Result {
    let mut checked = kubelet::KERNEL_DEFAULTS.iter();
    if let Some((_, needed)) = checked.find(|(name, needed)| *name == key && !same(needed, value))
        && kubelet::protects_kernel(survey).await?
    {
        return failed(format!(
            "the kubelet has protectKernelDefaults, and does not start unless {key} is {needed}"
        ));
    }
    set(survey, key, value).await
}

/// The file, if any, that systemd reads after ours at boot and that gives `key` another value.
pub async fn overridden_at_boot(
    survey: &Survey<'_>,
    key: &str,
    value: &str,
) -> Result<Option<String>> {
    // Files are read in the order of their names. Of those with one name, the last folder here counts.
    let mut files = std::collections::BTreeMap::new();
    for folder in [
        "/usr/lib/sysctl.d",
        "/usr/local/lib/sysctl.d",
        "/etc/sysctl.d",
    ] {
        for path in survey.list(folder).await? {
            files.insert(path.replacen(folder, "/etc/sysctl.d", 1), path);
        }
    }
    files.retain(|name, _| name.as_str() > FILE && name.ends_with(".conf"));
    for path in files.into_values().rev() {
        let text = survey.text(&path).await.unwrap_or_default();
        let mut settings = text.lines().filter_map(setting);
        if let Some((_, theirs)) = settings.rfind(|(other, _)| other == key) {
            return Ok((!same(theirs, value)).then_some(path));
        }
    }
    Ok(None)
}

/// The value is set before it is stored, so one that the kernel refuses never reaches the file.
pub async fn set(survey: &mut Survey<'_>, key: &str, value: &str) -> Result {
    if let Some((_, name)) = MODULES.iter().find(|(start, _)| key.starts_with(start))
        && !survey
            .config
            .kernelmodules
            .iter()
            .any(|module| module.name.replace('-', "_") == *name)
    {
        let module = KernelModule {
            name: name.to_string(),
            autoload: Some(true),
            ..KernelModule::default()
        };
        kernelmodules::survey(survey, &module).await?;
    }
    let path = format!("/proc/sys/{}", sysctl_path(key));
    let Some(entry) = survey.inspect(&path).await? else {
        return missing(format!("the kernel has no {key}"));
    };
    let old = survey.text(FILE).await?;
    let line = format!("{key} = {value}").trim_end().to_owned();
    let text = replace_lines(
        &old,
        |line| setting(line).is_some_and(|(other, _)| other == key),
        &[line],
    );
    // A key that cannot be read back is set when it is first stored.
    let differs = if entry.attributes.mode & 0o400 == 0 {
        text != old
    } else {
        !same(&survey.text(&path).await?, value)
    };
    if differs {
        survey.add(
            Action::KernelValue {
                path,
                value: value.into(),
            },
            &Impact::default(),
        );
    }
    survey.edit(FILE, &text, &Impact::default()).await.map(drop)
}

fn setting(line: &str) -> Option<(String, &str)> {
    line.split_once('=')
        .map(|(key, value)| (sysctl_name(key.trim()), value))
}

/// The kernel reads a list back with tabs, and a number in decimal.
pub fn same(a: &str, b: &str) -> bool {
    let decimal = |word: &str| {
        let number = word
            .strip_prefix("0x")
            .and_then(|digits| u64::from_str_radix(digits, 16).ok());
        number.map_or(word.to_owned(), |number| number.to_string())
    };
    a.split_whitespace()
        .map(decimal)
        .eq(b.split_whitespace().map(decimal))
}
