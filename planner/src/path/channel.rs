//! What following a release channel means for one cluster's path.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use refit_crds::{
    finding::Finding,
    release::{FollowedRelease, Offer},
    upgrade::ClusterUpgrade,
    version::{Minor, Version},
    wording::text,
};

use crate::{choice::Want, cluster::Input, findings::Code};

fn offer<'a>(input: Input<'a>) -> Option<&'a Offer> {
    input.snapshot.offer.as_ref()
}

/// The minor that `Automatic` means.
pub fn automatic(input: Input) -> Option<Minor> {
    match (&input.spec.channel, offer(input)) {
        (None, _) => {
            input
                .snapshot
                .provider
                .as_ref()
                .ok()?
                .spec
                .automatic_version
        }
        (Some(_), Some(offer)) => Some(offer.automatic_version),
        (Some(_), None) => Some(input.snapshot.control_plane.version.minor()),
    }
}

/// In a channel the release names each minor's patch, whatever later ones the map has. The running minor keeps its
/// patch until a release does.
pub fn narrow<'a>(input: Input<'a>, want: Want<'a>) -> Want<'a> {
    let running = &input.snapshot.control_plane.version;
    match (
        want,
        offer(input).and_then(|offer| offer.patch_of(want.minor())),
    ) {
        _ if input.spec.channel.is_none() => want,
        (Want::Latest(_), Some(patch)) => Want::Exact(patch),
        (Want::UpTo(limit), Some(patch)) if patch <= limit => Want::Exact(patch),
        (Want::Latest(minor), None) if minor == running.minor() => Want::UpTo(running),
        _ => want,
    }
}

/// Whether the cluster's release brings that image.
pub fn names_image(input: Input, version: &Version, image: &str) -> bool {
    let mut templates = offer(input).into_iter().flat_map(|offer| &offer.templates);
    templates.any(|it| it.kube_version == *version && it.template == image)
}

pub fn supports(input: Input, minor: Minor) -> bool {
    input.spec.channel.is_none()
        || offer(input).is_some_and(|offer| offer.patch_of(minor).is_some())
}

/// What the channel has against that target. It blocks only a move up to it.
pub fn objection(input: Input, target: Minor) -> Option<Finding> {
    let channel = input
        .spec
        .channel
        .as_ref()
        .filter(|_| !supports(input, target))?;
    let rises = target > input.snapshot.control_plane.version.minor();
    let Some(offer) = offer(input) else {
        let message = text!(
            "no release of channel {channel} has reached this cluster yet",
            channel
        );
        let remedy =
            text!("Wait for its wave; `kubectl get platformreleases` shows how far each has got.");
        let code = Code::ReleaseAwaited;
        return Some(if rises {
            code.blocker(channel, message, remedy)
        } else {
            code.info(channel, message, remedy)
        });
    };
    let minors: Vec<_> = offer
        .kubernetes_versions
        .iter()
        .map(|version| version.minor().to_string())
        .collect();
    let message = text!(
        "release {release} supports {minors}, and not {target}",
        release = offer.release,
        minors = minors.join(", "),
        target
    );
    let (code, remedy) = (
        Code::VersionNotSupported,
        text!("State one of those, or Automatic."),
    );
    Some(if rises {
        code.blocker(target, message, remedy)
    } else {
        code.warning(target, message, remedy)
    })
}

/// `arrival` is the time, if the cluster is up to date now. The first arrival under a release stands.
pub fn followed(upgrade: &ClusterUpgrade, arrival: Option<Time>) -> Option<FollowedRelease> {
    let Offer {
        release: name,
        version,
        ..
    } = upgrade.offer()?;
    let before = upgrade
        .status
        .as_ref()
        .and_then(|status| status.release.as_ref());
    let earlier = before
        .filter(|it| it.name == name && it.version == version)
        .and_then(|it| it.arrived.clone());
    Some(FollowedRelease {
        name,
        version,
        arrived: earlier.or(arrival.filter(|_| upgrade.given_up().is_none())),
    })
}
