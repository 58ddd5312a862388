//! The way back from a change that breaks containerd, the kubelet or the API server.
//!
//! Before such a change the agent leaves backups and two shell scripts on the host, and starts a systemd timer.
//! One script undoes the change. The other, which the timer runs, does so unless the service is healthy. The timer
//! waits for the agent's lock, so it acts only once the agent is gone, and it needs nothing of the agent's.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use crate::{
    change::{Action, Change, Effect, Origin},
    host::{Attributes, Host, STATE_FOLDER},
    lines,
    problem::{At, Result, check, failed},
    shell::{self, command},
    static_pod::{self, API_SERVER},
};

const PROBE_INTERVAL: Duration = Duration::from_secs(2);
const TIMER_SECONDS: u32 = 60;
const TIMER_PROBE_SECONDS: u64 = 30;
pub const REMOVE_CHECKPOINTS: &str =
    "rm -f /var/lib/kubelet/cpu_manager_state /var/lib/kubelet/memory_manager_state";

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
pub enum Service {
    Containerd,
    Kubelet,
    #[strum(serialize = "kube-apiserver")]
    ApiServer,
}

impl Service {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// How long it may take to come back.
    pub fn patience(self) -> Duration {
        Duration::from_secs(if self == Self::ApiServer { 300 } else { 120 })
    }

    /// How many probes in a row must pass. The kubelet answers for some seconds before it reads its checkpoints.
    pub fn steady_probes(self) -> u32 {
        if self == Self::Containerd { 2 } else { 8 }
    }

    pub fn restart_script(self, resets_kubelet: bool) -> String {
        let name = self.name();
        match self {
            Self::ApiServer => "true".into(),
            _ if resets_kubelet => {
                format!("systemctl stop {name} && {REMOVE_CHECKPOINTS} && systemctl start {name}")
            }
            _ => format!("systemctl restart {name}"),
        }
    }

    /// A script that succeeds while the service works. None if the host has no such service.
    pub async fn probe(self, host: &dyn Host) -> Result<Option<String>> {
        Ok(match self {
            // containerd stays up when its CRI plugin rejects the configuration.
            Self::Containerd => Some(
                "systemctl is-active --quiet containerd && ctr plugins ls id==cri | grep -qw ok"
                    .into(),
            ),
            Self::Kubelet => {
                let path = "/var/lib/kubelet/config.yaml";
                let Some(content) = host.read(path).await.at(path)? else {
                    return Ok(None);
                };
                let config = static_pod::parse_yaml(&content, path).unwrap_or_default();
                let address = config["healthzBindAddress"]
                    .as_str()
                    .filter(|address| !address.contains(':'));
                let url =
                    |port| format!("http://{}:{port}/healthz", address.unwrap_or("127.0.0.1"));
                let active = "systemctl is-active --quiet kubelet";
                Some(match config["healthzPort"].as_u64().unwrap_or(10248) {
                    0 => active.into(),
                    port => format!("{active} && {}", static_pod::ask(&url(port))),
                })
            }
            Self::ApiServer => match static_pod::read(host, API_SERVER).await {
                Ok(Some(manifest)) => Some(static_pod::probe(&manifest)?),
                _ => None,
            },
        })
    }

    fn folder(self) -> String {
        format!("{STATE_FOLDER}/rollback-{}", self.name())
    }

    fn unit(self) -> String {
        format!("refit-rollback-{}", self.name())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Guard {
    /// The revision that last added to it.
    pub revision: String,
    pub probe: String,
    pub origins: Vec<Origin>,
    /// Each file, and whether it existed. Its backup is named after its place in this list.
    files: Vec<(String, bool)>,
    undo: Vec<(Origin, String)>,
    resets_kubelet: bool,
    /// Why the agent has decided to roll back.
    pub verdict: Option<String>,
}

/// Why a probe fails, if it does.
async fn complaint(host: &dyn Host, probe: &str) -> Result<Option<String>> {
    let output = host.query(&["sh", "-c", probe]).await.at("sh")?;
    let said = output.stderr.trim();
    if !output.succeeded() && said.ends_with("not found") {
        return failed(format!("cannot check the service's health: {said}"));
    }
    Ok((!output.succeeded()).then(|| {
        if said.is_empty() {
            "it is not running properly"
        } else {
            said
        }
        .into()
    }))
}

/// Waits until `probe` passes steadily. With `replaced`, a static pod and its old processes, a new one must run.
pub async fn await_health(
    host: &dyn Host,
    probe: &str,
    like: Service,
    replaced: Option<(&str, &[String])>,
) -> Result {
    let (deadline, mut passed) = (host.now() + like.patience(), 0);
    loop {
        let mut trouble = complaint(host, probe).await?;
        if let (None, Some((name, old))) = (&trouble, replaced)
            && static_pod::processes(host, name)
                .await?
                .iter()
                .all(|process| old.contains(process))
        {
            trouble = Some("the kubelet has not replaced the pod".into());
        }
        passed = if trouble.is_none() { passed + 1 } else { 0 };
        match trouble {
            None if passed >= like.steady_probes() => return Ok(()),
            Some(trouble) if host.now() >= deadline => return failed(trouble),
            _ => host.sleep(PROBE_INTERVAL).await,
        }
    }
}

impl Guard {
    /// None if the service does not work now: there is then no good configuration to go back to.
    pub async fn open(host: &dyn Host, service: Service) -> Result<Option<Self>> {
        let Some(probe) = service.probe(host).await? else {
            return Ok(None);
        };
        if complaint(host, &probe).await?.is_some() {
            return Ok(None);
        }
        check(
            host.execute(&command(&["rm", "-rf", &service.folder()]))
                .await
                .at("rm")?,
            "remove old backups",
        )?;
        host.make_folder(&service.folder(), Attributes::PRIVATE_FOLDER)
            .await
            .at(&service.folder())?;
        Ok(Some(Self {
            probe,
            ..Self::default()
        }))
    }

    /// Keeps what `change` is about to replace, unless an earlier state of it is kept already.
    pub async fn cover(&mut self, host: &dyn Host, service: Service, change: &Change) -> Result {
        let replaced = match &change.action {
            Action::Write { path, before, .. } => Some((path, before.clone())),
            Action::Remove { path } => {
                let entry = host.inspect(path).await.at(path)?;
                let content = host.read(path).await.at(path)?;
                Some((path, content.zip(entry.map(|entry| entry.attributes))))
            }
            _ => None,
        };
        if let Some((path, before)) = &replaced
            && !self.files.iter().any(|(kept, _)| kept == *path)
        {
            if let Some((content, attributes)) = before {
                let backup = format!("{}/{}", service.folder(), self.files.len());
                host.write(&backup, content, *attributes)
                    .await
                    .at(&backup)?;
            }
            self.files.push((path.to_string(), before.is_some()));
        }
        if !self.undo.iter().any(|(origin, _)| *origin == change.origin) {
            self.undo.extend(
                change
                    .impact
                    .undo
                    .clone()
                    .map(|script| (change.origin.clone(), script)),
            );
        }
        if !self.origins.contains(&change.origin) {
            self.origins.push(change.origin.clone());
        }
        self.resets_kubelet |= change.impact.effects.contains(&Effect::ResetKubelet);
        Ok(())
    }

    /// Writes the scripts and starts the timer afresh. The timer also runs after a reboot.
    pub async fn arm(&self, host: &dyn Host, service: Service) -> Result {
        let (folder, unit, name) = (service.folder(), service.unit(), service.name());
        let description =
            format!("[Unit]\nDescription=Undo Refit's last change to {name} if that broke it\n");
        let runner = format!(
            "{description}[Service]\nType=oneshot\nSuccessExitStatus=SIGTERM\n\
             ExecStart=/usr/bin/flock {STATE_FOLDER} /bin/sh {folder}/check.sh\n"
        );
        let timer = format!(
            "{description}[Timer]\nOnActiveSec={TIMER_SECONDS}\nAccuracySec=1\n[Install]\nWantedBy=timers.target\n"
        );
        for (path, content) in [
            (format!("{folder}/undo.sh"), self.undo_script(service)),
            (format!("{folder}/check.sh"), self.check_script(service)),
            (format!("/etc/systemd/system/{unit}.service"), runner),
            (format!("/etc/systemd/system/{unit}.timer"), timer),
        ] {
            if host.read(&path).await.at(&path)?.as_deref() != Some(content.as_bytes()) {
                host.write(&path, content.as_bytes(), Attributes::FILE)
                    .await
                    .at(&path)?;
            }
        }
        let start =
            format!("systemctl enable --quiet {unit}.timer && systemctl restart {unit}.timer");
        check(
            host.execute(&start).await.at("systemctl")?,
            "start the rollback timer",
        )
        .map(drop)
    }

    fn undo_script(&self, service: Service) -> String {
        let folder = service.folder();
        let mut script = vec![format!("test -e {folder}/undone && exit 0")];
        for (number, (path, existed)) in self.files.iter().enumerate() {
            let beside = format!(
                "{}/.refit-new",
                path.rsplit_once('/').map_or("", |(parent, _)| parent)
            );
            let (copy, rename) = (
                ["cp", "-p", &format!("{folder}/{number}"), &beside],
                ["mv", "-f", &beside, path],
            );
            script.push(match existed {
                true => {
                    format!(
                        "{} && sync {} && {} || exit 1",
                        command(&copy),
                        shell::quote(&beside),
                        command(&rename)
                    )
                }
                false => format!("{} || exit 1", command(&["rm", "-f", path])),
            });
        }
        script.extend(
            self.undo
                .iter()
                .map(|(_, undo)| command(&["sh", "-c", undo])),
        );
        if service != Service::ApiServer {
            script.push(format!(
                "systemctl daemon-reload\nsystemctl reset-failed {}",
                service.name()
            ));
        }
        script.extend([
            service.restart_script(self.resets_kubelet),
            "sync".into(),
            format!("touch {folder}/undone"),
        ]);
        lines(script)
    }

    fn check_script(&self, service: Service) -> String {
        // Three passes, out of step with systemd's restarts, so that a crash loop cannot look healthy.
        let attempt = format!(
            "{0} && sleep 7 && {0} && sleep 7 && {0} && exit 0\nsleep {TIMER_PROBE_SECONDS}\n",
            self.probe
        );
        let attempts =
            attempt.repeat((service.patience().as_secs() / TIMER_PROBE_SECONDS) as usize);
        format!("{attempts}sh {}/undo.sh\n", service.folder())
    }
}

pub async fn was_undone(host: &dyn Host, service: Service) -> Result<bool> {
    let marker = format!("{}/undone", service.folder());
    Ok(host.inspect(&marker).await.at(&marker)?.is_some())
}

/// Whether backups are there. They outlive their entry in the journal if the agent dies while it clears up.
pub async fn is_on_disk(host: &dyn Host, service: Service) -> Result<bool> {
    Ok(host
        .inspect(&service.folder())
        .await
        .at(&service.folder())?
        .is_some())
}

pub async fn undo(host: &dyn Host, service: Service) -> Result {
    let script = format!("sh {}/undo.sh", service.folder());
    check(
        host.execute(&script).await.at("sh")?,
        "put the last good configuration back",
    )
    .map(drop)
}

pub async fn disarm(host: &dyn Host, service: Service) -> Result {
    let unit = service.unit();
    // The units are missing if the agent died before it had written them.
    let script = format!(
        "systemctl disable --quiet --now {unit}.timer\nsystemctl stop {unit}.service\nrm -rf {}",
        service.folder()
    );
    check(
        host.execute(&script).await.at("systemctl")?,
        "stop the rollback timer",
    )
    .map(drop)
}
