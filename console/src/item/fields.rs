//! A spec as the inputs of a form, and back. A value that the user leaves alone comes back exactly as it was.
//!
//! An input is named by its path, such as `spec.files.0.mode`. `PATH:rows` lists the rows that are there, and
//! `PATH:was` holds, as JSON, a value that its text does not give back: an empty string, say, or one with CRLF.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::shape::{Leaf, Rows, SPEC, Shape};

pub const ROOT: &str = "spec";

/// In `PATH:rows`, a list that is there and has no row.
const NO_ROWS: &str = "none";

#[derive(Default)]
pub struct Fields(pub BTreeMap<String, String>);

pub fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// What is left of a text that has been through a browser.
fn normal(text: &str) -> String {
    text.replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace('\0', "\u{fffd}")
}

fn read(leaf: &Leaf, text: &str) -> Option<Value> {
    let typed = match leaf {
        _ if text.is_empty() => return None,
        Leaf::Line | Leaf::Document => None,
        Leaf::Number => text.trim().parse::<i64>().ok().map(Value::from),
        Leaf::Any => serde_json::from_str(text).ok(),
        Leaf::Choice(allowed) => allowed.iter().find(|value| text_of(value) == text).cloned(),
    };
    Some(typed.unwrap_or_else(|| normal(text).into()))
}

impl Fields {
    pub fn of(spec: &Value) -> Self {
        let mut fields = Self::default();
        fields.spread(&SPEC, spec, ROOT);
        fields
    }

    pub fn spec(&self) -> Result<Value, String> {
        Ok(self.gather(&SPEC, ROOT)?.unwrap_or_default())
    }

    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn rows(&self, path: &str) -> BTreeSet<u16> {
        self.text(&format!("{path}:rows"))
            .split(',')
            .flat_map(str::parse)
            .collect()
    }

    pub fn count_rows(&self) -> usize {
        self.0
            .iter()
            .filter(|(name, _)| name.ends_with(":rows"))
            .map(|(_, rows)| rows.split(',').count())
            .sum()
    }

    fn set_rows(&mut self, path: &str, rows: impl IntoIterator<Item = u16>) {
        let rows = Vec::from_iter(rows.into_iter().map(|row| row.to_string())).join(",");
        let rows = if rows.is_empty() {
            NO_ROWS.into()
        } else {
            rows
        };
        self.0.insert(format!("{path}:rows"), rows);
    }

    /// Returns the new row's path.
    pub fn add_row(&mut self, path: &str) -> String {
        let rows = self.rows(path);
        let row = rows.last().map_or(0, |last| last.saturating_add(1));
        self.set_rows(path, rows.into_iter().chain([row]));
        format!("{path}.{row}")
    }

    /// Returns the path of the rows that it was among.
    pub fn remove_row(&mut self, row_path: &str) -> String {
        let (path, row) = row_path.rsplit_once('.').unwrap_or_default();
        self.set_rows(
            path,
            self.rows(path)
                .into_iter()
                .filter(|other| other.to_string() != row),
        );
        path.into()
    }

    fn spread(&mut self, shape: &Shape, value: &Value, path: &str) {
        match shape {
            _ if value.is_null() => {}
            Shape::Leaf(leaf) => {
                if read(leaf, &text_of(value)).as_ref() != Some(value) {
                    self.0.insert(format!("{path}:was"), value.to_string());
                }
                self.0.insert(path.into(), text_of(value));
            }
            Shape::Record(fields) => {
                fields.iter().for_each(|it| {
                    self.spread(&it.shape, &value[&it.name], &format!("{path}.{}", it.name))
                });
            }
            Shape::Rows(kind, row) => {
                let pair = |(key, value)| json!({"key": key, "value": value});
                let values = match kind {
                    Rows::AtMostOne => vec![value.clone()],
                    Rows::List => value.as_array().cloned().unwrap_or_default(),
                    Rows::Map => value.as_object().into_iter().flatten().map(pair).collect(),
                };
                self.set_rows(path, (0..u16::MAX).take(values.len()));
                values
                    .iter()
                    .enumerate()
                    .for_each(|(at, value)| self.spread(row, value, &format!("{path}.{at}")));
            }
        }
    }

    fn gather(&self, shape: &Shape, path: &str) -> Result<Option<Value>, String> {
        Ok(match shape {
            Shape::Leaf(leaf) => {
                let was = serde_json::from_str(self.text(&format!("{path}:was"))).ok();
                was.filter(|was| normal(&text_of(was)) == normal(self.text(path)))
                    .or_else(|| read(leaf, self.text(path)))
            }
            Shape::Record(fields) => {
                let mut record = Map::new();
                for field in fields {
                    let value = self.gather(&field.shape, &format!("{path}.{}", field.name))?;
                    record.extend(value.map(|value| (field.name.clone(), value)));
                }
                Some(record.into())
            }
            Shape::Rows(kind, row) => {
                let values = self
                    .rows(path)
                    .into_iter()
                    .map(|at| self.gather(row, &format!("{path}.{at}")));
                let mut values: Vec<_> = values
                    .filter_map(Result::transpose)
                    .collect::<Result<_, _>>()?;
                match kind {
                    // No keys revokes them, while no field leaves them.
                    Rows::List if values.is_empty() && path.ends_with(".sshkeys") => {
                        (self.text(&format!("{path}:rows")) == NO_ROWS).then(|| json!([]))
                    }
                    _ if values.is_empty() => None,
                    Rows::AtMostOne => values.pop(),
                    Rows::List => Some(values.into()),
                    Rows::Map => Some(map_of(values, path)?),
                }
            }
        })
    }
}

fn map_of(pairs: Vec<Value>, path: &str) -> Result<Value, String> {
    let mut map = Map::new();
    for pair in pairs.iter().filter(|pair| **pair != json!({})) {
        let key = text_of(&pair["key"]);
        if map
            .insert(key.clone(), pair.get("value").cloned().unwrap_or(json!("")))
            .is_some()
        {
            return Err(format!("{path} has the key {key:?} twice"));
        }
    }
    Ok(map.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn through_a_browser(spec: &Value) -> Fields {
        let sent = |(name, text): (String, String)| (name, normal(&text).replace('\n', "\r\n"));
        Fields(Fields::of(spec).0.into_iter().map(sent).collect())
    }

    #[test]
    fn what_is_left_alone_comes_back_as_it_was() {
        let every: Value = serde_saphyr::from_str(include_str!(
            "../../../examples/node-config/every-field.yaml"
        ))
        .unwrap();
        let awkward = json!({
            "nodeconfigselector": {"node-role.kubernetes.io/control-plane": ""},
            "files": [{"path": "/a", "content": ""}, {"path": "/b", "content": "\none\r\ntwo\r\0"}],
            "runtimecfg": {"configSections": [{"path": "x", "params": [{"key": "a", "value": "6"}, {"key": "b", "value": [1]}]}]},
            "kubeapi": {"audit": {}, "resources": {"limits": {"cpu": "2"}}},
        });
        for spec in [&every["spec"], &awkward] {
            assert_eq!(through_a_browser(spec).spec().as_ref(), Ok(spec));
        }
    }

    #[test]
    fn removing_a_users_last_key_leaves_an_empty_list() {
        let users =
            |keys| json!({"users": [{"username": "a", "sshkeys": keys}, {"username": "b"}]});
        let mut fields = through_a_browser(&users(json!(["key"])));
        fields.remove_row("spec.users.0.sshkeys.0");
        assert_eq!(fields.spec(), Ok(users(json!([]))));
        assert_eq!(through_a_browser(&users(json!([]))).spec(), fields.spec());
    }

    #[test]
    fn rows_come_and_go_and_a_repeated_key_is_refused() {
        let mut fields = through_a_browser(
            &json!({"files": [{"path": "/a"}, {"path": "/b", "content": ""}], "swap": {}}),
        );
        fields.remove_row("spec.files.0");
        fields.remove_row("spec.swap.0");
        fields
            .0
            .insert("spec.files.1.content".into(), "one\r\n".into());
        assert_eq!(
            fields.spec().unwrap(),
            json!({"files": [{"path": "/b", "content": "one\n"}]})
        );
        for _ in 0..2 {
            let row = fields.add_row("spec.nodeconfigselector");
            fields.0.insert(format!("{row}.key"), "pool".into());
        }
        assert_eq!(
            fields.spec().unwrap_err(),
            r#"spec.nodeconfigselector has the key "pool" twice"#
        );
    }
}
