//! Encryption at rest across the control plane.

use base64::{Engine, engine::general_purpose::STANDARD};
use refit_crds::node::{Fingerprints, ServerKeys, Stage};

use super::{policy::bind, *};
use crate::encryption::{Keyring, tests::configuration};

const SERVERS: [&str; 3] = ["cp1", "cp2", "cp3"];

fn encrypt(keys: &[&str]) -> Value {
    let config = STANDARD.encode(configuration(&[("secrets", keys)]));
    json!({"kubeapi": {"encryption": {"config": config}}})
}

fn fingerprints(keys: &[&str]) -> Fingerprints {
    let config = configuration(&[("secrets", keys)]);
    Keyring::parse(config.as_bytes()).unwrap().fingerprints()
}

fn stages(world: &World) -> [Option<Stage>; 3] {
    SERVERS.map(|name| {
        let encryption = world.spec(name).config.kubeapi.clone()?.encryption?;
        Some(encryption.staging?.stage)
    })
}

#[test]
fn no_server_starts_a_stage_until_all_have_finished_the_one_before() {
    let mut world = World::new(&SERVERS, 3);
    world.put("keys", encrypt(&["new"]));
    world.silent.insert("cp3".into());
    world.settle();
    assert_eq!(stages(&world), [Some(Stage::Read); 3]);
    assert_eq!(world.status("keys").applied, 0);
    world.silent.clear();
    world.settle();
    assert_eq!(world.disrupted, SERVERS.repeat(3));
    assert_eq!(stages(&world), [Some(Stage::Retire); 3]);
    assert!(is_true(&world.status("keys").conditions, READY));

    world.put("keys", encrypt(&["newer"]));
    while world.control(|| true) {}
    assert_eq!(stages(&world)[0], Some(Stage::Read));
}

#[test]
fn a_key_that_only_some_servers_get_is_never_written_with() {
    let mut world = World::new(&SERVERS, 1);
    world.node("cp1").labels.insert("first".into(), "".into());
    let mut spec = encrypt(&["new"]);
    spec["nodeconfigselector"] = json!({"first": ""});
    world.put("keys", spec);
    world.settle();
    assert_eq!(stages(&world), [Some(Stage::Read), None, None]);
    assert!(is_true(&world.status("keys").conditions, STALLED));
}

#[test]
fn a_stage_waits_until_a_new_machine_would_be_safe_with_it() {
    let mut world = World::new(&SERVERS, 1);
    for name in SERVERS {
        world.agent(name).encryption = Some(ServerKeys {
            fingerprints: fingerprints(&["old"]),
            from_item: true,
        });
    }
    world.put("keys", encrypt(&["new"]));
    for (machine, stage) in [
        (None, Stage::Read),
        (Some(fingerprints(&["old"])), Stage::Read),
        (Some(fingerprints(&["old", "new"])), Stage::Write),
        (Some(fingerprints(&["new", "old"])), Stage::Retire),
    ] {
        bind(&mut world, json!({"machineKeys": machine}));
        world.settle();
        assert_eq!(stages(&world), [Some(stage); 3]);
        assert_eq!(
            is_true(&world.status("keys").conditions, STALLED),
            stage != Stage::Retire
        );
    }
}
