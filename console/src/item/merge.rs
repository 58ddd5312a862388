//! Joins two edits of one item.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::change;

/// The fields that tell one row of a list from the others.
const NAMING: [&str; 6] = ["path", "name", "username", "param", "key", "host"];

/// A field that both have changed, to different values. An empty one was removed.
#[derive(Debug, PartialEq)]
pub struct Clash {
    pub field: String,
    pub theirs: String,
    pub mine: String,
}

#[derive(Clone, Copy)]
pub struct Edits<'a> {
    /// What both began with.
    pub base: &'a Value,
    pub mine: &'a Value,
    pub theirs: &'a Value,
}

/// Both edits. Where they clash it has mine.
pub fn merge(edits: Edits) -> (Value, Vec<Clash>) {
    let mut clashes = Vec::new();
    (merge_at("", edits, &mut clashes), clashes)
}

fn merge_at(field: &str, edits: Edits, clashes: &mut Vec<Clash>) -> Value {
    let Edits { base, mine, theirs } = edits;
    if mine == base || mine == theirs {
        return theirs.clone();
    }
    if theirs == base {
        return mine.clone();
    }
    if let (Value::Object(my_fields), Value::Object(their_fields)) = (mine, theirs) {
        let names: BTreeSet<_> = my_fields.keys().chain(their_fields.keys()).collect();
        let mut merged = Map::new();
        for name in names {
            let [base, mine, theirs] = [base, mine, theirs].map(|record| &record[name]);
            let inner = format!("{field}.{name}");
            let value = merge_at(&inner, Edits { base, mine, theirs }, clashes);
            merged.extend((!value.is_null()).then(|| (name.clone(), value)));
        }
        return merged.into();
    }
    merge_rows(field, edits, clashes).unwrap_or_else(|| {
        clashes.push(Clash {
            field: field.trim_start_matches('.').into(),
            theirs: shown(theirs),
            mine: shown(mine),
        });
        mine.clone()
    })
}

/// Absent unless these are lists whose rows can be told apart.
fn merge_rows(field: &str, edits: Edits, clashes: &mut Vec<Clash>) -> Option<Value> {
    let lists = [
        named_rows(edits.base)?,
        named_rows(edits.mine)?,
        named_rows(edits.theirs)?,
    ];
    let (mut seen, mut merged) = (BTreeSet::new(), Vec::new());
    let [_, my_rows, their_rows] = &lists;
    for (name, _) in their_rows.iter().chain(my_rows) {
        if seen.insert(name) {
            let [base, mine, theirs] = lists.each_ref().map(|rows| {
                let found = rows.iter().find(|(other, _)| other == name);
                found.map_or(&Value::Null, |(_, row)| *row)
            });
            let inner = format!("{field}[{name}]");
            merged.push(merge_at(&inner, Edits { base, mine, theirs }, clashes));
        }
    }
    merged.retain(|row| !row.is_null());
    Some(merged.into())
}

fn named_rows(list: &Value) -> Option<Vec<(String, &Value)>> {
    let rows = match list {
        Value::Null => &[][..],
        list => list.as_array()?,
    };
    let name_of = |row: &Value| match row {
        Value::Object(_) => {
            Vec::from_iter(NAMING.iter().filter_map(|it| row[it].as_str())).join(" ")
        }
        plain => shown(plain),
    };
    let named: Vec<_> = rows.iter().map(|row| (name_of(row), row)).collect();
    let names: BTreeSet<_> = named.iter().map(|(name, _)| name.as_str()).collect();
    let are_distinct = names.len() == rows.len() && !names.contains("");
    are_distinct.then_some(named)
}

fn shown(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => change::yaml(other).trim_end().into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn merged(base: Value, mine: Value, theirs: Value) -> (Value, Vec<String>) {
        let (base, mine, theirs) = (&base, &mine, &theirs);
        let (value, clashes) = merge(Edits { base, mine, theirs });
        let describe = |it: &Clash| format!("{}: {} | {}", it.field, it.theirs, it.mine);
        (value, clashes.iter().map(describe).collect())
    }

    #[test]
    fn changes_of_different_fields_and_rows_are_all_kept() {
        let outcome = merged(
            json!({"priority": 1, "swap": {}, "files": [{"path": "/a", "mode": "0600"}, {"path": "/b"}]}),
            json!({"priority": 1, "files": [{"path": "/a", "mode": "0644"}, {"path": "/b"}, {"path": "/mine"}]}),
            json!({"priority": 2, "swap": {}, "files": [{"path": "/theirs"}, {"path": "/a", "mode": "0600", "content": "x"}]}),
        );
        let files = json!([{"path": "/theirs"}, {"path": "/a", "mode": "0644", "content": "x"}, {"path": "/mine"}]);
        assert_eq!(outcome, (json!({"priority": 2, "files": files}), vec![]));
    }

    #[test]
    fn a_field_that_both_changed_is_named_with_both_values() {
        let mine = json!({"priority": 2, "files": [{"path": "/a", "content": "mine"}], "twice": ["a", "a", "b"]});
        let (value, clashes) = merged(
            json!({"priority": 1, "files": [{"path": "/a", "content": "old"}], "twice": ["a", "a"]}),
            mine.clone(),
            json!({"priority": 3, "twice": ["a"]}),
        );
        assert_eq!(value, mine);
        let fields = Vec::from_iter(clashes.iter().flat_map(|it| it.split(':').next()));
        assert_eq!(fields, ["files[/a]", "priority", "twice"]);
        assert_eq!(clashes[1], "priority: 3 | 2");
    }
}
