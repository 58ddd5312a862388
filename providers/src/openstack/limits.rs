//! The project's quotas, as free room.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::api::{Api, NOVA, Service};
use crate::{Capacity, Error, ErrorKind, Result};

#[derive(Deserialize)]
struct Limits {
    absolute: Map<String, Value>,
}

impl Limits {
    async fn of(api: &Api, service: Service) -> Result<Self> {
        let limits = api.get(service, &["limits"], "limits").await?;
        limits.ok_or_else(|| {
            Error::new(
                ErrorKind::UnexpectedReply,
                "the platform does not publish its limits",
            )
        })
    }

    /// A limit of -1 is none.
    fn free(&self, limit: &str, used: &str) -> Option<u64> {
        Some(
            self.absolute
                .get(limit)?
                .as_u64()?
                .saturating_sub(self.absolute.get(used)?.as_u64()?),
        )
    }
}

pub async fn free(api: &Api, boots_from_volume: bool) -> Result<Capacity> {
    let compute = Limits::of(api, NOVA).await?;
    let mut capacity = Capacity {
        vms: compute.free("maxTotalInstances", "totalInstancesUsed"),
        cpus: compute.free("maxTotalCores", "totalCoresUsed"),
        memory_mib: compute.free("maxTotalRAMSize", "totalRAMUsed"),
        disk_gib: None,
    };
    if boots_from_volume && let Some(cinder) = api.cinder().await? {
        let storage = Limits::of(api, cinder).await?;
        capacity.disk_gib = storage.free("maxTotalVolumeGigabytes", "totalGigabytesUsed");
        capacity.vms = capacity
            .vms
            .into_iter()
            .chain(storage.free("maxTotalVolumes", "totalVolumesUsed"))
            .min();
    }
    Ok(capacity)
}
