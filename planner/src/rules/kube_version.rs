//! A chart's `kubeVersion`, as Helm reads it.

use refit_crds::version::Version;
use semver::VersionReq;

const OPERATORS: [char; 6] = ['<', '>', '=', '!', '~', '^'];

/// `None` if the constraint cannot be read.
pub fn allows(constraint: &str, version: &Version) -> Option<bool> {
    let version = semver::Version::parse(version.to_string().trim_start_matches('v')).ok()?;
    let mut allowed = false;
    for alternative in constraint.split("||") {
        let mut all_hold = true;
        for (operator, bound) in comparisons(alternative)? {
            all_hold &= holds(operator, bound, &version)?;
        }
        allowed |= all_hold;
    }
    Some(allowed)
}

/// Spaces or commas separate them, and a space may follow an operator.
fn comparisons(text: &str) -> Option<Vec<(&str, &str)>> {
    let mut words = text.split([' ', ',']).filter(|word| !word.is_empty());
    let mut found: Vec<(&str, &str)> = Vec::new();
    while let Some(word) = words.next() {
        let bound = word.trim_start_matches(OPERATORS);
        let operator = &word[..word.len() - bound.len()];
        if word == "-" {
            found.last_mut()?.0 = ">=";
            found.push(("<=", words.next()?));
        } else if bound.is_empty() {
            found.push((operator, words.next()?));
        } else {
            found.push((operator, bound));
        }
    }
    Some(found).filter(|found| !found.is_empty())
}

fn holds(operator: &str, bound: &str, version: &semver::Version) -> Option<bool> {
    let operator = match operator {
        "!=" => return holds("=", bound, version).map(|equal| !equal),
        "" => "=",
        "=>" => ">=",
        "=<" => "<=",
        "~>" => "~",
        other => other,
    };
    let bound = bound.trim_start_matches('v');
    let core = bound.split(['-', '+']).next()?;
    let is_number = |part: &&str| !matches!(*part, "x" | "X" | "*");
    let parts: Vec<_> = core.split('.').take_while(is_number).collect();
    let bound = match parts.len() {
        0 => return Some(true),
        3 => bound.into(),
        // Only a whole version can have a suffix here.
        _ => parts.join("."),
    };
    let requirement = VersionReq::parse(&format!("{operator}{bound}")).ok()?;
    Some(requirement.matches(version))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn helms_forms_of_a_constraint_are_read() {
        for (constraint, expected) in [
            (">= 1.19.0-0", Some(true)),
            (">=1.21.0-0 <1.35.0-0", Some(false)),
            (">= 1.21.0-0, < 1.37.0-0", Some(true)),
            (">=v1.21-0", Some(true)),
            ("<= 1.35", Some(true)),
            ("1.30 - 1.34", Some(false)),
            ("1.30 - 1.35", Some(true)),
            ("1.34", Some(false)),
            ("1.34.x || 1.35.x", Some(true)),
            ("~1.34.0", Some(false)),
            ("^1.30.0-0", Some(true)),
            (">=1.30.0 !=1.35.1", Some(false)),
            ("*", Some(true)),
            ("newest", None),
            (">=", None),
        ] {
            let version = "v1.35.1+rke2r1".parse().unwrap();
            assert_eq!(allows(constraint, &version), expected, "{constraint}");
        }
    }
}
