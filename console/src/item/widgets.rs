//! The form of a spec, as a flat list that a template can walk.

use super::{
    fields::{Fields, ROOT, text_of},
    shape::{Field, Leaf, PARTS, Rows, SPEC, Shape},
};
use crate::{ui::Ui, words::say};

pub enum Widget {
    Input(Input),
    Open(Group),
    OpenRow,
    /// With the row's path.
    CloseRow(String),
    Close(Group),
}

pub struct Input {
    pub name: String,
    pub label: String,
    pub help: String,
    pub required: bool,
    pub default: String,
    pub text: String,
    pub was: String,
    pub has_lines: bool,
    pub choices: Vec<String>,
    pub focused: bool,
}

#[derive(Clone)]
pub struct Group {
    pub path: String,
    pub label: String,
    pub help: String,
    pub rows: String,
    pub can_add: bool,
    pub focused: bool,
}

#[derive(Default)]
pub struct Widgets {
    pub shown: Vec<Widget>,
    /// The sections that the item lacks.
    pub absent: Vec<Group>,
}

struct Builder<'a> {
    ui: &'a Ui,
    fields: &'a Fields,
    /// The first control at or under this path gets the keyboard, and so the page opens where the user was.
    focus: Option<&'a str>,
    widgets: Widgets,
}

impl Widgets {
    pub fn of(ui: &Ui, fields: &Fields, focus: Option<&str>) -> Self {
        let mut builder = Builder {
            ui,
            fields,
            focus,
            widgets: Self::default(),
        };
        builder.add(&SPEC, ROOT, None);
        builder.widgets
    }
}

impl Builder<'_> {
    fn takes_focus(&mut self, path: &str) -> bool {
        self.focus
            .take_if(|focus| format!("{path}.").starts_with(&format!("{focus}.")))
            .is_some()
    }

    fn add(&mut self, shape: &Shape, path: &str, field: Option<&Field>) {
        let part = PARTS
            .iter()
            .find(|(name, _)| path == format!("{ROOT}.{name}"));
        let label = match (part, field) {
            (Some((_, title)), _) => self.ui.t(title),
            (None, Some(field)) => field.name.clone(),
            (None, None) => self.ui.t(say("Value")),
        };
        let help = field
            .map(|field| self.ui.t(&field.help))
            .filter(|help| help.trim_end_matches('.') != label)
            .unwrap_or_default();
        match shape {
            Shape::Record(fields) => {
                fields.iter().for_each(|field| {
                    self.add(&field.shape, &format!("{path}.{}", field.name), Some(field))
                });
            }
            Shape::Leaf(leaf) => {
                let text = self.fields.text(path).to_owned();
                let mut choices = if let Leaf::Choice(all) = leaf {
                    all.iter().map(text_of).collect()
                } else {
                    Vec::new()
                };
                choices.extend(
                    Some(text.clone()).filter(|it| {
                        !(choices.is_empty() || it.is_empty() || choices.contains(it))
                    }),
                );
                let input = Input {
                    name: path.into(),
                    label,
                    help,
                    required: field.is_some_and(|field| field.required),
                    default: field
                        .map(|field| text_of(&field.default))
                        .unwrap_or_default(),
                    was: self.fields.text(&format!("{path}:was")).into(),
                    has_lines: matches!(leaf, Leaf::Document) || text.contains(['\n', '\r']),
                    text,
                    choices,
                    focused: self.takes_focus(path),
                };
                self.widgets.shown.push(Widget::Input(input));
            }
            Shape::Rows(kind, row) => {
                let rows = self.fields.rows(path);
                let can_add = *kind != Rows::AtMostOne || rows.is_empty();
                let group = Group {
                    path: path.into(),
                    label,
                    help,
                    rows: self.fields.text(&format!("{path}:rows")).into(),
                    can_add,
                    focused: can_add && self.takes_focus(path),
                };
                if rows.is_empty() && part.is_some_and(|(name, _)| *name != "nodeconfigselector") {
                    return self.widgets.absent.push(group);
                }
                self.widgets.shown.push(Widget::Open(group.clone()));
                for row_path in rows.into_iter().map(|at| format!("{path}.{at}")) {
                    self.widgets.shown.push(Widget::OpenRow);
                    self.add(row, &row_path, None);
                    self.widgets.shown.push(Widget::CloseRow(row_path));
                }
                self.widgets.shown.push(Widget::Close(group));
            }
        }
    }
}
