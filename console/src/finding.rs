//! A finding's cause and remedy in the user's language.

use std::{collections::HashMap, sync::LazyLock};

use refit_crds::{
    finding::Finding,
    wording::{Text, id_of},
};

use crate::ui::Ui;

const DICTIONARY: &str = include_str!("../words/findings.ru.txt");

struct Entry {
    english: String,
    russian: String,
}

/// By the id of the English template.
static ENTRIES: LazyLock<HashMap<String, Entry>> =
    LazyLock::new(|| entries().map(|it| (id_of(&it.english), it)).collect());

fn entries() -> impl Iterator<Item = Entry> {
    let pairs = DICTIONARY
        .lines()
        .filter_map(|line| line.split_once(" => "));
    pairs.map(|(english, russian)| Entry {
        english: english.replace('␣', " "),
        russian: russian.replace('␣', " "),
    })
}

/// `None` for a text that another release of Refit has worded, or that was changed after it was worded.
fn russian(text: &Text) -> Option<String> {
    let english = text
        .wording()
        .render(&|id| Some(&ENTRIES.get(id)?.english))?;
    if english != text.as_str() {
        return None;
    }
    text.wording().render(&|id| Some(&ENTRIES.get(id)?.russian))
}

impl Ui {
    pub fn cause(&self, finding: &Finding) -> String {
        self.worded(&finding.message_text())
    }

    pub fn remedy(&self, finding: &Finding) -> String {
        self.with_buttons(&self.worded(&finding.remedy_text()))
    }

    pub fn worded(&self, text: &Text) -> String {
        let translated = (self.language == "ru").then(|| russian(text));
        self.with_buttons(translated.flatten().as_deref().unwrap_or(text))
    }
}

#[cfg(test)]
mod tests;
