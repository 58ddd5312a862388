//! Carrying out what the journal says is owed, and keeping or undoing the changes that put a service at risk.

use super::Pass;
use crate::{
    change::{Effect, Origin, Script},
    guard::{self, REMOVE_CHECKPOINTS, Service},
    host::Attributes,
    journal::Task,
    problem::{At, Problem, Result},
    sections::{Section, kubecerts, reboot::Wish},
    static_pod::{self, API_SERVER},
    systemd,
};

/// Each service, and the last section that can change it. Waiting for that one makes a single restart enough.
const SETTLED_AFTER: [(Service, Section); 3] = [
    (Service::Containerd, Section::RuntimeCfg),
    (Service::Kubelet, Section::Kubelet),
    (Service::ApiServer, Section::KubeApi),
];

impl Pass<'_> {
    pub(super) fn is_due(&self, origin: &Origin, effect: &Effect) -> bool {
        let is_allowed = match effect.restarts() {
            Some(service) => self.can_settle(service),
            None => self.is_granted(effect.disruption()),
        };
        is_allowed && !self.failures.contains_key(origin)
    }

    pub(super) fn can_settle(&self, service: Service) -> bool {
        let state = &self.journal.state;
        let mut restarts = state
            .owed
            .iter()
            .filter(|(_, effect)| effect.restarts() == Some(service));
        restarts.all(|(_, effect)| self.is_granted(effect.disruption()))
            && (state.guards.contains_key(&service) || !self.awaited.contains(&service))
    }

    /// Does what is due now that `section` is finished.
    pub(super) async fn pay(&mut self, section: Section) -> Result {
        if let Some((service, _)) = SETTLED_AFTER.iter().find(|(_, last)| *last == section) {
            self.settle(*service).await?;
        }
        for (origin, effect) in self
            .journal
            .state
            .owed_where(|origin, _| origin.section.paid_after() == section)
        {
            let is_owed = self
                .journal
                .state
                .owed
                .iter()
                .any(|(_, other)| *other == effect);
            if !is_owed || !self.is_due(&origin, &effect) {
                continue;
            }
            let outcome = match &effect {
                Effect::Run(script) => {
                    self.tell(&script.purpose);
                    self.journal
                        .run_once(Task::Effects(vec![effect.clone()]), script)
                        .await
                }
                Effect::RebootIfWanted | Effect::RebootIfWantedAgain { .. } => {
                    self.check_reboot_wanted(&origin, &effect).await
                }
                Effect::ReplacePod(name) => self.replace_pod(&origin, name).await,
                Effect::AwaitPod { name, old } => self.await_pod(name, old).await,
                Effect::Restart(_) | Effect::ResetKubelet | Effect::Reboot(_) => continue,
            };
            if let Err(problem) = outcome {
                self.default_on(&origin, &effect, problem);
            }
        }
        self.journal.save().await
    }

    /// A failed effect stays owed while its setting is wanted. Deleting the item lets the node recover.
    fn default_on(&mut self, origin: &Origin, effect: &Effect, problem: Problem) {
        if matches!(problem, Problem::Busy) || origin.section.has(self.order.config, &origin.key) {
            self.fail(origin, problem);
        } else {
            self.journal
                .state
                .owed
                .retain(|(other, owed)| other != origin || owed != effect);
        }
    }

    async fn check_reboot_wanted(&mut self, origin: &Origin, effect: &Effect) -> Result {
        let is_ours = |wish: Wish| match effect {
            Effect::RebootIfWantedAgain { before, packages } => wish.is_renewed(before, packages),
            _ => true,
        };
        if Wish::of(self.host).await?.is_some_and(is_ours) {
            self.journal.state.owe(origin, &Effect::Reboot(None));
        }
        self.journal.state.forget(effect);
        Ok(())
    }

    /// A new annotation makes the kubelet replace the pod. Unlike moving the manifest away, it is one atomic step.
    async fn replace_pod(&mut self, origin: &Origin, name: &str) -> Result {
        let (host, path) = (self.host, static_pod::path(name));
        if let Some(mut manifest) = static_pod::read(host, name).await? {
            if kubecerts::stamp(host, &mut manifest).await? {
                self.tell(&format!("restart {name}"));
                let old = static_pod::processes(host, name).await?;
                self.journal.state.owe(
                    origin,
                    &Effect::AwaitPod {
                        name: name.into(),
                        old,
                    },
                );
                self.journal.save().await?;
                host.write(
                    &path,
                    static_pod::render(&manifest)?.as_bytes(),
                    Attributes::PRIVATE_FILE,
                )
                .await
                .at(&path)?;
            }
            self.await_pod(name, &self.old_processes(name)).await?;
        }
        self.journal.state.forget(&Effect::ReplacePod(name.into()));
        if self
            .journal
            .state
            .owed_where(|_, effect| matches!(effect, Effect::ReplacePod(_)))
            .is_empty()
        {
            self.journal.state.certificates_renewed = Some(host.now());
        }
        self.journal.save().await
    }

    fn old_processes(&self, pod: &str) -> Vec<String> {
        let lists = self
            .journal
            .state
            .owed
            .iter()
            .filter_map(|(_, effect)| match effect {
                Effect::AwaitPod { name, old } if name == pod => Some(old.clone()),
                _ => None,
            });
        lists.flatten().collect()
    }

    fn forget_pod(&mut self, pod: &str) {
        self.journal
            .state
            .owed
            .retain(|(_, effect)| !matches!(effect, Effect::AwaitPod { name, .. } if name == pod));
    }

    async fn await_pod(&mut self, name: &str, old: &[String]) -> Result {
        if let Some(manifest) = static_pod::read(self.host, name).await? {
            let probe = static_pod::probe(&manifest)?;
            let health =
                guard::await_health(self.host, &probe, Service::ApiServer, Some((name, old))).await;
            health.map_err(|problem| {
                Problem::Failed(format!("{name} did not come back: {problem}"))
            })?;
        }
        self.forget_pod(name);
        Ok(())
    }

    /// Restarts the service if that is owed, then keeps the changes to it or undoes them.
    async fn settle(&mut self, service: Service) -> Result {
        if !self.can_settle(service) {
            return Ok(());
        }
        let debts = self
            .journal
            .state
            .owed_where(|_, effect| effect.restarts() == Some(service));
        let Some(guard) = self.journal.state.guards.get(&service).cloned() else {
            let is_due = debts
                .iter()
                .any(|(origin, _)| !self.failures.contains_key(origin));
            if is_due && let Err(problem) = self.restart(service, &debts).await {
                for (origin, effect) in &debts {
                    self.default_on(origin, effect, Problem::Failed(problem.to_string()));
                }
            }
            return Ok(());
        };
        let mut health = self.restart(service, &debts).await;
        if health.is_ok() {
            self.tell(&format!("wait for {} to be healthy", service.name()));
            let old = self.old_processes(service.name());
            let replaced = (!old.is_empty()).then_some((API_SERVER, &old[..]));
            health = guard::await_health(self.host, &guard.probe, service, replaced).await;
        }
        if health.is_ok() {
            health = self.try_service(service).await;
        }
        match health {
            Ok(()) => self.close_guard(service).await,
            Err(problem) => self.roll_back(service, &problem.to_string()).await,
        }
    }

    async fn restart(&mut self, service: Service, debts: &[(Origin, Effect)]) -> Result {
        let effects: Vec<_> = debts.iter().map(|(_, effect)| effect.clone()).collect();
        if effects.is_empty() {
            return Ok(());
        }
        let resets = effects.contains(&Effect::ResetKubelet);
        let unit = systemd::find(self.host, service.name()).await?;
        // One that was not started yet will read its configuration when it is.
        let is_idle = unit.is_none_or(|unit| unit.active_state == "inactive");
        let text = match is_idle && !self.journal.state.guards.contains_key(&service) {
            true if resets => REMOVE_CHECKPOINTS.into(),
            true => "true".into(),
            false => service.restart_script(resets),
        };
        let script = Script::new(format!("restart {}", service.name()), text);
        if !is_idle {
            self.tell(&script.purpose);
        }
        self.journal.run_once(Task::Effects(effects), &script).await
    }

    async fn roll_back(&mut self, service: Service, cause: &str) -> Result {
        let cause = self.censor.clean(cause);
        let Some(guard) = self.journal.state.guards.get_mut(&service) else {
            return Ok(());
        };
        guard.verdict = Some(cause.clone());
        let guard = guard.clone();
        self.journal.save().await?;
        self.tell(&format!(
            "put the last good configuration of {} back",
            service.name()
        ));
        guard::undo(self.host, service).await?;
        let result = match guard::await_health(self.host, &guard.probe, service, None).await {
            Ok(()) => "the last good configuration is back".into(),
            Err(problem) => {
                format!("it stays down with the last good configuration back ({problem})")
            }
        };
        for origin in &guard.origins {
            self.refuse(
                origin,
                &format!("the change broke {} ({cause}); {result}", service.name()),
            );
        }
        let is_moot = |origin: &Origin, effect: &Effect| {
            guard.origins.contains(origin) || effect.restarts() == Some(service)
        };
        self.journal
            .state
            .owed
            .retain(|(origin, effect)| !is_moot(origin, effect));
        self.journal
            .state
            .steps_done
            .retain(|package, _| !guard.origins.iter().any(|origin| origin.key == *package));
        self.close_guard(service).await
    }

    async fn close_guard(&mut self, service: Service) -> Result {
        self.journal.state.guards.remove(&service);
        self.forget_pod(service.name());
        self.journal.save().await?;
        guard::disarm(self.host, service).await
    }

    /// Picks up after an agent that died with a change unverified.
    pub(super) async fn resume_guards(&mut self) -> Result {
        for (service, _) in SETTLED_AFTER {
            match self.journal.state.guards.get(&service).cloned() {
                None if guard::is_on_disk(self.host, service).await? => {
                    guard::disarm(self.host, service).await?
                }
                None => {}
                Some(guard)
                    if guard.verdict.is_some() || guard::was_undone(self.host, service).await? =>
                {
                    let cause = guard
                        .verdict
                        .as_deref()
                        .unwrap_or("the host found it unhealthy while no agent ran");
                    self.roll_back(service, cause).await?;
                    // Those settings may have been corrected since.
                    if guard.revision != self.order.revision || self.order.retries {
                        self.journal
                            .state
                            .refused
                            .retain(|(origin, _)| !guard.origins.contains(origin));
                        self.failures
                            .retain(|origin, _| !guard.origins.contains(origin));
                    }
                }
                Some(guard) => guard.arm(self.host, service).await?,
            }
        }
        Ok(())
    }
}
