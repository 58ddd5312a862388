//! A plan as a person reads it.

use super::{Run, run};

const EXAMPLE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../examples/upstream/vsphere.yaml"
);

fn plan(args: &[&str]) -> Run {
    run(&[&["plan", "-f", EXAMPLE], args].concat())
}

fn messages(args: &[&str], severity: &str) -> Vec<String> {
    let data = plan(&[args, &["-o", "json"]].concat()).json();
    let findings = data["findings"].as_array().unwrap().iter();
    let alike = findings.filter(|it| it["severity"] == severity);
    alike
        .map(|it| it["message"].as_str().unwrap().into())
        .collect()
}

#[test]
fn it_has_the_verdict_then_the_steps_and_one_line_for_what_does_not_block() {
    let text = plan(&[]).stdout;
    let lines: Vec<_> = text.lines().collect();
    assert!(
        lines[0].starts_with("Cluster shop can go from v1.33.4 to v1.35.1."),
        "{text}"
    );
    assert!(lines[2].starts_with("STEP"), "{text}");
    assert!(!text.contains("Remedy"), "{text}");
    let notes = messages(&[], "Info").len();
    let last = lines.last().unwrap();
    assert!(last.starts_with("Add --all to read "), "{text}");
    assert!(
        last.contains("NoBackup") && last.contains(&format!(" and {notes} notes (")),
        "{text}"
    );
    assert_eq!(text.matches("NotChecked").count(), 1, "{text}");
}

#[test]
fn a_blocker_is_never_folded() {
    let blocked = plan(&["--to=1.36"]);
    assert!(blocked.code == 3 && blocked.stdout.starts_with("Cluster shop is blocked."));
    let blockers = messages(&["--to=1.36"], "Blocker");
    assert!(blocked.stdout.contains(&blockers[0]), "{}", blocked.stdout);
    assert_eq!(blocked.stdout.matches("Remedy:").count(), blockers.len());
}

#[test]
fn with_all_nothing_is_folded() {
    let text = plan(&["--all"]).stdout;
    let found = [messages(&[], "Warning"), messages(&[], "Info")].concat();
    assert!(
        found.len() > 2 && found.iter().all(|it| text.contains(it)),
        "{text}"
    );
    assert!(!text.contains("--all"), "{text}");
}

#[test]
fn a_pull_requests_summary_shows_warnings_and_collapses_notes() {
    let summary = plan(&["-o", "markdown"]).stdout;
    let (open, collapsed) = summary.split_once("<details>").unwrap();
    assert!(
        open.contains("**Warning** NoBackup") && !open.contains("**Info**"),
        "{summary}"
    );
    assert_eq!(
        collapsed.matches("**Info**").count(),
        messages(&[], "Info").len()
    );
    assert!(
        !plan(&["-o", "markdown", "--all"])
            .stdout
            .contains("<details>")
    );
}

#[test]
fn all_is_not_taken_for_all_clusters() {
    assert_eq!(plan(&["-A", "--all"]).code, 2);
    assert_eq!(run(&["status", "--all"]).code, 2);
}
