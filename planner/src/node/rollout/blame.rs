//! Which items a node's failure is put down to.

use refit_crds::node::{NodePhase, SettingError};

use super::member::Member;
use crate::node::merge::entry_key;

/// The first of the node's errors that is this item's.
pub(super) fn failure<'a>(member: &Member<'a>, item: &str) -> Option<&'a str> {
    let status = member
        .status()
        .filter(|_| member.phase == NodePhase::Failed)?;
    let blamed = |error: &SettingError| culprits(member, error).contains(&item);
    match &status.errors[..] {
        [] => blamed(&SettingError::default()).then_some(&status.message),
        errors => errors
            .iter()
            .find(|error| blamed(error))
            .map(|error| &*error.message),
    }
}

/// The items that set the entry; failing that, the section; failing that, anything. Changed ones go first.
fn culprits<'a>(member: &Member<'a>, error: &SettingError) -> Vec<&'a str> {
    let entry = format!("[{}]", entry_key(&error.section, &error.key));
    let in_section = |setting: &str| setting.split(['.', '[']).next() == Some(&error.section);
    let tests: [&dyn Fn(&str) -> bool; 3] = [
        &|it| in_section(it) && it.contains(&entry),
        &in_section,
        &|_| true,
    ];
    let spec = &member.config.spec;
    let setters = tests.iter().map(|test| -> Vec<_> {
        spec.items
            .iter()
            .filter(|item| item.settings.iter().any(|setting| test(setting)))
            .collect()
    });
    let mut suspects = setters
        .into_iter()
        .find(|items| !items.is_empty())
        .unwrap_or_default();
    if suspects
        .iter()
        .any(|item| !spec.unchanged.contains(&item.digest))
    {
        suspects.retain(|item| !spec.unchanged.contains(&item.digest));
    }
    suspects
        .into_iter()
        .map(|item| item.name.as_str())
        .collect()
}
