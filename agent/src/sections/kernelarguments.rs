//! Kernel arguments and the other variables of /etc/default/grub, and the reboot that makes them count.

mod defaults;
mod line;

use std::collections::BTreeSet;

use refit_crds::node::argument_setting;
use serde_json::json;

use super::Section;
use crate::{
    change::{Action, Effect, Impact, Script},
    digest,
    problem::{Result, failed, missing},
    shell,
    survey::{Family, Survey},
};
use defaults::Defaults;
pub use defaults::FILE;
use line::{Mismatch, Wanted, finds_root, words};

pub async fn survey(survey: &mut Survey<'_>) -> Result {
    let (family, variables, journal) = (
        survey.family().await?,
        &survey.config.kernelarguments,
        survey.journal,
    );
    if !survey.exists(FILE).await? {
        return missing(format!("the host has no {FILE}"));
    }
    let wanted = Wanted::of(variables)?;
    let running = survey.text("/proc/cmdline").await?;
    let not_running = wanted.mismatch(&running);

    let settings = digest(json!(variables).to_string());
    let rebooted = journal
        .rebooted_for
        .as_ref()
        .filter(|(digest, _)| *digest == settings);
    // Once more only if a later boot came up from files that had drifted.
    let reboots =
        rebooted.is_none_or(|(_, boot_id)| *boot_id != journal.boot_id && not_running.is_some());
    let (generated, regenerate) = generator(survey, family).await?;
    let effects = [Effect::Run(regenerate)]
        .into_iter()
        .chain(reboots.then_some(Effect::Reboot(Some(settings))));
    let impact = Impact::of(effects);

    let old = Defaults::read(survey).await?;
    let mut new = old.clone();
    new.set_variables(variables)?;
    new.set_arguments(&wanted);
    let keeps_root = || check_root(&running, family, &old.arguments(), &new.arguments());
    if let Some(word) = wanted.first_lost(&new.arguments()) {
        return failed(format!(
            "a later line or GRUB_CMDLINE_LINUX_DEFAULT would undo {word}; state the other value absent"
        ));
    }
    if new.save(survey, &old, &impact).await? {
        return keeps_root();
    }

    let owed = journal.owed_where(|origin, _| origin.section == Section::KernelArguments);
    if owed
        .iter()
        .any(|(_, effect)| matches!(effect, Effect::Run(_)))
    {
        return Ok(());
    }
    let entries = boot_entries(survey, &generated).await?;
    let not_in_entries = if entries.is_empty() {
        wanted.mismatch("")
    } else {
        entries.iter().find_map(|entry| wanted.mismatch(entry))
    };
    match (not_in_entries, not_running) {
        (Some(Mismatch { verb, word }), _) if !owed.is_empty() => {
            return failed(format!(
                "the regenerated boot entries {verb} {word}, so a reboot would not help"
            ));
        }
        (None, Some(Mismatch { verb, word })) if rebooted.is_some() => {
            return failed(format!(
                "/proc/cmdline {verb}s {word} after the reboot; the node is not rebooted again"
            ));
        }
        (Some(Mismatch { verb, word }), _) | (_, Some(Mismatch { verb, word }))
            if owed.is_empty() =>
        {
            keeps_root()?;
            let reason = format!("the host's command line still {verb}s {word}");
            survey.add(Action::Nothing(reason), &impact);
        }
        _ => {}
    }
    Ok(())
}

/// Refuses to lose an argument by which this boot found its root file system. No rollback reaches a host that hangs.
fn check_root(running: &str, family: Family, before: &[String], after: &[String]) -> Result {
    // grubby can give BLS entries arguments that the files lack, and regenerating drops them. GRUB adds root= itself.
    let is_at_stake = |word: &String| {
        before.contains(word) || (family == Family::Rhel && !word.starts_with("root"))
    };
    let mut needed = words(running).into_iter().filter(|word| finds_root(word));
    match needed.find(|word| is_at_stake(word) && !after.contains(word)) {
        Some(word) => failed(format!(
            "the host would lose {word}, and might not find its root file system; \
             keep that in GRUB_CMDLINE_LINUX, and give single arguments under arguments"
        )),
        None => Ok(()),
    }
}

/// The single arguments that an item once added and none names now.
pub async fn left_behind(survey: &Survey<'_>) -> Result<Vec<String>> {
    let stated = Wanted::of(&survey.config.kernelarguments)?.added();
    let added = Defaults::read(survey).await?.added();
    let mut names = BTreeSet::from_iter(added.iter().map(|word| argument_setting(word)));
    names.retain(|name| stated.iter().all(|word| argument_setting(word) != *name));
    let setting = |name| format!("kernelarguments[GRUB_CMDLINE_LINUX].arguments[{name}]");
    Ok(names.into_iter().map(setting).collect())
}

/// The generated file, and how to make it.
async fn generator(survey: &Survey<'_>, family: Family) -> Result<(String, Script)> {
    let script = |command: &[&str]| {
        Script::new(
            "regenerate the boot loader's configuration",
            shell::command(command),
        )
    };
    if family == Family::Debian {
        return Ok(("/boot/grub/grub.cfg".into(), script(&["update-grub"])));
    }
    // Before RHEL 9 the real file of a UEFI host is on the EFI partition. Since then a stub is, which must stay.
    let efi = "/etc/grub2-efi.cfg";
    let is_on_efi =
        survey.exists("/sys/firmware/efi").await? && survey.text(efi).await?.contains("### BEGIN");
    let path = if is_on_efi {
        efi
    } else {
        "/boot/grub2/grub.cfg"
    };
    // Where this option exists, BLS entries keep their old arguments without it.
    let option = "--update-bls-cmdline";
    let has_option = survey
        .query(&["grub2-mkconfig", "--help"])
        .await?
        .stdout
        .contains(option);
    Ok((
        path.into(),
        script(
            &[
                &["grub2-mkconfig", "-o", path],
                has_option.then_some(option).as_slice(),
            ]
            .concat(),
        ),
    ))
}

/// The kernel arguments of each BLS entry, or of the first entry of the menu.
async fn boot_entries(survey: &Survey<'_>, generated: &str) -> Result<Vec<String>> {
    let menu = survey.text(generated).await?;
    if !menu.lines().any(|line| line.trim() == "blscfg") {
        let is_kernel = |line: &&str| {
            matches!(
                line.split_whitespace().next(),
                Some("linux" | "linux16" | "linuxefi")
            )
        };
        return Ok(menu
            .lines()
            .find(is_kernel)
            .map(Into::into)
            .into_iter()
            .collect());
    }
    let environment = survey.text("/boot/grub2/grubenv").await?;
    let shared = environment
        .lines()
        .find_map(|line| line.strip_prefix("kernelopts="))
        .unwrap_or_default();
    let mut entries = Vec::new();
    for path in survey.list("/boot/loader/entries").await? {
        if path.ends_with(".conf") && !path.contains("rescue") {
            let entry = survey.text(&path).await?;
            entries.extend(entry.lines().filter_map(|line| {
                Some(
                    line.strip_prefix("options ")?
                        .replace("$kernelopts", shared),
                )
            }));
        }
    }
    Ok(entries)
}
