//! An image, and the form of a rule that reads and writes it in a machine template.

use std::collections::BTreeMap;

use refit_crds::{
    provider::{InfrastructureProvider, ProviderSpec, Template},
    wording::Text,
};
use serde_json::Value;

/// The image that a map entry names.
#[derive(Clone, Copy, Debug, Default)]
pub struct Image<'a> {
    pub name: &'a str,
    /// What the platform says of it, if it could be asked.
    pub found: Option<&'a Template>,
    /// The further fields that its entry sets.
    pub fields: Option<&'a BTreeMap<String, String>>,
}

impl<'a> Image<'a> {
    /// The image of that name in the provider's map.
    pub fn named(name: &'a str, provider: Option<&'a InfrastructureProvider>) -> Self {
        let mut entries = provider
            .into_iter()
            .flat_map(|it| &it.status)
            .flat_map(|status| &status.templates);
        let mut mapped = provider.into_iter().flat_map(|it| &it.spec.templates);
        Self {
            name,
            fields: mapped
                .find(|entry| entry.template == name)
                .map(|entry| &entry.fields),
            found: entries
                .find(|entry| entry.template == name)
                .and_then(|entry| entry.found.as_ref()),
        }
    }

    /// Its id: the platform's, or the entry itself if that has the form of one.
    pub(super) fn id(&self, is_id: impl Fn(&str) -> bool) -> Result<&str, Refusal> {
        self.found
            .map(|found| found.id.as_str())
            .or(is_id(self.name).then_some(self.name))
            .ok_or(Refusal::NeedsId)
    }

    /// Changes when another image takes its name.
    pub fn identity(&self) -> Option<String> {
        self.found.map(|found| match &found.revision {
            Some(revision) => format!("{}@{revision}", found.id),
            None => found.id.clone(),
        })
    }

    pub fn answers_to(&self, reference: &str) -> bool {
        reference == self.name || self.found.is_some_and(|found| found.answers_to(reference))
    }
}

pub(super) enum Refusal {
    NeedsId,
    /// The entry cannot be written as it is. The text says what it needs.
    Entry(Text),
    /// The text completes "the template ...".
    Shape(Text),
}

/// Changes that come with the image and that a user would not expect.
pub(super) type SideEffects = Vec<Text>;

#[derive(Clone, Copy)]
pub(super) enum Rule {
    /// One text field of the machine's spec takes the name.
    Name(&'static str),
    /// Functions over the machine's spec.
    Code {
        read: fn(&Value) -> Option<String>,
        write: fn(&mut Value, Image, &ProviderSpec) -> Result<SideEffects, Refusal>,
    },
}

pub(super) fn is_uuid(text: &str) -> bool {
    text.len() == 36 && text.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
}

pub(super) fn scalar(value: &Value) -> Option<String> {
    value
        .as_str()
        .map(str::to_owned)
        .or_else(|| value.as_number().map(ToString::to_string))
}
