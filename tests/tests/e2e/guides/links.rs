//! The links between the manual's pages.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use refit_tests::checkout;
use regex::Regex;

fn pages_in(folder: &Path, depth: u32) -> Result<Vec<PathBuf>> {
    let mut pages = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() && depth > 0 {
            pages.extend(pages_in(&path, depth - 1)?);
        } else if path.extension().is_some_and(|it| it == "md") {
            pages.push(path.canonicalize()?);
        }
    }
    Ok(pages)
}

fn manual() -> Result<Vec<PathBuf>> {
    pages_in(&checkout().join("docs"), u32::MAX)
}

/// The page without its code blocks.
fn prose(page: &Path) -> Result<String> {
    Ok(fs::read_to_string(page)?.split("```").step_by(2).collect())
}

/// The relative links of a page: each one's file, and its anchor or an empty text.
fn links(page: &Path) -> Result<Vec<(PathBuf, String)>> {
    let link = Regex::new(r"\]\(([^):#\s]*)#?([^):\s]*)\)")?;
    let prose = prose(page)?;
    let found = link.captures_iter(&prose).map(|it| match &it[1] {
        "" => (page.into(), it[2].into()),
        file => (page.with_file_name(file), it[2].into()),
    });
    Ok(found.collect())
}

/// As GitHub makes them of the headings.
fn anchors(page: &Path) -> Result<Vec<String>> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        let dashed = words.replace(' ', "-");
        dashed.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
    };
    let prose = prose(page)?;
    let headings = prose.lines().filter(|line| line.starts_with('#'));
    Ok(headings.map(anchor).collect())
}

#[test]
fn every_relative_link_leads_to_a_file_and_its_heading() -> Result<()> {
    let mut broken = Vec::new();
    for page in [pages_in(&checkout(), 0)?, manual()?].concat() {
        for (file, anchor) in links(&page)? {
            let resolves =
                file.exists() && (anchor.is_empty() || anchors(&file)?.contains(&anchor));
            if !resolves {
                broken.push(format!("{}: {}#{anchor}", page.display(), file.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
    Ok(())
}

#[test]
fn the_start_page_lists_every_page() -> Result<()> {
    let start = checkout().join("docs/README.md").canonicalize()?;
    let mut unlisted = BTreeSet::from_iter(manual()?);
    unlisted.remove(&start);
    for (file, _) in links(&start)? {
        unlisted.remove(&file.canonicalize()?);
    }
    assert!(unlisted.is_empty(), "{unlisted:#?}");
    Ok(())
}
