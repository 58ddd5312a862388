//! Deleting an item reverts nothing. This keeps track of what items add, and lists what none asks for any more.
//!
//! Keys, mirrors, kernel arguments and the kubelet's settings are found on the host, where they are marked as
//! Refit's. The rest is written to the ledger before it is made.

mod claims;

use std::{collections::BTreeSet, path::Path};

use refit_crds::node::Leftover;

use crate::{
    change::{Action, Change},
    host::STATE_FOLDER,
    ledger::{Evidence, Ledger},
    problem::Result,
    sections::{Section, kernelarguments, kubelet, packages, runtimecfg, users},
    survey::Survey,
    systemd,
};
use claims::claims;

/// Keeps the node's status small.
const LIMIT: usize = 100;

/// The ledger with what `change` is about to add.
pub async fn note(look: &Survey<'_>, change: &Change) -> Result<Ledger> {
    let (mut ledger, origin) = (look.journal.ledger.clone(), &change.origin);
    for claim in claims(look.config) {
        let is_new = async || !holds(look, &claim.addition.evidence).await.unwrap_or(true);
        if claim.origin == *origin && (!claim.only_if_new || is_new().await) {
            ledger.additions.insert(claim.setting, claim.addition);
        }
    }
    match &change.action {
        Action::Folder { path, .. } => note_path(look, &mut ledger, path).await?,
        Action::Write { path, .. } if origin.section == Section::Files => {
            note_path(look, &mut ledger, path).await?;
        }
        Action::Run(_) if origin.section == Section::Users => {
            let (group, home) = users::about_to_make(look, &origin.key).await?;
            ledger.groups.extend(group);
            for folder in home.iter().flat_map(|home| Path::new(home).ancestors()) {
                note_path(look, &mut ledger, &folder.to_string_lossy()).await?;
            }
        }
        _ => {}
    }
    Ok(ledger)
}

async fn note_path(look: &Survey<'_>, ledger: &mut Ledger, path: &str) -> Result {
    if path != "/" && !path.starts_with(STATE_FOLDER) && !look.exists(path).await? {
        ledger.made.insert(path.into());
    }
    Ok(())
}

/// The ledger without what is gone, and the leftovers, with access first. What cannot be read counts as still there.
pub async fn take_stock(look: &Survey<'_>, is_applied: bool) -> (Ledger, Vec<Leftover>) {
    let old = &look.journal.ledger;
    let (mut ledger, mut claimed) = (old.clone(), BTreeSet::new());
    for claim in claims(look.config) {
        claimed.insert(claim.setting.clone());
        // The host may have had it already, so that no change was noted.
        if is_applied && !claim.only_if_new {
            ledger.additions.insert(claim.setting, claim.addition);
        }
    }
    let mut left = marked(look).await;
    for (setting, addition) in &old.additions {
        if claimed.contains(setting) {
            continue;
        }
        if holds(look, &addition.evidence).await.unwrap_or(true) {
            let (setting, access) = (setting.clone(), addition.access);
            left.push(Leftover { setting, access });
        } else {
            ledger.additions.remove(setting);
        }
    }
    for path in &old.made {
        if !look.exists(path).await.unwrap_or(true) {
            ledger.made.remove(path);
        }
    }
    for group in &old.groups {
        if !users::has_group(look, group).await.unwrap_or(true) {
            ledger.groups.remove(group);
        }
    }
    left.sort_by_key(|leftover| (!leftover.access, leftover.setting.clone()));
    left.truncate(LIMIT);
    (ledger, left)
}

/// The leftovers that the host itself shows to be Refit's.
async fn marked(look: &Survey<'_>) -> Vec<Leftover> {
    let found = [
        (users::left_behind(look).await, true),
        (runtimecfg::left_behind(look).await, false),
        (kubelet::left_behind(look).await, false),
        (kernelarguments::left_behind(look).await, false),
    ];
    let leftovers = |(settings, access): (Result<Vec<String>>, bool)| {
        let settings = settings.unwrap_or_default().into_iter();
        settings.map(move |setting| Leftover { setting, access })
    };
    found.into_iter().flat_map(leftovers).collect()
}

async fn holds(look: &Survey<'_>, evidence: &Evidence) -> Result<bool> {
    let mut found = false;
    match evidence {
        Evidence::Paths(paths) => {
            for path in paths {
                found |= look.exists(path).await?;
            }
        }
        Evidence::Text { paths, part } => {
            for path in paths {
                found |= format!("\n{}", look.text(path).await?).contains(part);
            }
        }
        Evidence::Package(name) => {
            let versions = packages::manager::installed(look, look.family().await?, name).await?;
            found = !versions.is_empty();
        }
        Evidence::EnabledUnit(name) => {
            let unit = systemd::find_by_any_name(look.host, name).await?;
            found = unit.is_some_and(|unit| unit.file_state == "enabled");
        }
    }
    Ok(found)
}
