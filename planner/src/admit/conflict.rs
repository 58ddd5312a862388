//! Refit does not fight for ever with a tool that keeps changing a group's version or template.

use refit_crds::{
    finding::Finding,
    wording::{Text, text},
};

use crate::{
    cluster::{Group, Input},
    findings::Code,
};

/// How often Refit patches again after someone puts a group back.
const LIMIT: u32 = 2;

/// How often the group has been put back under the present spec, counting now.
pub fn count(input: Input, group: &Group) -> u32 {
    let recorded = group
        .roll
        .as_ref()
        .filter(|roll| roll.generation == input.generation());
    recorded.map_or(0, |roll| roll.reverts + u32::from(group.is_put_back()))
}

pub fn finding(input: Input, group: &Group) -> Option<Finding> {
    let count = Some(count(input, group)).filter(|count| *count > LIMIT)?;
    let owners = group.rivals.iter();
    let owners: Vec<_> = owners
        .map(|(manager, field)| text!("{manager} owns {field}", manager, field))
        .collect();
    let owners = match owners.is_empty() {
        true => text!("no field manager is recorded"),
        false => Text::join(owners, ", "),
    };
    let (name, cluster) = (&group.name, input.cluster_arguments());
    Some(Code::FieldConflict.blocker(
        name,
        text!("the version or template of {name} was put back {count} times: {owners}", name, count, owners),
        text!("Make that tool leave these fields alone, then run `refit pause {cluster}` and `refit resume {cluster}`.", cluster)))
}
