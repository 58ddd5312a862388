//! What is worth telling of a cluster, and how a chat shows it.

#[cfg(test)]
mod tests;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use refit_crds::{
    condition::{self, READY, STALLED},
    notice::{Delivery, Event, Notice, Notices},
    upgrade::{ClusterUpgrade, Phase, UpgradeStatus},
};
use serde_json::{Value, json};

use crate::{digest::short_digest, wait::Reason};

const KEPT_NOTICES: usize = 20;
/// A blocker that comes and goes is told once in this time.
const QUIET_TIME: SignedDuration = SignedDuration::from_mins(10);
/// A receiver that is added gets no notice older than this.
const BACKLOG: SignedDuration = SignedDuration::from_mins(5);
/// A notice is tried for this long.
pub const LIFETIME: SignedDuration = SignedDuration::from_hours(24);

/// Something that holds for a while, and is told when it begins.
struct Fact {
    event: Event,
    /// It is news if any of these is.
    keys: Vec<String>,
    message: String,
}

/// The notices that go with a new status. They are written with it, so a restart neither loses nor repeats one.
pub fn follow(previous: &UpgradeStatus, status: &UpgradeStatus, now: Timestamp) -> Option<Notices> {
    let mut notices = previous.notices.clone().unwrap_or_default();
    note_start(&mut notices, status, now);
    let facts: Vec<_> = (blocker(status).into_iter())
        .chain(reverts(status))
        .chain(approval(status))
        .collect();
    let is_back = |fact: &Fact| fact.event == Event::Reverted && previous.groups.is_empty();
    for fact in &facts {
        let is_told = fact.keys.iter().all(|key| notices.told.contains(key));
        // Without a previous status, a revert may be long past.
        if is_told || is_back(fact) || is_echo(&notices, fact, now) {
            continue;
        }
        add(&mut notices, fact.event, &fact.message, now);
        notices.under_way.take_if(|_| fact.event == Event::Reverted);
    }
    notices.told = facts.into_iter().flat_map(|fact| fact.keys).collect();
    if status.phase == Phase::UpToDate && notices.under_way.take().is_some() {
        // It says so if the target was given up on the way.
        let ready = condition::find(&status.conditions, READY);
        add(
            &mut notices,
            Event::Done,
            ready.map_or("", |it| &it.message),
            now,
        );
    }
    Some(notices).filter(|notices| *notices != Notices::default())
}

fn is_echo(notices: &Notices, fact: &Fact, now: Timestamp) -> bool {
    let is_same = |it: &Notice| it.event == fact.event && it.message == shortened(&fact.message);
    let is_recent = |it: &Notice| now.duration_since(it.at.0) < QUIET_TIME;
    let last = notices.latest.last();
    fact.event == Event::Blocked && last.is_some_and(|it| is_same(it) && is_recent(it))
}

/// One start for a whole path, however many steps it has.
fn note_start(notices: &mut Notices, status: &UpgradeStatus, now: Timestamp) {
    let groups = status.groups.iter();
    let mut rolls = groups.filter_map(|it| Some((&it.name, it.roll.as_ref()?)));
    let Some((group, roll)) = rolls.find(|(_, roll)| roll.held && roll.given_up.is_none()) else {
        return;
    };
    // Another's rollout beside an upgrade has a goal of its own.
    let goal = status
        .target_version
        .as_ref()
        .unwrap_or(&roll.goal)
        .to_string();
    if notices.under_way.as_ref() != Some(&goal) {
        let (from, to, image) = (&roll.from.version, &roll.to.version, &roll.to.image);
        let message = format!("toward {goal}; {group} rolls from {from} to {to} {image}");
        add(notices, Event::Started, message.trim_end(), now);
        notices.under_way = Some(goal);
    }
}

fn blocker(status: &UpgradeStatus) -> Option<Fact> {
    let stalled = condition::find(&status.conditions, STALLED)?;
    Some(Fact {
        event: Event::Blocked,
        keys: vec![short_digest(&json!([
            stalled.reason,
            status.target_version
        ]))],
        message: format!("{}: {}", stalled.reason, stalled.message),
    })
}

fn reverts(status: &UpgradeStatus) -> impl Iterator<Item = Fact> {
    status.groups.iter().filter_map(|group| {
        let (name, roll) = (&group.name, group.roll.as_ref()?);
        let given_up = roll.given_up.as_ref()?;
        let (back, image, cause) = (&roll.to.version, &given_up.image, &given_up.cause);
        Some(Fact {
            event: Event::Reverted,
            keys: vec![short_digest(&json!([name, roll.started]))],
            message: format!(
                "{name} gives up {} {image} and goes back to {back}: {cause}",
                given_up.version
            ),
        })
    })
}

fn approval(status: &UpgradeStatus) -> Option<Fact> {
    let unapproved = status.unapproved.clone().unwrap_or_default();
    let is_awaited = Reason::AwaitingApproval.is_shown_in(status);
    // A group's own approval is news only when its turn has come.
    let own = unapproved.groups.first().filter(|_| is_awaited);
    let steps = unapproved.plan.iter().chain(own);
    let steps = steps.map(|step| (&step.group, &step.to, &step.template));
    let updates = status.groups.iter().filter_map(|group| {
        let version = group.available_patch.as_ref().unwrap_or(&group.version);
        Some((&group.name, version, group.outdated_by.as_ref()?))
    });
    let mut waiting = Vec::new();
    for (group, version, template) in steps.chain(updates) {
        let text = format!("{group} to {version} {template}");
        if !waiting.contains(&text) {
            waiting.push(text);
        }
    }
    (!waiting.is_empty()).then(|| Fact {
        event: Event::WaitingForApproval,
        keys: waiting.iter().map(|it| short_digest(&json!(it))).collect(),
        message: waiting.join("; "),
    })
}

fn shortened(message: &str) -> String {
    format!("{message:.500}")
}

fn add(notices: &mut Notices, event: Event, message: &str, now: Timestamp) {
    let latest = &mut notices.latest;
    latest.push(Notice {
        serial: latest.last().map_or(1, |last| last.serial + 1),
        at: Time(now),
        event,
        message: shortened(message),
    });
    latest.drain(..latest.len().saturating_sub(KEPT_NOTICES));
}

/// What a receiver still has to get, oldest first.
pub fn due<'a>(
    notices: &'a Notices,
    delivery: Option<&Delivery>,
    now: Timestamp,
) -> Vec<&'a Notice> {
    let (after, age_limit) = delivery.map_or((0, BACKLOG), |it| (it.serial, LIFETIME));
    let is_due = |it: &&Notice| it.serial > after && now.duration_since(it.at.0) < age_limit;
    notices.latest.iter().filter(is_due).collect()
}

/// The same for every try, so that a receiver can drop a repeat.
pub fn id(upgrade: &ClusterUpgrade, notice: &Notice) -> String {
    short_digest(&json!([upgrade.uid(), notice.serial, notice.at]))
}

/// Slack and Mattermost show `text`, and ignore the other fields.
pub fn body(upgrade: &ClusterUpgrade, notice: &Notice) -> Value {
    let (namespace, cluster) = (
        upgrade.namespace().unwrap_or_default(),
        &upgrade.spec.cluster_name,
    );
    let headline = match notice.event {
        Event::Started => "has started an upgrade",
        Event::WaitingForApproval => "waits for approval",
        Event::Blocked => "is blocked",
        Event::Reverted => "has reverted a step",
        Event::Done => "is done",
    };
    let (name, message) = (
        literal(&format!("{namespace}/{cluster}")),
        literal(&notice.message),
    );
    json!({
        "text": format!("Cluster {name} {headline}: {message}"),
        "event": notice.event,
        "namespace": namespace,
        "cluster": cluster,
        "message": notice.message,
        "time": notice.at,
    })
}

/// In a code span neither chat makes a mention or a link. Slack's three control characters have no escape that
/// Mattermost reads there, so they give way to look-alikes.
fn literal(text: &str) -> String {
    let harmless = text.chars().map(|c| match c {
        '`' => '\'',
        '<' => '‹',
        '>' => '›',
        '&' => '＆',
        c if c.is_control() || c.is_whitespace() => ' ',
        c => c,
    });
    format!("`{}`", String::from_iter(harmless))
}
