//! Reads and changes the image that a machine template names.

mod clouds;
mod kinds;
mod kubevirt;
mod paths;
mod rule;
#[cfg(test)]
mod tests;
mod upstream;

use std::sync::LazyLock;

pub(crate) use paths::pointer;
use refit_crds::{
    capi::ObjectRef,
    finding::Finding,
    names::capi::TOPOLOGY_OWNED,
    provider::{ImageField, ImageValue, ProviderSpec},
    wording::{Text, text},
};
use regex::Regex;
pub use rule::Image;
use serde_json::{Value, json};

use self::rule::{Refusal, Rule, SideEffects, scalar};
use crate::{findings::Code, leaves};

/// Stands in for an image, to see where a value ends up.
pub(crate) const TRACER: &str = "refit-tracer";

/// The image field of one machine template.
pub struct Field<'a> {
    reference: &'a ObjectRef,
    template: &'a Value,
    provider: &'a ProviderSpec,
}

/// A machine template's `spec` with another image.
#[derive(Clone, Debug)]
pub struct Rotated {
    pub spec: Value,
    pub warnings: Vec<Finding>,
}

/// What the images of one kind of node have in common: the name without its version and its build's date.
pub(crate) fn family(image: &str) -> String {
    static VERSION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(^|[^0-9])v?1[-._][0-9]{2}([-._][0-9]{1,2})?\b([-._+](rke2r|k3s)?[0-9]+\b)*")
            .expect("it is valid")
    });
    VERSION.replace_all(image, "$1").into()
}

/// The provider's own rows for the kind, which come before what is built in.
fn given<'a>(reference: &ObjectRef, provider: &'a ProviderSpec) -> Vec<&'a ImageField> {
    let is_for_kind = |field: &&ImageField| {
        let group = field.api_group.as_ref();
        field.kind == reference.kind && group.is_none_or(|it| *it == reference.api_group)
    };
    let mut rows: Vec<_> = provider.image_fields.iter().filter(is_for_kind).collect();
    let group = rows.first().map(|first| first.api_group.clone());
    rows.retain(|row| Some(&row.api_group) == group.as_ref());
    rows
}

pub(crate) fn is_known(reference: &ObjectRef, provider: &ProviderSpec) -> bool {
    kinds::built_in(reference).is_some() || !given(reference, provider).is_empty()
}

impl<'a> Field<'a> {
    pub fn new(reference: &'a ObjectRef, template: &'a Value, provider: &'a ProviderSpec) -> Self {
        Self {
            reference,
            template,
            provider,
        }
    }

    /// The same field of another object.
    fn of<'b>(&'b self, template: &'b Value) -> Field<'b> {
        Field::new(self.reference, template, self.provider)
    }

    /// Whether the provider's `imageFields` name it.
    pub fn is_given(&self) -> bool {
        !given(self.reference, self.provider).is_empty()
    }

    /// Whether the template names no image, so that its provider finds one by the Machine's version.
    pub fn is_found_by_version(&self) -> bool {
        let kind = kinds::built_in(self.reference).filter(|_| self.read().is_none());
        kind.is_some_and(|kind| {
            (kind.looks_up)(self.template.pointer(kind.root).unwrap_or(&Value::Null))
        })
    }

    pub fn is_for_windows(&self) -> bool {
        let spec = &self.template["spec"]["template"]["spec"];
        spec["os"] == "Windows" || spec["osDisk"]["osType"] == "Windows"
    }

    /// The image as the template spells it.
    pub fn read(&self) -> Option<String> {
        if let Some(field) = given(self.reference, self.provider).first() {
            return scalar(self.template.pointer(&pointer(&field.path))?);
        }
        let kind = kinds::built_in(self.reference)?;
        let spec = self.template.pointer(kind.root)?;
        match kind.rule {
            Rule::Name(key) => scalar(spec.pointer(&format!("/{key}"))?),
            Rule::Code { read, .. } => read(spec),
        }
    }

    /// The pointer to the one text that is the image, if there is such a one.
    pub fn place(&self) -> Option<String> {
        let image = self.read()?;
        let is_the_image = |place: &String| {
            let mut traced = json!({"spec": self.template["spec"]});
            traced
                .pointer_mut(place)
                .into_iter()
                .for_each(|field| *field = TRACER.into());
            self.of(&traced).read().as_deref() == Some(TRACER)
        };
        let texts = leaves::texts(&self.template["spec"]).into_iter();
        let equal = texts.filter(|(_, text)| *text == image);
        equal
            .map(|(place, _)| format!("/spec{place}"))
            .find(is_the_image)
    }

    /// Whether the template already names the image, in whatever spelling.
    pub fn holds(&self, image: Image) -> bool {
        self.read()
            .is_some_and(|current| image.answers_to(&current))
            || self
                .rotate(image)
                .is_ok_and(|rotated| rotated.spec == self.template["spec"])
    }

    pub fn rotate(&self, image: Image) -> Result<Rotated, Finding> {
        let mut copy = json!({"spec": self.template["spec"]});
        let effects = self
            .write(&mut copy, image)
            .map_err(|refusal| self.explain(refusal, image))?;
        let warn = |effect: Text| {
            let message = text!(
                "with template {image}, {effect}",
                image = image.name,
                effect
            );
            let remedy = text!("Check that the new nodes will be as you intend.");
            Code::RotationSideEffect.warning(&self.reference.name, message, remedy)
        };
        Ok(Rotated {
            spec: copy["spec"].take(),
            warnings: effects.into_iter().map(warn).collect(),
        })
    }

    fn write(&self, copy: &mut Value, image: Image) -> Result<SideEffects, Refusal> {
        let mut effects = self.write_image(copy, image)?;
        // A class can change the text, and not the way in which the image is named.
        let is_from_class = self.template["metadata"]["labels"][TOPOLOGY_OWNED].is_string();
        if is_from_class
            && let Some(place) = self.place()
            && self.of(copy).place().as_ref() != Some(&place)
        {
            *copy = json!({"spec": self.template["spec"]});
            effects = paths::write_image(copy, &place, ImageValue::Name, image)?;
        }
        if self.reference.kind == kinds::METAL3 {
            effects.extend(paths::follow_checksum(self.template, copy, image)?);
        }
        paths::write_fields(copy, image)?;
        Ok(effects)
    }

    fn write_image(&self, copy: &mut Value, image: Image) -> Result<SideEffects, Refusal> {
        let rows = given(self.reference, self.provider);
        if !rows.is_empty() {
            let write =
                |row: &ImageField| paths::write_image(copy, &pointer(&row.path), row.value, image);
            let effects: Result<Vec<_>, _> = rows.into_iter().map(write).collect();
            return Ok(effects?.concat());
        }
        let unknown =
            || Refusal::Shape(text!("is of a kind whose image field Refit does not know"));
        let kind = kinds::built_in(self.reference).ok_or_else(unknown)?;
        match kind.rule {
            Rule::Name(key) => paths::write_image(
                copy,
                &format!("{}/{key}", kind.root),
                ImageValue::Name,
                image,
            ),
            Rule::Code { write, .. } => {
                let spec = copy.pointer_mut(kind.root).filter(|spec| spec.is_object());
                let absent =
                    || Refusal::Shape(text!("has no {path}", path = leaves::path(kind.root)));
                write(spec.ok_or_else(absent)?, image, self.provider)
            }
        }
    }

    fn explain(&self, refusal: Refusal, image: Image) -> Finding {
        let (ObjectRef { kind, name, .. }, image) = (self.reference, image.name);
        match refusal {
            Refusal::NeedsId => Code::ImageIdUnknown.blocker(
                image,
                text!("{kind} takes an id, and the id of {image} is not known", kind, image),
                text!("Give the provider a working login, or put the id in the map.")),
            Refusal::Entry(needed) => Code::EntryIncomplete.blocker(
                image,
                text!("{kind} {name} cannot take the entry {image} as it is", kind, name, image),
                text!("Give the entry {needed}.", needed)),
            Refusal::Shape(problem) => Code::ImageFieldUnknown.blocker(
                name,
                text!("{kind} {name} {problem}", kind, name, problem),
                text!("Give the path of the image field in the provider's spec.imageFields, or set spec.versionOnly there if nodes need no new image.")),
        }
    }
}
