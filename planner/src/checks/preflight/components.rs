//! etcd and CoreDNS, which have versions of their own.

use refit_crds::{
    finding::Finding,
    upgrade::Role,
    version::{Minor, Version},
    wording::{Text, ToText, text},
};

use super::{
    common::{clipped, text},
    config::Config,
};
use crate::{cluster::Snapshot, findings::Code, path::PlannedStep, rules};

const CLUSTER: &str = "/kubeadmConfigSpec/clusterConfiguration";
/// kubeadm moves to etcd 3.6 with this minor.
const WITH_ETCD_3_6: Minor = Minor {
    major: 1,
    minor: 34,
};
/// Earlier ones can leave learners and removed members in the store, on which 3.6 fails (etcd-io/etcd#20793).
const LAST_STOP: &str = "3.5.26";

pub(super) fn check(
    snapshot: &Snapshot,
    configs: &[Config],
    steps: &[PlannedStep],
) -> Vec<Finding> {
    let control_plane = &snapshot.control_plane;
    let rises = |step: &&PlannedStep| {
        step.group.role == Role::ControlPlane && step.to.minor() > step.from.minor()
    };
    let rising = steps
        .iter()
        .filter(rises)
        .filter(|_| control_plane.is_kubeadm_control_plane());
    let Some((first, last)) = rising.clone().next().zip(rising.clone().next_back()) else {
        return Vec::new();
    };
    let mut findings = Vec::new();
    if rising.clone().any(|step| step.to.minor() == WITH_ETCD_3_6) {
        findings.extend(etcd_path(snapshot));
    }
    if let Some(config) = configs
        .iter()
        .find(|it| it.kind == control_plane.object.kind)
    {
        findings.extend(pins(config, last.to.minor()));
        findings.extend(unmoved_dns(config, first.from.minor(), last.to.minor()));
    }
    findings
}

fn etcd_path(snapshot: &Snapshot) -> Option<Finding> {
    let components = snapshot
        .workload
        .get()
        .into_iter()
        .flat_map(|it| &it.components);
    let mut members = components.filter(|it| it.name == "etcd").peekable();
    let release = |tag: &str| tag.split('-').next()?.parse::<Version>().ok();
    let are_fit =
        members.peek().is_some() && members.all(|it| release(&it.version) >= release(LAST_STOP));
    (snapshot.kubeadm.picks_etcd && !are_fit).then(|| {
        let message = text!("the step to {minor} moves etcd to 3.6, and every member should first run etcd {last_stop} or later", minor =  WITH_ETCD_3_6, last_stop = LAST_STOP);
        let remedy = text!("Set clusterConfiguration.etcd.local.imageTag to {last_stop}-0 on {previous}, let that roll, and remove it with the step.", last_stop = LAST_STOP, previous = WITH_ETCD_3_6.previous());
        Code::EtcdPath.warning(&snapshot.control_plane.name, message, remedy)
    })
}

fn tag<'a>(config: &'a Config, place: &str) -> &'a str {
    text(&config.spec, &format!("{CLUSTER}/{place}/imageTag"))
}

fn pins(config: &Config, to: Minor) -> Option<Finding> {
    let tags = [
        ("etcd", tag(config, "etcd/local")),
        ("CoreDNS", tag(config, "dns")),
    ];
    let pinned = tags.into_iter().filter(|(_, tag)| !tag.is_empty());
    let pinned: Vec<_> = pinned
        .map(|(what, tag)| text!("{what} to {tag}", what, tag = clipped(tag)))
        .collect();
    (!pinned.is_empty()).then(|| {
        let name = &config.name;
        let message = text!("{name} pins {pinned}, which Kubernetes {to} does not change", name, pinned = Text::join(pinned, text!(" and ")), to);
        let remedy = text!("Move each imageTag in its clusterConfiguration to one that suits {to}. Take etcd to {last_stop} before 3.6.", to, last_stop = LAST_STOP);
        Code::TagPinned.warning(name, message, remedy)
    })
}

/// Cluster API changes CoreDNS only to a stated tag.
fn unmoved_dns(config: &Config, from: Minor, to: Minor) -> Option<Finding> {
    let of_kubeadm = |minor| rules::minors::of(minor)?.core_dns.as_deref();
    let is_same = of_kubeadm(to).is_some() && of_kubeadm(from) == of_kubeadm(to);
    (tag(config, "dns").is_empty() && !config.skips_dns && !is_same).then(|| {
        let message =
            text!("Cluster API leaves CoreDNS at the version with which the cluster was made");
        let wanted = of_kubeadm(to).map_or(text!("the one that kubeadm names"), |it| it.to_text());
        let remedy = text!(
            "After the upgrade to {to}, set clusterConfiguration.dns.imageTag to {wanted}.",
            to,
            wanted
        );
        Code::DnsStays.info(&config.name, message, remedy)
    })
}
