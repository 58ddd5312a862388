//! Fields of a machine template that are named by their paths.

use refit_crds::{provider::ImageValue, wording::text};
use serde_json::Value;

use super::rule::{Image, Refusal, SideEffects};

const METAL3_CHECKSUM: &str = "spec.template.spec.image.checksum";
const METAL3_URL: &str = "/spec/template/spec/image/url";

/// From a path such as `spec.disks[0].image`.
pub fn pointer(path: &str) -> String {
    format!("/{}", path.replace(['.', '['], "/").replace(']', ""))
}

pub(super) fn write_image(
    template: &mut Value,
    pointer: &str,
    value: ImageValue,
    image: Image,
) -> Result<SideEffects, Refusal> {
    let text = match value {
        ImageValue::Name => image.name,
        ImageValue::Id => image.id(|_| false)?,
    };
    let is_new = template.pointer(pointer).is_none();
    write(template, pointer, text)?;
    let effect = is_new.then(|| text!("the field {field} is created", field = dotted(pointer)));
    Ok(effect.into_iter().collect())
}

fn dotted(pointer: &str) -> String {
    pointer[1..].replace('/', ".")
}

/// Creates the field and the objects above it, but no item of a list.
pub(super) fn write(template: &mut Value, pointer: &str, text: &str) -> Result<(), Refusal> {
    let no_place = || {
        Refusal::Shape(text!(
            "has no place for text at {field}",
            field = dotted(pointer)
        ))
    };
    let mut field = template;
    for key in pointer.split('/').skip(1) {
        field = match key.parse::<usize>() {
            Ok(index) => field.get_mut(index).ok_or_else(no_place)?,
            Err(_) if field.is_object() || field.is_null() => &mut field[key],
            Err(_) => return Err(no_place()),
        };
    }
    *field = match field {
        Value::String(_) | Value::Null => text.into(),
        Value::Number(_) => text.parse::<u64>().map_err(|_| Refusal::NeedsId)?.into(),
        _ => return Err(no_place()),
    };
    Ok(())
}

/// Writes the entry's further fields.
pub(super) fn write_fields(template: &mut Value, image: Image) -> Result<(), Refusal> {
    for (path, text) in image.fields.into_iter().flatten() {
        if !path.starts_with("spec.") {
            return Err(Refusal::Entry(text!(
                "a path that starts with spec. in place of {path}",
                path
            )));
        }
        write(template, &pointer(path), text)?;
    }
    Ok(())
}

/// Metal3 writes no image to a disk whose checksum differs.
pub(super) fn follow_checksum(
    old: &Value,
    new: &mut Value,
    image: Image,
) -> Result<SideEffects, Refusal> {
    let text = |pointer: &str| {
        old.pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    };
    let (url, checksum) = (text(METAL3_URL), text(&pointer(METAL3_CHECKSUM)));
    if !image.name.contains("://") {
        return Err(Refusal::Entry(text!("a URL as its template")));
    }
    let is_given = image
        .fields
        .is_some_and(|it| it.contains_key(METAL3_CHECKSUM));
    if is_given || checksum.is_empty() || url == image.name {
        return Ok(Vec::new());
    }
    let ending = checksum.strip_prefix(url).filter(|_| !url.is_empty());
    let ending = ending.ok_or_else(|| {
        Refusal::Entry(text!(
            "its checksum, as fields: {{{field}: ...}}",
            field = METAL3_CHECKSUM
        ))
    })?;
    let beside = format!("{}{ending}", image.name);
    write(new, &pointer(METAL3_CHECKSUM), &beside)?;
    Ok(vec![text!(
        "the checksum is taken from beside it, at {beside}",
        beside
    )])
}
