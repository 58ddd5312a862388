//! Whether a cluster's trouble speaks of its release. A tenant's own mistake must not halt the fleet.

use refit_crds::{
    finding::Finding,
    logbook::Entry,
    release::Offer,
    upgrade::{ClusterUpgrade, FailedTemplate, GroupStatus, StepState, UpgradeStatus},
};

use crate::findings::Code;

/// What a cluster has found against its release.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    /// It completes "CLUSTER ...".
    pub cause: String,
    /// It rests on a check that the tenant wrote, which may itself be wrong.
    pub is_doubtful: bool,
}

/// The failures that a tenant's own gates, items and deadlines can cause.
const BY_OWN_CHECKS: [Code; 3] = [Code::CanaryFailed, Code::HandoffOverdue, Code::StepOverdue];

pub fn against(upgrade: &ClusterUpgrade, offer: &Offer) -> Option<Verdict> {
    let status = upgrade.status.as_ref()?;
    let witness = Witness {
        upgrade,
        status,
        offer,
    };
    let certain = |cause: String| Verdict {
        cause,
        is_doubtful: false,
    };
    let failed = status
        .groups
        .iter()
        .find_map(|group| witness.failure_of(group));
    let of_failure = |cause: String| {
        let code = &failed?.code;
        let is_doubtful = BY_OWN_CHECKS.iter().any(|own| own.name() == code);
        Some(Verdict { cause, is_doubtful })
    };
    if let Some(given_up) = upgrade.given_up() {
        // The request alone is not enough: a tenant can write one that moves nothing.
        let mut rolls = status.groups.iter().flat_map(|group| &group.roll);
        let has_gone_back = rolls.any(|roll| roll.goes_back() && roll.given_up.is_none());
        let is_going_back = status
            .steps
            .iter()
            .any(|step| step.state != StepState::Done);
        return match given_up.is_rollback() && (has_gone_back || is_going_back) {
            true => Some(certain("was rolled back".into())),
            false => of_failure("was aborted after a failure".into()),
        };
    }
    let mut blockers = status.findings.iter().filter(|finding| finding.blocks());
    let first = blockers.clone().next()?;
    let blocked = |finding: &Finding| format!("is blocked: {}", finding.message);
    let telling = blockers
        .clone()
        .find(|finding| witness.speaks_of_release(finding));
    // The tenant's own values may be at fault.
    let of_add_on = blockers
        .find(|finding| witness.is_of_its_add_on(finding))
        .map(|finding| Verdict {
            cause: blocked(finding),
            is_doubtful: true,
        });
    let of_blocker = telling.map(blocked).map(certain).or(of_add_on);
    of_failure(blocked(first)).or(of_blocker)
}

struct Witness<'a> {
    upgrade: &'a ClusterUpgrade,
    status: &'a UpgradeStatus,
    offer: &'a Offer,
}

impl Witness<'_> {
    fn is_pinned(&self, template: &str) -> bool {
        let mut pins = self.upgrade.spec.pinned_templates.values();
        pins.any(|pin| pin.template == template)
    }

    /// Whether the release leads the cluster to that template.
    fn brings(&self, template: &str) -> bool {
        let mut ahead = self
            .status
            .steps
            .iter()
            .filter(|step| step.state != StepState::Done);
        let is_ahead = ahead.any(|step| {
            let patch = self.offer.patch_of(step.to.minor());
            step.template == template && patch.is_none_or(|patch| *patch == step.to)
        });
        is_ahead && !self.is_pinned(template)
    }

    fn failure_of<'a>(&self, group: &'a GroupStatus) -> Option<&'a FailedTemplate> {
        group.failed_template.as_ref().filter(|failed| {
            // After an abort no step is ahead.
            let was_aborted =
                self.upgrade.given_up().is_some() && !self.is_pinned(&failed.template);
            was_aborted || self.brings(&failed.template)
        })
    }

    fn is_of_its_add_on(&self, finding: &Finding) -> bool {
        let moving = self
            .status
            .logbook
            .as_ref()
            .and_then(|book| book.open_move());
        let is_offered = |entry: &Entry| {
            let offered = self.offer.add_ons.iter().filter(|it| it.name == entry.name);
            offered
                .flat_map(|it| it.versions.values())
                .any(|version| *version == entry.to)
        };
        finding.code == Code::AddOnFailed.name() && moving.is_some_and(is_offered)
    }

    fn speaks_of_release(&self, finding: &Finding) -> bool {
        let (spec, is) = (&self.upgrade.spec, |code: Code| finding.code == code.name());
        if is(Code::TemplateNotMapped) || is(Code::SourceMissing) {
            // A flavor may be misspelt.
            let mut versions = self.offer.kubernetes_versions.iter();
            return versions.any(|version| version.to_string() == finding.subject)
                && spec.groups.iter().all(|group| group.flavor.is_none());
        }
        if is(Code::WrongKubelet) || is(Code::InPlaceFailed) {
            let mut rolls = self.status.groups.iter().flat_map(|group| &group.roll);
            return rolls.all(|roll| !roll.adopted && !self.is_pinned(&roll.to.image));
        }
        self.brings(&finding.subject)
    }
}
