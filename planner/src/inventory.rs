//! The state of each entry of a provider's map, given what the platform lists.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kube::ResourceExt;
use refit_crds::{
    condition::{Health, State},
    finding::Finding,
    image::NodeImage,
    proof::Proof,
    provider::{
        EntryState, EntryStatus, InfrastructureProvider, ProviderStatus, Template, TemplateEntry,
        Time,
    },
    wording::{Text, phrase, text},
};

pub use crate::listing::{Experience, Listing, User};
use crate::{
    choice::{self, Want},
    findings::{self, Code},
    proof::{self, Proofs},
    supply::find,
};

// These keep the object far below etcd's size limit.
const INVENTORY_LIMIT: usize = 500;
const USERS_LIMIT: usize = 100;
const FAILURES_LIMIT: usize = 10;
const CANDIDATES_LIMIT: usize = 10;

/// Whether an image that the inventory lacks is not on the platform.
pub fn is_complete(status: &ProviderStatus) -> bool {
    (1..INVENTORY_LIMIT).contains(&status.inventory.len())
}

/// What the driver had to pass over or do without.
pub fn driver_findings(provider: &InfrastructureProvider, warnings: &[String]) -> Vec<Finding> {
    let finding = |warning: &String| match provider.spec.is_hosts() {
        true => {
            let remedy =
                text!("Repair the host, or correct its entry. Until then no machine takes it.");
            Code::HostUnusable.warning("hosts", Text::quote(warning), remedy)
        }
        false => {
            let remedy = text!("Give the login the right that it lacks. The next VM tries again.");
            Code::PlatformRefused.warning("platform", Text::quote(warning), remedy)
        }
    };
    warnings.iter().take(USERS_LIMIT).map(finding).collect()
}

/// The objects beside a provider that bear on its map.
#[derive(Default)]
pub struct Beside {
    pub proofs: Proofs,
    pub images: Vec<NodeImage>,
}

/// The status of a provider that has no proofs and no NodeImages.
pub fn status(
    provider: &InfrastructureProvider,
    listing: &Listing,
    users: &[User],
    acts_on: impl Fn(&str) -> bool,
    now: Timestamp,
) -> ProviderStatus {
    status_with(&Beside::default(), provider, listing, users, acts_on, now)
}

/// `acts_on` says whether the driver reads a key of `spec.config`.
pub fn status_with(
    Beside { proofs, images }: &Beside,
    provider: &InfrastructureProvider,
    listing: &Listing,
    users: &[User],
    acts_on: impl Fn(&str) -> bool,
    now: Timestamp,
) -> ProviderStatus {
    let mut findings = Vec::new();
    let records = proofs.records(provider, listing);
    let joined = find::joined(provider, listing, images);
    let stated = provider
        .spec
        .templates
        .iter()
        .map(|entry| judge(provider, entry, listing));
    let found = joined.iter().map(|(entry, origin)| EntryStatus {
        origin: Some(*origin),
        ..judge(provider, entry, listing)
    });
    let mut templates: Vec<_> = stated.chain(found).collect();
    let mut whole = InfrastructureProvider::new("", provider.spec.clone());
    whole
        .spec
        .join(joined.into_iter().map(|(entry, _)| entry).collect());
    for status in &mut templates {
        weigh_proof(status, &records);
        if let Ok(choice) = choice::choose(
            &whole,
            Want::Exact(&status.kube_version),
            status.flavor.as_deref(),
        ) {
            status.loses_to = (choice.name() != status.template).then(|| choice.name().into());
            findings.extend(choice.tie());
        }
        // Nobody has asked for a found entry that is not chosen.
        let matters = status.origin.is_none() || status.loses_to.is_none();
        findings
            .extend(choice::state_finding(status).filter(|finding| matters && finding.blocks()));
        name_users(status, &provider.namespace().unwrap_or_default(), users);
        weigh_failures(status, users);
        findings.extend(failure_finding(status));
    }
    let ignored_keys = ignored_keys(provider, acts_on);
    if !ignored_keys.is_empty() {
        let message = text!(
            "Refit does not act on {ignored_keys}",
            ignored_keys = ignored_keys.join(", ")
        );
        findings.push(Code::KeyIgnored.info(
            "spec",
            message,
            text!("Check the spelling, or leave them for other tools."),
        ));
    }
    let mut inventory = if let Listing::Listed(listed) = listing {
        listed.clone()
    } else {
        Vec::new()
    };
    inventory.sort_by(|a, b| (&a.name, &a.id).cmp(&(&b.name, &b.id)));
    inventory.truncate(INVENTORY_LIMIT);

    let findings = findings::tidy(findings);
    let count = |state| {
        templates
            .iter()
            .filter(|status| status.state == state)
            .count()
    };
    let health = match (listing, findings.iter().find(|finding| finding.blocks())) {
        (Listing::Failed(health), _) => health.clone(),
        (_, Some(blocker)) => Health::new(State::Stalled, &blocker.code, &blocker.message),
        (Listing::NotAsked(why), None) => Health::new(State::Ready, "Unverified", why),
        (Listing::Listed(_), None) => {
            let message = format!(
                "{} usable, {} unverified",
                count(EntryState::Usable),
                count(EntryState::Unverified)
            );
            Health::new(State::Ready, "Listed", message)
        }
    };
    let previous = provider
        .status
        .as_ref()
        .map_or(&[][..], |status| &status.conditions);
    let generation = provider.metadata.generation;
    ProviderStatus {
        observed_generation: generation,
        conditions: health.conditions(previous, generation, now),
        templates,
        listed_at: listed_at(provider, listing, &inventory, now),
        refreshed: provider.refresh_request().cloned(),
        inventory,
        proofs: records,
        proofs_impossible: proofs.obstacle(provider, listing),
        ignored_keys,
        findings,
    }
}

/// A listing that brings nothing new is not noted, since a settled manager writes nothing.
fn listed_at(
    provider: &InfrastructureProvider,
    listing: &Listing,
    inventory: &[Template],
    now: Timestamp,
) -> Option<Time> {
    let previous = provider.status.as_ref();
    let noted = previous.and_then(|status| status.listed_at.clone());
    let has_changed = previous.is_none_or(|status| status.inventory != inventory);
    let is_news = has_changed || noted.is_none() || provider.awaits_refresh();
    match listing {
        Listing::Listed(_) if is_news => Some(Time(now)),
        _ => noted,
    }
}

fn judge(
    provider: &InfrastructureProvider,
    entry: &TemplateEntry,
    listing: &Listing,
) -> EntryStatus {
    let (state, message, found) = match listing {
        Listing::Listed(listed) => compare(entry, listed),
        Listing::NotAsked(why) => (EntryState::Unverified, Text::quote(why), None),
        Listing::Failed(_) => match choice::status_of(provider, entry) {
            // An outage must not unblock an image that is known to be bad.
            Some(last) if last.state.blocks() => {
                (last.state, last.message_text(), last.found.clone())
            }
            last => (
                EntryState::Unverified,
                text!("the platform could not be asked"),
                last.and_then(|last| last.found.clone()),
            ),
        },
    };
    let mut status = EntryStatus {
        kube_version: entry.kube_version.clone(),
        template: entry.template.clone(),
        flavor: entry.flavor.clone(),
        origin: None,
        state,
        message: String::new(),
        wording: None,
        found,
        loses_to: None,
        used_by: Vec::new(),
        used_elsewhere: None,
        failures: Vec::new(),
    };
    status.set_state(state, message);
    status
}

/// The state of an entry that the map lacks, by what the provider's status says of the platform.
pub fn judge_unmapped(status: &ProviderStatus, entry: &TemplateEntry) -> EntryStatus {
    let named: Vec<_> = status
        .images_named(&entry.template)
        .into_iter()
        .cloned()
        .collect();
    let listing = match named.is_empty() && !is_complete(status) {
        true => Listing::NotAsked(phrase("the provider has not listed it").into()),
        false => Listing::Listed(named),
    };
    let mut judged = judge(
        &InfrastructureProvider::new("", Default::default()),
        entry,
        &listing,
    );
    weigh_proof(&mut judged, &status.proofs);
    judged
}

fn compare(entry: &TemplateEntry, listed: &[Template]) -> (EntryState, Text, Option<Template>) {
    let mut candidates: Vec<_> = listed
        .iter()
        .filter(|template| template.answers_to(&entry.template))
        .collect();
    candidates.sort_by_key(|template| &template.id);
    let found = match candidates[..] {
        [only] => only,
        [] => {
            return (
                EntryState::Missing,
                text!("it is not on the platform"),
                None,
            );
        }
        _ => {
            let list: Vec<_> = candidates
                .iter()
                .take(CANDIDATES_LIMIT)
                .map(|template| template.describe())
                .collect();
            return (
                EntryState::Ambiguous,
                text!(
                    "{count} templates have that name: {list}",
                    count = candidates.len(),
                    list = list.join(", ")
                ),
                None,
            );
        }
    };
    let (state, message) = match &found.kube_version {
        None => (
            EntryState::Unverified,
            text!("it is on the platform, and its metadata states no version"),
        ),
        Some(stated) if entry.kube_version.is_reported_as(stated) => {
            (EntryState::Usable, Text::default())
        }
        Some(stated) => (
            EntryState::WrongVersion,
            text!("its metadata says that it holds {stated}", stated),
        ),
    };
    (state, message, Some(found.clone()))
}

/// A proof can confirm or refute an entry, but does not excuse wrong metadata.
fn weigh_proof(status: &mut EntryStatus, proofs: &[Proof]) {
    let proof = status
        .found
        .as_ref()
        .filter(|_| !status.state.blocks())
        .and_then(|found| proof::of(proofs, found));
    let Some(kubelet) = proof.and_then(|proof| proof.host.as_ref()?.kubelet.as_ref()) else {
        return;
    };
    let (state, message) = match status.kube_version.is_reported_as(kubelet) {
        true => (EntryState::Usable, Text::default()),
        false => (
            EntryState::WrongVersion,
            text!("a VM booted from it has kubelet {kubelet}", kubelet),
        ),
    };
    status.set_state(state, message);
}

fn uses(status: &EntryStatus, user: &User) -> bool {
    let found = status.found.as_ref();
    user.template == status.template || found.is_some_and(|found| found.answers_to(&user.template))
}

/// Every tenant reads the status, so groups of other namespaces are only counted.
fn name_users(status: &mut EntryStatus, home: &str, users: &[User]) {
    // A group that has been put back only reports on it.
    let is_using =
        |user: &&User| uses(status, user) && !matches!(user.experience, Experience::Failed(..));
    let names: BTreeSet<_> = users
        .iter()
        .filter(is_using)
        .map(|user| &user.name)
        .collect();
    let is_at_home = |name: &&String| name.split('/').next() == Some(home);
    let (own, others): (Vec<_>, Vec<_>) = names.into_iter().partition(is_at_home);
    status.used_by = own.into_iter().take(USERS_LIMIT).cloned().collect();
    status.used_elsewhere = Some(others.len() as u32).filter(|count| *count > 0);
}

/// One tenant's broken cluster makes an image suspect. It takes two tenants to condemn it, and working
/// nodes in any cluster where it has not failed clear it.
fn weigh_failures(status: &mut EntryStatus, users: &[User]) {
    let users: Vec<_> = users.iter().filter(|user| uses(status, user)).collect();
    let mut failures = Vec::new();
    for user in &users {
        if let Experience::Failed(version, failure) = &user.experience
            && *version == status.kube_version
        {
            failures.push(failure.clone());
        }
    }
    let is_witness = |user: &&User| {
        let mut clusters = failures
            .iter()
            .map(|it| format!("{}/{}/", it.namespace, it.cluster));
        user.experience == Experience::Works
            && !clusters.any(|cluster| user.name.starts_with(&cluster))
    };
    if failures.is_empty() || status.state.blocks() || users.iter().any(is_witness) {
        return;
    }
    let namespaces: BTreeSet<_> = failures.iter().map(|failure| &failure.namespace).collect();
    let state = match namespaces.len() {
        1 => EntryState::Suspect,
        _ => EntryState::Failed,
    };
    failures.sort_by_key(|failure| failure.since.0);
    failures.truncate(FAILURES_LIMIT);
    let message = text!(
        "it has failed in a cluster, with {code}",
        code = failures[0].code
    );
    status.set_state(state, message);
    status.failures = failures;
}

/// It is a warning here: each cluster decides for itself whether to wait.
fn failure_finding(status: &EntryStatus) -> Option<Finding> {
    let code = match status.state {
        EntryState::Suspect => Code::TemplateSuspect,
        EntryState::Failed => Code::TemplateFailed,
        _ => return None,
    };
    let EntryStatus {
        template,
        kube_version,
        ..
    } = status;
    let message = status.message_text();
    let remedy =
        text!("Map another image, or mend the cause and retry in the cluster where it failed.");
    Some(code.warning(
        template,
        text!(
            "template {template} for {kube_version}: {message}",
            template,
            kube_version,
            message
        ),
        remedy,
    ))
}

fn ignored_keys(provider: &InfrastructureProvider, acts_on: impl Fn(&str) -> bool) -> Vec<String> {
    let spec = &provider.spec;
    let accepted = [
        ("subtype", spec.subtype.is_some()),
        ("allowEditCSI", spec.allow_edit_csi.is_some()),
        ("ipAddressPoolName", spec.ip_address_pool_name.is_some()),
        (
            "templates[].templateNetInterface",
            spec.templates
                .iter()
                .any(|entry| entry.template_net_interface.is_some()),
        ),
    ];
    let in_spec = accepted
        .into_iter()
        .filter(|(_, present)| *present)
        .map(|(key, _)| key.to_owned());
    in_spec
        .chain(
            spec.config
                .keys()
                .filter(|key| !acts_on(key))
                .map(|key| format!("config.{key}")),
        )
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn provider() -> InfrastructureProvider {
        let entries = ["good", "gone", "twin", "old", "bare"]
            .map(|name| json!({"kubeVersion": "v1.34.3", "template": name}));
        let spec = json!({"type": "capvs", "subtype": "x", "config": {"datacenter": "DC0", "datacentre": "DC0"}, "templates": entries});
        serde_json::from_value(
            json!({"metadata": {"name": "dc1", "namespace": "default"}, "spec": spec}),
        )
        .unwrap()
    }

    fn judged(provider: &InfrastructureProvider, listing: Listing) -> ProviderStatus {
        let users = ["default/prod/a", "blue/prod/a"].map(|name| User {
            name: name.into(),
            template: "1".into(),
            ahead: false,
            pinned: false,
            experience: Default::default(),
        });
        status(
            provider,
            &listing,
            &users,
            |key| key == "datacenter",
            Timestamp::UNIX_EPOCH,
        )
    }

    #[test]
    fn a_listing_is_noted_only_if_it_differs_or_was_asked_for() {
        let mut provider = InfrastructureProvider::new("dc1", Default::default());
        let list_at = |provider: &mut InfrastructureProvider, second, listing| {
            let now = Timestamp::from_second(second).unwrap();
            let listed = status(provider, &listing, &[], |_| true, now);
            let noted = listed.listed_at.as_ref().map(|time| time.0.as_second());
            provider.status = Some(listed);
            noted
        };
        let empty = || Listing::Listed(Vec::new());
        assert_eq!(list_at(&mut provider, 1, empty()), Some(1));
        assert_eq!(list_at(&mut provider, 2, empty()), Some(1));
        assert_eq!(list_at(&mut provider, 3, listing()), Some(3));
        let key = refit_crds::names::REFRESH_ANNOTATION.into();
        provider.annotations_mut().insert(key, "now".into());
        assert_eq!(list_at(&mut provider, 4, listing()), Some(4));
        assert_eq!(list_at(&mut provider, 5, listing()), Some(4));
    }

    fn listing() -> Listing {
        let listed = json!([
            {"id": "1", "name": "good", "kubeVersion": "1.34.3"},
            {"id": "2", "name": "twin", "path": "a/twin"},
            {"id": "3", "name": "twin", "path": "b/twin"},
            {"id": "4", "name": "old", "kubeVersion": "v1.33.4"},
            {"id": "5", "name": "bare"},
        ]);
        Listing::Listed(serde_json::from_value(listed).unwrap())
    }

    fn states(status: &ProviderStatus) -> Vec<EntryState> {
        status.templates.iter().map(|entry| entry.state).collect()
    }

    #[test]
    fn each_entry_gets_its_state_its_tie_and_its_users() {
        use EntryState::*;
        let status = judged(&provider(), listing());
        assert_eq!(
            states(&status),
            [Usable, Missing, Ambiguous, WrongVersion, Unverified]
        );
        assert!(
            status.templates[2]
                .message
                .ends_with("a/twin (id 2), b/twin (id 3)")
        );
        assert_eq!(status.templates[0].loses_to.as_deref(), Some("bare"));
        assert_eq!(status.templates[0].used_by, ["default/prod/a"]);
        assert_eq!(status.templates[0].used_elsewhere, Some(1));
        assert_eq!(status.ignored_keys, ["subtype", "config.datacentre"]);
    }

    #[test]
    fn an_outage_does_not_unblock_a_bad_image() {
        use EntryState::*;
        let mut provider = provider();
        provider.status = Some(judged(&provider, listing()));
        let status = judged(
            &provider,
            Listing::Failed(Health::new(State::Reconciling, "Unavailable", "no answer")),
        );
        assert_eq!(
            states(&status),
            [Unverified, Missing, Ambiguous, WrongVersion, Unverified]
        );
        assert_eq!(status.conditions[0].reason, "Unavailable");
    }
}
