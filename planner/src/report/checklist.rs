//! All that is running and to come, in order: tasks, moves, backups and steps.

use refit_crds::{
    logbook::{Kind, Logbook, Occasion, State, TaskTime},
    upgrade::{ChecklistItem, Unapproved},
    version::Version,
};

use crate::{
    admit::approval,
    checklist::{has_begun, lacks_preparation, needs_backup, state_of},
    cluster::{Group, Input},
    path::{
        PlannedStep,
        add_ons::{self, PlannedMove},
    },
};

struct List<'a> {
    input: Input<'a>,
    book: &'a Logbook,
    items: Vec<ChecklistItem>,
}

/// Empty where there is nothing but steps.
pub fn checklist(
    input: Input,
    book: &Logbook,
    steps: &[PlannedStep],
    unapproved: Option<&Unapproved>,
) -> Vec<ChecklistItem> {
    let mut list = List {
        input,
        book,
        items: Vec::new(),
    };
    let mut moves = add_ons::moves(input, steps).list;
    let just_ended = input
        .snapshot
        .logbook
        .open_move()
        .filter(|_| book.open_move().is_none());
    moves.retain(|it| {
        just_ended.is_none_or(|entry| entry.name != it.add_on.name || entry.to != it.to)
    });
    let mut ended: Vec<_> = book.open.iter().filter(|it| it.outcome.is_some()).collect();
    ended.sort_by_key(|occasion| occasion.group.is_none());
    for occasion in ended {
        list.tasks(
            occasion.present_time(),
            occasion.group.as_deref(),
            Some(occasion),
        );
    }

    let upgrade = list.going_on(None);
    let mut groups = input.snapshot.groups();
    let is_ahead = !steps.is_empty()
        || !moves.is_empty()
        || groups.any(|it| lacks_preparation(input, book, it));
    if is_ahead {
        list.tasks(TaskTime::BeforeUpgrade, None, upgrade);
    }
    input
        .snapshot
        .groups()
        .for_each(|group| list.running_step(group));
    for place in 0..=steps.len() {
        for planned in moves.iter().filter(|it| it.place == place) {
            list.add_on(planned, unapproved);
        }
        if let Some(step) = steps.get(place) {
            list.coming_step(step, place == 0);
        }
    }
    if is_ahead || upgrade.is_some() {
        list.tasks(TaskTime::AfterUpgrade, None, None);
    }
    if list.items.iter().all(|item| item.kind == Kind::Step) {
        list.items.clear();
    }
    list.items
}

impl<'a> List<'a> {
    fn add(&mut self, kind: Kind, name: &str, detail: String, state: State) {
        let name = name.into();
        self.items.push(ChecklistItem {
            kind,
            name,
            detail,
            state,
            approval: None,
        });
    }

    fn going_on(&self, group: Option<&str>) -> Option<&'a Occasion> {
        self.book
            .occasion_of(group)
            .filter(|it| it.outcome.is_none())
    }

    fn tasks(&mut self, time: TaskTime, group: Option<&str>, occasion: Option<&Occasion>) {
        let spec = self.input.spec;
        let detail = match (time, group.unwrap_or_default()) {
            (TaskTime::BeforeUpgrade, _) => "before the upgrade".into(),
            (TaskTime::BeforeStep, group) => format!("before the step of {group}"),
            (TaskTime::AfterStep, group) => format!("after the step of {group}"),
            (TaskTime::AfterUpgrade, _) => "after the upgrade".into(),
        };
        for task in spec.tasks_at(time) {
            let state = occasion.map_or(State::Pending, |it| state_of(spec, self.book, it, task));
            if state != State::Done {
                self.add(Kind::Task, &task.name, String::clone(&detail), state);
            }
        }
    }

    fn preparation(&mut self, group: &Group, occasion: Option<&Occasion>) {
        let listed = self.items.len();
        self.tasks(TaskTime::BeforeStep, Some(&group.name), occasion);
        let is_taken = occasion.is_some_and(|it| self.book.last_backup(it).is_some());
        if needs_backup(self.input, group) && !is_taken {
            let is_its_turn = occasion.is_some() && self.items.len() == listed;
            let state = if is_its_turn {
                State::Running
            } else {
                State::Pending
            };
            self.add(
                Kind::Backup,
                "etcd",
                format!("before the step of {}", group.name),
                state,
            );
        }
    }

    fn step(&mut self, group: &Group, from: &Version, to: &Version, state: State) {
        self.add(
            Kind::Step,
            &group.name,
            format!("from {from} to {to}"),
            state,
        );
    }

    fn running_step(&mut self, group: &Group) {
        let occasion = self
            .going_on(Some(&group.name))
            .filter(|it| has_begun(it, group));
        let is_unprepared = lacks_preparation(self.input, self.book, group);
        if is_unprepared {
            self.preparation(group, occasion);
        }
        if let Some(roll) = group.running().filter(|_| !group.is_put_back()) {
            self.step(group, &roll.from.version, &roll.to.version, State::Running);
        }
        if occasion.is_some() || is_unprepared {
            self.tasks(TaskTime::AfterStep, Some(&group.name), None);
        }
    }

    fn coming_step(&mut self, step: &PlannedStep, is_next: bool) {
        let group = step.group;
        let occasion = self.going_on(Some(&group.name));
        self.preparation(
            group,
            occasion.filter(|it| is_next && !has_begun(it, group)),
        );
        self.step(group, &step.from, &step.to, State::Pending);
        self.tasks(TaskTime::AfterStep, Some(&group.name), None);
    }

    fn add_on(&mut self, planned: &PlannedMove, unapproved: Option<&Unapproved>) {
        let PlannedMove {
            add_on, from, to, ..
        } = planned;
        let open = self
            .book
            .open_move()
            .filter(|it| it.name == add_on.name && it.to == *to);
        let mut waiting = unapproved.iter().flat_map(|it| &it.plan);
        let lacks_approval =
            waiting.any(|it| Some(it) == approval::describe_move(planned).as_ref());
        self.items.push(ChecklistItem {
            kind: Kind::AddOn,
            name: add_on.name.clone(),
            detail: format!("from {from} to {to}"),
            state: open.map_or(State::Pending, |entry| entry.state),
            approval: lacks_approval.then(|| approval::level_of_plan(self.input)),
        });
    }
}
