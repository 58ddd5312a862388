//! /etc/default/grub and the files that override it. They are shell scripts, which are edited line by line.

use std::collections::BTreeMap;

use refit_crds::node::{KernelArgument, argument_setting};

use super::line::{Wanted, holds, words};
use crate::{
    change::Impact,
    lines,
    problem::{Result, failed},
    shell,
    survey::{Family, Survey, replace_lines},
};

pub const FILE: &str = "/etc/default/grub";
/// Debian reads this folder after the file, and cloud images set variables there.
const OVERRIDES: &str = "/etc/default/grub.d";
const OWN_OVERRIDE: &str = "/etc/default/grub.d/zz-refit.cfg";
/// The kernel gets both, in this order.
const COMMAND_LINE: [&str; 2] = ["GRUB_CMDLINE_LINUX", "GRUB_CMDLINE_LINUX_DEFAULT"];
/// Single arguments go on one line of Refit's own, between these. The host's lines keep their values.
const OWN_LINE: [&str; 2] = [
    "GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX ",
    "\" # Refit manages this line",
];

#[derive(Clone)]
pub struct Defaults {
    /// By path, which is also the order in which they are read.
    files: BTreeMap<String, String>,
    /// The one that has Refit's line.
    own_path: &'static str,
}

fn own_words(line: &str) -> Option<&str> {
    line.trim()
        .strip_prefix(OWN_LINE[0])?
        .strip_suffix(OWN_LINE[1])
}

/// The value that a line gives the variable, unless it is Refit's own line.
fn assignment<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    let rest = line
        .trim()
        .trim_start_matches("export ")
        .strip_prefix(name)?;
    rest.strip_prefix('=').filter(|_| own_words(line).is_none())
}

impl Defaults {
    pub async fn read(survey: &Survey<'_>) -> Result<Self> {
        let (mut paths, mut own_path) = (vec![FILE.to_owned()], FILE);
        if survey.family().await? == Family::Debian {
            let overrides = survey.list(OVERRIDES).await?.into_iter();
            paths.extend(overrides.filter(|path| path.ends_with(".cfg")));
            own_path = OWN_OVERRIDE;
        }
        let mut files = BTreeMap::new();
        for path in paths {
            files.insert(path.clone(), survey.text(&path).await?);
        }
        Ok(Self { files, own_path })
    }

    fn text(&self, path: &str) -> String {
        self.files.get(path).cloned().unwrap_or_default()
    }

    /// The single arguments that items have added.
    pub fn added(&self) -> Vec<String> {
        self.text(self.own_path)
            .lines()
            .filter_map(own_words)
            .flat_map(words)
            .collect()
    }

    /// The arguments that the files give the kernel.
    pub fn arguments(&self) -> Vec<String> {
        let variables = evaluate(&lines(self.files.values()));
        let values = COMMAND_LINE.iter().filter_map(|name| variables.get(*name));
        values.flat_map(|value| words(value)).collect()
    }

    pub fn set_variables(&mut self, variables: &[KernelArgument]) -> Result {
        let overrides = self.files.iter().filter(|(path, _)| *path != FILE);
        let overrides = lines(overrides.map(|(_, text)| text));
        let (mut main, mut own) = (self.text(FILE), self.text(OWN_OVERRIDE));
        for KernelArgument {
            param,
            value,
            exist,
            ..
        } in variables.iter().filter(|it| it.arguments.is_empty())
        {
            let (line, unset) = (
                format!("{param}={}", shell::quote(value)),
                format!("unset {param}"),
            );
            let old: Vec<_> = main
                .lines()
                .filter_map(|line| assignment(line, param))
                .collect();
            if old.iter().any(|old| {
                old.ends_with('\\') || (old.starts_with('"') && old.matches('"').count() == 1)
            }) {
                return failed(format!(
                    "{param} spans several lines of {FILE}; put it on one"
                ));
            }
            let is_plain = !value.contains(['$', '`', '"', '\\']);
            if !(*exist && is_plain && old == [format!("\"{value}\"")]) {
                main = replace_lines(
                    &main,
                    |line| assignment(line, param).is_some(),
                    exist.then(|| line.clone()).as_slice(),
                );
            }
            let is_it = |line: &str| assignment(line, param).is_some() || line == unset;
            if overrides.lines().any(is_it) {
                own = replace_lines(&own, is_it, &[if *exist { line } else { unset.clone() }]);
            }
        }
        self.files
            .extend([(FILE.into(), main), (OWN_OVERRIDE.into(), own)]);
        Ok(())
    }

    pub fn set_arguments(&mut self, wanted: &Wanted) {
        for text in self.files.values_mut() {
            let edited: Vec<_> = text.lines().map(|line| without(line, wanted)).collect();
            if !text.lines().eq(&edited) {
                *text = lines(edited);
            }
        }
        let mut own = self.added();
        own.retain(|word| !wanted.is_removed(word));
        let mut bare = self.clone();
        bare.set_own_line(&[]);
        let (hosts_own, added) = (bare.arguments(), wanted.added());
        for setting in added.iter().map(|word| argument_setting(word)) {
            let is_it = |word: &String| argument_setting(word) == setting;
            let mut group: Vec<_> = added.iter().filter(|word| is_it(word)).cloned().collect();
            if group.iter().all(|word| holds(&hosts_own, word)) {
                group.clear();
            }
            if !own.iter().filter(|word| is_it(word)).eq(&group) {
                own.retain(|word| !is_it(word));
                own.extend(group);
            }
        }
        self.set_own_line(&own);
    }

    fn set_own_line(&mut self, arguments: &[String]) {
        let is_own = |line: &str| own_words(line).is_some();
        let text = self.files.entry(self.own_path.into()).or_default();
        // It has to follow every line that would discard what it adds.
        let name = COMMAND_LINE[0];
        let resets =
            |line: &str| assignment(line, name).is_some() || line == format!("unset {name}");
        if text.lines().skip_while(|line| !is_own(line)).any(resets) {
            *text = replace_lines(text, is_own, &[]);
        }
        let line = format!("{}{}{}", OWN_LINE[0], arguments.join(" "), OWN_LINE[1]);
        *text = replace_lines(
            text,
            is_own,
            (!arguments.is_empty()).then_some(line).as_slice(),
        );
    }

    /// Plans the writes, and tells whether there are any.
    pub async fn save(&self, survey: &mut Survey<'_>, old: &Self, impact: &Impact) -> Result<bool> {
        let mut changed = false;
        for (path, text) in self
            .files
            .iter()
            .filter(|(path, text)| old.text(path) != **text)
        {
            if path == OWN_OVERRIDE && text.is_empty() {
                survey.remove(path, impact).await?;
            } else {
                survey.edit(path, text, impact).await?;
            }
            changed = true;
        }
        survey.prune(OVERRIDES).await?;
        Ok(changed)
    }
}

/// A line of the host's, without the arguments that are stated absent. One with quotes of its own is left alone.
fn without(line: &str, wanted: &Wanted) -> String {
    let Some(value) = COMMAND_LINE.iter().find_map(|name| assignment(line, name)) else {
        return line.into();
    };
    let mut kept = String::from(&line[..line.trim_end().len() - value.len()]);
    let mut is_edited = false;
    for piece in value.split_inclusive([' ', '"', '\'']) {
        let word = piece.trim_end_matches([' ', '"', '\'']);
        if !wanted.is_removed(word) || word.ends_with(['=', '\\']) {
            kept += piece;
            continue;
        }
        is_edited = true;
        if !piece.ends_with(' ') {
            kept.truncate(kept.trim_end().len());
            kept += &piece[word.len()..];
        }
    }
    if is_edited { kept } else { line.into() }
}

/// The variables after a script's plain assignments. Nothing is run, so what a command would print is missing.
fn evaluate(script: &str) -> BTreeMap<String, String> {
    let is_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let (mut variables, mut rest) = (BTreeMap::new(), script);
    while !rest.is_empty() {
        rest = rest.trim_start().trim_start_matches("export ");
        let (name, after) =
            rest.split_at(rest.find(|letter| !is_name(letter)).unwrap_or(rest.len()));
        if let Some(value) = after.strip_prefix('=') {
            let (mut letters, mut word, mut quote) = (value.chars(), String::new(), None);
            while let Some(letter) = letters.next() {
                match (quote, letter) {
                    (None, '"' | '\'') => quote = Some(letter),
                    (Some(open), _) if open == letter => quote = None,
                    (Some('\''), _) => word.push(letter),
                    (_, '\\') => word.extend(letters.next().filter(|next| *next != '\n')),
                    (_, '$') => {
                        let tail = letters.as_str().trim_start_matches('{');
                        let (used, tail) =
                            tail.split_at(tail.find(|it| !is_name(it)).unwrap_or(tail.len()));
                        word += variables.get(used).map_or("", String::as_str);
                        letters = tail.trim_start_matches('}').chars();
                    }
                    (None, ' ' | '\t' | '\n' | ';') => break,
                    _ => word.push(letter),
                }
            }
            variables.insert(name.to_owned(), word);
            rest = letters.as_str();
            continue;
        }
        let (line, next) = after.split_once('\n').unwrap_or((after, ""));
        if name == "unset" {
            variables.remove(line.trim());
        }
        rest = next;
    }
    variables
}
