//! A real OpenStack: Keystone, Glance, Nova, Neutron, Placement and, if asked for, Cinder. Only the
//! hypervisor and the network and storage back ends are their projects' fakes.

mod octavia;
mod proxy;
mod stack;
mod user;

use std::{
    collections::HashMap,
    io::Read,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::GzDecoder;
pub use octavia::Octavia;
pub use proxy::{Fault, Proxy};
use refit_mocks::platform::{Access, Platform, PlatformVm};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::Mutex;
pub use user::User;

use self::{
    stack::Stack,
    user::{send, text},
};

/// The password of each project's user.
pub const PASSWORD: &str = "correct-horse-battery";
const SERVICES: [&str; 5] = ["keystone", "glance", "placement", "neutron", "nova"];
/// Name, CPUs, MiB and GiB.
const FLAVORS: [(&str, u32, u32, u32); 4] = [
    ("small", 2, 2048, 20),
    ("medium", 2, 4096, 20),
    ("large", 4, 8192, 40),
    ("large-gpu", 4, 8192, 40),
];

/// One project of the cloud, with a user of the same name who has the `member` role, and the network
/// `nodes`: 192.0.2.0/24, gateway .1, DNS server .53, and automatic addresses from .100.
pub struct OpenStack {
    pub admin: User,
    pub member: User,
    pub project_id: String,
    pub project_name: String,
    /// By id. They outlive the image, as its servers do.
    image_names: Mutex<HashMap<String, String>>,
    /// The last listing, and the revision of Nova's databases just before it.
    listing: Mutex<(Value, Vec<PlatformVm>)>,
}

impl OpenStack {
    /// The services end when the last of their projects is dropped.
    pub async fn start() -> Result<Self> {
        Self::run(&SERVICES).await
    }

    pub async fn start_with_cinder() -> Result<Self> {
        Self::run(&[&SERVICES[..], &["cinder"]].concat()).await
    }

    /// Another empty project of the same cloud, which takes far less time than another cloud.
    pub async fn another_project(&self) -> Result<Self> {
        Self::new_project(self.admin.clone()).await
    }

    async fn run(services: &[&'static str]) -> Result<Self> {
        let admin = User::log_in(
            Arc::new(Stack::start(services).await?),
            "admin",
            "administrator",
            "admin",
        )
        .await?;
        for (name, vcpus, ram, disk) in FLAVORS {
            let flavor = json!({"name": name, "vcpus": vcpus, "ram": ram, "disk": disk});
            admin
                .create("/compute/v2.1/flavors", "flavor", flavor)
                .await?;
        }
        Self::new_project(admin).await
    }

    async fn new_project(admin: User) -> Result<Self> {
        let name = format!("project-{:08x}", fastrand::u32(..));
        let project_id = admin
            .create("/identity/v3/projects", "project", json!({"name": name}))
            .await?;
        let user = admin
            .create(
                "/identity/v3/users",
                "user",
                json!({"name": name, "password": PASSWORD}),
            )
            .await?;
        let role = text(&admin.get("/identity/v3/roles?name=member").await?["roles"][0]["id"])?;
        let grant = format!("/identity/v3/projects/{project_id}/users/{user}/roles/{role}");
        send(admin.request(Method::PUT, &grant)?).await?;
        let member = User::log_in(admin.stack.clone(), &name, PASSWORD, &name).await?;
        let network = member
            .create(
                "/network/v2.0/networks",
                "network",
                json!({"name": "nodes"}),
            )
            .await?;
        let subnet = json!({
            "name": "nodes-v4",
            "network_id": network,
            "ip_version": 4,
            "cidr": "192.0.2.0/24",
            "allocation_pools": [{"start": "192.0.2.100", "end": "192.0.2.254"}],
            "dns_nameservers": ["192.0.2.53"],
            "enable_dhcp": false,
        });
        member
            .create("/network/v2.0/subnets", "subnet", subnet)
            .await?;
        let (image_names, listing) = Default::default();
        Ok(Self {
            admin,
            member,
            project_id,
            project_name: name,
            image_names,
            listing,
        })
    }

    /// The URL of a path such as `/identity`.
    pub fn url(&self, path: &str) -> Result<String> {
        self.admin.stack.url(path)
    }

    /// The project's servers, with all that an administrator sees.
    pub async fn servers(&self) -> Result<Vec<Value>> {
        let path = format!(
            "/compute/v2.1/servers/detail?all_tenants=1&project_id={}",
            self.project_id
        );
        self.admin.list(&path, "servers").await
    }

    /// The project's images in any state, hidden ones too.
    pub async fn images(&self) -> Result<Vec<Value>> {
        let mut images = Vec::new();
        for hidden in [false, true] {
            let path = format!(
                "/image/v2/images?limit=1000&os_hidden={hidden}&owner={}",
                self.project_id
            );
            images.extend(self.member.list(&path, "images").await?);
        }
        Ok(images)
    }

    pub async fn upload(&self, image: &str, content: impl Into<reqwest::Body>) -> Result<()> {
        let upload = self
            .member
            .request(Method::PUT, &format!("/image/v2/images/{image}/file"))?;
        send(
            upload
                .header("content-type", "application/octet-stream")
                .body(content),
        )
        .await
        .map(drop)
    }

    /// Uploads each snapshot's content for ever, as a hypervisor does and the fake one does not.
    pub async fn finish_snapshots(&self) -> Result<()> {
        loop {
            for image in self.images().await? {
                if image["image_type"] == "snapshot" && image["status"] == "queued" {
                    let id = text(&image["id"])?;
                    let formats = [("/disk_format", "raw"), ("/container_format", "bare")];
                    let changes = formats.map(
                        |(path, value)| json!({"op": "replace", "path": path, "value": value}),
                    );
                    let patch = self
                        .member
                        .request(Method::PATCH, &format!("/image/v2/images/{id}"))?;
                    let patch = patch.header(
                        "content-type",
                        "application/openstack-images-v2.1-json-patch",
                    );
                    send(patch.body(json!(changes).to_string())).await?;
                    self.upload(&id, vec![0; 1024]).await?;
                }
            }
            tokio::time::sleep(Duration::from_secs(3)).await;
        }
    }

    async fn image_of(&self, server: &Value) -> Result<String> {
        if let Some(id) = server["image"]["id"].as_str() {
            let mut names = self.image_names.lock().await;
            if !names.contains_key(id) {
                let image = self
                    .member
                    .get(&format!("/image/v2/images/{id}"))
                    .await
                    .unwrap_or_default();
                names.insert(id.into(), text(&image["name"]).unwrap_or_default());
            }
            return Ok(names[id].clone());
        }
        let Some(root) = server["os-extended-volumes:volumes_attached"][0]["id"].as_str() else {
            return Ok(String::new());
        };
        // The volume of a server that is being deleted may have gone since.
        let volume = self
            .admin
            .get(&format!("/volume/v3/volumes/{root}"))
            .await
            .unwrap_or_default();
        Ok(text(&volume["volume"]["volume_image_metadata"]["image_name"]).unwrap_or_default())
    }

    async fn describe(&self, server: &Value) -> Result<PlatformVm> {
        let networks = server["addresses"]
            .as_object()
            .into_iter()
            .flat_map(|networks| networks.values());
        let addresses = networks
            .filter_map(Value::as_array)
            .flatten()
            .map(|address| text(&address["addr"]));
        let addresses = addresses.collect::<Result<_>>()?;
        Ok(PlatformVm {
            name: text(&server["name"])?,
            image: self.image_of(server).await?,
            running: server["status"] == "ACTIVE",
            provider_id: format!("openstack:///{}", text(&server["id"])?),
            hostname: text(&server["OS-EXT-SRV-ATTR:hostname"])?,
            user_data: server["OS-EXT-SRV-ATTR:user_data"]
                .as_str()
                .map(unpack)
                .transpose()?,
            addresses,
            marks: json!({"tags": server["tags"], "metadata": server["metadata"]}),
        })
    }
}

fn unpack(encoded: &str) -> Result<String> {
    let bytes = BASE64_STANDARD.decode(encoded)?;
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return Ok(String::from_utf8(bytes)?);
    }
    let mut data = String::new();
    GzDecoder::new(&bytes[..]).read_to_string(&mut data)?;
    Ok(data)
}

#[async_trait]
impl Platform for OpenStack {
    fn access(&self) -> Access {
        let (url, name) = (
            self.url("/identity").expect("Keystone always runs"),
            &self.project_name,
        );
        let clouds = format!(
            "clouds:
  openstack:
    region_name: RegionOne
    auth:
      auth_url: {url}
      username: {name}
      password: {PASSWORD}
      project_name: {name}
      user_domain_name: Default
      project_domain_name: Default
"
        );
        let config = json!({"cloudName": "openstack", "network": "nodes", "flavor": "small", "settleSeconds": 10});
        Access {
            type_: "openstack".into(),
            config: config.as_object().cloned().unwrap_or_default(),
            credentials: [("clouds.yaml".into(), clouds)].into(),
            machine: Default::default(),
        }
    }

    async fn add_template(&self, name: &str, kube_version: Option<&str>) -> Result<()> {
        let mut image =
            json!({"name": name, "disk_format": "raw", "container_format": "bare", "min_disk": 10});
        if let Some(version) = kube_version {
            image["kubernetes_version"] = json!(version);
        }
        let id = text(&self.member.post("/image/v2/images", image).await?["id"])?;
        self.image_names
            .lock()
            .await
            .insert(id.clone(), name.into());
        self.upload(&id, vec![0; 1024]).await
    }

    async fn remove_template(&self, name: &str) -> Result<()> {
        let images = self
            .member
            .list("/image/v2/images?limit=1000", "images")
            .await?;
        let image = images
            .iter()
            .find(|image| image["name"] == name)
            .with_context(|| format!("no image {name}"))?;
        self.member
            .delete(&format!("/image/v2/images/{}", text(&image["id"])?))
            .await
    }

    async fn vms(&self) -> Result<Vec<PlatformVm>> {
        let mut listing = self.listing.lock().await;
        let revision = self.admin.get("/revision").await?;
        if listing.0 != revision {
            let mut vms = Vec::new();
            for server in self.servers().await? {
                vms.push(self.describe(&server).await?);
            }
            *listing = (revision, vms);
        }
        Ok(listing.1.clone())
    }

    async fn stop_vm(&self, name: &str) -> Result<()> {
        let servers = self.servers().await?;
        let server = servers
            .iter()
            .find(|server| server["name"] == name)
            .with_context(|| format!("no VM {name}"))?;
        let action = format!("/compute/v2.1/servers/{}/action", text(&server["id"])?);
        send(
            self.member
                .request(Method::POST, &action)?
                .json(&json!({"os-stop": null})),
        )
        .await
        .map(drop)
    }

    async fn delete_vm(&self, name: &str) -> Result<()> {
        let servers = self.servers().await?;
        let server = servers
            .iter()
            .find(|server| server["name"] == name)
            .with_context(|| format!("no VM {name}"))?;
        self.member
            .delete(&format!("/compute/v2.1/servers/{}", text(&server["id"])?))
            .await?;
        let deadline = Instant::now() + Duration::from_secs(120);
        while self
            .servers()
            .await?
            .iter()
            .any(|left| left["id"] == server["id"])
        {
            ensure!(Instant::now() < deadline, "the VM {name} does not go");
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
        Ok(())
    }
}
