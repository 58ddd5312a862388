//! Storage policies, which vCenter keeps in a service of their own.

use super::{
    client::{Api, Call, Client},
    collector::Object,
    settings::Choice,
    xml::Ref,
};
use crate::{Result, element::Element};

pub struct StoragePolicy {
    id: String,
    solver: Ref,
}

impl StoragePolicy {
    pub async fn named(client: &Client, name: &Choice) -> Result<Self> {
        let instance = Ref::new("PbmServiceInstance", "ServiceInstance");
        let content = ask(client, "PbmRetrieveServiceContent", &instance, Vec::new()).await?;
        let manager = content.required_ref("returnval/profileManager")?;
        let filter = vec![
            Element::new("resourceType").field("resourceType", "STORAGE"),
            Element::leaf("profileCategory", "REQUIREMENT"),
        ];
        let listed = ask(client, "PbmQueryProfile", &manager, filter).await?;
        let ids: Vec<_> = listed
            .all("returnval")
            .into_iter()
            .map(|id| id.renamed("profileIds"))
            .collect();
        // vCenter refuses an empty list of ids.
        let policies = if ids.is_empty() {
            listed
        } else {
            ask(client, "PbmRetrieveContent", &manager, ids).await?
        };
        let policy = policies
            .all("returnval")
            .into_iter()
            .find(|policy| policy.value_at("name") == Some(&name.value));
        let policy =
            policy.ok_or_else(|| name.invalid("is not a storage policy that the login can see"))?;
        let solver = content.required_ref("returnval/placementSolver")?;
        Ok(Self {
            id: policy.required_text("profileId/uniqueId")?.into(),
            solver,
        })
    }

    /// Those of the datastores that satisfy the policy.
    pub async fn compatible<'a>(
        &self,
        client: &Client,
        mut datastores: Vec<&'a Object>,
    ) -> Result<Vec<&'a Object>> {
        let hubs = datastores.iter().map(|datastore| {
            Element::new("hubsToSearch")
                .field("hubType", &datastore.id.kind)
                .field("hubId", &datastore.id.value)
        });
        let requirement = Element::new("placementSubjectRequirement")
            .typed("PbmPlacementCapabilityProfileRequirement")
            .child(Element::new("profileId").field("uniqueId", &self.id));
        let arguments = hubs.chain([requirement]).collect();
        let verdicts = ask(client, "PbmCheckRequirements", &self.solver, arguments).await?;
        datastores.retain(|datastore| {
            verdicts.all("returnval").into_iter().any(|verdict| {
                verdict.value_at("hub/hubId") == Some(&datastore.id.value)
                    && verdict.find("error").is_none()
            })
        });
        Ok(datastores)
    }

    /// Applies the policy to a VM's home or to a disk.
    pub fn profile(&self) -> Element {
        Element::new("profile")
            .typed("VirtualMachineDefinedProfileSpec")
            .field("profileId", &self.id)
    }
}

async fn ask(
    client: &Client,
    method: &str,
    this: &Ref,
    arguments: Vec<Element>,
) -> Result<Element> {
    client
        .query(&Call::new(method, this, arguments).to(Api::StoragePolicy))
        .await
}
