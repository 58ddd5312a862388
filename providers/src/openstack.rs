//! OpenStack.
//!
//! Nova has no guard against a repeated create, and shows a server only once it has accepted it. So
//! a machine's ports, made just before its server is asked for, double as the record of that request:
//! young ports without a server mean that one may still appear, and both `create` and `delete` wait.

mod api;
mod balancer;
mod clouds;
mod flavors;
mod images;
mod limits;
mod networks;
mod ports;
mod servers;
mod settings;
mod spread;
mod volumes;

use std::time::Duration;

use async_trait::async_trait;

use self::{
    api::Api,
    clouds::Cloud,
    networks::Nic,
    ports::Port,
    servers::{Boot, Order, Server},
    settings::{Policy, Wanted},
};
use crate::{
    Ability, Capacity, Config, Content, Credentials, Deletion, Driver, Error, ErrorKind, NewImage,
    Owner, Platform, Result, Scope, Template, Vm, VmRequest, VmState, cloud_init, resolve, retry,
    warnings::{NOT_SPREAD, Warnings},
};

pub const PLATFORM: Platform = Platform {
    names: &["openstack", "capos"],
    keys: settings::KEYS,
    build,
};

/// How long one call of `delete` follows the server, so as to remove its ports right after it.
const DELETE_WAIT: Duration = Duration::from_secs(20);

fn build(config: Config, credentials: &Credentials) -> Result<Box<dyn Driver>> {
    let api = Api::new(
        Cloud::read(config, credentials)?,
        clouds::client(config, credentials)?,
    );
    Ok(Box::new(OpenStack {
        api,
        policy: Policy::read(config)?,
        warnings: Warnings::default(),
    }))
}

struct OpenStack {
    api: Api,
    policy: Policy,
    warnings: Warnings,
}

/// What the cloud holds for an owner.
struct Holdings {
    /// The healthiest first.
    servers: Vec<Server>,
    ports: Vec<Port>,
    /// A server was asked for so recently that it may yet appear.
    pending: bool,
}

impl OpenStack {
    async fn holdings(&self, owner: &Owner) -> Result<Holdings> {
        // Ports first: were they old at this point, the list below cannot have missed their server.
        let (found, now) = ports::list(&self.api, owner).await?;
        let mut servers = servers::list(&self.api, owner).await?;
        let mut ports = Vec::new();
        for port in found {
            // The list leaves out soft-deleted servers, and those in a cell that does not answer.
            if !port.device_id.is_empty()
                && !servers.iter().any(|server| server.id == port.device_id)
            {
                match servers::get(&self.api, &port.device_id).await? {
                    Some(server) if server.belongs_to(owner) => servers.push(server),
                    Some(_) => continue,
                    None => {}
                }
            }
            ports.push(port);
        }
        servers.sort_by_key(Server::rank);
        let pending = servers.is_empty()
            && ports
                .iter()
                .any(|port| port.is_younger(self.policy.settle, now));
        Ok(Holdings {
            servers,
            ports,
            pending,
        })
    }

    /// Checks and resolves everything that can be before the first change.
    async fn launch(&self, request: &VmRequest) -> Result<Server> {
        let (api, owner) = (&self.api, &request.owner);
        let wanted = self.policy.wanted(request)?;
        let user_data = cloud_init::encode(&request.bootstrap, servers::USER_DATA_LIMIT)?.text;
        servers::ensure_name_is_free(api, owner).await?;
        let flavor = flavors::choose(api, &self.policy, &wanted, request).await?;
        let nics = networks::plan(api, &self.policy, &wanted, &request.interfaces).await?;
        let (boot, data_volumes) = self.disks(request, &wanted, flavor.disk).await?;
        let mut order = Order {
            owner,
            wanted: &wanted,
            flavor: &flavor.id,
            boot,
            data_volumes,
            group: wanted.server_group.clone(),
            user_data,
        };
        let is_ours_to_spread =
            self.policy.spreads && request.is_control_plane() && order.group.is_none();
        if is_ours_to_spread {
            order.group = self
                .warnings
                .tolerate(NOT_SPREAD, spread::group(api, owner).await)?;
        }
        let id = match retry::while_throttled(|| self.submit(&order, &nics)).await {
            Err(error) if is_ours_to_spread && spread::is_objection(&error) => {
                self.warnings.tolerate::<()>(NOT_SPREAD, Err(error))?;
                order.group = None;
                retry::while_throttled(|| self.submit(&order, &nics)).await?
            }
            outcome => outcome?,
        };
        let vanished = || {
            Error::new(
                ErrorKind::Unavailable,
                format!("the new server {id} cannot be found"),
            )
        };
        servers::get(api, &id).await?.ok_or_else(vanished)
    }

    /// What the server boots from, and its data volumes.
    async fn disks(
        &self,
        request: &VmRequest,
        wanted: &Wanted,
        flavor_disk: u32,
    ) -> Result<(Boot, Vec<String>)> {
        let image = async || resolve(&images::list(&self.api).await?, &request.template).cloned();
        if !wanted.boots_from_volume && request.data_disks.is_empty() {
            return Ok((Boot::Image(image().await?.id), Vec::new()));
        }
        let maker = volumes::Maker::new(&self.api, &request.owner, wanted).await?;
        let root = async {
            let image = image().await?;
            let least = flavor_disk.max(image.min_disk_gib.unwrap_or(0));
            Ok((Some(image.id), request.disk_gib.unwrap_or(least)))
        };
        let boot = match wanted.boots_from_volume {
            true => Boot::Volume(maker.ensure(volumes::ROOT, root).await?),
            false => Boot::Image(image().await?.id),
        };
        let mut data = Vec::new();
        for (index, &size) in request.data_disks.iter().enumerate() {
            let part = format!("{}{index}", volumes::DATA);
            data.push(maker.ensure(&part, async { Ok((None, size)) }).await?);
        }
        Ok((boot, data))
    }

    /// One attempt. The ports stay exactly when a server may come of it.
    async fn submit(&self, order: &Order<'_>, nics: &[Nic]) -> Result<String> {
        let refusal = match ports::create(&self.api, order.owner, order.wanted, nics).await {
            Ok(ports) => match servers::create(&self.api, order, &ports).await {
                Err(error)
                    if !matches!(
                        error.kind,
                        ErrorKind::Unavailable | ErrorKind::UnexpectedReply
                    ) =>
                {
                    error
                }
                outcome => return outcome,
            },
            Err(error) => error,
        };
        let undo =
            || async { ports::delete(&self.api, &self.holdings(order.owner).await?.ports).await };
        retry::while_throttled(undo).await?;
        Err(refusal)
    }
}

#[async_trait]
impl Driver for OpenStack {
    async fn templates(&self) -> Result<Vec<Template>> {
        images::list(&self.api).await
    }

    async fn find(&self, owner: &Owner) -> Result<Option<Vm>> {
        Ok(self.holdings(owner).await?.servers.first().map(Server::vm))
    }

    async fn create(&self, request: &VmRequest) -> Result<Vm> {
        let settled = || async {
            Ok(Some(self.holdings(&request.owner).await?).filter(|found| !found.pending))
        };
        let patience = self.policy.settle + Duration::from_secs(30);
        let found = retry::poll(
            "an earlier request for the server to settle",
            patience,
            settled,
        )
        .await?;
        let Some((server, repeats)) = found.servers.split_first() else {
            ports::delete(&self.api, &found.ports).await?;
            return Ok(self.launch(request).await?.vm());
        };
        // A request that outlasted the wait lost its ports to the next attempt, and failed.
        for repeat in repeats
            .iter()
            .filter(|repeat| repeat.state() == VmState::Failed)
        {
            servers::delete(&self.api, repeat).await?;
        }
        servers::start_if_off(&self.api, server).await?;
        Ok(server.vm())
    }

    async fn delete(&self, owner: &Owner) -> Result<Deletion> {
        let found = self.holdings(owner).await?;
        if found.pending {
            return Ok(Deletion::InProgress);
        }
        // So that no request goes to a server that is stopping.
        for port in &found.ports {
            balancer::leave(&self.api, port).await?;
        }
        for server in &found.servers {
            servers::delete(&self.api, server).await?;
        }
        for server in &found.servers {
            if !servers::goes_within(&self.api, &server.id, DELETE_WAIT).await? {
                return Ok(Deletion::InProgress);
            }
        }
        ports::delete(&self.api, &found.ports).await?;
        if self.policy.spreads {
            let tidied = spread::delete_if_empty(&self.api, owner).await;
            self.warnings
                .tolerate("an empty server group may be left", tidied)?;
        }
        volumes::delete_all(&self.api, owner).await
    }

    async fn capacity(&self) -> Result<Capacity> {
        limits::free(&self.api, self.policy.boots_from_volume()?).await
    }

    async fn abilities(&self) -> Result<Vec<Ability>> {
        Ok(vec![Ability::Import, Ability::Build, Ability::DataDisks])
    }

    async fn import(&self, image: &NewImage, content: Content) -> Result<()> {
        images::import(&self.api, image, content).await
    }

    async fn capture(&self, image: &NewImage) -> Result<()> {
        let servers = servers::list(&self.api, &image.owner).await?;
        images::capture(&self.api, image, servers.first()).await
    }

    async fn delete_image(&self, owner: &Owner, scope: Scope) -> Result<Deletion> {
        images::delete(&self.api, owner, scope)
            .await
            .map(|()| Deletion::Gone)
    }

    fn warnings(&self) -> Vec<String> {
        self.warnings.list()
    }
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidRequest, message)
}

/// The only one of `candidates`. `what` completes "there is no".
fn only<T>(mut candidates: Vec<T>, what: &str, describe: impl Fn(&T) -> String) -> Result<T> {
    if candidates.len() > 1 {
        let list: Vec<_> = candidates.iter().map(describe).collect();
        return Err(invalid(format!(
            "there is more than one {what}: {}",
            list.join(", ")
        )));
    }
    candidates
        .pop()
        .ok_or_else(|| invalid(format!("there is no {what}")))
}
