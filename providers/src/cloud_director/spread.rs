//! Keeps a cluster's control plane VMs on different hosts where there are enough, by a rule of their VDC.

use reqwest::Method;

use super::{CloudDirector, api::params, vapp::parent};
use crate::{Error, ErrorKind, Owner, Result, element::Element};

const MEDIA: &str = "vmaffinityrule";
/// In the description of each member.
pub const MEMBER: &str = "control plane";

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Joins,
    Leaves,
}

pub fn is_member(vm: &Element) -> bool {
    vm.text_at("Description").contains(MEMBER)
}

/// The site offers a link only to a login that may follow it.
fn link<'a>(vdc: &'a Element, relation: &str, media: &str) -> Result<&'a str> {
    let type_ = format!("application/vnd.vmware.vcloud.{media}+xml");
    let is_it = |link: &&Element| {
        link.get("rel") == relation && link.get("type").eq_ignore_ascii_case(&type_)
    };
    let refusal = || {
        Error::new(
            ErrorKind::Forbidden,
            "the login may not edit the VDC's VM affinity rules",
        )
    };
    vdc.all("Link")
        .into_iter()
        .find(is_it)
        .map(|link| link.get("href"))
        .ok_or_else(refusal)
}

impl CloudDirector {
    /// Makes the rule name the control plane VMs of the vApp as they are after that change of `vm`.
    pub(super) async fn update_rule(
        &self,
        owner: &Owner,
        vm: &Element,
        change: Change,
    ) -> Result<()> {
        let vapp = self.api.get(parent(vm), &[], "VApp").await?;
        let stays =
            |other: &&Element| change == Change::Joins || other.get("href") != vm.get("href");
        let members = vapp
            .all("Children/Vm")
            .into_iter()
            .filter(|vm| is_member(vm))
            .filter(stays);
        let members: Vec<_> = members
            .map(|vm| Element::new("VmReference").attr("href", vm.get("href")))
            .collect();

        let (vdc, name) = (
            self.api.get(parent(&vapp), &[], "Vdc").await?,
            owner.spread_group(),
        );
        let rules = self
            .api
            .get(
                link(&vdc, "down", "vmaffinityrules")?,
                &[],
                "VmAffinityRules",
            )
            .await?;
        let present = rules
            .all("VmAffinityRule")
            .into_iter()
            .find(|rule| rule.text_at("Name") == name);
        let is_possible = members.len() >= 2;
        // A rollout has one VM more for a while, which a mandatory rule could keep from starting.
        let rule = params("VmAffinityRule")
            .field("Name", name)
            .field("IsEnabled", true)
            .field("IsMandatory", false)
            .field("Polarity", "Anti-Affinity")
            .child(Element::new("VmReferences").with(members));
        match (present.map(|rule| rule.get("href")), is_possible) {
            (None, false) => Ok(()),
            (None, true) => {
                self.api
                    .change(
                        Method::POST,
                        link(&vdc, "add", MEDIA)?,
                        &[],
                        Some((MEDIA, rule)),
                    )
                    .await
            }
            (Some(href), true) => {
                self.api
                    .change(Method::PUT, href, &[], Some((MEDIA, rule)))
                    .await
            }
            (Some(href), false) => self.api.change(Method::DELETE, href, &[], None).await,
        }
    }
}
