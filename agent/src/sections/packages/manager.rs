//! What is installed, and the commands of apt and dnf.

use crate::{
    problem::{Result, check},
    shell::quote,
    survey::{Family, Survey},
};

/// No questions, no change to edited configuration files, and no restarts by needrestart.
const APT: &str = "env DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=l apt-get -y -o Dpkg::Options::=--force-confold";
const FINISH_DPKG: &str = "env DEBIAN_FRONTEND=noninteractive dpkg --force-confold --configure -a";
/// dnf fails at once, as apt-get does, rather than wait for the lock unseen.
pub const NO_WAITING: &str = "--setopt=exit_on_lock=True";
/// Lifts every `exclude=` for one command.
pub const NO_EXCLUDES: &str = "--disableexcludes=all";

pub async fn installed(survey: &Survey<'_>, family: Family, name: &str) -> Result<Vec<String>> {
    let command = match family {
        Family::Debian => [
            "dpkg-query",
            "-W",
            "--showformat",
            r"${db:Status-Status} ${Version}\n",
            name,
        ],
        Family::Rhel => [
            "rpm",
            "-q",
            "--queryformat",
            r"installed %{EPOCHNUM}:%{VERSION}-%{RELEASE}\n",
            name,
        ],
    };
    let output = survey.query(&command).await?;
    if output.code == 1 {
        return Ok(Vec::new());
    }
    Ok(check(output, &format!("look up {name}"))?
        .lines()
        .filter_map(|line| Some(line.strip_prefix("installed ")?.into()))
        .collect())
}

/// apt wants the whole version. dnf also takes it without its epoch or its release.
pub fn is_version(family: Family, installed: &str, wanted: &str) -> bool {
    let bare = installed
        .split_once(':')
        .map_or(installed, |(_, rest)| rest);
    let names = |version: &str| {
        version == wanted
            || version
                .rsplit_once('-')
                .is_some_and(|(start, _)| start == wanted)
    };
    installed == wanted || (family == Family::Rhel && (names(installed) || names(bare)))
}

pub fn target(family: Family, name: &str, version: Option<&str>) -> String {
    let separator = if family == Family::Debian { '=' } else { '-' };
    version.map_or(name.into(), |version| format!("{name}{separator}{version}"))
}

/// A script that does `verb`, which is install or remove. It refreshes no list, so that it does what was simulated.
pub fn change(family: Family, verb: &str, targets: &[String], lifts_excludes: bool) -> String {
    let targets = quoted(targets);
    match family {
        Family::Debian => format!("{FINISH_DPKG} && {APT} --allow-downgrades {verb} {targets}"),
        Family::Rhel if lifts_excludes => {
            format!("dnf -y {NO_WAITING} {NO_EXCLUDES} {verb} {targets}")
        }
        Family::Rhel => format!("dnf -y {NO_WAITING} {verb} {targets}"),
    }
}

/// A script that sets or lifts holds.
pub fn hold(family: Family, names: &[String], held: bool) -> String {
    let all = quoted(names);
    match (family, held) {
        _ if names.is_empty() => "true".into(),
        (Family::Debian, true) => format!("apt-mark hold {all}"),
        (Family::Debian, false) => format!("apt-mark unhold {all}"),
        (Family::Rhel, true) => format!("dnf -y {NO_WAITING} {NO_EXCLUDES} versionlock add {all}"),
        (Family::Rhel, false) => format!("dnf -y {NO_WAITING} versionlock delete {all}"),
    }
}

/// One script, so that the holds that were lifted for a change are back even if it fails.
pub fn between_holds(family: Family, change: &str, before: &[String], after: &[String]) -> String {
    format!(
        "{} || exit\n{change} && {} && exit 0\n{}\nexit 1",
        hold(family, before, false),
        hold(family, after, true),
        hold(family, before, true),
    )
}

fn quoted(words: &[String]) -> String {
    let words: Vec<_> = words.iter().map(|word| quote(word)).collect();
    words.join(" ")
}
