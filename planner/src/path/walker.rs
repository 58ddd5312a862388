//! Moves one group at a time along the map, and notes each step.

use refit_crds::{
    finding::Finding, provider::InfrastructureProvider, upgrade::TemplateRefresh, version::Version,
};

use super::{
    channel,
    step::{Path, excused_offline, image_of, plan_step, template_missing},
};
use crate::{
    choice::{Choice, Want, choose_source},
    cluster::{Group, Input, Rollout, pin},
    findings::{Code, as_warning},
};

/// Where a group stands at some point of the walk.
pub struct Position<'a> {
    pub group: &'a Group,
    pub version: Version,
    /// The image to take as the group's, in place of the one in its machine template.
    image: Option<&'a str>,
    has_moved: bool,
}

impl<'a> Position<'a> {
    pub fn of(group: &'a Group) -> Self {
        Self {
            group,
            version: group.version.clone(),
            image: None,
            has_moved: false,
        }
    }

    /// Where the group stood before its running roll.
    pub fn before_roll(group: &'a Group) -> Self {
        let Some(roll) = group.running() else {
            return Self::of(group);
        };
        Self {
            version: roll.from.version.clone(),
            image: Some(&roll.from.image),
            ..Self::of(group)
        }
    }
}

/// A version, with the map's entry if the group is to take that.
pub struct Pick<'a> {
    pub version: &'a Version,
    choice: Option<Choice<'a>>,
}

pub struct Walker<'a> {
    pub input: Input<'a>,
    pub provider: &'a InfrastructureProvider,
    pub path: Path<'a>,
}

impl<'a> Walker<'a> {
    fn choose(&self, group: &Group, want: Want) -> Result<Choice<'a>, Finding> {
        pin::choose(self.input.spec, self.provider, &group.name, want)
    }

    pub fn pick(&self, group: &Group, want: Want) -> Result<Pick<'a>, Finding> {
        let want = channel::narrow(self.input, want);
        if !self.input.takes_sources() {
            let choice = self.choose(group, want)?;
            return Ok(Pick {
                version: choice.version(),
                choice: Some(choice),
            });
        }
        let version = choose_source(self.provider, want)?;
        let choice = self.choose(group, Want::Exact(version)).ok();
        // Other providers refuse any change to a machine that exists.
        let choice = choice.filter(|_| group.has_refit_machines());
        Ok(Pick { version, choice })
    }

    pub fn advance(&mut self, position: &mut Position<'a>, want: Want) {
        match self.pick(position.group, want) {
            Ok(pick) => self.step(position, pick.version.clone(), pick.choice.as_ref()),
            Err(blocker) => self.path.stop(blocker),
        }
    }

    /// The last step of a group: to the target, or to another template of the version that it has.
    pub fn arrive(&mut self, position: &mut Position<'a>, want: Want) {
        if !self.has_arrived(position, want) {
            self.advance(position, want);
        } else if !position.has_moved && position.group.rollout != Rollout::ByProvider {
            // Where nothing shows a Machine's image, the end of a refresh could not be told.
            self.refresh(position);
        }
    }

    /// A running version is never lowered unasked.
    fn has_arrived(&self, position: &Position, want: Want) -> bool {
        let at = &position.version;
        match (want, channel::narrow(self.input, want)) {
            (Want::Exact(version), _) => version == at,
            _ if at.minor() != want.minor() => false,
            // A release's patch is due even if the map lacks it.
            (_, Want::Exact(patch)) => patch <= at,
            _ => !self
                .pick(position.group, want)
                .is_ok_and(|pick| pick.version > at),
        }
    }

    fn refresh(&mut self, position: &mut Position<'a>) {
        let (input, group) = (self.input, position.group);
        let choice = match self.choose(group, Want::Exact(&position.version)) {
            Ok(choice) => choice,
            Err(_) if input.takes_sources() => return,
            Err(finding) => return self.warn(finding),
        };
        let image = image_of(&choice);
        let Some(field) = input.snapshot.field(&group.template) else {
            return self.warn(template_missing(input, group));
        };
        let has_image = match position.image {
            Some(before) => image.answers_to(before),
            None => field.holds(image),
        };
        let keeps_nodes = input.in_place() && group.has_refit_machines();
        // Those who upgrade in place have not agreed to lose their nodes to a refresh.
        let is_automatic = input.spec.template_refresh == TemplateRefresh::Automatic
            && keeps_nodes == input.in_place();
        let approved = input.spec.approved_templates.get(&group.name);
        if !has_image && (is_automatic || approved.is_some_and(|name| name == image.name)) {
            return self.step(position, position.version.clone(), Some(&choice));
        }
        choice
            .findings()
            .into_iter()
            .for_each(|finding| self.warn(finding));
        if has_image {
            return;
        }
        if let Err(finding) = field.rotate(image) {
            return self.warn(excused_offline(input, finding));
        }
        let (name, cluster) = (&group.name, &input.spec.cluster_name);
        let present = field.read().unwrap_or_default();
        let message = format!(
            "{name} uses {present}, and the map now gives {}",
            image.name
        );
        let effect = if keeps_nodes {
            "move its template"
        } else {
            "replace its nodes"
        };
        let remedy = format!("Run `refit approve {cluster} --group {name}` to {effect}.");
        self.warn(Code::TemplateOutdated.warning(name, message, remedy));
        self.path.outdated.push((group, image.name));
    }

    fn warn(&mut self, finding: Finding) {
        self.path.findings.push(as_warning(finding));
    }

    fn step(&mut self, position: &mut Position<'a>, to: Version, choice: Option<&Choice<'a>>) {
        let from = std::mem::replace(&mut position.version, to.clone());
        position.has_moved = true;
        let (step, findings) = plan_step(self.input, position.group, from, to, choice);
        self.path.findings.extend(findings);
        if !self.path.broken {
            self.path.steps.push(step);
        }
    }
}
