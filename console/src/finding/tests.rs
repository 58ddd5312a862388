use std::{collections::BTreeSet, fs, path::Path};

use refit_crds::{manifests, provider::InfrastructureProvider, wording::fill};
use refit_planner::choice::{Want, choose};
use serde_json::{Value, json};

use super::*;

/// The keys under which the planner's rules have words for a finding.
const WORDED_KEYS: [&str; 4] = ["reason", "remedy", "note", "halts"];

/// The value of the Rust string literal with which the code begins.
fn literal(code: &str) -> Option<String> {
    let mut rest = code.trim_start().strip_prefix('"')?;
    let mut value = String::new();
    loop {
        let (plain, special) = rest.split_at(rest.find(['"', '\\'])?);
        value += plain;
        rest = match special.split_at(2) {
            ("\\\n", after) => after.trim_start(),
            ("\\\"", after) => {
                value.push('"');
                after
            }
            _ => return Some(value),
        };
    }
}

fn in_code(source: &str) -> Vec<String> {
    let product = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let calls = ["text!(", "phrase("].map(|call| product.split(call).skip(1));
    calls.into_iter().flatten().filter_map(literal).collect()
}

fn in_rules(key: &str, value: &Value) -> Vec<String> {
    match value {
        Value::String(words) if WORDED_KEYS.contains(&key) => vec![words.clone()],
        Value::Array(items) => items.iter().flat_map(|it| in_rules(key, it)).collect(),
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, it)| in_rules(key, it))
            .collect(),
        _ => Vec::new(),
    }
}

fn texts_in_use() -> BTreeSet<String> {
    // The catalog of add-ons has notes, but for its maintainers.
    let is_left_out = |path: &Path| {
        ["tests", "tests.rs", "wording.rs", "add-ons.yaml"]
            .iter()
            .any(|it| path.ends_with(it))
    };
    let mut texts = BTreeSet::new();
    for package in ["agent", "cli", "controllers", "crds", "planner"] {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../{package}/src"));
        for file in manifests::files(&folder, &is_left_out).unwrap() {
            let read = || fs::read_to_string(&file).unwrap();
            match file.extension().and_then(|it| it.to_str()) {
                Some("rs") => texts.extend(in_code(&read())),
                Some("yaml") if package == "planner" => {
                    texts.extend(in_rules("", &serde_saphyr::from_str(&read()).unwrap()));
                }
                _ => {}
            }
        }
    }
    texts
}

fn placeholders(template: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let filled = fill(template, |name| {
        names.insert(name.to_owned());
        Some(String::new())
    });
    assert!(filled.is_some(), "a brace is not closed in {template:?}");
    names
}

fn commands(template: &str) -> Vec<&str> {
    template.split('`').skip(1).step_by(2).collect()
}

#[test]
fn the_dictionary_has_every_text_once_and_no_other() {
    let (used, known) = (
        texts_in_use(),
        BTreeSet::from_iter(entries().map(|it| it.english)),
    );
    assert_eq!(
        Vec::from_iter(used.difference(&known)),
        [""; 0],
        "words/findings.ru.txt lacks these"
    );
    assert_eq!(
        Vec::from_iter(known.difference(&used)),
        [""; 0],
        "no finding uses these"
    );
    assert_eq!(ENTRIES.len(), entries().count(), "two lines have one id");
}

#[test]
fn a_translation_has_the_placeholders_and_commands_of_its_english() {
    for Entry { english, russian } in entries() {
        assert_eq!(placeholders(&english), placeholders(&russian), "{english}");
        assert_eq!(commands(&english), commands(&russian), "{english}");
    }
}

fn ui(language: &'static str) -> Ui {
    let mut ui = Ui::default();
    ui.language = language;
    ui
}

/// As the API server holds it.
fn unmapped() -> Value {
    let provider = InfrastructureProvider::new("east", Default::default());
    let version = "v1.35.1".parse().unwrap();
    json!(choose(&provider, Want::Exact(&version), Some("gpu")).unwrap_err())
}

fn read(stored: Value) -> Finding {
    serde_json::from_value(stored).unwrap()
}

#[test]
fn a_stored_finding_is_said_in_russian_with_its_names_and_versions() {
    let finding = read(unmapped());
    assert_eq!(
        ui("ru").cause(&finding),
        "у провайдера east нет шаблона для Kubernetes v1.35.1 в варианте gpu"
    );
    assert_eq!(
        ui("ru").remedy(&finding),
        "Попросите добавить запись для v1.35.1 в варианте gpu в spec.templates объекта InfrastructureProvider east. \
         К кому обратиться: администратор платформы."
    );
    assert_eq!(
        ui("en").cause(&finding),
        "provider east maps no template to Kubernetes v1.35.1 with flavor gpu"
    );
}

#[test]
fn a_finding_whose_wording_is_absent_unknown_or_out_of_date_is_shown_as_it_was_written() {
    let changes = [
        ("/wording", Value::Null),
        ("/wording/message", json!([7])),
        ("/wording/message/text", json!("00000000")),
        ("/wording/message/values", json!({})),
        ("/message", json!("provider east has another trouble")),
    ];
    for (field, value) in changes {
        let mut stored = unmapped();
        *stored.pointer_mut(field).unwrap() = value;
        let finding = read(stored);
        assert_eq!(ui("ru").cause(&finding), finding.message, "{field}");
    }
}
