//! A path, drawn as groups against versions.

use std::collections::BTreeSet;

use refit_crds::{
    upgrade::{Step, UpgradeStatus},
    version::Version,
};

pub struct Grid {
    pub versions: BTreeSet<Version>,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub group: String,
    pub cells: Vec<Cell>,
}

pub struct Cell {
    /// The group sets out from this version.
    pub start: bool,
    /// The group's line runs through it.
    pub on_path: bool,
    /// Each with its place in the order.
    pub steps: Vec<(usize, Step)>,
}

impl Grid {
    pub fn of(status: &UpgradeStatus) -> Self {
        let ends = status.steps.iter().flat_map(|step| [&step.from, &step.to]);
        let versions: BTreeSet<_> = ends
            .chain(status.groups.iter().map(|group| &group.version))
            .cloned()
            .collect();
        let rows = status.groups.iter().map(|group| {
            let numbered = (1..).zip(&status.steps);
            let own: Vec<_> = numbered
                .filter(|(_, step)| step.group == group.name && step.role == group.role)
                .collect();
            let first = own.first().map_or(&group.version, |(_, step)| &step.from);
            let last = own.last().map_or(first, |(_, step)| &step.to);
            let cell = |version: &Version| Cell {
                start: version == first,
                on_path: first != last && (first.min(last)..=first.max(last)).contains(&version),
                steps: own
                    .iter()
                    .filter(|(_, step)| step.to == *version)
                    .map(|&(at, it)| (at, it.clone()))
                    .collect(),
            };
            Row {
                group: group.name.clone(),
                cells: versions.iter().map(cell).collect(),
            }
        });
        Self {
            rows: rows.collect(),
            versions,
        }
    }
}
