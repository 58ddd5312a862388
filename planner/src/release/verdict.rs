//! Whether a cluster's trouble speaks of its release. A tenant's own mistake must not halt the fleet.

use refit_crds::{
    finding::Finding,
    release::Offer,
    upgrade::{ClusterUpgrade, GroupStatus, StepState, UpgradeStatus},
};

use crate::findings::Code;

/// What the cluster has found against the release that it was given, in words that follow its name.
pub fn against(upgrade: &ClusterUpgrade, offer: &Offer) -> Option<String> {
    let status = upgrade.status.as_ref()?;
    let witness = Witness {
        upgrade,
        status,
        offer,
    };
    let has_failed = status.groups.iter().any(|group| witness.has_failed(group));
    if let Some(given_up) = upgrade.given_up() {
        return match (given_up.is_rollback(), has_failed) {
            (true, _) => Some("was rolled back".into()),
            (false, true) => Some("was aborted after a failure".into()),
            (false, false) => None,
        };
    }
    let mut blockers = status.findings.iter().filter(|finding| finding.blocks());
    let telling = blockers
        .clone()
        .find(|finding| witness.speaks_of_release(finding));
    let blocker = telling.or(blockers.next().filter(|_| has_failed))?;
    Some(format!("is blocked: {}", blocker.message))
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

    /// A deadline is the tenant's own to set.
    fn has_failed(&self, group: &GroupStatus) -> bool {
        group.failed_template.as_ref().is_some_and(|failed| {
            // After an abort no step is ahead.
            let was_aborted =
                self.upgrade.given_up().is_some() && !self.is_pinned(&failed.template);
            failed.code != Code::StepOverdue.name()
                && (was_aborted || self.brings(&failed.template))
        })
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
