//! Packages, their holds, and the commands that go with a change.

use refit_crds::node::{Disruption, Package, Presence};

use crate::{
    change::{Action, Effect, Impact, Script, Step},
    digest,
    guard::Service,
    host::Host,
    problem::{At, Result, check, failed},
    shell::{command, quote},
    survey::{Family, Survey},
    systemd,
};

/// No questions, no change to edited configuration files, and no restarts by needrestart.
const APT: &str = "env DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=l apt-get -y -o Dpkg::Options::=--force-confold";
const FINISH_DPKG: &str = "env DEBIAN_FRONTEND=noninteractive dpkg --force-confold --configure -a";
/// It fails at once, as apt-get does, rather than wait for the lock unseen.
const DNF: &str = "dnf -y --setopt=exit_on_lock=True";

/// The service that stands or falls with a package.
fn service_of(package: &str) -> Option<Service> {
    match package {
        "kubelet" => Some(Service::Kubelet),
        "containerd" | "containerd.io" | "runc" => Some(Service::Containerd),
        _ => None,
    }
}

fn is_kernel(package: &str) -> bool {
    package.starts_with("linux-image-")
        || ["kernel", "kernel-core", "kernel-lt", "kernel-ml"].contains(&package)
}

pub async fn reboot_wanted(host: &dyn Host) -> Result<bool> {
    let flag = "/run/reboot-required";
    if host
        .inspect("/usr/bin/dnf")
        .await
        .at("/usr/bin/dnf")?
        .is_none()
    {
        return Ok(host.inspect(flag).await.at(flag)?.is_some());
    }
    Ok(host
        .query(&["needs-restarting", "-r"])
        .await
        .at("needs-restarting")?
        .code
        == 1)
}

pub async fn survey(survey: &mut Survey<'_>, package: &Package) -> Result {
    let (family, name) = (survey.family().await?, package.name.as_str());
    let versions = installed(survey, family, name).await?;
    let is_present = package.state == Presence::Present;
    let differs = match &package.version {
        _ if !is_present => !versions.is_empty(),
        Some(wanted) => !versions
            .iter()
            .any(|version| is_version(family, version, wanted)),
        None => versions.is_empty(),
    };
    // Its hooks may be unfinished though the package itself is as wanted.
    let done = survey.journal.steps_done.get(name);
    if !differs && done.is_none_or(|done| done.is_empty()) {
        if let Some(wanted) = package.hold.filter(|_| is_present)
            && wanted != is_held(survey, family, name).await?
        {
            let purpose = format!(
                "{} updates of {name}",
                if wanted { "forbid" } else { "allow" }
            );
            survey.add(
                Action::Run(Script::new(purpose, hold(family, name, wanted))),
                &Impact::default(),
            );
        }
        return Ok(());
    }

    let held = is_held(survey, family, name).await?;
    let mut steps = Vec::new();
    let mut impact = Impact::default();
    if differs {
        if held && !package.unhold && package.hold != Some(false) {
            return failed(format!("{name} is held; set unhold to change it"));
        }
        let version = package.version.as_deref();
        impact = foresee(survey, family, package).await?;
        let stays_held = is_present && package.hold.unwrap_or(held);
        let (verb, text) = if is_present {
            ("install", install(family, name, version))
        } else {
            ("remove", remove(family, name))
        };
        if let Some(old) = versions.last().filter(|_| impact.risks.is_some()) {
            impact.undo = Some(around_hold(
                family,
                name,
                &install(family, name, Some(old)),
                stays_held,
                held,
            ));
        }
        steps.extend(hooks(
            "before",
            &package.precommands,
            package.precommandsrequired,
        ));
        let script = Script::new(
            format!("{verb} {name}"),
            around_hold(family, name, &text, held, stays_held),
        );
        // With the versions in it, a package that has drifted since this step last ran is changed again.
        steps.push(Step {
            id: digest(format!("{text} {versions:?}")),
            script,
            is_hook: false,
        });
    }
    steps.extend(hooks(
        "after",
        &package.postcommands,
        package.postcommandsrequired,
    ));
    survey.add(Action::Steps(steps), &impact);
    Ok(())
}

fn hooks<'a>(
    when: &'a str,
    commands: &'a [String],
    required: bool,
) -> impl Iterator<Item = Step> + 'a {
    commands
        .iter()
        .zip(1..)
        .map(move |(text, number): (_, u32)| {
            let run = command(&["sh", "-c", text]);
            let script = Script::new(
                format!("run {when}-command {number}"),
                if required { run } else { run + " || true" },
            );
            Step {
                id: format!("{when} {number} {}", digest(text)),
                script,
                is_hook: true,
            }
        })
}

/// What the change will do to the node. It is refused if it would take the kubelet or containerd away.
async fn foresee(survey: &Survey<'_>, family: Family, package: &Package) -> Result<Impact> {
    let name = package.name.as_str();
    let simulation = match (family, package.state) {
        (Family::Debian, Presence::Present) => {
            survey
                .query(&[
                    "apt-get",
                    "-s",
                    "install",
                    &target(family, name, package.version.as_deref()),
                ])
                .await?
                .stdout
        }
        (Family::Debian, Presence::Absent) => {
            survey
                .query(&["apt-get", "-s", "remove", name])
                .await?
                .stdout
        }
        (Family::Rhel, Presence::Absent) => {
            let table = survey
                .query(&[
                    "dnf",
                    "--assumeno",
                    "--setopt=exit_on_lock=True",
                    "remove",
                    name,
                ])
                .await?
                .stdout;
            table.replace("\n ", "\nRemv ")
        }
        (Family::Rhel, Presence::Present) => String::new(),
    };
    let listed = |verb| {
        simulation
            .lines()
            .filter_map(move |line| line.strip_prefix(verb)?.split_whitespace().next())
    };
    let touched: Vec<_> = listed("Inst ")
        .chain((package.state == Presence::Present).then_some(name))
        .collect();
    let is_replaced = |service| {
        touched
            .iter()
            .any(|other| service_of(other) == Some(service))
    };
    if let Some(lost) =
        listed("Remv ").find(|lost| service_of(lost).is_some_and(|service| !is_replaced(service)))
    {
        return failed(format!("that would remove {lost}, which the node needs"));
    }
    let mut impact = Impact {
        risks: touched.iter().find_map(|other| service_of(other)),
        ..Impact::default()
    };
    if let Some(service) = impact.risks
        && systemd::find(survey.host, service.name())
            .await?
            .is_some_and(|unit| unit.active_state == "active")
    {
        impact.disruption = Some(Disruption::Drain);
    }
    if touched.iter().any(|other| is_kernel(other)) {
        impact.effects.push(Effect::Reboot(None));
    } else if !reboot_wanted(survey.host).await? {
        // A wish for a reboot that was there before is not this package's.
        impact.effects.push(Effect::RebootIfWanted);
    }
    Ok(impact)
}

async fn installed(survey: &Survey<'_>, family: Family, name: &str) -> Result<Vec<String>> {
    let output = match family {
        Family::Debian => {
            survey
                .query(&[
                    "dpkg-query",
                    "-W",
                    "--showformat",
                    r"${db:Status-Status} ${Version}\n",
                    name,
                ])
                .await?
        }
        Family::Rhel => {
            survey
                .query(&[
                    "rpm",
                    "-q",
                    "--queryformat",
                    r"installed %{EPOCHNUM}:%{VERSION}-%{RELEASE}\n",
                    name,
                ])
                .await?
        }
    };
    let listed = if output.code == 1 {
        String::new()
    } else {
        check(output, &format!("look up {name}"))?
    };
    Ok(listed
        .lines()
        .filter_map(|line| Some(line.strip_prefix("installed ")?.into()))
        .collect())
}

/// apt wants the whole version. dnf also takes it without its epoch or its release.
fn is_version(family: Family, installed: &str, wanted: &str) -> bool {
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

async fn is_held(survey: &Survey<'_>, family: Family, name: &str) -> Result<bool> {
    if family == Family::Debian {
        return Ok(
            check(survey.query(&["apt-mark", "showhold"]).await?, "list holds")?
                .lines()
                .any(|held| held == name),
        );
    }
    // Asking dnf would fetch every repository's metadata. A line is NAME-EPOCH:VERSION-RELEASE.*
    let locks = survey.text("/etc/dnf/plugins/versionlock.list").await?;
    Ok(locks
        .lines()
        .any(|lock| lock.rsplitn(3, '-').nth(2) == Some(name)))
}

fn target(family: Family, name: &str, version: Option<&str>) -> String {
    let separator = if family == Family::Debian { '=' } else { '-' };
    version.map_or(name.into(), |version| format!("{name}{separator}{version}"))
}

fn install(family: Family, name: &str, version: Option<&str>) -> String {
    let target = quote(&target(family, name, version));
    match family {
        // An update that fails for another repository is no reason to stop.
        Family::Debian => format!(
            "{FINISH_DPKG} || exit\napt-get update\n{APT} --allow-downgrades install {target}"
        ),
        Family::Rhel => format!("{DNF} install {target}"),
    }
}

fn remove(family: Family, name: &str) -> String {
    match family {
        Family::Debian => format!("{FINISH_DPKG} && {APT} remove {}", quote(name)),
        Family::Rhel => format!("{DNF} remove {}", quote(name)),
    }
}

fn hold(family: Family, name: &str, held: bool) -> String {
    match family {
        Family::Debian => command(&["apt-mark", if held { "hold" } else { "unhold" }, name]),
        Family::Rhel => format!(
            "{DNF} versionlock {} {}",
            if held { "add" } else { "delete" },
            quote(name)
        ),
    }
}

/// One script, so that a hold that was lifted for the change is back even if the change fails.
fn around_hold(
    family: Family,
    name: &str,
    change: &str,
    was_held: bool,
    stays_held: bool,
) -> String {
    let set = |held, is_needed| {
        if is_needed {
            hold(family, name, held)
        } else {
            "true".into()
        }
    };
    let (lift, keep, restore) = (
        set(false, was_held),
        set(true, stays_held),
        set(true, was_held),
    );
    format!(
        "{lift} || exit\n{} && {keep} && exit 0\n{restore}\nexit 1",
        command(&["sh", "-c", change])
    )
}
