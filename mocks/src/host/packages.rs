//! The packages that a host has and can get, whichever tool manages them.

mod apt;
mod dnf;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use refit_agent::host::Output;

use super::{Family, Machine, fail, lines, say, systemd};
pub use apt::debian;
pub use dnf::rhel;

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
