//! The OpenAPI file describes the types that are on the wire.

use std::{collections::BTreeSet, fs, sync::Arc};

use refit_providers::{
    Error, NewImage, VmRequest,
    plugin::wire::{
        Call, Capture, Delete, DeleteImage, Find, Import, ListTemplates, Measure, VERSION,
    },
};
use schemars::{JsonSchema, schema_for};
use serde_json::{Value, json};

use super::{Served, TOKEN, server::post};
use crate::conformance::faulty::Memory;

/// What a schema admits, however it is written: types, values, fields, required fields and items.
fn shape(schema: &Value, root: &Value) -> BTreeSet<String> {
    if let Some(reference) = schema["$ref"].as_str() {
        return shape(root.pointer(&reference[1..]).expect(reference), root);
    }
    let list = |value: &Value| match value {
        Value::Array(items) => items.clone(),
        Value::Null => Vec::new(),
        one => vec![one.clone()],
    };
    let mut facts = BTreeSet::new();
    for (keyword, fact) in [
        ("type", "is"),
        ("enum", "may be"),
        ("const", "may be"),
        ("required", "requires"),
    ] {
        facts.extend(
            list(&schema[keyword])
                .iter()
                .map(|value| format!(" {fact} {value}")),
        );
    }
    for alternative in [list(&schema["anyOf"]), list(&schema["oneOf"])].concat() {
        facts.extend(shape(&alternative, root));
    }
    let items = schema.get("items").map(|items| ("[]", items));
    let fields = schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, field)| (name.as_str(), field));
    for (name, inner) in fields.chain(items) {
        facts.extend(
            shape(inner, root)
                .iter()
                .map(|fact| format!(".{name}{fact}")),
        );
    }
    facts
}

fn assert_describes<T: JsonSchema>(body: &Value, document: &Value) {
    let derived = schema_for!(T).to_value();
    let (real, written) = (
        shape(&derived, &derived),
        shape(&body["content"]["application/json"]["schema"], document),
    );
    let differences: Vec<_> = real.symmetric_difference(&written).collect();
    assert!(
        !real.is_empty() && differences.is_empty(),
        "{}: {differences:#?}",
        T::schema_name()
    );
}

/// Compares the schemas, and sends the file's example to a real server.
async fn check<C: Call<Reply: JsonSchema> + JsonSchema>(
    document: &Value,
    served: &Served,
) -> &'static str {
    let operation = &document["paths"][C::PATH]["post"];
    assert_describes::<C>(&operation["requestBody"], document);
    assert_describes::<C::Reply>(&operation["responses"]["200"], document);
    let example = &operation["requestBody"]["content"]["application/json"]["example"];
    assert_eq!(
        json!(serde_json::from_value::<C>(example.clone()).unwrap()),
        *example
    );
    let (status, reply) = post(
        &format!("{}{}", served.url, C::PATH),
        &format!("Bearer {TOKEN}"),
        example.to_string(),
    )
    .await;
    assert_eq!(status, 200, "{reply}");
    C::PATH
}

#[tokio::test]
async fn the_openapi_file_matches_the_wire_types() {
    let text =
        fs::read_to_string(refit_tests::checkout().join("docs/reference/plugin-v1.openapi.yaml"))
            .unwrap();
    let document: Value = serde_saphyr::from_str(&text).unwrap();
    let served = Served::start(Arc::new(Memory::new(None)), None).await;
    let checked = BTreeSet::from([
        check::<ListTemplates>(&document, &served).await,
        check::<VmRequest>(&document, &served).await,
        check::<Find>(&document, &served).await,
        check::<Delete>(&document, &served).await,
        check::<Measure>(&document, &served).await,
        check::<Capture>(&document, &served).await,
        check::<DeleteImage>(&document, &served).await,
        Import::PATH,
    ]);
    assert_eq!(
        checked,
        document["paths"]
            .as_object()
            .unwrap()
            .keys()
            .map(String::as_str)
            .collect()
    );
    assert_describes::<NewImage>(
        &document["paths"][Import::PATH]["post"]["parameters"][0],
        &document,
    );
    assert_describes::<Error>(&document["components"]["responses"]["Failure"], &document);
    assert_eq!(
        document["components"]["headers"]["Refit-Protocol"]["schema"]["enum"],
        json!([VERSION])
    );
}
