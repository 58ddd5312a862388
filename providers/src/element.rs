//! An owned XML tree, for APIs whose documents are read, edited and sent back.

use std::fmt;

use quick_xml::escape::escape;
use roxmltree::Node;

use crate::{Error, ErrorKind, Result, http::Reply};

/// Look-ups go by local name, because servers choose their prefixes. A path is names joined by `/`.
///
/// It has no `Debug`: a VM's document holds its bootstrap data.
#[derive(Clone, Default)]
pub struct Element {
    pub name: String,
    attributes: Vec<(String, String)>,
    pub text: String,
    pub children: Vec<Element>,
}

fn local(name: &str) -> &str {
    name.rsplit_once(':').map_or(name, |(_, local)| local)
}

impl Element {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    pub fn leaf(name: &str, text: impl ToString) -> Self {
        Self {
            text: text.to_string(),
            ..Self::new(name)
        }
    }

    pub fn renamed(&self, name: &str) -> Self {
        Self {
            name: name.into(),
            ..self.clone()
        }
    }

    /// Replaces any attribute of that name.
    pub fn attr(mut self, name: &str, value: impl ToString) -> Self {
        self.attributes.retain(|(known, _)| known != name);
        self.attributes.push((name.into(), value.to_string()));
        self
    }

    pub fn with(mut self, children: impl IntoIterator<Item = Self>) -> Self {
        self.children.extend(children);
        self
    }

    pub fn child(self, child: Self) -> Self {
        self.with([child])
    }

    pub fn field(self, name: &str, value: impl ToString) -> Self {
        self.child(Self::leaf(name, value))
    }

    pub fn optional(self, name: &str, value: Option<impl ToString>) -> Self {
        self.with(value.map(|value| Self::leaf(name, value)))
    }

    /// The reply's document, whose root must be `root`.
    pub fn read(reply: &Reply, root: &str) -> Result<Self> {
        let element = Self::from_node(reply.xml()?.root_element());
        if element.is(root) {
            Ok(element)
        } else {
            Err(reply.unexpected(&format!("a <{root}> document")))
        }
    }

    /// Keeps prefixes and their declarations, which attribute values may refer to.
    fn from_node(node: Node) -> Self {
        let prefixed = |uri: Option<&str>, name: &str| {
            let prefix = node
                .namespaces()
                .filter(|space| Some(space.uri()) == uri)
                .find_map(|space| space.name());
            prefix.map_or_else(|| name.to_owned(), |prefix| format!("{prefix}:{name}"))
        };
        let declared = node
            .namespaces()
            .filter(|space| {
                node.parent_element()
                    .is_none_or(|parent| parent.namespaces().all(|outer| outer != *space))
            })
            .map(|space| {
                (
                    space
                        .name()
                        .map_or("xmlns".into(), |name| format!("xmlns:{name}")),
                    space.uri().into(),
                )
            });
        let own = node.attributes().map(|entry| {
            (
                prefixed(entry.namespace(), entry.name()),
                entry.value().into(),
            )
        });
        let children: Vec<_> = node
            .children()
            .filter(Node::is_element)
            .map(Self::from_node)
            .collect();
        Self {
            name: prefixed(node.tag_name().namespace(), node.tag_name().name()),
            attributes: own.chain(declared).collect(),
            text: node
                .text()
                .filter(|_| children.is_empty())
                .unwrap_or_default()
                .into(),
            children,
        }
    }

    pub fn is(&self, name: &str) -> bool {
        local(&self.name) == name
    }

    pub fn all(&self, path: &str) -> Vec<&Self> {
        path.split('/').fold(vec![self], |level, name| {
            level
                .into_iter()
                .flat_map(|parent| &parent.children)
                .filter(|child| child.is(name))
                .collect()
        })
    }

    pub fn find(&self, path: &str) -> Option<&Self> {
        self.all(path).into_iter().next()
    }

    pub fn child_mut(&mut self, name: &str) -> Option<&mut Self> {
        self.children.iter_mut().find(|child| child.is(name))
    }

    /// Empty if there is no such element.
    pub fn text_at(&self, path: &str) -> &str {
        self.find(path).map_or("", |element| &element.text)
    }

    /// `None` if there is no such element, or it is empty.
    pub fn value_at(&self, path: &str) -> Option<&str> {
        Some(self.text_at(path)).filter(|text| !text.is_empty())
    }

    pub fn required_text(&self, path: &str) -> Result<&str> {
        self.value_at(path).ok_or_else(|| self.lacks(path))
    }

    pub fn signed_at(&self, path: &str) -> Option<i64> {
        self.text_at(path).parse().ok()
    }

    pub fn number_at(&self, path: &str) -> Option<u64> {
        self.text_at(path).parse().ok()
    }

    /// By its whole name, where two attributes differ only in their prefix.
    pub fn get_exact(&self, attribute: &str) -> Option<&str> {
        let found = self.attributes.iter().find(|(name, _)| name == attribute);
        found.map(|(_, value)| value.as_str())
    }

    /// Empty if there is no such attribute.
    pub fn get(&self, attribute: &str) -> &str {
        self.attributes
            .iter()
            .find(|(name, _)| local(name) == attribute)
            .map_or("", |(_, value)| value)
    }

    /// Empty if there is no such element or attribute.
    pub fn get_at(&self, path: &str, attribute: &str) -> &str {
        self.find(path).map_or("", |element| element.get(attribute))
    }

    pub fn get_mut(&mut self, attribute: &str) -> Option<&mut String> {
        self.attributes
            .iter_mut()
            .find(|(name, _)| local(name) == attribute)
            .map(|(_, value)| value)
    }

    pub fn required(&self, attribute: &str) -> Result<&str> {
        Some(self.get(attribute))
            .filter(|value| !value.is_empty())
            .ok_or_else(|| self.lacks(attribute))
    }

    pub fn lacks(&self, what: &str) -> Error {
        Error::new(
            ErrorKind::UnexpectedReply,
            format!("the reply's <{}> has no {what}", local(&self.name)),
        )
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{}", self.name)?;
        self.attributes
            .iter()
            .try_for_each(|(name, value)| write!(f, " {name}=\"{}\"", escape(value)))?;
        write!(f, ">{}", escape(&self.text))?;
        self.children.iter().try_for_each(|child| child.fmt(f))?;
        write!(f, "</{}>", self.name)
    }
}
