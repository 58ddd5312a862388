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

/// A host may lack these until its first repository comes.
const FOLDERS: [&str; 5] = [
    "/etc/apt/apt.conf.d",
    "/etc/apt/keyrings",
    "/etc/apt/sources.list.d",
    "/etc/pki/rpm-gpg",
    "/etc/yum.repos.d",
];

pub async fn survey(survey: &mut Survey<'_>, repository: &Repository) -> Result {
    match survey.family().await? {
        Family::Debian => apt::survey(survey, repository).await,
        Family::Rhel => dnf::survey(survey, repository).await,
    }?;
    for folder in FOLDERS.iter().filter(|_| repository.state.is_absent()) {
        survey.prune(folder).await?;
    }
    Ok(())
}
