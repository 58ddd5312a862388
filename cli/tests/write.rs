//! `refit plan --write` and `-o markdown`.

use std::{collections::BTreeMap, fs, os::unix::fs::PermissionsExt, process::Command};

use refit_crds::manifests;
use serde_json::{Value, json};
use tempfile::TempDir;

const SHOP: &str = include_str!("../../examples/upstream/vsphere.yaml");
const FILE: &str = "shop.yaml";
/// Of the template of the first step. It follows from the content, so users' files depend on it.
const FIRST: &str = "shop-cp-v1-34-3-95233361";

struct Folder(TempDir);

impl Folder {
    fn of(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            fs::write(folder.path().join(name), text).unwrap();
        }
        Self(folder)
    }

    fn with(text: &str) -> Self {
        Self::of(&[(FILE, text)])
    }

    /// The exit status, and all that it printed.
    fn refit(&self, arguments: &[&str]) -> (i32, String) {
        let mut refit = Command::new(env!("CARGO_BIN_EXE_refit"));
        let output = refit.current_dir(&self.0).args(arguments).output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.code().unwrap(), printed)
    }

    fn write(&self, more: &[&str]) -> String {
        let (code, printed) = self.refit(&[&["plan", "-f", ".", "--write"], more].concat());
        assert_eq!(code, 0, "{printed}");
        printed
    }

    fn refuses(&self, code: i32, words: &str) {
        let before = self.files();
        let (actual, printed) = self.refit(&["plan", "-f", ".", "--write"]);
        assert!(
            actual == code && printed.contains(words),
            "{actual}: {printed}"
        );
        assert_eq!(self.files(), before);
    }

    fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let entries = fs::read_dir(&self.0).unwrap().map(Result::unwrap);
        let read = |it: fs::DirEntry| {
            (
                it.file_name().into_string().unwrap(),
                fs::read(it.path()).unwrap(),
            )
        };
        entries.map(read).collect()
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn objects(&self) -> Vec<Value> {
        let read = manifests::read(&[self.0.path().into()], "default").unwrap();
        read.into_iter().map(|manifest| manifest.object).collect()
    }

    fn object(&self, kind: &str, name: &str) -> Value {
        let mut objects = self.objects().into_iter();
        let found = objects.find(|it| it["kind"] == kind && it["metadata"]["name"] == name);
        found.unwrap_or_else(|| panic!("no {kind} {name}"))
    }

    /// The machine template that the workers refer to.
    fn workers_template(&self) -> Value {
        let workers = self.object("MachineDeployment", "shop-web");
        let reference = &workers["spec"]["template"]["spec"]["infrastructureRef"];
        self.object(
            reference["kind"].as_str().unwrap(),
            reference["name"].as_str().unwrap(),
        )
    }
}

fn shop() -> Vec<Value> {
    serde_saphyr::from_multiple(SHOP).unwrap()
}

fn documents(objects: &[Value]) -> String {
    objects.iter().map(|it| format!("---\n{it}\n")).collect()
}

/// The example, with comments and quotes where the edits fall.
fn commented() -> String {
    SHOP.replace(
        "\n  version: v1.33.4",
        "\n  version:  'v1.33.4'  # née 1.32",
    )
    .replace("\"1.35\"", "\"1.35\" # by March")
    .replace("numCPUs: 2", "numCPUs: 2 # the licence")
        + "      # memoryMiB: 8192\n"
}

#[test]
fn the_step_changes_only_its_own_values_and_its_template_keeps_the_comments() {
    let before = commented();
    let template = &before[before.rfind("---\n").unwrap()..];
    let template = template
        .replace("name: shop}", &format!("name: {FIRST}}}"))
        .replace("v1.33.4", "v1.34.3");
    let after = before
        .replace("'v1.33.4'", "'v1.34.3'")
        .replace("\"1.35\" # by March", "\"1.34\" # by March\n  stepsBy: Git")
        .replacen(
            "Template, name: shop}",
            &format!("Template, name: {FIRST}}}"),
            1,
        )
        + &template;
    let saved_as: [fn(&str) -> String; 4] = [
        |text| text.into(),
        |text| text.replace('\n', "\r\n"),
        |text| format!("\u{feff}{text}"),
        |text| text.trim_end().into(),
    ];
    for save in saved_as {
        let folder = Folder::with(&save(&before));
        assert!(
            folder
                .write(&["--to=1.34"])
                .ends_with("Wrote step 1 to ./shop.yaml.\n")
        );
        assert_eq!(folder.text(FILE), save(&after));
    }
}

#[test]
fn each_run_writes_one_step_until_none_is_left() {
    let folder = Folder::with(SHOP);
    let mode = fs::Permissions::from_mode(0o640);
    let path = folder.0.path().join(FILE);
    fs::set_permissions(&path, mode).unwrap();
    for (group, to) in [
        ("shop-cp", "v1.34.3"),
        ("shop-cp", "v1.35.1"),
        ("shop-web", "v1.35.1"),
    ] {
        let plan: Value = serde_json::from_str(&folder.write(&["-o", "json"])).unwrap();
        assert_eq!(
            [&plan["steps"][0]["group"], &plan["steps"][0]["to"]],
            [group, to]
        );
        assert_eq!(plan["written"], json!(["./shop.yaml"]));
    }
    let machine = folder.workers_template()["spec"]["template"]["spec"].take();
    assert_eq!(
        (&machine["template"], &machine["numCPUs"]),
        (&json!("ubuntu-kube-v1.35.1"), &json!(2))
    );
    folder.refuses(0, "needs no step");
    assert_eq!(
        fs::metadata(path).unwrap().permissions().mode() & 0o777,
        0o640
    );
}

#[test]
fn every_form_of_the_files_gets_the_same_objects() {
    let clean = Folder::with(SHOP);
    clean.write(&[]);
    let list = json!({"apiVersion": "v1", "kind": "List", "items": shop()});
    let block = serde_saphyr::to_string(&list).unwrap();
    let dashes_apart: String = SHOP
        .split("---\n")
        .map(|it| format!("-\n  {}\n", it.replace('\n', "\n  ")))
        .collect();
    let forms = [
        (FILE, documents(&shop())),
        (FILE, documents(&shop()).replace("---\n", "--- ")),
        (
            FILE,
            format!("---\n---\n# nothing\n---\n{SHOP}...\n---\nreplicaCount:\n"),
        ),
        (
            FILE,
            SHOP.replace("\"1.35\"", "\"1.35\"\n  stepsBy:  # later"),
        ),
        (FILE, block),
        (FILE, format!("kind: List\nitems:\n{dashes_apart}")),
        ("shop.json", format!("{list:#}\n")),
        ("shop.json", list.to_string()),
        ("shop.json", list["items"].to_string()),
    ];
    for (name, text) in forms {
        let folder = Folder::of(&[(name, &text)]);
        folder.write(&[]);
        assert_eq!(folder.objects(), clean.objects(), "{text}");
        assert!(name == FILE || serde_json::from_str::<Value>(&folder.text(name)).is_ok());
    }
}

#[test]
fn a_template_that_is_alone_in_json_gets_a_file_that_kustomize_is_told_of() {
    let mut objects = shop();
    let template = format!("{:#}\n", objects.pop().unwrap());
    let listed = "resources:\n  - vm.json # small\n  - shop.yaml\n";
    let folder = Folder::of(&[
        (FILE, &documents(&objects)),
        ("vm.json", &template),
        ("kustomization.yaml", listed),
    ]);
    folder.write(&[]);
    assert_eq!(folder.text("vm.json"), template);
    assert_eq!(
        folder.text(&format!("{FIRST}.json")),
        template
            .replace("\"shop\"", &format!("\"{FIRST}\""))
            .replace("v1.33.4", "v1.34.3")
    );
    assert_eq!(
        folder.text("kustomization.yaml"),
        format!("resources:\n  - vm.json # small\n  - {FIRST}.json # small\n  - shop.yaml\n")
    );
}

#[test]
fn a_run_that_was_cut_short_is_completed_by_the_next() {
    let (groups, template) = SHOP.rsplit_once("---\n").unwrap();
    let folder = Folder::of(&[(FILE, groups), ("vm.yaml", template)]);
    folder.write(&[]);
    let whole = folder.files();
    fs::write(folder.0.path().join(FILE), groups).unwrap();
    folder.write(&["-f", FILE]);
    assert_eq!(folder.files(), whole);
}

#[test]
fn a_groups_base_is_the_source_of_its_template() {
    let mut objects = shop();
    let mut large = objects[5].clone();
    large["metadata"]["name"] = json!("large");
    large["spec"]["template"]["spec"]["numCPUs"] = json!(16);
    objects.push(large);
    objects[1]["spec"]["version"] = json!("1.34");
    objects[1]["spec"]["groups"] = json!([{"name": "shop-web", "machineTemplate": "large"}]);
    let folder = Folder::with(&documents(&objects));
    folder.write(&[]);
    folder.write(&[]);
    let machine = folder.workers_template()["spec"]["template"]["spec"].take();
    assert_eq!(
        (&machine["template"], &machine["numCPUs"]),
        (&json!("ubuntu-kube-v1.34.3"), &json!(16))
    );
    folder.refuses(0, "needs no step");
}

#[test]
fn a_template_that_was_exported_loses_what_makes_it_the_managers() {
    let exported = [
        "{uid: u, name: shop, labels: {refit.dev/copy: shop, team: a}, resourceVersion: '7'}",
        "\n  uid: u\n  labels:\n    team: a\n    refit.dev/copy: shop\n  name: shop\n  annotations:\n    \
         kubectl.kubernetes.io/last-applied-configuration: |\n      {}\n  ownerReferences:\n  - {name: shop}",
    ];
    for metadata in exported {
        let (head, tail) = SHOP.rsplit_once("{name: shop}").unwrap();
        let folder = Folder::with(&format!(
            "{head}{metadata}{tail}status:\n  capacity: {{}}\n"
        ));
        folder.write(&[]);
        let written = folder.object("VSphereMachineTemplate", FIRST);
        assert_eq!(
            written["metadata"],
            json!({"name": FIRST, "namespace": "default", "labels": {"team": "a"}})
        );
        assert_eq!(written.get("status"), None);
    }
}

#[test]
fn an_image_that_takes_other_fields_or_looks_like_markup_is_written_as_it_is() {
    let image = "x: {y} # 'z'\"";
    let text = SHOP
        .replace("ubuntu-kube-v1.34.3", &json!(image).to_string())
        .replace("VSphereMachineTemplate", "OpenStackMachineTemplate")
        .replace(
            "      template: ubuntu-kube-v1.33.4\n",
            "      image:\n        imageRef:\n          name: ubuntu-kube-v1.33.4\n",
        );
    let folder = Folder::with(&text);
    folder.write(&["--to=1.34"]);
    folder.write(&[]);
    assert_eq!(
        folder.workers_template()["spec"]["template"]["spec"]["image"],
        json!({"filter": {"name": image}})
    );
}

#[test]
fn a_pool_gets_its_image_in_place() {
    let text = SHOP
        .replace("kind: MachineDeployment", "kind: MachinePool")
        .replace(
            "  templates:",
            "  imageFields: [{kind: Fleet, path: spec.image}]\n  templates:",
        );
    let (head, tail) = text
        .rsplit_once("kind: VSphereMachineTemplate, name: shop")
        .unwrap();
    let fleet = "{apiVersion: infrastructure.cluster.x-k8s.io/v1, kind: Fleet, metadata: {name: web}, spec: {image: ubuntu-kube-v1.33.4}}";
    let folder = Folder::with(&format!("{head}kind: Fleet, name: web{tail}---\n{fleet}\n"));
    folder.write(&["--to=1.34"]);
    folder.write(&[]);
    assert_eq!(
        folder.object("Fleet", "web")["spec"],
        json!({"image": "ubuntu-kube-v1.34.3"})
    );
    assert_eq!(
        folder.object("MachinePool", "shop-web")["spec"]["template"]["spec"]["version"],
        "v1.34.3"
    );
}

#[test]
fn nothing_is_written_for_a_blocked_plan_or_an_edit_that_is_not_certain() {
    Folder::with(&SHOP.replace("\"1.35\"", "\"1.36\"")).refuses(3, "TemplateNotMapped");
    let version = "  replicas: 1\n  version: v1.33.4\n";
    let cases = [
        (
            "  other: &v v1.33.4\n  version: *v\n",
            "spec.version: an alias shares the value at line 37",
        ),
        (
            "  version: &v v1.33.4\n  other: *v\n",
            "spec.version: an alias shares the value at line 36",
        ),
        ("  <<: {version: v1.33.4}\n", "merges in other keys"),
        ("  version: >-\n    v1.33.4\n", "it is a block of text"),
    ];
    for (spelled, words) in cases {
        Folder::with(&SHOP.replace(version, spelled)).refuses(1, words);
    }
    Folder::of(&[(FILE, SHOP), ("again.yaml", SHOP)])
        .refuses(1, "defined twice, in ./again.yaml and in ./shop.yaml");
    Folder::with(&format!("{SHOP}sops: {{mac: x}}\n")).refuses(1, "SOPS");
    Folder::with(&documents(&shop()[..5]))
        .refuses(1, "VSphereMachineTemplate shop is not among the files");

    let folder = Folder::with(SHOP);
    let utf16 = format!("\u{feff}{SHOP}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect::<Vec<_>>();
    fs::write(folder.0.path().join(FILE), utf16).unwrap();
    folder.refuses(1, "not in UTF-8");

    let mut objects = shop();
    objects.remove(1);
    let (code, printed) =
        Folder::with(&documents(&objects)).refit(&["plan", "-f", ".", "--write", "--to=1.34"]);
    assert!(
        code == 1 && printed.contains("no ClusterUpgrade"),
        "{printed}"
    );
    assert_eq!(folder.refit(&["plan", "--write"]).0, 2);
}

#[test]
fn the_summary_names_the_step_and_keeps_users_text_inert() {
    let image = "`@team`\n# [x](y)";
    let text = SHOP.replace("ubuntu-kube-v1.35.1", &json!(image).to_string());
    let text = text
        .replace("{name: east}", "{name: \"<b>east\"}")
        .replace("cloneMode: fullClone", "snapshot: \"<img>@all\"");
    let folder = Folder::with(&text);
    let summary = folder.write(&["-o", "markdown"]);
    for expected in [
        "This change is step 1 below: `shop-cp` goes from v1.33.4 to v1.34.3.",
        "\n1. `shop-cp` goes from v1.33.4 to v1.34.3 with `ubuntu-kube-v1.34.3`. Nodes to replace: 1.",
        "with `` `@team` # [x](y) ``. Nodes to replace: 4.",
        "a snapshot named `<img>@all`, a full clone",
        "(`<b>east`)",
        "### Files\n\n- `./shop.yaml`\n",
    ] {
        assert!(
            summary.contains(expected),
            "{expected} is not in\n{summary}"
        );
    }
    assert!(!summary.contains("\n# "), "{summary}");
    assert_eq!(folder.refit(&["pause", "shop", "-o", "markdown"]).0, 2);
}
