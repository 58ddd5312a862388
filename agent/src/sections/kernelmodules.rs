//! Kernel modules: loading at boot, blacklisting and options.

use refit_crds::node::KernelModule;

use crate::{
    change::{Effect, Impact, Script},
    problem::{Result, missing},
    survey::{Family, Survey, replace_lines},
};

pub async fn survey(survey: &mut Survey<'_>, module: &KernelModule) -> Result {
    let name = module.name.replace('-', "_");
    let is_loaded = survey
        .text("/proc/modules")
        .await?
        .lines()
        .any(|line| line.split(' ').next() == Some(&name));
    let mut must_load = module.autoload == Some(true) && !is_loaded;
    if must_load {
        let found = survey.query(&["modprobe", "--show-depends", &name]).await?;
        if !found.succeeded() {
            return missing(found.stderr.trim());
        }
        must_load = !found
            .stdout
            .lines()
            .last()
            .is_some_and(|line| line.starts_with("builtin "));
    }

    let own_file = format!("/etc/modprobe.d/refit-{name}.conf");
    if let Some(blacklisted) = module
        .blacklist
        .or(module.autoload.filter(|wanted| *wanted).map(|_| false))
    {
        let line = blacklisted.then(|| format!("blacklist {name}"));
        set_directive(
            survey,
            &own_file,
            ["blacklist", &name],
            line,
            blacklisted && is_loaded,
        )
        .await?;
    }
    if !module.options.is_empty() {
        let named = module
            .optionsfile
            .as_ref()
            .map(|file| format!("/etc/modprobe.d/{}.conf", file.trim_end_matches(".conf")));
        let line = format!("options {name} {}", module.options.join(" "));
        set_directive(
            survey,
            &named.unwrap_or(own_file),
            ["options", &name],
            Some(line),
            is_loaded,
        )
        .await?;
    }
    let at_boot = format!("/etc/modules-load.d/refit-{name}.conf");
    if module.autoload == Some(true) {
        survey
            .edit(&at_boot, &format!("{name}\n"), &Impact::default())
            .await?;
    } else if module.autoload == Some(false) || module.blacklist == Some(true) {
        survey.remove(&at_boot, &Impact::default()).await?;
    }
    if must_load {
        survey.run(format!("load the module {name}"), &["modprobe", &name]);
    }
    Ok(())
}

/// Sets or removes a line of modprobe.d. A module that is loaded takes notice only at the next boot.
async fn set_directive(
    survey: &mut Survey<'_>,
    path: &str,
    start: [&str; 2],
    line: Option<String>,
    reboots: bool,
) -> Result {
    let old = survey.text(path).await?;
    let text = replace_lines(
        &old,
        |line| line.replace('-', "_").split_whitespace().take(2).eq(start),
        line.as_slice(),
    );
    if text == old {
        return Ok(());
    }
    // The initramfs has its own copy of modprobe.d.
    let rebuild = if survey.family().await? == Family::Debian {
        "update-initramfs -u"
    } else {
        "dracut -f"
    };
    let effects = [Effect::Run(Script::new("rebuild the initramfs", rebuild))];
    survey
        .edit(
            path,
            &text,
            &Impact::of(
                effects
                    .into_iter()
                    .chain(reboots.then_some(Effect::Reboot(None))),
            ),
        )
        .await
        .map(drop)
}
