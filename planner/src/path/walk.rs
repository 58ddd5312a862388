//! The order of the steps: the control plane visits every minor, and workers follow where they must.

use refit_crds::{
    finding::Finding,
    upgrade::WorkerPath,
    version::{Minor, Target},
    wording::text,
};

use super::{
    base, channel, obstacles, rollback,
    skew::max_skew,
    step::Path,
    walker::{Position, Walker},
};
use crate::{
    choice::Want,
    cluster::{Group, Input},
    findings::Code,
};

/// Past this many findings the target is a slip of the hand, and a longer list would help nobody.
const FINDINGS_LIMIT: usize = 20;

struct Walk<'a> {
    input: Input<'a>,
    walker: Walker<'a>,
    control_plane: Position<'a>,
    workers: Vec<Position<'a>>,
}

/// The path from the groups' specs. `rewound` is planned as if its running roll had not begun.
pub fn walk<'a>(input: Input<'a>, rewound: Option<&'a Group>) -> Path<'a> {
    try_walk(input, rewound).unwrap_or_else(|blocker| {
        let mut path = Path::default();
        path.stop(blocker);
        path
    })
}

fn try_walk<'a>(input: Input<'a>, rewound: Option<&'a Group>) -> Result<Path<'a>, Finding> {
    let provider = input.snapshot.provider.as_ref().map_err(Clone::clone)?;
    let position = |group: &'a Group| match rewound {
        Some(rewound) if rewound.is(group) => Position::before_roll(group),
        _ => Position::of(group),
    };
    let mut walk = Walk {
        input,
        walker: Walker {
            input,
            provider,
            path: Path::default(),
        },
        control_plane: position(&input.snapshot.control_plane),
        workers: input.ordered_workers().into_iter().map(position).collect(),
    };
    let last = match input.standstill() {
        Some(_) => walk.stand_still()?,
        None => walk.go_to(target(input)?)?,
    };

    let mut path = walk.walker.path;
    path.goal = Some(walk.control_plane.version).filter(|end| end.minor() == last);
    path.findings.extend(base::ignored(input));
    path.findings.extend(obstacles::of(input, &path.steps));
    Ok(path)
}

fn target(input: Input<'_>) -> Result<Want<'_>, Finding> {
    let running = input.snapshot.control_plane.version.minor();
    let want = match input.target() {
        Target::Exact(version) => Want::Exact(version),
        Target::Minor(minor) => Want::Latest(*minor),
        Target::Automatic => {
            let minor = channel::automatic(input).ok_or_else(|| {
                let remedy =
                    text!("Set spec.automaticVersion in the provider, or state a version.");
                Code::Unsupported.blocker(
                    "Automatic",
                    text!("the provider names no automatic version"),
                    remedy,
                )
            })?;
            // A cluster that is ahead stays where it is.
            Want::Latest(minor.max(running))
        }
    };
    let minor = want.minor();
    if minor.major != running.major {
        let message = text!(
            "the cluster runs {running}, and no path leads from there to another major version such as {minor}",
            running,
            minor
        );
        let remedy = text!(
            "State a minor of Kubernetes {major}, such as {next}.",
            major = running.major,
            next = running.next()
        );
        return Err(Code::Unsupported.blocker(minor, message, remedy));
    }
    Ok(want)
}

impl Walk<'_> {
    /// Gives the minor at which the walk should end, as does `stand_still`.
    fn go_to(&mut self, target: Want) -> Result<Minor, Finding> {
        match channel::objection(self.input, target.minor()) {
            Some(blocker) if blocker.blocks() => return Err(blocker),
            remark => self.walker.path.findings.extend(remark),
        }
        self.go_back(target)?;
        self.climb(target.minor());
        self.arrive(target);
        Ok(target.minor())
    }

    /// The target has been given up. Only groups that are to return to a former patch or image move.
    fn stand_still(&mut self) -> Result<Minor, Finding> {
        let before = self.control_plane.version.clone();
        for position in self.workers.iter_mut().chain([&mut self.control_plane]) {
            self.walker.give_former(position);
        }
        let mut steps = self.walker.path.steps.iter();
        if steps.any(|step| step.to < step.from) && self.input.snapshot.topology.is_some() {
            return Err(rollback::of_topology(before.minor()));
        }
        Ok(before.minor())
    }

    /// Lowers the groups that are above the target. Workers go first: no kubelet may be newer than
    /// an API server.
    fn go_back(&mut self, target: Want) -> Result<(), Finding> {
        let (input, last) = (self.input, target.minor());
        let is_above = |position: &Position| position.version.minor() > last;
        let mut positions = std::iter::once(&self.control_plane).chain(&self.workers);
        let Some(Position { group, version, .. }) = positions.find(|position| is_above(position))
        else {
            return Ok(());
        };
        if !rollback::is_requested(input, last) {
            let name = &group.name;
            let message = text!(
                "{name} runs {version}, and Refit does not take a group to {last} unasked",
                name,
                version,
                last
            );
            let remedy = text!(
                "State {minor} or a later minor, or run `refit rollback {cluster}`.",
                minor = version.minor(),
                cluster = input.cluster_arguments()
            );
            return Err(Code::Downgrade.blocker(name, message, remedy));
        }
        if let Some(refusal) = rollback::refusal(input, last) {
            return Err(refusal);
        }
        let goal = match is_above(&self.control_plane) {
            true => self.walker.pick(self.control_plane.group, target)?.version,
            false => self.control_plane.version.clone(),
        };
        let for_workers = match target {
            Want::Exact(_) => target,
            Want::Latest(_) | Want::UpTo(_) => Want::UpTo(&goal),
        };
        for worker in self.workers.iter_mut().filter(|worker| is_above(worker)) {
            let consent = rollback::missing_consent(input, worker.group, last);
            self.walker.path.findings.extend(consent);
            self.walker.advance(worker, for_workers);
        }
        if is_above(&self.control_plane) {
            self.walker.advance(&mut self.control_plane, target);
        }
        Ok(())
    }

    /// Takes the control plane to the minor before `last`.
    fn climb(&mut self, last: Minor) {
        let mut minor = self.control_plane.version.minor();
        while minor < last && self.walker.path.findings.len() < FINDINGS_LIMIT {
            self.bring_topology_along();
            // Where the map has a gap, the control plane has stayed behind.
            if self.control_plane.version.minor() == minor {
                self.bring_workers_along(minor);
            }
            minor = minor.next();
            if minor < last {
                self.walker
                    .advance(&mut self.control_plane, Want::Latest(minor));
            }
        }
    }

    /// A topology has one version, and takes the next only when every group has the last.
    fn bring_topology_along(&mut self) {
        let version = &self.control_plane.version;
        for worker in &mut self.workers {
            if self.input.snapshot.topology.is_some() && worker.version < *version {
                self.walker.advance(worker, Want::Exact(version));
            }
        }
    }

    /// Moves the workers that cannot stay, or are told not to, while the control plane leaves `minor`.
    fn bring_workers_along(&mut self, minor: Minor) {
        let all_follow =
            self.input.in_place() || self.input.spec.worker_path == WorkerPath::EveryMinor;
        for worker in &mut self.workers {
            let at = worker.version.minor();
            let is_forced = minor.next().minor.saturating_sub(at.minor) > max_skew(at);
            if at < minor && (all_follow || is_forced) && self.input.snapshot.topology.is_none() {
                // kubeadm joins only at the control plane's minor, so that is where a worker can go.
                self.walker
                    .advance(worker, Want::UpTo(&self.control_plane.version));
            }
        }
    }

    fn arrive(&mut self, target: Want) {
        self.bring_topology_along();
        self.walker.arrive(&mut self.control_plane, target, target);
        let end = &self.control_plane.version;
        let available = self
            .walker
            .path
            .updates
            .first()
            .and_then(|update| update.patch.clone());
        let (for_workers, offered) = match target {
            Want::Latest(minor) if minor != end.minor() => (target, target),
            Want::Latest(_) if self.input.snapshot.topology.is_some() => {
                (Want::Exact(end), Want::Exact(end))
            }
            // One approval covers the control plane's patch and the workers'.
            Want::Latest(_) => (
                Want::UpTo(end),
                Want::UpTo(available.as_ref().unwrap_or(end)),
            ),
            Want::Exact(_) | Want::UpTo(_) => (target, target),
        };
        for worker in &mut self.workers {
            self.walker.arrive(worker, for_workers, offered);
        }
    }
}
