//! Folders that hold more than one cluster's manifests.

use std::fs;

use crate::{Run, SHOP, plan, plan_path};

fn beside_shop(files: &[&str], args: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("cluster.yaml"), SHOP).unwrap();
    for (index, content) in files.iter().enumerate() {
        fs::write(folder.path().join(format!("{index}.yaml")), content).unwrap();
    }
    plan_path(folder.path(), args)
}

#[test]
fn objects_that_the_plan_does_not_read_may_differ_and_repeat_keys() {
    let note =
        |data| format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata:\n{data}");
    let run = beside_shop(&[&note("  a: b\n  a: c\n"), &note("  a: ${VALUE}\n")], &[]);
    assert_eq!((run.code, run.steps()), (0, plan(SHOP, &[]).steps()));
}

#[test]
fn a_repeated_key_is_refused_only_in_refits_own_kinds() {
    let run = plan(
        SHOP.replace("  replicas: 4\n", "  replicas: 4\n  replicas: 6\n"),
        &[],
    );
    assert_eq!(run.json()["steps"][2]["machines"], 6);
    let run = plan(
        SHOP.replace(
            "  version: \"1.35\"\n",
            "  version: \"1.34\"\n  version: \"1.35\"\n",
        ),
        &[],
    );
    run.fails_with("version");
    assert!(!run.stderr.contains("Policy"), "{}", run.stderr);
}

#[test]
fn what_was_not_read_is_said_and_can_fail_a_pipeline() {
    let patches = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\npatches: [{path: a.yaml}]\n";
    let chart = "{{- if .Values.on }}\napiVersion: v1\nkind: ConfigMap\n{{- end }}\n";
    for (file, remedy) in [(patches, "kustomize build"), (chart, "helm template")] {
        let run = beside_shop(&[file], &[]);
        run.finds("NotChecked", "Warning", remedy);
        assert_eq!((run.code, beside_shop(&[file], &["--strict"]).code), (0, 3));
    }
}

#[test]
fn a_broken_file_fails_the_command_and_costs_no_other_files_plan() {
    let run = beside_shop(
        &["apiVersion: cluster.x-k8s.io/v1beta2\nkind: Machine\nspec:\n  a: b\n c: d\n"],
        &[],
    );
    run.fails_with("0.yaml");
    assert_eq!(run.steps(), plan(SHOP, &[]).steps());
}

#[test]
fn a_variable_in_a_field_that_the_plan_needs_is_named() {
    let run = plan(
        SHOP.replace("  version: v1.33.4", "  version: ${KUBERNETES_VERSION}"),
        &[],
    );
    run.fails_with("KUBERNETES_VERSION");
}

#[test]
fn an_api_version_that_is_too_old_is_named_with_those_that_are_read() {
    let old = SHOP.replace(
        "controlplane.cluster.x-k8s.io/v1beta2",
        "controlplane.cluster.x-k8s.io/v1alpha4",
    );
    plan(old, &[]).fails_with("v1beta1 and v1beta2");
}
