//! Where each value of a YAML or JSON text stands.

use std::ops::Range;

use anyhow::{Context, Result};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Span, StrInput, StructureStyle};

pub struct Node {
    /// In bytes, without its anchor or tag, and without what follows its last value.
    pub range: Range<usize>,
    /// Not 0 if it has one.
    pub anchor: usize,
    pub shape: Shape,
}

pub enum Shape {
    Scalar(String, ScalarStyle),
    Sequence(Vec<Node>, StructureStyle),
    Mapping(Vec<(Node, Node)>, StructureStyle),
    /// With the anchor that it repeats.
    Alias(usize),
}

/// What holds an object.
#[derive(Clone, Copy)]
pub enum Holder {
    Document,
    List(StructureStyle),
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        match &self.shape {
            Shape::Scalar(text, _) => Some(text),
            _ => None,
        }
    }

    pub fn entries(&self) -> &[(Node, Node)] {
        match &self.shape {
            Shape::Mapping(entries, _) => entries,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        let mut entries = self.entries().iter();
        let found = entries.find(|(own, _)| own.text() == Some(key));
        found.map(|(_, value)| value)
    }

    pub fn is_block(&self) -> bool {
        matches!(
            self.shape,
            Shape::Sequence(_, StructureStyle::Block) | Shape::Mapping(_, StructureStyle::Block)
        )
    }

    pub fn has_alias_of(&self, anchor: usize) -> bool {
        match &self.shape {
            Shape::Scalar(..) => false,
            Shape::Sequence(items, _) => items.iter().any(|item| item.has_alias_of(anchor)),
            Shape::Mapping(entries, _) => entries.iter().any(|(_, it)| it.has_alias_of(anchor)),
            Shape::Alias(own) => *own == anchor,
        }
    }
}

/// The root of each document.
pub fn documents(text: &str) -> Result<Vec<Node>> {
    let mut reader = Reader {
        text,
        events: Parser::new_from_str(text),
        last_end: 0,
    };
    let mut roots = Vec::new();
    while let Some(event) = reader.events.next() {
        if let (Event::DocumentStart(..), _) = event? {
            roots.push(reader.node()?);
        }
    }
    Ok(roots)
}

/// The objects among `nodes`, in the order in which `manifests::parse` gives them.
pub fn objects(nodes: &[Node], holder: Holder) -> Vec<(&Node, Holder)> {
    let mut found = Vec::new();
    for node in nodes {
        let kind = node.get("kind").and_then(Node::text).unwrap_or_default();
        let items = node.get("items").filter(|_| kind.ends_with("List"));
        match (&items.unwrap_or(node).shape, &node.shape) {
            (Shape::Sequence(items, style), _) => {
                found.extend(objects(items, Holder::List(*style)));
            }
            (_, Shape::Mapping(..) | Shape::Alias(_)) => found.push((node, holder)),
            _ => {}
        }
    }
    found
}

struct Reader<'a> {
    text: &'a str,
    events: Parser<'a, StrInput<'a>>,
    /// Where the last scalar or bracket ended.
    last_end: usize,
}

impl Reader<'_> {
    fn node(&mut self) -> Result<Node> {
        let (event, span) = self.events.next().context("the text ends too soon")??;
        let range = self.trimmed(span)?;
        let (mut start, source) = (range.start, &self.text[range.clone()]);
        let (shape, anchor) = match event {
            Event::Scalar(value, style, anchor, _) => {
                // The parser places a value that is left out wherever the next token is.
                let is_left_out = style == ScalarStyle::Plain
                    && (value.is_empty() || (value == "~" && source != "~"));
                match is_left_out {
                    true => start = self.last_end,
                    false => self.last_end = range.end,
                }
                (Shape::Scalar(value.into_owned(), style), anchor)
            }
            Event::Alias(anchor) => {
                self.last_end = range.end;
                (Shape::Alias(anchor), 0)
            }
            Event::SequenceStart(style, anchor, _) => {
                (Shape::Sequence(self.children(style)?, style), anchor)
            }
            Event::MappingStart(style, anchor, _) => {
                let mut children = self.children(style)?.into_iter();
                let entries = std::iter::from_fn(|| children.next().zip(children.next()));
                (Shape::Mapping(entries.collect(), style), anchor)
            }
            // A comment.
            _ => return self.node(),
        };
        Ok(Node {
            range: start..self.last_end.max(start),
            anchor,
            shape,
        })
    }

    fn children(&mut self, style: StructureStyle) -> Result<Vec<Node>> {
        let mut children = Vec::new();
        loop {
            let (event, span) = self.events.peek().context("the text ends too soon")??;
            let span = *span;
            let is_last = matches!(event, Event::SequenceEnd | Event::MappingEnd);
            if event.is_node() {
                children.push(self.node()?);
                continue;
            }
            self.events.next();
            if is_last {
                if style == StructureStyle::Flow {
                    self.last_end = self.trimmed(span)?.end;
                }
                return Ok(children);
            }
        }
    }

    /// The span of a block of text includes the blank lines after it.
    fn trimmed(&self, span: Span) -> Result<Range<usize>> {
        let range = span.byte_range().context("the parser gave no position")?;
        let source = self.text.get(range.clone()).unwrap_or_default();
        Ok(range.start..range.start + source.trim_end().len())
    }
}
