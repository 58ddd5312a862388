//! A plan that a user makes with their own rights, beside what the manager has found with its own.

use refit_crds::{
    finding::Finding,
    upgrade::{ClusterUpgrade, UpgradeStatus},
};

use crate::findings::{Code, tidy};

/// What shows only with the platform's login, inside the cluster, or in a write.
const OUT_OF_SIGHT: [Code; 21] = [
    Code::AddOnOutOfRange,
    Code::AddOnFollowsMinor,
    Code::ChartExcludesVersion,
    Code::AddOnFailed,
    Code::BackupFailed,
    Code::RemovedApi,
    Code::DeprecatedApi,
    Code::RemovedFlag,
    Code::RemovedGate,
    Code::LockedGate,
    Code::UnknownGate,
    Code::BudgetBlocksDrain,
    Code::GateWorkloadMissing,
    Code::NoRoomForSurge,
    Code::TemplateUnfit,
    Code::CgroupV1,
    Code::RuntimeTooOld,
    Code::KernelTooOld,
    Code::WorkloadUnreachable,
    Code::HoldUnavailable,
    Code::WriteRefused,
];

/// Adds the manager's findings to a plan that goes at least as far, and that could not check everything.
pub fn add_managers_findings(upgrade: &ClusterUpgrade, plan: &mut UpgradeStatus) {
    let Some(reported) = &upgrade.status else {
        return;
    };
    let has_gaps = plan
        .findings
        .iter()
        .any(|it| it.code == Code::NotChecked.name());
    let goes_as_far = plan.target_version >= reported.target_version && !plan.steps.is_empty();
    let is_of_refusal = |finding: &Finding| {
        [
            Code::HoldUnavailable,
            Code::WriteRefused,
            Code::BackupFailed,
        ]
        .iter()
        .any(|code| code.name() == finding.code)
    };
    let is_news = |finding: &&Finding| {
        let mut own = plan.findings.iter();
        OUT_OF_SIGHT.iter().any(|code| code.name() == finding.code)
            && (has_gaps || is_of_refusal(finding))
            && !own.any(|own| own.code == finding.code && own.subject == finding.subject)
    };
    let news: Vec<_> = reported.findings.iter().filter(is_news).cloned().collect();
    if goes_as_far {
        plan.findings = tidy([news, std::mem::take(&mut plan.findings)].concat());
    }
}
