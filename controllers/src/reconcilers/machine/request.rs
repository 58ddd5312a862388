//! What to ask of the driver for one machine.

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};
use refit_crds::{
    capi::Machine,
    infrastructure::{RefitCluster, RefitMachine, RefitMachineSpec},
    names,
    provider::InfrastructureProvider,
};
use refit_planner::placement::{self, Wish};
use refit_providers::{Bootstrap, BootstrapFormat, Owner, Role, VmRequest};

use super::ipam;
use crate::{
    Error, Result,
    runtime::{runner::Pass, wakeups::Change},
};

pub async fn build(
    pass: &Pass,
    object: &RefitMachine,
    machine: &Machine,
    cluster: &RefitCluster,
    provider: &InfrastructureProvider,
    owner: &Owner,
) -> Result<VmRequest> {
    let spec = &object.spec;
    if spec.template.is_empty() && !provider.spec.is_hosts() {
        return Err(Error::stalled("InvalidRequest", "spec.template is missing"));
    }
    let outline = outline(
        spec,
        machine.spec.failure_domain.as_ref(),
        cluster,
        provider,
        owner,
    )?;
    Ok(VmRequest {
        interfaces: ipam::interfaces(pass, object, Some(&owner.cluster), &spec.networks).await?,
        role: machine
            .labels()
            .contains_key(names::capi::CONTROL_PLANE)
            .then_some(Role::ControlPlane),
        kube_version: machine.spec.version.clone(),
        source: machine
            .spec
            .version
            .as_ref()
            .and_then(|version| provider.spec.source(version))
            .cloned(),
        bootstrap: bootstrap(
            pass,
            machine
                .spec
                .bootstrap
                .data_secret_name
                .as_deref()
                .unwrap_or_default(),
        )
        .await?,
        ..outline
    })
}

/// What is known of a VM before it has a Machine. It fails if the provider does not allow that placement.
pub fn outline(
    spec: &RefitMachineSpec,
    zone: Option<&String>,
    cluster: &RefitCluster,
    provider: &InfrastructureProvider,
    owner: &Owner,
) -> Result<VmRequest> {
    let find = |zone: &String| {
        let mut domains = cluster.spec.failure_domains.iter();
        let unknown = format!("the RefitCluster has no failure domain {zone}");
        let found = domains.find(|domain| domain.name == *zone);
        found.ok_or_else(|| Error::stalled("InvalidRequest", unknown))
    };
    let domain = zone.map(find).transpose()?;
    let wish = Wish {
        namespace: &owner.namespace,
        options: &spec.options,
        networks: &spec.networks,
        domain,
    };
    placement::check(provider, wish)?;
    let mut options = spec.options.clone();
    options.extend(domain.iter().flat_map(|domain| domain.options.clone()));
    Ok(VmRequest {
        cpus: spec.num_cpus,
        memory_mib: spec.memory_mib,
        disk_gib: spec.disk_gib,
        data_disks: spec.data_disks.iter().map(|disk| disk.size_gib).collect(),
        zone: zone.cloned(),
        options,
        ..VmRequest::new(owner.clone(), &spec.template, Bootstrap::cloud_config(""))
    })
}

async fn bootstrap(pass: &Pass, name: &str) -> Result<Bootstrap> {
    pass.follow::<Secret>(&pass.objects.namespace, name, Change::Any);
    let secret = Api::<Secret>::namespaced(pass.objects.client.clone(), &pass.objects.namespace)
        .get_opt(name)
        .await?;
    let missing = || {
        Error::waiting(
            "WaitingForBootstrapData",
            format!("Secret {name} has no bootstrap data"),
        )
    };
    let mut keys = secret.and_then(|secret| secret.data).ok_or_else(missing)?;
    let invalid = |problem| {
        Error::stalled(
            "InvalidRequest",
            format!("the bootstrap data in Secret {name} {problem}"),
        )
    };
    let data = String::from_utf8(keys.remove("value").ok_or_else(missing)?.0)
        .map_err(|_| invalid("is not UTF-8 text"))?;
    let format = match keys.get("format").map(|format| &format.0[..]) {
        None | Some(b"cloud-config") => BootstrapFormat::CloudConfig,
        Some(b"ignition") => BootstrapFormat::Ignition,
        Some(_) => return Err(invalid("is neither cloud-config nor ignition")),
    };
    Ok(Bootstrap { format, data })
}
