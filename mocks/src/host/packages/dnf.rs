//! dnf and rpm. The tests of `exclude=` run the real ones instead.

use std::collections::{BTreeMap, BTreeSet};

use refit_agent::host::Output;

use super::{Package, REBOOT_FLAG, REBOOT_PACKAGES, remove, set_holds, split};
use crate::host::{Machine, fail, lines, say};

/// The base URL of each enabled repository, by its id.
fn dnf_repositories(machine: &Machine) -> BTreeMap<String, String> {
    let text = format!(
        "\n{}",
        machine.files.texts("/etc/yum.repos.d", ".repo").join("\n")
    );
    let sections = text
        .split("\n[")
        .filter(|section| !section.contains("\nenabled=0"));
    let url = |body: &str| {
        body.lines()
            .find_map(|line| Some(line.strip_prefix("baseurl=")?.to_owned()))
    };
    sections
        .filter_map(|section| {
            section
                .split_once(']')
                .and_then(|(id, body)| Some((id.into(), url(body)?)))
        })
        .collect()
}

pub fn rhel(machine: &mut Machine, program: &str, arguments: &[&str]) -> Option<Output> {
    let (options, words) = split(
        arguments,
        &[
            "-y",
            "-q",
            "-r",
            "--assumeno",
            "--setopt",
            "--repo",
            "--refresh",
            "-qa",
            "--disableexcludes",
            "--disableplugin",
        ],
    )?;
    let has = |option| options.contains(&option);
    if program == "dnf"
        && words != ["makecache"]
        && has("-y")
        && !machine.faults.package_lock.is_zero()
    {
        if has("--setopt=exit_on_lock=True") {
            return Some(fail(200, "RPMDB already locked by 812"));
        }
        machine.pass(machine.faults.package_lock);
    }
    let repositories = dnf_repositories(machine);
    let database = &mut machine.packages;
    Some(match (program, &words[..]) {
        ("needs-restarting", []) if has("-r") => match machine.files.text(REBOOT_PACKAGES) {
            Some(names) if machine.files.exists(REBOOT_FLAG) => {
                let names = lines(
                    names
                        .lines()
                        .collect::<BTreeSet<_>>()
                        .iter()
                        .map(|name| format!("  * {name}")),
                );
                Output {
                    code: 1,
                    ..say(format!(
                        "{names}\nReboot is required to fully utilize these updates.\n"
                    ))
                }
            }
            _ => say("Reboot should not be necessary.\n"),
        },
        ("rpm", []) if has("-qa") => say(lines(
            database
                .installed
                .values()
                .map(|it| format!("{}-{}", it.name, it.version)),
        )),
        ("rpm", [name]) if has("-q") => match database.installed.get(*name) {
            None => Output {
                code: 1,
                ..say(format!("package {name} is not installed\n"))
            },
            Some(package) => {
                let format = options
                    .last()?
                    .replace("%{EPOCHNUM}", "0")
                    .replace("\\n", "\n");
                say(format.replace("%{VERSION}-%{RELEASE}", &package.version))
            }
        },
        ("dnf", ["versionlock", ..])
            if !database
                .installed
                .contains_key("python3-dnf-plugin-versionlock") =>
        {
            fail(
                1,
                "No such command: versionlock. Please use /usr/bin/dnf --help",
            )
        }
        ("dnf", ["versionlock", verb @ ("add" | "delete"), names @ ..]) => {
            set_holds(database, names, *verb == "add");
            let held = database
                .held
                .iter()
                .filter_map(|name| database.installed.get(name));
            let locks =
                lines(held.map(|package| format!("{}-0:{}.*", package.name, package.version)));
            machine
                .files
                .put("/etc/dnf/plugins/versionlock.list", &locks);
            say("")
        }
        ("dnf", ["makecache"]) if !options.iter().any(|it| it.starts_with("--repo=")) => say(""),
        ("dnf", ["makecache"]) => {
            let id = options
                .iter()
                .find_map(|option| option.strip_prefix("--repo="))?;
            match repositories.get(id) {
                None => fail(1, format!("Error: Unknown repo: '{id}'")),
                Some(url)
                    if database
                        .published
                        .iter()
                        .any(|package| package.origin == *url) =>
                {
                    say("")
                }
                Some(_) => fail(
                    1,
                    format!("Error: Failed to download metadata for repo '{id}'"),
                ),
            }
        }
        ("dnf", ["remove", name]) if has("--assumeno") => {
            let table = lines(
                database
                    .removal(name)
                    .iter()
                    .map(|it| format!(" {it}  x86_64  1  @base  1 M")),
            );
            Output {
                stdout: format!("Removing:\n{table}"),
                ..fail(1, "Operation aborted.")
            }
        }
        ("dnf", ["remove", name]) if has("-y") => remove(machine, name),
        ("dnf", ["install", wanted]) => {
            if database.installed.contains_key(*wanted) {
                return Some(say("Nothing to do.\n"));
            }
            let is_it = |it: &Package| {
                format!("{}-{}-", it.name, it.version)
                    .starts_with(&format!("{}-", wanted.replace("-0:", "-")))
            };
            let is_locked =
                |name: &String| database.held.contains(name) && !has("--disableplugin=versionlock");
            let package = database.candidate(&repositories.into_values().collect(), is_it);
            let Some(package) = package.filter(|package| !is_locked(&package.name)) else {
                return Some(fail(1, format!("Error: Unable to find a match: {wanted}")));
            };
            let transaction = database.installation(package);
            if !transaction.removed.is_empty() || transaction.names().any(is_locked) {
                return Some(fail(1, "Error: \n Problem: conflicting requests"));
            }
            if has("--assumeno") {
                let rows = transaction
                    .names()
                    .map(|it| format!(" {it}  x86_64  1  base  1 M"));
                return Some(Output {
                    stdout: format!("Installing:\n{}", lines(rows)),
                    ..fail(1, "Operation aborted.")
                });
            }
            has("-y").then(|| transaction.carry_out(machine))?
        }
        _ => return None,
    })
}
