//! Upgrading this node's Kubernetes in place, with kubeadm.
//!
//! Until the drain is granted it only checks and fetches. From then on a folder on the host shows how far it has
//! got. Every step may be repeated, so the agent or the host may die anywhere.

mod kubeadm;
mod kubelet;
mod patches;
pub mod restore;
mod room;
pub mod snapshot;

use refit_crds::{
    node::{Config, upgrade::Order},
    source::Program,
    version::Version,
};
use refit_planner::node::eligibility::{Facts, refusal};

use crate::{
    engine::Progress,
    guard::{self, Service},
    host::{Attributes, Host, STATE_FOLDER},
    install::{self, run},
    problem::{At, Censor, Problem, Result, failed},
    static_pod::{self, CONTROL_PLANE},
};

const FOLDER: &str = "/var/lib/refit-agent/upgrade";
/// The version to which an upgrade has begun.
const BEGUN: &str = "/var/lib/refit-agent/upgrade/begun";
const KUBEADM_DONE: &str = "/var/lib/refit-agent/upgrade/kubeadm-done";
const KUBELET_RESTARTED: &str = "/var/lib/refit-agent/upgrade/kubelet-restarted";
const KUBEADM_BACKUPS: &str = "/etc/kubernetes/tmp";

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Done,
    /// The node can take the version, and the programs are at hand.
    NeedsDrain,
    /// Try again soon. With the cause.
    Waiting(String),
    /// Nothing that the node runs has been changed.
    Refused(String),
    Failed(String),
}

/// Goes as far as it may. The host must have `config`, its items, already.
///
/// Dropping the future is as safe as killing the process.
pub async fn advance(
    host: &dyn Host,
    order: &Order,
    config: &Config,
    drained: bool,
    tell: Progress<'_>,
) -> Outcome {
    let mut upgrade = Upgrade {
        host,
        order,
        config,
        tell,
        is_committed: false,
    };
    match upgrade.run(drained).await {
        Ok(outcome) => outcome,
        Err(busy @ Problem::Busy) => Outcome::Waiting(busy.to_string()),
        Err(problem) => {
            let cause = Censor::new(config).clean(&problem.to_string());
            if upgrade.is_committed {
                Outcome::Failed(cause)
            } else {
                Outcome::Refused(cause)
            }
        }
    }
}

/// Puts back a manifest that kubeadm had moved away when the power failed. It needs no API server.
pub async fn recover(host: &dyn Host) -> Result {
    if read_text(host, BEGUN).await?.is_some() {
        let _lock = host.lock().await.at(STATE_FOLDER)?;
        restore_manifests(host).await?;
    }
    Ok(())
}

/// Forgets an upgrade whose order was withdrawn, so that the next starts with a new snapshot.
pub async fn abandon(host: &dyn Host) -> Result {
    if read_text(host, BEGUN).await?.is_some() {
        let _lock = host.lock().await.at(STATE_FOLDER)?;
        run(host, "forget the upgrade", &[&["rm", "-rf", FOLDER]]).await?;
    }
    Ok(())
}

async fn read_text(host: &dyn Host, path: &str) -> Result<Option<String>> {
    Ok(host
        .read(path)
        .await
        .at(path)?
        .map(|bytes| String::from_utf8_lossy(&bytes).into()))
}

async fn copy_if_missing(host: &dyn Host, from: &str, to: &str) -> Result {
    match (
        host.inspect(to).await.at(to)?,
        host.read(from).await.at(from)?,
    ) {
        (None, Some(content)) => host
            .write(to, &content, Attributes::PRIVATE_FILE)
            .await
            .at(to),
        _ => Ok(()),
    }
}

async fn restore_manifests(host: &dyn Host) -> Result {
    for name in CONTROL_PLANE {
        copy_if_missing(
            host,
            &format!("{FOLDER}/{name}.yaml"),
            &static_pod::path(name),
        )
        .await?;
    }
    Ok(())
}

/// The version in an image's tag, where kubeadm writes `_` for `+`.
fn tagged_version(image: &str) -> Option<Version> {
    image
        .split('@')
        .next()?
        .rsplit_once(':')?
        .1
        .replace('_', "+")
        .parse()
        .ok()
}

struct Upgrade<'a> {
    host: &'a dyn Host,
    order: &'a Order,
    config: &'a Config,
    tell: Progress<'a>,
    /// The node is past its checks, so it stays out of service after a problem.
    is_committed: bool,
}

impl Upgrade<'_> {
    async fn run(&mut self, drained: bool) -> Result<Outcome> {
        let (host, version) = (self.host, &self.order.version);
        let _lock = host.lock().await.at(STATE_FOLDER)?;
        let begun = read_text(host, BEGUN).await?;
        self.is_committed = begun.is_some();
        if self.is_committed {
            restore_manifests(host).await?;
        }
        let resumes = begun == Some(version.to_string());
        if !resumes {
            let facts = self.facts().await?;
            if !self.is_committed && facts.is_at(version) {
                return Ok(Outcome::Done);
            }
            self.check(&facts).await?;
        }
        if !drained {
            return Ok(Outcome::NeedsDrain);
        }
        self.is_committed = true;
        if !resumes {
            self.begin().await?;
        }
        if read_text(host, KUBEADM_DONE).await?.is_none() {
            self.run_kubeadm().await?;
        }
        self.replace_kubelet().await?;
        self.prune_backups().await?;
        snapshot::keep_only(host, version).await?;
        run(host, "end the upgrade", &[&["rm", "-rf", FOLDER]]).await?;
        Ok(Outcome::Done)
    }

    async fn facts(&self) -> Result<Facts> {
        let host = self.host;
        let Some(kubelet) = install::installed(host, Program::Kubelet).await? else {
            return failed("the kubelet is not in /usr/bin, /usr/local/bin or /opt/bin");
        };
        let mut control_plane = Vec::new();
        for name in CONTROL_PLANE.into_iter().filter(|name| *name != "etcd") {
            let Some(manifest) = static_pod::read(host, name).await? else {
                continue;
            };
            let image = manifest["spec"]["containers"][0]["image"]
                .as_str()
                .unwrap_or_default();
            let unknown = || {
                Problem::Failed(format!(
                    "the image of {name}, {image:?}, has no version for a tag"
                ))
            };
            control_plane.push(tagged_version(image).ok_or_else(unknown)?);
        }
        let mut unpackaged = None;
        for program in Program::ALL {
            let place = install::place(host, program.name()).await?;
            unpackaged = unpackaged.or((!place.starts_with("/usr/bin/")).then_some(place));
        }
        let unified = "/sys/fs/cgroup/cgroup.controllers";
        let has_cgroup_v2 = host.inspect(unified).await.at(unified)?.is_some();
        let kubeadm = install::installed(host, Program::Kubeadm).await?;
        Ok(Facts {
            kubelet,
            kubeadm,
            control_plane,
            has_cgroup_v2,
            unpackaged,
        })
    }

    async fn check(&self, facts: &Facts) -> Result {
        let Order {
            version, source, ..
        } = self.order;
        if let Some(cause) = refusal(self.order, facts, self.config) {
            return failed(cause);
        }
        patches::gather(self.host, self.order, self.config).await?;
        kubelet::check(self.host, version, self.config).await?;
        // Another version may be the very cure for a node that is half upgraded.
        if !self.is_committed {
            self.await_health(Service::Containerd, "the node is not healthy")
                .await?;
        }
        (self.tell)(&format!("fetch the programs of {version}"));
        install::fetch(self.host, source, version, &Program::ALL).await?;
        if let Some(program) = install::staged(self.host, Program::Kubelet).await? {
            kubelet::try_flags(self.host, &program, version).await?;
        }
        self.check_room().await
    }

    /// The snapshot is a copy of etcd's database, and kubeadm's backup one of its whole folder.
    async fn check_room(&self) -> Result {
        let Some(etcd) = static_pod::read(self.host, "etcd").await? else {
            return Ok(());
        };
        let data = snapshot::data_folder(&etcd);
        let database = room::size_in_kib(self.host, &format!("{data}/member/snap/db")).await?;
        let whole = room::size_in_kib(self.host, data).await?;
        let needs = [(STATE_FOLDER, database), (KUBEADM_BACKUPS, whole)];
        room::expect(self.host, &needs, "etcd's snapshot and kubeadm's backup").await
    }

    /// Waits for containerd, the kubelet and the control plane, as long and as strictly as for `like`.
    async fn await_health(&self, like: Service, complaint: &str) -> Result {
        let mut probes = Vec::new();
        for service in [Service::Containerd, Service::Kubelet] {
            probes.extend(
                service
                    .probe(self.host)
                    .await?
                    .map(|probe| (service.name(), probe)),
            );
        }
        for name in CONTROL_PLANE {
            if let Some(manifest) = static_pod::read(self.host, name).await? {
                probes.push((name, static_pod::probe(&manifest)?));
            }
        }
        let all = probes
            .iter()
            .map(|(_, probe)| probe.as_str())
            .collect::<Vec<_>>()
            .join(" && ");
        let Err(problem) = guard::await_health(self.host, &all, like, None).await else {
            return Ok(());
        };
        for (name, probe) in probes {
            if !self
                .host
                .query(&["sh", "-c", &probe])
                .await
                .at("sh")?
                .succeeded()
            {
                return failed(format!("{complaint}: {name}: {problem}"));
            }
        }
        failed(format!("{complaint}: {problem}"))
    }

    async fn begin(&self) -> Result {
        let (host, version) = (self.host, &self.order.version);
        if let Some(etcd) = static_pod::read(host, "etcd").await? {
            (self.tell)("take a snapshot of etcd");
            snapshot::take(host, &etcd, version).await?;
        }
        run(host, "forget an earlier upgrade", &[&["rm", "-rf", FOLDER]]).await?;
        host.make_folder(FOLDER, Attributes::PRIVATE_FOLDER)
            .await
            .at(FOLDER)?;
        for name in CONTROL_PLANE {
            copy_if_missing(
                host,
                &static_pod::path(name),
                &format!("{FOLDER}/{name}.yaml"),
            )
            .await?;
        }
        host.write(
            BEGUN,
            version.to_string().as_bytes(),
            Attributes::PRIVATE_FILE,
        )
        .await
        .at(BEGUN)
    }

    async fn install(&self, programs: &[Program]) -> Result {
        let Order {
            version, source, ..
        } = self.order;
        let names: Vec<_> = programs.iter().map(|program| program.name()).collect();
        (self.tell)(&format!("install {} {version}", names.join(" and ")));
        install::install(self.host, source, version, programs).await
    }

    async fn run_kubeadm(&self) -> Result {
        let (host, order) = (self.host, self.order);
        self.install(&[Program::Kubeadm]).await?;
        if static_pod::read(host, static_pod::API_SERVER)
            .await?
            .is_some()
        {
            // After a reboot the pods may still be starting.
            self.await_health(Service::ApiServer, "kubeadm needs a healthy control plane")
                .await?;
        }
        // Each failed attempt has left a copy of etcd's data.
        self.prune_backups().await?;
        let folder = format!("{FOLDER}/patches");
        patches::write(
            host,
            &folder,
            patches::gather(host, order, self.config).await?,
        )
        .await?;

        let command = kubeadm::command(host, order, &folder).await?;
        let command: Vec<_> = command.iter().map(String::as_str).collect();
        let purpose = format!("run kubeadm upgrade {}", kubeadm::verb(order));
        (self.tell)(&purpose);
        run(
            host,
            &purpose,
            &[&command, &["sync"], &["touch", KUBEADM_DONE]],
        )
        .await
        .map(drop)
    }

    async fn replace_kubelet(&self) -> Result {
        let (host, version) = (self.host, &self.order.version);
        // `upgrade node` takes its version from the cluster, and a kubelet must not be ahead of its API server.
        let control_plane = self.facts().await?.control_plane;
        if let Some(found) = control_plane
            .iter()
            .find(|found| !version.is_reported_as(&found.to_string()))
        {
            host.remove(KUBEADM_DONE).await.at(KUBEADM_DONE)?;
            return failed(format!(
                "kubeadm left the control plane at {found}; the ConfigMap kubeadm-config must name {version}"
            ));
        }
        if read_text(host, KUBELET_RESTARTED).await?.is_none() {
            self.install(&[Program::Kubelet, Program::Kubectl]).await?;
            kubelet::drop_retired(host, version).await?;
            (self.tell)("restart the kubelet");
            let commands: [&[&str]; 3] = [
                &["systemctl", "daemon-reload"],
                &["systemctl", "restart", "kubelet"],
                &["touch", KUBELET_RESTARTED],
            ];
            run(host, "restart the kubelet", &commands).await?;
        }
        (self.tell)("wait for the node to be healthy");
        self.await_health(
            Service::ApiServer,
            &format!("the node is not healthy with the kubelet {version}"),
        )
        .await
    }

    async fn prune_backups(&self) -> Result {
        let names = self.host.list(KUBEADM_BACKUPS).await.at(KUBEADM_BACKUPS)?;
        let is_backup = |name: &&String| {
            ["kubeadm-backup-", "kubeadm-kubelet-", "kubeadm-upgraded-"]
                .iter()
                .any(|start| name.starts_with(start))
        };
        for name in names.iter().filter(is_backup) {
            run(
                self.host,
                "remove kubeadm's backups",
                &[&["rm", "-rf", &format!("{KUBEADM_BACKUPS}/{name}")]],
            )
            .await?;
        }
        Ok(())
    }
}
