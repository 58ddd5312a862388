//! Writes a ClusterUpgrade's status.

use jiff::Timestamp;
use kube::{ResourceExt, runtime::events::EventType};
use refit_crds::{
    finding::Finding,
    upgrade::{ClusterUpgrade, Phase, UpgradeStatus},
};
use refit_planner::{
    attendance, notices,
    report::{pace, unplannable},
};

use crate::{
    Result,
    reconcilers::{notify, release},
    runtime::runner::Pass,
};

/// The planned status, once the API server has had its say on the plan's writes.
pub fn with_refusal(
    upgrade: &ClusterUpgrade,
    mut planned: UpgradeStatus,
    refusal: Option<Finding>,
    now: Timestamp,
) -> UpgradeStatus {
    match refusal {
        Some(blocker) if blocker.blocks() => {
            planned.conditions = upgrade.status.clone().unwrap_or_default().conditions;
            let mut as_planned = upgrade.clone();
            as_planned.status = Some(planned);
            unplannable(&as_planned, blocker, now)
        }
        delay => {
            planned.findings.extend(delay);
            planned
        }
    }
}

/// For a cluster that has no plan.
pub async fn report_blocker(pass: &Pass, upgrade: &ClusterUpgrade, blocker: Finding) -> Result<()> {
    report(pass, upgrade, &unplannable(upgrade, blocker, pass.now)).await?;
    Ok(())
}

/// Writes the status if it has news, with Events for them. Gives the status that then stands.
pub async fn report(
    pass: &Pass,
    upgrade: &ClusterUpgrade,
    status: &UpgradeStatus,
) -> Result<UpgradeStatus> {
    let mut previous = upgrade.status.clone().unwrap_or_default();
    // The deliveries have a writer of their own.
    previous.deliveries.clear();
    let mut status = UpgradeStatus {
        notices: notices::follow(&previous, status, pass.now),
        deliveries: Default::default(),
        ..status.clone()
    };
    status.report_due = attendance::report_due(&previous, &status, pass.now);
    let status = &status;
    pass.context.metrics.upgrade(upgrade, status);
    if *status == previous || pace::may_wait(&previous, status, pass.now) {
        return Ok(previous);
    }
    pass.objects
        .apply_status::<ClusterUpgrade>(&upgrade.name_any(), status)
        .await?;
    if status.notices != previous.notices {
        notify::wake(pass, upgrade);
    }
    if upgrade.spec.channel.is_some()
        && (status.phase, &status.release) != (previous.phase, &previous.release)
    {
        release::wake(&pass.context);
    }
    let is_known = |finding: &Finding| {
        previous
            .findings
            .iter()
            .any(|old| old.blocks() && old.code == finding.code && old.subject == finding.subject)
    };
    for finding in status
        .findings
        .iter()
        .filter(|finding| finding.blocks() && !is_known(finding))
    {
        pass.event(upgrade, EventType::Warning, &finding.code, &finding.message)
            .await;
    }
    if let (Phase::UpToDate, Phase::Upgrading, Some(version)) =
        (status.phase, previous.phase, &status.current_version)
    {
        pass.event(
            upgrade,
            EventType::Normal,
            "UpgradeDone",
            &format!("the cluster runs {version}"),
        )
        .await;
    }
    Ok(status.clone())
}
