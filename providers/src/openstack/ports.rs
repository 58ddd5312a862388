//! A machine's ports. Refit makes them itself, because Nova cannot choose a subnet or allow a
//! virtual address, and so it must delete them too.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::{
    api::{self, Api, NEUTRON},
    networks::Nic,
    settings::Wanted,
};
use crate::{Owner, Result};

#[derive(Deserialize)]
pub struct Port {
    pub id: String,
    /// The server that it is attached to, or empty.
    pub device_id: String,
    description: Option<String>,
    created_at: Timestamp,
}

impl Port {
    pub fn is_younger(&self, age: Duration, now: Timestamp) -> bool {
        // Both times are cut to whole seconds, so equal is not yet older.
        now.duration_since(self.created_at).as_secs_f64() <= age.as_secs_f64()
    }
}

/// Unlike a tag, a description is set in the request that creates the port.
fn description(owner: &Owner) -> String {
    format!("refit-{}", owner.marker)
}

/// The owner's ports, and Neutron's time.
pub async fn list(api: &Api, owner: &Owner) -> Result<(Vec<Port>, Timestamp)> {
    let mark = description(owner);
    let (mut ports, now) = api
        .list_dated::<Port>(NEUTRON, &["ports"], &[("description", &mark)])
        .await?;
    ports.retain(|port| port.description.as_ref() == Some(&mark));
    Ok((ports, now))
}

pub async fn create(api: &Api, owner: &Owner, wanted: &Wanted, nics: &[Nic]) -> Result<Vec<Port>> {
    let mut ports = Vec::new();
    for (index, nic) in nics.iter().enumerate() {
        let mut port = json!(nic);
        port["name"] = json!(format!("{}-{index}", owner.name));
        port["description"] = json!(description(owner));
        if !wanted.port_security {
            port["port_security_enabled"] = json!(false);
            port["security_groups"] = json!([]);
        } else if !wanted.address_pairs.is_empty() {
            port["allowed_address_pairs"] = wanted
                .address_pairs
                .iter()
                .map(|ip| json!({"ip_address": ip}))
                .collect();
        }
        ports.push(api::unwrap(
            &api.post(NEUTRON, &["ports"], &json!({"port": port}))
                .await?,
            "port",
        )?);
    }
    Ok(ports)
}

pub async fn delete(api: &Api, ports: &[Port]) -> Result<()> {
    for port in ports {
        api.delete(NEUTRON, &["ports", &port.id]).await?;
    }
    Ok(())
}
