//! The texts in an object, wherever they are.

use serde_json::Value;

/// Each with its JSON pointer.
pub fn texts(value: &Value) -> Vec<(String, &str)> {
    let mut found = Vec::new();
    collect(value, "", &mut found);
    found
}

fn collect<'a>(value: &'a Value, at: &str, found: &mut Vec<(String, &'a str)>) {
    match value {
        Value::String(text) => found.push((at.into(), text)),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                collect(item, &format!("{at}/{index}"), found);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                let key = key.replace('~', "~0").replace('/', "~1");
                collect(field, &format!("{at}/{key}"), found);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

/// A pointer as people write it, such as `spec.files[0].content`.
pub fn path(pointer: &str) -> String {
    let part = |key: &str| match key.parse::<usize>() {
        Ok(index) => format!("[{index}]"),
        Err(_) => format!(".{key}"),
    };
    let path: String = pointer.split('/').skip(1).map(part).collect();
    path.trim_start_matches('.').into()
}

/// The value itself and all the objects inside it.
pub fn objects(value: &Value) -> Vec<&Value> {
    let (mut found, mut left) = (Vec::new(), vec![value]);
    while let Some(next) = left.pop() {
        match next {
            Value::Array(items) => left.extend(items),
            Value::Object(fields) => {
                found.push(next);
                left.extend(fields.values());
            }
            _ => {}
        }
    }
    found
}
