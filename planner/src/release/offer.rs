//! The release that a cluster has been given.

use kube::ResourceExt;
use refit_crds::{names, release::Offer, upgrade::ClusterUpgrade};

/// What the cluster has been given in the channel that it follows now. One that cannot be read is given again.
pub fn offer_of(upgrade: &ClusterUpgrade) -> Option<Offer> {
    let offer: Offer =
        serde_json::from_str(upgrade.annotations().get(names::RELEASE_ANNOTATION)?).ok()?;
    (Some(&offer.channel) == upgrade.spec.channel.as_ref()).then_some(offer)
}
