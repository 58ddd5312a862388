//! Keeps a cluster's control plane servers on different hosts where there are enough, by a server group.

use serde::Deserialize;
use serde_json::json;

use super::{
    api::{self, Api, NOVA},
    invalid,
};
use crate::{Error, ErrorKind, Owner, Result};

const GROUPS: &str = "os-server-groups";

#[derive(Deserialize)]
struct Group {
    id: String,
    name: String,
    members: Vec<String>,
}

/// Nova allows several of one name.
async fn named(api: &Api, owner: &Owner) -> Result<Vec<Group>> {
    let all: Option<Vec<Group>> = api.get(NOVA, &[GROUPS], "server_groups").await?;
    let mut groups = all.ok_or_else(|| invalid("Nova has no server groups".into()))?;
    let name = owner.spread_group();
    groups.retain(|group| group.name == name);
    groups.sort_by(|a, b| (b.members.len(), &a.id).cmp(&(a.members.len(), &b.id)));
    Ok(groups)
}

/// The id of the cluster's group, made now if there is none.
pub async fn group(api: &Api, owner: &Owner) -> Result<String> {
    if let Some(group) = named(api, owner).await?.into_iter().next() {
        return Ok(group.id);
    }
    // A rollout has one server more for a while, which a hard rule could refuse.
    let group = json!({"name": owner.spread_group(), "policies": ["soft-anti-affinity"]});
    let reply = api
        .post(NOVA, &[GROUPS], &json!({"server_group": group}))
        .await?;
    Ok(api::unwrap::<Group>(&reply, "server_group")?.id)
}

/// Whether Nova might take the server without its group: the group is full or gone, or the scheduler has no weigher.
pub fn is_objection(error: &Error) -> bool {
    let is_refusal = matches!(
        error.kind,
        ErrorKind::InvalidRequest | ErrorKind::QuotaExceeded
    );
    is_refusal && error.message.to_lowercase().contains("group")
}

pub async fn delete_if_empty(api: &Api, owner: &Owner) -> Result<()> {
    for group in named(api, owner).await? {
        if group.members.is_empty() {
            api.delete(NOVA, &[GROUPS, &group.id]).await?;
        }
    }
    Ok(())
}
