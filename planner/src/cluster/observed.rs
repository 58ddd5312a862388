//! A part of a cluster that not every caller reads, and that may not answer.

use refit_crds::wording::phrase;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Observed<T> {
    #[default]
    NotRead,
    /// It was asked for, and this is why there is no answer.
    Failed(String),
    Read(T),
}

impl<T> Observed<T> {
    pub fn get(&self) -> Option<&T> {
        self.as_result().ok()
    }

    /// The error completes "it cannot be read: ...".
    pub fn as_result(&self) -> Result<&T, &str> {
        match self {
            Self::NotRead => Err(phrase("it was not asked")),
            Self::Failed(cause) => Err(cause),
            Self::Read(value) => Ok(value),
        }
    }
}
