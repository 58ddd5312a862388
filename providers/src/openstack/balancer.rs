//! A server's membership in a pool of an Octavia load balancer.

use serde::Deserialize;
use serde_json::json;

use super::{
    api::{Api, OCTAVIA},
    invalid,
    ports::Port,
    settings::Balancer,
};
use crate::{Result, retry};

#[derive(Deserialize)]
struct Member {
    id: String,
    name: String,
}

/// A member has its port's id as its name. `None` if the pool is gone.
async fn members_of(api: &Api, pool: &str, port: &Port) -> Result<Option<Vec<Member>>> {
    let all: Option<Vec<Member>> = api
        .get(OCTAVIA, &["lbaas", "pools", pool, "members"], "members")
        .await?;
    Ok(all.map(|all| {
        all.into_iter()
            .filter(|member| member.name == port.id)
            .collect()
    }))
}

pub async fn join(api: &Api, balancer: &Balancer, port: &Port) -> Result<()> {
    let pool = balancer.pool.as_str();
    let fixed = port.fixed_ips.first();
    let fixed = fixed.ok_or_else(|| {
        invalid("a load balancer's member needs an address on its first network".into())
    })?;
    let member = json!({"member": {
        "name": port.id,
        "address": fixed.ip_address,
        "subnet_id": fixed.subnet_id,
        "protocol_port": balancer.port,
    }});
    retry::while_throttled(|| async {
        let present = members_of(api, pool, port).await?;
        if present
            .ok_or_else(|| invalid(format!("there is no load balancer pool {pool}")))?
            .is_empty()
        {
            api.post(OCTAVIA, &["lbaas", "pools", pool, "members"], &member)
                .await?;
        }
        Ok(())
    })
    .await
}

/// Call it before the port goes, since another server may get its address.
pub async fn leave(api: &Api, port: &Port) -> Result<()> {
    let Some(pool) = port.pool() else {
        return Ok(());
    };
    retry::while_throttled(|| async {
        for member in members_of(api, pool, port).await?.unwrap_or_default() {
            api.delete(OCTAVIA, &["lbaas", "pools", pool, "members", &member.id])
                .await?;
        }
        Ok(())
    })
    .await
}
