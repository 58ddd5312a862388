//! What every controller shares: the queue, retries with jitter, and the report of a malformed object.

mod lookouts;
mod queue;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::{
    FutureExt, StreamExt,
    channel::mpsc::{self, UnboundedSender},
    future::OptionFuture,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, PartialObjectMeta},
    runtime::{
        WatchStreamExt,
        events::{Event, EventType},
        reflector::ObjectRef,
        watcher,
    },
};
use refit_crds::{condition::Condition, parse::parse_own, provider::InfrastructureProvider};
use refit_planner::{access, upgrade::recheck::AT_WORK};
use refit_providers::Driver;
use serde_json::{Value, json};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::JoinSet,
    time::{Instant, sleep_until},
};
use tracing::Instrument;

use self::{
    lookouts::Lookouts,
    queue::{Lane, Queue},
};
use crate::{
    Error, Result,
    runtime::{
        context::Context,
        drivers,
        objects::{Kind, Objects},
        wakeups::{self, Change, Key, Topic},
    },
};

/// A pass is repeated this often even if no watch fires.
pub const RESYNC: Duration = Duration::from_secs(600);
/// Bounds how many reconciles of one kind talk to the API server at once, and with that the manager's memory.
const TURNS_PER_LANE: usize = 6;
/// What a routine pass takes while others queue for a turn. They share the API server, which is then what is scarce.
const TURNS_IN_A_RUSH: u32 = 3;

/// One reconcile of one object.
pub struct Pass {
    pub context: Arc<Context>,
    /// The object's namespace.
    pub objects: Objects,
    pub now: Timestamp,
    key: Arc<Key>,
    queue: UnboundedSender<Key>,
    lookouts: Lookouts,
    turn: Mutex<Option<OwnedSemaphorePermit>>,
    gap: Arc<OnceLock<Duration>>,
}

impl Pass {
    /// Has the object reconciled again after the next such change. Call it before reading.
    pub fn follow<K: Kind>(&self, namespace: &str, name: &str, change: Change) {
        self.context.wakeups.subscribe(
            Topic::of::<K>(namespace, name, change),
            &self.key,
            &self.queue,
        );
    }

    /// Has the object reconciled again once `change` ends. The next pass, whatever starts it, drops the future first.
    /// If the pass then fails on the platform, the future takes the place of the retries.
    pub fn wake_after(&self, change: impl Future<Output = ()> + Send + 'static) {
        let (key, queue) = (self.key.clone(), self.queue.clone());
        // The queue closes only at shutdown.
        let wake = move |()| drop(queue.unbounded_send((*key).clone()));
        self.lookouts.post(self.key.clone(), change.map(wake));
    }

    /// Has the next pass start no sooner than this long after the start of this one.
    pub fn space_by(&self, gap: Duration) {
        self.gap.get_or_init(|| gap);
    }

    /// Call it before waiting on a platform or a workload cluster, so that one that hangs delays no other object.
    pub fn step_aside(&self) {
        self.turn.lock().expect("no holder panics").take();
    }

    /// Follows and reads an object of the same namespace.
    pub async fn read<K: Kind>(&self, name: &str, change: Change) -> Result<Option<K>> {
        self.follow::<K>(&self.objects.namespace, name, change);
        self.objects.get(name).await
    }

    pub async fn provider(&self, namespace: &str, name: &str) -> Result<InfrastructureProvider> {
        self.provider_until(namespace, name, Change::Intent).await
    }

    /// For a reader whom only such a change of the provider concerns.
    pub async fn provider_until(
        &self,
        namespace: &str,
        name: &str,
        change: Change,
    ) -> Result<InfrastructureProvider> {
        self.follow::<InfrastructureProvider>(namespace, name, change);
        let provider = Objects::new(&self.context.client, namespace)
            .get_own(name)
            .await?;
        Ok(provider.ok_or_else(|| access::not_found(namespace, name))?)
    }

    pub async fn check_access(&self, provider: &InfrastructureProvider) -> Result<()> {
        self.follow::<Namespace>("", &self.objects.namespace, Change::Intent);
        Ok(access::check(
            provider,
            &self.objects.namespace,
            &self.objects.labels_for(provider).await?,
        )?)
    }

    pub async fn driver(&self, provider: &InfrastructureProvider) -> Result<Arc<dyn Driver>> {
        if let Some(secret) = &provider.spec.provider_ref {
            self.follow::<Secret>(
                &provider.namespace().unwrap_or_default(),
                &secret.name,
                Change::Any,
            );
        }
        let credentials = drivers::credentials(&self.context.client, provider).await?;
        self.step_aside();
        self.context.drivers.get(provider, credentials)
    }

    /// Events are a courtesy: a failure to write one stops nothing.
    pub async fn event(&self, object: &impl Kind, type_: EventType, reason: &str, message: &str) {
        tracing::info!(reason, "{message}");
        let note = Some(message[..message.floor_char_boundary(1024)].to_owned());
        let event = Event {
            type_,
            reason: reason.into(),
            note,
            action: reason.into(),
            secondary: None,
        };
        // A shared recorder would fold events of one reason into a series and lose their messages.
        let recorder = kube::runtime::events::Recorder::new(
            self.context.client.clone(),
            refit_crds::names::MANAGER.into(),
        );
        if let Err(error) = recorder.publish(&event, &object.object_ref(&())).await {
            tracing::warn!(%error, "cannot write an event");
        }
    }
}

/// Reconciles the objects of one kind for ever. `reconcile` gets its own `state`, and says how soon to come back.
pub async fn run<K, S, F>(context: Arc<Context>, state: S, reconcile: fn(Pass, S, K) -> F)
where
    K: Kind,
    S: Clone + Send + 'static,
    F: Future<Output = Result<Duration>> + Send + 'static,
{
    let resource = ApiResource::erase::<K>(&());
    let api: Api<PartialObjectMeta<DynamicObject>> = match resource.kind.as_str() {
        "PlatformRelease" => Api::all_with(context.client.clone(), &resource),
        _ => context.watched(&resource),
    };
    let label_selector = context
        .shard_label()
        .map(|(key, value)| format!("{key}={value}"));
    let mut changes = watcher(
        api,
        watcher::Config {
            label_selector,
            ..wakeups::paged()
        },
    )
    .default_backoff()
    .boxed();
    let (waker, mut woken) = mpsc::unbounded::<Key>();
    let [routine, active, urgent] =
        [TURNS_PER_LANE; 3].map(|turns| Arc::new(Semaphore::new(turns)));
    let (mut queue, mut retries, mut passes) =
        (Queue::default(), Retries::default(), JoinSet::new());
    let lookouts = Lookouts::default();
    loop {
        let due = queue.next_due();
        let is_rush = queue.may_start(Lane::Active) || queue.may_start(Lane::Urgent);
        let routine_turns = if is_rush { TURNS_IN_A_RUSH } else { 1 };
        let (lane, turn) = tokio::select! {
            Ok(turn) = routine.clone().acquire_many_owned(routine_turns), if queue.may_start(Lane::Routine) => (Lane::Routine, turn),
            Ok(turn) = active.clone().acquire_owned(), if queue.may_start(Lane::Active) => (Lane::Active, turn),
            Ok(turn) = urgent.clone().acquire_owned(), if queue.may_start(Lane::Urgent) => (Lane::Urgent, turn),
            Some(event) = changes.next() => {
                match event {
                    Ok(event) => observe(&mut queue, &mut retries, &lookouts, event),
                    Err(error) => tracing::warn!(kind = resource.kind, %error, "the watch failed and will start again"),
                }
                continue;
            }
            Some(key) = woken.next() => {
                queue.wake(&key, Lane::Routine);
                continue;
            }
            Some(()) = OptionFuture::from(due.map(sleep_until)) => {
                queue.wake_due(Instant::now());
                continue;
            }
            Some(ended) = passes.join_next() => {
                let (key, next): (Arc<Key>, Next) = ended.expect("a reconcile does not panic");
                if !queue.has(&key) {
                    lookouts.end(&key);
                }
                let lane = next.lane();
                // Up to a tenth early, so that objects that started together drift apart.
                let delay = retries.delay(&key, next).mul_f32(1.0 - fastrand::f32() / 10.0);
                queue.finish(&key, Instant::now() + delay, lane);
                continue;
            }
        };
        let Some(key) = queue.start(lane) else {
            continue;
        };
        lookouts.end(&key);
        let (context, objects) = (context.clone(), Objects::new(&context.client, &key.0));
        let (now, turn) = (Timestamp::now(), Some(turn).into());
        let pass = Pass {
            context,
            objects,
            now,
            key: key.clone(),
            queue: waker.clone(),
            lookouts: lookouts.clone(),
            turn,
            gap: Arc::default(),
        };
        let mut reference = ObjectRef::<K>::new(&key.1);
        reference.namespace = Some(key.0.clone()).filter(|namespace| !namespace.is_empty());
        let span = tracing::info_span!("reconciling object", "object.ref" = %reference);
        let state = state.clone();
        passes.spawn(
            attempt(pass, move |pass, object| reconcile(pass, state, object))
                .map(|next| (key, next))
                .instrument(span),
        );
    }
}

fn observe(
    queue: &mut Queue,
    retries: &mut Retries,
    lookouts: &Lookouts,
    event: watcher::Event<PartialObjectMeta<DynamicObject>>,
) {
    let key = |object: &PartialObjectMeta<DynamicObject>| {
        (object.namespace().unwrap_or_default(), object.name_any())
    };
    match event {
        watcher::Event::Apply(it) | watcher::Event::InitApply(it) => {
            queue.observe(key(&it), wakeups::intent(&it))
        }
        watcher::Event::Delete(it) => {
            queue.forget(&key(&it));
            retries.0.remove(&key(&it));
            lookouts.end(&key(&it));
        }
        watcher::Event::Init => queue.begin_list(),
        watcher::Event::InitDone => {
            queue.end_list();
            lookouts.keep_only(|key| queue.has(key));
        }
    }
}

/// When an object is reconciled again.
enum Next {
    After(Duration),
    AfterConflict,
    AfterBackoff,
}

impl Next {
    /// Only an object with work under way asks to come back soon.
    fn lane(&self) -> Lane {
        match self {
            Self::After(delay) if *delay <= AT_WORK => Lane::Active,
            Self::AfterConflict => Lane::Active,
            Self::After(_) | Self::AfterBackoff => Lane::Routine,
        }
    }
}

async fn attempt<K: Kind, F: Future<Output = Result<Duration>>>(
    pass: Pass,
    reconcile: impl FnOnce(Pass, K) -> F,
) -> Next {
    let (start, context) = (Instant::now(), pass.context.clone());
    let (key, lookouts, gap) = (pass.key.clone(), pass.lookouts.clone(), pass.gap.clone());
    let (result, next) = match load(pass, reconcile).await {
        Ok(delay) => ("done", Next::After(delay)),
        Err(error) if error.is_conflict() => ("conflict", Next::AfterConflict),
        Err(error @ (Error::Kube(_) | Error::Platform(_))) => {
            tracing::warn!(%error, "the reconcile failed and will be retried");
            match error {
                Error::Platform(_) if lookouts.has(&key) => ("error", Next::After(RESYNC)),
                _ => ("error", Next::AfterBackoff),
            }
        }
        // Not everything that can be unmet is watched.
        Err(_) => ("waiting", Next::After(Duration::from_secs(30))),
    };
    context
        .metrics
        .reconciled(&K::kind(&()), result, start.elapsed());
    if let Some(gap) = gap.get() {
        sleep_until(start + *gap).await;
    }
    next
}

async fn load<K: Kind, F: Future<Output = Result<Duration>>>(
    pass: Pass,
    reconcile: impl FnOnce(Pass, K) -> F,
) -> Result<Duration> {
    let Some(raw) = pass.objects.get_raw::<K>(&pass.key.1).await? else {
        return Ok(RESYNC);
    };
    match parse_own(&raw) {
        Ok(object) => reconcile(pass, object).await,
        Err(error) => report_malformed::<K>(&pass, &raw, &error.into())
            .await
            .map(|()| RESYNC),
    }
}

async fn report_malformed<K: Kind>(pass: &Pass, raw: &Value, error: &Error) -> Result<()> {
    let generation = raw["metadata"]["generation"].as_i64();
    let previous: Vec<Condition> =
        serde_json::from_value(raw["status"]["conditions"].clone()).unwrap_or_default();
    let conditions = error.health().conditions(&previous, generation, pass.now);
    if conditions == previous {
        return Ok(());
    }
    pass.objects
        .apply_status::<K>(
            &pass.key.1,
            json!({"observedGeneration": generation, "conditions": conditions}),
        )
        .await
}

/// The delays between attempts at something that keeps failing. They never run out.
pub fn backoff() -> ExponentialBackoff {
    ExponentialBuilder::new()
        .with_jitter()
        .with_min_delay(Duration::from_millis(500))
        .without_max_times()
        .build()
}

/// The objects whose last reconcile failed.
#[derive(Default)]
struct Retries(HashMap<Key, ExponentialBackoff>);

impl Retries {
    fn delay(&mut self, key: &Key, next: Next) -> Duration {
        match next {
            Next::After(delay) => {
                self.0.remove(key);
                delay
            }
            Next::AfterConflict => Duration::from_millis(20),
            Next::AfterBackoff => {
                let delays = self.0.entry(key.clone()).or_insert_with(backoff);
                delays.next().unwrap_or(RESYNC)
            }
        }
    }
}
