//! The marked block of an authorized_keys file. Keys outside it are someone else's, and stay.

use crate::{
    change::Impact,
    host::Attributes,
    lines,
    problem::{Result, failed},
    survey::Survey,
};

const BEGIN: &str = "# Refit manages the keys from here";
const END: &str = "# Refit manages the keys up to here";

fn file_in(home: &str) -> String {
    format!("{home}/.ssh/authorized_keys")
}

pub fn is_mark(line: &str) -> bool {
    [BEGIN, END].contains(&line.trim())
}

pub async fn has_block(survey: &Survey<'_>, home: &str) -> Result<bool> {
    let content = survey.read(&file_in(home)).await?.unwrap_or_default();
    let text = String::from_utf8_lossy(&content);
    Ok(text.lines().any(|line| line.trim() == BEGIN))
}

/// `text` with `keys` as its one block, or with no block if there are none.
fn with_block(text: &str, keys: &[String], path: &str) -> Result<String> {
    let (mut kept, mut place, mut is_inside) = (Vec::new(), None, false);
    for line in text.lines() {
        match line.trim() {
            BEGIN => (place, is_inside) = (place.or(Some(kept.len())), true),
            END => is_inside = false,
            _ if is_inside => {}
            _ => kept.push(line),
        }
    }
    if is_inside {
        return failed(format!(
            "{path} lacks the line \"{END}\", so Refit cannot tell its keys from others"
        ));
    }
    if !keys.is_empty() {
        let place = place.unwrap_or(kept.len());
        let block = [BEGIN].into_iter().chain(keys.iter().map(String::as_str));
        kept.splice(place..place, block.chain([END]));
    }
    Ok(lines(kept))
}

fn public() -> Impact {
    Impact {
        shown: Some(true),
        ..Impact::default()
    }
}

pub async fn authorize(
    survey: &mut Survey<'_>,
    home: &str,
    keys: &[String],
    (uid, gid): (u32, u32),
) -> Result {
    let own = |mode| Attributes { mode, uid, gid };
    if !survey.exists(home).await? {
        survey.folder(home, own(0o700)).await?;
    }
    survey.folder(&format!("{home}/.ssh"), own(0o700)).await?;
    let path = file_in(home);
    let text = with_block(&survey.text(&path).await?, keys, &path)?;
    survey
        .write(&path, text.as_bytes(), own(0o600), &public())
        .await
        .map(drop)
}

pub async fn revoke(survey: &mut Survey<'_>, home: &str) -> Result {
    if has_block(survey, home).await? {
        let path = file_in(home);
        match with_block(&survey.text(&path).await?, &[], &path)? {
            text if text.is_empty() => survey.remove(&path, &public()).await?,
            text => drop(survey.edit(&path, &text, &public()).await?),
        }
    }
    survey.prune(&format!("{home}/.ssh")).await
}
