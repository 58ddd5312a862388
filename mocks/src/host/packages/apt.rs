//! apt and dpkg.

use std::collections::BTreeMap;

use refit_agent::host::Output;

use super::{Package, remove, set_holds, split};
use crate::host::{Machine, fail, lines, say};

pub fn debian(machine: &mut Machine, program: &str, arguments: &[&str]) -> Option<Output> {
    let known = [
        "-y",
        "-s",
        "-W",
        "-a",
        "--configure",
        "--force-confold",
        "--allow-downgrades",
        "--ignore-hold",
    ];
    let (options, words) = split(arguments, &known)?;
    let has = |option| options.contains(&option);
    let reads_only =
        has("-s") || program == "dpkg-query" || words == ["showhold"] || words == ["update"];
    if !reads_only && !machine.faults.package_lock.is_zero() {
        return Some(match program {
            "apt-get" => fail(
                100,
                "E: Could not get lock /var/lib/dpkg/lock-frontend. It is held by process 812",
            ),
            _ => fail(
                2,
                "dpkg: error: dpkg frontend lock was locked by another process with pid 812",
            ),
        });
    }
    let database = &mut machine.packages;
    let held = || {
        fail(
            100,
            "E: Held packages were changed and -y was used without --allow-change-held-packages.",
        )
    };
    Some(match (program, &words[..]) {
        ("dpkg", []) if has("--configure") => say(""),
        ("dpkg-query", [name]) if has("-W") => match database.installed.get(*name) {
            None => fail(1, format!("dpkg-query: no packages found matching {name}")),
            Some(package) => {
                let format = options
                    .last()?
                    .replace("${db:Status-Status}", "installed")
                    .replace("\\n", "\n");
                say(format.replace("${Version}", &package.version))
            }
        },
        ("apt-mark", ["showhold"]) => say(lines(&database.held)),
        ("apt-mark", [verb @ ("hold" | "unhold"), names @ ..]) => {
            set_holds(database, names, *verb == "hold")
        }
        ("apt-get", ["update"]) => apt_update(machine, &options),
        ("apt-get", ["remove", name]) if has("-s") => say(lines(
            database
                .removal(name)
                .iter()
                .map(|it| format!("Remv {it} [1]")),
        )),
        ("apt-get", ["remove", name]) if database.held.contains(*name) => held(),
        ("apt-get", ["remove", name]) if has("-y") => remove(machine, name),
        ("apt-get", ["install", wanted]) => {
            let is_it = |it: &Package| {
                it.name == *wanted || format!("{}={}", it.name, it.version) == *wanted
            };
            let is_listed = |it: &Package| !it.origin.is_empty() || database.refreshed.is_some();
            let Some(package) =
                database.candidate(&database.fetched, |it| is_it(it) && is_listed(it))
            else {
                return Some(fail(100, format!("E: Unable to locate package {wanted}")));
            };
            let present = database.installed.get(&package.name);
            let downgrades = present.is_some_and(|present| present.version > package.version);
            let transaction = database.installation(package.clone());
            let holds: Vec<_> = transaction
                .names()
                .filter(|name| database.held.contains(*name))
                .collect();
            match () {
                () if holds.iter().any(|name| **name != package.name) && !has("--ignore-hold") => {
                    fail(
                        100,
                        "E: Unable to correct problems, you have held broken packages.",
                    )
                }
                () if has("-s") => {
                    let removed = transaction
                        .removed
                        .iter()
                        .map(|it| format!("Remv {it} [1]"));
                    let installed = transaction
                        .installed
                        .iter()
                        .map(|it| format!("Inst {} ({})", it.name, it.version));
                    say(lines(removed.chain(installed)))
                }
                () if !holds.is_empty() => held(),
                () if downgrades && !has("--allow-downgrades") => fail(
                    100,
                    "E: Packages were downgraded and -y was used without --allow-downgrades.",
                ),
                () => has("-y").then(|| transaction.carry_out(machine))?,
            }
        }
        _ => return None,
    })
}

fn apt_update(machine: &mut Machine, options: &[&str]) -> Output {
    let lists = match options
        .iter()
        .find_map(|option| option.strip_prefix("Dir::Etc::sourcelist="))
    {
        Some(path) => Vec::from_iter(machine.files.text(path)),
        None => machine.files.texts("/etc/apt/sources.list.d", ".list"),
    };
    if !options.contains(&"APT::Get::List-Cleanup=0") {
        machine.packages.fetched.clear();
        machine.packages.refreshed = Some(machine.clock);
    }
    let mut trust = BTreeMap::new();
    for line in lists
        .join("\n")
        .lines()
        .filter_map(|line| line.split('#').next())
        .filter(|line| !line.is_empty())
    {
        let (settings, source) = line
            .split_once(']')
            .unwrap_or(("", line.trim_start_matches("deb")));
        let (url, suite) = match source.split_whitespace().collect::<Vec<_>>()[..] {
            [url, suite] if suite.ends_with('/') => (url, suite),
            [url, suite, _, ..] if !suite.ends_with('/') => (url, suite),
            _ => return fail(100, format!("E: Malformed entry in list file: {line}")),
        };
        let key = settings
            .split_whitespace()
            .find_map(|setting| setting.split_once("signed-by="));
        let release = (url.trim_end_matches('/').to_owned(), suite.to_owned());
        let signer = key.map(|(_, path)| path.to_owned());
        if *trust.entry(release).or_insert(signer.clone()) != signer {
            return fail(
                100,
                format!(
                    "E: Conflicting values set for option Signed-By regarding source {url} {suite}"
                ),
            );
        }
        if !machine
            .packages
            .published
            .iter()
            .any(|package| package.origin == url)
            || !machine.reaches(url)
        {
            if options.contains(&"APT::Update::Error-Mode=any") {
                return fail(
                    100,
                    format!("E: Failed to fetch {url}/InRelease  Could not connect"),
                );
            }
        } else if settings.contains("trusted=yes")
            || (key.is_none() && !machine.files.list("/etc/apt/trusted.gpg.d").is_empty())
            || key.is_some_and(|(_, path)| machine.files.exists(path))
        {
            machine.packages.fetched.insert(url.into());
        } else {
            return fail(
                100,
                format!("E: The repository '{url} {suite} InRelease' is not signed."),
            );
        }
    }
    say("")
}
