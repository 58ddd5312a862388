//! What a platform refused without stopping a VM from being made.

use std::{collections::BTreeMap, sync::Mutex};

use crate::Result;

/// By what was tried, its last failure.
#[derive(Default)]
pub struct Warnings(Mutex<BTreeMap<&'static str, String>>);

/// Logins that served before VMs were spread may lack the right, and must keep making them.
pub const NOT_SPREAD: &str = "control plane VMs are not spread over hosts";

impl Warnings {
    /// Keeps a lasting failure as a warning. One that may pass is the caller's error, so that it tries again.
    pub fn tolerate<T>(&self, effect: &'static str, outcome: Result<T>) -> Result<Option<T>> {
        let mut warnings = self.0.lock().expect("no holder panics");
        match outcome {
            Ok(value) => {
                warnings.remove(effect);
                Ok(Some(value))
            }
            Err(error) if error.is_transient() => Err(error),
            Err(error) => {
                warnings.insert(effect, format!("{effect}: {error}"));
                Ok(None)
            }
        }
    }

    pub fn list(&self) -> Vec<String> {
        let warnings = self.0.lock().expect("no holder panics");
        warnings.values().cloned().collect()
    }
}
