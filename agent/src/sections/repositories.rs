//! apt and dnf repositories, and their keys.

mod apt;
mod dnf;
mod key;
mod openpgp;

use refit_crds::node::Repository;

use crate::{
    problem::Result,
    survey::{Family, Survey},
};

pub async fn survey(survey: &mut Survey<'_>, repository: &Repository) -> Result {
    match survey.family().await? {
        Family::Debian => apt::survey(survey, repository).await,
        Family::Rhel => dnf::survey(survey, repository).await,
    }
}
