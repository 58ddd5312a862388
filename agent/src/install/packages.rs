//! Packages from the repository of one minor, held at their version.

use refit_crds::{
    node::{Config, Package, Presence, Repository},
    source::{Packages, Program},
    version::Version,
};

use super::run;
use crate::{
    change::{Action, Effect, Script},
    host::Host,
    journal::State,
    problem::{At, Problem, Result, check, failed},
    sections::{Section, packages::holds::Holds},
    survey::{Family, Plan, family, survey},
    systemd,
};

/// Adds the repository, and finds each program's package in it.
async fn fetch(
    host: &dyn Host,
    from: &Packages,
    version: &Version,
    programs: &[Program],
) -> Result<Vec<Package>> {
    let family = family(host).await?;
    let (kind, key) = if family == Family::Debian {
        ("deb", "Release.key")
    } else {
        ("rpm", "repodata/repomd.xml.key")
    };
    let address = format!("{}/{kind}/", from.folder(version));
    let repository = Repository {
        name: "kubernetes".into(),
        state: Presence::Present,
        gpgkey: from.key.clone(),
        gpgkeyurl: from.key.is_none().then(|| format!("{address}{key}")),
        address: address.clone(),
        gpgcheck: true,
        sslverify: true,
        description: Some(format!("Kubernetes {}", version.minor())),
        // An image's own kubernetes.list may name a server that this node cannot reach.
        file: (family == Family::Debian)
            .then(|| "/etc/apt/sources.list.d/refit-kubernetes.list".into()),
    };
    carry_out(
        host,
        &Config {
            repositories: vec![repository],
            ..Config::default()
        },
        Section::Repositories,
    )
    .await?;

    let mut packages = Vec::new();
    // Where dnf.conf excludes the programs, as on image-builder's images, they are held without the plugin.
    let holds = Holds::of(host, family).await?;
    let are_held = programs.iter().all(|program| holds.covers(program.name()));
    if family == Family::Rhel && !are_held {
        packages.push(Package {
            name: "python3-dnf-plugin-versionlock".into(),
            unhold: true,
            ..Package::default()
        });
    }
    for program in programs {
        let mut found = offered(host, family, *program, version).await?;
        // The lists may be older than this patch release.
        if found.is_none() {
            let refresh: &[&str] = if family == Family::Debian {
                &["apt-get", "update"]
            } else {
                &["dnf", "-y", "makecache", "--refresh", "--repo=kubernetes"]
            };
            // It also fails for another repository that is out of reach.
            if let Err(Problem::Busy) = run(host, "refresh the package lists", &[refresh]).await {
                return Err(Problem::Busy);
            }
            found = offered(host, family, *program, version).await?;
        }
        if found.is_none() {
            return failed(format!("{address} has no {program} {version}"));
        }
        let name = program.name().into();
        packages.push(Package {
            name,
            version: found,
            hold: Some(true),
            unhold: true,
            ..Package::default()
        });
    }
    Ok(packages)
}

/// The package's whole version, which adds a release to Kubernetes' own.
async fn offered(
    host: &dyn Host,
    family: Family,
    program: Program,
    version: &Version,
) -> Result<Option<String>> {
    let command: &[&str] = match family {
        Family::Debian => &["apt-cache", "madison", program.name()],
        Family::Rhel => &[
            "dnf",
            "--quiet",
            "repoquery",
            "--disableplugin=versionlock",
            "--disableexcludes=all",
            "--repo=kubernetes",
            r"--queryformat=%{name} | %{version}-%{release} |\n",
            program.name(),
        ],
    };
    let listed = check(
        host.query(command).await.at(command[0])?,
        &format!("list the versions of {program}"),
    )?;
    let text = version.to_string();
    let start = text[1..]
        .split('+')
        .next()
        .unwrap_or_default()
        .replacen('-', "~", 1)
        + "-";
    let versions = listed
        .lines()
        .filter_map(|line| Some(line.split('|').nth(1)?.trim()));
    Ok(versions
        .filter(|found| found.starts_with(&start))
        .max()
        .map(Into::into))
}

pub async fn rehearse(
    host: &dyn Host,
    from: &Packages,
    version: &Version,
    programs: &[Program],
) -> Result {
    let config = Config {
        packages: fetch(host, from, version, programs).await?,
        ..Config::default()
    };
    sound_plan(host, &config, Section::Packages).await.map(drop)
}

pub async fn install(
    host: &dyn Host,
    from: &Packages,
    version: &Version,
    programs: &[Program],
) -> Result {
    let packages = fetch(host, from, version, programs).await?;
    carry_out(
        host,
        &Config {
            packages,
            ..Config::default()
        },
        Section::Packages,
    )
    .await?;
    if programs.contains(&Program::Kubelet)
        && systemd::find(host, "kubelet")
            .await?
            .is_some_and(|unit| unit.file_state == "disabled")
    {
        run(
            host,
            "enable the kubelet",
            &[&["systemctl", "enable", "kubelet.service"]],
        )
        .await?;
    }
    Ok(())
}

async fn sound_plan(host: &dyn Host, config: &Config, section: Section) -> Result<Plan> {
    let plan = survey(
        host,
        config,
        &State::default(),
        &Default::default(),
        &[section],
    )
    .await;
    if plan.is_busy {
        return Err(Problem::Busy);
    }
    if let Some((_, cause)) = plan.errors.iter().chain(&plan.deferred).next() {
        return failed(cause);
    }
    Ok(plan)
}

/// Does what a section of an item would, with no journal and no permit: the caller has both.
pub async fn carry_out(host: &dyn Host, config: &Config, section: Section) -> Result {
    let plan = sound_plan(host, config, section).await?;
    let mut scripts: Vec<Script> = Vec::new();
    for change in plan.changes {
        match change.action {
            Action::Write {
                path,
                content,
                attributes,
                ..
            } => host.write(&path, &content, attributes).await.at(&path)?,
            Action::Folder { path, attributes } => {
                host.make_folder(&path, attributes).await.at(&path)?
            }
            Action::Remove { path } => host.remove(&path).await.at(&path)?,
            Action::Run(script) => scripts.push(script),
            Action::Steps(steps) => scripts.extend(steps.into_iter().map(|step| step.script)),
            Action::RemoveFolder { .. } | Action::KernelValue { .. } | Action::Nothing(_) => {}
        }
        for effect in change.impact.effects {
            match effect {
                Effect::Run(script) if !scripts.contains(&script) => scripts.push(script),
                _ => {}
            }
        }
    }
    for Script { purpose, text } in scripts {
        check(host.execute(&text).await.at(&purpose)?, &purpose)?;
    }
    Ok(())
}
