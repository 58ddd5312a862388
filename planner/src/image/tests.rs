use refit_crds::{names::capi::INFRASTRUCTURE_GROUP, provider::Template};

use super::*;

struct Case {
    reference: ObjectRef,
    spec: Value,
    provider: ProviderSpec,
    found: Option<Template>,
    fields: std::collections::BTreeMap<String, String>,
}

fn case(kind: &str, spec: Value) -> Case {
    let reference = ObjectRef {
        api_group: INFRASTRUCTURE_GROUP.into(),
        kind: kind.into(),
        name: "source".into(),
    };
    Case {
        reference,
        spec,
        provider: ProviderSpec::default(),
        found: None,
        fields: Default::default(),
    }
}

impl Case {
    fn found(self, found: Value) -> Self {
        Self {
            found: Some(serde_json::from_value(found).unwrap()),
            ..self
        }
    }

    /// The machine's new spec and the warnings, or the blocker's code.
    fn rotate(&self, name: &str) -> Result<(Value, Vec<String>), String> {
        let (template, image) = (
            json!({"spec": {"template": {"spec": self.spec}}}),
            Image {
                name,
                found: self.found.as_ref(),
                fields: Some(&self.fields),
            },
        );
        let field = Field::new(&self.reference, &template, &self.provider);
        let rotated = field.rotate(image).map_err(|finding| finding.code)?;
        assert!(!field.holds(image));
        assert!(
            Field::new(
                &self.reference,
                &json!({"spec": rotated.spec}),
                &self.provider
            )
            .holds(image)
        );
        Ok((
            rotated.spec["template"]["spec"].clone(),
            rotated
                .warnings
                .into_iter()
                .map(|warning| warning.message)
                .collect(),
        ))
    }

    fn gives(&self, name: &str, expected: Value) {
        assert_eq!(self.rotate(name), Ok((expected, vec![])));
    }

    fn warns(&self, name: &str, words: &str) -> Value {
        let (spec, warnings) = self.rotate(name).unwrap();
        assert!(
            warnings.len() == 1 && warnings[0].contains(words),
            "{warnings:?}"
        );
        spec
    }
}

#[test]
fn a_name_is_swapped_and_all_else_is_kept() {
    for kind in [
        "RefitMachineTemplate",
        "OVirtMachineTemplate",
        "VSphereMachineTemplate",
    ] {
        case(kind, json!({"template": "old", "numCPUs": 4}))
            .gives("new", json!({"template": "new", "numCPUs": 4}));
    }
    let mut supervisor = case("VSphereMachineTemplate", json!({"imageName": "old"}));
    supervisor.reference.api_group = "vmware.infrastructure.cluster.x-k8s.io".into();
    supervisor.gives("new", json!({"imageName": "new"}));
}

#[test]
fn vsphere_warns_where_the_kind_of_clone_would_change() {
    let vsphere = |spec| case("VSphereMachineTemplate", spec);
    vsphere(json!({"template": "old", "snapshot": "base"}))
        .warns("new", "unless it has a snapshot named base");
    let bare = json!({"id": "1", "name": "new", "snapshots": [], "minDiskGiB": 40});
    vsphere(json!({"template": "old"}))
        .found(bare.clone())
        .warns("new", "a full clone is made");
    vsphere(json!({"template": "old", "cloneMode": "fullClone", "diskGiB": 20}))
        .found(bare)
        .warns("new", "below the 40 GiB");
    let with_snapshot = json!({"id": "1", "name": "new", "snapshots": ["base"]});
    vsphere(json!({"template": "old", "diskGiB": 50}))
        .found(with_snapshot)
        .warns("new", "diskGiB is ignored");
}

#[test]
fn openstack_gets_exactly_one_key() {
    let openstack = |image| case("OpenStackMachineTemplate", json!({"image": image}));
    let found = json!({"id": "id-2", "name": "new"});
    openstack(json!({"id": "id-1"}))
        .found(found.clone())
        .gives("new", json!({"image": {"id": "id-2"}}));
    openstack(json!({"id": "id-1"})).gives("new", json!({"image": {"filter": {"name": "new"}}}));
    let tagged =
        openstack(json!({"filter": {"name": "old", "tags": ["v1.33"]}})).found(found.clone());
    assert_eq!(
        tagged.warns("new", "without image.filter.tags"),
        json!({"image": {"filter": {"name": "new"}}})
    );
    openstack(json!({"imageRef": {"name": "old"}}))
        .found(found)
        .warns("new", "imageRef");
}

#[test]
fn cloud_director_follows_the_template_to_its_catalog() {
    let vcd = || {
        case(
            "VCDMachineTemplate",
            json!({"catalog": "k8s", "template": "old"}),
        )
    };
    vcd().gives("new", json!({"catalog": "k8s", "template": "new"}));
    let moved = vcd().found(json!({"id": "urn", "name": "new", "path": "shared/new"}));
    assert_eq!(
        moved.warns("new", "from k8s to shared"),
        json!({"catalog": "shared", "template": "new"})
    );
}

#[test]
fn yandex_gets_an_id_or_blocks() {
    let yandex = || {
        case(
            "YandexMachineTemplate",
            json!({"bootDisk": {"imageID": "old", "size": "50Gi"}}),
        )
    };
    yandex().found(json!({"id": "fd8", "name": "new"})).gives(
        "new",
        json!({"bootDisk": {"imageID": "fd8", "size": "50Gi"}}),
    );
    assert_eq!(
        yandex().rotate("fd8abcdefghij0123456").unwrap().0["bootDisk"]["imageID"],
        "fd8abcdefghij0123456"
    );
    assert_eq!(
        yandex().rotate("kube-v1-34-3"),
        Err("ImageIdUnknown".into())
    );
}

#[test]
fn proxmox_keeps_only_one_way_to_name_the_source() {
    let by_id = case(
        "ProxmoxMachineTemplate",
        json!({"sourceNode": "pve1", "templateID": 100}),
    );
    by_id.gives("101", json!({"sourceNode": "pve1", "templateID": 101}));
    assert_eq!(
        by_id.warns("tags:k8s,v1.34", "by tags"),
        json!({"templateSelector": {"matchTags": ["k8s", "v1.34"]}})
    );
    assert_eq!(by_id.rotate("a-name"), Err("ImageIdUnknown".into()));
    let by_tags = case(
        "ProxmoxMachineTemplate",
        json!({"templateSelector": {"matchTags": ["old"], "matchPolicy": "bestSubset"}}),
    );
    by_tags.gives(
        "tags:new",
        json!({"templateSelector": {"matchTags": ["new"], "matchPolicy": "bestSubset"}}),
    );
    assert_eq!(
        by_tags.warns("pve2/101", "fixed VM"),
        json!({"sourceNode": "pve2", "templateID": 101})
    );
}

#[test]
fn kubevirt_changes_the_boot_disk_alone() {
    let vm = |disks: Value, image: &str, source: Value| {
        json!({"virtualMachineTemplate": {"spec": {
            "dataVolumeTemplates": [{"metadata": {"name": "dv"}, "spec": {"source": source}}],
            "template": {"spec": {
                "domain": {"devices": {"disks": disks}},
                "volumes": [{"name": "data", "dataVolume": {"name": "dv"}}, {"name": "tools", "containerDisk": {"image": image}}],
            }},
        }}})
    };
    let kubevirt = |spec| case("KubevirtMachineTemplate", spec);
    let (tools_first, ordered) = (
        json!([{"name": "tools"}, {"name": "data"}]),
        json!([{"name": "tools"}, {"name": "data", "bootOrder": 1}]),
    );
    let registry = |url| json!({"registry": {"url": url}});
    kubevirt(vm(tools_first.clone(), "old", registry("x")))
        .gives("new", vm(tools_first, "new", registry("x")));
    kubevirt(vm(ordered.clone(), "t", registry("docker://old"))).gives(
        "new:1",
        vm(ordered.clone(), "t", registry("docker://new:1")),
    );
    let claim = |namespace, name| json!({"pvc": {"namespace": namespace, "name": name}});
    kubevirt(vm(ordered.clone(), "t", claim("images", "old")))
        .gives("gold/new", vm(ordered, "t", claim("gold", "new")));
    assert_eq!(
        kubevirt(vm(json!([]), "t", registry("x"))).rotate("new"),
        Err("ImageFieldUnknown".into())
    );
}

#[test]
fn any_other_kind_needs_the_path_of_its_field() {
    let mut other = case("OtherMachineTemplate", json!({"disks": [{"image": "old"}]}))
        .found(json!({"id": "7", "name": "new"}));
    assert_eq!(other.rotate("new"), Err("ImageFieldUnknown".into()));
    let field = |path: &str, value| {
        vec![ImageField {
            api_group: None,
            kind: "OtherMachineTemplate".into(),
            path: path.into(),
            value,
        }]
    };
    other.provider.image_fields = field("spec.template.spec.disks[0].image", ImageValue::Name);
    other.gives("new", json!({"disks": [{"image": "new"}]}));
    other.provider.image_fields = field("spec.template.spec.disks[0].image", ImageValue::Id);
    other.gives("new", json!({"disks": [{"image": "7"}]}));
    other.provider.image_fields = field("spec.template.spec.disks[1].image", ImageValue::Name);
    assert_eq!(other.rotate("new"), Err("ImageFieldUnknown".into()));
}

#[test]
fn a_field_that_the_template_lacks_is_created_and_each_row_is_written() {
    let mut other = case("OtherMachineTemplate", json!({"size": 2}));
    let row = |path: &str| ImageField {
        api_group: None,
        kind: "OtherMachineTemplate".into(),
        path: format!("spec.template.spec.{path}"),
        value: ImageValue::Name,
    };
    other.provider.image_fields = vec![row("boot.image"), row("size.image")];
    assert_eq!(other.rotate("new"), Err("ImageFieldUnknown".into()));
    other.spec = json!({"rescue": "old"});
    other.provider.image_fields = vec![row("boot.image"), row("rescue")];
    assert_eq!(
        other.warns("new", "is created"),
        json!({"boot": {"image": "new"}, "rescue": "new"})
    );
}

#[test]
fn metal3_never_keeps_the_old_images_checksum() {
    let image = |url: &str, checksum: &str| json!({"image": {"url": url, "checksum": checksum}});
    let beside = case(
        "Metal3MachineTemplate",
        image("http://i/old", "http://i/old.sha256"),
    );
    assert_eq!(
        beside.warns("http://i/new", "checksum"),
        image("http://i/new", "http://i/new.sha256")
    );
    assert_eq!(beside.rotate("new"), Err("EntryIncomplete".into()));

    let mut literal = case("Metal3MachineTemplate", image("http://i/old", "0a1b"));
    assert_eq!(
        literal.rotate("http://i/new"),
        Err("EntryIncomplete".into())
    );
    literal
        .fields
        .insert("spec.template.spec.image.checksum".into(), "2c3d".into());
    literal.gives("http://i/new", image("http://i/new", "2c3d"));
    literal
        .fields
        .insert("metadata.name".into(), "other".into());
    assert_eq!(
        literal.rotate("http://i/new"),
        Err("EntryIncomplete".into())
    );
}

#[test]
fn clouds_name_an_image_or_find_it_by_the_version() {
    let looks_up = |kind, spec: Value| {
        let case = case(kind, spec);
        let template = json!({"spec": {"template": {"spec": case.spec}}});
        Field::new(&case.reference, &template, &case.provider).is_found_by_version()
    };
    let uuid = "5f0c1c2e-8a43-4c1b-9d27-3e6f0a1b2c3d";
    let gallery =
        |version| json!({"image": {"computeGallery": {"name": "gpu", "version": version}}});
    let cases = [
        (
            "AWSMachineTemplate",
            json!({"ami": {"id": "ami-1"}}),
            "ami-2",
            json!({"ami": {"id": "ami-2"}}),
        ),
        (
            "AzureMachineTemplate",
            gallery("1.33.4"),
            "1.34.3",
            gallery("1.34.3"),
        ),
        (
            "AzureMachineTemplate",
            gallery("1.33.4"),
            "/images/new",
            json!({"image": {"id": "/images/new"}}),
        ),
        (
            "GCPMachineTemplate",
            json!({"imageFamily": "old"}),
            "new",
            json!({"imageFamily": "new"}),
        ),
        (
            "GCPMachineTemplate",
            json!({"image": "old"}),
            "new",
            json!({"image": "new"}),
        ),
        (
            "HCloudMachineTemplate",
            json!({"imageName": "old"}),
            "new",
            json!({"imageName": "new"}),
        ),
        (
            "NutanixMachineTemplate",
            json!({"image": {"type": "name", "name": "old"}}),
            uuid,
            json!({"image": {"type": "uuid", "uuid": uuid}}),
        ),
    ];
    for (kind, old, name, new) in cases {
        assert!(!looks_up(kind, old.clone()), "{kind}");
        case(kind, old).gives(name, new);
    }
    for kind in [
        "AWSMachineTemplate",
        "AzureMachineTemplate",
        "GCPMachineTemplate",
    ] {
        assert!(looks_up(kind, json!({})), "{kind}");
    }
    let lookup = |format| json!({"imageLookup": {"baseOS": "rocky", "format": format}});
    assert!(looks_up(
        "NutanixMachineTemplate",
        lookup("node-{{.K8sVersion}}")
    ));
    assert!(!looks_up(
        "NutanixMachineTemplate",
        lookup("node-{{.BaseOS}}")
    ));
}
