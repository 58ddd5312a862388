//! The functions of Go and Sprig with which classes put names together.

use std::{cmp::Ordering, sync::LazyLock};

use refit_crds::version::Version;
use regex::Regex;
use serde_json::{Value, json};

/// For any text that a template makes, in bytes.
pub const SIZE_LIMIT: usize = 256 << 10;
/// How Go prints what is not there.
pub const NO_VALUE: &str = "<no value>";

pub fn is_true(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}

pub fn show(value: &Value) -> Option<String> {
    match value {
        Value::Null => Some(NO_VALUE.into()),
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        Value::Array(_) | Value::Object(_) => None,
    }
}

pub fn call(function: &str, arguments: &[Value]) -> Option<Value> {
    use Value::String as Text;
    let first_that = |truth: bool| {
        arguments
            .iter()
            .find(|it| is_true(it) == truth)
            .or(arguments.last())
    };
    let result = match (function, arguments) {
        ("and", _) => first_that(false)?.clone(),
        ("or", _) => first_that(true)?.clone(),
        ("not" | "empty", [value]) => json!(!is_true(value)),
        ("default", [fallback, value]) => if is_true(value) { value } else { fallback }.clone(),
        ("eq", [value, others @ ..]) => json!(others.contains(value)),
        ("ne", [a, b]) => json!(a != b),
        ("gt" | "ge" | "lt" | "le", [a, b]) => {
            json!(holds(function, a.as_f64()?.total_cmp(&b.as_f64()?))?)
        }
        ("len", [Value::Array(items)]) => json!(items.len()),
        ("len", [Value::Object(fields)]) => json!(fields.len()),
        ("len", [Text(text)]) => json!(text.len()),
        ("index" | "get", [map, Text(key)]) => map[key].clone(),
        ("index", [list, index]) => list.get(index.as_u64()? as usize)?.clone(),
        ("hasKey", [map, Text(key)]) => json!(map.get(key).is_some()),
        ("toString", [value]) => json!(show(value)?),
        ("quote", [value]) => json!(json!(show(value)?).to_string()),
        ("toJson" | "toYaml", [value]) => json!(value.to_string()),
        ("lower", [Text(text)]) => json!(text.to_lowercase()),
        ("upper", [Text(text)]) => json!(text.to_uppercase()),
        ("trim", [Text(text)]) => json!(text.trim()),
        ("trimPrefix", [Text(start), Text(text)]) => {
            json!(text.strip_prefix(start).unwrap_or(text))
        }
        ("trimSuffix", [Text(end), Text(text)]) => json!(text.strip_suffix(end).unwrap_or(text)),
        ("contains", [Text(part), Text(text)]) => json!(text.contains(part)),
        ("hasPrefix", [Text(start), Text(text)]) => json!(text.starts_with(start)),
        ("replace", [Text(old), Text(new), Text(text)]) => {
            let growth = text.matches(old).count().saturating_mul(new.len());
            json!((growth <= SIZE_LIMIT).then(|| text.replace(old, new))?)
        }
        ("printf", [Text(format), values @ ..]) => json!(printf(format, values)?),
        ("semver", [Text(text)]) => semver(text)?,
        ("semverCompare", [Text(range), Text(text)]) => {
            json!(is_in_range(range, &text.parse().ok()?)?)
        }
        _ => return None,
    };
    let size = result.as_str().map_or(0, str::len);
    (size <= SIZE_LIMIT).then_some(result)
}

fn holds(operator: &str, order: Ordering) -> Option<bool> {
    Some(match operator {
        "gt" | ">" => order.is_gt(),
        "ge" | ">=" => order.is_ge(),
        "lt" | "<" => order.is_lt(),
        "le" | "<=" => order.is_le(),
        _ => return None,
    })
}

fn printf(format: &str, values: &[Value]) -> Option<String> {
    let mut parts = format.split('%');
    let (mut text, mut values) = (parts.next()?.to_owned(), values.iter());
    for part in parts {
        let value = show(values.next()?)?;
        match part.split_at_checked(1)? {
            ("s" | "d" | "v", rest) => text += &format!("{value}{rest}"),
            ("q", rest) => text += &format!("{}{rest}", json!(value)),
            _ => return None,
        }
    }
    Some(text)
}

fn semver(text: &str) -> Option<Value> {
    let version: Version = text.parse().ok()?;
    let patch: u64 = text.split(['.', '-', '+']).nth(2)?.parse().ok()?;
    let minor = version.minor();
    Some(
        json!({"Major": minor.major, "Minor": minor.minor, "Patch": patch, "Metadata": version.suffix()}),
    )
}

/// Takes bounds such as `>= 1.33.0-0, < 1.35`.
fn is_in_range(range: &str, version: &Version) -> Option<bool> {
    static BOUND: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"([<>]=?)\s*v?([0-9]+\.[0-9]+)(\.[0-9]+)?(-[0-9A-Za-z.]+)?[\s,]*")
            .expect("it is valid")
    });
    if !BOUND.replace_all(range, "").trim().is_empty() {
        return None;
    }
    let mut is_inside = true;
    for bound in BOUND.captures_iter(range) {
        let part = |index| bound.get(index).map_or("", |part| part.as_str());
        let order = match part(3) {
            "" => version.minor().cmp(&part(2).parse().ok()?),
            patch => version.cmp_upstream(&[part(2), patch, part(4)].concat().parse().ok()?),
        };
        is_inside &= holds(part(1), order)?;
    }
    Some(is_inside)
}
