//! The flavor that gives a machine its size.

use serde::Deserialize;

use super::{
    api::{Api, NOVA},
    invalid, only,
    settings::{Policy, Wanted},
};
use crate::{Result, VmRequest};

#[derive(Deserialize)]
pub struct Flavor {
    pub id: String,
    pub disk: u32,
    name: String,
    vcpus: u32,
    ram: u32,
}

impl Flavor {
    fn answers_to(&self, reference: &str) -> bool {
        self.name == reference || self.id == reference
    }

    fn describe(&self) -> String {
        format!(
            "{} (id {}: {} CPUs, {} MiB, {} GiB)",
            self.name, self.id, self.vcpus, self.ram, self.disk
        )
    }
}

/// The named flavor, or the one allowed flavor of exactly the machine's size. A tie is refused, since
/// flavors of one size may differ in hardware and price.
pub async fn choose(
    api: &Api,
    policy: &Policy,
    wanted: &Wanted,
    request: &VmRequest,
) -> Result<Flavor> {
    let mut flavors: Vec<Flavor> = api.list(NOVA, &["flavors", "detail"], &[]).await?;
    let mut scope = "";
    if !policy.allowed_flavors.is_empty() {
        flavors.retain(|flavor| {
            policy
                .allowed_flavors
                .iter()
                .any(|allowed| flavor.answers_to(allowed))
        });
        scope = " within config.allowedFlavors";
    }
    let disk = request.disk_gib.filter(|_| !wanted.boots_from_volume);
    let sizes = [
        (request.cpus, "CPUs"),
        (request.memory_mib, "MiB"),
        (disk, "GiB of disk"),
    ];
    let fits = |flavor: &Flavor| {
        let has = [flavor.vcpus, flavor.ram, flavor.disk];
        sizes
            .iter()
            .zip(has)
            .all(|((asked, _), has)| asked.is_none_or(|asked| asked == has))
    };
    let asked: Vec<_> = sizes
        .iter()
        .filter_map(|&(size, unit)| Some(format!("{} {unit}", size?)))
        .collect();
    let asked = asked.join(", ");

    if let Some(name) = &wanted.flavor {
        let named = flavors
            .extract_if(.., |flavor| flavor.answers_to(name))
            .collect();
        let flavor = only(named, &format!("flavor {name:?}{scope}"), Flavor::describe)?;
        if fits(&flavor) {
            return Ok(flavor);
        } else if wanted.flavor_is_own {
            return Err(invalid(format!(
                "the machine asks for {asked}, unlike its flavor {}",
                flavor.describe()
            )));
        }
    } else if asked.is_empty() && policy.allowed_flavors.len() != 1 {
        return Err(invalid(
            "the machine needs options.flavor, or numCPUs and memoryMiB, or config.flavor".into(),
        ));
    }
    flavors.retain(fits);
    let size = if asked.is_empty() {
        asked
    } else {
        format!(" with {asked}")
    };
    only(flavors, &format!("flavor{size}{scope}"), Flavor::describe)
}
