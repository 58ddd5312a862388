//! A machine's ports. Refit makes them itself, because Nova cannot choose a subnet or allow a
//! virtual address, and so it must delete them too.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::{
    api::{self, Api, NEUTRON},
    balancer,
    networks::Nic,
    settings::Wanted,
};
use crate::{Owner, Result};

/// In a port's name, before the load balancer pool that it may have joined. Deletion knows no settings.
const POOL_LEAD: &str = " in pool ";

#[derive(Deserialize)]
pub struct FixedIp {
    pub subnet_id: String,
    pub ip_address: String,
}

#[derive(Deserialize)]
pub struct Port {
    pub id: String,
    name: String,
    pub fixed_ips: Vec<FixedIp>,
    /// The server that it is attached to, or empty.
    pub device_id: String,
    description: Option<String>,
    created_at: Timestamp,
}

impl Port {
    pub fn pool(&self) -> Option<&str> {
        Some(self.name.split_once(POOL_LEAD)?.1)
    }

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
        let pool = wanted.balancer.as_ref().filter(|_| index == 0);
        let pool = pool.map(|balancer| format!("{POOL_LEAD}{}", balancer.pool));
        port["name"] = json!(format!(
            "{}-{index}{}",
            owner.name,
            pool.unwrap_or_default()
        ));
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
    if let Some((balancer, port)) = wanted.balancer.as_ref().zip(ports.first()) {
        balancer::join(api, balancer, port).await?;
    }
    Ok(ports)
}

pub async fn delete(api: &Api, ports: &[Port]) -> Result<()> {
    for port in ports {
        balancer::leave(api, port).await?;
        api.delete(NEUTRON, &["ports", &port.id]).await?;
    }
    Ok(())
}
