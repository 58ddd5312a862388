//! `refit scan`.

use std::{
    fs,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

const JOB: &str =
    "apiVersion: batch/v1beta1\nkind: CronJob\nmetadata:\n  name: report\n  namespace: shop\n";
const CLEAN: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: fine}\n";

/// Runs in a folder with these files. The one named `-` is standard input.
fn run<T: AsRef<[u8]>>(files: &[(&str, T)], args: &str) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let input = fs::File::open(folder.path().join("-")).map_or(Stdio::null(), Into::into);
    let mut refit = Command::new(env!("CARGO_BIN_EXE_refit"));
    let output = refit
        .current_dir(&folder)
        .arg("scan")
        .args(args.split(' '))
        .stdin(input)
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

fn report<T: AsRef<[u8]>>(files: &[(&str, T)], args: &str) -> Value {
    let (_, text) = run(files, args);
    serde_json::from_str(&text).expect(&text)
}

/// The code and line of each finding in one file.
fn found(content: impl AsRef<[u8]>) -> Vec<String> {
    let report = report(&[("a.yaml", content)], "-f . --to 1.35 -o json");
    let brief =
        |finding: &Value| format!("{} {}", finding["code"].as_str().unwrap(), finding["line"]);
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(brief)
        .collect()
}

#[test]
fn a_removed_api_has_its_file_line_and_replacement() {
    let files = [("jobs/report.yaml", format!("{CLEAN}---\n# nightly\n{JOB}"))];
    let finding = json!({
        "code": "RemovedApi", "severity": "Blocker", "subject": "CronJob/shop/report",
        "message": "1.25 removes CronJob from batch/v1beta1", "remedy": "Use batch/v1.",
        "file": "jobs/report.yaml", "line": 6, "replacement": "batch/v1",
    });
    let expected =
        json!({"to": "1.25", "files": 1, "manifests": 2, "skipped": 0, "findings": [finding]});
    assert_eq!(
        report(&files, "-f jobs -f jobs/report.yaml --to v1.25.3 -o json"),
        expected
    );
    let (code, table) = run(&files, "-f jobs --to 1.25");
    assert!(
        code == 3 && table.contains("jobs/report.yaml:6   Blocker    RemovedApi"),
        "{table}"
    );
}

#[test]
fn the_exit_status_tells_blocked_from_fine_usage_and_error() {
    let status = |args| run(&[("a.yaml", JOB)], args).0;
    let cases = [
        "-f . --to 1.24",
        "-f b.yaml --to 1.25",
        "-f . --to Automatic",
        "-f . --to 1.25",
    ];
    assert_eq!(cases.map(status), [0, 1, 2, 3]);
    assert_eq!(
        report(&[("a.yaml", CLEAN)], "-f . --to 1.38 -o json")["findings"][0]["code"],
        "UnknownMinor"
    );
    assert_eq!(
        report(&[("-", "")], "-f - --to 1.35 -o json")["findings"][0]["code"],
        "NotChecked"
    );
}

#[test]
fn other_files_are_skipped_and_counted() {
    let template = "{{- if .Values.job }}\napiVersion: batch/v1\nkind: CronJob\nmetadata:\n  name: {{ .Release.Name }}\n{{- end }}\n";
    let files = [
        (".deploy/job.yml", JOB),
        (".git/job.yaml", JOB),
        ("vendor/job.yaml", JOB),
        ("README.md", "# Shop"),
        ("chart/Chart.yaml", "apiVersion: v2\nname: shop\n"),
        ("chart/templates/job.yaml", template),
        ("tsconfig.json", "{ // lax\n \"a\": [1,,]"),
        ("words.yaml", "- one\n- 2\n- null\n---\ntext\n"),
    ];
    let report = report(&files, "-f . --exclude vendor --to 1.35 -o json");
    assert_eq!(
        [&report["manifests"], &report["files"], &report["skipped"]],
        [1, 1, 5]
    );
    let files: Vec<_> = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| &finding["file"])
        .collect();
    assert_eq!(files, ["./.deploy/job.yml", "./chart/templates/job.yaml"]);
}

#[test]
fn files_as_people_save_them_give_the_right_line() {
    let utf16: Vec<_> = format!("\u{feff}\n{JOB}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(found(utf16), ["RemovedApi 2"]);
    let cases = [
        (format!("\u{feff}---\r\n---\r\n{}", JOB.replace('\n', "\r\n")), 3),
        (format!("{JOB}  name: twice\n"), 1),
        ("kind: CronJob\nmetadata: {name: a}\n'apiVersion': \"batch/v1beta1\"\n".into(), 3),
        ("apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Pod}\n- kind: CronJob\n  apiVersion: batch/v1beta1\n".into(), 6),
        ("{\n\t\"kind\": \"CronJobList\",\n\t\"apiVersion\": \"batch/v1beta1\",\n\t\"items\": [{\"metadata\": {}}]\n}".into(), 3),
        ("[\n{\"apiVersion\": \"batch/v1beta1\", \"kind\": \"CronJob\"}]".into(), 2),
    ];
    for (content, line) in cases {
        assert_eq!(found(&content), [format!("RemovedApi {line}")], "{content}");
    }
}

#[test]
fn helm_output_names_the_template_and_sarif_points_at_it() {
    let rendered = format!(
        "---\n# Source: shop/templates/map.yaml\n{CLEAN}---\n# Source: shop/templates/my job.yaml\n{JOB}"
    );
    let finding = report(&[("-", &rendered)], "-f - --to 1.35 -o json")["findings"][0].take();
    assert_eq!(
        (&finding["line"], &finding["template"]),
        (&json!(8), &json!("shop/templates/my job.yaml"))
    );

    let log = report(
        &[("-", &rendered), ("k8s/job.yaml", &format!("\n{JOB}"))],
        "-f - ./k8s --to 1.35 --sarif",
    );
    let run = &log["runs"][0];
    assert_eq!(
        [
            &log["version"],
            &run["tool"]["driver"]["rules"][0]["id"],
            &run["results"][0]["level"]
        ],
        ["2.1.0", "RemovedApi", "error"]
    );
    for (result, uri, line) in [
        (0, "shop/templates/my%20job.yaml", 1),
        (1, "k8s/job.yaml", 2),
    ] {
        let expected = json!({"artifactLocation": {"uri": uri}, "region": {"startLine": line}});
        assert_eq!(
            run["results"][result]["locations"][0]["physicalLocation"],
            expected
        );
    }
}

#[test]
fn each_trap_of_ingress_nginx_is_found_and_its_remedy_clears_it() {
    let traps = |annotations: &[&str], spec: &str| {
        let annotations: String = annotations
            .iter()
            .map(|line| format!("    {line}\n"))
            .collect();
        let annotations = annotations.replace("nginx/", "nginx.ingress.kubernetes.io/");
        let ingress = format!(
            "apiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata:\n  annotations:\n{annotations}spec: {{{spec}}}\n"
        );
        found(ingress).join(", ")
    };
    let retired = "IngressNginxRetired 1";
    let (rewrite, passthrough, class) = (
        "nginx/rewrite-target: /$2",
        "nginx/ssl-passthrough: 'true'",
        "kubernetes.io/ingress.class: edge",
    );
    assert_eq!(
        traps(&["nginx/use-regex: 'false'", rewrite], ""),
        format!("RewriteWithoutRegex 6, {retired}")
    );
    assert_eq!(traps(&["nginx/use-regex: 'true'", rewrite], ""), retired);
    assert_eq!(traps(&["nginx/rewrite-target: /$uri"], ""), retired);
    assert_eq!(
        traps(&[passthrough], "defaultBackend: {}"),
        format!("PassthroughDefaultBackend 5, {retired}")
    );
    assert_eq!(traps(&[passthrough], ""), retired);
    assert_eq!(traps(&[class], ""), "IngressClassAnnotation 5");
    assert_eq!(
        traps(&[class], "ingressClassName: inner"),
        "IngressClassConflict 5"
    );
    assert_eq!(traps(&[class], "ingressClassName: edge"), "");
    assert_eq!(
        traps(&["nginx.org/rewrites: a"], "ingressClassName: nginx"),
        ""
    );
    let class = "---\napiVersion: networking.k8s.io/v1\nkind: IngressClass\nspec: {controller: k8s.io/ingress-nginx}\n";
    assert_eq!(found(class.repeat(2)), ["IngressNginxRetired 2"]);
}

#[test]
fn bombs_oversized_files_and_broken_manifests_are_refused() {
    let bomb = |levels| {
        let steps = (1..levels)
            .map(|level: u32| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1));
        format!("---\na0: &a0 lol\n{}", steps.collect::<String>())
    };
    let cases = [
        (bomb(30), "aliases expand"),
        (bomb(9).repeat(1000), "aliases expand"),
        (
            format!(
                "a: &a {}\nb: [{}]",
                "x".repeat(10_000),
                "*a,".repeat(40_000)
            ),
            "aliases expand",
        ),
        (
            format!("{}{}", "[".repeat(200), "]".repeat(200)),
            "nests too deeply",
        ),
        (format!("{CLEAN}data: {}", "[".repeat(100_000)), "limit"),
        (" ".repeat(17 << 20), "larger than 16 MiB"),
        (format!("{CLEAN}data: {{password: [hunter2}}\n"), "line 4"),
    ];
    for (content, cause) in cases {
        let (code, text) = run(&[("a.yaml", content)], "-f . --to 1.35");
        assert!(
            code == 1
                && text.contains("a.yaml")
                && text.contains(cause)
                && !text.contains("hunter2"),
            "{cause}: {text}"
        );
    }
}

#[test]
fn manifests_inside_a_config_map_are_checked() {
    let indented: String = JOB.lines().map(|line| format!("    {line}\n")).collect();
    let file = format!("{CLEAN}data:\n  job.yaml: |\n{indented}");
    assert_eq!(found(file), ["RemovedApi 1"]);
}

#[test]
fn braces_in_a_string_do_not_make_a_broken_file_a_template() {
    let broken = format!("{JOB}---\n{CLEAN}data:\n  a: '{{{{ ds.name }}}}'\n b: c\n");
    let (code, text) = run(
        &[("a.yaml", broken), ("b.yaml", JOB.into())],
        "-f . --to 1.35",
    );
    assert_eq!(code, 1, "{text}");
    for words in ["a.yaml:1 ", "b.yaml:1 ", "line 12"] {
        assert!(text.contains(words), "{words}: {text}");
    }
}

#[test]
fn a_chart_is_checked_for_literal_versions_and_can_fail_for_the_rest() {
    let chart = |body| {
        [(
            "a.yaml",
            format!("{{{{- if .Values.on }}}}\n{body}{{{{- end }}}}\n"),
        )]
    };
    assert!(found(&chart(JOB)[0].1).contains(&"RemovedApi 2".into()));
    assert_eq!(run(&chart(CLEAN), "-f . --to 1.35").0, 0);
    assert_eq!(run(&chart(CLEAN), "-f . --to 1.35 --strict").0, 3);
}
