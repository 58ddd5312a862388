//! The chart, with the real helm, and the rest of a release.

use std::{fs, process::Command};

use anyhow::Result;
use refit_tests::{
    cache, checkout,
    process::free_port,
    rig::{LIMIT, Management, chart, items, kubernetes_program, text, tool},
};
use serde_json::{Value, json};

use crate::{
    shop::{old_contract, shop},
    site::Site,
    support::{namespace, ready_reason},
};

const EVERYTHING: &str =
    "--set=hooks=true,proofs.url=http://192.0.2.1:8780,monitoring.dashboard=true";

fn helm(management: &Management, arguments: &[&str]) -> Result<String> {
    let mut helm = tool("helm")?;
    helm.current_dir(checkout())
        .env("KUBECONFIG", &management.kubeconfig)
        .env("HELM_CACHE_HOME", management.folder());
    cache::run(helm.arg("--namespace=refit-system").args(arguments))
}

#[tokio::test]
async fn the_chart_installs_runs_its_manager_and_uninstalls_without_costing_a_vm() -> Result<()> {
    let site = Site::start().await?;
    let management = &site.management;
    management.start_controllers(&["garbage-collector"])?;
    management.kill_manager()?;
    let committed = fs::read_to_string(checkout().join("deploy/chart/files/crds.yaml"))?;
    assert!(
        committed == management.refit(&["crds"]).await?.success()?,
        "run `make crds`"
    );
    helm(
        management,
        &[
            "lint",
            "--strict",
            "--kube-version=1.34.0",
            "deploy/chart",
            EVERYTHING,
        ],
    )?;
    helm(
        management,
        &[
            "install",
            "refit",
            "deploy/chart",
            "--take-ownership",
            "--force-conflicts",
            EVERYTHING,
        ],
    )?;

    // There is no kubelet, so the test runs the pod's command.
    let pod = management
        .get("Deployment", "refit-system/refit-manager")
        .await?["spec"]["template"]
        .take();
    management
        .apply(&namespace(
            "refit-system",
            json!({"pod-security.kubernetes.io/enforce": "restricted"}),
        ))
        .await?;
    let metadata =
        json!({"name": "pod", "namespace": "refit-system", "labels": pod["metadata"]["labels"]});
    management
        .apply(
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod["spec"]}),
        )
        .await?;
    let monitor = format!("127.0.0.1:{}", free_port()?);
    let expand = |argument: &Value| {
        let argument = text(argument, "")
            .replace("$(POD_NAMESPACE)", "refit-system")
            .replace("$(POD_NAME)", "pod");
        // Nothing may call the Service's name here.
        argument
            .replace("0.0.0.0:8782", &monitor)
            .replace("refit-manager-hooks.refit-system.svc", "127.0.0.1")
    };
    let mut arguments: Vec<_> = items(&pod, "/spec/containers/0/args")
        .iter()
        .map(expand)
        .collect();
    arguments.extend([
        format!("--hooks-listen=127.0.0.1:{}", free_port()?),
        format!("--proof-listen=127.0.0.1:{}", free_port()?),
    ]);
    management.start_manager_with(&Vec::from_iter(arguments.iter().map(String::as_str)))?;
    site.add_machine("default", "m0", json!({})).await?;
    site.reports("m0", "Running").await?;
    let labels = management.get("Pod", "refit-system/pod").await?["metadata"]["labels"].take();
    for service in management
        .select("Service", "app.kubernetes.io/name=refit")
        .await?
    {
        assert!(
            service["spec"]["selector"]
                .as_object()
                .unwrap()
                .iter()
                .all(|(key, value)| labels[key] == *value)
        );
    }

    management.terminate_manager().await?;
    helm(management, &["uninstall", "refit"])?;
    assert!(
        management
            .find("Deployment", "refit-system/refit-manager")
            .await?
            .is_none()
    );
    for (kind, name) in [
        ("Machine", "m0"),
        ("RefitMachine", "m0"),
        (
            "CustomResourceDefinition",
            "refitmachines.infrastructure.cluster.x-k8s.io",
        ),
        ("ValidatingAdmissionPolicyBinding", "hold.refit.dev"),
    ] {
        assert!(
            management.get(kind, name).await?["metadata"]["deletionTimestamp"].is_null(),
            "{kind}"
        );
    }
    assert_eq!(site.vm_count().await?, 1);
    site.management.finish()
}

#[tokio::test]
async fn each_role_can_do_its_own_work_and_no_other() -> Result<()> {
    let (management, objects) = shop(&["v1beta1"], old_contract()).await?;
    let operator =
        "--set=monitoring.rules=true,monitoring.podMonitor=true,monitoring.labels.team=a";
    let rendered = chart(&[EVERYTHING, operator])?;
    let rules = rendered.iter().flat_map(|object| items(object, "/rules"));
    assert!(
        rules
            .flat_map(|rule| items(rule, "/verbs"))
            .all(|verb| verb != "*")
    );
    assert!(
        rendered
            .iter()
            .any(|it| it["metadata"]["labels"]["team"] == "a"
                && it["spec"]["groups"][0]["name"] == "refit")
    );
    for role in rendered
        .iter()
        .filter(|object| object["kind"] == "ClusterRole")
    {
        management.apply(role).await?;
    }
    management.apply(&namespace("platform", json!({}))).await?;
    let bindings = fs::read_to_string(checkout().join("examples/fleet/access.yaml"))?;
    management
        .apply_yaml(&bindings.replace("namespace: blue", "namespace: default"))
        .await?;

    let allowed = |group: &str, request: &str| {
        let mut kubectl = Command::new(kubernetes_program("kubectl").unwrap());
        kubectl.env(
            "KUBECONFIG",
            management.kubeconfig_for("someone", group).unwrap(),
        );
        kubectl
            .arg("--cache-dir")
            .arg(management.folder().join("kubectl"))
            .args(["auth", "can-i"]);
        kubectl
            .args(request.split(' '))
            .output()
            .unwrap()
            .status
            .success()
    };
    let groups = ["platform-team", "blue-team", "auditors"];
    for (request, expected) in [
        ("patch clusterupgrades -n default", [true, true, false]),
        ("list clusterupgrades -n green", [true, false, true]),
        (
            "patch infrastructureproviders -n default",
            [true, false, false],
        ),
        ("patch platformreleases -A", [true, false, false]),
        ("get secrets -n platform", [false; 3]),
    ] {
        assert_eq!(
            groups.map(|group| allowed(group, request)),
            expected,
            "{request}"
        );
    }

    // The tenant names a provider that it may read, and that does not allow its namespace.
    let mut theirs = objects[0].clone();
    theirs["metadata"]["namespace"] = json!("platform");
    management.apply(&theirs).await?;
    let tenant = format!(
        "--kubeconfig={}",
        management.kubeconfig_for("someone", "blue-team")?.display()
    );
    let asked = management
        .refit(&[
            "upgrade",
            "shop",
            "--to=1.34",
            "--provider=platform/east",
            "--force",
            &tenant,
        ])
        .await?;
    assert!(
        asked.code == Some(3) && asked.stdout.contains("NamespaceNotAllowed"),
        "{asked:?}"
    );
    ready_reason(&management, "ClusterUpgrade", "shop", "NamespaceNotAllowed").await?;
    let open = json!({"spec": {"allowedNamespaces": {}}});
    management
        .patch("InfrastructureProvider", "platform/east", open)
        .await?;
    let rolls = async || {
        Ok(management
            .refit(&["status", &tenant])
            .await?
            .success()
            .is_ok_and(|it| it.contains("Upgrading")))
    };
    management
        .wait_until("the upgrade to start", LIMIT, rolls)
        .await?;
    management.refit(&["plan", &tenant]).await?.success()?;
    management.finish()
}

#[test]
fn the_workflows_are_valid_and_bash_completes_a_command() -> Result<()> {
    let workflows = [
        ".github/workflows/build.yaml",
        "examples/gitops/next-step.yaml",
    ];
    cache::run(tool("actionlint")?.args(workflows.map(|file| checkout().join(file))))?;
    let script = r#"eval "$("$0" completion bash)"; COMP_WORDS=(refit roll); COMP_CWORD=1; _refit refit roll refit; echo "${COMPREPLY[@]}""#;
    let refit = refit_tests::qemu::built("refit")?;
    assert_eq!(
        cache::run(Command::new("bash").args(["-c", script]).arg(refit))?,
        "rollback\n"
    );
    Ok(())
}
