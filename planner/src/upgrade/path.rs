//! The steps from where the groups are to the target.

use refit_crds::{
    finding::Finding,
    provider::InfrastructureProvider,
    upgrade::{TemplateRefresh, WorkerPath},
    version::{Minor, Target, Version},
};
use serde_json::Value;

use super::{Group, Input, channel, failure, in_place, pin, rollback};
use crate::{
    choice::{Choice, Want, choose_source},
    findings::{Code, as_warning},
    image::Image,
};

/// How many minors a kubelet may be behind the API server.
pub fn max_skew(kubelet: Minor) -> u64 {
    if kubelet.minor < 25 { 2 } else { 3 }
}

#[derive(Clone, Debug)]
pub struct PlannedStep<'a> {
    pub group: &'a Group,
    pub from: Version,
    pub to: Version,
    pub image: Image<'a>,
    pub template: NewTemplate,
    pub in_place: bool,
}

/// What becomes of the group's machine template.
#[derive(Clone, Debug, PartialEq)]
pub enum NewTemplate {
    /// A blocker stands in the step's way.
    Blocked,
    /// It stays, and the step's image has no name.
    Kept,
    /// A copy with this spec takes its place.
    Copy(Value),
}

/// A version, with the map's entry if the group is to take that.
struct Pick<'a> {
    version: &'a Version,
    choice: Option<Choice<'a>>,
}

impl PlannedStep<'_> {
    pub fn has_image(&self) -> bool {
        !self.image.name.is_empty()
    }

    pub fn goes_back(&self) -> bool {
        self.to.minor() < self.from.minor()
    }
}

#[derive(Default)]
pub struct Path<'a> {
    /// The control plane's version at the end.
    pub goal: Option<Version>,
    /// The steps up to the first one that has no template.
    pub steps: Vec<PlannedStep<'a>>,
    /// Groups that wait for approval, with the template that they would get.
    pub outdated: Vec<(&'a Group, &'a str)>,
    pub findings: Vec<Finding>,
    /// Whether `steps` stops short of the target.
    pub broken: bool,
}

impl Path<'_> {
    fn stop(&mut self, blocker: Finding) {
        self.findings.push(blocker);
        self.broken = true;
    }
}

/// Where a group stands at some point of the walk.
struct Position<'a> {
    group: &'a Group,
    version: Version,
    /// The image to take as the group's, in place of the one in its machine template.
    image: Option<&'a str>,
    moved: bool,
}

/// The path from the groups' specs. `rewound` is planned as if its running roll had not begun.
pub fn walk<'a>(input: Input<'a>, rewound: Option<&'a Group>) -> Path<'a> {
    let (provider, target) = match (&input.snapshot.provider, &input.spec.version) {
        (Err(finding), _) => return stopped(finding.clone()),
        (Ok(provider), Target::Automatic) => match channel::automatic(input) {
            // A cluster that is ahead stays where it is.
            Some(minor) => (
                provider,
                Want::Latest(minor.max(input.snapshot.control_plane.version.minor())),
            ),
            None => {
                let remedy = "Set spec.automaticVersion in the provider, or state a version.";
                return stopped(Code::Unsupported.blocker(
                    "Automatic",
                    "the provider names no automatic version",
                    remedy,
                ));
            }
        },
        (Ok(provider), Target::Minor(minor)) => (provider, Want::Latest(*minor)),
        (Ok(provider), Target::Exact(version)) => (provider, Want::Exact(version)),
    };
    let position = |group: &'a Group| match group
        .roll
        .as_ref()
        .filter(|_| rewound.is_some_and(|one| std::ptr::eq(one, group)))
    {
        Some(roll) => Position {
            group,
            version: roll.from.version.clone(),
            image: Some(&roll.from.image),
            moved: false,
        },
        None => Position {
            group,
            version: group.version.clone(),
            image: None,
            moved: false,
        },
    };
    let mut control_plane = position(&input.snapshot.control_plane);
    let mut workers: Vec<_> = ordered_workers(input).into_iter().map(position).collect();
    let last = target.minor();
    let mut walker = Walker {
        input,
        provider,
        path: Path::default(),
    };
    match channel::objection(input, last) {
        Some(blocker) if blocker.blocks() => return stopped(blocker),
        remark => walker.path.findings.extend(remark),
    }
    // A topology has one version, and takes the next only when every group has the last.
    let has_topology = input.snapshot.topology.is_some();
    let is_above = |position: &&Position| {
        position.version.minor() > last || position.version.minor().major != last.major
    };
    if let Some(Position { group, version, .. }) = std::iter::once(&control_plane)
        .chain(&workers)
        .find(is_above)
    {
        if !rollback::is_requested(input, last) {
            let message = format!(
                "{} runs {version}, and Refit does not take a group to {last} unasked",
                group.name
            );
            let remedy = format!(
                "State {} or a later minor, or run `refit rollback`.",
                version.minor()
            );
            return stopped(Code::Downgrade.blocker(&group.name, message, remedy));
        }
        if let Some(refusal) = rollback::refusal(input, last) {
            return stopped(refusal);
        }
        walker.go_back(&mut control_plane, &mut workers, target);
    }
    let mut minor = control_plane.version.minor();
    // Past this many gaps the target is a slip of the hand, and a longer list would help nobody.
    while minor < last && walker.path.findings.len() < 20 {
        let next = minor.next();
        for worker in &mut workers {
            let at = worker.version.minor();
            let forced = next.minor.saturating_sub(at.minor) > max_skew(at);
            // kubeadm joins only at the control plane's minor, so that is where a worker can go.
            let follows =
                forced || input.in_place() || input.spec.worker_path == WorkerPath::EveryMinor;
            if has_topology && worker.version < control_plane.version {
                walker.advance(worker, Want::Exact(&control_plane.version));
            } else if at < minor && follows && control_plane.version.minor() == minor {
                walker.advance(worker, Want::UpTo(&control_plane.version));
            }
        }
        if next < last {
            walker.advance(&mut control_plane, Want::Latest(next));
        }
        minor = next;
    }
    for worker in workers
        .iter_mut()
        .filter(|worker| has_topology && worker.version < control_plane.version)
    {
        walker.advance(worker, Want::Exact(&control_plane.version));
    }
    walker.arrive(&mut control_plane, target);
    let arrived = control_plane.version.minor() == last;
    let worker_target = match target {
        Want::Latest(_) if arrived && has_topology => Want::Exact(&control_plane.version),
        Want::Latest(_) if arrived => Want::UpTo(&control_plane.version),
        _ => target,
    };
    for worker in &mut workers {
        walker.arrive(worker, worker_target);
    }
    let mut path = walker.path;
    path.goal = arrived.then(|| control_plane.version.clone());
    path.findings
        .extend(in_place::obstacles(input, &path.steps));
    path.findings
        .extend(obstacles(input, !path.steps.is_empty()));
    path
}

fn stopped<'a>(blocker: Finding) -> Path<'a> {
    Path {
        findings: vec![blocker],
        broken: true,
        ..Path::default()
    }
}

/// Listed groups in their order, then the rest by name.
pub fn ordered_workers<'a>(input: Input<'a>) -> Vec<&'a Group> {
    let mut workers: Vec<_> = input.snapshot.workers.iter().collect();
    let place = |group: &Group| {
        input
            .spec
            .groups
            .iter()
            .position(|listed| listed.name == group.name)
            .unwrap_or(usize::MAX)
    };
    workers.sort_by_key(|group| (place(group), &group.name));
    workers
}

fn obstacles(input: Input, has_steps: bool) -> Vec<Finding> {
    let mut findings = Vec::new();
    for pool in &input.snapshot.pools {
        let message = format!(
            "MachinePool {pool} is part of a topology, has no Machines to check, or is of a kind whose image field is \
             not in the provider's spec.imageFields; Refit will not leave it behind"
        );
        let remedy = "Add its kind to spec.imageFields, or move its nodes to a MachineDeployment.";
        findings.push(Code::Unsupported.blocker(pool, message, remedy));
    }
    for listed in input.spec.groups.iter().filter(|listed| {
        input
            .snapshot
            .groups()
            .all(|group| group.name != listed.name)
    }) {
        let message = format!(
            "spec.groups lists {}, which is not a group of the cluster",
            listed.name
        );
        let finding = Code::UnknownGroup.blocker(
            &listed.name,
            message,
            "Correct the name, or remove it from the list.",
        );
        // A misspelt name would give the real group the wrong flavor.
        findings.push(if listed.flavor.is_some() {
            finding
        } else {
            as_warning(finding)
        });
    }
    if has_steps {
        findings
    } else {
        findings.into_iter().map(as_warning).collect()
    }
}

struct Walker<'a> {
    input: Input<'a>,
    provider: &'a InfrastructureProvider,
    path: Path<'a>,
}

impl<'a> Walker<'a> {
    fn choose(&self, group: &Group, want: Want) -> Result<Choice<'a>, Finding> {
        pin::choose(self.input.spec, self.provider, &group.name, want)
    }

    fn pick(&self, group: &Group, want: Want) -> Result<Pick<'a>, Finding> {
        let want = channel::narrow(self.input, want);
        if !self.input.takes_sources() {
            return self.choose(group, want).map(|choice| Pick {
                version: choice.version(),
                choice: Some(choice),
            });
        }
        let version = choose_source(self.provider, want)?;
        // Other providers refuse any change to a machine that exists.
        let choice = self
            .choose(group, Want::Exact(version))
            .ok()
            .filter(|_| group.has_refit_machines());
        Ok(Pick { version, choice })
    }

    fn advance(&mut self, position: &mut Position<'a>, want: Want) {
        match self.pick(position.group, want) {
            Ok(pick) => self.step(position, pick.version.clone(), pick.choice.as_ref()),
            Err(blocker) => self.path.stop(blocker),
        }
    }

    /// Workers first: no kubelet may be newer than an API server.
    fn go_back(
        &mut self,
        control_plane: &mut Position<'a>,
        workers: &mut [Position<'a>],
        target: Want,
    ) {
        let (last, above) = (
            target.minor(),
            control_plane.version.minor() > target.minor(),
        );
        let goal = match self.pick(control_plane.group, target) {
            Ok(pick) if above => pick.version.clone(),
            Err(blocker) if above => return self.path.stop(blocker),
            _ => control_plane.version.clone(),
        };
        for worker in workers
            .iter_mut()
            .filter(|worker| worker.version.minor() > last)
        {
            self.path
                .findings
                .extend(rollback::missing_consent(self.input, worker.group, last));
            self.advance(
                worker,
                if matches!(target, Want::Exact(_)) {
                    target
                } else {
                    Want::UpTo(&goal)
                },
            );
        }
        if above {
            self.advance(control_plane, target);
        }
    }

    /// The last step of a group: to the target, or to another template of the version that it has.
    fn arrive(&mut self, position: &mut Position<'a>, want: Want) {
        let stays = match (want, channel::narrow(self.input, want)) {
            (Want::Exact(version), _) => *version == position.version,
            // A running version is never lowered unasked. A release's patch is due even if the map lacks it.
            (_, Want::Exact(patch)) => {
                position.version.minor() == want.minor() && *patch <= position.version
            }
            _ => {
                position.version.minor() == want.minor()
                    && !self
                        .pick(position.group, want)
                        .is_ok_and(|pick| *pick.version > position.version)
            }
        };
        if !stays {
            return self.advance(position, want);
        }
        // Nothing shows which image a pool's Machine has, so the end of a refresh could not be told.
        if !position.moved && !position.group.is_pool() {
            self.refresh(position);
        }
    }

    fn refresh(&mut self, position: &mut Position<'a>) {
        let (group, spec) = (position.group, self.input.spec);
        let choice = match self.choose(group, Want::Exact(&position.version)) {
            Ok(choice) => choice,
            Err(_) if self.input.takes_sources() => return,
            Err(finding) => return self.path.findings.push(as_warning(finding)),
        };
        let image = image_of(&choice);
        let Some(field) = self.input.snapshot.field(&group.template) else {
            return self
                .path
                .findings
                .push(as_warning(template_missing(self.input, group)));
        };
        let keeps_nodes = self.input.in_place() && group.has_refit_machines();
        let approved = (spec.template_refresh == TemplateRefresh::Automatic
            && keeps_nodes == self.input.in_place())
            || spec
                .approved_templates
                .get(&group.name)
                .is_some_and(|template| template == image.name);
        let holds = position
            .image
            .map_or_else(|| field.holds(image), |before| image.answers_to(before));
        if !holds && approved {
            return self.step(position, position.version.clone(), Some(&choice));
        }
        self.path
            .findings
            .extend(choice.findings().into_iter().map(as_warning));
        match (holds, field.rotate(image)) {
            (true, _) => {}
            (false, Err(finding)) => self
                .path
                .findings
                .push(as_warning(offline_excuse(self.input, finding))),
            (false, Ok(_)) => {
                let message = format!(
                    "{} uses {}, and the map now gives {}",
                    group.name,
                    field.read().unwrap_or_default(),
                    image.name
                );
                let effect = if keeps_nodes {
                    "move its template"
                } else {
                    "replace its nodes"
                };
                let remedy = format!(
                    "Run `refit approve {} --group {}` to {effect}.",
                    spec.cluster_name, group.name
                );
                self.path.findings.push(Code::TemplateOutdated.warning(
                    &group.name,
                    message,
                    remedy,
                ));
                self.path.outdated.push((group, image.name));
            }
        }
    }

    fn step(&mut self, position: &mut Position<'a>, to: Version, choice: Option<&Choice<'a>>) {
        let from = std::mem::replace(&mut position.version, to.clone());
        position.moved = true;
        let (step, findings) = plan_step(self.input, position.group, from, to, choice);
        self.path.findings.extend(findings);
        if !self.path.broken {
            self.path.steps.push(step);
        }
    }
}

fn image_of<'a>(choice: &Choice<'a>) -> Image<'a> {
    Image {
        name: choice.name(),
        found: choice.found(),
    }
}

pub fn plan_step<'a>(
    input: Input<'a>,
    group: &'a Group,
    from: Version,
    to: Version,
    choice: Option<&Choice<'a>>,
) -> (PlannedStep<'a>, Vec<Finding>) {
    let image = choice.map_or(
        Image {
            name: "",
            found: None,
        },
        image_of,
    );
    let in_place = input.in_place() && (choice.is_none() || group.has_refit_machines());
    let (mut template, mut findings) = (NewTemplate::Kept, Vec::new());
    if let Some(choice) = choice {
        findings.extend(
            choice
                .findings()
                .into_iter()
                .chain(failure::bar(input, image)),
        );
        let field = input
            .snapshot
            .field(&group.template)
            .ok_or_else(|| template_missing(input, group));
        template = match field.and_then(|field| field.rotate(image)) {
            Ok(rotated) => {
                findings.extend(rotated.warnings);
                NewTemplate::Copy(rotated.spec)
            }
            Err(finding) => {
                findings.push(offline_excuse(input, finding));
                NewTemplate::Blocked
            }
        };
    }
    if !in_place
        && group.replicas > 0
        && (group.max_surge == 0 || group.on_delete || group.is_pool())
    {
        let (cause, remedy) = match group.on_delete {
            _ if group.is_pool() => (
                "its provider's own rollout",
                "Try the template in a MachineDeployment first.",
            ),
            true => (
                "the OnDelete strategy",
                "Delete one Machine first, and see its replacement pass.",
            ),
            false => (
                "maxSurge 0",
                "Set maxSurge to 1 if the platform has room for one more VM.",
            ),
        };
        let message = format!(
            "with {cause}, {} loses an old node before the first new one can be checked",
            group.name
        );
        findings.push(Code::UnguardedRollout.warning(&group.name, message, remedy));
    }
    if findings.iter().any(Finding::blocks) {
        template = NewTemplate::Blocked;
    }
    (
        PlannedStep {
            group,
            from,
            to,
            image,
            template,
            in_place,
        },
        findings,
    )
}

fn template_missing(input: Input, group: &Group) -> Finding {
    let (kind, name) = (&group.template.kind, &group.template.name);
    if !input.snapshot.live {
        return Code::NotChecked.info(
            name,
            format!("{kind} {name} is not among the files"),
            "Add it to have its image field checked.",
        );
    }
    let message = format!(
        "{} refers to {kind} {name}, which does not exist",
        group.name
    );
    Code::MachineTemplateMissing.blocker(
        name,
        message,
        "Create it again, or point the group at another one.",
    )
}

/// An id comes from the platform, which files alone cannot ask.
fn offline_excuse(input: Input, finding: Finding) -> Finding {
    match !input.snapshot.live && finding.code == Code::ImageIdUnknown.name() {
        true => Code::NotChecked.info(
            finding.subject,
            finding.message,
            "Plan against the live cluster.",
        ),
        false => finding,
    }
}
