//! Reboots that the operating system asks for.

use refit_crds::node::Reboot;

use crate::{
    change::{Action, Effect, Impact},
    digest,
    host::Host,
    problem::{At, Result},
    survey::Survey,
};

const FLAG: &str = "/run/reboot-required";
const FLAG_PACKAGES: &str = "/run/reboot-required.pkgs";
const MOST_NAMED: usize = 10;

/// The system's wish for a reboot.
pub struct Wish {
    /// Those that asked, as far as the system says.
    pub packages: Vec<String>,
    /// It changes when the wish is made again.
    pub mark: String,
}

impl Wish {
    pub async fn of(host: &dyn Host) -> Result<Option<Self>> {
        if has_dnf(host).await? {
            return Self::of_dnf(host).await;
        }
        if host.inspect(FLAG).await.at(FLAG)?.is_none() {
            return Ok(None);
        }
        let listed = host.read(FLAG_PACKAGES).await.at(FLAG_PACKAGES)?;
        let listed = String::from_utf8_lossy(&listed.unwrap_or_default()).into_owned();
        let modified = host.query(&["stat", "-c", "%y", FLAG]).await.at("stat")?;
        Ok(Some(Self {
            packages: listed.lines().map(Into::into).collect(),
            mark: digest(modified.stdout + &listed),
        }))
    }

    async fn of_dnf(host: &dyn Host) -> Result<Option<Self>> {
        let mut answer = host.query(&["needs-restarting", "-r"]).await.at("dnf")?;
        if answer.code == 127 {
            let plugin = ["dnf", "needs-restarting", "-r"];
            answer = host.query(&plugin).await.at("dnf")?;
        }
        // dnf ends with 1 for its own errors too.
        let is_wanted = answer.code == 1 && answer.stdout.contains("Reboot is required");
        let named = answer.stdout.lines();
        let packages: Vec<String> = named
            .filter_map(|line| Some(line.strip_prefix("  * ")?.into()))
            .collect();
        Ok(is_wanted.then(|| Self {
            mark: digest(packages.join(" ")),
            packages,
        }))
    }

    /// Whether a change to `packages` made this wish, where the one before it had the mark `before`.
    pub fn is_renewed(&self, before: &str, packages: &[String]) -> bool {
        self.mark != before || self.packages.iter().any(|name| packages.contains(name))
    }

    pub fn describe(&self) -> String {
        let named = &self.packages[..self.packages.len().min(MOST_NAMED)];
        match named {
            [] => "the operating system asks for a reboot".into(),
            _ => format!(
                "the operating system asks for a reboot, for {}",
                named.join(", ")
            ),
        }
    }
}

pub async fn has_dnf(host: &dyn Host) -> Result<bool> {
    let path = "/usr/bin/dnf";
    Ok(host.inspect(path).await.at(path)?.is_some())
}

pub async fn survey(survey: &mut Survey<'_>, wanted: &Reboot) -> Result {
    let journal = survey.journal;
    let is_owed = journal
        .owed
        .iter()
        .any(|(_, effect)| matches!(effect, Effect::Reboot(_)));
    if !wanted.when_required || is_owed {
        return Ok(());
    }
    let Some(wish) = Wish::of(survey.host).await? else {
        return Ok(());
    };
    // A boot clears Debian's flag. dnf goes by dates, and with a wrong clock would ask after every boot.
    let mut installed = None;
    if has_dnf(survey.host).await? {
        installed = Some(digest(survey.query(&["rpm", "-qa"]).await?.stdout));
        if journal.rebooted_for.as_ref().map(|(last, _)| last) == installed.as_ref() {
            survey.warn("dnf still asks for a reboot after one; check the host's clock");
            return Ok(());
        }
    }
    survey.add(
        Action::Nothing(wish.describe()),
        &Impact::of([Effect::Reboot(installed)]),
    );
    Ok(())
}
