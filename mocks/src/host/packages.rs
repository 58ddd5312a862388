//! apt and dpkg; dnf and rpm.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use refit_agent::host::Output;

use super::{Family, Machine, fail, lines, say, systemd};

const REBOOT_FLAG: &str = "/run/reboot-required";
const REBOOT_PACKAGES: &str = "/run/reboot-required.pkgs";

#[derive(Clone, Debug, Default)]
pub struct Package {
    pub name: String,
    /// With its release, as in `1.7-1`. The one published last is the newest.
    pub version: String,
    /// The URL of its repository; empty for the distribution's own.
    pub origin: String,
    pub depends: Vec<String>,
    /// Names and versions that are installed along with it.
    pub needs: Vec<(String, String)>,
    /// apt removes these to make way, and dnf refuses.
    pub conflicts: Vec<String>,
    pub files: Vec<(String, String)>,
    pub wants_reboot: bool,
}

impl Package {
    pub fn new(name: &str, version: &str) -> Self {
        Self {
            name: name.into(),
            version: version.into(),
            ..Self::default()
        }
    }
}

#[derive(Clone, Default)]
pub struct Database {
    pub published: Vec<Package>,
    installed: BTreeMap<String, Package>,
    held: BTreeSet<String>,
    /// The repositories whose lists apt has fetched.
    fetched: BTreeSet<String>,
    /// When apt last fetched lists. Until it has, it knows none of the distribution's packages.
    refreshed: Option<Timestamp>,
    /// How often a package has asked for a reboot, which stands for the time of the flag's last change.
    wishes: usize,
}

/// What installing or removing one package takes.
struct Transaction {
    installed: Vec<Package>,
    removed: Vec<String>,
}

impl Transaction {
    fn names(&self) -> impl Iterator<Item = &String> {
        self.installed
            .iter()
            .map(|it| &it.name)
            .chain(&self.removed)
    }

    fn carry_out(self, machine: &mut Machine) -> Output {
        for name in &self.removed {
            remove(machine, name);
        }
        for package in self.installed {
            install(machine, package);
        }
        say("")
    }
}

impl Database {
    fn candidate(
        &self,
        origins: &BTreeSet<String>,
        is_it: impl Fn(&Package) -> bool,
    ) -> Option<Package> {
        let offered =
            |package: &&Package| package.origin.is_empty() || origins.contains(&package.origin);
        self.published
            .iter()
            .filter(offered)
            .rfind(|package| is_it(package))
            .cloned()
    }

    fn installation(&self, package: Package) -> Transaction {
        let needed = package.needs.iter().filter_map(|(name, version)| {
            self.published
                .iter()
                .find(|it| (&it.name, &it.version) == (name, version))
        });
        let mut installed: Vec<_> = needed.chain([&package]).cloned().collect();
        installed.retain(|new| {
            self.installed
                .get(&new.name)
                .is_none_or(|old| old.version != new.version)
        });
        let removed = package
            .conflicts
            .iter()
            .flat_map(|name| self.removal(name))
            .collect();
        Transaction { installed, removed }
    }

    /// The package, and all that cannot stay without it.
    fn removal(&self, name: &str) -> Vec<String> {
        let dependents = self
            .installed
            .values()
            .filter(|package| package.depends.iter().any(|it| it == name));
        let own = self.installed.get(name).map(|package| package.name.clone());
        dependents
            .flat_map(|package| self.removal(&package.name))
            .chain(own)
            .collect()
    }
}

pub fn install(machine: &mut Machine, package: Package) -> Output {
    if machine
        .packages
        .installed
        .get(&package.name)
        .is_some_and(|present| present.version == package.version)
    {
        return say("");
    }
    for (path, content) in &package.files {
        if !(path.starts_with("/etc/") && machine.files.exists(path)) {
            machine.files.put(path, content);
        }
    }
    if package.wants_reboot {
        machine
            .files
            .put(REBOOT_FLAG, "*** System restart required ***\n");
        machine
            .files
            .append(REBOOT_PACKAGES, &lines([&package.name]));
        machine.packages.wishes += 1;
    }
    let units = package
        .files
        .iter()
        .filter_map(|(path, _)| path.strip_prefix("/usr/lib/systemd/system/"));
    let units: Vec<String> = units
        .filter(|name| !name.contains('/'))
        .map(Into::into)
        .collect();
    machine
        .packages
        .installed
        .insert(package.name.clone(), package);
    systemd::reload(machine);
    for id in units {
        // Debian starts what it installs. Both families restart what they upgrade.
        let Some(unit) = machine.units.get_mut(&id) else {
            continue;
        };
        unit.enabled |= machine.family == Family::Debian;
        if machine.family == Family::Debian || unit.state != systemd::State::Stopped {
            systemd::start(machine, &id);
        }
    }
    say("")
}

fn remove(machine: &mut Machine, name: &str) -> Output {
    for name in machine.packages.removal(name) {
        for (path, _) in machine
            .packages
            .installed
            .remove(&name)
            .into_iter()
            .flat_map(|package| package.files)
        {
            machine.files.remove_tree(&path);
        }
    }
    systemd::reload(machine);
    say("")
}

/// Splits off the options, unless one of them is not among `known`.
fn split<'a>(arguments: &[&'a str], known: &[&str]) -> Option<(Vec<&'a str>, Vec<&'a str>)> {
    let (mut options, mut words, mut rest) = (Vec::new(), Vec::new(), arguments.iter().copied());
    while let Some(word) = rest.next() {
        match word {
            "-o" | "--queryformat" | "--showformat" => options.push(rest.next()?),
            _ if !word.starts_with('-') => words.push(word),
            _ if known.contains(&word.split('=').next()?) => options.push(word),
            _ => return None,
        }
    }
    Some((options, words))
}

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

/// The two times that the agent asks of files.
pub fn stat(machine: &Machine, arguments: &[&str]) -> Option<Output> {
    let database = &machine.packages;
    Some(match arguments {
        ["-c", "%y", REBOOT_FLAG] => say(lines([database.wishes])),
        ["-c", "%Y", "/var/lib/apt/lists/partial"] => match database.refreshed {
            Some(then) => say(lines([then.as_second()])),
            None => fail(1, "stat: cannot statx: No such file or directory"),
        },
        _ => return None,
    })
}

fn set_holds(database: &mut Database, names: &[&str], held: bool) -> Output {
    database
        .held
        .retain(|other| !names.contains(&other.as_str()));
    database
        .held
        .extend(names.iter().filter(|_| held).map(|name| name.to_string()));
    say("")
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
