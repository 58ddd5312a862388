//! A fake of the members of one Octavia pool, after its API reference. Octavia itself needs VMs or OVN.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::Result;
use axum::{
    Json, Router,
    extract::{Path, State},
    http::StatusCode,
    routing::{delete, get},
};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::OpenStack;

/// After each change the load balancer is PENDING_UPDATE, and takes no other.
const UPDATE_TIME: Duration = Duration::from_millis(700);

#[derive(Default)]
struct Pool {
    members: Vec<Value>,
    changed: Option<Instant>,
}

#[derive(Clone, Default)]
pub struct Octavia(Arc<Mutex<Pool>>);

type Reply = Result<(StatusCode, Json<Value>), (StatusCode, Json<Value>)>;

fn fault(status: StatusCode, text: &str) -> (StatusCode, Json<Value>) {
    (
        status,
        Json(json!({"faultcode": "Client", "faultstring": text, "debuginfo": null})),
    )
}

impl Octavia {
    pub const POOL: &str = "4029d267-3983-4224-a3d0-afb3fe16a2cd";

    /// Serves it, and enters it in the cloud's catalog.
    pub async fn start(cloud: &OpenStack) -> Result<Self> {
        let (octavia, listener) = (Self::default(), TcpListener::bind("127.0.0.1:0").await?);
        let url = format!("http://{}", listener.local_addr()?);
        let members = format!("/v2/lbaas/pools/{}/members", Self::POOL);
        let routes = Router::new()
            .route(&members, get(list).post(add))
            .route(&format!("{members}/{{id}}"), delete(remove))
            .fallback(async || fault(StatusCode::NOT_FOUND, "Pool not found."));
        tokio::spawn(axum::serve(listener, routes.with_state(octavia.clone())).into_future());
        let service = json!({"name": "octavia", "type": "load-balancer"});
        let service = cloud
            .admin
            .create("/identity/v3/services", "service", service)
            .await?;
        let endpoint = json!({"service_id": service, "interface": "public", "region_id": "RegionOne", "url": url});
        cloud
            .admin
            .create("/identity/v3/endpoints", "endpoint", endpoint)
            .await?;
        Ok(octavia)
    }

    pub fn members(&self) -> Vec<Value> {
        self.0.lock().expect("no holder panics").members.clone()
    }

    fn change(&self, change: impl FnOnce(&mut Vec<Value>) -> Reply) -> Reply {
        let mut pool = self.0.lock().expect("no holder panics");
        if pool.changed.is_some_and(|at| at.elapsed() < UPDATE_TIME) {
            return Err(fault(
                StatusCode::CONFLICT,
                "Load Balancer lb is immutable and cannot be updated.",
            ));
        }
        change(&mut pool.members).inspect(|_| pool.changed = Some(Instant::now()))
    }
}

async fn list(State(octavia): State<Octavia>) -> Json<Value> {
    Json(json!({"members": octavia.members(), "members_links": []}))
}

async fn add(State(octavia): State<Octavia>, Json(mut body): Json<Value>) -> Reply {
    let mut member = body["member"].take();
    octavia.change(|members| {
        if !member["address"].is_string() || !member["protocol_port"].is_u64() {
            return Err(fault(StatusCode::BAD_REQUEST, "Mandatory field missing."));
        }
        let is_same = |other: &Value| {
            ["address", "protocol_port"]
                .iter()
                .all(|key| other[key] == member[key])
        };
        if members.iter().any(is_same) {
            return Err(fault(
                StatusCode::CONFLICT,
                "Another member on this pool is already using that ip and port.",
            ));
        }
        member["id"] = json!(format!("{:032x}", fastrand::u128(..)));
        members.push(member.clone());
        Ok((StatusCode::CREATED, Json(json!({"member": member}))))
    })
}

async fn remove(State(octavia): State<Octavia>, Path(id): Path<String>) -> Reply {
    octavia.change(|members| {
        let index = members.iter().position(|member| member["id"] == id);
        members.remove(index.ok_or_else(|| fault(StatusCode::NOT_FOUND, "Member not found."))?);
        Ok((StatusCode::NO_CONTENT, Json(Value::Null)))
    })
}
