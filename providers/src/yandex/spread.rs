//! Keeps a cluster's control plane instances on different racks, by a placement group.

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Yandex, api::Service};
use crate::{Error, ErrorKind, Owner, Result};

#[derive(Deserialize)]
struct Group {
    id: String,
}

/// Whether the cloud might take the instance without its group, which holds only five in a zone.
pub fn is_objection(error: &Error) -> bool {
    !error.is_transient() && error.message.to_lowercase().contains("placement")
}

impl Yandex {
    async fn group(&self, owner: &Owner) -> Result<Option<String>> {
        let by_name = format!("name={}", json!(owner.spread_group()));
        let query = [("folderId", self.folder.as_str()), ("filter", &by_name)];
        let mut groups: Vec<Group> = self
            .api
            .list(Service::Compute, &["placementGroups"], &query)
            .await?;
        Ok(groups.pop().map(|group| group.id))
    }

    /// The id of the cluster's group, made now if there is none.
    pub(super) async fn ensure_group(&self, owner: &Owner) -> Result<String> {
        if let Some(id) = self.group(owner).await? {
            return Ok(id);
        }
        let group = json!({"folderId": self.folder, "name": owner.spread_group(), "spreadPlacementStrategy": {}});
        match self
            .api
            .change(
                Service::Compute,
                Method::POST,
                &["placementGroups"],
                Some(&group),
            )
            .await
        {
            // Another machine was quicker.
            Err(error) if error.kind == ErrorKind::NameTaken => {}
            outcome => outcome?,
        }
        let unlisted = || {
            Error::new(
                ErrorKind::Unavailable,
                "the cloud does not list the new placement group",
            )
        };
        self.group(owner).await?.ok_or_else(unlisted)
    }

    pub(super) async fn delete_group_if_empty(&self, owner: &Owner) -> Result<()> {
        let tidy = async {
            let Some(id) = self.group(owner).await? else {
                return Ok(());
            };
            let members: Vec<Value> = self
                .api
                .list(
                    Service::Compute,
                    &["placementGroups", &id, "instances"],
                    &[],
                )
                .await?;
            if members.is_empty() {
                self.api
                    .change(
                        Service::Compute,
                        Method::DELETE,
                        &["placementGroups", &id],
                        None,
                    )
                    .await?;
            }
            Ok(())
        };
        if self.spreads {
            self.warnings
                .tolerate("an empty placement group may be left", tidy.await)?;
        }
        Ok(())
    }
}
