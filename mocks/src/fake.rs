//! What the fake platforms share: an HTTP server, fault switches and an administrator's view.

mod switches;
pub(crate) mod wire;

use std::{
    io,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use anyhow::Result;
use async_trait::async_trait;
pub use switches::{Call, Fault, Switches};
pub use wire::Answer;
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers::any};

use crate::platform::{Access, Platform, PlatformVm};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub cpus: u64,
    pub memory_mib: u64,
    pub disk_gib: u64,
}

/// The size of every template.
pub const TEMPLATE_SIZE: Size = Size {
    cpus: 2,
    memory_mib: 2048,
    disk_gib: 20,
};

/// A platform's state and API. VMs are given by name.
pub trait Service: Send + Sized + 'static {
    /// An empty platform that is served at `url`.
    fn new(url: &str) -> Self;
    fn switches(&mut self) -> &mut Switches;
    fn classify(request: &Request) -> Call;
    /// Applies the tasks whose time has come.
    fn settle(&mut self);
    /// `Err` is a refusal.
    fn handle(&mut self, request: &Request) -> Result<Answer, Answer>;

    fn access(&self) -> Access;
    fn image_name(name: &str) -> String {
        name.into()
    }
    fn add_template(&mut self, name: &str, kube_version: Option<&str>) -> Result<()>;
    fn remove_template(&mut self, name: &str) -> Result<()>;
    fn vms(&self) -> Vec<PlatformVm>;
    fn size(&self, vm: &str) -> Result<Size>;
    fn delete_vm(&mut self, vm: &str) -> Result<()>;
    fn stop_vm(&mut self, vm: &str) -> Result<()>;
    fn rename_vm(&mut self, vm: &str, to: &str) -> Result<()>;
    /// Turns the VM into a stranger's that keeps its name and place.
    fn disown_vm(&mut self, vm: &str) -> Result<()>;
    /// Attaches a new disk as a CSI driver would.
    fn attach_volume(&mut self, vm: &str, volume: &str) -> Result<()>;
    /// The names of all that was made on the platform, templates aside: VMs, disks and containers.
    fn objects(&self) -> Vec<String>;

    /// The sizes in GiB of a VM's disks beside its boot disk.
    fn data_disks(&self, vm: &str) -> Result<Vec<u64>>;

    /// The VMs of each rule or group that keeps them on different hosts.
    fn kept_apart(&self) -> Vec<Vec<String>>;
}

/// A [`Service`] on a free loopback port.
pub struct Fake<S> {
    server: MockServer,
    state: Arc<Mutex<S>>,
}

fn settled<S: Service>(state: &Mutex<S>) -> MutexGuard<'_, S> {
    let mut state = state.lock().expect("the fake has panicked");
    state.settle();
    state
}

/// `None` closes the connection without a reply.
fn respond<S: Service>(service: &mut S, request: &Request) -> Option<ResponseTemplate> {
    let fault = service
        .switches()
        .fault_for(S::classify(request), request.url.path());
    let mut act = || {
        service
            .handle(request)
            .unwrap_or_else(|refusal| refusal)
            .into_template()
    };
    let proxy_page = |status, text| {
        Answer::new(
            status,
            "text/html",
            format!("<html><body>{text}<br></body></html>"),
        )
    };
    Some(match fault {
        None => act(),
        Some(Fault::Stall) => act().set_delay(Duration::from_secs(3600)),
        Some(Fault::LostReply) => {
            act();
            return None;
        }
        Some(Fault::UnavailableAfterActing) => {
            act();
            proxy_page(503, "Service Unavailable").into_template()
        }
        Some(Fault::Unavailable) => proxy_page(503, "Service Unavailable").into_template(),
        Some(Fault::Throttled) => proxy_page(429, "Slow down")
            .header("retry-after", "0")
            .into_template(),
        Some(Fault::Garbage) => proxy_page(200, "Sign in to the guest network").into_template(),
        Some(Fault::Reply(answer)) => answer.into_template(),
    })
}

impl<S: Service> Fake<S> {
    pub async fn start() -> Result<Self> {
        let server = MockServer::builder()
            .disable_request_recording()
            .start()
            .await;
        let state = Arc::new(Mutex::new(S::new(&server.uri())));
        // A wiremock mock either replies or hangs up. So the first one's matcher does the work, and
        // leaves a reply for the second. The server takes one request at a time.
        let reply = Arc::new(Mutex::new(None));
        let (service, left) = (state.clone(), reply.clone());
        let hangs_up = move |request: &Request| {
            let mut left = left.lock().expect("the fake has panicked");
            *left = respond(&mut *settled(&service), request);
            left.is_none()
        };
        Mock::given(hangs_up)
            .respond_with_err(|_: &Request| io::Error::other("lost reply"))
            .mount(&server)
            .await;
        let take = move |_: &Request| {
            reply
                .lock()
                .ok()
                .and_then(|mut left| left.take())
                .expect("a reply was left")
        };
        Mock::given(any()).respond_with(take).mount(&server).await;
        Ok(Self { server, state })
    }

    pub fn url(&self) -> String {
        self.server.uri()
    }

    /// The platform stands still while this is held.
    pub fn state(&self) -> MutexGuard<'_, S> {
        settled(&self.state)
    }

    /// Gives `fault` to the next `times` requests of a kind.
    pub fn inject(&self, call: Call, fault: Fault, times: usize) {
        self.state().switches().inject(call, fault, 0, times);
    }
}

#[async_trait]
impl<S: Service> Platform for Fake<S> {
    fn access(&self) -> Access {
        self.state().access()
    }

    fn image_name(&self, name: &str) -> String {
        S::image_name(name)
    }

    async fn add_template(&self, name: &str, kube_version: Option<&str>) -> Result<()> {
        self.state().add_template(name, kube_version)
    }

    async fn remove_template(&self, name: &str) -> Result<()> {
        self.state().remove_template(name)
    }

    async fn vms(&self) -> Result<Vec<PlatformVm>> {
        Ok(self.state().vms())
    }

    async fn stop_vm(&self, name: &str) -> Result<()> {
        self.state().stop_vm(name)
    }

    async fn delete_vm(&self, name: &str) -> Result<()> {
        self.state().delete_vm(name)
    }
}

pub(crate) fn access(
    type_: &str,
    config: serde_json::Value,
    credentials: &[(&str, &str)],
) -> Access {
    Access {
        type_: type_.into(),
        config: config.as_object().cloned().unwrap_or_default(),
        credentials: credentials
            .iter()
            .map(|(key, value)| (key.to_string(), value.to_string()))
            .collect(),
        ..Access::default()
    }
}
