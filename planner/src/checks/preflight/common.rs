//! What the preflight checks share.

use refit_crds::version::Minor;

use crate::cluster::Group;

/// What one check has to go on.
#[derive(Clone, Debug)]
pub struct Reading<T> {
    pub found: Vec<T>,
    /// Whether the place that decides was asked. Files stand in for only a part of a cluster.
    pub asked: bool,
    /// Why `found` is not all that there is.
    pub gaps: Vec<String>,
}

impl<T> Default for Reading<T> {
    fn default() -> Self {
        Self {
            found: Vec::new(),
            asked: false,
            gaps: Vec::new(),
        }
    }
}

impl<T> Reading<T> {
    pub fn whole(found: Vec<T>) -> Self {
        Self {
            found,
            asked: true,
            gaps: Vec::new(),
        }
    }

    pub fn unasked(found: Vec<T>) -> Self {
        Self {
            found,
            ..Self::default()
        }
    }

    pub(super) fn coverage(&self) -> Option<&[String]> {
        self.asked.then_some(&self.gaps)
    }
}

/// A step, as far as the checks care.
#[derive(Clone, Copy)]
pub struct Hop<'a> {
    pub group: &'a Group,
    pub from: Minor,
    pub to: Minor,
    pub in_place: bool,
}

/// Text from a workload cluster can have any length.
pub fn clipped(text: &str) -> String {
    text.chars().take(300).collect()
}

pub fn text<'a>(object: &'a serde_json::Value, pointer: &str) -> &'a str {
    object
        .pointer(pointer)
        .and_then(serde_json::Value::as_str)
        .unwrap_or_default()
}
