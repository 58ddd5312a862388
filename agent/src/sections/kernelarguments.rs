//! Variables of /etc/default/grub, and the reboot that makes them count.

use refit_crds::node::KernelArgument;
use serde_json::json;

use super::Section;
use crate::{
    change::{Action, Effect, Impact, Script},
    digest,
    problem::{Result, failed, missing},
    shell,
    survey::{Family, Survey, replace_lines},
};

const FILE: &str = "/etc/default/grub";
/// Debian reads this folder after the file, and cloud images set variables there.
const OVERRIDES: &str = "/etc/default/grub.d";
const OWN_OVERRIDE: &str = "/etc/default/grub.d/zz-refit.cfg";

pub async fn survey(survey: &mut Survey<'_>) -> Result {
    let (family, variables, journal) = (
        survey.family().await?,
        &survey.config.kernelarguments,
        survey.journal,
    );
    if !survey.exists(FILE).await? {
        return missing(format!("the host has no {FILE}"));
    }
    let arguments = kernel_arguments(variables)?;
    let lacking = |line: &str| {
        arguments
            .iter()
            .find(|argument| !words(line).contains(argument))
    };
    let not_running = lacking(&survey.text("/proc/cmdline").await?);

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
    if edit_files(survey, family, variables, &impact).await? {
        return Ok(());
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
        arguments.first()
    } else {
        entries.iter().find_map(|entry| lacking(entry))
    };
    match (not_in_entries, not_running) {
        (Some(argument), _) if !owed.is_empty() => {
            return failed(format!(
                "the regenerated boot entries lack {argument}, so a reboot would not help"
            ));
        }
        (None, Some(argument)) if rebooted.is_some() => {
            return failed(format!(
                "/proc/cmdline lacks {argument} after the reboot; the node is not rebooted again"
            ));
        }
        (Some(argument), _) | (_, Some(argument)) if owed.is_empty() => {
            survey.add(
                Action::Nothing(format!("the host does not boot with {argument} yet")),
                &impact,
            );
        }
        _ => {}
    }
    Ok(())
}

/// Without the quoting, which GRUB takes off or moves.
fn words(line: &str) -> Vec<String> {
    line.replace(['"', '\'', '\\'], "")
        .split_whitespace()
        .map(Into::into)
        .collect()
}

/// These values are pasted into grub.cfg, which is a script of its own.
fn kernel_arguments(variables: &[KernelArgument]) -> Result<Vec<String>> {
    let mut arguments = Vec::new();
    for variable in variables
        .iter()
        .filter(|variable| variable.exist && variable.param.starts_with("GRUB_CMDLINE_"))
    {
        let (mut characters, mut quote) = (variable.value.chars(), None);
        let mut is_safe = true;
        while let Some(character) = characters.next() {
            match (quote, character) {
                (None, '"' | '\'') => quote = Some(character),
                (Some(open), _) if open == character => quote = None,
                (None | Some('"'), '\\') => is_safe &= characters.next().is_some(),
                (None, ';' | '|' | '&' | '<' | '>' | '{' | '}' | '#') | (None | Some('"'), '$') => {
                    is_safe = false
                }
                _ => {}
            }
        }
        if !is_safe || quote.is_some() {
            let name = &variable.param;
            return failed(format!(
                "GRUB would read {name} as a script: close its quotes, and put \\ before ; | & < > {{ }} # $"
            ));
        }
        if ["GRUB_CMDLINE_LINUX", "GRUB_CMDLINE_LINUX_DEFAULT"].contains(&variable.param.as_str()) {
            arguments.extend(words(&variable.value));
        }
    }
    Ok(arguments)
}

fn assignment<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    line.trim()
        .trim_start_matches("export ")
        .strip_prefix(name)?
        .strip_prefix('=')
}

async fn edit_files(
    survey: &mut Survey<'_>,
    family: Family,
    variables: &[KernelArgument],
    impact: &Impact,
) -> Result<bool> {
    let mut overrides = String::new();
    for path in if family == Family::Debian {
        survey.list(OVERRIDES).await?
    } else {
        Vec::new()
    } {
        if path.ends_with(".cfg") {
            overrides += &(survey.text(&path).await? + "\n");
        }
    }
    let (mut main, mut own) = (survey.text(FILE).await?, survey.text(OWN_OVERRIDE).await?);
    for KernelArgument {
        param,
        value,
        exist,
        ..
    } in variables
    {
        let (line, unset) = (
            format!("{param}={}", shell::quote(value)),
            format!("unset {param}"),
        );
        let old: Vec<_> = main
            .lines()
            .filter_map(|line| assignment(line, param))
            .collect();
        if old.iter().any(|old| {
            old.ends_with('\\') || (old.starts_with('"') && old.matches('"').count() == 1)
        }) {
            return failed(format!(
                "{param} spans several lines of {FILE}; put it on one"
            ));
        }
        let is_plain = !value.contains(['$', '`', '"', '\\']);
        if !(*exist && is_plain && old == [format!("\"{value}\"")]) {
            main = replace_lines(
                &main,
                |line| assignment(line, param).is_some(),
                exist.then(|| line.clone()).as_slice(),
            );
        }
        let is_it = |line: &str| assignment(line, param).is_some() || line == unset;
        if overrides.lines().any(is_it) {
            own = replace_lines(&own, is_it, &[if *exist { line } else { unset.clone() }]);
        }
    }
    let changed = survey.edit(FILE, &main, impact).await?;
    Ok((!own.is_empty() && survey.edit(OWN_OVERRIDE, &own, impact).await?) || changed)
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
