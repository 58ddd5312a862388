//! The end of each run: the surroundings calm down, and then someone mends what is wrong. These are
//! the invariants that speak of time.

use refit_crds::{
    history::Outcome,
    names,
    upgrade::{Approval, Phase, Role, StepState, TemplateRefresh},
};
use serde_json::json;

use super::{
    Simulation,
    events::{Event, Request},
    invariants::ensure,
    setup::{Backend, Quality, version},
};
use crate::cluster::{Group, Hold, Machine, Rollout, Standing};

/// A step as "group version image".
type Steps = Vec<String>;

impl Simulation {
    fn round(&mut self, minutes: i64) -> Result<(), String> {
        let events = [
            Event::Manager,
            Event::ClusterApi,
            Event::Agents,
            Event::Manager,
        ];
        events.into_iter().try_for_each(|event| self.step(event))?;
        self.step(Event::Minutes(minutes))?;
        self.step(Event::Manager)?;
        self.step(Event::HealthCheck)
    }

    pub(super) fn recover(&mut self) -> Result<(), String> {
        self.world.set_reachable(true);
        self.luck = None;
        self.world
            .unready
            .retain(|name| !self.world.vms.contains_key(name));
        self.ask_for_nothing_more();
        self.calm_down()?;
        if !self.is_over {
            self.mend()?;
        }
        self.step(Event::Operator(Request::Delete))?;
        self.step(Event::Manager)?;
        ensure!(
            self.is_over,
            "I8: the ClusterUpgrade of a settled cluster does not go"
        );
        self.nothing_is_left()
    }

    fn ask_for_nothing_more(&mut self) {
        self.world.edit(|spec| {
            spec.suspend = false;
            spec.windows.clear();
            spec.approval = Approval::Automatic;
        });
    }

    /// A health check that is quicker than the stall time keeps replacing what does not come up.
    fn calm_down(&mut self) -> Result<(), String> {
        let (mut idle_rounds, mut made) = (0, 0);
        while idle_rounds < 6 && !self.is_over {
            let (observed, before) = (self.world.observe(), self.world.created.len());
            self.round(6)?;
            let held: Vec<_> = observed
                .groups()
                .filter(|group| is_held_on_trial(group))
                .collect();
            let new = self.world.created[before..].iter();
            let new = new
                .filter(|(name, ..)| held.iter().any(|group| group.name == *name))
                .count();
            idle_rounds = if new > 0 { 0 } else { idle_rounds + 1 };
            made += new;
            ensure!(
                made < 60,
                "I4: {made} VMs were made, and no end is in sight"
            );
        }
        if self.is_over || !self.world.observe().groups().any(is_held_on_trial) {
            return Ok(());
        }
        // Nothing moves any more, so the roll must be waiting for something that it can name.
        let before = self.world.machine_names();
        // The first deadline may call for a correction, which has a deadline of its own.
        for _ in 0..3 {
            self.round(6 * 60)?;
            let has_moved =
                self.world.machine_names() != before || !self.world.observe().is_rolling();
            if self.is_over || has_moved || self.world.status().phase == Phase::Blocked {
                return Ok(());
            }
        }
        let wait = self.world.status().waiting;
        Err(format!(
            "I5: a roll stands still without a blocker: {wait:?}"
        ))
    }

    /// The mended map has lost the first images. After a rollback, or beside an image that a person
    /// has put in, nothing else shows that they were plain.
    fn accept_plain_images(&mut self) {
        let version = format!("1.{}", self.setup.last);
        let accept = |group| json!({"code": "FlavorNeeded", "subject": group, "version": version});
        let accepted = self.world.group_names().into_iter().map(accept).collect();
        let accepted = serde_json::from_value(accepted).unwrap();
        self.world.edit(|spec| spec.accepted_findings = accepted);
    }

    fn mend(&mut self) -> Result<(), String> {
        let Self { world, setup, .. } = self;
        let past = world.status().history.unwrap_or_default().steps;
        let went_back = world.upgrade.spec.rollback.is_some()
            || past.iter().any(|step| step.outcome == Outcome::RolledBack);
        for minor in setup.first..=setup.last {
            let image = Quality::Good.upload(world, minor);
            world.remap(&version(minor), &image);
        }
        world.edit(|spec| {
            spec.rollback = None;
            spec.retry = Some(u32::MAX);
            spec.template_refresh = TemplateRefresh::Automatic;
        });
        world.aim(&format!("1.{}", setup.last));
        if world.has_image_by_hand || went_back {
            self.accept_plain_images();
        }

        let mut shown = None;
        let mut ran = Steps::new();
        for _ in 0..200 {
            if self.lend_a_hand() {
                if self.world.has_image_by_hand {
                    self.accept_plain_images();
                }
                (shown, ran) = (None, Vec::new());
            }
            let status = self.world.status();
            let is_deleted = self.world.upgrade.metadata.deletion_timestamp.is_some();
            let is_complete = status.phase != Phase::Blocked && self.is_left_to_refit();
            if shown.is_none() && is_complete && !is_deleted {
                let ahead = status
                    .steps
                    .iter()
                    .filter(|step| step.state != StepState::Done);
                shown = Some(
                    ahead
                        .map(|step| format!("{} {} {}", step.group, step.to, step.template))
                        .collect::<Steps>(),
                );
                ran.clear();
            }
            if self.is_over {
                return Ok(());
            }
            if self.world.is_settled() && self.world.snapshot.groups().all(Group::is_done) {
                return self.has_arrived(shown, ran);
            }
            for event in [
                Event::Manager,
                Event::ClusterApi,
                Event::Agents,
                Event::Minutes(1),
                Event::HealthCheck,
            ] {
                self.step(event)?;
                self.note_running(&mut ran, event);
            }
        }
        let status = self.world.status();
        let blockers: Vec<_> = status
            .findings
            .iter()
            .filter(|finding| finding.blocks())
            .map(|finding| &finding.code)
            .collect();
        Err(format!(
            "I5: good images do not end it: {:?} {blockers:?}",
            status.waiting
        ))
    }

    /// Whether no rollout of someone else's is under way or waiting.
    fn is_left_to_refit(&self) -> bool {
        self.world
            .observe()
            .groups()
            .all(|group| match group.running() {
                Some(roll) => !roll.adopted && group.states(&roll.to),
                None => group.outdated().next().is_none(),
            })
    }

    fn note_running(&self, ran: &mut Steps, event: Event) {
        if !matches!(event, Event::Manager) {
            return;
        }
        for group in self.world.observe().groups() {
            let own = group.running().filter(|roll| !roll.adopted);
            let step =
                own.map(|roll| format!("{} {} {}", group.name, roll.to.version, roll.to.image));
            ran.extend(step.filter(|step| !ran.contains(step)));
        }
    }

    /// What is a person's to do: their own templates, a member that a health check does not see
    /// to be broken, and the Machines of an OnDelete group.
    fn lend_a_hand(&mut self) -> bool {
        let mut has_edited = false;
        let observed = self.world.observe();
        for group in observed.groups() {
            let is_refits = group
                .running()
                .is_some_and(|roll| !roll.adopted && group.states(&roll.to));
            let template = self.world.group(&group.name).template.name.clone();
            let good = [
                format!("Good-{}", group.version),
                format!("kube-{}", group.version),
            ];
            let is_good = self
                .world
                .image_in(&template)
                .is_some_and(|image| good.contains(&image));
            let is_editable =
                group.rollout != Rollout::ByProvider && self.setup.backend != Backend::InPlace;
            if !is_refits
                && !is_good
                && is_editable
                && !group.lags
                && !observed.is_kept_from_growing(group)
            {
                self.world.point_at(&group.name, &good[0]);
                self.world.edit(|_| {});
                has_edited = true;
            }
            let has_no_pods = |machine: &&Machine| {
                self.world
                    .sick
                    .contains(&self.world.vms[&machine.name].image)
            };
            let originals = group
                .those(Standing::Original)
                .filter(|_| group.role == Role::ControlPlane);
            let broken: Vec<_> = originals.filter(has_no_pods).collect();
            broken
                .iter()
                .for_each(|machine| self.world.delete_by_hand(&machine.name));
            let is_whole = group
                .machines
                .iter()
                .all(|it| it.deleting.is_none() && (it.is_available() || !group.is_current(it)));
            if group.rollout == Rollout::OnDelete
                && is_whole
                && !observed.is_kept_from_growing(group)
            {
                group
                    .outdated()
                    .take(1)
                    .for_each(|machine| self.world.delete_by_hand(&machine.name));
            }
        }
        has_edited
    }

    fn has_arrived(&mut self, shown: Option<Steps>, mut ran: Steps) -> Result<(), String> {
        let target = version(self.setup.last);
        for (_, machine) in self.world.snapshot.machines() {
            let kubelet = &self.world.vms[&machine.name].kubelet;
            ensure!(
                kubelet.as_ref() == Some(&target),
                "I5: up to date, with {} on {kubelet:?}",
                machine.name
            );
        }
        self.watch.order.all_has_ended(&self.world)?;
        let stated = &self.world.kubeadm_config["kubernetesVersion"];
        ensure!(
            *stated == target,
            "I8: kubeadm's configuration is left at {stated}"
        );
        // A plan cannot know that a group's former image is bad.
        let is_sound = |step: &String| {
            step.contains(" Good-") || step.contains(" kube-") || step.ends_with(' ')
        };
        if let Some(mut shown) = shown.filter(|shown| shown.iter().all(is_sound)) {
            // One that was all but done when it was shown is never seen running.
            shown.retain(|step| ran.contains(step) || !self.was_made(step));
            shown.sort();
            shown.dedup();
            ran.sort();
            ensure!(
                shown == ran,
                "I6: the plan showed {shown:?}, and {ran:?} ran"
            );
        }
        for _ in 0..2 {
            self.world.roll_all();
            self.world.now += jiff::SignedDuration::from_hours(1);
            let actions = self.world.plan().actions;
            ensure!(
                actions.is_empty(),
                "I9: a settled manager writes {actions:?}"
            );
        }
        Ok(())
    }

    fn was_made(&self, step: &str) -> bool {
        let history = self
            .world
            .snapshot
            .history
            .iter()
            .flat_map(|history| &history.steps);
        let mut past = history.map(|past| {
            (
                format!("{} {} ", past.group, past.to),
                format!("{} {} ", past.group, past.from),
            )
        });
        past.any(|(to, from)| step.starts_with(&to) || step.starts_with(&from))
    }

    fn nothing_is_left(&mut self) -> Result<(), String> {
        self.world
            .group_names()
            .iter()
            .for_each(|name| self.world.apply_topology(name));
        for (group, setup) in self.world.snapshot.groups().zip(&self.setup.groups) {
            let name = &group.name;
            ensure!(
                group.pace == setup.pace(),
                "I8: {name} is left with {:?}",
                group.pace
            );
            ensure!(
                !group.has_gate() && group.skipped_checks.is_empty(),
                "I8: {name} keeps a gate or a waiver"
            );
            ensure!(
                group
                    .sets
                    .iter()
                    .all(|set| set.floor.is_none() && set.ceiling.is_none()),
                "I8: {name} keeps a bound"
            );
            for machine in &group.machines {
                let is_marked = machine.annotations.values().any(|by| by == names::MANAGER);
                ensure!(
                    machine.hold == Hold::Free && !is_marked,
                    "I8: {} keeps a mark",
                    machine.name
                );
            }
        }
        ensure!(self.world.snapshot.spares.is_empty(), "I8: a spare is left");
        Ok(())
    }

    pub(super) fn describe(&self) -> String {
        let mut lines = Vec::new();
        for group in self.world.observe().groups() {
            let roll = serde_json::json!(group.running());
            lines.push(format!(
                "{} x{} {} {}: {roll}",
                group.name, group.replicas, group.version, group.template.name
            ));
            lines.extend(group.sets.iter().map(|set| format!("  {set:?}")));
            for machine in &group.machines {
                let (name, standing, image) = (
                    &machine.name,
                    group.standing(machine),
                    &self.world.vms[&machine.name].image,
                );
                let (current, available) = (group.is_current(machine), machine.is_available());
                lines.push(format!("  {name} {image} {:?} {standing:?} {:?} current={current} available={available}", machine.set, machine.hold));
            }
        }
        lines.join("\n")
    }
}

/// Whether Refit answers for the Machines that the group is making.
fn is_held_on_trial(group: &Group) -> bool {
    group
        .running()
        .is_some_and(|roll| roll.in_place.is_none() && roll.given_up.is_none())
        && group.rollout != Rollout::ByProvider
}
