//! What a rollback undoes: the cluster's last change of minor, patch or image.

use std::collections::BTreeMap;

use refit_crds::{
    history::History,
    roll::Roll,
    upgrade::{ClusterUpgrade, GroupStatus, Pin, Role},
    version::{Minor, Version},
};

pub enum WayBack {
    /// The control plane's version in the minor before.
    Minor(Version),
    /// By group, its former patch and image.
    Former(BTreeMap<String, Pin>),
}

/// Rolls that are part of one change give the same.
#[derive(PartialEq)]
enum Change<'a> {
    Minor { goal: &'a Version },
    Patch { goal: &'a Version },
    Image(&'a str),
}

/// A roll to another size, or one that someone else started at the same version, is none.
fn change_of(roll: &Roll) -> Option<Change<'_>> {
    let (version, image) = match &roll.given_up {
        Some(given_up) => (&given_up.version, &given_up.image),
        None => (&roll.to.version, &roll.to.image),
    };
    let goal = &roll.goal;
    if version.minor() != roll.from.version.minor() {
        Some(Change::Minor { goal })
    } else if *version != roll.from.version {
        Some(Change::Patch { goal })
    } else {
        (*image != roll.from.image && !roll.adopted).then_some(Change::Image(image))
    }
}

/// `running` is the highest minor of any group.
pub fn way_back(
    upgrade: &ClusterUpgrade,
    groups: &[GroupStatus],
    history: &History,
    running: Minor,
) -> Result<WayBack, String> {
    let (cluster, arguments) = (&upgrade.spec.cluster_name, upgrade.cluster_arguments());
    let rolls = groups
        .iter()
        .filter_map(|group| Some((&group.name, group.roll.as_ref()?)));
    let changes = rolls
        .clone()
        .filter_map(|(_, roll)| Some((roll, change_of(roll)?)));
    let Some((last, change)) = changes.max_by_key(|(roll, _)| roll.started.0) else {
        return minor_before(cluster, groups, history, running);
    };
    let stands = |roll: &Roll| roll.given_up.is_none() && !roll.returns;
    let made: Vec<_> = rolls
        .filter(|(_, roll)| stands(roll) && change_of(roll).as_ref() == Some(&change))
        .collect();
    if made.is_empty() || last.returns {
        return Err(format!(
            "the last change of {cluster} has been taken back already. `refit abort {arguments}` gives up its target, and --to names a minor"
        ));
    }
    if matches!(change, Change::Minor { .. }) {
        return minor_before(cluster, groups, history, running);
    }
    let former = made.into_iter().map(|(group, roll)| {
        let (kube_version, template) = (roll.from.version.clone(), roll.from.image.clone());
        if template.is_empty() {
            return Err(format!("the image that {group} ran at {kube_version} is not known: use `refit upgrade {arguments} --to {kube_version}`"));
        }
        Ok((group.clone(), Pin { kube_version, template }))
    });
    former.collect::<Result<_, _>>().map(WayBack::Former)
}

fn minor_before(
    cluster: &str,
    groups: &[GroupStatus],
    history: &History,
    running: Minor,
) -> Result<WayBack, String> {
    let below = running.previous();
    let control_plane = groups
        .iter()
        .filter(|group| group.role == Role::ControlPlane);
    let recorded = control_plane.filter_map(|group| Some(&group.roll.as_ref()?.from.version));
    let past = history
        .steps
        .iter()
        .rev()
        .filter(|step| step.role == Role::ControlPlane);
    let mut versions = recorded.chain(past.map(|step| &step.from));
    let version = versions.find(|version| version.minor() == below);
    let unknown = || {
        format!(
            "{cluster} is not known to have run {below}, so there is nothing to go back to. To go there anyway, add --to {below}"
        )
    };
    version.cloned().map(WayBack::Minor).ok_or_else(unknown)
}
