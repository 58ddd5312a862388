//! The parts of the cloud's resources that Refit reads. Protobuf's JSON leaves out empty fields and
//! writes 64-bit integers as text.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{Address, AddressType, Error, ErrorKind, Template, Time, Vm, VmState};

pub const OWNER_LABEL: &str = "refit.dev/owner";
/// Leads the device names of the data disks that Refit makes.
pub const DATA_DEVICE: &str = "refit-data";
const VERSION_LABEL: &str = "kube_version";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    id: String,
    #[serde(default)]
    name: String,
    status: String,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    min_disk_size: Option<String>,
    storage_size: Option<String>,
    created_at: Option<jiff::Timestamp>,
}

impl Image {
    pub fn into_template(mut self) -> Option<Template> {
        let bytes = self.min_disk_size.and_then(|size| size.parse::<u64>().ok());
        (self.status == "READY").then(|| Template {
            id: self.id,
            name: self.name,
            kube_version: self.labels.remove(VERSION_LABEL),
            min_disk_gib: bytes.and_then(|bytes| bytes.div_ceil(1 << 30).try_into().ok()),
            size_bytes: self.storage_size.and_then(|size| size.parse().ok()),
            created_at: self.created_at.map(Time),
            ..Template::default()
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    pub id: String,
    pub status: String,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    #[serde(default)]
    network_interfaces: Vec<NetworkInterface>,
    #[serde(default)]
    pub secondary_disks: Vec<AttachedDisk>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NetworkInterface {
    #[serde(default)]
    subnet_id: String,
    primary_v4_address: Option<PrimaryAddress>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PrimaryAddress {
    address: Option<String>,
    one_to_one_nat: Option<Box<PrimaryAddress>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AttachedDisk {
    pub disk_id: String,
    #[serde(default)]
    pub auto_delete: bool,
    #[serde(default)]
    pub device_name: String,
}

impl Instance {
    /// The subnet and the address of its first interface.
    pub fn first_address(&self) -> Option<(&str, &str)> {
        let first = self.network_interfaces.first()?;
        Some((
            &first.subnet_id,
            first.primary_v4_address.as_ref()?.address.as_ref()?,
        ))
    }

    pub fn marker(&self) -> Option<&String> {
        self.labels.get(OWNER_LABEL)
    }

    /// Whether an operation holds it.
    pub fn is_busy(&self) -> bool {
        matches!(
            self.status.as_str(),
            "PROVISIONING" | "STARTING" | "STOPPING" | "RESTARTING" | "UPDATING" | "CRASHED"
        )
    }

    pub fn vm(&self) -> Vm {
        let state = match self.status.as_str() {
            // The cloud restarts what has crashed.
            "PROVISIONING" | "STARTING" | "CRASHED" => VmState::Creating,
            "RUNNING" | "RESTARTING" | "UPDATING" => VmState::Running,
            "STOPPING" | "STOPPED" => VmState::Stopped,
            "DELETING" => VmState::Deleting,
            _ => VmState::Failed,
        };
        let primaries = self
            .network_interfaces
            .iter()
            .filter_map(|interface| interface.primary_v4_address.as_ref());
        let addresses = primaries.flat_map(|primary| {
            let public = primary
                .one_to_one_nat
                .as_ref()
                .and_then(|nat| nat.address.clone());
            [
                (AddressType::InternalIP, primary.address.clone()),
                (AddressType::ExternalIP, public),
            ]
        });
        Vm {
            marker: self.marker().cloned().unwrap_or_default(),
            provider_id: format!("yandex://{}", self.id),
            state,
            addresses: addresses
                .filter_map(|(type_, address)| {
                    Some(Address {
                        type_,
                        address: address?,
                    })
                })
                .collect(),
            fault: (state == VmState::Failed)
                .then(|| format!("the cloud reports the status {}", self.status)),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Subnet {
    pub id: String,
    pub zone_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Quota {
    pub quota_id: String,
    limit: Option<f64>,
    usage: Option<f64>,
}

impl Quota {
    pub fn free(&self) -> Option<u64> {
        // The cast turns an overdrawn quota into 0.
        Some((self.limit? - self.usage.unwrap_or(0.0)) as u64)
    }
}

#[derive(Deserialize)]
pub struct Operation {
    pub id: String,
    #[serde(default)]
    pub done: bool,
    pub error: Option<Status>,
}

/// A gRPC status, from a reply or from an operation.
#[derive(Deserialize)]
pub struct Status {
    code: u8,
    #[serde(default)]
    pub message: String,
}

impl Status {
    /// Refines the kind that the HTTP status or the operation implies.
    pub fn refine(&self, error: Error) -> Error {
        let text = self.message.to_lowercase();
        let kind = match self.code {
            3 => ErrorKind::InvalidRequest,
            6 => ErrorKind::NameTaken,
            7 => ErrorKind::Forbidden,
            // Code 8 is also the limit on open operations and on calls, which clears by itself.
            8 | 9 if text.contains("quota") && !text.contains("operation") => {
                ErrorKind::QuotaExceeded
            }
            8 | 9 if text.contains("not enough resources") => ErrorKind::QuotaExceeded,
            10 if error.kind != ErrorKind::TaskFailed => ErrorKind::Throttled,
            _ => error.kind,
        };
        Error { kind, ..error }
    }
}
