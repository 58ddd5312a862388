use jiff::Timestamp;
use kube::ResourceExt;
use refit_crds::{
    condition::{Health, State},
    image::{Attempt, NodeImage},
    names,
    provider::{EntryState, InfrastructureProvider, Template},
    vm::{Vm, VmState},
};
use serde_json::{Value, from_value, json};

use super::{
    build::{self, Next},
    find,
    life::{self, Stage},
    needs::{Holdings, Needs},
    release,
};
use crate::{
    choice::{Want, choose},
    inventory::{self, Beside, Listing},
};

const NOW: &str = "2027-03-01T00:00:00Z";

fn now() -> Timestamp {
    NOW.parse().unwrap()
}

fn template(name: &str, version: Option<&str>) -> Template {
    from_value(json!({"id": format!("id-{name}"), "name": name, "path": format!("own/{name}"), "kubeVersion": version})).unwrap()
}

/// Made on that day of January.
fn image(version: &str, day: u32) -> NodeImage {
    let name = format!("made-{version}");
    let template = Template {
        marker: Some("m".into()),
        ..template(&name, Some(version))
    };
    from_value(json!({
        "metadata": {
            "name": name, "namespace": "platform", "generation": 1, "annotations": {names::IMAGE_MADE_ANNOTATION: name},
            "creationTimestamp": format!("2027-01-{day:02}T00:00:00Z"),
        },
        "spec": {"providerRef": {"name": "dc1"}, "kubeVersion": version, "import": {"url": "https://example.com/a", "sha256": "0"}},
        "status": {"phase": "Ready", "template": template},
    }))
    .unwrap()
}

fn judge(provider: &mut InfrastructureProvider, listing: Listing, images: &[NodeImage]) {
    let beside = Beside {
        images: images.into(),
        ..Beside::default()
    };
    provider.status = Some(inventory::status_with(
        &beside,
        provider,
        &listing,
        &[],
        |_| true,
        now(),
    ));
}

fn provider(
    mut spec: Value,
    mut listed: Vec<Template>,
    images: &[NodeImage],
) -> InfrastructureProvider {
    spec["type"] = json!("vsphere");
    let mut provider =
        from_value(json!({"metadata": {"name": "dc1", "namespace": "platform"}, "spec": spec}))
            .unwrap();
    listed.extend(images.iter().filter_map(|it| it.status.clone()?.template));
    judge(&mut provider, Listing::Listed(listed), images);
    provider
}

fn chosen(provider: &InfrastructureProvider, minor: &str) -> Result<String, String> {
    let whole = provider.clone().with_joined_entries();
    let choice = choose(&whole, Want::Latest(minor.parse().unwrap()), None);
    choice
        .map(|it| it.name().into())
        .map_err(|finding| finding.remedy)
}

#[test]
fn a_template_claims_the_version_of_its_metadata_or_name_unless_they_differ() {
    for (name, stated, claimed) in [
        ("ubuntu-2404-kube-v1.35.1", None, Some("v1.35.1")),
        ("ubuntu-22.04.1-k8s-1.35.1.qcow2", None, Some("v1.35.1")),
        ("kube-v1.36.0-rc.1-amd64", None, Some("v1.36.0-rc.1")),
        ("node-v1.35.1+rke2r1", None, Some("v1.35.1+rke2r1")),
        ("golden", Some("1.35.1"), Some("v1.35.1")),
        ("kube-v1.35.1", Some("v1.34.3"), None),
        ("kube-v1.35", None, None),
        ("router-10.1.35.1", None, None),
        ("golden", Some("latest"), None),
    ] {
        let claim = find::claim(&template(name, stated)).map(|it| it.to_string());
        assert_eq!(claim.as_deref(), claimed, "{name}");
    }
}

#[test]
fn an_unmapped_version_names_the_line_to_add() {
    let listed = vec![
        template("a \"b\": v1.35.1", None),
        template("golden", Some("v1.35.2")),
        template("kube-v1.34.3", None),
    ];
    let remedy = chosen(&provider(json!({}), listed, &[]), "1.35").unwrap_err();
    let lines = r#"`- {kubeVersion: v1.35.2, template: "golden"}` or `- {kubeVersion: v1.35.1, template: "a \"b\": v1.35.1"}`"#;
    assert!(remedy.ends_with(lines), "{remedy}");
}

#[test]
fn the_spec_wins_over_what_is_found_and_the_alphabet_settles_the_rest() {
    let names = [
        "a-kube-v1.34.3",
        "z-kube-v1.34.3",
        "c-kube-v1.35.1",
        "b-kube-v1.35.1",
        "other-v1.35.9",
        "gpu-kube-v1.36.0",
    ];
    let entries = json!([
        {"kubeVersion": "v1.34.3", "template": names[1]},
        {"kubeVersion": "v1.36.0", "template": "id-gpu-kube-v1.36.0", "flavor": "gpu"},
    ]);
    let spec = json!({"discovery": {"namePattern": "*-kube-v*"}, "templates": entries});
    let mut provider = provider(spec, names.map(|name| template(name, None)).into(), &[]);
    let outage = Listing::Failed(Health::new(State::Reconciling, "Unavailable", ""));
    for _ in 0..2 {
        assert_eq!(chosen(&provider, "1.34").unwrap(), names[1]);
        assert_eq!(chosen(&provider, "1.35").unwrap(), names[3]);
        assert!(chosen(&provider, "1.36").is_err());
        judge(&mut provider, outage.clone(), &[]);
    }
    provider.spec.discovery = None;
    judge(&mut provider, outage, &[]);
    assert!(chosen(&provider, "1.35").is_err());
}

#[test]
fn a_found_twin_blocks_and_a_path_keeps_strangers_out() {
    let stranger = Template {
        id: "x".into(),
        path: Some("public/kube-v1.35.1".into()),
        ..template("kube-v1.35.1", None)
    };
    let states = |pattern, listed| {
        let status = provider(json!({"discovery": {"namePattern": pattern}}), listed, &[])
            .status
            .unwrap();
        Vec::from_iter(status.templates.iter().map(|it| it.state))
    };
    assert_eq!(
        states(
            "kube-*",
            vec![template("kube-v1.35.1", None), stranger.clone()]
        ),
        [EntryState::Ambiguous]
    );
    assert_eq!(states("own/kube-v?.*", vec![stranger]), []);
}

#[test]
fn an_image_is_in_the_map_from_its_making_to_its_withdrawal_unless_it_is_a_releases() {
    let is_mapped = |change: fn(&mut NodeImage)| {
        let mut image = image("v1.35.1", 1);
        change(&mut image);
        chosen(
            &provider(
                json!({"discovery": {"namePattern": "*"}}),
                Vec::new(),
                &[image],
            ),
            "1.35",
        )
        .is_ok()
    };
    assert!(is_mapped(|_| ()));
    assert!(!is_mapped(|it| it.annotations_mut().clear()));
    assert!(!is_mapped(|it| it.metadata.name = Some("a-copy".into())));
    assert!(!is_mapped(|it| drop(
        it.annotations_mut()
            .insert(names::WITHDRAWN_ANNOTATION.into(), NOW.into())
    )));
    assert!(!is_mapped(|it| drop(
        it.labels_mut()
            .insert(names::RELEASE_IMAGE_LABEL.into(), "true".into())
    )));
}

#[test]
fn a_template_is_made_once_and_a_failure_lasts_until_the_spec_changes() {
    let (mut image, there) = (image("v1.35.1", 1), template("a", None));
    assert_eq!(life::stage(&image, None), Stage::Missing);
    image.annotations_mut().clear();
    image.status.as_mut().unwrap().attempt =
        from_value(json!({"failure": {"generation": 1, "message": "no"}})).ok();
    assert_eq!(life::stage(&image, None), Stage::Failed("no"));
    assert_eq!(life::stage(&image, Some(&there)), Stage::Finish);
    image.metadata.generation = Some(2);
    assert_eq!(life::stage(&image, None), Stage::Make);
}

#[test]
fn only_a_vm_that_reported_success_becomes_a_template() {
    let next = |booted, prepared, state: Option<VmState>| {
        let attempt = Attempt {
            token_digests: vec!["a".into()],
            booted,
            prepared,
            ..Attempt::default()
        };
        let vm =
            state.map(|state| from_value::<Vm>(json!({"marker": "m", "state": state})).unwrap());
        build::next(&attempt, vm.as_ref())
    };
    assert_eq!(next(true, true, Some(VmState::Stopped)), Next::Capture);
    assert!(matches!(
        next(true, true, Some(VmState::Running)),
        Next::Wait(_)
    ));
    assert!(matches!(
        next(true, false, Some(VmState::Stopped)),
        Next::Fail(_)
    ));
    assert!(matches!(next(true, true, None), Next::Fail(_)));
    assert_eq!(next(false, false, None), Next::Create);
    assert_eq!(build::verdict(b"0\nall well"), Ok(()));
    assert_eq!(
        build::verdict(b"3\n\x1b[2Jswap"),
        Err("the build ended with status 3:\n[2Jswap".into())
    );
    assert!(build::verdict(b"").is_err());
}

/// blue/shop runs v1.35.1. The provider has made v1.33.4, v1.34.2, v1.34.3, v1.35.0, v1.35.1 and v1.36.0.
fn estate() -> (InfrastructureProvider, Holdings) {
    let versions = [
        "v1.33.4", "v1.34.2", "v1.34.3", "v1.35.0", "v1.35.1", "v1.36.0",
    ];
    let images = Vec::from_iter(
        versions
            .iter()
            .zip(1..)
            .map(|(version, day)| image(version, day)),
    );
    let mut holdings = Holdings {
        images: images.iter().map(|it| json!(it)).collect(),
        ..Holdings::default()
    };
    let metadata = json!({"name": "shop", "namespace": "blue"});
    let fleet = &mut holdings.fleet;
    fleet.clusters.push(json!({"metadata": metadata}));
    fleet
        .machines
        .push(json!({"metadata": metadata, "spec": {"clusterName": "shop", "version": "v1.35.1"}}));
    fleet.upgrades.push(json!({
        "metadata": metadata,
        "spec": {"clusterName": "shop", "version": "1.35", "providerRef": {"name": "dc1", "namespace": "platform"}},
        "status": {"groups": [{"name": "cp", "role": "ControlPlane", "version": "v1.35.1", "replicas": 1, "upToDate": 1}]},
    }));
    (provider(json!({}), Vec::new(), &images), holdings)
}

fn unneeded(change: impl FnOnce(&mut Holdings)) -> Vec<String> {
    let (provider, mut holdings) = estate();
    change(&mut holdings);
    let needs = Needs::of(&provider, &holdings);
    needs
        .unneeded()
        .iter()
        .map(|(image, _)| image.spec.kube_version.to_string())
        .collect()
}

fn platform_release(version: &str, changes: Value) -> Value {
    let mut spec = json!({"version": version, "channels": ["stable"], "kubernetesVersions": ["v1.33.4"], "automaticVersion": "1.33"});
    json_patch::merge(&mut spec, &changes);
    json!({"metadata": {"name": version}, "spec": spec})
}

#[test]
fn the_map_needs_what_lies_ahead_and_the_minor_below() {
    assert_eq!(unneeded(|_| ()), ["v1.35.0", "v1.34.2", "v1.33.4"]);
    assert_eq!(
        unneeded(|it| it.fleet.machines[0]["spec"]["version"] = json!("v1.34.2")),
        [""; 0]
    );
    assert_eq!(unneeded(|it| it.fleet = Default::default()).len(), 5);
}

#[test]
fn an_image_counts_as_mapped_before_the_providers_status_has_it() {
    let just_made = |it: &mut Holdings| it.images.push(json!(image("v1.36.1", 7)));
    assert_eq!(unneeded(just_made), unneeded(|_| ()));

    let (mut provider, holdings) = estate();
    provider.status = None;
    let needs = Needs::of(&provider, &holdings);
    assert_eq!(needs.unneeded().len(), unneeded(|_| ()).len());
}

#[test]
fn whatever_names_a_template_keeps_it() {
    let entry = json!([{"kubeVersion": "v1.33.4", "template": "made-v1.33.4"}]);
    let named = platform_release("1.0.0", json!({"templates": entry}));
    let claims: [&dyn Fn(&mut Holdings); 8] = [
        &|it| it.images[0]["spec"]["keep"] = json!(true),
        &|it| {
            it.providers.push(json!({"metadata": {"name": "dc2"}, "spec": {"type": "vsphere", "templates": entry}}))
        },
        &|it| it.releases.push(named.clone()),
        &|it| {
            it.fleet.spares.push(json!({"metadata": {"namespace": "blue"}, "spec": {"machine": {"template": "id-made-v1.33.4"}}}))
        },
        &|it| {
            let offer = from_value::<refit_crds::release::PlatformRelease>(named.clone())
                .unwrap()
                .offer("stable");
            it.fleet.upgrades[0]["metadata"]["annotations"] =
                json!({names::RELEASE_ANNOTATION: json!(offer).to_string()});
            it.fleet.upgrades[0]["spec"]["channel"] = json!("stable");
        },
        &|it| {
            let place =
                |image| json!({"version": "v1.33.4", "machineTemplate": "t", "image": image});
            let roll = json!({"from": place("made-v1.33.4"), "to": place("made-v1.35.1"), "started": NOW, "generation": 1, "goal": "v1.35.1", "held": false});
            it.fleet.upgrades[0]["status"]["groups"][0]["roll"] = roll;
        },
        &|it| {
            let spec = json!({"providerRef": {"name": "dc1"}, "kubeVersion": "v1.37.0", "build": {"base": "made-v1.33.4"}});
            it.images
                .push(json!({"metadata": {"name": "next", "namespace": "platform"}, "spec": spec}));
        },
        &|it| {
            let reference = json!({"apiGroup": names::capi::INFRASTRUCTURE_GROUP, "kind": "RefitMachineTemplate", "name": "by-hand"});
            let object = json!({"spec": {"template": {"spec": {"template": "own/made-v1.33.4"}}}});
            it.fleet
                .referenced
                .insert(("blue".into(), from_value(reference).unwrap()), object);
        },
    ];
    for (index, claim) in claims.into_iter().enumerate() {
        assert_eq!(unneeded(claim), ["v1.35.0", "v1.34.2"], "claim {index}");
    }
    assert_eq!(
        unneeded(|it| it.releases = vec![named.clone(), platform_release("2.0.0", json!({}))])
            .len(),
        3
    );
}

#[test]
fn nothing_goes_while_anything_cannot_be_read() {
    let unreachable = json!([{"code": "WorkloadUnreachable", "severity": "Blocker", "subject": "", "message": "", "remedy": ""}]);
    let doubts: [&dyn Fn(&mut Holdings); 6] = [
        &|it| it.fleet.is_partial = true,
        &|it| it.fleet.upgrades[0]["status"] = json!({}),
        &|it| it.fleet.upgrades[0]["metadata"]["generation"] = json!(2),
        &|it| it.fleet.upgrades[0]["status"]["findings"] = unreachable.clone(),
        &|it| {
            it.releases
                .push(json!({"metadata": {"name": "broken"}, "spec": {}}))
        },
        &|it| {
            it.fleet.machines[0]["spec"]["infrastructureRef"] =
                json!({"apiGroup": "a.example.com", "kind": "OddMachine", "name": "a"})
        },
    ];
    for (index, doubt) in doubts.into_iter().enumerate() {
        assert_eq!(unneeded(doubt), [""; 0], "doubt {index}");
    }
}

#[test]
fn retention_spares_the_newest_and_the_young() {
    let expired = |retention: Value| {
        let (mut provider, holdings) = estate();
        provider.spec.retention = from_value(retention).unwrap();
        let needs = Needs::of(&provider, &holdings);
        let expired = needs
            .images
            .iter()
            .filter(|image| needs.has_expired(image, now()));
        Vec::from_iter(expired.map(|image| image.spec.kube_version.to_string()))
    };
    assert_eq!(expired(Value::Null), [""; 0]);
    assert_eq!(expired(json!({})), ["v1.33.4", "v1.34.2"]);
    assert_eq!(expired(json!({"keep": 0, "minAgeDays": 59})), ["v1.33.4"]);
}

#[test]
fn a_provider_gets_the_releases_most_particular_image_under_a_name_that_outlasts_the_release() {
    let import = |file: &str, sum: &str| json!({"url": format!("https://example.com/{file}"), "sha256": sum});
    let wanted = |version, file| {
        let images = json!([
            {"kubeVersion": "v1.33.4", "import": import("any", "0")},
            {"kubeVersion": "v1.33.4", "providerType": "openstack", "import": import("qcow2", "1")},
            {"kubeVersion": "v1.33.4", "providerType": "capvs", "import": import(file, "2")},
            {"kubeVersion": "v1.33.4", "providerRef": {"name": "dc2"}, "import": import("theirs", "3")},
        ]);
        let release = from_value(platform_release(version, json!({"images": images}))).unwrap();
        release::wanted(&release, &estate().0, &["vsphere", "capvs"])
    };
    let (first, second) = (wanted("1.0.0", "ova"), wanted("2.0.0", "moved"));
    let ([first], [second]) = (&first[..], &second[..]) else {
        panic!("one each")
    };
    assert_eq!(first.spec.import.as_ref().unwrap().sha256, "2");
    assert_eq!(first.name_any(), second.name_any());
}
