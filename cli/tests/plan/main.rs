//! `refit plan -f`, which needs no cluster.

mod add_ons;
mod adoption;
mod bootstrap;
mod classes;
mod explain;
mod images;
mod kinds;
mod repositories;
mod samples;
mod text;

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};

const SHOP: &str = include_str!("../../../examples/upstream/vsphere.yaml");

struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Run {
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("no JSON: {}{}", self.stdout, self.stderr))
    }

    fn steps(&self) -> Vec<String> {
        let text = |step: &Value| {
            format!(
                "{} {}",
                step["group"].as_str().unwrap(),
                step["to"].as_str().unwrap()
            )
        };
        self.json()["steps"]
            .as_array()
            .unwrap()
            .iter()
            .map(text)
            .collect()
    }

    /// Each step as its group, version and template, which is `-` where it has none.
    fn images(&self) -> Vec<String> {
        let plan = self.json();
        let steps = plan["steps"].as_array().unwrap().iter();
        let images = steps.map(|it| it["template"].as_str().filter(|it| !it.is_empty()));
        let both = self.steps().into_iter().zip(images);
        both.map(|(step, image)| format!("{step} {}", image.unwrap_or("-")))
            .collect()
    }

    /// The severity, message and remedy of each finding with that code.
    fn said(&self, code: &str) -> String {
        let plan = self.json();
        let findings = plan["findings"].as_array().unwrap().iter();
        let text = |it: &Value| {
            ["severity", "message", "remedy"]
                .map(|key| it[key].as_str().unwrap())
                .join(": ")
        };
        Vec::from_iter(findings.filter(|it| it["code"] == code).map(text)).join("\n")
    }

    #[track_caller]
    fn finds(&self, code: &str, severity: &str, words: &str) {
        let said = self.said(code);
        assert!(
            said.starts_with(severity) && said.contains(words),
            "{}",
            self.stdout
        );
    }

    #[track_caller]
    fn fails_with(&self, words: &str) {
        assert!(
            self.code == 1 && self.stderr.contains(words),
            "{}: {}{}",
            self.code,
            self.stdout,
            self.stderr
        );
    }
}

fn plan_path(path: &Path, args: &[&str]) -> Run {
    refit("plan", path, args)
}

fn refit(command: &str, path: &Path, args: &[&str]) -> Run {
    run(&[&[command, "-o", "json", "-f", path.to_str().unwrap()], args].concat())
}

fn run(args: &[&str]) -> Run {
    let output = Command::new(env!("CARGO_BIN_EXE_refit"))
        .args(args)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run {
        code: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

fn plan(content: impl AsRef<[u8]>, args: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("cluster.yaml"), content).unwrap();
    plan_path(folder.path(), args)
}

fn objects() -> Vec<Value> {
    serde_saphyr::from_multiple(SHOP).unwrap()
}

/// The example cluster, aimed at 1.34.
struct Shop {
    provider: Value,
    upgrade: Value,
    cluster: Value,
    control_plane: Value,
    workers: Value,
    template: Value,
    others: Vec<Value>,
}

impl Shop {
    fn new() -> Self {
        let [
            provider,
            mut upgrade,
            cluster,
            control_plane,
            workers,
            template,
        ] = objects().try_into().unwrap();
        upgrade["spec"]["version"] = json!("1.34");
        Self {
            provider,
            upgrade,
            cluster,
            control_plane,
            workers,
            template,
            others: Vec::new(),
        }
    }

    /// With machine templates of another kind.
    fn on(kind: &str, machine: Value) -> Self {
        let mut shop = Self::new();
        shop.provider["spec"] = json!({"type": "external"});
        shop.template["kind"] = json!(kind);
        shop.template["spec"]["template"]["spec"] = machine;
        shop.control_plane["spec"]["machineTemplate"]["spec"]["infrastructureRef"]["kind"] =
            json!(kind);
        shop.worker()["infrastructureRef"]["kind"] = json!(kind);
        shop
    }

    fn worker(&mut self) -> &mut Value {
        &mut self.workers["spec"]["template"]["spec"]
    }

    fn map(&mut self, entries: &[(&str, &str)]) {
        let entry = |(version, image): &(_, _)| json!({"kubeVersion": version, "template": image});
        self.provider["spec"]["templates"] = entries.iter().map(entry).collect();
    }

    fn add(&mut self, api_version: &str, kind: &str, name: &str, spec: Value) -> &mut Value {
        self.others.push(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}));
        self.others.last_mut().unwrap()
    }

    fn text(&self) -> String {
        let own = [
            &self.provider,
            &self.upgrade,
            &self.cluster,
            &self.control_plane,
            &self.workers,
            &self.template,
        ];
        let present = own
            .into_iter()
            .chain(&self.others)
            .filter(|it| !it.is_null());
        present.map(|it| format!("---\n{it:#}\n")).collect()
    }

    fn plan(&self) -> Run {
        plan(self.text(), &[])
    }
}

/// Runs `refit init`, and returns its provider and its ClusterUpgrade.
fn init(manifests: &str) -> [Value; 2] {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, manifests).unwrap();
    let list = refit("init", file.path(), &[]).json();
    serde_json::from_value(list["items"].clone()).unwrap()
}

#[test]
fn the_plan_has_the_documented_shape() {
    let run = plan(SHOP, &[]);
    assert_eq!(
        (run.code, run.steps()),
        (
            0,
            ["shop-cp v1.34.3", "shop-cp v1.35.1", "shop-web v1.35.1"]
                .map(String::from)
                .into()
        )
    );
    let plan = run.json();
    assert_eq!(
        [&plan["cluster"], &plan["from"], &plan["to"]],
        ["shop", "v1.33.4", "v1.35.1"]
    );
    let last = json!({"group": "shop-web", "role": "Worker", "from": "v1.33.4", "to": "v1.35.1",
        "template": "ubuntu-kube-v1.35.1", "machines": 4, "replaced": 0, "state": "Pending",
        "estimatedSeconds": 1200});
    assert_eq!(plan["steps"][2], last);
    run.finds("EtcdPath", "Warning", "3.5.26");
    run.finds("DnsStays", "Info", "CoreDNS");
    assert!(
        run.said("NotChecked")
            .lines()
            .all(|it| it.starts_with("Info"))
    );
}

#[test]
#[ignore = "needs REFIT_FIXTURES"]
fn the_sample_cluster_takes_four_steps() {
    let run = plan_path(
        &Path::new(&std::env::var("REFIT_FIXTURES").unwrap()).join("manifests/prod.yaml"),
        &[],
    );
    assert_eq!(
        run.steps(),
        [
            "prod-cp v1.34.3",
            "prod-cp v1.35.1",
            "prod-a v1.35.1",
            "prod-b v1.35.1"
        ]
    );
}

#[test]
fn files_as_people_save_them_give_the_same_plan() {
    let clean = plan(SHOP, &[]).stdout;
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects()});
    let variants = [
        SHOP.replace('\n', "\r\n"),
        format!("\u{feff}{SHOP}"),
        format!("---\n---\n# nothing\n---\n{SHOP}\n---\n"),
        format!("{SHOP}---\n{SHOP}---\nreplicaCount: 3\n"),
        format!("{list:#}"),
    ];
    for variant in variants {
        let run = plan(&variant, &[]);
        assert_eq!(run.stdout, clean, "{}\n{variant}", run.stderr);
    }
}

#[test]
fn v1beta1_manifests_give_the_same_plan() {
    let mut old = objects();
    old[3]["spec"]["machineTemplate"] = old[3]["spec"]["machineTemplate"]["spec"].take();
    let text = json!(old)
        .to_string()
        .replace("v1beta2", "v1beta1")
        .replace(r#""apiGroup""#, r#""apiVersion""#)
        .replace(r#"x-k8s.io","#, r#"x-k8s.io/v1beta1","#);
    assert_eq!(plan(text, &[]).stdout, plan(SHOP, &[]).stdout);
}

#[test]
fn an_unquoted_version_is_refused_and_never_read_as_another() {
    let run = plan(SHOP.replace("\"1.35\"", "1.30"), &[]);
    run.fails_with("ClusterUpgrade shop: spec.version: a version must be text");
    assert_eq!(
        plan(SHOP, &["--to", "1.40"]).json()["findings"][4]["subject"],
        "1.40"
    );
}

#[test]
fn the_exit_status_tells_blocked_from_wrong_usage_and_error() {
    let blocked = plan(SHOP, &["--to", "1.36"]);
    assert_eq!(
        (blocked.code, &blocked.json()["findings"][0]["code"]),
        (3, &json!("TemplateNotMapped"))
    );
    assert_eq!(plan(SHOP, &["--to", "soon"]).code, 2);
    plan(SHOP, &["other"]).fails_with("there is no Cluster other in the files");
    plan_path(Path::new("no-such-file.yaml"), &[]).fails_with("no-such-file.yaml");
}

#[test]
fn bad_input_is_named() {
    plan("kind: [", &[]).fails_with("cluster.yaml");
    plan(
        SHOP.replacen("clusterName: shop", "clusterName: shoq", 1),
        &["--to", "1.34"],
    )
    .fails_with(r#"is "shoq""#);
    plan(
        SHOP.replacen("clusterName: shop", "clusterName:", 1),
        &["--to", "1.34"],
    )
    .fails_with("spec.clusterName");
    plan(SHOP.replace("replicas: 4", "replicas: many"), &[])
        .fails_with("MachineDeployment shop-web: spec.replicas");
    plan(
        format!("{SHOP}---\n{}", SHOP.replace("replicas: 4", "replicas: 5")),
        &[],
    )
    .fails_with("shop-web is defined twice");
    plan(vec![b' '; 17 << 20], &[]).fails_with("larger than 16 MiB");
    let bomb: String = (1..30)
        .map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1))
        .collect();
    plan(format!("a0: &a0 x\n{bomb}"), &[]).fails_with("cluster.yaml");
}

#[test]
fn a_misspelt_field_of_refits_own_is_not_ignored() {
    plan(
        SHOP.replace(
            "  version: \"1.35\"",
            "  version: \"1.35\"\n  workerpath: EveryMinor",
        ),
        &[],
    )
    .fails_with("spec.workerpath");
}

#[test]
fn what_would_break_among_the_files_blocks() {
    let more = "
apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
kind: KubeadmConfigTemplate
metadata: {name: shop-web}
spec: {template: {spec: {joinConfiguration: {nodeRegistration: {kubeletExtraArgs: {pod-infra-container-image: p}}}}}}
---
{apiVersion: node.shturval.tech/v1beta2, kind: NodeConfigItem, metadata: {name: swap},
  spec: {kubelet: {featureGates: {NodeSwap: false}}}}
---
{apiVersion: admissionregistration.k8s.io/v1beta1, kind: ValidatingAdmissionPolicy, metadata: {name: no-root}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: db},
  spec: {minAvailable: 2, selector: {matchLabels: {app: db}}}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db},
  spec: {replicas: 2, template: {metadata: {labels: {app: db}}}}}
";
    let blockers = |more: &str, to| {
        let findings = plan(format!("{SHOP}---{more}"), &["--to", to]).json()["findings"].take();
        let blockers = findings
            .as_array()
            .unwrap()
            .iter()
            .filter(|finding| finding["severity"] == "Blocker");
        blockers
            .map(|finding| finding["subject"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let all = [
        "default/db",
        "swap/NodeSwap",
        "ValidatingAdmissionPolicy/default/no-root",
        "shop-web/--pod-infra-container-image",
    ];
    assert_eq!(blockers(more, "1.35"), all);
    assert_eq!(
        blockers(&more.replace("replicas: 2", "replicas: 3"), "1.34"),
        all[1..3]
    );
    assert_eq!(
        blockers(&more.replace("replicas: 2,", ""), "1.35"),
        all[1..]
    );
}

#[test]
fn a_misspelt_kind_of_refits_own_is_not_ignored() {
    plan(
        SHOP.replace("kind: ClusterUpgrade", "kind: ClusterUpgade"),
        &["--to=1.34"],
    )
    .fails_with("ClusterUpgade");
    let release = include_str!("../../../examples/fleet/release.yaml");
    assert_eq!(
        plan(format!("{SHOP}\n---\n{release}"), &[]).steps(),
        plan(SHOP, &[]).steps()
    );
}
