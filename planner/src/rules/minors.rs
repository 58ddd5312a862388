//! Each minor's life, read from `minors.yaml`.

use std::sync::LazyLock;

use jiff::civil::Date;
use refit_crds::version::{Minor, Version};
use serde::Deserialize;

static MINORS: LazyLock<Vec<Life>> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("minors.yaml")).expect("a test reads the rules")
});

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Life {
    minor: Minor,
    pub end_of_support: Date,
    pub newest_patch: Version,
    /// The one that its kubeadm installs.
    pub core_dns: Option<String>,
}

pub fn of(minor: Minor) -> Option<&'static Life> {
    MINORS.iter().find(|life| life.minor == minor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn minors_follow_one_another_and_each_has_a_patch_of_its_own() {
        assert!(MINORS.iter().all(|it| it.newest_patch.minor() == it.minor));
        assert!(
            MINORS.is_sorted_by(
                |a, b| a.minor.next() == b.minor && a.end_of_support < b.end_of_support
            )
        );
    }
}
