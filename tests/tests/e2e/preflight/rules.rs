//! The rules, held against what the real programs accept.

use std::{collections::BTreeSet, process::Command};

use anyhow::Result;
use kube::Discovery;
use refit_planner::rules::{self, Component, Release};
use refit_tests::rig::kubernetes_program;

use super::server::{Server, get};

const PROGRAMS: [Component; 2] = [Component::KubeApiserver, Component::KubeControllerManager];

/// What the program prints for these flags. `--version` ends it once they are read.
fn answer(program: Component, flags: &[String]) -> Result<String> {
    let output = Command::new(kubernetes_program(&program.to_string())?)
        .args(flags)
        .arg("--version")
        .output()?;
    Ok(String::from_utf8([output.stdout, output.stderr].concat())?)
}

fn names(
    minors: impl Fn(u64) -> bool,
    list: fn(&Release) -> &Vec<String>,
) -> BTreeSet<&'static str> {
    rules::releases()
        .iter()
        .filter(|release| minors(release.minor.minor))
        .flat_map(list)
        .map(String::as_str)
        .collect()
}

#[tokio::test]
async fn the_rules_agree_with_the_real_programs() -> Result<()> {
    let server = Server::start().await?;
    let minor = server
        .client
        .apiserver_version()
        .await?
        .minor
        .trim_end_matches('+')
        .parse()?;
    apis(&server, minor).await?;
    let gates = server.series("kubernetes_feature_enabled", "name").await?;
    drop(server);
    let known: BTreeSet<_> = gates
        .iter()
        .map(|(name, _)| name.as_str())
        .filter(|name| !["AllAlpha", "AllBeta"].contains(name))
        .collect();
    known_gates(&known, minor);
    locked_gates(&known, minor, Component::KubeControllerManager)?;
    // The API server can behave as each of the three minors before its own.
    (minor.saturating_sub(3).max(31)..=minor)
        .try_for_each(|minor| locked_gates(&known, minor, Component::KubeApiserver))?;
    flags(minor)
}

async fn apis(server: &Server, minor: u64) -> Result<()> {
    let discovery = Discovery::new(server.client.clone())
        .run_aggregated()
        .await?;
    let served: Vec<_> = discovery
        .groups()
        .flat_map(|group| {
            group
                .versions()
                .flat_map(|version| group.versioned_resources(version))
        })
        .map(|(resource, _)| resource)
        .collect();
    let is_served = |version: &str, kind| {
        served
            .iter()
            .any(|one| one.api_version == version && one.kind == kind)
    };
    for removal in rules::removals() {
        let (version, kind, is_due) = (
            &removal.api.api_version,
            removal.kind,
            removal.minor.minor <= minor,
        );
        // An alpha version may be younger than this server.
        assert!(
            is_served(version, kind) != is_due || (!is_due && version.contains("alpha")),
            "{version} {kind}"
        );
        let replacement = removal
            .replacement(refit_crds::version::Minor { major: 1, minor })
            .filter(|_| is_due);
        assert!(
            replacement.is_none_or(|version| is_served(version, kind)) || kind == "Eviction",
            "{replacement:?} {kind}"
        );
    }

    // The server states the end of each beta version that is asked for, and the rules may miss none.
    let betas: Vec<_> = served
        .iter()
        .filter(|resource| resource.version.contains("beta"))
        .collect();
    for resource in &betas {
        get(
            &server.client,
            &format!("apis/{}/{}", resource.api_version, resource.plural),
        )
        .await?;
    }
    let ends = server
        .series("apiserver_requested_deprecated_apis", "removed_release")
        .await?;
    assert!(!ends.is_empty());
    for resource in betas {
        let labels = [
            format!("resource=\"{}\"", resource.plural),
            format!("version=\"{}\"", resource.version),
        ];
        let stated = ends
            .iter()
            .find(|(_, line)| labels.iter().all(|label| line.contains(label)))
            .map(|(end, _)| end);
        let known = stated.filter(|end| {
            rules::releases()
                .iter()
                .any(|release| release.minor.to_string() == **end)
        });
        let ours = rules::removal(&resource.api_version, &resource.kind)
            .map(|removal| removal.minor.to_string());
        assert_eq!(ours.as_ref(), known, "{resource:?}");
    }
    Ok(())
}

fn known_gates(known: &BTreeSet<&str>, minor: u64) {
    let absent = &names(|at| at <= minor, |one| &one.removed_gates)
        | &names(|at| at > minor, |one| &one.new_gates);
    assert_eq!(&absent & known, BTreeSet::new());
    assert_eq!(
        &(&names(|_| true, |one| &one.new_gates) - &absent) - known,
        BTreeSet::new()
    );
}

/// Sets every gate each way. The program then names all that it refuses.
fn locked_gates(known: &BTreeSet<&str>, minor: u64, program: Component) -> Result<()> {
    let on = names(|at| at <= minor, |one| &one.gates_locked_on);
    for (value, locked) in [
        (false, on),
        (true, names(|at| at <= minor, |one| &one.gates_locked_off)),
    ] {
        let all: Vec<_> = known.iter().map(|gate| format!("{gate}={value}")).collect();
        let answer = answer(
            program,
            &[
                format!("--emulated-version=1.{minor}"),
                format!("--feature-gates={}", all.join(",")),
            ],
        )?;
        let refused = |cause: &str| -> BTreeSet<_> {
            known
                .iter()
                .copied()
                .filter(|gate| {
                    answer.contains(&format!("gate {gate} to {value}, feature is {cause}"))
                })
                .collect()
        };
        let wrong = &refused("locked") ^ &(&locked & known);
        assert_eq!(
            wrong,
            BTreeSet::new(),
            "{program} as 1.{minor}, set to {value}"
        );
        let unborn = &names(|at| at > minor, |one| &one.new_gates) & known;
        assert_eq!(
            &unborn - &refused("PreAlpha"),
            BTreeSet::new(),
            "{program} as 1.{minor}, set to {value}"
        );
    }
    Ok(())
}

fn flags(minor: u64) -> Result<()> {
    for (release, program) in rules::releases()
        .iter()
        .flat_map(|release| PROGRAMS.map(|program| (release, program)))
    {
        for flag in release.removed_flags.get(&program).into_iter().flatten() {
            let answer = answer(program, &[format!("--{flag}=1")])?;
            assert_eq!(
                answer.contains("unknown flag"),
                release.minor.minor <= minor,
                "{program} --{flag}: {answer}"
            );
        }
    }
    let help = answer(Component::KubeApiserver, &["--help".into()])?;
    assert!(help.contains("NodeRestriction"));
    for plugin in names(|at| at <= minor, |one| &one.removed_admission_plugins) {
        assert!(!help.contains(&format!(" {plugin},")), "{plugin}");
    }
    Ok(())
}
