//! The kinds whose image field is built in. To add one, add a row.

use refit_crds::{capi::ObjectRef, names::capi::INFRASTRUCTURE_GROUP};
use serde_json::Value;

use super::{clouds, kubevirt, rule::Rule, upstream};

#[derive(Clone, Copy)]
pub(super) struct Kind {
    group: &'static str,
    kind: &'static str,
    /// The part of the object that the functions below are given.
    pub root: &'static str,
    pub rule: Rule,
    /// Whether the provider finds the image by the Machine's version.
    pub looks_up: fn(&Value) -> bool,
}

const fn row(kind: &'static str, rule: Rule) -> Kind {
    Kind {
        group: INFRASTRUCTURE_GROUP,
        kind,
        root: "/spec/template/spec",
        rule,
        looks_up: |_| false,
    }
}

const fn cloud(kind: &'static str, rule: Rule, looks_up: fn(&Value) -> bool) -> Kind {
    Kind {
        looks_up,
        ..row(kind, rule)
    }
}

impl Kind {
    const fn under(self, root: &'static str) -> Self {
        Self { root, ..self }
    }
}

pub(super) const METAL3: &str = "Metal3MachineTemplate";

const KINDS: &[Kind] = &[
    row("RefitMachineTemplate", Rule::Name("template")),
    row("OVirtMachineTemplate", Rule::Name("template")),
    row("VSphereMachineTemplate", upstream::VSPHERE),
    Kind {
        group: "vmware.infrastructure.cluster.x-k8s.io",
        ..row("VSphereMachineTemplate", Rule::Name("imageName"))
    },
    row("OpenStackMachineTemplate", upstream::OPENSTACK),
    row("VCDMachineTemplate", upstream::CLOUD_DIRECTOR),
    row("YandexMachineTemplate", upstream::YANDEX),
    row("ProxmoxMachineTemplate", upstream::PROXMOX),
    row("KubevirtMachineTemplate", kubevirt::RULE),
    row("HCloudMachineTemplate", Rule::Name("imageName")),
    row(METAL3, Rule::Name("image/url")),
    cloud("AWSMachineTemplate", clouds::AWS, clouds::aws_looks_up),
    cloud("AWSMachinePool", clouds::AWS, clouds::aws_looks_up).under("/spec/awsLaunchTemplate"),
    cloud("AWSManagedMachinePool", clouds::AWS, clouds::aws_looks_up)
        .under("/spec/awsLaunchTemplate"),
    cloud(
        "AzureMachineTemplate",
        clouds::AZURE,
        clouds::azure_looks_up,
    ),
    cloud("AzureMachinePool", clouds::AZURE, clouds::azure_looks_up).under("/spec/template"),
    cloud("GCPMachineTemplate", clouds::GCP, clouds::gcp_looks_up),
    cloud(
        "NutanixMachineTemplate",
        clouds::NUTANIX,
        clouds::nutanix_looks_up,
    ),
];

pub(super) fn built_in(reference: &ObjectRef) -> Option<&'static Kind> {
    let mut kinds = KINDS.iter();
    kinds.find(|row| row.kind == reference.kind && row.group == reference.api_group)
}
