//! Encryption at rest on one API server: no step, failure or kill leaves a stored Secret unreadable.

use refit_crds::node::{Stage, Staging};

use super::*;

const KEYS: &str = "/etc/kubernetes/refit/encryption.yaml";

/// Only this key, without `identity`, at the stage that the node controller allows.
fn only(key: &str, stage: Option<Stage>) -> Wanted {
    let keys = json!([{"name": key.split('/').next(), "secret": encoded(key)}]);
    let rule = json!({"resources": ["secrets"], "providers": [{"aescbc": {"keys": keys}}]});
    let config = json!({"kind": "EncryptionConfiguration", "resources": [rule]});
    let mut wanted = item(json!({"kubeapi": {"encryption": {"config": encoded(config)}}}));
    let api = wanted.config.kubeapi.as_mut().unwrap();
    let digest = key.into();
    api.encryption.as_mut().unwrap().staging = stage.map(|stage| Staging { digest, stage });
    wanted.revision += &format!("{stage:?}");
    wanted
}

async fn encrypted_with_old_key() -> FakeHost {
    let host = FakeHost::control_plane(Family::Debian);
    host.write_secret("plain");
    applies(&host, &only("old", Some(Stage::Retire))).await;
    assert_eq!(host.write_secret("early"), "old");
    assert!(host.can_read_secrets() && !text(&host, KEYS).contains("identity"));
    host
}

#[tokio::test]
async fn a_key_is_read_then_written_with_and_the_old_one_goes_after_the_rewrite() {
    let host = encrypted_with_old_key().await;
    for (stage, writer, keeps_old) in [
        (Stage::Read, "old", true),
        (Stage::Write, "new", true),
        (Stage::Retire, "new", false),
    ] {
        let wanted = only("new", Some(stage));
        assert_needs(&pass(&host, &wanted, None).await, Disruption::Restart);
        applies(&host, &wanted).await;
        assert_eq!(host.write_secret(&format!("{stage:?}")), writer);
        assert_eq!(text(&host, KEYS).contains(&encoded("old")), keeps_old);
        assert!(host.can_read_secrets());
    }
}

#[tokio::test]
async fn a_server_that_has_the_configuration_already_restarts_at_no_stage() {
    let host = encrypted_with_old_key().await;
    for stage in [Stage::Read, Stage::Write, Stage::Retire] {
        let outcome = pass(&host, &only("old", Some(stage)), None).await;
        assert_eq!(outcome, Outcome::Applied);
    }
    let content = text(&host, KEYS);
    host.sh(&format!("rm -f {KEYS}"));
    assert_fails(
        &settle(&host, &only("new", Some(Stage::Read))).await,
        "kubeapi",
        "restore that file",
    );
    let outcome = pass(&host, &only("old", Some(Stage::Retire)), None).await;
    assert_eq!((outcome, text(&host, KEYS)), (Outcome::Applied, content));
}

#[tokio::test]
async fn a_key_stays_if_the_rewrite_fails_or_no_controller_allows_its_end() {
    let host = encrypted_with_old_key().await;
    applies(&host, &only("new", None)).await;
    host.set_faults(|faults| faults.fatal_settings.push(("kubectl".into(), "".into())));
    let outcome = settle(&host, &only("new", Some(Stage::Retire))).await;
    assert_fails(&outcome, "kubeapi", "store all secrets again");
    assert!(host.can_read_secrets() && text(&host, KEYS).contains(&encoded("old")));
}

#[tokio::test]
async fn a_rollback_keeps_the_key_that_the_server_was_to_write_with() {
    let host = FakeHost::control_plane(Family::Debian);
    let writes_first = "\"providers\": [\n        {\n          \"aescbc\"";
    host.set_faults(|faults| {
        faults.fatal_settings = vec![("kube-apiserver".into(), writes_first.into())]
    });
    let outcome = settle(&host, &only("new", None)).await;
    assert_fails(&outcome, "kubeapi", "the last good configuration is back");
    assert_has(&host, API_MANIFEST, "--encryption-provider-config");
    assert_has(&host, KEYS, &encoded("new"));
}

#[tokio::test]
async fn a_new_secret_under_an_old_name_is_refused() {
    let host = encrypted_with_old_key().await;
    let outcome = settle(&host, &only("old/changed", Some(Stage::Read))).await;
    assert_fails(&outcome, "kubeapi", "give a new key a new name");
}

#[tokio::test]
async fn a_kill_anywhere_in_a_rotation_loses_no_secret() {
    let (start, wanted) = (
        encrypted_with_old_key().await,
        only("new", Some(Stage::Retire)),
    );
    for operations in 0.. {
        let host = start.duplicate();
        let ended = live(&host.process_killed_after(operations), &wanted).await;
        host.write_secret("meanwhile");
        assert!(host.can_read_secrets(), "killed after {operations}");
        assert_eq!(settle(&host, &wanted).await, Outcome::Applied);
        assert!(host.can_read_secrets(), "killed after {operations}");
        assert!(!text(&host, KEYS).contains(&encoded("old")));
        if ended.is_some() {
            break;
        }
    }
}
