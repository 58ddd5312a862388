//! What a transaction means for the node: whom it disrupts, and whether it may happen at all.

use refit_crds::node::Disruption;

use super::simulation::Transaction;
use crate::{
    change::{Effect, Impact},
    guard::Service,
    host::SEARCH_PATH,
    launch::Launch,
    problem::{Result, failed},
    sections::reboot::Wish,
    survey::Survey,
    systemd,
};

const PACKAGED_FOLDERS: [&str; 4] = ["/usr/bin/", "/usr/sbin/", "/bin/", "/sbin/"];

/// The programs in a package without which a node does not work.
fn vital_programs(package: &str) -> &'static [&'static str] {
    match package {
        "kubelet" => &["kubelet"],
        "containerd" => &["containerd"],
        "containerd.io" => &["containerd", "runc"],
        "runc" => &["runc"],
        _ => &[],
    }
}

/// The service that stands or falls with a package.
pub fn service_of(package: &str) -> Option<Service> {
    vital_programs(package).first().map(|name| match *name {
        "kubelet" => Service::Kubelet,
        _ => Service::Containerd,
    })
}

fn is_kernel(package: &str) -> bool {
    package.starts_with("linux-image-")
        || ["kernel", "kernel-core", "kernel-lt", "kernel-ml"].contains(&package)
}

/// Fails if the node runs a copy of the package's program that the package does not own.
pub async fn expect_in_use(survey: &Survey<'_>, package: &str) -> Result {
    let Some(&program) = vital_programs(package).first() else {
        return Ok(());
    };
    let mut path = Launch::of(survey.host, program).await?.program;
    // What no unit names by its path is looked up, as containerd does with runc.
    if !path.starts_with('/') {
        for folder in SEARCH_PATH.split(':') {
            path = format!("{folder}/{program}");
            if survey.exists(&path).await? {
                break;
            }
        }
    }
    let is_packaged = PACKAGED_FOLDERS.iter().any(|it| path.starts_with(it));
    if is_packaged || !survey.exists(&path).await? {
        return Ok(());
    }
    failed(format!(
        "the node runs {path}, which the package {package} would not replace"
    ))
}

/// It is refused if it would take the kubelet or containerd away.
pub async fn impact(survey: &Survey<'_>, transaction: &Transaction) -> Result<Impact> {
    let installed = &transaction.installed;
    let comes_back = |program: &&str| {
        installed
            .iter()
            .any(|other| vital_programs(other).contains(program))
    };
    for lost in &transaction.removed {
        if !vital_programs(lost).iter().all(comes_back) {
            return failed(format!("that would remove {lost}, which the node needs"));
        }
    }
    let mut impact = Impact::default();
    for service in installed.iter().filter_map(|name| service_of(name)) {
        impact.risks = impact.risks.or(Some(service));
        let unit = systemd::find(survey.host, service.name()).await?;
        if unit.is_some_and(|unit| unit.active_state == "active") {
            impact.disruption = Some(Disruption::Drain);
            // Not every package restarts its service, and the old program would go on running.
            impact.effects.push(Effect::Restart(service));
        }
    }
    let reboot = if installed.iter().any(|name| is_kernel(name)) {
        Effect::Reboot(None)
    } else if let Some(wish) = Wish::of(survey.host).await? {
        Effect::RebootIfWantedAgain {
            before: wish.mark,
            packages: installed.clone(),
        }
    } else {
        Effect::RebootIfWanted
    };
    impact.effects.push(reboot);
    Ok(impact)
}
