//! What Refit would need for a cluster that does not have it yet, worked out from what the cluster runs.

mod login;

use jiff::Timestamp;
use kube::ResourceExt;
use refit_crds::{
    finding::Finding,
    parse::parse,
    provider::{InfrastructureProvider, ProviderRef, ProviderSpec, TemplateEntry},
    upgrade::{ClusterUpgrade, UpgradeSpec},
    version::{Target, Version},
    wording::text,
};
use serde_json::{Value, json};

use crate::{
    checks::{Inspection, flavors::entries_of},
    cluster::{Group, ImageNeed, Input, Snapshot},
    findings::{Code, as_warning},
    image::family,
    upgrade::plan,
};

pub struct Proposal {
    pub provider: InfrastructureProvider,
    pub upgrade: ClusterUpgrade,
    /// What the reader should know before applying it.
    pub notes: Vec<String>,
}

impl Proposal {
    /// With an empty map: enough to read the cluster by. `provider` is the one that runs its VMs already.
    pub fn blank(namespace: &str, cluster: &str, provider: Option<InfrastructureProvider>) -> Self {
        let provider = provider.unwrap_or_else(|| {
            let spec = ProviderSpec {
                type_: "external".into(),
                ..ProviderSpec::default()
            };
            let mut provider = InfrastructureProvider::new(cluster, spec);
            provider.metadata.namespace = Some(namespace.into());
            provider
        });
        let reference = ProviderRef {
            name: provider.name_any(),
            namespace: provider.namespace().filter(|it| it != namespace),
        };
        let mut upgrade = ClusterUpgrade::new(
            cluster,
            UpgradeSpec::new(cluster, reference, Target::Automatic),
        );
        upgrade.metadata.namespace = Some(namespace.into());
        Self {
            provider,
            upgrade,
            notes: Vec::new(),
        }
    }

    /// `snapshot` was read by the blank proposal. `infrastructure` is the cluster's InfraCluster.
    pub fn fill(&mut self, snapshot: &Snapshot, infrastructure: Option<&Value>) {
        let running = &snapshot.control_plane.version;
        self.upgrade.spec.version = Target::Exact(running.clone());
        if let Some(group) = snapshot.groups().find(|group| group.version != *running) {
            self.upgrade.spec.suspend = true;
            let (name, version, cluster) = (
                &group.name,
                &group.version,
                self.upgrade.cluster_arguments(),
            );
            self.notes.push(format!("{name} runs {version} and the control plane {running}, so this is suspended until `refit resume {cluster}`."));
        }
        if let Some(infrastructure) = infrastructure {
            self.notes
                .extend(login::adopt(&mut self.provider, infrastructure, snapshot));
        }
        let upgrade = self.upgrade.clone();
        let input = Input::new(&upgrade, snapshot, Timestamp::UNIX_EPOCH);
        for group in snapshot.groups() {
            match (input.image_need(group), snapshot.image_of(group)) {
                (ImageNeed::Required, Some(image)) => self.map(group, image),
                (ImageNeed::Required, None) if !snapshot.is_on_hosts() => self.notes.push(format!(
                    "Refit cannot tell the image of {}: give the path of its field in imageFields.",
                    group.name
                )),
                _ => {}
            }
        }
    }

    /// Turns it into a request for that version, or else for the next minor.
    pub fn aim(&mut self, to: Option<Target>) {
        let spec = &mut self.upgrade.spec;
        let next = spec.version.minor().map(|it| Target::Minor(it.next()));
        spec.version = to.or(next).unwrap_or(Target::Automatic);
        spec.suspend = false;
    }

    fn map(&mut self, group: &Group, image: String) {
        let mapped = entries_of(&self.provider, &image);
        let known = mapped.iter().map(|entry| entry.flavor.clone()).min();
        let flavor = known
            .clone()
            .unwrap_or_else(|| self.flavor_for(group, &image));
        let is_taken = self.entry(&group.version, flavor.as_deref()).is_some();
        if !is_taken {
            self.provider.spec.templates.push(TemplateEntry::new(
                group.version.clone(),
                image,
                flavor.clone(),
            ));
        }
        if let Some(flavor) = flavor {
            let listed = parse(&json!({"name": group.name, "flavor": flavor}));
            self.upgrade.spec.groups.extend(listed);
        }
    }

    fn entry(&self, version: &Version, flavor: Option<&str>) -> Option<&TemplateEntry> {
        let mut entries = self.provider.spec.templates.iter();
        entries.find(|it| it.kube_version == *version && it.flavor.as_deref() == flavor)
    }

    /// That of the image's family, or else a new one of the group's name. The first image of all is the plain one.
    fn flavor_for(&self, group: &Group, image: &str) -> Option<String> {
        let entries = &self.provider.spec.templates;
        let is_akin = |entry: &&TemplateEntry| {
            family(&entry.template) == family(image)
                && self
                    .entry(&group.version, entry.flavor.as_deref())
                    .is_none()
        };
        match entries.iter().find(is_akin) {
            Some(akin) => akin.flavor.clone(),
            None => (!entries.is_empty()).then(|| format!("{:.63}", group.name)),
        }
    }
}

/// The cluster as if its nodes needed no image, so that its steps can be checked before any is mapped.
pub fn without_map(snapshot: &Snapshot) -> Snapshot {
    let mut snapshot = snapshot.clone();
    if let Ok(provider) = &mut snapshot.provider {
        provider.spec.version_only = true;
    }
    snapshot
}

/// Completes the findings of a plan whose provider is only proposed.
pub fn look_ahead(
    upgrade: &ClusterUpgrade,
    snapshot: &Snapshot,
    inspection: Option<&Inspection>,
    findings: &mut Vec<Finding>,
    now: Timestamp,
) {
    let is = |finding: &Finding, code: Code| finding.code == code.name();
    let mut is_unmapped = false;
    for finding in findings
        .iter_mut()
        .filter(|it| is(it, Code::TemplateNotMapped) && it.blocks())
    {
        is_unmapped = true;
        let message = text!(
            "the cluster needs a template of Kubernetes {subject}",
            subject = finding.subject
        );
        let remedy = text!(
            "Run `refit init {cluster}`, and add an entry to the map that it prints.",
            cluster = upgrade.cluster_arguments()
        );
        *finding = finding.reworded(message, remedy);
    }
    if !is_unmapped {
        return;
    }
    for finding in plan(upgrade, &without_map(snapshot), inspection, now)
        .status
        .findings
    {
        if is(&finding, Code::VersionInBootstrap) {
            // The template may make up for it.
            findings.push(as_warning(finding));
        } else if !is(&finding, Code::PatchAssumed) && !is(&finding, Code::TemplateNotMapped) {
            findings.push(finding);
        }
    }
}
