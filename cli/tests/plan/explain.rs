//! `refit explain`, and with it the manual's tables of findings.

use refit_planner::findings::Code;

use super::run;

#[test]
fn every_code_and_no_other_has_a_cause_and_a_remedy_in_plain_text() {
    let all = run(&["explain", "-o", "json"]).json();
    let mut explained = Vec::new();
    for entry in all.as_array().unwrap() {
        let text = |key: &str| entry[key].as_str().unwrap();
        assert!(
            ["Blocker", "Warning", "Info"].contains(&text("severity")),
            "{entry}"
        );
        for part in [text("cause"), text("remedy")] {
            assert!(
                part.len() > 4 && !part.contains("](") && !part.contains('\\'),
                "{entry}"
            );
        }
        explained.push(text("code"));
    }
    let mut known: Vec<_> = Code::ALL.iter().map(|code| code.name()).collect();
    known.sort_unstable();
    explained.sort_unstable();
    assert_eq!(explained, known);
    assert_eq!(run(&["explain"]).stdout.lines().count(), 1 + known.len());
}

#[test]
fn a_code_is_found_however_it_is_cased() {
    let expected = "NoBackup (Warning)\n\
        Cause: A step of the control plane cannot be undone, and there is no store.\n\
        Remedy: Set up backups.\n\
        More: docs/concepts/backups.md\n";
    for typed in ["NoBackup", "nobackup", "no-backup", "NO_BACKUP"] {
        assert_eq!(run(&["explain", typed]).stdout, expected);
    }
    assert_eq!(
        run(&["explain", "nobackup", "-o", "json"]).json()["code"],
        "NoBackup"
    );
}

#[test]
fn an_unknown_code_is_answered_with_those_like_it() {
    run(&["explain", "TemplateNotMaped"]).fails_with("Similar codes: TemplateNotMapped");
    run(&["explain", "drain"]).fails_with("BudgetBlocksDrain");
    for typed in ["zzz", ""] {
        run(&["explain", typed]).fails_with("\". `refit explain` lists them all");
    }
}
