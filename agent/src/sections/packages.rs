//! Packages, their holds, and the commands that go with a change.

mod foresight;
pub mod holds;
pub mod manager;
mod simulation;

use refit_crds::{
    node::{Package, Presence},
    source::Program,
};

use crate::{
    change::{Action, Impact, Script, Step},
    digest,
    problem::{Problem, Result, failed, missing},
    shell::command,
    survey::{Family, Survey},
};
use holds::{DNF_CONF, Holds};
use simulation::{Transaction, simulate};

pub async fn survey(survey: &mut Survey<'_>, package: &Package) -> Result {
    let (family, name) = (survey.family().await?, package.name.as_str());
    let versions = manager::installed(survey, family, name).await?;
    let is_present = package.state == Presence::Present;
    let differs = match &package.version {
        _ if !is_present => !versions.is_empty(),
        Some(wanted) => !versions
            .iter()
            .any(|version| manager::is_version(family, version, wanted)),
        None => versions.is_empty(),
    };
    if is_present && (differs || package.version.is_some()) {
        foresight::expect_in_use(survey, name).await?;
    }
    // Its hooks may be unfinished though the package itself is as wanted.
    let done = survey.journal.steps_done.get(name);
    if !differs && done.is_none_or(|done| done.is_empty()) {
        return survey_hold(survey, family, package).await;
    }

    let mut steps = Vec::new();
    let mut impact = Impact::default();
    if differs {
        let script;
        (script, impact) = plan_change(survey, family, package).await?;
        steps.extend(hooks(
            "before",
            &package.precommands,
            package.precommandsrequired,
        ));
        // With the versions in it, a package that has drifted since this step last ran is changed again.
        steps.push(Step {
            id: digest(format!("{:?} {versions:?}", package.version)),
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

async fn survey_hold(survey: &mut Survey<'_>, family: Family, package: &Package) -> Result {
    let name = &package.name;
    let Some(wanted) = package.hold.filter(|_| package.state == Presence::Present) else {
        return Ok(());
    };
    let holds = Holds::of(survey.host, family).await?;
    if !wanted && holds.excludes(name) {
        survey.warn(format!("the exclude= of {DNF_CONF} still holds it"));
    }
    let differs = if wanted {
        !holds.covers(name)
    } else {
        holds.locks(name)
    };
    if differs {
        let verb = if wanted { "forbid" } else { "allow" };
        let text = manager::hold(family, std::slice::from_ref(name), wanted);
        let script = Script::new(format!("{verb} updates of {name}"), text);
        survey.add(Action::Run(script), &Impact::default());
    }
    Ok(())
}

/// The script that installs or removes the package, and what it will do to the node.
async fn plan_change(
    survey: &Survey<'_>,
    family: Family,
    package: &Package,
) -> Result<(Script, Impact)> {
    let name = &package.name;
    let is_present = package.state == Presence::Present;
    let verb = if is_present { "install" } else { "remove" };
    let version = package.version.as_deref().filter(|_| is_present);
    let target = manager::target(family, name, version);
    let transaction = match simulate(survey, family, verb, &target).await {
        // A repository, a proxy or another package that comes first may make it possible.
        Err(Problem::Failed(cause)) if survey.plans_harmless_changes() => return missing(cause),
        outcome => outcome?,
    };
    let mut impact = foresight::impact(survey, &transaction).await?;
    let holds = Holds::of(survey.host, family).await?;
    expect_holds_to_allow(package, &transaction, &holds)?;

    let touched = transaction.touched();
    let before: Vec<String> = touched.filter(|it| holds.locks(it)).cloned().collect();
    let mut after = before.clone();
    after.retain(|other| other != name && !transaction.removed.contains(other));
    let gains_hold = |wanted: bool| wanted && (holds.locks(name) || !holds.excludes(name));
    if is_present && package.hold.map_or(holds.locks(name), gains_hold) {
        after.push(name.clone());
    }

    let lifts_excludes = transaction.overrides_holds;
    let old = vital_packages_now(survey, family, &transaction).await?;
    if !old.is_empty() {
        let back = manager::change(family, "install", &old, lifts_excludes);
        impact.undo = Some(manager::between_holds(family, &back, &after, &before));
    }
    let change = manager::change(family, verb, &[target], lifts_excludes);
    let text = manager::between_holds(family, &change, &before, &after);
    Ok((Script::new(format!("{verb} {name}"), text), impact))
}

fn expect_holds_to_allow(package: &Package, transaction: &Transaction, holds: &Holds) -> Result {
    let name = &package.name;
    let is_freed = package.unhold || package.hold == Some(false);
    if holds.covers(name) && !is_freed {
        return failed(format!("{name} is held; set unhold to change it"));
    }
    let others = transaction.touched().filter(|other| *other != name);
    let held: Vec<_> = others.filter(|other| holds.covers(other)).collect();
    // The newest version that a repository has may be one that the cluster cannot take.
    let is_kubernetes = |name: &str| Program::ALL.iter().any(|it| it.name() == name);
    if let Some(program) = held.iter().find(|other| is_kubernetes(other)) {
        return failed(format!(
            "{name} would change {program}, which is held; only an entry of its own lifts that hold"
        ));
    }
    match held.first() {
        _ if package.unhold => Ok(()),
        Some(other) => failed(format!(
            "{name} would change {other}, which is held; set unhold to allow that"
        )),
        None if transaction.overrides_holds && !is_freed => failed(format!(
            "a hold or an exclude= stands in the way of {name}; set unhold to lift it for this change"
        )),
        None => Ok(()),
    }
}

/// The versions to go back to, if the transaction breaks the kubelet or containerd.
async fn vital_packages_now(
    survey: &Survey<'_>,
    family: Family,
    transaction: &Transaction,
) -> Result<Vec<String>> {
    let mut targets = Vec::new();
    for name in transaction.touched() {
        if foresight::service_of(name).is_some()
            && let Some(version) = manager::installed(survey, family, name).await?.last()
        {
            targets.push(manager::target(family, name, Some(version)));
        }
    }
    Ok(targets)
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
