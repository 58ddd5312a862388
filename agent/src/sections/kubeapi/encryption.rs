//! Encryption at rest on one API server. The node controller says which [`Stage`] all servers have reached.
//!
//! The server also goes through the stages by itself, with a verified restart after each. So the configuration that a
//! rollback returns to can read whatever was written since.

use base64::{Engine, engine::general_purpose::STANDARD};
use refit_crds::node::{Disruption, Encryption, ServerKeys, Stage};
use refit_planner::encryption::{Keyring, can_read, losing_a_key, write_alike};

use super::pod::{FOLDER, Pod};
use crate::{
    change::{Action, Effect, Impact, Script},
    guard::Service,
    host::Host,
    journal::State,
    problem::{At, Result, check, failed},
    shell::command,
    static_pod::{self, API_SERVER},
    survey::Survey,
};

pub const FILE: &str = "encryption.yaml";
const FLAG: &str = "encryption-provider-config";
const KUBECTL: [&str; 2] = ["kubectl", "--kubeconfig=/etc/kubernetes/admin.conf"];

/// The configuration that the server has now.
#[derive(Default)]
struct Present {
    keyring: Keyring,
    content: Vec<u8>,
    is_ours: bool,
}

/// None if the file that the manifest names is missing or damaged.
async fn present(host: &dyn Host, pod: &Pod) -> Result<Option<Present>> {
    let Some(path) = pod.flag(FLAG).map(|path| pod.host_path(&path)) else {
        return Ok(Some(Present::default()));
    };
    let content = host.read(&path).await.at(&path)?.unwrap_or_default();
    Ok(Keyring::parse(&content).map(|keyring| Present {
        keyring,
        content,
        is_ours: path.starts_with(FOLDER),
    }))
}

/// For the node's status. None on a worker.
pub async fn server_keys(host: &dyn Host) -> Result<Option<ServerKeys>> {
    let Some(manifest) = static_pod::read(host, API_SERVER).await? else {
        return Ok(None);
    };
    let present = present(host, &Pod::new(manifest)).await?;
    Ok(present.map(|present| ServerKeys {
        fingerprints: present.keyring.fingerprints(),
        from_item: present.is_ours,
    }))
}

pub(super) async fn survey(survey: &mut Survey<'_>, pod: &mut Pod, setting: &Encryption) -> Result {
    let Some(text) = &setting.config else {
        return Ok(());
    };
    let content = STANDARD.decode(text.expose()).unwrap_or_default();
    let Some(wanted) = Keyring::parse(&content) else {
        return failed("the encryption's config is not an EncryptionConfiguration in base64");
    };
    let Some(present) = present(survey.host, pod).await? else {
        if !pod.was_given(FILE, &content) {
            return failed(
                "the API server's present encryption configuration cannot be read, so its keys could be lost; restore that file first",
            );
        }
        pod.add_file(FLAG, FILE, content);
        return Ok(());
    };
    if let Some(name) = wanted.reused_name(&present.keyring) {
        return failed(format!(
            "the key {name} has another secret on this server; give a new key a new name"
        ));
    }

    // With no controller to speak for the other servers, no key is ever dropped.
    let allowed = setting.staging.as_ref().map_or(Stage::Write, |it| it.stage);
    let stage = allowed.min(furthest_step(survey.journal, pod, &present, &wanted));
    if stage < allowed {
        // A setting is changed only once in a pass, so a step on the way goes under a name of its own.
        survey.begin(&format!("encryption, stage {stage:?}"));
    }
    let (old_keys, new_keys) = (present.keyring.fingerprints(), wanted.fingerprints());
    let losing = losing_a_key(&old_keys, &new_keys);
    if stage == Stage::Retire {
        rewrite(survey, &losing).await?;
    } else if setting.staging.is_none() && !losing.is_empty() {
        survey.warn("the old encryption keys stay, since only the node controller can tell that no server needs them");
    }

    let staged = present.keyring.toward(&wanted, stage);
    if staged.acts_as(&wanted) {
        pod.add_file(FLAG, FILE, content);
    } else if !staged.acts_as(&present.keyring) {
        pod.add_file(FLAG, FILE, staged.render().into());
    } else if present.is_ours {
        pod.add_file(FLAG, FILE, present.content);
    }
    Ok(())
}

/// The last stage that this server can reach with one restart.
fn furthest_step(journal: &State, pod: &Pod, present: &Present, wanted: &Keyring) -> Stage {
    let (has, wanted) = (present.keyring.fingerprints(), wanted.fingerprints());
    // An agent may have died after it wrote the file, or the manifest. The server that runs then has older keys.
    let is_in_manifest = !present.is_ours || pod.was_given(FILE, &present.content);
    if !is_in_manifest || is_restarting(journal) || !can_read(&has, &wanted) {
        Stage::Read
    } else if !write_alike(&has, &wanted) {
        Stage::Write
    } else {
        Stage::Retire
    }
}

fn is_restarting(journal: &State) -> bool {
    let awaits_pod =
        |effect: &Effect| matches!(effect, Effect::AwaitPod { name, .. } if name == API_SERVER);
    journal.guards.contains_key(&Service::ApiServer)
        || journal.owed.iter().any(|(_, effect)| awaits_pod(effect))
}

/// Plans to have every object of these resources stored again. If that fails, the keys stay.
async fn rewrite(survey: &mut Survey<'_>, resources: &[&String]) -> Result {
    for resource in resources {
        let kinds = kinds_of(survey, resource).await?;
        if kinds.is_empty() {
            continue;
        }
        // Removing an annotation that nothing has is an empty patch. The API server then writes an object again
        // only if it was stored with another key than the first.
        let patch_all = [
            "annotate",
            &kinds,
            "--all",
            "--all-namespaces",
            "refit.dev/none-",
        ];
        let script = Script::new(
            format!("store all {resource} again with the present key"),
            command(&[&KUBECTL[..], &patch_all].concat()) + " >/dev/null",
        );
        let in_turn = Impact {
            disruption: Some(Disruption::Restart),
            ..Impact::default()
        };
        survey.add(Action::Run(script), &in_turn);
    }
    Ok(())
}

/// The stored resources that a name or a wildcard of the configuration stands for, with commas between them.
async fn kinds_of(survey: &Survey<'_>, resource: &str) -> Result<String> {
    let group = resource.split_once('.').map_or("", |(_, group)| group);
    let only_group = format!("--api-group={group}");
    let mut list = [
        &KUBECTL[..],
        &["api-resources", "--verbs=list,patch", "--output=name"],
    ]
    .concat();
    list.extend((group != "*").then_some(only_group.as_str()));
    let served = check(survey.query(&list).await?, "list the cluster's resources")?;
    let is_meant = |kind: &&str| resource.starts_with('*') || *kind == resource;
    Ok(served
        .lines()
        .filter(is_meant)
        .collect::<Vec<_>>()
        .join(","))
}
