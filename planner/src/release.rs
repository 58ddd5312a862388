//! How a PlatformRelease spreads: which clusters are given it now.

mod follower;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::BTreeSet;

pub use follower::Follower;
use jiff::{SignedDuration, Timestamp};
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};
use refit_crds::{
    condition::{Health, State},
    release::{Offer, PlatformRelease, ReleasePhase, ReleaseStatus, Wave, WaveStatus},
    version::Version,
};

use self::follower::Progress;
use crate::supply::release::Supply;

const DEFAULT_CONCURRENCY: u32 = 5;
const LISTED_FAILURES: usize = 20;

pub struct Plan<'a> {
    pub admit: Vec<(&'a Follower, Offer)>,
    pub status: ReleaseStatus,
}

/// Why the release cannot be given to anyone.
pub fn fault(release: &PlatformRelease) -> Option<String> {
    let spec = &release.spec;
    let minors: BTreeSet<_> = spec
        .kubernetes_versions
        .iter()
        .map(Version::minor)
        .collect();
    if minors.len() < spec.kubernetes_versions.len() {
        return Some("spec.kubernetesVersions has two patches of one minor".into());
    }
    if !minors.contains(&spec.automatic_version) {
        return Some(format!(
            "spec.kubernetesVersions has no patch of the automatic {}",
            spec.automatic_version
        ));
    }
    let mut templates = spec.templates.iter();
    if let Some(stray) = templates.find(|it| !spec.kubernetes_versions.contains(&it.kube_version)) {
        let (template, version) = (&stray.template, &stray.kube_version);
        return Some(format!(
            "template {template} is for {version}, which spec.kubernetesVersions lacks"
        ));
    }
    let mut images = spec.images.iter();
    if let Some(stray) = images.find(|it| !spec.kubernetes_versions.contains(&it.kube_version)) {
        let version = &stray.kube_version;
        return Some(format!(
            "an image is for {version}, which spec.kubernetesVersions lacks"
        ));
    }
    spec.waves.iter().find_map(|wave| {
        let error = Selector::try_from(wave.selector.clone()).err()?;
        Some(format!(
            "the selector of wave {} cannot be read: {error}",
            wave.name
        ))
    })
}

/// The one that spreads in a channel. Names settle a tie of versions.
pub fn newest<'a>(releases: &'a [PlatformRelease], channel: &str) -> Option<&'a PlatformRelease> {
    let offered = releases
        .iter()
        .filter(|release| release.spec.channels.iter().any(|own| own == channel));
    let live = offered.filter(|release| release.is_approved() && fault(release).is_none());
    live.max_by_key(|release| (&release.spec.version, &release.metadata.name))
}

/// The release's channels in which no other has taken its place.
pub fn open_channels<'a>(
    release: &'a PlatformRelease,
    all: &[PlatformRelease],
) -> BTreeSet<&'a String> {
    let rank = |it: &PlatformRelease| (it.spec.version.clone(), it.name_any());
    let is_open =
        |channel: &&String| newest(all, channel).is_none_or(|newest| rank(newest) <= rank(release));
    release.spec.channels.iter().filter(is_open).collect()
}

/// `followers` are those of the [`open_channels`].
pub fn plan<'a>(
    release: &PlatformRelease,
    all: &[PlatformRelease],
    followers: &'a [Follower],
    now: Timestamp,
) -> Plan<'a> {
    let waves = sort_into_waves(release, followers);
    let mut admit = Vec::new();
    let (phase, health) = if let Some(fault) = fault(release) {
        (
            ReleasePhase::Halted,
            Health::new(State::Stalled, "InvalidRelease", fault),
        )
    } else if open_channels(release, all).is_empty() {
        (
            ReleasePhase::Superseded,
            Health::new(
                State::Ready,
                "Superseded",
                "a later release has taken its place",
            ),
        )
    } else if !release.is_approved() {
        let message = format!(
            "it needs approval: run `refit approve --release {}`",
            release.name_any()
        );
        (
            ReleasePhase::Pending,
            Health::new(State::Reconciling, "AwaitingApproval", message),
        )
    } else {
        spread(release, &waves, now, &mut admit)
    };
    let previous = release
        .status
        .as_ref()
        .map_or(&[][..], |status| &status.conditions);
    let describe = |(index, wave): (usize, &Members)| wave.status(&waves[index + 1..]);
    let status = ReleaseStatus {
        observed_generation: release.metadata.generation,
        conditions: health.conditions(previous, release.metadata.generation, now),
        phase,
        waves: waves
            .iter()
            .enumerate()
            .map(describe)
            .filter(|_| phase != ReleasePhase::Superseded)
            .collect(),
    };
    Plan {
        admit: admit
            .into_iter()
            .map(|it: &Follower| (it, it.offer_of(release)))
            .collect(),
        status,
    }
}

struct Members<'a> {
    wave: Wave,
    counted: Vec<(&'a Follower, Progress<'a>)>,
    /// Disregarded clusters that have not been given the release.
    passengers: Vec<&'a Follower>,
    set_aside: u32,
}

fn sort_into_waves<'a>(release: &PlatformRelease, followers: &'a [Follower]) -> Vec<Members<'a>> {
    let rest = Wave {
        name: "rest".into(),
        ..Wave::default()
    };
    let all = release.spec.waves.iter().cloned().chain([rest]);
    let mut waves: Vec<_> = all
        .map(|wave| Members {
            wave,
            counted: Vec::new(),
            passengers: Vec::new(),
            set_aside: 0,
        })
        .collect();
    let selectors: Vec<_> = waves
        .iter()
        .map(|it| Selector::try_from(it.wave.selector.clone()).ok())
        .collect();
    let mut sorted: Vec<_> = followers.iter().collect();
    sorted.sort_by_key(|follower| &follower.cluster);
    for follower in sorted {
        let selects = |selector: &Option<Selector>| {
            selector
                .as_ref()
                .is_some_and(|it| it.matches(&follower.labels))
        };
        let wave = &mut waves[selectors
            .iter()
            .position(selects)
            .unwrap_or(selectors.len() - 1)];
        match (
            follower.progress(release),
            release.spec.disregard.contains(&follower.cluster),
        ) {
            (Progress::Waiting, true) => wave.passengers.push(follower),
            (_, true) => {}
            (Progress::SetAside, false) => wave.set_aside += 1,
            (progress, false) => wave.counted.push((follower, progress)),
        }
    }
    waves.iter_mut().for_each(Members::set_doubts_aside);
    waves.pop_if(|rest| {
        rest.counted.is_empty() && rest.passengers.is_empty() && rest.set_aside == 0
    });
    waves
}

impl<'a> Members<'a> {
    /// One tenant's own checks halt the release only if no other cluster of the wave can speak for it.
    fn set_doubts_aside(&mut self) {
        let is_doubt = |(_, progress): &(&Follower, Progress)| matches!(progress, Progress::Failed(verdict) if verdict.is_doubtful);
        let (doubts, others): (Vec<_>, Vec<_>) = self.counted.iter().copied().partition(is_doubt);
        let tenants: BTreeSet<_> = doubts
            .iter()
            .map(|(follower, _)| &follower.namespace)
            .collect();
        if tenants.len() == 1 && !others.is_empty() {
            self.set_aside += doubts.len() as u32;
            self.counted = others;
        }
    }

    fn count(&self, wanted: impl Fn(&Progress) -> bool) -> u32 {
        self.counted
            .iter()
            .filter(|(_, progress)| wanted(progress))
            .count() as u32
    }

    fn waiting(&self) -> impl Iterator<Item = &'a Follower> {
        self.counted
            .iter()
            .filter(|(_, progress)| matches!(progress, Progress::Waiting))
            .map(|(it, _)| *it)
    }

    fn upgrading(&self) -> u32 {
        self.count(|progress| matches!(progress, Progress::Upgrading | Progress::Failed(_)))
    }

    /// A wave answers for clusters that have arrived only until the next begins, and the last not at all.
    fn is_on_trial(later: &[Members]) -> bool {
        let counted = || later.iter().flat_map(|wave| &wave.counted);
        counted().next().is_some()
            && counted().all(|(_, progress)| matches!(progress, Progress::Waiting))
    }

    fn failures(&self, later: &[Members]) -> Vec<(&'a str, &'a str)> {
        let on_trial = Self::is_on_trial(later);
        let cause = |(follower, progress): &(&'a Follower, Progress<'a>)| match progress {
            Progress::Failed(verdict) => Some((follower.cluster.as_str(), verdict.cause.as_str())),
            Progress::Done(_) if on_trial => Some((
                follower.cluster.as_str(),
                follower.failure.as_ref()?.cause.as_str(),
            )),
            _ => None,
        };
        self.counted.iter().filter_map(cause).collect()
    }

    /// Why the next wave may not begin, though every cluster of this one has arrived.
    fn soak(&self, now: Timestamp) -> Option<String> {
        let arrivals = self.counted.iter().filter_map(|(_, it)| {
            if let Progress::Done(at) = it {
                Some(*at)
            } else {
                None
            }
        });
        let until = arrivals.max()? + SignedDuration::from_secs(self.wave.soak_seconds.into());
        let name = &self.wave.name;
        if now < until {
            return Some(format!("wave {name} soaks until {until:.0}"));
        }
        let (short, _) = self
            .counted
            .iter()
            .find(|(follower, _)| !follower.at_full_strength)?;
        Some(format!(
            "wave {name} soaks until every node of {} is available",
            short.cluster
        ))
    }

    fn status(&self, later: &[Members]) -> WaveStatus {
        WaveStatus {
            name: self.wave.name.clone(),
            clusters: self.counted.len() as u32 + self.set_aside,
            set_aside: self.set_aside,
            upgrading: self.upgrading(),
            done: self.count(|progress| matches!(progress, Progress::Done(_))),
            failed: self
                .failures(later)
                .iter()
                .take(LISTED_FAILURES)
                .map(|(name, _)| (*name).into())
                .collect(),
        }
    }
}

fn spread<'a>(
    release: &PlatformRelease,
    waves: &[Members<'a>],
    now: Timestamp,
    admit: &mut Vec<&'a Follower>,
) -> (ReleasePhase, Health) {
    let with_later = || {
        waves
            .iter()
            .enumerate()
            .map(|(index, wave)| (wave, &waves[index + 1..]))
    };
    for (members, later) in with_later() {
        if let Some((cluster, cause)) = members.failures(later).first() {
            let message = format!("halted in wave {}: {cluster} {cause}", members.wave.name);
            return (
                ReleasePhase::Halted,
                Health::new(State::Stalled, "WaveFailed", message),
            );
        }
    }
    if release.spec.suspend {
        return (
            ReleasePhase::Suspended,
            Health::new(State::Reconciling, "Suspended", "spec.suspend is set"),
        );
    }
    if let Some(standstill) = lack_of_images(waves) {
        return standstill;
    }
    let busy: u32 = waves.iter().map(Members::upgrading).sum();
    for (members, later) in with_later() {
        let passengers = members.passengers.iter();
        admit.extend(passengers.filter(|it| matches!(it.supply, Supply::Ready(_))));
        if members.count(|progress| !matches!(progress, Progress::Done(_))) > 0 {
            let message = admit_from(release, members, busy, now, admit);
            return (
                ReleasePhase::Spreading,
                Health::new(State::Reconciling, "Spreading", message),
            );
        }
        if let Some(message) = members.soak(now).filter(|_| Members::is_on_trial(later)) {
            return (
                ReleasePhase::Soaking,
                Health::new(State::Reconciling, "Soaking", message),
            );
        }
    }
    let count: usize = waves.iter().map(|members| members.counted.len()).sum();
    let set_aside = match waves.iter().map(|members| members.set_aside).sum() {
        0u32 => String::new(),
        count => format!("; blocked by a fault of their own, or aborted: {count}"),
    };
    (
        ReleasePhase::Complete,
        Health::new(
            State::Ready,
            "Complete",
            format!("clusters that run it: {count}{set_aside}"),
        ),
    )
}

/// No wave begins before the providers of all have their images.
fn lack_of_images(waves: &[Members]) -> Option<(ReleasePhase, Health)> {
    let supplies = waves.iter().flat_map(Members::waiting).map(|it| &it.supply);
    let lacks = supplies.filter_map(|supply| match supply {
        Supply::Failed(cause) => Some((
            ReleasePhase::Halted,
            Health::new(State::Stalled, "ImageFailed", cause),
        )),
        Supply::Pending(state) => Some((
            ReleasePhase::Pending,
            Health::new(State::Reconciling, "MakingImages", state),
        )),
        Supply::Ready(_) | Supply::NoProvider => None,
    });
    lacks.min_by_key(|(phase, _)| *phase != ReleasePhase::Halted)
}

/// Whether its images are to be made. Nothing is fetched for a release that nobody has approved.
pub fn may_make_images(release: &PlatformRelease) -> bool {
    release.is_approved() && !release.spec.suspend && fault(release).is_none()
}

/// Fills the free places from one wave, and says where the wave stands.
fn admit_from<'a>(
    release: &PlatformRelease,
    members: &Members<'a>,
    busy: u32,
    now: Timestamp,
    admit: &mut Vec<&'a Follower>,
) -> String {
    let limit = members
        .wave
        .max_concurrent_clusters
        .or(release.spec.max_concurrent_clusters);
    let free = limit.unwrap_or(DEFAULT_CONCURRENCY).saturating_sub(busy);
    let (moved, unmoved): (Vec<_>, Vec<_>) = members
        .waiting()
        .partition(|follower| follower.is_moved_by(release));
    // One that could not start would only keep a place from another.
    let (able, held): (Vec<_>, Vec<_>) = moved
        .into_iter()
        .partition(|follower| follower.hindrance(now).is_none());
    admit.extend(
        unmoved
            .into_iter()
            .chain(able.into_iter().take(free as usize)),
    );
    let done = members.count(|progress| matches!(progress, Progress::Done(_)));
    let hindered = held
        .first()
        .and_then(|it| Some(format!("; {} {}", it.cluster, it.hindrance(now)?)));
    format!(
        "wave {}: {done} of {} done{}",
        members.wave.name,
        members.counted.len(),
        hindered.unwrap_or_default()
    )
}
